//! The baskets in a window, and what has changed since the pattern tree last saw it.

use std::collections::VecDeque;

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::patterns::{Item, Patterns, Slide};
use super::{Itemset, TooMany};
use crate::library::object;
use crate::state::{Datum, Map};

#[derive(Clone, Serialize, Deserialize)]
struct Stock {
    name: Datum,
    /// The serial numbers of the baskets that hold it.
    baskets: VecDeque<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Window {
    /// Each is sorted, newest item first. An item that leaves the window and comes back is new
    /// again, so the oldest are the frequent ones, and a pattern is extended only by those.
    baskets: VecDeque<Box<[Item]>>,
    /// The serial number of the first.
    first: u64,
    numbers: Map<Datum, Item>,
    stock: Map<Item, Stock>,
    next_item: Item,
    /// Items in all baskets.
    held: usize,
    patterns: Patterns,
    /// How many baskets, from the first, the patterns count.
    counted: usize,
    /// Baskets that the patterns count, but which have left.
    gone: Vec<Box<[Item]>>,
}

impl Window {
    pub(super) fn push(&mut self, items: &[Value]) {
        let serial = self.first + self.baskets.len() as u64;
        let mut basket = Vec::with_capacity(items.len());
        for name in items {
            let item = *self
                .numbers
                .entry(Datum(name.clone()))
                .or_insert(self.next_item);
            self.next_item = self.next_item.max(item + 1);
            let new = || Stock {
                name: Datum(name.clone()),
                baskets: VecDeque::new(),
            };
            let baskets = &mut self.stock.entry(item).or_insert_with(new).baskets;
            if baskets.back() != Some(&serial) {
                baskets.push_back(serial);
                basket.push(item);
            }
        }
        basket.sort_unstable_by(|a, b| b.cmp(a));
        self.held += basket.len();
        self.baskets.push_back(basket.into());
    }

    pub(super) fn pop(&mut self) {
        let Some(basket) = self.baskets.pop_front() else {
            return;
        };
        self.first += 1;
        self.held -= basket.len();
        for item in &basket {
            let stock = self
                .stock
                .get_mut(item)
                .expect("a basket's items are in stock");
            stock.baskets.pop_front();
            if stock.baskets.is_empty() {
                self.numbers.remove(&stock.name);
                self.stock.remove(item);
            }
        }
        if self.counted > self.gone.len() + 1 {
            self.counted -= 1;
            self.gone.push(basket);
        } else if self.counted > 0 {
            // With half of the window gone, counting afresh is quicker.
            self.forget_patterns();
        }
    }

    fn forget_patterns(&mut self) {
        (self.patterns, self.counted) = (Patterns::default(), 0);
        self.gone.clear();
    }

    /// The itemsets with at least this support, smallest first and then in the order of their items.
    pub(super) fn frequent(
        &mut self,
        support: f64,
        cap: usize,
        most: usize,
    ) -> Result<Vec<Itemset>, TooMany> {
        let total = self.baskets.len();
        let came = self
            .baskets
            .range(self.counted..)
            .map(|basket| (&basket[..], 1));
        let went = self.gone.iter().map(|basket| (&basket[..], -1));
        self.patterns
            .verify(&Slide::new(came.chain(went).collect()));
        self.counted = total;
        self.gone.clear();

        let holding = |items: &[Item]| {
            let rarest = items
                .iter()
                .map(|item| &self.stock[item].baskets)
                .min_by_key(|it| it.len());
            let baskets = rarest.into_iter().flatten();
            let baskets = baskets.map(|serial| &self.baskets[(serial - self.first) as usize]);
            baskets.filter_map(|basket| after(basket, items)).collect()
        };
        let room = cap.saturating_sub(self.held + total);
        let found = self
            .patterns
            .frequent(least_count(support, total), room, most, &holding);
        let Ok(found) = found else {
            self.forget_patterns();
            return Err(TooMany);
        };
        let named = found.into_iter().map(|(items, count)| {
            let mut items: Vec<_> = items
                .iter()
                .map(|item| self.stock[item].name.clone())
                .collect();
            items.sort_unstable();
            Itemset {
                items,
                count: count as u64,
                support: count as f64 / total as f64,
            }
        });
        let mut itemsets: Vec<_> = named.collect();
        itemsets.sort_unstable_by(|a, b| (a.items.len(), &a.items).cmp(&(b.items.len(), &b.items)));
        Ok(itemsets)
    }

    pub(super) fn entries(&self) -> usize {
        self.baskets.len() + self.held + self.patterns.len()
    }

    pub(super) fn describe(&self) -> Value {
        object([
            ("baskets", self.baskets.len().into()),
            ("items", self.stock.len().into()),
            ("patterns", self.patterns.len().into()),
        ])
    }
}

/// What follows `items` in `basket`, if it holds them all.
fn after<'a>(mut basket: &'a [Item], items: &[Item]) -> Option<&'a [Item]> {
    for item in items {
        basket = &basket[basket.binary_search_by(|it| item.cmp(it)).ok()? + 1..];
    }
    Some(basket)
}

/// By division, since the product may be rounded upwards: 0.07 × 100 is just over 7.
fn least_count(support: f64, total: usize) -> i64 {
    let below = ((support * total as f64) as i64).max(1);
    below + i64::from((below as f64 / total as f64) < support)
}
