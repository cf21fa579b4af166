//! Joins communities that only chance keeps apart.
//!
//! Modularity finds groups in any graph, and cuts up a uniform one that holds most of the edges.
//! So two groups with many edges between them stay apart only if that makes their edges likelier
//! by more than it costs to say which node is where: the minimum description length.

use std::collections::BTreeMap;

use super::louvain::{Edge, renumber};

/// Groups are left alone if the density between them is under this share of their joint density.
const CLOSE: f64 = 0.4;
const ROUNDS: usize = 32;

/// Some pairs of nodes, and the edges among them.
#[derive(Clone, Copy, Default)]
struct Block {
    pairs: f64,
    edges: f64,
    weight: f64,
}

/// `count · ln(count / whole)`.
fn term(count: f64, whole: f64) -> f64 {
    if count > 0.0 {
        count * (count / whole).ln()
    } else {
        0.0
    }
}

impl Block {
    fn plus(self, other: Block) -> Block {
        Block {
            pairs: self.pairs + other.pairs,
            edges: self.edges + other.edges,
            weight: self.weight + other.weight,
        }
    }

    /// The log-likelihood of which pairs are linked, and of how often, if all pairs are alike.
    fn fits(self) -> [f64; 2] {
        let linked = term(self.edges, self.pairs) + term(self.pairs - self.edges, self.pairs);
        [linked, term(self.weight, self.pairs)]
    }
}

pub(super) fn join(homes: &mut [u32], edges: &[Edge]) {
    for _ in 0..ROUNDS {
        let mut sizes = vec![0.0; renumber(homes)];
        homes.iter().for_each(|&home| sizes[home as usize] += 1.0);
        let mut blocks = BTreeMap::<(usize, usize), Block>::new();
        for &(a, b, weight) in edges {
            let (a, b) = (homes[a as usize] as usize, homes[b as usize] as usize);
            let block = blocks.entry((a.min(b), a.max(b))).or_default();
            *block = block.plus(Block {
                pairs: 0.0,
                edges: 1.0,
                weight,
            });
        }
        let block = |a: usize, b: usize| {
            let pairs = if a == b {
                sizes[a] * (sizes[a] - 1.0) / 2.0
            } else {
                sizes[a] * sizes[b]
            };
            Block {
                pairs,
                ..blocks.get(&(a, b)).copied().unwrap_or_default()
            }
        };
        let weak = blocks.keys().filter(|(a, b)| a != b).filter_map(|&(a, b)| {
            let saving = saving(
                [block(a, a), block(b, b), block(a, b)],
                [sizes[a], sizes[b]],
            )?;
            Some((saving, a, b))
        });
        let mut weak: Vec<_> = weak.collect();
        if weak.is_empty() {
            return;
        }
        weak.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut joined = vec![None; sizes.len()];
        for (_, a, b) in weak {
            if joined[a].or(joined[b]).is_none() {
                (joined[a], joined[b]) = (Some(a as u32), Some(a as u32));
            }
        }
        homes
            .iter_mut()
            .for_each(|home| *home = joined[*home as usize].unwrap_or(*home));
    }
    renumber(homes);
}

/// How much shorter the description is for each node if two groups are one, unless it is longer.
fn saving(parts: [Block; 3], sizes: [f64; 2]) -> Option<f64> {
    let (whole, between) = (parts[0].plus(parts[1]).plus(parts[2]), parts[2]);
    let nodes = sizes[0] + sizes[1];
    let gain =
        |kind: usize| parts.iter().map(|it| it.fits()[kind]).sum::<f64>() - whole.fits()[kind];
    let cost = whole.pairs.ln() - term(sizes[0], nodes) - term(sizes[1], nodes);
    let is_close = between.weight / between.pairs >= CLOSE * whole.weight / whole.pairs;
    Some((cost - gain(0).max(gain(1))) / nodes).filter(|&saving| is_close && saving > 0.0)
}
