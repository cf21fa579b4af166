//! The clock that stamps the log, as far as its stamps tell.
//!
//! Invariant: it is never ahead of that clock, however this machine's own is set.

use std::time::{Duration, Instant};

use harken_lang::Time;

#[derive(Clone, Copy)]
pub(super) struct LogClock {
    /// The stamp that took least long to come, and when it came.
    stamp: Time,
    seen: Instant,
}

impl LogClock {
    /// From the stamp of a message that is in hand.
    pub(super) fn new(stamp: Time) -> Self {
        let seen = Instant::now();
        Self { stamp, seen }
    }

    pub(super) fn note(&mut self, stamp: Time) {
        if stamp > self.at(Instant::now()) {
            *self = Self::new(stamp);
        }
    }

    pub(super) fn at(self, moment: Instant) -> Time {
        let nanos = |span: Duration| i64::try_from(span.as_nanos()).unwrap_or(i64::MAX);
        let later = nanos(moment.saturating_duration_since(self.seen));
        let earlier = nanos(self.seen.saturating_duration_since(moment));
        self.stamp + harken_lang::Duration::from_nanos(later - earlier)
    }

    pub(super) fn age(self, stamp: Time) -> Duration {
        (self.at(Instant::now()) - stamp).to_std()
    }
}
