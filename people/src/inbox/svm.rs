//! The ranking SVM of Joachims, "Optimizing search engines using clickthrough data", KDD 2002, drawn
//! towards a starting point instead of zero. It finds the `w` with the least
//!
//! ```text
//! ½ |w − start|² + Σ cost · max(0, 1 − w · (better − worse))
//! ```
//!
//! by coordinate descent on the dual. Cost: a bounded number of passes over the preferences.

use super::space::Vector;

const MOST_PASSES: usize = 50;
/// Training ends once no margin is further than this from where it belongs.
const TOLERANCE: f32 = 0.01;

pub(super) struct Preference {
    difference: Vector,
    squared_length: f32,
    cost: f32,
}

impl Preference {
    pub(super) fn new(better: &Vector, worse: &Vector, cost: f32) -> Self {
        let difference = better.minus(worse);
        Self {
            squared_length: difference.squared_length(),
            difference,
            cost,
        }
    }
}

pub(super) fn train(start: Vec<f32>, preferences: &[Preference]) -> Vec<f32> {
    let (mut weights, mut duals) = (start, vec![0.0_f32; preferences.len()]);
    for _ in 0..MOST_PASSES {
        let mut largest_move = 0.0_f32;
        for (preference, dual) in preferences.iter().zip(&mut duals) {
            // Nothing tells two equal items apart.
            if preference.squared_length < 1e-6 {
                continue;
            }
            let shortfall = 1.0 - preference.difference.dot(&weights);
            let next = (*dual + shortfall / preference.squared_length).clamp(0.0, preference.cost);
            let step = next - std::mem::replace(dual, next);
            for &(axis, value) in &preference.difference.0 {
                weights[axis] += step * value;
            }
            largest_move = largest_move.max(step.abs() * preference.squared_length);
        }
        if largest_move < TOLERANCE {
            break;
        }
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefer(better: usize, worse: usize, cost: f32) -> Preference {
        let unit = |axis| Vector(vec![(axis, 1.0)]);
        Preference::new(&unit(better), &unit(worse), cost)
    }

    #[track_caller]
    fn assert_near(weights: &[f32], expected: [f32; 3]) {
        let is_near = weights
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 0.02);
        assert!(is_near, "{weights:?}");
    }

    #[test]
    fn it_finds_the_optimum_that_can_be_worked_out_by_hand() {
        let chain = |cost| [prefer(0, 1, cost), prefer(1, 2, cost)];
        assert_near(&train(vec![0.0; 3], &chain(9.0)), [1.0, 0.0, -1.0]);
        assert_near(&train(vec![0.0; 3], &chain(0.25)), [0.25, 0.0, -0.25]);
        assert_near(&train(vec![5.0, 3.0, 0.0], &chain(9.0)), [5.0, 3.0, 0.0]);
        let opposed = [prefer(0, 1, 1.0), prefer(1, 0, 1.0), prefer(2, 2, 1.0)];
        assert_near(&train(vec![0.0; 3], &opposed), [0.0; 3]);
    }
}
