import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { chatOn } from "./chatting.mjs";
import { MARKUP, test } from "./harness.mjs";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

test("Markdown is drawn, and markup stays text", async ({ page, open, origin, audit, shot }) => {
  const { say, answered, log } = chatOn(page);
  await open("chat");
  await page.getByText("What can I do for you?").waitFor();
  await shot("chat-empty");
  const links = `[safe](https://example.invalid/a) [script](javascript:alert(1)) 见https://example.invalid/b。 ![chart](${origin}/chart.png)`;
  await say(`say # Plan|**加粗** and ${MARKUP}||${MARKUP}||${links}||- [x] done|- two||\`\`\`html|${MARKUP}|\`\`\`||${"> ".repeat(200)}deep`);
  await answered("deep");
  const reply = log.locator(".chat-reply");
  assert.equal(await reply.getByRole("heading").innerText(), "Plan");
  assert.equal(await reply.locator("strong").innerText(), "加粗");
  assert.equal((await reply.innerText()).split(MARKUP).length, 4);
  const addresses = await reply.locator("a").evaluateAll((all) => all.map((link) => link.getAttribute("href")));
  assert.deepEqual(addresses, ["https://example.invalid/a", "https://example.invalid/b", `${origin}/chart.png`]);
  assert.equal(await reply.locator("img").count(), 0);
  await audit();
  await shot("chat-markdown");
});

test("a reply is seen as it is written, and can be stopped", async ({ page, open }) => {
  const { say, press, log, box, answered } = chatOn(page);
  await open("chat");
  await say("stall **half** a reply");
  await page.locator(".chat-draft strong", { hasText: "half" }).waitFor();
  await press("Stop");
  await log.getByText("Stopped").waitFor();
  await say("fail");
  await log.getByText("the model will not").waitFor();
  await say("/etc/hosts is no command");
  await answered("re: /etc/hosts is no command");
  assert.equal(await box.inputValue(), "");
});

test("the Enter that ends a composition sends nothing", async ({ page, open }) => {
  const { box, answered, said } = chatOn(page);
  await open("chat");
  await box.focus();
  const browser = await page.context().newCDPSession(page);
  await browser.send("Input.imeSetComposition", { text: "nihao", selectionStart: 5, selectionEnd: 5 });
  await browser.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", code: "Enter", windowsVirtualKeyCode: 13 });
  await browser.send("Input.insertText", { text: "你好" });
  // As Safari has it, after the composition.
  await browser.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", code: "Enter", windowsVirtualKeyCode: 229 });
  await box.press("Shift+Enter");
  await box.pressSequentially("world");
  await box.press("Enter");
  await answered("re: 你好");
  assert.deepEqual(await said(), ["你好\nworld"]);
});

test("an edit shows its diff, and is undone and redone", async ({ page, open, home, audit, shot }) => {
  const { say, press, answered, log, said } = chatOn(page);
  const file = `${home}/workspace/plan.txt`;
  await open("chat");
  await say(`call write_file ${JSON.stringify({ path: "plan.txt", content: `first\n${MARKUP}\n` })}`);
  await answered("result");
  assert.deepEqual(await log.locator(".diff .added").allInnerTexts(), ["+first", `+${MARKUP}`]);
  await press("Undo");
  await page.getByRole("dialog").getByText("remove plan.txt").waitFor();
  await audit();
  await shot("chat-undo");
  await press("Undo");
  await log.getByText("removed plan.txt").waitFor();
  assert.deepEqual([existsSync(file), await said()], [false, []]);
  await press("Redo");
  await page.getByRole("dialog").getByRole("button", { name: "Redo" }).click();
  await log.getByText("brought back plan.txt").waitFor();
  assert.match(readFileSync(file, "utf8"), /^first/);
  assert.equal((await said()).length, 1);
});

