//! Sums without rounding error, after Shewchuk, "Adaptive Precision Floating-Point Arithmetic".
//!
//! Invariant: the parts never overlap, ascend in size, and add up to the exact sum. So taking a
//! term out restores the sum before it, and the order of terms does not matter.

use smallvec::SmallVec;

use super::Number;

/// Terms this large are kept apart and scaled down, so that no partial sum overflows.
const HUGE: f64 = 1e270;
const SCALE: f64 = (1u128 << 100) as f64;

/// An exact running sum.
#[derive(Clone, Debug, Default)]
pub struct ExactSum {
    whole: i128,
    parts: Parts,
    huge: Parts,
}

type Parts = SmallVec<[f64; 2]>;

impl ExactSum {
    /// Adds a term, or with `sign` -1 takes one out.
    pub fn add(&mut self, term: Number, sign: i8) {
        match (term.whole(), term.to_f64() * f64::from(sign)) {
            (Some(whole), _) => self.whole += whole * i128::from(sign),
            (None, float) if float.abs() < HUGE => grow(&mut self.parts, float),
            (None, float) => grow(&mut self.huge, float / SCALE),
        }
    }

    /// Adds all of `other`, or with `sign` -1 takes it out.
    pub fn merge(&mut self, other: &ExactSum, sign: i8) {
        self.whole += other.whole * i128::from(sign);
        other
            .parts
            .iter()
            .for_each(|part| grow(&mut self.parts, part * f64::from(sign)));
        other
            .huge
            .iter()
            .for_each(|part| grow(&mut self.huge, part * f64::from(sign)));
    }

    /// Adds `a` times `b`, or with `sign` -1 takes that out. Both must be below 1e130.
    pub fn add_product(&mut self, a: &ExactSum, b: &ExactSum, sign: i8) {
        let (left, right) = (a.floats(), b.floats());
        for (x, y) in left
            .iter()
            .flat_map(|x| right.iter().map(move |y| (x * f64::from(sign), *y)))
        {
            let rounded = x * y;
            grow(&mut self.parts, rounded);
            grow(&mut self.parts, x.mul_add(y, -rounded));
        }
    }

    /// The sum, rounded once; nothing if no float holds it.
    pub fn total(&self) -> Option<Number> {
        match (self.parts.is_empty(), self.huge.is_empty()) {
            (true, true) => Some(Number::from_i128(self.whole)),
            (_, true) => Number::from_f64(round(&self.floats())),
            (_, false) => Number::from_f64(round(&self.huge) * SCALE + round(&self.floats())),
        }
    }

    /// Its whole part, its other parts, and its huge ones scaled down.
    pub fn terms(&self) -> (i128, &[f64], &[f64]) {
        (self.whole, &self.parts, &self.huge)
    }

    /// The sum whose [`ExactSum::terms`] these are.
    pub fn from_terms(whole: i128, parts: &[f64], huge: &[f64]) -> ExactSum {
        let (parts, huge) = (parts.into(), huge.into());
        ExactSum { whole, parts, huge }
    }

    /// All but the huge terms, as parts.
    fn floats(&self) -> Parts {
        let (mut parts, mut rest) = (self.parts.clone(), self.whole);
        while rest != 0 {
            let part = rest as f64;
            grow(&mut parts, part);
            rest -= part as i128;
        }
        parts
    }
}

impl From<Number> for ExactSum {
    fn from(term: Number) -> ExactSum {
        let mut sum = ExactSum::default();
        sum.add(term, 1);
        sum
    }
}

fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

fn grow(parts: &mut Parts, mut carry: f64) {
    parts.retain(|part| {
        (carry, *part) = two_sum(carry, *part);
        *part != 0.0
    });
    if carry != 0.0 {
        parts.push(carry);
    }
}

/// The float nearest to the sum of the parts, ties to even.
fn round(parts: &[f64]) -> f64 {
    let mut sum = 0.0;
    for (index, &part) in parts.iter().enumerate().rev() {
        let lost;
        (sum, lost) = two_sum(sum, part);
        if lost != 0.0 {
            // What looked like a tie is none if the smaller parts lean the same way.
            let leans = index > 0 && (parts[index - 1] < 0.0) == (lost < 0.0);
            let further = sum + 2.0 * lost;
            let was_tie = further - sum == 2.0 * lost;
            return if leans && was_tie { further } else { sum };
        }
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(added: &[f64], removed: &[f64]) -> Option<f64> {
        let mut sum = ExactSum::default();
        for (terms, sign) in [(added, 1), (removed, -1)] {
            for &term in terms {
                sum.add(Number::from_f64(term).unwrap(), sign);
            }
        }
        sum.total().map(Number::to_f64)
    }

    #[test]
    fn nothing_is_lost_to_rounding_or_overflow() {
        assert_eq!(sum(&[0.1; 10], &[]), Some(1.0));
        assert_eq!(sum(&[1e20, 0.25, 3.0], &[1e20]), Some(3.25));
        assert_eq!(sum(&[1e-16, 1.0, 1e16], &[]), Some(10000000000000002.0));
        assert_eq!(sum(&[f64::MAX, f64::MAX], &[]), None);
        assert_eq!(sum(&[f64::MAX, f64::MAX, 0.5], &[f64::MAX; 2]), Some(0.5));
    }
}
