// One streamed turn. Node's client sends no Origin, so the server's CORS can stay closed.

import * as http from "node:http";
import * as https from "node:https";

export interface Settings {
  address: string;
  key: string;
}

export interface Listener {
  text(piece: string): void;
  tool(label: string): void;
}

interface Chunk {
  choices?: { delta?: { content?: string }; finish_reason?: string | null }[];
  error?: { message?: string };
  tool?: string;
  label?: string;
  status?: string;
}

const MAX_REPLY_CHARACTERS = 100_000_000;

/** Resolves with whether the answer is whole. An error's message is the cause and the cure. */
export async function ask(
  settings: Settings,
  session: string,
  content: string,
  listener: Listener,
  signal: AbortSignal,
): Promise<boolean> {
  const response = await post(settings, session, content, signal);
  if (!response.headers["content-type"]?.startsWith("text/event-stream")) {
    let body = "";
    for await (const line of lines(response)) body += line;
    const hint = response.statusCode === 401 ? "Check the key" : "Check the address";
    const message = parse(body).error?.message;
    const cure = message && response.statusCode !== 401 ? "" : ` ${hint} in the plugin's settings.`;
    throw new Error(`HTTP ${response.statusCode}: ${message ?? "this is not Talaria's answer"}.${cure}`);
  }
  let isWhole = true;
  for await (const line of lines(response)) {
    const data = line.startsWith("data:") ? line.slice(5).trim() : "";
    if (data === "[DONE]") return isWhole;
    const { choices, error, tool, label, status } = parse(data);
    if (error) throw new Error(error.message);
    if (status === "running") listener.tool(`${tool} ${label ?? ""}`);
    const choice = choices?.[0];
    if (choice?.delta?.content) listener.text(choice.delta.content);
    if (choice?.finish_reason === "length") isWhole = false;
  }
  throw new Error("The reply broke off. See whether the gateway still runs, then send it again.");
}

function post({ address, key }: Settings, session: string, content: string, signal: AbortSignal) {
  const url = endpoint(address);
  if (!/^[!-~]+$/.test(key.trim())) {
    throw new Error("Put a key in the plugin's settings. `talaria keys add obsidian` makes one.");
  }
  const headers = {
    Authorization: `Bearer ${key.trim()}`,
    "Content-Type": "application/json",
    "X-Hermes-Session-Id": session,
  };
  return new Promise<http.IncomingMessage>((resolve, reject) => {
    const request = (url.protocol === "https:" ? https : http).request(url, { method: "POST", headers }, resolve);
    // Node refuses the browser's kind of signal as an option.
    signal.addEventListener("abort", () => request.destroy());
    request.on("error", ({ code, message }: NodeJS.ErrnoException) => {
      const cure = "Start it with `talaria gateway run`, or check the address in the plugin's settings.";
      reject(new Error(`Cannot reach Talaria at ${url.origin} (${code ?? message}). ${cure}`));
    });
    request.end(JSON.stringify({ model: "hermes-agent", stream: true, messages: [{ role: "user", content }] }));
  });
}

function endpoint(address: string): URL {
  const base = address.normalize("NFKC").trim().replace(/(\/v1)?\/*$/, "");
  const whole = `${base.includes("://") ? "" : "http://"}${base}/v1/chat/completions`;
  if (!base || !/^https?:/i.test(whole) || !URL.canParse(whole)) {
    throw new Error("The address in the plugin's settings must look like http://127.0.0.1:8642.");
  }
  return new URL(whole);
}

/** They simply end if the connection breaks. */
async function* lines(response: http.IncomingMessage): AsyncGenerator<string> {
  let rest = "";
  let length = 0;
  try {
    for await (const piece of response.setEncoding("utf8") as AsyncIterable<string>) {
      if ((length += piece.length) > MAX_REPLY_CHARACTERS) return;
      const [first = "", ...others] = piece.split("\n");
      rest += first;
      for (const next of others) {
        yield rest;
        rest = next;
      }
    }
  } catch {
    return;
  }
  yield rest;
}

function parse(text: string): Chunk {
  try {
    return (JSON.parse(text) as Chunk | null) ?? {};
  } catch {
    return {};
  }
}
