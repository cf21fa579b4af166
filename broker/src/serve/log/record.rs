//! What the broker itself writes to the log, and its stored form: one JSON value, a line break,
//! and then the record's body, if it has one.
//!
//! Invariant: a record of this format means the same for good. `fixtures/records-1.log` holds one
//! of each kind; a change that alters how any of them reads needs a new format.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use harken_archive::Key;
use harken_lang::{Text, Time};
use harken_sdk::wire::request::verb;
use harken_sdk::wire::{collab, cost, model, policy, request};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Published;
use crate::serve::cluster::Shard;
use crate::serve::driver::{PeopleChange, Review};
use crate::serve::stored;

pub(super) const FORMAT: &str = "1";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(in crate::serve) enum Record {
    /// Its author leads the shard from here on. If that is the next after the last, it is added.
    Start {
        /// From the first shard: the most entries of state that a subscription may hold.
        state_cap: usize,
        #[serde(default, skip_serializing_if = "Shard::is_first")]
        shard: Shard,
    },
    /// The wall clock has passed this time, in nanoseconds.
    Tick {
        until: i64,
        /// The followed sources whose streams held nothing that the log lacked.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        drained: Vec<u64>,
    },
    /// A request to change the catalog, which the driver may yet refuse.
    Change {
        owner: String,
        /// Whether a subject without a source gets one at first use.
        declare: bool,
        change: Change,
    },
    /// A source is read from another stream, beginning after this sequence number.
    Follow {
        source: u64,
        stream: String,
        after: u64,
    },
    /// Messages of that stream. The body is their payloads, end to end.
    Copied { source: u64, messages: Vec<Copied> },
    /// A piece of the past of a cohort of subscriptions. The body is the events after one key of
    /// the history, up to another. Without `last` there are none, and the past is over.
    Past {
        cohort: u32,
        after: Option<Key>,
        last: Option<Key>,
    },
    /// What a source's annotators made of a document. The body is the document, and then that.
    Annotated(Annotated),
    /// The body is the outcome of this job of the engine's.
    Done { job: u64 },
    /// Another shard could not use the body, and the first is to say so.
    Rejected { subject: String, reason: String },
    /// An entry for the audit stream, which takes its time and position from here.
    Audit(harken_sdk::AuditEntry),
    /// New subscriptions have been searched for links with other owners' work.
    Reviewed(Reviewed),
    /// A record too large for one message, which these bulk objects hold.
    Spilled { parts: Vec<String> },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::serve) enum Change {
    Subscribe(request::Subscribe),
    Edit(request::Subscribe),
    Apply(request::Apply),
    Unsubscribe(request::Named),
    Pause(request::Named),
    Resume(request::Named),
    Declare(request::Source),
    AddSource(request::AddSource),
    RemoveSource(request::Source),
    PutTable(request::PutTable),
    SetRow(request::SetRow),
    RemoveRow(request::RemoveRow),
    RemoveTable(request::Named),
    RemoveModel(request::Named),
    People(PeopleChange),
    SetQuota(cost::SetQuota),
    RemoveQuota(cost::RemoveQuota),
    ApplyPolicy(policy::ApplyPolicy),
    RemovePolicy,
    Share(policy::Share),
    Unshare(policy::Share),
    OptIn,
    OptOut,
}

impl Change {
    /// The verb that asks for it, by which rights are given.
    pub(in crate::serve) fn verb(&self) -> &'static str {
        match self {
            Self::Subscribe(_) => verb::SUBSCRIBE,
            Self::Edit(_) => verb::EDIT,
            Self::Apply(_) => verb::APPLY,
            Self::Unsubscribe(_) => verb::UNSUBSCRIBE,
            Self::Pause(_) => verb::PAUSE,
            Self::Resume(_) => verb::RESUME,
            Self::Declare(_) => verb::DECLARE,
            Self::AddSource(_) => verb::ADD_SOURCE,
            Self::RemoveSource(_) => verb::REMOVE_SOURCE,
            Self::PutTable(_) => verb::PUT_TABLE,
            Self::SetRow(_) => verb::SET_ROW,
            Self::RemoveRow(_) => verb::REMOVE_ROW,
            Self::RemoveTable(_) => verb::REMOVE_TABLE,
            Self::RemoveModel(_) => model::REMOVE_MODEL,
            Self::People(change) => change.verb(),
            Self::SetQuota(_) => cost::SET_QUOTA,
            Self::RemoveQuota(_) => cost::REMOVE_QUOTA,
            Self::ApplyPolicy(_) => policy::APPLY_POLICY,
            Self::RemovePolicy => policy::REMOVE_POLICY,
            Self::Share(_) => policy::SHARE,
            Self::Unshare(_) => policy::UNSHARE,
            Self::OptIn => collab::OPT_IN,
            Self::OptOut => collab::OPT_OUT,
        }
    }

    /// The bulk objects that hold its file.
    pub(in crate::serve) fn parts(&self) -> &[String] {
        match self {
            Self::Apply(request::Apply { parts, .. })
            | Self::PutTable(request::PutTable { parts, .. }) => parts,
            _ => &[],
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::serve) struct Copied {
    /// Its place in the stream that it came from.
    pub(in crate::serve) sequence: u64,
    /// When that stream stored it, in nanoseconds.
    pub(in crate::serve) stamp: i64,
    pub(in crate::serve) subject: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::serve) headers: Vec<(String, String)>,
    /// The length of its payload.
    pub(in crate::serve) bytes: usize,
}

