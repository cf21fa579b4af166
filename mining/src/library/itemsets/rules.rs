//! Derives rules from itemsets.
//!
//! Moving an item from `if` to `then` never raises the confidence, so a rule that fails is not
//! extended, and the work is in proportion to the rules that are found.

use harken_lang::Value;

use super::{Itemset, TooMany};
use crate::library::object;
use crate::state::{Datum, Map};

struct Rule<'a> {
    condition: &'a Itemset,
    consequence: &'a Itemset,
    support: f64,
    confidence: f64,
}

struct Search<'a> {
    known: Map<&'a [Datum], &'a Itemset>,
    least: f64,
    most: usize,
    rules: Vec<Rule<'a>>,
}

/// The rules with at least this confidence, most confident first. Of equal itemsets the last
/// counts, and a rule is passed over if either of its sides is not among them.
pub(super) fn derive<'a>(
    itemsets: impl Iterator<Item = &'a Itemset>,
    least: f64,
    most: usize,
) -> Result<Vec<Value>, TooMany> {
    let mut search = Search {
        known: Map::default(),
        least,
        most,
        rules: Vec::new(),
    };
    search.known.extend(itemsets.map(|it| (&it.items[..], it)));
    let wholes: Vec<&Itemset> = search.known.values().copied().collect();
    for whole in wholes {
        search.extend(whole, &mut whole.items.clone(), &mut Vec::new(), 0)?;
    }
    let sides = |rule: &Rule<'a>| (&rule.condition.items, &rule.consequence.items);
    let order = |a: &Rule<'a>, b: &Rule<'a>| {
        b.confidence
            .total_cmp(&a.confidence)
            .then_with(|| sides(a).cmp(&sides(b)))
    };
    search.rules.sort_unstable_by(order);
    Ok(search.rules.iter().map(Rule::to_value).collect())
}

impl<'a> Search<'a> {
    /// Tries to move each item of `condition`, from `first` on, to `consequence`.
    fn extend(
        &mut self,
        whole: &Itemset,
        condition: &mut Vec<Datum>,
        consequence: &mut Vec<Datum>,
        first: usize,
    ) -> Result<(), TooMany> {
        if condition.len() < 2 {
            return Ok(());
        }
        for at in first..condition.len() {
            consequence.push(condition.remove(at));
            if let Some(&left) = self.known.get(&condition[..])
                && let confidence = whole.count as f64 / left.count as f64
                && confidence >= self.least
                && let Some(&right) = self.known.get(&consequence[..])
            {
                if self.rules.len() == self.most {
                    return Err(TooMany);
                }
                let support = whole.support;
                self.rules.push(Rule {
                    condition: left,
                    consequence: right,
                    support,
                    confidence,
                });
                self.extend(whole, condition, consequence, at)?;
            }
            condition.insert(at, consequence.pop().expect("it was just pushed"));
        }
        Ok(())
    }
}

impl Rule<'_> {
    fn to_value(&self) -> Value {
        let items = |side: &Itemset| side.items.iter().map(|it| it.0.clone()).collect();
        object([
            ("if", items(self.condition)),
            ("then", items(self.consequence)),
            ("support", self.support.into()),
            ("confidence", self.confidence.into()),
            ("lift", (self.confidence / self.consequence.support).into()),
        ])
    }
}
