// What is shown beside the editor: how the query will run, and the fields that it can read.

import { h } from "../lib/dom.js";
import { nameOf, sentence } from "../lib/format.js";
import { facts, failure, notice, prose, TIERS, tier } from "../parts/ui.js";
import { sampleOf } from "./fields.js";
import { highlighted } from "./highlight.js";

/** @import {Identity, Outline} from "../lib/types.js" */

const MOST_SAMPLED = 4;

/** @param {string[]} all */
const codes = (all) => all.map((it) => h("code", "line", highlighted(it)));

/** @param {Outline | undefined} statement */
export function planOf(statement) {
  const reached = TIERS.indexOf(statement?.tier ?? "");
  const steps = TIERS.map((it, at) => h("span", { title: it, class: at <= reached && "reached" }));
  const ends = h("div", "ends", h("span", {}, "cheap"), h("span", {}, "expressive"));
  const ladder = h("div", {}, h("div", { class: "ladder", "data-tier": statement?.tier }, steps), ends);
  const plan = statement?.plan;
  if (!plan) return [ladder, h("p", "dim", "The broker picks the cheapest tier that can run the query.")];
  return [
    ladder,
    h("p", {}, prose(`${sentence(plan.reason)}.`)),
    facts([
      ["Indexed", codes(plan.index.flatMap((it) => it.terms))],
      ["Then tests", codes(plan.index.flatMap((it) => it.then_tests))],
      ["Looks back", plan.look_back !== "none" && plan.look_back],
      ["Looks ahead", plan.look_ahead !== "none" && plan.look_ahead],
      ["Keeps", plan.state.map((it) => h("p", {}, prose(it)))],
    ]),
    plan.tried_on_every_event && notice("A condition has nothing to index, so it is tried on every event.", "warn"),
  ];
}

/** @param {Outline[]} statements */
export function outlineOf(statements) {
  const each = statements.map((it) =>
    h("li", {}, h("code", {}, it.name), it.tier ? tier(it.tier) : h("span", "dim", it.kind)),
  );
  return h("ul", "outline", each);
}

/**
 * @param {string[]} subjects
 * @param {Identity} me
 * @param {(path: string) => void} pick
 */
export function fieldLists(subjects, me, pick) {
  const lists = subjects.slice(0, MOST_SAMPLED).map(async (subject) => {
    const { fields, error } = await sampleOf(subject, me);
    const each = fields.map(({ path, kind, values }) => {
      const attributes = {
        type: "button",
        tabindex: -1,
        title: values.slice(0, 5).join("\n"),
        onclick: () => pick(path),
      };
      return h("button", attributes, h("code", {}, path), h("span", "dim", kind));
    });
    const none = error ? failure(error) : h("p", "dim", "No event has been seen here yet.");
    const name = subject.startsWith("topics.") ? `topic ${nameOf(subject, me.owner)}` : subject;
    return h("div", "picks", h("h4", "t-source", name), each.length > 0 ? each : none);
  });
  return Promise.all(lists);
}
