// Tokens and cost, by day, by model and by job.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { compact, money } from "../../lib/format.js";
import { setQuery } from "../../lib/router.js";
import { card, empty, load, segmented } from "../../lib/ui.js";
import { sourceName } from "../timeline/words.js";
import { bars, columns } from "./charts.js";
import { t } from "./zh.js";

/**
 * @typedef {object} Spent
 * @property {string} name
 * @property {number} requests
 * @property {number} input_tokens
 * @property {number} cached_tokens
 * @property {number} output_tokens
 * @property {number} known_cost_usd
 * @property {number} unpriced_requests
 */
/** @typedef {{ total: Spent, by_day: { date: string, models: Spent[] }[], by_model: Spent[], by_source: Spent[] }} Report */

const PERIODS = [7, 30, 90];
/** The last colour is for all the others. */
const COLOURS = 6;

/** @param {Spent} spent */
export const tokensOf = (spent) => spent.input_tokens + spent.output_tokens;

/** @param {Spent} spent A price that is not known is never shown as none. */
export function costOf({ requests, unpriced_requests: unpriced, known_cost_usd: known }) {
  if (!unpriced) return money(known);
  return unpriced === requests ? t("Unknown") : `≥ ${money(known)}`;
}

/**
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
export function spending(query, signal) {
  let days = PERIODS.find((period) => String(period) === query.get("days")) ?? 30;
  let measure = query.get("measure") === "cost" ? "cost" : "tokens";
  const report = load(signal, () => api.get("/overview/spending", { days }), (data) => draw(data, measure === "cost"), { every: 30_000 });
  const changed = () => {
    setQuery({ days, measure });
    return report.reload();
  };
  const measures = segmented(t("Measure"), [["tokens", t("Tokens")], ["cost", t("Cost")]], measure, (chosen) => {
    measure = chosen;
    return changed();
  });
  const periods = segmented(t("Period"), PERIODS.map((count) => [count, t("{count} days", { count })]), days, (chosen) => {
    days = chosen;
    return changed();
  });
  return card({ title: t("Spending"), actions: [measures, periods] }, report.element);
}

/**
 * @param {Report} report
 * @param {boolean} inDollars
 */
function draw({ total, by_day: byDay, by_model: byModel, by_source: bySource }, inDollars) {
  if (!total.requests) return empty("spark", t("No model was used in this period"), t("Tokens and cost are charted here by day, model and job."));
  if (inDollars && total.unpriced_requests === total.requests) {
    return empty("info", t("These models have no known price"), t("Their tokens are counted all the same."));
  }
  /** @type {(spent: Spent) => number} */
  const amount = inDollars ? (spent) => spent.known_cost_usd : tokensOf;
  /** @type {(spent: Spent) => string} */
  const written = inDollars ? costOf : (spent) => compact(tokensOf(spent));
  /** @param {Spent[]} rows */
  const ranked = (rows) => [...rows].sort((a, b) => amount(b) - amount(a));
  // By tokens, so that a model keeps its colour under either measure.
  /** @param {string} name */
  const colour = (name) => {
    const place = byModel.findIndex((model) => model.name === name);
    return place < 0 ? COLOURS : Math.min(place + 1, COLOURS);
  };
  const days = byDay.map(({ date, models }) => ({
    date,
    parts: models.map((it) => ({ name: it.name, value: amount(it), text: written(it), colour: colour(it.name) })).sort((a, b) => a.colour - b.colour),
  }));
  const summary = [
    t("{count} request|{count} requests", { count: total.requests }),
    t("{input} in, {output} out", { input: compact(total.input_tokens), output: compact(total.output_tokens) }),
    t("{percent}% cached", { percent: Math.floor((100 * total.cached_tokens) / (total.input_tokens || 1)) }),
    inDollars && total.unpriced_requests && t("{count} with no known price", { count: total.unpriced_requests }),
  ];
  return [
    h("p", { class: "overview-total" }, h("strong", { class: "stat-value" }, written(total)), h("span", { class: "muted small" }, summary.filter(Boolean).join(" · "))),
    columns(days, inDollars ? money : compact),
    h(
      "div",
      { class: "overview-pair overview-shares" },
      bars(t("By model"), ranked(byModel).map((it) => ({ name: it.name, value: amount(it), text: written(it), colour: colour(it.name) }))),
      bars(t("By job and source"), ranked(bySource).map((it) => ({ name: sourceName(it.name), value: amount(it), text: written(it), colour: COLOURS }))),
    ),
  ];
}
