import assert from "node:assert/strict";
import { appendFile, mkdir, rename } from "node:fs/promises";
import { MARKUP, test } from "./harness.mjs";

/** @type {(level: string, text: string) => string} */
const line = (level, text) => `${new Date().toISOString()} ${level.padStart(5)} ${text}\n`;

test("lines come live, once each, across a rotation and a restart", async ({ page, open, restart, home, shot }) => {
  const log = `${home}/logs/errors.log`;
  await mkdir(`${home}/logs`, { recursive: true });
  await open("logs?name=errors&q=note");
  await page.getByText("No line matches").waitFor();
  await shot("logs-empty");
  await appendFile(log, line("WARN", "note 1"));
  await page.getByText("note 1").waitFor();
  await restart(async () => {
    await appendFile(log, line("WARN", "note 2"));
    await rename(log, `${log}.1`);
    await appendFile(log, line("ERROR", `note 3 ${MARKUP}`));
  });
  await page.getByText("note 3").waitFor();
  await appendFile(log, line("WARN", "other") + line("WARN", "note 4"));
  await page.getByText("note 4").waitFor();
  assert.deepEqual(await page.locator(".logs-line .wrap").allInnerTexts(), ["note 1", "note 2", `note 3 ${MARKUP}`, "note 4"]);
});

test("they are filtered, and lead to their session", async ({ page, open, talaria, api, home, audit, shot }) => {
  const old = Array.from({ length: 400 }, (_, at) => `2020-01-01T00:00:00Z  INFO old line ${at}\n`);
  await appendFile(`${home}/logs/agent.log`, old.join(""));
  await talaria("-z", "run echo hello");
  await appendFile(`${home}/logs/agent.log`, line("WARN", "telegram: 连接中断, trying again in 4 s") + line("ERROR", "jobs: the disk is full"));
  await open("logs");
  const lines = page.locator(".logs-line");
  await page.getByText("the disk is full").waitFor();
  assert.equal(await lines.count(), 300);
  await shot("logs");
  await page.getByRole("button", { name: "Show earlier lines" }).click();
  await page.getByText("old line 0", { exact: true }).waitFor();

  await page.getByLabel("Period").selectOption("1h");
  await page.getByText("old line 399").waitFor({ state: "detached" });
  await audit();
  await page.getByLabel("Level").selectOption("warning");
  await lines.getByRole("link").first().waitFor({ state: "detached" });
  await page.getByRole("searchbox").fill("TELEGRAM 中断");
  await page.getByText("the disk is full").waitFor({ state: "detached" });
  assert.equal(await lines.count(), 1);
  await assert.rejects(api("GET", "/logs?name=../config.yaml"), /400.*must be one of agent/);

  await page.getByRole("link", { name: "Events" }).click();
  await lines.filter({ hasText: "echo hello" }).getByRole("link").first().click();
  await page.getByRole("treeitem", { name: /terminal echo hello/ }).waitFor();
});

test("it speaks Chinese", async ({ page, open, shot }) => {
  await open("logs?name=events");
  await page.getByRole("log", { name: "日志内容" }).getByText("echo hello").first().waitFor();
  await shot("logs-zh");
}, { language: "zh" });
