// A turn's rows as the server sends them, with what the waterfall needs to know of each.
import { outcome, stepName } from "./words.js";

/**
 * @typedef {object} Row Its own steps follow it, one level deeper.
 * @property {number} depth
 * @property {string} kind
 * @property {string} name
 * @property {string} summary
 * @property {string} status
 * @property {number} seq
 * @property {number} start_ms
 * @property {number | null} duration_ms
 * @property {[number, number]} [tokens]
 * @property {string} [key]
 * @property {string} [error]
 * @property {string} [session]
 * @property {string} [worker]
 */
/**
 * @typedef {object} Findings
 * @property {string} id
 * @property {string} label
 * @property {number} took So far, if it is unfinished.
 * @property {Step | undefined} parent
 * @property {Step[]} steps
 * @property {number} place Among its parent's steps, from 1.
 * @property {boolean} failed
 * @property {boolean} slow
 */
/** @typedef {Row & Findings} Step */

/** A slow step takes at least so long, so much of the turn, and so many times the usual step. */
const SLOW = { ms: 1000, share: 0.1, times: 3 };

/**
 * @param {Row[]} rows
 * @param {number | null} now The server's clock, while the turn runs.
 */
export function stepsOf(rows, now) {
  const end = now ?? rows.reduce((latest, row) => Math.max(latest, row.start_ms + (row.duration_ms ?? 0)), 0);
  /** @type {Step[]} */
  const open = [];
  const steps = rows.map((row) => {
    const parent = open[row.depth - 1];
    const unfinished = now ? (row.kind === "question" ? "waiting" : "running") : "cut short";
    const status = row.duration_ms === null ? unfinished : row.status;
    /** @type {Step} */
    const step = {
      ...row,
      status,
      id: `${row.session ?? ""}-${row.seq}-${row.kind}`,
      label: stepName(row),
      took: row.duration_ms ?? Math.max(0, end - row.start_ms),
      parent,
      steps: [],
      place: (parent?.steps.length ?? 0) + 1,
      failed: outcome(status)[1] === "bad" || status === "unknown",
      slow: false,
    };
    parent?.steps.push(step);
    open[row.depth] = step;
    return step;
  });
  const start = steps[0]?.start_ms ?? 0;
  const length = Math.max(1, end - start);
  const work = slowest(steps).filter((step) => step.kind !== "question");
  const usual = work[Math.floor(work.length / 2)]?.took ?? 0;
  for (const step of work) step.slow = step.took >= Math.max(SLOW.ms, SLOW.share * length, SLOW.times * usual);
  return { steps, start, length };
}

/** @param {Step[]} steps Those that take time themselves are returned, the longest first. */
export function slowest(steps) {
  return steps.filter((step) => !step.steps.length && !["turn", "note"].includes(step.kind)).sort((a, b) => b.took - a.took);
}

/**
 * Those that are wanted, with the steps that they lie within.
 * @param {Step[]} steps
 * @param {(step: Step) => boolean} wanted
 */
export function withParents(steps, wanted) {
  const kept = new Set();
  for (const step of steps.filter(wanted)) {
    for (let at = /** @type {Step | undefined} */ (step); at && !kept.has(at); at = at.parent) kept.add(at);
  }
  return steps.filter((step) => kept.has(step));
}
