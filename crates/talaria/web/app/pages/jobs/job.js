// One job: what it does, when it runs next, and what came of its runs.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dateTime, duration, when } from "../../lib/format.js";
import { confirm } from "../../lib/forms.js";
import { go, href } from "../../lib/router.js";
import { code } from "../../lib/text.js";
import { button, card, facts, iconButton, load, notice, pageHeader, toast } from "../../lib/ui.js";
import { graph } from "./graph.js";
import { editJob } from "./job-form.js";
import { jobRuns } from "./runs.js";
import { causes, stateBadge } from "./words.js";
import { t } from "./zh.js";

/** @typedef {import("./words.js").JobDetail} JobDetail */

export const notServed = () => notice("warn", t("No job runs on its schedule until you start `talaria gateway run`."));

/**
 * @param {import("../../lib/router.js").View} view
 * @param {string} id
 */
export function showJob({ root, signal }, id) {
  const runs = jobRuns(signal, id);
  const get = async () => {
    const job = await api.get(route`/jobs/${id}`);
    // A workflow that has gone is told of by the run that needs it.
    const workflow = job.workflow && (await api.get(route`/workflows/${job.workflow}`).catch(() => null));
    return { ...job, steps: workflow?.steps ?? [] };
  };
  /** @param {string} verb */
  const act = (verb) => async () => {
    await api.post(route`/jobs/${id}/${verb}`);
    if (verb === "run") toast(t("It has been started"));
    await Promise.all([page.reload(), runs.reload()]);
  };

  /** @param {JobDetail & { steps: import("./graph.js").GraphStep[] }} detail */
  function draw(detail) {
    const { job, enabled, next_ms: next, steps } = detail;
    const actions = [
      button(t("Run now"), act("run"), { kind: "primary", icon: "bolt" }),
      enabled ? button(t("Pause"), act("pause"), { icon: "pause" }) : button(t("Resume"), act("resume"), { icon: "play" }),
      button(t("Edit"), () => editJob({ detail }), { icon: "edit" }),
      iconButton("trash", t("Delete"), () => remove(detail)),
    ];
    const times = next.map((at) => h("div", { class: "row between" }, dateTime(at), h("span", { class: "muted small" }, when(at))));
    const pausedByItself = !enabled && job.paused_reason && job.paused_reason !== "you paused it";
    return [
      pageHeader(detail.name, { back: href("jobs"), about: [stateBadge(detail), " ", causes(detail, detail.names)], actions }),
      enabled && !detail.served && notServed(),
      pausedByItself && notice("warn", t("It is not running: {reason}", { reason: job.paused_reason })),
      detail.undelivered && notice("warn", detail.undelivered),
      h(
        "div",
        { class: "jobs-columns" },
        card({ title: t("What it does") }, job.prompt && !job.workflow && !job.no_agent && h("p", { class: "wrap jobs-prompt" }, job.prompt), job.script_text && code(job.script_text), definition(detail)),
        card({ title: t("Next runs") }, times.length ? times : h("p", { class: "muted" }, enabled ? t("It waits for its trigger.") : t("None is planned."))),
      ),
      steps.length > 0 && card({ title: t("Graph") }, graph(steps)),
    ];
  }

  /** @type {{ element: HTMLElement, reload: () => Promise<void> }} */
  const page = load(signal, get, draw, { every: 2000 });
  root.append(page.element, runs.element);
}

/** @param {JobDetail} detail */
async function remove({ id, name }) {
  if (!(await confirm(t("Delete {name}?", { name }), t("Its runs and their output are kept.")))) return;
  await api.delete(route`/jobs/${id}`);
  go(href("jobs"));
}

/** @param {JobDetail} detail */
function definition({ job, names, followers, confined }) {
  /** @type {(ids: string[], known: Record<string, string>) => import("../../lib/dom.js").Children} */
  const links = (ids, known) => ids.length > 0 && ids.map((id, at) => [at > 0 && ", ", h("a", { href: href("jobs", id) }, known[id] ?? id)]);
  const inputs = Object.entries(job.inputs).map(([name, value]) => `${name} = ${typeof value === "string" ? value : JSON.stringify(value)}`);
  const manner = [job.only_on_change && t("Only when the result changes"), job.urgent && t("Also in quiet hours"), job.local_only && t("Local models only")];
  return facts([
    [t("Workflow"), job.workflow && h("a", { href: href("jobs", { workflow: job.workflow }) }, job.workflow)],
    [t("Inputs"), inputs.join(", ")],
    [t("Script"), job.script && `${job.script} (${confined ? t("confined to its grants") : t("with your own rights")})`],
    [t("Deliver to"), job.deliver === "local" ? t("Nowhere; the result is kept here") : job.deliver],
    [t("Model"), [job.model, job.provider].filter(Boolean).join(" · ")],
    [t("Skills"), job.skills.join(", ")],
    [t("Toolsets"), job.enabled_toolsets.join(", ")],
    [t("Permissions"), job.permissions],
    [t("Grants"), job.grants.join(", ")],
    [t("Folder"), job.workdir],
    [t("Time limit"), job.timeout_seconds && duration(1000 * job.timeout_seconds)],
    [t("Runs"), job.repeat.times && t("{done} of {all}", { done: job.repeat.completed, all: job.repeat.times })],
    [t("Runs after"), links(job.after, names)],
    [t("Reads the result of"), links(job.context_from, names)],
    [t("Starts"), links(Object.keys(followers), followers)],
    [t("Options"), manner.filter(Boolean).join(" · ")],
  ]);
}
