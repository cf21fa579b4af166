//! Numbers that compare by value, and stay exact over all of `i64` and `u64`.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

/// A finite number. `40`, `40.0` and `4e1` are equal, hash alike and print alike.
#[derive(Clone, Copy, Debug)]
pub struct Number(pub(super) Repr);

#[derive(Clone, Copy, Debug)]
pub(super) enum Repr {
    Int(i64),
    /// Above `i64::MAX`.
    Large(u64),
    Float(f64),
}

const WHOLE_RANGE: std::ops::Range<f64> = i64::MIN as f64..u64::MAX as f64;

impl Number {
    /// The number, unless it is infinite or NaN.
    #[inline]
    pub fn from_f64(float: f64) -> Option<Number> {
        float.is_finite().then_some(Number(Repr::Float(float)))
    }

    /// The number itself if 64 bits hold it, else the nearest float.
    #[doc(hidden)]
    pub fn from_i128(whole: i128) -> Number {
        match (i64::try_from(whole), u64::try_from(whole)) {
            (Ok(int), _) => Number(Repr::Int(int)),
            (_, Ok(large)) => Number(Repr::Large(large)),
            _ => Number(Repr::Float(whole as f64)),
        }
    }

    /// Reads a decimal number, more leniently than JSON: `+5`, `007` and `.5` will do.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Number> {
        match text.parse() {
            Ok(whole) => Some(Number::from_i128(whole)),
            Err(_) => Number::from_f64(text.parse().ok()?),
        }
    }

    /// The nearest float.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self.0 {
            Repr::Int(int) => int as f64,
            Repr::Large(large) => large as f64,
            Repr::Float(float) => float,
        }
    }

    /// The exact value, if it is whole and 64 bits hold it, however it was written.
    #[inline]
    pub fn whole(self) -> Option<i128> {
        match self.0 {
            Repr::Int(int) => Some(int.into()),
            Repr::Large(large) => Some(large.into()),
            Repr::Float(float) => {
                (WHOLE_RANGE.contains(&float) && float.fract() == 0.0).then_some(float as i128)
            }
        }
    }

    /// Whether it is held as a float, as `1.0` is and `1` is not.
    #[doc(hidden)]
    pub fn is_float(self) -> bool {
        matches!(self.0, Repr::Float(_))
    }

    /// The same number, as an integer if it is whole.
    pub(crate) fn tidy(self) -> Number {
        self.whole().map_or(self, Number::from_i128)
    }

    /// Applies `exact` to whole numbers, and `float` where that has no answer.
    pub(crate) fn combine(
        self,
        other: Number,
        exact: impl Fn(i128, i128) -> Option<i128>,
        float: impl Fn(f64, f64) -> f64,
    ) -> Option<Number> {
        let whole = self.whole().zip(other.whole());
        match whole.and_then(|(a, b)| exact(a, b)) {
            Some(result) => Some(Number::from_i128(result)),
            None => Number::from_f64(float(self.to_f64(), other.to_f64())),
        }
    }
}

impl From<i64> for Number {
    #[inline]
    fn from(int: i64) -> Number {
        Number(Repr::Int(int))
    }
}

impl From<u64> for Number {
    fn from(whole: u64) -> Number {
        Number::from_i128(whole.into())
    }
}

impl Ord for Number {
    #[inline]
    fn cmp(&self, other: &Number) -> Ordering {
        if let (Repr::Int(a), Repr::Int(b)) = (self.0, other.0) {
            return a.cmp(&b);
        }
        // Rounding keeps the order, so only a tie needs the exact values. A float that ties with
        // an integer is whole, and saturates here only when it ties with another float.
        let exact = |number: &Number| number.whole().unwrap_or(number.to_f64() as i128);
        match self.to_f64().partial_cmp(&other.to_f64()) {
            Some(Ordering::Equal) | None => exact(self).cmp(&exact(other)),
            Some(order) => order,
        }
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Number) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    #[inline]
    fn eq(&self, other: &Number) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl Hash for Number {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(match self.whole() {
            Some(whole) => whole as u64,
            None => self.to_f64().to_bits(),
        });
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.whole() {
            Some(whole) => whole.fmt(out),
            None => serde_json::Value::from(self.to_f64()).fmt(out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_and_floats_interleave_exactly() {
        let ascending = [
            "-1e300",
            "-9223372036854775808",
            "-9223372036854775807",
            "-0.5",
            "0",
            "9007199254740992.0",
            "9007199254740993",
            "18446744073709551615",
            "18446744073709551616.0",
            "1e300",
        ]
        .map(|text| Number::parse(text).unwrap());
        for (i, a) in ascending.iter().enumerate() {
            for (j, b) in ascending.iter().enumerate() {
                assert_eq!(a.cmp(b), i.cmp(&j), "{a} against {b}");
            }
        }
    }
}
