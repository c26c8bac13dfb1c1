// The Judge in force: its source, a test of the connection, and its rubric.

import { get, send } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { latency } from "../../core/format.js";
import { t } from "../../core/i18n.js";
import { Resource, Task } from "../../core/resource.js";
import { button } from "../../parts/controls.js";
import { badge, failure, loaded, notice } from "../../parts/layout.js";

/** @import { Judge, JudgeTest } from "../../core/types.js" */
/** @import { Draft } from "./draft.js" */

const SERVICE = "judge.service";

/** @param {JudgeTest} result */
const testNotice = ({ ok, by, hold, elapsed_ms }) =>
  ok
    ? notice("good", t("judge.test.ok", { by: by ?? "", time: latency(elapsed_ms) }))
    : notice("bad", t(`hold.${hold ?? "unavailable"}`));

export function judgePanel() {
  /** @type {Resource<Judge>} */
  const judge = new Resource(() => get("/judge"));
  const test = new Task();
  /** @type {JudgeTest | undefined} */
  let result;
  let showsRubric = false;

  async function runTest() {
    result = undefined;
    result = await send("POST", "/judge/test");
  }
  const flipRubric = () => {
    showsRubric = !showsRubric;
  };

  /** @param {Draft} draft */
  return (draft) =>
    h(
      ".panel.stack",
      null,
      loaded(judge, ({ source, routes, custom, rubric }) => [
        h(
          ".row",
          null,
          h("strong", null, t(`judge.${source}`)),
          routes.map((route) => badge("plain mono", route)),
        ),
        h("p.muted.small", null, t("judge.test.help")),
        h(
          ".row",
          null,
          button(t(test.busy ? "judge.testing" : "judge.test"), () => test.run(runTest), {
            idle: test.busy,
          }),
          button(t(custom ? "judge.rubric.custom" : "judge.rubric"), flipRubric, {
            "aria-expanded": showsRubric,
          }),
          draft.holds(SERVICE) &&
            button(t("judge.useChat"), () => draft.removeTable(SERVICE), {
              disabled: draft.base.read_only,
            }),
        ),
        failure(test.error),
        result && testNotice(result),
        showsRubric &&
          h("pre.rubric", { tabindex: 0, role: "region", "aria-label": t("judge.rubric") }, rubric),
      ]),
    );
}
