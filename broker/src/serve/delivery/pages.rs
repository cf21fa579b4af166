//! Reads a topic's stored results for a client, a page at a time.
//!
//! Invariant: a page holds every result of the topic between the place asked for and its cursor,
//! and fits one NATS message. The broker keeps nothing between pages.
//!
//! Cost: two calls if nothing is new; a binary search to resume from an id.

use std::time::Duration;

use anyhow::Result;
use harken_lang::Topic;
use harken_sdk::ResultId;
use harken_sdk::wire::reply::{self, Page};
use harken_sdk::wire::request::Position;

use super::message::{self, HEADER_BYTES};
use super::{STORED, Stores};
use crate::serve::jetstream::{Reader, State, Stored};

const PAGE_BYTES: usize = 1 << 20;
/// What a result's id, time and field names take in a page.
const RESULT_OVERHEAD: usize = 160;
/// How long a page that has something waits for more.
const PATIENCE: Duration = Duration::from_millis(500);

impl Stores {
    pub(in crate::serve) async fn read(&self, topic: &Topic, from: Position) -> Result<Page> {
        let subject = format!("{STORED}{}.{}", topic.owner, topic.name);
        let state = self.results.info().await?.state;
        let before_oldest = state.before_first();
        let (cursor, expired) = match from {
            Position::End => {
                return Ok(Page {
                    cursor: state.last_seq,
                    ..Page::default()
                });
            }
            Position::Start => (before_oldest, false),
            // A cursor past the end is of a stream that has since been replaced.
            Position::Cursor(cursor) if cursor < before_oldest || cursor > state.last_seq => {
                (before_oldest, true)
            }
            Position::Cursor(cursor) => (cursor, false),
            Position::After(id) => (
                self.search(&subject, id, state).await?,
                self.has_expired(id, state).await?,
            ),
        };
        let mut page = Page {
            cursor: state.last_seq,
            expired,
            ..Page::default()
        };
        if cursor < state.last_seq
            && let Some(first) = self.results.next_from(cursor + 1, &subject).await?
        {
            self.fill(&mut page, &subject, first).await;
        }
        if let Position::After(id) = from {
            page.results.retain(|result| result.id > id);
        }
        Ok(page)
    }

    /// The id of the topic's newest stored result.
    pub(in crate::serve) async fn last_of(&self, topic: &Topic) -> Result<Option<ResultId>> {
        let subject = format!("{STORED}{}.{}", topic.owner, topic.name);
        let last = self.results.last_on(&subject).await?;
        last.as_ref().map_or(Ok(None), message::last_id)
    }

    async fn fill(&self, page: &mut Page, subject: &str, first: Stored) {
        let mut room = PAGE_BYTES
            .min(self.reading.max_payload())
            .saturating_sub(HEADER_BYTES);
        let mut reader = Reader::new(
            self.results.clone(),
            &self.reading,
            Some(subject),
            first.sequence,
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
                let results = message
                    .headers
                    .as_ref()
                    .and_then(|headers| reply::Stored::from_message(headers, &message.payload));
                let results = results.unwrap_or_default();
                let size = message.payload.len() + results.len() * RESULT_OVERHEAD;
                if size > room && taken > 0 {
                    return;
                }
                room = room.saturating_sub(size);
                page.results.extend(results);
                page.cursor = message.sequence;
                taken = message.sequence;
            }
            if reader.is_drained() {
                page.more = false;
                return;
            }
            let Ok(next) = tokio::time::timeout(PATIENCE, reader.next_chunk()).await else {
                return;
            };
            chunk = next;
        }
    }

    /// The cursor after which the topic has only messages that end after `id`.
    async fn search(&self, subject: &str, id: ResultId, state: State) -> Result<u64> {
        let (mut low, mut high) = (state.before_first(), state.last_seq);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.results.next_from(middle + 1, subject).await? {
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
        let Some(oldest) = self.results.next_from(state.first_seq, ">").await? else {
            return Ok(true);
        };
        let first = oldest
            .header(harken_sdk::wire::header::ID)
            .and_then(|id| id.parse::<ResultId>().ok());
        Ok(first.is_none_or(|first| first > id))
    }
}
