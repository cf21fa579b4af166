//! One Parquet file: where it lies, and what the manifest says of it.
//!
//! Invariant: a file holds rows of one partition, in the order of their keys.

mod read;
mod write;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::RangeInclusive;

use harken_lang::Time;
use serde::{Deserialize, Serialize};

pub(crate) use self::read::FileReader;
pub(crate) use self::write::{Effort, FileWriter};
use crate::{Kind, Row};

const SCHEMA: &str = "
message harken {
    required binary subject (STRING);
    required int64 time (TIMESTAMP(NANOS, true));
    required int64 arrival (TIMESTAMP(NANOS, true));
    required int64 epoch;
    required int64 position;
    required int64 index;
    optional binary headers (STRING);
    optional binary data (STRING);
    optional binary id (STRING);
    required group causes (LIST) {
        repeated group list {
            required int64 element;
        }
    }
    optional binary reason (STRING);
    optional binary original;
    optional binary provenance (STRING);
}";

/// The columns of [`SCHEMA`], in its order.
#[derive(Clone, Copy)]
enum Column {
    Subject,
    Time,
    Arrival,
    Epoch,
    Position,
    Index,
    Headers,
    Data,
    Id,
    Causes,
    Reason,
    Original,
    Provenance,
}

const DAY: i64 = 86_400_000_000_000;
/// Well below the 255 bytes of a folder's name. Sources that are cut alike share a folder.
const SOURCE_BYTES: usize = 200;
/// The most subjects that the manifest lists for one file.
const LISTED_SUBJECTS: usize = 16;

/// The files of one kind, source and day.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// What its rows are.
    pub kind: Kind,
    /// Empty for results and the catalog.
    pub source: String,
    /// Days since 1970, in UTC.
    day: i64,
}

impl Partition {
    /// What the rows of one partition have in common.
    pub(crate) fn key(row: &Row) -> (Kind, &str, i64) {
        let source = row.kind.has_source().then_some(row.source.as_str());
        (
            row.kind,
            source.unwrap_or_default(),
            row.time.nanos().div_euclid(DAY),
        )
    }

    pub(crate) fn of(row: &Row) -> Partition {
        let (kind, source, day) = Partition::key(row);
        Partition {
            kind,
            source: source.to_owned(),
            day,
        }
    }

    /// The day, as in `2013-01-31`.
    pub(crate) fn date(&self) -> String {
        let mut text = Time::from_nanos(self.day.saturating_mul(DAY)).to_string();
        text.truncate("2013-01-31".len());
        text
    }

    fn folder(&self) -> String {
        let mut folder = self.kind.folder().to_owned();
        if self.kind.has_source() {
            folder = format!("{folder}/source={}", escape(&self.source));
        }
        format!("{folder}/day={}", self.date())
    }
}

/// Percent-encodes as readers of Hive's layout expect, and cuts between characters.
fn escape(source: &str) -> String {
    let mut escaped = String::new();
    for c in source.chars() {
        if escaped.len() >= SOURCE_BYTES {
            break;
        } else if c.is_ascii_alphanumeric() || "._-".contains(c) {
            escaped.push(c);
        } else {
            for byte in c.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(escaped, "%{byte:02X}");
            }
        }
    }
    escaped
}

/// A file, as the manifest lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    /// Unique in the archive.
    pub(crate) name: String,
    pub(crate) partition: Partition,
    pub(crate) summary: Summary,
    bytes: u64,
    /// Where the Parquet footer begins.
    footer: u64,
    /// The CRC-32 of each row group, and then of the footer.
    checksums: Vec<u32>,
}

impl File {
    /// Where it lies, below the archive's root.
    pub fn path(&self) -> String {
        format!("{}/{}", self.partition.folder(), self.name)
    }

    /// Its kind, source and day.
    pub fn partition(&self) -> &Partition {
        &self.partition
    }

    /// How many rows it holds.
    pub fn rows(&self) -> u64 {
        self.summary.rows
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The times of its first and its last row.
    pub fn times(&self) -> RangeInclusive<Time> {
        let Span(first, last) = self.summary.times;
        Time::from_nanos(first)..=Time::from_nanos(last)
    }

    /// When the newest of its rows arrived.
    pub fn arrival(&self) -> Time {
        Time::from_nanos(self.summary.arrival)
    }
}

/// What lets a reader skip a file unopened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Summary {
    rows: u64,
    /// The sum of [`Row::weight`].
    pub(crate) weight: u64,
    pub(crate) times: Span<i64>,
    pub(crate) positions: Span<u64>,
    arrival: i64,
    /// `None` if there are many.
    pub(crate) subjects: Option<BTreeSet<String>>,
}

impl Summary {
    fn new() -> Summary {
        Summary {
            rows: 0,
            weight: 0,
            times: Span(i64::MAX, i64::MIN),
            positions: Span(u64::MAX, 0),
            arrival: i64::MIN,
            subjects: Some(BTreeSet::new()),
        }
    }

    fn add(&mut self, row: &Row, weight: usize) {
        self.rows += 1;
        self.weight += weight as u64;
        self.times.add(row.time.nanos());
        self.positions.add(row.position);
        self.arrival = self.arrival.max(row.arrival.nanos());
        if let Some(subjects) = &mut self.subjects
            && !subjects.contains(row.subject.as_str())
        {
            subjects.insert(row.subject.to_string());
            self.subjects.take_if(|it| it.len() > LISTED_SUBJECTS);
        }
    }
}

/// The least and the greatest.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Span<T>(pub(crate) T, pub(crate) T);

impl<T: Copy + Ord> Span<T> {
    fn add(&mut self, value: T) {
        *self = Span(self.0.min(value), self.1.max(value));
    }

    pub(crate) fn range(self) -> RangeInclusive<T> {
        self.0..=self.1
    }
}
