//! The body of each request to `harken.api.<owner>.<verb>`.
//!
//! Unknown fields are refused, so that a broker never ignores a setting that it lacks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::id::ResultId;
use super::reply::Delivery;

/// The last token of each API subject.
pub mod verb {
    #![expect(missing_docs, reason = "each verb is described with its request")]

    pub const PING: &str = "ping";
    /// Answered by every broker, even while none serves the API.
    pub const STANDBY: &str = "standby";
    pub const STATUS: &str = "status";
    pub const SUBSCRIBE: &str = "subscribe";
    pub const EDIT: &str = "edit";
    pub const UNSUBSCRIBE: &str = "unsubscribe";
    pub const PAUSE: &str = "pause";
    pub const RESUME: &str = "resume";
    pub const SHOW: &str = "show";
    pub const LIST: &str = "list";
    pub const LIST_ALL: &str = "list_all";
    pub const UPLOAD: &str = "upload";
    pub const APPLY: &str = "apply";
    pub const READ: &str = "read";
    pub const DECLARE: &str = "declare";
    pub const ADD_SOURCE: &str = "add_source";
    pub const REMOVE_SOURCE: &str = "remove_source";
    pub const SOURCES: &str = "sources";
    pub const PUT_TABLE: &str = "put_table";
    pub const SET_ROW: &str = "set_row";
    pub const REMOVE_ROW: &str = "remove_row";
    pub const REMOVE_TABLE: &str = "remove_table";
    pub const TABLES: &str = "tables";
}

/// The JSON value of each `$name` in a query.
pub type Parameters = BTreeMap<String, Box<RawValue>>;

/// `subscribe` and `edit`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscribe {
    /// The last token of the topic.
    pub name: String,
    /// One query.
    pub query: String,
    /// What its parameters stand for.
    #[serde(default)]
    pub parameters: Parameters,
    /// What diagnostics call the query's text, such as a file name.
    pub origin: Option<String>,
    /// If absent: `durable`, or for `edit` what it was.
    pub delivery: Option<Delivery>,
    /// Gathers results for this many milliseconds into one message. If absent: 0, which is off,
    /// or for `edit` what it was.
    pub batch_ms: Option<u64>,
    /// Asks for results within this many milliseconds even under overload, provisional ones if
    /// need be. If absent: 0, which is off, or for `edit` what it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fresh_ms: Option<u64>,
    /// With `fresh_ms`: a higher one comes first. If absent: 0, or for `edit` what it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    /// For a new subscription: first deliver the history's results from this time on, in RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
}

/// `apply`: adds or replaces all the subscriptions of a file, or none.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// The file: what `upload` answered for each piece of it, in order.
    pub parts: Vec<String>,
    /// What its parameters stand for.
    #[serde(default)]
    pub parameters: Parameters,
    /// What diagnostics call the file.
    pub origin: Option<String>,
    /// For every subscription of the file. If absent, `durable`.
    pub delivery: Option<Delivery>,
    /// For every subscription of the file. If absent, off.
    pub batch_ms: Option<u64>,
    /// For every subscription of the file. If absent, off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fresh_ms: Option<u64>,
    /// For every subscription of the file. If absent, 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    /// For every new subscription of the file, as in `subscribe`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
}

/// `show`, `pause`, `resume`, `unsubscribe` and `remove_table`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Named {
    /// The subscription or table. For `show`, another owner's subscription is `owner.name`.
    pub name: String,
}

/// `list` and `list_all`: a page of the owner's subscriptions, or of everyone's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// The `next` of the page before.
    pub from: Option<u64>,
}

/// `read`: a page of a topic's stored results.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// The subscription; another owner's is `owner.name`.
    pub name: String,
    /// Where the page begins.
    pub from: Position,
    /// With a cursor: its page's `seen`. Without it, a cluster may call a quiet topic `expired`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<u64>,
}

/// A place among the stored results.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// Before the oldest that is kept.
    Start,
    /// After the newest.
    End,
    /// After the result with this id.
    After(ResultId),
    /// After a page's `cursor`: for each shard, a result's `Nats-Sequence` header.
    Cursor(Vec<u64>),
}

/// `add_source`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddSource {
    /// The subject, which may hold wildcards after its first token.
    pub subject: String,
    /// The field that holds an event's time. If absent, events take their arrival time.
    pub time: Option<String>,
    /// With `time`: how far an event may lie behind the newest. If absent, 0.
    pub lateness_ms: Option<u64>,
    /// With `time`: after how much silence the source holds no clock back. If absent, a minute;
    /// 0 is never.
    pub idle_ms: Option<u64>,
    /// With `time`: how far past its arrival an event may be dated. If absent, an hour.
    pub max_skew_ms: Option<u64>,
    /// How its payloads are read: `format`, `tz`, `time_format` and the other reading flags.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub reading: serde_json::Map<String, serde_json::Value>,
    /// The annotators that each payload goes through, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotators: Vec<String>,
    /// How long a document waits for an annotator to appear, and then to answer. If absent, five
    /// minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotator_timeout_ms: Option<u64>,
}

/// `declare` and `remove_source`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The subject.
    pub subject: String,
}

/// `put_table`: creates or replaces a table.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PutTable {
    /// The table.
    pub name: String,
    /// The column that holds each row's key.
    pub key: String,
    /// The rows, a JSON object a line: what `upload` answered for each piece, in order.
    pub parts: Vec<String>,
}

/// `set_row`: adds a row, or replaces the one with its key.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetRow {
    /// The table.
    pub name: String,
    /// A JSON object.
    pub row: Box<RawValue>,
}

/// `remove_row`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoveRow {
    /// The table.
    pub name: String,
    /// The row's key.
    pub key: Box<RawValue>,
}
