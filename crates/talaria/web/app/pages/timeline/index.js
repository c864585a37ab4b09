// Where a turn's or a run's time went, and what failed.
import { api, poll, route } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { compact, dateTime, duration, number, when } from "../../lib/format.js";
import { searchBox, select } from "../../lib/forms.js";
import { go, href, setQuery } from "../../lib/router.js";
import { button, card, empty, iconButton, load, notice, paged, pageHeader, segmented, stat } from "../../lib/ui.js";
import { openStep } from "./detail.js";
import { slowest, stepsOf, withParents } from "./steps.js";
import { waterfall } from "./waterfall.js";
import { outcome, sourceName } from "./words.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/router.js").View} View */
/** @typedef {import("./steps.js").Step} Step */
/** @typedef {{ id: string, title: string | null, preview: string, source: string, updated_at_ms: number }} Session */
/**
 * @typedef {object} Timeline
 * @property {Session} session
 * @property {{ seq: number, summary: string, failed: boolean }[]} turns
 * @property {import("./steps.js").Row[]} rows
 * @property {number | null} live_at_ms
 */

/** @param {View} view */
export default function show(view) {
  const [session] = view.path;
  if (session) showSession(view, session);
  else showSessions(view);
}

/** @param {View} view */
function showSessions({ root, query }) {
  const filter = { q: query.get("q") ?? "", source: query.get("source") ?? "" };
  const list = paged(
    (offset) => api.get("/sessions", { ...filter, offset, limit: 50 }).then(({ sessions, more }) => ({ items: sessions, more })),
    (/** @type {Session} */ session) =>
      h(
        "a",
        { class: "item", href: href("timeline", session.id) },
        h("div", { class: "grow" }, h("div", { class: "truncate" }, titleOf(session)), h("div", { class: "muted small truncate" }, sourceName(session.source))),
        h("span", { class: "muted small" }, when(session.updated_at_ms)),
      ),
    () =>
      filter.q || filter.source
        ? empty("search", t("No session matches"))
        : empty("timeline", t("Nothing has run yet"), t("Every turn, job and workflow run gets a timeline here."), button(t("Start a chat"), href("chat"))),
  );
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    setQuery(Object.assign(filter, change));
    return list.reload();
  };
  const sources = segmented(t("Source"), [["", t("All")], ["cron", t("Jobs")], ["workflow", t("Workflows")]], filter.source, (source) => narrow({ source }));
  root.append(
    pageHeader(t("Timeline"), { about: t("Choose a session to see where its time went, and what failed.") }),
    h("div", { class: "toolbar" }, searchBox(t("Search sessions"), (q) => narrow({ q }), filter.q), sources),
    card({ flush: true }, list.element),
  );
}

/** @param {Session} session */
const titleOf = (session) => session.title || session.preview || session.id;

/**
 * @param {View} view
 * @param {string} id
 */
function showSession({ root, query, signal }, id) {
  /** @param {number} [seen] */
  const get = (seen) => api.get(route`/timeline/${id}`, { turn: query.get("turn"), seen });
  const heading = h("div", null, pageHeader(t("Timeline"), { back: href("timeline") }));
  const page = load(signal, get, (/** @type {Timeline} */ first) => {
    const turn = turnView(id, signal);
    let [latest, header] = [first, ""];
    const draw = () => {
      const about = JSON.stringify([latest.session.title, latest.turns]);
      if (about !== header) fill(heading, headerOf(latest));
      header = about;
      turn.update(latest);
    };
    draw();
    void poll(signal, 1500, async () => {
      const isOver = latest.rows.every((row) => row.kind !== "turn" || row.duration_ms !== null);
      const next = await get(isOver ? latest.session.updated_at_ms : undefined);
      if (next.unchanged || JSON.stringify(next) === JSON.stringify(latest)) return;
      latest = next;
      draw();
    });
    return turn.element;
  });
  root.append(heading, page.element);
}

