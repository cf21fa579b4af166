//! Frequent itemsets and association rules, from a tally's estimates.
//!
//! Each bar holds at its level for an itemset that was named in advance. Itemsets that are picked
//! for being high have more often erred upwards.

use serde::{Deserialize, Serialize};

use super::estimator::standard_errors;
use super::{Estimate, Item, Tally};
use crate::Result;
use crate::error::ensure;

const MAX_FREQUENT: usize = 100_000;

/// Items that are often in one basket.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Itemset {
    /// The items, in the catalogue's order.
    pub items: Vec<String>,
    /// The share of baskets that hold them all.
    pub support: Estimate,
}

/// Baskets that hold some items often hold another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rule {
    /// The items that a basket is known to hold.
    pub given: Vec<String>,
    /// The item that it then tends to hold.
    pub then: String,
    /// The share of baskets that hold all of these.
    pub support: Estimate,
    /// The share of baskets with `given` that hold `then`. Its bar errs on the wide side.
    pub confidence: Estimate,
    /// The confidence, over the support of `then`.
    pub lift: f64,
}

impl Tally {
    /// The itemsets whose estimated support reaches `min_support`, as do those of all their
    /// parts, from the most frequent down. More than 100,000 are an error.
    pub fn frequent(&self, min_support: f64, level: f64) -> Result<Vec<Itemset>> {
        let found = self.search(min_support, standard_errors(level)?)?;
        let named = found.iter().map(|(items, support)| Itemset {
            items: self.names(items),
            support: *support,
        });
        Ok(named.collect())
    }

    /// The rules within those itemsets that reach `min_confidence`, from the most confident down.
    pub fn rules(&self, min_support: f64, min_confidence: f64, level: f64) -> Result<Vec<Rule>> {
        ensure!(
            (0.0..=1.0).contains(&min_confidence),
            "a confidence must be from 0 to 1, not {min_confidence}"
        );
        let found = self.search(min_support, standard_errors(level)?)?;
        // A ratio's bar holds if both of its terms' bars do, so each may fail half as often.
        let strict = standard_errors(1.0 - (1.0 - level) / 2.0)?;
        let mut rules = Vec::new();
        for (itemset, support) in found.iter().filter(|(itemset, _)| itemset.len() > 1) {
            for (given, then) in splits(itemset) {
                let confidence = ratio(
                    self.estimate(itemset, strict),
                    self.estimate(&given, strict),
                );
                if confidence.value >= min_confidence {
                    rules.push(Rule {
                        given: self.names(&given),
                        then: self.name(then),
                        support: *support,
                        confidence,
                        lift: confidence.value / self.estimate(&[then], strict).value,
                    });
                }
            }
        }
        rules.sort_by(|a, b| b.confidence.value.total_cmp(&a.confidence.value));
        Ok(rules)
    }

    /// Apriori: each frequent itemset is extended by each later item.
    fn search(&self, min_support: f64, z: f64) -> Result<Vec<(Vec<Item>, Estimate)>> {
        ensure!(
            min_support > 0.0 && min_support <= 1.0,
            "a support must be above 0 and at most 1, not {min_support}"
        );
        let mut found = Vec::new();
        if self.baskets() == 0 {
            return Ok(found);
        }
        let items = self.scheme().catalogue().len() as Item;
        let mut smaller = vec![Vec::new()];
        for _ in 0..self.scheme().itemsets_up_to() {
            let mut larger = Vec::new();
            for stem in &smaller {
                for item in stem.last().map_or(0, |last| last + 1)..items {
                    let itemset = [&stem[..], &[item]].concat();
                    if !splits(&itemset).all(|(part, _)| smaller.binary_search(&part).is_ok()) {
                        continue;
                    }
                    let support = self.estimate(&itemset, z);
                    if support.value >= min_support {
                        ensure!(
                            found.len() < MAX_FREQUENT,
                            "more than {MAX_FREQUENT} itemsets reach a support of {min_support}"
                        );
                        found.push((itemset.clone(), support));
                        larger.push(itemset);
                    }
                }
            }
            smaller = larger;
        }
        found.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
        Ok(found)
    }

    fn name(&self, item: Item) -> String {
        self.scheme().catalogue()[usize::from(item)].clone()
    }

    fn names(&self, items: &[Item]) -> Vec<String> {
        items.iter().map(|&item| self.name(item)).collect()
    }
}

/// Each way to take one item out, as the rest and that item.
fn splits(itemset: &[Item]) -> impl Iterator<Item = (Vec<Item>, Item)> {
    (0..itemset.len()).map(|at| ([&itemset[..at], &itemset[at + 1..]].concat(), itemset[at]))
}

/// `whole` has a value above 0.
fn ratio(part: Estimate, whole: Estimate) -> Estimate {
    Estimate {
        value: (part.value / whole.value).min(1.0),
        low: (part.low / whole.high).clamp(0.0, 1.0),
        high: if whole.low > 0.0 {
            (part.high / whole.low).min(1.0)
        } else {
            1.0
        },
    }
}
