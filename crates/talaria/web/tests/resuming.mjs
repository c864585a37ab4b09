import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { chatOn } from "./chatting.mjs";
import { test } from "./harness.mjs";

test("a turn goes on after the server was killed, and shows once", async ({ page, open, restart, shot }) => {
  const { say, answered, said, replies } = chatOn(page);
  await open("chat");
  await say("one");
  await answered("re: one");
  await say("stall halfway");
  await page.locator(".chat-draft", { hasText: "halfway" }).waitFor();
  await restart(async () => {
    await page.getByText("The connection is lost").waitFor();
    await shot("chat-offline");
  });
  await answered("re: stall halfway");
  await page.getByText("The connection is lost").waitFor({ state: "hidden" });
  assert.deepEqual([await said(), await replies()], [["one", "stall halfway"], ["re: one", "re: stall halfway"]]);
  assert.equal(await page.locator(".chat-draft").textContent(), "");
});

test("a message that is written during an outage arrives once", async ({ page, open, restart }) => {
  const { say, answered, said } = chatOn(page);
  await open("chat");
  await say("before");
  await answered("re: before");
  await restart(async () => {
    await say("during");
    await page.getByText("Sending…").waitFor();
  });
  await answered("re: during");
  assert.deepEqual(await said(), ["before", "during"]);
});

test("a message whose receipt is lost is not doubled, even by a reload", async ({ page, open }) => {
  const { say, answered, said, replies } = chatOn(page);
  await open("chat");
  await page.route("**/messages", async (route) => {
    await route.fetch().catch(() => {});
    await route.abort().catch(() => {});
  });
  await say("only once");
  await answered("re: only once");
  await page.reload();
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await say("next");
  await answered("re: next");
  assert.deepEqual([await said(), await replies()], [["only once", "next"], ["re: only once", "re: next"]]);
});

test("a page that comes back is given the reply so far", async ({ page, open }) => {
  const { say, press, log } = chatOn(page);
  await open("chat");
  await say("stall in the middle");
  await page.locator(".chat-draft", { hasText: "in the middle" }).waitFor();
  await page.reload();
  assert.equal((await page.locator(".chat-draft p").innerText()).trim(), "in the middle");
  await press("Stop");
  await log.getByText("Stopped").waitFor();
});

test("an approval outlives the server", async ({ page, open, restart, home }) => {
  const { say, press, answered } = chatOn(page);
  mkdirSync(`${home}/workspace/old`, { recursive: true });
  await open("chat");
  await say("run rm -rf old");
  await page.getByRole("button", { name: "Allow once" }).waitFor();
  const address = page.url();
  await page.goto("about:blank");
  await restart();
  await page.goto(address);
  await press("Allow once");
  await answered("result");
  assert.ok(!existsSync(`${home}/workspace/old`));
});
