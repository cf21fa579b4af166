// The editor's page: write a query, try it on the past or on one event, and save it.

import { fieldLists, outlineOf, planOf } from "../editor/aside.js";
import { complete } from "../editor/complete.js";
import { Editor } from "../editor/editor.js";
import { Parameters } from "../editor/parameters.js";
import { sourcesIn, tokenize } from "../editor/tokens.js";
import { call, Failure } from "../lib/api.js";
import { fill, h, link, refill } from "../lib/dom.js";
import { counted, short } from "../lib/format.js";
import { parseJson } from "../lib/json.js";
import { keptInTab } from "../lib/kept.js";
import { bind } from "../lib/keys.js";
import { lastOnly } from "../lib/pace.js";
import { onPulse, pulse } from "../lib/pulse.js";
import { backtestPane } from "../parts/backtest.js";
import { complain, toast } from "../parts/dialogs.js";
import { publishEvents } from "../parts/publish.js";
import { save } from "../parts/save.js";
import { button, card, failure, heading, keys, later, linkButton, prose, tabs, tier } from "../parts/ui.js";
import { whyPane } from "../parts/why.js";

/** @import {Checked, Data, Problem, Subscription, Visit} from "../lib/types.js" */
/** @typedef {{name: string, query: string, parameters: Data, editing?: string}} Draft */

const CHECK_AFTER_MS = 180;
const MOST_SOURCES = 30;

/** In place of advice that is meant for the command line. */
const HELP = new Map([["H0104", "give it one in the box above"]]);

/** @type {Checked} */
const NOTHING = { statements: [], errors: [], warnings: [] };

/**
 * @param {"draft" | "earlier"} shelf
 * @returns {Draft | null}
 */
const draftOn = (shelf) => parseJson(keptInTab.get(shelf) ?? "null");

/** @param {Visit} visit */
export function queryPage(visit) {
  const { search, signal } = visit;
  const [edit, copy, last] = [search.get("edit"), search.get("copy"), draftOn("draft")];
  /** @type {Draft} */
  const blank = { name: "", query: search.get("text") ?? "", parameters: {} };
  if (search.size === 0) return workbench(visit, last ?? blank);
  // What has not been saved is put aside, and not lost.
  const earlier = search.has("earlier") ? draftOn("earlier") : null;
  if (earlier || last?.query.trim()) keptInTab.set("earlier", last?.query.trim() ? JSON.stringify(last) : null);
  if (!edit && !copy) return workbench(visit, earlier ?? blank);
  return later(async () => {
    /** @type {Subscription} */
    const { query, parameters = {} } = await call("show", { name: edit ?? copy }, signal);
    setTimeout(() => document.getElementById("query")?.focus());
    return workbench(visit, { name: edit ?? "", query, parameters, editing: edit ?? undefined });
  });
}

/**
 * @param {Visit} visit
 * @param {Draft} draft
 */
