//! Which shard a subscription goes to.
//!
//! Invariant: between changes, no subscription is on a higher shard than a topic that it reads. So
//! results flow one way, and no two shards wait for each other.

use std::collections::{BTreeMap, BTreeSet};

use harken_lang::Subscription;
use roaring::RoaringBitmap;

use crate::engine::domain::AT_ONCE;
use crate::engine::{Engine, aliases};

impl Engine {
    /// The shard that `subscription` would be on if it alone were applied now.
    pub fn shard_for(&self, subscription: &Subscription) -> u16 {
        let held = self.catalog.find(subscription.topic());
        let shard = match held.map(|slot| self.catalog.shard(slot)) {
            Some(shard) => self.ceiling(subscription).map_or(shard, |it| it.min(shard)),
            None => self.first_shard(subscription),
        };
        shard.into()
    }

    pub(in crate::engine) fn first_shard(&self, subscription: &Subscription) -> u8 {
        if !self.shards.are_several() {
            return 0;
        }
        let topic = subscription.topic();
        self.ceiling(subscription)
            .unwrap_or_else(|| hashed(topic.owner.as_str(), topic.name.as_str(), self.shards.count))
    }

    /// The highest shard that it can be on, if it is bound at all.
    fn ceiling(&self, subscription: &Subscription) -> Option<u8> {
        // Models and views are state that several share, and only shard 0 hands out jobs.
        let is_pinned = subscription.plan().query.ending.is_some()
            || !aliases(subscription).is_empty()
            || self.rights.pins(&subscription.topic().owner)
            || self.catalog.outside.contains(subscription.topic());
        let shard_of = |topic| {
            self.catalog
                .find(topic)
                .map_or(0, |it| self.catalog.shard(it))
        };
        let read = subscription.topics().map(shard_of);
        read.chain(is_pinned.then_some(0)).min()
    }

    /// Puts new subscriptions that are connected by their topics on the lowest of their shards.
    pub(in crate::engine) fn put_together(&mut self, added: &RoaringBitmap) {
        if !self.catalog.has_crossings() {
            return;
        }
        let (catalog, mut lowered) = (&self.catalog, BTreeMap::new());
        let readers = added.iter().map(|slot| slot as usize);
        let readers = readers.filter(|slot| catalog.read_by(*slot).next().is_some());
        let mut ahead = BTreeSet::from_iter(readers.map(|slot| (catalog.shard(slot), slot)));
        while let Some((shard, slot)) = ahead.pop_first() {
            for other in catalog.read_by(slot).chain(catalog.readers_of(slot)) {
                if added.contains(other as u32)
                    && catalog.shard(other) > shard
                    && !lowered.contains_key(&other)
                {
                    lowered.insert(other, shard);
                    ahead.insert((shard, other));
                }
            }
        }
        for (slot, shard) in lowered {
            self.catalog.place(slot, shard);
            self.align(slot);
        }
    }

    /// Notes lower shards for the edited subscriptions that need them, and then for their readers.
    /// Gives all those, for the caller to start anew.
    pub(in crate::engine) fn lower(
        &mut self,
        edits: &BTreeMap<usize, Subscription>,
    ) -> BTreeSet<usize> {
        let mut lowered = BTreeSet::new();
        if !self.shards.are_several() {
            return lowered;
        }
        let bounds = edits.iter();
        let bounds = bounds.filter_map(|(slot, it)| Some((self.ceiling(it)?, *slot)));
        let mut ahead = BTreeSet::from_iter(bounds);
        while let Some((shard, slot)) = ahead.pop_first() {
            if self.catalog.shard(slot) > shard {
                self.catalog.place(slot, shard);
                lowered.insert(slot);
                ahead.extend(self.catalog.readers_of(slot).map(|reader| (shard, reader)));
            }
        }
        lowered
    }

    /// Moves to shard 0 the subscriptions that a new policy wants there, and their readers. Says how
    /// many have lost their state by that, if this is shard 0.
    pub(in crate::engine) fn pin_owners(&mut self) -> usize {
        if !self.shards.are_several() {
            return 0;
        }
        let catalog = &self.catalog;
        let pinned = catalog
            .slots()
            .filter(|it| self.rights.pins(catalog.info(*it).owner()));
        let moved = pinned.flat_map(|slot| catalog.downstream(slot).into_iter().chain([slot]));
        let moved = moved.filter(|slot| catalog.shard(*slot) > 0);
        let mut reset = 0;
        for target in BTreeSet::from_iter(moved.map(|it| catalog.info(it).entry.target)) {
            let slot = target.slot();
            self.catalog.place(slot, 0);
            self.align(slot);
            if self.runs(slot) && self.has_state(slot) {
                let reason = "it has moved to shard 0, which alone runs rules that rest on tables";
                self.tell_of_reset(slot, reason.into());
                reset += 1;
            }
        }
        reset
    }

    /// Notes new shards for those that have nothing to carry, and says how many they are.
    pub(super) fn spread(&mut self) -> usize {
        let mut moved = 0;
        for slot in Vec::from_iter(self.catalog.slots()) {
            let info = self.catalog.info(slot);
            let shard = hashed(info.owner().as_str(), info.name(), self.shards.count);
            if shard != self.catalog.shard(slot) && self.is_free(slot) {
                self.catalog.place(slot, shard);
                moved += 1;
            }
        }
        moved
    }

    fn is_free(&self, slot: usize) -> bool {
        let (info, outside) = (self.catalog.info(slot), &self.catalog.outside);
        self.domain_of(slot) == Some(AT_ONCE)
            && !self.catalog.is_read(slot)
            && info.topics().next().is_none()
            && !self.shards.muting.contains(slot as u32)
            && info.uses().is_empty()
            && !self.rights.pins(info.owner())
            && (outside.is_empty() || !outside.contains(&info.topic()))
    }
}

/// The jump consistent hash (Lamping and Veach, 2014) of the FNV-1a hash of `owner.name`.
///
/// A replay of the log must place as its first run did, so this can never change.
fn hashed(owner: &str, name: &str, count: u8) -> u8 {
    let bytes = owner.bytes().chain([b'.']).chain(name.bytes());
    let mut key = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    let (mut shard, mut next) = (0, 0);
    while next < u64::from(count) {
        shard = next;
        key = key.wrapping_mul(2_862_933_555_777_941_757).wrapping_add(1);
        next = ((shard + 1) << 31) / ((key >> 33) + 1);
    }
    shard as u8
}
