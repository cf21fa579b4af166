// The models: what each has learnt, and what it has found.

import { highlighted } from "../editor/highlight.js";
import { call } from "../lib/api.js";
import { h, link } from "../lib/dom.js";
import { count, counted, rounded, sentence } from "../lib/format.js";
import { kindOf, own } from "../lib/json.js";
import { inspect } from "../parts/trace.js";
import { badge, card, empty, facts, heading, later, linkButton, meter, row, table } from "../parts/ui.js";
import { pairs, ResultTable, tree, value } from "../parts/values.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Data, Model, Result, Visit} from "../lib/types.js" */

const MOST_ROWS = 50;
const MOST_TOPICS = 4;
const NEWEST = 20;
/** Columns that say how much of the whole a row is. */
const SIZES = ["examples", "weight", "size", "count"];
/** What built-in models add to an event. */
const FINDINGS = ["prediction", "confidence", "cluster", "outlier"];
const EXAMPLE = `model guess = naive_bayes(label = "fraud");
subscription train = from labelled run guess.learn;
subscription guessed = from payments run guess.classify;`;

/** @param {string} name */
const titleOf = (name) => sentence(name.replaceAll("_", " "));

/**
 * @param {any} it
 * @returns {it is Data[]}
 */
const isTable = (it) => Array.isArray(it) && it.length > 0 && it.every((row) => kindOf(row) === "object");

/**
 * @param {any} it
 * @returns {Child}
 */
function cell(it) {
  if (typeof it === "number") return rounded(it);
  if (kindOf(it) === "object") return pairs(tidy(it));
  return isTable(it) ? it.slice(0, 8).map((row) => h("div", {}, pairs(tidy(row)))) : value(it);
}

/** @param {Data} data */
function tidy(data) {
  const round = (/** @type {unknown} */ it) =>
    typeof it === "number" && !Number.isInteger(it) ? +it.toPrecision(4) : it;
  return Object.fromEntries(Object.entries(data).map(([name, it]) => [name, round(it)]));
}

/** @param {Data[]} all */
function grid(all) {
  const rows = all.slice(0, MOST_ROWS);
  const columns = [...new Set(rows.flatMap(Object.keys))].slice(0, 10);
  const size = columns.find((name) => SIZES.includes(name) && rows.every((it) => typeof it[name] === "number"));
  const most = size ? Math.max(...rows.map((it) => it[size])) : 0;
  const lines = rows.map((it) => {
    const cells = columns.map((name) =>
      name === size ? h("span", "row", meter(it[name] / most), cell(it[name])) : cell(own(it, name)),
    );
    return h(
      "tr",
      {},
      cells.map((it) => h("td", "free", it)),
    );
  });
  return [
    table(columns.map(titleOf), lines),
    all.length > rows.length && h("p", "dim", `The first ${rows.length} of ${count(all.length)}.`),
  ];
}

/**
 * A model describes itself in JSON of its own shape: its figures go first, and its lists into tables.
 * @param {any} state
 * @returns {HTMLElement}
 */
function learnt(state) {
  if (kindOf(state) !== "object") return state === null ? h("p", "dim", "It is too large to show.") : tree(state);
  if (isTable(state.runs)) return h("div", "stack", state.runs.slice(0, MOST_TOPICS).map(learnt));
  const members = Object.entries(/** @type {Data} */ (state));
  const isFigure = (/** @type {unknown} */ it) => !["object", "list"].includes(kindOf(it));
  const figures = members
    .filter(([, it]) => isFigure(it))
    .map(([name, it]) => h("div", {}, h("p", "figure", cell(it)), h("p", "dim", titleOf(name))));
  const rest = members
    .filter(([, it]) => !isFigure(it))
    .map(([name, it]) => h("div", {}, h("h4", {}, titleOf(name)), isTable(it) ? grid(it) : tree(it)));
  return h("div", "stack learnt", figures.length > 0 && h("div", "figures", figures), rest);
}

/**
 * @param {string} name
 * @param {Visit} visit
 */
async function findings(name, { signal, me }) {
  /** @type {{results: Result[]}} */
  const { results } = await call("latest", { name, limit: NEWEST }, signal);
  const found = new ResultTable((it) => inspect(it, me), { leading: FINDINGS });
  found.add(results, "above");
  const watch = linkButton("Watch live", link("subscriptions", name));
  return results.length > 0 && card(`Newest findings, on ${name}`, watch, found.element);
}

/** @param {Visit} visit */
async function modelPage(visit) {
  /** @type {Required<Model>} */
  const { name, kind, type, keys, entries, detail } = await call("model", { name: visit.name }, visit.signal);
  const users = detail.users
    .map((it) => it.split(" "))
    .map((it) => ({ isRun: ["subscription", "trigger"].includes(it[0]), name: it[it.length - 1] }));
  const runs = users.filter((it) => it.isRun).slice(0, MOST_TOPICS);
  const found = await Promise.all(runs.map((it) => findings(it.name, visit)));
  const states = detail.learnt.map(({ key, state }) =>
    card(
      key.length > 0 ? `Learnt for ${key.map((it) => JSON.stringify(it)).join(", ")}` : "Learnt",
      null,
      h("div", "pad", learnt(state)),
    ),
  );
  const blank =
    type &&
    states.length === 0 &&
    h("section", "card", empty("model", "Nothing learnt yet", "No event has reached it."));
  const about = facts([
    ["Type", type],
    ["Keys", type && count(keys) + (keys > states.length ? `, of which ${states.length} are shown` : "")],
    ["State", type && `${count(entries)} entries`],
    [
      "Used by",
      users.map((it) => h("p", {}, h("a", { href: link(it.isRun ? "subscriptions" : "models", it.name) }, it.name))),
    ],
  ]);
  return [
    heading([h("a", { class: "dim", href: link("models") }, "Models /"), h("span", {}, name), badge(kind)]),
    h(
      "div",
      "columns",
      h("div", "stack", h("section", "card pad", h("pre", {}, highlighted(detail.text))), blank, states, found),
      h(
        "div",
        "stack",
        card("Details", null, h("div", "pad", about)),
        detail.parameters && card("Parameters", null, h("div", "pad", tree(detail.parameters))),
      ),
    ),
  ];
}

/** @param {Visit} visit */
export function modelsPage(visit) {
  if (visit.name) return later(() => modelPage(visit));
  const tally = h("span", "dim");
  const list = later(async () => {
    /** @type {{models: Model[]}} */
    const { models } = await call("models", {}, visit.signal);
    tally.append(counted(models.length, "model"));
    const lines = models.map((it) =>
      row(
        link("models", it.name),
        h("td", {}, h("a", { class: "strong", href: link("models", it.name), tabindex: -1 }, it.name)),
        h("td", {}, h("code", "t-function", it.type)),
        h("td", "rest dim", it.kind),
        [it.keys, it.entries, it.used_by].map((n) => h("td", "number", count(n))),
      ),
    );
    if (lines.length > 0) return table(["Name", "Type", "Kind", "#Keys", "#State", "#Used by"], lines);
    const advice = "A model learns from a stream: classes, clusters, rules, changes, bursts or communities.";
    return empty(
      "model",
      "No models yet",
      advice,
      linkButton("Start from an example", link("query", "", { text: EXAMPLE })),
    );
  });
  return [heading("Models"), card("Yours", tally, list)];
}
