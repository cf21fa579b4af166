// The editor: a transparent text area over its own text in colours. Undo, selection and input methods
// are therefore the browser's.

import { fill, h } from "../lib/dom.js";
import { highlightedLines } from "./highlight.js";

/** @import {Problem} from "../lib/types.js" */
/** @import {Offer} from "./complete.js" */
/** @import {Mark} from "./highlight.js" */

/** After these a list opens unasked, since what follows is a name that the broker knows. */
const INVITES = /(?:\b(?:from|topic|table|window|run|where|and|or|by|select|then|join)|[^<>]=) $/i;
const LONGEST_COMPLETED = 30_000;

export class Editor {
  input = h("textarea", {
    id: "query",
    "aria-label": "Query",
    "aria-autocomplete": "list",
    "aria-controls": "completions",
    placeholder: 'from payments where amount > 2000 and country != "US"',
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
  });
  #lines = h("div", { class: "lines", "aria-hidden": "true" });
  #list = h("ul", { id: "completions", role: "listbox", hidden: true });
  element = h("div", "editor", h("div", "sheet", this.#lines, this.input), this.#list);
  /** @type {Offer | null} */
  #offer = null;
  #chosen = 0;
  /** Whether Enter takes the chosen option, which it must not in a list that nobody asked for. */
  #isMeant = false;
  #asked = 0;
  #complete;

  /**
   * @param {(text: string, caret: number) => Promise<Offer | null>} complete
   * @param {() => void} changed
   */
  constructor(complete, changed) {
    const { input } = this;
    this.#complete = complete;
    input.addEventListener("input", (event) => {
      this.#draw([]);
      changed();
      const before = input.value.slice(0, input.selectionStart).slice(-20);
      const isTyping = /^(insertText|deleteContentBackward)$/.test(/** @type {InputEvent} */ (event).inputType);
      this.#close();
      if (isTyping && (/[\p{L}\p{N}_."`-]$/u.test(before) || INVITES.test(before))) this.#suggest(false);
    });
    input.addEventListener("keydown", (event) => {
      if (!event.isComposing && this.#press(event)) event.preventDefault();
    });
    for (const name of ["blur", "pointerdown"]) input.addEventListener(name, () => this.#close());
    this.#list.addEventListener("mousedown", (event) => event.preventDefault());
    this.#draw([]);
  }

  get text() {
    return this.input.value;
  }

  set text(text) {
    this.input.value = text;
    this.#draw([]);
  }

  /**
   * Types in place of a stretch, by default the selection.
   * @param {string} text
   */
  insert(text, start = this.input.selectionStart, end = this.input.selectionEnd) {
    this.input.focus();
    this.input.setSelectionRange(start, end);
    // No newer call keeps the history for undo.
    if (document.execCommand("insertText", false, text)) return;
    this.input.setRangeText(text, start, end, "end");
    this.input.dispatchEvent(new InputEvent("input"));
  }

  /**
   * @param {Problem[]} errors
   * @param {Problem[]} warnings
   */
  mark(errors, warnings) {
    this.#draw([
      ...errors.map((it) => ({ ...this.#stretch(it), tone: "bad" })),
      ...warnings.map((it) => ({ ...this.#stretch(it), tone: "warn" })),
    ]);
  }

  /** @param {Problem} problem */
  reveal(problem) {
    const { start, end } = this.#stretch(problem);
    this.input.focus();
    this.input.setSelectionRange(start, end);
    this.#lines.children[problem.line - 1]?.scrollIntoView({ block: "nearest" });
  }

  /**
   * The broker counts characters, and a string counts halves of some.
   * @param {Problem} problem
   */
  #stretch({ line, column, length = 1 }) {
    const { text } = this;
    /** @type {(from: number, characters: number) => number} */
    const forward = (from, characters) =>
      from + [...text.slice(from, from + 2 * characters)].slice(0, characters).join("").length;
    const lineStart = text.split("\n", line - 1).reduce((sum, it) => sum + it.length + 1, 0);
    // What is missing at the end is marked on the last character.
    const start = Math.max(0, Math.min(forward(lineStart, column - 1), text.trimEnd().length - 1));
    return { start, end: forward(start, Math.max(length, 1)) };
  }

  /** @param {Mark[]} marks */
  #draw(marks) {
    const lines = document.createDocumentFragment();
    for (const line of highlightedLines(this.text, marks)) lines.append(line);
    fill(this.#lines, lines);
  }

  /**
   * Says whether the key is used up.
   * @param {KeyboardEvent} event
   */
  #press({ key, ctrlKey, metaKey, shiftKey }) {
    const offer = this.#offer;
    if (key === " " && ctrlKey) {
      this.#suggest(true);
    } else if (offer && (key === "ArrowDown" || key === "ArrowUp")) {
      const { length } = offer.options;
      this.#isMeant = true;
      this.#choose((this.#chosen + (key === "ArrowDown" ? 1 : length - 1)) % length);
    } else if (offer && !ctrlKey && !metaKey && !shiftKey && (key === "Tab" || (key === "Enter" && this.#isMeant))) {
      this.#accept(this.#chosen);
    } else if (offer && key === "Escape") {
      this.#close();
    } else if (key === "Enter" && !ctrlKey && !metaKey) {
      const line = this.text.slice(0, this.input.selectionStart).split("\n").pop() ?? "";
      this.insert(`\n${line.match(/^[ \t]*/)?.[0]}`);
    } else {
      if (/^(Arrow|Home|End|Page|Enter)/.test(key)) this.#close();
      return false;
    }
    return true;
  }

  /** @param {boolean} isAsked */
  async #suggest(isAsked) {
    if (this.text.length > LONGEST_COMPLETED) return;
    const asked = ++this.#asked;
    const offer = await this.#complete(this.text, this.input.selectionStart).catch(() => null);
    if (asked !== this.#asked || !offer) return;
    [this.#offer, this.#isMeant] = [offer, isAsked || offer.typed.length > 1];
    const options = offer.options.map(({ label, kind, hint }, at) => {
      const attributes = { id: `completion-${at}`, role: "option", onclick: () => this.#accept(at) };
      return h("li", attributes, h("span", `t-${kind}`, label), h("span", "dim", hint ?? kind));
    });
    fill(this.#list, options).hidden = false;
    const [word, frame] = [this.#boxAt(offer.start), this.element.getBoundingClientRect()];
    const left = Math.min(word.left - frame.left - 12, frame.width - this.#list.offsetWidth);
    Object.assign(this.#list.style, { left: `${Math.max(0, left)}px`, top: `${word.bottom - frame.top + 4}px` });
    this.#choose(0);
  }

  /**
   * Where a place in the text is on the screen.
   * @param {number} offset
   */
  #boxAt(offset) {
    const lines = this.text.slice(0, offset).split("\n");
    const line = this.#lines.children[lines.length - 1];
    let rest = lines[lines.length - 1].length;
    for (const { firstChild: text } of line.children) {
      if (text instanceof Text && rest <= text.length) {
        const range = new Range();
        range.setStart(text, rest);
        return range.getBoundingClientRect();
      }
      rest -= text?.textContent?.length ?? 0;
    }
    return line.getBoundingClientRect();
  }

  /** @param {number} at */
  #choose(at) {
    this.#chosen = at;
    for (const [place, it] of [...this.#list.children].entries()) it.ariaSelected = String(place === at);
    this.#list.children[at].scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", `completion-${at}`);
  }

  /** @param {number} at */
  #accept(at) {
    if (!this.#offer) return;
    const { start, end, options } = this.#offer;
    const { label, insert = label, back = 0 } = options[at];
    this.insert(insert, start, end);
    const caret = start + insert.length - back;
    this.input.setSelectionRange(caret, caret);
    if (!insert.endsWith(" ")) this.#close();
  }

  #close() {
    this.#asked++;
    this.#offer = null;
    this.#list.hidden = true;
    this.input.removeAttribute("aria-activedescendant");
  }
}
