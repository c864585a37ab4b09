// Jobs, workflows and their runs.
import { api, route } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { when } from "../../lib/format.js";
import { confirm, searchBox } from "../../lib/forms.js";
import { href } from "../../lib/router.js";
import { button, card, empty, iconButton, load, notice, pageHeader, table, tabs, toast } from "../../lib/ui.js";
import { outcomeBadge } from "../timeline/words.js";
import { showEditor } from "./editor.js";
import { notServed, showJob } from "./job.js";
import { editJob } from "./job-form.js";
import { jobRuns, workflowRuns } from "./runs.js";
import { showWorkflow, workflowList } from "./workflow.js";
import { causes, stateBadge } from "./words.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/router.js").View} View */
/** @typedef {import("./words.js").JobLine} JobLine */
/** @typedef {{ jobs: JobLine[], broken: { id: string, problem: string }[], served: boolean }} Listing */

const PAGE = 50;
/** Fewer need no search. */
const MANY = 10;

/** @param {View} view */
export default function show(view) {
  const { root, path, query, signal } = view;
  const [tab, workflow] = [query.get("tab") ?? "", query.get("workflow")];
  if (path[0]) return showJob(view, path[0]);
  if (tab === "editor") return showEditor(view, workflow);
  if (workflow) return showWorkflow(view, workflow);

  const create =
    tab === "workflows"
      ? button(t("New workflow"), href("jobs", { tab: "editor" }), { kind: "primary", icon: "plus" })
      : button(t("New job"), () => editJob(), { kind: "primary", icon: "plus" });
  const sections = Object.entries({ "": t("Jobs"), workflows: t("Workflows"), history: t("History") });
  root.append(
    pageHeader(t("Jobs and workflows"), { actions: create }),
    tabs(t("Jobs and workflows"), sections.map(([own, label]) => ({ label, href: href("jobs", { tab: own }), current: own === tab }))),
  );
  if (tab === "workflows") root.append(workflowList(signal));
  else if (tab === "history") root.append(jobRuns(signal).element, workflowRuns(signal).element);
  else root.append(jobList(signal));
}

/** @param {AbortSignal} signal */
function jobList(signal) {
  let [words, limit] = ["", PAGE];
  const search = h("div", { class: "toolbar", hidden: true });
  fill(search, searchBox(t("Search jobs"), (text) => {
    [words, limit] = [text.toLowerCase(), PAGE];
    return list.reload();
  }));
  const showMore = () => {
    limit += PAGE;
    return list.reload();
  };

  /** @param {Listing} listing */
  function draw({ jobs, broken, served }) {
    search.hidden = jobs.length < MANY && !words;
    const names = Object.fromEntries(jobs.map((job) => [job.id, job.name]));
    const found = jobs.filter((job) => `${job.name} ${job.workflow ?? ""} ${job.id}`.toLowerCase().includes(words));
    const nothing = jobs.length
      ? empty("search", t("No job matches"))
      : empty("jobs", t("No jobs yet"), t("A job runs a prompt, a workflow or a script on a schedule. Make one here, or ask for one in a chat."));
    return [
      !served && jobs.some((job) => job.enabled) && notServed(),
      broken.map(({ id, problem }) => notice("bad", problem, id && button(t("Remove"), () => removeBroken(id), { small: true }))),
      card(
        { flush: true },
        found.length ? jobTable(found.slice(0, limit), names, list.reload) : nothing,
        found.length > limit && h("div", { class: "list-foot" }, button(t("Show more"), showMore, { small: true })),
      ),
    ];
  }

  /** @param {string} id */
  async function removeBroken(id) {
    if (!(await confirm(t("Delete {name}?", { name: id }), t("Its runs and their output are kept.")))) return;
    await api.delete(route`/jobs/${id}`);
    await list.reload();
  }

  /** @type {{ element: HTMLElement, reload: () => Promise<void> }} */
  const list = load(signal, () => api.get("/jobs"), draw, { every: 3000 });
  return h("div", { class: "stack" }, search, list.element);
}

/**
 * @param {JobLine[]} jobs
 * @param {Record<string, string>} names
 * @param {() => Promise<void>} reload
 */
function jobTable(jobs, names, reload) {
  /** @type {(job: JobLine, verb: string) => () => Promise<void>} */
  const act = (job, verb) => async () => {
    await api.post(route`/jobs/${job.id}/${verb}`);
    if (verb === "run") toast(t("{name} has been started", { name: job.name }));
    await reload();
  };
  /** @param {JobLine} job */
  const actions = (job) =>
    h(
      "div",
      { class: "row" },
      button(t("Run now"), act(job, "run"), { small: true, kind: "quiet", icon: "bolt" }),
      job.enabled
        ? iconButton("pause", t("Pause {name}", { name: job.name }), act(job, "pause"), { small: true })
        : iconButton("play", t("Resume {name}", { name: job.name }), act(job, "resume"), { small: true }),
    );
  /** @param {JobLine} job */
  const lastRun = ({ last }) => last && h("div", { class: "row nowrap" }, outcomeBadge(last.status), h("span", { class: "muted small" }, when(last.at_ms)));
  return table(
    [
      { label: t("Job"), cell: (job) => [h("a", { href: href("jobs", job.id) }, job.name), h("div", { class: "muted small" }, causes(job, names))] },
      { label: t("State"), cell: stateBadge },
      { label: t("Next run"), cell: (job) => job.next_ms.slice(0, 1).map(when) },
      { label: t("Last run"), cell: lastRun },
      { label: t("Actions"), class: "actions", cell: actions },
    ],
    jobs,
  );
}
