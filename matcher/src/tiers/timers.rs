//! One clock domain's future: deadlines, which give results, and chores, which only free memory.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::{Duration, Time};

use crate::checkpoint::codec;
use crate::target::Target;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deadline {
    /// A window's slot and one of its keys. They come first, to close before their readers ask.
    Window(u32, u32),
    /// An operator's slot, and a number of its own choosing.
    Operator(u32, u32),
    /// That of the miner of the operator in this slot.
    Alarm(u32),
}

/// A deadline at a time, in the turn of a subscription.
pub(super) type Timer = (Time, Target, Deadline);

/// When something will be swept. A checkpoint keeps it, since the cap counts what is not yet freed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Chore(Time);

codec!(Chore { 0 });

impl Chore {
    /// It is even, and all others are odd.
    pub(super) const NONE: Chore = Chore(Time::MIN);
}

#[derive(Default)]
pub(super) struct Timers {
    pub deadlines: BTreeSet<Timer>,
    chores: BTreeMap<Time, Vec<Target>>,
}

impl Timers {
    #[inline]
    pub(super) fn next_deadline(&self) -> Option<(Time, Target)> {
        self.deadlines.first().map(|(time, turn, _)| (*time, *turn))
    }

    pub(super) fn pop_deadline(&mut self, due: (Time, Target)) -> Option<Deadline> {
        (self.next_deadline() == Some(due))
            .then(|| self.deadlines.pop_first())?
            .map(|(.., deadline)| deadline)
    }

    /// Has `target` swept once the clock is past `time`. It may be up to a quarter of `lifetime`
    /// later, so that many chores share few entries.
    pub(super) fn add_chore(&mut self, time: Time, lifetime: Duration, target: Target) -> Chore {
        let grain = 1_i64 << (lifetime.nanos() / 4).max(1).ilog2();
        let chore = Chore(Time::from_nanos(time.nanos() | (grain - 1) | 1));
        self.restore_chore(chore, target);
        chore
    }

    pub(super) fn restore_chore(&mut self, chore: Chore, target: Target) {
        if chore != Chore::NONE {
            self.chores.entry(chore.0).or_default().push(target);
        }
    }

    pub(super) fn merge(&mut self, other: Timers) {
        self.deadlines.extend(other.deadlines);
        for (time, targets) in other.chores {
            self.chores.entry(time).or_default().extend(targets);
        }
    }

    pub(super) fn next_chore(&self) -> Option<Time> {
        self.chores.keys().next().copied()
    }

    #[inline]
    pub(super) fn pop_chores(&mut self, now: Time) -> Option<Vec<Target>> {
        self.chores
            .first_entry()
            .filter(|first| *first.key() < now)
            .map(|first| first.remove())
    }
}
