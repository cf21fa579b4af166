//! Puts the events of several inputs in order: by time, then by file, then by line.
//!
//! Cost: a file that is already in order is read twice and never held. Any other input is cut into
//! sorted runs, which go to disk past [`SORT_BYTES`], and these are merged like inputs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use harken_lang::Time;

use super::feed::{Event, Events, Feed};
use super::report::Report;
use super::runs::Sorter;

const SORT_BYTES: usize = 48 << 20;

pub(crate) fn by_time(feeds: Vec<Feed>, report: &Report) -> anyhow::Result<Box<dyn Events>> {
    within(SORT_BYTES, feeds, report)
}

fn within(budget: usize, feeds: Vec<Feed>, report: &Report) -> anyhow::Result<Box<dyn Events>> {
    let mut sorter = Sorter::new(budget, report);
    let mut inputs: Vec<Box<dyn Events>> = Vec::new();
    let mut unread = 0;
    for feed in feeds {
        report.begin("checking the order", feed.size());
        if feed.rehearsal()?.is_some_and(is_in_order) {
            unread += feed.size().unwrap_or(0);
            inputs.push(Box::new(feed));
        } else {
            report.begin("sorting", feed.size());
            inputs.extend(sorter.runs(feed)?);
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::cli::io::feed::Timing;
    use crate::cli::io::file::Source;

    #[test]
    fn every_budget_gives_the_order_of_time_file_and_line() {
        let mut random = fastrand::Rng::with_seed(5);
        let (mut files, mut expected) = (Vec::new(), Vec::new());
        for index in 0..3 {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            for line in 1..=300 {
                let (time, id) = (random.i64(-20..20), format!("{index}-{line}"));
                let data = format!(r#"{{"id":"{id}"}}"#);
                writeln!(
                    file,
                    r#"{{"subject":"s{id}","time":{time},"data":{data},"headers":{{"h":"{id}"}}}}"#
                )
                .unwrap();
                expected.push((time * 1_000_000_000, line, format!("s{id} {id} {data}")));
            }
            files.push(file);
        }
        expected.sort_by_key(|(time, ..)| *time);
        for budget in [0, 3000, 200_000, SORT_BYTES] {
            let report = Report::new();
            let feeds = files.iter().map(|file| {
                let source = Source::open(file.path()).unwrap();
                let reader = source.documents(&report).unwrap();
                let mut feed = Feed::new(source, reader, None, true, report.clone());
                feed.set_timing(Timing::Envelope);
                feed
            });
            let (mut events, mut seen) = (
                within(budget, feeds.collect(), &report).unwrap(),
                Vec::new(),
            );
            while events.advance() {
                let event = events.event();
                let json = str::from_utf8(event.json).unwrap();
                let rest = format!("{} {} {json}", event.subject, event.headers[0].1);
                seen.push((event.time.unwrap().nanos(), event.place.line, rest));
            }
            assert_eq!(seen, expected, "with {budget} bytes");
        }
    }
}
