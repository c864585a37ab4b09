// Mattermost's own client as a bot on the stand-in: answers one message, and prints what it saw.
// Usage: node mattermost.mjs PACKAGES ORIGIN TOKEN
import { createRequire } from "node:module";
import process from "node:process";

const [packages, origin, token] = process.argv.slice(2);
globalThis.window = { addEventListener() {}, removeEventListener() {} };
const { Client4, WebSocketClient } = createRequire(`${packages}/`)("@mattermost/client");

const client = new Client4();
client.setUrl(origin);
const refused = await client.getMe().catch((error) => error.status_code);
client.setToken(token);

const socket = new WebSocketClient();
const posted = new Promise((resolve) => socket.addMessageListener((frame) => frame.event === "posted" && resolve(frame)));
socket.initialize(client.getWebSocketUrl().replace("http", "ws"), token);
const heard = JSON.parse((await posted).data.post);

const answer = { channel_id: heard.channel_id, root_id: heard.id, message: "Sure?", pending_post_id: "once" };
const [first, again] = [await client.createPost(answer), await client.createPost(answer)];
await client.patchPost({ id: first.id, message: "Done" });
const history = await client.getPostsSince(heard.channel_id, heard.create_at);
const seen = {
  refused,
  me: (await client.getMe()).username,
  heard: heard.message,
  channels: (await client.getAllTeamsChannels()).map((channel) => channel.id),
  same: first.id === again.id,
  since: history.order.map((id) => history.posts[id].message),
};
process.stdout.write(JSON.stringify(seen), () => process.exit(0));
