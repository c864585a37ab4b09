// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {{ length: number, [place: number]: Children }} Nested An array, which JSDoc cannot name within itself. */
/** @typedef {Leaf | Nested} Children */
/** @typedef {{ [name: string]: unknown } & Partial<Omit<GlobalEventHandlers, `${string}EventListener`>>} Props */

/** Their attributes give only the first state. */
const PROPERTIES = new Set(["value", "checked", "selected"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props | null} [props] Attributes, `on…` listeners, and `style` as an object.
 * @param {Children[]} children
 */
export function h(tag, props, ...children) {
  return dress(document.createElement(tag), props, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props | null} [props]
 * @param {Children[]} children
 */
export function svg(tag, props, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Replaces all that is in an element.
 * @param {Element} element
 * @param {Children[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(collect(children, document.createDocumentFragment()));
}

let lastId = 0;

export function uniqueId() {
  return `id-${++lastId}`;
}

/**
 * @template {unknown[]} Arguments
 * @param {(...given: Arguments) => unknown} work
 * @returns {(...given: Arguments) => void}
 */
export function debounce(work, ms = 200) {
  let timer = 0;
  return (...given) => {
    clearTimeout(timer);
    timer = window.setTimeout(() => work(...given), ms);
  };
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element
 * @param {Props | null | undefined} props
 * @param {Children[]} children
 */
function dress(element, props, children) {
  // First, so that a <select> has the option that its value names.
  collect(children, element);
  for (const [name, value] of Object.entries(props ?? {})) {
    if (value === null || value === undefined) continue;
    if (name.startsWith("on")) {
      if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    } else if (name === "style") {
      for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, String(setting));
    } else if (PROPERTIES.has(name)) {
      Reflect.set(element, name, value);
    } else if (typeof value !== "boolean" || name.startsWith("aria-") || name === "spellcheck") {
      element.setAttribute(name, String(value));
    } else if (value) {
      element.setAttribute(name, "");
    }
  }
  return element;
}

/**
 * @param {Children[]} children
 * @param {ParentNode} parent
 */
function collect(children, parent) {
  for (const child of children) {
    if (Array.isArray(child)) collect(child, parent);
    else if (child instanceof Node) parent.append(child);
    else if (child || child === 0) parent.append(String(child));
  }
  return parent;
}
