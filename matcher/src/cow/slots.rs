//! Things under small numbers, in pages.
//!
//! Invariant: a new thing gets the lowest free number. So numbers follow from what is there, and a
//! restored engine hands out the same ones.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Index, IndexMut};

use super::Page;
use crate::checkpoint::{Codec, Read, Reader, Writer, damaged};

pub(crate) struct Slots<T, const PAGE: usize = 32> {
    /// All but the last are of full length.
    pages: Vec<Page<Vec<Option<T>>>>,
    free: BinaryHeap<Reverse<u32>>,
    len: usize,
}

/// [`Slots`] as they were at one moment.
pub(crate) struct Frozen<T, const PAGE: usize = 32>(pub Vec<Page<Vec<Option<T>>>>);

impl<T, const PAGE: usize> Default for Slots<T, PAGE> {
    fn default() -> Self {
        Slots {
            pages: Vec::new(),
            free: BinaryHeap::new(),
            len: 0,
        }
    }
}

impl<T: Clone, const PAGE: usize> Slots<T, PAGE> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// No thing has this number or a greater one.
    pub(crate) fn end(&self) -> usize {
        self.len + self.free.len()
    }

    /// The number that the next thing will get.
    pub(crate) fn vacant_key(&self) -> usize {
        self.free.peek().map_or(self.len, |it| it.0 as usize)
    }

    pub(crate) fn insert(&mut self, thing: T) -> usize {
        let key = self.vacant_key();
        match self.free.pop() {
            Some(_) => self.pages[key / PAGE][key % PAGE] = Some(thing),
            None if key.is_multiple_of(PAGE) => {
                // Most have one page, and few things in it.
                self.pages.reserve_exact(usize::from(key == 0));
                let mut page = Vec::with_capacity(if key == 0 { 1 } else { PAGE });
                page.push(Some(thing));
                self.pages.push(Page::Own(page));
            }
            None => self.pages[key / PAGE].push(Some(thing)),
        }
        self.len += 1;
        key
    }

    pub(crate) fn remove(&mut self, key: usize) -> T {
        let thing = self.pages[key / PAGE][key % PAGE].take();
        self.len -= 1;
        self.free.push(Reverse(key as u32));
        if self.len == 0 && self.pages.len() > 1 {
            *self = Slots::default();
        }
        thing.expect("the slot is in use")
    }

    #[inline]
    pub(crate) fn get(&self, key: usize) -> Option<&T> {
        self.pages.get(key / PAGE)?.get(key % PAGE)?.as_ref()
    }

    pub(crate) fn contains(&self, key: usize) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        let all = self.pages.iter().flat_map(|page| page.iter()).enumerate();
        all.filter_map(|(key, thing)| Some((key, thing.as_ref()?)))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.pages
            .iter_mut()
            .flat_map(|page| page.iter_mut().flatten())
    }

    /// By page: whether it has not been written to since [`Slots::share`].
    pub(crate) fn unchanged_pages(&self) -> impl Iterator<Item = bool> {
        self.pages.iter().map(Page::is_unchanged)
    }

    pub(crate) fn share(&mut self) -> Frozen<T, PAGE> {
        let pages = if self.len == 0 { 0 } else { self.pages.len() };
        Frozen(self.pages[..pages].iter_mut().map(Page::share).collect())
    }

    /// Adds a slot after all others, taken or free.
    pub(crate) fn append(&mut self, thing: Option<T>) -> usize {
        let key = self.len + self.free.len();
        if key.is_multiple_of(PAGE) {
            self.pages.push(Page::default());
        }
        match thing {
            Some(_) => self.len += 1,
            None => self.free.push(Reverse(key as u32)),
        }
        self.pages[key / PAGE].push(thing);
        key
    }
}

impl<T: Clone, const PAGE: usize> Frozen<T, PAGE> {
    pub(crate) fn thaw(self) -> Slots<T, PAGE> {
        let mut slots = Slots::default();
        for thing in self.0.into_iter().flat_map(Page::into_inner) {
            slots.append(thing);
        }
        slots
    }
}

/// As one list with gaps, whatever the size of a page.
impl<T: Codec + Clone, const PAGE: usize> Codec for Frozen<T, PAGE> {
    fn write(&self, out: &mut Writer) {
        out.put(&self.0.iter().map(|page| page.len()).sum::<usize>());
        for slot in self.0.iter().flat_map(|page| page.iter()) {
            out.put(slot);
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        let mut left = input.length()?;
        if left > u32::MAX as usize {
            return Err(damaged("a list is too long"));
        }
        let mut pages = Vec::new();
        while left > 0 {
            let page = (0..left.min(PAGE)).map(|_| input.get());
            pages.push(Page::Own(page.collect::<Read<_>>()?));
            left -= left.min(PAGE);
        }
        Ok(Frozen(pages))
    }
}

impl<T: Clone, const PAGE: usize> Index<usize> for Slots<T, PAGE> {
    type Output = T;

    #[inline]
    fn index(&self, key: usize) -> &T {
        self.get(key).expect("the slot is in use")
    }
}

impl<T: Clone, const PAGE: usize> IndexMut<usize> for Slots<T, PAGE> {
    #[inline]
    fn index_mut(&mut self, key: usize) -> &mut T {
        let slot = &mut self.pages[key / PAGE][key % PAGE];
        slot.as_mut().expect("the slot is in use")
    }
}
