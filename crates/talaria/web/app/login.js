// The screen of a browser that is not logged in.
import { ApiError, api, setToken } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { field, form, input } from "./lib/forms.js";
import { code } from "./lib/text.js";
import { card, notice } from "./lib/ui.js";
import { t } from "./lib/zh.js";

/** Eight characters, with room for dashes and spaces. Any link is longer. */
const LONGEST_CODE = 16;

/** @param {string} oneTimeCode */
export async function logIn(oneTimeCode) {
  setToken((await api.post("/login", { code: oneTimeCode })).token);
}

/** @param {string | null} trouble */
export function showLogin(trouble) {
  const link = field(t("Or paste the link here, or type a pairing code"), input({ name: "link", required: true, spellcheck: false }));
  const content = [
    h("img", { src: "/logo.svg", alt: "" }),
    h("h1", null, t("Log in to Talaria")),
    trouble && notice("warn", trouble),
    h("p", { class: "muted" }, t("Run this where Talaria is installed, and open the link that it prints.")),
    code("talaria dashboard"),
    form(link, usePasted, { submit: t("Log in") }),
  ];
  fill(document.body, h("main", { class: "login" }, card({}, content)), h("div", { class: "toasts", role: "status" }));
}

/** @param {Record<string, string>} values */
async function usePasted({ link = "" }) {
  const isCode = link.trim().length <= LONGEST_CODE;
  try {
    if (isCode) setToken((await api.post("/devices/pair", { code: link })).token);
    else await logIn(link.trim().replace(/^.*#login=/, ""));
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 401)) throw error;
    const wrongCode = t("That code is wrong, used or too old. `talaria devices pair` gives a new one.");
    throw new ApiError(401, isCode ? wrongCode : t("That link has been used, or is more than ten minutes old."));
  }
  location.reload();
}
