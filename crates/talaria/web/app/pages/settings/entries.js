// A form that the server describes, as a row of a list and as a dialog, and what is said once it is saved.
import { ApiError, api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { confirm, field, formDialog, input } from "../../lib/forms.js";
import { button, iconButton, notice } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { controlFor } from "./controls.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/dom.js").Children} Children */
/** @typedef {{ subject: string, name: string, was: string | null, fields: import("./controls.js").Field[] }} Form */
/** @typedef {{ is_gateway_running: boolean, warnings: string[], dropped: string[] }} Saved */

/** The settings are sound, but what they name did not answer. */
const UNANSWERED = 424;

/** Says when a change takes effect, and has the section drawn again. */
export class Outcome {
  element = h("div", { class: "stack tight settings-outcome", role: "status" });

  /** @param {() => Promise<void>} reload */
  constructor(reload) {
    this.reload = reload;
  }

  /**
   * @param {Promise<Saved>} saving
   * @param {string} [subject]
   */
  async of(saving, subject) {
    try {
      const { is_gateway_running, warnings, dropped } = await saving;
      const here = subject !== "platform" && subject !== "channel" && t("Chats here use it from their next turn.");
      const there = is_gateway_running ? t("The gateway takes it up within seconds.") : t("The gateway will use it when it starts.");
      fill(
        this.element,
        notice("ok", [t("Saved."), here, there].filter(Boolean).join(" ")),
        dropped.length > 0 && notice("info", t("Taken out, as they were for the old one: {names}", { names: dropped.join(", ") })),
        warnings.map((warning) => notice("warn", warning)),
      );
      await this.reload();
      this.element.scrollIntoView({ block: "nearest" });
    } catch (error) {
      fill(this.element);
      // So that it is opened again as it now is.
      if (error instanceof ApiError && error.status === 409) await this.reload();
      throw error;
    }
  }
}

/** A box that appears once a trial has failed, by which the settings are saved without one. */
export function override() {
  const box = h("input", { type: "checkbox" });
  const element = h("label", { class: "row small", hidden: true }, box, t("Save without trying it"));
  /** @param {(force: boolean) => Promise<void>} save */
  const attempt = (save) =>
    save(box.checked).catch((error) => {
      if (error instanceof ApiError && error.status === UNANSWERED) element.hidden = false;
      throw error;
    });
  return { element, attempt };
}

/** @type {(form: Form, name: string) => string} */
export const valueOf = (form, name) => [form.fields.find((it) => it.name === name)?.value].flat().join(" ");

/**
 * @param {string} title
 * @param {Form} form
 * @param {Outcome} outcome
 * @param {{ arrange?: (elements: Map<string, HTMLElement>) => Children }} [options]
 *   `arrange` may hide controls, whose changes then do not count, and gives what stands above them.
 */
export function edit(title, { subject, name, was, fields }, outcome, { arrange } = {}) {
  const controls = fields.map((setting) => ({ setting, ...controlFor(setting) }));
  const naming = !was && subject !== "fallback" && input({ required: true, spellcheck: false, autocapitalize: "off" });
  const trial = override();
  const save = () => {
    const changed = controls.map(({ setting, element, change }) => ({ setting, value: element.hidden ? undefined : change() }));
    const changes = changed.filter(({ value }) => value !== undefined).map(({ setting, value }) => [setting.name, { was: setting.was, value }]);
    if (was && !changes.length) return undefined;
    const body = { subject, name: naming ? naming.value.trim() : name, was, changes: Object.fromEntries(changes) };
    return trial.attempt((force) => outcome.of(api.post("/settings", { ...body, force }), subject));
  };
  /** @param {boolean} advanced */
  const group = (advanced) => controls.filter(({ setting }) => setting.is_advanced === advanced).map(({ element }) => element);
  const more = h("details", { class: "settings-more" }, h("summary", null, t("More settings")), h("div", { class: "stack" }, group(true)));
  const content = [
    naming && field(t("Name"), naming),
    arrange?.(new Map(controls.map(({ setting, element }) => [setting.name, element]))),
    group(false),
    group(true).length > 0 && more,
    trial.element,
  ];
  void formDialog(title, content, save);
}

/**
 * @param {string} title
 * @param {Children} about
 * @param {Children} actions
 * @param {Children} [state] Stands beside the title.
 */
export function row(title, about, actions, state) {
  const head = h("div", { class: "row" }, h("strong", { class: "wrap" }, title), state);
  const words = h("div", { class: "grow" }, head, h("div", { class: "muted small wrap" }, about));
  return h("li", { class: "item settings-row" }, words, h("div", { class: "row nowrap" }, actions));
}

/** @type {(title: string, open: () => unknown, label?: string) => HTMLElement} */
export function editButton(title, open, label = common("Edit")) {
  const element = button(label, open, { small: true });
  element.ariaLabel = `${label} ${title}`;
  return element;
}

/** @type {(title: string, form: Form, outcome: Outcome) => HTMLElement} */
export function removeButton(title, { subject, name, was }, outcome) {
  const remove = async () => {
    const agreed = await confirm(t("Remove {name}?", { name: title }), t("Its settings are taken out of config.yaml."), common("Remove"));
    if (agreed) await outcome.of(api.post("/settings/remove", { subject, name, was }), subject);
  };
  return iconButton("trash", `${common("Remove")} ${title}`, remove, { small: true });
}

/** @type {(label: string, open: () => unknown) => HTMLElement} */
export const addButton = (label, open) => button(label, open, { small: true, icon: "plus" });

/** @type {(rows: HTMLElement[], nothing?: string) => HTMLElement} */
export const rows = (rows, nothing) => (rows.length ? h("ul", { class: "list" }, rows) : h("p", { class: "item muted" }, nothing));
