// Every setting. Edits gather in a draft, which is checked as it grows and saved all at once.

import { ApiError, get, hasStatus, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { Resource, Task } from "../core/resource.js";
import { button, form, submitButton } from "../parts/controls.js";
import { failure, loaded, notice, pageHeader } from "../parts/layout.js";
import { Draft } from "./settings/draft.js";
import { REPLAY_DAYS, replayNote } from "./settings/gear.js";
import { settingsSections } from "./settings/sections.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Change, Config, Consequences, Page, Replay, Saved } from "../core/types.js" */

const TYPING_PAUSE_MS = 300;

/** Outlives the page, so that a look at another one loses no edit. @type {Draft | undefined} */
let draft;

addEventListener("beforeunload", (event) => {
  if (draft?.isDirty) event.preventDefault();
});

/** A row whose model has not been chosen yet is not a mistake. @param {Change} change */
const isComplete = ({ value }) =>
  !(Array.isArray(value) && value.some((it) => /^[\w-]+\/$/.test(it)));
const changes = () => draft?.changes.filter(isComplete) ?? [];
const replayable = () => changes().filter(({ key }) => draft?.base.replayable.includes(key));

/** @param {Saved} saved */
const savedNotice = ({ restart, overridden }) =>
  notice(
    restart.length || overridden.length ? "warn" : "good",
    t("settings.saved"),
    restart.length > 0 && ` ${t("settings.saved.restart", { keys: restart.join(", ") })}`,
    overridden.length > 0 &&
      ` ${t("settings.saved.overridden", { keys: overridden.map(([key]) => key).join(", ") })}`,
  );

/** @param {Change[]} theirs */
const conflictNotice = (theirs) =>
  notice(
    "warn",
    h("strong", null, t("settings.conflict")),
    " ",
    t("settings.conflict.help"),
    theirs.map(({ key, value }) => h("p.mono", null, `${key} = ${JSON.stringify(value ?? null)}`)),
  );

/** Calls `act` once `watched` has changed and then rested. @param {() => unknown} watched @param {() => void} act */
function onceSettled(watched, act) {
  let last = JSON.stringify(watched());
  /** @type {number | undefined} */
  let timer;
  return () => {
    const now = JSON.stringify(watched());
    if (now === last) return;
    last = now;
    clearTimeout(timer);
    timer = setTimeout(act, TYPING_PAUSE_MS);
  };
}

/** @returns {Page} */
export function settingsPage() {
  const sections = settingsSections();
  const saving = new Task();
  /** What came of the last save. It is shown until `dirty` no longer holds. @type {{ view: Child, dirty: boolean } | undefined} */
  let outcome;

  const config = new Resource(async () => {
    /** @type {Config} */
    const read = await get("/config");
    // A draft keeps the version that it began from, so that saving it notices edits made since.
    if (!draft?.isDirty && draft?.base.version !== read.version) draft = new Draft(read);
    return read;
  });
  /** @type {Resource<Consequences | null>} */
  const preview = new Resource(async () =>
    changes().length ? send("POST", "/config/preview", { changes: changes() }) : null,
  );
  /** Reads every call of its period, so it waits until the form is drawn. @type {Resource<Replay> | undefined} */
  let replay;
  const watchers = [
    onceSettled(changes, () => {
      saving.error = undefined;
      preview.reload();
    }),
    onceSettled(replayable, () => replay?.reload()),
  ];

  /** @param {Draft} edited */
  async function save(edited) {
    const { changes } = edited;
    outcome = undefined;
    try {
      /** @type {Saved} */
      const saved = await send("PATCH", "/config", {
        version: edited.base.version,
        changes,
      });
      /** @type {Config} */
      const base = await get("/config");
      edited.forget(changes);
      edited.rebase(base);
      outcome = { view: savedNotice(saved), dirty: false };
    } catch (error) {
      /** @type {Config | undefined} */
      const newer = hasStatus(error, 409) ? await get("/config") : undefined;
      if (!newer || newer.version === edited.base.version) throw error;
      outcome = { view: conflictNotice(edited.rebase(newer)), dirty: true };
    }
    // A read that began before the save must not bring the old settings back.
    config.reload();
    sections.refresh();
  }

  /** @param {Draft} edited */
  function saveBar(edited) {
    if (outcome?.dirty !== edited.isDirty) outcome = undefined;
    if (!edited.isDirty && !outcome) return null;
    const dismiss = () => {
      outcome = undefined;
      if (!edited.isDirty) return;
      draft = new Draft(edited.base);
      config.reload();
    };
    const count = new Set([...edited.changes.map((it) => it.key), ...edited.unreadable]).size;
    return h(
      ".save-bar.stack",
      { key: "save" },
      edited.isDirty && [outcome?.view, failure(saving.error ?? preview.error)],
      h(
        ".row.apart",
        null,
        edited.isDirty ? h("strong", null, t("settings.unsaved", { n: count })) : outcome?.view,
        h(
          ".row",
          null,
          button(t(edited.isDirty ? "settings.discard" : "done"), dismiss),
          edited.isDirty && submitButton(t("save"), saving.busy || edited.unreadable.size > 0),
        ),
      ),
    );
  }

  /** @param {Draft} edited */
  function editor(edited) {
    replay ??= new Resource((signal) =>
      send("POST", "/replay", { changes: replayable(), since: `${REPLAY_DAYS}d` }, signal),
    );
    for (const watch of watchers) watch();
    const error = saving.error ?? preview.error;
    const submit = () =>
      edited.isDirty && !edited.unreadable.size && saving.run(() => save(edited));
    return form(
      ".sections",
      submit,
      edited.base.read_only && notice("warn", t("settings.readOnly")),
      sections.view({
        draft: edited,
        problem: error instanceof ApiError ? error : undefined,
        consequences: preview.data ?? edited.base.consequences,
        replay: replayNote(replay),
      }),
      saveBar(edited),
    );
  }

  return {
    poll: () => config.poll(),
    leave: () => replay?.cancel(),
    view: () => [
      pageHeader(t("nav.settings"), [
        t("settings.lead"),
        " ",
        draft && h("code", null, draft.base.path),
      ]),
      loaded(config, () => draft && editor(draft)),
    ],
  };
}
