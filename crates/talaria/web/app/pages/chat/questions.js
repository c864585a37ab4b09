// The approvals, questions and drafts of a session that wait for the owner.
import { api, ApiError, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { confirm, input } from "../../lib/forms.js";
import { icon } from "../../lib/icons.js";
import { code, diff } from "../../lib/text.js";
import { button, notice, withCode } from "../../lib/ui.js";
import { t as ofInbox } from "../inbox/zh.js";
import { t } from "./zh.js";

/** @typedef {Omit<import("../inbox/pending.js").Pending, "session">} Pending */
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
    const { id, at_ms, kind, tool, action, outside } = pending;
    /** @type {Answer} */
    const answer = (answer) => api.post(`${this.#base}/answers`, { question: id, at_ms, answer });
    if (kind === "approval") return approval(pending, answer);
    if (kind === "question") return clarification(pending, answer);
    /** As a turn of this chat, which can then undo it, unless another process has the session. @type {(verb: string, type: string) => Promise<unknown>} */
    const settle = (verb, type) =>
      this.#command(`/${verb} ${id}`).catch((error) => {
        if (!(error instanceof ApiError && error.status === 422)) throw error;
        return api.post(route`/inbox/${id}`, { at_ms, answer: { type } });
      });
    const apply = button(t("Apply"), () => settle("approve", "once"), { kind: "primary" });
    return frame(
      "edit",
      t("A draft for {tool}", { tool }),
      code(action),
      pending.diff && diff(pending.diff),
      outside && notice("warn", h("span", null, ofInbox("Written after outside text, from {outside}. Read all of it.", { outside }))),
      h("div", { class: "row" }, apply, button(t("Discard"), () => settle("deny", "deny"))),
    );
  }
}

/**
 * @param {Pending} pending
 * @param {Answer} answer
 */
function approval({ tool, action, reason = "", grants = [] }, answer) {
  const always = async () => {
    const consequence = ofInbox("This adds a rule to config.yaml: {rules}", { rules: grants.join(", ") });
    if (await confirm(ofInbox("Always allow this?"), consequence, ofInbox("Always allow"), false)) await answer({ type: "always" });
  };
  const lasting = grants.length > 0 && [button(t("For this session"), () => answer({ type: "session" })), button(ofInbox("Always…"), always)];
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
 * @param {Pending} pending
 * @param {Answer} answer
 */
function clarification({ action: text, choices = [] }, answer) {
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
