//! Conditions that are asked about one at a time, and what masking does to a leaf.
//!
//! Both go by the event that was last matched, whose terms and keys are known by then.

use harken_lang::policy::Mask;
use smallvec::SmallVec;

use super::clusters::{Clusters, Row};
use super::literal::{Kind, Literal};
use super::{Canonical, Index, LeafId};
use crate::reader::Record;
use crate::target::Target;
use crate::tiers::Context;

/// A condition whose atoms are in the index, and which is filed in no cluster. So only those who
/// ask about it pay for it.
pub(crate) struct Probe {
    pub(super) source: Literal,
    pub(super) rows: Canonical,
    /// One use of each.
    pub(super) atoms: SmallVec<[Literal; 8]>,
}

/// A probe that is a few sets of terms and ranges, all of which must hold. Most are, and it is small
/// enough to lie beside whoever asks.
#[derive(Clone, Copy)]
pub(crate) struct Brief([Literal; 4]);

impl Brief {
    pub(crate) const NEVER: Brief = Brief([Literal::FALSE; 4]);
}

impl Probe {
    pub(crate) fn brief(&self) -> Option<Brief> {
        let ([row], mut literals) = (&self.rows[..], [Literal::TRUE; 4]) else {
            return None;
        };
        literals[0] = self.source;
        literals.get_mut(1..=row.len())?.copy_from_slice(row);
        let is_plain = literals.iter().all(|it| it.kind() != Kind::Residual);
        is_plain.then_some(Brief(literals))
    }
}

/// Whether a leaf that an event meets is still met once that event is masked.
pub(crate) enum Survival {
    /// The same for every event.
    Fixed(bool),
    ThisTime(bool),
}

impl Index {
    pub(crate) fn release_probe(&mut self, probe: &Probe) {
        for literal in probe.atoms.iter().chain([&probe.source]) {
            self.predicates.release(*literal, &mut self.wanted);
        }
    }

    #[inline]
    pub(crate) fn meets(&mut self, probe: &Probe, record: &Record, world: &Context<'_>) -> bool {
        let mut holds = |it: &Literal| self.predicates.holds(*it, record, world, &mut 0);
        holds(&probe.source) && probe.rows.iter().any(|row| row.iter().all(&mut holds))
    }

    #[inline]
    pub(crate) fn meets_brief(&self, Brief(literals): &Brief) -> bool {
        // With no early exit, there is no branch to mispredict.
        let mut all = true;
        for literal in literals {
            all &= self.predicates.holds_plain(*literal);
        }
        all
    }

    /// Whether one of `masks`, or what several have in common, could make an event meet the leaf, or
    /// change a value that it computes with. If not, [`Index::survival`] can tell its verdict.
    pub(crate) fn needs_masked_event(&self, LeafId(leaf): LeafId, masks: &[&Mask]) -> bool {
        rows(&self.clusters, self.leaves[leaf as usize].first_row).any(|row| {
            let needed = || {
                row.literals
                    .iter()
                    .filter_map(|it| self.predicates.needed_path(*it))
            };
            let mut is_at_risk = false;
            for literal in &row.literals {
                if self.predicates.needed_path(*literal).is_none() {
                    self.predicates.paths(*literal, |path| {
                        // Hiding all of a field that the row needs anyway just makes it fail.
                        let is_needed = needed().any(|it| it == path);
                        let upsets =
                            |it: &&Mask| it.touches(path) && !(is_needed && it.hides(path));
                        is_at_risk |= masks.iter().any(upsets);
                    });
                }
            }
            is_at_risk
        })
    }

    pub(crate) fn survival(
        &mut self,
        LeafId(leaf): LeafId,
        mask: &Mask,
        record: &Record,
        world: &Context<'_>,
    ) -> Survival {
        let Index {
            predicates,
            clusters,
            leaves,
            ..
        } = self;
        let is_spared = |row: &&Row| {
            let mut needed = row
                .literals
                .iter()
                .filter_map(|it| predicates.needed_path(*it));
            !needed.any(|path| mask.hides(path))
        };
        let all = || rows(clusters, leaves[leaf as usize].first_row);
        let spared: SmallVec<[&Row; 8]> = all().filter(is_spared).collect();
        if spared.is_empty() || spared.len() == all().count() {
            return Survival::Fixed(!spared.is_empty());
        }
        let mut holds = |it: &Literal| predicates.holds(*it, record, world, &mut 0);
        Survival::ThisTime(spared.iter().any(|row| row.literals.iter().all(&mut holds)))
    }

    /// Whether `target` is attached to this leaf, which may be long gone.
    pub(crate) fn reports(&self, LeafId(leaf): LeafId, target: Target) -> bool {
        self.clusters.only_targets()[leaf as usize] == Some(target)
            || (self.several_targets.get(&leaf)).is_some_and(|all| all.contains(&target))
    }

    /// Lists every attachment in `attached`, and from now on each new one.
    pub(crate) fn watch(&mut self) {
        let only = (0..).zip(self.clusters.only_targets());
        let only = only.filter_map(|(leaf, target)| Some((LeafId(leaf), (*target)?)));
        let several = self.several_targets.iter();
        let several = several.flat_map(|(leaf, all)| all.iter().map(|it| (LeafId(*leaf), *it)));
        self.attached = Some(only.chain(several).collect());
    }
}

pub(super) fn rows(clusters: &Clusters, first: u32) -> impl Iterator<Item = &Row> {
    let row = |id: u32| clusters.rows.get(id as usize);
    std::iter::successors(row(first), move |it| row(it.next))
}
