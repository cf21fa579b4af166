//! Each subscription's work and results, in this minute of the log's time and in the one before.
//!
//! Cost: 16 bytes for each, and one increment for each result.

use std::sync::Arc;

use harken_lang::Time;

use super::meter::units;
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, require};
use crate::interner::slot;
use crate::target::MOST_SLOTS;

const MINUTE: i64 = 60_000_000_000;

/// Both stop at their greatest value, which for work is nearly two minutes of a core.
#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    work: u32,
    results: u32,
}

codec!(Tally { work, results });

/// By slot.
#[derive(Clone, Default)]
struct Tallies(Vec<Tally>);

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// Counted from the epoch.
    minute: i64,
    present: Tallies,
    before: Arc<Tallies>,
}

impl Ledger {
    #[inline]
    pub(crate) fn charge(&mut self, subscription: usize, work: u64) {
        if work > 0 {
            let tally = slot(&mut self.present.0, subscription as u32);
            tally.work = tally.work.saturating_add(work.min(u32::MAX.into()) as u32);
        }
    }

    #[inline]
    pub(crate) fn count_result(&mut self, subscription: usize) {
        let tally = slot(&mut self.present.0, subscription as u32);
        tally.results = tally.results.saturating_add(1);
    }

    pub(crate) fn clear(&mut self, subscription: usize) {
        if let Some(tally) = self.present.0.get_mut(subscription) {
            *tally = Tally::default();
        }
        if self.before.get(subscription) != Tally::default() {
            Arc::make_mut(&mut self.before).0[subscription] = Tally::default();
        }
    }

    #[inline]
    pub(crate) fn is_behind(&self, now: Time) -> bool {
        now.nanos() >= (self.minute + 1).saturating_mul(MINUTE)
    }

    /// Begins the minute of `now`.
    pub(crate) fn turn(&mut self, now: Time) {
        let (minute, ended) = (now.nanos() / MINUTE, std::mem::take(&mut self.present));
        self.before = Arc::new(match minute - self.minute {
            1 => ended,
            _ => Tallies::default(),
        });
        self.minute = minute;
    }

    /// The work and the results of the minute up to `now`. Those of the minute before count by the
    /// part of it that still lies within that.
    pub(crate) fn recent(&self, subscription: usize, now: Time) -> (u64, u64) {
        let passed = now.nanos().saturating_sub(self.minute * MINUTE);
        let millis_left = (MINUTE - passed.clamp(0, MINUTE)) as u64 / 1_000_000;
        let blend = |present: u32, before: u32| {
            u64::from(present) + (u64::from(before) * millis_left).div_ceil(60_000)
        };
        let (present, before) = (
            self.present.get(subscription),
            self.before.get(subscription),
        );
        let results = blend(present.results, before.results);
        (
            blend(present.work, before.work) + results * units::RESULT,
            results,
        )
    }
}

impl Tallies {
    fn get(&self, slot: usize) -> Tally {
        self.0.get(slot).copied().unwrap_or_default()
    }
}

/// Those that are not zero, each after the number of zeros before it.
impl Codec for Tallies {
    fn write(&self, out: &mut Writer) {
        let all = self.0.iter().enumerate();
        let used = all.filter(|(_, tally)| **tally != Tally::default());
        out.put(&used.clone().count());
        let mut next = 0;
        for (slot, tally) in used {
            out.put(&(slot - next, *tally));
            next = slot + 1;
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Tallies> {
        let mut all = Vec::new();
        for _ in 0..input.length()? {
            let (zeros, tally): (usize, Tally) = input.get()?;
            require(zeros < MOST_SLOTS - all.len(), "a number is too large")?;
            all.resize(all.len() + zeros, Tally::default());
            all.push(tally);
        }
        Ok(Tallies(all))
    }
}

impl Codec for Ledger {
    fn write(&self, out: &mut Writer) {
        out.put(&self.minute);
        out.put(&self.present);
        out.put(&*self.before);
    }

    fn read(input: &mut Reader<'_>) -> Read<Ledger> {
        let (minute, present, before) = input.get()?;
        require(
            (0..=i64::MAX / MINUTE).contains(&minute),
            "a number is too large",
        )?;
        Ok(Ledger {
            minute,
            present,
            before: Arc::new(before),
        })
    }
}
