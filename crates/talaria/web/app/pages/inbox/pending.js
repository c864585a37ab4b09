// An approval, the model's own question, or a draft.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { when } from "../../lib/format.js";
import { confirm, input } from "../../lib/forms.js";
import { href } from "../../lib/router.js";
import { code, diff } from "../../lib/text.js";
import { button, notice } from "../../lib/ui.js";
import { waitingCard } from "./card.js";
import { t } from "./zh.js";

/**
 * @typedef {object} Pending
 * @property {string} id
 * @property {number} at_ms
 * @property {keyof typeof KINDS} kind
 * @property {string} tool
 * @property {string} action
 * @property {{ id: string, title: string, source: string } | null} session
 * @property {string} [reason]
 * @property {string[]} [grants]
 * @property {string[]} [choices]
 * @property {number | null} [expires_at_ms]
 * @property {string | null} [diff]
 * @property {string | null} [folder]
 * @property {string | null} [outside]
 */
/** @typedef {(type: string, text?: string) => Promise<void>} Answer */

const KINDS = /** @type {const} */ ({
  approval: ["shield", "Allow {tool}?"],
  question: ["chat", "A question for you"],
  draft: ["file", "Draft of {tool}"],
  vault: ["file", "Draft for the vault"],
  memory: ["knowledge", "Proposed memory"],
  skill: ["spark", "Proposed skill"],
  precedent: ["knowledge", "Proposed precedent"],
  contract: ["shield", "Proposed standing rule"],
});

/**
 * @param {Pending} item
 * @param {() => void} onChange
 */
export function pendingCard(item, onChange) {
  const { id, at_ms, kind, tool, action, session, reason, outside } = item;
  const about = [
    when(at_ms),
    session?.source,
    session && h("a", { href: href("chat", session.id) }, session.title || session.id),
    !!item.expires_at_ms && [t("expires"), " ", when(item.expires_at_ms)],
  ];
  const isCall = kind === "approval" || (kind !== "question" && !item.diff);
  const body = [
    isCall ? code(action) : h("p", { class: "wrap" }, action),
    item.diff && diff(item.diff),
    reason && h("p", { class: "muted small wrap" }, t("This call {reason}.", { reason })),
    item.folder && h("p", { class: "muted small wrap" }, t("It is applied in {folder}.", { folder: item.folder })),
    outside && notice("warn", h("span", null, t("Written after outside text, from {outside}. Read all of it.", { outside }))),
  ];
  /** @param {import("./card.js").Settle} settle */
  const actions = (settle) => {
    /** @type {Answer} */
    const answer = (type, text) =>
      settle(async () => outcome(type, (await api.post(route`/inbox/${id}`, { at_ms, answer: { type, text } })).status));
    if (kind === "approval") return approvalActions(item, answer);
    if (kind === "question") return questionActions(item, answer);
    const accept = button(t("Accept"), () => answer("once"), { kind: "primary", icon: "check" });
    return h("div", { class: "row" }, accept, button(t("Refuse"), () => answer("deny")));
  };
  const [sign, title] = KINDS[kind];
  return waitingCard({ sign, title: t(title, { tool }), about, subject: action }, body, actions, onChange);
}

/** @type {(type: string, status: string) => string} */
function outcome(type, status) {
  if (status === "left_to_gateway") return t("Answered. The job goes on when the gateway runs");
  if (status === "applied") return t("Accepted");
  return t(type === "deny" ? "Refused" : type === "text" ? "Answered" : "Allowed");
}

/** @type {(item: Pending, answer: Answer) => import("../../lib/dom.js").Children} */
function approvalActions({ grants = [] }, answer) {
  const rules = grants.join(", ");
  const always = async () => {
    const consequence = t("This adds a rule to config.yaml: {rules}", { rules });
    if (await confirm(t("Always allow this?"), consequence, t("Always allow"), false)) await answer("always");
  };
  const forLonger = rules && [button(t("For this session"), () => answer("session")), button(t("Always…"), always)];
  const once = button(t("Allow once"), () => answer("once"), { kind: "primary", icon: "check" });
  return [
    rules && h("p", { class: "muted small wrap" }, t("A yes for longer allows:"), " ", h("code", null, rules)),
    h("div", { class: "row" }, once, forLonger, button(t("Refuse"), () => answer("deny"), { kind: "danger" })),
    h("details", { class: "small" }, h("summary", { class: "muted" }, t("Refuse with a reason")), words(t("Reason"), answer)),
  ];
}

/** @type {(item: Pending, answer: Answer) => import("../../lib/dom.js").Children} */
function questionActions({ choices = [] }, answer) {
  const buttons = choices.map((choice) => button(choice, () => answer("text", choice)));
  const skip = button(t("Do not answer"), () => answer("deny"), { kind: "quiet" });
  return [h("div", { class: "row" }, buttons, skip), words(t("Your answer"), answer)];
}

/** @type {(label: string, answer: Answer) => HTMLElement} */
function words(label, answer) {
  const control = input({ "aria-label": label, placeholder: label, required: true });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    void answer("text", control.value);
  };
  return h("form", { class: "row nowrap inbox-words", onsubmit }, control, h("button", { class: "button" }, t("Send")));
}
