// What appears over a page: forms, the drawer, and brief news.

import { isAbort } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { icon } from "./icons.js";
import { button, failure, prose, reason } from "./ui.js";

/** @import {Child} from "../lib/dom.js" */

const TOAST_MS = 4500;

/**
 * @param {string} kind
 * @param {string} label
 * @param {(close: () => void, signal: AbortSignal) => Child} content
 */
export function modal(kind, label, content) {
  const open = new AbortController();
  const dialog = h("dialog", { class: kind, "aria-label": label });
  const close = () => dialog.close();
  dialog.addEventListener("mousedown", (event) => event.target === dialog && close());
  dialog.addEventListener("close", () => {
    open.abort();
    dialog.remove();
  });
  addEventListener("hashchange", close, { signal: open.signal });
  document.body.append(fill(dialog, h("div", "inside", content(close, open.signal))));
  dialog.showModal();
}

/**
 * @param {string} title
 * @param {(signal: AbortSignal) => Child} content
 */
export function drawer(title, content) {
  modal("drawer", title, (close, signal) => {
    const shut = h("button", { type: "button", class: "quiet", "aria-label": "Close", onclick: close }, icon("no"));
    return [h("header", {}, h("h2", {}, title), shut), h("div", "stack", content(signal))];
  });
}

/**
 * A form that stays open, and says why, if `submit` fails.
 * @param {{title: string, action: string, kind?: string, body: Child, submit: () => Promise<unknown>}} form
 */
export function ask({ title, action, kind = "primary", body, submit }) {
  modal("form", title, (close) => {
    const [problem, send] = [h("div"), h("button", { type: "submit", class: `button ${kind}` }, action)];
    /** @param {Event} event */
    const onsubmit = async (event) => {
      event.preventDefault();
      if (send.disabled) return;
      send.disabled = true;
      await submit().then(close, (error) => fill(problem, failure(error)));
      send.disabled = false;
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    };
    const actions = h("div", "row end", button("Cancel", close), send);
    const form = h("form", { class: "stack", onsubmit, onkeydown }, h("h2", {}, title), body, problem, actions);
    send.autofocus = kind !== "danger" && !form.querySelector("input, textarea");
    return form;
  });
}

const toasts = h("div", { class: "toasts", role: "status" });

/**
 * @param {string} text
 * @param {string} [tone]
 */
export function toast(text, tone = "") {
  const news = h("p", tone, prose(text));
  if (!toasts.isConnected) document.body.append(toasts);
  toasts.append(news);
  setTimeout(() => news.remove(), tone ? 2 * TOAST_MS : TOAST_MS);
}

/** @param {unknown} error */
export function complain(error) {
  if (!isAbort(error)) toast(reason(error), "bad");
}
