// Runs the editor's text over the archive, and plots its results over time.

import { lines } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, counted, duration, moment } from "../lib/format.js";
import { lastOnly } from "../lib/pace.js";
import { Timeline } from "./chart.js";
import { inspect } from "./trace.js";
import { button, empty, failure, keys, loading, meter, notice, select } from "./ui.js";
import { ResultTable } from "./values.js";

/** @import {Data, Result, Visit} from "../lib/types.js" */
/** @import {Plot} from "./chart.js" */
/** @typedef {{results: Result[], count: number, plot: Plot, done: number, total: number, finished: boolean, notes: string[]}} Line */

const HOUR = 3_600_000;

/** @type {[string, string][]} In hours. */
const PERIODS = [
  ["", "All history"],
  ["1", "Last hour"],
  ["24", "Last day"],
  ["168", "Last week"],
  ["720", "Last 30 days"],
];

/**
 * @param {Visit} visit
 * @param {() => {query: string, parameters: Data, isFile: boolean}} asked
 */
export function backtestPane({ signal, me }, asked) {
  /** @type {[number, number] | null} */
  let zoom = null;
  /** @type {Plot | null} */
  let plot = null;
  let ran = "";
  let stop = () => {};

  const timeline = new Timeline((since, until) => {
    zoom = [since, until];
    run();
  });
  const draw = () => plot && timeline.show(plot, measure.selectedIndex - 1);
  const measure = select({ "aria-label": "What to plot", hidden: true, onchange: draw }, []);
  const unzoom = () => {
    zoom = null;
    run();
  };
  const period = select({ "aria-label": "Period", onchange: unzoom }, PERIODS);
  const hint = "A backtest runs the query over the archive, and saves nothing.";
  const body = h("div", { id: "backtest" }, empty("chart", "See what it would have found", hint, keys("mod+Enter")));

  /** @param {Plot} next */
  const offer = (next) => {
    const chosen = measure.value;
    if (JSON.stringify(next.columns) !== JSON.stringify(plot?.columns)) {
      const columns = next.columns.map((it) => h("option", { value: `.${it}` }, `Plot ${it}`));
      fill(measure, h("option", { value: "" }, "Plot the count"), columns);
      measure.value = next.columns.includes(chosen.slice(1)) ? chosen : "";
    }
    measure.hidden = next.columns.length === 0;
    plot = next;
  };

  /** @param {AbortSignal} signal */
  const work = async (signal) => {
    const { query, parameters, isFile } = asked();
    const from = zoom?.[0] ?? (period.value ? Date.now() - Number(period.value) * HOUR : null);
    const [since, until] = [from, zoom?.[1]].map((it) => (it == null ? null : new Date(it).toISOString()));
    const results = new ResultTable((it) => inspect(it, me), { withTopic: isFile });
    const [summary, found, notes, begun] = [h("div", "summary"), h("div", {}, loading()), h("div"), performance.now()];
    const halt = new AbortController();
    const [progress, stopper] = [h("span", "row"), button("Stop", () => stop())];
    const back = zoom && button(`${moment(zoom[0])} to ${moment(zoom[1])} ✕`, unzoom, { kind: "chip" });
    stop = () => {
      halt.abort();
      stopper.replaceWith(h("span", "dim", "Stopped early"));
      found.querySelector(".loading")?.remove();
    };
    ran = JSON.stringify([query, parameters]);
    fill(body, fill(summary, progress, back, stopper), notes, found).classList.remove("stale");
    try {
      for await (const it of lines(
        "backtest",
        { query, parameters, since, until },
        AbortSignal.any([signal, halt.signal]),
      )) {
        const line = /** @type {Line} */ (it);
        results.add(line.results);
        const shown = line.count > results.rows.length ? `; the first ${count(results.rows.length)} are below` : "";
        const rest = line.finished
          ? h("span", "dim", `in ${duration(performance.now() - begun)}${shown}`)
          : line.total > 0 && meter(line.done / line.total);
        fill(progress, h("strong", { id: line.finished && "found" }, counted(line.count, "result")), rest);
        fill(
          notes,
          line.notes.map((it) => notice(it, "warn")),
        );
        if (line.count > 0 && !found.contains(results.element)) fill(found, timeline.element, results.element);
        offer(line.plot);
        draw();
        if (!line.finished) continue;
        stopper.remove();
        if (line.count === 0) {
          fill(found, empty("search", "Nothing matched", "The next tab shows which test an event fails."));
        }
      }
    } catch (error) {
      if (!halt.signal.aborted) throw error;
    }
  };
  const run = lastOnly(signal, work, (error) => fill(body, failure(error)).classList.remove("stale"));

  return {
    title: "Backtest",
    body,
    tools: [measure, period],
    run: () => run(),
    /** Dims results that are of an earlier text. */
    refresh() {
      const { query, parameters } = asked();
      body.classList.toggle("stale", ran !== "" && ran !== JSON.stringify([query, parameters]));
    },
  };
}
