//! How far two windows may differ by chance.
//!
//! If nothing changes, every interleaving of the two windows' values is as likely as any other,
//! whatever their distribution. So the difference of their counts is a random walk that returns to
//! zero, and reflection gives the exact chance that one look finds a statistic of `k` or more. Ties
//! only lower it.
//!
//! Looks at a sliding window of size `m` overlap: a statistic stays above `k` for about `(m / k)²`
//! events at a time (Aldous's Poisson clumping heuristic), so `n` events are `n (k / m)²` looks.
//! Chances are added over looks, statistics and sizes, which errs towards fewer alarms.

use serde::{Deserialize, Serialize};

/// `alpha` is the chance of a false alarm in this many events.
const EVENTS: f64 = 10_000.0;

/// The least differences of counts that raise an alarm; over the size if none can.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Thresholds {
    pub(super) segment: i32,
    pub(super) interval: i32,
}

impl Thresholds {
    pub(super) fn new(size: usize, alpha: f64) -> Thresholds {
        let walk = Walk::new(size);
        let least = |chance: fn(&Walk, usize) -> f64| {
            let looks = |k: usize| 1.0 + EVENTS * (k as f64 / size as f64).powi(2);
            let is_rare = |&k: &usize| chance(&walk, k) * looks(k) <= alpha / 2.0;
            (1..=size).find(is_rare).unwrap_or(size + 1) as i32
        };
        Thresholds {
            segment: least(Walk::strays),
            interval: least(Walk::spans),
        }
    }
}

/// For each `d`, `C(2m, m + d) / C(2m, m)`.
struct Walk(Vec<f64>);

impl Walk {
    fn new(size: usize) -> Walk {
        let ratios = (0..=size).scan(1.0, |ratio, d| {
            let next = *ratio * (size - d) as f64 / (size + d + 1) as f64;
            Some(std::mem::replace(ratio, next))
        });
        Walk(ratios.take_while(|ratio| *ratio > 0.0).collect())
    }

    fn multiples(&self, k: usize) -> impl Iterator<Item = &f64> {
        self.0.iter().step_by(k).skip(1)
    }

    /// The chance that it gets `k` away from zero.
    fn strays(&self, k: usize) -> f64 {
        2.0 * self
            .multiples(k)
            .zip([1.0, -1.0].iter().cycle())
            .map(|(ratio, sign)| ratio * sign)
            .sum::<f64>()
    }

    /// The chance that its highest and lowest points are `k` apart.
    fn spans(&self, k: usize) -> f64 {
        let term = |k: usize| k as f64 * self.multiples(k).sum::<f64>();
        2.0 * (term(k) - term(k + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chances_agree_with_counting_every_interleaving() {
        let size = 7;
        let extremes = |steps: u32| {
            let (mut sum, mut low, mut high) = (0_i32, 0, 0);
            for at in 0..2 * size {
                sum += if steps >> at & 1 == 1 { 1 } else { -1 };
                (low, high) = (sum.min(low), sum.max(high));
            }
            (high.max(-low) as usize, (high - low) as usize)
        };
        let walks = (0..1_u32 << (2 * size)).filter(|steps| steps.count_ones() as usize == size);
        let walks: Vec<_> = walks.map(extremes).collect();
        let share = |count: usize| count as f64 / walks.len() as f64;
        for k in 1..=size {
            let strays = share(walks.iter().filter(|it| it.0 >= k).count());
            let spans = share(walks.iter().filter(|it| it.1 >= k).count());
            assert!((Walk::new(size).strays(k) - strays).abs() < 1e-12, "{k}");
            assert!((Walk::new(size).spans(k) - spans).abs() < 1e-12, "{k}");
        }
    }
}
