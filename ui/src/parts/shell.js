// What surrounds every page: the brand, navigation, the feed's state, theme and sign-out.

import { credential } from "../core/api.js";
import { focus, h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { isDark, switchTheme } from "../core/theme.js";
import { button, iconButton } from "./controls.js";
import { icon } from "./icon.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Feed } from "../core/feed.js" */
/** @import { Identity } from "../core/types.js" */

export const SECTIONS = /** @type {const} */ ([
  "overview",
  "decisions",
  "sessions",
  "settings",
  "keys",
]);
/** @typedef {(typeof SECTIONS)[number]} Section */

const FEED_TONES = { live: "good", connecting: "plain", offline: "bad" };

const brand = () =>
  h(
    ".brand",
    null,
    h("img", { src: "/ui/icon.svg", alt: "", width: 24, height: 24 }),
    "shift-router",
  );

function signOut() {
  credential.clear();
  location.reload();
}

/** The page before anyone is let in. @param {Child} body */
export const gate = (body) =>
  h("main.gate", null, brand(), h(".card.padded.stack", null, h("h1", null, t("signIn")), body));

/** @param {{ section: Section, who: Identity, feed: Feed["state"], signIn: () => void }} state @param {Child} body */
export function shell({ section, who, feed, signIn }, body) {
  /** @param {Section} name */
  const link = (name) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === section ? "page" : null },
      icon(name),
      t(`nav.${name}`),
    );
  const seesAll = who.admin || !who.keys_required;
  return h(
    ".shell",
    { key: "shell" },
    button(t("skip"), () => focus("main"), { class: "skip" }),
    h(
      "header.side",
      null,
      brand(),
      h(
        "nav",
        null,
        SECTIONS.filter((name) => seesAll || (name !== "settings" && name !== "keys")).map(link),
      ),
      h(
        "footer",
        null,
        h("span.dot", { class: FEED_TONES[feed], role: "status" }, t(`feed.${feed}`)),
        iconButton(
          isDark() ? "sun" : "moon",
          t(isDark() ? "theme.light" : "theme.dark"),
          switchTheme,
        ),
        credential.get() ? iconButton("exit", t("signOut"), signOut) : button(t("signIn"), signIn),
      ),
    ),
    h("main", { id: "main", tabindex: -1 }, body),
  );
}
