//! What a leaf knows of the examples that reached it, and what it predicts.

use serde::{Deserialize, Serialize};

use crate::library::classify::symbols::Symbols;
use crate::library::classify::{exponentiate, greatest, grown, is_constant};
use crate::library::features::Example;
use crate::state::{Datum, Map};

/// A field with more categories than this is not split on.
pub(super) const CATEGORIES: usize = 1000;

/// Welford's running mean and squared deviations, with the range.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Normal {
    pub(super) weight: f64,
    pub(super) mean: f64,
    pub(super) squares: f64,
    pub(super) least: f64,
    pub(super) most: f64,
}

impl Normal {
    #[inline]
    fn add(&mut self, value: f64, weight: f64) {
        if self.weight == 0.0 {
            (self.mean, self.least, self.most) = (value, value, value);
        }
        self.weight += weight;
        let step = value - self.mean;
        self.mean += step * weight / self.weight;
        self.squares += weight * step * (value - self.mean);
        self.least = if value < self.least {
            value
        } else {
            self.least
        };
        self.most = if value > self.most { value } else { self.most };
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Leaf {
    /// The weight of each class, with the share that the parent's split gave it.
    pub(super) prior: Vec<f64>,
    /// The weight of each class that it has seen itself.
    pub(super) seen: Vec<f64>,
    /// Each number over all classes, by field.
    pub(super) overall: Vec<Normal>,
    /// By class, then by field.
    pub(super) numbers: Vec<Vec<Normal>>,
    normals: usize,
    pub(super) symbols: Symbols,
    /// What the keys of categories stand for.
    pub(super) names: Map<u64, Datum>,
    /// The weight learnt since a split was last tried.
    pub(super) untried: f64,
    /// The fields that it may split on, once they are drawn.
    pub(super) drawn: Vec<u32>,
    /// How much more often naive Bayes was right than the majority.
    bayes_lead: f64,
}

impl Leaf {
    pub(super) fn new(prior: Vec<f64>) -> Leaf {
        Leaf {
            prior,
            ..Leaf::default()
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.normals + self.symbols.entries
    }

    pub(super) fn majority(&self) -> Option<usize> {
        (!self.prior.is_empty()).then(|| greatest(&self.prior))
    }

    /// `guess` is what [`Leaf::score`] returned for this example.
    #[inline]
    pub(super) fn learn(
        &mut self,
        example: &Example,
        class: usize,
        times: u32,
        guess: Option<usize>,
    ) {
        let weight = f64::from(times);
        let lead = i8::from(guess == Some(class)) - i8::from(self.majority() == Some(class));
        self.bayes_lead += f64::from(lead) * weight;
        *grown(&mut self.prior, class) += weight;
        *grown(&mut self.seen, class) += weight;
        self.untried += weight;
        let own = grown(&mut self.numbers, class);
        let before = own.len();
        for &(field, value) in &example.numbers {
            grown(own, field as usize).add(value, weight);
            grown(&mut self.overall, field as usize).add(value, weight);
        }
        self.normals += own.len() - before;
        self.symbols.add(example, class, times.into());
        for category in &example.categories {
            let field = &self.symbols.fields[category.field as usize];
            if field.categories.seen.len() <= CATEGORIES {
                let name = || Datum(category.value.clone());
                self.names.entry(category.key).or_insert_with(name);
            }
        }
    }

    /// Writes the scores, and returns the class that naive Bayes favours.
    #[inline]
    pub(super) fn score(&self, example: &Example, scores: &mut [f64]) -> Option<usize> {
        let (known, unknown) = scores.split_at_mut(self.prior.len());
        unknown.fill(0.0);
        self.bayes(example, known);
        let guess = (!known.is_empty()).then(|| greatest(known));
        if self.bayes_lead >= 0.0 {
            exponentiate(known);
        } else {
            known.copy_from_slice(&self.prior);
        }
        guess
    }

    /// Writes the logarithm of each class's score under naive Bayes.
    #[inline]
    fn bayes(&self, example: &Example, logs: &mut [f64]) {
        for (class, (log, &prior)) in logs.iter_mut().zip(&self.prior).enumerate() {
            let own = self.numbers.get(class).map_or(&[][..], Vec::as_slice);
            // Precisions are multiplied up, since a logarithm for each would be most of the work.
            let (mut product, mut sum) = (prior * prior, 0.0);
            for &(field, value) in &example.numbers {
                let Some(all) = self.overall.get(field as usize) else {
                    continue;
                };
                if is_constant(all.mean, all.squares) {
                    continue;
                }
                let own = own
                    .get(field as usize)
                    .filter(|it| it.weight > 0.0)
                    .unwrap_or(all);
                let precision = own.weight * all.weight / (own.squares * all.weight + all.squares);
                sum -= (value - own.mean).powi(2) * precision;
                product *= precision;
                if !(1e-150..1e150).contains(&product) {
                    sum += std::mem::replace(&mut product, 1.0).ln();
                }
            }
            *log = 0.5 * (sum + product.ln());
        }
        self.symbols.weigh(example, logs);
    }
}
