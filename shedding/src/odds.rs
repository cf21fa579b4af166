//! How likely an event is to find a partner, and which are likely enough: PROB, of Das, Gehrke and
//! Riedewald (SIGMOD 2003), with running frequencies in place of known ones.

use std::collections::VecDeque;

use fastrand::Rng;
use foldhash::HashMap;
use harken_lang::{Duration, Time};

use crate::glance::Key;

/// Counts are halved after this many events, and dropped below a half. They add up to less than
/// twice this, so there are never more than four times as many.
const HALF_LIFE: u32 = 8192;

/// How often each key has lately come in each role.
#[derive(Default)]
pub(crate) struct Frequencies {
    counts: HashMap<(usize, Key), f32>,
    since_halving: u32,
    /// The time that the counts cover, and decays as they do.
    nanos: f64,
    last: Option<Time>,
}

impl Frequencies {
    /// Says whether all counts have changed.
    pub(crate) fn note(&mut self, role: usize, key: Key, time: Time) -> bool {
        *self.counts.entry((role, key)).or_default() += 1.0;
        self.nanos += self
            .last
            .replace(time)
            .map_or(0.0, |last| (time - last).nanos() as f64);
        self.since_halving = (self.since_halving + 1) % HALF_LIFE;
        if self.since_halving == 0 {
            self.nanos /= 2.0;
            self.counts.retain(|_, count| {
                *count /= 2.0;
                *count >= 0.5
            });
        }
        self.since_halving == 0
    }

    /// One sighting is left out: an order's number, say, is no likelier for having come once.
    pub(crate) fn count(&self, role: usize, key: Key) -> f32 {
        self.counts
            .get(&(role, key))
            .map_or(0.0, |it| (it - 1.0).max(0.0))
    }

    /// How many events with `key` will come in `role` over the next `span`.
    pub(crate) fn expected(&self, role: usize, key: Key, span: Duration) -> f32 {
        self.count(role, key) * (span.nanos() as f64 / self.nanos.max(1.0)).min(1.0) as f32
    }

    pub(crate) fn len(&self) -> usize {
        self.counts.len()
    }
}

const RECENT: usize = 512;
const RECUT_AFTER: usize = 32;

/// A score's bits, which are in order since it is never negative, and then a hash of the key. So
/// among equals the same keys are chosen on both sides, and partners are kept together.
type Rank = (u32, u64);

/// Chooses the best of a stream of scores, judging by the recent ones.
pub(crate) struct Cutoff {
    salt: u64,
    recent: VecDeque<Rank>,
    since_cut: usize,
    /// The worst rank that is chosen, and the chance that it is.
    cut: (Rank, f64),
}

impl Cutoff {
    pub(crate) fn new(rng: &mut Rng) -> Cutoff {
        Cutoff {
            salt: rng.u64(..),
            recent: VecDeque::new(),
            since_cut: RECUT_AFTER,
            cut: ((0, 0), 1.0),
        }
    }

    /// Whether this is among the best `fraction`.
    pub(crate) fn chooses(&mut self, score: f32, key: Key, fraction: f64, rng: &mut Rng) -> bool {
        let rank = match key {
            Key::One(hash) => (score.to_bits(), hash ^ self.salt),
            Key::Any => (score.to_bits(), rng.u64(..)),
        };
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(rank);
        self.since_cut += 1;
        if fraction >= 1.0 || fraction <= 0.0 {
            return fraction >= 1.0;
        }
        if self.since_cut >= RECUT_AFTER {
            self.recut(fraction);
        }
        let (worst, chance) = self.cut;
        rank > worst || (rank == worst && rng.f64() < chance)
    }

    fn recut(&mut self, fraction: f64) {
        let mut ranks: Vec<_> = self.recent.iter().copied().collect();
        let room = fraction * ranks.len() as f64;
        let place = (room as usize).min(ranks.len() - 1);
        let worst = *ranks.select_nth_unstable_by(place, |a, b| b.cmp(a)).1;
        let better = ranks.iter().filter(|it| **it > worst).count();
        let equal = ranks.iter().filter(|it| **it == worst).count();
        self.cut = (worst, (room - better as f64) / equal as f64);
        self.since_cut = 0;
    }
}
