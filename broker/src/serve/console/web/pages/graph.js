// The graph of sources, topics and models. The broker picks a bounded part of it.

import { overlap } from "../editor/fields.js";
import { call } from "../lib/api.js";
import { fill, h, link, svg } from "../lib/dom.js";
import { clip, counted, nameOf, short } from "../lib/format.js";
import { layOut } from "../parts/layout.js";
import { empty, heading, later, linkButton } from "../parts/ui.js";
import { whose } from "./subscriptions.js";

/** @import {Identity, Outline, Source, Visit} from "../lib/types.js" */
/** @typedef {{kind: string, title: string, note: string, tier?: string, href?: string}} Look */
/** @typedef {Look & {id: string, inputs: Node[], outputs: Node[], column: number, row: number}} Node */

const MOST_DRAWN = 120;
const MOST_IDLE_SOURCES = 20;
/** Of those that read the same subjects and are linked to nothing else. */
const MOST_ALIKE = 6;
const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN] = [184, 44, 256, 56, 24];

/**
 * @param {Outline[]} subscriptions
 * @param {Source[]} sources
 * @param {Identity} me
 * @param {{more: boolean, isWhole: boolean, of: string}} part
 */
function nodesOf(subscriptions, sources, me, { more, isWhole, of }) {
  /** @type {Map<string, Node>} */
  const nodes = new Map();
  /** @type {(id: string, look: Look) => Node} */
  const node = (id, look) => {
    const it = nodes.get(id) ?? { ...look, id, inputs: [], outputs: [], column: 0, row: 0 };
    nodes.set(id, it);
    return it;
  };
  /** @type {(from: Node, to: Node) => void} */
  const join = (from, to) => {
    if (from.outputs.includes(to)) return;
    from.outputs.push(to);
    to.inputs.push(from);
  };
  /** @param {string} subject */
  const source = (subject) => {
    const known = sources.find((it) => it.subject === subject && !it.withheld);
    const note = known ? `source · ${short(known.events)} events` : "source";
    return node(`source ${subject}`, { kind: "source", title: subject, note, href: link("sources", subject) });
  };
  const listed = new Map(subscriptions.map((it) => [`${it.owner}.${it.name}`, it]));
  /** @param {string} id */
  const topic = (id) => {
    const [it, title] = [listed.get(id), nameOf(id, me.owner)];
    if (!it) return node(id, { kind: "outside", title, note: "topic, not drawn further" });
    const note = it.runs ?? (it.kind === "subscription" ? (it.tier ?? "") : it.kind);
    return node(id, { kind: "topic", title, note, tier: it.tier, href: link("subscriptions", title) });
  };

  const read = new Set(subscriptions.flatMap((it) => [...it.topics, ...it.views.map((name) => `${it.owner}.${name}`)]));
  /** @type {Map<string, number>} */
  const alike = new Map();
  for (const [id, it] of listed) {
    const isPlain = !read.has(id) && [it.topics, it.tables, it.views, it.models].every((it) => it.length === 0);
    const group = it.sources.join(" ");
    if (isPlain) alike.set(group, (alike.get(group) ?? 0) + 1);
    const rest = isPlain ? (alike.get(group) ?? 0) - MOST_ALIKE : 0;
    const search = link("subscriptions", "", { text: group, of });
    const own =
      rest > 0 ? node(`rest ${group}`, { kind: "outside", title: "", note: "search them", href: search }) : topic(id);
    if (rest > 0) own.title = more ? "More" : `${rest} more`;
    for (const subject of it.sources) join(source(subject), own);
    for (const name of it.topics) join(topic(name), own);
    for (const name of it.views) join(topic(`${it.owner}.${name}`), own);
    for (const name of it.tables) {
      const id = `${it.owner}.${name}`;
      join(node(`table ${id}`, { kind: "table", title: nameOf(id, me.owner), note: "table" }), own);
    }
    for (const name of it.models) {
      const [id, href] = [`${it.owner}.${name}`, it.owner === me.owner ? link("models", name) : undefined];
      const model = node(`model ${id}`, { kind: "model", title: nameOf(id, me.owner), note: "model", href });
      if (/\.(learn|evaluate|assign)$/.test(it.runs ?? "")) join(own, model);
      else join(model, own);
    }
  }
  const subjects = subscriptions.flatMap((it) => it.sources);
  const idle = sources.filter((it) => isWhole && !subjects.some((subject) => overlap(subject, it.subject)));
  for (const it of idle.slice(0, MOST_IDLE_SOURCES)) source(it.subject);
  return [...nodes.values()];
}

