// Events and results on the page: in a line, in full, or many in a table.

import { fill, h } from "../lib/dom.js";
import { clip, counted, moment } from "../lib/format.js";
import { kindOf, own } from "../lib/json.js";
import { row } from "./ui.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Data, Result} from "../lib/types.js" */

const MOST_COLUMNS = 12;
const MOST_MEMBERS = 200;
const LINE = 160;
const LONG_TEXT = 20_000;

/**
 * In one line.
 * @param {unknown} it
 * @param {boolean} [quoted] Whether a text is told from a number by more than its colour.
 */
export function value(it, quoted = false) {
  const kind = kindOf(it);
  const json = Array.isArray(it) ? `[${it.map((it) => JSON.stringify(it)).join(", ")}]` : JSON.stringify(it);
  const text = typeof it === "string" && !quoted ? it : (json ?? "");
  return h("span", `is-${kind}${quoted ? " quoted" : ""}`, clip(text, LINE));
}

/** @param {Data} data */
export function pairs(data) {
  const first = Object.entries(data).slice(0, MOST_COLUMNS);
  const each = first.map(([name, it]) => h("span", {}, h("span", "dim", clip(name, 40), " "), value(it)));
  return h("span", "pairs", each);
}

/**
 * In full.
 * @param {unknown} it
 * @returns {HTMLElement}
 */
export function tree(it) {
  if (typeof it === "string") return h("span", "is-text whole", clip(it, LONG_TEXT));
  const kind = kindOf(it);
  const members = kind === "object" || kind === "list" ? Object.entries(/** @type {object} */ (it)) : [];
  const isBrief = kind === "list" && JSON.stringify(it).length < LINE / 2;
  if (members.length === 0 || isBrief) return value(it, true);
  const shown = members.slice(0, MOST_MEMBERS).map(([name, it]) => [h("dt", {}, name), h("dd", {}, tree(it))]);
  const rest = members.length - shown.length;
  return h("dl", "tree", shown, rest > 0 && [h("dt", {}, "…"), h("dd", "dim", counted(rest, "more member"))]);
}

/** A table with a column for each field, which grows without disturbing the rows that it has. */
export class ResultTable {
  /** @type {{result: Result, element: HTMLElement}[]} */
  rows = [];
  /** @type {Map<string, boolean>} Whether each holds numbers. */
  #columns = new Map();
  #head = h("tr");
  #body = h("tbody");
  element = h("div", "scroll results", h("table", {}, h("thead", {}, this.#head), this.#body));

  /**
   * @param {(result: Result) => unknown} open
   * @param {{most?: number, withTopic?: boolean, leading?: string[]}} [settings] `leading` fields go first.
   */
  constructor(open, { most = 200, withTopic = false, leading = [] } = {}) {
    this.open = open;
    this.most = most;
    this.leading = leading;
    this.withTopic = withTopic;
  }

  /**
   * @param {Result[]} results Oldest first.
   * @param {"below" | "above" | "fresh"} [where] Fresh ones go above, and are lit for a moment.
   */
  add(results, where = "below") {
    const before = this.#columns.size;
    for (const [name, it] of results.flatMap((it) => this.#fieldsOf(it))) {
      if (this.#columns.size < MOST_COLUMNS && !this.#columns.has(name)) {
        this.#columns.set(name, kindOf(it) === "number");
      }
    }
    if (this.#columns.size > before || this.rows.length === 0) this.#redraw();
    for (const result of results) {
      const element = row(() => this.open(result), this.#cells(result));
      element.classList.toggle("fresh", where === "fresh");
      this.rows[where === "below" ? "push" : "unshift"]({ result, element });
      this.#body[where === "below" ? "append" : "prepend"](element);
    }
    for (const { element } of this.rows.splice(this.most)) element.remove();
    for (const [at, { element }] of this.rows.entries()) element.tabIndex = at === 0 ? 0 : -1;
  }

  /**
   * Without one that only repeats the time.
   * @param {Result} result
   */
  #fieldsOf({ time, data }) {
    const fields = Object.entries(data).filter(([, it]) => it !== time);
    return fields.sort(([a], [b]) => Number(this.leading.includes(b)) - Number(this.leading.includes(a)));
  }

  #redraw() {
    const heads = [...this.#columns].map(([name, isNumber]) =>
      h("th", `name ${isNumber ? "number" : ""}`, clip(name, 40)),
    );
    fill(this.#head, h("th", {}, "Time (UTC)"), this.withTopic && h("th", {}, "Topic"), heads, h("th", "rest"));
    for (const { result, element } of this.rows) fill(element, this.#cells(result));
  }

  /**
   * @param {Result} result
   * @returns {Child}
   */
  #cells({ time, subject = "", data }) {
    return [
      h("td", "dim", moment(time)),
      this.withTopic && h("td", {}, subject.split(".").pop()),
      [...this.#columns].map(([name, isNumber]) => h("td", isNumber ? "number" : "", value(own(data, name)))),
      h("td", "rest"),
    ];
  }
}
