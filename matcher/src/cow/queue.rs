//! A queue in pages. A short one is a single `VecDeque`.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use super::Page;
use crate::checkpoint::{Codec, Read, Reader, Writer};
use crate::cpu::{prefetch, prefetch_after};

const PAGE: usize = 128;

/// Invariant: `first` is empty only if all is, and all of `rest` but the last are full.
pub(crate) struct Queue<T> {
    first: Page<VecDeque<T>>,
    #[allow(clippy::box_collection, reason = "most queues have none")]
    rest: Option<Box<VecDeque<Page<VecDeque<T>>>>>,
}

impl<T> Default for Queue<T> {
    fn default() -> Queue<T> {
        Queue {
            first: Page::default(),
            rest: None,
        }
    }
}

impl<T: Clone> Queue<T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        let rest = self.rest.as_ref().map_or(0, |rest| {
            (rest.len() - 1) * PAGE + rest[rest.len() - 1].len()
        });
        self.first.len() + rest
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<&T> {
        self.first.front()
    }

    #[inline]
    pub(crate) fn get(&self, at: usize) -> Option<&T> {
        match at.checked_sub(self.first.len()) {
            None => self.first.get(at),
            Some(at) => self.rest.as_ref()?.get(at / PAGE)?.get(at % PAGE),
        }
    }

    #[inline]
    pub(crate) fn push_back(&mut self, thing: T) {
        if self.rest.is_none() && self.first.len() < PAGE {
            let first = &mut *self.first;
            // Most never hold a second thing.
            first.reserve_exact(usize::from(first.capacity() == 0));
            return first.push_back(thing);
        }
        let rest = self.rest.get_or_insert_default();
        match rest.back_mut().filter(|last| last.len() < PAGE) {
            Some(last) => last.push_back(thing),
            None => {
                let mut page = VecDeque::with_capacity(PAGE);
                page.push_back(thing);
                rest.push_back(Page::Own(page));
            }
        }
    }

    #[inline]
    pub(crate) fn pop_front(&mut self) -> Option<T> {
        let thing = self.first.pop_front();
        if let Some(rest) = self.rest.as_mut().filter(|_| self.first.is_empty()) {
            self.first = rest.pop_front().unwrap_or_default();
            self.rest.take_if(|rest| rest.is_empty());
        }
        thing
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        let rest = self.rest.iter().flat_map(|rest| rest.iter());
        self.first.iter().chain(rest.flat_map(|page| page.iter()))
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.first.retain(&keep);
        let rest = self.rest.take().into_iter().flat_map(|rest| *rest);
        rest.flat_map(Page::into_inner)
            .filter(keep)
            .for_each(|thing| self.push_back(thing));
    }

    /// Where the things that meet `is_before` end. They must all come first.
    pub(crate) fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let within = |page: &VecDeque<T>| page.partition_point(&is_before);
        let rest = self.rest.as_deref();
        let begun = rest.map_or(0, |rest| rest.partition_point(|page| is_before(&page[0])));
        match rest.zip(begun.checked_sub(1)) {
            Some((rest, last)) => self.first.len() + last * PAGE + within(&rest[last]),
            None => within(&self.first),
        }
    }

    /// Asks for both ends of a short queue.
    #[inline]
    pub(crate) fn prefetch(&self) {
        let (older, newer) = self.first.as_slices();
        prefetch(&older[..older.len().min(3)]);
        prefetch_after(if newer.is_empty() { older } else { newer });
    }

    /// A copy that later changes do not reach.
    pub(crate) fn share(&mut self) -> Queue<T> {
        if self.first.is_empty() {
            return Queue::default();
        }
        let rest = self.rest.as_mut();
        Queue {
            first: self.first.share(),
            rest: rest.map(|rest| Box::new(rest.iter_mut().map(Page::share).collect())),
        }
    }
}

impl<T: Codec + Clone> Codec for Queue<T> {
    fn write(&self, out: &mut Writer) {
        out.put(&self.len());
        self.iter().for_each(|thing| out.put(thing));
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        let mut queue = Queue::default();
        for _ in 0..input.length()? {
            queue.push_back(input.get()?);
        }
        Ok(queue)
    }
}

impl<T: Clone> Index<usize> for Queue<T> {
    type Output = T;

    #[inline]
    fn index(&self, at: usize) -> &T {
        self.get(at).expect("it is in the queue")
    }
}

impl<T: Clone> IndexMut<usize> for Queue<T> {
    #[inline]
    fn index_mut(&mut self, at: usize) -> &mut T {
        match (at.checked_sub(self.first.len()), &mut self.rest) {
            (Some(at), Some(rest)) => &mut rest[at / PAGE][at % PAGE],
            _ => &mut self.first[at],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_a_deque_whose_copies_stay_as_they_were() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut queue, mut model, mut copies) = (Queue::default(), VecDeque::new(), Vec::new());
        for step in 0..20_000_usize {
            let is_growing = step / 2000 % 2 == 0;
            match rng.u16(..1000) {
                0 => {
                    queue.retain(|it: &(usize, u8)| it.1 < 200);
                    model.retain(|it: &(usize, u8)| it.1 < 200);
                }
                1..10 => copies.push((queue.share(), model.clone())),
                10..200 if !model.is_empty() => {
                    let (at, mark) = (rng.usize(..model.len()), rng.u8(..));
                    (queue[at].1, model[at].1) = (mark, mark);
                }
                roll if (roll < 800) == is_growing => {
                    queue.push_back((step, 0));
                    model.push_back((step, 0));
                }
                _ => assert_eq!(queue.pop_front(), model.pop_front()),
            }
            let bound = step.saturating_sub(rng.usize(..2000));
            assert_eq!(
                (queue.len(), queue.partition_point(|it| it.0 < bound)),
                (model.len(), model.partition_point(|it| it.0 < bound))
            );
        }
        assert!(copies.iter().any(|(_, model)| model.len() > 3 * PAGE));
        assert!(copies.iter().all(|(copy, model)| copy.iter().eq(model)));
    }
}
