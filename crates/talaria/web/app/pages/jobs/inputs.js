// A workflow's inputs as fields. Each value stays text, which the workflow reads as the type that it declares.
import { field, input, select } from "../../lib/forms.js";
import { t } from "./zh.js";

/** @typedef {{ name: string, description: string, required: boolean, default: unknown, schema: { type?: string, enum?: unknown[] } }} Input */

/** @param {unknown} value */
export const asText = (value) => (typeof value === "string" ? value : value === null || value === undefined ? "" : JSON.stringify(value));

/**
 * @param {Input[]} inputs
 * @param {Record<string, unknown>} [given]
 */
export function inputFields(inputs, given = {}) {
  const controls = inputs.map(({ name, description, required, default: usual, schema }) => {
    const choices = schema.enum?.map(asText) ?? (schema.type === "boolean" ? ["true", "false"] : null);
    const [value, placeholder] = [Object.hasOwn(given, name) ? asText(given[name]) : "", asText(usual)];
    const blank = placeholder ? t("Default: {value}", { value: placeholder }) : "";
    const control = choices ? select([["", blank], ...choices.map((it) => /** @type {[string, string]} */ ([it, it]))], { value }) : input({ value, placeholder });
    const hint = [required && t("Required."), description, ["array", "object"].includes(schema.type ?? "") && t("Write it as JSON.")];
    return { name, control, element: field(name, control, hint.filter(Boolean).join(" ")) };
  });
  return {
    elements: controls.map((it) => it.element),
    /** The empty ones too. */
    read: () => Object.fromEntries(controls.map(({ name, control }) => [name, control.value])),
  };
}
