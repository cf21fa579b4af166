// A query in colours.

import { h } from "../lib/dom.js";
import { tokenize } from "./tokens.js";

/** @typedef {{start: number, end: number, tone: string}} Mark */

/** A longer text is shown plain, so that typing stays quick. */
const LONGEST = 30_000;

/** @param {string} text */
const tokensOf = (text) =>
  text.length > LONGEST ? [{ kind: "space", text, start: 0, end: text.length }] : tokenize(text);

/** @param {string} text */
export function highlighted(text) {
  return tokensOf(text).map((it) => (it.kind === "space" ? it.text : h("span", `t-${it.kind}`, it.text)));
}

/**
 * An element for each line, with the marked stretches underlined.
 * @param {string} text
 * @param {Mark[]} marks
 */
export function highlightedLines(text, marks) {
  let line = h("div");
  const lines = [line];
  const edges = marks.flatMap((it) => [it.start, it.end]).sort((a, b) => a - b);
  for (const { kind, start, end } of tokensOf(text)) {
    let from = start;
    for (const to of [...new Set(edges.filter((it) => start < it && it < end)), end]) {
      const tone = marks.find((it) => it.start <= from && from < it.end)?.tone;
      for (const [at, piece] of text.slice(from, to).split("\n").entries()) {
        if (at > 0) {
          line = h("div");
          lines.push(line);
        }
        if (piece) line.append(h("span", `t-${kind}${tone ? ` marked-${tone}` : ""}`, piece));
        if (piece && tone) line.classList.add(tone);
      }
      from = to;
    }
  }
  return lines;
}
