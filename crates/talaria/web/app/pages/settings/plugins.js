// Plugins: which run, and with what rights.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { confirm } from "../../lib/forms.js";
import { badge, card, empty, load, notice } from "../../lib/ui.js";
import { edit, editButton, row, rows, valueOf } from "./entries.js";
import { t } from "./zh.js";

/**
 * @typedef {object} Plugin
 * @property {string} name
 * @property {"not enabled" | "failed" | "narrowed" | "enabled"} status
 * @property {string} version
 * @property {string} description
 * @property {string[]} tools
 * @property {string[]} warnings
 * @property {string | null} error
 * @property {import("./entries.js").Form} form
 */

const STATES = /** @type {const} */ ({
  "not enabled": ["Off", "neutral"],
  failed: ["Cannot be used", "bad"],
  narrowed: ["On, in the sandbox", "ok"],
  enabled: ["On, with your rights", "info"],
});

/** @type {import("./index.js").Section} */
export function plugins(signal, outcome) {
  /** @param {Plugin} plugin */
  const plugin = ({ name, status, version, description, tools, warnings, error, form }) => {
    const on = status === "not enabled";
    const turn = async () => {
      const isNarrowed = valueOf(form, "sandbox") === "true" || valueOf(form, "grants");
      const consequence = t("It will run with your rights, outside the sandbox, and its tools will not ask. “Rights” narrows that.");
      if (on && !isNarrowed && !(await confirm(t("Enable {name}?", { name }), consequence, t("Enable"), false))) return;
      await outcome.of(api.post(route`/settings/plugins/${name}`, { on }));
    };
    const about = [
      h("p", null, [version, description].filter(Boolean).join(" · ")),
      tools.length > 0 && h("p", { class: "mono" }, tools.join(", ")),
      error && notice("bad", error),
      warnings.map((warning) => notice("warn", warning)),
    ];
    const actions = [editButton(name, () => edit(name, form, outcome), t("Rights")), editButton(name, turn, t(on ? "Enable" : "Disable"))];
    return row(name, about, actions, badge(t(STATES[status][0]), STATES[status][1]));
  };
  /** @param {{ plugins: Plugin[] }} all */
  const draw = ({ plugins }) =>
    card(
      { title: t("Plugins"), flush: true },
      plugins.length ? rows(plugins.map(plugin)) : empty("plug", t("No plugins yet"), t("`talaria plugins install` adds one.")),
    );
  return load(signal, () => api.get("/settings/plugins"), draw);
}
