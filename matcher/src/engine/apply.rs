//! Adds, edits and removes subscriptions, all of a script or none of it.
//!
//! A script may be too large to hold, so new subscriptions go in as they are read, and come out
//! again if a later one is refused. Edits, which cannot be undone, wait for the end.

use std::collections::BTreeMap;

use harken_lang::{Code, Diagnostic, Subscription, Topic};
use roaring::RoaringBitmap;

use super::domain::AT_ONCE;
use super::{Engine, Notice};
use crate::catalog::{Applied, Body, Mode, Refusal};
use crate::tiers;

/// A file with more errors than this is probably no script at all.
const MOST_ERRORS: usize = 20;

#[derive(Default)]
struct Change {
    added: RoaringBitmap,
    edits: BTreeMap<usize, Subscription>,
    named: RoaringBitmap,
    errors: Vec<Diagnostic>,
}

impl Engine {
    /// Makes the subscriptions of `script`, which see the next event. `tag` is the caller's own,
    /// and comes back with each result; a subscription whose tag differs counts as changed.
    pub fn apply(
        &mut self,
        script: impl IntoIterator<Item = Result<Subscription, Diagnostic>>,
        mode: Mode,
        tag: u64,
    ) -> Result<Applied, Vec<Diagnostic>> {
        let mut change = Change::default();
        for subscription in script {
            let outcome = subscription.and_then(|it| self.stage(it, mode, tag, &mut change));
            // After an error, a missing topic is most likely the one that was refused.
            let is_news = |error: &Diagnostic| {
                change.errors.is_empty() || error.code() != Code::UnknownTopic.as_str()
            };
            change.errors.extend(outcome.err().filter(is_news));
            if change.errors.len() == MOST_ERRORS {
                break;
            }
        }
        if !change.errors.is_empty() {
            let mut added: Vec<_> = change
                .added
                .iter()
                .map(|slot| self.catalog.info(slot as usize).entry.target)
                .collect();
            added.sort();
            for newest in added.into_iter().rev() {
                self.stop(newest.slot());
                self.catalog.remove(newest.slot());
            }
            return Err(change.errors);
        }
        let (added, changed) = (change.added.len() as usize, change.edits.len());
        self.edit(change.edits, tag);
        Ok(Applied {
            added,
            changed,
            unchanged: change.named.len() as usize - added - changed,
        })
    }

    /// Removes a subscription that no other reads.
    pub fn remove(&mut self, topic: &Topic) -> Result<(), Refusal> {
        let slot = self
            .catalog
            .find(topic)
            .ok_or_else(|| Refusal::not_found("subscription", &topic.owner, &topic.name))?;
        self.catalog.check_unread(slot)?;
        self.stop(slot);
        self.catalog.remove(slot);
        Ok(())
    }

    fn stage(
        &mut self,
        subscription: Subscription,
        mode: Mode,
        tag: u64,
        change: &mut Change,
    ) -> Result<(), Diagnostic> {
        let held = self.catalog.find(subscription.topic());
        if held.is_some_and(|slot| !change.named.insert(slot as u32)) {
            let message = format!(
                "two subscriptions are named `{}`",
                subscription.topic().name
            );
            return Err(subscription.refusal(
                Code::NameTaken,
                subscription.name_place(),
                message,
                "rename one".into(),
            ));
        }
        self.catalog.check_name(&subscription, held, mode, tag)?;
        self.catalog.check_reads(
            &subscription,
            &change.edits,
            (!self.is_lenient).then_some(&self.tables),
        )?;
        match held {
            Some(slot) if self.catalog.is_same(slot, &subscription, tag) => {}
            Some(slot) => drop(change.edits.insert(slot, subscription)),
            None => {
                let slot = self.catalog.insert(&subscription, tag);
                self.start(slot, &subscription);
                change.added.insert(slot as u32);
                change.named.insert(slot as u32);
            }
        }
        Ok(())
    }

