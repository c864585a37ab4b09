// The navigation, and the page that the address names. A page's code and styles are loaded when it is first opened.
import { api, connection, poll, setToken } from "./lib/api.js";
import { badges, refreshBadge } from "./lib/badge.js";
import { fill, h } from "./lib/dom.js";
import { relative } from "./lib/format.js";
import { language, setLanguage } from "./lib/i18n.js";
import { icon } from "./lib/icons.js";
import { current, href } from "./lib/router.js";
import { button, empty, failure, iconButton, notice } from "./lib/ui.js";
import { t } from "./lib/zh.js";
import mountSwitcher from "./switcher/index.js";

const PAGES = /** @type {const} */ ([
  { name: "overview", title: "Overview" },
  { name: "chat", title: "Chat" },
  { name: "inbox", title: "Inbox" },
  { name: "jobs", title: "Jobs" },
  { name: "timeline", title: "Timeline" },
  { name: "knowledge", title: "Knowledge" },
  { name: "logs", title: "Logs" },
  { name: "devices", title: "Devices" },
  { name: "settings", title: "Settings" },
]);
const THEMES = /** @type {const} */ ([
  { name: null, title: "Follow the system", sign: "device" },
  { name: "light", title: "Light", sign: "sun" },
  { name: "dark", title: "Dark", sign: "moon" },
]);

/** @type {Map<string, Promise<unknown>>} */
const styles = new Map();
let visit = new AbortController();

export function showFrame() {
  const main = h("main", { tabindex: -1 });
  const links = PAGES.map(({ name, title }) =>
    h("a", { href: href(name), onclick: () => setOpen(false) }, icon(name), t(title), name === "inbox" && badges.beside),
  );
  const switcher = h("div");
  const sidebar = h("aside", { class: "sidebar" }, brand(), switcher, h("nav", { "aria-label": t("Pages") }, links), foot());
  const menu = iconButton("menu", t("Menu"), () => setOpen(true));
  menu.append(badges.onMenu);
  const stage = h("div", { class: "stage" }, h("header", { class: "topbar" }, menu, brand()), outageBanner(), main);
  const scrim = h("div", { class: "scrim", onclick: () => setOpen(false) });
  const frame = h("div", { class: "frame", onkeydown: (event) => event.key === "Escape" && setOpen(false) }, sidebar, scrim, stage);

  /** @param {boolean} open */
  const setOpen = (open) => {
    if (frame.classList.contains("open") === open) return;
    frame.classList.toggle("open", open);
    stage.inert = open;
    (open ? links.find((link) => link.ariaCurrent) : menu)?.focus();
  };
  matchMedia("(max-width: 760px)").addEventListener("change", () => setOpen(false));

  const skip = button(t("Skip to the page"), () => main.focus());
  skip.classList.add("skip");
  fill(document.body, skip, frame, h("div", { class: "toasts", role: "status" }));
  mountSwitcher(switcher);
  window.addEventListener("hashchange", () => {
    main.focus();
    void showPage(main, links);
  });
  void showPage(main, links);
  void refreshBadge();
  void poll(new AbortController().signal, 5000, () => {
    for (const time of document.querySelectorAll("time")) {
      if (time.classList.contains("when")) time.textContent = relative(Date.parse(time.dateTime));
    }
    return refreshBadge();
  });
}

/**
 * @param {HTMLElement} main
 * @param {HTMLElement[]} links
 */
async function showPage(main, links) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { page: name, path, query } = current();
  const page = PAGES.find((known) => known.name === (name || "overview"));
  links.forEach((link, at) => (link.ariaCurrent = PAGES[at] === page ? "page" : null));
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  document.title = page ? `${t(page.title)} · Talaria` : "Talaria";
  const root = h("div", { class: "page stack" });
  if (!page) {
    fill(root, empty("search", t("There is no such page"), undefined, button(t("Overview"), href("overview"))));
    return fill(main, root);
  }
  try {
    const [module] = await Promise.all([import(`./pages/${page.name}/index.js`), loadStyle(page.name)]);
    if (signal.aborted) return;
    fill(main, root);
    main.scrollTop = 0;
    await module.default({ root, path, query, signal });
  } catch (error) {
    if (signal.aborted) return;
    // A browser never asks twice for a module that failed.
    root.append(failure(error, () => location.reload()));
    fill(main, root);
  }
}

/** @param {string} page */
function loadStyle(page) {
  const add = (/** @type {(event: unknown) => void} */ done) =>
    document.head.append(h("link", { rel: "stylesheet", href: `/pages/${page}/style.css`, onload: done, onerror: done }));
  if (!styles.has(page)) styles.set(page, new Promise(add));
  return styles.get(page);
}

function brand() {
  return h("div", { class: "brand" }, h("img", { src: "/logo.svg", alt: "" }), "Talaria");
}

function foot() {
  const other = button(language === "zh" ? "English" : "中文", () => setLanguage(language === "zh" ? "en" : "zh"), { kind: "quiet" });
  other.lang = language === "zh" ? "en" : "zh-Hans";
  const logOut = async () => {
    await api.post("/logout");
    setToken(null);
    location.reload();
  };
  return h("div", { class: "sidebar-foot" }, themeButton(), other, iconButton("logout", t("Log out"), logOut));
}

function themeButton() {
  const place = () => THEMES.findIndex(({ name }) => name === localStorage.getItem("talaria.theme"));
  const label = () => {
    const { title, sign } = THEMES[place()] ?? THEMES[0];
    element.title = element.ariaLabel = `${t("Theme")}: ${t(title)}`;
    fill(element, icon(sign));
  };
  const element = iconButton("sun", t("Theme"), () => {
    const next = THEMES[place() + 1]?.name;
    if (next) localStorage.setItem("talaria.theme", next);
    else localStorage.removeItem("talaria.theme");
    // theme.js listens, and a browser tells only the other tabs.
    window.dispatchEvent(new Event("storage"));
    label();
  });
  label();
  return element;
}

function outageBanner() {
  const banner = notice("warn", t("The connection is lost. Trying again…"));
  Object.assign(banner, { hidden: true, role: "alert" });
  connection.addEventListener("lost", () => (banner.hidden = false));
  connection.addEventListener("found", () => (banner.hidden = true));
  return banner;
}
