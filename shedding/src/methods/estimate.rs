//! Totals and means from a sample in which each event was taken with a known chance
//! (Horvitz and Thompson), and their 95% bounds.

use harken_lang::{ExactSum, Number};

const Z: f64 = 1.959_964;
/// Delays and amounts have long tails. An exponential one takes this many times as many values as a
/// normal one to show its variance equally well.
const TAIL: f64 = 4.0;

/// The least and the greatest that a value may be, as far as each is known.
pub(super) type Range = (Option<f64>, Option<f64>);

/// The sums of `w·yᵏ` and of `w²·yᵏ` for `k` up to 2, where `w` is a value's weight.
#[derive(Default)]
pub(super) struct Moments([ExactSum; 6]);

impl Moments {
    /// Adds a value, or with `sign` -1 takes it out with no drift.
    pub(super) fn add(&mut self, y: f64, w: f64, sign: i8) {
        let terms = [w, w * y, w * y * y, w * w, w * w * y, w * w * y * y];
        for (sum, term) in self.0.iter_mut().zip(terms) {
            // Clamped, so that a huge value comes out as it went in.
            if let Some(term) = Number::from_f64(term.clamp(-1e300, 1e300)) {
                sum.add(term, sign);
            }
        }
    }

    /// With all weights `stretch` times as great, but for the `certain` values: those are among the
    /// added ones with a weight of 1, and stand for themselves alone.
    pub(super) fn sums(&self, stretch: f64, certain: &[f64]) -> Sums {
        let sum = |at: usize, scale: f64| {
            let all = self.0[at].total().map_or(f64::NAN, Number::to_f64);
            let certain: f64 = certain.iter().map(|y| y.powi(at as i32 % 3)).sum();
            all + (all - certain) * (scale - 1.0)
        };
        let weighted = [0, 1, 2].map(|k| sum(k, stretch));
        Sums {
            weighted,
            variance: [0, 1, 2].map(|k| sum(3 + k, stretch * stretch) - weighted[k]),
        }
    }
}

pub(super) struct Sums {
    /// Of `w·yᵏ`, which estimates the sum of `yᵏ` over all events.
    pub weighted: [f64; 3],
    /// Of `w(w−1)·yᵏ`.
    variance: [f64; 3],
}

impl Sums {
    pub(super) fn mean(&self) -> f64 {
        self.weighted[1] / self.weighted[0]
    }

    pub(super) fn deviation(&self) -> f64 {
        let squares = self.weighted[2] - self.weighted[1] * self.mean();
        (squares.max(0.0) / (self.weighted[0] - 1.0)).sqrt()
    }

    /// Of the count, of which `seen` were. `weight` is what one more would have stood for.
    pub(super) fn count_range(&self, seen: usize, weight: f64) -> Range {
        let (estimate, seen) = (self.weighted[0], seen as f64);
        let (low, high) = match self.variance[0] > 1e-9 {
            true => gamma(estimate, self.variance[0], Z),
            false => (seen, seen + quantile(1.0, Z) * (weight - 1.0)),
        };
        (Some(low.floor().max(seen)), Some(high.ceil()))
    }

    /// Of the sum, if `y` is measured from zero.
    pub(super) fn sum_range(&self, has_negatives: bool) -> Range {
        let (estimate, variance) = (self.weighted[1], self.variance[2]);
        if variance <= 0.0 {
            return (None, None);
        }
        let (low, high) = match has_negatives {
            true => (
                estimate - Z * variance.sqrt(),
                estimate + Z * variance.sqrt(),
            ),
            // Unlike a count's, its variance rests on the sizes of the few terms that were seen.
            false => gamma(
                estimate,
                variance,
                student((estimate * estimate / variance).max(3.0)),
            ),
        };
        (Some(low), Some(high))
    }

    /// How far the mean of `seen` values may be off, by linearising the ratio.
    pub(super) fn mean_error(&self, seen: usize) -> Option<f64> {
        let mean = self.mean();
        let variance =
            self.variance[2] - 2.0 * mean * self.variance[1] + mean * mean * self.variance[0];
        // A few heavy values count for little more than themselves, however many light ones there are.
        let effective = (self.weighted[0].powi(2) / self.variance[0]).min(seen as f64);
        // Values that are all alike say nothing of how far others may lie.
        (effective >= 2.0 && variance > 0.0).then(|| {
            let error = (variance * effective / (effective - 1.0)).sqrt() / self.weighted[0];
            student((effective - 1.0) / TAIL) * error
        })
    }
}

/// Student's quantile for 95%, to within 3%.
fn student(freedom: f64) -> f64 {
    let freedom = freedom.max(1.0);
    Z + 2.37 / freedom + 2.8 / freedom.powi(2) + 5.6 / freedom.powi(4)
}

/// Bounds for a total of terms that are not negative. It is taken for a scaled Poisson count, since
/// with few terms normal bounds are too narrow above and too wide below.
fn gamma(estimate: f64, variance: f64, z: f64) -> (f64, f64) {
    let scale = variance / estimate;
    let count = estimate / scale;
    (
        scale * quantile(count, -z),
        scale * quantile(count + 1.0, z),
    )
}

/// Of the gamma distribution, at `z` standard deviations (Wilson and Hilferty).
fn quantile(shape: f64, z: f64) -> f64 {
    shape
        * (1.0 - 1.0 / (9.0 * shape) + z / (3.0 * shape.sqrt()))
            .max(0.0)
            .powi(3)
}
