//! The policy in force, laid out so that an owner's rules are found from a target.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::policy::{Policy, Rule};
use harken_lang::{Name, Pattern, Time};
use smallvec::SmallVec;

use super::masks::{Masks, Sight};
use super::screen::Screening;
use super::witness::{self, Seen, Witnesses};
use crate::index::{Index, LeafId, Probe};
use crate::interner::slot;
use crate::target::Target;
use crate::tiers::Tiers;

/// The viewer of all admins.
pub(super) const ADMIN: u32 = 1;
/// That of all whom the policy does not name.
const STRANGER: u32 = 0;

pub(super) struct Gate {
    pub policy: Arc<Policy>,
    /// By rule.
    pub expiries: Vec<Option<Time>>,
    /// The grants that were to run out by then have.
    pub now: Time,
    pub next_expiry: Option<Time>,
    /// By rule.
    pub checks: Vec<Check>,
    pub masks: Masks,
    pub viewers: Vec<Viewer>,
    numbers: HashMap<Name, u32>,
    /// By the slot of a subscription.
    pub seats: Vec<Seat>,
    /// The viewers who may have wary targets.
    pub wary: Vec<u32>,
    pub witnesses: Witnesses,
    pub screening: Screening,
}

pub(super) struct Check {
    /// Nothing for a rule that rests on tables, which the index cannot test: it reads no view.
    pub probe: Option<Probe>,
    pub sight: Sight,
}

/// An owner, as the gate knows her.
#[derive(Default)]
pub(super) struct Viewer {
    pub name: Name,
    /// Those in force; last, those that rest on tables.
    pub rules: SmallVec<[u32; 4]>,
    /// Whether any has, in force or not.
    pub has_table_rules: bool,
    /// Her targets that [need the masked event](Index::needs_masked_event). The last one is there
    /// still, but others may have gone.
    pub wary: Vec<(LeafId, Target)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Seat {
    pub viewer: u32,
    /// The number of a mask that the subscription's one leaf survives with every event, or with
    /// none; and in the lowest bit, which.
    pub survival: u32,
}

/// When each rule runs out. One that the policy before had too is not renewed.
pub(super) fn expiries(policy: &Policy, before: Option<&Gate>, now: Time) -> Vec<Option<Time>> {
    let before = before
        .iter()
        .flat_map(|it| it.policy.rules().iter().zip(&it.expiries));
    let before = HashMap::from_iter(before.map(|(rule, until)| (rule.identity(), *until)));
    let expiry = |rule: &Arc<Rule>| match before.get(rule.identity()) {
        Some(until) => *until,
        None => rule.lasts().map(|length| now + length),
    };
    policy.rules().iter().map(expiry).collect()
}

impl Gate {
    pub(super) fn new(
        policy: Arc<Policy>,
        expiries: Vec<Option<Time>>,
        now: Time,
        index: &mut Index,
    ) -> Gate {
        let mut masks = Masks::new();
        let checks = policy.rules().iter().map(|rule| {
            let probe = match rule.tables() {
                [] => Some(index.probe(rule.sources(), rule.condition().conjuncts())),
                _ => {
                    witness::paths(rule.condition(), |path| index.wanted.add(path));
                    None
                }
            };
            let sight = masks.of_rule(rule.mask());
            Check { probe, sight }
        });
        let checks = Vec::from_iter(checks);
        let (mut viewers, mut numbers) = (
            Vec::from([(); 2].map(|()| Viewer::default())),
            HashMap::default(),
        );
        for owner in policy.owners() {
            if policy.is_admin(owner) {
                numbers.insert(owner.clone(), ADMIN);
                continue;
            }
            let mut rules = SmallVec::from_iter(policy.rules_of(owner).iter().map(|it| *it as u32));
            let rests_on_tables = |rule: &u32| checks[*rule as usize].probe.is_none();
            rules.sort_by_key(rests_on_tables);
            numbers.insert(owner.clone(), viewers.len() as u32);
            viewers.push(Viewer {
                name: owner.clone(),
                has_table_rules: rules.iter().any(rests_on_tables),
                rules,
                wary: Vec::new(),
            });
        }
        let mut gate = Gate {
            witnesses: Witnesses::new(&policy),
            screening: Screening::default(),
            policy,
            expiries,
            now,
            next_expiry: None,
            checks,
            masks,
            viewers,
            numbers,
            seats: Vec::new(),
            wary: Vec::new(),
        };
        gate.run_on(now);
        gate
    }

    /// Takes the place of the gate of the policy before.
    pub(super) fn succeed(&mut self, mut before: Gate, index: &mut Index) {
        for (number, rule) in (0..).zip(before.policy.rules()) {
            self.inherit(rule, before.witnesses.take(number));
        }
        before.release(index);
    }

