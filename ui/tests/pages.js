import assert from "node:assert/strict";
import { open, say, scenario } from "./rig.js";

const session = `a-session-with-a-long-name-${"x".repeat(80)}`;
await say(session, `VERDICT smart 0.9 ${"a long reason ".repeat(10)}END`);
await say(session, "VERDICT fast 0.3 unsure END BUSY large");

/** What shows that a page has loaded, and what opens the rest of it. @type {[string, string, string?][]} */
const PAGES = [
  ["overview", ".chart"],
  ["decisions", ".decision-detail", "button.decision-line"],
  ["sessions", ".turn", "td a"],
  ["settings", ".of-store", ".fold button"],
  ["keys", "dialog", ".page-header button"],
];

for (const [locale, width, colorScheme, title] of /** @type {const} */ ([
  ["en-GB", 1280, "light", "Overview"],
  ["zh-CN", 360, "dark", "概览"],
  ["de-DE", 360, "light", "Overview"],
])) {
  scenario(
    `every page fits ${width}px in ${locale}, with every control named`,
    async (page) => {
      await open(page, "overview");
      assert.equal(await page.locator("h1").innerText(), title);
      for (const [section, ready, opener] of PAGES) {
        await page.locator(`nav a[href="#/${section}"]`).click();
        if (opener) await page.locator(opener).first().click();
        await page.locator(ready).first().waitFor();
        await page.locator(".skeleton").first().waitFor({ state: "detached" });
        assert.ok(
          (await page.evaluate(() => document.documentElement.scrollWidth)) <= width,
          section,
        );
        const outline = await page.locator("body").ariaSnapshot();
        assert.doesNotMatch(
          outline,
          /- (button|link|textbox|searchbox|combobox|spinbutton|switch|slider)(:|$| \[)/m,
        );
        assert.doesNotMatch(outline, /undefined|NaN|\[object|\{\w+\}/);
      }
    },
    { locale, colorScheme, viewport: { width, height: 800 } },
  );
}
