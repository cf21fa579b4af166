//! Gives subscriptions other queries, and disturbs as little as it can.
//!
//! An edited subscription keeps its place in the order. If it now reads a later topic, it moves to
//! the end with its readers, who keep their state. Only a reader whose clock no longer suits it
//! starts afresh: it would take results from a new source as late, and report their absence. So does
//! one that must follow its topic to a lower shard.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::Subscription;
use roaring::RoaringBitmap;

use super::Engine;
use super::domain::AT_ONCE;
use crate::catalog::{Applied, Body, Pause};

impl Engine {
    /// Counts what became of state. `added` are new in the same change.
    pub(super) fn edit(
        &mut self,
        edits: BTreeMap<usize, Subscription>,
        tag: u64,
        added: &RoaringBitmap,
    ) -> Applied {
        let origins = |engine: &Engine, it: &Subscription| {
            let key = engine
                .clocks
                .as_ref()
                .map(|clocks| clocks.domain_key(engine.catalog.roots(it)));
            (key, engine.cohorts_behind(it.topics()))
        };
        let read = edits.keys().filter(|slot| self.catalog.is_read(**slot));
        let read: Vec<_> = read
            .map(|&slot| (slot, origins(self, &self.catalog.info(slot).compile())))
            .collect();
        let suited = self.suited(&edits);
        let former_input = self.input_of_edited(&edits);
        for (&slot, subscription) in &edits {
            self.catalog.replace(slot, subscription, tag);
        }
        self.note_edits(former_input, &edits);
        let lowered = self.lower(&edits);
        let rerooted = read
            .into_iter()
            .filter(|(slot, before)| origins(self, &edits[slot]) != *before);
        let readers = rerooted.flat_map(|(slot, _)| self.catalog.downstream(slot));
        let readers = readers.chain(lowered.iter().copied());
        let readers: BTreeSet<_> = readers.filter(|slot| !edits.contains_key(slot)).collect();
        let edited: Vec<_> = edits.keys().copied().collect();

        let (mut applied, mut stopped) = (Applied::default(), BTreeMap::new());
        for (slot, subscription) in edits {
            let (body, had_state) = (self.catalog.info(slot).entry.body, self.has_state(slot));
            match body {
                Body::Paused(Pause::ByUser) => {}
                _ if !lowered.contains(&slot)
                    && self.edit_in_place(slot, &subscription, suited.contains(&slot)) =>
                {
                    applied.kept += usize::from(had_state);
                }
                _ => {
                    applied.reset += usize::from(had_state);
                    self.stop_for_now(slot);
                    stopped.insert(slot, subscription);
                }
            }
        }
        for &slot in edited.iter().chain(&readers) {
            if self.clocks.as_ref().is_some_and(|it| it.sharing.has(slot)) {
                self.share(slot, &self.catalog.info(slot).compile());
            }
        }
        for slot in readers {
            if let Some(domain) = self.domain_of(slot)
                && let subscription = self.catalog.info(slot).compile()
                && (lowered.contains(&slot) || !self.has_its_clock(domain, &subscription))
            {
                applied.readers_reset +=
                    usize::from(subscription.needs_order() && !added.contains(slot as u32));
                self.stop_for_now(slot);
                stopped.insert(slot, subscription);
            }
        }
        self.restore_order(edited);

        let mut stopped: Vec<_> = stopped.into_iter().collect();
        stopped.sort_by_key(|(slot, _)| self.catalog.info(*slot).entry.target);
        for (slot, subscription) in &stopped {
            // Its history has been delivered once, so it can only start warm.
            if self.cohorts.starts_warm() && self.can_wait(*slot, added) {
                self.enrol_if_needed(*slot, subscription);
            }
            self.start(*slot, subscription, None);
        }
        applied
    }

