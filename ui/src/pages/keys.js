// The router's own keys: who has one, what each may do, and what each has used.

import { get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, money } from "../core/format.js";
import { t } from "../core/i18n.js";
import { Resource, Task } from "../core/resource.js";
import { button, dialog, form, snippet, submitButton } from "../parts/controls.js";
import { unknownMark } from "../parts/figures.js";
import {
  badge,
  empty,
  failure,
  loaded,
  meter,
  notice,
  pageHeader,
  table,
} from "../parts/layout.js";
import { keyForm, limitsSummary } from "./keys/limits.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Figures, Key, Page, Report } from "../core/types.js" */

/**
 * Spend beside its limit. A limit counts an unpriced call as free, which the page must not show as $0.
 * @param {number | null} counted @param {number | null} limit @param {Figures | undefined} month
 */
function budget(counted, limit, month) {
  const usd = month?.cost_usd === null && !counted ? null : counted;
  const share = limit ? (counted ?? 0) / limit : null;
  return h(
    ".stack.tight",
    null,
    h(
      "span",
      null,
      money(usd),
      month && unknownMark(month),
      limit !== null && h("span.muted", null, ` / ${money(limit)}`),
    ),
    share !== null && meter(share, share >= 1 ? "bad" : share >= 0.8 ? "warn" : "spend"),
  );
}

/** @returns {Page} */
export function keysPage() {
  /** @type {Resource<{ required: boolean, keys: Key[] }>} */
  const keys = new Resource(() => get("/keys"));
  /** @type {Resource<Report>} */
  const usage = new Resource(() => get("/report", { by: "key", since: "month" }));
  /** @type {(() => Child) | undefined} */
  let modal;
  const close = () => {
    modal = undefined;
  };
  /** @param {string} title @param {() => Child} body */
  function open(title, body) {
    modal = () => dialog(title, close, body());
  }
  /** @param {Key} key */
  const pathOf = (key) => `/keys/${encodeURIComponent(key.name)}`;
  const done = () => keys.reload().then(close);

  /** @param {{ key: Key, secret: string }} created */
  function showSecret({ key, secret }) {
    keys.reload();
    open(t("keys.created", { name: key.name }), () =>
      h(
        ".stack",
        null,
        h("p.muted", null, t("keys.once")),
        snippet(secret),
        h(".row.end", null, button(t("done"), close, { class: "primary" })),
      ),
    );
  }

  function create() {
    const body = keyForm(
      undefined,
      (wanted) => send("POST", "/keys", wanted).then(showSecret),
      close,
    );
    open(t("keys.create"), () =>
      h(".stack", null, !keys.data?.required && notice("warn", t("keys.first")), body()),
    );
  }

  /** @param {Key} key */
  const limit = (key) =>
    open(
      t("keys.limitsOf", { name: key.name }),
      keyForm(key, ({ limits }) => send("PUT", `${pathOf(key)}/limits`, limits).then(done), close),
    );

  /** @param {Key} key */
  function revoke(key) {
    const task = new Task();
    open(t("keys.revokeOf", { name: key.name }), () =>
      form(
        ".stack",
        () => task.run(() => send("DELETE", pathOf(key)).then(done)),
        h("p.muted", null, t("keys.revoke.help")),
        failure(task.error),
        h(
          ".row.end",
          null,
          button(t("cancel"), close),
          submitButton(t("keys.revoke"), task.busy, "danger"),
        ),
      ),
    );
  }

  /** @param {Key} key */
  const name = (key) => [
    h(
      ".row",
      null,
      h("strong", { class: key.revoked_at && "muted" }, key.name),
      key.admin && badge("plain", t("keys.admin")),
      key.revoked_at !== null && badge("bad", t("keys.revoked")),
    ),
    h("span.mono.muted", null, `${key.hint}…`),
  ];

  /** @param {Key} key */
  const actions = (key) =>
    key.revoked_at === null &&
    h(
      ".row.end",
      null,
      button(t("keys.limits"), () => limit(key), {
        "aria-label": t("keys.limitsOf", { name: key.name }),
      }),
      button(t("keys.revoke"), () => revoke(key), {
        class: "bare",
        "aria-label": t("keys.revokeOf", { name: key.name }),
      }),
    );

  /** @param {Key} key */
  const used = (key) => usage.data?.rows.find((row) => row.name === key.name);

  /** @param {{ keys: Key[] }} answer */
  const list = ({ keys }) =>
    keys.length
      ? table(
          [
            { name: t("key"), cell: name },
            { name: t("keys.limits"), cell: (it) => limitsSummary(it.limits), class: "wide" },
            {
              name: t("keys.requests"),
              cell: (it) => count(usage.data && (used(it)?.calls ?? 0)),
              class: "number",
            },
            {
              name: t("keys.today"),
              cell: (it) => budget(it.today_usd, it.limits.daily_usd, used(it)),
              class: "number",
            },
            {
              name: t("keys.month"),
              cell: (it) => budget(it.month_usd, it.limits.monthly_usd, used(it)),
              class: "number",
            },
            { name: t("keys.actions"), cell: actions, class: "actions" },
          ],
          keys,
          (it) => it.name,
        )
      : empty(t("keys.none"), t("keys.none.help"));

  return {
    poll() {
      keys.poll();
      usage.poll();
    },
    view: () => [
      pageHeader(
        t("nav.keys"),
        t("keys.lead"),
        button(t("keys.create"), create, { class: "primary" }),
      ),
      h(".card.keys", null, loaded(keys, list)),
      modal?.(),
    ],
  };
}
