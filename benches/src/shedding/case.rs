//! The joins that are measured. They are fixed: do not tune them to a target.

use std::collections::{HashMap, VecDeque};
use std::io::Read;
use std::path::Path;

use harken_lang::{Duration, Time, Value};

use crate::Outcome;
use crate::workload::{Random, Stream, Zipf};

/// The numbers of an event and of a later one that it joins.
pub(super) type Pair = (usize, usize);

pub(super) struct Event {
    /// 0 or 1.
    pub side: usize,
    pub time: Time,
    pub key: Value,
    pub json: String,
}

pub(super) struct Case {
    pub name: &'static str,
    pub subjects: [&'static str; 2],
    pub key: &'static str,
    pub within: Duration,
    /// In the order of their times.
    pub events: Vec<Event>,
}

impl Case {
    /// An event a millisecond, on either side by chance. Both draw from 1,000 keys by Zipf's law.
    pub(super) fn skewed() -> Case {
        let keys = Zipf::new(1000, 1.0);
        let event = |number: i64| {
            let mut random = Random::at(Stream::Event, number as u64);
            let (side, key) = (random.between(0, 1) as usize, keys.draw(&mut random));
            Event {
                side,
                time: Time::from_nanos(number * 1_000_000),
                key: key.into(),
                json: format!(r#"{{"k":{key},"n":{number}}}"#),
            }
        };
        Case {
            name: "skewed",
            subjects: ["a", "b"],
            key: "k",
            within: Duration::from_nanos(400_000_000),
            events: (0..10_000).map(event).collect(),
        }
    }

    /// Each flight with its airport's weather reports of the hour before and the hour after.
    pub(super) fn flights(folder: &Path) -> Outcome<Case> {
        let subjects = ["weather", "flights"];
        let mut events = Vec::new();
        for (side, subject) in subjects.iter().enumerate() {
            let file = folder.join(format!("{subject}.ndjson.gz"));
            let read = read(&file, side).map_err(|it| format!("{}: {it}", file.display()))?;
            events.extend(read);
        }
        events.sort_by_key(|it| it.time);
        Ok(Case {
            name: "flights",
            subjects,
            key: "origin",
            within: Duration::from_nanos(3_600_000_000_000),
            events,
        })
    }

    pub(super) fn query(&self) -> String {
        let ([first, second], Case { key, within, .. }) = (self.subjects, self);
        format!("from {first} join {second} within {within} by {key} select {key}")
    }

    pub(super) fn seconds(&self) -> f64 {
        let ends = self.events.first().zip(self.events.last());
        ends.map_or(0.0, |(first, last)| {
            (last.time - first.time).to_std().as_secs_f64()
        })
    }

    /// The exact result, in the order of the later events.
    pub(super) fn pairs(&self) -> Vec<Pair> {
        let mut stored = HashMap::<(usize, &Value), VecDeque<usize>>::new();
        let mut pairs = Vec::new();
        for (later, event) in self.events.iter().enumerate() {
            let others = stored.entry((1 - event.side, &event.key)).or_default();
            others.retain(|it| self.is_near(*it, later));
            pairs.extend(others.iter().map(|earlier| (*earlier, later)));
            stored
                .entry((event.side, &event.key))
                .or_default()
                .push_back(later);
        }
        pairs
    }

    pub(super) fn is_near(&self, earlier: usize, later: usize) -> bool {
        self.events[later].time - self.events[earlier].time <= self.within
    }

    /// The most events that the exact join stores at once.
    pub(super) fn peak(&self) -> usize {
        let stored = |at: usize| {
            at + 1
                - self
                    .events
                    .partition_point(|it| it.time + self.within < self.events[at].time)
        };
        (0..self.events.len()).map(stored).max().unwrap_or(0)
    }
}

fn read(file: &Path, side: usize) -> Result<Vec<Event>, Box<dyn std::error::Error>> {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(file)?).read_to_string(&mut text)?;
    let event = |line: &str| {
        let data = Value::from_json(line.as_bytes())?;
        let field = |name| harken_lang::Path::key(name).read(&data);
        Ok(Event {
            side,
            time: Time::from_field("time", &field("time"))?,
            key: field("origin"),
            json: line.into(),
        })
    };
    text.lines().map(event).collect()
}
