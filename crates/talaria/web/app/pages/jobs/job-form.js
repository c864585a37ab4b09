// Makes or changes a job. Only what was changed is sent, so the rest stays exactly as it is.
import { api, route } from "../../lib/api.js";
import { debounce, fill, h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { field, formDialog, input, select, textarea, toggle } from "../../lib/forms.js";
import { go, href } from "../../lib/router.js";
import { segmented, toast, withCode } from "../../lib/ui.js";
import { asText, inputFields } from "./inputs.js";
import { t } from "./zh.js";

/** @typedef {import("./words.js").JobDetail} JobDetail */
/** @typedef {import("./workflow.js").WorkflowLine} WorkflowLine */
/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */

/** Collects the controls, and says what has changed in them. */
class Changes {
  /** @type {Map<string, { read: () => unknown, first: string }>} */
  #known = new Map();

  /**
   * @param {string} name
   * @param {() => unknown} read
   * @param {unknown} [first]
   */
  watch(name, read, first = read()) {
    this.#known.set(name, { read, first: JSON.stringify(first) });
  }

  /**
   * @template {Control} Made
   * @param {string} name
   * @param {Made} control
   * @param {(text: string) => unknown} [convert]
   */
  of(name, control, convert = (text) => text) {
    this.watch(name, () => convert(control.value));
    return control;
  }

  /** @returns {Record<string, unknown>} */
  read() {
    return Object.fromEntries([...this.#known].flatMap(([name, { read, first }]) => (JSON.stringify(read()) === first ? [] : [[name, read()]])));
  }
}

/** @param {{ detail?: JobDetail, workflow?: string }} [from] The job to change, or the workflow of a new one. */
export async function editJob({ detail, workflow } = {}) {
  /** @type {WorkflowLine[]} */
  const workflows = (await api.get("/workflows")).workflows;
  const [job, changes] = [detail?.job ?? {}, new Changes()];
  const script = h(
    "div",
    { class: "stack" },
    field(t("Script's name"), changes.of("script", input({ value: job.script, placeholder: "check.sh" })), t("A file in the home's `scripts` folder, or a name for the code below.")),
    field(t("Script's code"), changes.of("script_text", textarea({ value: job.script_text, class: "mono", spellcheck: false }))),
  );
  const scriptFirst = h("div", { class: "stack tight" }, h("p", { class: "muted small" }, t("A script may run first. The agent or workflow is given what it prints.")));
  const fields = [
    field(t("Name"), changes.of("name", input({ value: job.name, maxlength: 100 }))),
    scheduleField(changes.of("schedule", input({ value: detail?.schedule, placeholder: t("every weekday at 9am") }))),
    action(changes, job, workflow, workflows, { script, scriptFirst }),
    field(t("Deliver to"), changes.of("deliver", input({ value: job.deliver, placeholder: "local" })), t("`local` keeps the result here. Or name a platform, `platform:chat` or `all`.")),
    h("details", { class: "jobs-more" }, h("summary", null, t("More options")), h("div", { class: "stack" }, options(changes, job, detail), scriptFirst)),
  ];
  let id = "";
  const save = async () => {
    const change = changes.read();
    // A script that gets another name would lose its code.
    if ("script" in change && !("script_text" in change) && change.script) change.script_text = job.script_text ?? "";
    ({ id } = await (detail ? api.patch(route`/jobs/${detail.id}`, change) : api.post("/jobs", change)));
  };
  if (!(await formDialog(detail ? t("Edit the job") : t("New job"), fields, save, { submit: detail ? t("Save") : t("Create") }))) return;
  toast(t("Saved"));
  go(href("jobs", id));
}

/** @param {HTMLInputElement} control */
function scheduleField(control) {
  const element = field(t("Schedule"), control, t("Such as `every 2h`, `tomorrow at 18:30` or `0 9 * * mon-fri`."));
  const hint = element.lastElementChild ?? element;
  const usual = [...hint.childNodes];
  const foresee = async () => {
    const text = control.value.trim();
    // Saving tells of whatever keeps this from being answered.
    const answer = text && (await api.get("/job-schedule", { text }).catch(() => null));
    if (text !== control.value.trim()) return;
    if (answer?.next_ms) fill(hint, t("Next: {times}", { times: answer.next_ms.map(dateTime).join(" · ") }));
    else fill(hint, answer?.problem ? withCode(answer.problem) : usual);
  };
  hint.setAttribute("aria-live", "polite");
  control.addEventListener("input", debounce(foresee, 350));
  return element;
}

/**
 * The choice of a prompt, a workflow or a script, and the fields of the one that is chosen.
 * @param {Changes} changes
 * @param {Record<string, any>} job
 * @param {string | undefined} wanted The workflow of a new job.
 * @param {WorkflowLine[]} workflows
 * @param {{ script: HTMLElement, scriptFirst: HTMLElement }} places The script's fields, and their place beside an agent.
 */
function action(changes, job, wanted, workflows, { script, scriptFirst }) {
  const named = wanted ?? job.workflow;
  let kind = named ? "workflow" : job.no_agent ? "script" : "agent";
  const names = [...new Set([...workflows.filter((it) => it.valid).map((it) => it.name), ...(named ? [named] : [])])];
  const prompt = field(t("Prompt"), changes.of("prompt", textarea({ value: job.prompt })));
  const chooser = select(names.map((name) => [name, name]), { value: named, onchange: () => draw() });
  const body = h("div", { class: "stack" });
  const workflow = field(t("Workflow"), chooser, names.length ? undefined : t("There is no workflow yet."));
  const inputsOf = new Map(workflows.map((it) => [it.name, inputFields(it.inputs, it.name === job.workflow ? job.inputs : {})]));

  function draw() {
    scriptFirst.hidden = kind === "script";
    if (kind !== "script") scriptFirst.append(script);
    fill(body, kind === "agent" ? prompt : kind === "script" ? script : [workflow, inputsOf.get(chooser.value)?.elements]);
  }
  const changedInputs = () => {
    const old = chooser.value === job.workflow ? job.inputs : {};
    const given = Object.entries((kind === "workflow" && inputsOf.get(chooser.value)?.read()) || {});
    return Object.fromEntries(given.filter(([name, text]) => text !== (Object.hasOwn(old, name) ? asText(old[name]) : "")));
  };
  changes.watch("no_agent", () => kind === "script");
  changes.watch("workflow", () => (kind === "workflow" ? chooser.value : ""), job.workflow ?? "");
  changes.watch("inputs", changedInputs, {});
  draw();
  const kinds = segmented(t("What it runs"), [["agent", t("A prompt")], ["workflow", t("A workflow")], ["script", t("A script")]], kind, (chosen) => {
    kind = chosen;
    draw();
  });
  return [kinds, body];
}

/**
 * @param {Changes} changes
 * @param {Record<string, any>} job
 * @param {JobDetail | undefined} detail
 */
function options(changes, job, detail) {
  /** @type {(label: string, name: string, hint?: string) => HTMLElement} */
  const text = (label, name, hint) => field(label, changes.of(name, input({ value: job[name] })), hint);
  /** @type {(label: string, name: string) => HTMLElement} */
  const list = (label, name) => {
    const items = (job[name] ?? []).map((/** @type {string} */ item) => (["after", "context_from"].includes(name) && detail?.names[item]) || item);
    return field(label, changes.of(name, input({ value: items.join(", "), placeholder: t("With commas") })));
  };
  /** @type {(label: string, name: string, value: number | undefined) => HTMLElement} */
  const count = (label, name, value) => field(label, changes.of(name, input({ type: "number", min: 1, step: 1, value }), Number));
  /** @type {(label: string, name: string, value?: boolean) => HTMLElement} */
  const flag = (label, name, value = Boolean(job[name])) => {
    let isOn = value;
    changes.watch(name, () => isOn);
    return toggle(label, isOn, (on) => (isOn = on));
  };
  /** @type {[string, string][]} */
  const levels = [["read-only", t("Read only")], ["draft", t("Drafts only")], ["write", t("May write")]];
  // A level that has been set cannot be taken away again, only changed.
  const level = select(job.permissions ? levels : [["", t("As in the settings")], ...levels], { value: job.permissions ?? "" });
  const grants = changes.of("grants", textarea({ value: job.grants?.join("\n"), rows: 2, class: "mono" }), (lines) => lines.split("\n"));
  return [
    h(
      "div",
      { class: "jobs-fields" },
      text(t("Model"), "model"),
      text(t("Provider"), "provider"),
      list(t("Skills"), "skills"),
      list(t("Toolsets"), "enabled_toolsets"),
      text(t("Folder"), "workdir"),
      field(t("Permissions"), changes.of("permissions", level)),
      count(t("Runs in all"), "repeat", job.repeat?.times),
      count(t("Time limit, in seconds"), "timeout_seconds", job.timeout_seconds),
      text(t("On a change in"), "watch"),
      text(t("On the webhook"), "webhook"),
      list(t("Runs after"), "after"),
      list(t("Reads the result of"), "context_from"),
      text(t("Memory of its own"), "memory"),
      text(t("Drop its message after"), "expires"),
    ),
    field(t("Grants"), grants, t("One a line, such as `host:example.com` or `write:~/notes`. Any grant confines the script.")),
    h(
      "div",
      { class: "stack tight" },
      flag(t("Only when the result changes"), "only_on_change"),
      flag(t("Also in quiet hours"), "urgent"),
      flag(t("Local models only"), "local_only"),
      flag(t("Confine the script to its grants"), "sandbox", Boolean(detail?.confined)),
    ),
  ];
}
