// A card with a search box over a list that grows a page at a time.
import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { searchBox } from "../../lib/forms.js";
import { current, setQuery } from "../../lib/router.js";
import { card, empty, notice, paged } from "../../lib/ui.js";
import { t } from "./zh.js";

/**
 * @template Item
 * @param {string} path
 * @param {string} label
 * @param {(item: Item) => HTMLElement} draw
 * @param {() => HTMLElement} nothing
 * @returns {import("./index.js").Part}
 */
export function searched(path, label, draw, nothing) {
  let q = current().query.get("q") ?? "";
  const problems = h("div", { class: "stack tight form-trouble" });
  /** @param {number} offset */
  const get = async (offset) => {
    /** @type {{ items: Item[], more: boolean, problems: string[] }} */
    const page = await api.get(path, { q, offset });
    fill(problems, page.problems.slice(0, 20).map((problem) => notice("warn", problem)));
    return page;
  };
  const list = paged(get, draw, () => (q ? empty("search", t("Nothing matches")) : nothing()));
  /** @param {string} text */
  const search = (text) => {
    q = text;
    setQuery({ q });
    return list.reload();
  };
  const element = h("div", { class: "stack" }, searchBox(label, search, q), problems, card({ flush: true }, list.element));
  return { element, reload: list.reload };
}
