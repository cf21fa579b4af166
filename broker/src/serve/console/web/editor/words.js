// The vocabulary of the language, for colours and completion. The broker alone judges a query.

/** @param {string} text */
const list = (text) => text.split(/,\s+/);

/** What may follow a whole value, the likeliest first. */
export const AFTER_VALUE = list(`where, and, or, select, window, within, by, as, having, then, in, not in, between,
  contains, mentions, matches, like, ilike, starts with, ends with, is null, is not null, near, in table, join,
  throttle, order by, limit, desc, asc, every, each, times, once, filter, before, after, of, during, holds, for, run,
  using`);

/** What may begin one. */
export const BEFORE_VALUE = list("not, exists, forall, any, all, true, false, null, distinct, each, table, from");

export const STATEMENTS = list("from, subscription, view, trigger, model, aggregate");

export const WINDOWS = [
  ["tumbling", "1h: back-to-back spans"],
  ["sliding", "5m: reports at each event"],
  ["hopping", "1h every 5m"],
  ["session", "10m: until a gap"],
  ["rows", "20: the latest events"],
  ["while", "a condition holds"],
];

export const CONSTANTS = new Set(list("true, false, null"));

export const KEYWORDS = new Set(
  [
    ...AFTER_VALUE,
    ...BEFORE_VALUE,
    ...STATEMENTS,
    ...WINDOWS.map(([name]) => name),
    ...list(`topic, no, next, more, to, on, subscribe, over, task, flow, state, initialize, iterate, expire, terminate,
      let, else, return, emit, skip`),
  ].flatMap((it) => it.split(" ")),
);

export const FUNCTIONS = `count(); sum(x); avg(x); min(x); max(x); stddev(x); median(x); percentile(x, 0.95); first(x);
  last(x); collect(x); window_start(); window_end(); ended(); lower(s); upper(s); trim(s); length(x); concat(a, b, …);
  split(s, separator); words(s); replace(s, old, new); substring(s, from, count); extract(s, regex); similarity(a, b);
  keywords(s, n); language(s); stems(s); entities(s); abs(x); floor(x); ceil(x); sqrt(x); ln(x); exp(x);
  round(x, digits); distance(lat, lon, lat, lon); coalesce(a, b, …); if(condition, a, b); number(x); string(x);
  get(object, name); fields(object); parse_json(s); subject(); header(name); provenance(); lookup(table, key);
  cidr(block, …); time(); epoch(t); seconds(d); hour(t, zone); weekday(t, zone)`.split(/;\s+/);

const CLASSIFIER = ["learn", "classify", "evaluate"];

/** The tasks of each built-in model type. */
export const TASKS = new Map([
  ["naive_bayes", CLASSIFIER],
  ["hoeffding_tree", CLASSIFIER],
  ["ensemble", CLASSIFIER],
  ["kmeans", ["assign", "centres"]],
  ["association_rules", ["mine", "itemsets", "rules"]],
  ["change", ["detect"]],
  ["bursts", ["detect", "watch"]],
  ["communities", ["track"]],
]);
