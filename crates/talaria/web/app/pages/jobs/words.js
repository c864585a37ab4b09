// A job as the server tells of it, and what its parts are called.
import { badge } from "../../lib/ui.js";
import { outcomeBadge } from "../timeline/words.js";
import { t } from "./zh.js";

/**
 * @typedef {object} JobLine
 * @property {string} id
 * @property {string} name
 * @property {string} state
 * @property {boolean} enabled
 * @property {string | null} schedule
 * @property {string | null} watch
 * @property {string | null} webhook
 * @property {string[]} after
 * @property {string | null} workflow
 * @property {number[]} next_ms
 * @property {{ status: string, at_ms: number, error: string | null } | null} last
 * @property {string | null} undelivered
 */
/**
 * @typedef {object} JobMore
 * @property {Record<string, any>} job As in `cron/jobs.json`.
 * @property {boolean} confined
 * @property {boolean} served
 * @property {Record<string, string>} names Of the jobs that it names, by id.
 * @property {Record<string, string>} followers
 */
/** @typedef {JobLine & JobMore} JobDetail */

/** @param {JobLine} job */
export function stateBadge({ state }) {
  if (state === "scheduled") return badge(t("Active"), "ok");
  if (state === "paused") return badge(t("Paused"));
  if (state === "completed") return badge(t("Done"));
  return state === "error" ? badge(t("Ended in failure"), "bad") : outcomeBadge(state);
}

/**
 * What starts it.
 * @param {JobLine} job
 * @param {Record<string, string>} names
 */
export function causes({ schedule, watch, webhook, after }, names) {
  const all = [
    schedule,
    watch && t("on a change in {path}", { path: watch }),
    webhook && t("on the webhook {route}", { route: webhook }),
    after.length > 0 && t("after {names}", { names: after.map((id) => names[id] ?? id).join(", ") }),
  ];
  return all.filter(Boolean).join("; ");
}
