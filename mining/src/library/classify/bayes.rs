//! Naive Bayes over numbers, categories and words, which forgets exactly.
//!
//! Papers: John and Langley, "Estimating Continuous Distributions in Bayesian Classifiers" (1995),
//! for numbers; McCallum and Nigam, "A Comparison of Event Models for Naive Bayes Text
//! Classification" (1998), for the multinomial model of words.
//!
//! A class `c` scores `n(c)`, times `(n(field, value, c) + 1) / (n(field, c) + values(field))` for
//! each category or word, times a normal density for each number.
//!
//! Departures: a value that no class has seen is passed over. A class's variance is drawn towards
//! the field's by one imagined example, so that a class with one value is not certain of it. A
//! text is counted both whole and by words; the words are used if the field averages more than two
//! of them, or if the text is new and has a space.
//!
//! Cost: learning is one step for each feature, and classifying one for each feature and class.
//! State is one entry for each value and class that occur together.

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::moments::Moments;
use super::{Classes, Learner, exponentiate};
use crate::library::features::{Example, Schema};
use crate::library::object;
use crate::state::Map;

/// The counts of one field's categories, or of its words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Counts {
    /// For each key, the classes that have it, and how often.
    seen: Map<u64, Vec<(u32, i64)>>,
    totals: Vec<i64>,
}

/// The element at `at`, which is made if it is not there.
fn grown<T: Default>(list: &mut Vec<T>, at: usize) -> &mut T {
    if list.len() <= at {
        list.resize_with(at + 1, T::default);
    }
    &mut list[at]
}

impl Counts {
    fn add(&mut self, key: u64, class: usize, times: i64, entries: &mut usize) {
        *grown(&mut self.totals, class) += times;
        let classes = self.seen.entry(key).or_default();
        let at = classes
            .iter()
            .position(|it| it.0 == class as u32)
            .unwrap_or_else(|| {
                *entries += 1;
                classes.push((class as u32, 0));
                classes.len() - 1
            });
        classes[at].1 += times;
        if classes[at].1 <= 0 {
            *entries -= 1;
            classes.remove(at);
            if classes.is_empty() {
                self.seen.remove(&key);
            }
        }
    }

    /// Adds the logarithm of the numerator, and says whether the key is known.
    fn reward(&self, key: u64, logs: &mut [f64]) -> bool {
        let classes = self.seen.get(&key);
        for &(class, count) in classes.into_iter().flatten() {
            logs[class as usize] += ((count + 1) as f64).ln();
        }
        classes.is_some()
    }

