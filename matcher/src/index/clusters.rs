//! The tree of clusters. A row lies under access predicates that it needs, so an event visits only
//! the clusters whose predicates it makes true.
//!
//! The tree shapes itself: whenever a block fills, its rows are reviewed (see `review`), and those
//! that are better off in a cluster of their own move down. A review touches one block, so no
//! change pauses matching for long.

use std::num::NonZeroU8;

use slab::Slab;
use smallvec::SmallVec;

use super::block::{Block, Survivors};
use super::branches::{Branches, Edge};
use super::literal::Literal;
use super::predicates::Predicates;
use super::reading::Reading;
use super::review::{self, Grid};
use super::sieve::MOST_ROWS;
use crate::cpu::prefetch;
use crate::interner::slot;
use crate::target::Target;

const DEEPEST: u8 = 8;
const ROOT: u32 = 0;
/// How many clusters, and how many blocks, an event goes through together.
const BATCH: usize = 32;
pub(super) const NO_ROW: u32 = u32::MAX;

pub(super) struct Row {
    /// First those still to be tested, cheapest and rarest first; then those on the way here.
    pub literals: SmallVec<[Literal; 4]>,
    pub leaf: u32,
    /// The leaf's next row.
    pub next: u32,
    cluster: u32,
    block: u16,
    stretch: u8,
    /// How many access predicates it lies under, its source included.
    passed: NonZeroU8,
}

impl Row {
    #[inline]
    pub(super) fn open(&self) -> &[Literal] {
        &self.literals[..self.open_count()]
    }

    #[inline]
    fn open_count(&self) -> usize {
        self.literals.len() + 1 - usize::from(self.passed.get())
    }

    fn place_among(&self, blocks: &[Block]) -> usize {
        let at = blocks.iter().rposition(|block| block.serial == self.block);
        at.expect("the row knows its block")
    }
}

struct Cluster {
    blocks: SmallVec<[Block; 1]>,
    branches: Option<Box<Branches>>,
    parent: (u32, Edge),
    depth: u8,
}

pub(super) struct Clusters {
    pub rows: Slab<Row>,
    /// By leaf: its one target, if it has exactly one.
    only_targets: Vec<Option<Target>>,
    clusters: Slab<Cluster>,
    to_visit: Vec<u32>,
}

impl Default for Clusters {
    fn default() -> Clusters {
        let root = Cluster {
            blocks: SmallVec::new(),
            branches: None,
            parent: (ROOT, Edge::Cell(0)),
            depth: 0,
        };
        Clusters {
            rows: Slab::new(),
            clusters: Slab::from_iter([(ROOT as usize, root)]),
            only_targets: Vec::new(),
            to_visit: Vec::new(),
        }
    }
}

impl Clusters {
    /// How many there are below the root.
    pub(super) fn len(&self) -> usize {
        self.clusters.len() - 1
    }

    /// Files a row. Every row lies under its `source` first.
    pub(super) fn insert(
        &mut self,
        source: Literal,
        literals: SmallVec<[Literal; 4]>,
        leaf: u32,
        next: u32,
        predicates: &Predicates,
    ) -> u32 {
        slot(&mut self.only_targets, leaf);
        let row = self.rows.insert(Row {
            literals,
            leaf,
            next,
            passed: NonZeroU8::MIN,
            cluster: ROOT,
            block: 0,
            stretch: 0,
        }) as u32;
        let cluster = self.child(ROOT, Edge::Set(source), predicates);
        self.place(row, cluster, predicates);
        row
    }

    pub(super) fn only_targets(&self) -> &[Option<Target>] {
        &self.only_targets
    }

    /// Notes that the leaf whose rows begin at `first_row` has this one target, or else not just one.
    pub(super) fn aim(&mut self, leaf: u32, first_row: u32, target: Option<Target>) {
        *slot(&mut self.only_targets, leaf) = target;
        let mut id = first_row;
        while let Some(row) = self.rows.get(id as usize) {
            let blocks = &mut self.clusters[row.cluster as usize].blocks;
            let at = row.place_among(blocks);
            blocks[at].aim(id, row.stretch, target);
            id = row.next;
        }
    }

    pub(super) fn remove(&mut self, id: u32, predicates: &Predicates) -> Row {
        let row = self.rows.remove(id as usize);
        let blocks = &mut self.clusters[row.cluster as usize].blocks;
        let at = row.place_among(blocks);
        if blocks[at].remove(id, row.stretch) {
            for left in blocks.remove(at).rows() {
                self.place(left, row.cluster, predicates);
            }
            self.prune(row.cluster, predicates);
        }
        row
    }

    /// Moves a row down as far as there are clusters for it, and adds it there.
    fn place(&mut self, id: u32, mut at: u32, predicates: &Predicates) {
        while let Some(edge) = self.best_edge(id, at, predicates) {
            at = self.descend(id, at, edge, predicates);
        }
        let blocks = &mut self.clusters[at as usize].blocks;
        if blocks.last().is_none_or(Block::is_full) {
            blocks.push(Block::for_rows(next_serial(blocks), &[], predicates));
        }
        self.append(id, at, predicates);
        let blocks = &mut self.clusters[at as usize].blocks;
        if blocks[blocks.len() - 1].is_full() {
            let rows = blocks.remove(blocks.len() - 1).rows();
            self.review(at, rows, predicates);
        }
    }

