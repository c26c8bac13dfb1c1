import { h } from "../core/dom.js";

/** Strokes on a 16-unit square. */
const PATHS = {
  overview: "M3 13V8M8 13V3M13 13V6",
  decisions: "M2 11.5h12M2 11.5h2c4 0 3-7 7-7h3M12 2.5l2 2-2 2",
  sessions: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  settings:
    "M2 5h6m4 0h2M2 11h2m4 0h6M8 5a2 2 0 1 0 4 0 2 2 0 1 0-4 0M4 11a2 2 0 1 0 4 0 2 2 0 1 0-4 0",
  keys: "M2 10.5a3 3 0 1 0 6 0 3 3 0 1 0-6 0M7.3 8.3 13 2.6M11 4.8l2 2",
  up: "M8 13V3M4 7l4-4 4 4",
  down: "M8 3v10M4 9l4 4 4-4",
  right: "M3 8h10M9 4l4 4-4 4",
  left: "M13 8H3M7 4 3 8l4 4",
  pause: "M6 4v8M10 4v8",
  pin: "M8 10v4M4 10h8l-2-3V2.5H6V7z",
  chevron: "M6 4l4 4-4 4",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3v10M3 8h10",
  check: "M3 8.5 6.5 12 13 4.5",
  alert: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.01",
  info: "M2 8a6 6 0 1 0 12 0A6 6 0 1 0 2 8M8 7.5V11M8 5.2v.01",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  copy: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  moon: "M13.5 9.5A6 6 0 1 1 6.5 2.5a5.5 5.5 0 0 0 7 7",
  sun: "M5.5 8a2.5 2.5 0 1 0 5 0 2.5 2.5 0 1 0-5 0M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  exit: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: PATHS[name] }));
