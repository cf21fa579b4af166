//! Reads rejected input back, newest first.

use anyhow::Result;
use futures_util::{StreamExt, stream};
use harken_sdk::wire::header;
use harken_sdk::{Reject, Rejects};

use super::{REJECTED, Stores};
use crate::serve::driver::json;
use crate::serve::jetstream::Stored;
use crate::text::clipped;

const TEXT_BYTES: usize = 2048;
/// Each may be a whole message.
const FETCHED_AT_ONCE: usize = 4;

impl Stores {
    /// Up to `limit` of them and `room` bytes, from the sequence number `from` down.
    pub(in crate::serve) async fn rejects(
        &self,
        from: Option<u64>,
        limit: usize,
        mut room: usize,
    ) -> Result<Rejects> {
        let mut page = Rejects::default();
        let Some(rejects) = &self.rejects else {
            return Ok(page);
        };
        let state = rejects.info().await?.state;
        page.total = state.messages;
        let (oldest, newest) = (state.first_seq.max(1), state.last_seq);
        let newest = from.map_or(newest, |it| it.min(newest));
        let wanted = Vec::from_iter((oldest..=newest).rev().take(limit));
        page.next = wanted.last().filter(|it| **it > oldest).map(|it| it - 1);
        let mut messages = stream::iter(wanted)
            .map(|sequence| rejects.get(sequence))
            .buffered(FETCHED_AT_ONCE);
        while let Some(message) = messages.next().await {
            let Some((reject, sequence)) = message?.and_then(|it| Some((read(&it)?, it.sequence)))
            else {
                continue;
            };
            let size = json(&reject).len() + 1;
            if size > room && !page.rejects.is_empty() {
                page.next = Some(sequence);
                break;
            }
            room = room.saturating_sub(size);
            page.rejects.push(reject);
        }
        Ok(page)
    }
}

/// `None` if no broker wrote it.
fn read(message: &Stored) -> Option<Reject> {
    let mut reject = Reject::default();
    reject.subject = message.subject.strip_prefix(REJECTED)?.to_owned();
    reject.time = message.header(header::TIME)?.to_owned();
    reject.reason = message.header(header::REASON)?.to_owned();
    let beginning = &message.payload[..message.payload.len().min(2 * TEXT_BYTES)];
    reject.text = clipped(&String::from_utf8_lossy(beginning), TEXT_BYTES);
    reject.bytes = message.payload.len() as u64;
    Some(reject)
}

#[cfg(test)]
mod tests {
    use super::super::message::{Kind, Message};
    use super::*;
    use crate::serve::jetstream::parse_headers;

    #[test]
    fn a_reject_of_format_1_reads_and_is_written_the_same() {
        let (block, payload) = include_str!("../fixtures/reject-1.msg")
            .split_once("\n\n")
            .unwrap();
        let stored = Stored {
            sequence: 1,
            stamp: harken_lang::Time::MIN,
            subject: "harken.rejected.sensors.a".into(),
            headers: Some(parse_headers(block.as_bytes())),
            payload: payload.into(),
        };

        let reject = read(&stored).unwrap();
        assert_eq!(
            [&reject.subject, &reject.time, &reject.reason, &reject.text],
            [
                "sensors.a",
                "2013-01-01T10:15:00Z",
                "it is not JSON",
                payload
            ]
        );

        let message = Message {
            id: "1-9-4".parse().unwrap(),
            subject: stored.subject,
            payload: stored.payload,
            released: reject.time.parse().unwrap(),
            kind: Kind::Reject {
                reason: reject.reason,
            },
        };
        assert_eq!(Some(message.headers()), stored.headers);
    }
}
