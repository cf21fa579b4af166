//! The requests and replies that concern the archive.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::id::ResultId;
use super::reply::Diagnostic;
use super::request::Parameters;

/// The last token of each API subject.
pub mod verb {
    #![expect(missing_docs, reason = "each verb is described with its request")]

    pub const QUERY: &str = "query";
    pub const EXPORT: &str = "export";
    pub const TRACE: &str = "trace";
    pub const FETCH: &str = "fetch";
    pub const KEEP: &str = "keep";
    pub const CANCEL: &str = "cancel";
    pub const IMPORT: &str = "import";
    pub const RETAIN: &str = "retain";
    pub const FLUSH: &str = "flush";
    pub const ARCHIVE: &str = "archive";
}

/// The most bytes in one line of an import.
pub const LINE_BYTES: usize = 16 << 20;

/// The most bytes in the text of a backtest, which is held in memory while it is compiled.
pub const SCRIPT_BYTES: usize = 64 << 20;

/// `query`: starts a job that runs subscriptions over the archive.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    /// One query, or a file of subscriptions.
    pub query: String,
    /// More of that text: what `upload` answered for each piece of it, in order.
    pub parts: Vec<String>,
    /// What its parameters stand for.
    pub parameters: Parameters,
    /// What diagnostics call the text.
    pub origin: Option<String>,
    /// Only results at this time or later, in RFC 3339.
    pub since: Option<String>,
    /// Only results before this time.
    pub until: Option<String>,
    /// Whether results are only counted.
    pub count: bool,
}

/// `export`: starts a job that reads the archive.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// Subjects and topics, which may hold wildcards. If empty, all events.
    pub subjects: Vec<String>,
    /// Only from this time on, in RFC 3339.
    pub since: Option<String>,
    /// Only before this time.
    pub until: Option<String>,
}

/// `trace`: starts a job that gives one [`Trace`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Traced {
    /// The result.
    pub id: ResultId,
}

/// The reply to a request that starts a job.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Started {
    /// Its name.
    pub job: String,
    /// What is legal in a query but probably not meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Diagnostic>,
}

/// `fetch`, `keep` and `cancel`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// What started it was answered with.
    pub job: String,
}

/// The reply to `fetch`: a job's next page. Each is given once.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Fetched {
    /// JSON values in a row. It may be empty, or end inside a value that the next page goes on with.
    pub text: String,
    /// How many rows of the archive have been read or passed over.
    pub done: u64,
    /// How many there are.
    pub total: u64,
    /// How many values the job has made, fetched or not.
    pub count: u64,
    /// Whether this is the last page.
    pub finished: bool,
    /// On the last page: why results may be missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
    /// On the last page: what else is worth knowing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
}

/// An event or a result, with its subject and time.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Envelope {
    /// Its subject or topic.
    pub subject: String,
    /// In RFC 3339.
    pub time: String,
    /// A JSON object.
    pub data: Box<RawValue>,
    /// Names and values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
}

impl Envelope {
    /// One with no headers. `time` is in RFC 3339.
    pub fn new(subject: impl Into<String>, time: impl Into<String>, data: Box<RawValue>) -> Self {
        Self {
            subject: subject.into(),
            time: time.into(),
            data,
            headers: Vec::new(),
        }
    }
}

/// A result with what it came from, or an event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trace {
    /// Its topic or subject.
    pub subject: String,
    /// When it happened, in RFC 3339.
    pub time: String,
    /// When it was stored.
    pub arrival: String,
    /// A result's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<ResultId>,
    /// The message of the log that held the event, or released the result.
    pub position: u64,
    /// Its place among that message's, from 0.
    pub index: u64,
    /// A JSON object.
    pub data: Box<RawValue>,
    /// Where an event came from and what made it, if that was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provenance: Option<Box<RawValue>>,
    /// Whether each of `causes` is one. If not, they are what it may have come from.
    pub exact: bool,
    /// Why it is not exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Whether it has reached the 16 causes that a result names, and so may have had more.
    pub cut: bool,
    /// How many more possible causes were found than are listed.
    pub omitted: u64,
    /// The events and results that it came from directly, oldest first.
    pub causes: Vec<Trace>,
}

/// `import`: puts events in the archive, all or none.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// An [`Envelope`] a line: what `upload` answered for each piece, in order.
    pub parts: Vec<String>,
    /// Whether to take them even if an earlier import had the very same.
    #[serde(default)]
    pub again: bool,
}

/// What an import did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// How many events it added.
    pub events: u64,
    /// Whether it added none because an earlier import had the very same.
    pub repeated: bool,
}

/// `retain`: sets how long the archive keeps a source's events after their arrival.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retain {
    /// The source, or a subject that covers several.
    pub subject: String,
    /// 0 is for ever. If absent, the broker's default.
    pub retain_ms: Option<u64>,
}

/// The reply to `archive`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    /// By kind and source.
    pub shelves: Vec<Shelf>,
}

/// The archive's files of one kind and source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shelf {
    /// `events`, `rejected`, `catalog` or `results`.
    pub kind: String,
    /// For events and rejects.
    pub source: Option<String>,
    /// How many rows they hold.
    pub rows: u64,
    /// How many they are.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The time of the first row, in RFC 3339.
    pub first: String,
    /// The time of the last.
    pub last: String,
    /// How long after their arrival rows stay. If absent, for ever.
    pub retain_ms: Option<u64>,
}

/// The state of the archive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArchiveStatus {
    /// Its folder or URL.
    pub location: String,
    /// The last message of the log that its files hold.
    pub position: u64,
    /// How many rows they hold.
    pub rows: u64,
    /// How many files it has.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many messages were purged before it had them, as when brokers have different archives.
    pub missed: u64,
}
