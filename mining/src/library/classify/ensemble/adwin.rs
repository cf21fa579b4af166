//! Notices that an error rate has risen.
//!
//! Paper: Bifet and Gavaldà, "Learning from Time-Changing Data with Adaptive Windowing" (2007).
//! Departure: the smallest bucket holds 32 outcomes, and cuts are tried only as one fills.
//! Cost: logarithmic in the window's length for every 32 outcomes, in time and in state.

use serde::{Deserialize, Serialize};

/// The paper's δ, which bounds the chance of a false alarm.
const DOUBT: f64 = 0.002;
const BATCH: u64 = 32;
const BUCKETS_OF_A_SIZE: usize = 5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Bucket {
    outcomes: u64,
    errors: u64,
}

impl Bucket {
    fn plus(self, other: Bucket) -> Bucket {
        Bucket {
            outcomes: self.outcomes + other.outcomes,
            errors: self.errors + other.errors,
        }
    }

    fn minus(self, other: Bucket) -> Bucket {
        Bucket {
            outcomes: self.outcomes - other.outcomes,
            errors: self.errors - other.errors,
        }
    }

    fn rate(self) -> f64 {
        self.errors as f64 / self.outcomes as f64
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Adwin {
    /// Oldest and largest first.
    buckets: Vec<Bucket>,
    all: Bucket,
    filling: Bucket,
}

impl Adwin {
    /// Takes one outcome, and says whether errors have become more frequent.
    #[inline]
    pub(super) fn add(&mut self, wrong: bool) -> bool {
        self.filling = self.filling.plus(Bucket {
            outcomes: 1,
            errors: wrong.into(),
        });
        self.filling.outcomes == BATCH && self.close_batch()
    }

    fn close_batch(&mut self) -> bool {
        self.all = self.all.plus(self.filling);
        self.buckets.push(std::mem::take(&mut self.filling));
        let mut newest = self.buckets.len() - 1;
        while let Some(oldest) = newest.checked_sub(BUCKETS_OF_A_SIZE)
            && self.buckets[oldest].outcomes == self.buckets[newest].outcomes
        {
            let second = self.buckets.remove(oldest + 1);
            self.buckets[oldest] = self.buckets[oldest].plus(second);
            newest = oldest;
        }

        let variance = self.all.rate() * (1.0 - self.all.rate());
        let surprise = (2.0 * (self.all.outcomes as f64).ln() / DOUBT).ln();
        let mut old = Bucket::default();
        for cut in 1..self.buckets.len() {
            old = old.plus(self.buckets[cut - 1]);
            let new = self.all.minus(old);
            let spread = surprise * (1.0 / old.outcomes as f64 + 1.0 / new.outcomes as f64);
            let rise = new.rate() - old.rate();
            if rise.abs() > (2.0 * variance * spread).sqrt() + 2.0 / 3.0 * spread {
                self.buckets.drain(..cut);
                self.all = new;
                return rise > 0.0;
            }
        }
        false
    }
}
