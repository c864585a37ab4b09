// The components that pages are made of.
import { ApiError, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { t } from "./zh.js";

/** @typedef {import("./dom.js").Children} Children */
/** @typedef {import("./icons.js").IconName} IconName */
/** @typedef {"ok" | "warn" | "bad" | "info" | "accent" | "neutral"} Tone */
/** @typedef {{ kind?: "primary" | "quiet" | "danger", icon?: IconName, small?: boolean, disabled?: boolean }} Look */
/** @typedef {string | (() => unknown)} Action An address, or what a press does. */

/**
 * @param {string} title
 * @param {{ about?: Children, actions?: Children, back?: string }} [options] `back` is an address.
 */
export function pageHeader(title, { about, actions, back } = {}) {
  return h(
    "header",
    { class: "page-header" },
    back && iconButton("back", t("Back"), back),
    h("div", { class: "grow" }, h("h1", null, title), about && h("p", { class: "muted" }, about)),
    actions && h("div", { class: "row" }, actions),
  );
}

/**
 * @param {{ title?: Children, about?: Children, actions?: Children, flush?: boolean }} options
 *   `flush` is for a table or a list, which reaches the card's edges.
 * @param {Children[]} children
 */
export function card({ title, about, actions, flush }, ...children) {
  const words = h("div", { class: "grow" }, title && h("h2", null, title), about && h("p", { class: "muted small" }, about));
  const head = (title || actions) && h("div", { class: "card-head" }, words, actions && h("div", { class: "row" }, actions));
  return h("section", { class: "card" }, head, h("div", { class: flush ? "card-flush" : "card-body" }, children));
}

/**
 * While its action runs it takes no second press, and a failure is shown as a toast.
 * @param {Children} label
 * @param {Action} action
 * @param {Look} [look]
 * @returns {HTMLButtonElement | HTMLAnchorElement}
 */
export function button(label, action, { kind, icon: name, small, disabled } = {}) {
  const looks = ["button", kind, small && "small"].filter(Boolean).join(" ");
  if (typeof action === "string") return h("a", { class: looks, href: action }, name && icon(name), label);
  const onclick = () => whileBusy(element, action).catch((error) => toast(messageOf(error), "bad"));
  const element = h("button", { class: looks, type: "button", disabled, onclick }, name && icon(name), label);
  return element;
}

/**
 * @param {IconName} name
 * @param {string} label
 * @param {Action} action
 * @param {Look} [look]
 */
export function iconButton(name, label, action, look = {}) {
  const element = button(null, action, { kind: "quiet", ...look, icon: name });
  element.classList.add("square");
  element.title = element.ariaLabel = label;
  return element;
}

/**
 * Unlike `disabled`, this leaves the keyboard's focus where it is.
 * @param {HTMLElement} control
 * @param {() => unknown} work
 */
export async function whileBusy(control, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  try {
    await work();
  } finally {
    control.ariaDisabled = null;
  }
}

/** @type {(text: Children, tone?: Tone) => HTMLElement} */
export const badge = (text, tone = "neutral") => h("span", { class: `badge ${tone}` }, text);

/** @type {(tone: Tone) => HTMLElement} */
export const dot = (tone) => h("span", { class: `dot ${tone}` });

export const spinner = () => h("span", { class: "spinner", role: "img", "aria-label": t("Loading…") });

/**
 * One figure. Several go in a `.grid.stats`.
 * @param {string} label
 * @param {Children} value
 * @param {{ note?: Children, tone?: Tone, href?: string }} [options]
 */
export function stat(label, value, { note, tone, href } = {}) {
  return h(
    href ? "a" : "div",
    { class: "card stat", href },
    h("span", { class: "stat-label" }, tone && dot(tone), label),
    h("span", { class: "stat-value" }, value),
    note && h("span", { class: "muted small" }, note),
  );
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {string} [hint] What would fill it. Text in backticks is set as code.
 * @param {Children} [action]
 */
export function empty(name, title, hint, action) {
  const words = [h("strong", null, title), hint && h("p", { class: "muted" }, withCode(hint))];
  return h("div", { class: "empty" }, h("span", { class: "empty-icon" }, icon(name)), words, action);
}

/**
 * @param {Tone} tone
 * @param {Children} text In a string, text in backticks is set as code.
 * @param {Children} [action]
 */
export function notice(tone, text, action) {
  const sign = icon(tone === "ok" ? "check" : tone === "bad" || tone === "warn" ? "alert" : "info");
  const words = h("div", { class: "grow wrap" }, typeof text === "string" ? withCode(text) : text);
  return h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, sign, words, action);
}

/**
 * @param {unknown} error
 * @param {() => unknown} [retry]
 */
export function failure(error, retry) {
  return notice("bad", messageOf(error), retry && button(t("Try again"), retry, { small: true }));
}

/** @param {unknown} error */
export function messageOf(error) {
  // Anything but the server's refusal is a fault of this app, which the console should have.
  if (!(error instanceof ApiError)) console.error(error);
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} text */
export function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? h("code", null, part) : part));
}

/**
 * Draws what `get` gives. With `every`, it asks again that often, and draws again only what has changed.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} get
 * @param {(data: Data) => Children} draw
 * @param {{ every?: number }} [options]
 */
