//! The verbs about the audit stream, and its entries.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// [Adds](AddEntry) an entry under the caller's name.
pub const AUDIT: &str = "audit";
/// [Reads](ReadAudit) a page of entries.
pub const AUDIT_LOG: &str = "audit_log";

/// The most bytes in an action.
pub const ACTION_BYTES: usize = 64;
/// The most bytes in an entry's detail, as JSON.
pub const DETAIL_BYTES: usize = 4096;

/// `audit`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AddEntry {
    /// What the client is doing, in one word, such as `gateway.export`.
    pub action: String,
    /// What it is doing that to.
    #[serde(default)]
    pub detail: Value,
}

/// `audit_log`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadAudit {
    /// Only this owner's entries.
    pub owner: Option<String>,
    /// Only entries of this kind.
    pub kind: Option<AuditKind>,
    /// Only from this time on, in RFC 3339.
    pub since: Option<String>,
    /// Only before this time.
    pub until: Option<String>,
    /// The `next` of the page before.
    pub from: Option<u64>,
}

/// The reply to `audit_log`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AuditPage {
    /// Oldest first.
    pub entries: Vec<AuditEntry>,
    /// The `from` of the next page, if there is one.
    pub next: Option<u64>,
}

/// Something that an owner did, or tried to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AuditEntry {
    /// When it reached the log, in RFC 3339.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub time: String,
    /// Where it lies in the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<u64>,
    /// What sort of entry it is.
    pub kind: AuditKind,
    /// In whose name the request came.
    pub owner: String,
    /// The request's verb, or a client's action.
    pub verb: String,
    /// What the request named. It holds no password, row or parameter.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
    /// The code of the refusal, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// How many of the owner's refusals before this one came too fast to be recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<u64>,
}

/// The sorts of entries. An owner's entries of one kind cannot push out those of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AuditKind {
    /// A change to anything but a row or a user.
    Change,
    /// A change to one row of a table.
    Row,
    /// A read of the archive.
    Read,
    /// A change to a user.
    User,
    /// A request that the broker had to turn away.
    Denied,
    /// What a client says of itself. The broker vouches only for the owner and the time.
    Client,
    /// One that a newer broker wrote.
    #[default]
    #[serde(other)]
    Unknown,
}

impl AuditKind {
    const KNOWN: [Self; 6] = [
        Self::Change,
        Self::Row,
        Self::Read,
        Self::User,
        Self::Denied,
        Self::Client,
    ];
}

impl fmt::Display for AuditKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Change => "change",
            Self::Row => "row",
            Self::Read => "read",
            Self::User => "user",
            Self::Denied => "denied",
            Self::Client => "client",
            Self::Unknown => "unknown",
        })
    }
}

impl FromStr for AuditKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::KNOWN.into_iter().find(|it| it.to_string() == text);
        found.ok_or("the kinds are change, row, read, user, denied and client")
    }
}
