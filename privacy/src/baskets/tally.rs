//! The asking side: counts how many reports show each itemset.
//!
//! Cost: a counter for each possible itemset, however many reports there are, and one increment
//! for each itemset that a report shows.

use std::fmt;

use super::estimator::standard_errors;
use super::{Estimate, Item, Scheme, choose};
use crate::error::ensure;
use crate::format::{BASKETS, Digest, TALLY};
use crate::{Error, Result};

/// The sum of all batches that were randomised under one scheme.
#[derive(Clone)]
pub struct Tally {
    scheme: Scheme,
    /// By size of itemset, then by [`rank`]. The empty itemset's counter counts all reports.
    counts: Vec<Vec<u64>>,
}

impl Tally {
    /// Starts with no baskets.
    pub fn new(scheme: &Scheme) -> Self {
        Self {
            scheme: scheme.clone(),
            counts: counters(scheme).map(|length| vec![0; length]).collect(),
        }
    }

    /// The scheme whose batches this takes.
    pub fn scheme(&self) -> &Scheme {
        &self.scheme
    }

    /// How many baskets were counted.
    pub fn baskets(&self) -> u64 {
        self.counts[0][0]
    }

    /// Counts a batch from [`Randomiser::take`](super::Randomiser::take), whole or not at all.
    pub fn add(&mut self, batch: &[u8]) -> Result<()> {
        let (digest, reports): (Digest, &[u8]) = BASKETS.decode(batch)?;
        if digest != self.scheme.digest() {
            return Err(BASKETS.error("it was randomised under another scheme"));
        }
        let layout = self.scheme.layout();
        let mut reports = reports.chunks_exact(layout.width());
        let mut report = Vec::new();
        if !reports.remainder().is_empty()
            || !reports.clone().all(|bytes| layout.read(bytes, &mut report))
        {
            return Err(BASKETS.error("it holds a report that the scheme cannot give"));
        }
        for bytes in &mut reports {
            layout.read(bytes, &mut report);
            self.count(&report);
        }
        Ok(())
    }

    fn count(&mut self, report: &[Item]) {
        self.counts[0][0] += 1;
        for size in 1..self.counts.len() {
            count_subsets(&mut self.counts[size], report, size);
        }
    }

    /// The share of baskets that held all of `items`, with a bar that holds the true share with
    /// chance `level`. The bar rests on a normal approximation, which needs thousands of baskets.
    pub fn support(&self, items: &[&str], level: f64) -> Result<Estimate> {
        let place = |item: &&str| {
            let unknown = || Error::Invalid(format!("`{item}` is not in the catalogue"));
            self.scheme.place(item).ok_or_else(unknown)
        };
        let mut itemset = items.iter().map(place).collect::<Result<Vec<_>>>()?;
        itemset.sort_unstable();
        itemset.dedup();
        let (size, largest) = (itemset.len(), self.scheme.itemsets_up_to());
        ensure!(
            (1..=largest).contains(&size),
            "this scheme recovers itemsets of 1 to {largest} items, not {size}"
        );
        ensure!(self.baskets() > 0, "no baskets have been counted");
        Ok(self.estimate(&itemset, standard_errors(level)?))
    }

    /// `itemset` is sorted, and of a size that the scheme recovers.
    pub(super) fn estimate(&self, itemset: &[Item], z: f64) -> Estimate {
        // Inclusion and exclusion turn "shows at least these" into "shows just so many".
        let mut showing = vec![0.0; itemset.len() + 1];
        for mask in 0u32..1 << itemset.len() {
            let members = itemset
                .iter()
                .enumerate()
                .filter(|(index, _)| mask >> index & 1 == 1);
            let size = mask.count_ones() as usize;
            let count = self.counts[size][rank(members.map(|(_, &item)| item))] as f64;
            for (just, reports) in showing[..=size].iter_mut().enumerate() {
                *reports += (-1f64).powi((size - just) as i32) * choose(size, just) * count;
            }
        }
        let estimator = self.scheme.estimator(itemset.len());
        estimator
            .expect("the size was checked")
            .estimate(&showing, z)
    }

    /// The tally and its scheme, to be stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        TALLY.encode(&(&self.scheme, &self.counts))
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (scheme, counts): (Scheme, Vec<Vec<u64>>) = TALLY.decode(bytes)?;
        let fits = counts.iter().map(Vec::len).eq(counters(&scheme))
            && counts
                .iter()
                .flatten()
                .all(|&count| count <= counts[0][0].min(u64::MAX / 2));
        if !fits {
            return Err(TALLY.error("its counts do not fit its scheme"));
        }
        Ok(Self { scheme, counts })
    }
}

impl fmt::Debug for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tally")
            .field("baskets", &self.baskets())
            .finish_non_exhaustive()
    }
}

/// How many itemsets there are of each size.
fn counters(scheme: &Scheme) -> impl Iterator<Item = usize> {
    (0..=scheme.itemsets_up_to()).map(|size| sets_below(scheme.catalogue().len() as Item, size))
}

/// How many sets of `size` can be made of the items before `item`.
fn sets_below(item: Item, size: usize) -> usize {
    let n = usize::from(item);
    (0..size).fold(1, |ways, i| ways * n.saturating_sub(i) / (i + 1))
}

/// A sorted itemset's place among all of its size, in colexicographic order.
fn rank(itemset: impl Iterator<Item = Item>) -> usize {
    itemset
        .zip(1..)
        .map(|(item, size)| sets_below(item, size))
        .sum()
}

/// Adds one at the [`rank`] of each subset of `size` items.
fn count_subsets(counts: &mut [u64], items: &[Item], size: usize) {
    if size == 1 {
        return items
            .iter()
            .for_each(|&item| counts[usize::from(item)] += 1);
    }
    for (index, &last) in items.iter().enumerate().skip(size - 1) {
        count_subsets(
            &mut counts[sets_below(last, size)..],
            &items[..index],
            size - 1,
        );
    }
}
