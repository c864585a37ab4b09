// Drives the API with OpenAI's SDK, whose folder is the argument.

import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { OpenAI } = createRequire(import.meta.url)(process.argv[2]);
const client = new OpenAI({ maxRetries: 0 });
const model = (await client.models.list()).data[0].id;
const user = (content) => ({ role: "user", content });
const session = ({ response }) => response.headers.get("x-hermes-session-id");
const chats = client.chat.completions;

const messages = [user("hello")];
const first = await chats.create({ model, messages }).withResponse();
assert.equal(first.data.choices[0].message.content, "re: hello");

messages.push(first.data.choices[0].message, user("run echo plum"));
const whole = await chats.stream({ model, messages }).finalChatCompletion();
assert.match(whole.choices[0].message.content, /plum/);
assert.equal(whole.usage.total_tokens, 220);

messages.push(whole.choices[0].message, user("run true"));
const third = await chats.create({ model, messages, stream: true }).withResponse();
let text = "";
for await (const chunk of third.data) text += chunk.choices[0].delta.content ?? "";
assert.match(text, /^result:/);
assert.equal(session(third), session(first));

const image = { type: "image_url", image_url: { url: `data:image/png;base64,${process.env.PNG}` } };
const seen = await chats.create({ model, messages: [user([{ type: "text", text: "look" }, image])] });
assert.equal(seen.choices[0].message.content, "re: look");

const made = await client.responses.create({ model, input: "run echo pear" });
assert.match(made.output_text, /pear/);
assert.deepEqual((await client.responses.retrieve(made.id)).output, made.output);
const stream = client.responses.stream({ model, input: "run echo fig", previous_response_id: made.id });
let deltas = "";
stream.on("response.output_text.delta", (event) => (deltas += event.delta));
assert.equal((await stream.finalResponse()).output.at(-1).content[0].text, deltas);
assert.match(deltas, /fig/);

await client.responses.delete(made.id);
await assert.rejects(client.responses.retrieve(made.id), OpenAI.NotFoundError);
await assert.rejects(new OpenAI({ apiKey: "wrong" }).models.list(), OpenAI.AuthenticationError);
await assert.rejects(chats.create({ model, messages: [user("fail")] }), /will not/);
