// A workflow's text, checked and drawn as it is typed.
import { api, route } from "../../lib/api.js";
import { debounce, fill, h } from "../../lib/dom.js";
import { field, form, input, textarea } from "../../lib/forms.js";
import { go, href } from "../../lib/router.js";
import { card, failure, load, notice, pageHeader, toast } from "../../lib/ui.js";
import { graph } from "./graph.js";
import { t } from "./zh.js";

/** @typedef {import("./workflow.js").Workflow} Workflow */

const EXAMPLE = `description: Count the notes in a folder.
inputs:
  folder: {type: string, default: "."}
steps:
  - id: found
    tool: search_files
    args: {target: files, pattern: "*.md", path: "{{ inputs.folder }}"}
  - id: total
    value: "{{ found.files | length }}"
output: "{{ total }} notes"
`;

/**
 * What was typed and not saved, for as long as the app is open, so that a stray click loses nothing.
 * @type {Map<string, string>}
 */
const unsaved = new Map();

/**
 * @param {import("../../lib/router.js").View} view
 * @param {string | null} name With none, it makes a workflow.
 */
export function showEditor({ root, signal }, name) {
  const back = href("jobs", name ? { workflow: name } : { tab: "workflows" });
  root.append(
    pageHeader(name ? t("Edit {name}", { name }) : t("New workflow"), { back }),
    load(signal, async () => (name ? api.get(route`/workflows/${name}`) : null), (old) => editor(old, back, signal)).element,
  );
}

/**
 * @param {Workflow | null} old
 * @param {string} back
 * @param {AbortSignal} signal
 */
function editor(old, back, signal) {
  const [key, first] = [`${old?.name} ${old?.version}`, old?.text ?? EXAMPLE];
  const name = input({ required: true, maxlength: 50 });
  const text = textarea({ value: unsaved.get(key) ?? first, class: "mono jobs-editor", rows: 22, wrap: "off", spellcheck: false, autocapitalize: "off" });
  const untouched = first.replaceAll("\r\n", "\n");
  const [verdict, picture] = [h("div", { "aria-live": "polite" }), h("div", null)];
  const check = async () => {
    const checked = text.value;
    try {
      const { problems, steps } = await api.post("/workflow-check", { text: checked });
      if (checked !== text.value) return;
      fill(verdict, problems.length ? notice("warn", problems.join("\n")) : notice("ok", t("No problems found.")));
      // The last good drawing stays while a line is half typed.
      if (steps.length) fill(picture, graph(steps));
    } catch (error) {
      fill(verdict, failure(error));
    }
  };
  text.addEventListener("input", debounce(check, 400));
  text.addEventListener("input", () => unsaved.set(key, text.value));
  window.addEventListener("beforeunload", (event) => text.value === untouched || event.preventDefault(), { signal });
  void check();

  /** @param {string} address */
  const leave = (address) => {
    unsaved.delete(key);
    go(address);
  };
  const save = async () => {
    const saved = await (old
      ? api.put(route`/workflows/${old.name}`, { text: text.value, version: old.version })
      : api.post("/workflows", { text: text.value, name: name.value }));
    toast(t("Saved"));
    leave(href("jobs", { workflow: saved.name }));
  };
  const fields = [!old && field(t("Name"), name, t("Letters, digits, `-` and `_`.")), field(t("Steps, in YAML"), text)];
  return [
    old && !old.own && notice("info", t("This one is built in, or part of a skill. Saving makes a copy of your own, which is then used in its place.")),
    h("div", { class: "jobs-halves" }, card({}, form(fields, save, { cancel: () => leave(back) })), card({ title: t("Graph") }, verdict, picture)),
  ];
}
