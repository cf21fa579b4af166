// A result with the events behind it, and why they matched.

import { call } from "../lib/api.js";
import { h, link } from "../lib/dom.js";
import { counted, moment, nameOf } from "../lib/format.js";
import { drawer } from "./dialogs.js";
import { badge, later, notice } from "./ui.js";
import { pairs, tree } from "./values.js";
import { verdicts } from "./why.js";

/** @import {Identity, Result, Trace} from "../lib/types.js" */

/**
 * @param {Trace} node
 * @param {Identity} me
 * @param {Trace} [effect] The result that it led to.
 * @returns {HTMLElement}
 */
function step(node, me, effect) {
  const name = node.id ? nameOf(node.subject, me.owner) : node.subject;
  const title = h("a", { href: link(node.id ? "subscriptions" : "sources", name) }, name);
  const top = h("span", "row", badge(node.id ? "result" : "event", node.id && "accent"), title);
  top.append(h("span", "dim", moment(node.time)), h("span", "dim last", node.id ?? `message ${node.position}`));
  const whole = h("div", "stack");
  const ontoggle = () => {
    if (whole.hasChildNodes()) return;
    whole.append(tree(node.data));
    if (node.provenance) whole.append(h("h4", {}, "Provenance"), tree(node.provenance));
    if (effect) whole.append(why(effect, node, me));
  };
  const causes = node.causes.map((it) => step(it, me, node));
  return h(
    "li",
    {},
    h("details", { ontoggle }, h("summary", {}, top, pairs(node.data)), whole),
    node.note && notice(node.note, "warn"),
    node.cut && notice("A result names 16 causes at most, so it may have had more."),
    causes.length > 0 && h("ol", {}, causes),
    node.omitted > 0 && notice(`${counted(node.omitted, "more possible cause")}.`),
  );
}

/**
 * Tests a cause against the subscription as it is now.
 * @param {Trace} effect
 * @param {Trace} cause
 * @param {Identity} me
 */
function why(effect, { subject, time, data }, me) {
  const request = { name: nameOf(effect.subject, me.owner), subject, time, event: data };
  return later(async () => verdicts((await call("why", request)).verdicts));
}

/**
 * @param {Trace} trace
 * @param {Identity} me
 */
export const traceTree = (trace, me) => h("ol", "trace", step(trace, me));

/**
 * Opens the drawer on an event or a result. One with an id is traced.
 * @param {Result} result
 * @param {Identity} me
 * @param {{title?: string, more?: HTMLElement | false}} [settings]
 */
export function inspect({ id, time, subject, data }, me, { title = "Result", more } = {}) {
  /** @param {AbortSignal} signal */
  const behind = (signal) =>
    later(async () => {
      /** @type {Trace} */
      const trace = await call("trace", { id }, signal);
      const only = trace.exact && trace.causes.length === 1 && trace.causes[0];
      return [
        only && h("section", {}, h("h4", {}, "Why, by the present query"), why(trace, only, me)),
        h("section", {}, h("h4", {}, h("a", { href: link("trace", id) }, "Trace")), traceTree(trace, me)),
      ];
    });
  drawer(title, (signal) => [
    h("p", "dim", [subject, `${moment(time)} UTC`, id].filter(Boolean).join(" · ")),
    tree(data),
    more,
    id && behind(signal),
  ]);
}
