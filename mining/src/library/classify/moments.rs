//! A mean and a variance from which values can be taken out again without a trace.
//!
//! Sums are kept exactly, as Shewchuk's expansions, so that an outlier which has left the window
//! leaves no rounding error behind.

use serde::{Deserialize, Serialize};

/// A sum of floats that do not overlap, smallest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Expansion(Vec<f64>);

fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

fn two_product(a: f64, b: f64) -> (f64, f64) {
    let product = a * b;
    (product, a.mul_add(b, -product))
}

impl Expansion {
    fn add(&mut self, mut carry: f64) {
        if carry == 0.0 {
            return;
        }
        self.0.retain_mut(|part| {
            (carry, *part) = two_sum(carry, *part);
            *part != 0.0
        });
        if carry != 0.0 {
            self.0.push(carry);
        }
    }

    fn add_product(&mut self, a: f64, b: f64) {
        let (high, low) = two_product(a, b);
        self.add(low);
        self.add(high);
    }

    /// The sum to twice a float's precision.
    fn rounded(&self) -> (f64, f64) {
        self.0.iter().fold((0.0, 0.0), |(high, low), &part| {
            let (high, error) = two_sum(high, part);
            (high, low + error)
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Moments {
    pub(super) count: i64,
    pub(super) mean: f64,
    /// Of the sample; zero for a single value.
    pub(super) variance: f64,
    sum: Expansion,
    squares: Expansion,
}

impl Moments {
    /// Adds `value` this many times, or takes it out if that is negative.
    pub(super) fn add(&mut self, value: f64, times: i64) {
        self.count += times;
        if self.count <= 0 {
            *self = Moments::default();
            return;
        }
        let (high, low) = two_product(value, value);
        self.sum.add_product(value, times as f64);
        self.squares.add_product(low, times as f64);
        self.squares.add_product(high, times as f64);

        let n = self.count as f64;
        let (sum, squares) = (self.sum.rounded(), self.squares.rounded());
        self.mean = (sum.0 + sum.1) / n;
        // n Σx² − (Σx)², whose leading digits cancel.
        let (left, right) = (two_product(n, squares.0), two_product(sum.0, sum.0));
        let rest = (left.1 - right.1) + (n * squares.1 - 2.0 * sum.0 * sum.1);
        self.variance = ((left.0 - right.0) + rest).max(0.0) / (n * (n - 1.0).max(1.0));
    }
}
