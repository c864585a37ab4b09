// Reads and writes the files of a test's home or workspace.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Empty if there is no such file. @param {string} path */
export const read = (path) => (existsSync(path) ? readFileSync(path, "utf8") : "");

/** @type {(path: string, text: string) => void} */
export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** @type {(path: string, text: string) => void} */
export const append = (path, text) => write(path, read(path) + text);

/** The request that makes the scripted model call a tool. @type {(tool: string, given: object) => string} */
export const calling = (tool, given) => `call ${tool} ${JSON.stringify(given)}`;
