//! How much of a member's recent input was matched, by the events' times.

use std::collections::BTreeMap;

use harken_lang::{Duration, Time};

const SLOTS_IN_A_SPAN: i64 = 32;
/// Those of a span, and those of events that are missed before their clock has come.
const MOST_SLOTS: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Fate {
    Taken,
    /// By a choice, which a sample's weights make up for.
    Shed,
    /// With no choice: in a gap, or for lack of tokens or room.
    Missed,
}

/// What became of the events of some span.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    /// The part that was taken.
    pub share: f64,
    /// How many there were for each that was not missed.
    pub stretch: f64,
}

pub(crate) struct Coverage {
    span: Duration,
    width: i64,
    /// Counts by fate.
    slots: BTreeMap<i64, [f64; 3]>,
    /// The latest time of each fate. Slots are too coarse to tell that a span is whole.
    latest: [Option<Time>; 3],
}

impl Coverage {
    /// Answers for spans of about this length.
    pub(crate) fn new(span: Duration) -> Coverage {
        Coverage {
            span,
            width: (span.nanos() / SLOTS_IN_A_SPAN).max(1),
            slots: BTreeMap::new(),
            latest: [None; 3],
        }
    }

    fn slot(&self, time: Time) -> i64 {
        time.nanos().div_euclid(self.width)
    }

    /// The part of `slot` that lies from `from` to `to`, in nanoseconds.
    fn overlap(&self, slot: i64, from: Time, to: Time) -> f64 {
        let start = i128::from(slot) * i128::from(self.width);
        let end = (start + i128::from(self.width)).min(i128::from(to.nanos()) + 1);
        (end - start.max(from.nanos().into())) as f64
    }

    fn add(&mut self, slot: i64, fate: Fate, events: f64) {
        self.slots.entry(slot).or_default()[fate as usize] += events;
        if self.slots.len() > MOST_SLOTS {
            self.slots.pop_last();
        }
    }

    pub(crate) fn note(&mut self, time: Time, fate: Fate) {
        self.add(self.slot(time), fate, 1.0);
        self.latest[fate as usize] = self.latest[fate as usize].max(Some(time));
    }

    /// Notes missed events, taking them to lie evenly from `from` to `to`.
    pub(crate) fn spread(&mut self, events: f64, from: Time, to: Time) {
        let each = events / ((to - from).nanos() as f64 + 1.0);
        let (first, last) = (self.slot(from), self.slot(to));
        // Only the windows at either end of a long gap have any events to scale.
        let near = 2 * SLOTS_IN_A_SPAN;
        let head = first..=last.min(first.saturating_add(near));
        let tail = (last.saturating_sub(near)..=last).filter(|it| it > head.end());
        for slot in head.clone().chain(tail) {
            self.add(slot, Fate::Missed, each * self.overlap(slot, from, to));
        }
        let latest = &mut self.latest[Fate::Missed as usize];
        *latest = (*latest).max(Some(to));
    }

    /// Drops what no span that ends at `clock` or later reaches.
    pub(crate) fn forget(&mut self, clock: Time) {
        let oldest = self.slot(clock - self.span - self.span);
        while self
            .slots
            .first_key_value()
            .is_some_and(|(slot, _)| *slot < oldest)
        {
            self.slots.pop_first();
        }
    }

    pub(crate) fn seen(&self, from: Time, to: Time) -> Seen {
        let befell = |fate: Fate| self.latest[fate as usize] >= Some(from);
        let mut counts = [0.0; 3];
        if befell(Fate::Shed) || befell(Fate::Missed) {
            for (slot, of_slot) in self.slots.range(self.slot(from)..=self.slot(to)) {
                // The last slot has only been filled up to `to`.
                let part = self.overlap(*slot, from, to) / self.overlap(*slot, Time::MIN, to);
                (0..3).for_each(|fate| counts[fate] += of_slot[fate] * part);
            }
        }
        let count = |fate: Fate| counts[fate as usize] * f64::from(befell(fate));
        let (taken, shed, missed) = (
            count(Fate::Taken).max(1.0),
            count(Fate::Shed),
            count(Fate::Missed),
        );
        Seen {
            share: taken / (taken + shed + missed),
            stretch: (taken + shed + missed) / (taken + shed),
        }
    }
}
