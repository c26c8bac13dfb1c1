// A browser and an agent for the router that tests/e2e/dashboard.rs has started.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Page } from "playwright-core" */

/** @param {string} name */
export const setting = (name) =>
  process.env[name] ?? assert.fail(`${name} is not set: run these tests through cargo`);

export const link = setting("SIGN_IN_LINK");
export const { origin } = new URL(link);

const folders = setting("PATH").split(delimiter);
const browser = await chromium.launch({
  executablePath:
    folders.map((folder) => join(folder, "chromium")).find(existsSync) ??
    assert.fail("chromium is not on PATH"),
  // Chromium will not start as root with its sandbox on.
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
after(() => browser.close());

/**
 * A test on a new page. It fails on any console error, policy violation or outside request.
 * @param {string} name @param {(page: Page) => Promise<unknown>} act
 * @param {BrowserContextOptions & { refusals?: number[] }} [options] `refusals` are the HTTP errors that it provokes.
 */
export function scenario(name, act, { refusals = [], ...options } = {}) {
  test(name, async () => {
    const context = await browser.newContext({ locale: "en-US", ...options });
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(String(error)));
    page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));
    page.on("console", (message) => {
      const isExpected = refusals.some((status) => message.text().includes(`status of ${status}`));
      if (message.type() === "error" && !isExpected)
        faults.push(`${message.text()} ${message.location().url}`);
    });
    try {
      await act(page);
    } finally {
      await context.close();
      if (faults.length) console.error(faults);
    }
    assert.deepEqual(faults, []);
  });
}

/** Signs in by the link, then follows the navigation. @param {Page} page @param {string} section */
export async function open(page, section) {
  await page.goto(link);
  await page.locator(".side .dot.good").waitFor();
  await page.locator(`nav a[href="#/${section}"]`).click();
}

/** @param {Page | import("playwright-core").Locator} within @param {string} name */
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** @type {Map<string, object[]>} */
const histories = new Map();

/**
 * Sends the next turn of a session.
 * @param {string} session @param {string} text @param {{ key?: string, model?: string }} [options]
 */
export async function say(session, text, { key, model = "auto" } = {}) {
  const messages = [...(histories.get(session) ?? []), { role: "user", content: text }];
  const response = await fetch(`${origin}/v1/chat/completions`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      "x-session-id": session,
      ...(key && { authorization: `Bearer ${key}` }),
    },
    body: JSON.stringify({ model, messages }),
  });
  const { choices } = await response.json();
  if (response.ok) histories.set(session, [...messages, choices[0].message]);
  const shift = (/** @type {string} */ name) => response.headers.get(`x-shift-${name}`);
  return {
    status: response.status,
    tier: shift("tier"),
    route: shift("route"),
    action: shift("action"),
    decision: shift("decision"),
  };
}
