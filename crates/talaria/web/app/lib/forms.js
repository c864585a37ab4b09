// Controls, forms and dialogs.
import { debounce, fill, h, uniqueId } from "./dom.js";
import { icon } from "./icons.js";
import { button, failure, iconButton, messageOf, toast, whileBusy, withCode } from "./ui.js";
import { t } from "./zh.js";

/** @typedef {import("./dom.js").Children} Children */
/** @typedef {import("./dom.js").Props} Props */
/** @typedef {{ submit?: string, danger?: boolean, cancel?: () => unknown }} Buttons */
/** @typedef {(values: Record<string, string>) => unknown} Submit Is given the controls that have a `name`. */

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint] Text in backticks is set as code.
 */
export function field(label, control, hint) {
  control.id ||= uniqueId();
  const help = hint ? h("p", { id: uniqueId(), class: "muted small" }, withCode(hint)) : null;
  if (help) control.setAttribute("aria-describedby", help.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
}

/** @param {Props} [props] */
export const input = (props) => h("input", { type: "text", autocomplete: "off", ...props });

/** @param {Props} [props] */
export const textarea = (props) => h("textarea", { rows: 4, ...props });

/**
 * @param {[string, string][]} choices Values and their labels.
 * @param {Props} [props]
 */
export function select(choices, props) {
  return h("select", props, choices.map(([value, label]) => h("option", { value }, label)));
}

/**
 * A switch, which goes back if `onChange` fails.
 * @param {Children} label
 * @param {boolean} checked
 * @param {(checked: boolean) => unknown} [onChange]
 * @param {Props} [props]
 */
export function toggle(label, checked, onChange, props) {
  const onchange = async () => {
    const wanted = control.checked;
    try {
      await onChange?.(wanted);
    } catch (error) {
      control.checked = !wanted;
      toast(messageOf(error), "bad");
    }
  };
  const control = h("input", { type: "checkbox", role: "switch", checked, onchange, ...props });
  return h("label", { class: "toggle" }, control, label);
}

/**
 * It searches as the typing pauses, but not for what an input method has yet to convert.
 * @param {string} label
 * @param {(text: string) => unknown} onSearch
 */
export function searchBox(label, onSearch, value = "") {
  const search = debounce(() => onSearch(control.value.trim()));
  const control = input({ type: "search", placeholder: label, "aria-label": label, value, oncompositionend: search });
  control.addEventListener("input", (event) => (event instanceof InputEvent && event.isComposing) || search());
  return h("div", { class: "search" }, icon("search"), control);
}

/**
 * If `onSubmit` fails, the form stays as it is and shows why.
 * @param {Children} fields
 * @param {Submit} onSubmit
 * @param {Buttons} [buttons]
 */
export function form(fields, onSubmit, { submit = t("Save"), danger, cancel } = {}) {
  const trouble = h("div", { class: "form-trouble" });
  const send = h("button", { class: `button ${danger ? "danger" : "primary"}` }, submit);
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    fill(trouble);
    const values = Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)]));
    whileBusy(send, () => onSubmit(values)).catch((error) => {
      fill(trouble, failure(error));
      trouble.scrollIntoView({ block: "nearest" });
    });
  };
  const actions = h("div", { class: "row form-actions" }, cancel && button(t("Cancel"), cancel), send);
  const element = h("form", { class: "stack", onsubmit }, fields, trouble, actions);
  return element;
}

/**
 * Opens at once. Escape, its `close()` or leaving the page ends it.
 * @param {string} title
 * @param {Children} content
 * @param {{ wide?: boolean }} [options]
 */
export function dialog(title, content, { wide } = {}) {
  const heading = h("h2", { id: uniqueId(), class: "grow wrap" }, title);
  const head = h("div", { class: "dialog-head" }, heading, iconButton("close", t("Close"), () => element.close()));
  const body = h("div", { class: "dialog-body stack" }, content);
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { class: wide ? "wide" : null, "aria-labelledby": heading.id }, head, body);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  const first = body.querySelector("input, textarea, select");
  if (first instanceof HTMLElement) first.focus();
  return element;
}

/**
 * @param {string} title
 * @param {Children} fields
 * @param {Submit} onSubmit
 * @param {Buttons & { wide?: boolean }} [options]
 * @returns {Promise<boolean>} Whether it was submitted with success.
 */
export function formDialog(title, fields, onSubmit, options = {}) {
  /** @param {Record<string, string>} values */
  const submit = async (values) => {
    await onSubmit(values);
    element.close("done");
  };
  const element = dialog(title, form(fields, submit, { ...options, cancel: () => element.close() }), options);
  return new Promise((resolve) => element.addEventListener("close", () => resolve(element.returnValue === "done")));
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb The label of the button that agrees.
 */
export function confirm(question, consequence, verb = t("Delete"), danger = true) {
  return formDialog(question, h("p", { class: "wrap" }, withCode(consequence)), () => {}, { submit: verb, danger });
}
