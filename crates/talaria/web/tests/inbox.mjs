import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { append, calling, read, write } from "./files.mjs";
import { MARKUP, test } from "./harness.mjs";

/** @type {(page: import("./harness.mjs").Page, name: string) => import("playwright-core").Locator} */
const cardOf = (page, name) => page.getByRole("article", { name });
/** @type {(page: import("./harness.mjs").Page, text: string) => Promise<void>} */
const settled = (page, text) => page.getByRole("status").filter({ hasText: text }).waitFor();

test("an empty inbox says what would come to it", async ({ page, open, audit, shot }) => {
  await open("inbox");
  await page.getByText("Nothing waits for you").waitFor();
  await audit();
  await shot("inbox-empty");
});

test("drafts and proposals are accepted or refused by their diffs", async ({ page, open, talaria, api, audit, shot, home, workspace }) => {
  write(`${workspace}/../notes/Plan.md`, "Ship in May.\n");
  append(`${home}/config.yaml`, `vault:\n  path: ${workspace}/../notes\n`);
  const skill = "---\nname: brew\ndescription: Use when tea is wanted.\n---\n\nBoil the water.\n";
  await talaria("-z", calling("memory", { target: "user", action: "add", content: `Likes tea ${MARKUP}`, propose: true }));
  await talaria("-z", calling("contract", { action: "add", rule: "Answer in verse.", reason: "asked" }));
  await talaria("--permissions", "draft", "-z", calling("skill_manage", { action: "create", name: "brew", content: skill }));
  await talaria("--permissions", "draft", "-z", calling("write_file", { path: "a.txt", content: "one\u202etwo\n" }));
  await assert.rejects(talaria("vault", "append", "Plan", "Or in June."), { code: 3 });
  assert.deepEqual(await api("GET", "/inbox/count"), { count: 5 });

  await open("inbox");
  await cardOf(page, "Proposed memory").getByText(`+Likes tea ${MARKUP}`).waitFor();
  await cardOf(page, "Draft of write_file").getByText("+one<U+202E>two").waitFor();
  await cardOf(page, "Draft for the vault").getByText("+Or in June.").waitFor();
  await audit();
  await shot("inbox-drafts");

  await cardOf(page, "Proposed standing rule").getByRole("button", { name: "Refuse" }).click();
  await settled(page, "Refused");
  for (const [name, subject] of [["Proposed memory", "Likes tea"], ["Proposed skill", "brew"], ["Draft for the vault", "to Plan"]]) {
    await cardOf(page, String(name)).getByRole("button", { name: "Accept" }).click();
    await settled(page, String(subject));
  }
  assert.equal(read(`${home}/memories/USER.md`), `Likes tea ${MARKUP}`);
  assert.equal(read(`${home}/CONTRACT.md`), "");
  assert.equal(read(`${home}/skills/brew/SKILL.md`), skill);
  assert.match(read(`${workspace}/../notes/Plan.md`), /Or in June/);

  write(`${workspace}/a.txt`, "the owner's own");
  await cardOf(page, "Draft of write_file").getByRole("button", { name: "Accept" }).click();
  await page.getByRole("alert").getByText("has changed since").waitFor();
  assert.equal(read(`${workspace}/a.txt`), "the owner's own");
  await page.getByTitle("1 waiting").waitFor();
  await shot("inbox-settled");

  const [{ id, at_ms }] = (await api("GET", "/inbox")).items;
  await assert.rejects(api("POST", `/inbox/${id}`, { at_ms: at_ms + 1, answer: { type: "deny" } }), /409/);
  await talaria("approvals", "discard", id);
  await page.getByText("dealt with elsewhere").waitFor();
});

test("questions of other processes are answered, and typing survives a new arrival", async ({ page, open, launch, audit, shot, home, workspace }) => {
  write(`${workspace}/old/file`, "x");
  await open("inbox");
  const asking = launch("--park", "600", "-z", calling("clarify", { question: `喝什么？${MARKUP}`, choices: ["绿茶", "红茶"] }));
  const said = asking.stdout.toArray();
  await page.getByLabel("你的回答").fill("普洱");
  const removed = once(launch("--park", "600", "-z", "run rm -rf old"), "exit");
  await cardOf(page, "允许 terminal 吗？").getByText("rm -rf old").first().waitFor();
  await audit();
  await shot("inbox-questions-zh");

  await page.getByLabel("你的回答").press("Enter");
  assert.match((await said).join(""), /普洱/);
  await page.getByRole("button", { name: "始终允许…" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "始终允许" }).click();
  await removed;
  assert.ok(!existsSync(`${workspace}/old`));
  assert.match(read(`${home}/config.yaml`), /rm -rf old/);
}, { language: "zh" });

test("a turn whose process has ended goes on after its answer", async ({ page, open, launch, talaria, workspace }) => {
  write(`${workspace}/stale/file`, "x");
  write(`${workspace}/gate.yaml`, "name: gate\nsteps:\n  - {id: ask, approve: Go on?}\n  - {id: go, needs: [ask], tool: write_file, args: {path: went.txt, content: went}}\n");
  await open("inbox");
  const asking = launch("--park", "600", "-z", "run rm -rf stale");
  await page.getByText("rm -rf stale").first().waitFor();
  asking.kill("SIGKILL");
  await once(asking, "exit");
  await page.getByRole("button", { name: "Allow once" }).click();
  await settled(page, "rm -rf stale");

  await assert.rejects(talaria("workflow", "run", "gate.yaml"), { code: 75 });
  await page.getByRole("button", { name: "Allow once" }).click();
  await settled(page, "Go on?");
  const deadline = Date.now() + 90_000;
  while (existsSync(`${workspace}/stale`) || JSON.parse(await talaria("workflow", "runs", "--json"))[0].state !== "ok") {
    assert.ok(Date.now() < deadline, "a turn did not go on");
  }
  assert.equal(read(`${workspace}/went.txt`), "went");
});
