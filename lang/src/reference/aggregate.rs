//! Aggregates, computed from all their values at once.

use super::history::{History, Placed};
use super::script::Folding;
use crate::eval::Scope;
use crate::ir::{Aggregate, Fold};
use crate::{ExactSum, Number, Value};

/// What one member gives an aggregate; null if nothing.
pub(super) fn contribution(aggregate: &Aggregate, member: &mut Scope<'_, Placed>) -> Value {
    member
        .passes(&aggregate.filter)
        .then(|| member.get(&aggregate.argument))
        .into()
}

pub(super) fn fold(
    aggregate: &Aggregate,
    contributions: impl Iterator<Item = Value>,
    history: &History<'_>,
) -> Value {
    if let Some(mut folding) = Folding::new(aggregate) {
        let members = (0..).map(|at| [at, 0]).zip(contributions).collect();
        return history.unless_stopped(|| folding.value(members).ok());
    }
    let mut values = Vec::new();
    for value in contributions {
        if aggregate.fold.looks_into_lists() {
            value.for_each(|element| values.push(element.clone()));
        } else if !(aggregate.distinct && values.contains(&value)) {
            values.push(value);
        }
    }
    values.retain(|value| !value.is_null());
    let mut numbers: Vec<Number> = values.iter().filter_map(Value::as_number).collect();
    numbers.sort();
    let texts = values.iter().filter_map(Value::as_str);
    let count = numbers.len() as f64;
    match aggregate.fold {
        Fold::Declared { .. } => unreachable!("it has its declaration"),
        Fold::Count => values.len().into(),
        Fold::First => values.first().cloned().into(),
        Fold::Last => values.last().cloned().into(),
        Fold::Collect => values.into_iter().collect(),
        Fold::Min => numbers
            .first()
            .map_or_else(|| texts.min().into(), |&it| it.into()),
        Fold::Max => numbers
            .last()
            .map_or_else(|| texts.max().into(), |&it| it.into()),
        Fold::Sum => sum(numbers).into(),
        _ if numbers.is_empty() => Value::Null,
        Fold::Avg => sum(numbers).map(|sum| sum.to_f64() / count).into(),
        Fold::Stddev => {
            // Measured from the least, so that large values with a small spread keep their digits.
            let above = |it: &Number| {
                it.combine(numbers[0], i128::checked_sub, |a, b| a - b)
                    .map_or(f64::NAN, Number::to_f64)
            };
            let mean = numbers.iter().map(above).sum::<f64>() / count;
            let squares: f64 = numbers.iter().map(|it| (above(it) - mean).powi(2)).sum();
            (squares / (count - 1.0)).sqrt().into()
        }
        Fold::Percentile(share) => {
            let place = share.to_f64() * (count - 1.0);
            let (below, above) = (numbers[place as usize], numbers[place.ceil() as usize]);
            match below == above {
                true => below.into(),
                false => {
                    (below.to_f64() + (above.to_f64() - below.to_f64()) * place.fract()).into()
                }
            }
        }
    }
}

fn sum(numbers: Vec<Number>) -> Option<Number> {
    let mut sum = ExactSum::default();
    numbers.into_iter().for_each(|number| sum.add(number, 1));
    sum.total()
}
