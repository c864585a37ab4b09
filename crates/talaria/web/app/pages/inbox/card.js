// The frame of one thing that waits, from its buttons to the line that says what became of it.
import { ApiError } from "../../lib/api.js";
import { fill, h, uniqueId } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { failure, notice, whileBusy } from "../../lib/ui.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/dom.js").Children} Children */
/** @typedef {(work: () => Promise<string | undefined>) => Promise<void>} Settle `work` says what became of it. */
/** @typedef {{ element: HTMLElement, lapse: () => void, withdraw: () => void }} Card */

/**
 * @param {{ sign: import("../../lib/icons.js").IconName, title: string, about: Children[], subject: string }} head
 *   `subject` names it once it is settled.
 * @param {Children} body
 * @param {(settle: Settle) => Children} actions
 * @param {() => void} onChange
 * @returns {Card}
 */
export function waitingCard({ sign, title, about, subject }, body, actions, onChange) {
  const [trouble, heading] = [h("div", { class: "form-trouble" }), h("h2", { id: uniqueId() }, title)];
  let isOurs = false;
  /** @type {Settle} */
  const settle = (work) =>
    whileBusy(foot, async () => {
      isOurs = true;
      fill(trouble);
      try {
        const outcome = await work();
        isOurs = !!outcome;
        if (!outcome) return;
        const line = h("div", { class: "inbox-settled", role: "status", tabindex: -1 }, icon("check"));
        line.append(h("strong", null, outcome), h("span", { class: "muted truncate" }, subject));
        fill(element, line);
        line.focus();
      } catch (error) {
        isOurs = false;
        if (error instanceof ApiError && error.status === 409) lapse();
        else fill(trouble, failure(error));
      } finally {
        onChange();
      }
    });
  const lapse = () => isOurs || fill(foot, notice("info", t("This was dealt with elsewhere, or has expired.")));
  /** @type {HTMLElement} */
  const foot = h("div", { class: "stack tight" }, actions(settle));
  const details = h("p", { class: "inbox-about muted small" }, about.map((it) => it && h("span", null, it)));
  const head = h("div", { class: "inbox-head" }, h("span", { class: "inbox-sign" }, icon(sign)));
  head.append(h("div", { class: "grow" }, heading, details));
  const content = h("div", { class: "card-body" }, head, body, trouble, foot);
  const element = h("article", { class: "card", "aria-labelledby": heading.id }, content);
  return { element, lapse, withdraw: () => isOurs || element.remove() };
}
