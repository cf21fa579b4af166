//! State that subscriptions share: kept once for each leaf and definition, while any uses it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use foldhash::HashMap;
use harken_lang::{Duration, Time};
use slab::Slab;

use super::timers::Timers;
use crate::index::{Index, LeafId};
use crate::target::{Taker, Target};

pub(super) trait State: Default {
    /// What makes two of them equal, besides their leaf.
    type Definition: Clone + Hash + Eq;
    const TAKER: Taker;

    /// Whether a newcomer can use it without seeing events from before its own time.
    fn admits_newcomers(&self) -> bool;
    fn entries(&self) -> usize;
    /// When some of it will be of no more use, and how long such state lives.
    fn expiry(
        &self,
        definition: &Self::Definition,
        retention: Duration,
    ) -> Option<(Time, Duration)>;
    /// Frees what nothing at or after `now` can need.
    fn expire(&mut self, definition: &Self::Definition, retention: Duration, now: Time);
}

pub(super) struct Item<S: State> {
    /// Boxed, so that what changes with each event lies in few cache lines.
    pub definition: Box<S::Definition>,
    pub state: S,
    pub domain: u32,
    leaf: LeafId,
    target: Target,
    /// How long each subscription needs events kept, and how many times it uses the item.
    users: BTreeMap<(Duration, Target), u32>,
    /// The longest of those.
    pub retention: Duration,
    has_chore: bool,
}

/// One subscription's hold on an item.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub subscription: Target,
    pub retention: Duration,
    pub domain: u32,
}

pub(super) struct Shared<S: State> {
    items: Slab<Item<S>>,
    /// The newest of each kind.
    newest: HashMap<(u32, LeafId, S::Definition), usize>,
    serial: u64,
}

impl<S: State> Default for Shared<S> {
    fn default() -> Shared<S> {
        Shared {
            items: Slab::new(),
            newest: HashMap::default(),
            serial: 0,
        }
    }
}

impl<S: State> Shared<S> {
    /// Takes over one use of `leaf`, and gives the slot of an item that it feeds.
    pub(super) fn acquire(
        &mut self,
        leaf: LeafId,
        definition: S::Definition,
        claim: Claim,
        index: &mut Index,
    ) -> u32 {
        let key = (claim.domain, leaf, definition);
        let slot = match self
            .newest
            .get(&key)
            .filter(|slot| self.items[**slot].admits_newcomers())
        {
            Some(&slot) => {
                index.release(leaf);
                slot
            }
            None => {
                self.serial += 1;
                let target = Target::new(S::TAKER, self.serial, self.items.vacant_key());
                index.attach(leaf, target);
                let (definition, state) = (Box::new(key.2.clone()), S::default());
                let (users, retention) = (BTreeMap::new(), Duration::ZERO);
                self.newest.insert(key, target.slot());
                self.items.insert(Item {
                    definition,
                    state,
                    domain: claim.domain,
                    leaf,
                    target,
                    users,
                    retention,
                    has_chore: false,
                })
            }
        };
        let item = &mut self.items[slot];
        *item
            .users
            .entry((claim.retention, claim.subscription))
            .or_default() += 1;
        item.retention = item.retention.max(claim.retention);
        slot as u32
    }

    /// Gives the item back if that was its last use.
    pub(super) fn release(
        &mut self,
        slot: u32,
        claim: Claim,
        index: &mut Index,
    ) -> Option<Item<S>> {
        let (item, user) = (
            &mut self.items[slot as usize],
            (claim.retention, claim.subscription),
        );
        if let Some(uses @ 2..) = item.users.remove(&user) {
            item.users.insert(user, uses - 1);
        }
        if let Some(((longest, _), _)) = item.users.last_key_value() {
            item.retention = *longest;
            return None;
        }
        Some(self.remove(slot as usize, index))
    }

    /// Hands the users of the item `from` to the item `into`, and gives the former back.
    pub(super) fn absorb(&mut self, into: usize, from: usize, index: &mut Index) -> Item<S> {
        let mut retired = self.remove(from, index);
        self.items[into].users.append(&mut retired.users);
        retired
    }

    /// The item of this kind that was made last.
    pub(super) fn newest(
        &self,
        domain: u32,
        leaf: LeafId,
        definition: &S::Definition,
    ) -> Option<Target> {
        self.newest
            .get(&(domain, leaf, definition.clone()))
            .map(|slot| self.items[*slot].target)
    }

    fn remove(&mut self, slot: usize, index: &mut Index) -> Item<S> {
        let item = self.items.remove(slot);
        let key = (item.domain, item.leaf, (*item.definition).clone());
        if self.newest.get(&key) == Some(&slot) {
            self.newest.remove(&key);
        }
        index.detach(item.leaf, item.target);
        index.release(item.leaf);
        item
    }

    pub(super) fn domain_of(&self, target: Target) -> Option<u32> {
        self.items
            .get(target.slot())
            .filter(|item| item.target == target)
            .map(|item| item.domain)
    }

    #[inline]
    pub(super) fn item(&self, slot: usize) -> &Item<S> {
        &self.items[slot]
    }

    #[inline]
    pub(super) fn item_mut(&mut self, slot: usize) -> &mut Item<S> {
        &mut self.items[slot]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &S> {
        self.items.iter().map(|(_, item)| &item.state)
    }
}

impl<S: State> Item<S> {
    /// Holds it to the cap, which those who need the most of it answer for.
    pub(super) fn tend(
        &mut self,
        cap: usize,
        timers: &mut Timers,
        overgrown: &mut BTreeSet<Target>,
    ) {
        if self.entries() > cap {
            let greediest = self
                .users
                .keys()
                .rev()
                .take_while(|(retention, _)| *retention == self.retention);
            overgrown.extend(greediest.map(|(_, subscription)| subscription));
        }
        self.schedule(timers);
    }

    /// Sees to it that its state will be freed.
    #[inline]
    pub(super) fn schedule(&mut self, timers: &mut Timers) {
        if !self.has_chore
            && let Some((time, lifetime)) = self.state.expiry(&self.definition, self.retention)
            && lifetime != Duration::FOREVER
        {
            self.has_chore = true;
            timers.add_chore(time, lifetime, self.target);
        }
    }

    pub(super) fn sweep(&mut self, now: Time, timers: &mut Timers) {
        self.state.expire(&self.definition, self.retention, now);
        self.has_chore = false;
        self.schedule(timers);
    }
}

impl<S: State> Deref for Item<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

impl<S: State> DerefMut for Item<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state
    }
}
