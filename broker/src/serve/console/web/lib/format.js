// Numbers and times in words. Times are in UTC, as they are everywhere in harken.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const short = (n) => compact.format(n);

/** @param {number} n */
export const rounded = (n) => (Math.abs(n) >= 1000 ? count(n) : precise.format(n));

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {[number, string][]} */
const UNITS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
];

/** @param {number} ms */
export function duration(ms) {
  const [size, unit] = UNITS.find(([size]) => ms >= size) ?? [1, "ms"];
  return `${Number((ms / size).toFixed(size === 1 ? 0 : 1))} ${unit}`;
}

/** @param {string | number} time RFC 3339, or milliseconds since 1970. */
export function moment(time) {
  return (typeof time === "number" ? new Date(time).toISOString() : time).slice(0, 19).replace("T", " ");
}

/**
 * @param {string} text
 * @param {number} most
 */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * What the API calls the subscription behind `topics.owner.name`, or `owner.name`.
 * @param {string} topic
 * @param {string} viewer
 */
export function nameOf(topic, viewer) {
  const [owner, name] = topic.split(".").slice(-2);
  return owner === viewer ? name : `${owner}.${name}`;
}

export const MOD = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";
