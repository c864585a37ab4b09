// What the journal's terms are called.
import { badge } from "../../lib/ui.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/ui.js").Tone} Tone */

/** @param {string} source A session's, such as `cron:Digest`. */
export function sourceName(source) {
  const [, door = "", name = ""] = /^([^:]*):?(.*)$/s.exec(source) ?? [];
  if (door === "cron") return t("Job: {name}", { name });
  if (door === "workflow") return t("Workflow: {name}", { name });
  return { cli: t("Terminal"), dashboard: t("Dashboard"), api_server: "API", subagent: t("Subagent") }[door] ?? source;
}

/**
 * Of a step, a turn or a run.
 * @param {string} status
 * @returns {[string, Tone]}
 */
export function outcome(status) {
  /** @type {Record<string, [string, Tone]>} */
  const known = {
    ok: [t("Succeeded"), "ok"],
    answered: [t("Succeeded"), "ok"],
    failed: [t("Failed"), "bad"],
    denied: [t("Denied"), "bad"],
    timed_out: [t("Timed out"), "bad"],
    time_limit: [t("Timed out"), "bad"],
    max_turns: [t("Too many steps"), "bad"],
    repeated_failure: [t("Failed repeatedly"), "bad"],
    budget: [t("Over the cap"), "bad"],
    unreadable: [t("Unreadable"), "bad"],
    unknown: [t("Outcome unknown"), "warn"],
    interrupted: [t("Stopped"), "warn"],
    cut_off: [t("Cut off"), "warn"],
    "cut short": [t("Cut short"), "warn"],
    unanswered: [t("Not answered"), "warn"],
    waiting: [t("Waiting"), "warn"],
    drafted: [t("Drafted"), "info"],
    running: [t("Running"), "info"],
    queued: [t("Queued"), "neutral"],
    skipped: [t("Skipped"), "neutral"],
  };
  return known[status] ?? [status, "neutral"];
}

/** @param {string} status */
export const outcomeBadge = (status) => badge(...outcome(status));

/** @param {{ kind: string, name: string, key?: string, depth: number }} step */
export function stepName({ kind, name, key, depth }) {
  if (kind === "turn") return depth ? t("Subagent") : t("Turn");
  if (kind === "question") return t("Question to you");
  if (kind === "model") return name || t("Model");
  if (kind === "tool") return key ? `${key} · ${name}` : name;
  const notes = {
    message: t("Message"),
    trimmed: t("History trimmed"),
    "outside text": t("Outside text"),
    retried: t("Retried"),
    undone: t("Undone"),
    redone: t("Redone"),
  };
  return notes[/** @type {keyof typeof notes} */ (name)] ?? name;
}
