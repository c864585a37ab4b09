// Charts in SVG. Their widths are percentages, so they need no measuring and their text is never stretched.
import { fill, h, svg } from "../../lib/dom.js";
import { locale } from "../../lib/i18n.js";
import { t } from "./zh.js";

/** @typedef {{ name: string, value: number, text: string, colour: number }} Part */

const [HEIGHT, TOP, FOOT] = [160, 10, 22];
const FIRST_BARS = 6;
// A day is the agent's own, whatever the browser's zone.
const DAY = new Intl.DateTimeFormat(locale, { month: "short", day: "numeric", timeZone: "UTC" });

/** @param {Part[]} parts */
const sum = (parts) => parts.reduce((total, part) => total + part.value, 0);
/** @param {number} colour */
const paint = (colour) => ({ fill: `var(--chart-${colour})` });

/**
 * A stacked column for each day. The pointer or the arrow keys choose the day whose figures are shown.
 * @param {{ date: string, parts: Part[] }[]} days
 * @param {(value: number) => string} format
 */
export function columns(days, format) {
  const ticks = scale(Math.max(...days.map((day) => sum(day.parts))));
  /** @param {number} value */
  const y = (value) => TOP + HEIGHT * (1 - value / (ticks.at(-1) ?? 1));
  /** @param {number} place In days. */
  const x = (place) => `${(100 * place) / days.length}%`;
  /** @param {string} date */
  const named = (date) => DAY.format(new Date(date));
  const gap = days.length > 10 ? 0.14 : 0.26;

  const stacks = days.map(({ parts }, at) => {
    let below = 0;
    return parts.map(({ value, colour }) => {
      below += value;
      const height = value && Math.max(1, y(0) - y(value));
      return svg("rect", { x: x(at + gap), width: x(1 - 2 * gap), y: Math.min(y(below), y(0) - height), height, rx: 1.5, style: paint(colour) });
    });
  });
  const every = Math.ceil(days.length / 4);
  const dates = days.map(({ date }, at) => {
    const isLabelled = at % every === Math.floor(every / 2);
    return isLabelled && svg("text", { x: x(at + 0.5), y: TOP + HEIGHT + 17, "text-anchor": "middle" }, named(date));
  });
  const cursor = svg("rect", { class: "overview-cursor", y: TOP, height: HEIGHT, width: x(1), rx: 3 });
  const rules = ticks.map((tick) => svg("line", { x1: 0, x2: "100%", y1: y(tick), y2: y(tick) }));
  const size = { height: TOP + HEIGHT + FOOT, "aria-hidden": true };
  const plot = svg("svg", { ...size, width: "100%" }, cursor, rules, stacks, dates);
  const labels = ticks.map((tick) => svg("text", { x: "100%", y: y(tick) + 4, "text-anchor": "end" }, format(tick)));

  const readout = h("p", { class: "overview-readout small", "aria-live": "polite" });
  let chosen = -1;
  /** @param {number} wanted */
  const choose = (wanted) => {
    const at = Math.max(0, Math.min(days.length - 1, wanted));
    const day = days[at];
    if (!day || at === chosen) return;
    chosen = at;
    cursor.setAttribute("x", x(at));
    const parts = day.parts.map((part) => h("span", { class: "muted" }, swatch(part.colour), `${part.name} ${part.text}`));
    fill(readout, h("strong", null, named(day.date)), parts.length ? parts : h("span", { class: "muted" }, t("No requests")));
  };
  choose(days.length - 1);
  /** @param {PointerEvent} event */
  const point = (event) => {
    const { left, width } = plot.getBoundingClientRect();
    choose(Math.floor(((event.clientX - left) / width) * days.length));
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const wanted = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: days.length }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    choose(wanted);
  };
  const label = t("Chart by day. The arrow keys choose a day.");
  const chart = h(
    "div",
    { class: "overview-chart", role: "group", "aria-label": label, tabindex: 0, onpointermove: point, onpointerdown: point, onkeydown },
    svg("svg", { ...size, width: "100%" }, labels),
    plot,
  );
  return h("figure", { class: "stack tight" }, chart, readout);
}

/** @param {number} most Round values from 0 to at least this. */
function scale(most) {
  const rough = (most || 3) / 3;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  return Array.from({ length: Math.ceil((most || 3) / step) + 1 }, (_, at) => at * step);
}

/** @param {number} colour */
function swatch(colour) {
  return h("span", { class: "dot", style: { "--tone": `var(--chart-${colour})` } });
}

/**
 * @param {string} title
 * @param {Part[]} parts The largest first.
 */
export function bars(title, parts) {
  const most = parts[0]?.value || 1;
  /** @param {Part} part */
  const bar = ({ name, value, text, colour }) =>
    h(
      "div",
      { class: "overview-bar small" },
      h("span", { class: "truncate", title: name }, name),
      h("span", { class: "num" }, text),
      svg(
        "svg",
        { width: "100%", height: 6, "aria-hidden": true },
        svg("rect", { class: "overview-cursor", width: "100%", height: 6, rx: 3 }),
        svg("rect", { width: `${value && Math.max(1, (100 * value) / most)}%`, height: 6, rx: 3, style: paint(colour) }),
      ),
    );
  const rest = parts.slice(FIRST_BARS);
  const more = rest.length > 0 && h("details", null, h("summary", { class: "muted small" }, t("{count} more", { count: rest.length })), rest.map(bar));
  return h("section", null, h("h3", null, title), parts.slice(0, FIRST_BARS).map(bar), more);
}
