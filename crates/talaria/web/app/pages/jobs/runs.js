// The history of jobs and of workflows, and a run's output.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dateTime, duration, when } from "../../lib/format.js";
import { dialog } from "../../lib/forms.js";
import { icon } from "../../lib/icons.js";
import { href } from "../../lib/router.js";
import { code, markdownOf } from "../../lib/text.js";
import { button, card, empty, load, notice } from "../../lib/ui.js";
import { outcomeBadge } from "../timeline/words.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/dom.js").Children} Children */
/**
 * @typedef {object} JobRun
 * @property {string} name
 * @property {string} status
 * @property {number} at_ms
 * @property {number | null} duration_ms
 * @property {string | null} session
 * @property {string} result
 * @property {string | null} error
 * @property {string[]} remarks
 */
/** @typedef {{ id: string, workflow: string, state: string, remark: string, started_at_ms: number, updated_at_ms: number, can_stop: boolean }} WorkflowRun */

const PAGE = 20;
/** As many as the server gives. */
const MOST = 2000;

/**
 * The latest runs, kept current.
 * @template Run
 * @param {AbortSignal} signal
 * @param {string} title
 * @param {(limit: number) => Promise<{ runs: Run[], more: boolean }>} get
 * @param {(run: Run, reload: () => Promise<void>) => Children} row
 */
function history(signal, title, get, row) {
  let limit = PAGE;
  const showMore = () => {
    limit = Math.min(MOST, limit + 2 * PAGE);
    return list.reload();
  };
  /** @type {{ element: HTMLElement, reload: () => Promise<void> }} */
  const list = load(
    signal,
    () => get(limit),
    ({ runs, more }) =>
      card(
        { title, flush: true },
        runs.length ? h("div", { class: "list" }, runs.map((run) => row(run, list.reload))) : empty("clock", t("No runs yet")),
        more && limit < MOST && h("div", { class: "list-foot" }, button(t("Show more"), showMore, { small: true })),
      ),
    { every: 2000 },
  );
  return list;
}

/**
 * @param {string} status
 * @param {string} title
 * @param {string} note
 * @param {number} at
 * @param {number | null} took
 */
function cells(status, title, note, at, took) {
  return [
    h("span", { class: "jobs-status" }, outcomeBadge(status)),
    h("span", { class: "grow truncate jobs-gist" }, title && h("strong", null, title, " "), h("span", { class: title ? "muted" : null }, note)),
    h("span", { class: "muted small num jobs-when" }, took !== null && `${duration(took)} · `, when(at)),
  ];
}

/**
 * @param {AbortSignal} signal
 * @param {string} [job] Its id. Without one, the runs of all jobs.
 */
export function jobRuns(signal, job) {
  return history(signal, job ? t("History") : t("Runs of jobs"), (limit) => api.get("/job-runs", { job, limit }), (/** @type {JobRun} */ run) => {
    const gist = (run.error?.replaceAll("\n", " · ") ?? run.result).slice(0, 300) || (run.status === "ok" ? t("No output") : "");
    return h("button", { class: "item jobs-run", type: "button", onclick: () => showRun(run) }, cells(run.status, job ? "" : run.name, gist, run.at_ms, run.duration_ms), icon("next"));
  });
}

/** @param {JobRun} run */
function showRun({ name, status, at_ms: at, duration_ms: took, session, result, error, remarks }) {
  const figures = [dateTime(at), took !== null && duration(took), ...remarks].filter(Boolean).join(" · ");
  const content = [
    h("div", { class: "row" }, outcomeBadge(status), h("span", { class: "muted small grow wrap" }, figures), session && button(t("Timeline"), href("timeline", session), { small: true, icon: "timeline" })),
    error && notice(status === "failed" ? "bad" : "warn", error),
    // What a script alone has printed is not Markdown.
    result ? (session ? markdownOf(result) : code(result)) : !error && h("p", { class: "muted" }, t("No output")),
  ];
  dialog(name, content, { wide: true });
}

/**
 * @param {AbortSignal} signal
 * @param {string} [workflow]
 */
export function workflowRuns(signal, workflow) {
  const title = workflow ? t("Runs by hand") : t("Workflows run by hand");
  return history(signal, title, (limit) => api.get("/workflow-runs", { workflow, limit }), (/** @type {WorkflowRun} */ run, reload) => {
    const isOver = ["ok", "failed", "unreadable"].includes(run.state);
    /** @param {string} verb */
    const act = (verb) => () => api.post(route`/workflow-runs/${run.id}/${verb}`).then(reload);
    const took = isOver ? run.updated_at_ms - run.started_at_ms : null;
    return h(
      "div",
      { class: "item jobs-run" },
      cells(run.state, workflow ? "" : run.workflow, isOver ? run.remark : "", run.started_at_ms, took),
      h(
        "div",
        { class: "row" },
        run.state === "waiting" && button(t("Answer"), href("inbox"), { small: true }),
        run.state === "cut short" && button(t("Resume"), act("resume"), { small: true }),
        run.can_stop && !isOver && button(t("Stop"), act("stop"), { small: true }),
        button(t("Timeline"), href("timeline", run.id), { small: true, kind: "quiet", icon: "timeline" }),
      ),
    );
  });
}
