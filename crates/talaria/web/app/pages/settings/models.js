// The default model, its limits, its fallbacks, the models of small tasks, and providers of your own.
import { api } from "../../lib/api.js";
import { fill, h, uniqueId } from "../../lib/dom.js";
import { field, formDialog, input, select } from "../../lib/forms.js";
import { button, card, facts, failure, load } from "../../lib/ui.js";
import { SECRET } from "./controls.js";
import { addButton, edit, editButton, override, removeButton, row, rows, valueOf } from "./entries.js";
import { wordsFor } from "./words.js";
import { t } from "./zh.js";

/** @typedef {import("./entries.js").Form} Form */
/** @typedef {import("./entries.js").Outcome} Outcome */
/** @typedef {{ id: string, title: string | null, key: string | null, default_model: string | null, base_url: string | null }} Provider */
/**
 * @typedef {object} Models
 * @property {{ provider: string | null, model: string, base_url: string, was: string }} main
 * @property {Provider[]} providers
 * @property {Form} limits
 * @property {Form[]} fallbacks
 * @property {Form[]} auxiliary
 * @property {Form[]} own
 * @property {{ fallback: Form, provider: Form }} blank
 */

const BUILT_IN = "local";
/** @type {Record<string, string>} */
const TASKS = {
  compression: t("Summarising long conversations"),
  title_generation: t("Titling sessions"),
  vision: t("Describing images"),
  review: t("Reviewing turns"),
  curator: t("Merging skills"),
};

/** @type {(id: string, providers: Provider[]) => string} */
function titleOf(id, providers) {
  if (id === BUILT_IN) return t("Built-in model");
  return id === "custom" ? t("Custom address") : (providers.find((it) => it.id === id)?.title ?? id);
}

/** @type {(form: Form, names?: string[]) => string} */
const summary = (form, names = ["default", "provider", "base_url"]) => names.map((name) => valueOf(form, name)).filter(Boolean).join(" · ");

/** @type {import("./index.js").Section} */
export function models(signal, outcome) {
  /** @type {(title: string, form: Form) => HTMLElement} */
  const editor = (title, form) => editButton(title, () => edit(title, form, outcome));
  /** @type {(label: string, form: Form) => HTMLElement} */
  const adder = (label, form) => addButton(label, () => edit(label, form, outcome));
  /** @param {Form} form */
  const fallback = (form) => {
    const title = t("Fallback {place}", { place: Number(form.name) + 1 });
    return row(title, summary(form), [editor(title, form), removeButton(title, form, outcome)]);
  };
  /** @param {Form} form */
  const task = (form) => {
    const title = TASKS[form.name] ?? form.name;
    return row(title, summary(form) || t(form.name === "title_generation" ? "Off" : "The default model"), editor(title, form));
  };
  /** @param {Form} form */
  const own = (form) => row(form.name, summary(form), [editor(form.name, form), removeButton(form.name, form, outcome)]);
  /** @param {Models} all */
  const draw = (all) => [
    mainCard(all, outcome),
    card({ title: t("Limits"), actions: editor(t("Limits"), all.limits) }, limits(all.limits)),
    card(
      { title: t("Fallbacks"), about: t("They answer, in this order, while the default model cannot."), actions: adder(t("Add a fallback"), all.blank.fallback), flush: true },
      rows(all.fallbacks.map(fallback), t("None. An outage then stops the work.")),
    ),
    card({ title: t("Small tasks"), about: t("A cheaper model can do these."), flush: true }, rows(all.auxiliary.map(task))),
    card(
      { title: t("Your own providers"), actions: adder(t("Add a provider"), all.blank.provider), flush: true },
      rows(all.own.map(own), t("None. Name a server here to choose it anywhere by that name.")),
    ),
  ];
  return load(signal, () => api.get("/settings/models"), draw);
}

/** @param {Form} form */
function limits({ fields }) {
  const set = fields.filter(({ value }) => value !== "");
  if (!set.length) return h("p", { class: "muted" }, t("No cap on spending is set."));
  return facts(set.map(({ name, kind, value }) => [wordsFor(name)[0], kind === "switch" ? t(value === "false" ? "Off" : "On") : value]));
}

/** @type {(all: Models, outcome: Outcome) => HTMLElement} */
function mainCard(all, outcome) {
  const { main, providers } = all;
  const about = facts([
    [t("Model"), main.model],
    [t("Provider"), main.provider && titleOf(main.provider, providers)],
    [t("Address"), main.base_url],
    [t("API key"), providers.find(({ id }) => id === main.provider)?.key],
  ]);
  const nothing = h("p", { class: "muted" }, t("None is chosen, so Talaria uses the first key or local server that it finds."));
  const change = button(t("Choose a model"), () => choose(all, outcome), { kind: "primary", small: true });
  return card({ title: t("The default model"), actions: change }, main.model || main.provider ? about : nothing);
}

/** @type {(all: Models, outcome: Outcome) => void} */
function choose({ main, providers }, outcome) {
  const ids = [...new Set([...providers.map(({ id }) => id), BUILT_IN, main.provider ?? BUILT_IN])];
  const provider = select(ids.map((id) => [id, titleOf(id, providers)]), { value: main.provider ?? ids[0] });
  const [names, listed] = [h("datalist", { id: uniqueId() }), h("div", { class: "grow muted small", role: "status" })];
  const [address, key, model] = [input({ spellcheck: false }), input(SECRET), input({ list: names.id, spellcheck: false })];
  const served = h("div", { class: "stack" }, field(t("Address"), address), field(t("API key"), key, t("It is stored in .env, and never shown.")));
  const follow = () => {
    const [known, stays] = [providers.find(({ id }) => id === provider.value), provider.value === main.provider];
    [address.value, model.value, key.value] = [stays ? main.base_url : "", stays ? main.model : "", ""];
    address.placeholder = known?.base_url || "http://host:8080/v1";
    model.placeholder = known?.default_model ?? "";
    key.placeholder = known?.key ? t("Set. Type to replace it") : "";
    served.hidden = listing.hidden = provider.value === BUILT_IN;
    [names, listed].forEach((element) => fill(element));
  };
  const chosen = () => {
    const isSame = provider.value === main.provider && address.value === main.base_url;
    return { provider: provider.value, model: model.value, base_url: isSame ? "" : address.value, key: key.value, was: main.was };
  };
  const list = async () => {
    try {
      /** @type {{ names: string[] }} */
      const found = await api.post("/settings/models/names", chosen());
      fill(names, found.names.map((value) => h("option", { value })));
      fill(listed, t("{count} model is on offer|{count} models are on offer", { count: found.names.length }));
      model.focus();
    } catch (error) {
      fill(listed, failure(error));
    }
  };
  const listing = h("div", { class: "row" }, button(t("List its models"), list, { small: true }), listed);
  provider.addEventListener("change", follow);
  follow();
  const trial = override();
  const content = [field(t("Provider"), provider), served, field(t("Model"), model, t("It is tried with one short call before anything is saved.")), names, listing, trial.element];
  const save = () => trial.attempt((force) => outcome.of(api.post("/settings/models", { ...chosen(), force })));
  void formDialog(t("Choose a model"), content, save, { submit: t("Try and save") });
}
