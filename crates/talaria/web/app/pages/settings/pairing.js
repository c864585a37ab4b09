// The people who are let in on chat platforms.
import { api } from "../../lib/api.js";
import { confirm, field, formDialog, input, select } from "../../lib/forms.js";
import { badge, button, card, load, toast } from "../../lib/ui.js";
import { editButton, row, rows } from "./entries.js";
import { platformName } from "./words.js";
import { t } from "./zh.js";

/** @typedef {{ platform: string, user_id: string, user_name: string, standing: "owner" | "guest" | "pending" }} Person */

/** @type {(person: Person) => string} */
const nameOf = ({ user_name, user_id }) => user_name || user_id;
/** @type {(person: Person) => string} */
const whereabouts = ({ platform, user_id }) => `${platformName(platform)} · ${user_id}`;

/** @type {import("./index.js").Section} */
export function pairing(signal, outcome) {
  /** @param {object} deed */
  const act = (deed) => api.post("/settings/pairing", deed).finally(outcome.reload);
  /** @param {Person} person */
  const approve = ({ platform }) => {
    const standings = select([["guest", t("Guest")], ["owner", t("Owner")]], { name: "standing" });
    const fields = [
      field(t("Code"), input({ name: "code", required: true, class: "mono", spellcheck: false }), t("Ask them for it, so that you know who it is.")),
      field(t("Let them in as"), standings, t("An owner has your tools, your memory and a say over approvals.")),
    ];
    /** @param {Record<string, string>} values */
    const submit = async ({ code, standing }) => {
      // The code decides who it is.
      const person = await act({ action: "approve", platform, code, owner: standing === "owner" });
      toast(t("{name} is let in from their next message.", { name: nameOf(person) }));
    };
    void formDialog(t("Pair on {platform}", { platform: platformName(platform) }), fields, submit, { submit: t("Let in") });
  };
  /** @param {Person} person */
  const revoke = async (person) => {
    const consequence = t("It counts at once. An allowlist that names them still lets them in.");
    if (!(await confirm(t("Unpair {name}?", { name: nameOf(person) }), consequence, t("Unpair")))) return;
    await act({ action: "revoke", platform: person.platform, user: person.user_id });
  };
  /** @param {Person} it */
  const waiting = (it) => row(nameOf(it), whereabouts(it), editButton(nameOf(it), () => approve(it), t("Enter the code")));
  /** @param {Person} it */
  const paired = (it) => {
    const standing = it.standing === "owner" ? badge(t("Owner"), "accent") : badge(t("Guest"));
    return row(nameOf(it), whereabouts(it), editButton(nameOf(it), () => revoke(it), t("Unpair")), standing);
  };
  const clear = () => act({ action: "clear_pending" }).then(() => toast(t("The codes are void, and any lockout is lifted.")));
  /** @param {{ people: Person[] }} all */
  const draw = ({ people }) => [
    card(
      {
        title: t("Waiting"),
        about: t("A stranger who writes to Talaria is sent a code, which lasts an hour."),
        actions: button(t("Void all codes"), clear, { small: true }),
        flush: true,
      },
      rows(people.filter(({ standing }) => standing === "pending").map(waiting), t("No code waits.")),
    ),
    card({ title: t("Paired people"), flush: true }, rows(people.filter(({ standing }) => standing !== "pending").map(paired), t("Nobody is paired."))),
  ];
  return load(signal, () => api.get("/settings/pairing"), draw, { every: 4000 });
}
