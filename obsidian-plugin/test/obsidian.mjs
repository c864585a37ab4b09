// A stand-in for the little of Obsidian that the plugin uses, on jsdom.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

import { JSDOM } from "jsdom";

const { window } = new JSDOM();
const element = (tag) => window.document.createElement(tag);

window.HTMLElement.prototype.createEl = function (tag, { cls = "", text = "", attr = {} } = {}) {
  const child = Object.assign(element(tag), { className: cls, textContent: text });
  for (const [name, value] of Object.entries(attr)) child.setAttribute(name, value);
  return this.appendChild(child);
};

/** Loads the built bundle and runs its command. `set` types into a setting. */
export async function openPanel(note) {
  const [changers, leaf] = [{}, {}];
  let makeView, command;
  class MarkdownView {
    file = { path: note.path };
    editor = { getSelection: () => note.selection };
    getMode = () => "source";
    getViewData = () => note.text;
  }
  const workspace = {
    getMostRecentLeaf: () => ({ view: new MarkdownView() }),
    ensureSideLeaf: () => (leaf.view = makeView(leaf)).onOpen().then(() => leaf),
    revealLeaf() {},
  };
  const app = { workspace, loadLocalStorage: () => null, saveLocalStorage() {} };
  const obsidian = {
    MarkdownView,
    // It removes nothing, so the test sees all that the renderer lets through.
    sanitizeHTMLToDom: (html) => Object.assign(element("template"), { innerHTML: html }).content,
    Plugin: class {
      app = app;
      registerView = (_, make) => (makeView = make);
      addSettingTab = (tab) => tab.display();
      addCommand = ({ callback }) => (command = callback);
      addRibbonIcon() {}
    },
    ItemView: class {
      app = app;
      contentEl = element("div");
    },
    PluginSettingTab: class {
      app = app;
      containerEl = element("div");
    },
    Setting: class {
      setName = (name) => Object.assign(this, { name });
      setDesc = () => this;
      addText(build) {
        const onChange = (change) => (changers[this.name] = change);
        build({ inputEl: element("input"), setValue: () => ({ onChange }) });
      }
    },
  };
  const [module, builtIn] = [{}, createRequire(import.meta.url)];
  const bundle = new Function("module", "require", "window", readFileSync("main.js", "utf8"));
  bundle(module, (name) => (name === "obsidian" ? obsidian : builtIn(name)), window);
  new module.exports.default().onload();
  await command();
  return { root: leaf.view.contentEl, set: (name, value) => changers[name](value) };
}