export function load(signal, get, draw, { every } = {}) {
  const element = h("div", { class: "stack" }, h("div", { class: "loading" }, spinner()));
  let [shown, latest] = ["", 0];
  const refresh = async () => {
    const own = ++latest;
    try {
      const data = await get();
      const text = JSON.stringify(data);
      if (own !== latest || signal.aborted || text === shown) return;
      shown = text;
      fillKeepingFocus(element, draw(data));
    } catch (error) {
      // In an outage, what was last known is worth more than a second banner.
      if (own !== latest || (shown && error instanceof ApiError && !error.status)) return;
      shown = "";
      fill(element, failure(error, reload));
    }
  };
  const reload = () => {
    shown &&= "stale";
    return refresh();
  };
  void refresh().then(() => (every ? poll(signal, every, refresh) : undefined));
  return { element, reload };
}

/**
 * @param {HTMLElement} element
 * @param {Children} children
 */
function fillKeepingFocus(element, children) {
  const controls = () => [...element.querySelectorAll("a, button, summary, input, select, textarea")];
  const focused = document.activeElement;
  const at = focused ? controls().indexOf(focused) : -1;
  fill(element, children);
  const heir = controls()[at];
  if (heir instanceof HTMLElement && heir.textContent === focused?.textContent) heir.focus({ preventScroll: true });
}

/**
 * A `.list` that grows a page at a time.
 * @template Item
 * @param {(offset: number) => Promise<{ items: Item[], more: boolean }>} get
 * @param {(item: Item) => Children} draw
 * @param {() => Children} nothing
 */
export function paged(get, draw, nothing) {
  // What arrives meanwhile pushes items onto the next page.
  const shown = new Set();
  const list = h("div", { class: "list" });
  const foot = h("div", { class: "list-foot" }, spinner());
  let latest = 0;
  /** @param {number} offset */
  const fetchFrom = async (offset) => {
    const own = ++latest;
    try {
      const { items, more } = await get(offset);
      if (own !== latest) return;
      if (!offset) shown.clear();
      const fresh = items.filter((item) => !shown.has(JSON.stringify(item)));
      for (const item of fresh) shown.add(JSON.stringify(item));
      if (offset) fill(list, [...list.children], fresh.map(draw));
      else fillKeepingFocus(list, items.length ? fresh.map(draw) : nothing());
      fill(foot, more && button(t("Show more"), () => fetchFrom(offset + items.length), { small: true }));
    } catch (error) {
      if (own === latest) fill(foot, failure(error, () => fetchFrom(offset)));
    }
  };
  void fetchFrom(0);
  return { element: h("div", null, list, foot), reload: () => fetchFrom(0) };
}

/**
 * On a phone, each row becomes a block of labelled lines.
 * @template Row
 * @param {{ label: string, cell: (row: Row) => Children, class?: string }[]} columns
 *   Classes: `num` aligns right, `actions` hides the label, and `wide-only` is left out on a phone.
 * @param {Row[]} rows
 */
export function table(columns, rows) {
  const head = columns.map((column) => h("th", { class: column.class, scope: "col" }, h("span", null, column.label)));
  /** @param {Row} row */
  const cells = (row) => columns.map((it) => h("td", { class: it.class, "data-label": it.label }, it.cell(row)));
  const body = rows.map((row) => h("tr", null, cells(row)));
  return h("table", { class: "table" }, h("thead", null, h("tr", null, head)), h("tbody", null, body));
}

/**
 * The sections of a page, each with an address.
 * @param {string} label
 * @param {{ label: Children, href: string, current: boolean, count?: number }[]} sections
 */
export function tabs(label, sections) {
  const links = sections.map(({ label, href, current, count }) =>
    h("a", { href, "aria-current": current ? "page" : null }, label, count ? badge(count) : null),
  );
  const element = h("nav", { class: "tabs", "aria-label": label }, links);
  requestAnimationFrame(() => {
    const chosen = links.find((link) => link.ariaCurrent);
    if (chosen) element.scrollLeft = chosen.offsetLeft - element.clientWidth / 3;
  });
  return element;
}

/**
 * One of a few choices.
 * @template {string | number} Value
 * @param {string} label
 * @param {[Value, Children][]} choices
 * @param {Value} chosen
 * @param {(value: Value) => unknown} onChange
 */
export function segmented(label, choices, chosen, onChange) {
  const buttons = choices.map(([value, text], own) => {
    const onclick = () => {
      buttons.forEach((other, at) => (other.ariaPressed = String(at === own)));
      onChange(value);
    };
    return h("button", { type: "button", "aria-pressed": value === chosen, onclick }, text);
  });
  return h("div", { class: "segmented", role: "group", "aria-label": label }, buttons);
}

/** @param {[string, Children][]} pairs Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h("dl", { class: "facts" }, given.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]));
}

/**
 * @param {string} text
 * @param {Tone} [tone]
 */
export function toast(text, tone = "ok") {
  const element = notice(tone, text, iconButton("close", t("Close"), () => element.remove(), { small: true }));
  document.querySelector(".toasts")?.append(element);
  setTimeout(() => element.remove(), tone === "bad" ? 12_000 : 4000);
}
