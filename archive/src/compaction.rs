//! Chooses which small files to merge.
//!
//! Invariant: while a partition grows, only files of like size are merged, so a row is rewritten a
//! number of times that is logarithmic in the partition's size. Once it is quiet, all its small
//! files are.

use std::collections::BTreeMap;
use std::sync::Arc;

use harken_lang::{Duration, Time};

use crate::File;

/// The weight of rows past which a file is not made larger. It is also a round's work.
const TARGET_WEIGHT: u64 = 256 << 20;
/// The same for its size, since a merge holds the new file in memory.
const TARGET_BYTES: u64 = 32 << 20;
const FAN_IN: usize = 8;
const MOST_FILES: usize = 512;
const QUIET: Duration = Duration::from_nanos(6 * 3_600_000_000_000);

/// One round of merges, each within a partition.
pub(crate) fn plan<'a>(
    files: impl Iterator<Item = &'a Arc<File>>,
    now: Time,
) -> Vec<Vec<Arc<File>>> {
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for file in files {
        partitions.entry(&file.partition).or_default().push(file);
    }
    let (mut merges, mut work, mut count) = (Vec::new(), 0, 0);
    for mut files in partitions.into_values() {
        let is_quiet = files.iter().all(|file| now - file.arrival() >= QUIET);
        files.sort_by_key(|file| weight_of(file));
        let weights: Vec<_> = files.iter().map(|file| weight_of(file)).collect();
        let chosen = choose(&weights, is_quiet);
        if chosen.len() > 1 {
            work += weights[chosen.clone()].iter().sum::<u64>();
            count += chosen.len();
            merges.push(files[chosen].iter().copied().cloned().collect());
        }
        if work >= TARGET_WEIGHT || count >= MOST_FILES {
            break;
        }
    }
    merges
}

/// That of its rows, or more if they compress so poorly that its size is the nearer limit.
fn weight_of(file: &File) -> u64 {
    (file.summary.weight).max(file.bytes() * (TARGET_WEIGHT / TARGET_BYTES))
}

/// The files to merge, among these ascending weights.
fn choose(weights: &[u64], is_quiet: bool) -> std::ops::Range<usize> {
    for first in 0..weights.len() {
        let (mut end, mut total) = (first, 0);
        while let Some(&weight) = weights.get(end)
            && total + weight <= TARGET_WEIGHT
            && end - first < MOST_FILES
            && (is_quiet || weight <= weights[first] * 4)
        {
            (end, total) = (end + 1, total + weight);
        }
        if is_quiet || end - first >= FAN_IN {
            return first..end;
        }
    }
    0..0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_partition_keeps_few_files_and_rewrites_little() {
        let (mut weights, mut rewritten, mut most) = (Vec::new(), 0, 0);
        for _ in 0..4096 {
            weights.push(1000);
            loop {
                weights.sort();
                let merged: u64 = weights.drain(choose(&weights, false)).sum();
                if merged == 0 {
                    break;
                }
                weights.push(merged);
                rewritten += merged;
            }
            most = most.max(weights.len());
        }
        assert_eq!((most, rewritten), (28, 4 * 4096 * 1000));
    }

    #[test]
    fn a_quiet_partition_is_merged_up_to_the_target() {
        assert_eq!(choose(&[1, 900, 50_000], true), 0..3);
        assert_eq!(choose(&[1, 900, TARGET_WEIGHT], true), 0..2);
        assert_eq!(choose(&[1, 900, 50_000], false), 0..0);
    }
}
