//! The provisional results that await their verdict.
//!
//! Invariant: each that is entered leaves exactly once. It holds fingerprints and no data, for a
//! bounded number of results.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;
use serde_json::value::RawValue;

use crate::ResultId;
use crate::wire::load::Progress;

/// A provisional result, as far as its verdict depends on it.
pub(super) struct Claim<'a> {
    /// The epoch and the position in the log.
    pub(super) place: (u64, u64),
    pub(super) time: &'a str,
    /// The columns that its exact result has too, unless that is all.
    pub(super) key: Option<Vec<String>>,
    pub(super) data: &'a RawValue,
}

/// What an exact result is to the provisional result with this number.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Confirms(u64),
    Corrects(u64),
}

struct Entry {
    place: (u64, u64),
    time: Box<str>,
    whole: u64,
    key: Option<u64>,
}

#[derive(Default)]
pub(super) struct Ledger {
    open: BTreeMap<u64, Entry>,
    /// Fingerprints, each with the number of an open result.
    by_whole: BTreeSet<(u64, u64)>,
    by_key: BTreeSet<(u64, u64)>,
    /// Those of the newest provisional result. They change only with the query.
    key_columns: Option<Vec<String>>,
    entered: u64,
    /// The newest exact result that has been read, or that came before the reading began.
    newest: Option<ResultId>,
    settled: Progress,
}

impl Ledger {
    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn note_read(&mut self, id: Option<ResultId>) {
        self.newest = self.newest.max(id);
    }

    /// Whether every stored result that `progress` speaks of has been read.
    pub(super) fn has_read(&self, progress: &Progress) -> bool {
        self.newest >= progress.last
    }

    /// Whether a result has been read that a later entry of the log released.
    pub(super) fn is_beyond(&self, place: (u64, u64)) -> bool {
        self.newest
            .is_some_and(|id| (id.epoch, id.sequence) > place)
    }

    /// Gives its number, unless exact results have overtaken it.
    pub(super) fn enter(&mut self, claim: Claim<'_>) -> Option<u64> {
        let (epoch, position) = claim.place;
        if self.is_beyond((epoch, position.saturating_sub(1)))
            || is_passed(&self.settled, claim.place, claim.time)
        {
            return None;
        }
        self.key_columns = claim.key;
        let (whole, key) = self.fingerprints(claim.time, claim.data);
        self.entered += 1;
        let number = self.entered;
        self.by_whole.insert((whole, number));
        self.by_key.extend(key.map(|key| (key, number)));
        let entry = Entry {
            place: claim.place,
            time: claim.time.into(),
            whole,
            key,
        };
        self.open.insert(number, entry);
        Some(number)
    }

    /// Closes the oldest result that equals this exact one, or else the oldest with its key.
    pub(super) fn judge(&mut self, time: &str, data: &RawValue) -> Option<Verdict> {
        if self.open.is_empty() {
            return None;
        }
        let oldest = |index: &BTreeSet<(u64, u64)>, print| {
            let found = index.range((print, 0)..=(print, u64::MAX)).next();
            found.map(|(_, number)| *number)
        };
        let (whole, key) = self.fingerprints(time, data);
        if let Some(number) = oldest(&self.by_whole, whole) {
            self.close(number);
            return Some(Verdict::Confirms(number));
        }
        let number = oldest(&self.by_key, key?)?;
        self.close(number);
        Some(Verdict::Corrects(number))
    }

    /// Closes those that the exact results have passed, and gives their numbers.
    pub(super) fn settle(&mut self, progress: Progress) -> Vec<u64> {
        let open = self.open.iter();
        let passed = open.filter(|(_, entry)| is_passed(&progress, entry.place, &entry.time));
        let passed: Vec<u64> = passed.map(|(number, _)| *number).collect();
        passed.iter().for_each(|number| self.close(*number));
        self.settled = progress;
        passed
    }

    pub(super) fn close_oldest(&mut self) -> Option<u64> {
        let number = *self.open.first_key_value()?.0;
        self.close(number);
        Some(number)
    }

    fn close(&mut self, number: u64) {
        if let Some(Entry { whole, key, .. }) = self.open.remove(&number) {
            self.by_whole.remove(&(whole, number));
            key.map(|key| self.by_key.remove(&(key, number)));
        }
    }

    /// Of the time with all the data, and with the key columns.
    fn fingerprints(&self, time: &str, data: &RawValue) -> (u64, Option<u64>) {
        // What is nested too deeply to be parsed counts as its text.
        let data = serde_json::from_str(data.get()).unwrap_or_else(|_| Value::from(data.get()));
        let of = |values: &mut dyn Iterator<Item = &Value>| {
            let mut hasher = DefaultHasher::new();
            time.hash(&mut hasher);
            values.for_each(|value| absorb(value, &mut hasher));
            hasher.finish()
        };
        let key = self.key_columns.as_ref();
        let key = key.map(|columns| of(&mut columns.iter().map(|column| &data[column])));
        (of(&mut [&data].into_iter()), key)
    }
}

