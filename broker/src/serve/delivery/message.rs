//! A result, a batch of results, a reject or an audit entry as one NATS message, and the version of its headers.
//!
//! Invariant: every message fits NATS's limits, whatever the publisher or the query made of it.
//! One that did not would be refused for good, and hold up all that follow.

use std::fmt::Write;

use anyhow::{Result, ensure};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use harken_lang::Time;
use harken_sdk::wire::reply::Failure;
use harken_sdk::wire::{header, subject};
use harken_sdk::{Refusal, ResultId};

use super::REJECTED;
use crate::serve::jetstream::Stored;

const FORMAT: &str = "1";
/// The most that headers take beside one result or reject, or that a page's JSON does.
pub(super) const HEADER_BYTES: usize = 1024;
const REASON_BYTES: usize = 500;

pub(super) struct Message {
    /// The id of its first line.
    pub(super) id: ResultId,
    pub(super) subject: Subject,
    pub(super) payload: Bytes,
    /// When the record that released it reached the log.
    pub(super) released: Time,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Result {
        time: Time,
        causes: Vec<u64>,
        suppressed: u64,
    },
    /// Stands in for a result that is too large.
    Oversize {
        time: Time,
        causes: Vec<u64>,
    },
    Batch {
        times: Vec<Time>,
        causes: Vec<u64>,
        suppressed: u64,
    },
    Reject {
        reason: String,
    },
    /// An entry of the audit stream.
    Audit,
}

impl Message {
    pub(super) fn lines(&self) -> u64 {
        match &self.kind {
            Kind::Batch { times, .. } => times.len() as u64,
            _ => 1,
        }
    }

    pub(super) fn last_id(&self) -> ResultId {
        self.id.plus(self.lines() - 1)
    }

    pub(super) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let mut set =
            |name, value: String| headers.insert(async_nats::HeaderName::from_static(name), value);
        set(header::FORMAT, FORMAT.to_owned());
        set(header::ID, self.id.to_string());
        let (time, suppressed) = match &self.kind {
            Kind::Result {
                time, suppressed, ..
            } => (*time, *suppressed),
            Kind::Oversize { time, .. } => {
                set(header::ERROR, Refusal::TOO_LARGE.to_owned());
                (*time, 0)
            }
            Kind::Batch {
                times, suppressed, ..
            } => {
                set(header::TIMES, with_commas(times));
                (times[0], *suppressed)
            }
            Kind::Reject { reason } => {
                set(header::REASON, reason.clone());
                (self.released, 0)
            }
            Kind::Audit => (self.released, 0),
        };
        set(header::TIME, time.to_string());
        match &self.kind {
            Kind::Result { causes, .. }
            | Kind::Oversize { causes, .. }
            | Kind::Batch { causes, .. } => set(header::CAUSE, with_commas(causes)),
            Kind::Reject { .. } | Kind::Audit => set(header::CAUSE, self.id.sequence.to_string()),
        }
        if suppressed > 0 {
            set(header::SUPPRESSED, suppressed.to_string());
        }
        headers
    }
}

/// The id of a stored message's last line, or `None` if no broker wrote it.
pub(super) fn last_id(message: &Stored) -> Result<Option<ResultId>> {
    let Some((format, id)) = message
        .header(header::FORMAT)
        .zip(message.header(header::ID))
    else {
        return Ok(None);
    };
    ensure!(
        format == FORMAT,
        "a stored result has format {format:?}, and this harken reads {FORMAT:?}; run a newer one"
    );
    let further_lines = message
        .header(header::TIMES)
        .map_or(0, |times| times.matches(',').count());
    Ok(id
        .parse::<ResultId>()
        .ok()
        .map(|id| id.plus(further_lines as u64)))
}

