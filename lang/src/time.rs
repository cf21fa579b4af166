//! Instants and durations, in nanoseconds.

use std::fmt;
use std::ops::{Add, Neg, Sub};
use std::str::FromStr;

use crate::{Invalid, Number, Value};

const SECOND: i64 = 1_000_000_000;
const DAY: i64 = 86_400 * SECOND;
const UNITS: [(&str, i64); 8] = [
    ("w", 7 * DAY),
    ("d", DAY),
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// An instant between the years 1678 and 2261. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

/// A signed length of time. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(i64);

impl Time {
    /// Before every event.
    #[doc(hidden)]
    pub const MIN: Time = Time(i64::MIN);
    /// After every event.
    #[doc(hidden)]
    pub const MAX: Time = Time(i64::MAX);

    /// The instant this long after the Unix epoch.
    pub const fn from_nanos(nanos: i64) -> Time {
        Time(nanos)
    }

    /// Nanoseconds since the Unix epoch.
    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// Reads RFC 3339 text, or an epoch in seconds, milliseconds, microseconds or nanoseconds.
    /// The unit is the largest that gives a date before the year 5138.
    pub fn from_value(value: &Value) -> Option<Time> {
        match value {
            Value::Text(text) => text.parse().ok().or_else(|| epoch(Number::parse(text)?)),
            Value::Number(number) => epoch(*number),
            _ => None,
        }
    }

    /// As [`Time::from_value`], for what an event's time field holds, and says why that will not do.
    #[doc(hidden)]
    pub fn from_field(field: impl fmt::Display, value: &Value) -> Result<Time, Invalid> {
        Time::from_value(value).ok_or_else(|| {
            Invalid::new(match value {
                Value::Null => format!("the time field `{field}` is missing"),
                _ => format!(
                    "the time field `{field}` holds {:.60}, which is neither RFC 3339 nor an epoch, \
                     or lies outside the years 1678 to 2261",
                    value.to_string()
                ),
            })
        })
    }

    pub(crate) fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_nanosecond(self.0.into()).expect("jiff's range is wider than ours")
    }
}

fn epoch(number: Number) -> Option<Time> {
    let digits = match number.to_f64().abs() {
        ..1e11 => 9,
        ..1e14 => 6,
        ..1e17 => 3,
        _ => 0,
    };
    let nanos = match number.whole() {
        Some(whole) => whole * 10_i128.pow(digits),
        // Through the decimal digits, so that 1700000000.1 is not a few nanoseconds off.
        None => scale(&number.to_f64().to_string(), 10_i128.pow(digits))?,
    };
    nanos.try_into().ok().map(Time)
}

/// A decimal number times `unit`, rounded towards zero.
fn scale(decimal: &str, unit: i128) -> Option<i128> {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    let fraction = fraction.get(..18).unwrap_or(fraction);
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    Some(digits.checked_mul(unit)? / 10_i128.pow(fraction.len() as u32))
}

impl Duration {
    /// No time at all.
    pub const ZERO: Duration = Duration(0);
    /// The smallest step of time.
    #[doc(hidden)]
    pub const NANOSECOND: Duration = Duration(1);
    /// Longer than any history.
    #[doc(hidden)]
    pub const FOREVER: Duration = Duration(i64::MAX);
    pub(crate) const WEEK: Duration = Duration(7 * DAY);

    /// A duration of this many nanoseconds.
    pub const fn from_nanos(nanos: i64) -> Duration {
        Duration(nanos)
    }

    /// The length in nanoseconds.
    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// The standard library's form; zero if this is negative.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_nanos(self.0.try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(duration.0))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        match duration {
            Duration::FOREVER => Time::MIN,
            _ => Time(self.0.saturating_sub(duration.0)),
        }
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Time) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

impl Add for Duration {
    type Output = Duration;

    fn add(self, other: Duration) -> Duration {
        if self.max(other) == Duration::FOREVER {
            return Duration::FOREVER;
        }
        Duration(self.0.saturating_add(other.0))
    }
}

impl Neg for Duration {
    type Output = Duration;

    fn neg(self) -> Duration {
        Duration(self.0.saturating_neg())
    }
}

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Time, Invalid> {
        let Ok(stamp) = text.parse::<jiff::Timestamp>() else {
            return Err(Invalid::new(format!(
                "{text:?} is not an RFC 3339 time, such as 2013-01-01T10:15:00Z"
            )));
        };
        let nanos = stamp.as_nanosecond().try_into();
        let outside = |_| Invalid::new(format!("{text} is outside the years 1678 to 2261"));
        nanos.map(Time).map_err(outside)
    }
}

impl FromStr for Duration {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Duration, Invalid> {
        let malformed = || {
            Invalid::new(format!(
                "{text:?} is not a duration, such as 500ms, 30s, 5m, 1h30m, 7d or 1w"
            ))
        };
        let is_digit = |c: char| c.is_ascii_digit() || c == '.' || c == '_';
        if text == "0" {
            return Ok(Duration::ZERO);
        }
        let (mut rest, mut total) = (text, 0_i128);
        loop {
            let (amount, after) = rest.split_at(rest.find(|c| !is_digit(c)).ok_or_else(malformed)?);
            let (unit, after) = after.split_at(after.find(is_digit).unwrap_or(after.len()));
            let found = UNITS.iter().find(|(name, _)| *name == unit);
            let nanos = found.and_then(|(_, size)| scale(&amount.replace('_', ""), (*size).into()));
            total = total.saturating_add(nanos.ok_or_else(malformed)?);
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        if total > i128::from(36_525 * DAY) {
            return Err(Invalid::new(format!("{text} is longer than 100 years")));
        }
        Ok(Duration(total as i64))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(out)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => return out.write_str("0s"),
            ..0 => out.write_str("-")?,
            _ => {}
        }
        let mut rest = self.0.unsigned_abs();
        // Not in weeks: `90d` is plainer than `12w6d`.
        for (unit, size) in UNITS.into_iter().filter(|(_, size)| *size <= DAY) {
            let count = rest / size.unsigned_abs();
            rest %= size.unsigned_abs();
            if count > 0 {
                write!(out, "{count}{unit}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epochs_unit_follows_from_its_size() {
        let spellings = [
            "1700000000.1",
            "1700000000100",
            "1700000000100000",
            "1700000000100000000",
            r#""1700000000100""#,
            r#""2023-11-14T23:13:20.1+01:00""#,
        ];
        for json in spellings {
            let time = Time::from_value(&Value::from_json(json.as_bytes()).unwrap());
            assert_eq!(
                time.unwrap().to_string(),
                "2023-11-14T22:13:20.1Z",
                "{json}"
            );
        }
        assert_eq!(Time::from_value(&1e300.into()), None);
    }

    #[test]
    fn durations_read_and_print() {
        for (text, printed) in [
            ("90m", "1h30m"),
            ("1.5s", "1s500ms"),
            ("90d", "90d"),
            ("2w", "14d"),
            ("0", "0s"),
        ] {
            assert_eq!(text.parse::<Duration>().unwrap().to_string(), printed);
        }
        for text in ["", "5", "m", "5x", "1h30", "-5s", "1..2s", "9999999w"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}
