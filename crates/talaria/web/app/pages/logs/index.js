// A log's newest lines, as they are written.
import { api, ApiError, poll } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { searchBox, select, toggle } from "../../lib/forms.js";
import { locale } from "../../lib/i18n.js";
import { href, setQuery } from "../../lib/router.js";
import { button, empty, failure, pageHeader, spinner, tabs } from "../../lib/ui.js";
import { t } from "./zh.js";

/**
 * @typedef {object} Line A text line has a `message`, and an event the rest.
 * @property {string | null} [ts]
 * @property {string | null} [level]
 * @property {string} [message]
 * @property {string} [session_id]
 * @property {string} [phase]
 * @property {string | null} [tool]
 * @property {string} [status]
 * @property {number} [duration_ms]
 * @property {string} [input_summary]
 * @property {string} [output_summary]
 */

/** How many lines are kept: at first, and after each press of "Show earlier lines". */
const LIMITS = [300, 1500, 5000];
const TIME = new Intl.DateTimeFormat(locale, { month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
/** @type {Record<string, string>} */
const TONES = { ERROR: "bad", WARN: "warn", WARNING: "warn" };

/** @param {import("../../lib/router.js").View} view */
export default function show({ root, query, signal }) {
  const logs = { agent: t("Agent"), errors: t("Errors"), gateway: t("Gateway"), events: t("Events"), access: t("API access") };
  const name = Object.keys(logs).find((known) => known === query.get("name")) ?? "agent";
  const hasLevels = !["events", "access"].includes(name);
  const filter = { q: query.get("q") ?? "", level: (hasLevels && query.get("level")) || "", since: query.get("since") ?? "" };
  let [cursor, limit, live, latest, isAsking] = ["", LIMITS[0] ?? 0, true, 0, false];

  const lines = h("div", null);
  const earlier = h("div", { class: "list-foot" });
  const pane = h("div", { class: "logs-pane mono", role: "log", "aria-live": "off", "aria-label": t("Log lines"), tabindex: 0, hidden: true }, earlier, lines);
  const blank = h("div", null, h("div", { class: "loading" }, spinner()));
  const trouble = h("div", { hidden: true });
  const isAtEnd = () => pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
  const toEnd = () => void (pane.scrollTop = pane.scrollHeight);
  const newest = h("div", { class: "logs-newest", hidden: true }, button(t("Newest lines"), toEnd, { icon: "down", small: true }));
  pane.addEventListener("scroll", () => (newest.hidden = isAtEnd()));

  /** Only the latest request counts, and the cursor moves with its lines: so none is lost or shown twice. */
  async function refresh() {
    const own = ++latest;
    isAsking = true;
    try {
      const answer = await api.get("/logs", { name, ...filter, limit, cursor });
      if (own === latest) take(answer);
    } catch (error) {
      if (own !== latest || (cursor && error instanceof ApiError && !error.status)) return;
      fill(trouble, failure(error, refresh));
      [trouble.hidden, blank.hidden] = [false, true];
    } finally {
      if (own === latest) isAsking = false;
    }
  }

  /** @param {{ lines: Line[], cursor: string, follows: boolean, has_earlier: boolean }} answer */
  function take(answer) {
    const sticks = !answer.follows || isAtEnd();
    if (!answer.follows) fill(lines);
    lines.append(...answer.lines.map(row));
    // What is being read is not taken away, up to a point.
    const surplus = [...lines.children].slice(0, -(sticks ? limit : 2 * limit));
    for (const line of surplus) line.remove();
    const next = LIMITS.find((larger) => larger > limit);
    if (!answer.follows || (surplus.length && !earlier.firstChild)) {
      const more = next ? button(t("Show earlier lines"), () => showEarlier(next), { small: true }) : t("Narrow the search to see earlier lines.");
      fill(earlier, (answer.has_earlier || surplus.length > 0) && more);
    }
    cursor = answer.cursor;
    [trouble.hidden, pane.hidden, blank.hidden] = [true, !lines.firstChild, Boolean(lines.firstChild)];
    if (!answer.follows && pane.hidden) {
      const isNarrowed = Object.values(filter).some(Boolean);
      fill(blank, empty(isNarrowed ? "search" : "logs", isNarrowed ? t("No line matches") : t("This log is empty"), t("New lines appear here as they are written.")));
    }
    if (sticks && answer.lines.length) toEnd();
  }

  /** @param {number} larger */
  async function showEarlier(larger) {
    const had = lines.childElementCount;
    [limit, cursor] = [larger, ""];
    await refresh();
    pane.focus();
    lines.children[lines.childElementCount - had]?.scrollIntoView({ block: "center" });
  }

  /** @param {Partial<typeof filter>} change */
  function narrow(change) {
    setQuery(Object.assign(filter, change));
    cursor = "";
    return refresh();
  }

  const level = select(
    [["", t("All levels")], ["info", t("Info and above")], ["warning", t("Warnings and errors")], ["error", t("Errors only")]],
    { "aria-label": t("Level"), value: filter.level, onchange: () => narrow({ level: level.value }) },
  );
  const since = select(
    [["", t("Any time")], ["15m", t("Last 15 minutes")], ["1h", t("Last hour")], ["24h", t("Last 24 hours")], ["7d", t("Last 7 days")]],
    { "aria-label": t("Period"), value: filter.since, onchange: () => narrow({ since: since.value }) },
  );
  root.classList.add("wide");
  root.append(
    pageHeader(t("Logs"), { actions: toggle(t("Live"), live, (on) => (live = on)) }),
    tabs(t("Logs"), Object.entries(logs).map(([own, label]) => ({ label, href: href("logs", { name: own }), current: own === name }))),
    h("div", { class: "toolbar" }, searchBox(t("Filter by words or a session's id"), (q) => narrow({ q }), filter.q), hasLevels && level, since),
    trouble,
    h("section", { class: "card logs-card" }, pane, blank, newest),
  );
  void refresh().then(() => poll(signal, 1000, () => live && !isAsking && refresh()));
}

/** @param {Line} line */
function row(line) {
  const at = Date.parse(line.ts ?? "");
  const word = line.level || line.phase || "";
  const tone = TONES[word] ?? (line.status === "failed" ? "bad" : "neutral");
  const { tool, status, duration_ms: took, input_summary: input, output_summary: output, session_id: session } = line;
  const ofEvent = [tool, status, took && `${took} ms`, input, output && `→ ${output}`, session && `session=${session}`];
  // A line with no time, such as the rest of a long message, is shown whole.
  const text = line.message === undefined ? ofEvent : [Number.isNaN(at) && line.ts, line.message];
  const pieces = text.filter(Boolean).join(" ").split(/(?<=\bsession=)([\w-]+)/);
  return h(
    "div",
    { class: `logs-line ${tone}` },
    h("time", { class: "muted", title: line.ts }, !Number.isNaN(at) && TIME.format(at)),
    h("span", { class: "logs-level" }, word),
    h("span", { class: "wrap" }, pieces.map((piece, place) => (place % 2 ? h("a", { href: href("timeline", piece) }, piece) : piece))),
  );
}
