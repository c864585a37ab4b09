import { Plugin, PluginSettingTab, Setting } from "obsidian";

import type { Settings } from "./api";
import { PANEL, Panel } from "./panel";

// Not data.json: that is in the vault, which is synced, and which the agent itself may read.
const STORED = "talaria-settings";

export default class Talaria extends Plugin {
  override onload(): void {
    const stored = this.app.loadLocalStorage(STORED) as Partial<Settings> | null;
    const settings = { address: "http://127.0.0.1:8642", key: "", ...stored };
    this.registerView(PANEL, (leaf) => new Panel(leaf, settings));
    this.addSettingTab(new SettingsTab(this, settings));
    this.addRibbonIcon("feather", "Ask Talaria", () => this.openPanel());
    this.addCommand({ id: "ask", name: "Ask about the note or selection", callback: () => this.openPanel() });
  }

  private async openPanel(): Promise<void> {
    const leaf = await this.app.workspace.ensureSideLeaf(PANEL, "right", { active: true });
    await this.app.workspace.revealLeaf(leaf);
    if (leaf.view instanceof Panel) leaf.view.focusInput();
  }
}

class SettingsTab extends PluginSettingTab {
  constructor(
    plugin: Plugin,
    private readonly values: Settings,
  ) {
    super(plugin.app, plugin);
  }

  override display(): void {
    this.containerEl.replaceChildren();
    this.field("address", "Address", "Where Talaria's HTTP API listens.");
    this.field("key", "Key", "Make one with: talaria keys add obsidian. It stays on this device.");
  }

  private field(field: keyof Settings, name: string, about: string): void {
    new Setting(this.containerEl)
      .setName(name)
      .setDesc(about)
      .addText((input) => {
        if (field === "key") input.inputEl.type = "password";
        input.setValue(this.values[field]).onChange((value) => {
          this.values[field] = value;
          this.app.saveLocalStorage(STORED, this.values);
        });
      });
  }
}