/// The payload that stands in for a result of `size` bytes.
pub(super) fn oversize(size: usize, room: usize) -> Bytes {
    let message = format!("the result has {size} bytes, and this NATS server has room for {room}");
    let failure = Failure {
        error: Refusal::new(Refusal::TOO_LARGE, message),
    };
    serde_json::to_vec(&failure)
        .expect("a failure is plain data")
        .into()
}

/// Where bad input from `source` goes. NATS stores subjects that cannot be published on again.
pub(super) fn reject_subject(source: &str) -> Subject {
    let mut subject = String::from(REJECTED);
    let kept = source
        .char_indices()
        .take_while(|(at, _)| *at < subject::MAX_BYTES);
    for (_, c) in kept {
        let breaks = c.is_whitespace()
            || c.is_control()
            || matches!(c, '*' | '>')
            || (c == '.' && subject.ends_with('.'));
        subject.push(if breaks { '_' } else { c });
    }
    if subject.ends_with('.') {
        subject.push('_');
    }
    subject.into()
}

/// A reason can quote the publisher. This makes it short and ASCII, which every client reads.
pub(super) fn header_safe(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if safe.len() >= REASON_BYTES {
            safe.push_str("...");
            break;
        }
        match c {
            ' '..='~' => safe.push(c),
            _ => safe.extend(c.escape_default()),
        }
    }
    safe
}

fn with_commas(items: &[impl std::fmt::Display]) -> String {
    let mut text = String::new();
    for item in items {
        let comma = if text.is_empty() { "" } else { "," };
        let _ = write!(text, "{comma}{item}");
    }
    text
}

#[cfg(test)]
mod tests {
    use harken_sdk::wire::reply;

    use super::*;
    use crate::serve::jetstream::parse_headers;

    #[test]
    fn a_batch_of_format_1_reads_and_is_written_the_same() {
        let (block, payload) = include_str!("../fixtures/results-1.msg")
            .split_once("\n\n")
            .unwrap();
        let headers = parse_headers(block.as_bytes());

        let results = reply::Stored::from_message(&headers, payload.as_bytes()).unwrap();
        let read: Vec<_> = results
            .iter()
            .map(|r| format!("{} {} {} {}", r.id, r.time, r.suppressed, r.data))
            .collect();
        assert_eq!(
            read,
            [
                r#"1-9-4 2013-01-01T10:15:00Z 3 {"n":1}"#,
                r#"1-9-5 2013-01-01T10:29:00Z 0 {"n":2}"#
            ]
        );

        let times = results
            .iter()
            .map(|result| result.time.parse().unwrap())
            .collect();
        let kind = Kind::Batch {
            times,
            causes: vec![7, 8],
            suppressed: 3,
        };
        let message = Message {
            id: results[0].id,
            subject: "t".into(),
            payload: Bytes::new(),
            released: Time::MIN,
            kind,
        };
        assert_eq!(message.headers(), headers);

        let mut stored = Stored {
            sequence: 1,
            stamp: Time::MIN,
            subject: "t".into(),
            headers: Some(headers),
            payload: Bytes::new(),
        };
        assert_eq!(last_id(&stored).unwrap(), Some(results[1].id));
        stored.headers.as_mut().unwrap().insert(header::FORMAT, "2");
        assert!(last_id(&stored).is_err());
    }

    #[test]
    fn a_reason_cannot_add_a_header() {
        assert_eq!(
            header_safe("a\r\nNats-Rollup: all é"),
            r"a\r\nNats-Rollup: all \u{e9}"
        );
        assert!(header_safe(&"\u{10ffff}".repeat(9999)).len() < REASON_BYTES + 20);
    }

    #[test]
    fn any_subject_gives_one_that_can_be_published_on() {
        assert_eq!(
            reject_subject("sensors.ü").as_str(),
            "harken.rejected.sensors.ü"
        );
        assert_eq!(
            reject_subject("a.*.b\u{a0}c.").as_str(),
            "harken.rejected.a._.b_c._"
        );
        assert!(reject_subject(&"é".repeat(2000)).len() < subject::MAX_BYTES + 20);
    }
}
