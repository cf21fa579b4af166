// Plots over time.

import { fill, h, svg } from "../lib/dom.js";
import { counted, duration, moment, rounded, short } from "../lib/format.js";

/** @typedef {{count: number, sum: number, least: number, most: number}} Numbers */
/** @typedef {{count: number, numbers: Record<string, Numbers>}} Span */
/** @typedef {{width_ms: number, columns: string[], spans: Record<string, Span>}} Plot */

const HEIGHT = 168;
const [LEFT, RIGHT, TOP, BOTTOM] = [48, 14, 10, 24];
const FEWEST_SPANS = 24;
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TICKS = [
  ...[1, 5, 20, 100, 500],
  ...[1, 5, 15, 30].flatMap((it) => [it * SECOND, it * MINUTE]),
  ...[1, 3, 6, 12].map((it) => it * HOUR),
  ...[1, 2, 7, 14, 28, 91, 182, 364, 1820, 3640, 36_400].map((it) => it * DAY),
].sort((a, b) => a - b);

/**
 * Round values that cover a range.
 * @param {number} low
 * @param {number} high
 * @param {number} finest
 */
function scale(low, high, finest) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / 3, Math.abs(high) * 1e-9, finest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((it) => it * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(2, Math.ceil(high / step) - first + 1) }, (_, at) => (first + at) * step);
}

/**
 * @param {number} time
 * @param {number} step
 */
function tickLabel(time, step) {
  const text = new Date(time).toISOString();
  if (step >= DAY || time % DAY === 0) return text.slice(0, 10);
  return text.slice(step < SECOND ? 14 : 11, step < SECOND ? 23 : step < MINUTE ? 19 : 16);
}

/** Results in each span as bars, or a column's mean and range. A drag, or Enter, picks a period. */
export class Timeline {
  #drawing = svg("svg", { height: HEIGHT, width: "100%", "aria-hidden": "true" });
  #cursor = svg("rect", { class: "cursor", y: TOP, height: HEIGHT - TOP - BOTTOM });
  #caption = h("p", { class: "caption", "aria-live": "polite" });
  element = h("div", { class: "timeline", tabindex: 0, role: "group", "aria-label": "Results over time" });
  /** @type {Plot} */
  #plot = { width_ms: 1, columns: [], spans: {} };
  #column = -1;
  #start = 0;
  #spans = 1;
  #spanWidth = 1;
  #at = -1;
  #anchor = -1;

