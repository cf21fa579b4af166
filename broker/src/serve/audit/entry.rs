//! What an entry says of a request.
//!
//! Invariant: a detail holds only fields that are listed here, so a new field of a request stays
//! out until someone has judged it. Of a refusal only the code is kept, as its message may quote a row.

use harken_lang::Name;
use harken_sdk::wire::archive::{self, verb};
use harken_sdk::wire::audit::ACTION_BYTES;
use harken_sdk::wire::request;
use harken_sdk::{AuditEntry, AuditKind, Refusal};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::serve::api::decode;
use crate::serve::driver::PeopleChange;
use crate::serve::log::Change;
use crate::text::clipped;

/// A record that nested near the parser's limit could be written and not read.
pub(super) const DEPTH: usize = 32;
const TEXT_BYTES: usize = 2048;
const LIST_ITEMS: usize = 16;

pub(in crate::serve) fn entry(kind: AuditKind, owner: &Name, verb: &str) -> AuditEntry {
    let mut entry = AuditEntry::default();
    (entry.kind, entry.owner) = (kind, owner.to_string());
    entry.verb = clipped(verb, ACTION_BYTES);
    entry
}

pub(in crate::serve) fn refused(mut entry: AuditEntry, refusal: &Refusal) -> AuditEntry {
    (entry.kind, entry.refused) = (AuditKind::Denied, Some(refusal.code.clone()));
    entry
}

/// `None` for a click, which is a read of her own topic, and those are not recorded.
pub(in crate::serve) fn of_change(owner: &Name, change: &Change) -> Option<AuditEntry> {
    let detail = match change {
        Change::Subscribe(it) | Change::Edit(it) => {
            json!({"name": it.name, "query": it.query, "since": it.since})
        }
        Change::Apply(it) => json!({"origin": it.origin, "parts": it.parts, "since": it.since}),
        Change::Unsubscribe(request::Named { name })
        | Change::Pause(request::Named { name })
        | Change::Resume(request::Named { name })
        | Change::RemoveTable(request::Named { name })
        | Change::RemoveModel(request::Named { name })
        | Change::PutTable(request::PutTable { name, .. })
        | Change::SetRow(request::SetRow { name, .. })
        | Change::RemoveRow(request::RemoveRow { name, .. }) => json!({ "name": name }),
        Change::Declare(request::Source { subject })
        | Change::RemoveSource(request::Source { subject })
        | Change::AddSource(request::AddSource { subject, .. }) => json!({ "subject": subject }),
        Change::People(PeopleChange::Click { .. }) => return None,
        Change::People(it) => it.audited(),
        Change::SetQuota(it) => json!({
            "of": it.of,
            "subscriptions": it.subscriptions,
            "fresh": it.fresh,
            "state": it.state,
            "work": it.work,
        }),
        Change::RemoveQuota(it) => json!({"of": it.of}),
        Change::ApplyPolicy(it) => {
            json!({"origin": it.origin, "sha256": format!("{:x}", Sha256::digest(&it.text))})
        }
        Change::OptIn | Change::OptOut => Value::Null,
        Change::RemovePolicy => Value::Null,
        Change::Share(it) | Change::Unshare(it) => json!({"name": it.name, "with": it.with}),
    };
    let kind = match change {
        Change::SetRow(_) | Change::RemoveRow(_) => AuditKind::Row,
        _ => AuditKind::Change,
    };
    Some(detailed(entry(kind, owner, change.verb()), detail))
}

/// `None` unless the request reads or changes the archive.
pub(in crate::serve) fn of_archive(
    owner: &Name,
    verb: &str,
    body: &[u8],
) -> Result<Option<AuditEntry>, Refusal> {
    let (kind, detail) = match verb {
        verb::QUERY => {
            let it: archive::Query = decode(body)?;
            let detail =
                json!({"query": it.query, "parts": it.parts, "since": it.since, "until": it.until});
            (AuditKind::Read, detail)
        }
        verb::EXPORT => {
            let it: archive::Export = decode(body)?;
            let detail = json!({"subjects": it.subjects, "since": it.since, "until": it.until});
            (AuditKind::Read, detail)
        }
        verb::TRACE => {
            let it: archive::Traced = decode(body)?;
            (AuditKind::Read, json!({"id": it.id}))
        }
        verb::IMPORT => {
            let it: archive::Import = decode(body)?;
            (AuditKind::Change, json!({"parts": it.parts}))
        }
        verb::RETAIN => {
            let it: archive::Retain = decode(body)?;
            let detail = json!({"subject": it.subject, "retain_ms": it.retain_ms});
            (AuditKind::Change, detail)
        }
        _ => return Ok(None),
    };
    Ok(Some(detailed(entry(kind, owner, verb), detail)))
}

fn detailed(mut entry: AuditEntry, mut detail: Value) -> AuditEntry {
    trim(&mut detail);
    entry.detail = detail;
    entry
}

/// Leaves out what is empty, and cuts what is long.
fn trim(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > TEXT_BYTES => *text = clipped(text, TEXT_BYTES),
        Value::Array(items) => {
            if items.len() > LIST_ITEMS {
                let more = format!("and {} more", items.len() - LIST_ITEMS);
                items.splice(LIST_ITEMS.., [more.into()]);
            }
            items.iter_mut().for_each(trim);
        }
        Value::Object(fields) => {
            fields.retain(|_, it| !(it.is_null() || *it == "" || *it == json!([])));
            fields.values_mut().for_each(trim);
        }
        _ => {}
    }
}

pub(super) fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    1 + deepest.unwrap_or(0)
}
