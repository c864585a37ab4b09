// Chat platforms, and the chats that have a role of their own.
import { api } from "../../lib/api.js";
import { badge, card, load, notice } from "../../lib/ui.js";
import { addButton, edit, editButton, removeButton, row, rows, valueOf } from "./entries.js";
import { platformName } from "./words.js";
import { t } from "./zh.js";

/** @typedef {import("./entries.js").Form} Form */
/** @typedef {{ state: keyof typeof STATES, problem: string | null, form: Form }} Platform */
/** @typedef {{ platforms: Platform[], channels: Form[], blank: Form, warnings: string[], is_gateway_running: boolean }} Channels */

const STATES = { ready: () => badge(t("Configured"), "ok"), broken: () => badge(t("Cannot be used"), "bad"), off: () => badge(t("Off")), unset: () => null };

/** @type {import("./index.js").Section} */
export function channels(signal, outcome) {
  /** @param {Platform} platform */
  const platform = ({ state, problem, form }) => {
    const title = platformName(form.name);
    const count = new Set(form.fields.filter(({ name }) => ["allow_from", "allow_admin_from"].includes(name)).flatMap(({ value }) => value)).size;
    const about = problem ?? (count > 0 && t("{count} person is on its allowlist|{count} people are on its allowlist", { count }));
    const open = editButton(title, () => edit(title, form, outcome), state === "unset" ? t("Set up") : undefined);
    return row(title, about, open, STATES[state]());
  };
  /** @param {Form} form */
  const channel = (form) => {
    const about = ["chats", "kind", "model"].map((name) => valueOf(form, name)).filter(Boolean).join(" · ");
    return row(form.name, about, [editButton(form.name, () => edit(form.name, form, outcome)), removeButton(form.name, form, outcome)]);
  };
  /** @param {Channels} all */
  const draw = ({ platforms, channels, blank, warnings, is_gateway_running }) => [
    !is_gateway_running &&
      platforms.some(({ state }) => state === "ready") &&
      notice("info", t("The gateway is not running, so no message arrives. Start it with `talaria gateway run`.")),
    warnings.map((warning) => notice("warn", warning)),
    card({ title: t("Platforms"), about: t("Where you can write to Talaria."), flush: true }, rows(platforms.map(platform))),
    card(
      {
        title: t("Channels"),
        about: t("Chats with a prompt, model or rights of their own."),
        actions: addButton(t("Add a channel"), () => edit(t("Add a channel"), blank, outcome)),
        flush: true,
      },
      rows(channels.map(channel), t("None. Every chat has the usual settings.")),
    ),
  ];
  return load(signal, () => api.get("/settings/channels"), draw);
}
