// The saved workflows, and one of them with its graph.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { confirm, formDialog } from "../../lib/forms.js";
import { icon } from "../../lib/icons.js";
import { go, href } from "../../lib/router.js";
import { code } from "../../lib/text.js";
import { badge, button, card, empty, facts, iconButton, load, notice, pageHeader } from "../../lib/ui.js";
import { graph } from "./graph.js";
import { inputFields } from "./inputs.js";
import { editJob } from "./job-form.js";
import { workflowRuns } from "./runs.js";
import { t } from "./zh.js";

/**
 * @typedef {object} WorkflowLine
 * @property {string} name
 * @property {boolean} own Whether it is a file in the home's own folder.
 * @property {boolean} valid
 * @property {string | null} description
 * @property {number | null} step_count
 * @property {number | null} model_steps
 * @property {import("./inputs.js").Input[]} inputs
 */
/**
 * @typedef {object} WorkflowMore
 * @property {string[]} problems
 * @property {import("./graph.js").GraphStep[]} steps
 * @property {string | null} path
 * @property {string} text
 * @property {string} version
 * @property {{ id: string, name: string }[]} jobs
 */
/** @typedef {WorkflowLine & WorkflowMore} Workflow */

/** @param {AbortSignal} signal */
export function workflowList(signal) {
  /** @param {WorkflowLine} workflow */
  const item = ({ name, valid, description, step_count: count, model_steps: usesModel }) =>
    h(
      "a",
      { class: "item", href: href("jobs", { workflow: name }) },
      h("div", { class: "grow" }, h("div", { class: "truncate" }, h("strong", null, name)), h("div", { class: "muted small truncate" }, description)),
      valid ? !usesModel && badge(t("No model")) : badge(t("Cannot run"), "bad"),
      count !== null && h("span", { class: "muted small wide-only" }, t("{count} step|{count} steps", { count })),
      icon("next"),
    );
  const nothing = () => empty("graph", t("No workflows yet"), t("A workflow is a file of steps that run with no model to choose them. Write one, or have one learnt with `talaria workflow learn`."));
  /** @param {{ workflows: WorkflowLine[] }} listing */
  const draw = ({ workflows }) => card({ flush: true }, workflows.length ? h("div", { class: "list" }, workflows.map(item)) : nothing());
  return load(signal, () => api.get("/workflows"), draw, { every: 5000 }).element;
}

/**
 * @param {import("../../lib/router.js").View} view
 * @param {string} name
 */
export function showWorkflow({ root, signal }, name) {
  /** @param {Workflow} workflow */
  const draw = (workflow) => {
    const { own, valid, description, problems, steps, path, text, jobs } = workflow;
    const actions = [
      button(t("Run"), () => run(workflow), { kind: "primary", icon: "bolt", disabled: !valid }),
      button(t("Run on a schedule"), () => editJob({ workflow: workflow.name }), { icon: "clock", disabled: !valid }),
      button(t("Edit"), href("jobs", { tab: "editor", workflow: workflow.name }), { icon: "edit" }),
      own && iconButton("trash", t("Delete"), () => remove(workflow)),
    ];
    const users = jobs.map((job, at) => [at > 0 && ", ", h("a", { href: href("jobs", job.id) }, job.name)]);
    return [
      pageHeader(workflow.name, { back: href("jobs", { tab: "workflows" }), about: description, actions }),
      problems.length > 0 && notice("bad", problems.join("\n")),
      h(
        "div",
        { class: "jobs-halves" },
        steps.length > 0 && card({ title: t("Graph") }, graph(steps)),
        card({ title: t("File"), about: path ?? t("Built in") }, code(text), users.length > 0 && facts([[t("Run by"), users]])),
      ),
    ];
  };
  root.append(load(signal, () => api.get(route`/workflows/${name}`), draw, { every: 5000 }).element, workflowRuns(signal, name).element);
}

/** @param {Workflow} workflow */
async function run({ name, inputs }) {
  const fields = inputFields(inputs);
  let session = "";
  const start = async () => {
    const given = Object.fromEntries(Object.entries(fields.read()).filter(([, text]) => text !== ""));
    ({ session } = await api.post(route`/workflows/${name}/run`, { inputs: given }));
  };
  if (inputs.length) await formDialog(t("Run {name}", { name }), fields.elements, start, { submit: t("Run") });
  else await start();
  if (session) go(href("timeline", session));
}

/** @param {Workflow} workflow */
async function remove({ name }) {
  if (!(await confirm(t("Delete {name}?", { name }), t("Its file is deleted for good. Its runs are kept.")))) return;
  await api.delete(route`/workflows/${name}`);
  go(href("jobs", { tab: "workflows" }));
}
