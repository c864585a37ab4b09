/* Runs before a page's own scripts, and tells how long the page has been still. It can only make a wait shorter or longer. */
(() => {
  const key = Symbol.for("talaria.still");
  if (key in window) return;
  /* A timer is waited for if it is short, and not one of an endless chain. */
  const LONGEST_MS = 1500;
  const DEEPEST = 3;
  const now = performance.now.bind(performance);
  const pending = new Set();
  let stirred = now();
  let fired = { at: -Infinity, depth: 0 };
  const stir = () => {
    stirred = now();
  };

  new MutationObserver(stir).observe(document, { childList: true, characterData: true, subtree: true });
  addEventListener("scroll", stir, { capture: true, passive: true });

  window.setTimeout = new Proxy(window.setTimeout, {
    apply(original, self, [callback, delay, ...rest]) {
      /* What follows an `await` runs just after the callback, not within it. */
      const depth = now() - fired.at < 3 ? fired.depth + 1 : 1;
      if (typeof callback !== "function" || delay > LONGEST_MS) {
        return Reflect.apply(original, self, [callback, delay, ...rest]);
      }
      const watched = (/** @type {unknown[]} */ ...values) => {
        if (pending.delete(id)) stir();
        fired = { at: Infinity, depth };
        try {
          return callback.apply(window, values);
        } finally {
          fired = { at: now(), depth };
        }
      };
      const id = Reflect.apply(original, self, [watched, delay, ...rest]);
      if (depth <= DEEPEST) pending.add(id);
      return id;
    },
  });
  for (const name of /** @type {const} */ (["clearTimeout", "clearInterval"])) {
    window[name] = new Proxy(window[name], {
      apply(original, self, values) {
        pending.delete(values[0]);
        return Reflect.apply(original, self, values);
      },
    });
  }

  const isBusy = () => pending.size > 0 || document.querySelector('[aria-busy="true"]') !== null;
  Object.defineProperty(window, key, { value: () => (isBusy() ? 0 : now() - stirred) });
})();
