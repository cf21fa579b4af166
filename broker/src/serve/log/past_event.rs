//! The body of a `Past` record: events of the history, in postcard's encoding, compressed.

use anyhow::Result;
use bytes::Bytes;
use harken_archive::{Kind, Row};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::serve) struct PastEvent<'a> {
    pub(in crate::serve) subject: &'a str,
    /// In nanoseconds.
    pub(in crate::serve) time: i64,
    pub(in crate::serve) position: u64,
    pub(in crate::serve) headers: Vec<(&'a str, &'a str)>,
    pub(in crate::serve) data: &'a [u8],
    pub(in crate::serve) provenance: Option<&'a [u8]>,
}

impl<'a> From<&'a Row> for PastEvent<'a> {
    fn from(row: &'a Row) -> Self {
        // Those who read a topic see no headers.
        let headers = row.headers.iter().filter(|_| row.kind != Kind::Result);
        Self {
            subject: &row.subject,
            time: row.time.nanos(),
            position: row.position,
            headers: headers.map(|(name, value)| (&**name, &**value)).collect(),
            data: &row.data,
            provenance: row.provenance.as_deref(),
        }
    }
}

impl PastEvent<'_> {
    pub(in crate::serve) fn pack(events: &[Self]) -> Result<Bytes> {
        Ok(zstd::bulk::compress(&postcard::to_stdvec(events)?, 1)?.into())
    }

    /// The events borrow from `buffer`.
    pub(in crate::serve) fn unpack<'a>(
        body: &[u8],
        buffer: &'a mut Vec<u8>,
    ) -> Result<Vec<PastEvent<'a>>> {
        *buffer = zstd::decode_all(body)?;
        Ok(postcard::from_bytes(buffer)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_of_format_1_reads() {
        let events = [PastEvent {
            subject: "flights",
            time: 1_357_035_300_000_000_000,
            position: 7,
            headers: vec![("Origin", "JFK")],
            data: br#"{"n":1}"#,
            provenance: Some(br#"{"format":"csv"}"#),
        }];
        let (fresh, mut buffer) = (PastEvent::pack(&events).unwrap(), Vec::new());
        for body in [&include_bytes!("../fixtures/past-1.zst")[..], &fresh] {
            assert_eq!(PastEvent::unpack(body, &mut buffer).unwrap(), events);
        }
    }
}
