// A reply may have been shaped by a web page. Obsidian's own renderer would load its images and hand its code
// blocks to other plugins, some of which run them. This one gives no HTML, image or link.

import MarkdownIt from "markdown-it";
import { sanitizeHTMLToDom } from "obsidian";

const markdown = new MarkdownIt({ html: false, breaks: true }).disable(["image", "link", "autolink", "reference"]);

export function render(text: string, into: HTMLElement): void {
  into.replaceChildren(sanitizeHTMLToDom(markdown.render(text)));
}
