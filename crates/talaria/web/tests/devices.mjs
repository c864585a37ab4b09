import assert from "node:assert/strict";
import { MARKUP, test } from "./harness.mjs";

test("a device is paired by the code on the page, and revoked", async ({ page, open, origin, talaria, audit, shot }) => {
  await open("devices");
  await page.getByText("This one").waitFor();
  await shot("devices-empty");
  await page.getByRole("button", { name: "Pair a device" }).click();
  const code = await page.getByRole("dialog").getByLabel("Code").textContent();
  await audit();
  await shot("devices-code");
  const name = MARKUP.slice(0, 90);
  const paired = await fetch(`${origin}/api/devices/pair`, { method: "POST", body: JSON.stringify({ code, name }) });
  const { id, token } = await paired.json();
  const row = page.getByRole("row").filter({ hasText: "Desktop app" });
  await row.getByText(name).waitFor();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await audit();
  await shot("devices-full");

  await row.getByRole("button", { name: "Revoke" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Revoke" }).click();
  await row.waitFor({ state: "detached" });
  assert.equal((await fetch(`${origin}/api/me`, { headers: { authorization: `Bearer ${token}` } })).status, 401);
  assert.ok(!(await talaria("devices")).includes(id));
});

test("the switcher leads to a profile, and keeps other Talarias", async ({ page, open, talaria, audit, shot }) => {
  await talaria("profile", "create", "work", "--clone");
  await open("devices");
  await page.getByRole("button", { name: "Switch default" }).click();
  await page.getByRole("button", { name: "Add a Talaria" }).click();
  await page.getByLabel("Address").fill("javascript:void(0)");
  await page.getByRole("button", { name: "Add", exact: true }).click();
  await page.getByText("give an address such as").waitFor();
  await page.getByLabel("Address").fill("https://home.example/?profile=a#login=secret");
  await page.getByLabel("Name").fill(MARKUP.slice(0, 80));
  await page.getByRole("button", { name: "Add", exact: true }).click();
  const other = page.getByRole("link", { name: "home.example" });
  assert.equal(await other.getAttribute("href"), "https://home.example");
  await audit();
  await shot("switcher");

  await page.getByRole("link", { name: "work" }).click();
  await page.getByRole("button", { name: "Switch work" }).click();
  assert.match(page.url(), /\?profile=work#\/devices$/);
  await page.getByRole("button", { name: /^Remove/ }).click();
  await other.waitFor({ state: "detached" });
});

test("a phone logs in by a code", async ({ page, open, talaria, shot }) => {
  await open("devices");
  await page.getByRole("button", { name: "退出登录" }).click();
  const field = page.getByLabel("配对码");
  await field.fill("0000-0000");
  await field.press("Enter");
  await page.getByText("配对码不正确").waitFor();
  await field.fill((await talaria("devices", "pair")).trim());
  await field.press("Enter");
  await page.getByText("当前设备").waitFor();
  await shot("devices-chinese");
}, { language: "zh" });
