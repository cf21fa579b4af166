//! What an entry says of a request.
//!
//! Invariant: a detail holds only fields that are listed here, so a new field of a request stays
//! out until someone has judged it. Of a refusal only the code is kept, as its message may quote a row.

use harken_lang::Name;
use harken_sdk::{AuditEntry, AuditKind};
use serde_json::Value;

/// A record that nested near the parser's limit could be written and not read.
pub(super) const DEPTH: usize = 32;

pub(in crate::serve) fn entry(kind: AuditKind, owner: &Name, verb: &str) -> AuditEntry {
    let mut entry = AuditEntry::default();
    (entry.kind, entry.owner) = (kind, owner.to_string());
    entry.verb = verb.to_owned();
    entry
}

pub(super) fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    1 + deepest.unwrap_or(0)
}
