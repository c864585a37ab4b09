// Where a message is written: its text, its files, and the menu of slash commands.
import { ApiError, api, profile } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { queryString } from "../../lib/router.js";
import { iconButton, messageOf, spinner, toast } from "../../lib/ui.js";
import { CommandMenu } from "./commands.js";
import { chip } from "./items.js";
import { keep } from "./outbox.js";
import { t } from "./zh.js";

/** @typedef {import("./outbox.js").Upload} Upload */
/** @typedef {{ send: (text: string, files: Upload[]) => void, command: (line: string) => Promise<unknown>, stop: () => unknown }} Actions */

const MAX_FILES = 10;
const MAX_FILE_BYTES = 25_000_000;
/** `/etc/hosts is broken` is a message. */
const COMMAND = /^\/[^\s/]+(\s|$)/;

export class Composer {
  /** @type {Upload[]} One that is still on its way has no `file`. */
  #files = [];
  #base;
  #shelf;
  #actions;
  #stop;
  #text = h("textarea", { rows: 1, "aria-label": t("Message"), placeholder: t("Write a message") });
  #menu = new CommandMenu(this.#text);
  #chips = h("div", { class: "row chat-chips" });
  #send = iconButton("send", t("Send"), () => this.#submit(), { kind: "primary" });

  /**
   * @param {string} base
   * @param {string} name Under which what is typed is kept.
   * @param {Actions} actions
   */
  constructor(base, name, actions) {
    this.#base = base;
    this.#shelf = `talaria.typed:${profile}/${name}`;
    this.#actions = actions;
    this.#stop = iconButton("stop", t("Stop"), actions.stop, { kind: undefined });
    this.#stop.hidden = true;
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.#attach(picker.files);
      picker.value = "";
    });
    this.#text.addEventListener("input", () => this.#changed());
    this.#text.addEventListener("keydown", (event) => this.#onKey(event));
    this.#text.addEventListener("paste", ({ clipboardData }) => {
      // Office programs add a picture of the text that was copied.
      if (!clipboardData?.types.includes("text/plain")) this.#attach(clipboardData?.files);
    });
    const attach = iconButton("attach", t("Attach files"), () => picker.click());
    const line = h("div", { class: "chat-line" }, attach, this.#text, this.#stop, this.#send);
    this.element = h("div", { class: "chat-column chat-composer" }, h("div", { class: "chat-box" }, this.#menu.element, this.#chips, line, picker));
    this.#text.value = sessionStorage.getItem(this.#shelf) ?? "";
    requestAnimationFrame(() => this.#changed());
  }

  focus() {
    this.#text.focus();
  }

  /** @param {boolean} isWorking */
  setWorking(isWorking) {
    if (!isWorking && document.activeElement === this.#stop) this.focus();
    this.#stop.hidden = !isWorking;
    this.#text.placeholder = t(isWorking ? "Add to the running turn" : "Write a message");
  }

  /** Gives back what was refused. @param {{ text: string, files: Upload[] }} message */
  restore({ text, files }) {
    this.#text.value = [text, this.#text.value].filter(Boolean).join("\n");
    this.#setFiles([...files, ...this.#files]);
  }

  /** @param {HTMLElement} area */
  acceptDrops(area) {
    area.addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
    area.addEventListener("drop", (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      this.#attach(event.dataTransfer.files);
    });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    // The key belongs to an input method. Safari ends the composition first, and only the code tells.
    if (event.isComposing || event.keyCode === 229) return;
    if (this.#menu.takes(event)) return event.preventDefault();
    if (event.key === "Escape" && !this.#stop.hidden) this.#stop.click();
    // A touch keyboard has no Shift+Enter, so there Enter breaks the line.
    const sends = event.ctrlKey || event.metaKey || !(event.shiftKey || matchMedia("(pointer: coarse)").matches);
    if (event.key === "Enter" && sends) {
      event.preventDefault();
      this.#submit();
    }
  }

  #submit() {
    const [text, files] = [this.#text.value.trim(), this.#files];
    if (!this.#isReady()) return;
    this.#text.value = "";
    this.#setFiles([]);
    this.focus();
    if (files.length || !COMMAND.test(text)) return this.#actions.send(text, files);
    this.#actions.command(text).catch((error) => {
      this.restore({ text, files });
      toast(messageOf(error), "bad");
    });
  }

  #isReady() {
    return (!!this.#text.value.trim() || this.#files.length > 0) && this.#files.every(({ file }) => file);
  }

  #changed() {
    keep(this.#shelf, this.#text.value);
    this.#send.toggleAttribute("disabled", !this.#isReady());
    this.#text.style.height = "auto";
    this.#text.style.height = `${this.#text.scrollHeight}px`;
    this.#menu.update();
  }

  /** @param {FileList | null} [chosen] */
  #attach(chosen) {
    for (const file of chosen ?? []) {
      const upload = { file: "", name: file.name, size: bytes(file.size) };
      this.#upload(file, upload).catch((error) => {
        this.#remove(upload);
        toast(messageOf(error), "bad");
      });
    }
  }

  /**
   * @param {File} content
   * @param {Upload} upload
   */
  async #upload(content, upload) {
    const { name } = upload;
    if (this.#files.length >= MAX_FILES) throw new ApiError(413, t("A message may have {count} files.", { count: MAX_FILES }));
    if (content.size > MAX_FILE_BYTES) {
      throw new ApiError(413, t("{name} is larger than {limit}. Put it in the workspace, and name it.", { name, limit: bytes(MAX_FILE_BYTES) }));
    }
    this.#setFiles([...this.#files, upload]);
    upload.file = (await api.post(`${this.#base}/files${queryString({ name })}`, content)).file;
    this.#setFiles(this.#files);
  }

  /** @param {Upload} upload */
  #remove(upload) {
    this.#setFiles(this.#files.filter((other) => other !== upload));
  }

  /** @param {Upload[]} files */
  #setFiles(files) {
    this.#files = files;
    /** @param {Upload} upload */
    const remover = (upload) => iconButton("close", t("Remove {name}", { name: upload.name }), () => this.#remove(upload), { small: true });
    fill(this.#chips, files.map((upload) => chip(upload.name, upload.file ? upload.size : spinner(), remover(upload))));
    this.#changed();
  }
}
