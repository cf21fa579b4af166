// When work is done: again and again, or only for the last of many requests.

import { isAbort } from "./api.js";

/**
 * @param {number} ms
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", wake);
  });
}

/**
 * Runs `work` now and after each pause, but not again while the tab is hidden.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} work
 * @param {(error: unknown) => void} failed
 */
export async function every(ms, signal, work, failed) {
  while (!signal.aborted) {
    await work().catch((error) => isAbort(error) || failed(error));
    do await sleep(ms, signal);
    while (document.hidden && !signal.aborted);
  }
}

/**
 * Gives a function that starts `work` after a pause, and ends any run before it.
 * @param {AbortSignal} signal
 * @param {(signal: AbortSignal) => Promise<unknown>} work
 * @param {(error: unknown) => void} failed
 */
export function lastOnly(signal, work, failed) {
  let running = new AbortController();
  signal.addEventListener("abort", () => running.abort());
  return async (ms = 0) => {
    running.abort();
    running = new AbortController();
    const own = running.signal;
    await sleep(ms, own);
    if (own.aborted || signal.aborted) return;
    await work(own).catch((error) => own.aborted || failed(error));
  };
}
