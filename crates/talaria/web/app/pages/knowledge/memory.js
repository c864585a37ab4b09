// MEMORY.md and USER.md, entry by entry.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { field, formDialog, textarea } from "../../lib/forms.js";
import { button, card, empty, iconButton, load, toast } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { originOf } from "./history.js";
import { t } from "./zh.js";

/** @typedef {{ version: string, text: string, origin: import("./history.js").Origin | null }} Entry */
/** @typedef {{ scope: string | null, target: string, file: string, used: number, limit: number, entries: Entry[] }} Shelf */

/** @type {import("./index.js").Section} */
export function memory(signal, changed) {
  /** @param {{ shelves: Shelf[] }} data */
  const draw = ({ shelves }) =>
    shelves.length
      ? shelves.filter(({ scope, entries }) => !scope || entries.length).map((shelf) => shelfCard(shelf, changed))
      : card({}, empty("knowledge", t("Memory is switched off"), t("`memory.memory_enabled` in config.yaml switches it on.")));
  return load(signal, () => api.get("/knowledge/memory"), draw);
}

/** @type {(shelf: Shelf, changed: () => unknown) => HTMLElement} */
function shelfCard({ scope, target, file, used, limit, entries }, changed) {
  /** @type {(version?: string, text?: string) => Promise<unknown>} */
  const put = (version, text) => api.post("/knowledge/memory", { scope, target, version, text }).finally(changed);
  /** @param {Entry} [entry] */
  const edit = (entry) => {
    const control = field(t("Entry"), textarea({ name: "text", value: entry?.text, required: true }), t("New sessions will know it."));
    void formDialog(t(entry ? "Edit the entry" : "Add an entry"), control, ({ text }) => put(entry?.version, text));
  };
  /** @param {Entry} entry */
  const row = (entry) => {
    const remove = () => put(entry.version).then(() => toast(t("Removed. The history can bring it back.")));
    const words = h("div", { class: "grow" }, h("p", { class: "wrap" }, entry.text), originOf(entry.origin));
    const tools = [iconButton("edit", common("Edit"), () => edit(entry), { small: true }), iconButton("trash", common("Remove"), remove, { small: true })];
    return h("li", { class: "item knowledge-line" }, words, tools);
  };
  const title = [t(target === "user" ? "About you" : "Its own notes"), scope && ` · ${scope}`].filter(Boolean).join("");
  const element = card(
    {
      title,
      about: `${file} · ${t("{used} of {limit} characters", { used, limit })}`,
      actions: button(common("Add"), () => edit(), { small: true, icon: "plus" }),
      flush: true,
    },
    entries.length
      ? h("ul", { class: "list" }, entries.map(row))
      : h("p", { class: "item muted" }, t("Nothing yet. Tell Talaria to remember something, or add it here.")),
  );
  element.ariaLabel = title;
  return element;
}
