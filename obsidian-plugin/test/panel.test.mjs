// The built bundle against a running Talaria, whose scripted model repeats what it is told.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import { openPanel } from "./obsidian.mjs";

const { TALARIA_ADDRESS: address, TALARIA_KEY: key } = process.env;

async function until(happened) {
  for (const deadline = Date.now() + 60_000; !happened(); await pause(10)) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${happened}`);
  }
}

async function panel(note) {
  const { root, set } = await openPanel(note ?? {});
  set("Address", ` ${address}/v1/ `);
  set("Key", key);
  root.querySelector("input").checked = Boolean(note);
  const button = (name) => [...root.querySelectorAll("button")].find((it) => it.textContent === name);
  const begin = (request) => {
    root.querySelector("textarea").value = request;
    button("Send").click();
    return root.querySelector(".talaria-log").lastChild;
  };
  const ask = async (request) => {
    const turn = begin(request);
    await until(() => button("Send"));
    return turn;
  };
  return { root, set, button, begin, ask };
}

const reply = (turn) => turn.querySelector(".talaria-reply");

test("a conversation has the note, then the selection, and a new one has neither", async () => {
  const note = { path: "茶.md", text: "whole note", selection: "" };
  const { root, ask, button } = await panel(note);
  assert.match((await ask("first request")).textContent, /With the note 茶.md.*re: first request/);
  assert.doesNotMatch((await ask("unchanged")).textContent, /With the note/);
  note.selection = "chosen words";
  assert.match((await ask("second request")).textContent, /With a selection.*re: second request/);
  button("New conversation").click();
  assert.match(reply(await ask("third request")).textContent, /third request/);
  assert.doesNotMatch(root.textContent, /first request/);
});

test("a reply shows as it streams, and can be stopped", async () => {
  const { begin, ask, button } = await panel();
  const turn = begin("stall halfway");
  await until(() => reply(turn).textContent.includes("halfway"));
  button("Stop").click();
  await until(() => button("Send"));
  assert.match(turn.textContent, /Stopped/);
  assert.match(reply(await ask("carry on")).textContent, /carry on/);
});

test("a reply is Markdown that loads and runs nothing", async () => {
  const url = `http://${address}/health`;
  const text = `**bold** ![a](${url}) [b](${url}) <${url}> <img src="${url}"><script>1</script> ![[c]]`;
  const shown = reply(await (await panel()).ask(text));
  assert.deepEqual([...shown.querySelectorAll("*")].map((it) => it.localName), ["p", "strong"]);
});

test("an error names its cause, and the request is kept", async () => {
  const { root, ask, set } = await panel();
  const error = async (request) => (await ask(request)).querySelector(".talaria-error").textContent;
  assert.match(await error("fail"), /will not/);
  set("Key", "not-the-key-0123456789");
  assert.match(await error("hello"), /401.*Check the key/);
  set("Key", "");
  assert.match(await error("hello"), /talaria keys add/);
  set("Address", "not an address");
  assert.match(await error("hello"), /must look like/);
  assert.equal(root.querySelector("textarea").value, "hello");
});
