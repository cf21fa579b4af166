//! What each subscription costs: its recent work, its results and its state.

use harken_lang::{Time, Topic};

use super::Engine;
use crate::catalog::Info;

/// What a subscription costs. Work or state that several share counts in full for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// In the last minute, in units of about 25 ns of one core, the delivery of results included.
    /// In an engine that is not live, all so far.
    pub work: u64,
    /// Over the same time.
    pub results: u64,
    /// Entries of state, at present.
    pub state: u64,
}

impl Engine {
    /// What a subscription costs. One that is paused keeps its work until that has aged, and one
    /// that starts afresh has none. Asking has no effect on any result.
    pub fn cost(&mut self, topic: &Topic) -> Option<Cost> {
        let slot = self.catalog.find(topic)?;
        self.tiers.collect(&mut self.index);
        Some(self.cost_of(slot))
    }

    /// Every subscription with its cost, in no stated order.
    pub fn costs(&mut self) -> impl Iterator<Item = (Info<'_>, Cost)> {
        self.tiers.collect(&mut self.index);
        let engine = &*self;
        let slots = engine.catalog.slots();
        slots.map(|slot| (engine.catalog.info(slot), engine.cost_of(slot)))
    }

    /// As of the last time that all work was collected.
    pub(super) fn cost_of(&self, slot: usize) -> Cost {
        let (work, results) = self.tiers.ledger.recent(slot, self.now());
        let state = self.operator_of(slot).map_or(0, |operator| {
            self.tiers.entries_of(operator) + self.mined_entries(operator)
        });
        Cost {
            work,
            results,
            state: state as u64,
        }
    }

    /// The log's time, which stands still in an engine that is not live.
    #[inline]
    pub(super) fn now(&self) -> Time {
        self.clocks.as_ref().map_or(Time::MIN, |it| it.now)
    }

    /// Must come between a move of the log's time and any work.
    #[inline]
    pub(super) fn turn_ledger(&mut self) {
        if self.tiers.ledger.is_behind(self.now()) {
            self.tiers.collect(&mut self.index);
            self.tiers.ledger.turn(self.now());
        }
    }

    /// For one that is not being served.
    pub(super) fn clear_cost(&mut self, slot: usize) {
        self.tiers.post(&mut self.index);
        self.tiers.ledger.clear(slot);
    }
}
