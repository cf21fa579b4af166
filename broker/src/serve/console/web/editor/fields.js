// The fields seen on a source or a topic, from a sample of the events that this owner may see.

import { call } from "../lib/api.js";
import { nameOf } from "../lib/format.js";
import { kindOf } from "../lib/json.js";
import { pulse } from "../lib/pulse.js";

/** @import {Identity, Result, Source} from "../lib/types.js" */
/** @typedef {{path: string, kind: string, share: number, values: string[]}} Field Values are JSON, commonest first. */
/** @typedef {{events: Result[], fields: Field[], error?: unknown}} Sample */

const MOST_FIELDS = 300;
const MOST_VALUES = 12;
const LONGEST_VALUE = 60;
const DEEPEST = 4;
const MOST_SAMPLES = 32;
const [FRESH_MS, EMPTY_FRESH_MS] = [120_000, 3000];
const PLAIN = /^(?!(?:and|or|not|true|false|null|table|each|distinct)$)[A-Za-z_]\w*$/i;

/** @type {Map<string, {until: number, sample: Promise<Sample>}>} */
const samples = new Map();

export const forgetSamples = () => samples.clear();

/**
 * @param {string} a
 * @param {string} b
 */
export function overlap(a, b) {
  const [x, y] = [a.split("."), b.split(".")];
  for (let at = 0; at < Math.min(x.length, y.length); at++) {
    if (x[at] === ">" || y[at] === ">") return true;
    if (x[at] !== y[at] && x[at] !== "*" && y[at] !== "*") return false;
  }
  return x.length === y.length;
}

/**
 * @template T
 * @param {Map<T, number>} counts
 */
const commonest = (counts) => [...counts].sort((a, b) => b[1] - a[1]).map(([it]) => it);

/**
 * @param {Result[]} events
 * @returns {Field[]}
 */
function fieldsOf(events) {
  /** @type {Map<string, {events: Set<number>, kinds: Map<string, number>, values: Map<string, number>}>} */
  const found = new Map();
  /** @type {(value: any, path: string, event: number, depth: number, isListed: boolean) => void} */
  const visit = (value, path, event, depth, isListed) => {
    const kind = kindOf(value);
    if (kind === "null" || depth > DEEPEST) return;
    if (kind === "list") {
      for (const it of value.slice(0, MOST_VALUES)) visit(it, path, event, depth + 1, true);
    } else if (kind === "object") {
      for (const [name, it] of Object.entries(value)) {
        if (/[`\n]/.test(name)) continue;
        visit(it, `${path && `${path}.`}${PLAIN.test(name) ? name : `\`${name}\``}`, event, depth + 1, isListed);
      }
    } else if (found.has(path) || found.size < MOST_FIELDS) {
      const field = found.get(path) ?? { events: new Set(), kinds: new Map(), values: new Map() };
      const [type, json] = [isListed ? `${kind} list` : kind, JSON.stringify(value)];
      found.set(path, field);
      field.events.add(event);
      field.kinds.set(type, (field.kinds.get(type) ?? 0) + 1);
      if (json.length <= LONGEST_VALUE) field.values.set(json, (field.values.get(json) ?? 0) + 1);
    }
  };
  for (const [at, { data }] of events.entries()) visit(data, "", at, 0, false);
  return [...found].map(([path, it]) => ({
    path,
    kind: commonest(it.kinds)[0],
    share: it.events.size / events.length,
    values: commonest(it.values).slice(0, MOST_VALUES),
  }));
}

/**
 * @param {string} subject
 * @param {Identity} me
 * @returns {Promise<Result[]>}
 */
async function eventsOf(subject, me) {
  if (subject.startsWith("topics.")) {
    /** @type {{results: Result[]}} */
    const { results } = await call("latest", { name: nameOf(subject, me.owner) });
    return results.filter((it) => !it.failed).map((it) => ({ ...it, subject }));
  }
  /** @param {Source[]} sources */
  const among = (sources) => sources.find((it) => overlap(it.subject, subject));
  // A name that is half typed must not set off a search of the archive.
  const source = among(pulse.status?.sources ?? []) ?? among((await call("sources")).sources);
  return source ? call("sample", { subject, clock: source.clock }) : [];
}

/**
 * It never fails: a sample that cannot be had is empty, and says why.
 * @param {string} subject
 * @param {Identity} me
 */
export function sampleOf(subject, me) {
  const known = samples.get(subject);
  if (known && known.until > Date.now()) return known.sample;
  /** @type {Promise<Sample>} */
  const sample = eventsOf(subject, me).then(
    (events) => ({ events, fields: fieldsOf(events) }),
    (error) => ({ events: [], fields: [], error }),
  );
  const entry = { until: Date.now() + FRESH_MS, sample };
  sample.then(({ events }) => {
    if (events.length === 0) entry.until = Date.now() + EMPTY_FRESH_MS;
  });
  samples.delete(subject);
  samples.set(subject, entry);
  if (samples.size > MOST_SAMPLES) samples.delete([...samples.keys()][0]);
  return sample;
}
