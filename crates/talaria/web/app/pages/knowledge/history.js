// Where something came from, and the changes that can be taken back.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { when } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { diff } from "../../lib/text.js";
import { badge, button, card, empty, paged, toast } from "../../lib/ui.js";
import { t } from "./zh.js";

/** @typedef {{ id: number, at_ms: number, by: string, session: string | null, reason: string }} Origin */
/** @typedef {{ origin: Origin, summary: string, diff: string | null, reverts: number | null, is_reverted: boolean }} Change */

/** @type {Record<string, string>} */
const AUTHORS = { owner: t("By you"), conversation: t("From a conversation"), review: t("From a review"), curator: t("By the curator") };

/**
 * @param {Origin | null} origin
 * @param {import("../../lib/dom.js").Children} [more]
 */
export function originOf(origin, more) {
  const author = origin ? (AUTHORS[origin.by] ?? origin.by) : t("Written by hand");
  const who = origin?.session ? h("a", { href: href("chat", origin.session) }, author) : author;
  const parts = [who, origin && when(origin.at_ms), more, origin?.reason];
  return h("p", { class: "knowledge-origin muted small" }, parts.map((part) => part && h("span", null, part)));
}

/**
 * @param {string} kind
 * @param {string | undefined} skill Narrows it to one skill.
 * @param {() => unknown} changed
 * @returns {import("./index.js").Part}
 */
export function historyOf(kind, skill, changed) {
  /** @param {Change} change */
  const draw = ({ origin, summary, diff: changes, is_reverted }) => {
    const revert = async () => {
      await api.post(route`/knowledge/${kind}/history/${origin.id}/revert`);
      toast(t("Reverted"));
      await changed();
    };
    const details = changes && h("details", null, h("summary", { class: "muted small" }, t("Diff")), diff(changes));
    const action = is_reverted ? badge(t("Reverted")) : button(t("Revert"), revert, { small: true, icon: "undo" });
    const words = h("div", { class: "grow" }, h("p", { class: "wrap" }, summary), originOf(origin));
    return h("div", { class: "item knowledge-change" }, h("div", { class: "knowledge-line" }, words, action), details);
  };
  const nothing = () => empty("clock", t("No changes yet"), t("Each change made through Talaria is listed here, and can be reverted."));
  const list = paged((offset) => api.get(route`/knowledge/${kind}/history`, { offset, skill }), draw, nothing);
  const element = card({ title: t("History"), flush: true }, list.element);
  element.ariaLabel = t("History");
  return { element, reload: list.reload };
}
