// The settings, in five sections.
import { h } from "../../lib/dom.js";
import { href } from "../../lib/router.js";
import { pageHeader, tabs } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { channels } from "./channels.js";
import { Outcome } from "./entries.js";
import { servers } from "./mcp.js";
import { models } from "./models.js";
import { pairing } from "./pairing.js";
import { plugins } from "./plugins.js";
import { t } from "./zh.js";

/** @typedef {(signal: AbortSignal, outcome: Outcome) => { element: HTMLElement, reload: () => Promise<void> }} Section */

const SECTIONS = [
  { id: "models", label: t("Models"), draw: models },
  { id: "channels", label: t("Channels"), draw: channels },
  { id: "mcp", label: "MCP", draw: servers },
  { id: "plugins", label: t("Plugins"), draw: plugins },
  { id: "pairing", label: t("Pairing"), draw: pairing },
];

/** @param {import("../../lib/router.js").View} view */
export default function show({ root, path, signal }) {
  const section = SECTIONS.find(({ id }) => id === path[0]) ?? { id: "models", draw: models };
  /** @type {Outcome} */
  const outcome = new Outcome(() => content.reload());
  const content = section.draw(signal, outcome);
  const links = SECTIONS.map(({ id, label }) => ({ label, href: href("settings", id), current: id === section.id }));
  root.append(
    pageHeader(common("Settings"), { about: t("Kept in config.yaml and .env, which you can also edit by hand.") }),
    tabs(t("Sections"), links),
    h("div", { class: "stack settings" }, outcome.element, content.element),
  );
}