/** @param {Timeline} timeline */
function headerOf({ session, turns, rows }) {
  const at = turns.findIndex((turn) => turn.seq === rows[0]?.seq);
  /** @param {number | string | undefined} turn */
  const open = (turn) => go(href("timeline", session.id, { turn }));
  const choices = turns.map(({ seq, summary, failed }, place) => /** @type {[string, string]} */ ([String(seq), `${place + 1}. ${failed ? "✗ " : ""}${summary}`]));
  const chooser = select(choices, { "aria-label": t("Turn"), value: rows[0]?.seq, onchange: () => open(chooser.value) });
  const actions = [
    turns.length > 1 &&
      h(
        "div",
        { class: "row nowrap timeline-turns" },
        iconButton("back", t("Earlier turn"), () => open(turns[at - 1]?.seq), { disabled: at < 1 }),
        chooser,
        iconButton("next", t("Later turn"), () => open(turns[at + 1]?.seq), { disabled: at === turns.length - 1 }),
      ),
    button(t("Open in chat"), href("chat", session.id), { icon: "chat" }),
  ];
  const about = `${sourceName(session.source)} · ${dateTime(rows[0]?.start_ms ?? session.updated_at_ms)}`;
  return pageHeader(titleOf(session), { back: href("timeline"), about, actions });
}

/**
 * @param {string} session
 * @param {AbortSignal} signal
 */
function turnView(session, signal) {
  let turn = stepsOf([], null);
  const filter = { view: "all", words: "" };
  const chart = waterfall((step) => openStep(session, step), signal);
  const summary = h("div", { class: "stack" });
  let summarised = "";

  /** @param {boolean} afresh */
  const draw = (afresh) => {
    const flat = filter.view === "slowest";
    /** @param {Step} step */
    const wanted = (step) =>
      (filter.view !== "failed" || step.failed) && `${step.label} ${step.summary} ${step.error ?? ""}`.toLowerCase().includes(filter.words);
    chart.update({ ...turn, flat, steps: flat ? slowest(turn.steps).filter(wanted) : withParents(turn.steps, wanted) }, afresh);
  };
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    Object.assign(filter, change);
    draw(true);
  };
  const views = segmented(t("Show"), [["all", t("All steps")], ["failed", t("Failures")], ["slowest", t("Slowest")]], "all", (view) => narrow({ view }));
  const tools = h("div", { class: "toolbar" }, searchBox(t("Search steps"), (words) => narrow({ words: words.toLowerCase() })), views);

  /** @param {Timeline} timeline */
  const update = ({ rows, live_at_ms: now }) => {
    const isAnother = turn.steps[0]?.seq !== rows[0]?.seq;
    turn = stepsOf(rows, now);
    tools.hidden = chart.element.hidden = !rows.length;
    const [whole, ...steps] = turn.steps;
    if (!whole) return fill(summary, card({}, empty("timeline", t("This session has no turns"))));
    const failures = steps.filter((step) => step.failed).length;
    const inModel = steps.filter((step) => step.kind === "model" || step.name === "model");
    const [word, tone] = outcome(steps.some((step) => step.status === "waiting") ? "waiting" : whole.status);
    const [input, output] = whole.tokens ?? [0, 0];
    const next = h(
      "div",
      { class: "stack" },
      h(
        "div",
        { class: "grid stats timeline-stats" },
        stat(t("Status"), word, { tone, note: t("{count} failed step|{count} failed steps", { count: failures }) }),
        stat(t("Time"), duration(whole.took), { note: t("{time} for models", { time: duration(inModel.reduce((sum, step) => sum + step.took, 0)) }) }),
        stat(t("Steps"), number(steps.length), { note: t("{count} model request|{count} model requests", { count: inModel.length }) }),
        stat(t("Tokens"), compact(input + output), { note: t("{input} in, {output} out", { input: compact(input), output: compact(output) }) }),
      ),
      whole.error && notice(tone, whole.error),
    );
    if (next.textContent !== summarised) fill(summary, next);
    summarised = next.textContent;
    draw(isAnother);
  };
  return { element: h("div", { class: "stack" }, summary, tools, chart.element), update };
}