impl Copied {
    /// The message that it is a copy of.
    pub(in crate::serve) fn published(self, payload: Bytes) -> Published {
        let headers = self.headers.into_iter();
        Published {
            subject: self.subject.into(),
            headers: headers
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            payload,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::serve) struct Reviewed {
    pub(in crate::serve) review: Review,
    /// The position whose policy said who may see what.
    pub(in crate::serve) judged_at: u64,
    pub(in crate::serve) told: Vec<Told>,
}

/// The notices for the owner of a review and for one other, as they are sent.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::serve) struct Told {
    pub(in crate::serve) other: String,
    pub(in crate::serve) to_owner: Box<RawValue>,
    pub(in crate::serve) to_other: Box<RawValue>,
}

/// Where a published message lies in the log. Those of one source ascend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::serve) struct Whereabouts {
    pub(in crate::serve) position: u64,
    /// If it is among the copies there: its place in the stream that it came from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::serve) copy: Option<u64>,
}

/// It repeats the document, so that reading it needs nothing earlier in the log.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::serve) struct Annotated {
    pub(in crate::serve) source: u64,
    pub(in crate::serve) of: Whereabouts,
    #[serde(with = "stored::nanos")]
    pub(in crate::serve) arrival: Time,
    /// The time of those of its events that bring none.
    #[serde(with = "stored::nanos")]
    pub(in crate::serve) time: Time,
    pub(in crate::serve) subject: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(in crate::serve) headers: Vec<(String, String)>,
    pub(in crate::serve) annotators: Vec<String>,
    /// The length of the document.
    pub(in crate::serve) bytes: usize,
    /// Why there is no output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(in crate::serve) failure: Option<String>,
}

impl Annotated {
    /// The document and the output in its record's body.
    pub(in crate::serve) fn split(&self, body: &Bytes) -> (Bytes, Bytes) {
        (body.slice(..self.bytes), body.slice(self.bytes..))
    }

    pub(in crate::serve) fn headers(&self) -> Vec<(Text, Text)> {
        let headers = self.headers.iter();
        headers
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}

impl Record {
    /// The shard whose lead it takes.
    pub(in crate::serve) fn starts(&self) -> Option<Shard> {
        match self {
            Self::Start { shard, .. } => Some(*shard),
            _ => None,
        }
    }

    /// Whether it asks for a change of the policy.
    pub(in crate::serve) fn is_policy(&self) -> bool {
        matches!(
            self,
            Self::Change {
                change: Change::ApplyPolicy(_) | Change::RemovePolicy,
                ..
            }
        )
    }

    pub(super) fn encode(&self, body: &[Bytes]) -> Bytes {
        let mut encoded = serde_json::to_vec(self).expect("a record is plain data");
        encoded.push(b'\n');
        body.iter()
            .for_each(|piece| encoded.extend_from_slice(piece));
        encoded.into()
    }

    /// The record and its body.
    pub(super) fn decode(format: &str, payload: &Bytes) -> Result<(Self, Bytes)> {
        ensure!(
            format == FORMAT,
            "its format is {format:?}, and this harken reads {FORMAT:?}; run a newer one"
        );
        let mut values = serde_json::Deserializer::from_slice(payload).into_iter();
        let record: Self = values.next().context("it is empty")??;
        let body = payload.slice(payload.len().min(values.byte_offset() + 1)..);
        if let Self::Copied { messages, .. } = &record {
            let length = messages
                .iter()
                .try_fold(0_usize, |sum, message| sum.checked_add(message.bytes));
            ensure!(length == Some(body.len()), "its body has the wrong length");
        }
        if let Self::Annotated(outcome) = &record {
            ensure!(outcome.bytes <= body.len(), "its body has the wrong length");
        }
        Ok((record, body))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_record_of_format_1_reads_and_is_written_the_same() {
        let fixture = include_str!("../fixtures/records-1.log");
        for stored in fixture.split_terminator("%\n") {
            let (record, body) = Record::decode("1", &Bytes::from(stored)).unwrap();
            assert_eq!(record.encode(&[body]), stored);
        }
    }

    #[test]
    fn a_newer_or_damaged_record_is_an_error() {
        let decode = |format, text: &'static str| {
            Record::decode(format, &text.into())
                .unwrap_err()
                .to_string()
        };
        assert!(decode("2", r#"{"tick":{"until":1}}"#).contains("newer"));
        assert!(decode("1", r#"{"tock":{}}"#).contains("tock"));
        let short = r#"{"copied":{"source":1,"messages":[{"sequence":1,"stamp":0,"subject":"a","bytes":9}]}}"#;
        assert!(decode("1", short).contains("length"));
    }
}
