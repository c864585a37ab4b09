// The approvals, questions and drafts of a session that wait for the owner.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { input } from "../../lib/forms.js";
import { icon } from "../../lib/icons.js";
import { code, diff } from "../../lib/text.js";
import { button, withCode } from "../../lib/ui.js";
import { t } from "./zh.js";

/** @typedef {{ id: string, kind: "question" | "draft" } & Record<string, any>} Pending */
/** @typedef {(answer: { type: string, text?: string }) => Promise<unknown>} Answer */

export class Questions {
  element = h("div", { class: "chat-log", "aria-live": "polite" });
  /** @type {Map<string, HTMLElement>} */
  #cards = new Map();
  #base;
  #command;

  /**
   * @param {string} base
   * @param {(line: string) => Promise<unknown>} command
   */
  constructor(base, command) {
    this.#base = base;
    this.#command = command;
  }

  /**
   * A card that stays is left alone, with whatever has been typed into it.
   * @param {Pending[]} waiting
   * @returns {boolean} Whether one is new.
   */
  show(waiting) {
    const byContent = new Map(waiting.map((pending) => [JSON.stringify(pending), pending]));
    for (const [key, card] of this.#cards) {
      if (!byContent.has(key) && this.#cards.delete(key)) card.remove();
    }
    const fresh = [...byContent].filter(([key]) => !this.#cards.has(key));
    for (const [key, pending] of fresh) this.#cards.set(key, this.element.appendChild(this.#draw(pending)));
    return fresh.length > 0;
  }

  /** @param {Pending} pending */
  #draw(pending) {
    const { id, kind, question } = pending;
    if (kind === "draft") {
      const apply = button(t("Apply"), () => this.#command(`/approve ${id}`), { kind: "primary" });
      const actions = h("div", { class: "row" }, apply, button(t("Discard"), () => this.#command(`/deny ${id}`)));
      return frame("edit", t("A draft for {tool}", { tool: pending.tool }), code(pending.action), pending.diff && diff(pending.diff), actions);
    }
    /** @type {Answer} */
    const answer = (answer) => api.post(`${this.#base}/answers`, { question: id, answer });
    return question.type === "approval" ? approval(question, answer) : clarification(question, answer);
  }
}

/**
 * @param {{ tool: string, action: string, reason: string, grants: string[] }} question
 * @param {Answer} answer
 */
function approval({ tool, action, reason, grants }, answer) {
  const lasting = grants.length > 0 && [
    button(t("For this session"), () => answer({ type: "session" })),
    button(t("Always"), () => answer({ type: "always" })),
  ];
  const once = button(t("Allow once"), () => answer({ type: "once" }), { kind: "primary" });
  return frame(
    "shield",
    t("May {tool} do this?", { tool }),
    code(action),
    h("p", { class: "wrap" }, withCode(t("This call {reason}.", { reason }))),
    h("div", { class: "row" }, once, lasting, button(t("Deny"), () => answer({ type: "deny" }), { kind: "danger" })),
    lasting && h("p", { class: "muted small wrap" }, t("A lasting yes allows:"), grants.map((right) => [" ", h("code", null, right)])),
  );
}

/**
 * @param {{ text: string, choices: string[] }} question
 * @param {Answer} answer
 */
function clarification({ text, choices }, answer) {
  const own = input({ "aria-label": t("Your answer"), placeholder: t("Your answer"), required: true });
  const send = button(t("Answer"), () => own.reportValidity() && answer({ type: "text", text: own.value }), { kind: "primary" });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    send.click();
  };
  const offered = choices.map((choice) => button(choice, () => answer({ type: "text", text: choice })));
  return frame("chat", text, offered.length > 0 && h("div", { class: "row" }, offered), h("form", { class: "row nowrap", onsubmit }, own, send));
}

/**
 * @param {import("../../lib/icons.js").IconName} name
 * @param {string} title
 * @param {import("../../lib/dom.js").Children[]} content
 */
function frame(name, title, ...content) {
  return h("div", { class: "chat-question" }, h("h2", null, icon(name), h("span", { class: "wrap" }, title)), content);
}
