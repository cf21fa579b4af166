// One subscription: its query, its live results, what it costs, and what is like it.

import { highlighted } from "../editor/highlight.js";
import { sourcesIn, tokenize } from "../editor/tokens.js";
import { call } from "../lib/api.js";
import { fill, h, link, refill } from "../lib/dom.js";
import { count, duration, moment } from "../lib/format.js";
import { bind } from "../lib/keys.js";
import { every } from "../lib/pace.js";
import { ask, complain, toast } from "../parts/dialogs.js";
import { feedPane } from "../parts/feed.js";
import { similarCard } from "../parts/similar.js";
import { button, card, facts, failure, field, heading, later, linkButton, notice, tabs, tier } from "../parts/ui.js";
import { pairs } from "../parts/values.js";
import { whyPane } from "../parts/why.js";
import { stateOf } from "./subscriptions.js";

/** @import {Subscription, Visit} from "../lib/types.js" */

const EVERY_MS = 3000;

/** @param {Visit} visit */
export function subscriptionPage(visit) {
  return later(async () => page(visit, await call("show", { name: visit.name }, visit.signal)));
}

/** @param {string} name */
function remove(name) {
  ask({
    title: `Remove ${name}?`,
    action: "Remove",
    kind: "danger",
    body: h("p", {}, "Its query and its state are lost. Its stored results stay until they expire."),
    submit: async () => {
      await call("unsubscribe", { name });
      toast(`Removed \`${name}\``);
      location.assign(link("subscriptions"));
    },
  });
}

/**
 * @param {Subscription} it
 * @param {() => Promise<unknown>} refresh
 */
function share({ name, shared_with: readers = [] }, refresh) {
  const owners = h("input", { id: "readers", value: readers.join(", "), placeholder: "fraud_desk, audit_desk" });
  ask({
    title: `Share ${name}`,
    action: "Share",
    body: field("With these owners", owners, "They may read its query, and none of its results."),
    submit: async () => {
      const wanted = owners.value.split(/[\s,]+/).filter(Boolean);
      for (const it of wanted.filter((it) => !readers.includes(it))) await call("share", { name, with: it });
      for (const it of readers.filter((it) => !wanted.includes(it))) await call("unshare", { name, with: it });
      await refresh();
    },
  });
}

/** @param {Subscription} it */
function details({ topic, delivery, batch_ms, fresh_ms, cost, shared_with = [], holding }) {
  return [
    facts([
      ["Topic", h("code", {}, topic)],
      ["Delivery", delivery + (batch_ms ? `, in batches of ${duration(batch_ms)}` : "")],
      ["Fresh within", fresh_ms ? duration(fresh_ms) : null],
      ["Results", cost && `${count(cost.results)} in the last minute`],
      ["Work", cost && `${count(cost.work)} in the last minute`],
      ["State", cost && `${count(cost.state)} entries`],
      ["Shared with", shared_with.join(", ")],
    ]),
    holding?.text && h("div", {}, h("h4", {}, "Holds now"), h("pre", "holding", holding.text)),
  ];
}

/**
 * @param {Visit} visit
 * @param {Subscription} first
 */
function page(visit, first) {
  const { signal, me } = visit;
  let it = first;
  const { name } = first;
  const [, owner] = first.topic.split(".");
  const isOwn = owner === me.owner;
  const [marks, notes, query, about] = [h("span", "row"), h("div"), h("div", "pad stack"), h("div", "pad stack")];
  const pause = button("", () => toggle(), { id: "pause" });

  const draw = () => {
    refill(marks, tier(it.tier), stateOf(it));
    fill(pause, it.paused ? "Resume" : "Pause");
    refill(
      notes,
      it.paused && notice(`It is paused: ${it.paused}.`, "warn"),
      it.reset_at && notice(`A change of rights made it start afresh at ${moment(it.reset_at)} UTC.`),
    );
    refill(query, h("pre", {}, highlighted(it.query)), it.parameters && pairs(it.parameters));
    refill(about, details(it));
  };
  const refresh = async () => {
    it = await call("show", { name }, signal);
    draw();
  };
  const toggle = () =>
    call(it.paused ? "resume" : "pause", { name })
      .then(refresh)
      .catch(complain);
  draw();
  every(EVERY_MS, signal, refresh, (error) => fill(notes, failure(error)));

  const subjects = () => [...new Set(sourcesIn(tokenize(it.query), owner).map((it) => it.subject))];
  const feed = feedPane({ ...visit, name }, () => subjects().find((it) => !it.startsWith("topics.")));
  const why = whyPane(signal, me, () => ({ request: { name }, subjects: subjects() }));
  const panes = tabs(it.withheld ? [feed] : [feed, why]);
  if (!it.withheld) bind(signal, "mod+.", "Ask why an event matches, or not", () => panes.show(1));

  const edit = () => location.assign(link("query", "", { edit: name }));
  if (isOwn) {
    bind(signal, "e", "Edit this subscription", edit);
    bind(signal, "p", "Pause or resume it", toggle);
  }
  const own = [
    button("Share", () => share(it, refresh)),
    pause,
    button("Remove", () => remove(name), { id: "remove" }),
    button("Edit", edit, { kind: "primary", shortcut: "e" }),
  ];
  return [
    heading(
      [h("a", { class: "dim", href: link("subscriptions") }, "Subscriptions /"), h("span", {}, name), marks],
      !it.withheld && linkButton("Graph", link("graph", name)),
      linkButton("Copy", link("query", "", { copy: name })),
      isOwn && own,
    ),
    h(
      "div",
      "columns",
      h("div", "stack", h("section", "card", notes, query), panes.element),
      h("div", "stack", card("Details", null, about), isOwn && similarCard({ ...visit, name })),
    ),
  ];
}
