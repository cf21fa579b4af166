//! State that subscriptions share: kept once for each leaf and definition, while any uses it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::Hash;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::{Deref, DerefMut};

use foldhash::HashMap;
use harken_lang::{Duration, Time};
use slab::Slab;

use super::debut::CohortId;
use super::save::Renamed;
use super::timers::{Chore, Timers};
use super::view::Context;
use crate::checkpoint::{Codec, Read, codec, damaged, require};
use crate::index::{Index, LeafId};
use crate::target::{Taker, Target};

pub(super) trait State: Default {
    /// What makes two of them equal, besides their leaf.
    type Definition: Clone + Hash + Eq;
    /// What a checkpoint holds of it.
    type Saved: Codec + Send;
    const TAKER: Taker;

    /// Whether a newcomer can use it without seeing events from before its own time. If it
    /// `is_awaited`, such events may still be on their way to it.
    fn admits_newcomers(&self, is_awaited: bool) -> bool;
    fn entries(&self) -> usize;
    /// When some of it will be of no more use, and how long such state lives.
    fn expiry(
        &self,
        definition: &Self::Definition,
        retention: Duration,
    ) -> Option<(Time, Duration)>;
    /// Frees what nothing at or after `now` can need.
    fn expire(&mut self, definition: &Self::Definition, retention: Duration, now: Time);
    /// Must be quick however much it holds: see [`crate::cow`].
    fn save(&mut self, definition: &Self::Definition) -> Self::Saved;
    /// Fills one that is empty.
    fn restore(&mut self, saved: Self::Saved, definition: &Self::Definition, context: Context<'_>);
}

pub(super) struct Item<S: State> {
    /// Boxed, so that what changes with each event lies in few cache lines.
    pub definition: Box<S::Definition>,
    pub state: S,
    pub domain: u32,
    pub leaf: LeafId,
    private_to: Option<u32>,
    /// The cohort that it was made for, whose muted results it gets.
    pub cohort: Option<CohortId>,
    target: Target,
    /// How long each subscription needs events kept, and how many times it uses the item.
    users: BTreeMap<(Duration, Target), u32>,
    /// The longest of those.
    pub retention: Duration,
    chore: Chore,
    /// The number of the last event before it was made.
    born: u64,
    /// Whether it is the one of its kind that newcomers ask.
    is_newest: bool,
    /// Work that its users have yet to be charged.
    pub owed: u64,
}

pub(super) struct SavedItem<T> {
    pub target: Target,
    chore: Chore,
    born: u64,
    is_newest: bool,
    cohort: Option<CohortId>,
    state: T,
}

codec!(SavedItem<T> { target, chore, born, is_newest, cohort, state });

/// While a checkpoint is restored, each operator gets the very items that it had.
#[derive(Default)]
struct Rewiring {
    /// The saved slots of those that the operator at hand will ask for.
    expected: VecDeque<u32>,
    /// By saved slot.
    slots: HashMap<u32, usize>,
    has_failed: bool,
}

/// One subscription's hold on an item.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub subscription: Target,
    pub retention: Duration,
    pub domain: u32,
    /// The number of the last event so far, and whether any still waits in the domain.
    pub born: u64,
    pub is_behind: bool,
    pub cohort: Option<CohortId>,
    pub private_to: Option<u32>,
}

/// A domain, the one owner who may use it if not all may, a leaf, and a definition.
type Kind<S> = (u32, Option<u32>, LeafId, <S as State>::Definition);

pub(super) struct Shared<S: State> {
    items: Slab<Item<S>>,
    /// The newest of each kind.
    newest: HashMap<Kind<S>, usize>,
    serial: u64,
    rewiring: Option<Rewiring>,
}

