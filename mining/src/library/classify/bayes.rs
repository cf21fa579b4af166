//! Naive Bayes over numbers, categories and words, which forgets exactly.
//!
//! Papers: John and Langley, "Estimating Continuous Distributions in Bayesian Classifiers" (1995),
//! for numbers; McCallum and Nigam, "A Comparison of Event Models for Naive Bayes Text
//! Classification" (1998), for the multinomial model of words.
//!
//! A class scores its number of examples, times a normal density for each number, times the weight
//! that [`symbols`](super::symbols) gives each category or word.
//!
//! Departures: a value that no class has seen is passed over. A class's variance is drawn towards
//! the field's by one imagined example, so that a class with one value is not certain of it.
//!
//! Cost: learning is one step for each feature, and classifying one for each feature and class.
//! State is one entry for each value and class that occur together.

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::moments::Moments;
use super::symbols::Symbols;
use super::{Classes, Learner, exponentiate, grown, is_constant};
use crate::library::features::{Example, Schema};
use crate::library::object;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bayes {
    examples: Vec<i64>,
    /// By field, then by class.
    numbers: Vec<Vec<Moments>>,
    moments: usize,
    symbols: Symbols,
}

impl Bayes {
    fn add(&mut self, example: &Example, class: usize, times: i64) {
        *grown(&mut self.examples, class) += times;
        for &(field, value) in &example.numbers {
            let classes = grown(&mut self.numbers, field as usize);
            self.moments += (class + 1).saturating_sub(classes.len());
            grown(classes, class).add(value, times);
        }
        self.symbols.add(example, class, times);
    }

    fn describe_field(&self, field: usize, classes: &Classes) -> (&'static str, Value) {
        match self.symbols.fields.get(field) {
            Some(it) if it.is_prose() => return ("words", it.words.seen.len().into()),
            Some(it) if !it.categories.seen.is_empty() => {
                return ("categories", it.categories.seen.len().into());
            }
            _ => {}
        }
        let numbers = self.numbers.get(field).into_iter().flatten().enumerate();
        let numbers = numbers.filter(|(_, it)| it.count > 0).map(|(class, it)| {
            object([
                ("label", classes.label(class)),
                ("mean", it.mean.into()),
                ("deviation", it.variance.sqrt().into()),
            ])
        });
        ("numbers", numbers.collect())
    }
}

fn weigh_number(classes: &[Moments], value: f64, logs: &mut [f64]) {
    let seen = || classes.iter().filter(|it| it.count > 0);
    let Some(first) = seen().next() else { return };
    let count = seen().map(|it| it.count as f64).sum::<f64>();
    let shift = seen().map(|it| it.count as f64 * (it.mean - first.mean));
    let mean = first.mean + shift.sum::<f64>() / count;
    let within = |it: &Moments| (it.count - 1) as f64 * it.variance;
    let between = |it: &Moments| it.count as f64 * (it.mean - mean).powi(2);
    let overall = seen().map(|it| within(it) + between(it)).sum::<f64>() / count;
    if is_constant(mean, overall) {
        return;
    }
    for (class, log) in logs.iter_mut().enumerate() {
        let (mean, variance) = match classes.get(class).filter(|it| it.count > 0) {
            Some(own) => (own.mean, (within(own) + overall) / own.count as f64),
            None => (mean, overall),
        };
        *log -= 0.5 * (variance.ln() + (value - mean).powi(2) / variance);
    }
}

impl Learner for Bayes {
    fn learn(&mut self, example: &Example, class: usize, weight: u32) {
        self.add(example, class, weight.into());
    }

    fn forget(&mut self, example: &Example, class: usize) {
        self.add(example, class, -1);
    }

    fn score(&mut self, example: &Example, logs: &mut [f64]) {
        for (class, log) in logs.iter_mut().enumerate() {
            *log = (self.examples.get(class).map_or(0, |&it| it.max(0)) as f64).ln();
        }
        for &(field, value) in &example.numbers {
            if let Some(classes) = self.numbers.get(field as usize) {
                weigh_number(classes, value, logs);
            }
        }
        self.symbols.weigh(example, logs);
        exponentiate(logs);
    }

    fn entries(&self) -> usize {
        self.moments + self.symbols.entries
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
        let fields = (0..schema.len()).map(|field| {
            let name = schema.name(field as u32);
            object([("field", name.into()), self.describe_field(field, classes)])
        });
        object([
            ("classes", examples.collect()),
            ("fields", fields.collect()),
        ])
    }
}