function workbench(visit, draft) {
  const { signal, me } = visit;
  // From here on the draft is what a reload shows.
  history.replaceState(null, "", link("query"));
  let checked = NOTHING;
  /** @type {string[]} */
  let subjects = [];

  const editor = new Editor((text, caret) => complete(text, caret, me), changed);
  const parameters = new Parameters(changed);
  const name = h("input", {
    id: "name",
    class: "mono",
    value: draft.name,
    placeholder: "name",
    "aria-label": "Name",
    oninput: changed,
  });
  const [problems, badge] = [h("div", { id: "problems", "aria-live": "polite" }), h("span", { id: "tier" })];
  const [plan, fields] = [h("div", "pad stack"), h("div", { id: "fields" })];
  const request = () => ({ query: editor.text, name: name.value.trim() || null, parameters: parameters.values });
  const backtest = backtestPane(visit, () => ({ ...request(), isFile: checked.statements.length > 1 }));
  const why = whyPane(signal, me, () =>
    checked.errors.length === 0 && checked.statements.length > 0 ? { request: request(), subjects } : null,
  );
  const panes = tabs([backtest, why]);

  /** @type {(problem: Problem, tone: string) => HTMLElement} */
  const line = (problem, tone) =>
    h(
      "button",
      { type: "button", class: `problem ${tone}`, onclick: () => editor.reveal(problem) },
      h("span", "place", `${problem.line}:${problem.column}`),
      h(
        "span",
        {},
        prose(problem.message),
        problem.help && h("span", "help", prose(HELP.get(problem.code) ?? problem.help)),
      ),
      h("span", "place", problem.code),
    );

  /** @param {Checked} next */
  function show(next) {
    checked = next;
    const { statements, errors, warnings } = next;
    editor.mark(errors, warnings);
    fill(
      problems,
      errors.map((it) => line(it, "bad")),
      warnings.map((it) => line(it, "warn")),
    );
    const only = statements.length === 1 && statements[0].tier ? statements[0] : undefined;
    // The last good plan stays, dimmed, so that the page does not jump at each unfinished word.
    for (const it of [plan, badge]) it.classList.toggle("stale", errors.length > 0);
    if (errors.length === 0 || !plan.hasChildNodes()) {
      fill(badge, only?.tier ? tier(only.tier) : statements.length > 0 && counted(statements.length, "statement"));
      fill(plan, only || statements.length === 0 ? planOf(only) : outlineOf(statements));
    }
    why.refresh();
  }

  function listSources() {
    const sources = pulse.status?.sources;
    if (!sources) return;
    const each = sources.slice(0, MOST_SOURCES).map(({ subject, events, withheld }) => {
      const onclick = () => editor.insert(editor.text.trim() ? subject : `from ${subject} `);
      return h(
        "button",
        { type: "button", onclick },
        h("code", "t-source", subject),
        h("span", "dim", !withheld && short(events)),
      );
    });
    const advice = me.admin ? "Nothing has been published yet." : "The policy shows you no source.";
    const none = [
      h("p", "dim", advice),
      me.admin &&
        h(
          "p",
          {},
          button("Publish an event", () => publishEvents()),
        ),
    ];
    refill(fields, h("div", "picks", h("h4", {}, "Sources"), each.length > 0 ? each : none));
  }

  const listFields = lastOnly(
    signal,
    async (signal) => {
      if (subjects.length === 0) return listSources();
      const lists = await fieldLists(subjects, me, (path) => editor.insert(path));
      if (!signal.aborted) refill(fields, lists);
    },
    complain,
  );

  /** @param {AbortSignal} signal */
  const verify = async (signal) => show(editor.text.trim() ? await call("check", request(), signal) : NOTHING);
  const check = lastOnly(signal, verify, (error) => fill(problems, failure(error)));

  function changed() {
    const tokens = tokenize(editor.text);
    parameters.follow(tokens);
    subjects = [...new Set(sourcesIn(tokens, me.owner).map((it) => it.subject))];
    keptInTab.set("draft", JSON.stringify({ ...draft, ...request(), name: name.value }));
    backtest.refresh();
    check(CHECK_AFTER_MS);
    listFields(CHECK_AFTER_MS);
  }

  /** Checks the text as it is now, and points at its first error. */
  async function isSound() {
    await verify(signal);
    if (checked.errors.length > 0) editor.reveal(checked.errors[0]);
    else if (checked.statements.length === 0) toast("Write a query first");
    return checked.errors.length === 0 && checked.statements.length > 0;
  }

  async function tryOut() {
    if (!(await isSound())) return;
    panes.show(0);
    backtest.run();
  }

  async function store() {
    if (!(await isSound())) return;
    await save({ ...request(), statements: checked.statements, editing: draft.editing }).catch((error) => {
      if (!(error instanceof Failure) || error.diagnostics.length === 0) throw error;
      show({ ...checked, errors: error.diagnostics });
    });
  }

  const [onTry, onSave] = [tryOut, store].map((work) => () => work().catch(complain));
  bind(signal, "mod+Enter", "Run a backtest", onTry);
  bind(signal, "mod+s", "Save the subscription", onSave);
  bind(signal, "mod+.", "Ask why an event matches, or not", () => panes.show(1));
  bind(signal, "i", "", () => editor.input.focus());

  editor.text = draft.query;
  parameters.values = draft.parameters;
  editor.input.dataset.focus = "";
  fill(plan, planOf(undefined));
  changed();
  onPulse(signal, () => listFields());

  const hint = h("span", "dim row", keys("Ctrl\u00a0Space"), "completes");
  const top = h("header", {}, h("label", "row named", h("span", "dim", `topics.${me.owner}.`), name), hint);
  return [
    heading(
      draft.editing ? `Edit ${draft.editing}` : "Editor",
      draftOn("earlier") && linkButton("Earlier draft", link("query", "", { earlier: "1" })),
      button("Backtest", onTry, { shortcut: "mod+Enter", id: "try" }),
      button("Save", onSave, { kind: "primary", shortcut: "mod+s", id: "save" }),
    ),
    h(
      "div",
      "columns",
      h("div", "stack", h("section", "card writing", top, editor.element, parameters.element, problems), panes.element),
      h("div", "stack", card("Tier", badge, plan), card("Fields seen", null, fields)),
    ),
  ];
}
