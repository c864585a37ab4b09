// How much waits in the inbox, for the navigation.
import { api } from "./api.js";
import { h } from "./dom.js";
import { t } from "./zh.js";

const [beside, onMenu] = [h("span", { class: "count", hidden: true }), h("span", { class: "dot accent", hidden: true })];

export const badges = { beside, onMenu };

export async function refreshBadge() {
  const answer = await api.get("/inbox/count").catch(() => null);
  if (!answer) return;
  const { count } = answer;
  beside.textContent = count > 99 ? "99+" : count;
  beside.title = t("{count} waiting", { count });
  beside.hidden = onMenu.hidden = !count;
}
