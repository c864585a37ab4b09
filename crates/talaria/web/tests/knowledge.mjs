import assert from "node:assert/strict";
import { append, calling, read, write } from "./files.mjs";
import { MARKUP, test } from "./harness.mjs";

/** @param {import("./harness.mjs").Page} page */
const history = (page) => page.getByRole("region", { name: "History" });
/** @param {import("./harness.mjs").Page} page */
const save = (page) => page.getByRole("dialog").getByRole("button", { name: "Save" }).click();

test("empty sections say what would fill them", async ({ page, open, shot }) => {
  for (const [section, words] of Object.entries({ memory: "Nothing yet", precedents: "No precedents yet", contract: "No rules yet" })) {
    await open(`knowledge/${section}`);
    await page.getByText(words).first().waitFor();
    await page.getByText("No changes yet").waitFor();
    await shot(`knowledge-${section}-empty`);
  }
});

test("a memory shows its origin, and its changes are reverted", async ({ page, open, talaria, audit, shot, home }) => {
  const file = `${home}/memories/USER.md`;
  write(file, "住在台北");
  await talaria("-z", calling("memory", { target: "user", action: "add", content: `Likes tea ${MARKUP}`, reason: "said so at breakfast" }));
  await open("knowledge");
  const shelf = page.getByRole("region", { name: "About you" });
  const [byHand, learnt] = [shelf.getByRole("listitem").first(), shelf.getByRole("listitem").last()];
  await byHand.getByText("Written by hand").waitFor();
  await learnt.getByText("said so at breakfast").waitFor();
  assert.match((await learnt.getByRole("link", { name: "From a conversation" }).getAttribute("href")) ?? "", /^#\/chat\/./);

  await byHand.getByRole("button", { name: "Edit" }).click();
  await page.getByLabel("Entry", { exact: true }).fill("x".repeat(2000));
  await save(page);
  await page.getByRole("alert").getByText("limit of 1375").waitFor();
  await page.getByLabel("Entry", { exact: true }).fill("住在台南");
  append(file, "\n§\nAdded meanwhile");
  await save(page);
  await shelf.getByText("住在台南").waitFor();
  await history(page).getByText("Diff").first().click();
  await history(page).getByText("-住在台北").waitFor();
  await audit();
  await shot("knowledge-memory");

  await history(page).getByRole("button", { name: "Revert" }).last().click();
  await history(page).getByText("Reverted").waitFor();
  assert.equal(read(file), "住在台南\n§\nAdded meanwhile");

  await byHand.getByRole("button", { name: "Edit" }).click();
  write(file, "住在高雄");
  await save(page);
  await page.getByRole("alert").getByText("changed elsewhere").waitFor();
  assert.equal(read(file), "住在高雄");
});

test("a skill is found, read, switched off and reverted", async ({ page, open, talaria, audit, shot, home }) => {
  const content = `---\nname: brew\ndescription: Use when tea is wanted.\n---\n\nBoil the water. ${MARKUP}\n`;
  await talaria("-z", calling("skill_manage", { action: "create", name: "brew", content }));
  await talaria("-z", calling("skill_manage", { action: "patch", name: "brew", old_string: "Boil", new_string: "Warm" }));
  await open("knowledge/skills");
  await page.getByText("Built in").first().waitFor();
  await shot("knowledge-skills");
  await page.getByLabel("Search skills").fill("TEA wanted");
  await page.getByText("Built in").first().waitFor({ state: "detached" });
  await page.getByRole("link", { name: /^brew/ }).click();
  await page.getByRole("group", { name: "SKILL.md" }).getByText("Warm the water").waitFor();
  await audit();
  await shot("knowledge-skill");

  await history(page).getByRole("button", { name: "Revert" }).last().click();
  await page.getByText("revert later changes first").waitFor();
  await history(page).getByRole("button", { name: "Revert" }).first().click();
  await page.getByRole("group", { name: "SKILL.md" }).getByText("Boil the water").waitFor();
  assert.equal(read(`${home}/skills/brew/SKILL.md`), content);
  await page.getByRole("switch").click();
  await page.getByText("Off", { exact: true }).waitFor();
  assert.doesNotMatch(await talaria("skills", "list", "--enabled-only"), /brew/);
});

test("precedents are paged, and a removed one comes back", async ({ page, open, audit, shot, home }) => {
  for (let at = 10; at < 70; at++) {
    write(`${home}/precedents/case-${at}.md`, `## Situation\n第 ${at} 张发票金额不符\n## Decision\n先问供应商 ${at === 69 ? MARKUP : ""}\n## Reason\n上次是笔误\n`);
  }
  await open("knowledge/precedents");
  await page.getByRole("button", { name: "显示更多" }).click();
  await page.getByText(MARKUP).waitFor();
  await page.getByLabel("搜索先例").fill("发票 69");
  await page.getByText("第 10 张").waitFor({ state: "detached" });
  await page.getByRole("button", { name: "移除" }).click();
  await page.getByText("没有匹配项").waitFor();
  assert.equal(read(`${home}/precedents/case-69.md`), "");
  await page.getByRole("button", { name: "撤销" }).click();
  await page.getByText("第 69 张发票金额不符", { exact: true }).waitFor();
  await audit();
  await shot("knowledge-precedents-zh");
}, { language: "zh" });

test("the contract is edited, but never over another's edit", async ({ page, open, audit, shot, home }) => {
  const file = `${home}/CONTRACT.md`;
  write(file, "- Be brief.\n");
  await open("knowledge/contract");
  await page.getByRole("button", { name: "Edit" }).click();
  await page.getByLabel("CONTRACT.md").fill("- Be long.");
  append(file, `- Never ${MARKUP}\n`);
  await save(page);
  await page.getByRole("alert").getByText("changed elsewhere").waitFor();
  await page.getByRole("button", { name: "Cancel" }).click();

  const old = read(file);
  await page.getByRole("button", { name: "Edit" }).click();
  await page.getByLabel("CONTRACT.md").fill(`${old}- Use metric units.\n\n## When a conversation ends\nNote what is left to do.`);
  await save(page);
  await page.getByRole("listitem").filter({ hasText: "Use metric units." }).getByText("By you").waitFor();
  await audit();
  await shot("knowledge-contract");
  await history(page).getByRole("button", { name: "Revert" }).click();
  await history(page).getByText("Reverted").waitFor();
  assert.equal(read(file), old);
});
