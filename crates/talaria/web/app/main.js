// Logs in with what the address carries, and then shows the frame or the login screen.
import { showFrame } from "./frame.js";
import { ApiError, api, connection, profile, setProfile, setToken } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { language } from "./lib/i18n.js";
import { button, failure } from "./lib/ui.js";
import { t } from "./lib/zh.js";
import { logIn, showLogin } from "./login.js";

document.documentElement.lang = language === "zh" ? "zh-Hans" : "en";
// A link that is opened in this very tab changes only the hash.
window.addEventListener("hashchange", () => /^#(login|token)=/.test(location.hash) && location.reload());

const carried = new URLSearchParams(/^#(login|token)=/.test(location.hash) ? location.hash.slice(1) : "");
const [code, token] = [carried.get("login"), carried.get("token")];
if (code || token) history.replaceState(null, "", `#${carried.get("to") ?? "/"}`);

try {
  if (token) setToken(token);
  const isLoggedIn = code && (await api.get("/me").catch(() => null));
  if (code) await logIn(code).catch((error) => (isLoggedIn ? null : Promise.reject(error)));
  setProfile((await api.get("/me")).profile);
  connection.addEventListener("logged-out", () => location.reload(), { once: true });
  showFrame();
} catch (error) {
  if (error instanceof ApiError && error.status === 401) {
    showLogin(code ? t("That link has been used, or is more than ten minutes old.") : null);
  } else {
    const ways = [failure(error, () => location.reload()), profile && button(t("Back"), "/")];
    fill(document.body, h("main", { class: "login" }, h("div", { class: "stack" }, ways)));
  }
}