  /** @param {(since: number, until: number) => void} pick */
  constructor(pick) {
    const { element } = this;
    fill(element, this.#drawing, this.#caption);
    new ResizeObserver(() => this.#draw()).observe(element);
    const zoom = () => {
      const [from, to] = this.#chosen();
      const hasAny = Object.keys(this.#plot.spans).some((it) => this.#time(from) <= +it && +it < this.#time(to));
      this.#anchor = -1;
      if (hasAny) pick(this.#time(from), this.#time(to));
      this.#point(-1);
    };
    /** @param {PointerEvent} event */
    const follow = ({ clientX }) =>
      this.#point(Math.max(0, Math.floor((clientX - element.getBoundingClientRect().left - LEFT) / this.#spanWidth)));
    element.addEventListener("pointermove", follow);
    element.addEventListener("pointerleave", () => this.#point(-1));
    element.addEventListener("blur", () => this.#point(-1));
    element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      follow(event);
      element.setPointerCapture(event.pointerId);
      this.#anchor = this.#at;
    });
    element.addEventListener("pointerup", () => this.#anchor >= 0 && zoom());
    element.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      if (key === "ArrowRight") this.#point(this.#at + 1);
      if (key === "ArrowLeft") this.#point(Math.max(0, this.#at - 1));
      if (key === "Enter" && this.#at >= 0 && !ctrlKey && !metaKey) zoom();
    });
  }

  /**
   * @param {Plot} plot
   * @param {number} column A place among its columns, or -1 for the count.
   */
  show(plot, column) {
    [this.#plot, this.#column] = [plot, column];
    this.#draw();
  }

  /** @param {number} at */
  #time(at) {
    return this.#start + at * this.#plot.width_ms;
  }

  #chosen() {
    const other = this.#anchor < 0 ? this.#at : this.#anchor;
    return [Math.min(this.#at, other), Math.max(this.#at, other) + 1];
  }

  /** @param {number} at */
  #point(at) {
    this.#at = Math.min(at, this.#spans - 1);
    const [from, to] = this.#chosen();
    this.#cursor.setAttribute("x", String(LEFT + from * this.#spanWidth));
    this.#cursor.setAttribute("width", String(at < 0 ? 0 : (to - from) * this.#spanWidth));
    const span = this.#plot.spans[this.#time(this.#at)];
    const it = span?.numbers[this.#column];
    const range = it ? `, mean ${rounded(it.sum / it.count)}, from ${rounded(it.least)} to ${rounded(it.most)}` : "";
    const what = this.#column < 0 ? "Results" : `Mean and range of ${this.#plot.columns[this.#column]}`;
    this.#caption.textContent =
      at < 0
        ? `${what} in each ${duration(this.#plot.width_ms)} from ${moment(this.#start)} UTC. Drag to zoom.`
        : `${moment(this.#time(this.#at))} UTC: ${counted(span?.count ?? 0, "result")}${range}`;
  }

  #draw() {
    const { width_ms, spans } = this.#plot;
    const times = Object.keys(spans).map(Number);
    const width = this.element.clientWidth - LEFT - RIGHT;
    if (times.length === 0 || width <= 0) return;
    const needed = (Math.max(...times) - Math.min(...times)) / width_ms + 1;
    this.#spans = Math.max(needed, FEWEST_SPANS);
    this.#start = Math.min(...times) - Math.floor((this.#spans - needed) / 2) * width_ms;
    this.#spanWidth = width / this.#spans;
    const x = (/** @type {number} */ time) => LEFT + ((time - this.#start) / width_ms) * this.#spanWidth;

    const isCount = this.#column < 0;
    const points = times
      .sort((a, b) => a - b)
      .flatMap((time) => {
        const { count, numbers } = spans[time];
        const it = isCount ? { least: 0, most: count, sum: 0, count } : numbers[this.#column];
        return it ? [{ time, ...it }] : [];
      });
    if (points.length === 0) return;
    const [least, most] = [Math.min(...points.map((it) => it.least)), Math.max(...points.map((it) => it.most))];
    const levels = scale(least, most, isCount ? 1 : 0);
    const [low, high] = [levels[0], levels[levels.length - 1]];
    const y = (/** @type {number} */ it) => HEIGHT - BOTTOM - ((it - low) / (high - low)) * (HEIGHT - TOP - BOTTOM);

    const grid = levels.map((it) => [
      svg("line", { class: "grid", x1: LEFT, x2: LEFT + width, y1: y(it), y2: y(it) }),
      svg("text", { x: LEFT - 8, y: y(it) + 4, "text-anchor": "end" }, short(it)),
    ]);
    const step = TICKS.find((it) => (it / width_ms) * this.#spanWidth > 88) ?? Number.MAX_SAFE_INTEGER;
    const ticks = [];
    for (let time = Math.ceil(this.#start / step) * step; x(time) < LEFT + width - 24; time += step) {
      ticks.push(svg("text", { x: x(time), y: HEIGHT - 6, "text-anchor": "middle" }, tickLabel(time, step)));
    }
    const gap = Math.min(3, this.#spanWidth * 0.2);
    const bars = points.map((it) => {
      const height = Math.max(1.5, y(it.least) - y(it.most));
      const shape = { x: x(it.time) + gap / 2, y: y(it.least) - height, width: this.#spanWidth - gap, height, rx: 1.5 };
      return svg("rect", { class: isCount ? "bar" : "range", ...shape });
    });
    const means = points.map((it) => `${x(it.time + width_ms / 2)},${y(it.sum / it.count)}`);
    const line = !isCount && svg("polyline", { class: "line", points: [means[0], ...means].join(" ") });
    fill(this.#drawing, grid, ticks, this.#cursor, bars, line);
    this.#point(this.#at);
  }
}

/**
 * A small plot with no axes, from 0 up.
 * @param {number[]} values
 */
export function sparkline(values) {
  const most = Math.max(...values, 1);
  const all = values.length === 1 ? [values[0], values[0]] : values;
  const points = all.map((it, at) => `${(100 * at) / (all.length - 1)},${30 - (28 * it) / most}`).join(" ");
  return svg(
    "svg",
    { class: "sparkline", viewBox: "0 0 100 32", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("polygon", { class: "range", points: `0,32 ${points} 100,32` }),
    svg("polyline", { class: "line", points }),
  );
}
