//! Keeps equal things once, under small dense numbers, for as long as something uses them.

use std::hash::{BuildHasher, Hash};
use std::ops::Index;

use hashbrown::{Equivalent, HashTable};

pub(crate) struct Interner<T> {
    /// Each thing, and how many use it.
    slots: Vec<Option<(T, std::num::NonZeroU32)>>,
    free: Vec<u32>,
    table: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl<T> Default for Interner<T> {
    fn default() -> Interner<T> {
        Interner {
            slots: Vec::new(),
            free: Vec::new(),
            table: HashTable::new(),
            hasher: Default::default(),
        }
    }
}

impl<T: Hash + Eq> Interner<T> {
    #[inline]
    pub(crate) fn find(&self, wanted: &(impl Hash + Equivalent<T> + ?Sized)) -> Option<u32> {
        self.table
            .find(self.hasher.hash_one(wanted), |&id| {
                wanted.equivalent(&self[id])
            })
            .copied()
    }

    /// Counts one more use of `thing`. Gives its number, and whether it is new.
    pub(crate) fn acquire(&mut self, thing: T) -> (u32, bool) {
        if let Some(id) = self.find(&thing) {
            self.retain(id);
            return (id, false);
        }
        let id = self.free.pop().unwrap_or(self.slots.len() as u32);
        let hash = self.hasher.hash_one(&thing);
        *slot(&mut self.slots, id) = Some((thing, std::num::NonZeroU32::MIN));
        let Interner { slots, hasher, .. } = self;
        self.table.insert_unique(hash, id, |&id| {
            slots[id as usize]
                .as_ref()
                .map_or(0, |it| hasher.hash_one(&it.0))
        });
        (id, true)
    }

    /// Counts one more use, and says how many there are.
    pub(crate) fn retain(&mut self, id: u32) -> u32 {
        let (_, uses) = self.slots[id as usize].as_mut().expect("it is in use");
        *uses = uses.checked_add(1).expect("uses fit in memory");
        uses.get()
    }

    /// How many use it.
    pub(crate) fn uses(&self, id: u32) -> u32 {
        self.slots[id as usize].as_ref().map_or(0, |it| it.1.get())
    }

    /// Counts one use less, and gives the thing back if that was the last.
    pub(crate) fn release(&mut self, id: u32) -> Option<T> {
        let (_, uses) = self.slots[id as usize].as_mut().expect("it is in use");
        if let Some(fewer) = std::num::NonZeroU32::new(uses.get() - 1) {
            *uses = fewer;
            return None;
        }
        let (thing, _) = self.slots[id as usize].take()?;
        self.table
            .find_entry(self.hasher.hash_one(&thing), |&it| it == id)
            .ok()?
            .remove();
        self.free.push(id);
        Some(thing)
    }

    #[inline]
    pub(crate) fn prefetch(&self, id: u32) {
        crate::cpu::prefetch(&self.slots[id as usize]);
    }

    /// Each thing, by its number.
    pub(crate) fn to_vec(&self) -> Vec<Option<T>>
    where
        T: Clone,
    {
        self.slots
            .iter()
            .map(|slot| slot.as_ref().map(|it| it.0.clone()))
            .collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.slots[id as usize].as_ref().expect("it is in use").0
    }
}

/// The place for `id` in a vector that lies beside an interner, which grows to have one.
pub(crate) fn slot<T: Default>(beside: &mut Vec<T>, id: u32) -> &mut T {
    if beside.len() <= id as usize {
        beside.resize_with(id as usize + 1, T::default);
    }
    &mut beside[id as usize]
}
