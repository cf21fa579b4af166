// "Why did this match, or not": each test of a query, with the values that it saw.

import { sampleOf } from "../editor/fields.js";
import { highlighted } from "../editor/highlight.js";
import { call } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { parseJson } from "../lib/json.js";
import { lastOnly } from "../lib/pace.js";
import { icon } from "./icons.js";
import { button, empty, failure, notice } from "./ui.js";
import { pairs, value } from "./values.js";

/** @import {Identity, Result, Test, Verdict} from "../lib/types.js" */

/** @param {boolean | null} held */
function outcome(held) {
  if (held === null) return { tone: "warn", mark: icon("maybe"), word: "open", verdict: "depends on other events" };
  return held
    ? { tone: "good", mark: icon("yes"), word: "held", verdict: "matches" }
    : { tone: "bad", mark: icon("no"), word: "failed", verdict: "does not match" };
}

/**
 * @param {Test[]} all
 * @returns {HTMLElement}
 */
function tests(all) {
  const each = all.map(({ test, held, seen = [], tests: inner }) => {
    const { tone, mark, word } = outcome(held);
    const values = seen.map((it) =>
      h("span", {}, `${it.expression} is `, it.value === null ? "missing" : value(it.value, true)),
    );
    const sign = h("span", { class: `mark ${tone}`, role: "img", "aria-label": word }, mark);
    return h(
      "li",
      {},
      h("div", {}, sign, h("code", {}, highlighted(test)), h("span", "seen", values)),
      inner && tests(inner),
    );
  });
  return h("ul", "tests", each);
}

/** @param {Verdict[]} all */
export function verdicts(all) {
  return all.map(({ detail, note }) => {
    const { tone, verdict } = outcome(detail.matched);
    return h(
      "div",
      "verdict",
      h("h3", tone, all.length > 1 ? `${detail.name}: the event ` : "The event ", verdict),
      tests(detail.tests),
      (detail.results ?? []).slice(0, 5).map((it) => h("p", "gives", h("span", "dim", "Gives "), pairs(it))),
      note && notice(note, "warn"),
    );
  });
}

/**
 * A tab in which an event is typed, or taken from those that the query's sources have had.
 * @param {AbortSignal} signal
 * @param {Identity} me
 * @param {() => {request: object, subjects: string[]} | null} asked The query, unless it has errors.
 */
export function whyPane(signal, me, asked) {
  const answer = h("div", { class: "answer", id: "verdict" });
  const subject = h("input", { class: "mono", placeholder: "subject", "aria-label": "The event's subject" });
  const event = h("textarea", {
    id: "event",
    spellcheck: "false",
    placeholder: '{"amount": 120}',
    "aria-label": "An event",
  });
  /** @type {Result | undefined} */
  let taken;
  let place = 0;

  const judge = lastOnly(
    signal,
    async (signal) => {
      const query = asked();
      if (!query) return fill(answer, empty("query", "No query to test", "Write one that has no errors."));
      if (!event.value.trim()) {
        return fill(answer, empty("yes", "Try an event", "Paste one as JSON, to see which tests it passes and fails."));
      }
      const given = { event: parseJson(event.value), subject: subject.value.trim() || null, time: taken?.time };
      return fill(answer, verdicts((await call("why", { ...query.request, ...given }, signal)).verdicts));
    },
    (error) =>
      fill(
        answer,
        error instanceof SyntaxError ? notice(`This is not JSON: ${error.message}`, "warn") : failure(error),
      ),
  );

  /** @param {number} step */
  const take = async (step) => {
    const samples = await Promise.all((asked()?.subjects ?? []).map((it) => sampleOf(it, me)));
    const events = samples.flatMap((it) => it.events).sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
    if (events.length > 0 && (step !== 0 || !event.value)) {
      place = (place + step + events.length) % events.length;
      taken = events[place];
      subject.value = taken.subject ?? "";
      event.value = JSON.stringify(taken.data, null, 2);
    }
    judge();
  };
  for (const input of [subject, event]) input.addEventListener("input", () => judge(150));
  const body = h("div", "why", h("div", "given", subject, event), answer);
  return {
    title: "Why, or why not",
    body,
    tools: [h("span", "dim", "Sample event"), button("Older", () => take(1)), button("Newer", () => take(-1))],
    shown: () => take(0),
    /** For when the query has changed. */
    refresh: () => body.isConnected && take(0),
  };
}
