// Cuts any text into tokens, however unfinished it is. Together they are the whole text.

import { CONSTANTS, KEYWORDS } from "./words.js";

/** @typedef {{kind: string, text: string, start: number, end: number}} Token */

/** @type {[string, RegExp][]} */
const SHAPES = [
  ["space", /\s+/y],
  ["comment", /(?:--|#).*/y],
  ["text", /"(?:[^"\\\n]|\\.)*"?|'(?:[^'\n]|'')*'?/y],
  ["field", /`[^`\n]*`?/y],
  ["parameter", /\$[\p{L}\p{N}_]*/uy],
  ["number", /\d[\w.]*/y],
  ["word", /[\p{L}_][\p{L}\p{N}_]*/uy],
  ["operator", /[=<>!]=?|[-+*/%]/y],
  ["sign", /./suy],
];
const SUBJECT = /[^\s,();"'=]+/uy;
const CALL = /\(/y;
const COMPARISON = /\s*[=<>!]/y;
const LEADS_TO_SOURCE = new Set(["from", "then", "join"]);
const INSIDE_SOURCE = new Set(["no", "next", "topic", "table"]);

/**
 * @param {RegExp} shape
 * @param {string} text
 * @param {number} at
 */
function read(shape, text, at) {
  shape.lastIndex = at;
  return shape.exec(text)?.[0];
}

/**
 * @param {string} text
 * @param {number} at
 */
function next(text, at) {
  for (const [kind, shape] of SHAPES) {
    const found = read(shape, text, at);
    if (found) return [kind, found];
  }
  return ["sign", text[at]];
}

/**
 * Most keywords also serve as fields.
 * @param {string} word
 * @param {string} text
 * @param {number} start
 */
function kindOfWord(word, text, start) {
  const [lower, end] = [word.toLowerCase(), start + word.length];
  if (text[start - 1] === "." || text[end] === ".") return "field";
  if (CONSTANTS.has(lower)) return "constant";
  if (KEYWORDS.has(lower) && !read(COMPARISON, text, end)) return "keyword";
  return read(CALL, text, end) ? "function" : "field";
}

/** @param {string} text */
export function tokenize(text) {
  /** @type {Token[]} */
  const tokens = [];
  let [wantsSource, isInList] = [false, false];
  for (let start = 0; start < text.length; ) {
    let [kind, found] = next(text, start);
    const isBlank = kind === "space" || kind === "comment";
    const subject = wantsSource && !isBlank && (kind === "text" ? found : read(SUBJECT, text, start));
    if (subject) {
      wantsSource = INSIDE_SOURCE.has(subject.toLowerCase()) && /\s/.test(text[start + subject.length] ?? "");
      [kind, found] = [wantsSource ? "keyword" : "source", subject];
    } else if (!isBlank) {
      if (kind === "word") kind = kindOfWord(found, text, start);
      isInList = found === "(" ? wantsSource : isInList && found === ",";
      wantsSource = isInList || (kind === "keyword" && LEADS_TO_SOURCE.has(found.toLowerCase()));
    }
    tokens.push({ kind, text: found, start, end: start + found.length });
    start += found.length;
  }
  return tokens;
}

/** @param {Token} token */
export const matters = ({ kind }) => kind !== "space" && kind !== "comment";

/**
 * What some tokens read, with the name that each is given. A topic is written as its subject.
 * @param {Token[]} all
 * @param {string} owner
 */
export function sourcesIn(all, owner) {
  const tokens = all.filter(matters);
  return tokens.flatMap(({ kind, text }, at) => {
    const [before, after] = [tokens[at - 1], tokens[at + 1]].map((it) => it?.text.toLowerCase());
    if (kind !== "source" || before === "table") return [];
    const name = text.replace(/^["']|["']$/g, "");
    const subject = before === "topic" ? `topics.${name.includes(".") ? name : `${owner}.${name}`}` : name;
    return [{ subject, alias: after === "as" ? tokens[at + 2]?.text : undefined }];
  });
}
