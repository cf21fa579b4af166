//! `count`, `sum`, `avg` and `stddev`: exact sums, from which a pane's own are taken out again.

use std::collections::VecDeque;

use harken_lang::ir::Fold;
use harken_lang::{ExactSum, Number, Value};

use super::pop_before;
use crate::checkpoint::codec;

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
    panes: VecDeque<(i64, Sums)>,
}

codec!(Sums {
    count,
    values,
    squares
});
codec!(Squares { sum, too_large });
codec!(Moments { total, panes });

impl Sums {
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
        let mut one = Sums {
            count: 1,
            ..Sums::default()
        };
        if fold != Fold::Count {
            let Some(number) = value.as_number() else {
                return;
            };
            one.values = number.into();
            if fold == Fold::Stddev {
                let squares = one.squares.insert(Box::default());
                match number.to_f64().abs() < LARGEST_TO_SQUARE {
                    true => squares.sum.add_product(&one.values, &one.values, 1),
                    false => squares.too_large = 1,
                }
            }
        }
        self.total.merge(&one, 1);
        match self.panes.back_mut() {
            Some((last, sums)) if *last == pane => sums.merge(&one, 1),
            _ => {
                // Most keys never see a second pane.
                self.panes
                    .reserve_exact(usize::from(self.panes.capacity() == 0));
                self.panes.push_back((pane, one));
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Moments) {
        self.total.merge(&other.total, 1);
    }

    pub(super) fn evict(&mut self, pane: i64) {
        while let Some((_, sums)) = pop_before(&mut self.panes, pane) {
            self.total.merge(&sums, -1);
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
        self.panes.len()
    }
}
