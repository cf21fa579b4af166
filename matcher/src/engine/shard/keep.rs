//! Whether an edit keeps a subscription's state, decided without that state.
//!
//! One that starts anew may join a cohort or leave a domain, which every shard must see alike. So
//! the edit is tried on an empty operator, and events count as waiting whenever some could be.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::Subscription;

use crate::catalog::Body;
use crate::engine::Engine;
use crate::engine::domain::AT_ONCE;
use crate::index::Index;
use crate::tiers::{Start, Tiers};

impl Engine {
    /// Those of `edits`, not yet in the catalog, whose state suits their new query.
    pub(in crate::engine) fn suited(
        &self,
        edits: &BTreeMap<usize, Subscription>,
    ) -> BTreeSet<usize> {
        if !self.shards.are_several() || edits.is_empty() {
            return BTreeSet::new();
        }
        let (mut tiers, mut index) = (Tiers::default(), Index::default());
        let suited = edits.iter().filter(|&(&slot, new)| {
            let Some(domain) = self.domain_of(slot).filter(|it| *it != AT_ONCE) else {
                return false;
            };
            let (info, is_behind) = (self.catalog.info(slot), self.may_be_behind(domain));
            let old = info.compile();
            if [&old, new]
                .iter()
                .any(|it| it.plan().query.ending.is_some())
            {
                return false;
            }
            let start = Start {
                domain: AT_ONCE,
                since: 0,
                waiting_until: None,
                debut: None,
                is_held: true,
                leaf: None,
                instance: 0,
                private_to: None,
            };
            let operator = tiers.install(&old, info.entry.target, start, &mut index);
            let is_suited = tiers.edit(operator, new.plan(), is_behind, &mut index);
            tiers.uninstall(operator, &mut index);
            is_suited
        });
        suited.map(|(slot, _)| *slot).collect()
    }

    /// Whether, by the clocks alone, events can be waiting in a domain on some shard.
    pub(in crate::engine) fn may_be_behind(&self, domain: u32) -> bool {
        let (Some(clocks), domain) = (&self.clocks, &self.domains[domain]) else {
            return false;
        };
        domain.hold.is_some()
            || domain.members.iter().any(|source| {
                let clock = clocks.read(std::slice::from_ref(source), clocks.now);
                clocks.sources[source].newest.max(Some(clock)) > Some(domain.clock)
            })
    }

    /// Makes an edit that every shard takes to keep state. If there is none here after all, or it
    /// does not suit, the subscription starts anew without their knowing.
    pub(in crate::engine) fn edit_suited(&mut self, slot: usize, subscription: &Subscription) {
        let is_done = match self.catalog.info(slot).entry.body {
            Body::Operator(operator) => self.edit_operator(operator, subscription),
            _ => !self.runs(slot),
        };
        if !is_done {
            self.wake(slot);
        }
    }
}
