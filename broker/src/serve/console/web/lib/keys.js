// Shortcuts. A key is written as `e`, `g s`, `mod+Enter` or `ArrowDown`.

/** @typedef {{keys: string, title: string, run: () => unknown}} Shortcut */

/** @type {Set<Shortcut>} */
export const shortcuts = new Set();

/**
 * Adds one until `signal` ends. One with a title is listed in the help and among the commands.
 * @param {AbortSignal} signal
 * @param {string} keys
 * @param {string} title
 * @param {() => unknown} run
 */
export function bind(signal, keys, title, run) {
  if (signal.aborted) return;
  const shortcut = { keys, title, run };
  shortcuts.add(shortcut);
  signal.addEventListener("abort", () => shortcuts.delete(shortcut));
}

/**
 * Moves the focus among the rows of the page or, if it is in a list, of that list.
 * @param {number} step
 */
export function moveFocus(step) {
  const focused = document.activeElement?.closest("[data-row]");
  const all = (focused?.closest("table, svg, ol") ?? document).querySelectorAll("main [data-row]");
  const rows = /** @type {HTMLElement[]} */ ([...all].filter((it) => it.getClientRects().length > 0));
  const at = focused ? rows.indexOf(/** @type {HTMLElement} */ (focused)) + step : 0;
  rows[Math.max(0, Math.min(at, rows.length - 1))]?.focus();
}

const SEQUENCE_MS = 1500;
let last = { key: "", at: 0 };

addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.defaultPrevented || event.altKey || event.isComposing || document.querySelector("dialog[open]")) return;
  if (!(target instanceof HTMLElement || target instanceof SVGElement) || event.key === "Shift") return;
  const key = event.ctrlKey || event.metaKey ? `mod+${event.key}` : event.key;
  if (target.matches("input, textarea, select") && !key.startsWith("mod+")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (target.matches("[data-row]") && ["Enter", "ArrowDown", "ArrowUp"].includes(key)) {
    event.preventDefault();
    if (key === "Enter") target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    else moveFocus(key === "ArrowDown" ? 1 : -1);
    return;
  }
  const newest = [...shortcuts].reverse();
  const sequence = event.timeStamp - last.at < SEQUENCE_MS ? `${last.key} ${key}` : key;
  const found = newest.find((it) => it.keys === sequence) ?? newest.find((it) => it.keys === key);
  last = { key: found ? "" : key, at: event.timeStamp };
  if (found) {
    event.preventDefault();
    found.run();
  }
});
