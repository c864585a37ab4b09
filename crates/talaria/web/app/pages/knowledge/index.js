// What the agent knows, in four sections, each with its history.
import { h } from "../../lib/dom.js";
import { href } from "../../lib/router.js";
import { pageHeader, tabs } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { contract } from "./contract.js";
import { historyOf } from "./history.js";
import { memory } from "./memory.js";
import { precedents } from "./precedents.js";
import { skill, skills } from "./skills.js";
import { t } from "./zh.js";

/** @typedef {{ element: HTMLElement, reload: () => unknown }} Part */
/** @typedef {(signal: AbortSignal, changed: () => unknown) => Part} Section `changed` draws it and its history again. */

const SECTIONS = [
  { id: "memory", label: t("Memory"), draw: memory },
  { id: "skills", label: t("Skills"), draw: skills },
  { id: "precedents", label: t("Precedents"), draw: precedents },
  { id: "contract", label: t("Contract"), draw: contract },
];

/** @param {import("../../lib/router.js").View} view */
export default function show({ root, path: [chosen, name], signal }) {
  const section = SECTIONS.find(({ id }) => id === chosen) ?? { id: "memory", draw: memory };
  const one = section.id === "skills" ? name : undefined;
  /** @type {() => unknown} */
  const changed = () => Promise.all([content.reload(), past.reload()]);
  const content = one ? skill(one, signal) : section.draw(signal, changed);
  const past = historyOf(section.id, one, changed);
  const links = SECTIONS.map(({ id, label }) => ({ label, href: href("knowledge", id), current: id === section.id }));
  const head = one
    ? [pageHeader(one, { back: href("knowledge", "skills") })]
    : [pageHeader(common("Knowledge"), { about: t("What Talaria knows, and where it came from.") }), tabs(t("Kinds of knowledge"), links)];
  root.append(...head, h("div", { class: "knowledge-columns" }, content.element, past.element));
}
