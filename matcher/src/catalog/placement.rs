//! Which shard each subscription is on, and which results must cross from one to another.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;

use super::Catalog;

/// Only what crosses downwards is counted: in the middle of a change a reader may lie above its topic.
#[derive(Default)]
pub(super) struct Placement {
    /// By shard: how many subscriptions it has.
    counts: HashMap<u8, usize>,
    /// By the shard of a topic and that of a reader: how many such pairs there are.
    crossings: BTreeMap<(u8, u8), usize>,
    /// By the slot of a topic: how many read it from lower shards.
    read_below: HashMap<usize, usize>,
}

fn tally<K: Hash + Eq + Copy>(counts: &mut HashMap<K, usize>, key: K, change: isize) {
    let count = counts.entry(key).or_default();
    *count = count.wrapping_add_signed(change);
    if *count == 0 {
        counts.remove(&key);
    }
}

impl Catalog {
    pub(crate) fn shard(&self, slot: usize) -> u8 {
        self.entries[slot].shard
    }

    pub(crate) fn count_on(&self, shard: u8) -> usize {
        self.placement.counts.get(&shard).copied().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn has_crossings(&self) -> bool {
        !self.placement.crossings.is_empty()
    }

    /// Each pair of a shard and a lower one that reads from it.
    pub(crate) fn crossings(&self) -> impl Iterator<Item = (u8, u8)> {
        self.placement.crossings.keys().copied()
    }

    pub(crate) fn is_read_below(&self, slot: usize) -> bool {
        self.placement.read_below.contains_key(&slot)
    }

    /// Those that read its topic directly.
    pub(crate) fn readers_of(&self, slot: usize) -> impl Iterator<Item = usize> {
        self.readers.get(&slot).into_iter().flatten().copied()
    }

    /// Those whose topics it reads directly.
    pub(crate) fn read_by(&self, slot: usize) -> impl Iterator<Item = usize> {
        let topics = self.info(slot).topics();
        topics.filter_map(|topic| self.find(topic))
    }

    /// Notes another shard for a subscription. Serving it there is up to the caller.
    pub(crate) fn place(&mut self, slot: usize, shard: u8) {
        let is_linked = |read: &usize| self.readers.get(read).is_some_and(|it| it.contains(&slot));
        let reads = self.read_by(slot).filter(is_linked).map(|it| (it, slot));
        let links = Vec::from_iter(reads.chain(self.readers_of(slot).map(|it| (slot, it))));
        let count = |catalog: &mut Catalog, change| {
            catalog.count_placed(slot, change);
            for &(read, reader) in &links {
                catalog.count_link(read, reader, change);
            }
        };
        count(self, -1);
        self.entries[slot].shard = shard;
        count(self, 1);
    }

    pub(super) fn count_placed(&mut self, slot: usize, change: isize) {
        tally(&mut self.placement.counts, self.entries[slot].shard, change);
    }

    pub(super) fn count_link(&mut self, read: usize, reader: usize, change: isize) {
        let shards @ (from, to) = (self.shard(read), self.shard(reader));
        if from > to {
            tally(&mut self.placement.read_below, read, change);
            let count = self.placement.crossings.entry(shards).or_default();
            *count = count.wrapping_add_signed(change);
            if *count == 0 {
                self.placement.crossings.remove(&shards);
            }
        }
    }
}
