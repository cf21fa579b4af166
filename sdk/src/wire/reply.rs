//! The body of each reply of the API.
//!
//! Unknown fields are ignored, so that a client outlives additions to the broker.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use async_nats::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::archive::ArchiveStatus;
use super::cost::Cost;
use super::header;
use super::id::ResultId;
use super::load::Load;

/// How a subscription's results reach its topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivery {
    /// Stored first, then published: exactly once, and readable later.
    #[default]
    Durable,
    /// Published without being stored: at most once.
    Fast,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Durable => "durable",
            Self::Fast => "fast",
        })
    }
}

impl FromStr for Delivery {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "durable" => Ok(Self::Durable),
            "fast" => Ok(Self::Fast),
            _ => Err("delivery is `durable` or `fast`"),
        }
    }
}

/// An error or a warning about a query.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The stable code, such as `H0101`.
    pub code: String,
    /// What is wrong.
    pub message: String,
    /// The line, from 1.
    pub line: u64,
    /// The column, from 1.
    pub column: u64,
    /// How to mend it.
    pub help: Option<String>,
    /// All of the above with the source line and a caret, as `harken check` prints it.
    pub rendered: String,
}

/// Why the broker did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Refusal {
    /// One of the constants below or, for a bad query, its first diagnostic's code.
    pub code: String,
    /// The reason, in one line.
    pub message: String,
    /// What is wrong with the query, if that is the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
}

impl Refusal {
    /// The request is malformed, or holds an invalid name or subject.
    pub const BAD_REQUEST: &str = "bad_request";
    /// There is no such subscription, table or source.
    pub const NOT_FOUND: &str = "not_found";
    /// The policy does not let this owner do it.
    pub const FORBIDDEN: &str = "forbidden";
    /// The change does not fit what is there: it overlaps a source, or removes what is in use.
    pub const CONFLICT: &str = "conflict";
    /// No source captures the subject, and the broker will not declare one by itself.
    pub const NO_SOURCE: &str = "no_source";
    /// The request, or its answer, is past a limit.
    pub const TOO_LARGE: &str = "too_large";
    /// The broker or NATS could not finish. A change may still take effect.
    pub const UNAVAILABLE: &str = "unavailable";

    /// A refusal without diagnostics.
    #[doc(hidden)]
    pub fn new(code: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            code: code.into(),
            message: message.to_string(),
            diagnostics: Vec::new(),
        }
    }
}

/// The reply to any request that failed, and the body of an error result.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    /// Why.
    pub error: Refusal,
}

/// The reply of a verb that has nothing to tell but success.
#[derive(Debug, Serialize, Deserialize)]
pub struct Done {}

/// The reply to `ping`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Pong {
    /// Differs each time that a broker starts.
    pub instance: String,
}

/// A subscription that was made or edited.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Subscribed {
    /// The subject of its results.
    pub topic: String,
    /// The tier that it runs on.
    pub tier: String,
    /// After an edit of one that had state, what became of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<StateAfterEdit>,
    /// How many readers of its topic start afresh, because an edit gave it other sources.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub readers_reset: u64,
    /// What is legal but probably not meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Diagnostic>,
}

/// What became of a subscription's open windows, attempts and ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StateAfterEdit {
    /// They carry on under the new query.
    Kept,
    /// They did not suit it, so it starts as a new subscription does.
    Reset,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What applying a file of subscriptions did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Applied {
    /// How many are new.
    pub added: u64,
    /// How many replaced a different one of their name.
    pub changed: u64,
    /// How many were there already.
    pub unchanged: u64,
    /// How many aggregates, model types and models are new or different.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub declared: u64,
    /// Of the changed, how many kept their state.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub kept: u64,
    /// Of the changed, how many had state and start afresh.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reset: u64,
    /// How many others start afresh, because a topic that they read got other sources.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub readers_reset: u64,
    /// The first warnings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Diagnostic>,
}

