//! The work of residuals and computed operands, on its way from a leaf to that leaf's targets.
//!
//! Invariant: a leaf is *settled* before its targets change. So each gets just the work that was done
//! while it listened, however often anyone asks in between.
//!
//! Cost: an event pays for each row that reaches a residual, not for each target of that row.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Index, LeafId};
use crate::interner::slot;
use crate::target::{Taker, Target};

#[derive(Default)]
pub(crate) struct Bills {
    /// By leaf, for those up to the last that has had a residual tested.
    owed: Vec<u64>,
    /// The leaves that have come to owe something since all were settled.
    owing: Vec<u32>,
    /// By leaf: its computed operands, and the sum of their work when it was last settled.
    computing: HashMap<u32, (SmallVec<[u32; 2]>, u64)>,
    /// What operators and shared state have yet to pass on.
    due: HashMap<Target, u64>,
    /// By the slot of a subscription, for the ledger.
    pub traced: Vec<(u32, u64)>,
}

impl Bills {
    #[inline]
    pub(super) fn owe(&mut self, leaf: u32, work: u64) {
        let owed = slot(&mut self.owed, leaf);
        if *owed & LISTED == 0 {
            self.owing.push(leaf);
        }
        *owed = (*owed + work) | LISTED;
    }

    pub(crate) fn charge(&mut self, target: Target, work: u64) {
        match target.taker() {
            _ if work == 0 => {}
            Taker::Subscription => self.traced.push((target.slot() as u32, work)),
            _ => *self.due.entry(target).or_default() += work,
        }
    }

    pub(crate) fn take_due(&mut self, target: Target) -> u64 {
        self.due.remove(&target).unwrap_or(0)
    }

    pub(crate) fn take_all_due(&mut self) -> HashMap<Target, u64> {
        std::mem::take(&mut self.due)
    }
}

/// The bit of `owed` which says that a leaf is among `owing`.
const LISTED: u64 = 1 << 63;

impl Index {
    /// Has a new leaf answer for these operands.
    pub(super) fn open_bill(&mut self, leaf: u32, mut computed: SmallVec<[u32; 2]>) {
        if !computed.is_empty() {
            computed.sort_unstable();
            computed.dedup();
            let so_far = self.predicates.work_of(&computed);
            self.bills.computing.insert(leaf, (computed, so_far));
        }
    }

    pub(super) fn close_bill(&mut self, leaf: u32) {
        self.settle(LeafId(leaf));
        self.bills.computing.remove(&leaf);
    }

    /// Passes a leaf's work on to its present targets.
    pub(crate) fn settle(&mut self, LeafId(leaf): LeafId) {
        let mut work = 0;
        if let Some(owed) = self.bills.owed.get_mut(leaf as usize) {
            (work, *owed) = (*owed & !LISTED, *owed & LISTED);
        }
        if let Some((operands, settled)) = self.bills.computing.get_mut(&leaf) {
            let so_far = self.predicates.work_of(operands);
            work += so_far - std::mem::replace(settled, so_far);
        }
        if work > 0 {
            let mut bills = std::mem::take(&mut self.bills);
            self.targets_of(leaf).for_each(|it| bills.charge(it, work));
            self.bills = bills;
        }
    }

    pub(crate) fn settle_all(&mut self) {
        for leaf in std::mem::take(&mut self.bills.owing) {
            self.settle(LeafId(leaf));
            self.bills.owed[leaf as usize] = 0;
        }
        for leaf in Vec::from_iter(self.bills.computing.keys().copied()) {
            self.settle(LeafId(leaf));
        }
    }
}
