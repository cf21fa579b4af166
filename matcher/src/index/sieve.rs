//! Counts a block's misses with whole-bitmap operations, 64 rows to a word.
//!
//! A row matches when its count of misses is zero, so the counter needs one bit: each column
//! clears the rows that it fails. A set of terms that many rows share is one bitmap. A range axis
//! is cut into buckets at the rows' own bounds, with a bitmap of the rows that reach into each.
//!
//! The bitmaps are plain words. They are small and dense, and roaring's choice of container and
//! allocation for each operation would cost more than the operation.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::block::Untested;
use super::literal::{Kind, Literal, Range};
use super::predicates::Predicates;
use super::reading::Reading;
use crate::cpu::prefetch;

pub(super) const MOST_ROWS: usize = 4096;
const MOST_BUCKETS: usize = 96;
const FEWEST_ENDS_IN_A_BUCKET: usize = 4;
/// A typical range reaches into about this many, so that few rows are left in vain.
const BUCKETS_IN_A_RANGE: usize = 8;
/// An axis with fewer is not worth its cache misses.
const FEWEST_RANGES: usize = 32;

pub(super) struct Sieve {
    words: usize,
    sets: Vec<(Literal, Vec<u64>)>,
    axes: SmallVec<[Axis; 2]>,
}

struct Axis {
    id: u32,
    /// A key's bucket is 1 plus the number of these that it has reached.
    bounds: Vec<u64>,
    /// A bitmap for each bucket, after one for a missing value. A row with no range on this axis
    /// is in all of them.
    bitmaps: Vec<u64>,
}

impl Axis {
    fn for_ranges(id: u32, ranges: &[Range], words: usize) -> Axis {
        let ends = |range: &Range| [range.low, range.high.saturating_add(1)];
        let mut all = Vec::from_iter(ranges.iter().flat_map(ends));
        all.sort_unstable();
        let sample = ranges.iter().step_by(ranges.len() / FEWEST_RANGES);
        let ranks = sample.map(|range| ends(range).map(|end| all.partition_point(|it| *it < end)));
        let mut lengths = Vec::from_iter(ranks.map(|[low, high]| high - low));
        lengths.sort_unstable();
        let step = (lengths[lengths.len() / 2] / BUCKETS_IN_A_RANGE)
            .max(all.len().div_ceil(MOST_BUCKETS))
            .max(FEWEST_ENDS_IN_A_BUCKET);
        let mut bounds = Vec::from_iter(all.iter().copied().step_by(step));
        bounds.dedup();
        Axis {
            id,
            bitmaps: vec![0; (bounds.len() + 2) * words],
            bounds,
        }
    }

    #[inline(always)]
    fn bucket(&self, key: u64) -> usize {
        1 + self.bounds.partition_point(|bound| *bound <= key)
    }
}

impl Sieve {
    /// Chooses columns for rows like these, with room for `capacity`; none if too few share an axis.
    pub(super) fn for_rows(
        rows: &[&[Literal]],
        capacity: usize,
        predicates: &Predicates,
    ) -> Option<Sieve> {
        let literals = || rows.iter().copied().flatten().copied();
        let mut by_axis = HashMap::<u32, Vec<Range>>::default();
        for range in literals().filter_map(|it| predicates.range(it)) {
            by_axis.entry(range.axis).or_default().push(range);
        }
        by_axis.retain(|_, ranges| ranges.len() >= FEWEST_RANGES.max(rows.len() / 4));
        // A row with no range here passes every column, and has no guards in its place.
        let is_sifted = |row: &&&[Literal]| {
            let mut ranges = row.iter().filter_map(|it| predicates.range(*it));
            ranges.any(|range| by_axis.contains_key(&range.axis))
        };
        if by_axis.is_empty() || 4 * rows.iter().filter(is_sifted).count() < 3 * rows.len() {
            return None;
        }
        let mut counts = HashMap::<Literal, usize>::default();
        for set in literals().filter(|it| it.kind() == Kind::Terms) {
            *counts.entry(set).or_default() += 1;
        }
        counts.retain(|_, count| *count * 8 >= rows.len().max(64));
        let words = capacity.div_ceil(64);
        let axes = by_axis.iter();
        Some(Sieve {
            words,
            sets: counts.keys().map(|set| (*set, vec![0; words])).collect(),
            axes: axes
                .map(|(id, it)| Axis::for_ranges(*id, it, words))
                .collect(),
        })
    }

    /// Enters a row, and takes from `literals` those that need no other test.
    pub(super) fn insert(&mut self, at: usize, literals: &mut Untested, predicates: &Predicates) {
        let (word, bit) = (at / 64, 1 << (at % 64));
        for (set, bitmap) in &mut self.sets {
            if literals.contains(set) {
                bitmap[word] |= bit;
                literals.retain(|it| it != set);
            }
        }
        for axis in &mut self.axes {
            let mut ranges = literals.iter().filter_map(|it| predicates.range(*it));
            let buckets = match ranges.find(|range| range.axis == axis.id) {
                Some(range) => axis.bucket(range.low)..=axis.bucket(range.high),
                None => 0..=axis.bucket(u64::MAX),
            };
            buckets.for_each(|bucket| axis.bitmaps[bucket * self.words + word] |= bit);
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_bounds(&self) {
        self.axes.iter().for_each(|axis| prefetch(&axis.bounds[..]));
    }

    #[inline(always)]
    pub(super) fn prefetch_bitmaps(&self, reading: &Reading) {
        for axis in &self.axes {
            if let [key] = reading.keys(axis.id) {
                prefetch(&axis.bitmaps[axis.bucket(*key) * self.words..][..self.words]);
            }
        }
    }

    /// The bitmap of those of the first `rows` that the event may meet.
    #[inline(always)]
    pub(super) fn sift<'a>(
        &self,
        reading: &Reading,
        rows: usize,
        possible: &'a mut Vec<u64>,
    ) -> &'a [u64] {
        let words = rows.div_ceil(64);
        possible.clear();
        possible.resize(words, u64::MAX);
        possible[words - 1] >>= 64 * words - rows;
        for (_, bitmap) in self.sets.iter().filter(|(set, _)| !reading.shows(*set)) {
            combine(possible, bitmap, |word, failed| word & !failed);
        }
        for axis in &self.axes {
            let bitmap = |bucket: usize| &axis.bitmaps[bucket * self.words..][..words];
            let mut keep = |bitmap: &[u64]| combine(possible, bitmap, |word, other| word & other);
            match reading.keys(axis.id) {
                [] => keep(bitmap(0)),
                [key] => keep(bitmap(axis.bucket(*key))),
                several => {
                    let mut union = [0; MOST_ROWS / 64];
                    for key in several {
                        combine(&mut union, bitmap(axis.bucket(*key)), |a, b| a | b);
                    }
                    keep(&union);
                }
            }
        }
        possible
    }
}

#[inline(always)]
fn combine(words: &mut [u64], with: &[u64], how: impl Fn(u64, u64) -> u64) {
    for (word, other) in words.iter_mut().zip(with) {
        *word = how(*word, *other);
    }
}
