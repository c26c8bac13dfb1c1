// Sections whose tables the user names: providers, models and clients. One is edited at a time.

import { h } from "../../core/dom.js";
import { price } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { button, input } from "../../parts/controls.js";
import { childKey } from "./draft.js";

/** @import { RouteStatus } from "../../core/types.js" */
/** @import { Draft } from "./draft.js" */

/** @param {string} section */
export function namedTables(section) {
  /** @type {string[]} */
  const added = [];
  let chosen = "";
  let typed = "";

  function add() {
    chosen = typed.trim();
    added.push(chosen);
    typed = "";
  }

  /** Enter would otherwise save the whole form. @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (typed.trim()) add();
  }

  /** @param {Draft} draft @param {RouteStatus[]} routes @returns The chooser, and the key of the chosen table. */
  return (draft, routes) => {
    const inUse =
      { providers: draft.base.providers, models: routes.map((it) => it.route) }[section] ?? [];
    const names = [
      ...new Set([...inUse, ...Object.keys(draft.base.config[section] ?? {}), ...added]),
    ];
    const name = names.includes(chosen) ? chosen : names[0];
    const table = name && childKey(section, name);

    /** @param {string} name */
    function priceOf(name) {
      const known = routes.find((it) => it.route === name);
      if (section !== "models" || !known) return null;
      return known.price
        ? h(
            "span.muted.small",
            null,
            t("price.pair", { input: price(known.price.input), output: price(known.price.output) }),
          )
        : h("span.toned.warn.small", null, t("price.unknown"));
    }
    /** @param {string} it */
    const tab = (it) =>
      h(
        "button",
        {
          type: "button",
          key: it,
          "aria-pressed": it === name,
          onclick: () => {
            chosen = it;
          },
        },
        h("span.mono", null, it),
        priceOf(it),
      );
    const { read_only: disabled } = draft.base;
    const label = t(section === "models" ? "tables.route" : "tables.name");

    const chooser = h(
      ".panel.stack",
      null,
      names.length > 0 && h(".gears", null, names.map(tab)),
      h(
        ".row",
        null,
        input(
          { class: "short", "aria-label": label, placeholder: label, disabled, onkeydown },
          typed,
          (text) => {
            typed = text;
          },
        ),
        button(t("tables.add"), add, { idle: !typed.trim() }),
        table &&
          draft.holds(table) &&
          button(t("tables.remove", { name }), () => draft.removeTable(table), {
            class: "bare",
            disabled,
          }),
      ),
    );
    return { chooser, table };
  };
}
