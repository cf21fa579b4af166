//! The textbook counting algorithm over roaring bitmaps, with no clustering: find every test that
//! an event passes, and count them for each subscription.
//!
//! Finding the tests is cheap, ranges included. The cost is one step for each passed test of each
//! subscription, matched or not, which is why harken clusters first.

use roaring::RoaringBitmap;
use rustc_hash::FxHashMap;

use super::slots::{Reader, members};
use super::{Ids, Matcher};
use crate::Outcome;
use crate::workload::{Kind, Test, Workload};

pub(super) struct Counting {
    reader: Reader,
    columns: Vec<Column>,
    /// How many tests each subscription has.
    needed: Vec<u8>,
    /// How many of them this event has yet to pass.
    missing: Vec<u8>,
}

/// One attribute's tests, as a segment tree: `levels[n][k]` holds the subscriptions that accept
/// all values with `value >> n == k`. Equalities and sets need only level 0.
struct Column {
    is_array: bool,
    levels: Vec<FxHashMap<i64, RoaringBitmap>>,
}

impl Column {
    fn insert(&mut self, id: u32, mut low: i64, high: i64) {
        while low <= high {
            let level = low.trailing_zeros().min((high - low + 1).ilog2()) as usize;
            if self.levels.len() <= level {
                self.levels.resize_with(level + 1, FxHashMap::default);
            }
            self.levels[level]
                .entry(low >> level)
                .or_default()
                .insert(id);
            low += 1 << level;
        }
    }

    fn accepting(&self, value: i64) -> impl Iterator<Item = &RoaringBitmap> {
        let levels = self.levels.iter().enumerate();
        levels.filter_map(move |(level, blocks)| blocks.get(&(value >> level)))
    }
}

impl Counting {
    pub(super) fn load(workload: &Workload, ids: Ids<'_>) -> Outcome<Counting> {
        let columns = workload.attributes().iter().map(|attribute| Column {
            is_array: matches!(attribute.kind, Kind::Labels(_)),
            levels: Vec::new(),
        });
        let (mut columns, mut needed) = (Vec::from_iter(columns), Vec::new());
        for id in ids {
            let condition = workload.condition(id);
            let tests = condition.conjuncts().ok_or("not a conjunction")?;
            needed.push(tests.len() as u8);
            for (attribute, test) in tests {
                let column = &mut columns[attribute];
                match test {
                    Test::Equals(value) => column.insert(id, *value, *value),
                    Test::Between(low, high) => column.insert(id, *low, *high),
                    Test::In(values) | Test::Overlaps(values) => {
                        values
                            .iter()
                            .for_each(|&value| column.insert(id, value, value));
                    }
                }
            }
        }
        Ok(Counting {
            reader: Reader::new(workload.attributes()),
            columns,
            missing: needed.clone(),
            needed,
        })
    }
}

impl Matcher for Counting {
    fn find(&mut self, event: &[u8], ids: &mut Vec<u32>) {
        let missing = &mut self.missing[..];
        missing.copy_from_slice(&self.needed);
        let mut count = |passed: &RoaringBitmap| {
            passed.iter().for_each(|id| {
                missing[id as usize] -= 1;
                if missing[id as usize] == 0 {
                    ids.push(id);
                }
            });
        };
        for (column, slot) in self.columns.iter().zip(self.reader.read(event)) {
            if column.is_array {
                // A test that two elements pass counts once.
                let passed = members(slot).flat_map(|value| column.accepting(value));
                count(&passed.fold(RoaringBitmap::new(), |all, some| all | some));
            } else {
                column.accepting(slot).for_each(&mut count);
            }
        }
    }
}
