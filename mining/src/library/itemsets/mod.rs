//! Frequent itemsets and association rules over a sliding window, exactly.
//!
//! Paper: Mozafari, Thakkar and Zaniolo, "Verifying and Mining Frequent Patterns from Large Windows
//! over Data Streams" (2008), whose algorithm is SWIM. A pattern tree holds counts over the whole
//! window. At each report, the baskets that came and went make one FP-tree, and verifying the
//! patterns against that brings their counts up to date. Rules are those of Agrawal and Srikant,
//! "Fast Algorithms for Mining Association Rules" (1994).
//!
//! Departures: SWIM finds new patterns by mining each slide, which explodes when the support is a
//! basket or two of a slide, and it may report them late. Here each frequent pattern also counts
//! its extensions by one item, so a pattern is known the moment that it becomes frequent, and only
//! its own baskets are then read again. Past slides are therefore kept as baskets with an index by
//! item, and not as trees. Items are ordered by age, which needs no second pass.
//!
//! Cost: for each basket that comes or goes, its frequent subsets times its length; for each
//! report, one walk of the pattern tree. State is the window's items and the pattern tree.

mod patterns;
mod rules;
mod window;

use std::collections::VecDeque;

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use self::window::Window;
use super::features::unfit;
use super::lanes::{Lanes, Miner};
use super::{distinct, object};
use crate::state::Datum;
use crate::{Call, Fault, Flow, ModelType, Parameter, Task};

/// The most itemsets, and the most rules, in one report.
const RESULTS: usize = 200_000;
/// The most items in a basket.
const BASKET: usize = 10_000;
const RULES: usize = 1;

pub(super) fn kind() -> ModelType {
    let support = Parameter::number("support", "above 0 and at most 1", |it| {
        it > 0.0 && it <= 1.0
    });
    let confidence = Parameter::number("confidence", "from 0 to 1", |it| (0.0..=1.0).contains(&it));
    let task = |name, uses| Task::new(name).using(uses).forgetting().reporting();
    ModelType::new("association_rules", |_, _| Ok(Lanes::<Associations>::new()))
        .parameter(Parameter::field("items").or("items"))
        .parameter(support.or(0.01))
        .parameter(confidence.or(0.5))
        .task(task("itemsets", &["items", "support"]))
        .task(task("rules", &["items", "support", "confidence"]))
        .flow("mine", Flow::task("itemsets").then(Flow::task("rules")))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Itemset {
    /// In order.
    items: Vec<Datum>,
    count: u64,
    support: f64,
}

impl Itemset {
    /// Reads a result of `itemsets`.
    fn read(event: &Value) -> Option<Itemset> {
        let Value::Object(fields) = event else {
            return None;
        };
        Some(Itemset {
            count: u64::try_from(fields.get("count")?.as_i64()?)
                .ok()
                .filter(|it| *it > 0)?,
            support: Some(fields.get("support")?.as_number()?.to_f64()).filter(|it| *it > 0.0)?,
            items: distinct(fields.get("items")?.elements()),
        })
    }

    fn to_value(&self) -> Value {
        object([
            ("items", self.items.iter().map(|it| it.0.clone()).collect()),
            ("count", (self.count as usize).into()),
            ("support", self.support.into()),
        ])
    }
}

/// `rules` takes itemsets, or else baskets, whose itemsets it finds itself.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Associations {
    baskets: Window,
    given: VecDeque<Itemset>,
}

impl Miner for Associations {
    fn new(_: &Call<'_>) -> Associations {
        Associations::default()
    }

    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        if call.task() == RULES
            && let Some(itemset) = Itemset::read(event)
        {
            self.given.push_back(itemset);
            return Ok(());
        }
        let items = call.settings().read("items", event);
        if items.is_null() || !items.elements().iter().all(Value::is_scalar) {
            let problem = "is not a list of texts, numbers or Booleans";
            return Err(unfit(call.settings().text("items"), &items, problem));
        }
        if items.elements().len() > BASKET {
            return Err(unfit(
                call.settings().text("items"),
                &items,
                &format!("has over {BASKET} items"),
            ));
        }
        self.baskets.push(items.elements());
        Ok(())
    }

    fn leave(&mut self, call: &mut Call<'_>, event: &Value) {
        if !self.given.is_empty() && call.task() == RULES && Itemset::read(event).is_some() {
            self.given.pop_front();
        } else {
            self.baskets.pop();
        }
    }

    fn report(&mut self, call: &mut Call<'_>) -> Result<(), Fault> {
        let (settings, most) = (call.settings(), RESULTS.min(call.cap()));
        let too_many = |what, remedy| {
            Fault::Capped(format!(
                "a window has too many {what}: raise `{remedy}`, or see that the window holds enough baskets"
            ))
        };
        let found = self
            .baskets
            .frequent(settings.number("support"), call.cap(), most);
        let found = found.map_err(|_| too_many("frequent itemsets", "support"))?;
        let results = if call.task() == RULES {
            let itemsets = found.iter().chain(&self.given);
            let rules = rules::derive(itemsets, settings.number("confidence"), most);
            rules.map_err(|_| too_many("rules", "confidence` or `support"))?
        } else {
            found.iter().map(Itemset::to_value).collect()
        };
        results.into_iter().for_each(|result| call.emit(result));
        Ok(())
    }

    fn entries(&self) -> usize {
        self.baskets.entries() + self.given.len()
    }

    fn describe(&self) -> Value {
        self.baskets.describe()
    }
}

/// A cap was hit.
struct TooMany;
