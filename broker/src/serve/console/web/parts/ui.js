// The pieces that every page is made of.

import { Failure, hasCode, isAbort } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { MOD, sentence } from "../lib/format.js";
import { icon } from "./icons.js";

/** @import {Attributes, Child} from "../lib/dom.js" */
/** @import {Icon} from "./icons.js" */

export const TIERS = ["filter", "boolean", "window", "pattern", "calculus", "mining"];

/** @param {string} name */
export const tier = (name) => h("span", { class: "tier", "data-tier": name }, name);

/**
 * @param {string} text
 * @param {string} [tone] `good`, `warn` or `bad`.
 */
export const badge = (text, tone = "") => h("span", `badge ${tone}`, text);

/** @param {string} shortcut */
export function keys(shortcut) {
  const spelt = shortcut.replace(/^mod\+(.*)/, (_, key) => `${MOD}\u00a0${sentence(key)}`).replace("Enter", "↵");
  return h(
    "span",
    { class: "keys", "aria-hidden": "true" },
    spelt.split(" ").map((key) => h("kbd", {}, key)),
  );
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {{kind?: string, shortcut?: string, id?: string}} [more]
 */
export function button(label, onclick, { kind = "", shortcut, id } = {}) {
  return h("button", { type: "button", class: `button ${kind}`, id, onclick }, label, shortcut && keys(shortcut));
}

/**
 * @param {string} label
 * @param {string} href
 * @param {string} [kind]
 */
export const linkButton = (label, href, kind = "") => h("a", { class: `button ${kind}`, href }, label);

/**
 * @param {Attributes} attributes
 * @param {[string, string][]} options Each a value and its label.
 * @param {string} [chosen]
 */
export function select(attributes, options, chosen) {
  const each = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, each);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) =>
  h("label", "field", h("span", {}, label), control, hint && h("small", {}, prose(hint)));

/**
 * @param {Child} title
 * @param {...Child} actions
 */
export const heading = (title, ...actions) => h("header", "heading", h("h1", {}, title), h("div", "row", ...actions));

/**
 * @param {Child} title
 * @param {Child} actions
 * @param {...Child} body
 */
export function card(title, actions, ...body) {
  return h("section", "card", h("header", {}, h("h2", {}, title), h("div", "row", actions)), ...body);
}

/**
 * The broker's messages put names in backticks.
 * @param {string} text
 */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));

/**
 * @param {Icon} picture
 * @param {string} title
 * @param {string} text
 * @param {...Child} actions
 */
export function empty(picture, title, text, ...actions) {
  const row = actions.length > 0 && h("div", "row", ...actions);
  return h("div", "empty", icon(picture), h("h3", {}, title), h("p", {}, prose(text)), row);
}

/**
 * @param {string} text
 * @param {string} [tone]
 */
export const notice = (text, tone = "") =>
  h("p", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, prose(sentence(text)));

/** @param {unknown} error */
export function reason(error) {
  const first = error instanceof Failure && error.diagnostics[0];
  if (first) return `line ${first.line}: ${first.message}`;
  return error instanceof Error ? error.message : String(error);
}

/** @param {unknown} error */
export const failure = (error) => notice(reason(error), "bad");

export const loading = () => h("div", { class: "loading", role: "status", "aria-label": "Loading" });

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
function setback(error, retry) {
  const why = `${sentence(reason(error))}.`;
  if (hasCode(error, "not_found")) return empty("search", "Not found", why);
  if (hasCode(error, "forbidden")) return empty("lock", "Not allowed", why);
  return empty("reject", "That did not work", why, button("Try again", retry));
}

/**
 * Shows what `load` gives, or why it has failed.
 * @param {() => Promise<Child>} load
 */
export function later(load) {
  const place = h("div", "later", loading());
  const run = () => {
    load().then(
      (loaded) => fill(place, loaded),
      (error) => isAbort(error) || fill(place, setback(error, run)),
    );
  };
  run();
  return place;
}

/** @param {[string, Child][]} pairs Those with nothing to say are left out. */
export function facts(pairs) {
  const told = pairs.filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value || value === 0));
  return h(
    "dl",
    "facts",
    told.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {number} share From 0 to 1. */
export function meter(share) {
  const bar = h("span");
  bar.style.width = `${Math.max(0, Math.min(1, share)) * 100}%`;
  return h("span", "meter", bar);
}

/**
 * @param {string[]} heads One that begins with `#` is over numbers.
 * @param {HTMLElement[]} rows
 */
export function table(heads, rows) {
  const head = heads.map((it) => h("th", { class: it[0] === "#" && "number", scope: "col" }, it.replace("#", "")));
  rows.find((it) => it.hasAttribute("data-row"))?.setAttribute("tabindex", "0");
  return h("div", "scroll", h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));
}

/**
 * A row that opens something, by click or by keyboard.
 * @param {string | (() => unknown)} open An address, or what to do.
 * @param {...Child} cells
 */
export function row(open, ...cells) {
  /** @param {MouseEvent} event */
  const onclick = ({ target, isTrusted }) => {
    const isSelecting = isTrusted && !getSelection()?.isCollapsed;
    if (isSelecting || (target instanceof Element && target.closest("a, button"))) return;
    if (typeof open === "string") location.hash = open;
    else open();
  };
  return h("tr", { "data-row": true, tabindex: -1, onclick }, ...cells);
}

/**
 * A card with tabs.
 * @param {{title: string, body: HTMLElement, tools?: Child, shown?: () => unknown}[]} panes
 */
export function tabs(panes) {
  const [tools, body] = [h("div", "row"), h("div", { role: "tabpanel" })];
  let chosen = 0;
  /** @param {number} at */
  const show = (at) => {
    chosen = at;
    for (const [place, tab] of buttons.entries()) {
      tab.ariaSelected = String(place === at);
      tab.tabIndex = place === at ? 0 : -1;
    }
    fill(tools, panes[at].tools);
    fill(body, panes[at].body);
    panes[at].shown?.();
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    show((chosen + (key === "ArrowRight" ? 1 : panes.length - 1)) % panes.length);
    buttons[chosen].focus();
  };
  const buttons = panes.map((it, at) =>
    h("button", { type: "button", role: "tab", onclick: () => show(at) }, it.title),
  );
  show(0);
  const header = h("header", {}, h("div", { role: "tablist", onkeydown }, buttons), tools);
  return { element: h("section", "card", header, body), show };
}
