// Is all well, and what has it cost?
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { compact, money, when } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { href } from "../../lib/router.js";
import { badge, button, card, dot, load, pageHeader, stat, withCode } from "../../lib/ui.js";
import { costOf, spending, tokensOf } from "./spending.js";
import { troubles } from "./troubles.js";
import { t } from "./zh.js";

/** @typedef {import("../../lib/dom.js").Children} Children */
/** @typedef {import("../../lib/ui.js").Tone} Tone */
/** @typedef {import("./troubles.js").Health} Health */

const SHOWN = 5;

/** @param {import("../../lib/router.js").View} view */
export default function show({ root, query, signal }) {
  // One answer feeds what is above the charts and what is below them.
  const below = h("div", { class: "stack" });
  /** @param {Health} health */
  const draw = (health) => {
    below.replaceChildren(h("div", { class: "overview-pair" }, models(health), platforms(health), upcoming(health), alerts(health)));
    return [verdict(health), figures(health)];
  };
  root.append(pageHeader(t("Overview")), load(signal, read, draw, { every: 10_000 }).element, spending(query, signal), below);
}

/** @returns {Promise<Health>} */
async function read() {
  // The status itself tells why the jobs cannot be read.
  const [status, jobs, inbox] = await Promise.all([
    api.get("/overview"),
    api.get("/jobs").catch(() => ({ jobs: [], broken: [] })),
    api.get("/inbox/count").catch(() => null),
  ]);
  return { status, jobs: jobs.jobs, broken: jobs.broken, waiting: inbox?.count ?? status.approvals.length };
}

/** @param {Health} health */
function verdict(health) {
  const found = troubles(health);
  const tone = found.length ? (found.some((trouble) => trouble.tone === "bad") ? "bad" : "warn") : "ok";
  const title = found.length ? t("{count} thing needs attention|{count} things need attention", { count: found.length }) : t("All is well");
  const head = h(
    "div",
    { class: "overview-verdict" },
    h("span", { class: `overview-sign ${tone}` }, icon(found.length ? "alert" : "check")),
    h("div", { class: "grow" }, h("h2", null, title), !found.length && h("p", { class: "muted" }, t("No model, platform or job is known to be failing."))),
  );
  /** @param {import("./troubles.js").Trouble} trouble */
  const item = ({ tone, title, cause, link }) =>
    h(
      link ? "a" : "div",
      { class: "item overview-trouble", href: link },
      dot(tone),
      h("div", { class: "grow" }, h("strong", null, title), cause && h("p", { class: "muted small wrap" }, withCode(cause))),
      link && icon("next"),
    );
  const rest = found.slice(2 * SHOWN);
  const more = rest.length > 0 && h("details", null, h("summary", { class: "item" }, t("{count} more", { count: rest.length })), rest.map(item));
  return h("section", { class: "card overview-health" }, h("div", { class: "list" }, head, found.slice(0, 2 * SHOWN).map(item), more));
}

/** @param {Health} health */
function figures({ status: { today, caps }, jobs, waiting }) {
  const [active, failing] = [jobs.filter((job) => job.enabled).length, jobs.filter((job) => job.last?.error).length];
  const requests = t("{count} request|{count} requests", { count: today.requests });
  const unpriced = today.unpriced_requests > 0 && t("{count} with no known price", { count: today.unpriced_requests });
  return h(
    "div",
    { class: "grid stats" },
    stat(t("Waiting for you"), waiting, { href: href("inbox"), tone: waiting ? "warn" : undefined, note: waiting ? t("Open the inbox") : t("Nothing to decide") }),
    stat(t("Active jobs"), active, {
      href: href("jobs"),
      tone: failing ? "bad" : undefined,
      note: failing ? t("{count} failing", { count: failing }) : t("{count} paused", { count: jobs.length - active }),
    }),
    stat(t("Tokens today"), compact(tokensOf(today)), { note: caps.tokens ? t("of a cap of {cap}", { cap: compact(caps.tokens) }) : requests }),
    stat(t("Cost today"), costOf(today), { note: caps.usd ? t("of a cap of {cap}", { cap: money(caps.usd) }) : unpriced || t("No daily cap") }),
  );
}

