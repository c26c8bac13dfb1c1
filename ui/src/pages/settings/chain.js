// An ordered chain of routes, each picked from what its provider lists right now.

import { get } from "../../core/api.js";
import { focus, h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { Resource } from "../../core/resource.js";
import { button, iconButton, input, select } from "../../parts/controls.js";
import { icon } from "../../parts/icon.js";

/** @import { Draft } from "./draft.js" */
/** @import { Control } from "./field.js" */

/** No model's name has a space. */
const CUSTOM = " custom";

/** @param {string} route @returns {[string, string]} */
function split(route) {
  const [provider = "", ...model] = route.split("/");
  return [provider, model.join("/")];
}

/** @param {string[]} names @returns {[string, string][]} */
const options = (names) => [...new Set(names)].filter(Boolean).map((name) => [name, name]);

export function chainEditor() {
  /** @type {Map<string, Resource<{ models: string[] }>>} */
  const listings = new Map();
  /** The id of the row whose model is being typed. */
  let typing = "";

  /** @param {string} provider */
  function listing(provider) {
    const known =
      listings.get(provider) ??
      new Resource(() => get(`/providers/${encodeURIComponent(provider)}/models`));
    listings.set(provider, known);
    return known;
  }

  /** @param {Draft} draft @returns {Control} */
  return (draft) => (field, props) => {
    const routes = draft.routes(field.key);
    const { providers } = draft.base;
    /** @param {number} index */
    const rowId = (index) => `${props.id}:${index}`;
    /** @param {string[]} next @param {string} focused */
    const rearrange = (next, focused) => {
      typing = "";
      draft.set(field, next);
      focus(focused);
    };

    /** @param {string} route @param {number} index */
    function row(route, index) {
      const [provider, model] = split(route);
      const id = rowId(index);
      const models = listing(provider);
      const isTyped = typing === id;
      const n = index + 1;
      /** @param {string} next */
      const replace = (next) => draft.set(field, routes.with(index, next));
      /** @param {string} choice */
      const pick = (choice) => {
        typing = choice === CUSTOM ? id : "";
        if (!typing) replace(`${provider}/${choice}`);
      };
      /** @param {"up" | "down"} way @param {number} to */
      const move = (way, to) =>
        iconButton(
          way,
          t(`chain.${way}`, { route }),
          () =>
            rearrange(routes.toSpliced(index, 1).toSpliced(to, 0, route), `${rowId(to)}:${way}`),
          { id: `${id}:${way}`, idle: to < 0 || to >= routes.length },
        );
      /** @type {[string, string][]} */
      const prompt = model ? [] : [["", t(models.loading ? "loading" : "chain.choose")]];

      return h(
        "li",
        null,
        h("span.rank.muted", null, n),
        select(
          { id: `${id}:provider`, "aria-label": t("chain.provider", { n }) },
          options([...providers, provider, ...draft.base.presets]),
          provider,
          (it) => replace(`${it}/`),
        ),
        select(
          { "aria-label": t("chain.model", { n }), required: true },
          [
            ...prompt,
            ...options([...(models.data?.models ?? []), model]),
            [CUSTOM, t("chain.custom")],
          ],
          isTyped ? CUSTOM : model,
          pick,
        ),
        h(
          ".moves",
          null,
          move("up", index - 1),
          move("down", index + 1),
          iconButton("close", t("chain.remove", { route }), () =>
            rearrange(routes.toSpliced(index, 1), `${props.id}:add`),
          ),
        ),
        isTyped &&
          input(
            {
              id: `${id}:custom`,
              class: "under",
              required: true,
              "aria-label": t("chain.name"),
              placeholder: t("chain.name"),
            },
            model,
            (it) => replace(`${provider}/${it.trim()}`),
          ),
        routes.indexOf(route) < index &&
          model &&
          h("p.under.toned.warn.small", null, t("chain.duplicate")),
        models.error &&
          h(
            "p.under.toned.warn.small",
            null,
            t("chain.unlisted", { cause: models.error.message }),
            " ",
            button(t("retry"), () => models.reload(), { class: "link" }),
          ),
      );
    }

    const add = () =>
      rearrange(
        [...routes, `${providers[0] ?? draft.base.presets[0]}/`],
        `${rowId(routes.length)}:provider`,
      );
    return h(
      "fieldset.chain",
      props,
      h("ol", null, routes.map(row)),
      button([icon("plus"), t("chain.add")], add, { id: `${props.id}:add`, class: "bare" }),
    );
  };
}
