// CONTRACT.md: the standing rules.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { field, formDialog, textarea } from "../../lib/forms.js";
import { button, card, empty, load, notice } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { originOf } from "./history.js";
import { t } from "./zh.js";

/** @typedef {{ text: string, origin: import("./history.js").Origin | null }} Rule */
/** @typedef {{ file: string, text: string, version: string, rules: Rule[], closing_routine: string | null, problem: string | null }} Contract */

/** @type {import("./index.js").Section} */
export function contract(signal, changed) {
  const edit = async () => {
    /** @type {Contract} */
    const { text, version } = await api.get("/knowledge/contract");
    const hint = t("Markdown, a rule a line. What stands under `## When a conversation ends` is done at each end.");
    const control = field("CONTRACT.md", textarea({ name: "text", class: "mono", rows: 16, value: text }), hint);
    /** @type {import("../../lib/forms.js").Submit} */
    const save = (values) => api.put("/knowledge/contract", { version, text: values.text }).finally(changed);
    void formDialog(t("Edit the contract"), control, save, { wide: true });
  };
  /** @param {Rule} rule */
  const row = ({ text, origin }) => {
    return h("li", { class: "item" }, h("div", { class: "grow" }, h("p", { class: "wrap" }, text), originOf(origin)));
  };
  /** @param {Contract} contract */
  const draw = ({ rules, closing_routine, problem }) => [
    problem && notice("bad", problem),
    card(
      {
        title: t("Standing rules"),
        about: t("The agent follows them in every session, and cannot change them without your yes."),
        actions: button(common("Edit"), edit, { small: true, icon: "edit" }),
        flush: true,
      },
      rules.length
        ? h("ul", { class: "list" }, rules.map(row))
        : empty("shield", t("No rules yet"), t("Write what should always hold, such as “Answer in Chinese”.")),
    ),
    closing_routine && card({ title: t("When a conversation ends") }, h("p", { class: "wrap" }, closing_routine)),
  ];
  return load(signal, () => api.get("/knowledge/contract"), draw);
}
