// What was said and done, in order. It stays at its end while that is where the reader is.
import { api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { branch } from "../../lib/text.js";
import { button, iconButton } from "../../lib/ui.js";
import { drawAnswer, drawEnding, drawInput, drawMark, drawNote, drawPictures, drawReply, drawTool } from "./items.js";
import { t } from "./zh.js";

/** @typedef {import("./items.js").Item} Item */
/** @typedef {import("./items.js").Note} Note */

export class Transcript {
  /** @type {Item[]} */
  #items = [];
  /** @type {Note[]} */
  #notes = [];
  /** @type {Map<string, HTMLElement>} The calls that have not finished. */
  #running = new Map();
  /** @type {Map<string, Item>} */
  #asked = new Map();
  /** @type {Note | undefined} The last that was drawn, if nothing has followed it. */
  #lastNote;
  #isAtEnd = true;
  #base;
  #signal;

  #earlier = h("div", { class: "chat-earlier", hidden: true }, button(t("Show earlier messages"), () => this.#loadEarlier(), { small: true }));
  #log = h("div", { class: "chat-log", role: "log", "aria-label": t("Messages") });
  #draft = h("div", { class: "markdown chat-draft" });
  /** For the messages that are on their way. */
  unsent = h("div", { class: "chat-log" });
  content = h("div", { class: "chat-column" }, this.#earlier, this.#log, this.#draft, this.unsent);
  #scroller = h("div", { class: "chat-scroller", tabindex: 0, role: "group", "aria-label": t("Conversation") }, this.content);
  #jump = iconButton("down", t("Go to the end"), () => this.toEnd(), { kind: undefined });
  element = h("div", { class: "chat-view" }, this.#scroller, this.#jump);

  /**
   * @param {string} base The path of the session's routes.
   * @param {AbortSignal} signal
   */
  constructor(base, signal) {
    this.#base = base;
    this.#signal = signal;
    this.#jump.hidden = true;
    let top = 0;
    this.#scroller.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
      // What grows at the end moves the end away too, but only the reader scrolls up.
      if (scrollHeight - scrollTop - clientHeight < 24) this.#isAtEnd = true;
      else if (scrollTop < top) this.#isAtEnd = false;
      [top, this.#jump.hidden] = [scrollTop, this.#isAtEnd];
    });
    const sizes = new ResizeObserver(() => this.#isAtEnd && this.toEnd());
    [this.content, this.#scroller].forEach((element) => sizes.observe(element));
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  toEnd = () => {
    this.#isAtEnd = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  };

  /**
   * @param {Item[]} items
   * @param {{ more: boolean }} [reset] Given if they replace all that is shown.
   */
  addItems(items, reset) {
    if (reset) return this.#redraw(items, reset.more);
    this.#items.push(...items);
    items.forEach((item) => this.#draw(item));
  }

  addNote = (/** @type {Note} */ note) => {
    const isRepeat = note.level && note.text === this.#lastNote?.text;
    if (isRepeat || this.#notes.some(({ id }) => id === note.id)) return;
    this.#notes.push(note);
    this.#draw(note);
  };

  /** @param {{ kept: number, blocks: import("../../lib/text.js").Tree }} draft */
  setDraft({ kept, blocks }) {
    [...this.#draft.childNodes].slice(kept).forEach((block) => block.remove());
    this.#draft.append(...blocks.map(branch));
  }

  /**
   * @param {boolean} isRunning
   * @param {Record<string, string>} outputs The latest line of each call.
   */
  setRunning(isRunning, outputs) {
    this.#log.classList.toggle("chat-still", !isRunning);
    for (const [call, card] of this.#running) {
      const line = card.querySelector(".chat-output");
      if (line) line.textContent = outputs[call] ?? "";
    }
  }

  async #loadEarlier() {
    const first = this.#items[0];
    const { items, more } = await api.get(`${this.#base}/earlier`, { before: first?.seq });
    if (first !== this.#items[0]) return;
    const below = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.#isAtEnd = false;
    this.#redraw([...items, ...this.#items], more);
    this.#scroller.scrollTop = this.#scroller.scrollHeight - below;
  }

  /**
   * @param {Item[]} items
   * @param {boolean} more
   */
  #redraw(items, more) {
    [this.#items, this.#earlier.hidden] = [items, !more];
    this.#running.clear();
    // Or a screen reader would read out the whole history.
    this.#log.ariaLive = "off";
    fill(this.#log);
    [...items, ...this.#notes].sort((one, other) => one.seq - other.seq).forEach((part) => this.#draw(part));
    setTimeout(() => (this.#log.ariaLive = null), 1000);
  }

  /** @param {Item | Note} part */
  #draw(part) {
    this.#lastNote = "type" in part ? undefined : part;
    const element = "type" in part ? this.#make(part) : drawNote(part);
    if (element) this.#log.append(element);
  }

  /** @param {Item} item */
  #make(item) {
    const pictures = () => drawPictures(item, this.#base, this.#signal);
    switch (item.type) {
      case "input":
        return drawInput(item, pictures());
      case "shown":
        return pictures();
      case "reply":
        return drawReply(item);
      case "tool_started":
      case "tool_finished": {
        const [card, earlier] = [drawTool(item), this.#running.get(item.call)];
        if (item.type === "tool_started") this.#running.set(item.call, card);
        else this.#running.delete(item.call);
        earlier?.replaceWith(card);
        return earlier ? null : card;
      }
      case "asked":
        this.#asked.set(item.call, item);
        return null;
      case "answered":
        return drawAnswer(item, this.#asked.get(item.call));
      case "marked":
        return drawMark(item);
      case "ended":
        this.#running.forEach((card) => card.classList.add("chat-still"));
        this.#running.clear();
        return drawEnding(item);
      default:
        return null;
    }
  }
}
