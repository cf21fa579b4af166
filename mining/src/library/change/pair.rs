//! A reference window and a sliding window of one size, and how far apart they are.

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::threshold::Thresholds;
use crate::library::object;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Pair {
    /// Sorted.
    reference: Vec<f64>,
    /// The sliding window's count less the reference's, in each *slot*: the gap below the first
    /// reference value, that value, the next gap, and so on. Equal values use the first's slot.
    excess: Vec<i32>,
    thresholds: Thresholds,
    /// A slide moves either statistic by one at most, so this many cannot bring an alarm.
    safe: i32,
}

pub(super) struct Change {
    pub(super) statistic: f64,
    pub(super) range: [f64; 2],
    pub(super) before: f64,
    pub(super) after: f64,
}

impl Pair {
    /// The first half of `values` is the reference.
    pub(super) fn new(values: &[f64], thresholds: Thresholds) -> Pair {
        let (reference, sliding) = values.split_at(values.len() / 2);
        let excess = vec![0; values.len() + 1];
        let mut pair = Pair {
            reference: reference.to_vec(),
            excess,
            thresholds,
            safe: 0,
        };
        pair.reference.sort_unstable_by(f64::total_cmp);
        for (&old, &new) in reference.iter().zip(sliding) {
            pair.slide(old, new);
        }
        pair
    }

    pub(super) fn size(&self) -> usize {
        self.reference.len()
    }

    fn slot(&self, value: f64) -> usize {
        let below = self.reference.partition_point(|it| *it < value);
        2 * below + usize::from(self.reference.get(below) == Some(&value))
    }

    pub(super) fn slide(&mut self, old: f64, new: f64) {
        let (old, new) = (self.slot(old), self.slot(new));
        self.excess[old] -= 1;
        self.excess[new] += 1;
        self.safe -= 1;
    }

    /// The excess up to the end of each slot.
    fn running(&self) -> impl Iterator<Item = i32> {
        self.excess.iter().scan(0, |sum, excess| {
            *sum += excess;
            Some(*sum)
        })
    }

    /// The greatest difference of counts over initial segments, and over intervals.
    fn statistics(&self) -> (i32, i32) {
        let (low, high) = self
            .running()
            .fold((0, 0), |(low, high), sum| (sum.min(low), sum.max(high)));
        (high.max(-low), high - low)
    }

    pub(super) fn differs(&mut self) -> bool {
        if self.safe <= 0 {
            let (segment, interval) = self.statistics();
            self.safe =
                (self.thresholds.segment - segment).min(self.thresholds.interval - interval);
        }
        self.safe <= 0
    }

    /// The interval whose share changed most. `values` ends with the sliding window.
    pub(super) fn explain(&self, values: &[f64]) -> Change {
        let sums: Vec<i32> = [0].into_iter().chain(self.running()).collect();
        let places = || 0..sums.len();
        let low = places().min_by_key(|&at| sums[at]).unwrap_or(0);
        let high = places().min_by_key(|&at| -sums[at]).unwrap_or(0);
        let slots = low.min(high)..low.max(high);
        let mut range = [f64::INFINITY, f64::NEG_INFINITY];
        let [before, after] =
            [&self.reference[..], &values[values.len() - self.size()..]].map(|window| {
                let inside = window
                    .iter()
                    .filter(|&&value| slots.contains(&self.slot(value)));
                inside
                    .inspect(|&&value| range = [range[0].min(value), range[1].max(value)])
                    .count()
            });
        let share = |count: usize| count as f64 / self.size() as f64;
        Change {
            statistic: share(before.abs_diff(after)),
            range,
            before: share(before),
            after: share(after),
        }
    }

    pub(super) fn describe(&self) -> Value {
        let share = |count: i32| (f64::from(count) / self.size() as f64).into();
        let (segment, interval) = self.statistics();
        object([
            ("size", self.size().into()),
            ("segment", share(segment)),
            ("segment_threshold", share(self.thresholds.segment)),
            ("interval", share(interval)),
            ("interval_threshold", share(self.thresholds.interval)),
        ])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Tries every interval between two values.
    fn slowly(reference: &[f64], sliding: &[f64]) -> (i32, i32) {
        let count = |window: &[f64], low, high| {
            window
                .iter()
                .filter(|it| (low..=high).contains(*it))
                .count() as i32
        };
        let gap = |low, high| (count(reference, low, high) - count(sliding, low, high)).abs();
        let ends = || reference.iter().chain(sliding).copied();
        let widest = |low| ends().map(|high| gap(low, high)).max().unwrap();
        (widest(f64::MIN), ends().map(widest).max().unwrap())
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn alarms_and_explanations_agree_with_trying_every_interval(
            size in 2..10_usize,
            values in prop::collection::vec((0..12).prop_map(f64::from), 20..60),
            (segment, interval) in (2..9, 2..9),
        ) {
            let mut pair = Pair::new(&values[..2 * size], Thresholds { segment, interval });
            for end in 2 * size + 1..values.len() {
                pair.slide(values[end - size - 1], values[end - 1]);
                let (reference, sliding) = (&values[..size], &values[end - size..end]);
                let expected = slowly(reference, sliding);
                prop_assert_eq!(pair.statistics(), expected);
                prop_assert_eq!(pair.differs(), expected.0 >= segment || expected.1 >= interval);
                let Change { statistic, range: [low, high], before, after } = pair.explain(sliding);
                let share = |window: &[f64]| window.iter().filter(|it| (low..=high).contains(*it)).count() as f64 / size as f64;
                prop_assert_eq!((before, after), (share(reference), share(sliding)));
                prop_assert_eq!(statistic, f64::from(expected.1) / size as f64);
            }
        }
    }
}
