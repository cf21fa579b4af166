//! Puts the events of several inputs in order: by time, then by file, then by line.
//!
//! Cost: a file that is already in order is read twice and never held. Any other input is sorted
//! in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::rc::Rc;

use harken_lang::{Text, Time};

use super::feed::{Event, Events, Feed};
use super::report::Report;
use harken_annotate::Place;

pub(crate) fn by_time(feeds: Vec<Feed>, report: &Report) -> anyhow::Result<Box<dyn Events>> {
    let mut inputs: Vec<Box<dyn Events>> = Vec::new();
    let mut unread = 0;
    for feed in feeds {
        report.begin("checking the order", feed.size());
        if feed.rehearsal()?.is_some_and(is_in_order) {
            unread += feed.size().unwrap_or(0);
            inputs.push(Box::new(feed));
        } else {
            report.begin("sorting", feed.size());
            inputs.push(Box::new(Sorted::new(feed)));
        }
    }
    report.begin("merging", (unread > 0).then_some(unread));
    Ok(Box::new(Merged::new(inputs)))
}

fn is_in_order(mut feed: Feed) -> bool {
    let mut latest = None;
    while feed.advance() {
        let time = feed.event().time;
        if time < latest {
            return false;
        }
        latest = time;
    }
    true
}

struct Sorted {
    file: Rc<str>,
    /// The events' JSON, end to end.
    bytes: Vec<u8>,
    events: Vec<Held>,
    taken: usize,
}

struct Held {
    place: Place,
    subject: Text,
    time: Option<Time>,
    json: Range<usize>,
    headers: Box<[(Text, Text)]>,
}

impl Sorted {
    fn new(mut feed: Feed) -> Self {
        let (mut bytes, mut events) = (Vec::new(), Vec::new());
        while feed.advance() {
            let event = feed.event();
            events.push(Held {
                place: event.place,
                subject: event.subject.into(),
                time: event.time,
                json: bytes.len()..bytes.len() + event.json.len(),
                headers: event.headers.into(),
            });
            bytes.extend_from_slice(event.json);
        }
        events.sort_unstable_by_key(|held| (held.time, held.json.start));
        Self {
            file: feed.name(),
            bytes,
            events,
            taken: 0,
        }
    }
}

impl Events for Sorted {
    fn advance(&mut self) -> bool {
        self.taken += 1;
        self.taken <= self.events.len()
    }

    fn event(&self) -> Event<'_> {
        let held = &self.events[self.taken - 1];
        Event {
            file: &self.file,
            place: held.place,
            subject: &held.subject,
            time: held.time,
            timed_by: None,
            json: &self.bytes[held.json.clone()],
            headers: &held.headers,
        }
    }
}

struct Merged {
    inputs: Vec<Box<dyn Events>>,
    /// The time of each input's next event.
    waiting: BinaryHeap<Reverse<(Option<Time>, usize)>>,
    /// The inputs whose event has been given out: at first all, and then the present one.
    spent: Range<usize>,
}

impl Merged {
    fn new(inputs: Vec<Box<dyn Events>>) -> Self {
        Self {
            spent: 0..inputs.len(),
            waiting: BinaryHeap::new(),
            inputs,
        }
    }
}

impl Events for Merged {
    fn advance(&mut self) -> bool {
        for index in std::mem::take(&mut self.spent) {
            if self.inputs[index].advance() {
                self.waiting
                    .push(Reverse((self.inputs[index].event().time, index)));
            }
        }
        let Some(Reverse((_, index))) = self.waiting.pop() else {
            return false;
        };
        self.spent = index..index + 1;
        true
    }

    fn event(&self) -> Event<'_> {
        self.inputs[self.spent.start].event()
    }
}