/// A subscription as the broker holds it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SubscriptionInfo {
    /// Its name; another owner's is `owner.name`.
    pub name: String,
    /// The subject of its results.
    pub topic: String,
    /// The tier that it runs on.
    pub tier: String,
    /// Its query.
    pub query: String,
    /// What the query's parameters stand for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, Box<RawValue>>,
    /// How its results are delivered.
    pub delivery: Delivery,
    /// For how many milliseconds results are gathered into one message, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_ms: Option<u64>,
    /// Within how many milliseconds it is to have results even under overload, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fresh_ms: Option<u64>,
    /// With `fresh_ms`: its rank in the provisional lane, where a higher one comes first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u8>,
    /// Why it gives no results, if it is paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    /// When a change of its owner's rights last made it start afresh, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset_at: Option<String>,
    /// For an admin: a number that differs if it has been removed and made again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<u64>,
    /// Whether it is still reading its past. Live events wait for it meanwhile.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preparing: bool,
    /// The shard that runs it.
    #[serde(default)]
    pub shard: u16,
    /// What it holds at present, if it keeps state. A listing leaves this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holding: Option<Holding>,
    /// What it costs. A listing leaves this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// The owners who may list and show it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shared_with: Vec<String>,
    /// Whether it is only shared with the caller, who is told its definition and no more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
}

/// A subscription's open windows, attempts and ranges.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Holding {
    /// In words, a line each.
    pub text: String,
    /// As `harken why --json` gives it; absent if that is very large.
    pub detail: Option<Box<RawValue>>,
}

/// The reply to `list`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Subscriptions {
    /// This page, in the order of evaluation.
    pub subscriptions: Vec<SubscriptionInfo>,
    /// Where the next page begins, if there is one.
    pub next: Option<u64>,
}

/// A subject whose messages the broker reads.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The subject, which may hold wildcards.
    pub subject: String,
    /// The field that holds an event's time. If absent, events take their arrival time.
    pub time: Option<String>,
    /// With `time`: how far an event may lie behind the newest.
    pub lateness_ms: Option<u64>,
    /// With `time`: after how much silence it holds no clock back; 0 is never.
    pub idle_ms: Option<u64>,
    /// With `time`: how far past its arrival an event may be dated.
    pub max_skew_ms: Option<u64>,
    /// The stream that owns the subject, if the broker follows one instead of capturing.
    pub stream: Option<String>,
    /// Whether the broker declared it at first use.
    pub automatic: bool,
    /// How many events it has brought.
    pub events: u64,
    /// How many documents of it were rejected.
    pub rejected: u64,
    /// The time up to which it is taken to be complete, in RFC 3339.
    pub clock: Option<String>,
    /// How its payloads are read, by the names of the reading flags.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub reading: serde_json::Map<String, serde_json::Value>,
    /// The annotators that each payload goes through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub annotators: Vec<String>,
    /// How many documents wait for them.
    #[serde(default)]
    pub pending: u64,
    /// The last guess that was made in reading it, and the flag that would settle it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// Why its messages do not reach the log, if they do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// Whether the policy hides some of its events from the caller, and so its counts and clock.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
}

/// The reply to `sources`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sources {
    /// All of them, by subject.
    pub sources: Vec<SourceInfo>,
}

/// A table as the broker holds it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TableInfo {
    /// Its name.
    pub name: String,
    /// The column that holds each row's key.
    pub key: String,
    /// How many rows it has.
    pub rows: u64,
}

/// The reply to `tables`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tables {
    /// All of the owner's, by name.
    pub tables: Vec<TableInfo>,
}

