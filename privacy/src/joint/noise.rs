//! Discrete Laplace noise, drawn exactly with whole numbers.
//!
//! Noise that is made with floating point leaves gaps in its low bits, through which the true
//! value shows. The method here is that of Canonne, Kamath and Steinke ("The discrete Gaussian for
//! differential privacy", 2020).

use rand::Rng;

use super::Epsilon;
use super::budget::MILLION;

/// Gives `x` with a chance proportional to `exp(-|x| · denominator / numerator)`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Laplace {
    numerator: u128,
    denominator: u128,
}

impl Laplace {
    /// Hides a change of up to `sensitivity`, which is from 1 to 2⁸⁰.
    pub(super) fn new(sensitivity: u128, epsilon: Epsilon) -> Self {
        Self {
            numerator: sensitivity * u128::from(MILLION),
            denominator: epsilon.millionths().into(),
        }
    }

    pub(super) fn variance(self) -> f64 {
        let rate = self.denominator as f64 / self.numerator as f64;
        2.0 * (-rate).exp() / (-rate).exp_m1().powi(2)
    }

    pub(super) fn draw(self, rng: &mut impl Rng) -> i128 {
        loop {
            let fraction = rng.gen_range(0..self.numerator);
            if !with_chance_exp_minus(fraction, self.numerator, rng) {
                continue;
            }
            let mut wholes = 0;
            while with_chance_exp_minus(1, 1, rng) {
                wholes += 1;
            }
            let size = ((fraction + wholes * self.numerator) / self.denominator) as i128;
            match rng.gen_ratio(1, 2) {
                // Zero has two signs, and would come up twice as often as it should.
                true if size == 0 => {}
                true => return -size,
                false => return size,
            }
        }
    }
}

/// True with chance `exp(-above / below)`, for a ratio of at most 1.
fn with_chance_exp_minus(above: u128, below: u128, rng: &mut impl Rng) -> bool {
    let mut term = 1;
    while rng.gen_range(0..below * term) < above {
        term += 1;
    }
    term % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::entropy::Entropy;

    #[test]
    fn each_value_comes_up_as_often_as_the_distribution_says() {
        const DRAWS: f64 = 200_000.0;
        let mut entropy = Entropy::new();
        for (sensitivity, epsilon) in [(1, 1.0), (3, 0.7), (2, 2.5)] {
            let noise = Laplace::new(sensitivity, Epsilon::new(epsilon).unwrap());
            let draws: Vec<_> = (0..DRAWS as usize)
                .map(|_| noise.draw(&mut entropy))
                .collect();
            let decay = (-epsilon / sensitivity as f64).exp();
            for value in -4..=4i32 {
                let expected = DRAWS * (1.0 - decay) / (1.0 + decay) * decay.powi(value.abs());
                let seen = draws.iter().filter(|&&draw| draw == value.into()).count() as f64;
                assert!(
                    (seen - expected).abs() < 6.5 * expected.sqrt(),
                    "{value}: {seen}, not {expected}"
                );
            }
            let variance = draws.iter().map(|draw| draw.pow(2) as f64).sum::<f64>() / DRAWS;
            assert!((variance / noise.variance() - 1.0).abs() < 0.04);
        }
    }
}
