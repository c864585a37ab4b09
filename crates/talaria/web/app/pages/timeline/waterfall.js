// Steps as bars on one axis of time. Only the rows in view are in the document.
import { fill, h } from "../../lib/dom.js";
import { compact, duration } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { badge } from "../../lib/ui.js";
import { outcomeBadge } from "./words.js";
import { t } from "./zh.js";

/** @typedef {import("./steps.js").Step} Step */
/** @typedef {{ steps: Step[], start: number, length: number, flat: boolean }} Picture */

/** Drawn beyond each edge, for fast scrolling. */
const SPARE_ROWS = 12;
const PHONE = matchMedia("(max-width: 760px)");
/** @type {Record<string, import("../../lib/icons.js").IconName>} */
const ICONS = { turn: "chat", model: "spark", tool: "terminal", question: "user", note: "info" };

/**
 * @param {(step: Step) => void} onOpen
 * @param {AbortSignal} signal
 */
export function waterfall(onOpen, signal) {
  /** @type {Picture} */
  let picture = { steps: [], start: 0, length: 1, flat: false };
  /** @type {Step[]} */
  let shown = [];
  /** @type {Set<string>} */
  const folded = new Set();
  let [active, drawn] = ["", ""];
  const rowHeight = () => (PHONE.matches ? 52 : 32);
  /** @param {Step} step */
  const canFold = (step) => step.steps.length > 0 && !picture.flat;

  const axis = h("div", { class: "timeline-axis" });
  const head = h("div", { class: "timeline-head muted", "aria-hidden": true }, h("span", null, t("Step")), axis, h("span", null, t("Time")), h("span", null, t("Tokens")));
  const sheet = h("div", { class: "timeline-sheet", role: "none" });
  const tree = h("div", { class: "timeline-tree", role: "tree", tabindex: 0, "aria-label": t("Steps"), onscroll: () => draw(), onkeydown }, sheet);
  const nothing = h("p", { class: "timeline-nothing muted" }, t("No step matches."));
  const resized = new ResizeObserver(() => requestAnimationFrame(arrange));
  resized.observe(tree);
  signal.addEventListener("abort", () => resized.disconnect());

  function arrange() {
    let hiddenBelow = Infinity;
    shown = picture.steps.filter((step) => {
      if (step.depth > hiddenBelow) return false;
      hiddenBelow = canFold(step) && folded.has(step.id) ? step.depth : Infinity;
      return true;
    });
    if (!shown.some((step) => step.id === active)) active = shown[0]?.id ?? "";
    [tree.hidden, nothing.hidden] = [!shown.length, shown.length > 0];
    sheet.style.setProperty("--row", `${rowHeight()}px`);
    sheet.style.height = `${shown.length * rowHeight()}px`;
    drawn = "";
    draw();
  }

  function draw() {
    const first = Math.max(0, Math.floor(tree.scrollTop / rowHeight()) - SPARE_ROWS);
    const end = Math.ceil((tree.scrollTop + tree.clientHeight) / rowHeight()) + SPARE_ROWS;
    if (drawn === `${first} ${end} ${active}`) return;
    drawn = `${first} ${end} ${active}`;
    // The active row stays, so that a screen reader keeps its place.
    fill(sheet, shown.map((step, at) => ((at >= first && at < end) || step.id === active) && row(step, at)));
    tree.setAttribute("aria-activedescendant", `step${active}`);
  }

  /**
   * @param {Step} step
   * @param {number} at
   */
  function row(step, at) {
    const { start, length, flat } = picture;
    const left = Math.min(100, Math.max(0, (100 * (step.start_ms - start)) / length));
    const look = step.failed ? "failed" : step.slow ? "slow" : step.steps.length ? "group" : step.kind;
    const onclick = (/** @type {MouseEvent} */ event) => {
      active = step.id;
      if (canFold(step) && event.target instanceof Element && event.target.closest(".timeline-twist")) return fold(step, !folded.has(step.id));
      draw();
      onOpen(step);
    };
    return h(
      "div",
      {
        id: `step${step.id}`,
        class: `timeline-row timeline-is-${look}`,
        role: "treeitem",
        "aria-level": flat ? 1 : step.depth + 1,
        "aria-posinset": flat ? at + 1 : step.place,
        "aria-setsize": flat ? shown.length : (step.parent?.steps.length ?? 1),
        "aria-expanded": canFold(step) ? !folded.has(step.id) : null,
        "aria-selected": step.id === active,
        style: { top: `${at * rowHeight()}px`, "--depth": flat ? 0 : Math.min(step.depth, 8) },
        onclick,
      },
      h(
        "span",
        { class: "timeline-name" },
        h("span", { class: "timeline-twist" }, canFold(step) && icon(folded.has(step.id) ? "next" : "down")),
        icon(ICONS[step.kind] ?? "info"),
        h("span", { class: "truncate grow", title: step.summary }, h("b", null, step.label), " ", h("span", { class: "muted" }, step.summary)),
        step.worker && badge(step.worker),
        ["ok", "answered"].includes(step.status) ? step.slow && badge(t("Slow"), "warn") : outcomeBadge(step.status),
      ),
      h("span", { class: "timeline-track" }, h("span", { class: "timeline-bar", style: { left: `${left}%`, width: `${Math.min(100 - left, (100 * step.took) / length)}%` } })),
      h("span", { class: "timeline-took num" }, step.kind !== "note" && duration(step.took)),
      h("span", { class: "timeline-tokens num muted" }, step.tokens && compact(step.tokens[0] + step.tokens[1])),
    );
  }

  /**
   * @param {Step} step
   * @param {boolean} closed
   */
  function fold(step, closed) {
    if (closed) folded.add(step.id);
    else folded.delete(step.id);
    arrange();
  }

  /** @param {number} wanted */
  function moveTo(wanted) {
    const at = Math.max(0, Math.min(shown.length - 1, wanted));
    active = shown[at]?.id ?? "";
    tree.scrollTop = Math.min(at * rowHeight(), Math.max(tree.scrollTop, (at + 1) * rowHeight() - tree.clientHeight));
    draw();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const at = shown.findIndex((step) => step.id === active);
    const [step, page] = [shown[at], Math.floor(tree.clientHeight / rowHeight())];
    if (!step || event.altKey || event.metaKey) return;
    const isOpen = canFold(step) && !folded.has(step.id);
    const place = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: shown.length }[event.key];
    if (place !== undefined) moveTo(place);
    else if (event.key === "Enter" || event.key === " ") onOpen(step);
    else if (event.key === "ArrowRight" && isOpen) moveTo(at + 1);
    else if (event.key === "ArrowRight") fold(step, false);
    else if (event.key === "ArrowLeft" && isOpen) fold(step, true);
    else if (event.key === "ArrowLeft") moveTo(step.parent && !picture.flat ? shown.indexOf(step.parent) : at);
    else return;
    event.preventDefault();
  }

  /**
   * Keeps the place, the folds and the keyboard's focus, unless `afresh`.
   * @param {Picture} next
   */
  function update(next, afresh = false) {
    picture = next;
    if (afresh) {
      folded.clear();
      [active, tree.scrollTop] = ["", 0];
    }
    fill(axis, [0, 0.5, 1].map((share) => h("span", null, share ? duration(share * next.length) : "0")));
    arrange();
  }

  return { element: h("section", { class: "card timeline-card" }, head, tree, nothing), update };
}
