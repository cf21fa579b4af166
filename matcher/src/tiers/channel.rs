//! Those who wait for a later event, filed under that event's leaf and keys.
//!
//! Nothing is taken out when it stops waiting. An event empties the buckets that it reaches, and
//! those who still wait are put back; a channel is purged whenever it has doubled.
//!
//! Cost: an event pays for the waiters under its own keys, of all subscriptions together.

use foldhash::HashMap;
use harken_lang::eval::Scope;
use harken_lang::{Duration, Time};

use super::filing::{ANY_KEY, Filing, Keys};
use super::shared::{Shared, State};
use super::timers::Timers;
use super::view::Context;
use crate::cpu::{prefetch, prefetch_after};
use crate::reader::Record;
use crate::target::{Taker, Target};

#[derive(Clone, Copy)]
pub(super) struct Waiter {
    pub operator: Target,
    /// These three are the operator's own: who waits, in which state, and for what.
    pub serial: u64,
    pub version: u32,
    pub role: u32,
    /// It has no use for a later event.
    pub deadline: Time,
    /// Nor for one below this level, which so never disturbs its operator.
    pub level: f64,
}

/// A waiter outside its bucket, and where that is.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    pub waiter: Waiter,
    channel: u32,
    key: u64,
}

#[derive(Default)]
pub(super) struct Channel {
    buckets: HashMap<u64, Vec<Waiter>>,
    waiters: usize,
    after_last_purge: usize,
    last_deadline: Option<Time>,
}

impl Channel {
    /// A bucket that was emptied stays until the next purge, since its key may well come again.
    fn size(&self) -> usize {
        self.waiters + self.buckets.len()
    }
}

impl State for Channel {
    type Definition = Filing;
    /// Those who wait file themselves again.
    type Saved = ();
    const TAKER: Taker = Taker::Channel;

    fn admits_newcomers(&self, _: bool) -> bool {
        true
    }

    fn entries(&self) -> usize {
        self.waiters
    }

    fn expiry(&self, _: &Filing, retention: Duration) -> Option<(Time, Duration)> {
        self.last_deadline.map(|last| (last, retention))
    }

    fn expire(&mut self, _: &Filing, _: Duration, now: Time) {
        if self.last_deadline < Some(now) {
            *self = Channel::default();
        }
    }

    fn save(&mut self, _: &Filing) {}

    fn restore(&mut self, (): (), _: &Filing, _: Context<'_>) {}
}

#[derive(Default)]
pub(super) struct Channels {
    pub all: Shared<Channel>,
    unfiled: Vec<Hit>,
    doubled: Vec<u32>,
}

impl Channels {
    /// The channel on which a waiter was found.
    pub(super) fn target_of(&self, hit: &Hit) -> Target {
        self.all.item(hit.channel as usize).target()
    }

    /// It is filed by [`Channels::file`], together with the others of this event.
    pub(super) fn wait(&mut self, channel: u32, keys: &Keys, waiter: Waiter) {
        self.unfiled.extend(keys.iter().map(|&key| Hit {
            waiter,
            channel,
            key,
        }));
    }

    pub(super) fn put_back(&mut self, hit: &Hit) {
        self.unfiled.push(*hit);
    }

    /// In stages, so that the cache misses of many waiters overlap.
    pub(super) fn file(&mut self, timers: &mut Timers) {
        self.unfiled
            .iter()
            .for_each(|it| prefetch(self.all.item(it.channel as usize)));
        for Hit { channel, key, .. } in &self.unfiled {
            self.all
                .item(*channel as usize)
                .buckets
                .get(key)
                .inspect(|bucket| prefetch_after(bucket));
        }
        for Hit {
            waiter,
            channel,
            key,
        } in self.unfiled.drain(..)
        {
            let item = self.all.item_mut(channel as usize);
            item.buckets.entry(key).or_default().push(waiter);
            item.waiters += 1;
            item.last_deadline = item.last_deadline.max(Some(waiter.deadline));
            item.schedule(timers);
            if item.size() > 2 * item.after_last_purge + 16 {
                item.after_last_purge = item.size();
                self.doubled.push(channel);
            }
        }
    }

    /// Takes out all who may wait for an event like `record`.
    pub(super) fn drain(
        &mut self,
        channel: usize,
        record: &Record,
        context: Context<'_>,
        hits: &mut Vec<Hit>,
    ) {
        let item = self.all.item_mut(channel);
        if item.waiters == 0 {
            return;
        }
        let mut scope = Scope::of(&context, record);
        let mut keys = item.definition.keys(&mut scope);
        let level = item.definition.level(&mut scope).unwrap_or(f64::INFINITY);
        match keys[..] {
            [ANY_KEY] => keys = item.buckets.keys().copied().collect(),
            _ => keys.push(ANY_KEY),
        }
        for key in keys {
            let Some(bucket) = item.state.buckets.get_mut(&key) else {
                continue;
            };
            item.state.waiters -= bucket.len();
            bucket.retain(|&waiter| {
                let is_in_time = waiter.deadline >= record.instant();
                if is_in_time && waiter.level <= level {
                    hits.push(Hit {
                        waiter,
                        channel: channel as u32,
                        key,
                    });
                }
                is_in_time && waiter.level > level
            });
            item.state.waiters += bucket.len();
        }
    }

    /// Takes all that has been filed to be waiting still, as it is after a restore.
    pub(super) fn skip_purge(&mut self) {
        self.doubled.clear();
    }

    pub(super) fn purge(&mut self, still_waits: impl Fn(&Waiter) -> bool) {
        for channel in self.doubled.drain(..) {
            let item = self.all.item_mut(channel as usize);
            item.buckets.retain(|_, waiters| {
                waiters.retain(&still_waits);
                !waiters.is_empty()
            });
            item.waiters = item.buckets.values().map(Vec::len).sum();
            item.after_last_purge = item.size();
        }
    }
}
