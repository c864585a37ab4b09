// MCP servers. None is started until it is saved or tested.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dialog } from "../../lib/forms.js";
import { badge, card, empty, load, notice, segmented, table, withCode } from "../../lib/ui.js";
import { addButton, edit, editButton, removeButton, row, rows, valueOf } from "./entries.js";
import { t } from "./zh.js";

/** @typedef {import("./entries.js").Form} Form */
/** @typedef {{ state: string, tools: number | null, form: Form }} Server */
/** @typedef {{ name: string, about: string, runs: string }} Tool */

/** @type {Record<string, [string, import("../../lib/ui.js").Tone]>} */
const STATES = {
  on: [t("On"), "ok"],
  off: [t("Off"), "neutral"],
  misconfigured: [t("Cannot be used"), "bad"],
  "needs a login": [t("Needs a login"), "warn"],
  "not tried yet": [t("Not tried yet"), "neutral"],
};
/** @type {Record<string, string>} */
const RUNS = {
  never: t("Never"),
  "as a draft": t("As a draft"),
  "with your yes": t("With your yes"),
  "unasked until outside text": t("Unasked, until outside text"),
  unasked: t("Unasked"),
};
const OWN_SETTINGS = { command: ["command", "args", "env", "cwd"], url: ["url", "headers", "auth"] };

/** @type {(title: string, form: Form, outcome: import("./entries.js").Outcome) => void} */
function editServer(title, form, outcome) {
  /** @param {Map<string, HTMLElement>} elements */
  const arrange = (elements) => {
    /** @param {"command" | "url"} way */
    const only = (way) => elements.forEach((it, name) => (it.hidden = OWN_SETTINGS[way === "url" ? "command" : "url"].includes(name)));
    const [hasUrl, hasCommand] = [valueOf(form, "url"), valueOf(form, "command")];
    // One that has both is mended by seeing both.
    if (!hasUrl || !hasCommand) only(hasUrl ? "url" : "command");
    return !form.was && segmented(t("Kind"), [["command", t("A program here")], ["url", t("A web address")]], "command", only);
  };
  edit(title, form, outcome, { arrange });
}

/** @type {import("./index.js").Section} */
export function servers(signal, outcome) {
  /** @param {string} name */
  const test = async (name) => {
    /** @type {{ tools: Tool[], warnings: string[] }} */
    const { tools, warnings } = await api.post(route`/settings/mcp/${name}/test`);
    const listed = table(
      [
        { label: t("Tool"), cell: (tool) => [h("strong", null, tool.name), h("p", { class: "muted small" }, tool.about)] },
        { label: t("Runs"), cell: (tool) => badge(RUNS[tool.runs] ?? tool.runs) },
      ],
      tools,
    );
    await outcome.reload();
    dialog(t("{name} answers", { name }), [warnings.map((warning) => notice("warn", warning)), listed], { wide: true });
  };
  /** @param {Server} server */
  const server = ({ state, tools, form }) => {
    const { name } = form;
    const about = [
      h("p", { class: "mono" }, valueOf(form, "url") || `${valueOf(form, "command")} ${valueOf(form, "args")}`),
      tools !== null && h("p", null, t("{count} tool|{count} tools", { count: tools })),
      state === "needs a login" && h("p", null, withCode(t("Run `talaria mcp login {name}`.", { name }))),
    ];
    const actions = [editButton(name, () => test(name), t("Test")), editButton(name, () => editServer(name, form, outcome)), removeButton(name, form, outcome)];
    const [label, tone] = STATES[state] ?? [state];
    return row(name, about, actions, badge(label, tone));
  };
  /** @param {{ servers: Server[], blank: Form }} all */
  const draw = ({ servers, blank }) =>
    card(
      { title: t("MCP servers"), actions: addButton(t("Add a server"), () => editServer(t("Add a server"), blank, outcome)), flush: true },
      servers.length ? rows(servers.map(server)) : empty("plug", t("No servers yet"), t("A server gives Talaria more tools. It is tried before it is saved.")),
    );
  return load(signal, () => api.get("/settings/mcp"), draw);
}
