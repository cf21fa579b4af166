//! Counts work as it is done, in units of about 25 ns of one core.
//!
//! Invariant: a quota acts on these counts, so a restored engine must count the same. Nothing is
//! counted that depends on the shape of the index, on a cache, or on waiters that are yet to be purged.

use std::cell::Cell;

/// What each piece of work counts as, besides the expressions that it evaluates.
pub(crate) mod units {
    /// An operator takes an event or a window's report, or an attempt is offered an event.
    pub(crate) const STEP: u64 = 16;
    /// A join or a subquery looks at a stored event.
    pub(crate) const SCAN: u64 = 2;
    pub(crate) const STORE: u64 = 16;
    /// An event enters a window or a summary, under one key; or a window closes.
    pub(crate) const AGGREGATE: u64 = 40;
    /// One call of a model's task.
    pub(crate) const TASK: u64 = 100;
    /// A trigger compiles its query.
    pub(crate) const CUE: u64 = 800;
    /// A result is delivered.
    pub(crate) const RESULT: u64 = 100;
}

#[derive(Default)]
pub(crate) struct Meter {
    spent: Cell<u64>,
    /// While a cohort goes through its past: hours of that must not count as one minute's work.
    pub is_off: bool,
}

/// Where a [`Meter`] stood.
#[derive(Clone, Copy)]
pub(crate) struct Lap {
    spent: u64,
    steps: u64,
}

impl Meter {
    #[inline]
    pub(crate) fn spend(&self, units: u64) {
        self.spent.set(self.spent.get().wrapping_add(units));
    }

    #[inline]
    pub(crate) fn lap(&self) -> Lap {
        Lap {
            spent: self.spent.get(),
            steps: harken_mining::script::steps_taken(),
        }
    }

    /// The work since `lap`, with the steps of declared aggregates and models.
    #[inline]
    pub(crate) fn since(&self, lap: Lap) -> u64 {
        let now = self.lap();
        match self.is_off {
            true => 0,
            false => now.spent.wrapping_sub(lap.spent) + now.steps.wrapping_sub(lap.steps),
        }
    }

    /// The work of `act`, which is `units` and all that it evaluates.
    #[inline]
    pub(crate) fn measure(&self, units: u64, act: impl FnOnce()) -> u64 {
        let lap = self.lap();
        self.spend(units);
        act();
        self.since(lap)
    }

    /// Forgets the expressions that were evaluated since `lap`.
    #[inline]
    pub(crate) fn rewind(&self, lap: Lap) {
        self.spent.set(lap.spent);
    }
}
