//! Counts a block's misses with whole-bitmap operations, 64 rows to a word.
//!
//! A row matches when its count of misses is zero, so the counter needs one bit: each column
//! clears the rows that it fails. A set of terms that many rows share is one bitmap. A range axis
//! is cut into buckets at the rows' own bounds, with a bitmap of the rows that reach into each.
//! A row that also reaches both neighbours covers the bucket, and needs no second look.
//!
//! The bitmaps are plain words. They are small and dense, and roaring's choice of container and
//! allocation for each operation would cost more than the operation.

use foldhash::HashMap;

use smallvec::SmallVec;

use super::literal::{Kind, Literal};
use super::predicates::Predicates;
use super::reading::Reading;
use crate::prefetch::prefetch;

pub(super) const MOST_ROWS: usize = 4096;
const MOST_BUCKETS: usize = 128;
const FEWEST_ENDS_IN_A_BUCKET: usize = 4;

pub(super) struct Sieve {
    words: usize,
    /// The rows for which the columns and the guards are all that there is to test.
    settled: Vec<u64>,
    sets: Vec<(Literal, Vec<u64>)>,
    axes: SmallVec<[Axis; 2]>,
}

struct Axis {
    id: u32,
    /// A key's bucket is 2 plus the number of these that it has reached.
    bounds: Vec<u64>,
    /// A bitmap for each bucket, after one for a missing value, and with one more at each end as a
    /// neighbour. A row with no range on this axis is in all of them.
    bitmaps: Vec<u64>,
}

impl Axis {
    #[inline]
    fn bucket(&self, key: u64) -> usize {
        2 + self.bounds.partition_point(|bound| *bound <= key)
    }
}

impl Sieve {
    /// Chooses columns for rows like these, with room for `capacity`; none if none would pay.
    pub(super) fn for_rows(
        rows: &[&[Literal]],
        capacity: usize,
        predicates: &Predicates,
    ) -> Option<Sieve> {
        let mut counts = HashMap::<Literal, usize>::default();
        let mut ends = HashMap::<u32, Vec<u64>>::default();
        for &literal in rows.iter().copied().flatten() {
            match predicates.range(literal) {
                Some(range) => ends
                    .entry(range.axis)
                    .or_default()
                    .extend([range.low, range.high.saturating_add(1)]),
                None if literal.kind() == Kind::Terms => *counts.entry(literal).or_default() += 1,
                None => {}
            }
        }
        let words = capacity.div_ceil(64);
        let shared = counts
            .into_iter()
            .filter(|(_, count)| count * 8 >= rows.len().max(64));
        let sets: Vec<_> = shared
            .map(|(literal, _)| (literal, vec![0; words]))
            .collect();
        let common = ends
            .into_iter()
            .filter(|(_, ends)| ends.len() * 2 >= rows.len());
        let axes = common.map(|(id, mut ends)| {
            ends.sort_unstable();
            let mut bounds: Vec<_> = ends
                .iter()
                .copied()
                .step_by(
                    ends.len()
                        .div_ceil(MOST_BUCKETS)
                        .max(FEWEST_ENDS_IN_A_BUCKET),
                )
                .collect();
            bounds.dedup();
            Axis {
                id,
                bitmaps: vec![0; (bounds.len() + 4) * words],
                bounds,
            }
        });
        let axes: SmallVec<_> = axes.collect();
        (sets.len() + axes.len() > 0).then(|| Sieve {
            words,
            settled: vec![0; words],
            sets,
            axes,
        })
    }

    pub(super) fn insert(
        &mut self,
        at: usize,
        literals: &[Literal],
        guards: &[Literal],
        predicates: &Predicates,
    ) {
        let (word, bit) = (at / 64, 1 << (at % 64));
        let mut untested: SmallVec<[Literal; 8]> = literals
            .iter()
            .copied()
            .filter(|it| !guards.contains(it))
            .collect();
        for (literal, bitmap) in &mut self.sets {
            if literals.contains(literal) {
                bitmap[word] |= bit;
                untested.retain(|it| it != literal);
            }
        }
        for axis in &mut self.axes {
            let mut ranges = untested
                .iter()
                .enumerate()
                .filter_map(|(at, &it)| Some((at, predicates.range(it)?)));
            let last = axis.bounds.len() + 3;
            let buckets = match ranges.find(|(_, range)| range.axis == axis.id) {
                Some((at, range)) => {
                    untested.swap_remove(at);
                    let first = if range.low == 1 {
                        1
                    } else {
                        axis.bucket(range.low)
                    };
                    first..=if range.high == u64::MAX {
                        last
                    } else {
                        axis.bucket(range.high)
                    }
                }
                None => 0..=last,
            };
            buckets.for_each(|bucket| axis.bitmaps[bucket * self.words + word] |= bit);
        }
        if untested.is_empty() {
            self.settled[word] |= bit;
        }
    }

    /// Of the rows in `possible`, clears those that fail. Sets in `certain` those that need no
    /// further test beyond their guards.
    #[inline]
    pub(super) fn sift(&self, reading: &Reading, possible: &mut [u64], certain: &mut Vec<u64>) {
        let words = possible.len();
        // Each step asks for all that the next will read.
        self.axes.iter().for_each(|axis| prefetch(&axis.bounds[..]));
        prefetch(&self.settled[..words]);
        let only_bucket = |axis: &Axis| match reading.keys(axis.id) {
            [key] => Some(axis.bucket(*key)).inspect(|at| {
                prefetch(&axis.bitmaps[(at - 1) * self.words..][..2 * self.words + words])
            }),
            _ => None,
        };
        let buckets: SmallVec<[_; 4]> = self.axes.iter().map(only_bucket).collect();
        self.settled[..words].clone_into(certain);
        for (_, bitmap) in self
            .sets
            .iter()
            .filter(|(literal, _)| !reading.shows(*literal))
        {
            possible
                .iter_mut()
                .zip(bitmap)
                .for_each(|(word, failed)| *word &= !failed);
        }
        for (axis, bucket) in self.axes.iter().zip(buckets) {
            let bitmap = |bucket: usize| &axis.bitmaps[bucket * self.words..][..words];
            match (bucket, reading.keys(axis.id)) {
                (None, []) => intersect(possible, bitmap(0)),
                (Some(bucket), _) => {
                    intersect(possible, bitmap(bucket));
                    intersect(certain, bitmap(bucket - 1));
                    intersect(certain, bitmap(bucket + 1));
                }
                (None, several) => {
                    let mut union = [0; MOST_ROWS / 64];
                    for key in several {
                        union
                            .iter_mut()
                            .zip(bitmap(axis.bucket(*key)))
                            .for_each(|(word, more)| *word |= more);
                    }
                    intersect(possible, &union);
                    intersect(certain, bitmap(0));
                }
            }
        }
    }
}

#[inline]
fn intersect(words: &mut [u64], with: &[u64]) {
    words
        .iter_mut()
        .zip(with)
        .for_each(|(word, other)| *word &= other);
}
