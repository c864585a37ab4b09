// On a home with 10,000 sessions, the latest of which has 1,000 turns. The times are printed, not judged.
import assert from "node:assert/strict";
import { chatOn } from "./chatting.mjs";
import { test } from "./harness.mjs";

/**
 * @param {string} what
 * @param {() => Promise<unknown>} work
 */
async function timed(what, work) {
  const began = performance.now();
  await work();
  console.log(`${what}: ${Math.round(performance.now() - began)} ms`);
}

test("sessions and messages come a page at a time", async ({ page, open, api }) => {
  const { press, log, said } = chatOn(page);
  const rows = page.locator(".chat-session");
  await timed("a page of sessions", () => api("GET", "/sessions?attended=1"));
  await timed("the last page", async () => assert.equal((await api("GET", "/sessions?offset=9950")).more, false));
  await timed("the Chat page, from nothing", () => open("chat").then(() => rows.first().waitFor()));
  assert.equal(await rows.count(), 50);
  await press("Show more");
  await rows.nth(99).waitFor();

  await timed("the long session", () => rows.first().click().then(() => log.getByText("with part 999.").waitFor()));
  const shown = (await said()).length;
  assert.ok(shown < 100, `${shown} messages`);
  await press("Show earlier messages");
  await page.locator(".chat-bubble").nth(shown + 1).waitFor();
  const parts = (await said()).map((text) => Number(/part (\d+)/.exec(text)?.[1]));
  assert.deepEqual(parts, parts.map((_, at) => 1000 - parts.length + at));

  await timed("the first search, which builds the index", () => api("GET", "/sessions?q=word1x"));
  await timed("a later search", () => api("GET", "/sessions?q=word2x"));
  await page.getByRole("searchbox").fill("word4321x");
  await rows.filter({ hasText: "errand 4321" }).waitFor();
  assert.equal(await rows.count(), 1);
});
