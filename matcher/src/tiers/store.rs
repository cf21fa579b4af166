//! Past events of one leaf, by key and in order, for joins and for subqueries that scan.
//!
//! Cost: finding a range is a binary search among the events of one key.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::eval::Scope;
use harken_lang::{Duration, Time};

use super::filing::{ANY_KEY, Filing, Keys};
use super::shared::{Item, State};
use super::view::Context;
use crate::checkpoint::{Codec, Read, Reader, Writer, codec};
use crate::cow::Queue;
use crate::reader::Record;
use crate::target::Taker;

#[derive(Default)]
pub(super) struct Store {
    buckets: HashMap<u64, VecDeque<Arc<Record>>>,
    /// Every entry, oldest first.
    order: Queue<Entry>,
}

#[derive(Clone)]
struct Entry {
    time: Time,
    key: u64,
    record: Arc<Record>,
}

pub(super) struct Saved {
    order: Queue<Entry>,
    is_pinned: bool,
}

/// An event once for each of its keys, with the key only if that is pinned.
impl Codec for Saved {
    fn write(&self, out: &mut Writer) {
        out.put(&(self.is_pinned, self.order.len()));
        for Entry { key, record, .. } in self.order.iter() {
            out.put(record);
            out.put(&self.is_pinned.then_some(*key));
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Saved> {
        let (is_pinned, mut order) = (input.get()?, Queue::default());
        for _ in 0..input.length()? {
            let (record, key): (Arc<Record>, Option<u64>) = input.get()?;
            order.push_back(Entry {
                time: record.instant(),
                key: key.unwrap_or_default(),
                record,
            });
        }
        Ok(Saved { order, is_pinned })
    }
}

/// A stretch of the order of events.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    /// Inclusive.
    pub times: (Time, Time),
    /// Exclusive.
    pub numbers: (u64, u64),
    /// The number of an event that does not count.
    pub except: u64,
}

codec!(Stretch {
    times,
    numbers,
    except
});

impl Stretch {
    pub(super) fn contains(&self, record: &Record) -> bool {
        !self.lies_after(record) && !self.lies_before(record) && record.number != self.except
    }

    fn lies_after(&self, record: &Record) -> bool {
        record.instant() < self.times.0 || record.number <= self.numbers.0
    }

    fn lies_before(&self, record: &Record) -> bool {
        record.instant() > self.times.1 || record.number >= self.numbers.1
    }
}

impl State for Store {
    type Definition = Filing;
    type Saved = Saved;
    const TAKER: Taker = Taker::Store;

    /// Each reader's stretches begin after its own start.
    fn admits_newcomers(&self, _: bool) -> bool {
        true
    }

    fn entries(&self) -> usize {
        self.order.len()
    }

    fn expiry(&self, _: &Filing, retention: Duration) -> Option<(Time, Duration)> {
        self.order
            .front()
            .map(|oldest| (oldest.time + retention, retention))
    }

    fn expire(&mut self, _: &Filing, retention: Duration, now: Time) {
        while let Some(&Entry { key, .. }) =
            self.order.front().filter(|it| it.time < now - retention)
        {
            self.order.pop_front();
            if self
                .buckets
                .get_mut(&key)
                .is_some_and(|events| events.pop_front().is_some() && events.is_empty())
            {
                self.buckets.remove(&key);
            }
        }
    }

    fn save(&mut self, filing: &Filing) -> Saved {
        Saved {
            order: self.order.share(),
            is_pinned: filing.is_pinned,
        }
    }

    fn restore(&mut self, saved: Saved, filing: &Filing, context: Context<'_>) {
        let mut last = None;
        for Entry { key, record, .. } in saved.order.iter() {
            if saved.is_pinned {
                self.file(record, *key);
            } else if last.replace(record.number) != Some(record.number) {
                for key in filing.keys(&mut Scope::of(&context, &**record)) {
                    self.file(record, key);
                }
            }
        }
    }
}

impl Item<Store> {
    pub(super) fn add(&mut self, record: &Arc<Record>, context: Context<'_>) {
        self.state
            .expire(&self.definition, self.retention, record.instant());
        for key in self.definition.keys(&mut Scope::of(&context, &**record)) {
            self.file(record, key);
        }
    }
}

impl Store {
    /// How many entries lie no further than this behind the newest.
    pub(super) fn entries_within(&self, length: Duration) -> usize {
        let newest = self
            .order
            .len()
            .checked_sub(1)
            .and_then(|last| self.order.get(last));
        newest.map_or(0, |newest| {
            self.order.len()
                - self
                    .order
                    .partition_point(|it| it.time < newest.time - length)
        })
    }

    fn file(&mut self, record: &Arc<Record>, key: u64) {
        self.buckets
            .entry(key)
            .or_insert_with(|| VecDeque::with_capacity(1))
            .push_back(record.clone());
        self.order.push_back(Entry {
            time: record.instant(),
            key,
            record: record.clone(),
        });
    }

    /// The events under any of `keys` within `stretch` that arrived after `since`, in order and once
    /// each.
    pub(super) fn find<'a>(
        &'a self,
        keys: &Keys,
        stretch: Stretch,
        since: u64,
    ) -> Box<dyn Iterator<Item = &'a Arc<Record>> + 'a> {
        let within = move |events: &'a VecDeque<Arc<Record>>| {
            let from = events.range(events.partition_point(|it| stretch.lies_after(it))..);
            from.take_while(move |it| !stretch.lies_before(it))
                .filter(move |it| it.number != stretch.except && it.arrival > since)
        };
        let buckets: smallvec::SmallVec<[_; 2]> = match keys[..] {
            [ANY_KEY] => self.buckets.values().collect(),
            _ => keys
                .iter()
                .chain(&[ANY_KEY])
                .filter_map(|key| self.buckets.get(key))
                .collect(),
        };
        if let [events] = buckets[..] {
            return Box::new(within(events));
        }
        let mut merged: Vec<_> = buckets.into_iter().flat_map(within).collect();
        merged.sort_by_key(|record| record.number);
        merged.dedup_by_key(|record| record.number);
        Box::new(merged.into_iter())
    }
}
