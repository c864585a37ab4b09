// The button at the top of the sidebar, and the dialog that leads to another profile or another Talaria.
import { api, profile } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dialog, field, formDialog, input } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { current, href } from "../lib/router.js";
import { iconButton, load, withCode } from "../lib/ui.js";
import { t as common } from "../lib/zh.js";
import { t } from "./zh.js";

/** @typedef {{ address: string, name: string }} Instance */
/** @typedef {{ profiles: string[], instances: Instance[] }} Places */

/** The desktop app keeps its own list, with a key for each, and shows it in place of this address. */
const CHOOSER = "talariaDesktop" in window ? "/desktop/choose" : null;

/** @param {HTMLElement} slot */
export default function mount(slot) {
  const words = h("span", { class: "grow" }, h("strong", { class: "truncate" }, profile), h("span", { class: "truncate muted small" }, location.host));
  const hint = h("span", { class: "sr-only" }, t("Switch"));
  slot.append(h("button", { type: "button", class: "switcher", "aria-haspopup": "dialog", onclick: open }, hint, words, icon("down")));
}

function open() {
  const closed = new AbortController();
  /** @param {Places} places */
  const draw = ({ profiles, instances }) => [
    section(t("Profiles"), profiles.map(profileLink), profiles.length < 2 && t("`talaria profile create NAME` makes another.")),
    CHOOSER
      ? section(t("Other Talarias"), [h("a", { class: "item", href: CHOOSER }, icon("globe"), t("Choose or pair another"))])
      : section(t("Other Talarias"), [
          instances.map((instance) => instanceRow(instance, list.reload)),
          h("button", { type: "button", class: "item", onclick: () => add().then(list.reload) }, icon("plus"), t("Add a Talaria")),
        ]),
  ];
  /** @type {ReturnType<typeof load>} */
  const list = load(closed.signal, () => api.get("/switcher"), draw);
  dialog(t("Switch"), list.element).addEventListener("close", () => closed.abort());
}

/**
 * @param {string} title
 * @param {import("../lib/dom.js").Children} items
 * @param {string | false} [hint]
 */
function section(title, items, hint) {
  const note = hint && h("p", { class: "muted small" }, withCode(hint));
  return h("section", { class: "stack tight" }, h("h3", null, title), h("div", { class: "list switcher-list" }, items), note);
}

/** @param {string} name */
function profileLink(name) {
  // The page is kept, but not what it had open, which belongs to this profile.
  const address = `/?profile=${encodeURIComponent(name)}${href(current().page)}`;
  const props = { class: "item", href: address, "aria-current": name === profile ? "true" : null };
  return h("a", props, icon("user"), h("span", { class: "grow truncate" }, name), name === profile && icon("check"));
}

/**
 * @param {Instance} instance
 * @param {() => unknown} reload
 */
function instanceRow({ address, name }, reload) {
  const title = name || new URL(address).host;
  const words = h("span", { class: "grow" }, h("span", { class: "truncate" }, title), h("span", { class: "truncate muted small" }, address));
  const remove = iconButton("trash", t("Remove {name}", { name: title }), () => api.delete("/instances", { address }).then(reload));
  return h("div", { class: "switcher-instance" }, h("a", { class: "item", href: address, rel: "noreferrer" }, icon("globe"), words), remove);
}

function add() {
  const address = input({ name: "address", required: true, spellcheck: false, placeholder: "http://192.168.1.20:9119" });
  const fields = [
    field(t("Address"), address, t("It asks for its own login, once. `talaria devices pair` there gives a code.")),
    field(t("Name (optional)"), input({ name: "name", maxlength: 80 })),
  ];
  return formDialog(t("Add a Talaria"), fields, (values) => api.post("/instances", values), { submit: common("Add") });
}
