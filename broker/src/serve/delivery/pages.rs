//! Reads a topic's stored results for a client, a page at a time.
//!
//! Invariant: a page holds every result of the topic between the place asked for and its cursor,
//! and fits one NATS message. The broker keeps nothing between pages.
//!
//! A subscription can move, so its results may lie in the stream of any shard. A page is from one
//! stream, and ends before the next result in another.
//!
//! In a cluster, "nothing more" can come from a server that is behind. So there a cursor passes only
//! results that were given, and how far the reader has `seen` nothing serves only to judge expiry.
//!
//! Cost: two calls a shard if nothing is new; a binary search to resume from an id.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use harken_lang::Topic;
use harken_sdk::ResultId;
use harken_sdk::wire::reply::{self, Page};
use harken_sdk::wire::request::Position;

use super::message::{self, HEADER_BYTES};
use super::{Stores, result_stream, stored_prefix};
use crate::serve::cluster::Shard;
use crate::serve::jetstream::{Reader, State, Stored, Stream};

const PAGE_BYTES: usize = 1 << 20;
/// What a result's id, time and field names take in a page.
const RESULT_OVERHEAD: usize = 160;
/// How long a page that has something waits for more.
const PATIENCE: Duration = Duration::from_millis(500);
/// Of the pages that are tried to find a topic's newest results.
const MOST_PROBES: usize = 24;

/// A topic's part of one shard's stream.
pub(super) struct Shelf {
    pub(super) shard: Shard,
    pub(super) stream: Stream,
    pub(super) subject: String,
}

/// What lies on a shelf after some place.
struct Rest {
    shelf: Shelf,
    /// Nothing of the topic lies between that place and this.
    cursor: u64,
    /// Nor, as far as a server says, between that place and this.
    seen: u64,
    expired: bool,
    next: Option<(ResultId, Stored)>,
}

impl Stores {
    pub(in crate::serve) async fn read(
        &self,
        topic: &Topic,
        from: &Position,
        seen: &[u64],
        shards: u16,
    ) -> Result<Page> {
        let rests = Shard::all(shards).map(|shard| self.shelf(shard, topic).rest(from, seen));
        let rests = try_join_all(rests).await?;
        let mut page = Page {
            cursor: rests.iter().map(|it| it.cursor).collect(),
            seen: rests.iter().map(|it| it.seen).collect(),
            expired: rests.iter().any(|it| it.expired),
            ..Page::default()
        };
        let mut waiting = Vec::from_iter(
            rests
                .into_iter()
                .filter_map(|it| Some((it.next?, it.shelf))),
        );
        waiting.sort_by_key(|((id, _), _)| *id);
        let until = waiting.get(1).map(|((id, _), _)| *id);
        if let Some(((_, first), shelf)) = waiting.into_iter().next() {
            self.fill(&mut page, &shelf, first, until).await;
            page.more |= until.is_some();
        }
        if let Position::After(id) = from {
            page.results.retain(|result| result.id > *id);
        }
        Ok(page)
    }

    /// The id of the topic's newest stored result.
    pub(in crate::serve) async fn last_of(&self, topic: &Topic) -> Result<Option<ResultId>> {
        let Shelf {
            stream, subject, ..
        } = self.shelf(self.shard, topic);
        let last = stream.last_on(&subject).await?;
        last.as_ref().map_or(Ok(None), message::last_id)
    }

    /// Up to `limit` of the topic's newest stored results, from the stream that has the last.
    ///
    /// A stream is read only forwards, so this looks for a place from which one page holds enough
    /// and reaches the end: in growing steps back, and by halves once a page has overflowed.
    pub(in crate::serve) async fn latest(
        &self,
        topic: &Topic,
        limit: usize,
        shards: u16,
    ) -> Result<Vec<reply::Stored>> {
        let mut ends = Vec::new();
        for shelf in Shard::all(shards).map(|shard| self.shelf(shard, topic)) {
            if let Some(last) = shelf.stream.last_on(&shelf.subject).await? {
                ends.push((message::last_id(&last)?, shelf, last));
            }
        }
        let Some((_, shelf, last)) = ends.into_iter().max_by_key(|it| it.0) else {
            return Ok(Vec::new());
        };
        let mut found = last.results().unwrap_or_default();
        let oldest = shelf.stream.info().await?.state.first_seq.max(1);
        let (mut near, mut too_far, mut step) = (last.sequence, None, limit as u64);
        for _ in 0..MOST_PROBES {
            let from = match too_far {
                Some(far) => near.midpoint(far + 1),
                None => near.saturating_sub(step).max(oldest),
            };
            if found.len() >= limit || from >= near {
                break;
            }
            step = step.saturating_mul(8);
            let first = shelf.stream.next_from(from, &shelf.subject).await?;
            let Some(first) = first.filter(|it| it.sequence < near) else {
                near = from;
                continue;
            };
            let mut page = Page {
                cursor: vec![0; shards.into()],
                ..Page::default()
            };
            self.fill(&mut page, &shelf, first, None).await;
            match page.cursor[shelf.shard.index()] >= last.sequence {
                true => (near, found) = (from, page.results),
                false => too_far = Some(from),
            }
        }
        Ok(found.split_off(found.len().saturating_sub(limit)))
    }