    /// Whether it is running, on whichever shard, and has state of its own.
    pub(super) fn has_state(&self, slot: usize) -> bool {
        self.waits_in(slot)
            .is_some_and(|domain| !self.domains.is_unclocked(domain))
    }

    /// Its domain, if it takes events in order.
    fn waits_in(&self, slot: usize) -> Option<u32> {
        self.domain_of(slot).filter(|domain| {
            self.operator_of(slot)
                .map_or(*domain != AT_ONCE, |it| self.tiers.operator_keeps_state(it))
        })
    }

    /// With several shards, `is_suited` says whether its state suits the new query.
    fn edit_in_place(&mut self, slot: usize, subscription: &Subscription, is_suited: bool) -> bool {
        let can_stay = self.waits_in(slot).is_some_and(|domain| {
            subscription.needs_order() != self.domains.is_unclocked(domain)
                && self.has_its_clock(domain, subscription)
        });
        if !self.shards.are_several() {
            let operator = self.operator_of(slot).filter(|_| can_stay);
            return operator.is_some_and(|it| self.edit_operator(it, subscription));
        }
        if can_stay && is_suited {
            self.edit_suited(slot, subscription);
        }
        can_stay && is_suited
    }

    /// Gives an operator the new query, if its state suits that.
    pub(super) fn edit_operator(&mut self, operator: u32, subscription: &Subscription) -> bool {
        let domain = self.tiers.domain_of_operator(operator);
        let is_preparing = self.domains[domain]
            .hold
            .as_ref()
            .is_some_and(|it| it.cohort.is_some());
        // Whether events wait may be a secret from her; the clocks are not.
        let may_wait = match self.rights.is_limited(&subscription.topic().owner) {
            true => self.may_be_behind(domain),
            false => self.waiting_until(domain).is_some(),
        };
        // The past that is being fed was chosen for the old query, whose first step must so stay.
        let is_behind = is_preparing || may_wait;
        let has_miner = self.mining.serves(operator) || subscription.plan().query.ending.is_some();
        !has_miner
            && self
                .tiers
                .edit(operator, subscription.plan(), is_behind, &mut self.index)
    }

    /// Whether a domain waits for all that `subscription` needs it to.
    fn has_its_clock(&self, domain: u32, subscription: &Subscription) -> bool {
        let domain = &self.domains[domain];
        let awaited = domain.hold.as_ref().map_or(&[][..], |hold| &hold.awaited);
        self.domain_key(subscription).is_none_or(|key| {
            key == domain.key
                && self
                    .cohorts_behind(subscription.topics())
                    .iter()
                    .all(|it| awaited.contains(it))
        })
    }

    /// Moves to the end whatever now reads a later topic.
    fn restore_order(&mut self, edited: Vec<usize>) {
        // Moving one may put it after a reader, which then moves too. There is no cycle, so it ends.
        let place = |engine: &Engine, slot| engine.catalog.info(slot).entry.target;
        let mut unsure: BTreeSet<_> = edited.into_iter().map(|slot| place(self, slot)).collect();
        while let Some(slot) = unsure.pop_first().map(|it| it.slot()) {
            let mut read = self
                .catalog
                .info(slot)
                .topics()
                .filter_map(|topic| self.catalog.find(topic));
            if !read.any(|it| place(self, it) > place(self, slot)) {
                continue;
            }
            drop(read);
            unsure.extend(
                self.catalog
                    .downstream(slot)
                    .into_iter()
                    .map(|reader| place(self, reader)),
            );
            let before = place(self, slot);
            self.catalog.move_last(slot);
            match self.catalog.info(slot).entry.body {
                Body::Leaf(leaf) => {
                    self.index.detach(leaf, before);
                    self.index.attach(leaf, place(self, slot));
                }
                Body::Operator(operator) => {
                    for operator in self.family(operator) {
                        self.tiers.postpone(operator, place(self, slot));
                    }
                }
                Body::Dormant { .. } | Body::Paused(_) => {}
            }
        }
    }
}
