//! Starts and stops serving one subscription.

use harken_lang::{Subscription, Time};

use super::buffer::Buffer;
use super::clock::DomainKey;
use super::domain::{AT_ONCE, Hold};
use super::{Engine, Notice, aliases};
use crate::catalog::{Body, Pause};
use crate::index::LeafId;
use crate::tiers::{self, Start};

impl Engine {
    /// `leaf` is that of its first step, if that is known.
    pub(super) fn start(&mut self, slot: usize, subscription: &Subscription, leaf: Option<LeafId>) {
        let cohort = self.cohorts.take_up(slot);
        if tiers::needs_only_the_index(subscription.plan()) && cohort.is_none() {
            return self.serve(slot, subscription, AT_ONCE, leaf);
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
        let domain = match awaited.is_empty() {
            true => home,
            false => self.domains.acquire_held(Hold {
                home,
                cohort,
                awaited,
            }),
        };
        self.serve(slot, subscription, domain, leaf);
    }

    /// Sets up the work for one that has its use of `domain`, if that is up to this engine.
    pub(super) fn serve(
        &mut self,
        slot: usize,
        subscription: &Subscription,
        domain: u32,
        leaf: Option<LeafId>,
    ) {
        let (plan, target) = (subscription.plan(), self.catalog.info(slot).entry.target);
        self.clear_cost(slot);
        let private_to = self.seat(slot, subscription);
        let home = self.domains[domain].hold.as_ref().map(|it| it.home);
        let debut = home.filter(|_| self.cohorts.is_enrolled(slot)).map(|home| {
            self.cohorts
                .debut(self.domains[home].clock, home != AT_ONCE)
        });
        if !self.runs(slot) {
            return self.lay_dormant(slot, domain, None);
        }
        let is_held = home.is_some();
        if tiers::needs_only_the_index(plan) && !is_held {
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
        let start = Start {
            domain,
            since: self.released,
            waiting_until: self.waiting_until(domain),
            debut,
            is_held,
            leaf,
            instance: 0,
            private_to,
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
            Body::Leaf(_) | Body::Dormant { .. } | Body::Paused(_) => None,
        }
    }

    /// The domain that it counts in, whichever shard runs it.
    pub(super) fn domain_of(&self, slot: usize) -> Option<u32> {
        match self.catalog.info(slot).entry.body {
            Body::Leaf(_) => Some(AT_ONCE),
            Body::Operator(operator) => Some(self.tiers.domain_of_operator(operator)),
            Body::Dormant { domain, .. } => Some(domain),
            Body::Paused(_) => None,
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
        if let Some(domain) = self.halt(slot) {
            self.domains.release(domain);
            self.cohorts.dismiss(slot);
            self.shards.muting.remove(slot as u32);
            self.unshare(slot);
        }
    }

    /// Undoes [`Engine::serve`], and hands back the use of its domain, unless it was paused.
    pub(super) fn halt(&mut self, slot: usize) -> Option<u32> {
        let entry = self.catalog.info(slot).entry;
        let domain = match entry.body {
            Body::Leaf(leaf) => {
                self.index.detach(leaf, entry.target);
                self.index.release(leaf);
                AT_ONCE
            }
            Body::Operator(operator) => {
                self.stop_mining(operator);
                self.tiers.uninstall(operator, &mut self.index)
            }
            Body::Dormant { domain, .. } => {
                self.shards.held.remove(slot as u32);
                domain
            }
            Body::Paused(_) => return None,
        };
        self.catalog.set_body(slot, Body::STOPPED, false);
        Some(domain)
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
            // Dormant members keep the domain alive.
            self.domains[id].buffer = Buffer::default();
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
        match self.shards.are_several() {
            true => self.lull(slot, Some(why)),
            false => self.suspend(slot, why),
        }
        let topic = self.catalog.info(slot).topic();
        self.notices.push(Notice::Paused { topic, reason });
    }
}
