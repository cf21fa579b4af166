// The trace of a result, by its id.

import { call } from "../lib/api.js";
import { h, link } from "../lib/dom.js";
import { traceTree } from "../parts/trace.js";
import { empty, heading, later } from "../parts/ui.js";

/** @import {Visit} from "../lib/types.js" */

/** @param {Visit} visit */
export function tracePage({ name, signal, me }) {
  const box = { id: "find", class: "mono", placeholder: "1-2041-0", "aria-label": "A result's id", required: true };
  const id = h("input", { ...box, value: name, pattern: "\\s*\\d+-\\d+-\\d+\\s*", "data-focus": !name });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    location.assign(link("trace", id.value.trim()));
  };
  const form = h("form", { class: "row", onsubmit }, id, h("button", { type: "submit", class: "button" }, "Trace"));
  const advice =
    "Give a result's `Harken-Id`, or open a result in a live feed, to see the events behind it through every topic between.";
  const body = name
    ? later(async () => h("div", "pad", traceTree(await call("trace", { id: name }, signal), me)))
    : empty("trace", "Where did it come from?", advice);
  return [heading("Trace"), h("section", "card", h("header", {}, form), body)];
}
