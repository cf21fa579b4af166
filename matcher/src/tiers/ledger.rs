//! Each subscription's work and results, in this minute of the log's time and in the one before.
//!
//! Cost: 18 bytes for each, and one increment for each result.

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
struct Tallies {
    all: Vec<Tally>,
    /// Results that are not in `all` yet. A million of these bytes stay in a processor's cache.
    uncarried: Vec<u8>,
}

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
            let tally = slot(&mut self.present.all, subscription as u32);
            tally.work = tally.work.saturating_add(work.min(u32::MAX.into()) as u32);
        }
    }

    #[inline]
    pub(crate) fn count_result(&mut self, subscription: usize) {
        match self.present.uncarried.get_mut(subscription) {
            Some(count) if *count < u8::MAX => *count += 1,
            _ => self.present.carry_and_count(subscription),
        }
    }

    pub(crate) fn clear(&mut self, subscription: usize) {
        self.present.clear(subscription);
        if self.before.get(subscription) != Tally::default() {
            Arc::make_mut(&mut self.before).clear(subscription);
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
        let mut tally = self.all.get(slot).copied().unwrap_or_default();
        let uncarried = self.uncarried.get(slot).copied().unwrap_or(0);
        tally.results = tally.results.saturating_add(uncarried.into());
        tally
    }

    #[cold]
    fn carry_and_count(&mut self, at: usize) {
        let tally = self.get(at);
        if tally != Tally::default() {
            *slot(&mut self.all, at as u32) = tally;
        }
        *slot(&mut self.uncarried, at as u32) = 1;
    }

    fn clear(&mut self, slot: usize) {
        self.all.get_mut(slot).map(std::mem::take);
        self.uncarried.get_mut(slot).map(std::mem::take);
    }
}

/// Those that are not zero, each after the number of zeros before it.
impl Codec for Tallies {
    fn write(&self, out: &mut Writer) {
        let slots = 0..self.all.len().max(self.uncarried.len());
        let all = slots.map(|slot| (slot, self.get(slot)));
        let used = all.filter(|(_, tally)| *tally != Tally::default());
        out.put(&used.clone().count());
        let mut next = 0;
        for (slot, tally) in used {
            out.put(&(slot - next, tally));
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
        Ok(Tallies {
            all,
            uncarried: Vec::new(),
        })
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
