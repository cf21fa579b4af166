// The subscriptions, a page at a time. The broker does the searching.

import { highlighted } from "../editor/highlight.js";
import { call } from "../lib/api.js";
import { fill, h, link } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { bind, moveFocus } from "../lib/keys.js";
import { lastOnly } from "../lib/pace.js";
import {
  badge,
  button,
  empty,
  failure,
  heading,
  linkButton,
  loading,
  row,
  select,
  TIERS,
  table,
  tier,
} from "../parts/ui.js";

/** @import {Identity, Subscription, Visit} from "../lib/types.js" */

const PAGE = 50;
const DEEPEST = 10_000;

/** @param {Subscription} it */
export function stateOf(it) {
  if (it.withheld) return badge("shared with you");
  if (it.paused) return badge("paused", "warn");
  return it.preparing ? badge("reading its past", "warn") : badge("running", "good");
}

/**
 * A choice between the visitor's own and all owners', which is shown only to an admin.
 * @param {Identity} me
 * @param {string | null} chosen `all`, or anything else.
 * @param {() => unknown} onchange
 */
export function whose(me, chosen, onchange) {
  /** @type {[string, string][]} */
  const options = [
    ["", "Yours"],
    ["all", "All owners"],
  ];
  return select(
    { id: "whose", "aria-label": "Whose", hidden: !me.admin, onchange },
    options,
    me.admin ? (chosen ?? "") : "",
  );
}

/** @param {Visit} visit */
export function subscriptionsPage({ search, signal, me }) {
  let [from, total] = [Math.max(0, Math.trunc(Number(search.get("from"))) || 0), 0];
  const restart = (ms = 0) => {
    from = 0;
    load(ms);
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    moveFocus(1);
  };
  const box = { id: "find", type: "search", placeholder: "Search names and queries", "aria-label": "Search" };
  const text = h("input", { ...box, value: search.get("text"), oninput: () => restart(120), onkeydown });
  /** @type {[string, string][]} */
  const tiers = TIERS.map((it) => [it, it]);
  const tierChoice = select(
    { "aria-label": "Tier", onchange: () => restart() },
    [["", "Any tier"], ...tiers],
    search.get("tier") ?? "",
  );
  const owners = whose(me, search.get("of"), () => restart());
  const [list, place] = [
    h("div", { id: "subscriptions" }, loading()),
    h("span", { class: "dim", id: "place", role: "status" }),
  ];

  /** @param {number} pages */
  const turn = (pages) => {
    const next = from + pages * PAGE;
    if (next >= Math.min(total, DEEPEST) || next <= -PAGE) return;
    from = Math.max(0, next);
    load();
  };
  const [back, onward] = [
    button("Previous", () => turn(-1), { shortcut: "[" }),
    button("Next", () => turn(1), { shortcut: "]" }),
  ];
  bind(signal, "[", "Previous page", () => turn(-1));
  bind(signal, "]", "Next page", () => turn(1));

  /** @param {Subscription} it */
  const line = (it) =>
    row(
      link("subscriptions", it.name),
      h("td", {}, h("a", { class: "strong", href: link("subscriptions", it.name), tabindex: -1 }, it.name)),
      h("td", {}, tier(it.tier)),
      h("td", "rest", h("code", {}, highlighted(it.query))),
      h("td", {}, stateOf(it)),
    );

  const load = lastOnly(
    signal,
    async (signal) => {
      const filters = { text: text.value, tier: tierChoice.value, of: owners.value, from: from ? String(from) : "" };
      history.replaceState(null, "", link("subscriptions", "", filters));
      const request = { text: text.value, tier: tierChoice.value || null, from, limit: PAGE };
      /** @type {{subscriptions: Subscription[], total: number}} */
      const found = await call(owners.value ? "search_all" : "search", request, signal);
      total = found.total;
      const range = total > PAGE ? `${count(from + 1)}–${count(from + found.subscriptions.length)} of ` : "";
      fill(place, range, counted(total, "subscription"));
      back.hidden = onward.hidden = total <= PAGE && from === 0;
      [back.disabled, onward.disabled] = [from === 0, from + PAGE >= Math.min(total, DEEPEST)];
      if (total > 0) return fill(list, table(["Name", "Tier", "Query", "State"], found.subscriptions.map(line)));
      if (text.value || tierChoice.value)
        return fill(list, empty("search", "Nothing fits", "Each word must occur in a name or a query."));
      const advice = "A subscription is a query that keeps running. Its results appear on a topic.";
      return fill(
        list,
        empty("list", "No subscriptions yet", advice, linkButton("Write one", link("query"), "primary")),
      );
    },
    (error) => fill(list, failure(error)),
  );
  load();

  return [
    heading("Subscriptions", linkButton("New subscription", link("query", "", { new: "1" }), "primary")),
    h(
      "section",
      "card",
      h("header", {}, h("div", "row", text, tierChoice, owners), h("div", "row", place, back, onward)),
      list,
    ),
  ];
}
