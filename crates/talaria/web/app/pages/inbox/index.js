// The inbox. Cards keep their places while it is open, so that a press never lands on what has just arrived.
import { api, poll } from "../../lib/api.js";
import { refreshBadge } from "../../lib/badge.js";
import { fill, h } from "../../lib/dom.js";
import { button, card, empty, failure, pageHeader, spinner } from "../../lib/ui.js";
import { t as common } from "../../lib/zh.js";
import { pendingCard } from "./pending.js";
import { offerCard, proposalCard } from "./workflows.js";
import { t } from "./zh.js";

const PAGE = 30;

/**
 * @typedef {object} Inbox
 * @property {import("./pending.js").Pending[]} items
 * @property {number} total
 * @property {import("./workflows.js").Proposal[]} workflows
 * @property {import("./workflows.js").Offer[]} offers
 */

/** @param {import("../../lib/router.js").View} view */
export default function show({ root, signal }) {
  const [top, list] = [h("div", { class: "loading" }, spinner()), h("div", { class: "stack" })];
  const foot = h("div", { class: "list-foot" });
  /** @type {Map<string, import("./card.js").Card>} */
  const cards = new Map();
  let [limit, latest] = [PAGE, 0];

  /** @param {Inbox} inbox */
  const draw = ({ items, total, workflows, offers }) => {
    /** @type {Map<string, () => import("./card.js").Card>} */
    const waiting = new Map([
      ...items.map((it) => /** @type {const} */ ([`${it.id} ${it.at_ms}`, () => pendingCard(it, changed)])),
      ...workflows.map((it) => /** @type {const} */ ([`workflow ${it.name} ${it.at_ms}`, () => proposalCard(it, changed)])),
      ...offers.map((it) => /** @type {const} */ ([`offer ${JSON.stringify(it)}`, () => offerCard(it, changed)])),
    ]);
    for (const [key, known] of cards) {
      if (waiting.has(key)) continue;
      // One may only have been pushed to a later page.
      if (key.startsWith("offer ") || total > items.length) known.withdraw();
      else known.lapse();
      cards.delete(key);
    }
    for (const [key, make] of waiting) {
      if (cards.has(key)) continue;
      const made = make();
      cards.set(key, made);
      list.append(made.element);
    }
    const hint = t("Approvals, drafts and proposals from every chat, job and terminal gather here.");
    const more = total > items.length;
    if (more !== foot.hasChildNodes()) fill(foot, more && button(common("Show more"), showMore, { small: true }));
    top.className = "";
    top.hidden = waiting.size > 0;
    fill(top, !waiting.size && card({}, empty("inbox", t("Nothing waits for you"), hint)));
  };
  const refresh = async () => {
    const own = ++latest;
    const inbox = await api.get("/inbox", { limit });
    if (own === latest) draw(inbox);
  };
  const open = () =>
    refresh().catch((error) => {
      [top.className, top.hidden] = ["", false];
      fill(top, failure(error, open));
    });
  const showMore = () => {
    limit += PAGE;
    return refresh();
  };
  const changed = () => void Promise.all([refreshBadge(), open()]);

  root.classList.add("inbox");
  root.append(pageHeader(common("Inbox"), { about: t("Nothing here happens until you say so.") }), top, list, foot);
  void open().then(() => poll(signal, 2000, refresh));
}
