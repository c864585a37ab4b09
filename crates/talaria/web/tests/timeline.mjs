import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { MARKUP, test } from "./harness.mjs";

test("the slow step stands out, and opens to its input and output", async ({ page, open, audit, shot }) => {
  await open("timeline");
  await page.getByRole("link", { name: "Build the site" }).click();
  const slow = page.getByRole("treeitem").filter({ hasText: "Slow" });
  assert.match(await slow.innerText(), /make site[^]*9 s/);
  await page.getByText("9.6K in, 480 out").waitFor();
  await audit();
  await shot("timeline-turn");

  await slow.click();
  const dialog = page.getByRole("dialog");
  await dialog.locator("section", { hasText: "Input" }).getByText("make site").waitFor();
  assert.equal(await dialog.locator("section", { hasText: "Output" }).locator("pre").textContent(), "done\nat last");
  await audit();
  await shot("timeline-step");
  await page.keyboard.press("Escape");

  // The keyboard goes on from the same step, to the request that was given its result.
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await dialog.getByText("Result of terminal").waitFor();
  await dialog.getByText("du -sh out").waitFor();
});

test("a workflow shows its steps, its subagent's and the one that failed", async ({ page, open, talaria, home, workspace, audit, shot }) => {
  await mkdir(`${home}/workflows`);
  await writeFile(`${home}/.env`, "SOME_API_KEY=quite-a-secret-value\n");
  await writeFile(`${workspace}/note.txt`, MARKUP);
  const steps = [
    { id: "note", tool: "read_file", args: { path: "note.txt" } },
    { id: "gist", model: "Sum up {{ note.text }} with quite-a-secret-value" },
    { id: "helper", agent: 'call read_file {"path":"absent.txt"}' },
    { id: "save", needs: ["gist", "helper"], tool: "write_file", args: { path: "copy.txt", content: "{{ note.text }}" } },
  ];
  await writeFile(`${home}/workflows/report.yaml`, JSON.stringify({ steps }));
  const { session_id: run } = JSON.parse(await talaria("workflow", "run", "report", "--json"));
  await open(`timeline/${run}`);
  const [rows, dialog] = [page.getByRole("treeitem"), page.getByRole("dialog")];
  assert.match(await rows.filter({ hasText: "gist · model" }).innerText(), /110$/);
  await shot("timeline-workflow");

  await rows.filter({ hasText: "gist · model" }).click();
  await dialog.getByText(`Sum up ${MARKUP}`).first().waitFor();
  assert.doesNotMatch(await page.locator("body").innerText(), /quite-a-secret/);
  await page.keyboard.press("Escape");

  await page.getByRole("button", { name: "Failures" }).click();
  assert.deepEqual(await rows.locator("b").allInnerTexts(), ["Turn", "workflow", "helper · agent", "Subagent", "read_file"]);
  await audit();
  await rows.last().click();
  await dialog.locator("section", { hasText: "Output" }).getByText("absent.txt").first().waitFor();
});

test("turns are chosen, and a new one appears by itself", async ({ page, open, talaria, shot }) => {
  await talaria("-z", "say 第一");
  await open("timeline");
  await page.getByRole("link", { name: "say 第一" }).waitFor();
  await shot("timeline-sessions");
  await page.getByRole("link", { name: "say 第一" }).click();
  await page.getByRole("treeitem", { name: /scripted 第一/ }).waitFor();
  await talaria("-c", "-z", "say 第二");
  await page.getByRole("treeitem", { name: /scripted 第二/ }).waitFor();
  await shot("timeline-zh");
  await page.getByRole("button", { name: "上一轮" }).click();
  await page.getByRole("treeitem", { name: /scripted 第一/ }).waitFor();

  await open("timeline/nothing");
  await page.getByRole("alert").getByText("there is no session").waitFor();
}, { language: "zh" });

test("of 2,000 steps, only those in view are drawn", async ({ page, open, talaria, home, shot }) => {
  const path = "{{ 'absent.txt' if item == 1500 else 'note.txt' }}";
  const steps = [{ id: "read", foreach: "range(2000) | list", tool: "read_file", args: { path }, on_error: "continue" }];
  await writeFile(`${home}/workflows/many.yaml`, JSON.stringify({ steps, output: "done" }));
  const { session_id: run } = JSON.parse(await talaria("workflow", "run", "many", "--json"));
  await open("timeline");
  await page.getByRole("link", { name: "Workflow: many" }).waitFor();
  const [rows, tree, began] = [page.getByRole("treeitem"), page.getByRole("tree"), performance.now()];
  await page.goto(`${page.url()}/${run}`);
  await page.getByText("2,001", { exact: true }).waitFor();
  await rows.filter({ hasText: "read.0 ·" }).waitFor();
  const opened = performance.now() - began;
  const jump = await tree.evaluate((element) => {
    const start = performance.now();
    for (let step = 1; step <= 20; step++) {
      element.scrollTop = (step * element.scrollHeight) / 21;
      element.dispatchEvent(new Event("scroll"));
    }
    return (performance.now() - start) / 20;
  });
  console.log(`2,000 steps: shown in ${opened.toFixed(0)} ms, and ${jump.toFixed(1)} ms a jump`);
  await tree.press("End");
  await rows.filter({ hasText: "read.1999 ·" }).waitFor();
  assert.ok((await rows.count()) < 100);
  await shot("timeline-many");

  await page.getByRole("button", { name: "Failures" }).click();
  await rows.filter({ hasText: "read.1500 ·" }).click();
  await page.getByRole("dialog").getByText("absent.txt", { exact: true }).waitFor();
});
