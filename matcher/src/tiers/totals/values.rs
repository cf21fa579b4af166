//! Aggregates that keep values: the extremes, the ends, all of them, or the distinct ones.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use harken_lang::Value;
use harken_lang::ir::Fold;

use super::{Mark, pop_before};
use crate::checkpoint::{Codec, Read, Reader, Writer, codec};

/// Values by pane, with their events' numbers.
type Log = VecDeque<(i64, (u64, Value))>;

/// Only the values that can still be the answer. For `min` and `max` the best is first, and each
/// of the others is the best once those before it have left.
#[derive(Clone, Default)]
pub(super) struct Kept(Log);

impl Kept {
    pub(super) fn add(&mut self, fold: Fold, Mark { pane, number }: Mark, value: &Value) {
        let in_this_pane = |log: &Log| {
            log.back()
                .filter(|(last, _)| *last == pane)
                .map(|(_, (number, _))| *number)
        };
        match fold {
            Fold::Min | Fold::Max => {
                if value.compare(value).is_none() {
                    return;
                }
                while self
                    .0
                    .back()
                    .is_some_and(|(_, (_, known))| !beats(fold, known, value))
                {
                    self.0.pop_back();
                }
                if in_this_pane(&self.0).is_some() {
                    return;
                }
            }
            Fold::First => match in_this_pane(&self.0) {
                Some(known) if known <= number => return,
                Some(_) => drop(self.0.pop_back()),
                None => {}
            },
            Fold::Last if in_this_pane(&self.0) > Some(number) => return,
            Fold::Last => self.0.clear(),
            _ => {}
        }
        self.0.push_back((pane, (number, value.clone())));
    }

    pub(super) fn evict(&mut self, pane: i64) {
        while pop_before(&mut self.0, pane).is_some() {}
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &Value)> {
        self.0.iter().map(|(_, (number, value))| (*number, value))
    }

    pub(super) fn value(&self, fold: Fold) -> Value {
        match fold {
            Fold::Collect => in_order(self.iter()).cloned().collect(),
            _ => self.iter().next().map(|(_, value)| value.clone()).into(),
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.0.len()
    }
}

/// Any number beats any text.
fn beats(fold: Fold, a: &Value, b: &Value) -> bool {
    match a.compare(b) {
        Some(order) if fold == Fold::Min => order.is_lt(),
        Some(order) => order.is_gt(),
        None => a.as_number().is_some(),
    }
}

fn in_order<'a>(values: impl Iterator<Item = (u64, &'a Value)>) -> impl Iterator<Item = &'a Value> {
    let mut values: Vec<_> = values.collect();
    values.sort_by_key(|(number, _)| *number);
    values.into_iter().map(|(_, value)| value)
}

/// Each value once for each pane that has it.
#[derive(Clone, Default)]
pub(super) struct Distinct {
    log: Log,
    /// Each value's last place in the log, counting those that have left.
    last: HashMap<Value, usize>,
    left: usize,
}

impl Distinct {
    pub(super) fn add(&mut self, Mark { pane, number }: Mark, value: &Value) {
        match self.last.get(value).map(|at| &mut self.log[at - self.left]) {
            Some((last, (known, _))) if *last == pane => *known = number.min(*known),
            _ => {
                self.last.insert(value.clone(), self.left + self.log.len());
                self.log.push_back((pane, (number, value.clone())));
            }
        }
    }

    pub(super) fn evict(&mut self, pane: i64) {
        while let Some((_, (_, value))) = pop_before(&mut self.log, pane) {
            if self.last.get(&value) == Some(&self.left) {
                self.last.remove(&value);
            }
            self.left += 1;
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, &Value)> {
        self.log.iter().map(|(_, (number, value))| (*number, value))
    }

    pub(super) fn value(&self, fold: Fold) -> Value {
        if fold == Fold::Count {
            return self.last.len().into();
        }
        let mut seen = HashSet::default();
        in_order(self.iter())
            .filter(|value| seen.insert(*value))
            .cloned()
            .collect()
    }

    pub(super) fn entries(&self) -> usize {
        self.log.len()
    }
}

codec!(Kept { 0 });

impl Codec for Distinct {
    fn write(&self, out: &mut Writer) {
        out.put(&self.log);
    }

    fn read(input: &mut Reader<'_>) -> Read<Distinct> {
        let log: Log = input.get()?;
        let places = log.iter().enumerate();
        let last = places
            .map(|(at, (_, (_, value)))| (value.clone(), at))
            .collect();
        Ok(Distinct { log, last, left: 0 })
    }
}
