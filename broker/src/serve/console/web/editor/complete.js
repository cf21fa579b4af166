// What could be typed at the caret.

import { call } from "../lib/api.js";
import { counted } from "../lib/format.js";
import { pulse } from "../lib/pulse.js";
import { sampleOf } from "./fields.js";
import { matters, sourcesIn, tokenize } from "./tokens.js";
import { AFTER_VALUE, BEFORE_VALUE, FUNCTIONS, STATEMENTS, TASKS, WINDOWS } from "./words.js";

/** @import {Identity, Model, Subscription} from "../lib/types.js" */
/** @import {Token} from "./tokens.js" */
/** @typedef {{label: string, kind: string, hint?: string, insert?: string, back?: number}} Option */
/** @typedef {{start: number, end: number, typed: string, options: Option[]}} Offer */

const MOST_OPTIONS = 40;
const MOST_SOURCES = 4;
const VALUES = new Set(["field", "source", "text", "number", "constant", "parameter"]);

/**
 * @param {string[]} words
 * @returns {Option[]}
 */
const keywords = (words) => words.map((label) => ({ label, kind: "keyword", insert: `${label} ` }));

/** @type {Option[]} */
const functions = FUNCTIONS.map((usage) => {
  const label = usage.slice(0, usage.indexOf("("));
  return { label, kind: "function", hint: usage, insert: `${label}()`, back: usage.endsWith("()") ? 0 : 1 };
});

/**
 * The tokens of the statement that holds the caret.
 * @param {string} text
 * @param {number} caret
 */
function statementAt(text, caret) {
  const tokens = tokenize(text);
  const ends = tokens.filter((it) => it.text === ";");
  const from = ends.findLast((it) => it.end <= caret)?.end ?? 0;
  const to = ends.find((it) => it.start >= caret)?.start ?? text.length;
  return tokens.filter((it) => it.start >= from && it.end <= to);
}

/**
 * Where the path that ends at `end` begins.
 * @param {Token[]} tokens
 * @param {number} end
 */
function pathStart(tokens, end) {
  let start = end;
  for (const it of tokens.filter((it) => it.start < end).reverse()) {
    if (!["field", "keyword", "function", "constant"].includes(it.kind) && it.text !== ".") break;
    start = it.start;
  }
  return start;
}

/**
 * @param {Token[]} tokens
 * @param {Identity} me
 */
async function fieldsFor(tokens, me) {
  const each = sourcesIn(tokens, me.owner)
    .slice(0, MOST_SOURCES)
    .map(async ({ subject, alias }) => {
      const { fields } = await sampleOf(subject, me);
      return [...fields, ...(alias ? fields.map((it) => ({ ...it, path: `${alias}.${it.path}` })) : [])];
    });
  return (await Promise.all(each)).flat();
}

/**
 * @param {string} text
 * @param {Token[]} tokens
 * @param {number} start Of the word that is being typed.
 * @param {string} typed
 * @param {Identity} me
 * @returns {Promise<Option[]>}
 */
async function candidates(text, tokens, start, typed, me) {
  const before = tokens.filter((it) => matters(it) && it.end <= start);
  const [last, second] = [before.at(-1), before.at(-2)];
  if (!last) return keywords(STATEMENTS);
  const word = last.kind === "keyword" ? last.text.toLowerCase() : "";
  if (word === "as" || (before.length === 1 && word !== "from")) return [];
  if (word === "topic") {
    /** @type {{subscriptions: Subscription[]}} */
    const { subscriptions } = await call("search", { text: typed, limit: MOST_OPTIONS });
    return subscriptions.map((it) => ({ label: it.name, kind: "source", hint: it.tier }));
  }
  if (word === "table" || (last.text === "(" && second?.text === "lookup")) {
    /** @type {{tables: {name: string, rows: number}[]}} */
    const { tables } = await call("tables");
    return tables.map((it) => ({ label: it.name, kind: "source", hint: counted(it.rows, "row") }));
  }
  if (word === "run") {
    /** @type {{models: Model[]}} */
    const { models } = await call("models");
    const declared = models.filter((it) => it.kind === "model").map((it) => [it.name, it.type ?? ""]);
    return [...declared, ...[...TASKS.keys()].map((it) => [it, it])].flatMap(([name, type]) =>
      (TASKS.get(type) ?? [""]).map((task) => ({ label: `${name}.${task}`, kind: "function" })),
    );
  }
  if (word === "window") return WINDOWS.map(([label, hint]) => ({ ...keywords([label])[0], hint }));
  if (tokenize(`${text.slice(0, start)}x`).at(-1)?.kind === "source") {
    const sources = (pulse.status?.sources ?? []).map((it) => ({
      label: it.subject,
      kind: "source",
      hint: it.withheld ? "source" : counted(it.events, "event"),
    }));
    return [...sources, ...keywords(word === "then" ? ["topic", "no", "next"] : ["topic"])];
  }
  if (VALUES.has(last.kind) || last.text === ")") return keywords(AFTER_VALUE);

  const fields = await fieldsFor(tokens, me);
  const compared = second && /^[!=]?=$/.test(last.text) && text.slice(pathStart(tokens, second.end), second.end);
  const values = fields.find((it) => it.path === compared)?.values ?? [];
  return [
    ...values.map((label) => ({ label, kind: label.startsWith('"') ? "text" : "number", hint: "seen" })),
    ...fields.map((it) => ({ label: it.path, kind: "field", hint: it.kind })),
    ...functions,
    ...keywords(last.text === "=" && before.length === 3 ? ["from"] : BEFORE_VALUE),
  ];
}

/**
 * @param {string} text
 * @param {number} caret
 * @param {Identity} me
 * @returns {Promise<Offer | null>}
 */
export async function complete(text, caret, me) {
  const tokens = statementAt(text, caret);
  const here = tokens.find((it) => it.start < caret && caret <= it.end);
  if (here && ["comment", "number", "parameter"].includes(here.kind)) return null;
  const isWhole = here?.kind === "text" || here?.kind === "source";
  const start = isWhole ? here.start : pathStart(tokens, caret);
  const typed = text.slice(start, caret);
  const end = here?.kind === "text" && text[caret] === '"' ? caret + 1 : caret;

  const sought = typed.toLowerCase();
  const all = await candidates(text, tokens, start, typed, me);
  const ranked = [
    ...all.filter((it) => it.label.toLowerCase().startsWith(sought)),
    ...all.filter((it) => sought.length > 1 && it.kind !== "keyword" && it.label.toLowerCase().includes(sought)),
  ];
  // A word that is whole needs no help, and Enter after it must break the line.
  if (ranked.some((it) => it.label === typed)) return null;
  const options = [...new Map(ranked.map((it) => [`${it.kind} ${it.label}`, it])).values()].slice(0, MOST_OPTIONS);
  return options.length > 0 ? { start, end, typed, options } : null;
}
