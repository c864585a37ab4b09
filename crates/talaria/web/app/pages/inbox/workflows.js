// A learnt workflow, and the offer to learn one.
import { api, route } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { when } from "../../lib/format.js";
import { href } from "../../lib/router.js";
import { diff } from "../../lib/text.js";
import { button, facts, notice, spinner } from "../../lib/ui.js";
import { waitingCard } from "./card.js";
import { t } from "./zh.js";

/**
 * @typedef {object} Proposal
 * @property {string} name
 * @property {number} at_ms
 * @property {string} diff
 * @property {[id: string, name: string] | null} job
 * @property {number} runs
 * @property {number} withheld
 * @property {number} calls
 * @property {number} tokens
 * @property {boolean} writes_prose
 * @property {[string, string] | null} reworded
 * @property {string | null} outside
 */
/** @typedef {{ job: string, name: string, is_learning: boolean, error: string | null }} Offer */

/**
 * @param {Proposal} proposal
 * @param {() => void} onChange
 */
export function proposalCard(proposal, onChange) {
  const { name, at_ms, job, runs, withheld, calls, tokens, reworded, outside } = proposal;
  const cost = proposal.writes_prose
    ? t("One step has a model write prose, which no replay can check. The agent took {tokens} tokens a run.", { tokens })
    : t("It needs no model, where the agent took {tokens} tokens a run.", { tokens });
  const replay = t("In a replay it made the {calls} recorded calls of {runs} runs, {withheld} of them unseen by the model.", { calls, runs, withheld });
  const body = [
    h("p", null, replay, " ", cost),
    diff(proposal.diff),
    reworded && facts([[t("The agent said"), reworded[0]], [t("This would say"), reworded[1]]]),
    !withheld && notice("warn", t("No run could be withheld, so it may hold constants where logic belongs.")),
    outside && notice("warn", h("span", null, t("Written after outside text, from {outside}. Read all of it.", { outside }))),
  ];
  /** @param {import("./card.js").Settle} settle */
  const actions = (settle) => {
    /** @param {string} verdict */
    const decide = (verdict) => () =>
      settle(async () => {
        await api.post(route`/inbox/workflows/${name}`, { at_ms, verdict });
        return t(verdict === "discard" ? "Refused" : "Accepted");
      });
    const first = /** @type {const} */ ({ kind: "primary", icon: "check" });
    const accept = job
      ? [button(t("Accept and switch the job"), decide("save_and_switch"), first), button(t("Only save it"), decide("save"))]
      : button(t("Accept"), decide("save"), first);
    return h("div", { class: "row" }, accept, button(t("Refuse"), decide("discard")));
  };
  const about = [when(at_ms), name, job && h("a", { href: href("jobs", job[0]) }, job[1])];
  return waitingCard({ sign: "graph", title: t("Proposed workflow"), about, subject: name }, body, actions, onChange);
}

/**
 * @param {Offer} offer
 * @param {() => void} onChange
 */
export function offerCard({ job, name, is_learning, error }, onChange) {
  const path = route`/inbox/offers/${job}`;
  const body = [
    h("p", null, t("Its last runs made the same kind of calls. A model can write them as a workflow, which you see first.")),
    error && notice("bad", error),
  ];
  /** @param {import("./card.js").Settle} settle */
  const actions = (settle) => {
    if (is_learning) return h("div", { class: "row", role: "status" }, spinner(), t("Writing and replaying it…"));
    const learn = () => settle(() => api.post(path).then(() => undefined));
    const decline = () => settle(() => api.delete(path).then(() => t("Dismissed")));
    return h("div", { class: "row" }, button(t("Propose a workflow"), learn, { icon: "spark" }), button(t("Dismiss"), decline, { kind: "quiet" }));
  };
  const about = [h("a", { href: href("jobs", job) }, name)];
  return waitingCard({ sign: "bolt", title: t("This job could be a workflow"), about, subject: name }, body, actions, onChange);
}
