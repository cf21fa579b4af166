//! `count`, `sum`, `avg` and `stddev`: exact sums, from which a pane's own are taken out again.

use std::collections::VecDeque;

use harken_lang::ir::Fold;
use harken_lang::{ExactSum, Number, Value};

use super::pop_before;
use crate::checkpoint::{Codec, Read, Reader, Writer, codec};

/// The squares of larger numbers would overflow; while there is one, the deviation is null.
const LARGEST_TO_SQUARE: f64 = 1e120;

#[derive(Clone, Default)]
struct Sums {
    count: i64,
    values: ExactSum,
    squares: Option<Box<Squares>>,
}

#[derive(Clone, Default)]
struct Squares {
    sum: ExactSum,
    too_large: i64,
}

#[derive(Clone, Default)]
pub(super) struct Moments {
    total: Sums,
    /// Each pane, and how many values it has.
    counts: VecDeque<(i64, i64)>,
    /// Of the newest panes. Those before have nothing but their count, so `count` keeps none.
    sums: VecDeque<Sums>,
}

codec!(Sums {
    count,
    values,
    squares
});
codec!(Squares { sum, too_large });

/// Every pane with its sums.
impl Codec for Moments {
    fn write(&self, out: &mut Writer) {
        out.put(&self.total);
        out.put(&self.counts.len());
        let bare = self.counts.len() - self.sums.len();
        for &(pane, count) in self.counts.range(..bare) {
            out.put(&(
                pane,
                Sums {
                    count,
                    ..Sums::default()
                },
            ));
        }
        for ((pane, _), sums) in self.counts.range(bare..).zip(&self.sums) {
            out.put(pane);
            out.put(sums);
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Moments> {
        let (total, panes): (Sums, Vec<(i64, Sums)>) = input.get()?;
        let counts = panes.iter().map(|(pane, it)| (*pane, it.count)).collect();
        let sums = panes.into_iter().map(|(_, sums)| sums);
        let sums = sums.skip_while(Sums::is_bare).collect();
        Ok(Moments {
            total,
            counts,
            sums,
        })
    }
}

impl Sums {
    fn of(number: Number, fold: Fold) -> Sums {
        let values = ExactSum::from(number);
        let squares = (fold == Fold::Stddev).then(|| {
            let mut squares = Box::<Squares>::default();
            match number.to_f64().abs() < LARGEST_TO_SQUARE {
                true => squares.sum.add_product(&values, &values, 1),
                false => squares.too_large = 1,
            }
            squares
        });
        Sums {
            count: 1,
            values,
            squares,
        }
    }

    /// Whether its count says all.
    fn is_bare(&self) -> bool {
        self.squares.is_none() && matches!(self.values.terms(), (0, [], []))
    }

    fn merge(&mut self, other: &Sums, sign: i8) {
        self.count += other.count * i64::from(sign);
        self.values.merge(&other.values, sign);
        if let Some(more) = &other.squares {
            let squares = self.squares.get_or_insert_default();
            squares.sum.merge(&more.sum, sign);
            squares.too_large += more.too_large * i64::from(sign);
        }
    }

    /// n Σx² − (Σx)² is computed exactly, so nothing is lost when the two are close.
    fn deviation(&self) -> Option<f64> {
        let squares = self
            .squares
            .as_ref()
            .filter(|it| it.too_large == 0 && self.count > 1)?;
        let mut spread = ExactSum::default();
        spread.add_product(&Number::from(self.count).into(), &squares.sum, 1);
        spread.add_product(&self.values, &self.values, -1);
        let count = self.count as f64;
        Some((spread.total()?.to_f64().max(0.0) / (count * (count - 1.0))).sqrt())
    }
}

impl Moments {
    pub(super) fn add(&mut self, fold: Fold, pane: i64, value: &Value) {
        if fold == Fold::Count {
            self.total.count += 1;
            self.count(pane);
            return;
        }
        let Some(one) = value.as_number().map(|number| Sums::of(number, fold)) else {
            return;
        };
        self.total.merge(&one, 1);
        let count = self.count(pane);
        match self.sums.back_mut().filter(|_| count > 1) {
            Some(sums) => sums.merge(&one, 1),
            None => {
                // Most keys never see a second pane.
                self.sums
                    .reserve_exact(usize::from(self.sums.capacity() == 0));
                self.sums.push_back(Sums { count, ..one });
            }
        }
    }

    /// Counts a value, and says how many its pane has.
    fn count(&mut self, pane: i64) -> i64 {
        match self.counts.back_mut() {
            Some((last, count)) if *last == pane => {
                *count += 1;
                *count
            }
            _ => {
                self.counts.push_back((pane, 1));
                1
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Moments) {
        self.total.merge(&other.total, 1);
    }

    pub(super) fn evict(&mut self, pane: i64) {
        while let Some((_, count)) = pop_before(&mut self.counts, pane) {
            if self.sums.len() <= self.counts.len() {
                self.total.count -= count;
            } else if let Some(sums) = self.sums.pop_front() {
                self.total.merge(&sums, -1);
            }
        }
    }

    pub(super) fn value(&self, fold: Fold) -> Value {
        let Sums { count, values, .. } = &self.total;
        match fold {
            Fold::Count => (*count).into(),
            Fold::Sum => values.total().into(),
            Fold::Avg => values
                .total()
                .map(|sum| sum.to_f64() / *count as f64)
                .into(),
            _ => self.total.deviation().into(),
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.counts.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pane_that_was_restored_without_sums_takes_more_values() {
        let mut moments = Moments::default();
        moments.add(Fold::Avg, 1, &0_i64.into());
        moments.add(Fold::Avg, 2, &0_i64.into());
        assert!(moments.sums.iter().all(Sums::is_bare));
        moments.sums.clear();
        moments.add(Fold::Avg, 2, &9_i64.into());
        moments.add(Fold::Avg, 3, &3_i64.into());
        for (pane, average) in [(1, 3_i64), (2, 4), (3, 3)] {
            moments.evict(pane);
            assert_eq!(moments.value(Fold::Avg), average.into());
        }
    }
}
