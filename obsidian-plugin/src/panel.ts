// The side panel: one conversation, and one request at a time.

import { ItemView, MarkdownView, type WorkspaceLeaf } from "obsidian";

import { ask, type Settings } from "./api";
import { render } from "./render";

export const PANEL = "talaria-panel";

export class Panel extends ItemView {
  private session = newSession();
  private running: AbortController | undefined;
  /** What the conversation was last given, so that an unchanged note is sent once. */
  private lastMaterial = "";
  private log!: HTMLElement;
  private input!: HTMLTextAreaElement;
  private attaches!: HTMLInputElement;
  private sendButton!: HTMLButtonElement;

  constructor(
    leaf: WorkspaceLeaf,
    private readonly settings: Settings,
  ) {
    super(leaf);
  }

  getViewType(): string {
    return PANEL;
  }

  getDisplayText(): string {
    return "Talaria";
  }

  override getIcon(): string {
    return "feather";
  }

  focusInput(): void {
    this.input.focus();
  }

  override onOpen(): Promise<void> {
    const root = this.contentEl;
    root.classList.add("talaria-panel");
    this.log = root.createEl("div", { cls: "talaria-log" });
    this.input = root.createEl("textarea", { attr: { placeholder: "Ask Talaria" } });
    this.input.addEventListener("keydown", (event) => {
      // With an input method, Enter picks a character.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      void this.send();
    });
    const label = root.createEl("label", { cls: "talaria-aside" });
    this.attaches = label.createEl("input", { attr: { type: "checkbox" } });
    this.attaches.checked = true;
    label.append("Include the selection, or else the open note");
    const buttons = root.createEl("div", { cls: "talaria-buttons" });
    this.sendButton = buttons.createEl("button", { text: "Send", cls: "mod-cta" });
    this.sendButton.onclick = () => (this.running ? this.running.abort() : void this.send());
    buttons.createEl("button", { text: "New conversation" }).onclick = () => {
      this.running?.abort();
      this.session = newSession();
      this.lastMaterial = "";
      this.log.replaceChildren();
    };
    return Promise.resolve();
  }

  override onClose(): Promise<void> {
    this.running?.abort();
    return Promise.resolve();
  }

  private async send(): Promise<void> {
    const request = this.input.value.trim();
    if (!request || this.running) return;
    const { signal } = (this.running = new AbortController());
    const material = this.material();
    const turn = this.log.createEl("div");
    const line = (cls: string, text: string) => turn.createEl("div", { cls, text });
    line("talaria-request", request);
    if (material) line("talaria-aside", `With ${material.name}`);
    const tools = turn.createEl("div", { cls: "talaria-aside" });
    const reply = line("talaria-reply", "");
    this.input.value = "";
    this.sendButton.textContent = "Stop";
    this.log.scrollTop = this.log.scrollHeight;

    let text = "";
    let timer: number | undefined;
    const draw = () => {
      const follows = this.log.scrollHeight - this.log.scrollTop - this.log.clientHeight < 60;
      window.clearTimeout(timer);
      timer = undefined;
      render(text, reply);
      if (follows) this.log.scrollTop = this.log.scrollHeight;
    };
    const listener = {
      // The whole reply is drawn each time, so a long one is drawn less often.
      text: (piece: string) => {
        text += piece;
        timer ??= window.setTimeout(draw, 50 + text.length / 200);
      },
      tool: (label: string) => void tools.createEl("div", { text: label }),
    };
    try {
      const content = material ? `${request}\n\n${material.text}` : request;
      const isWhole = await ask(this.settings, this.session, content, listener, signal);
      if (material) this.lastMaterial = material.text;
      if (!isWhole) line("talaria-aside", "The reply was cut off at the model's limit.");
    } catch (error) {
      if (signal.aborted) {
        line("talaria-aside", "Stopped.");
      } else {
        line("talaria-error", error instanceof Error ? error.message : String(error));
        this.input.value ||= request;
      }
    }
    draw();
    this.running = undefined;
    this.sendButton.textContent = "Send";
  }

  private material(): { name: string; text: string } | undefined {
    // The panel itself is the active view while one types in it.
    const view = this.app.workspace.getMostRecentLeaf(this.app.workspace.rootSplit)?.view;
    if (!this.attaches.checked || !(view instanceof MarkdownView) || !view.file) return undefined;
    const selection = view.getMode() === "source" ? view.editor.getSelection() : "";
    const body = selection || view.getViewData();
    const name = `${selection ? "a selection from" : "the note"} ${view.file.path}`;
    const longest = (body.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
    const fence = "`".repeat(longest + 1);
    const text = `[Attached from Obsidian: ${name}]\n${fence}\n${body}\n${fence}`;
    return text === this.lastMaterial ? undefined : { name, text };
  }
}

function newSession(): string {
  return `obsidian-${crypto.randomUUID()}`;
}
