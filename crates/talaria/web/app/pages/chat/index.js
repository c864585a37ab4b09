// The sessions of every front door, beside the one that is open.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { go } from "../../lib/router.js";
import { failure } from "../../lib/ui.js";
import { showConversation } from "./conversation.js";
import { showSessions } from "./sessions.js";

/** @param {import("../../lib/router.js").View} view */
export default async function show({ root, path, query, signal }) {
  const pane = h("div", { class: "chat-pane" });
  root.className = "chat";
  root.append(pane);
  const toggleList = () => root.classList.toggle("chat-listing");
  const sessions = showSessions(root, path[0], signal, toggleList);
  try {
    /** @type {string} */
    const id = path[0] ?? (await api.post("/chat")).id;
    const isNew = !path[0] || query.has("new");
    if (!signal.aborted) await showConversation(pane, { id, isNew, signal, sessions, toggleList });
  } catch (error) {
    pane.prepend(h("div", { class: "chat-column chat-trouble" }, failure(error, () => go(location.hash))));
  }
}
