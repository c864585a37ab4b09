// Messages on their way. Each is kept in the tab, and sent again under the same key, until the server has stored it.
import { ApiError, api, profile } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { drawInput } from "./items.js";
import { t } from "./zh.js";

/** @typedef {{ file: string, name: string, size: string }} Upload */
/** @typedef {{ key: string, text: string, files: Upload[] }} Letter */

export class Outbox {
  /** @type {Map<string, HTMLElement>} */
  #bubbles = new Map();
  /** @type {Set<string>} Those that the server has, and the feed has yet to show. */
  #stored = new Set();
  #queue = Promise.resolve();
  #base;
  #shelf;
  #element;
  #onRefusal;

  /**
   * @param {string} base
   * @param {HTMLElement} element
   * @param {(letter: Letter, error: unknown) => void} onRefusal
   */
  constructor(base, element, onRefusal) {
    this.#base = base;
    this.#shelf = `talaria.unsent:${profile}${base}`;
    this.#element = element;
    this.#onRefusal = onRefusal;
    this.#kept().forEach((letter) => this.#post(letter));
  }

  /**
   * @param {string} text
   * @param {Upload[]} files
   */
  add(text, files) {
    // `randomUUID` is missing over plain HTTP.
    const letter = { key: crypto.getRandomValues(new Uint32Array(3)).join("-"), text, files };
    keep(this.#shelf, JSON.stringify([...this.#kept(), letter]));
    this.#post(letter);
  }

  /**
   * @param {import("./items.js").Item[]} items What the feed has just shown.
   * @param {boolean} isReset Then a stored one may be further up, or undone.
   */
  settle(items, isReset) {
    for (const key of [...items.map((item) => item.key), ...(isReset ? this.#stored : [])]) this.#erase(key);
  }

  /** @param {Letter} letter */
  #post(letter) {
    const bubble = drawInput({ text: letter.text, files: letter.files.map(({ name, size }) => [name, size]) });
    bubble.append(h("span", { class: "muted chat-fine" }, t("Sending…")));
    this.#bubbles.set(letter.key, this.#element.appendChild(bubble));
    this.#queue = this.#queue.then(() => this.#deliver(letter));
  }

  /** @param {Letter} letter */
  async #deliver(letter) {
    const { key, text, files } = letter;
    for (;;) {
      try {
        await api.post(`${this.#base}/messages`, { key, text, files: files.map(({ file }) => file) });
        this.#stored.add(key);
        break;
      } catch (error) {
        // After a new login it is still here, and is sent then.
        if (error instanceof ApiError && [0, 401].includes(error.status)) {
          await new Promise((resolve) => setTimeout(resolve, 1000));
          continue;
        }
        this.#erase(key);
        this.#onRefusal(letter, error);
        break;
      }
    }
    const rest = this.#kept().filter((other) => other.key !== key);
    keep(this.#shelf, rest.length ? JSON.stringify(rest) : "");
  }

  /** @param {string} key */
  #erase(key) {
    this.#bubbles.get(key)?.remove();
    this.#bubbles.delete(key);
  }

  /** @returns {Letter[]} */
  #kept() {
    return JSON.parse(sessionStorage.getItem(this.#shelf) ?? "[]");
  }
}

/**
 * Keeps a text across reloads of this tab.
 * @param {string} name
 * @param {string} text
 */
export function keep(name, text) {
  try {
    if (text) sessionStorage.setItem(name, text);
    else sessionStorage.removeItem(name);
  } catch {
    // One of several megabytes does not fit, and is sent all the same.
  }
}