fn is_passed(progress: &Progress, (epoch, position): (u64, u64), time: &str) -> bool {
    // The broker writes times in UTC with no trailing zeros, so without the zone they sort as text.
    let is_before = |limit: &str| time.trim_end_matches('Z') < limit.trim_end_matches('Z');
    epoch < progress.epoch
        || epoch == progress.epoch
            && position <= progress.position
            && progress.unsettled.as_deref().is_none_or(is_before)
}

/// Hashes a value, whatever the order of its fields and the spelling of its numbers.
fn absorb(value: &Value, hasher: &mut DefaultHasher) {
    std::mem::discriminant(value).hash(hasher);
    match value {
        Value::Null => {}
        Value::Bool(truth) => truth.hash(hasher),
        Value::String(text) => text.hash(hasher),
        Value::Number(number) => {
            let real = number.as_f64().unwrap_or_default() + 0.0;
            (real.to_bits(), number.as_i128().unwrap_or(real as i128)).hash(hasher);
        }
        Value::Array(items) => {
            items.len().hash(hasher);
            items.iter().for_each(|item| absorb(item, hasher));
        }
        Value::Object(fields) => {
            fields.len().hash(hasher);
            for (name, value) in BTreeMap::from_iter(fields) {
                name.hash(hasher);
                absorb(value, hasher);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: &str = "2024-01-01T12:00:00Z";
    const JUST_AFTER: &str = "2024-01-01T12:00:00.5Z";

    fn enter(ledger: &mut Ledger, position: u64, time: &str, data: &str) -> Option<u64> {
        ledger.enter(Claim {
            place: (1, position),
            time,
            key: Some(vec!["k".to_owned()]),
            data: serde_json::from_str(data).unwrap(),
        })
    }

    fn judge(ledger: &mut Ledger, time: &str, data: &str) -> Option<Verdict> {
        ledger.judge(time, serde_json::from_str(data).unwrap())
    }

    fn progress(position: u64, unsettled: Option<&str>) -> Progress {
        Progress {
            epoch: 1,
            position,
            unsettled: unsettled.map(str::to_owned),
            last: None,
        }
    }

    #[test]
    fn equal_data_confirms_and_an_equal_key_corrects() {
        let ledger = &mut Ledger::default();
        enter(ledger, 5, NOON, r#"{"k":"a","n":7}"#);
        enter(ledger, 6, NOON, r#"{"k":"a","n":8.0}"#);
        assert_eq!(judge(ledger, JUST_AFTER, r#"{"k":"a","n":7}"#), None);
        assert_eq!(judge(ledger, NOON, r#"{"k":"b","n":7}"#), None);
        let exact = r#"{"n":8,"k":"a"}"#;
        assert_eq!(judge(ledger, NOON, exact), Some(Verdict::Confirms(2)));
        assert_eq!(judge(ledger, NOON, exact), Some(Verdict::Corrects(1)));
        assert_eq!(judge(ledger, NOON, exact), None);
        assert!(ledger.by_whole.is_empty() && ledger.by_key.is_empty());
    }

    #[test]
    fn integers_that_round_to_one_float_differ() {
        let ledger = &mut Ledger::default();
        enter(ledger, 5, NOON, r#"{"k":9007199254740993}"#);
        assert_eq!(judge(ledger, NOON, r#"{"k":9007199254740992}"#), None);
    }

    #[test]
    fn only_what_is_passed_in_place_and_in_time_is_withdrawn() {
        let ledger = &mut Ledger::default();
        enter(ledger, 5, NOON, "{}");
        enter(ledger, 5, JUST_AFTER, "{}");
        enter(ledger, 9, NOON, "{}");
        assert!(ledger.settle(progress(4, None)).is_empty());
        assert!(ledger.settle(progress(8, Some(NOON))).is_empty());
        assert_eq!(ledger.settle(progress(8, Some(JUST_AFTER))), [1]);
        assert_eq!(ledger.settle(progress(8, None)), [2]);
        let anew = Progress {
            epoch: 2,
            ..progress(0, None)
        };
        assert_eq!(ledger.settle(anew), [3]);
    }

    #[test]
    fn one_that_exact_results_have_overtaken_is_left_out() {
        let ledger = &mut Ledger::default();
        ledger.note_read("1-7-0".parse().ok());
        assert_eq!(enter(ledger, 7, NOON, "{}"), None);
        assert_eq!(enter(ledger, 8, NOON, "{}"), Some(1));
        ledger.settle(progress(20, None));
        assert_eq!(enter(ledger, 19, NOON, "{}"), None);
    }
}
