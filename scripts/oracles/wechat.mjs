// Tells Talaria's tests what Tencent's own packages make of the protocols of WeCom and WeChat.
//
// Usage: wechat.mjs seal|upload|weixin JSON, in the folder that holds the packages. It prints JSON, and
// talks only to the stand-in that the JSON names.

import { writeFileSync } from "node:fs";
import { createRequire, register } from "node:module";
import { pathToFileURL } from "node:url";

const require = createRequire(`${process.cwd()}/`);
const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;

// Encrypts and signs each message as WeCom does.
function seal({ token, key, corp, age, messages }) {
  const { encrypt, getSignature } = require("@wecom/crypto");
  const time = String(Math.floor(Date.now() / 1000) - age);
  return messages.map((message) => {
    const sealed = encrypt(key, message, corp);
    return { sealed, time, signature: getSignature(token, time, "77", sealed) };
  });
}

// Sends a file of two chunks as a bot of WeCom, which the SDK for Python cannot.
async function upload({ url, bot, secret, size }) {
  const { WSClient } = require("@wecom/aibot-node-sdk");
  const logger = { debug() {}, info() {}, warn() {}, error() {} };
  const client = new WSClient({ botId: bot, secret, wsUrl: url, logger });
  await new Promise((resolve, reject) => client.on("authenticated", resolve).on("error", reject).connect());
  const media = await client.uploadMedia(Buffer.alloc(size, "x"), { type: "file", filename: "报告.txt" });
  await client.sendMediaMessage("ZhangSan", "file", media.media_id);
  client.disconnect();
  return null;
}

// Signs in to WeChat, reads a file, shows typing, and sends the file's text and the file back.
async function weixin({ origin, folder }) {
  // The package is a plugin of OpenClaw, of which these calls need next to nothing.
  const host = asModule(`export const resolvePreferredOpenClawTmpDir = () => ${JSON.stringify(folder)},
    normalizeAccountId = (id) => id, withFileLock = null;`);
  register(asModule(`export const resolve = (name, context, next) =>
    next(name.startsWith("openclaw/") ? ${JSON.stringify(host)} : name, context);`));
  process.env.OPENCLAW_STATE_DIR = folder;
  // Its sign-in has WeChat's host written into it.
  const { fetch } = globalThis;
  globalThis.fetch = (url, options) => fetch(origin + new URL(url).pathname + new URL(url).search, options);
  const load = (name) => import(pathToFileURL(`node_modules/@tencent-weixin/openclaw-weixin/dist/src/${name}.js`));
  const [login, api, { downloadMediaFromItem }, { sendWeixinMediaFile }] = await Promise.all(
    ["auth/login-qr", "api/api", "media/media-download", "messaging/send-media"].map(load),
  );

  const { sessionKey } = await login.startWeixinLoginWithQr({ apiBaseUrl: origin });
  const granted = await login.waitForWeixinLogin({ sessionKey, apiBaseUrl: origin });
  const [opts, cdnBaseUrl] = [{ baseUrl: granted.baseUrl, token: granted.botToken }, `${origin}/c2c`];
  await api.notifyStart(opts);
  const [message] = (await api.getUpdates(opts)).msgs;
  const [to, contextToken] = [message.from_user_id, message.context_token];
  let text;
  const saveMedia = async (bytes, _type, _folder, _limit, name) => {
    text = bytes.toString();
    writeFileSync(`${folder}/${name}`, bytes);
    return { path: `${folder}/${name}` };
  };
  const deps = { cdnBaseUrl, saveMedia, log() {}, errLog: console.error, label: "oracle" };
  const filePath = (await downloadMediaFromItem(message.item_list[0], deps)).decryptedFilePath;
  const { typing_ticket } = await api.getConfig({ ...opts, ilinkUserId: to, contextToken });
  await api.sendTyping({ ...opts, body: { ilink_user_id: to, typing_ticket, status: 1 } });
  await sendWeixinMediaFile({ filePath, to, text, opts: { ...opts, contextToken }, cdnBaseUrl });
  return { id: message.message_id, owner: granted.userId };
}

console.log(JSON.stringify(await { seal, upload, weixin }[process.argv[2]](JSON.parse(process.argv[3]))));
