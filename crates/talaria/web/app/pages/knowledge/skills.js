// The list of skills, and one in full.
import { api } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { when } from "../../lib/format.js";
import { toggle } from "../../lib/forms.js";
import { href } from "../../lib/router.js";
import { code } from "../../lib/text.js";
import { badge, card, empty, facts, load, notice } from "../../lib/ui.js";
import { originOf } from "./history.js";
import { searched } from "./searched.js";
import { t } from "./zh.js";

/** @typedef {{ name: string, description: string, category: string, source: string, status: string, uses: number, used_at_ms: number | null }} Skill */
/**
 * @typedef {object} Details
 * @property {string} text
 * @property {string[]} files
 * @property {string[]} needs
 * @property {string | null} folder
 * @property {string | null} installed_from
 * @property {string | null} withheld
 * @property {boolean} is_on
 * @property {import("./history.js").Origin | null} origin
 */

/** @type {Record<string, string>} */
const SOURCES = {
  agent: t("Written by the agent"),
  local: t("Yours"),
  installed: t("Installed"),
  external: t("From another folder"),
  plugin: t("From a plugin"),
  bundled: t("Built in"),
};

/** @param {string} status */
function statusBadge(status) {
  if (status === "off") return badge(t("Off"));
  if (status === "edited") return badge(t("Edited since"), "info");
  return status === "needs setup" && badge(t("Needs setup"), "warn");
}

/** @type {import("./index.js").Section} */
export function skills() {
  /** @param {Skill} skill */
  const draw = ({ name, description, source, status, uses }) => {
    const about = [SOURCES[source] ?? source, uses && t("Used {count} time|Used {count} times", { count: uses })];
    const words = [
      h("div", { class: "row" }, h("strong", { class: "wrap" }, name), statusBadge(status)),
      h("p", { class: "knowledge-clamp small" }, description),
      h("p", { class: "muted small" }, about.filter(Boolean).join(" · ")),
    ];
    return h("a", { class: "item", href: href("knowledge", "skills", name) }, h("div", { class: "grow" }, words));
  };
  const nothing = () => empty("spark", t("No skills yet"), t("`talaria skills install` adds one."));
  return searched("/knowledge/skills", t("Search skills"), draw, nothing);
}

/** @type {(name: string, signal: AbortSignal) => import("./index.js").Part} */
export function skill(name, signal) {
  /** @param {boolean} on */
  const turn = (on) => api.post("/knowledge/skill", { name, on }).then(part.reload);
  /** @param {Skill & Details} it */
  const draw = (it) => [
    card(
      {},
      h("p", { class: "wrap" }, it.description),
      it.is_on && it.withheld && notice("info", t("This skill {why}.", { why: it.withheld })),
      it.needs.map((need) => notice("warn", need)),
      facts([
        [t("Origin"), [SOURCES[it.source] ?? it.source, " ", statusBadge(it.status)]],
        [t("Installed from"), it.installed_from],
        [t("Last change"), it.origin && originOf(it.origin)],
        [t("Last used"), it.used_at_ms ? when(it.used_at_ms) : null],
        [t("Folder"), it.folder && h("span", { class: "mono small" }, it.folder)],
        [t("Files"), it.files.length ? h("span", { class: "mono small" }, it.files.join(", ")) : null],
      ]),
      toggle(t("Offered to the agent"), it.is_on, turn),
    ),
    h("div", { class: "knowledge-text" }, code(it.text, "SKILL.md")),
  ];
  /** @type {import("./index.js").Part} */
  const part = load(signal, () => api.get("/knowledge/skill", { name }), draw);
  return part;
}
