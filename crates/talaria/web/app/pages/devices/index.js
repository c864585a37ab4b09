// The apps and browsers that can use this dashboard, and the code that pairs one more.
import { api, poll, route } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { when } from "../../lib/format.js";
import { confirm, dialog } from "../../lib/forms.js";
import { copy } from "../../lib/text.js";
import { badge, button, card, load, notice, pageHeader, table, toast, withCode } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { t } from "./zh.js";

/** @typedef {{ id: string, name: string, kind: "browser" | "device", created_at_ms: number, seen_at_ms: number }} Device */
/** @typedef {{ devices: Device[], own: string }} Listing */

const LIFE_MS = 10 * 60_000;
/** @type {() => Promise<Listing>} */
const listing = () => api.get("/devices");

/** @param {import("../../lib/router.js").View} view */
export default function show({ root, signal }) {
  /** @type {ReturnType<typeof load>} */
  const list = load(signal, listing, (known) => devices(known, list.reload), { every: 5000 });
  const actions = button(t("Pair a device"), () => pair(list.reload), { kind: "primary", icon: "plus" });
  root.append(pageHeader(t("Devices"), { about: t("Each of these has all of your rights, in every profile."), actions }), list.element);
}

/**
 * @param {Listing} known
 * @param {() => unknown} reload
 */
function devices({ devices: all, own }, reload) {
  /** @param {Device} device */
  const revoke = async ({ id, name }) => {
    const consequence = id === own ? t("You are using it now, and will be logged out.") : t("It is logged out at once, and needs a new code to come back.");
    if (!(await confirm(t("Revoke {name}?", { name }), consequence, t("Revoke")))) return;
    await api.delete(route`/devices/${id}`);
    await reload();
  };
  /** @type {{ label: string, cell: (device: Device) => import("../../lib/dom.js").Children, class?: string }[]} */
  const columns = [
    { label: t("Name"), cell: ({ id, name }) => h("div", { class: "row" }, h("strong", { class: "wrap" }, name), id === own && badge(t("This one"), "accent")) },
    { label: t("Kind"), cell: ({ kind }) => (kind === "device" ? t("Desktop app") : t("Browser")) },
    { label: t("Paired"), cell: (device) => when(device.created_at_ms) },
    { label: t("Last seen"), cell: (device) => when(device.seen_at_ms) },
    { label: common("Actions"), class: "actions", cell: (device) => button(t("Revoke"), () => revoke(device), { small: true }) },
  ];
  return card({ flush: true }, table(columns, all));
}

/** @param {() => unknown} reload */
async function pair(reload) {
  const before = new Set((await listing()).devices.map(({ id }) => id));
  const { code } = await api.post("/devices/code");
  // By this clock, which the server's may differ from.
  const [ends, closed] = [Date.now() + LIFE_MS, new AbortController()];
  const isOwnMachine = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
  const content = h(
    "div",
    { class: "stack" },
    h("p", null, t("Type this into the desktop app, or into the login page on a phone. It works once, within ten minutes.")),
    h("div", { class: "devices-code" }, h("output", { "aria-label": t("Code") }, code), button(common("Copy"), () => copy(code), { icon: "copy", small: true })),
    h("p", { class: "muted" }, withCode(t("The address is `{address}`.", { address: location.origin }))),
    isOwnMachine && notice("info", t("Another device needs this machine’s network address instead, and `talaria dashboard --host 0.0.0.0`.")),
  );
  const shown = dialog(t("Pair a device"), content);
  shown.addEventListener("close", () => closed.abort());
  void poll(closed.signal, 1000, async () => {
    const arrived = (await listing()).devices.find(({ id }) => !before.has(id));
    if (arrived) {
      shown.close();
      toast(t("{name} is paired.", { name: arrived.name }));
      await reload();
    } else if (Date.now() > ends) {
      closed.abort();
      fill(content, notice("warn", t("The code has expired. Close this, and ask for another.")));
    }
  });
}
