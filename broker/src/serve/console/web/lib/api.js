// Calls the broker, through the console's routes.

import { parseJson } from "./json.js";
import { kept } from "./kept.js";

/** @import {Problem} from "./types.js" */

export class Failure extends Error {
  /** @param {{code: string, message: string, diagnostics?: Problem[]}} error */
  constructor({ code, message, diagnostics = [] }) {
    super(message);
    this.code = code;
    this.diagnostics = diagnostics;
  }
}

/** Says `ended` when the broker no longer knows the session. */
export const session = new EventTarget();

/**
 * @param {unknown} error
 * @param {string} code
 */
export const hasCode = (error, code) => error instanceof Failure && error.code === code;

/** @param {unknown} error */
export const isAbort = (error) => error instanceof DOMException && error.name === "AbortError";

/** @param {ConstructorParameters<typeof Failure>[0]} error */
function failure(error) {
  if (error.code === "no_session") session.dispatchEvent(new Event("ended"));
  return new Failure(error);
}

/** @param {unknown} error */
const unreachable = (error) =>
  isAbort(error) ? error : new Failure({ code: "unreachable", message: "the broker cannot be reached" });

/**
 * @param {string} name
 * @param {object} request
 * @param {AbortSignal} [signal]
 */
async function post(name, request, signal) {
  const headers = { "Content-Type": "application/json", "Harken-Key": kept.get("key") ?? "" };
  const sent = fetch(`api/${name}`, { method: "POST", headers, body: JSON.stringify(request), signal });
  const response = await sent.catch((error) => Promise.reject(unreachable(error)));
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  const message = response.status === 413 ? "the request is too large" : `the answer has status ${response.status}`;
  throw failure(body.error ?? { code: "unavailable", message });
}

/**
 * @param {string} name
 * @param {object} [request]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function call(name, request = {}, signal = undefined) {
  const text = await (await post(name, request, signal)).text();
  signal?.throwIfAborted();
  return parseJson(text);
}

/**
 * An answer that comes a line at a time.
 * @param {string} name
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* lines(name, request, signal) {
  const reader = (await post(name, request, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (reader) {
    const { done, value } = await reader.read().catch((error) => Promise.reject(unreachable(error)));
    if (done) return;
    const whole = (rest + value).split("\n");
    rest = whole.pop() ?? "";
    for (const line of whole.map(parseJson)) {
      signal.throwIfAborted();
      if (line.error) throw failure(line.error);
      yield line;
    }
  }
}
