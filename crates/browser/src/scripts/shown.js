/** The page as HTML, with open shadow trees in place and without what only a browser with no scripts shows. */
function shown() { // eslint-disable-line no-unused-vars -- Chromium calls it
  // Nothing loads or runs in this one.
  const inert = document.implementation.createHTMLDocument();
  /** @type {(node: Node) => Node[]} */
  const copies = (node) => {
    if (node.nodeName === "NOSCRIPT") return [];
    if (node instanceof HTMLSlotElement && node.assignedNodes().length > 0) return node.assignedNodes().flatMap(copies);
    const copy = inert.importNode(node);
    const children = node instanceof Element ? [...(node.shadowRoot ?? node).childNodes] : [];
    for (const child of children.flatMap(copies)) copy.appendChild(child);
    return [copy];
  };
  return /** @type {Element} */ (copies(document.documentElement)[0]).outerHTML;
}