/// The state of a broker, over all owners.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The broker's version.
    pub version: String,
    /// The NATS server's version.
    pub nats_version: String,
    /// The first part of each new result's id.
    pub epoch: u64,
    /// The last log record that the engine has applied.
    pub position: u64,
    /// How many messages of the log the engine has yet to read.
    pub lag: u64,
    /// Whether it keeps up, and what it owes.
    #[serde(default)]
    pub load: Load,
    /// The position of the last checkpoint, from which a restart would replay; 0 if there is none.
    #[serde(default)]
    pub checkpoint: u64,
    /// What the broker cannot do at present, and is trying on.
    #[serde(default)]
    pub problems: Vec<String>,
    /// How many subscriptions run on each tier.
    pub subscriptions: BTreeMap<String, u64>,
    /// How many of them are paused.
    pub paused: u64,
    /// How many events wait for a clock.
    pub waiting: u64,
    /// The memory that the engine holds, in bytes.
    pub state_bytes: u64,
    /// The archive's place and size.
    pub archive: ArchiveStatus,
    /// The sources, with their clocks.
    pub sources: Vec<SourceInfo>,
    /// The shards, in order. `position`, `lag` and `checkpoint` above are those of the hindmost.
    #[serde(default)]
    pub shards: Vec<ShardStatus>,
    /// Whether the caller is no admin of the policy. She is told versions, positions, lag, the mode
    /// and delay of the load, and her sources; all else is empty or 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withheld: bool,
}

/// One of the engines among which the subscriptions are split.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShardStatus {
    /// Its number, from 0.
    pub shard: u16,
    /// The broker that leads it, if any does.
    pub broker: Option<String>,
    /// The last log record that it has applied.
    pub position: u64,
    /// How many messages of the log it has yet to read.
    pub lag: u64,
    /// How many subscriptions it runs.
    pub subscriptions: u64,
    /// The memory that its engine holds, in bytes.
    pub state_bytes: u64,
}

/// The reply to `upload`, whose request is a piece of a file rather than JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct Uploaded {
    /// The name of the stored piece.
    pub part: String,
}

/// The reply to `read`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// The results, oldest first.
    pub results: Vec<Stored>,
    /// Where to read on from.
    pub cursor: Vec<u64>,
    /// To be sent back with `cursor`: how far each shard seemed to have no more.
    #[serde(default)]
    pub seen: Vec<u64>,
    /// Whether more may be stored already.
    pub more: bool,
    /// Whether retention has removed results, of any topic, that came after the place asked for.
    pub expired: bool,
}

/// One stored result, with its data as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stored {
    /// Its id.
    pub id: ResultId,
    /// Its time, in RFC 3339.
    pub time: String,
    /// How many results a throttle dropped before it.
    pub suppressed: u64,
    /// Whether the result was too large for NATS, so that `data` is `{"error": …}` in its place.
    pub failed: bool,
    /// Its data.
    pub data: Box<RawValue>,
}

impl Stored {
    /// The results in one message of a topic, or `None` if no broker wrote it.
    #[doc(hidden)]
    pub fn from_message(headers: &HeaderMap, payload: &[u8]) -> Option<Vec<Self>> {
        // Quicker than `get`, which checks, copies and hashes the name.
        let text = |name: &str| {
            let is_named = |found: &&async_nats::HeaderName| AsRef::<str>::as_ref(*found) == name;
            let (_, values) = headers.iter().find(|(found, _)| is_named(found))?;
            Some(values.first()?.as_str())
        };
        let first: ResultId = text(header::ID)?.parse().ok()?;
        let suppressed = text(header::SUPPRESSED).map_or(Some(0), |count| count.parse().ok())?;
        let times = text(header::TIMES).or(text(header::TIME))?.split(',');
        let mut lines = serde_json::Deserializer::from_slice(payload).into_iter();
        (0..)
            .zip(times)
            .map(|(line, time)| {
                Some(Self {
                    id: first.plus(line),
                    time: time.to_owned(),
                    suppressed: if line == 0 { suppressed } else { 0 },
                    failed: text(header::ERROR).is_some(),
                    data: lines.next()?.ok()?,
                })
            })
            .collect()
    }
}
