//! One aggregate over the weighted values of one key. Values leave in the order in which they came.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use harken_lang::ir::{Aggregate, Fold};
use harken_lang::{ExactSum, Number, Value};

use super::estimate::{Moments, Range};

/// How a window's sample relates to all of its events.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// What all weights must be multiplied by, for the events that were missed.
    pub stretch: f64,
    /// The part of the events that were taken.
    pub share: f64,
    /// Whether the window reaches into a gap of unknown size.
    pub is_open: bool,
}

pub(super) struct Sorted(Value);

impl Ord for Sorted {
    fn cmp(&self, other: &Sorted) -> Ordering {
        self.0.order(&other.0)
    }
}

impl PartialOrd for Sorted {
    fn partial_cmp(&self, other: &Sorted) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Sorted {
    fn eq(&self, other: &Sorted) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Sorted {}

#[derive(Default)]
pub(super) struct Numbers {
    seen: usize,
    negatives: usize,
    /// How many have a weight other than 1.
    weighted: usize,
    exact: ExactSum,
    moments: Moments,
    /// Taken off each value, so that large ones with a small spread keep their digits.
    origin: f64,
}

pub(super) enum Tally {
    Numbers(Box<Numbers>),
    /// How often each value has come, and with what weight in all.
    Sorted(BTreeMap<Sorted, (usize, f64)>),
    Listed(VecDeque<Value>),
}

/// Visits the values that `aggregate` takes from what an event gives it.
fn each_value(aggregate: &Aggregate, given: &Value, mut visit: impl FnMut(&Value)) {
    match aggregate.fold {
        Fold::Min | Fold::Max => given.for_each(|it| {
            if matches!(it, Value::Number(_) | Value::Text(_)) {
                visit(it);
            }
        }),
        fold if fold.looks_into_lists() => given.for_each(|it| {
            if it.as_number().is_some() {
                visit(it);
            }
        }),
        _ if given.is_null() => {}
        _ => visit(given),
    }
}

impl Tally {
    pub(super) fn new(aggregate: &Aggregate) -> Tally {
        match aggregate.fold {
            Fold::Count if aggregate.distinct => Tally::Sorted(BTreeMap::new()),
            Fold::Count | Fold::Sum | Fold::Avg | Fold::Stddev => Tally::Numbers(Box::default()),
            Fold::Min | Fold::Max | Fold::Percentile(_) => Tally::Sorted(BTreeMap::new()),
            _ => Tally::Listed(VecDeque::new()),
        }
    }

    /// How many values it keeps.
    pub(super) fn len(&self) -> usize {
        match self {
            Tally::Numbers(_) => 0,
            Tally::Sorted(values) => values.len(),
            Tally::Listed(values) => values.len(),
        }
    }

    /// Adds what an event gives, or with `sign` -1 takes it out.
    pub(super) fn add(&mut self, aggregate: &Aggregate, given: &Value, weight: f64, sign: i8) {
        each_value(aggregate, given, |value| match self {
            Tally::Numbers(numbers) => numbers.add(aggregate.fold, value, weight, sign),
            Tally::Sorted(values) => {
                let entry = values.entry(Sorted(value.clone())).or_default();
                *entry = (
                    entry.0.wrapping_add_signed(sign.into()),
                    entry.1 + weight * f64::from(sign),
                );
                if entry.0 == 0 {
                    values.remove(&Sorted(value.clone()));
                }
            }
            Tally::Listed(values) if sign > 0 => values.push_back(value.clone()),
            Tally::Listed(values) => drop(values.pop_front()),
        });
    }

    /// Drops the values that can matter only if others leave.
    pub(super) fn prune(&mut self, aggregate: &Aggregate) {
        match (self, aggregate.fold) {
            (Tally::Sorted(values), Fold::Min | Fold::Max) if values.len() > 1 => {
                let best = extreme(values, aggregate.fold);
                values.retain(|it, _| it.0 == best);
            }
            (Tally::Listed(values), Fold::First) => values.truncate(1),
            (Tally::Listed(values), Fold::Last) => {
                drop(values.drain(..values.len().saturating_sub(1)))
            }
            _ => {}
        }
    }

    /// Its value, and bounds if that is an estimate. `certain` is what was given by the event that
    /// the report is about, which was added with a weight of 1.
    pub(super) fn value(
        &self,
        aggregate: &Aggregate,
        scale: Scale,
        certain: &Value,
    ) -> (Value, Option<Range>) {
        let number = |value: &Value| value.as_number().map(Number::to_f64);
        let (value, range) = match (self, aggregate.fold) {
            (Tally::Numbers(numbers), _) => numbers.value(aggregate, scale, certain),
            (Tally::Sorted(values), Fold::Count) => {
                (values.len().into(), (Some(values.len() as f64), None))
            }
            (Tally::Sorted(values), Fold::Percentile(share)) => {
                (percentile(values, share.to_f64()).into(), (None, None))
            }
            (Tally::Sorted(values), fold) => {
                let best = extreme(values, fold);
                let range = if fold == Fold::Min {
                    (None, number(&best))
                } else {
                    (number(&best), None)
                };
                (best, range)
            }
            (Tally::Listed(values), Fold::First) => (values.front().cloned().into(), (None, None)),
            (Tally::Listed(values), Fold::Last) => (values.back().cloned().into(), (None, None)),
            (Tally::Listed(values), _) => {
                let mut met = foldhash::HashSet::default();
                let kept = values
                    .iter()
                    .filter(|it| !aggregate.distinct || met.insert(*it));
                (kept.cloned().collect(), (None, None))
            }
        };
        let finite = |bound: Option<f64>| bound.filter(|it| it.is_finite());
        (
            value,
            (scale.share < 1.0 || scale.is_open).then(|| (finite(range.0), finite(range.1))),
        )
    }
}

impl Numbers {
    fn measure(&self, fold: Fold, value: &Value) -> f64 {
        value
            .as_number()
            .filter(|_| fold != Fold::Count)
            .map_or(0.0, |it| it.to_f64() - self.origin)
    }

    fn add(&mut self, fold: Fold, value: &Value, weight: f64, sign: i8) {
        if let Some(number) = value.as_number().filter(|_| fold != Fold::Count) {
            if self.seen == 0 && fold != Fold::Sum {
                self.origin = number.to_f64();
            }
            self.exact.add(number, sign);
        }
        let y = self.measure(fold, value);
        self.moments.add(y, weight, sign);
        for (count, counts) in [
            (&mut self.seen, true),
            (&mut self.negatives, y < 0.0),
            (&mut self.weighted, weight != 1.0),
        ] {
            *count = count.wrapping_add_signed(isize::from(sign) * isize::from(counts));
        }
    }

    fn value(&self, aggregate: &Aggregate, scale: Scale, certain: &Value) -> (Value, Range) {
        let mut sure = Vec::new();
        each_value(aggregate, certain, |it| {
            sure.push(self.measure(aggregate.fold, it))
        });
        let sums = self.moments.sums(scale.stretch, &sure);
        let is_plain = self.weighted == 0 && scale.stretch == 1.0;
        let (value, range): (Value, Range) = match aggregate.fold {
            Fold::Count => (
                (sums.weighted[0].round() as i64).into(),
                sums.count_range(self.seen, 1.0 / scale.share),
            ),
            Fold::Sum if is_plain => (self.exact.total().into(), (None, None)),
            Fold::Sum => (sums.weighted[1].into(), sums.sum_range(self.negatives > 0)),
            _ if self.seen == 0 => (Value::Null, (None, None)),
            Fold::Avg if is_plain => (
                self.exact
                    .total()
                    .map(|it| it.to_f64() / self.seen as f64)
                    .into(),
                (None, None),
            ),
            Fold::Avg => {
                let (mean, error) = (self.origin + sums.mean(), sums.mean_error(self.seen));
                (
                    mean.into(),
                    (error.map(|it| mean - it), error.map(|it| mean + it)),
                )
            }
            _ => (
                (self.seen > 1).then(|| sums.deviation()).into(),
                (None, None),
            ),
        };
        match (scale.is_open, aggregate.fold) {
            (false, _) => (value, range),
            (true, Fold::Count) => (value, (range.0, None)),
            (true, _) => (value, (None, None)),
        }
    }
}

/// Numbers come before texts, which count only if there is no number.
fn extreme(values: &BTreeMap<Sorted, (usize, f64)>, fold: Fold) -> Value {
    let best = match fold {
        Fold::Min => values.first_key_value(),
        _ => values
            .range(..Sorted("".into()))
            .next_back()
            .or(values.last_key_value()),
    };
    best.map(|(it, _)| it.0.clone()).into()
}

fn percentile(values: &BTreeMap<Sorted, (usize, f64)>, share: f64) -> Option<Value> {
    let (count, weight) = values
        .values()
        .fold((0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    let at = |rank: f64| {
        let mut passed = 0.0;
        let found = values.iter().find(|(_, it)| {
            passed += it.1;
            passed > (rank + 0.5) * weight / count as f64
        });
        found.or(values.last_key_value())?.0.0.as_number()
    };
    let place = share * (count as f64 - 1.0);
    let (below, above) = (at(place.floor())?, at(place.ceil())?);
    Some(match below == above {
        true => below.into(),
        false => (below.to_f64() + (above.to_f64() - below.to_f64()) * place.fract()).into(),
    })
}
