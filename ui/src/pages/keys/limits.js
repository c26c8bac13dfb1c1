// A key's limits, as a summary and as a form.

import { h } from "../../core/dom.js";
import { t } from "../../core/i18n.js";
import { Task } from "../../core/resource.js";
import {
  button,
  form,
  input,
  labelled,
  select,
  submitButton,
  toggle,
} from "../../parts/controls.js";
import { badge, failure } from "../../parts/layout.js";

/** @import { Props } from "../../core/dom.js" */
/** @import { Key, Limits } from "../../core/types.js" */

const AMOUNTS = /** @type {const} */ ([
  "daily_usd",
  "monthly_usd",
  "requests_per_minute",
  "concurrent_requests",
]);
const GEARS = /** @type {const} */ (["eco", "default", "sport"]);

/** Budgets are left out, being shown beside the spend. @param {Limits} limits */
export function limitsSummary(limits) {
  const parts = [
    limits.requests_per_minute && t("limit.perMinute", { n: limits.requests_per_minute }),
    limits.concurrent_requests && t("limit.atOnce", { n: limits.concurrent_requests }),
    limits.tier_ceiling === "fast" && t("limit.fastOnly"),
    limits.gear && t("gear.named", { gear: t(`gear.${limits.gear}`) }),
    limits.providers?.join(", "),
    limits.any_model && t("limit.anyModel"),
    (limits.daily_usd ?? limits.monthly_usd) && t("limit.budget"),
  ].filter(Boolean);
  return parts.length
    ? h(
        ".row",
        null,
        parts.map((part) => badge("plain", part)),
      )
    : h("span.muted", null, t("limit.none"));
}

/**
 * @param {Key | undefined} key The key to limit, or none for a new one.
 * @param {(wanted: { name: string, admin: boolean, limits: object }) => Promise<unknown>} save
 * @param {() => void} cancel
 */
export function keyForm(key, save, cancel) {
  const task = new Task();
  /** @type {Record<string, string>} */
  const texts = Object.fromEntries(
    Object.entries(key?.limits ?? {}).map(([name, value]) => [name, String(value ?? "")]),
  );
  const switches = { admin: false, any_model: key?.limits.any_model ?? false };

  function submit() {
    const providers = texts.providers?.split(/[\s,，]+/).filter(Boolean);
    const limits = {
      ...Object.fromEntries(
        AMOUNTS.map((name) => [name, texts[name] ? Number(texts[name]) : null]),
      ),
      providers: providers?.length ? providers : null,
      tier_ceiling: texts.tier_ceiling || null,
      gear: texts.gear || null,
      any_model: switches.any_model,
    };
    return save({ name: texts.name?.trim() ?? "", admin: switches.admin, limits });
  }

  /** @param {string} name */
  const setter = (name) => (/** @type {string} */ text) => {
    texts[name] = text;
  };
  /** @param {"name" | keyof Limits} name @param {Props} props */
  const field = (name, props) =>
    labelled(t(`limit.${name}`), input(props, texts[name] ?? "", setter(name)));
  /** @param {keyof Limits} name @param {[string, string][]} choices */
  const choice = (name, choices) =>
    labelled(t(`limit.${name}`), select({}, choices, texts[name] ?? "", setter(name)));
  /** @param {keyof typeof switches} name */
  const flag = (name) =>
    h(
      "label.row",
      null,
      toggle({}, switches[name], (on) => {
        switches[name] = on;
      }),
      t(`limit.${name}`),
    );

  return () =>
    form(
      ".stack",
      () => task.run(submit),
      !key && field("name", { required: true, maxlength: 64 }),
      h(
        ".pair",
        null,
        AMOUNTS.map((name) =>
          field(name, {
            type: "number",
            placeholder: t("limit.none"),
            ...(name.endsWith("_usd") ? { min: 0, step: "any" } : { min: 1, step: 1 }),
          }),
        ),
        choice("tier_ceiling", [
          ["", t("limit.none")],
          ["fast", t("label.fast")],
          ["smart", t("label.smart")],
        ]),
        choice("gear", [
          ["", t("limit.routersGear")],
          ...GEARS.map((it) => /** @type {[string, string]} */ ([it, t(`gear.${it}`)])),
        ]),
      ),
      field("providers", { placeholder: t("limit.allProviders") }),
      flag("any_model"),
      !key && flag("admin"),
      failure(task.error),
      h(
        ".row.end",
        null,
        button(t("cancel"), cancel),
        submitButton(t(key ? "save" : "create"), task.busy),
      ),
    );
}