    pub(super) fn shelf(&self, shard: Shard, topic: &Topic) -> Shelf {
        Shelf {
            shard,
            stream: result_stream(&self.control, shard),
            subject: format!("{}{}.{}", stored_prefix(shard), topic.owner, topic.name),
        }
    }

    async fn fill(&self, page: &mut Page, shelf: &Shelf, first: Stored, until: Option<ResultId>) {
        let mut room = PAGE_BYTES
            .min(self.reading.max_payload())
            .saturating_sub(HEADER_BYTES);
        let mut reader = Reader::new(
            shelf.stream.clone(),
            &self.reading,
            Some(&shelf.subject),
            first.sequence + 1,
        );
        // The first message is in hand, so the page moves on even if the reader is slow.
        let mut chunk = vec![first];
        let mut taken = 0;
        page.more = true;
        loop {
            for message in chunk
                .into_iter()
                .filter(move |message| message.sequence > taken)
            {
                let results = message.results().unwrap_or_default();
                let size = message.payload.len() + results.len() * RESULT_OVERHEAD;
                let is_overtaken = results
                    .first()
                    .zip(until)
                    .is_some_and(|(it, until)| it.id > until);
                if (size > room || is_overtaken) && taken > 0 {
                    return;
                }
                room = room.saturating_sub(size);
                page.results.extend(results);
                page.cursor[shelf.shard.index()] = message.sequence;
                taken = message.sequence;
            }
            if reader.is_drained().await.unwrap_or(false) {
                page.more = false;
                return;
            }
            let Ok(next) = tokio::time::timeout(PATIENCE, reader.next_chunk()).await else {
                return;
            };
            chunk = next;
        }
    }
}

impl Shelf {
    async fn rest(self, from: &Position, seen: &[u64]) -> Result<Rest> {
        // A shard that has been added since is read from its start.
        let read = match from {
            Position::Cursor(cursor) => cursor.get(self.shard.index()).map_or(0, |it| *it),
            _ => 0,
        };
        let state = self.stream.info_past(read).await?.state;
        let before_oldest = state.before_first();
        let (cursor, expired) = match from {
            Position::End => (state.last_seq, false),
            Position::Start => (before_oldest, false),
            // A cursor past the end is of a stream that has since been replaced.
            Position::Cursor(_) if read > state.last_seq => (before_oldest, true),
            Position::Cursor(_) => {
                let seen = seen.get(self.shard.index()).map_or(0, |it| *it);
                (read.max(before_oldest), read.max(seen) < before_oldest)
            }
            Position::After(id) => (
                self.search(*id, state).await?,
                self.has_expired(*id, state).await?,
            ),
        };
        let is_clustered = self.stream.is_clustered();
        // There the cursor may lie far back, and this spares a search from it.
        let last = match is_clustered && cursor < state.last_seq {
            true => (self.stream.last_on(&self.subject).await?).map_or(0, |it| it.sequence),
            false => state.last_seq,
        };
        let next = match cursor < last {
            true => self.stream.next_from(cursor + 1, &self.subject).await?,
            false => None,
        };
        let with_id = |message| {
            Ok::<_, anyhow::Error>((message::last_id(&message)?.unwrap_or_default(), message))
        };
        let seen = next.as_ref().map_or(state.last_seq, |it| it.sequence - 1);
        Ok(Rest {
            shelf: self,
            cursor: if is_clustered { cursor } else { seen },
            seen,
            expired,
            next: next.map(with_id).transpose()?,
        })
    }

    /// The cursor after which the topic has only messages that end after `id`.
    pub(super) async fn search(&self, id: ResultId, state: State) -> Result<u64> {
        let (mut low, mut high) = (state.before_first(), state.last_seq);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.stream.next_from(middle + 1, &self.subject).await? {
                Some(message) if message::last_id(&message)?.is_none_or(|last| last <= id) => {
                    low = message.sequence
                }
                _ => high = middle,
            }
        }
        Ok(low.min(state.last_seq))
    }

    /// Whether retention has removed what came right after `id`.
    async fn has_expired(&self, id: ResultId, state: State) -> Result<bool> {
        if state.first_seq <= 1 {
            return Ok(false);
        }
        let Some(oldest) = self.stream.next_from(state.first_seq, ">").await? else {
            return Ok(true);
        };
        let first = oldest
            .header(harken_sdk::wire::header::ID)
            .and_then(|id| id.parse::<ResultId>().ok());
        Ok(first.is_none_or(|first| first > id))
    }
}
