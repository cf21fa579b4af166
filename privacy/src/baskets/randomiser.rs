//! The sending side: baskets go in, and a batch of reports comes out.

use std::fmt;

use rand::seq::SliceRandom;

use super::{Cut, Item, Scheme};
use crate::entropy::Entropy;
use crate::format::BASKETS;

/// Randomises baskets as they come, and holds their reports until they are taken.
pub struct Randomiser {
    scheme: Scheme,
    entropy: Entropy,
    reports: Vec<u8>,
    // Scratch space, kept to save two allocations a basket.
    basket: Vec<Item>,
    report: Vec<Item>,
}

impl Randomiser {
    /// Starts an empty batch.
    pub fn new(scheme: &Scheme) -> Self {
        Self {
            scheme: scheme.clone(),
            entropy: Entropy::new(),
            reports: Vec::new(),
            basket: Vec::new(),
            report: Vec::new(),
        }
    }

    /// Adds one basket's report. Repeated items, and those not in the catalogue, are ignored.
    ///
    /// Push empty baskets too, or the number of reports tells what the baskets held. Push no
    /// basket twice: to send it again, send the same batch.
    pub fn push(&mut self, items: impl IntoIterator<Item: AsRef<str>>) {
        self.basket.clear();
        let places = items
            .into_iter()
            .filter_map(|item| self.scheme.place(item.as_ref()));
        self.basket.extend(places);
        self.report_basket();
    }

    fn report_basket(&mut self) {
        let operator = self.scheme.operator();
        self.basket.sort_unstable();
        self.basket.dedup();
        if self.basket.len() > operator.held && self.scheme.cut() == Cut::Random {
            self.basket.shuffle(&mut self.entropy);
        }
        self.basket.truncate(operator.held);
        operator.draw(&mut self.basket, &mut self.report, &mut self.entropy);
        self.scheme.layout().write(&self.report, &mut self.reports);
    }

    /// How many reports wait.
    pub fn len(&self) -> usize {
        self.reports.len() / self.scheme.bytes_per_basket()
    }

    /// Whether no report waits.
    pub fn is_empty(&self) -> bool {
        self.reports.is_empty()
    }

    /// Takes the waiting reports, in random order, as a batch for [`Tally::add`](super::Tally::add).
    pub fn take(&mut self) -> Vec<u8> {
        let reports = std::mem::take(&mut self.reports);
        let mut shuffled: Vec<_> = reports.chunks(self.scheme.bytes_per_basket()).collect();
        shuffled.shuffle(&mut self.entropy);
        BASKETS.encode(&(self.scheme.digest(), shuffled.concat()))
    }
}

impl fmt::Debug for Randomiser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Randomiser")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
