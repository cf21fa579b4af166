// The subscriptions that are like one, among the owner's and those of others who have opted in.

import { highlighted } from "../editor/highlight.js";
import { call } from "../lib/api.js";
import { fill, h, link } from "../lib/dom.js";
import { count, sentence } from "../lib/format.js";
import { ask } from "./dialogs.js";
import { badge, button, card, later, prose } from "./ui.js";

/** @import {Identity, Visit} from "../lib/types.js" */
/** @typedef {{owner: string, name: string, relation: string, query: string, shares: string[], differs: string[]}} Similar */

const SHOWN = 10;
/** A first question has the broker index all of an owner's, which a mere visit must not set off. */
const MOST_UNASKED = 10_000;

/**
 * @param {Similar} it
 * @param {Identity} me
 */
function entry({ owner, name, relation, query, shares, differs }, me) {
  const isOwn = owner === me.owner;
  const title = isOwn ? name : `${owner}.${name}`;
  const sentences = [...shares, ...differs].map((it) => h("p", "dim", prose(sentence(it))));
  const open = (isOwn || me.admin) && h("a", { href: link("subscriptions", title) }, "Open");
  const summary = h(
    "summary",
    "row",
    h("span", "strong", title),
    badge(relation, relation === "overlap" ? "" : "accent"),
  );
  return h("details", "similar", summary, h("div", "stack", h("pre", {}, highlighted(query)), sentences, open));
}

/**
 * @param {boolean} isIn
 * @param {() => unknown} done
 */
function changeMind(isIn, done) {
  const action = isIn ? "Opt out" : "Opt in";
  const effect = isIn
    ? "Other owners will no longer find your subscriptions, nor you theirs."
    : "Other owners who have opted in may then find your subscriptions and read their queries, and you theirs, as far as the policy allows.";
  ask({
    title: `${action}?`,
    action,
    body: h("p", {}, effect),
    submit: () => call(isIn ? "opt_out" : "opt_in").then(done),
  });
}

/** @param {Visit} visit */
export function similarCard({ name, signal, me }) {
  const [body, choice] = [h("div", { id: "similar" }), h("span")];
  const load = async () => {
    /** @type {[{similar: Similar[], total: number}, {opted_in: boolean}]} */
    const [{ similar, total }, { opted_in }] = await Promise.all([
      call("similar", { name, limit: SHOWN }, signal),
      call("collaboration", {}, signal),
    ]);
    const change = () => changeMind(opted_in, () => fill(body, later(load)));
    fill(choice, button(opted_in ? "Opt out" : "Opt in", change, { id: "opt" }));
    const notes = [
      total === 0 && "None is like this one.",
      total > similar.length && `There are ${count(total)} in all.`,
      !opted_in && "Only yours are searched until you opt in.",
    ].filter(Boolean);
    return [similar.map((it) => entry(it, me)), notes.length > 0 && h("p", "pad dim", notes.join(" "))];
  };
  const loadIfCheap = async () => {
    const { total } = await call("search", { limit: 1 }, signal);
    if (total <= MOST_UNASKED) return load();
    const find = button("Find similar ones", () => fill(body, later(load)));
    return h("div", "pad stack", h("p", "dim", `The broker may first have to index your ${count(total)}.`), find);
  };
  return card("Similar", choice, fill(body, later(loadIfCheap)));
}
