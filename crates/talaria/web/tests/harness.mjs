// Runs a file's tests against one `talaria dashboard` and one Chromium. `play` in tests/talaria/dashboard/mod.rs makes
// the home and the scripted model, and says in TALARIA_WORLD how to run the program.
//
// With SHOTS set to a folder, `shot` saves pictures there. ONLY picks the tests whose names hold its words.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { after, before, test as register } from "node:test";
import { promisify } from "node:util";

/** HTML to plant in names and texts. A test fails if any of it becomes an element. */
export const MARKUP = '<img src=x data-planted onerror="alert(1)"><b data-planted>bold</b>';

const DEADLINE_MS = 90_000;
const [DESKTOP, PHONE] = [{ width: 1280, height: 800 }, { width: 390, height: 780 }];
/** No name but the loopback's resolves, so the browser reaches nothing else. */
const QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"];

/** @type {{ program: string, env: Record<string, string>, home: string, workspace: string, packages: string, chromium: string }} */
const world = JSON.parse(process.env.TALARIA_WORLD ?? "");
const require = createRequire(`${world.packages}/`);
/** @type {typeof import("playwright-core")} */
const { chromium } = require("playwright-core");
/** @type {typeof import("axe-core")} */
const axe = require("axe-core");
const place = { cwd: world.workspace, env: world.env };

/** @typedef {import("playwright-core").Page} Page */

/** @type {import("playwright-core").Browser} */
let browser;
/** @type {import("node:child_process").ChildProcess | undefined} */
let server;
let [origin, token] = ["", ""];
/** @type {import("node:child_process").ChildProcess[]} */
const launched = [];

before(async () => {
  const link = await start("0");
  origin = link.origin;
  token = (await api("POST", "/login", { code: link.hash.replace("#login=", "") })).token;
  browser = await chromium.launch({ executablePath: world.chromium, args: QUIET });
});
after(async () => {
  await Promise.all([browser?.close(), kill()]);
  for (const child of launched) child.kill("SIGKILL");
});

/**
 * @param {string} name
 * @param {(given: ReturnType<typeof equip>) => Promise<unknown>} story
 * @param {{ language?: "en" | "zh", loggedIn?: boolean, phone?: boolean }} [options]
 */
export function test(name, story, { language = "en", loggedIn = true, phone = false } = {}) {
  if (!name.includes(process.env.ONLY ?? "")) return;
  void register(name, { timeout: 5 * DEADLINE_MS }, async () => {
    const localStorage = loggedIn ? [{ name: "talaria.token", value: token }] : [];
    const context = await browser.newContext({
      locale: language === "zh" ? "zh-CN" : "en-US",
      viewport: phone ? PHONE : DESKTOP,
      reducedMotion: "reduce",
      storageState: { cookies: [], origins: [{ origin, localStorage }] },
    });
    context.setDefaultTimeout(Number(process.env.DEADLINE_MS ?? DEADLINE_MS));
    const page = await context.newPage();
    const faults = await watch(page);
    try {
      await story(equip(page));
    } catch (error) {
      console.error(`the page:\n${await page.locator("body").innerText()}\nits faults:`, faults);
      throw error;
    } finally {
      await context.close();
    }
    assert.deepEqual(faults, []);
  });
}

