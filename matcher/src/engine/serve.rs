//! Starts and stops serving one subscription.

use harken_lang::{Subscription, Time};

use super::clock::DomainKey;
use super::domain::{AT_ONCE, Hold};
use super::{Engine, Notice, aliases};
use crate::catalog::{Body, Pause};
use crate::index::LeafId;
use crate::tiers::{self, Start};

impl Engine {
    /// `leaf` is that of its first step, if that is known.
    pub(super) fn start(&mut self, slot: usize, subscription: &Subscription, leaf: Option<LeafId>) {
        let (plan, target) = (subscription.plan(), self.catalog.info(slot).entry.target);
        let cohort = self.cohorts.take_up(slot);
        self.clear_cost(slot);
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
        self.share(slot, subscription);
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
            instance: 0,
        };
        let operator = self
            .tiers
            .install(subscription, target, start, &mut self.index);
        self.catalog
            .set_body(slot, Body::Operator(operator), is_held);
        self.start_mining(operator, subscription);
    }

    pub(super) fn operator_of(&self, slot: usize) -> Option<u32> {
        match self.catalog.info(slot).entry.body {
            Body::Operator(operator) => Some(operator),
            Body::Leaf(_) | Body::Paused(_) => None,
        }
    }

    /// The subjects behind a subscription, through the topics that it reads too.
    pub(super) fn sources_of(&self, slot: usize) -> DomainKey {
        self.catalog.roots(&self.catalog.info(slot).compile())
    }

    /// Has the clock of the models and views that a subscription uses wait for its sources.
    pub(super) fn share(&mut self, slot: usize, subscription: &Subscription) {
        self.unshare(slot);
        let (Some(clocks), aliases) = (&mut self.clocks, aliases(subscription)) else {
            return;
        };
        if !aliases.is_empty() {
            let mut roots = self.catalog.roots(subscription);
            roots.extend(aliases.iter().cloned());
            if clocks.sharing.join(slot, aliases, roots) {
                self.domains.regroup(clocks);
            }
        }
    }

    fn unshare(&mut self, slot: usize) {
        if let Some(clocks) = &mut self.clocks
            && clocks.sharing.leave(slot)
        {
            self.domains.regroup(clocks);
        }
    }

    /// That of the clock domain that it belongs in, if it needs a clock.
    pub(super) fn domain_key(&self, subscription: &Subscription) -> Option<DomainKey> {
        let clocks = self
            .clocks
            .as_ref()
            .filter(|_| subscription.needs_order())?;
        let shared = Some(aliases(subscription)).filter(|it| !it.is_empty());
        Some(shared.unwrap_or_else(|| clocks.domain_key(self.catalog.roots(subscription))))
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
                self.stop_mining(operator);
                let domain = self.tiers.uninstall(operator, &mut self.index);
                self.domains.release(domain);
                self.cohorts.dismiss(slot);
                self.unshare(slot);
            }
            Body::Paused(_) => return,
        }
        self.catalog.set_body(slot, Body::STOPPED, false);
    }

    /// Stops one that will start again, with windows that its model must not hold twice.
    pub(super) fn stop_for_now(&mut self, slot: usize) {
        self.operator_of(slot)
            .into_iter()
            .for_each(|it| self.unlearn(it));
        self.stop(slot);
    }

    pub(super) fn suspend(&mut self, slot: usize, why: Pause) {
        self.stop(slot);
        self.catalog.set_body(slot, Body::Paused(why), false);
    }

    /// Stops those that have gone past the cap on state, or on steps.
    pub(super) fn pause_overgrown(&mut self) {
        while let Some(target) = self.tiers.overgrown.pop_first() {
            let reason = self.tiers.take_runaway(target).unwrap_or_else(|| format!(
                "it needs more than {} entries of state; narrow its condition or shorten its time, and apply it again",
                self.tiers.cap
            ));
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
            let mut members = self.tiers.members(id);
            members.dedup_by_key(|(target, _)| *target);
            for (target, _) in members {
                let reason = format!(
                    "more than {cap} events waited for it to be prepared from the past; resume it to try again"
                );
                self.pause_for(target.slot(), Pause::Overtaken, reason);
            }
        }
    }

    pub(super) fn pause_for(&mut self, slot: usize, why: Pause, reason: String) {
        self.suspend(slot, why);
        let topic = self.catalog.info(slot).topic();
        self.notices.push(Notice::Paused { topic, reason });
    }
}
