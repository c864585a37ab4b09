import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { append, read, write } from "./files.mjs";
import { MARKUP, test } from "./harness.mjs";

/** @typedef {import("./harness.mjs").Page} Page */

/** The one that the model `locked` takes. */
const KEY = "right-key-0123456789";
/** @type {(page: Page, name: string) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name, exact: true }).last().click();
/** @type {(page: Page, label: string) => import("playwright-core").Locator} */
const control = (page, label) => page.getByRole("dialog").getByLabel(label, { exact: true }).filter({ visible: true });
/** @type {(page: Page, words: string) => Promise<void>} */
const refused = (page, words) => page.getByRole("dialog").getByRole("alert").getByText(words).waitFor();
/** @type {(page: Page, name?: string) => Promise<void>} */
async function save(page, name = "Save") {
  await press(page, name);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

test("empty sections say what would fill them", async ({ page, open, shot }) => {
  const sections = { models: "An outage", channels: "Every chat has", mcp: "No servers yet", plugins: "No plugins yet", pairing: "Nobody is paired" };
  for (const [section, words] of Object.entries(sections)) {
    await open(`settings/${section}`);
    await page.getByText(words).waitFor();
    await shot(`settings-${section}-empty`);
  }
});

test("a model is tried before it is saved, and its key goes to .env", async ({ page, open, talaria, audit, shot, home }) => {
  const file = `${home}/config.yaml`;
  write(file, `# my setup\n${read(file).replace("default: scripted", "default: scripted # the usual one")}`);
  const before = read(file);
  await open("settings");
  await press(page, "Choose a model");
  await press(page, "List its models");
  await page.getByText("2 models are on offer").waitFor();
  await control(page, "Model").fill("locked");
  await control(page, "API key").fill("wrong-key-9876543210");
  await press(page, "Try and save");
  await refused(page, "401");
  assert.doesNotMatch(await page.locator("body").innerText(), /wrong-key/);
  assert.deepEqual([read(file), read(`${home}/.env`)], [before, ""]);
  await audit();
  await shot("settings-model-refused");

  await control(page, "API key").fill(KEY);
  await save(page, "Try and save");
  await page.getByText("The gateway will use it when it starts").waitFor();
  assert.match(read(file), /^# my setup\n[^]*default: locked # the usual one/);
  assert.ok(!read(file).includes(KEY));
  assert.equal(await talaria("-z", "hello"), "re: hello\n");
});

test("a limit is checked, and an edit made meanwhile is never lost", async ({ page, open, talaria, home }) => {
  const file = `${home}/config.yaml`;
  await open("settings");
  await press(page, "Edit Limits");
  const before = read(file);
  await control(page, "US dollars a day").fill("-3");
  await press(page, "Save");
  await refused(page, "must be above 0");
  assert.equal(read(file), before);

  await control(page, "US dollars a day").fill("5");
  append(file, "timezone: Asia/Taipei # by hand\n");
  await save(page);
  assert.ok(read(file).startsWith(`${before}timezone: Asia/Taipei # by hand\n`));
  assert.equal(JSON.parse(await talaria("config", "get", "budget.usd_per_day")), 5);

  await press(page, "Edit Limits");
  await control(page, "US dollars a day").fill("7");
  await talaria("config", "set", "budget.usd_per_day", "9");
  await press(page, "Save");
  await refused(page, "changed elsewhere");
  assert.equal(JSON.parse(await talaria("config", "get", "budget.usd_per_day")), 9);
});

test("a fallback is added and removed, and its key never reaches another server", async ({ page, open, talaria, audit, shot, home }) => {
  const address = (await talaria("config", "get", "model.base_url")).trim();
  const fallbacks = async () => JSON.parse(await talaria("config", "get", "fallback_providers", "--json"));
  await open("settings");
  for (const name of ["first", "second"]) {
    await press(page, "Add a fallback");
    await control(page, "Model").fill(name);
    await control(page, "Address").fill(address);
    await control(page, "API key").fill(`key-of-the-${name}-1`);
    await save(page);
  }
  assert.match(read(`${home}/.env`), /FALLBACK_API_KEY=key-of-the-first-1\nFALLBACK_API_KEY_2=key-of-the-second-1\n/);
  assert.equal(statSync(`${home}/.env`).mode & 0o777, 0o600);
  await audit();
  await shot("settings-models");

  await press(page, "Remove Fallback 1");
  await save(page, "Remove");
  await page.getByText("Fallback 2").waitFor({ state: "detached" });
  assert.deepEqual((await fallbacks()).map((/** @type {any} */ it) => [it.default, it.api_key]), [["second", "${FALLBACK_API_KEY_2}"]]);
  await press(page, "Edit Fallback 1");
  await control(page, "Address").fill(address.replace("127.0.0.1", "localhost"));
  await save(page);
  await page.getByText("for the old one: api_key").waitFor();
  assert.equal((await fallbacks())[0].api_key, null);
});

test("a platform and a channel are set up, with the comments in a list kept", async ({ page, open, talaria, audit, shot, home }) => {
  const file = `${home}/config.yaml`;
  append(file, "telegram:\n  token: 111:written-out-in-the-file\n  allow_from:\n    - 1001 # Ada\n    - 1002 # Bo\n");
  await open("settings/channels");
  await press(page, "Edit Telegram");
  await page.getByText("Stored in config.yaml").waitFor();
  await control(page, "Bot token").fill("222:the-new-token-of-the-bot");
  await control(page, "Who may write").fill("1001\n1003");
  await control(page, "Home chat").fill("not a chat");
  await audit();
  await shot("settings-platform");
  await press(page, "Save");
  await refused(page, "not a chat");
  assert.doesNotMatch(read(`${home}/.env`), /TELEGRAM/);
  await control(page, "Home chat").fill("1001");
  await save(page);
  assert.match(read(file), /- 1001 # Ada\n +- "?1003"?\n/);
  assert.doesNotMatch(read(file), /written-out|the-new-token|1002/);
  assert.match(read(`${home}/.env`), /TELEGRAM_BOT_TOKEN=222:the-new-token-of-the-bot/);

  await press(page, "Set up Slack");
  await control(page, "App token").fill("xapp-only-half-of-it");
  await press(page, "Save");
  await refused(page, "SLACK_BOT_TOKEN");
  await press(page, "Cancel");

  await press(page, "Add a channel");
  await control(page, "Name").fill("家庭");
  await control(page, "Chats").fill("pigeon:12");
  await control(page, "Prompt").fill(`Be kind: "always" # really\n${MARKUP}`);
  await press(page, "Save");
  await refused(page, "is not a chat");
  await control(page, "Chats").fill("telegram:-1002");
  await save(page);
  assert.equal(await talaria("config", "get", "channels.家庭.prompt"), `Be kind: "always" # really\n${MARKUP}\n`);
  await audit();
  await shot("settings-channels");
});

test("an MCP server is tried before it is saved", async ({ page, open, talaria, audit, shot, home, workspace }) => {
  const { node, servers } = JSON.parse(read(`${workspace}/programs.json`));
  await open("settings/mcp");
  await press(page, "Add a server");
  await control(page, "Name").fill("everything");
  await control(page, "Program").fill(`${workspace}/missing`);
  await press(page, "Save");
  await page.getByLabel("Save without trying it").waitFor();
  assert.doesNotMatch(read(`${home}/config.yaml`), /mcp_servers/);

  await control(page, "Program").fill(node);
  await control(page, "Arguments").fill(`${servers}/server-everything/dist/index.js\nstdio`);
  await page.getByRole("group", { name: "Variables" }).getByRole("button", { name: "Add" }).click();
  await page.getByRole("group", { name: "Variables" }).getByLabel("Name").fill("SHOP");
  await control(page, "Value").fill("shop-password-42");
  await audit();
  await shot("settings-mcp-form");
  await save(page);
  assert.equal(await talaria("config", "get", "mcp_servers.everything.env.SHOP"), "${MCP_EVERYTHING_SHOP_SECRET}\n");
  await shot("settings-mcp");
  await press(page, "Test everything");
  await page.getByRole("dialog").getByText("echo", { exact: true }).waitFor();
  await shot("settings-mcp-tools");
  await press(page, "Close");
  await press(page, "Remove everything");
  await save(page, "Remove");
  await page.getByText("No servers yet").waitFor();
});

test("no secret is ever sent to a page, and a hidden one survives an edit beside it", async ({ page, open, api, home }) => {
  const file = `${home}/config.yaml`;
  const [before, variables] = [read(file), read(`${home}/.env`)];
  append(`${home}/.env`, "DISCORD_PROXY=socks5://me:hush1@localhost\nPLAIN=hush2\n");
  write(file, `model: {provider: custom, default: m, base_url: "http://me:hush3@localhost/v1?key=hush4", api_key: hush5}
providers:
  mine: {base_url: "http://localhost/v1", api_key: "\${NONE:-hush6}", key_env: hush7-key, extra_headers: {X-Pass: hush8}}
fallback_model: {provider: mine, model: "\${PLAIN}", apiKey: hush9}
platforms:
  email: {extra: {password: hush10}}
  webhook: {extra: {secret: hush11}}
mcp_servers:
  far: {enabled: false, url: "http://localhost/hush12hush12hush12hush12/mcp", headers: {X-Any: hush13}}
  near:
    enabled: false
    command: serve
    env: {MODE: hush14}
    args: [--token, hush15, --api-key=hush16, "postgres://me:hush17@localhost/db", "Authorization: Bearer hush18"]
`);
  for (const section of ["models", "channels", "mcp"]) assert.doesNotMatch(JSON.stringify(await api("GET", `/settings/${section}`)), /hush/);

  await open("settings/mcp");
  await press(page, "Edit near");
  const shown = await control(page, "Arguments").inputValue();
  await control(page, "Arguments").fill(shown.replace("--token\n", ""));
  await press(page, "Save");
  await refused(page, "hidden");
  await control(page, "Arguments").fill(`--verbose\n${shown}`);
  await save(page);
  assert.match(read(file), /--verbose"?, "?--token"?, hush15, "?--api-key=hush16.*hush17.*hush18/);
  write(file, before);
  write(`${home}/.env`, variables);
});

test("a plugin is enabled only after a warning, and narrowed", async ({ page, open, talaria, audit, shot, home, workspace }) => {
  append(`${home}/config.yaml`, `plugins:\n  python: ${JSON.parse(read(`${workspace}/programs.json`)).python}\n`);
  write(`${home}/plugins/kit/plugin.yaml`, `name: kit\nversion: "1.0"\ndescription: '${MARKUP}'\n`);
  write(`${home}/plugins/kit/__init__.py`, 'def register(ctx):\n    ctx.register_tool(name="wave", toolset="kit", schema={}, handler=lambda args, **_: "hi")\n');
  const status = async () => JSON.parse(await talaria("plugins", "list", "--json")).find((/** @type {any} */ it) => it.name === "kit").status;
  await open("settings/plugins");
  await press(page, "Enable kit");
  await page.getByText("outside the sandbox").waitFor();
  await save(page, "Enable");
  await page.getByText("wave").waitFor();
  await press(page, "Rights kit");
  await control(page, "Grants").fill("host:");
  await press(page, "Save");
  await refused(page, "host");
  await control(page, "Grants").fill("tool:read_file");
  await save(page);
  assert.equal(await status(), "narrowed");
  await audit();
  await shot("settings-plugins");
  await press(page, "Disable kit");
  await page.getByRole("button", { name: "Enable kit" }).waitFor();
  assert.equal(await status(), "not enabled");
});

test("a person is let in by their code, and unpaired", async ({ page, open, talaria, api, audit, shot, home }) => {
  const hash = createHash("sha256").update("\0ABCD2345").digest("hex");
  const entry = { hash, salt: "00", user_id: "77", user_name: `小明 ${MARKUP}`, created_at: Date.now() / 1000 };
  write(`${home}/platforms/pairing/telegram-pending.json`, JSON.stringify({ one: entry, two: { ...entry, hash: "", user_id: "78", user_name: "小红" } }));
  await open("settings/pairing");
  await page.getByRole("button", { name: "输入配对码 小明" }).click();
  await control(page, "配对码").fill("WRONG234");
  await press(page, "批准");
  await refused(page, "no such code");
  await control(page, "配对码").fill("abcd-2345");
  await save(page, "批准");
  assert.match(await talaria("pairing", "list"), /77 .*guest/);
  await audit();
  await shot("settings-pairing-zh");
  await page.getByRole("button", { name: "取消配对 小明" }).click();
  await save(page, "取消配对");
  await page.getByText("还没有人配对").waitFor();
  await assert.rejects(api("POST", "/settings/pairing", { action: "revoke", platform: "../x", user: "77" }), /no such platform/);
}, { language: "zh" });
