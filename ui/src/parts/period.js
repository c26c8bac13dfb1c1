// The period that the figures cover, which holds from page to page.

import { day, dayAndHour, hour } from "../core/format.js";
import { t } from "../core/i18n.js";
import { segmented } from "./controls.js";

/** @import { ReportRow } from "../core/types.js" */
/** @import { Bucket } from "./chart.js" */

const PERIODS = /** @type {const} */ ({
  day: { by: "hour", length: 24 },
  week: { by: "day", length: 7 },
  month: { by: "day", length: 30 },
});
const HOUR_MS = 3_600_000;

/** @type {keyof typeof PERIODS} */
let chosen = "day";

/** @param {() => void} changed */
export const periodPicker = (changed) =>
  segmented(
    t("period"),
    [
      ["day", t("period.day")],
      ["week", t("period.week")],
      ["month", t("period.month")],
    ],
    chosen,
    (period) => {
      chosen = period;
      changed();
    },
  );

/** The chosen period as of now, in whole local hours or days. */
export function currentPeriod() {
  const { by, length } = PERIODS[chosen];
  const now = new Date();
  const thisHour =
    now.getTime() - (now.getMinutes() * 60 + now.getSeconds()) * 1000 - now.getMilliseconds();
  const starts = Array.from({ length }, (_, index) => {
    const back = length - 1 - index;
    if (by === "hour") return thisHour - back * HOUR_MS;
    return new Date(now.getFullYear(), now.getMonth(), now.getDate() - back).getTime();
  });
  const [tick, name] = by === "hour" ? [hour, dayAndHour] : [day, day];
  return {
    by,
    query: {
      since: new Date(Math.min(...starts)).toISOString(),
      tz: Intl.DateTimeFormat().resolvedOptions().timeZone,
    },
    /** The report leaves out quiet times, which are a known zero. @param {ReportRow[]} rows @returns {Bucket[]} */
    buckets: (rows) =>
      starts.map((start) => {
        const row = rows.find((it) => it.start === start) ?? {
          cost_usd: 0,
          baseline_usd: 0,
          calls: 0,
        };
        return {
          tick: tick(start),
          name: name(start),
          cost: row.cost_usd,
          baseline: row.baseline_usd,
          calls: row.calls,
        };
      }),
  };
}
