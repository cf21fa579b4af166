//! Times a stream of events: one round to warm up, then the median of three.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

const ROUNDS: usize = 3;

/// Enough that neither the events nor what they touch stay in a cache.
pub(crate) const DISTINCT_EVENTS: u64 = 200_000;

#[derive(Clone, Copy, clap::Args, Serialize, Deserialize)]
pub(crate) struct Rounds {
    /// The length of each timed round; raise it to profile
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 400, value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) round: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Rate {
    pub(crate) events_per_second: f64,
    pub(crate) results_per_event: f64,
}

impl Rounds {
    /// For events that may come again. `handle` returns how many results an event gave.
    pub(crate) fn cycling<E>(self, events: &[E], handle: impl FnMut(&E) -> usize) -> Rate {
        self.measure(events.iter().cycle(), usize::MAX, handle)
    }

    /// For events with times, which cannot: a round also ends when it has had its share of them.
    pub(crate) fn once<E>(self, events: &[E], handle: impl FnMut(&E) -> usize) -> Rate {
        self.measure(events.iter(), events.len() / (ROUNDS + 1), handle)
    }

    fn measure<E>(
        self,
        mut events: impl Iterator<Item = E>,
        share: usize,
        mut handle: impl FnMut(E) -> usize,
    ) -> Rate {
        let (mut rates, mut all_events, mut all_results) = (Vec::new(), 0, 0);
        for _ in 0..=ROUNDS {
            let (began, mut done) = (Instant::now(), 0);
            while done < share && began.elapsed() < Duration::from_millis(self.round) {
                // Strides grow, so that a fast matcher does not pay for reading the clock.
                let stride = (1 + done / 16).min(share - done);
                all_results += events.by_ref().take(stride).map(&mut handle).sum::<usize>();
                done += stride;
            }
            rates.push(done as f64 / began.elapsed().as_secs_f64());
            all_events += done;
        }
        let timed = &mut rates[1..];
        timed.sort_by(f64::total_cmp);
        Rate {
            events_per_second: timed[ROUNDS / 2],
            results_per_event: all_results as f64 / all_events as f64,
        }
    }
}