    /// Hands the witnesses of a rule that has ended to those that have its condition.
    fn inherit(&mut self, ended: &Rule, witnesses: BTreeMap<Name, Seen>) {
        for (owner, seen) in witnesses {
            for heir in self.viewer_of(&owner).rules.clone() {
                let rule = &self.policy.rules()[heir as usize];
                if (rule.tables(), rule.condition()) == (ended.tables(), ended.condition()) {
                    self.witnesses.adopt(heir, owner.clone(), &seen);
                }
            }
        }
    }

    pub(super) fn release(&self, index: &mut Index) {
        for (check, rule) in self.checks.iter().zip(self.policy.rules()) {
            match &check.probe {
                Some(probe) => index.release_probe(probe),
                None => witness::paths(rule.condition(), |path| index.wanted.remove(path)),
            }
        }
    }

    /// Ends the grants that run out by `now`, and gives them.
    pub(super) fn run_on(&mut self, now: Time) -> Vec<u32> {
        let is_over = |rule: u32| self.expiries[rule as usize].is_some_and(|it| it <= now);
        let mut ended = Vec::new();
        for viewer in &mut self.viewers {
            ended.extend(viewer.rules.iter().filter(|it| is_over(**it)));
            viewer.rules.retain(|it| !is_over(*it));
        }
        ended.sort_unstable();
        ended.dedup();
        for &rule in &ended {
            let witnesses = self.witnesses.take(rule);
            self.inherit(&self.policy.rules()[rule as usize].clone(), witnesses);
        }
        self.lay_out_looks();
        self.now = now;
        self.next_expiry = self
            .expiries
            .iter()
            .flatten()
            .copied()
            .filter(|it| *it > now)
            .min();
        ended
    }

    fn number_of(&self, owner: &Name) -> u32 {
        self.numbers.get(owner).copied().unwrap_or(STRANGER)
    }

    pub(super) fn viewer_of(&self, owner: &Name) -> &Viewer {
        &self.viewers[self.number_of(owner) as usize]
    }

    /// Those in force. An admin needs none.
    pub(super) fn rules_of(&self, owner: &Name) -> impl Iterator<Item = &Rule> + use<'_> {
        let rules = self.viewer_of(owner).rules.iter();
        rules.map(|it| &*self.policy.rules()[*it as usize])
    }

    pub(super) fn may_see(&self, owner: &Name, pattern: &Pattern) -> bool {
        self.needs_no_rule(owner, pattern) || self.rules_of(owner).any(|it| it.touches(pattern))
    }

    pub(super) fn sees_all(&self, owner: &Name, pattern: &Pattern) -> bool {
        self.needs_no_rule(owner, pattern) || self.rules_of(owner).any(|it| it.opens(pattern))
    }

    fn needs_no_rule(&self, owner: &Name, pattern: &Pattern) -> bool {
        self.number_of(owner) == ADMIN || maker(pattern.as_str()) == Some(owner.as_str())
    }

    pub(super) fn seat(&mut self, subscription: usize, owner: &Name) {
        let viewer = self.number_of(owner);
        *slot(&mut self.seats, subscription as u32) = Seat {
            viewer,
            survival: 0,
        };
    }

    /// Finds the wary targets among those that have been attached since the last call.
    #[inline]
    pub(super) fn watch_attached(&mut self, index: &mut Index, tiers: &Tiers) {
        let Some(attached) = index.attached.as_mut().filter(|it| !it.is_empty()) else {
            return;
        };
        for (leaf, target) in std::mem::take(attached) {
            if index.reports(leaf, target) {
                self.watch(leaf, target, index, tiers);
            }
        }
    }

    fn watch(&mut self, leaf: LeafId, target: Target, index: &Index, tiers: &Tiers) {
        let number = self.seats[tiers.served_by(target).slot()].viewer;
        let viewer = &mut self.viewers[number as usize];
        let sights = viewer
            .rules
            .iter()
            .map(|it| self.checks[*it as usize].sight);
        let masks = sights.filter(|it| it.is_masked()).map(|it| &self.masks[it]);
        let masks = SmallVec::<[_; 4]>::from_iter(masks);
        if masks.is_empty() || !index.needs_masked_event(leaf, &masks) {
            return;
        }
        if viewer.wary.is_empty() {
            self.wary.push(number);
        } else if viewer.wary.len() == viewer.wary.capacity() {
            viewer.wary.retain(|it| index.reports(it.0, it.1));
            viewer.wary.reserve(viewer.wary.len());
        }
        viewer.wary.push((leaf, target));
    }

    /// Leaves in `wary` just the viewers who still have a wary target.
    #[inline]
    pub(super) fn prune_wary(&mut self, index: &Index) {
        self.wary.retain(|number| {
            let targets = &mut self.viewers[*number as usize].wary;
            while targets.pop_if(|it| !index.reports(it.0, it.1)).is_some() {}
            !targets.is_empty()
        });
    }
}

/// The owner of the topic that has this subject.
#[inline]
pub(super) fn maker(subject: &str) -> Option<&str> {
    Some(subject.strip_prefix("topics.")?.split_once('.')?.0)
}
