//! Reads what all topics gave around one topic's newest result. Results of one event lie side by
//! side in a stream, so the stream is the index of who shares them.
//!
//! Cost: one call a shard if the topic has no result; else a bounded read of each shard's stream.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use harken_lang::Topic;
use harken_sdk::ResultId;
use harken_sdk::wire::reply;

use super::pages::Shelf;
use super::{Stores, message, stored_prefix};
use crate::serve::cluster::Shard;
use crate::serve::jetstream::{Reader, Stored};

/// Of each shard: how many messages are read before that result and after it, and their size.
const BEFORE: u64 = 1536;
const AFTER: u64 = 512;
const MOST_BYTES: usize = 8 << 20;
/// Of each shard, the newest. A message may be a batch.
const MOST_RESULTS: usize = 8192;
const PATIENCE: Duration = Duration::from_secs(5);

impl Stores {
    /// In the order of their ids.
    pub(in crate::serve) async fn around_last(
        &self,
        topic: &Topic,
        shards: u16,
    ) -> Result<Vec<(Topic, reply::Stored)>> {
        let lasts = Shard::all(shards).map(async |shard| {
            let shelf = self.shelf(shard, topic);
            let Some(last) = shelf.stream.last_on(&shelf.subject).await? else {
                return Ok(None);
            };
            Ok::<_, anyhow::Error>(message::last_id(&last)?.map(|id| (id, last.sequence)))
        });
        let Some(last) = try_join_all(lasts).await?.into_iter().flatten().max() else {
            return Ok(Vec::new());
        };
        let parts = Shard::all(shards).map(|shard| self.around(self.shelf(shard, topic), last));
        let mut all = Vec::from_iter(try_join_all(parts).await?.into_iter().flatten());
        all.sort_by_key(|it| it.1.id);
        Ok(all)
    }

    async fn around(
        &self,
        mut shelf: Shelf,
        (id, sequence): (ResultId, u64),
    ) -> Result<Vec<(Topic, reply::Stored)>> {
        let (prefix, state) = (stored_prefix(shelf.shard), shelf.stream.info().await?.state);
        shelf.subject = format!("{prefix}>");
        let middle = match id.shard() == u64::from(shelf.shard.0) {
            true => sequence,
            false => {
                let ordinal = u64::MAX;
                shelf.search(ResultId { ordinal, ..id }, state).await?
            }
        };
        let mut read = middle.saturating_sub(BEFORE).max(state.before_first());
        let end = state.last_seq.min(middle + AFTER);
        let mut reader = Reader::new(shelf.stream, &self.reading, None, read + 1);
        let (mut found, mut bytes) = (Vec::new(), 0);
        while read < end && bytes < MOST_BYTES {
            let chunk = tokio::time::timeout(PATIENCE, reader.next_chunk()).await?;
            read = chunk.last().map_or(end, |it| it.sequence);
            for message in chunk.iter().filter(|it| it.sequence <= end) {
                bytes += message.payload.len();
                found.extend(results_in(message, &prefix).into_iter().flatten());
            }
            found.drain(..found.len().saturating_sub(MOST_RESULTS));
        }
        Ok(found)
    }
}

fn results_in(
    message: &Stored,
    prefix: &str,
) -> Option<impl Iterator<Item = (Topic, reply::Stored)> + use<>> {
    let (owner, name) = message.subject.strip_prefix(prefix)?.split_once('.')?;
    let topic = Topic::new(owner.parse().ok()?, name.parse().ok()?);
    let results = message.results()?;
    Some(results.into_iter().map(move |it| (topic.clone(), it)))
}
