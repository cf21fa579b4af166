//! The multinomial part of naive Bayes: counts of categories and words, by field and class.
//!
//! A category weighs `(n(field, value, class) + 1) / (n(field, class) + values(field))`. A word is
//! smoothed by a tenth and not by one, or a vocabulary would drown a small class's own counts. What
//! no class has seen is passed over.
//!
//! A text is counted both whole and by words. The words are used
//! if the field averages more than two of them, or if the text is new and has a space.

use serde::{Deserialize, Serialize};

use super::grown;
use crate::library::features::Example;
use crate::state::Map;

/// What each count starts from.
const CATEGORY_PRIOR: f64 = 1.0;
const WORD_PRIOR: f64 = 0.1;

/// The counts of one field's categories, or of its words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Counts {
    /// For each key, the classes that have it, and how often.
    pub(super) seen: Map<u64, Vec<(u32, i64)>>,
    totals: Vec<i64>,
}

impl Counts {
    fn add(&mut self, key: u64, class: usize, times: i64, entries: &mut usize) {
        *grown(&mut self.totals, class) += times;
        let classes = self.seen.entry(key).or_default();
        let at = classes.iter().position(|it| it.0 == class as u32);
        let at = at.unwrap_or_else(|| {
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
    fn reward(&self, key: u64, prior: f64, logs: &mut [f64]) -> bool {
        let classes = self.seen.get(&key);
        for &(class, count) in classes.into_iter().flatten() {
            logs[class as usize] += (count as f64 / prior + 1.0).ln();
        }
        classes.is_some()
    }

    /// Takes off the logarithm of the denominator, for this many known keys.
    fn charge(&self, keys: usize, prior: f64, logs: &mut [f64]) {
        if keys > 0 {
            for (class, log) in logs.iter_mut().enumerate() {
                let total = self.totals.get(class).copied().unwrap_or(0);
                *log -= keys as f64 * (total as f64 / prior + self.seen.len() as f64).ln();
            }
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Field {
    pub(super) categories: Counts,
    pub(super) words: Counts,
    passages: i64,
    /// Words in all passages.
    length: i64,
}

impl Field {
    pub(super) fn is_prose(&self) -> bool {
        self.length > 2 * self.passages
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Symbols {
    pub(super) fields: Vec<Field>,
    /// One for each value and class that occur together.
    pub(super) entries: usize,
}

impl Symbols {
    /// Counts an example this many times, or takes it out if that is negative.
    #[inline]
    pub(super) fn add(&mut self, example: &Example, class: usize, times: i64) {
        for category in &example.categories {
            let field = grown(&mut self.fields, category.field as usize);
            field
                .categories
                .add(category.key, class, times, &mut self.entries);
        }
        for passage in &example.passages {
            let field = grown(&mut self.fields, passage.field as usize);
            field.passages += times;
            for &key in example.words(passage) {
                field.length += times;
                field.words.add(key, class, times, &mut self.entries);
            }
        }
    }

    /// Adds each class's log-likelihood.
    #[inline]
    pub(super) fn weigh(&self, example: &Example, logs: &mut [f64]) {
        let known = |field: u32| self.fields.get(field as usize);
        for category in &example.categories {
            if let Some(field) = known(category.field).filter(|it| !it.is_prose()) {
                let seen = field.categories.reward(category.key, CATEGORY_PRIOR, logs);
                field.categories.charge(seen.into(), CATEGORY_PRIOR, logs);
            }
        }
        for passage in &example.passages {
            let Some(field) = known(passage.field) else {
                continue;
            };
            let is_new = |key| passage.spaced && !field.categories.seen.contains_key(&key);
            if field.is_prose() || passage.category.is_none_or(is_new) {
                let words = example.words(passage).iter();
                let seen = words
                    .filter(|&&key| field.words.reward(key, WORD_PRIOR, logs))
                    .count();
                field.words.charge(seen, WORD_PRIOR, logs);
            }
        }
    }
}
