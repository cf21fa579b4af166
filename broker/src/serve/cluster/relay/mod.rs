//! Carries the results of a shard's topics to the lower shards whose subscriptions read them.
//!
//! The exporting shard stores them in a stream of its own, in *parcels* that each say how far in the
//! log they reach. The importing shard applies an entry only once a parcel reaches it, and so reads
//! each result where a single engine would. Results flow only downwards, so no two shards wait for
//! each other.
//!
//! Invariant: the stream's whole parcels hold all exports up to its last message's place. They may
//! overlap, and the engine skips what it has had.

mod export;
mod import;

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use async_nats::HeaderMap;
use harken_lang::Time;
use harken_sdk::wire::header;
use serde_json::json;

pub(in crate::serve) use self::export::{Exporter, Receipt};
pub(in crate::serve) use self::import::Importer;
use super::Shard;
use crate::serve::Connections;
use crate::serve::jetstream::{Stored, Stream};
use crate::serve::log::Log;

const FORMAT: &str = "1";
const THROUGH: &str = "Harken-Through";
const PIECE: &str = "Harken-Piece";

/// An entry of the log. Its arrival comes first, as that grows even when the log is replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::serve) struct Place {
    arrival: i64,
    position: u64,
}

impl Place {
    pub(in crate::serve) fn new(arrival: Time, position: u64) -> Self {
        let arrival = arrival.nanos();
        Self { arrival, position }
    }
}

/// The headers of one message. A parcel that is too large for one takes several.
#[derive(Debug, Default, PartialEq)]
struct Label {
    /// How far the stream reaches with this message, which only a parcel's last piece changes.
    through: Place,
    /// From 1.
    piece: u64,
    pieces: u64,
}

impl Label {
    fn headers(&self) -> HeaderMap {
        let Place { arrival, position } = self.through;
        let mut headers = HeaderMap::new();
        headers.insert(header::FORMAT, FORMAT);
        headers.insert(THROUGH, format!("{arrival}/{position}"));
        headers.insert(PIECE, format!("{}/{}", self.piece, self.pieces));
        headers
    }

    /// `None` if no broker wrote it.
    fn of(message: &Stored) -> Result<Option<Self>> {
        let Some(format) = message.header(header::FORMAT) else {
            return Ok(None);
        };
        ensure!(
            format == FORMAT,
            "a relayed result has format {format:?}, and this harken reads {FORMAT:?}; run a newer one"
        );
        let (arrival, position) = pair(message, THROUGH)?;
        let (piece, pieces) = pair(message, PIECE)?;
        Ok(Some(Self {
            through: Place { arrival, position },
            piece,
            pieces,
        }))
    }
}

fn pair<T: FromStr>(message: &Stored, name: &str) -> Result<(T, u64)> {
    let halves = message.header(name).and_then(|it| it.split_once('/'));
    let pair = halves.and_then(|(left, right)| left.parse().ok().zip(right.parse().ok()));
    pair.with_context(|| format!("a relayed result has a bad header {name}"))
}

/// One shard's stream of parcels.
#[derive(Clone)]
pub(in crate::serve) struct Relay {
    stream: Stream,
    subject: String,
}

impl Relay {
    fn of(nats: &async_nats::Client, shard: Shard) -> Self {
        Self {
            stream: Stream::new(nats, &shard.stream("RELAY")),
            subject: shard.subject("relay"),
        }
    }

    /// The first shard has none.
    pub(in crate::serve) async fn open(nats: &Connections, shard: Shard) -> Result<Option<Self>> {
        if shard.is_first() {
            return Ok(None);
        }
        let relay = Self::of(&nats.writing, shard);
        let config = json!({
            "description": "harken: results on their way to other shards",
            "subjects": [relay.subject],
            "storage": "file",
        });
        relay.stream.ensure(config, nats.replicas).await?;
        Ok(Some(relay))
    }

    /// The sequence number at which the first parcel that reaches `place` begins, or will.
    async fn start_of(&self, place: Place) -> Result<u64> {
        let label = |message: &Stored| Label::of(message).ok().flatten().unwrap_or_default();
        let is_early = |message: &Stored| label(message).through < place;
        let before = self.stream.last_where(is_early).await?;
        let last = match before {
            0 => None,
            _ => self.stream.get(before).await?,
        };
        let unfinished = last.as_ref().map(label).filter(|it| it.piece < it.pieces);
        Ok(before.saturating_sub(unfinished.map_or(0, |it| it.piece)) + 1)
    }

    /// Removes the parcels that lie before all of the log, and so before every checkpoint.
    pub(in crate::serve) async fn trim(&self, log: &Log) -> Result<()> {
        let state = self.stream.info().await?.state;
        if state.messages > 1
            && let Some(oldest) = log.stream.next_from(1, ">").await?
        {
            let place = Place::new(oldest.stamp, oldest.sequence);
            let first = self.start_of(place).await?.min(state.last_seq);
            if first > state.first_seq {
                self.stream.purge_below(first).await?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::jetstream::parse_headers;

    #[test]
    fn a_label_of_format_1_reads_and_is_written_the_same() {
        let headers = parse_headers(include_bytes!("../../fixtures/relay-1.msg"));
        let mut message = Stored {
            sequence: 1,
            stamp: Time::MIN,
            subject: "r".into(),
            headers: Some(headers.clone()),
            payload: Default::default(),
        };
        let label = Label {
            through: Place::new(Time::from_nanos(1_357_035_300_000_000_000), 41),
            piece: 2,
            pieces: 3,
        };
        assert_eq!(label.headers(), headers);
        assert_eq!(Label::of(&message).unwrap(), Some(label));
        message
            .headers
            .as_mut()
            .unwrap()
            .insert(header::FORMAT, "2");
        assert!(Label::of(&message).is_err());
    }
}
