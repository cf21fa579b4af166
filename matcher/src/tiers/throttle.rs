//! `throttle`: after a result, drops those of its key for a while, and counts them.
//!
//! A count waits for its key's next result, which may never come. So only the newest
//! [`MOST_COUNTS`] are kept past their time: dropping duplicates must not fill the memory.
//!
//! A result that nobody was given must not hold back one that is delivered. So muted results are
//! throttled only among themselves, until the first that is not.

use std::collections::BTreeMap;

use foldhash::HashMap;
use harken_lang::{Duration, Time, Value};

use super::drafts::Draft;
use crate::checkpoint::codec;
use crate::cow::{Page, Queue};

const MOST_COUNTS: usize = 1 << 16;

type Key = Vec<Value>;

pub(super) struct Throttle {
    length: Duration,
    /// When each closed key opens again, earliest first, and how many results it has lost.
    opening: Queue<(Time, Key, u64)>,
    /// Each of those keys' place there, counting those that have opened.
    closed: HashMap<Key, usize>,
    opened: usize,
    /// The counts of keys that have opened, oldest first.
    ages: Page<BTreeMap<u64, (Key, u64)>>,
    /// Each of those keys' place there.
    owed: HashMap<Key, u64>,
    has_delivered: bool,
}

pub(super) struct Saved {
    opening: Queue<(Time, Key, u64)>,
    ages: Page<BTreeMap<u64, (Key, u64)>>,
    has_delivered: bool,
}

codec!(Saved {
    opening,
    ages,
    has_delivered
});

impl Throttle {
    pub(super) fn new(length: Duration) -> Throttle {
        Throttle {
            length,
            opening: Queue::default(),
            closed: HashMap::default(),
            opened: 0,
            ages: Page::default(),
            owed: HashMap::default(),
            has_delivered: false,
        }
    }

    pub(super) fn save(&mut self) -> Saved {
        Saved {
            opening: self.opening.share(),
            ages: self.ages.share(),
            has_delivered: self.has_delivered,
        }
    }

    pub(super) fn restore(
        &mut self,
        Saved {
            opening,
            ages,
            has_delivered,
        }: Saved,
    ) {
        self.has_delivered = has_delivered;
        self.closed = opening
            .iter()
            .map(|(_, key, _)| key.clone())
            .zip(0..)
            .collect();
        self.owed = ages
            .iter()
            .map(|(age, (key, _))| (key.clone(), *age))
            .collect();
        (self.opening, self.ages) = (opening, ages);
    }

    /// Keys that are closed open as if it had always been this long.
    pub(super) fn set_length(&mut self, length: Duration) {
        for at in (0..self.opening.len()).take_while(|_| length != self.length) {
            self.opening[at].0 = self.opening[at].0 - self.length + length;
        }
        self.length = length;
    }

    pub(super) fn apply(&mut self, draft: &mut Draft, now: Time) {
        match (draft.muted.is_some(), self.has_delivered) {
            (true, true) => return,
            (false, false) => {
                *self = Throttle {
                    has_delivered: true,
                    ..Throttle::new(self.length)
                }
            }
            _ => {}
        }
        self.expire(now);
        let Some(key) = draft
            .limits
            .take()
            .map(|limits| limits.key)
            .filter(|key| !key.contains(&Value::Null))
        else {
            return;
        };
        if let Some(place) = self.closed.get(&key) {
            self.opening[place - self.opened].2 += 1;
            draft.is_kept = false;
            return;
        }
        if let Some((_, dropped)) = self
            .owed
            .remove(&key)
            .and_then(|age| self.ages.remove(&age))
        {
            draft.suppressed = dropped;
        }
        self.closed
            .insert(key.clone(), self.opened + self.opening.len());
        self.opening.push_back((now + self.length, key, 0));
    }

    pub(super) fn expire(&mut self, now: Time) {
        while self.opening.front().is_some_and(|(time, ..)| *time <= now)
            && let Some((_, key, dropped)) = self.opening.pop_front()
        {
            self.opened += 1;
            self.closed.remove(&key);
            if dropped == 0 {
                continue;
            }
            let age = self.ages.keys().next_back().map_or(0, |newest| newest + 1);
            self.ages.insert(age, (key.clone(), dropped));
            self.owed.insert(key, age);
            if self.ages.len() > MOST_COUNTS
                && let Some((_, (oldest, _))) = self.ages.pop_first()
            {
                self.owed.remove(&oldest);
            }
        }
    }

    pub(super) fn expiry(&self) -> Option<(Time, Duration)> {
        self.opening.front().map(|(time, ..)| (*time, self.length))
    }

    pub(super) fn entries(&self) -> usize {
        self.opening.len()
    }
}
