import assert from "node:assert/strict";
import { append, read, write } from "./files.mjs";
import { MARKUP, test } from "./harness.mjs";

const GREET = `description: Greet ${MARKUP}
inputs:
  who: {type: string, description: Whom to greet}
  loud: {default: false}
steps:
  - {id: name, value: "{{ inputs.who | upper if inputs.loud else inputs.who }}"}
  - {id: words, model: "say hello {{ name }}"}
  - {id: notes, tool: search_files, args: {target: files, pattern: "*.md"}}
  - {id: sure, approve: "Save {{ words.text }}?"}
  - {id: save, needs: [sure, notes], tool: write_file, args: {path: hello.txt, content: "{{ words.text }}"}}
`;

test("a workflow is written, checked as it is typed, and drawn", async ({ page, open, home, audit, shot }) => {
  await open("jobs?tab=workflows");
  await page.getByRole("link", { name: "New workflow" }).click();
  await page.getByText("No problems found.").waitFor();
  await page.getByLabel("Name").fill("greet");
  await page.getByLabel("Steps, in YAML").fill(GREET.replace("write_file", "write_flie"));
  await page.getByText(/line 10: .*write_flie/).waitFor();
  await audit();
  await shot("workflow-editor");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("alert").getByText("nothing was saved").waitFor();
  await page.getByLabel("Steps, in YAML").fill(GREET);
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("heading", { name: "greet", exact: true }).waitFor();
  assert.equal(read(`${home}/workflows/greet.yaml`), GREET);

  /** @param {string} id */
  const top = async (id) => (await page.locator(".jobs-node", { has: page.getByText(id, { exact: true }) }).boundingBox())?.y ?? NaN;
  const [name, notes, words, save] = await Promise.all([top("name"), top("notes"), top("words"), top("save")]);
  assert.ok(name === notes && notes < words && words < save);
});

test("it runs, waits for a yes, and is followed to its end", async ({ page, open, talaria, home, audit, shot }) => {
  await open("jobs?workflow=greet");
  await page.getByRole("button", { name: "Run", exact: true }).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByRole("button", { name: "Run" }).click();
  await dialog.getByRole("alert").getByText("who").first().waitFor();
  await dialog.getByLabel("who").fill("Ada");
  await dialog.getByLabel("loud").selectOption("true");
  await dialog.getByRole("button", { name: "Run" }).click();
  await page.getByRole("treeitem", { name: /Question to you.*Save hello ADA.*Waiting/ }).waitFor();
  await shot("timeline-live");
  const [question] = JSON.parse(await talaria("approvals", "list", "--json"));
  await talaria("approvals", "approve", question.id);
  await page.locator(".stat").getByText("Succeeded").waitFor();
  assert.equal(read(`${home}/workspace/hello.txt`), "hello ADA");

  await open("jobs?workflow=greet");
  await page.getByText("Succeeded").waitFor();
  await audit();
  await shot("workflow");
});

test("a run is stopped, and one that a crash cut short is resumed", async ({ page, open, api, restart, talaria }) => {
  await api("POST", "/workflows/greet/run", { inputs: { who: "Bo" } });
  await open("jobs?workflow=greet");
  await page.getByRole("link", { name: "Answer" }).waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByText("Failed", { exact: true }).waitFor();

  const steps = [{ id: "mark", tool: "terminal", args: { command: "echo once >> once.txt" } }, { id: "think", needs: ["mark"], model: "stall" }];
  await api("POST", "/workflows", { name: "fragile", text: JSON.stringify({ steps }) });
  await open("jobs?workflow=fragile");
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await page.getByRole("treeitem", { name: /think · model.*Running/ }).waitFor();
  await restart(() => talaria("-z", "wake up"));
  await page.locator(".stat").getByText("Cut short").waitFor();
  await open("jobs?workflow=fragile");
  await page.getByRole("button", { name: "Resume" }).click();
  await page.getByText("Succeeded").waitFor();
});

test("an edit does not overwrite another, and a job keeps its workflow", async ({ page, open, api, home, shot }) => {
  const file = `${home}/workflows/greet.yaml`;
  await open("jobs?tab=editor&workflow=greet");
  await page.getByLabel("Steps, in YAML").fill(`${GREET}# mine\n`);
  append(file, "# theirs\n");
  await page.getByRole("button", { name: "Save" }).click();
  await page.getByRole("alert").getByText("changed elsewhere").waitFor();
  assert.equal(read(file), `${GREET}# theirs\n`);
  await assert.rejects(api("POST", "/workflows", { name: "../config", text: GREET }), /letters, digits/);
  await assert.rejects(api("POST", "/workflows", { name: "GREET", text: GREET }), /409.*already/);

  await page.getByRole("button", { name: "Cancel" }).click();
  await page.getByRole("button", { name: "Run on a schedule" }).click();
  await page.getByLabel("Schedule").fill("every monday at 8am");
  await page.getByLabel("who").fill("Cy");
  await page.getByRole("button", { name: "Create" }).click();
  await page.getByText("who = Cy").waitFor();
  await page.getByRole("group", { name: "Graph" }).getByText("words", { exact: true }).waitFor();
  await assert.rejects(api("DELETE", "/workflows/greet"), /409.*runs it/);

  write(`${home}/workflows/fragile.yaml`, "steps: 7");
  await open("jobs?tab=workflows");
  await page.getByRole("link", { name: /fragile.*Cannot run/ }).waitFor();
  await shot("workflows");
  await page.getByRole("link", { name: /fragile/ }).click();
  await page.getByRole("button", { name: "Delete" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
  await page.getByRole("link", { name: /greet/ }).waitFor();
  assert.equal(read(`${home}/workflows/fragile.yaml`), "");
});
