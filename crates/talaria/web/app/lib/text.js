// Markdown, code and diffs. The server parses Markdown into a tree, of which only known tags are drawn.
import { api } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { button, iconButton, toast } from "./ui.js";
import { t } from "./zh.js";

/** @typedef {string | { tag: string, children?: Tree, href?: string, start?: number, about?: string }} Branch */
/** @typedef {Branch[]} Tree */

const PLAIN = /** @type {const} */ ([
  ...["p", "blockquote", "ul", "li", "em", "strong", "del", "code", "br", "hr"],
  ...["h2", "h3", "h4", "h5", "h6", "thead", "tr"],
]);
const FIRST_DIFF_LINES = 300;

/** @param {Tree} tree */
export function markdown(tree) {
  return h("div", { class: "markdown" }, tree.map(branch));
}

/**
 * Shows the text as it is until the server has parsed it.
 * @param {string} text
 */
export function markdownOf(text) {
  const element = h("div", { class: "markdown" }, h("p", { class: "wrap" }, text));
  const parsed = api.post("/markdown", { text });
  parsed.then(({ tree }) => fill(element, tree.map(branch))).catch(() => {});
  return element;
}

/**
 * @param {Branch} node
 * @returns {Node}
 */
export function branch(node) {
  if (typeof node === "string") return document.createTextNode(node);
  const { tag, children = [], href, start, about } = node;
  if (tag === "pre") return code(children.join("").replace(/\n$/, ""), about);
  const inner = children.map(branch);
  const away = { href, target: "_blank", rel: "noopener noreferrer" };
  switch (tag) {
    case "a":
      return h("a", { ...away, title: href }, inner);
    case "img": {
      const words = [icon("image"), inner.length ? inner : t("Image")];
      if (!href) return h("span", { class: "picture-link" }, words);
      const title = t("Not loaded. Opens {host} in a new tab.", { host: about ?? href });
      return h("a", { ...away, class: "picture-link", title }, words, h("span", { class: "muted" }, about));
    }
    case "ol":
      return h("ol", { start }, inner);
    case "th":
    case "td":
      return h(tag, { class: about }, inner);
    case "table":
      return h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": t("Table") }, h("table", null, inner));
    case "task":
      return h("input", { type: "checkbox", disabled: true, checked: !!about, "aria-label": t(about ? "Done" : "Not done") });
    default:
      return h(/** @type {"p"} */ (PLAIN.find((known) => known === tag) ?? "span"), null, inner);
  }
}

/**
 * @param {string} text
 * @param {string} [label] Such as its language.
 */
export function code(text, label) {
  const block = h("pre", { tabindex: 0, role: "group", "aria-label": label || t("Code") }, text);
  const tools = h("div", { class: "code-tools" }, label, iconButton("copy", t("Copy"), () => copy(text), { small: true }));
  return h("div", { class: "code" }, block, tools);
}

/** @param {string} text */
export async function copy(text) {
  if (window.isSecureContext) {
    await navigator.clipboard.writeText(text);
  } else {
    // Over plain HTTP, as from a phone, there is only the old way.
    const holder = h("textarea", { class: "sr-only", readonly: true, value: text });
    (document.querySelector("dialog[open]") ?? document.body).append(holder);
    holder.select();
    document.execCommand("copy");
    holder.remove();
  }
  toast(t("Copied"));
}

/** @param {string} unified */
export function diff(unified) {
  const lines = unified.replace(/\n$/, "").split("\n");
  /** @param {number} at */
  const namesFiles = (at) => lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ");
  /** @type {(line: string, at: number) => HTMLElement} */
  const draw = (line, at) => {
    const isHead = line.startsWith("@@") || namesFiles(at) || namesFiles(at - 1);
    const kind = isHead ? "head" : line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : null;
    return h("div", { class: kind }, line || " ");
  };
  const count = lines.length - FIRST_DIFF_LINES;
  /** @type {() => void} */
  const showAll = () => fill(element, lines.map(draw));
  const more = count > 0 && button(t("Show {count} more line|Show {count} more lines", { count }), showAll, { small: true });
  const props = { class: "diff", tabindex: 0, role: "group", "aria-label": t("Changes") };
  const element = h("div", props, lines.slice(0, FIRST_DIFF_LINES).map(draw), more);
  return element;
}
