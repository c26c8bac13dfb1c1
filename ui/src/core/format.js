// Figures as people read them. Unknown is a dash, never a zero.

import { locale } from "./i18n.js";

export const UNKNOWN = "—";

/** @param {Intl.NumberFormatOptions} options @returns {(value: number | null | undefined) => string} */
function numbers(options) {
  const format = new Intl.NumberFormat(locale, options);
  return (value) => (value == null ? UNKNOWN : format.format(value).replace("-", "−"));
}

/** @param {Intl.DateTimeFormatOptions} options @returns {(at: number) => string} */
const dates = (options) => new Intl.DateTimeFormat(locale, { hourCycle: "h23", ...options }).format;

/** @type {Intl.NumberFormatOptions} */
const USD = { style: "currency", currency: "USD", currencyDisplay: "narrowSymbol" };
const cents = numbers(USD);
const tiny = numbers({ ...USD, maximumSignificantDigits: 2 });

/** Small amounts keep two digits, so that they never round to nothing. @param {number | null | undefined} usd */
export const money = (usd) => (usd && Math.abs(usd) < 0.01 ? tiny(usd) : cents(usd));
export const price = numbers({ ...USD, maximumFractionDigits: 4 });
export const count = numbers({});
export const compact = numbers({ notation: "compact", maximumFractionDigits: 1 });
export const percent = numbers({ style: "percent" });
export const finePercent = numbers({ style: "percent", maximumFractionDigits: 1 });

/** @param {number | null | undefined} ms */
export function latency(ms) {
  if (ms == null) return UNKNOWN;
  return ms < 1000 ? `${count(ms)} ms` : `${count(Math.round(ms / 100) / 10)} s`;
}

/** As a clock shows it: `4:07`, `1:04:07`. @param {number} ms */
export function countdown(ms) {
  const seconds = Math.max(0, Math.ceil(ms / 1000));
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  return parts
    .slice(parts[0] ? 0 : 1)
    .map((part, index) => String(part).padStart(index ? 2 : 1, "0"))
    .join(":");
}

export const day = dates({ month: "short", day: "numeric" });
export const hour = dates({ hour: "2-digit", minute: "2-digit" });
export const dayAndHour = dates({
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
});
export const fullTime = dates({ dateStyle: "medium", timeStyle: "medium" });
const clock = dates({ timeStyle: "medium" });

/** The time of day, with the date unless that is today. @param {number} at */
export const moment = (at) =>
  new Date(at).toDateString() === new Date().toDateString() ? clock(at) : dayAndHour(at);

/** Every mark of an axis gets the digits that its `step` needs. @param {number} usd @param {number} step */
export function axisMoney(usd, step) {
  const needed = step.toFixed(10).replace(/0+$/, "").split(".")[1]?.length ?? 0;
  const digits = needed && Math.max(2, needed);
  return numbers({ ...USD, minimumFractionDigits: digits, maximumFractionDigits: digits })(usd);
}
