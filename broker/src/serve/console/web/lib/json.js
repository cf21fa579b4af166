// JSON whose large whole numbers, such as 64-bit ids, keep every digit where the browser can.

const { rawJSON, isRawJSON } = /** @type {any} */ (JSON);

/**
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  if (!rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const exact = (_, value, { source = "" } = {}) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? rawJSON(source) : value;
  return JSON.parse(text, exact);
}

/** @param {unknown} value */
export function kindOf(value) {
  if (value === null || value === undefined) return "null";
  if (Array.isArray(value)) return "list";
  if (isRawJSON?.(value)) return "number";
  return typeof value === "string" ? "text" : typeof value;
}

/**
 * A field of an object, and never one of its prototype's.
 * @param {Record<string, unknown>} data
 * @param {string} name
 */
export const own = (data, name) => (Object.hasOwn(data, name) ? data[name] : undefined);
