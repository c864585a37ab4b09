// Addresses: `#/PAGE/MORE?QUERY`.

/**
 * @typedef {object} View What a page is given.
 * @property {HTMLElement} root
 * @property {string[]} path What follows the page's name, decoded.
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborts when the page is left.
 */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

export function current() {
  const [, place = "", search = ""] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [page = "", ...path] = place.split("/").filter(Boolean).map(decoded);
  return { page, path, query: new URLSearchParams(search) };
}

/** @param {(string | number | Query)[]} parts The page and its path, and last perhaps a query. */
export function href(...parts) {
  const path = parts.flatMap((part) => (typeof part === "object" ? [] : [encodeURIComponent(part)]));
  return `#/${path.join("/")}${queryString(parts.find((part) => typeof part === "object"))}`;
}

/** @param {string} address */
export function go(address) {
  if (location.hash === address) window.dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/**
 * Notes a filter in the address, and draws nothing again.
 * @param {Query} changes An empty value takes its name away.
 */
export function setQuery(changes) {
  const { page, path, query } = current();
  history.replaceState(null, "", href(page, ...path, { ...Object.fromEntries(query), ...changes }));
}

/** @param {Query} [query] */
export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
