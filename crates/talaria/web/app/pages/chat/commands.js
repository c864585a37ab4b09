// Completes a slash command as its name is typed.
import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { t } from "./zh.js";

/** @typedef {{ name: string, arguments: string, about: string }} Command */

const MAX_OFFERED = 8;

export class CommandMenu {
  element = h("div", { id: "chat-commands", class: "chat-commands", role: "listbox", "aria-label": t("Commands"), hidden: true });
  /** @type {Command[] | undefined} */
  #all;
  /** @type {Command[]} */
  #offered = [];
  #chosen = 0;
  #text;

  /** @param {HTMLTextAreaElement} text */
  constructor(text) {
    this.#text = text;
    text.setAttribute("aria-controls", this.element.id);
    text.ariaAutoComplete = "list";
    text.addEventListener("blur", () => this.#offer([]));
  }

  update() {
    const typed = /^\/(\S*)$/.exec(this.#text.value)?.[1]?.toLowerCase();
    if (typed === undefined) return this.#offer([]);
    if (!this.#all) void this.#fetch();
    const matching = (this.#all ?? []).filter(({ name }) => name.startsWith(typed));
    this.#offer(matching.sort((one, other) => Number(other.name === typed) - Number(one.name === typed)).slice(0, MAX_OFFERED));
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {boolean} Whether the key was the menu's.
   */
  takes({ key }) {
    const [chosen, count] = [this.#offered[this.#chosen], this.#offered.length];
    if (!chosen) return false;
    if (key === "ArrowDown" || key === "ArrowUp") this.#offer(this.#offered, (this.#chosen + (key === "ArrowDown" ? 1 : count - 1)) % count);
    else if (key === "Escape") this.#offer([]);
    else if (key === "Tab" || (key === "Enter" && this.#text.value !== `/${chosen.name}`)) this.#complete(chosen);
    else return false;
    return true;
  }

  async #fetch() {
    this.#all = [];
    // Without the list, a command can still be typed out.
    this.#all = (await api.post("/chat").catch(() => null))?.commands;
    if (this.#all && document.activeElement === this.#text) this.update();
  }

  /** @param {Command} command */
  #complete({ name }) {
    this.#text.value = `/${name} `;
    this.#text.dispatchEvent(new Event("input"));
  }

  /** @param {Command[]} commands */
  #offer(commands, chosen = 0) {
    [this.#offered, this.#chosen, this.element.hidden] = [commands, chosen, !commands.length];
    const options = commands.map((command, at) =>
      h(
        "div",
        // The press must not take the focus from the text.
        { id: `chat-command-${at}`, role: "option", "aria-selected": at === chosen, onmousedown: (event) => event.preventDefault(), onclick: () => this.#complete(command) },
        h("strong", { class: "when" }, `/${command.name}`),
        command.arguments && h("span", { class: "muted when wide-only" }, command.arguments),
        h("span", { class: "grow muted truncate" }, command.about),
      ),
    );
    fill(this.element, options);
    if (commands.length) this.#text.setAttribute("aria-activedescendant", `chat-command-${chosen}`);
    else this.#text.removeAttribute("aria-activedescendant");
  }
}
