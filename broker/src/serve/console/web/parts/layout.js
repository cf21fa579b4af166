// Places the nodes of a graph in columns, so that its edges run from left to right.

/** @typedef {{id: string, inputs: Node[], outputs: Node[], column: number, row: number}} Node */

const SWEEPS = 4;

/**
 * @param {Node} node
 * @param {Set<Node>} met A model and those who train it may form a cycle.
 */
function settle(node, met) {
  if (met.has(node)) return;
  met.add(node);
  for (const it of node.inputs) settle(it, met);
  node.column = Math.max(-1, ...node.inputs.map((it) => it.column)) + 1;
}

/**
 * Puts each node as near to the middle of its neighbours as its column has room for.
 * @param {Node[]} column
 * @param {"inputs" | "outputs"} side
 */
function align(column, side) {
  const wish = (/** @type {Node} */ it) =>
    it[side].length > 0 ? it[side].reduce((sum, other) => sum + other.row, 0) / it[side].length : it.row;
  const wishes = column.map((node) => ({ node, row: wish(node) })).sort((a, b) => a.row - b.row);
  /** @type {{top: number, nodes: Node[]}[]} Runs of nodes that touch. */
  const runs = [];
  for (const { node, row } of wishes) {
    const run = { top: row, nodes: [node] };
    for (let last = runs.at(-1); last && last.top + last.nodes.length > run.top; last = runs.at(-1)) {
      const [above, below] = [last.nodes.length, run.nodes.length];
      run.top = Math.max(0, (last.top * above + (run.top - above) * below) / (above + below));
      run.nodes.unshift(...last.nodes);
      runs.pop();
    }
    runs.push(run);
  }
  for (const { top, nodes } of runs) for (const [at, it] of nodes.entries()) it.row = top + at;
}

/** @param {Node[]} nodes */
export function layOut(nodes) {
  const met = new Set();
  for (const it of nodes) settle(it, met);
  const count = Math.max(...nodes.map((it) => it.column)) + 1;
  const columns = Array.from({ length: count }, (_, at) => nodes.filter((it) => it.column === at));
  for (const column of columns) for (const [at, it] of column.entries()) it.row = at;
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const it of columns.slice(1)) align(it, "inputs");
    align(columns[0], "outputs");
  }
  const top = Math.min(...nodes.map((it) => it.row));
  for (const it of nodes) it.row -= top;
}