    /// Takes off the logarithm of the denominator, for this many known keys.
    fn charge(&self, keys: usize, logs: &mut [f64]) {
        if keys > 0 {
            for (class, log) in logs.iter_mut().enumerate() {
                let total = self.totals.get(class).copied().unwrap_or(0);
                *log -= keys as f64 * (total as f64 + self.seen.len() as f64).ln();
            }
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Field {
    numbers: Vec<Moments>,
    categories: Counts,
    words: Counts,
    passages: i64,
    /// Words in all passages.
    length: i64,
}

impl Field {
    fn is_prose(&self) -> bool {
        self.length > 2 * self.passages
    }

    fn weigh_number(&self, value: f64, logs: &mut [f64]) {
        let seen = || self.numbers.iter().filter(|it| it.count > 0);
        let Some(first) = seen().next() else { return };
        let count = seen().map(|it| it.count as f64).sum::<f64>();
        let shift = seen().map(|it| it.count as f64 * (it.mean - first.mean));
        let mean = first.mean + shift.sum::<f64>() / count;
        let within = |it: &Moments| (it.count - 1) as f64 * it.variance;
        let between = |it: &Moments| it.count as f64 * (it.mean - mean).powi(2);
        let overall = seen().map(|it| within(it) + between(it)).sum::<f64>() / count;
        // A field that is constant, but for rounding, tells nothing.
        if overall <= 1e-28 * mean * mean + 1e-200 {
            return;
        }
        for (class, log) in logs.iter_mut().enumerate() {
            let (mean, variance) = match self.numbers.get(class).filter(|it| it.count > 0) {
                Some(own) => (own.mean, (within(own) + overall) / own.count as f64),
                None => (mean, overall),
            };
            *log -= 0.5 * (variance.ln() + ((value - mean).powi(2) / variance).min(1e200));
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bayes {
    examples: Vec<i64>,
    fields: Vec<Field>,
    entries: usize,
}

impl Bayes {
    fn add(&mut self, example: &Example, class: usize, times: i64) {
        *grown(&mut self.examples, class) += times;
        for &(field, value) in &example.numbers {
            let numbers = &mut grown(&mut self.fields, field as usize).numbers;
            self.entries += (class + 1).saturating_sub(numbers.len());
            grown(numbers, class).add(value, times);
        }
        for category in &example.categories {
            let field = grown(&mut self.fields, category.field as usize);
            field
                .categories
                .add(category.key, class, times, &mut self.entries);
        }
        for passage in &example.passages {
            let field = grown(&mut self.fields, passage.field as usize);
            field.passages += times;
            passage.words(|key| {
                field.length += times;
                field.words.add(key, class, times, &mut self.entries);
            });
        }
    }
}

impl Learner for Bayes {
    fn learn(&mut self, example: &Example, class: usize, weight: u32) {
        self.add(example, class, weight.into());
    }

    fn forget(&mut self, example: &Example, class: usize) {
        self.add(example, class, -1);
    }

    fn score(&self, example: &Example, logs: &mut [f64]) {
        for (class, log) in logs.iter_mut().enumerate() {
            *log = (self.examples.get(class).map_or(0, |&it| it.max(0)) as f64).ln();
        }
        let known = |field: u32| self.fields.get(field as usize);
        for &(field, value) in &example.numbers {
            if let Some(field) = known(field) {
                field.weigh_number(value, logs);
            }
        }
        for category in &example.categories {
            if let Some(field) = known(category.field).filter(|it| !it.is_prose()) {
                let seen = field.categories.reward(category.key, logs);
                field.categories.charge(seen.into(), logs);
            }
        }
        for passage in &example.passages {
            let Some(field) = known(passage.field) else {
                continue;
            };
            let is_new = |at: usize| {
                !field
                    .categories
                    .seen
                    .contains_key(&example.categories[at].key)
            };
            let unknown_phrase = || {
                passage
                    .category
                    .is_none_or(|at| is_new(at) && passage.text.contains(' '))
            };
            if field.is_prose() || unknown_phrase() {
                let mut seen = 0;
                passage.words(|key| seen += usize::from(field.words.reward(key, logs)));
                field.words.charge(seen, logs);
            }
        }
        exponentiate(logs);
    }

    fn entries(&self) -> usize {
        self.entries
    }

    fn describe(&self, schema: &Schema, classes: &Classes) -> Value {
        let examples = self
            .examples
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0);
        let examples = examples.map(|(class, &count)| {
            object([("label", classes.label(class)), ("examples", count.into())])
        });
        let fields = self.fields.iter().enumerate().map(|(at, field)| {
            let numbers = field
                .numbers
                .iter()
                .enumerate()
                .filter(|(_, it)| it.count > 0);
            let numbers = numbers.map(|(class, it)| {
                object([
                    ("label", classes.label(class)),
                    ("mean", it.mean.into()),
                    ("deviation", it.variance.sqrt().into()),
                ])
            });
            let summary = match field.categories.seen.len() {
                _ if field.is_prose() => ("words", field.words.seen.len().into()),
                0 => ("numbers", numbers.collect()),
                distinct => ("categories", distinct.into()),
            };
            object([("field", schema.name(at as u32).into()), summary])
        });
        object([
            ("classes", examples.collect()),
            ("fields", fields.collect()),
        ])
    }
}
