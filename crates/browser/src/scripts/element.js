/**
 * One step of working a node. It runs in a world of its own, which the page's scripts cannot change.
 * An answer with `wait` may be different in a moment, and one with `error` will not.
 * @this {Node}
 * @param {string} step
 * @param {string} text
 */
async function element(step, text) { // eslint-disable-line no-unused-vars -- Chromium calls it
  /** @typedef {{ stop: AbortController, hovered?: boolean, pressed?: boolean, done?: boolean }} Guard */
  const world = /** @type {{ guard?: Guard, labels?: Element[] }} */ (globalThis);
  const own = /** @type {HTMLElement} */ (this instanceof Element ? this : this.parentElement);
  const labels = [...(/** @type {HTMLInputElement | null} */ (own)?.labels ?? [])];
  const frame = () =>
    new Promise((resume) => {
      requestAnimationFrame(resume);
      setTimeout(resume, 100);
    });
  const isOwn = (/** @type {Node | null} */ node) => {
    for (; node; node = node instanceof ShadowRoot ? node.host : (/** @type {Element} */ (node).assignedSlot ?? node.parentNode)) {
      if (node === own || labels.some((label) => label === node)) return true;
    }
    return false;
  };
  /* What is under a point, looking into the shadow trees that are open or that hold this node. */
  const under = (/** @type {number} */ x, /** @type {number} */ y) => {
    let found = /** @type {Document} */ (own.getRootNode()).elementFromPoint(x, y);
    for (let inner; (inner = found?.shadowRoot?.elementFromPoint(x, y)) && inner !== found; ) found = inner;
    return found;
  };
  const boxes = () => {
    const range = new Range();
    range.selectNode(this);
    const all = [this === own ? own : range, ...labels].flatMap((part) => [...part.getClientRects()]);
    return all.filter((box) => box.width > 1 && box.height > 1);
  };
  /* Keeps input that misses the node, as after a late change of layout, from doing anything else. */
  const guard = () => {
    world.guard?.stop.abort();
    /** @type {Guard} */
    const state = (world.guard = { stop: new AbortController() });
    const options = { capture: true, signal: state.stop.signal };
    const root = own.getRootNode();
    const hits = (/** @type {Event} */ event) =>
      isOwn(/** @type {Node} */ (event.composedPath()[0])) ||
      (root instanceof ShadowRoot && root.mode === "closed" && event.composedPath().includes(root.host));
    const block = (/** @type {Event} */ event) => {
      event.preventDefault();
      event.stopImmediatePropagation();
    };
    const finish = () => {
      state.done = true;
      state.stop.abort();
    };
    const on = (/** @type {string} */ name, /** @type {(event: Event) => void} */ hear) =>
      addEventListener(name, (event) => event.isTrusted && hear(event), options);
    on("pointermove", (event) => (state.hovered = hits(event)));
    on("pointerdown", (event) => (state.pressed = hits(event)) || block(event));
    for (const name of ["mousedown", "pointerup", "mouseup"]) on(name, (event) => state.pressed || block(event));
    for (const name of ["click", "beforeinput"]) {
      on(name, (event) => (hits(event) || (state.pressed && own.isConnected) ? finish() : block(event)));
    }
    /* A control that the press itself removed has done its work. */
    for (const name of ["pointerdown", "mousedown", "pointerup", "mouseup"]) {
      const stays = () => own.isConnected || !state.pressed || finish();
      on(name, () => own.isConnected && addEventListener(name, stays, { once: true, signal: state.stop.signal }));
    }
    setTimeout(() => state.stop.abort(), 10000);
  };
  const changed = () => {
    for (const name of ["input", "change"]) own.dispatchEvent(new Event(name, { bubbles: true, composed: true }));
    return { done: true };
  };

  if (step === "hovered") return { done: world.guard?.hovered };
  if (step === "verdict") {
    world.guard?.stop.abort();
    return { done: world.guard?.done || (world.guard?.pressed && own?.isConnected) };
  }
  if (step === "unlabel") return world.labels?.splice(0).forEach((label) => label.remove());
  if (!this.isConnected) return { wait: "keeps being replaced" };
  if (step === "label") {
    const box = boxes().find((box) => box.bottom > 0 && box.top < innerHeight);
    if (!box) return {};
    const label = document.documentElement.appendChild(document.createElement("talaria-label"));
    label.textContent = text;
    label.style.cssText = `all:initial;position:fixed;z-index:2147483647;left:${box.left}px;top:${Math.max(0, box.top - 12)}px;
      background:#d00;color:#fff;font:bold 12px/13px sans-serif;padding:0 2px;pointer-events:none`;
    return (world.labels ??= []).push(label);
  }
  if (step !== "point" && own.matches(':disabled, [aria-disabled="true"]')) return { wait: "is disabled" };
  if (step === "files") return { done: own instanceof HTMLInputElement && own.type === "file" };
  if (step === "many") return { done: /** @type {HTMLInputElement} */ (own).multiple };

  if (step === "type") {
    if (own instanceof HTMLSelectElement) {
      const plain = (/** @type {string} */ words) => words.replace(/\s+/g, " ").trim().toLowerCase();
      const options = [...own.options].filter((option) => !option.matches(":disabled"));
      const option =
        options.find((option) => plain(option.label) === plain(text)) ?? options.find((option) => option.value === text);
      if (!option) return { wait: `has no such option; it has: ${options.map((option) => option.label).join(" | ")}` };
      option.selected = true;
      return changed();
    }
    const field = own instanceof HTMLInputElement || own instanceof HTMLTextAreaElement ? own : null;
    const unfit = ["button", "checkbox", "file", "image", "radio", "reset", "submit"];
    if (field ? unfit.includes(field.type) : !own.isContentEditable) return { error: "takes no text; click it instead" };
    if (field?.readOnly) return { wait: "is read-only; try clicking it" };
    const forms = { color: "#ff8800", date: "2030-12-31", "datetime-local": "2030-12-31T23:59", month: "2030-12", range: "5", time: "23:59", week: "2030-W52" };
    const form = Object.entries(forms).find(([type]) => type === field?.type)?.[1];
    own.focus();
    if (field && form) {
      const before = field.value;
      field.value = text;
      if (field.value.toLowerCase() === text.toLowerCase()) return changed();
      field.value = before;
      return { error: `does not take that value; write it like ${form}` };
    }
    const focused = /** @type {Document} */ (own.getRootNode()).activeElement;
    if (!own.isConnected || !(focused === own || (!field && focused?.contains(own) && focused !== document.body))) {
      return { wait: "does not take the focus" };
    }
    if (!text && !(field ? field.value : own.textContent)) return { done: true };
    if (field) field.select();
    else getSelection()?.selectAllChildren(own);
    guard();
    return {};
  }

  /** @type {Element | null} */
  let cover = null;
  for (const block of /** @type {const} */ (["nearest", "center"])) {
    const shown = own.getBoundingClientRect().width > 1 ? own : (labels[0] ?? own);
    shown.scrollIntoView({ block, inline: block, behavior: "instant" });
    const before = JSON.stringify(boxes());
    await frame();
    await frame();
    if (!this.isConnected) return { wait: "keeps being replaced" };
    if (JSON.stringify(boxes()) !== before) return { wait: "keeps moving" };
    for (const box of boxes()) {
      const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
      const [top, bottom] = [Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
      for (const part of [0.5, 0.15, 0.85]) {
        const [x, y] = [left + (right - left) * part, top + (bottom - top) * part];
        const found = under(x, y);
        cover ??= found;
        if (!isOwn(found)) continue;
        if (step === "click") guard();
        return { x, y, downloads: own.closest("a[download]") !== null };
      }
    }
  }
  const words = cover?.textContent?.trim().slice(0, 80);
  return { wait: cover ? `is covered by a <${cover.localName}> that says "${words}"` : "is not visible" };
}
