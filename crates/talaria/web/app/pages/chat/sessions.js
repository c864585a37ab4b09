// The list of sessions. It outlives the page, so that opening one keeps the search and the place in it.
import { api, poll } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { when } from "../../lib/format.js";
import { searchBox } from "../../lib/forms.js";
import { href } from "../../lib/router.js";
import { button, iconButton, paged, segmented } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { t } from "./zh.js";

/** @typedef {{ id: string, title: string | null, preview: string, source: string, updated_at_ms: number, snippet: string | null }} Row */

let [words, scope, chosen, newest, scrolled] = ["", "attended", "", "", 0];
let close = () => {};

const list = paged(
  async (offset) => {
    const { sessions, more } = await api.get("/sessions", { ...filter(), offset });
    if (!offset) newest = JSON.stringify(sessions[0]);
    return { items: /** @type {Row[]} */ (sessions), more };
  },
  row,
  () => h("p", { class: "muted chat-none" }, t(words ? "Nothing was found." : "No sessions yet.")),
);
const scroller = h("div", { class: "chat-list", onscroll: () => (scrolled = scroller.scrollTop) }, list.element);
const scopes = segmented(t("Which sessions"), [["attended", t("Chats")], ["all", t("Everything")]], scope, (value) => {
  scope = value;
  again();
});
const search = searchBox(t("Search sessions"), (text) => {
  words = text;
  // A search covers everything.
  scopes.hidden = !!words;
  again();
});
const fresh = button(t("New chat"), href("chat"), { icon: "plus" });
const top = h("div", { class: "row nowrap" }, fresh, iconButton("close", common("Close"), () => close()));
const panel = h("section", { class: "chat-sessions", "aria-label": t("Sessions") }, h("div", { class: "stack tight" }, top, search, scopes), scroller);

/**
 * @param {HTMLElement} root
 * @param {string | undefined} id The one that is open.
 * @param {AbortSignal} signal
 * @param {() => void} hide For a narrow screen, where the list covers the conversation.
 */
export function showSessions(root, id, signal, hide) {
  close = hide;
  root.prepend(panel);
  scroller.scrollTop = scrolled;
  choose(id ?? "");
  // A link to where we are changes no address.
  panel.onclick = ({ target }) => {
    if (target instanceof Element && target.closest("a")?.hash === location.hash) root.classList.remove("chat-listing");
  };
  void poll(signal, 5000, refresh);
  return { choose, refresh };
}

/** Draws it again if another session has come to the top, unless somebody is reading further down. */
async function refresh() {
  if (words || scrolled > 200) return;
  const latest = await api.get("/sessions", { ...filter(), limit: 1 }).catch(() => null);
  if (latest && JSON.stringify(latest.sessions[0]) !== newest) await list.reload();
}

/** @param {string} id */
function choose(id) {
  chosen = id;
  for (const link of scroller.querySelectorAll("a")) link.ariaCurrent = link.hash === href("chat", id) ? "page" : null;
}

function filter() {
  return { q: words, attended: scope === "attended" ? 1 : null };
}

function again() {
  scroller.scrollTop = 0;
  void list.reload();
}

/** @param {Row} session */
function row({ id, title, preview, source, updated_at_ms, snippet }) {
  return h(
    "a",
    { class: "chat-session", href: href("chat", id), "aria-current": id === chosen ? "page" : null },
    h("span", { class: "truncate" }, title || preview || t("Untitled")),
    snippet && h("span", { class: "muted small chat-snippet" }, marked(snippet)),
    h("span", { class: "muted chat-origin" }, h("span", { class: "truncate" }, source), when(updated_at_ms)),
  );
}

/** @param {string} text */
function marked(text) {
  const literal = words.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return text.split(new RegExp(`(${literal.join("|")})`, "i")).map((part, at) => (at % 2 && part ? h("mark", null, part) : part));
}
