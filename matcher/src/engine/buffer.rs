//! The events that wait in one domain, in order.
//!
//! Cost: most come last and leave first, in constant time. Any other is a binary search, and moves
//! part of one page.

use std::collections::VecDeque;
use std::sync::Arc;

use harken_lang::Tables;

use super::domain::Place;
use crate::checkpoint::{Codec, Read, Reader, Writer, codec};
use crate::cow::Page;
use crate::reader::{Masked, Record};
use crate::target::Target;

const PAGE: usize = 128;

#[derive(Clone)]
pub(super) struct Waiting {
    pub record: Arc<Record>,
    pub targets: Vec<Target>,
    pub masked: Masked,
    /// As they were when it arrived, if anything here reads them after the index.
    pub tables: Option<Arc<Tables>>,
    /// Whether its results come too late, or too early, for anything with state.
    pub is_barred: bool,
}

codec!(Waiting {
    record,
    targets,
    tables,
    is_barred
} since 4 { masked });

/// Invariant: a page is empty only if it is the only one.
#[derive(Default)]
pub(super) struct Buffer {
    pages: VecDeque<Page<VecDeque<(Place, Waiting)>>>,
    len: usize,
    data_bytes: usize,
}

impl Buffer {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn data_bytes(&self) -> usize {
        self.data_bytes
    }

    #[inline]
    pub(super) fn first(&self) -> Option<&Place> {
        self.pages.front()?.front().map(|(place, _)| place)
    }

    pub(super) fn last(&self) -> Option<&Place> {
        self.pages.back()?.back().map(|(place, _)| place)
    }

    pub(super) fn pop_first(&mut self) -> Option<(Place, Waiting)> {
        let first = self.pages.front_mut()?.pop_front()?;
        if self.pages.len() > 1 && self.pages[0].is_empty() {
            self.pages.pop_front();
        }
        self.len -= 1;
        // A trigger may have read more fields of it meanwhile.
        self.data_bytes = (self.data_bytes).saturating_sub(first.1.record.data_bytes());
        Some(first)
    }

    /// What waits at `place`; or else what `make` gives, which then does.
    pub(super) fn at(&mut self, place: &Place, make: impl FnOnce() -> Waiting) -> &mut Waiting {
        let is_last = self.last().is_none_or(|last| last < place);
        if is_last && self.pages.back().is_none_or(|last| last.len() >= PAGE) {
            self.pages.push_back(Page::default());
        }
        let mut page = self.pages.len() - 1;
        if !is_last {
            page = self.pages.partition_point(|it| it[it.len() - 1].0 < *place);
            if self.pages[page].len() >= 2 * PAGE {
                let later = self.pages[page].split_off(PAGE);
                self.pages.insert(page + 1, Page::Own(later));
                page += usize::from(self.pages[page][PAGE - 1].0 < *place);
            }
        }
        let page = &mut *self.pages[page];
        let at = if is_last {
            page.len()
        } else {
            page.partition_point(|(other, _)| other < place)
        };
        if page.get(at).is_none_or(|(other, _)| other != place) {
            page.insert(at, (place.clone(), make()));
            self.len += 1;
            self.data_bytes += page[at].1.record.data_bytes();
        }
        &mut page[at].1
    }

    /// Takes in all that waits in `other`.
    pub(super) fn merge(&mut self, other: Buffer) {
        for (place, mut waiting) in other.pages.into_iter().flat_map(Page::into_inner) {
            let (mut targets, tables) =
                (std::mem::take(&mut waiting.targets), waiting.tables.take());
            let masked = std::mem::take(&mut waiting.masked);
            let merged = self.at(&place, || waiting);
            merged.masked.merge(&masked);
            merged.tables = merged.tables.take().or(tables);
            merged.targets.append(&mut targets);
            merged.targets.sort();
        }
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Waiting> {
        self.pages
            .iter_mut()
            .flat_map(|page| page.iter_mut())
            .map(|(_, waiting)| waiting)
    }

    /// A copy that later changes do not reach.
    pub(super) fn share(&mut self) -> Buffer {
        Buffer {
            pages: self.pages.iter_mut().map(Page::share).collect(),
            ..*self
        }
    }
}

impl Codec for Buffer {
    fn write(&self, out: &mut Writer) {
        out.put(&self.len);
        self.pages
            .iter()
            .flat_map(|page| page.iter())
            .for_each(|it| out.put(it));
    }

    fn read(input: &mut Reader<'_>) -> Read<Buffer> {
        let mut buffer = Buffer::default();
        for _ in 0..input.length()? {
            let (place, waiting) = input.get()?;
            buffer.at(&place, || waiting);
        }
        Ok(buffer)
    }
}