impl<S: State> Default for Shared<S> {
    fn default() -> Shared<S> {
        Shared {
            items: Slab::new(),
            newest: HashMap::default(),
            serial: 0,
            rewiring: None,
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
        let key = (claim.domain, claim.private_to, leaf, definition);
        let saved_as = self.rewiring.as_mut().map(|it| it.expected.pop_front());
        let known = match (&self.rewiring, saved_as) {
            (Some(rewiring), Some(saved)) => saved.and_then(|it| rewiring.slots.get(&it)),
            _ => self.newest.get(&key).filter(|slot| {
                let item = &self.items[**slot];
                item.admits_newcomers(claim.is_behind && item.born < claim.born)
            }),
        };
        let slot = match known {
            Some(&slot) => {
                index.release(leaf);
                slot
            }
            None => {
                self.serial += 1;
                let target = Target::new(S::TAKER, self.serial, self.items.vacant_key());
                index.attach(leaf, target);
                let (definition, state) = (Box::new(key.3.clone()), S::default());
                let (users, retention) = (BTreeMap::new(), Duration::ZERO);
                match (&mut self.rewiring, saved_as.flatten()) {
                    (Some(rewiring), Some(saved)) => {
                        rewiring.slots.insert(saved, target.slot());
                    }
                    (Some(rewiring), None) => rewiring.has_failed = true,
                    (None, _) => self.make_newest(key, target.slot()),
                }
                self.items.insert(Item {
                    definition,
                    state,
                    domain: claim.domain,
                    leaf,
                    private_to: claim.private_to,
                    target,
                    users,
                    retention,
                    chore: Chore::NONE,
                    born: claim.born,
                    cohort: claim.cohort,
                    is_newest: true,
                    owed: 0,
                })
            }
        };
        let item = &mut self.items[slot];
        item.settle(index);
        *item
            .users
            .entry((claim.retention, claim.subscription))
            .or_default() += 1;
        item.retention = item.retention.max(claim.retention);
        slot as u32
    }

    fn make_newest(&mut self, kind: Kind<S>, slot: usize) {
        if let Some(older) = self.newest.insert(kind, slot) {
            self.items[older].is_newest = false;
        }
    }

    /// Has newcomers ask this item, and no longer its twin.
    pub(super) fn renew(&mut self, slot: usize) {
        self.make_newest(self.items[slot].kind(), slot);
        self.items[slot].is_newest = true;
    }

    /// Moves an item to another domain. Unless it `is_private`, newcomers there will ask it; or
    /// else its twin, which is given.
    pub(super) fn rehome(&mut self, slot: usize, domain: u32, is_private: bool) -> Option<Target> {
        let item = &mut self.items[slot];
        if item.domain == domain {
            return None;
        }
        let kind = std::mem::take(&mut item.is_newest).then(|| item.kind());
        item.domain = domain;
        let (mut kind, _) = self.newest.remove_entry(&kind?).filter(|_| !is_private)?;
        kind.0 = domain;
        let newest = *self.newest.entry(kind).or_insert(slot);
        item.is_newest = newest == slot;
        (newest != slot).then(|| self.items[newest].target)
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
        item.settle(index);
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
        self.items[into].settle(index);
        self.items[from].settle(index);
        let mut retired = self.remove(from, index);
        self.items[into].users.append(&mut retired.users);
        retired
    }

    /// The item of this kind that was made last.
    pub(super) fn newest(
        &self,
        claim: Claim,
        leaf: LeafId,
        definition: &S::Definition,
    ) -> Option<Target> {
        self.newest
            .get(&(claim.domain, claim.private_to, leaf, definition.clone()))
            .map(|slot| self.items[*slot].target)
    }

    fn remove(&mut self, slot: usize, index: &mut Index) -> Item<S> {
        let item = self.items.remove(slot);
        if item.is_newest {
            self.newest.remove(&item.kind());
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

    pub(super) fn pair_mut(&mut self, one: usize, other: usize) -> (&mut Item<S>, &mut Item<S>) {
        self.items.get2_mut(one, other).expect("they are two")
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &S> {
        self.items.iter().map(|(_, item)| &item.state)
    }

    pub(super) fn settle_all(&mut self, index: &mut Index) {
        self.items
            .iter_mut()
            .for_each(|(_, item)| item.settle(index));
    }

    pub(super) fn save(&mut self) -> Vec<SavedItem<S::Saved>> {
        let saved = self.items.iter_mut().map(|(_, item)| SavedItem {
            target: item.target,
            chore: item.chore,
            born: item.born,
            is_newest: item.is_newest,
            cohort: item.cohort,
            state: item.state.save(&item.definition),
        });
        saved.collect()
    }

    /// Has the next calls of [`Shared::acquire`] give what was saved in the slots of `wiring`.
    pub(super) fn expect(&mut self, wiring: &[(Taker, u32)]) {
        let rewiring = self.rewiring.get_or_insert_default();
        rewiring.has_failed |= !rewiring.expected.is_empty();
        let own = wiring.iter().filter(|(taker, _)| *taker == S::TAKER);
        rewiring.expected.extend(own.map(|(_, slot)| slot));
    }

    /// Fills the items, once all their users have acquired them.
    pub(super) fn restore(
        &mut self,
        saved: Vec<SavedItem<S::Saved>>,
        context: Context<'_>,
        timers: &mut [Timers],
        renamed: &mut Renamed,
    ) -> Read<()> {
        const MISFIT: &str = "its queries need other state than it holds";
        let Rewiring {
            expected,
            mut slots,
            has_failed,
        } = self.rewiring.take().unwrap_or_default();
        require(
            !has_failed && expected.is_empty() && slots.len() == saved.len(),
            MISFIT,
        )?;
        for saved in saved {
            let slot = slots.remove(&(saved.target.slot() as u32));
            let item = &mut self.items[slot.ok_or_else(|| damaged(MISFIT))?];
            (item.chore, item.born, item.is_newest) = (saved.chore, saved.born, saved.is_newest);
            item.cohort = saved.cohort;
            item.state.restore(saved.state, &item.definition, context);
            timers[item.domain as usize].restore_chore(item.chore, item.target);
            renamed.insert(saved.target, item.target);
            self.newest
                .extend(item.is_newest.then(|| (item.kind(), item.target.slot())));
        }
        Ok(())
    }
}

impl<S: State> Item<S> {
    pub(super) fn target(&self) -> Target {
        self.target
    }

    /// Charges its users its work so far, and its leaf's. This must come before they change.
    fn settle(&mut self, index: &mut Index) {
        index.settle(self.leaf);
        let work = std::mem::take(&mut self.owed) + index.bills.take_due(self.target);
        if work > 0 {
            for (_, subscription) in self.users.keys() {
                index.bills.charge(*subscription, work);
            }
        }
    }

    pub(super) fn rename_user(&mut self, before: Target, after: Target) {
        // There are few lengths among many users.
        let mut next = self.users.keys().next().map(|(retention, _)| *retention);
        while let Some(retention) = next {
            if let Some(uses) = self.users.remove(&(retention, before)) {
                self.users.insert((retention, after), uses);
            }
            let mut longer = self
                .users
                .range((Excluded((retention, Target::LAST)), Unbounded));
            next = longer.next().map(|((retention, _), _)| *retention);
        }
    }

    /// Its leaf, and one of its users. They all see the same of an event.
    pub(super) fn listener(&self) -> (LeafId, Target) {
        let ((_, user), _) = self.users.first_key_value().expect("it goes with the last");
        (self.leaf, *user)
    }

    fn kind(&self) -> Kind<S> {
        (
            self.domain,
            self.private_to,
            self.leaf,
            (*self.definition).clone(),
        )
    }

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
        if self.chore == Chore::NONE
            && let Some((time, lifetime)) = self.state.expiry(&self.definition, self.retention)
            && lifetime != Duration::FOREVER
        {
            self.chore = timers.add_chore(time, lifetime, self.target);
        }
    }

    pub(super) fn sweep(&mut self, now: Time, timers: &mut Timers) {
        self.state.expire(&self.definition, self.retention, now);
        self.chore = Chore::NONE;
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
