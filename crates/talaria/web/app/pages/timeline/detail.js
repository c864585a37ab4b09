// One step's input and output.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes, duration } from "../../lib/format.js";
import { dialog } from "../../lib/forms.js";
import { locale } from "../../lib/i18n.js";
import { href } from "../../lib/router.js";
import { code, diff } from "../../lib/text.js";
import { badge, button, facts, load } from "../../lib/ui.js";
import { outcomeBadge } from "./words.js";
import { t } from "./zh.js";

/** @typedef {{ role: string, name: string, text: string, cut_bytes: number }} Part */
/** @typedef {{ parts: Part[], left_out: number }} Side */

const TIME = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "medium" });
/** A field up to this long, on one line, needs no block of its own. */
const SHORT = 100;

/**
 * @param {string} session
 * @param {import("./steps.js").Step} step
 */
export function openStep(session, step) {
  const closed = new AbortController();
  const get = () => api.get(route`/timeline/${step.session ?? session}/${step.seq}`, { kind: step.kind });
  /** @param {{ input: Side, output: Side }} sides */
  const draw = ({ input, output }) => [
    side(step.kind === "model" ? t("Input, new since the last reply") : t("Input"), input),
    step.kind !== "note" && side(t("Output"), output),
  ];
  const figures = [
    TIME.format(step.start_ms),
    step.kind !== "note" && duration(step.took),
    step.tokens && t("{input} tokens in, {output} out", { input: step.tokens[0], output: step.tokens[1] }),
  ];
  const head = h(
    "div",
    { class: "row" },
    outcomeBadge(step.status),
    step.slow && badge(t("Slow"), "warn"),
    h("span", { class: "muted small grow" }, figures.filter(Boolean).join(" · ")),
    step.status === "waiting" && button(t("Answer in the inbox"), href("inbox"), { small: true }),
  );
  const sides = load(closed.signal, get, draw, { every: step.duration_ms === null ? 2000 : undefined });
  dialog(step.label, [head, sides.element], { wide: true }).addEventListener("close", () => closed.abort());
}

/**
 * @param {string} title
 * @param {Side} side
 */
function side(title, { parts, left_out: count }) {
  /** @param {Part} part */
  const isShort = ({ role, name, text }) => role === "field" && name && text.length <= SHORT && !text.includes("\n");
  const short = parts.filter(isShort);
  return h(
    "section",
    { class: "stack tight timeline-side" },
    h("h3", null, title),
    short.length > 0 && facts(short.map(({ name, text }) => [name, h("span", { class: "mono" }, text)])),
    parts.filter((part) => !isShort(part)).map(block),
    !parts.length && h("p", { class: "muted" }, t("Nothing was recorded.")),
    count > 0 && h("p", { class: "muted small" }, t("{count} more are left out.", { count })),
  );
}

/** @param {Part} part */
function block({ role, name, text, cut_bytes: cut }) {
  const label = {
    message: t("Message"),
    note: t("Note"),
    system: t("Instructions"),
    reasoning: t("Reasoning"),
    reply: t("Reply"),
    call: t("Call of {name}", { name }),
    result: t("Result of {name}", { name }),
    diff: t("Changes"),
    error: t("Error"),
  }[role];
  return [
    (label || name) && h("p", { class: "muted" }, label || name),
    role === "diff" ? diff(text) : code(text),
    cut > 0 && h("p", { class: "muted small" }, t("{size} more is left out. The export of the session has it all.", { size: bytes(cut) })),
  ];
}
