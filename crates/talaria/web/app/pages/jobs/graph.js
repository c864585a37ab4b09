// A workflow's steps in layers, each below those that it waits for.
import { h, svg } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { t } from "./zh.js";

/** @typedef {{ id: string, about: string, uses_model: boolean, after: string[] }} GraphStep */
/** @typedef {{ step?: GraphStep, from: Slot[], layer: number, x: number }} Slot A step, or where a long arrow passes a layer. */

const [WIDTH, HEIGHT, GAP_X, GAP_Y, PASSAGE] = [196, 54, 14, 32, 10];
/** More could not be read as a drawing, and are listed. */
const MOST_STEPS = 150;

/** @param {GraphStep[]} steps Each after those that it waits for. */
export function graph(steps) {
  if (steps.length > MOST_STEPS) {
    return h("ol", { class: "jobs-steps", tabindex: 0, "aria-label": t("Graph") }, steps.map((step) => h("li", null, h("strong", null, step.id), " ", step.about, " ", waitsFor(step))));
  }
  const layers = layersOf(steps);
  /** @param {Slot[]} layer */
  const widthOf = (layer) => layer.reduce((sum, slot) => sum + (slot.step ? WIDTH : PASSAGE) + GAP_X, -GAP_X);
  const [width, height] = [Math.max(...layers.map(widthOf)), layers.length * (HEIGHT + GAP_Y) - GAP_Y];
  /** @param {Slot} slot */
  const pull = (slot) => slot.from.reduce((sum, earlier) => sum + earlier.x, 0) / (slot.from.length || 1);
  for (const layer of layers) {
    let left = (width - widthOf(layer)) / 2;
    // Each goes near those that it follows, so that few arrows cross.
    for (const slot of layer.sort((a, b) => pull(a) - pull(b))) {
      const own = slot.step ? WIDTH : PASSAGE;
      slot.x = left + own / 2;
      left += own + GAP_X;
    }
  }
  /** @param {Slot} slot */
  const top = (slot) => slot.layer * (HEIGHT + GAP_Y);
  const arrows = layers.flat().flatMap((slot) =>
    slot.from.map((earlier) => {
      const [start, end] = [top(earlier) + HEIGHT, top(slot)];
      const curve = `M${earlier.x} ${start}C${earlier.x} ${start + 18} ${slot.x} ${start + 8} ${slot.x} ${end - 6}V${end - 1}`;
      return svg("path", { d: curve + (slot.step ? "m-4 -5l4 5l4 -5" : `v${HEIGHT + 1}`) });
    }),
  );
  const boxes = layers.flat().map(
    (slot) =>
      slot.step &&
      h(
        "li",
        { class: "jobs-node", title: slot.step.about, style: { left: `${slot.x - WIDTH / 2}px`, top: `${top(slot)}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` } },
        h("span", { class: "row nowrap between" }, h("strong", { class: "truncate" }, slot.step.id), slot.step.uses_model && icon("spark")),
        h("span", { class: "muted small truncate" }, slot.step.about),
        h("span", { class: "sr-only" }, waitsFor(slot.step)),
      ),
  );
  const sheet = h("div", { class: "jobs-sheet", style: { width: `${width}px`, height: `${height}px` } }, svg("svg", { width, height, "aria-hidden": true }, arrows), h("ol", null, boxes));
  const frame = h("div", { class: "jobs-graph", role: "group", tabindex: 0, "aria-label": t("Graph") }, sheet);
  requestAnimationFrame(() => (frame.scrollLeft = (frame.scrollWidth - frame.clientWidth) / 2));
  return frame;
}

/** @param {GraphStep} step */
const waitsFor = ({ after }) => after.length > 0 && t("after {names}", { names: after.join(", ") });

/** @param {GraphStep[]} steps */
function layersOf(steps) {
  /** @type {Slot[][]} */
  const layers = [];
  /** @type {Map<string, { slot: Slot, ancestors: Set<string> }>} */
  const placed = new Map();
  /** @param {Slot} slot */
  const put = (slot) => {
    (layers[slot.layer] ??= []).push(slot);
    return slot;
  };
  for (const step of steps) {
    const earlier = step.after.flatMap((id) => placed.get(id) ?? []);
    const implied = new Set(earlier.flatMap((it) => [...it.ancestors]));
    const layer = Math.max(-1, ...earlier.map((it) => it.slot.layer)) + 1;
    // An arrow that others imply would only add clutter.
    const from = earlier.filter(({ slot }) => !implied.has(slot.step?.id ?? "")).map(({ slot: start }) => {
      let slot = start;
      while (slot.layer < layer - 1) slot = put({ from: [slot], layer: slot.layer + 1, x: 0 });
      return slot;
    });
    placed.set(step.id, { slot: put({ step, from, layer, x: 0 }), ancestors: new Set([...implied, ...step.after]) });
  }
  return layers;
}
