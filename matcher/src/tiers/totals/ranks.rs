//! Percentiles: the numbers in two sorted halves, which meet at the rank that is asked for.

use std::collections::{BTreeMap, VecDeque};

use harken_lang::{Number, Value};

use super::pop_before;
use crate::checkpoint::codec;

#[derive(Clone, Default)]
struct Half {
    counts: BTreeMap<Number, usize>,
    len: usize,
}

impl Half {
    fn insert(&mut self, number: Number) {
        *self.counts.entry(number).or_default() += 1;
        self.len += 1;
    }

    fn remove(&mut self, number: Number) -> bool {
        let Some(count) = self.counts.get_mut(&number) else {
            return false;
        };
        *count -= 1;
        if *count == 0 {
            self.counts.remove(&number);
        }
        self.len -= 1;
        true
    }

    fn least(&self) -> Option<Number> {
        self.counts.keys().next().copied()
    }

    fn greatest(&self) -> Option<Number> {
        self.counts.keys().next_back().copied()
    }
}

/// Invariant: nothing in `low` is above anything in `high`.
#[derive(Clone, Default)]
pub(super) struct Ranks {
    low: Half,
    high: Half,
    log: VecDeque<(i64, Number)>,
}

// The halves too: which of `1` and `1.0` stands for both depends on how they came to be.
codec!(Ranks { low, high, log });
codec!(Half { counts, len });

impl Ranks {
    pub(super) fn add(&mut self, pane: i64, number: Number) {
        let half = if self.low.greatest() >= Some(number) {
            &mut self.low
        } else {
            &mut self.high
        };
        half.insert(number);
        self.log.push_back((pane, number));
    }

    pub(super) fn evict(&mut self, pane: i64) {
        while let Some((_, number)) = pop_before(&mut self.log, pane) {
            if !self.low.remove(number) {
                self.high.remove(number);
            }
        }
    }

    pub(super) fn numbers(&self) -> impl Iterator<Item = Number> {
        self.log.iter().map(|(_, number)| *number)
    }

    pub(super) fn percentile(&mut self, share: f64) -> Value {
        let place = share * self.log.len().saturating_sub(1) as f64;
        let wanted = place as usize + 1;
        while let Some(number) = self.low.greatest().filter(|_| self.low.len > wanted) {
            self.low.remove(number);
            self.high.insert(number);
        }
        while let Some(number) = self.high.least().filter(|_| self.low.len < wanted) {
            self.high.remove(number);
            self.low.insert(number);
        }
        match (self.low.greatest(), self.high.least()) {
            (Some(below), Some(above)) if place.fract() > 0.0 && below != above => {
                (below.to_f64() + (above.to_f64() - below.to_f64()) * place.fract()).into()
            }
            (below, _) => below.into(),
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.log.len()
    }
}
