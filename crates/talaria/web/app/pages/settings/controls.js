// The control for each kind of setting. Each tells only of what was changed in it.
import { h } from "../../lib/dom.js";
import { field, input, select, textarea } from "../../lib/forms.js";
import { button, iconButton } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { wordsFor } from "./words.js";
import { t } from "./zh.js";

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {"text" | "prose" | "number" | "switch" | "choice" | "list" | "secret" | "secrets"} kind
 * @property {string | string[]} value Of a secret, only where it stands; of several, their names.
 * @property {string} was
 * @property {string[]} choices
 * @property {string | null} default
 * @property {boolean} is_advanced
 */
/** @typedef {{ element: HTMLElement, change: () => string | string[] | Record<string, string> | undefined }} Control */

/** Password managers would offer the login of this site. */
export const SECRET = { type: "password", autocomplete: "new-password", spellcheck: false };
const EXACT = { spellcheck: false, autocapitalize: "off" };

/** @type {(setting: Field) => Control} */
export function controlFor(setting) {
  const [label, hint] = wordsFor(setting.name);
  if (setting.kind === "secret") return secret(label, String(setting.value), hint);
  if (setting.kind === "secrets") return secrets(label, [setting.value].flat(), hint);
  const control = plain(setting);
  const shown = control.value;
  const lines = () => control.value.split("\n").map((line) => line.trim()).filter(Boolean);
  const change = () => (control.value === shown ? undefined : setting.kind === "list" ? lines() : control.value);
  return { element: field(label, control, hint), change };
}

/** @param {Field} setting */
function plain({ kind, value: given, choices, default: usual }) {
  const value = [given].flat().join("\n");
  if (kind === "prose") return textarea({ value });
  if (kind === "list") return textarea({ value, rows: Math.min(8, Math.max(2, given.length + 1)), placeholder: t("One a line"), ...EXACT });
  if (kind === "text" || kind === "number") return input({ value, placeholder: usual, inputmode: kind === "number" ? "decimal" : null, ...EXACT });
  const offered = new Map(kind === "switch" ? [["true", t("On")], ["false", t("Off")]] : choices.map((it) => [it, it]));
  // The file may spell it in another way.
  if (value && !offered.has(value)) offered.set(value, value);
  const unset = usual ? t("Default ({value})", { value: offered.get(usual) ?? usual }) : t("Default");
  return select([["", unset], ...offered], { value });
}

/** @type {(label: string, place: string, hint?: string) => Control} */
function secret(label, place, hint) {
  const control = input({ ...SECRET, placeholder: place && t("Set. Type to replace it") });
  const clear = h("input", { type: "checkbox", onchange: () => void (control.disabled = clear.checked) });
  const element = field(label, control, place ? t("Stored in `{place}`, and never shown.", { place }) : hint);
  if (place) element.append(h("label", { class: "row small" }, clear, t("Remove it")));
  return { element, change: () => (clear.checked ? "" : control.value.trim() || undefined) };
}

/** @type {(label: string, names: string[], hint?: string) => Control} */
function secrets(label, names, hint) {
  const list = h("div", { class: "stack tight form-trouble" });
  /** @type {Set<{ name: HTMLInputElement, value: HTMLInputElement }>} */
  const rows = new Set();
  /** @param {string} [known] */
  const add = (known) => {
    const name = input({ value: known, readonly: !!known, required: true, "aria-label": t("Name"), placeholder: t("Name"), ...EXACT });
    const value = input({ ...SECRET, required: !known, "aria-label": known ?? t("Value"), placeholder: t(known ? "Set" : "Value") });
    const row = { name, value };
    const remove = () => {
      rows.delete(row);
      line.remove();
      more.focus();
    };
    const line = h("div", { class: "row nowrap" }, name, value, iconButton("trash", common("Remove"), remove));
    rows.add(row);
    list.append(line);
    return name;
  };
  const more = button(common("Add"), () => add().focus(), { small: true, icon: "plus" });
  names.forEach((name) => add(name));
  const change = () => {
    const present = [...rows].map(({ name, value }) => [name.value.trim(), value.value.trim()]);
    const gone = names.filter((name) => present.every(([own]) => own !== name)).map((name) => [name, ""]);
    const changes = [...present.filter(([, value]) => value), ...gone];
    return changes.length ? Object.fromEntries(changes) : undefined;
  };
  const foot = h("div", { class: "row nowrap" }, more, h("p", { class: "muted small" }, hint));
  return { element: h("fieldset", { class: "field settings-group" }, h("legend", null, label), list, foot), change };
}
