import assert from "node:assert/strict";
import { once } from "node:events";
import { read, write } from "./files.mjs";
import { MARKUP, test } from "./harness.mjs";

/** @param {string} home */
const stored = (home) => JSON.parse(read(`${home}/cron/jobs.json`)).jobs;

test("a new home says what would fill each page", async ({ page, open, audit, shot }) => {
  const pages = { overview: "No model was used", timeline: "Nothing has run yet", jobs: "No jobs yet", "jobs?tab=workflows": "No workflows yet" };
  for (const [address, words] of Object.entries(pages)) {
    await open(address);
    await page.getByText(words).waitFor();
    await shot(`empty-${address.replace(/.*=/, "")}`);
  }
  await audit();
});

test("a job is made, run, edited and paused", async ({ page, open, home, talaria, audit, shot }) => {
  await open("jobs");
  await page.getByRole("button", { name: "New job" }).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Name", { exact: true }).fill(MARKUP);
  await dialog.getByLabel("Schedule").fill("whenever");
  await dialog.getByLabel("Prompt").fill(`say **Good morning**|${MARKUP}`);
  await dialog.getByRole("button", { name: "Create" }).click();
  await dialog.getByRole("alert").getByText("is not understood").waitFor();
  await dialog.getByLabel("Schedule").fill("2099-01-01T09:00");
  await dialog.getByText("Next: Jan 1, 2099").waitFor();
  await dialog.getByLabel("Schedule").fill("every 30d");
  await dialog.getByText("More options").click();
  await dialog.getByLabel("Grants", { exact: true }).fill("host:example.com");
  await audit();
  await shot("jobs-form");
  await dialog.getByRole("button", { name: "Create" }).click();
  await page.getByRole("heading", { name: MARKUP }).waitFor();

  await page.getByRole("button", { name: "Run now" }).click();
  await page.getByRole("button", { name: /Succeeded.*Good morning/ }).waitFor();
  await audit();
  await shot("jobs-job");
  await page.getByRole("button", { name: /Succeeded.*Good morning/ }).click();
  await dialog.locator("strong", { hasText: "Good morning" }).waitFor();
  await shot("jobs-output");
  await page.keyboard.press("Escape");

  const [before] = stored(home);
  assert.deepEqual(before.grants, ["host:example.com"]);
  await page.getByRole("button", { name: "Edit" }).click();
  await dialog.getByLabel("Name", { exact: true }).fill("Morning digest");
  await dialog.getByRole("button", { name: "Save" }).click();
  await page.getByRole("heading", { name: "Morning digest" }).waitFor();
  assert.deepEqual(stored(home), [{ ...before, name: "Morning digest", sandbox: true }]);

  await page.getByRole("button", { name: "Pause" }).click();
  await page.getByText("None is planned.").waitFor();
  assert.match(await talaria("cron", "list"), /Morning digest.*paused/);
});

test("with a gateway, that runs the job, and a removed job keeps its history", async ({ page, open, launch, home, shot }) => {
  const gateway = launch("gateway", "run");
  try {
    await open("jobs");
    await page.getByRole("button", { name: "New job" }).click();
    const dialog = page.getByRole("dialog");
    await dialog.getByLabel("Name", { exact: true }).fill("Backup");
    await dialog.getByLabel("Schedule").fill("every 12h");
    await dialog.getByRole("button", { name: "A script" }).click();
    await dialog.getByLabel("Script's name").fill("backup.sh");
    await dialog.getByLabel("Script's code").fill("echo the disk is full >&2; exit 3");
    await dialog.getByRole("button", { name: "Create" }).click();
    await page.getByRole("heading", { name: "Backup" }).waitFor();
    await page.getByText("No job runs on its schedule").waitFor({ state: "detached" });
    await page.getByRole("button", { name: "Run now" }).click();
    await page.getByRole("button", { name: /Failed.*the disk is full/ }).waitFor();
    await page.getByRole("button", { name: "Delete" }).click();
    await dialog.getByRole("button", { name: "Delete" }).click();
    await page.getByRole("link", { name: "History" }).click();
    await page.getByRole("button", { name: /Failed Backup/ }).waitFor();
    await shot("jobs-history");
  } finally {
    gateway.kill();
    await once(gateway, "exit");
  }
  assert.match(read(`${home}/logs/gateway.log`), /job Backup .*failed/);
});

test("the list resumes a job, and tells of an entry that cannot be read", async ({ page, open, talaria, home, audit, shot }) => {
  await talaria("cron", "create", "每天早上9点", "say 早", "--name", "每日简报");
  await talaria("cron", "create", "say sent", "--name", "Send it on", "--after", "每日简报");
  write(`${home}/cron/jobs.json`, JSON.stringify({ jobs: [...stored(home), { id: "odd", prompt: "when?" }] }));
  await open("jobs");
  await page.getByRole("button", { name: "恢复「Morning digest」" }).click();
  await page.getByRole("row", { name: /Morning digest.*已启用/ }).waitFor();
  await page.getByText("在 每日简报 之后").waitFor();
  await audit();
  await shot("jobs-list-zh");
  await page.getByRole("alert").getByRole("button", { name: "移除" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "删除" }).click();
  await page.getByRole("alert").waitFor({ state: "detached" });
  assert.equal(stored(home).length, 3);
}, { language: "zh" });

test("a secret's mask is not saved in its place", async ({ api, talaria, home }) => {
  write(`${home}/.env`, "SOME_API_KEY=quite-a-secret-value\n");
  const { id } = JSON.parse(await talaria("cron", "create", "every 2h", "use quite-a-secret-value", "--name", "Keyed", "--json"));
  const { job } = await api("GET", `/jobs/${id}`);
  assert.doesNotMatch(job.prompt, /quite-a-secret/);
  await assert.rejects(api("PATCH", `/jobs/${id}`, { prompt: `${job.prompt} now` }), /409.*holds a secret/);
  await api("PATCH", `/jobs/${id}`, { name: "Renamed" });
  assert.equal(stored(home).at(-1).prompt, "use quite-a-secret-value");
});
