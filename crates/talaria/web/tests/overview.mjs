import assert from "node:assert/strict";
import { MARKUP, test } from "./harness.mjs";

test("spending is charted by day, model and job", async ({ page, open, audit, shot }) => {
  await open("overview");
  await page.getByRole("heading", { name: "All is well" }).waitFor();
  const [total, bars] = [page.locator(".overview-total"), page.locator(".overview-bar")];
  await total.getByText("2M", { exact: true }).waitFor();
  await bars.filter({ hasText: "Job: Morning digest" }).getByText("650K").waitFor();
  await bars.getByText("Workflow: <b data-planted>old</b>").waitFor();
  await audit();
  await shot("overview-well");

  await page.getByRole("button", { name: "Cost", exact: true }).click();
  await total.getByText("$14.00").waitFor();
  await bars.filter({ hasText: "large (acme)" }).getByText("$12.50").waitFor();
  await page.getByRole("group", { name: "Chart by day" }).press("Home");
  await page.locator(".overview-readout").getByText("No requests").waitFor();
  for (let day = 0; day < 15; day++) await page.keyboard.press("ArrowRight");
  await page.locator(".overview-readout").getByText("small (acme) $0.02").waitFor();

  await page.getByRole("button", { name: "7 days" }).click();
  await bars.filter({ hasText: "former (acme)" }).waitFor({ state: "detached" });
  assert.match(page.url(), /days=7&measure=cost/);
});

test("an active fallback and a failing job stand out", async ({ page, open, talaria, audit, shot }) => {
  await talaria("-z", "hello");
  await talaria("cron", "create", "every day at 7am", "say fine", "--name", "Morning digest");
  await talaria("cron", "create", "every 6h", "--name", MARKUP, "--no-agent", "--script", "a.sh", "--script-text", "echo the disk is full >&2; exit 1");
  await assert.rejects(talaria("cron", "run", MARKUP));
  await open("overview");
  await page.getByText(/spare.* is answering in place of scripted/).waitFor();
  await page.getByText("The gateway is not running").waitFor();
  await page.getByRole("link", { name: "Active jobs" }).getByText("1 failing").waitFor();
  await audit();
  await shot("overview-trouble");
  await page.getByRole("link", { name: `The job ${MARKUP} failed` }).getByText("the disk is full").click();
  await page.getByRole("heading", { name: MARKUP }).waitFor();
});

test("it speaks Chinese", async ({ page, open, shot }) => {
  await open("overview");
  await page.getByRole("heading", { name: "有 3 项需要留意" }).waitFor();
  await page.getByText("任务：Morning digest").waitFor();
  await shot("overview-zh");
}, { language: "zh" });