/**
 * @param {Children} title
 * @param {Children} note
 * @param {Children} end
 * @param {string} [link]
 */
function line(title, note, end, link) {
  const words = h("div", { class: "grow" }, h("div", { class: "truncate" }, title), note && h("div", { class: "muted small truncate" }, note));
  return h(link ? "a" : "div", { class: "item", href: link }, words, end);
}

/** @type {(text: string) => HTMLElement} */
const nothing = (text) => h("p", { class: "item muted" }, h("span", null, withCode(text)));

/** @type {(title: string, lines: Children, actions?: Children) => HTMLElement} */
const listCard = (title, lines, actions) => card({ title, flush: true, actions }, h("div", { class: "list" }, lines));

/** @param {Health} health */
function models({ status }) {
  const lines = status.models.map(({ role, model, state }, at) => {
    const task = /^auxiliary\.(.*)/.exec(role)?.[1];
    /** @type {[string, Tone]} */
    const [word, tone] =
      state === "down" ? [t("Down"), "bad"]
      : state === "unused" ? [t("Not used"), "neutral"]
      : role === status.answering ? [t("Answering"), at ? "warn" : "ok"]
      : [t("Ready"), "neutral"];
    return line(model, task ? t("For {task}", { task }) : at ? t("Fallback {place}", { place: at }) : t("Main model"), badge(word, tone));
  });
  return listCard(t("Models"), lines, status.local_only && badge(t("Local only"), "info"));
}

/** @param {Health} health */
function platforms({ status: { gateway, mcp_servers } }) {
  /** @type {Record<string, [string, Tone]>} */
  const states = {
    connected: [t("Connected"), "ok"],
    "not connected": [t("Not connected"), "bad"],
    misconfigured: [t("Misconfigured"), "bad"],
    configured: [t("Configured"), "neutral"],
    "needs a login": [t("Needs a login"), "warn"],
    "not tried yet": [t("Not tried yet"), "neutral"],
    on: [t("Ready"), "neutral"],
    off: [t("Off"), "neutral"],
  };
  /** @param {string} state */
  const mark = (state) => badge(states[state]?.[0] ?? state, states[state]?.[1]);
  const lines = [
    line(t("Gateway"), t("Serves the platforms and runs the jobs"), gateway.running ? badge(t("Running"), "ok") : badge(t("Not running"))),
    gateway.platforms.map((it) => line(it.platform, it.url ?? it.home, mark(it.state))),
    mcp_servers.map((it) => line(it.name, t("MCP server"), mark(it.state))),
    !gateway.platforms.length && nothing(t("No chat platform is set up.")),
  ];
  return listCard(t("Platforms"), lines);
}

/** @param {Health} health */
function upcoming({ jobs }) {
  const due = jobs.flatMap((job) => job.next_ms.slice(0, 1).map((at) => ({ job, at }))).sort((a, b) => a.at - b.at);
  const lines = due.slice(0, SHOWN).map(({ job, at }) => line(job.name, job.schedule, h("span", { class: "muted small" }, when(at)), href("jobs", job.id)));
  return listCard(t("Coming up"), lines.length ? lines : nothing(t("No job is scheduled.")), button(t("All jobs"), href("jobs"), { kind: "quiet", small: true }));
}

/** @param {Health} health */
function alerts({ status }) {
  const lines = status.alerts.slice(0, SHOWN).map(({ text, at_ms }) =>
    h("div", { class: "item" }, h("div", { class: "grow" }, h("p", { class: "wrap" }, withCode(text)), h("p", { class: "muted small" }, when(at_ms)))),
  );
  const errors = button(t("Error log"), href("logs", { name: "errors" }), { kind: "quiet", small: true });
  return listCard(t("Latest alerts"), lines.length ? lines : nothing(t("No alerts.")), errors);
}
