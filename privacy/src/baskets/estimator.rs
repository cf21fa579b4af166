//! Undoes the randomisation, on average.
//!
//! A report scores `weights[j]` for an itemset if it shows `j` of its items. The weights are those
//! whose expected score is 1 if the basket held the whole itemset and 0 if it held any part, so
//! the mean score is an unbiased estimate of the support.

use serde::{Deserialize, Serialize};

use super::choose;
use super::operator::{Operator, hypergeometric};
use crate::Result;
use crate::error::ensure;

/// A recovered share, with its error bar.
///
/// The bar covers the noise of randomising these baskets. It does not cover what was cut from
/// long baskets, nor how these baskets differ from others.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The best guess. A support is unbiased, and so can fall below 0 or above 1.
    pub value: f64,
    /// The lower end of the bar.
    pub low: f64,
    /// The upper end of the bar.
    pub high: f64,
}

/// Estimates the support of itemsets of one size.
#[derive(Debug, Clone)]
pub(super) struct Estimator {
    weights: Vec<f64>,
    /// The variance of a score, for a basket that holds so many of the items.
    variances: Vec<f64>,
}

impl Estimator {
    /// Gives nothing if the operator's reports say nothing about itemsets of this size.
    pub(super) fn new(operator: &Operator, size: usize) -> Option<Self> {
        let overlaps = operator.overlaps();
        let chances: Vec<_> = (0..=size)
            .map(|had| shown_given(operator, &overlaps, size, had))
            .collect();
        let weights = solve_for_last(&chances)?;
        let variance = |had: usize| {
            let mean = f64::from(had == size);
            let terms = chances[had].iter().zip(&weights);
            terms
                .map(|(chance, weight)| chance * (weight - mean).powi(2))
                .sum()
        };
        let variances = (0..=size).map(variance).collect();
        Some(Self { weights, variances })
    }

    /// The variance of a score if each item is in a fifth of the baskets, independently.
    pub(super) fn typical_variance(&self) -> f64 {
        let size = self.weights.len() - 1;
        let share = |had: usize| {
            choose(size, had) * 0.2f64.powi(had as i32) * 0.8f64.powi((size - had) as i32)
        };
        self.variances
            .iter()
            .enumerate()
            .map(|(had, variance)| share(had) * variance)
            .sum()
    }

    /// `showing[j]` reports show just `j` of the items. The bar is `z` standard errors each way.
    pub(super) fn estimate(&self, showing: &[f64], z: f64) -> Estimate {
        let reports: f64 = showing.iter().sum();
        let moment = |power| {
            let terms = showing.iter().zip(&self.weights);
            terms
                .map(|(count, weight)| count * weight.powi(power))
                .sum::<f64>()
                / reports
        };
        let value = moment(1);
        // A score's expectation is 0 or 1, and so its own square. The floor keeps a few reports
        // that happen to show nothing from passing for certainty.
        let floor = self.variances.iter().copied().fold(f64::INFINITY, f64::min);
        let reach = z * ((moment(2) - value).max(floor) / reports).sqrt();
        Estimate {
            value,
            low: value - reach,
            high: value + reach,
        }
    }
}

/// The chance that a report shows each number of an itemset's items, if the basket `had` so many.
fn shown_given(operator: &Operator, overlaps: &[f64], size: usize, had: usize) -> Vec<f64> {
    let mut chances = vec![0.0; size + 1];
    for (overlap, chance) in overlaps.iter().enumerate() {
        for kept in 0..=had {
            let keeps = hypergeometric(operator.held, overlap, had, kept);
            for added in 0..=size - had {
                let adds =
                    hypergeometric(operator.items, operator.shown - overlap, size - had, added);
                chances[kept + added] += chance * keeps * adds;
            }
        }
    }
    chances
}

/// The `x` for which `matrix · x` is `(0, …, 0, 1)`, by Gauss-Jordan elimination.
fn solve_for_last(matrix: &[Vec<f64>]) -> Option<Vec<f64>> {
    let n = matrix.len();
    let mut rows = matrix.to_vec();
    for (index, row) in rows.iter_mut().enumerate() {
        row.push(f64::from(index == n - 1));
    }
    for column in 0..n {
        let largest =
            (column..n).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()))?;
        rows.swap(column, largest);
        let scale = rows[column][column];
        if scale.abs() < 1e-13 {
            return None;
        }
        let pivot: Vec<f64> = rows[column].iter().map(|cell| cell / scale).collect();
        for row in &mut rows {
            let factor = row[column];
            row.iter_mut()
                .zip(&pivot)
                .for_each(|(cell, pivot)| *cell -= factor * pivot);
        }
        rows[column] = pivot;
    }
    Some(rows.iter().map(|row| row[n]).collect())
}

/// How many standard errors each way hold the truth with chance `level`, for a normal error.
pub(super) fn standard_errors(level: f64) -> Result<f64> {
    ensure!(
        level > 0.0 && level < 1.0,
        "the level of an error bar must be between 0 and 1, not {level}"
    );
    let (mut low, mut high) = (0.0, 10.0);
    for _ in 0..50 {
        let middle = (low + high) / 2.0;
        if libm::erfc(middle / std::f64::consts::SQRT_2) > 1.0 - level {
            low = middle;
        } else {
            high = middle;
        }
    }
    Ok(high)
}
