// Serves a reference server over streamable HTTP on a free loopback port, which it prints.
// Arguments: the folder of packages, then `everything` and perhaps `sse`, or `filesystem` and its folder.
import { createServer } from "node:http";
import { Server } from "node:net";

const [packages, name, ...rest] = process.argv.slice(2);
process.stdin.on("end", () => process.exit()).resume();

// `everything` would listen on every interface.
const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.stdout.write(`${this.address().port}\n`));
};
console.log = () => {};
if (rest[0] === "sse") console.error = () => {};

if (name === "everything") {
  await import(`${packages}/server-everything/dist/transports/${rest[0] ?? "streamableHttp"}.js`);
} else {
  // `filesystem` knows only stdio, so the official SDK's two transports are joined.
  const { StreamableHTTPServerTransport } = await import(`${packages}/sdk/dist/esm/server/streamableHttp.js`);
  const { StdioClientTransport } = await import(`${packages}/sdk/dist/esm/client/stdio.js`);
  const args = [`${packages}/server-filesystem/dist/index.js`, ...rest];
  const inner = new StdioClientTransport({ command: process.execPath, args, stderr: "ignore" });
  const outer = new StreamableHTTPServerTransport({ sessionIdGenerator: () => "only" });
  inner.onmessage = (message) => outer.send(message);
  outer.onmessage = (message) => inner.send(message);
  await inner.start();
  createServer((request, response) => outer.handleRequest(request, response)).listen();
}
