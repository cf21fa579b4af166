//! The one index: from an event to the targets whose conditions it meets.
//!
//! A condition on one event is a *leaf*. It is lowered to *rows*, conjunctions of *literals*
//! (`lower`). Equal atoms are stored once (`predicates`), and so are equal leaves. Rows are filed
//! in a tree of clusters (`clusters`), packed into blocks (`block`), counted with bitmaps
//! (`sieve`), and mostly decided from a packed form of their ranges (`span`).
//!
//! Invariant: targets come out sorted and distinct, so neither hashing nor the tree's shape
//! reaches the output.
//!
//! Cost: an event pays for the terms that it shows and the clusters that it reaches. Adding or
//! removing a leaf touches its own rows, and now and then one block.

mod atom;
mod bills;
mod block;
mod branches;
mod clusters;
mod literal;
mod lower;
mod needles;
mod picking;
mod predicates;
mod probe;
mod reading;
mod required;
mod review;
mod sieve;
mod span;
mod terms;

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::num::NonZeroU32;

pub(crate) use atom::{Atom, Term};
use bills::Bills;
use block::Survivors;
use clusters::{Clusters, NO_ROW};
use foldhash::HashMap;
use harken_lang::Pattern;
use harken_lang::ir::{Expr, Meta, Var};
use hashbrown::HashTable;
use literal::Literal;
pub(crate) use lower::Lowered;
use predicates::Predicates;
pub(crate) use probe::{Brief, Probe, Survival};
use smallvec::SmallVec;

use crate::cpu::{prefetch, with_widest_vectors};
use crate::reader::{Record, Wanted};
use crate::target::Target;
use crate::tiers::Context;

/// Rows are fetched this many at a time, which the first-level cache holds.
const BATCH: usize = 128;

/// A condition in the index. Equal conditions on equal sources have equal ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LeafId(u32);

#[derive(Clone, Copy)]
struct Leaf {
    source: Literal,
    first_row: u32,
    hash: NonZeroU32,
    uses: u32,
}

/// A leaf's rows in a form that does not depend on how they were written or filed.
type Canonical = SmallVec<[SmallVec<[Literal; 4]>; 1]>;

#[derive(Default)]
pub(crate) struct Index {
    /// What the reader must decode: for the index, and for whoever else adds to it.
    pub wanted: Wanted,
    predicates: Predicates,
    clusters: Clusters,
    leaves: slab::Slab<Leaf>,
    distinct: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
    several_targets: HashMap<u32, BTreeSet<Target>>,
    survivors: Survivors,
    leaves_met: Vec<u32>,
    pub bills: Bills,
    /// While [watched](Index::watch): the attachments that have yet to be looked at.
    pub attached: Option<Vec<(LeafId, Target)>>,
}

impl Index {
    /// Enters the atoms of the condition that events on `sources` meet all `conjuncts`.
    pub(crate) fn probe(&mut self, sources: &[Pattern], conjuncts: &[Expr]) -> Probe {
        let Lowered { atoms, rows, .. } = Lowered::new(conjuncts);
        let subjects = sources.iter().map(|source| match source.has_wildcard() {
            true => Term::Wildcard(source.as_str().into()),
            false => Term::Equal(source.as_str().into()),
        });
        let source = Atom::Terms(Expr::Meta(Var::FIRST, Meta::Subject), subjects.collect());
        let source = self.predicates.acquire(source, &mut self.wanted);
        let held: SmallVec<[Literal; 8]> = atoms
            .into_iter()
            .map(|atom| self.predicates.acquire(atom, &mut self.wanted))
            .collect();
        let literals = |row: &lower::Row| {
            row.iter()
                .map(|&(atom, holds)| held[atom as usize].with_sign(holds))
                .collect()
        };
        Probe {
            source,
            rows: canonical(rows.iter().map(literals).collect()),
            atoms: held,
        }
    }

    /// Counts one use of the leaf for events on `sources` that meet all `conjuncts`.
    pub(crate) fn acquire(&mut self, sources: &[Pattern], conjuncts: &[Expr]) -> LeafId {
        let mut probe = self.probe(sources, conjuncts);
        let (source, rows) = (probe.source, std::mem::take(&mut probe.rows));
        let hash = NonZeroU32::MIN | self.hasher.hash_one((source, &rows)) as u32;
        let is_equal = |id: &u32| {
            let leaf = self.leaves[*id as usize];
            leaf.hash == hash && leaf.source == source && self.rows_of(leaf) == rows
        };
        let id = match self.distinct.find(spread(hash), is_equal) {
            Some(&id) => id,
            None => self.insert(source, rows, hash),
        };
        self.leaves[id as usize].uses += 1;
        self.release_probe(&probe);
        LeafId(id)
    }

    /// Counts one more use of a leaf.
    pub(crate) fn retain(&mut self, leaf: LeafId) -> LeafId {
        self.leaves[leaf.0 as usize].uses += 1;
        leaf
    }

    fn insert(&mut self, source: Literal, rows: Canonical, hash: NonZeroU32) -> u32 {
        let id = self.leaves.vacant_key() as u32;
        self.predicates.retain(source);
        let literals = rows.iter().flatten();
        let computed = literals.filter_map(|it| self.predicates.computed_operand(*it));
        self.open_bill(id, computed.collect());
        let first_row = rows.into_iter().fold(NO_ROW, |next, row| {
            self.predicates.retain_row(&row);
            self.clusters
                .insert(source, row, id, next, &self.predicates)
        });
        self.leaves.insert(Leaf {
            source,
            first_row,
            hash,
            uses: 0,
        });
        self.distinct.insert_unique(spread(hash), id, |id| {
            spread(self.leaves[*id as usize].hash)
        });
        self.aim(id, None);
        id
    }

