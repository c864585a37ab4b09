// Calls the server. The token is kept by origin and sent as a header: a cookie would also go to every other
// port of this host.
import { queryString } from "./router.js";
import { t } from "./zh.js";

const TOKEN = "talaria.token";
/** The server writes at least every 15 seconds, so a stream that is silent for longer is dead. */
const LONGEST_SILENCE_MS = 40_000;

/** The profile that every request names. */
export let profile = new URLSearchParams(location.search).get("profile") ?? "";
/** Fires `lost`, `found` and `logged-out`. */
export const connection = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {number} status 0 if the server was not reached.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} name */
export function setProfile(name) {
  profile = name;
}

/** @param {string | null} token */
export function setToken(token) {
  if (token) localStorage.setItem(TOKEN, token);
  else localStorage.removeItem(TOKEN);
}

/** @typedef {(path: string, body?: object) => Promise<any>} Change */

export const api = {
  /** @type {(path: string, query?: import("./router.js").Query) => Promise<any>} */
  get: (path, query) => json("GET", path + queryString(query)),
  /** @type {Change} */
  post: (path, body) => json("POST", path, body),
  /** @type {Change} */
  put: (path, body) => json("PUT", path, body),
  /** @type {Change} */
  patch: (path, body) => json("PATCH", path, body),
  /** @type {Change} */
  delete: (path, body) => json("DELETE", path, body),
};

/**
 * A path whose values stay one part each.
 * @param {TemplateStringsArray} fixed
 * @param {(string | number)[]} values
 */
export function route(fixed, ...values) {
  return String.raw(fixed, ...values.map(encodeURIComponent));
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body] A `Blob` is sent as it is, and anything else as JSON.
 * @param {AbortSignal} [signal]
 */
export async function request(method, path, body, signal) {
  const headers = new Headers({ authorization: `Bearer ${localStorage.getItem(TOKEN) ?? ""}` });
  if (body && !(body instanceof Blob)) headers.set("content-type", "application/json");
  const payload = body instanceof Blob ? body : body && JSON.stringify(body);
  const address = `${profile && route`/p/${profile}`}/api${path}`;
  const response = await fetch(address, { method, headers, body: payload, signal }).catch((error) => {
    if (signal?.aborted) throw error;
  });
  // The last three are what a proxy says while the server is down.
  if (!response || [502, 503, 504].includes(response.status)) return lose();
  connection.dispatchEvent(new Event(response.status === 401 ? "logged-out" : "found"));
  if (response.ok) return response;
  const { status } = response;
  const refusal = await response.json().catch(() => null);
  throw new ApiError(status, refusal?.error?.message ?? t("The server answered {status}.", { status }));
}

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
async function json(method, path, body) {
  return (await request(method, path, body)).json().catch(lose);
}

/** @returns {never} */
function lose() {
  connection.dispatchEvent(new Event("lost"));
  throw new ApiError(0, t("Talaria cannot be reached. Is `talaria dashboard` running?"));
}

/**
 * Does `work` after each pause of `ms`, while the tab is seen. An outage is left to the frame's banner.
 * @param {AbortSignal} signal
 * @param {number} ms
 * @param {() => unknown} work
 */
export async function poll(signal, ms, work) {
  while (await pause(signal, ms)) {
    if (!(await whenSeen(signal))) return;
    try {
      await work();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
  }
}

/**
 * Follows server-sent events until `signal` aborts, and connects again whenever they stop. It rejects if the server
 * refuses. A hidden tab lets go, as a browser allows only six connections to a server.
 * @param {AbortSignal} signal
 * @param {() => string} path Asked for at each connection, so that it can say where to resume.
 * @param {(message: any) => void} onMessage
 */
export async function stream(signal, path, onMessage) {
  for (let delay = 250; await whenSeen(signal); delay = Math.min(delay * 2, 3000)) {
    const attempt = new AbortController();
    const stop = () => attempt.abort();
    signal.addEventListener("abort", stop, { signal: attempt.signal });
    document.addEventListener("visibilitychange", stop, { signal: attempt.signal });
    try {
      for await (const line of lines(path(), attempt)) {
        delay = 125;
        if (line.startsWith("data: ") && !signal.aborted) onMessage(JSON.parse(line.slice(6)));
      }
    } finally {
      stop();
    }
    await pause(signal, delay);
  }
}

/**
 * Ends when the connection does, however that happens.
 * @param {string} path
 * @param {AbortController} attempt
 */
async function* lines(path, attempt) {
  const watch = () => window.setTimeout(() => attempt.abort(), LONGEST_SILENCE_MS);
  let watchdog = watch();
  try {
    const response = await request("GET", path, undefined, attempt.signal);
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk; (chunk = (await reader?.read())?.value) !== undefined; ) {
      clearTimeout(watchdog);
      watchdog = watch();
      const whole = (rest + chunk).split("\n");
      rest = whole.pop() ?? "";
      yield* whole;
    }
  } catch (error) {
    if (error instanceof ApiError && error.status) throw error;
  } finally {
    clearTimeout(watchdog);
  }
}

/**
 * @param {AbortSignal} signal
 * @param {number} ms
 * @returns {Promise<boolean>} Whether to go on.
 */
export function pause(signal, ms) {
  return new Promise((resolve) => setTimeout(() => resolve(!signal.aborted), ms));
}

/** @param {AbortSignal} signal */
async function whenSeen(signal) {
  while (document.hidden && !signal.aborted) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
  return !signal.aborted;
}