/** @param {Page} page */
function equip(page) {
  return {
    page,
    origin,
    home: world.home,
    workspace: world.workspace,
    api,
    talaria,
    launch,
    /** Shows a page afresh. @param {string} address As in `jobs/ID?tab=runs`. */
    open: async (address) => {
      if (!page.url().startsWith(`${origin}/#`)) return void (await page.goto(`${origin}/#/${address}`));
      await page.evaluate((hash) => history.replaceState(null, "", hash), `#/${address}`);
      await page.reload();
    },
    /** Kills the server, and starts it again at the same address. @param {() => Promise<unknown>} [meanwhile] */
    restart: async (meanwhile) => {
      await kill();
      try {
        await meanwhile?.();
      } finally {
        await start(new URL(origin).port);
      }
    },
    audit: () => audit(page),
    /** @param {string} name */
    shot: (name) => shot(page, name),
  };
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
async function api(method, path, body) {
  const headers = { authorization: `Bearer ${token}`, connection: "close" };
  const response = await fetch(`${origin}/api${path}`, { method, headers, body: body && JSON.stringify(body) });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
  return JSON.parse(text);
}

/** Runs the program to its end, and gives what it printed. @param {string[]} words */
async function talaria(...words) {
  const running = promisify(execFile)(world.program, words, place);
  running.child.stdin?.end();
  return (await running).stdout;
}

/** Starts the program, which ends with the tests at the latest. @param {string[]} words */
function launch(...words) {
  const child = spawn(world.program, words, { ...place, stdio: ["ignore", "pipe", "inherit"] });
  launched.push(child);
  const end = () => child.kill("SIGKILL");
  process.once("exit", end);
  child.once("exit", () => process.off("exit", end));
  return child;
}

/** @param {string} port */
async function start(port) {
  const child = (server = launch("dashboard", "--no-open", "--port", port));
  for await (const line of createInterface(child.stdout)) return new URL(line);
  throw new Error("the dashboard printed no link");
}

async function kill() {
  if (server?.kill("SIGKILL")) await once(server, "exit");
}

/** Gathers what must never happen on any page. @param {Page} page */
async function watch(page) {
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  // Breaches of the content policy come this way too. A refused request is the page's to show.
  page.on("console", (line) => {
    if (line.type() === "error" && !line.text().startsWith("Failed to load resource")) faults.push(line.text());
  });
  page.on("request", (request) => {
    const isOwn = (/** @type {string} */ address) => new URL(address).origin === origin;
    const isHarmless = isOwn(request.url()) || request.url().startsWith("data:") || request.isNavigationRequest();
    if (isOwn(page.url()) && !isHarmless) faults.push(`fetched ${request.url()}`);
  });
  await page.addInitScript(() => {
    const look = () => document.querySelector("[data-planted]") && console.error("planted markup became an element");
    new MutationObserver(look).observe(document, { childList: true, subtree: true });
  });
  return faults;
}

/** @param {Page} page */
async function audit(page) {
  await page.evaluate(`window.axe || void (function () { ${axe.source} }).call(window)`);
  /** @type {[Scheme, object][]} */
  const passes = [["dark", { runOnly: ["color-contrast"] }], ["light", {}]];
  for (const [scheme, options] of passes) {
    await setScheme(page, scheme);
    /** @type {import("axe-core").Result[]} */
    const found = await page.evaluate(`axe.run(${JSON.stringify({ ...options, preload: false, resultTypes: ["violations"] })}).then((it) => it.violations)`);
    const serious = found.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(serious.flatMap(({ id, nodes }) => nodes.map((node) => `${scheme} ${id}: ${node.html} ${node.failureSummary}`)), []);
  }
}

/**
 * @param {Page} page
 * @param {string} name
 */
async function shot(page, name) {
  if (!process.env.SHOTS) return;
  const own = page.viewportSize() ?? DESKTOP;
  /** @type {[string, typeof DESKTOP, Scheme][]} */
  const looks = [["-phone", PHONE, "dark"], ["", DESKTOP, "light"]];
  for (const [ending, { width, height }, scheme] of looks) {
    await page.setViewportSize({ width, height });
    await setScheme(page, scheme);
    // The page scrolls within the frame, so only a taller window shows all of it.
    const hidden = await page.evaluate(() => [...document.querySelectorAll("main")].map((it) => it.scrollHeight - it.clientHeight)[0]);
    await page.setViewportSize({ width, height: Math.min(height + (hidden ?? 0), 2000) });
    await page.screenshot({ path: `${process.env.SHOTS}/${name}${ending}.png` });
  }
  await page.setViewportSize(own);
}

/** @typedef {"light" | "dark"} Scheme */

/**
 * @param {Page} page
 * @param {Scheme} colorScheme
 */
async function setScheme(page, colorScheme) {
  await page.emulateMedia({ colorScheme });
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}
