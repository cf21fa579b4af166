//! `throttle`: after a result, drops those of its key for a while, and counts them.
//!
//! A count waits for its key's next result, which may never come. So only the newest
//! [`MOST_COUNTS`] are kept past their time: dropping duplicates must not fill the memory.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use harken_lang::{Duration, Time, Value};

use super::drafts::Draft;

const MOST_COUNTS: usize = 1 << 16;

type Key = Vec<Value>;

pub(super) struct Throttle {
    length: Duration,
    /// How many each key has lost since its last result.
    closed: HashMap<Key, u64>,
    /// When each of those keys opens again, earliest first.
    opening: VecDeque<(Time, Key)>,
    /// The counts of keys that have opened, each with its place in `ages`.
    owed: HashMap<Key, (u64, u64)>,
    ages: BTreeMap<u64, Key>,
}

impl Throttle {
    pub(super) fn new(length: Duration) -> Throttle {
        Throttle {
            length,
            closed: HashMap::default(),
            opening: VecDeque::new(),
            owed: HashMap::default(),
            ages: BTreeMap::new(),
        }
    }

    pub(super) fn apply(&mut self, draft: &mut Draft, now: Time) {
        self.expire(now);
        let Some(key) = draft
            .limits
            .take()
            .map(|limits| limits.key)
            .filter(|key| !key.contains(&Value::Null))
        else {
            return;
        };
        if let Some(dropped) = self.closed.get_mut(&key) {
            *dropped += 1;
            draft.is_kept = false;
            return;
        }
        if let Some((dropped, age)) = self.owed.remove(&key) {
            self.ages.remove(&age);
            draft.suppressed = dropped;
        }
        self.closed.insert(key.clone(), 0);
        self.opening.push_back((now + self.length, key));
    }

    pub(super) fn expire(&mut self, now: Time) {
        while self.opening.front().is_some_and(|(time, _)| *time <= now) {
            let Some((key, dropped @ 1..)) = self
                .opening
                .pop_front()
                .and_then(|(_, key)| self.closed.remove_entry(&key))
            else {
                continue;
            };
            let age = self.ages.keys().next_back().map_or(0, |newest| newest + 1);
            self.ages.insert(age, key.clone());
            self.owed.insert(key, (dropped, age));
            if self.ages.len() > MOST_COUNTS {
                self.ages
                    .pop_first()
                    .map(|(_, oldest)| self.owed.remove(&oldest));
            }
        }
    }

    pub(super) fn expiry(&self) -> Option<(Time, Duration)> {
        self.opening.front().map(|(time, _)| (*time, self.length))
    }

    pub(super) fn entries(&self) -> usize {
        self.opening.len()
    }
}
