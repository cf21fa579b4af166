//! Gathers a topic's results into one message, for subscriptions that ask for it.
//!
//! Invariant: a batch closes by the log's clock and by its size, never by the wall clock, so a
//! replay makes the same batches. All open batches together stay within `OPEN_BYTES`.

use std::collections::BTreeMap;

use async_nats::Subject;
use harken_lang::Time;
use serde::{Deserialize, Serialize};

const MOST_BYTES: usize = 256 << 10;
/// Their times must fit NATS's 64 KiB of headers.
const MOST_LINES: usize = 1000;
const OPEN_BYTES: usize = 64 << 20;
/// What a line takes beyond its data: in a header, or as a result of a page.
const LINE_OVERHEAD: usize = 160;

/// One result on its way into a batch.
pub(super) struct Line<'a> {
    pub(super) data: &'a [u8],
    pub(super) time: Time,
    pub(super) causes: &'a [u64],
    pub(super) suppressed: u64,
}

pub(super) struct Batch {
    pub(super) subject: Subject,
    pub(super) payload: Vec<u8>,
    pub(super) times: Vec<Time>,
    pub(super) causes: Vec<u64>,
    pub(super) suppressed: u64,
}

impl Batch {
    fn weight(&self) -> usize {
        self.payload.len() + self.times.len() * LINE_OVERHEAD
    }
}

/// A batch as a checkpoint holds it. Times are in nanoseconds.
#[derive(Serialize, Deserialize)]
pub(in crate::serve) struct OpenBatch {
    subject: String,
    due: i64,
    lines: String,
    times: Vec<i64>,
    causes: Vec<u64>,
    suppressed: u64,
}

/// When a batch is due, and its turn among those due then.
type Turn = (Time, u64);

pub(super) struct Batches {
    open: BTreeMap<Turn, Batch>,
    turns: BTreeMap<Subject, Turn>,
    opened: u64,
    weight: usize,
    most_bytes: usize,
}

impl Batches {
    /// `room` is the most bytes that a message can carry.
    pub(super) fn new(room: usize) -> Self {
        Self {
            open: BTreeMap::new(),
            turns: BTreeMap::new(),
            opened: 0,
            weight: 0,
            most_bytes: MOST_BYTES.min(room),
        }
    }

    /// Whether a result of this size can be in a batch at all.
    pub(super) fn takes(&self, size: usize) -> bool {
        size + LINE_OVERHEAD < self.most_bytes
    }

    /// Closes the subject's batch if a result of this size does not fit in it.
    pub(super) fn make_room(&mut self, subject: &Subject, size: usize) -> Option<Batch> {
        let batch = &self.open[self.turns.get(subject)?];
        let full = batch.times.len() == MOST_LINES || !self.takes(batch.weight() + size);
        if full { self.close(subject) } else { None }
    }

    /// The earliest time in the subject's batch.
    pub(super) fn oldest(&self, subject: &Subject) -> Option<Time> {
        let batch = &self.open[self.turns.get(subject)?];
        batch.times.iter().copied().min()
    }

    /// `due` counts only if this opens a batch.
    pub(super) fn add(&mut self, subject: Subject, due: Time, line: &Line<'_>) {
        let turn = *self.turns.entry(subject.clone()).or_insert_with(|| {
            self.opened += 1;
            (due, self.opened)
        });
        let empty = || Batch {
            subject,
            payload: Vec::new(),
            times: Vec::new(),
            causes: Vec::new(),
            suppressed: 0,
        };
        let batch = self.open.entry(turn).or_insert_with(empty);
        self.weight -= batch.weight();
        // In valid JSON a raw line break is only ever white space.
        batch.payload.extend(line.data.iter().map(|&byte| {
            if matches!(byte, b'\n' | b'\r') {
                b' '
            } else {
                byte
            }
        }));
        batch.payload.push(b'\n');
        batch.times.push(line.time);
        batch.suppressed += line.suppressed;
        for cause in line.causes {
            if batch.causes.len() < harken_matcher::MOST_CAUSES
                && let Err(place) = batch.causes.binary_search(cause)
            {
                batch.causes.insert(place, *cause);
            }
        }
        self.weight += batch.weight();
    }

    fn close(&mut self, subject: &Subject) -> Option<Batch> {
        let batch = self.open.remove(&self.turns.remove(subject)?)?;
        self.weight -= batch.weight();
        Some(batch)
    }

    /// Closes the first batch if it is due at `now`, or if all together have grown too large.
    pub(super) fn close_due(&mut self, now: Time) -> Option<Batch> {
        let (&(due, _), first) = self.open.first_key_value()?;
        if due <= now || self.weight > OPEN_BYTES {
            self.close(&first.subject.clone())
        } else {
            None
        }
    }

    pub(super) fn save(&self) -> Vec<OpenBatch> {
        let save = |(&(due, _), batch): (&Turn, &Batch)| OpenBatch {
            subject: batch.subject.to_string(),
            due: due.nanos(),
            lines: String::from_utf8_lossy(&batch.payload).into_owned(),
            times: batch.times.iter().map(|time| time.nanos()).collect(),
            causes: batch.causes.clone(),
            suppressed: batch.suppressed,
        };
        self.open.iter().map(save).collect()
    }

    pub(super) fn restore(&mut self, saved: Vec<OpenBatch>) {
        for open in saved {
            self.opened += 1;
            let turn = (Time::from_nanos(open.due), self.opened);
            let batch = Batch {
                subject: open.subject.into(),
                payload: open.lines.into(),
                times: open.times.into_iter().map(Time::from_nanos).collect(),
                causes: open.causes,
                suppressed: open.suppressed,
            };
            self.weight += batch.weight();
            self.turns.insert(batch.subject.clone(), turn);
            self.open.insert(turn, batch);
        }
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.open.first_key_value().map(|(&(due, _), _)| due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(batches: &mut Batches, subject: &str, due: i64, data: &[u8]) {
        batches.add(
            subject.into(),
            Time::from_nanos(due),
            &Line {
                data,
                time: Time::MIN,
                causes: &[1],
                suppressed: 0,
            },
        );
    }

    #[test]
    fn a_batch_is_due_when_its_first_line_is() {
        let mut batches = Batches::new(1 << 20);
        add(&mut batches, "a", 10, b"{\n}");
        add(&mut batches, "b", 5, b"1");
        add(&mut batches, "a", 99, b"2");
        assert!(batches.close_due(Time::from_nanos(4)).is_none());
        let due = std::iter::from_fn(|| batches.close_due(Time::from_nanos(10)));
        assert_eq!(
            due.map(|batch| batch.payload).collect::<Vec<_>>(),
            [&b"1\n"[..], b"{ }\n2\n"]
        );
        assert_eq!((batches.next_due(), batches.weight), (None, 0));
    }

    #[test]
    fn too_many_open_batches_close_early() {
        let mut batches = Batches::new(1 << 20);
        let data = vec![b'1'; 128 << 10];
        for topic in 0..=OPEN_BYTES / data.len() {
            add(&mut batches, &topic.to_string(), 100, &data);
        }
        assert_eq!(batches.close_due(Time::MIN).unwrap().subject.as_str(), "0");
    }
}