    fn best_edge(&self, row: u32, at: u32, predicates: &Predicates) -> Option<Edge> {
        let (open, branches) = (
            self.rows[row as usize].open(),
            self.clusters[at as usize].branches.as_ref()?,
        );
        let existing = open
            .iter()
            .filter_map(|it| predicates.as_access(*it))
            .filter(|set| branches.has(*set));
        let mut set = review::best_access(existing, predicates);
        if self.clusters[at as usize].depth == 1 {
            set = review::deserving(open, set, predicates);
        }
        set.map(Edge::Set)
            .or_else(|| branches.grid?.cell_of(open, predicates).map(Edge::Cell))
    }

    fn descend(&mut self, row: u32, from: u32, edge: Edge, predicates: &Predicates) -> u32 {
        let row = &mut self.rows[row as usize];
        let leads_there = |it: &Literal| predicates.as_access(*it).map(Edge::Set) == Some(edge);
        if let Some(used) = row.open().iter().position(leads_there) {
            row.passed = row.passed.saturating_add(1);
            let first_passed = row.open_count();
            row.literals.swap(used, first_passed);
        }
        self.child(from, edge, predicates)
    }

    fn append(&mut self, id: u32, at: u32, predicates: &Predicates) {
        let block = self.clusters[at as usize]
            .blocks
            .last_mut()
            .expect("there is room");
        let row = &mut self.rows[id as usize];
        let rank = |it: &Literal| predicates.rank(*it);
        let open = row.open_count();
        row.literals[..open].sort_by_key(rank);
        let target = self.only_targets[row.leaf as usize];
        row.stretch = block.push(id, target, row.open(), predicates);
        (row.cluster, row.block) = (at, block.serial);
    }

    fn review(&mut self, at: u32, ids: Vec<u32>, predicates: &Predicates) {
        ids.iter().for_each(|id| prefetch(&self.rows[*id as usize]));
        ids.iter()
            .for_each(|id| predicates.prefetch(self.rows[*id as usize].open()));
        let mut opened = Vec::new();
        if self.clusters[at as usize].depth < DEEPEST {
            let rows: Vec<_> = ids
                .iter()
                .map(|id| self.rows[*id as usize].open())
                .collect();
            let sets = review::access_predicates(&rows, predicates);
            let grid = (sets.is_empty() && rows.len() > MOST_ROWS / 2)
                .then(|| Grid::for_rows(&rows, predicates));
            opened.extend(
                sets.into_iter()
                    .map(|set| self.child(at, Edge::Set(set), predicates)),
            );
            if let Some(grid) = grid.flatten() {
                self.clusters[at as usize]
                    .branches
                    .get_or_insert_default()
                    .grid
                    .get_or_insert(grid);
            }
        }
        let mut staying = Vec::new();
        for id in ids {
            match self.best_edge(id, at, predicates) {
                Some(_) => self.place(id, at, predicates),
                None => staying.push(id),
            }
        }
        if !staying.is_empty() {
            let rows: Vec<_> = staying
                .iter()
                .map(|id| self.rows[*id as usize].open())
                .collect();
            let blocks = &mut self.clusters[at as usize].blocks;
            blocks.push(Block::for_rows(next_serial(blocks), &rows, predicates));
            staying
                .into_iter()
                .for_each(|id| self.append(id, at, predicates));
        }
        // A new cluster stays empty if its rows found an older one that is better.
        opened
            .into_iter()
            .for_each(|child| self.prune(child, predicates));
    }

    fn child(&mut self, parent: u32, edge: Edge, predicates: &Predicates) -> u32 {
        let (vacant, depth) = (
            self.clusters.vacant_key() as u32,
            self.clusters[parent as usize].depth + 1,
        );
        let branches = self.clusters[parent as usize]
            .branches
            .get_or_insert_default();
        let child = branches.child(edge, vacant, predicates);
        if child == vacant {
            self.clusters.insert(Cluster {
                blocks: SmallVec::new(),
                branches: None,
                parent: (parent, edge),
                depth,
            });
        }
        child
    }

    fn prune(&mut self, mut at: u32, predicates: &Predicates) {
        loop {
            let cluster = &mut self.clusters[at as usize];
            cluster.branches.take_if(|it| it.is_empty());
            if at == ROOT || !cluster.blocks.is_empty() || cluster.branches.is_some() {
                return;
            }
            let (parent, edge) = self.clusters.remove(at as usize).parent;
            let branches = self.clusters[parent as usize]
                .branches
                .as_mut()
                .expect("it had this child");
            branches.remove(edge, predicates);
            at = parent;
        }
    }

    #[inline(always)]
    pub(super) fn visit(&mut self, reading: &Reading, survivors: &mut Survivors) {
        let Clusters {
            clusters, to_visit, ..
        } = self;
        let (mut blocks, mut done) = (SmallVec::<[&Block; BATCH]>::new(), 0);
        to_visit.push(ROOT);
        while done < to_visit.len() {
            let batch = done..to_visit.len().min(done + BATCH);
            done = batch.end;
            for at in &to_visit[batch.clone()] {
                prefetch(&clusters[*at as usize]);
            }
            for at in batch {
                let cluster = &clusters[to_visit[at] as usize];
                for block in &cluster.blocks {
                    if blocks.len() == BATCH {
                        survivors.scan(&blocks, reading);
                        blocks.clear();
                    }
                    block.prefetch();
                    blocks.push(block);
                }
                if let Some(branches) = &cluster.branches {
                    branches.follow(reading, to_visit);
                }
            }
        }
        to_visit.clear();
        survivors.scan(&blocks, reading);
    }
}

fn next_serial(blocks: &[Block]) -> u16 {
    let after_last = blocks.last().map_or(0, |last| last.serial.wrapping_add(1));
    let mut serials = (after_last..=u16::MAX).chain(0..after_last);
    serials
        .find(|serial| blocks.iter().all(|block| block.serial != *serial))
        .expect("blocks fit in memory")
}