/**
 * @param {Node} node
 * @param {"inputs" | "outputs"} side
 */
function reach(node, side) {
  const found = new Set([node]);
  for (const it of found) for (const next of it[side]) found.add(next);
  return found;
}

/** @param {Node[]} nodes */
function drawing(nodes) {
  layOut(nodes);
  nodes.sort((a, b) => a.column - b.column || a.row - b.row);
  const [x, y] = [
    (/** @type {Node} */ it) => MARGIN + it.column * COLUMN,
    (/** @type {Node} */ it) => MARGIN + it.row * ROW,
  ];
  const edges = nodes.flatMap((from) =>
    from.outputs.map((to) => {
      const [x1, y1, x2, y2] = [x(from) + WIDTH, y(from) + HEIGHT / 2, x(to) - 1, y(to) + HEIGHT / 2];
      const bend = (COLUMN - WIDTH) / 2;
      const d = `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}m-5 -4l5 4l-5 4`;
      return { from, to, element: svg("path", { class: "edge", d }) };
    }),
  );
  /** @param {Node} [node] Dims all that neither feeds it nor is fed by it. */
  const light = (node) => {
    const lit = new Set(node ? [...reach(node, "inputs"), ...reach(node, "outputs")] : nodes);
    for (const [at, it] of boxes.entries()) it.classList.toggle("faint", !lit.has(nodes[at]));
    for (const { from, to, element } of edges) element.classList.toggle("faint", !lit.has(from) || !lit.has(to));
  };
  const boxes = nodes.map((it) => {
    const [on, off] = [() => light(it), () => light()];
    const events = { onpointerenter: on, onfocus: on, onpointerleave: off, onblur: off };
    return svg(
      "a",
      { class: `node ${it.kind}`, href: it.href, "data-tier": it.tier, "data-row": true, tabindex: 0, ...events },
      svg("title", {}, `${it.title}: ${it.note}`),
      svg("rect", { x: x(it), y: y(it), width: WIDTH, height: HEIGHT, rx: it.kind === "model" ? 22 : 8 }),
      svg("circle", { cx: x(it) + 17, cy: y(it) + HEIGHT / 2, r: 4 }),
      svg("text", { class: "title", x: x(it) + 31, y: y(it) + 19 }, clip(it.title, 19)),
      svg("text", { x: x(it) + 31, y: y(it) + 34 }, clip(it.note, 25)),
    );
  });
  const [width, height] = [Math.max(...nodes.map(x)) + WIDTH + MARGIN, Math.max(...nodes.map(y)) + HEIGHT + MARGIN];
  const picture = svg(
    "svg",
    { id: "graph", width, height, "aria-label": "The graph" },
    edges.map((it) => it.element),
    boxes,
  );
  return h("div", "graph", picture);
}

/** @param {Visit} visit */
export function graphPage({ name, signal, me }) {
  const [body, tally] = [h("div"), h("span", "dim")];
  const owners = whose(me, name.includes(".") ? "all" : "", () => fill(body, later(load)));
  const load = async () => {
    /** @type {[{subscriptions: Outline[], more: boolean}, {sources: Source[]}]} */
    const [{ subscriptions, more }, { sources }] = await Promise.all([
      call(owners.value ? "graph_all" : "graph", { around: name || null, limit: MOST_DRAWN }, signal),
      call("sources", {}, signal),
    ]);
    const part = name
      ? "Only a part is drawn."
      : "The linked and the newest are drawn. Any other's page leads to its own graph.";
    fill(tally, more ? part : counted(subscriptions.length, "subscription"));
    const nodes = nodesOf(subscriptions, sources, me, { more, isWhole: !name, of: owners.value });
    if (nodes.length > 0) return drawing(nodes);
    const advice = "Sources, topics and models appear here, with what reads what.";
    return empty("graph", "Nothing to draw yet", advice, linkButton("Write a query", link("query"), "primary"));
  };
  const title = name ? [h("a", { class: "dim", href: link("graph") }, "Graph /"), h("span", {}, name)] : "Graph";
  return [heading(title), h("section", "card", h("header", {}, tally, owners), fill(body, later(load)))];
}
