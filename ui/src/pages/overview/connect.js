// What an install with no traffic shows in place of figures.

import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { snippet } from "../../parts/controls.js";
import { card, withCode } from "../../parts/layout.js";

/** @param {string} title @param {string} help @param {string} text */
const way = (title, help, text) =>
  h(
    "li.way",
    null,
    h("div", null, h("h3", null, title), h("p.muted.small", null, withCode(help))),
    snippet(text),
  );

export const connectCard = () =>
  card(
    t("connect"),
    h("span.dot.muted.small.warn", null, t("connect.waiting")),
    h(
      "ul",
      null,
      way(t("connect.run"), t("connect.run.help"), "shift-router run -- claude"),
      way(t("connect.keep"), t("connect.keep.help"), "shift-router connect codex"),
      way(
        t("connect.other"),
        t("connect.other.help"),
        `export OPENAI_BASE_URL=${location.origin}/v1\nexport ANTHROPIC_BASE_URL=${location.origin}`,
      ),
      way(
        t("connect.demo"),
        t("connect.demo.help"),
        "shift-router demo --serve --listen 127.0.0.1:0",
      ),
    ),
  );
