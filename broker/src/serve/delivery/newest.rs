//! Reads an owner's newest stored results, for her inbox.
//!
//! A stream is read only forwards, so the place to start from is searched for, by asking NATS how
//! many of her messages lie after a place.
//!
//! Cost: bounded in messages and in bytes, however many results and topics she has; and a few calls
//! a shard, which grow with the logarithm of the stream's length.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use harken_lang::Name;
use harken_sdk::ResultId;
use harken_sdk::wire::reply;

use super::{Stores, result_stream, stored_prefix};
use crate::serve::cluster::Shard;
use crate::serve::jetstream::{Reader, Stored, Stream};

/// What a result may take on average. Of larger ones, fewer are given.
const RESULT_BYTES: usize = 8 << 10;
/// How many times the wanted messages a search may ask for, where NATS counts too many.
const WIDEST_MARGIN: u64 = 8;
const PATIENCE: Duration = Duration::from_secs(10);

/// A stored result, and where it lies.
pub(in crate::serve) struct Found {
    pub(in crate::serve) name: String,
    /// In the stream of the shard that its id names.
    pub(in crate::serve) sequence: u64,
    pub(in crate::serve) result: reply::Stored,
}

#[derive(Default)]
pub(in crate::serve) struct Newest {
    /// The newest first, without error results.
    pub(in crate::serve) results: Vec<Found>,
    /// Whether there may be older ones.
    pub(in crate::serve) has_more: bool,
}

/// The last messages that a filter matches.
#[derive(Default)]
struct Tail {
    messages: VecDeque<Stored>,
    has_more: bool,
}

impl Stores {
    /// Up to `most`, of one topic or of all hers. One message is given however large it is.
    pub(in crate::serve) async fn newest(
        &self,
        owner: &Name,
        name: Option<&Name>,
        most: usize,
        shards: u16,
    ) -> Result<Newest> {
        let tails = Shard::all(shards).map(async |shard| {
            let filter = format!(
                "{}{owner}.{}",
                stored_prefix(shard),
                name.map_or("*", Name::as_str)
            );
            let stream = result_stream(&self.control, shard);
            let state = stream.info().await?.state;
            let last = match name {
                Some(_) => stream.last_on(&filter).await?.map(|it| it.sequence),
                None => (state.messages > 0).then_some(state.last_seq),
            };
            match last {
                Some(last) => {
                    self.tail(&stream, &filter, (state.first_seq.max(1), last), most)
                        .await
                }
                None => Ok(Tail::default()),
            }
        });
        let mut newest = Newest::default();
        for tail in try_join_all(tails).await? {
            let results = tail
                .messages
                .iter()
                .rev()
                .flat_map(|it| results_of(it).rev());
            newest.results.extend(results.take(most + 1));
            newest.has_more |= tail.has_more;
        }
        newest
            .results
            .sort_by_key(|it| std::cmp::Reverse(it.result.id));
        newest.has_more |= newest.results.len() > most;
        newest.results.truncate(most);
        Ok(newest)
    }

    /// Nothing unless it is there, and hers.
    pub(in crate::serve) async fn result_at(
        &self,
        owner: &Name,
        id: ResultId,
        sequence: u64,
        shards: u16,
    ) -> Result<Option<Found>> {
        let shard = Shard::all(shards).find(|it| u64::from(it.0) == id.shard());
        let Some(shard) = shard.filter(|_| sequence > 0) else {
            return Ok(None);
        };
        let hers = format!("{}{owner}.", stored_prefix(shard));
        let message = result_stream(&self.control, shard).get(sequence).await?;
        let message = message.filter(|it| it.subject.starts_with(&hers));
        Ok(message.and_then(|it| results_of(&it).find(|it| it.result.id == id)))
    }

    async fn tail(
        &self,
        stream: &Stream,
        filter: &str,
        (first, last): (u64, u64),
        most: usize,
    ) -> Result<Tail> {
        let (mut wanted, room) = (most as u64, most * RESULT_BYTES);
        let mut margin = 1;
        'search: loop {
            let from = start_of_last(stream, filter, (first, last), margin * wanted).await?;
            let mut reader = Reader::new(stream.clone(), &self.reading, Some(filter), from);
            let mut messages = VecDeque::<Stored>::new();
            let (mut read, mut read_bytes, mut held_bytes) = (0, 0, 0);
            while messages.back().is_none_or(|it| it.sequence < last)
                && !reader.is_drained().await?
            {
                // They are so large that reading up to the newest would take too long.
                if read_bytes > 2 * room && wanted > 1 {
                    (wanted, margin) = ((read / 4).clamp(1, wanted - 1), 1);
                    continue 'search;
                }
                let chunk = tokio::time::timeout(PATIENCE, reader.next_chunk()).await;
                for message in chunk.context("NATS does not give the stored results")? {
                    (read, read_bytes) = (read + 1, read_bytes + message.payload.len());
                    held_bytes += message.payload.len();
                    messages.push_back(message);
                }
                while (held_bytes > room || messages.len() > 2 * most) && messages.len() > 1 {
                    held_bytes -= messages.pop_front().map_or(0, |it| it.payload.len());
                }
            }
            // The search was misled by a count that was too high.
            if read < wanted && from > first && margin < WIDEST_MARGIN {
                margin *= 2;
                continue;
            }
            let has_more = from > first || read > messages.len() as u64;
            return Ok(Tail { messages, has_more });
        }
    }
}

/// A place between `first` and `last` from which NATS counts `wanted` messages or a few more under
/// `filter`, unless there are fewer in all.
async fn start_of_last(
    stream: &Stream,
    filter: &str,
    (first, last): (u64, u64),
    wanted: u64,
) -> Result<u64> {
    // Too few lie after `late`.
    let (mut late, mut span) = (last + 1, wanted.max(1));
    let (mut from, mut count) = loop {
        let from = late.saturating_sub(span).max(first);
        let count = stream.count_from(from, filter).await?;
        if count >= wanted || from == first {
            break (from, count);
        }
        (late, span) = (from, span.saturating_mul(8));
    };
    while count > wanted + wanted / 2 && from + 1 < late {
        let middle = from + (late - from) / 2;
        match stream.count_from(middle, filter).await? {
            enough if enough >= wanted => (from, count) = (middle, enough),
            _ => late = middle,
        }
    }
    Ok(from)
}

fn results_of(message: &Stored) -> impl DoubleEndedIterator<Item = Found> {
    let name = message.subject.rsplit('.').next().unwrap_or_default();
    let whole = message
        .results()
        .unwrap_or_default()
        .into_iter()
        .filter(|it| !it.failed);
    whole.map(|result| Found {
        name: name.to_owned(),
        sequence: message.sequence,
        result,
    })
}
