// How the broker copes: load, lag, and the costliest subscriptions.

import { call } from "../lib/api.js";
import { fill, h, link, refill } from "../lib/dom.js";
import { bytes, count, counted, duration, nameOf, short } from "../lib/format.js";
import { every } from "../lib/pace.js";
import { health, onPulse, pulse } from "../lib/pulse.js";
import { sparkline } from "../parts/chart.js";
import { complain } from "../parts/dialogs.js";
import {
  badge,
  card,
  empty,
  facts,
  failure,
  heading,
  loading,
  meter,
  notice,
  row,
  TIERS,
  table,
  tier,
} from "../parts/ui.js";
import { whose } from "./subscriptions.js";

/** @import {Child} from "../lib/dom.js" */
/** @import {Cost, Status, Visit} from "../lib/types.js" */
/** @typedef {Cost & {owner: string, name: string, tier: string, paused: boolean, share: number}} Ranked */

/** A ranking takes the engine a pass over all subscriptions. */
const RANK_EVERY_MS = 10_000;

/** @type {(title: string, figure: Child, note: string, plot?: Child) => HTMLElement} */
const tile = (title, figure, note, plot) =>
  h("section", "card tile", h("h2", {}, title), h("p", "figure", figure), h("p", "dim", note), plot);

/** @param {Status} status */
function tiles({ load, lag, position, withheld }) {
  const { history } = pulse;
  const { word, tone } = health();
  const outlook = load.catch_up_ms === null ? "The backlog does not shrink" : `Level in ${duration(load.catch_up_ms)}`;
  const shed = load.shed > 0 ? `; ${Math.round(load.shed * 100)}% of provisional input is shed` : "";
  const ability =
    load.service_rate > 0 ? `The engine can read ${short(Math.round(load.service_rate))}/s` : "Messages a second";
  return [
    tile(
      "State",
      h("span", `light ${tone}`, word),
      load.mode === "normal" ? "Exact results are timely" : outlook + shed,
    ),
    !withheld &&
      tile("Arrivals", `${short(Math.round(load.arrival_rate))}/s`, ability, sparkline(history.map((it) => it.rate))),
    tile("Lag", count(lag), `Unread, after ${counted(position, "message")}`, sparkline(history.map((it) => it.lag))),
    tile("Delay", duration(load.delay_ms), "Of the oldest unread message", sparkline(history.map((it) => it.delay))),
  ];
}

/** @param {Status} status */
function details(status) {
  const { subscriptions, shards, archive, withheld } = status;
  const total = Object.values(subscriptions).reduce((a, b) => a + b, 0);
  const tiers = TIERS.map((name) => {
    const n = subscriptions[name] ?? 0;
    return h(
      "div",
      { "data-tier": name },
      tier(name),
      meter(n / (total || 1)),
      h("span", n ? "number" : "number dim", count(n)),
    );
  });
  const lines = shards.map((it) =>
    h(
      "tr",
      {},
      h("td", "rest", it.shard),
      [it.lag, it.subscriptions].map((n) => h("td", "number", count(n))),
    ),
  );
  const about = facts([
    ["Memory", !withheld && bytes(status.state_bytes)],
    ["Paused", !withheld && count(status.paused)],
    ["Archive", !withheld && `${short(archive.rows)} rows, ${bytes(archive.bytes)}`],
    ["Versions", `harken ${status.version}, NATS ${status.nats_version}`],
  ]);
  return [
    !withheld && card("Subscriptions", h("span", "dim", count(total)), h("div", "pad tiers", tiers)),
    !withheld && shards.length > 1 && card("Shards", null, table(["Shard", "#Lag", "#Subscriptions"], lines)),
    card("Broker", null, h("div", "pad stack", about, withheld && h("p", "dim", "The other figures are for admins."))),
  ];
}

/** @param {Visit} visit */
export function loadPage({ signal, me }) {
  const [problems, figures, side] = [h("div"), h("div", { class: "tiles", id: "figures" }), h("div", "stack")];
  onPulse(signal, () => {
    const { status, error } = pulse;
    refill(
      problems,
      Boolean(error) && failure(error),
      (status?.problems ?? []).map((it) => notice(it, "bad")),
    );
    refill(figures, status ? tiles(status) : !error && loading());
    refill(side, status && details(status));
  });

  const ranking = h("div", { id: "costliest" }, loading());
  const owners = whose(me, "all", () => rank().catch(complain));
  /** @param {Ranked} it */
  const line = (it) => {
    const name = nameOf(`${it.owner}.${it.name}`, me.owner);
    return row(
      link("subscriptions", name),
      h("td", "rest", h("span", "strong", name), " ", it.paused && badge("paused", "warn")),
      h("td", {}, tier(it.tier)),
      h("td", {}, h("span", "row", meter(it.share), h("span", "dim", `${Math.round(it.share * 100)}%`))),
      [it.work, it.results, it.state].map((n) => h("td", "number", count(n))),
    );
  };
  const rank = async () => {
    /** @type {{subscriptions: Ranked[]}} */
    const { subscriptions } = await call(owners.value ? "top_all" : "top", {}, signal);
    const heads = ["Name", "Tier", "Share of the work", "#Work", "#Results", "#State"];
    const idle = empty("load", "All is quiet", "No subscription has done any work in the last minute.");
    refill(ranking, subscriptions.length > 0 ? table(heads, subscriptions.map(line)) : idle);
  };
  every(RANK_EVERY_MS, signal, rank, (error) => fill(ranking, failure(error)));

  const costliest = card("Costliest in the last minute", owners, ranking);
  return [heading("Load"), h("div", "stack", problems, figures, h("div", "columns", costliest, side))];
}
