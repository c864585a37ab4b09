import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { test } from "./harness.mjs";

/**
 * With any headers, which `fetch` does not allow.
 * @param {string} origin
 * @param {string} line As in `GET /`.
 * @param {Record<string, string>} [headers]
 * @returns {Promise<import("node:http").IncomingMessage>}
 */
async function send(origin, line, headers = {}, body = "") {
  const [method, path] = line.split(" ");
  const [response] = await once(request(origin, { method, path, headers, agent: false }).end(body), "response");
  return response.resume();
}

/** @param {import("playwright-core").Page} page */
async function bearerOf(page) {
  return { authorization: `Bearer ${await page.evaluate(() => localStorage.getItem("talaria.token"))}` };
}

test("a link logs in once, and logging out ends that", async ({ page, origin, talaria, audit, shot }) => {
  await page.goto(origin);
  await page.getByRole("heading", { name: "Log in to Talaria" }).waitFor();
  await audit();
  await shot("login");
  const link = (await talaria("dashboard", "--no-open", "--port", new URL(origin).port)).trim();
  await page.goto(link);
  await page.getByRole("navigation", { name: "Pages" }).waitFor();
  assert.doesNotMatch(page.url(), /login/);
  assert.deepEqual(await page.context().cookies(), []);
  const bearer = await bearerOf(page);
  assert.equal((await send(origin, "GET /api/sessions", bearer)).statusCode, 200);
  await page.getByRole("button", { name: "Log out" }).click();
  await page.getByRole("heading", { name: "Log in to Talaria" }).waitFor();
  assert.equal((await send(origin, "GET /api/sessions", bearer)).statusCode, 401);
  await page.goto(link);
  await page.getByText("That link has been used").waitFor();
}, { loggedIn: false });

test("nothing is given without a login, to another name or to another origin", async ({ page, open, origin }) => {
  await open("nowhere");
  await page.getByText("There is no such page").waitFor();
  const bearer = await bearerOf(page);
  /** @type {[number, string, Record<string, string>?, string?][]} */
  const cases = [
    [401, "GET /api/sessions"],
    [401, "GET /api/sessions", { "x-forwarded-for": "127.0.0.1" }],
    [401, "GET /p/default/api/chat/any/feed"],
    [401, "POST /api/chat/any/messages", { authorization: "Bearer wrong" }],
    [401, "GET /p/missing/api/unknown"],
    [401, "POST /api/login", {}, '{"code":""}'],
    [413, "POST /api/login", {}, " ".repeat(5000)],
    [403, "GET /", { host: "elsewhere.example" }],
    [403, "GET /api/sessions", { ...bearer, host: "elsewhere.example" }],
    [403, "POST /api/logout", { ...bearer, origin: "http://127.0.0.1:1" }],
    [403, "POST /api/logout", { ...bearer, origin: "null" }],
    [403, "GET /api/sessions", { ...bearer, "sec-fetch-site": "same-site" }],
    [404, "GET /../app/main.js"],
    [404, "GET /p/missing/api/sessions", bearer],
    [404, "POST /api/chat/..%2F..%2Fskills/files?name=a", bearer],
    [400, "GET /api/sessions?offset=-1", bearer],
    [400, "POST /api/markdown", bearer, "[".repeat(1000)],
    [200, "GET /api/sessions?offset=4294967295&q=%22%28", bearer],
  ];
  for (const [status, line, headers, body] of cases) {
    assert.equal((await send(origin, line, headers, body)).statusCode, status, `${line} ${Object.keys(headers ?? {})}`);
  }
  assert.match(String((await send(origin, "GET /")).headers["content-security-policy"]), /default-src 'none'; script-src 'self';/);
});

