//! A provisional result as a NATS message.
//!
//! Invariant: its headers are ASCII on one line, whatever the columns are called.

use std::collections::BTreeMap;
use std::fmt::Write;

use async_nats::{HeaderMap, HeaderName, Subject};
use bytes::Bytes;
use harken_lang::Time;
use harken_sdk::wire::header::{CAUSE, SUPPRESSED, TIME};
use harken_sdk::wire::load::{PREFIX, header};
use harken_shedding::Provisional;
use serde::Serialize;

/// NATS allows 64 KiB.
const MOST_HEADER_BYTES: usize = 32 << 10;
/// What a header takes beyond its name and value, and the block beyond its headers.
const FRAMING_BYTES: usize = 16;

pub(super) struct Notice {
    pub(super) subject: Subject,
    pub(super) headers: HeaderMap,
    pub(super) payload: Bytes,
}

impl Notice {
    /// `None` if it would take more than `room` bytes. `place` is an epoch and a log position.
    pub(super) fn of(
        result: Provisional,
        (epoch, position): (u64, u64),
        now: Time,
        room: usize,
    ) -> Option<Self> {
        let (mut headers, mut bytes) = (HeaderMap::new(), FRAMING_BYTES);
        let mut set = |name: &'static str, value: String| {
            bytes += name.len() + value.len() + FRAMING_BYTES;
            headers.insert(HeaderName::from_static(name), value);
        };
        set(header::POSITION, format!("{epoch}-{position}"));
        set(TIME, result.time.unwrap_or(now).to_string());
        set(header::SEEN, (result.share as f32).to_string());
        if !result.causes.is_empty() {
            let causes: Vec<_> = result.causes.iter().map(u64::to_string).collect();
            set(CAUSE, causes.join(","));
        }
        if result.suppressed > 0 {
            set(SUPPRESSED, result.suppressed.to_string());
        }
        if !result.bounds.is_empty() {
            let bounds = result.bounds.iter();
            let bounds = bounds.map(|it| (&*it.column, (it.low, it.high)));
            set(header::BOUNDS, ascii_json(&BTreeMap::from_iter(bounds)));
        }
        if let Some(columns) = &result.key {
            let columns: Vec<&str> = columns.iter().map(|column| &**column).collect();
            set(header::KEY, ascii_json(&columns));
        }
        let topic = &result.topic;
        (bytes <= MOST_HEADER_BYTES && bytes + result.data.len() <= room).then(|| Self {
            subject: format!("{PREFIX}{}.{}", topic.owner, topic.name).into(),
            headers,
            payload: result.data.into(),
        })
    }
}

fn ascii_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("it is plain data");
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => ascii.push(byte.into()),
            _ => _ = write!(ascii, "\\u{unit:04x}"),
        }
    }
    ascii
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_name_cannot_add_a_header() {
        let names = ["a\r\nNats-Rollup: all", "é😀"];
        let json = ascii_json(&names);
        assert_eq!(json, r#"["a\r\nNats-Rollup: all","\u00e9\ud83d\ude00"]"#);
        assert_eq!(serde_json::from_str::<[String; 2]>(&json).unwrap(), names);
    }
}