    /// An edited subscription keeps its place, and its readers their state, unless it now reads a
    /// later topic or other sources. Then they all start afresh, at the end of the order.
    fn edit(&mut self, mut edits: BTreeMap<usize, Subscription>, tag: u64) {
        let roots = |engine: &Engine, it: &Subscription| {
            engine
                .clocks
                .as_ref()
                .map(|clocks| clocks.domain_key(engine.catalog.roots(it)))
        };
        let read: Vec<_> = edits
            .keys()
            .copied()
            .filter(|slot| self.catalog.is_read(*slot))
            .collect();
        let roots_before: Vec<_> = read
            .iter()
            .map(|slot| roots(self, &self.catalog.info(*slot).compile()))
            .collect();
        for (&slot, subscription) in &edits {
            self.stop(slot);
            self.catalog.replace(slot, subscription, tag);
        }
        let rerooted = read
            .into_iter()
            .zip(roots_before)
            .filter(|(slot, before)| roots(self, &edits[slot]) != *before);
        let mut restarted: Vec<_> = rerooted
            .flat_map(|(slot, _)| self.catalog.downstream(slot))
            .collect();
        // Moving one may put it after a reader, which then moves too. There is no cycle, so it ends.
        let mut unsure: BTreeMap<_, _> = edits
            .keys()
            .map(|&slot| (self.catalog.info(slot).entry.target, slot))
            .collect();
        while let Some((_, slot)) = unsure.pop_first() {
            let place = |slot| self.catalog.info(slot).entry.target;
            let is_later = |topic| {
                self.catalog
                    .find(topic)
                    .is_some_and(|it| place(it) > place(slot))
            };
            if self.catalog.info(slot).topics().any(is_later) {
                unsure.extend(
                    self.catalog
                        .downstream(slot)
                        .into_iter()
                        .map(|reader| (place(reader), reader)),
                );
                self.restage(slot, &mut edits);
                self.catalog.move_last(slot);
            }
        }
        restarted
            .drain(..)
            .for_each(|slot| self.restage(slot, &mut edits));
        let mut stopped: Vec<_> = edits.into_iter().collect();
        stopped.sort_by_key(|(slot, _)| self.catalog.info(*slot).entry.target);
        stopped
            .iter()
            .for_each(|(slot, subscription)| self.start(*slot, subscription));
    }

    /// Stops a subscription, to be started again with the edits.
    fn restage(&mut self, slot: usize, edits: &mut BTreeMap<usize, Subscription>) {
        if !self.catalog.info(slot).is_paused() {
            edits.insert(slot, self.catalog.info(slot).compile());
            self.stop(slot);
        }
    }

    pub(super) fn start(&mut self, slot: usize, subscription: &Subscription) {
        let (plan, target) = (subscription.plan(), self.catalog.info(slot).entry.target);
        let body = if tiers::needs_only_the_index(plan) {
            let leaf = self.index.acquire(
                &plan.query.first.sources,
                plan.query.first.condition.conjuncts(),
            );
            self.index.attach(leaf, target);
            Body::Leaf(leaf)
        } else {
            let domain = match self.clocks.as_ref().filter(|_| subscription.needs_order()) {
                Some(clocks) => self
                    .domains
                    .acquire(clocks.domain_key(self.catalog.roots(subscription)), clocks),
                None => AT_ONCE,
            };
            let waiting_until = self.domains[domain].buffer.last().map(|place| place.time);
            let start = tiers::Start {
                domain,
                since: self.released,
                waiting_until,
            };
            Body::Operator(
                self.tiers
                    .install(subscription, target, start, &mut self.index),
            )
        };
        self.catalog.set_body(slot, body);
    }

    pub(super) fn stop(&mut self, slot: usize) {
        match self.catalog.set_body(slot, Body::STOPPED) {
            Body::Leaf(leaf) => {
                self.index
                    .detach(leaf, self.catalog.info(slot).entry.target);
                self.index.release(leaf);
            }
            Body::Operator(operator) => {
                let domain = self.tiers.uninstall(operator, &mut self.index);
                self.domains.release(domain);
            }
            paused @ Body::Paused(_) => drop(self.catalog.set_body(slot, paused)),
        }
    }

    /// Stops those that have gone past the cap on state.
    pub(super) fn pause_overgrown(&mut self) {
        while let Some(target) = self.tiers.overgrown.pop_first() {
            self.stop(target.slot());
            let reason = format!(
                "it needs more than {} entries of state; narrow its condition or shorten its time, and apply it again",
                self.tiers.cap
            );
            self.notices.push(Notice::Paused {
                topic: self.catalog.info(target.slot()).topic(),
                reason,
            });
        }
    }
}