test("a page on another port of this host gets nothing, and changes nothing", async ({ page, origin, talaria }) => {
  await page.goto((await talaria("dashboard", "--no-open", "--port", new URL(origin).port)).trim());
  await page.getByRole("navigation", { name: "Pages" }).waitFor();
  /** @type {unknown[]} */
  const credentials = [];
  const neighbour = createServer(({ headers }, response) => {
    credentials.push(headers.cookie ?? headers.authorization);
    response.setHeader("content-type", "text/html").end("<p>next door</p>");
  });
  await once(neighbour.listen(0, "127.0.0.1").unref(), "listening");
  const other = await page.context().newPage();
  await other.goto(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (neighbour.address()).port}/`);
  const outcome = await other.evaluate(async (origin) => {
    await fetch(`${origin}/api/logout`, { method: "POST", mode: "no-cors", credentials: "include" }).catch(() => {});
    return fetch(`${origin}/api/sessions`, { credentials: "include" }).then(() => "read", () => "refused");
  }, origin);
  assert.deepEqual([outcome, credentials.filter(Boolean)], ["refused", []]);
  assert.equal((await send(origin, "GET /api/me", await bearerOf(page))).statusCode, 200);
}, { loggedIn: false });

test("each request names its profile, whose secrets are masked", async ({ page, origin, home, talaria }) => {
  await talaria("profile", "create", "work");
  appendFileSync(`${home}/profiles/work/.env`, "\nSHOP_API_KEY=shop_0123456789_abcdef\n");
  /** @type {string[]} */
  const paths = [];
  page.on("request", (request) => request.resourceType() === "fetch" && paths.push(new URL(request.url()).pathname));
  await page.goto(`${origin}/?profile=work#/chat`);
  await page.getByText("No sessions yet.").waitFor();
  assert.deepEqual(paths.filter((path) => !path.startsWith("/p/work/api/")), []);
  const body = JSON.stringify({ text: "key shop_0123456789_abcdef" });
  const parsed = await fetch(`${origin}/p/work/api/markdown`, { method: "POST", headers: await bearerOf(page), body });
  assert.match(await parsed.text(), /key «secret:SHOP_API_KEY»/);
});

test("any Markdown gives known tags and safe links", async ({ api }) => {
  const pieces = ["[a](", "![a](", "javascript:x", "data:,x", "https://a.invalid", "http", ")", "<", ">", "<a href=", "`", "```", "*", "|", "-|-", "\n", "\n\n", "- ", "> ", "中", "&#106;", " "];
  const tags = "p h2 h3 h4 h5 h6 blockquote pre ol ul li table thead tr th td em strong del a img span code br hr task".split(" ");
  let seed = 12;
  const pick = () => pieces[(seed = (seed * 48271) % 2147483647) % pieces.length];
  /** @param {import("../app/lib/text.js").Branch} node */
  const check = (node) => {
    if (typeof node === "string") return;
    assert.ok(tags.includes(node.tag), node.tag);
    assert.match(node.href ?? "https:", /^(https?|mailto):/);
    node.children?.forEach(check);
  };
  for (let round = 0; round < 100; round++) {
    (await api("POST", "/markdown", { text: Array.from({ length: 150 }, pick).join("") })).tree.forEach(check);
  }
});

test("the frame works by keyboard and on a phone, and keeps theme and language", async ({ page, open, audit }) => {
  await open("nowhere");
  await page.getByRole("button", { name: "Menu" }).press("Enter");
  await audit();
  await page.getByRole("button", { name: "Theme: Follow the system" }).press("Enter");
  await page.getByRole("button", { name: "Theme: Light" }).press("Enter");
  await page.getByRole("button", { name: "中文" }).press("Enter");
  await page.getByText("没有这个页面").waitFor();
  assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
  await page.getByRole("button", { name: "菜单" }).press("Enter");
  await page.getByRole("link", { name: "对话" }).press("Enter");
  await page.getByRole("heading", { name: "新对话" }).waitFor();
  await page.getByRole("navigation", { name: "页面" }).waitFor({ state: "hidden" });
}, { phone: true });
