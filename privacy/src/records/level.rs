//! The ways in which one value is made less exact.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::Value;

use crate::error::ensure;
use crate::{Result, row};

/// How much of a value is kept.
///
/// A value that a level cannot take, such as text that is to be rounded, becomes null. It never
/// passes unchanged.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Level {
    /// The value itself.
    Exact,
    /// The nearest multiple of this step.
    Round(f64),
    /// The interval of this width that holds the number, as `"30..40"`. Its end is not in it.
    Bands(f64),
    /// The interval between these rising bounds, as `"..18"`, `"18..65"` or `"65.."`.
    Intervals(Vec<f64>),
    /// An RFC 3339 time, in UTC, rounded down to a multiple of this span since 1970.
    Time(Duration),
    /// The month of a date, or of a time in UTC, as `"2024-05"`.
    Month,
    /// The year of a date, or of a time in UTC, as `"2024"`.
    Year,
    /// So many leading characters, and a `*`.
    Prefix(usize),
    /// The label that the map gives for the value.
    Taxonomy(BTreeMap<String, String>),
    /// A `"*"`, whatever the value and whether or not there is one.
    Suppress,
}

impl Level {
    /// One level for each generation of ancestors, from paths such as `["Lyon", "France", "EU"]`.
    /// A short path stays at its last label.
    pub fn taxonomy<P>(paths: impl IntoIterator<Item = P>) -> Result<Vec<Self>>
    where
        P: IntoIterator<Item: Into<String>>,
    {
        let mut ancestors = BTreeMap::<String, Vec<String>>::new();
        for path in paths {
            let mut path = path.into_iter().map(Into::into);
            let leaf = path.next().unwrap_or_default();
            let above: Vec<String> = path.collect();
            ensure!(!above.is_empty(), "`{leaf}` has no parent in the taxonomy");
            ensure!(
                ancestors.get(&leaf).is_none_or(|known| *known == above),
                "`{leaf}` has two places in the taxonomy"
            );
            ancestors.insert(leaf, above);
        }
        let depth = ancestors.values().map(Vec::len).max().unwrap_or(0);
        ensure!(depth > 0, "the taxonomy is empty");
        let level = |height: usize| {
            let labels = ancestors
                .iter()
                .map(|(leaf, above)| (leaf.clone(), above[height.min(above.len() - 1)].clone()));
            Self::Taxonomy(labels.collect())
        };
        Ok((0..depth).map(level).collect())
    }

    pub(super) fn check(&self, field: &str) -> Result<()> {
        match self {
            Self::Round(step) | Self::Bands(step) => {
                ensure!(
                    step.is_normal() && *step > 0.0,
                    "`{field}`: a step must be above 0, not {step}"
                );
            }
            Self::Intervals(bounds) => {
                ensure!(
                    !bounds.is_empty()
                        && bounds.iter().all(|bound| bound.is_finite())
                        && bounds.is_sorted_by(|a, b| a < b),
                    "`{field}`: intervals need one or more bounds, each above the last"
                );
            }
            Self::Time(span) => {
                ensure!(
                    !span.is_zero(),
                    "`{field}`: times cannot be rounded to a span of 0"
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn apply(&self, value: &Value) -> Value {
        self.try_apply(value).unwrap_or(Value::Null)
    }

    fn try_apply(&self, value: &Value) -> Option<Value> {
        Some(match self {
            Self::Exact => row::scalar(value),
            Self::Round(step) => row::number(multiple((value.as_f64()? / step).round(), *step)?),
            Self::Bands(width) => band(value.as_f64()?, *width)?.into(),
            Self::Intervals(bounds) => interval(value.as_f64()?, bounds).into(),
            Self::Time(span) => {
                let nanos = time(value)?.as_nanosecond();
                let start = nanos - nanos.rem_euclid(span.as_nanos().try_into().ok()?);
                (start >= Timestamp::MIN.as_nanosecond()).then_some(())?;
                Timestamp::from_nanosecond(start).ok()?.to_string().into()
            }
            Self::Month => time(value)?.strftime("%Y-%m").to_string().into(),
            Self::Year => time(value)?.strftime("%Y").to_string().into(),
            Self::Prefix(length) => {
                let text = row::text(value)?;
                text.chars()
                    .take(*length)
                    .chain(['*'])
                    .collect::<String>()
                    .into()
            }
            Self::Taxonomy(labels) => labels.get(&row::text(value)?)?.as_str().into(),
            Self::Suppress => "*".into(),
        })
    }
}

/// `count` steps, with no more decimals than the step has: 3 × 0.1 is 0.3.
fn multiple(count: f64, step: f64) -> Option<f64> {
    let decimals = step
        .to_string()
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len());
    let product: f64 = format!("{:.decimals$}", count * step).parse().ok()?;
    product.is_finite().then_some(product)
}

fn band(value: f64, width: f64) -> Option<String> {
    // The nearest edge is found first, since 0.3 / 0.1 falls just short of 3.
    let nearest = (value / width).round();
    let first = if value < multiple(nearest, width)? {
        nearest - 1.0
    } else {
        nearest
    };
    Some(interval(
        value,
        &[multiple(first, width)?, multiple(first + 1.0, width)?],
    ))
}

fn interval(value: f64, bounds: &[f64]) -> String {
    let (below, above) = bounds.split_at(bounds.partition_point(|bound| *bound <= value));
    let show = |bound: Option<&f64>| bound.map_or(String::new(), |it| row::number(*it).to_string());
    format!("{}..{}", show(below.last()), show(above.first()))
}

/// A date, or a time with no offset, is taken to be in UTC.
fn time(value: &Value) -> Option<Timestamp> {
    let text = value.as_str()?;
    text.parse()
        .ok()
        .or_else(|| Offset::UTC.to_timestamp(text.parse().ok()?).ok())
}
