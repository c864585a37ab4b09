// What of the status needs the owner's attention, the worst first.
import { dateTime } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { t } from "./zh.js";

/**
 * @typedef {object} Status As `talaria status --json` prints it.
 * @property {{ role: string, model: string, state: string, cause: string | null, since_ms: number | null }[]} models
 * @property {string | null} answering
 * @property {boolean} local_only
 * @property {import("./spending.js").Spent} today
 * @property {{ tokens: number | null, usd: number | null }} caps
 * @property {string | null} cap_reached
 * @property {Gateway} gateway
 * @property {{ served?: boolean, active?: number, error?: string, problems?: string[] }} jobs
 * @property {unknown[]} approvals
 * @property {{ name: string, state: string }[]} mcp_servers
 * @property {{ vault: { path: string, missing: boolean } | null, workflows: { name: string, valid: boolean }[] }} in_use
 * @property {string[]} hook_problems
 * @property {string[]} warnings
 * @property {{ at_ms: number, text: string }[]} alerts
 */
/**
 * @typedef {object} Gateway
 * @property {boolean} running
 * @property {string | null} error
 * @property {{ platform: string, state: string, cause: string | null, home: string | null, url?: string }[]} platforms
 * @property {{ to: string, reason: string }[]} waiting
 * @property {{ to: string, reason: string }[]} dropped
 */
/** @typedef {{ status: Status, jobs: import("../jobs/words.js").JobLine[], broken: { problem: string }[], waiting: number }} Health */
/** @typedef {{ tone: "bad" | "warn", title: string, cause?: string | null, link?: string }} Trouble */

/** @param {Health} health */
export function troubles({ status, jobs, broken }) {
  /** @type {Trouble[]} */
  const found = [];
  /** @type {(tone: Trouble["tone"], title: string, cause?: string | null, link?: string) => void} */
  const add = (tone, title, cause, link) => void found.push({ tone, title, cause, link });
  const { gateway, in_use: inUse } = status;
  const settings = href("settings");

  const standIn = status.models.find((line) => line.role === status.answering);
  for (const [at, { model, state, cause, since_ms }] of status.models.entries()) {
    if (state !== "down" && (at > 0 || state === "ok")) continue;
    const why = [cause, since_ms && t("Down since {time}.", { time: dateTime(since_ms) })].filter(Boolean).join("\n");
    if (at > 0) add("warn", t("{name} is down", { name: model }), why, settings);
    else if (standIn) add("warn", t("{fallback} is answering in place of {name}", { fallback: standIn.model, name: model }), why, settings);
    else add("bad", t("No model can answer"), why, settings);
  }
  if (status.cap_reached) add("bad", t("Work is stopped: today's cap is reached"), status.cap_reached, settings);

  if (gateway.error) add("bad", t("The gateway's settings cannot be used"), gateway.error, settings);
  if (!gateway.running && (gateway.platforms.length || (status.jobs.active && !status.jobs.served))) {
    add("warn", t("The gateway is not running"), t("No job runs on its schedule, and no chat is answered. Start it with `talaria gateway run`."));
  }
  for (const { platform: name, state, cause } of gateway.platforms) {
    if (state === "misconfigured") add("bad", t("{name} is misconfigured", { name }), cause, settings);
    if (state === "not connected") add("bad", t("{name} is not connected", { name }), cause, href("logs", { name: "gateway" }));
  }
  /** @param {Gateway["waiting"]} letters */
  const fates = (letters) => letters.slice(0, 3).map(({ to, reason }) => `${to}: ${reason}`).join("\n");
  const [stuck, { dropped }] = [gateway.waiting.filter((letter) => letter.reason), gateway];
  if (stuck.length) add("warn", t("{count} message has not gone out|{count} messages have not gone out", { count: stuck.length }), fates(stuck));
  if (dropped.length) add("warn", t("{count} message was dropped|{count} messages were dropped", { count: dropped.length }), fates(dropped));

  // With no job listed, the summary's problems are those of the whole file.
  const ofFile = jobs.length || broken.length ? broken.map((it) => it.problem) : (status.jobs.problems ?? []);
  for (const problem of status.jobs.error ? [status.jobs.error] : ofFile) add("bad", t("A job cannot be read"), problem, href("jobs"));
  for (const { id, name, last } of jobs) {
    if (last?.error && last.status === "waiting") add("warn", t("The job {name} waits for an outage to end", { name }), last.error, href("jobs", id));
    else if (last?.error) add("bad", t("The job {name} failed", { name }), last.error, href("jobs", id));
  }
  for (const { name } of inUse.workflows.filter((workflow) => !workflow.valid)) {
    add("warn", t("The workflow {name} cannot run", { name }), null, href("jobs", { workflow: name }));
  }
  for (const { name, state } of status.mcp_servers) {
    if (state === "misconfigured") add("warn", t("{name} is misconfigured", { name }), null, settings);
    if (state === "needs a login") add("warn", t("{name} needs a login", { name }), `\`talaria mcp login ${name}\``);
  }
  if (inUse.vault?.missing) add("bad", t("The vault's folder is missing"), inUse.vault.path);
  for (const problem of status.hook_problems) add("warn", t("A hook does not run"), problem);
  if (status.warnings.length) add("warn", t("The settings have warnings"), status.warnings.join("\n"), settings);
  return [...found.filter((it) => it.tone === "bad"), ...found.filter((it) => it.tone !== "bad")];
}
