//! Brings the work of leaves and of shared state to the subscriptions that use them, and counts
//! the state that each needs.
//!
//! What several share is charged to each in full, so that nobody's cost depends on who else is there.

use harken_lang::Duration;

use super::shared::State;
use super::{Kind, Tiers};
use crate::index::Index;

impl Tiers {
    /// Enters all work so far in the ledger. Calling this more often changes no sum.
    pub(crate) fn collect(&mut self, index: &mut Index) {
        index.settle_all();
        self.past.stores.settle_all(index);
        self.past.summaries.settle_all(index);
        self.channels.all.settle_all(index);
        self.windows.settle_all(index);
        for (operator, work) in index.bills.take_all_due() {
            let subscription = self.operators[operator.slot()].head.subscription;
            self.ledger.charge(subscription.slot(), work);
        }
        self.post(index);
    }

    /// Enters the work that has already been traced to a subscription.
    #[inline]
    pub(crate) fn post(&mut self, index: &mut Index) {
        while let Some((subscription, work)) = index.bills.traced.pop() {
            self.ledger.charge(subscription as usize, work);
        }
    }

    /// An operator's entries of state, with those that it needs of what it shares.
    pub(crate) fn entries_of(&self, slot: u32) -> usize {
        let operator = &self.operators[slot as usize];
        let stored = |store: u32, retention: Duration| {
            let store = self.past.stores.item(store as usize);
            match retention < store.retention {
                true => store.entries_within(retention),
                false => store.entries(),
            }
        };
        let shared = match &operator.kind {
            Kind::Window(reader) => self.windows.item(reader.window as usize).entries(),
            Kind::Join(first) => match &self.operators[first.partner as usize].kind {
                Kind::Join(second) => {
                    stored(first.store, first.within) + stored(second.store, second.within)
                }
                _ => 0,
            },
            Kind::Select | Kind::Sequence(_) | Kind::Monitor(_) => 0,
        };
        let looked_up = operator.head.lookups.iter().map(|lookup| {
            lookup.store.map_or(0, |it| stored(it, lookup.retention)) + self.past.summarised(lookup)
        });
        operator.entries() + shared + looked_up.sum::<usize>()
    }
}
