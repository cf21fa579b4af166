// The broker's status, asked for once for all who show it, and its recent history.

import { call } from "./api.js";
import { every } from "./pace.js";

/** @import {Status} from "./types.js" */

const EVERY_MS = 2000;
const KEPT = 150;

const changes = new EventTarget();

/** @type {{status?: Status, error?: unknown, history: {at: number, lag: number, delay: number, rate: number}[]}} */
export const pulse = { history: [] };

/** @param {AbortSignal} signal */
export function takePulse(signal) {
  Object.assign(pulse, { status: undefined, error: undefined, history: [] });
  const ask = async () => {
    /** @type {Status} */
    const status = await call("status", {}, signal);
    const point = { at: Date.now(), lag: status.lag, delay: status.load.delay_ms, rate: status.load.arrival_rate };
    Object.assign(pulse, { status, error: undefined, history: [...pulse.history.slice(1 - KEPT), point] });
    changes.dispatchEvent(new Event("change"));
  };
  every(EVERY_MS, signal, ask, (error) => {
    pulse.error = error;
    changes.dispatchEvent(new Event("change"));
  });
}

/**
 * Calls `show` now, and whenever there is news.
 * @param {AbortSignal} signal
 * @param {() => void} show
 */
export function onPulse(signal, show) {
  changes.addEventListener("change", show, { signal });
  show();
}

/** How the broker is, in a word and a tone. */
export function health() {
  const { status, error } = pulse;
  if (error) return { word: "No answer", tone: "bad" };
  if (!status) return { word: "Connecting", tone: "" };
  if (status.problems.length > 0) return { word: "Has a problem", tone: "bad" };
  if (status.load.mode === "overloaded") return { word: "Overloaded", tone: "bad" };
  if (status.load.mode === "recovering") return { word: "Catching up", tone: "warn" };
  return { word: "Keeping up", tone: "good" };
}
