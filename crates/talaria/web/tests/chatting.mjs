// What the tests of the Chat page share.

/** @param {import("playwright-core").Page} page */
export function chatOn(page) {
  const box = page.getByRole("textbox", { name: "Message", exact: true });
  const log = page.getByRole("log");
  return {
    box,
    log,
    /** @param {string} text */
    say: async (text) => {
      await box.fill(text);
      await box.press("Enter");
    },
    /** Until the turn has ended, and the page knows. @param {string} answer */
    answered: async (answer) => {
      await log.locator(".chat-reply", { hasText: answer }).first().waitFor();
      await page.getByRole("button", { name: "Undo" }).waitFor();
    },
    said: () => page.locator(".chat-bubble").allInnerTexts(),
    replies: () => page.locator(".chat-reply").allInnerTexts().then((texts) => texts.map((text) => text.trim())),
    /** @param {string} name */
    press: (name) => page.getByRole("button", { name, exact: true }).last().click(),
  };
}
