// How each event looks.
import { request } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { compact, dateTime, duration, money } from "../../lib/format.js";
import { dialog } from "../../lib/forms.js";
import { icon } from "../../lib/icons.js";
import { code, copy, diff, markdown } from "../../lib/text.js";
import { badge, iconButton, notice, spinner } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/text.js").Tree} Tree */
/** @typedef {{ type: string, seq: number, at_ms: number, images: number } & Record<string, any>} Item An `Event` of the protocol. */
/** @typedef {{ id: string, seq: number, level: "info" | "warning" | "error" | null, text: string, tree: Tree | null }} Note */

/** @type {Record<string, [Parameters<typeof t>[0], import("../../lib/ui.js").Tone]>} */
const OUTCOMES = {
  failed: ["Failed", "bad"],
  denied: ["Denied", "warn"],
  drafted: ["Drafted", "info"],
  timed_out: ["Timed out", "bad"],
  interrupted: ["Stopped", "neutral"],
  unknown: ["Outcome unknown", "warn"],
};
/** @type {Record<string, Parameters<typeof t>[0]>} */
const ANSWERS = { once: "Allowed once", session: "Allowed for this session", always: "Always allowed", deny: "Denied" };

/**
 * @param {Record<string, any>} message Stored, or on its way.
 * @param {Node | null} [pictures]
 */
export function drawInput({ text, files, source, steering, at_ms }, pictures) {
  if (source) return h("details", { class: "chat-aside" }, h("summary", { class: "truncate" }, text), code(text));
  const chips = /** @type {[string, string][]} */ (files).map(([path, size]) => chip(path.split("/").at(-1) ?? path, size));
  return h(
    "div",
    { class: "chat-input" },
    pictures,
    chips.length > 0 && h("div", { class: "row" }, chips),
    text && h("div", { class: "chat-bubble wrap", title: at_ms && dateTime(at_ms) }, text),
    steering && h("span", { class: "muted chat-fine" }, t("Sent during the turn")),
  );
}

/**
 * @param {string} name
 * @param {import("../../lib/dom.js").Children} about
 * @param {Node} [action]
 */
export function chip(name, about, action) {
  return h("span", { class: "chat-chip" }, icon("file"), h("span", { class: "truncate" }, name), h("span", { class: "muted when" }, about), action);
}

/** @param {Item} reply */
export function drawReply({ text, tree }) {
  return h("div", { class: "chat-reply" }, markdown(tree), iconButton("copy", common("Copy"), () => copy(text), { small: true }));
}

/** @param {Item} call */
export function drawTool({ type, call, tool, summary, status, detail, diff: changes, duration_ms }) {
  const looks = `chat-tool${call.includes("/") ? " chat-nested" : ""}`;
  const name = [h("strong", null, tool), h("span", { class: "grow truncate mono muted" }, summary)];
  if (type === "tool_started") {
    const line = h("div", { class: "chat-output truncate mono muted" });
    return h("div", { class: looks }, h("div", { class: "chat-tool-head" }, spinner(), name), line);
  }
  const outcome = OUTCOMES[status];
  const took = duration_ms > 0 && h("span", { class: "muted chat-fine when" }, duration(duration_ms));
  const head = h("summary", { class: "chat-tool-head" }, icon("next"), name, outcome && badge(t(outcome[0]), outcome[1]), took);
  const body = [summary.length > 50 && code(summary), changes ? diff(changes) : code(detail || t("No output."))];
  return h("details", { class: looks, open: !!changes || outcome?.[1] === "bad" }, head, h("div", { class: "chat-tool-body" }, body));
}

/**
 * @param {Item} answered
 * @param {Item} [asked]
 */
export function drawAnswer({ answer }, asked) {
  const { action, text } = asked?.question ?? {};
  const verdict = ANSWERS[answer.type];
  if (verdict) return aside("shield", t(verdict), action && h("code", { class: "truncate" }, action));
  return h("div", { class: "chat-log" }, h("p", { class: "wrap" }, text ?? action), drawInput({ text: answer.text, files: [] }));
}

/** @param {Item} mark */
export function drawMark({ source }) {
  return aside("globe", h("span", { class: "truncate" }, t("Outside text came in from {source}", { source })));
}

/** @param {Item} end */
export function drawEnding({ ending, usage, cost_usd, at_ms }) {
  if (ending.reason === "interrupted") return aside("stop", t("Stopped"));
  if (ending.reason !== "answered") return notice(ending.reason === "failed" ? "bad" : "warn", ending.message);
  const count = usage.input_tokens + usage.output_tokens;
  const figures = [dateTime(at_ms), count > 0 && t("{count} tokens", { count: compact(count) }), cost_usd > 0 && money(cost_usd)];
  return h("div", { class: "muted chat-fine chat-end" }, figures.filter(Boolean).join(" · "));
}

/** @param {Note} note */
export function drawNote({ level, text, tree }) {
  if (tree) return h("div", { class: "chat-report" }, markdown(tree));
  return level === "info" ? aside("info", h("span", { class: "wrap" }, text)) : notice(level === "error" ? "bad" : "warn", text);
}

/**
 * An entry's images. They need the login, so they are fetched rather than linked.
 * @param {Item} item
 * @param {string} base
 * @param {AbortSignal} signal
 */
export function drawPictures({ seq, images }, base, signal) {
  /** @param {number} place */
  const draw = (place) => {
    const picture = h("img", { alt: common("Image") });
    const show = async () => {
      const response = await request("GET", `${base}/images/${seq}/${place}`, undefined, signal);
      picture.src = URL.createObjectURL(await response.blob());
      signal.addEventListener("abort", () => URL.revokeObjectURL(picture.src));
    };
    show().catch(() => (picture.alt = t("The image could not be loaded.")));
    const enlarge = () => dialog(common("Image"), picture.cloneNode(), { wide: true }).classList.add("chat-enlarged");
    return h("button", { type: "button", class: "chat-picture", onclick: enlarge }, picture);
  };
  return images ? h("div", { class: "row" }, [...Array(images).keys()].map(draw)) : null;
}

/**
 * @param {import("../../lib/icons.js").IconName} name
 * @param {import("../../lib/dom.js").Children[]} words
 */
function aside(name, ...words) {
  return h("div", { class: "chat-aside row nowrap" }, icon(name), words.map((it) => (typeof it === "string" ? h("span", { class: "when" }, it) : it)));
}
