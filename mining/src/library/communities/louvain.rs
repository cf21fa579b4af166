//! The Louvain method, and the consensus of its runs on perturbed copies of a graph.

use std::collections::VecDeque;

use crate::Random;

const RUNS: usize = 20;
/// An edge survives if its ends are together in this many runs.
const SURVIVES: usize = 15;
/// The share of the edges that each copy lacks.
const DROPPED: f64 = 0.05;

/// Two different nodes and a weight.
pub(super) type Edge = (u32, u32, f64);

/// The community of each node. They are numbered from 0, in the order of their first nodes.
pub(super) fn consensus(nodes: usize, edges: &[Edge], random: &mut Random) -> Vec<u32> {
    let mut together = vec![0; edges.len()];
    for _ in 0..RUNS {
        let copy: Vec<Edge> = edges
            .iter()
            .copied()
            .filter(|_| random.unit() >= DROPPED)
            .collect();
        let homes = louvain(nodes, &copy, random);
        for (count, &(a, b, _)) in together.iter_mut().zip(edges) {
            *count += usize::from(homes[a as usize] == homes[b as usize]);
        }
    }
    // A node that has no edge that survives keeps its one steadiest edge.
    let mut steadiest = vec![None::<usize>; nodes];
    for (at, &(a, b, _)) in edges.iter().enumerate() {
        for node in [a, b] {
            let best = steadiest[node as usize].get_or_insert(at);
            *best = if together[at] > together[*best] {
                at
            } else {
                *best
            };
        }
    }
    let surviving = edges
        .iter()
        .enumerate()
        .filter_map(|(at, &(a, b, weight))| {
            let is_needed = [a, b]
                .iter()
                .any(|&node| steadiest[node as usize] == Some(at));
            (together[at] >= SURVIVES || is_needed).then_some((
                a,
                b,
                weight * together[at].max(1) as f64,
            ))
        });
    louvain(nodes, &surviving.collect::<Vec<_>>(), random)
}

fn louvain(nodes: usize, edges: &[Edge], random: &mut Random) -> Vec<u32> {
    let mut degrees = vec![0.0; nodes];
    for &(a, b, weight) in edges {
        degrees[a as usize] += weight;
        degrees[b as usize] += weight;
    }
    let whole = Graph::new(degrees, edges);
    let mut homes: Vec<u32> = (0..nodes as u32).collect();
    let mut merged = None::<Graph>;
    loop {
        let graph = merged.as_ref().unwrap_or(&whole);
        let mut groups: Vec<u32> = (0..graph.degrees.len() as u32).collect();
        let count = graph.settle(&mut groups, random);
        if count == groups.len() {
            // Single nodes may gain by leaving the group with which they were moved.
            whole.settle(&mut homes, random);
            return homes;
        }
        homes
            .iter_mut()
            .for_each(|home| *home = groups[*home as usize]);
        merged = Some(graph.merge(&groups, count));
    }
}

struct Graph {
    /// The weight of each node's edges, with those inside it.
    degrees: Vec<f64>,
    /// Where each node's neighbours start, and where the last's end.
    starts: Vec<usize>,
    neighbours: Vec<(u32, f64)>,
}

impl Graph {
    fn new(degrees: Vec<f64>, edges: &[Edge]) -> Graph {
        let both_ways = || {
            edges
                .iter()
                .flat_map(|&(a, b, weight)| [(a, b, weight), (b, a, weight)])
        };
        let mut starts = vec![0; degrees.len() + 1];
        both_ways().for_each(|(from, ..)| starts[from as usize] += 1);
        (1..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        let mut neighbours = vec![(0, 0.0); 2 * edges.len()];
        for (from, to, weight) in both_ways() {
            starts[from as usize] -= 1;
            neighbours[starts[from as usize]] = (to, weight);
        }
        Graph {
            degrees,
            starts,
            neighbours,
        }
    }

    fn around(&self, node: usize) -> &[(u32, f64)] {
        &self.neighbours[self.starts[node]..self.starts[node + 1]]
    }

    /// Moves nodes between groups while that raises the modularity, looking again only at the
    /// neighbours of one that moved. Renumbers the groups, and returns how many there are.
    fn settle(&self, groups: &mut [u32], random: &mut Random) -> usize {
        let (nodes, total) = (groups.len(), self.degrees.iter().sum::<f64>());
        let mut volumes = vec![0.0; nodes];
        groups
            .iter()
            .zip(&self.degrees)
            .for_each(|(&group, degree)| volumes[group as usize] += degree);
        let mut order: Vec<usize> = (0..nodes).collect();
        random.shuffle(&mut order);
        let (mut queue, mut queued) = (VecDeque::from(order), vec![true; nodes]);
        let (mut ties, mut near) = (vec![0.0; nodes], Vec::new());
        while let Some(node) = queue.pop_front() {
            queued[node] = false;
            for &(other, weight) in self.around(node) {
                let group = groups[other as usize] as usize;
                near.extend((ties[group] == 0.0).then_some(group));
                ties[group] += weight;
            }
            let (home, degree) = (groups[node] as usize, self.degrees[node]);
            volumes[home] -= degree;
            let gain = |group: usize| ties[group] - volumes[group] * degree / total;
            let better = |best, &group| {
                if gain(group) > gain(best) + 1e-9 * degree {
                    group
                } else {
                    best
                }
            };
            let best = near.iter().fold(home, better);
            volumes[best] += degree;
            groups[node] = best as u32;
            near.drain(..).for_each(|group| ties[group] = 0.0);
            for &(other, _) in self.around(node).iter().filter(|_| best != home) {
                if groups[other as usize] != best as u32
                    && !std::mem::replace(&mut queued[other as usize], true)
                {
                    queue.push_back(other as usize);
                }
            }
        }
        renumber(groups)
    }

    /// The graph whose nodes are the groups.
    fn merge(&self, groups: &[u32], count: usize) -> Graph {
        let (mut degrees, mut edges) = (vec![0.0; count], Vec::new());
        for (node, &group) in groups.iter().enumerate() {
            degrees[group as usize] += self.degrees[node];
            let outward = self
                .around(node)
                .iter()
                .map(|&(other, weight)| (group, groups[other as usize], weight));
            edges.extend(outward.filter(|edge| edge.0 < edge.1));
        }
        // Weights are whole numbers, so their sums do not depend on the order.
        edges.sort_unstable_by_key(|edge| (edge.0, edge.1));
        let parallel = edges.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
        let joined = parallel.map(|run| (run[0].0, run[0].1, run.iter().map(|edge| edge.2).sum()));
        Graph::new(degrees, &joined.collect::<Vec<_>>())
    }
}

/// Numbers groups from 0 in the order of their first nodes, and returns how many there are.
pub(super) fn renumber(groups: &mut [u32]) -> usize {
    let (mut numbers, mut count) = (vec![None; groups.len()], 0);
    for group in groups {
        *group = *numbers[*group as usize].get_or_insert_with(|| {
            count += 1;
            count - 1
        });
    }
    count as usize
}
