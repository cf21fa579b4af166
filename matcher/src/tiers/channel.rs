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
}

/// A waiter that an event has taken out, and where it was.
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

impl State for Channel {
    type Definition = Filing;
    const TAKER: Taker = Taker::Channel;

    fn admits_newcomers(&self) -> bool {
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
}

#[derive(Default)]
pub(super) struct Channels {
    pub all: Shared<Channel>,
    doubled: Vec<u32>,
}

impl Channels {
    pub(super) fn wait(&mut self, channel: u32, keys: &Keys, waiter: Waiter, timers: &mut Timers) {
        let item = self.all.item_mut(channel as usize);
        keys.iter()
            .for_each(|key| item.buckets.entry(*key).or_default().push(waiter));
        item.waiters += keys.len();
        item.last_deadline = item.last_deadline.max(Some(waiter.deadline));
        item.schedule(timers);
        if item.waiters > 2 * item.after_last_purge + 16 {
            item.after_last_purge = item.waiters;
            self.doubled.push(channel);
        }
    }

    /// Takes out all who wait for an event like `record`.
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
        let mut keys = item.definition.keys(&mut Scope::of(&context, record));
        match keys[..] {
            [ANY_KEY] => keys = item.buckets.keys().copied().collect(),
            _ => keys.push(ANY_KEY),
        }
        for key in keys {
            let waiters = item.buckets.remove(&key).unwrap_or_default();
            item.waiters -= waiters.len();
            let in_time = waiters
                .into_iter()
                .filter(|waiter| waiter.deadline >= record.instant());
            hits.extend(in_time.map(|waiter| Hit {
                waiter,
                channel: channel as u32,
                key,
            }));
        }
    }

    pub(super) fn put_back(&mut self, hit: &Hit) {
        let item = self.all.item_mut(hit.channel as usize);
        item.buckets.entry(hit.key).or_default().push(hit.waiter);
        item.waiters += 1;
    }

    pub(super) fn purge(&mut self, still_waits: impl Fn(&Waiter) -> bool) {
        for channel in self.doubled.drain(..) {
            let item = self.all.item_mut(channel as usize);
            item.buckets.retain(|_, waiters| {
                waiters.retain(&still_waits);
                !waiters.is_empty()
            });
            item.waiters = item.buckets.values().map(Vec::len).sum();
            item.after_last_purge = item.waiters;
        }
    }
}
