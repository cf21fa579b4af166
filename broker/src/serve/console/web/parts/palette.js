// One box that finds any page, command or subscription; and the list of shortcuts.

import { call } from "../lib/api.js";
import { fill, h, link } from "../lib/dom.js";
import { shortcuts } from "../lib/keys.js";
import { lastOnly } from "../lib/pace.js";
import { modal } from "./dialogs.js";
import { icon } from "./icons.js";
import { failure, keys, tier } from "./ui.js";

/** @import {Subscription} from "../lib/types.js" */
/** @typedef {{title: string, hint: HTMLElement, run: () => unknown}} Choice */

const MOST_FOUND = 8;

const titled = () => [...shortcuts].filter((it) => it.title);

export function openPalette() {
  modal("palette", "Search", (close, signal) => {
    const input = h("input", {
      role: "combobox",
      "aria-expanded": "true",
      "aria-controls": "choices",
      "aria-label": "Search",
      placeholder: "A subscription, a page or a command",
    });
    const [list, problem] = [h("ul", { id: "choices", role: "listbox" }), h("div")];
    /** @type {Choice[]} */
    let choices = [];
    let at = 0;
    /** @param {Choice | undefined} choice */
    const choose = (choice) => {
      if (!choice) return;
      close();
      choice.run();
    };
    const draw = () => {
      const each = choices.map((it, place) => {
        const state = { id: `choice-${place}`, role: "option", "aria-selected": String(place === at) };
        return h("li", { ...state, onclick: () => choose(it) }, h("span", {}, it.title), it.hint);
      });
      fill(list, each.length > 0 ? each : h("li", "dim", "Nothing fits"));
      input.setAttribute("aria-activedescendant", `choice-${at}`);
      each[at]?.scrollIntoView({ block: "nearest" });
    };
    /** @param {Subscription[]} found */
    const offer = (found) => {
      const text = input.value.trim().toLowerCase();
      const commands = titled().filter((it) => it.run !== openPalette && it.title.toLowerCase().includes(text));
      choices = [
        ...commands.map((it) => ({ ...it, hint: keys(it.keys) })),
        ...found.map((it) => ({
          title: it.name,
          hint: tier(it.tier),
          run: () => location.assign(link("subscriptions", it.name)),
        })),
      ];
      draw();
    };
    const search = lastOnly(
      signal,
      async (signal) => {
        const text = input.value.trim();
        if (text) offer((await call("search", { text, limit: MOST_FOUND }, signal)).subscriptions);
        fill(problem);
      },
      (error) => fill(problem, failure(error)),
    );
    input.addEventListener("input", () => {
      at = 0;
      offer([]);
      search(100);
    });
    input.addEventListener("keydown", (event) => {
      if (!["Enter", "ArrowDown", "ArrowUp"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Enter") return choose(choices[at]);
      at = (at + (event.key === "ArrowDown" ? 1 : choices.length - 1)) % (choices.length || 1);
      draw();
    });
    offer([]);
    return [h("header", {}, icon("search"), input), list, problem];
  });
}

export function openHelp() {
  const each = titled().map((it) => h("li", {}, h("span", {}, it.title), keys(it.keys)));
  const rest = "Single keys work outside a text box, which Esc leaves. Enter opens a row.";
  modal("help", "Shortcuts", () => [h("h2", {}, "Shortcuts"), h("ul", {}, each), h("p", "dim", rest)]);
}
