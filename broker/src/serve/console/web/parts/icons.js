// Line drawings on a grid of 16.

import { svg } from "../lib/dom.js";

const PATHS = {
  query: "M5.5 4 2 8l3.5 4M10.5 4 14 8l-3.5 4",
  list: "M5.5 4H14M5.5 8H14M5.5 12H14M2.2 4h.1M2.2 8h.1M2.2 12h.1",
  inbox: "M2 9l1.8-6h8.4L14 9v4H2zM2 9h3.5l1 1.8h3l1-1.8H14",
  source: "M2 8h8M7 5l3 3-3 3M8 2.5h5.5v11H8",
  graph: "M1.5 6.5h3v3h-3zM11 2h3.5v3H11zM11 11h3.5v3H11zM4.5 8c4 0 2.5-4.5 6.5-4.5M4.5 8c4 0 2.5 4.5 6.5 4.5",
  model: "M8 1.5l5.5 3.2v6.6L8 14.5l-5.5-3.2V4.7zM8 8v6.5M8 8 2.5 4.7M8 8l5.5-3.3",
  load: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  reject: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  trace: "M3.5 2v8.5a2 2 0 0 0 2 2H13M3.5 4a2 2 0 0 0 2 2H13M11 4l2 2-2 2M11 10.5l2 2-2 2",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5 14 14",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  keys: "M1.5 4h13v8h-13zM4.5 6.7h.1M8 6.7h.1M11.5 6.7h.1M5.5 9.5h5",
  user: "M8 2.5a2.6 2.6 0 1 0 0 5.2 2.6 2.6 0 0 0 0-5.2zM2.8 14c.4-5 10-5 10.4 0",
  lock: "M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7",
  chart: "M3 13.5v-4M6.3 13.5V3M9.6 13.5V6.5M13 13.5v-3",
  yes: "M3.5 8.5l3 3 6-7",
  no: "M4.5 4.5l7 7M11.5 4.5l-7 7",
  maybe: "M4 8h.1M8 8h.1M12 8h.1",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