    fn aim(&mut self, leaf: u32, only_target: Option<Target>) {
        let first_row = self.leaves[leaf as usize].first_row;
        self.clusters.aim(leaf, first_row, only_target);
    }

    fn targets_of(&self, leaf: u32) -> impl Iterator<Item = Target> {
        let only = self.clusters.only_targets()[leaf as usize];
        let several = only.is_none().then(|| self.several_targets.get(&leaf));
        only.into_iter()
            .chain(several.flatten().into_iter().flatten().copied())
    }

    fn rows_of(&self, leaf: Leaf) -> Canonical {
        let rows = probe::rows(&self.clusters, leaf.first_row);
        canonical(rows.map(|row| row.literals.clone()).collect())
    }

    pub(crate) fn release(&mut self, LeafId(id): LeafId) {
        self.leaves[id as usize].uses -= 1;
        if self.leaves[id as usize].uses > 0 {
            return;
        }
        self.close_bill(id);
        let leaf = self.leaves.remove(id as usize);
        self.distinct
            .find_entry(spread(leaf.hash), |it| *it == id)
            .expect("it was listed")
            .remove();
        let mut next = leaf.first_row;
        while next != NO_ROW {
            let row = self.clusters.remove(next, &self.predicates);
            next = row.next;
            row.literals
                .into_iter()
                .for_each(|literal| self.predicates.release(literal, &mut self.wanted));
        }
        self.predicates.release(leaf.source, &mut self.wanted);
    }

    /// From now on, an event that meets the leaf reports `target`.
    pub(crate) fn attach(&mut self, LeafId(id): LeafId, target: Target) {
        self.settle(LeafId(id));
        if let Some(attached) = &mut self.attached {
            attached.push((LeafId(id), target));
        }
        let only = self.clusters.only_targets()[id as usize];
        match (only, self.several_targets.get_mut(&id)) {
            (_, Some(several)) => drop(several.insert(target)),
            (Some(first), None) => {
                self.several_targets.insert(id, [first, target].into());
                self.aim(id, None);
            }
            (None, None) => self.aim(id, Some(target)),
        }
    }

    pub(crate) fn detach(&mut self, LeafId(id): LeafId, target: Target) {
        self.settle(LeafId(id));
        let Some(several) = self.several_targets.get_mut(&id) else {
            return self.aim(id, None);
        };
        several.remove(&target);
        if several.len() == 1 {
            let only = several.pop_first();
            self.several_targets.remove(&id);
            self.aim(id, only);
        }
    }

    /// Replaces `targets` with those of the leaves that `record` meets. If it `is_billed`, the
    /// leaves answer for the expressions that this evaluates.
    pub(crate) fn find(
        &mut self,
        record: &Record,
        world: &Context<'_>,
        is_billed: bool,
        targets: &mut Vec<Target>,
    ) {
        targets.clear();
        std::mem::swap(targets, &mut self.survivors.targets);
        with_widest_vectors(
            #[inline(always)]
            || {
                self.predicates.read(record, world, is_billed);
                let reading = &self.predicates.reading;
                self.clusters.visit(reading, &mut self.survivors);
            },
        );
        std::mem::swap(targets, &mut self.survivors.targets);
        if !self.survivors.rows.is_empty() {
            self.test_rows(record, world, is_billed, targets);
        }
        if !targets.is_sorted_by(|a, b| a < b) {
            // They come in a few sorted runs, which the stable sort merges.
            targets.sort();
            targets.dedup();
        }
    }

    /// Adds the targets of the rows that their blocks could not decide, and that hold.
    fn test_rows(
        &mut self,
        record: &Record,
        world: &Context<'_>,
        is_billed: bool,
        targets: &mut Vec<Target>,
    ) {
        let mut leaves = std::mem::take(&mut self.leaves_met);
        let Index {
            predicates,
            survivors,
            bills,
            ..
        } = self;
        let (rows, untested) = (&self.clusters.rows, &survivors.rows);
        for batch in untested.chunks(BATCH) {
            batch.iter().for_each(|row| prefetch(&rows[*row as usize]));
            batch
                .iter()
                .for_each(|row| prefetch(rows[*row as usize].open()));
            batch
                .iter()
                .for_each(|row| predicates.prefetch(rows[*row as usize].open()));
            let met = batch.iter().filter_map(|row| {
                let row = &rows[*row as usize];
                let mut work = 0;
                let mut literals = row.open().iter();
                let holds = literals.all(|it| predicates.holds(*it, record, world, &mut work));
                if work > 0 && is_billed {
                    bills.owe(row.leaf, work);
                }
                holds.then_some(row.leaf)
            });
            leaves.extend(met);
        }
        survivors.rows.clear();
        for leaf in &leaves {
            prefetch(&self.clusters.only_targets()[*leaf as usize]);
        }
        for leaf in leaves.drain(..) {
            self.targets_of(leaf).for_each(|it| targets.push(it));
        }
        self.leaves_met = leaves;
    }

    /// An estimate of the memory held.
    pub(crate) fn bytes(&self) -> usize {
        112 * self.clusters.rows.len()
            + 32 * self.leaves.len()
            + 56 * self.predicates.len()
            + 128 * self.clusters.len()
            + 64 * (self.several_targets.len() + self.wanted.len())
    }
}

fn canonical(mut rows: Canonical) -> Canonical {
    for row in &mut rows {
        row.sort_unstable();
        row.dedup();
    }
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// The table takes its tags from the high bits.
fn spread(hash: NonZeroU32) -> u64 {
    u64::from(hash.get() >> 1).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}
