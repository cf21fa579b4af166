//! Starts and stops serving one subscription.

use harken_lang::{Subscription, Time};

use super::clock::DomainKey;
use super::domain::{AT_ONCE, Hold};
use super::{Engine, Notice};
use crate::catalog::{Body, Pause};
use crate::index::LeafId;
use crate::tiers::{self, Start};

impl Engine {
    /// `leaf` is that of its first step, if that is known.
    pub(super) fn start(&mut self, slot: usize, subscription: &Subscription, leaf: Option<LeafId>) {
        let (plan, target) = (subscription.plan(), self.catalog.info(slot).entry.target);
        let cohort = self.cohorts.take_up(slot);
        if tiers::needs_only_the_index(plan) && cohort.is_none() {
            let first = &plan.query.first;
            let leaf = match leaf {
                Some(leaf) => self.index.retain(leaf),
                None => self
                    .index
                    .acquire(&first.sources, first.condition.conjuncts()),
            };
            self.index.attach(leaf, target);
            return self.catalog.set_body(slot, Body::Leaf(leaf), false);
        }
        let home = match self.domain_key(subscription).zip(self.clocks.as_ref()) {
            Some((key, clocks)) => self.domains.acquire(key, clocks),
            None => AT_ONCE,
        };
        let mut awaited = Vec::new();
        if home != AT_ONCE || cohort.is_some() {
            awaited = self.cohorts_behind(subscription.topics());
            awaited.extend(cohort.filter(|own| !awaited.contains(own)));
        }
        let is_held = !awaited.is_empty();
        let domain = match is_held {
            true => self.domains.acquire_held(Hold {
                home,
                cohort,
                awaited,
            }),
            false => home,
        };
        let start = Start {
            domain,
            since: self.released,
            waiting_until: self.waiting_until(domain),
            debut: cohort.map(|_| {
                self.cohorts
                    .debut(self.domains[home].clock, home != AT_ONCE)
            }),
            is_held,
            leaf,
        };
        let operator = self
            .tiers
            .install(subscription, target, start, &mut self.index);
        self.catalog
            .set_body(slot, Body::Operator(operator), is_held);
    }

    /// That of the clock domain that it belongs in, if it needs a clock.
    pub(super) fn domain_key(&self, subscription: &Subscription) -> Option<DomainKey> {
        let clocks = self
            .clocks
            .as_ref()
            .filter(|_| subscription.needs_order())?;
        Some(clocks.domain_key(self.catalog.roots(subscription)))
    }

    pub(super) fn waiting_until(&self, domain: u32) -> Option<Time> {
        self.domains[domain].buffer.last().map(|place| place.time)
    }

    pub(super) fn stop(&mut self, slot: usize) {
        let entry = self.catalog.info(slot).entry;
        match entry.body {
            Body::Leaf(leaf) => {
                self.index.detach(leaf, entry.target);
                self.index.release(leaf);
            }
            Body::Operator(operator) => {
                let domain = self.tiers.uninstall(operator, &mut self.index);
                self.domains.release(domain);
                self.cohorts.dismiss(slot);
            }
            Body::Paused(_) => return,
        }
        self.catalog.set_body(slot, Body::STOPPED, false);
    }

    pub(super) fn suspend(&mut self, slot: usize, why: Pause) {
        self.stop(slot);
        self.catalog.set_body(slot, Body::Paused(why), false);
    }

    /// Stops those that have gone past the cap on state.
    pub(super) fn pause_overgrown(&mut self) {
        while let Some(target) = self.tiers.overgrown.pop_first() {
            let reason = format!(
                "it needs more than {} entries of state; narrow its condition or shorten its time, and apply it again",
                self.tiers.cap
            );
            self.pause_for(target.slot(), Pause::Overgrown, reason);
        }
    }

    /// Stops those for which more events wait than the cap allows.
    pub(super) fn pause_overtaken(&mut self) {
        let cap = self.tiers.cap;
        while let Some(&id) = self
            .domains
            .held
            .iter()
            .find(|id| self.domains[**id].buffer.len() > cap)
        {
            for (target, _) in self.tiers.members(id) {
                let reason = format!(
                    "more than {cap} events waited for it to be prepared from the past; resume it to try again"
                );
                self.pause_for(target.slot(), Pause::Overtaken, reason);
            }
        }
    }

    fn pause_for(&mut self, slot: usize, why: Pause, reason: String) {
        self.suspend(slot, why);
        let topic = self.catalog.info(slot).topic();
        self.notices.push(Notice::Paused { topic, reason });
    }
}
