// Past decisions that the agent follows in like cases.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { empty, iconButton, toast } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { originOf } from "./history.js";
import { searched } from "./searched.js";
import { t } from "./zh.js";

/** @typedef {{ name: string, situation: string, decision: string, reason: string, applied: number, origin: import("./history.js").Origin | null }} Precedent */

/** @type {import("./index.js").Section} */
export function precedents(_signal, changed) {
  /** @param {Precedent} precedent */
  const draw = ({ name, situation, decision, reason, applied, origin }) => {
    const remove = async () => {
      await api.delete(route`/knowledge/precedents/${name}`).finally(changed);
      toast(t("Removed. The history can bring it back."));
    };
    const words = [
      h("strong", { class: "wrap" }, situation),
      h("p", { class: "wrap" }, decision),
      reason && h("p", { class: "muted wrap" }, reason),
      originOf(origin, applied > 0 && t("Applied {count} time|Applied {count} times", { count: applied })),
    ];
    const tool = iconButton("trash", common("Remove"), remove, { small: true });
    return h("div", { class: "item knowledge-line" }, h("div", { class: "grow" }, words), tool);
  };
  const hint = t("When you settle a doubtful case, Talaria can keep the decision and follow it next time.");
  return searched("/knowledge/precedents", t("Search precedents"), draw, () => empty("knowledge", t("No precedents yet"), hint));
}
