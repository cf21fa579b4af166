// A box for each `$name` of the query.

import { fill, h } from "../lib/dom.js";
import { parseJson } from "../lib/json.js";

/** @import {Data} from "../lib/types.js" */
/** @import {Token} from "./tokens.js" */

const MOST = 50;

/**
 * As with `--set`, what is not JSON is text.
 * @param {string} text
 */
function read(text) {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

export class Parameters {
  element = h("div", { class: "parameters", hidden: true });
  /** @type {Map<string, string>} What has been typed, also for names that the query has lost. */
  #typed = new Map();
  /** @type {string[]} */
  #names = [];
  #changed;

  /** @param {() => void} changed */
  constructor(changed) {
    this.#changed = changed;
  }

  /** An empty box binds nothing, since a trigger's parameters come from its results. */
  get values() {
    const given = this.#names.flatMap((name) => (this.#typed.get(name) ? [name] : []));
    return Object.fromEntries(given.map((name) => [name, read(this.#typed.get(name) ?? "")]));
  }

  /** @param {Data} values */
  set values(values) {
    this.#typed = new Map(Object.entries(values).map(([name, it]) => [name, JSON.stringify(it)]));
    this.#names = [];
  }

  /** @param {Token[]} tokens */
  follow(tokens) {
    const named = tokens.filter((it) => it.kind === "parameter" && it.text.length > 1).map((it) => it.text.slice(1));
    const names = [...new Set(named)].slice(0, MOST);
    this.element.hidden = names.length === 0;
    if (names.join() === this.#names.join()) return;
    this.#names = names;
    const boxes = names.map((name) => {
      const input = h("input", { class: "mono", name, value: this.#typed.get(name), placeholder: "JSON or text" });
      input.addEventListener("input", () => {
        this.#typed.set(name, input.value);
        this.#changed();
      });
      return h("label", "row", h("code", "t-parameter", `$${name}`), input);
    });
    fill(this.element, boxes);
  }
}
