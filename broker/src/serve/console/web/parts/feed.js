// The live feed of a topic.

import { hasCode, lines } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { bind } from "../lib/keys.js";
import { lastOnly } from "../lib/pace.js";
import { publishEvents } from "./publish.js";
import { inspect } from "./trace.js";
import { button, empty, failure, keys, loading, notice } from "./ui.js";
import { ResultTable } from "./values.js";

/** @import {Result, Visit} from "../lib/types.js" */

const RETRY_MS = 2000;

/**
 * Whether a result's id comes after another's.
 * @param {string} id
 * @param {string} other
 */
function follows(id, other) {
  const [a, b] = [id, other].map((it) => it.split("-").map(BigInt));
  const at = a.findIndex((part, at) => part !== b[at]);
  return at >= 0 && a[at] > b[at];
}

/**
 * A tab. It lets go of its connection while it is held or hidden, since a browser has only six.
 * @param {Visit} visit
 * @param {() => string | undefined} subject One on which an event could give a result.
 */
export function feedPane({ name, signal, me }, subject) {
  const results = new ResultTable((it) => inspect(it, me));
  const [notes, rows] = [h("div"), h("div", { id: "feed" }, loading())];
  const [state, tally] = [h("span", { class: "light", id: "feed-state" }), h("span", "dim")];
  const hold = button("", () => toggle());
  let [isHeld, last, seen, skipped] = [false, "0-0-0", 0, 0];

  /** @type {(word: string, tone?: string) => void} */
  const say = (word, tone = "") => {
    fill(state, word).className = `light ${tone}`;
    fill(hold, isHeld ? "Go on" : "Hold", keys("h"));
  };

  /** @type {(line: {results: Result[], skipped: number, note?: string}, isLive: boolean) => void} */
  const take = (line, isLive) => {
    const news = line.results.filter((it) => isLive || follows(it.id ?? "", last));
    last = news.at(-1)?.id ?? last;
    results.add(news, isLive ? "fresh" : "above");
    if (isLive) [seen, skipped] = [seen + news.length + line.skipped, skipped + line.skipped];
    fill(tally, seen > 0 && `${count(seen)} new`, skipped > 0 && `, ${count(skipped)} too fast to show`);
    if (line.note || !isLive) fill(notes, line.note && notice(line.note, "warn"));
    if (results.rows.length > 0 && !rows.contains(results.element)) fill(rows, results.element);
    if (results.rows.length === 0 && !isLive) {
      const publish = me.admin && button("Publish an event", () => publishEvents(subject()));
      fill(rows, empty("load", "Waiting for results", "They appear here as they happen.", publish));
    }
  };

  /** @type {(ms?: number) => Promise<void>} */
  const listen = lastOnly(
    signal,
    async (signal) => {
      if (isHeld || document.hidden) return say("Held");
      let isLive = false;
      for await (const line of lines("feed", { name }, signal)) {
        take(line, isLive);
        if (!isLive) say("Live", "good beating");
        isLive = true;
      }
      listen(RETRY_MS);
    },
    (error) => {
      if (hasCode(error, "forbidden") || results.rows.length === 0) fill(rows);
      fill(notes, failure(error));
      if (hasCode(error, "forbidden")) return say("Not allowed", "bad");
      say("Reconnecting", "warn");
      listen(RETRY_MS);
    },
  );
  const toggle = () => {
    isHeld = !isHeld;
    listen();
  };
  say("Connecting");
  listen();
  document.addEventListener("visibilitychange", () => listen(), { signal });
  bind(signal, "h", "Hold the feed, or go on", toggle);
  return { title: "Live results", body: h("div", {}, notes, rows), tools: [tally, state, hold] };
}
