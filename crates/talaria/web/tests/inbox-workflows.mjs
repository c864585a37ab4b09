// The job `job` has done the same three times, and the model has two proposals for it.
import assert from "node:assert/strict";
import { read } from "./files.mjs";
import { test } from "./harness.mjs";

test("an offer becomes a proposal, which is saved only at a yes", async ({ page, open, talaria, audit, shot, home }) => {
  await open("inbox");
  await page.getByText("This job could be a workflow").waitFor();
  await shot("inbox-offer");
  await page.getByRole("button", { name: "Propose a workflow" }).click();
  const first = page.getByRole("article").filter({ hasText: "+name: invoice" });
  await first.getByText("18 recorded calls of 3 runs").waitFor();
  assert.equal(read(`${home}/workflows/invoice.yaml`), "");
  await audit();
  await shot("inbox-workflow");

  await assert.rejects(talaria("workflow", "learn", "job"), /Inbox/);
  await page.getByRole("article").filter({ hasText: "+name: second" }).getByRole("button", { name: "Refuse" }).click();
  await page.getByText("Refused").waitFor();
  await first.getByRole("button", { name: "Accept and switch the job" }).click();
  await page.getByText("Accepted").waitFor();
  await page.getByText("Nothing waits for you").waitFor();
});
