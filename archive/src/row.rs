//! One event, result, reject or catalog change, and its place in the archive's order.

use std::sync::Arc;

use bytes::Bytes;
use harken_lang::{Text, Time};
use serde::{Deserialize, Serialize};

/// What a row is. Each kind has a folder of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A document that was published or imported.
    Event,
    /// Input that could not be used.
    Rejected,
    /// A record of the broker's own, or a piece of the file that it commits.
    Catalog,
    /// A subscription's result.
    Result,
}

impl Kind {
    /// Every kind.
    pub(crate) const ALL: &[Kind] = &[Kind::Event, Kind::Rejected, Kind::Catalog, Kind::Result];

    /// The folder of this kind's files.
    pub fn folder(self) -> &'static str {
        match self {
            Kind::Event => "events",
            Kind::Rejected => "rejected",
            Kind::Catalog => "catalog",
            Kind::Result => "results",
        }
    }

    /// Topics can number a million, so results are not split by theirs.
    pub(crate) fn has_source(self) -> bool {
        matches!(self, Kind::Event | Kind::Rejected)
    }
}

/// One row of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// What it is.
    pub kind: Kind,
    /// The source whose files hold it. Empty for results and the catalog.
    pub source: Text,
    /// Where it was published.
    pub subject: Text,
    /// When it happened.
    pub time: Time,
    /// When it was stored or imported.
    pub arrival: Time,
    /// Which log it came from, counting from 1; 0 if it was imported.
    pub epoch: u64,
    /// Its message's place in that log, or its import's number. For a result, the place of the
    /// message that released it.
    pub position: u64,
    /// Its place among the rows of its kind at that position, from 0.
    pub index: u64,
    /// Names and values.
    pub headers: Arc<[(Text, Text)]>,
    /// JSON in UTF-8; empty if there is none.
    pub data: Bytes,
    /// A result's id.
    pub id: Option<Text>,
    /// The log positions behind a result.
    pub causes: Vec<u64>,
    /// Why it was rejected.
    pub reason: Option<Text>,
    /// The document as it came, where that is not `data`.
    pub original: Option<Bytes>,
    /// Where it came from and what made it, as JSON in UTF-8.
    pub provenance: Option<Bytes>,
}

impl Row {
    /// An empty row that arrived at `time`, with its subject for a source.
    pub fn new(kind: Kind, subject: &str, time: Time) -> Row {
        let subject = Text::from(subject);
        Row {
            kind,
            source: match kind.has_source() {
                true => subject.clone(),
                false => Text::default(),
            },
            subject,
            time,
            arrival: time,
            epoch: 0,
            position: 0,
            index: 0,
            headers: Arc::default(),
            data: Bytes::new(),
            id: None,
            causes: Vec::new(),
            reason: None,
            original: None,
            provenance: None,
        }
    }

    /// Its place in the order. Those who write rows must give no two the same.
    pub fn key(&self) -> Key {
        Key {
            time: self.time.nanos(),
            epoch: self.epoch,
            position: self.position,
            kind: self.kind,
            index: self.index,
        }
    }

    /// About the memory that it takes, in bytes. Batches and buffers are measured in this.
    pub fn weight(&self) -> usize {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let headers = self.headers.iter();
        size_of::<Row>()
            + self.subject.len()
            + headers.map(|it| it.0.len() + it.1.len()).sum::<usize>()
            + self.data.len()
            + size_of_val(self.causes.as_slice())
            + self.reason.as_ref().map_or(0, Text::len)
            + length(&self.original)
            + length(&self.provenance)
    }

    /// Copies its bytes, so that keeping it does not keep the larger buffer that they lie in.
    pub fn detach(&mut self) {
        let optional = self.original.iter_mut().chain(&mut self.provenance);
        for bytes in optional.chain([&mut self.data]) {
            *bytes = Bytes::copy_from_slice(bytes);
        }
    }
}

/// A row's place: by time, then as in the log. A result follows the events of its own position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    time: i64,
    epoch: u64,
    position: u64,
    kind: Kind,
    index: u64,
}

impl Key {
    /// The row's time.
    pub(crate) fn time(self) -> Time {
        Time::from_nanos(self.time)
    }

    /// No row at `time` comes before this.
    pub(crate) fn first_at(time: i64) -> Key {
        Key {
            time,
            epoch: 0,
            position: 0,
            kind: Kind::Event,
            index: 0,
        }
    }
}