test("an approval and a question are answered", async ({ page, open, home, audit, shot }) => {
  const { say, press, answered, log } = chatOn(page);
  const folder = `${home}/workspace/old`;
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/note`, "");
  await open("chat");
  await say("run rm -rf old #\u202eevil");
  await page.getByRole("heading", { name: "May terminal do this?" }).waitFor();
  await page.locator(".chat-question pre").getByText("#<U+202E>evil").waitFor();
  await audit();
  await shot("chat-approval");
  await press("Deny");
  await answered("result");
  assert.ok(existsSync(folder));
  await say("run rm -rf old && echo gone$((6*7))");
  await press("Allow once");
  await answered("gone42");
  assert.ok(!existsSync(folder));
  await say(`call clarify ${JSON.stringify({ question: `Which ${MARKUP}?`, choices: ["tea", "coffee"] })}`);
  await page.getByRole("button", { name: "coffee" }).waitFor();
  await shot("chat-question");
  await page.getByLabel("Your answer").fill("乌龙茶");
  await page.getByLabel("Your answer").press("Enter");
  await answered("乌龙茶");
  await log.getByText(`Which ${MARKUP}?`, { exact: true }).first().waitFor();
});

test("files go with a message", async ({ page, open, shot }) => {
  const { box, say, answered, log } = chatOn(page);
  await open("chat");
  await box.waitFor();
  await page.locator("input[type=file]").setInputFiles([
    { name: "dot.png", mimeType: "image/png", buffer: Buffer.from(PIXEL, "base64") },
    { name: "清单.txt", mimeType: "text/plain", buffer: Buffer.from("eggs") },
    { name: "mistake.txt", mimeType: "text/plain", buffer: Buffer.from("") },
  ]);
  await page.getByRole("button", { name: "Remove mistake.txt" }).click();
  await page.locator(".chat-chips .spinner").first().waitFor({ state: "detached" });
  await say("what are these?");
  await answered("re: what are these?");
  assert.deepEqual(await log.locator(".chat-chip .truncate").allInnerTexts(), ["dot.png", "清单.txt"]);
  await log.locator("img[src^='blob:']").waitFor();
  await page.getByRole("heading", { name: "what are these?", exact: true }).waitFor();
  await shot("chat-files");
});

test("slash commands are completed and run", async ({ page, open, audit, shot }) => {
  const { box, say, answered, said, log } = chatOn(page);
  await open("chat");
  await say("hello");
  await answered("re: hello");
  await box.pressSequentially("/t");
  await page.getByRole("option", { name: "/tools" }).waitFor();
  await audit();
  await shot("chat-commands");
  await box.press("Tab");
  await box.pressSequentially("Taxes");
  await box.press("Enter");
  await page.getByRole("heading", { name: "Taxes", level: 1 }).waitFor();
  await say("/nonsense");
  await log.getByText("/nonsense").waitFor();
  await say("/new");
  await page.getByRole("heading", { name: "New chat" }).waitFor();
  await page.getByText("What can I do for you?").waitFor();
  await say("/resume Taxes");
  await answered("re: hello");
  assert.deepEqual(await said(), ["hello"]);
});

test("commands that arrive together each get their own report", async ({ api }) => {
  const { id } = await api("POST", "/chat");
  const names = Array.from({ length: 12 }, (_, number) => `/nonsense${number}x`);
  const answers = await Promise.all(names.map((line) => api("POST", `/chat/${id}/commands`, { line, quiet: true })));
  const named = answers.map(({ notes }) => JSON.stringify(notes).match(/\/nonsense\d+x/g)?.join());
  assert.deepEqual(named, names);
});

test("another process's session is found, followed and continued", async ({ page, open, launch, workspace, shot }) => {
  const { say, answered, log, replies } = chatOn(page);
  await open("chat");
  const ended = once(launch("-z", "run until test -e 放行; do sleep 0.1; done; echo through$((6*7))"), "exit");
  await page.getByRole("link", { name: /run until test/ }).waitFor();
  await page.getByRole("searchbox").fill("放行");
  await page.locator(".chat-session", { has: page.locator("mark") }).click();
  await page.getByText("Another process is working on this").waitFor();
  await log.getByText("terminal", { exact: true }).waitFor();
  await shot("chat-following");
  await say("too early");
  await log.getByText("close it there first").waitFor();
  writeFileSync(`${workspace}/放行`, "");
  await answered("through42");
  await ended;
  await say("and now?");
  await answered("re: and now?");
  assert.equal((await replies()).length, 2);
});

test("a draft is applied while another process has its session", async ({ page, open, talaria, launch, workspace }) => {
  await talaria("--permissions", "draft", "-z", `call write_file ${JSON.stringify({ path: "drafted.txt", content: "kept" })}`);
  const ended = once(launch("-c", "-z", "run until test -e applied; do sleep 0.1; done"), "exit");
  await open("chat");
  await page.getByRole("link", { name: /drafted\.txt/ }).click();
  await page.getByText("Another process is working on this").waitFor();
  await page.getByRole("button", { name: "Apply" }).click();
  await page.locator(".chat-question").waitFor({ state: "detached" });
  while (!existsSync(`${workspace}/drafted.txt`)) await page.waitForTimeout(50);
  writeFileSync(`${workspace}/applied`, "");
  await ended;
});

test("it speaks Chinese on a phone", async ({ page, open, audit, shot }) => {
  await open("chat");
  await page.getByRole("textbox", { name: "消息" }).fill("say 今天有 **3** 件事：||1. 交房租|2. 给妈妈打电话|3. 备份照片");
  await page.getByRole("button", { name: "发送" }).click();
  await page.getByRole("button", { name: "撤销" }).waitFor();
  await shot("chat-zh");
  await page.getByRole("button", { name: "会话" }).click();
  await page.getByRole("link", { name: /今天有/ }).waitFor();
  await audit();
  await shot("chat-zh-list");
  await page.getByRole("link", { name: /Taxes|hello/ }).first().click();
  await page.getByRole("log").getByText("re: hello").waitFor();
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
}, { language: "zh", phone: true });
