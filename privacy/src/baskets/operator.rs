//! The randomisation: a select-a-size operator over baskets of one size.
//!
//! A basket is cut, or padded with blanks, to `held` items, so all baskets are alike in size. Its
//! report is a set of `shown` items and blanks. A set that shares `threshold` or more with the
//! padded basket is γ times as likely as one that does not.
//!
//! Invariant: the operator is a mixture of a uniform draw, which gives every report the same
//! floor, and of boosts whose whole-number odds are rounded down. Rounding can therefore only
//! lower the amplification, and can make no report impossible.

use rand::Rng;
use rand::seq::SliceRandom;

use super::{Item, choose};

/// The denominator of the boosts.
const CERTAIN: u64 = 1 << 62;
/// Keeps the error of floating point, which is far smaller, on the safe side of γ.
const MARGIN: f64 = 1.0 - 1e-9;

#[derive(Debug, Clone)]
pub(super) struct Operator {
    /// The size of the catalogue. As there are `held` blanks, this many are outside any basket.
    pub(super) items: usize,
    pub(super) held: usize,
    pub(super) shown: usize,
    /// For each overlap, the odds of drawing a report with just that overlap.
    boosts: Vec<u64>,
}

impl Operator {
    pub(super) fn new(
        items: usize,
        held: usize,
        shown: usize,
        threshold: usize,
        gamma: f64,
    ) -> Self {
        let extra = |overlap| {
            let chance = hypergeometric(items + held, held, shown, overlap);
            if overlap >= threshold {
                (gamma - 1.0) * MARGIN * chance
            } else {
                0.0
            }
        };
        let extras: Vec<f64> = (0..=held.min(shown)).map(extra).collect();
        let total = 1.0 + extras.iter().sum::<f64>();
        let boosts = extras
            .iter()
            .map(|extra| (extra / total * CERTAIN as f64) as u64)
            .collect();
        Self {
            items,
            held,
            shown,
            boosts,
        }
    }

    /// The chance of each overlap between a padded basket and its report.
    pub(super) fn overlaps(&self) -> Vec<f64> {
        let uniform = (CERTAIN - self.boosts.iter().sum::<u64>()) as f64;
        let chance = |(overlap, &boost): (usize, &u64)| {
            let anyway = hypergeometric(self.items + self.held, self.held, self.shown, overlap);
            (uniform * anyway + boost as f64) / CERTAIN as f64
        };
        self.boosts.iter().enumerate().map(chance).collect()
    }

    /// Draws a report for `basket`, which has at most `held` distinct items and is left padded.
    /// The report is sorted, since the order of drawing would show what came from the basket.
    pub(super) fn draw(&self, basket: &mut Vec<Item>, report: &mut Vec<Item>, rng: &mut impl Rng) {
        let blanks = self.items as u32..(self.items + self.held) as u32;
        let everything = 0..blanks.end;
        basket.extend(
            blanks
                .take(self.held - basket.len())
                .map(|blank| blank as Item),
        );
        report.clear();
        let barred: &[Item] = match self.boosted_overlap(rng) {
            Some(overlap) => {
                report.extend_from_slice(basket.partial_shuffle(rng, overlap).0);
                basket
            }
            None => &[],
        };
        while report.len() < self.shown {
            let item = rng.gen_range(everything.clone()) as Item;
            if !barred.contains(&item) && !report.contains(&item) {
                report.push(item);
            }
        }
        report.sort_unstable();
    }

    fn boosted_overlap(&self, rng: &mut impl Rng) -> Option<usize> {
        let ticket = rng.next_u64() % CERTAIN;
        let mut reached = 0;
        self.boosts.iter().position(|boost| {
            reached += boost;
            ticket < reached
        })
    }
}

/// The chance of `hits` marked things among `drawn` of `all`, when `marked` are marked.
pub(super) fn hypergeometric(all: usize, marked: usize, drawn: usize, hits: usize) -> f64 {
    let Some(misses) = drawn.checked_sub(hits) else {
        return 0.0;
    };
    choose(marked, hits) * choose(all - marked, misses) / choose(all, drawn)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The largest ratio between two baskets' chances of one report, over all of both.
    fn amplification(operator: &Operator) -> f64 {
        let Operator {
            items, held, shown, ..
        } = *operator;
        let overlaps = operator.overlaps();
        let sets =
            |size| (0u32..1 << (items + held)).filter(move |set| set.count_ones() as usize == size);
        let chance = |basket: u32, report: u32| {
            let overlap = (basket & report).count_ones() as usize;
            overlaps[overlap] / (choose(held, overlap) * choose(items, shown - overlap))
        };
        for basket in sets(held) {
            let total: f64 = sets(shown).map(|report| chance(basket, report)).sum();
            assert!((total - 1.0).abs() < 1e-12, "{operator:?}");
        }
        let spread = |report| {
            let chances = || sets(held).map(|basket| chance(basket, report));
            chances().fold(0.0, f64::max) / chances().fold(1.0, f64::min)
        };
        sets(shown).map(spread).fold(0.0, f64::max)
    }

    #[test]
    fn every_small_operator_amplifies_by_gamma_and_no_more() {
        for (items, held) in [(1, 1), (3, 3), (5, 2), (6, 4), (7, 1)] {
            for shown in 1..=items {
                for threshold in 1..=held.min(shown) {
                    for gamma in [1.5, 19.0, 10_000.0] {
                        let operator = Operator::new(items, held, shown, threshold, gamma);
                        let found = amplification(&operator);
                        assert!(
                            found <= gamma && found > gamma * 0.999,
                            "{found} for {operator:?}"
                        );
                    }
                }
            }
        }
    }
}
