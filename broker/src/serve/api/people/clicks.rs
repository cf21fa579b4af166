//! Turns what an owner opens or dismisses into a lesson for the log.
//!
//! Invariant: a lesson is made from her stored results, and never from what a client says of them.
//! A key to another's result gets the answer that a key to nothing gets.

use std::fmt;
use std::str::FromStr;
use std::sync::Mutex;

use futures_util::future::try_join_all;
use harken_lang::Name;
use harken_people::{Lesson, Reader};
use harken_sdk::wire::inbox::{DismissItem, OpenItem};
use harken_sdk::wire::reply::Done;
use harken_sdk::{InboxItem, Refusal, ResultId};
use indexmap::IndexMap;
use serde_json::value::to_raw_value;

use super::WORKERS;
use super::inbox::{terms_of, to_wire};
use crate::serve::api::Api;
use crate::serve::delivery::Found;
use crate::serve::driver::{PeopleChange, bad_request, on_own_thread, parse};
use crate::serve::lock;
use crate::serve::log::{Change, unavailable};
use crate::text::clipped;

const MOST_LISTINGS: usize = 1024;
/// What a reply takes besides an item's data.
const ITEM_BYTES: usize = 2048;

/// A result's id, and the place of its message, which spares a search.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key {
    id: ResultId,
    sequence: u64,
}

impl Key {
    pub(super) fn of(found: &Found) -> Self {
        Self {
            id: found.result.id,
            sequence: found.sequence,
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.id, self.sequence)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let key = text.split_once('@').and_then(|(id, sequence)| {
            Some(Self {
                id: id.parse().ok()?,
                sequence: sequence.parse().ok()?,
            })
        });
        key.ok_or_else(|| {
            format!(
                "{:?} is not an item's key, such as `1-2041-0@57`",
                clipped(text, 64)
            )
        })
    }
}

/// What the owners who listed most lately were shown. It ends with the term.
#[derive(Default)]
pub(in crate::serve) struct Listings(Mutex<IndexMap<Name, Vec<Key>>>);

impl Listings {
    pub(super) fn note(&self, owner: &Name, keys: Vec<Key>) {
        let mut all = lock(&self.0);
        if all.shift_remove(owner).is_none() && all.len() == MOST_LISTINGS {
            all.shift_remove_index(0);
        }
        all.insert(owner.clone(), keys);
    }

    /// Reads a key or a place, and gives with it the keys that she was last shown above it.
    fn find(&self, owner: &Name, text: &str) -> Result<(Key, Vec<Key>), Refusal> {
        let mut shown = lock(&self.0).get(owner).cloned().unwrap_or_default();
        let key = match text.parse::<usize>() {
            Ok(place) => *shown.get(place.wrapping_sub(1)).ok_or_else(|| {
                let message =
                    format!("there is no item {place} in your last listing; list the inbox again");
                Refusal::new(Refusal::NOT_FOUND, message)
            })?,
            Err(_) => parse(text)?,
        };
        shown.truncate(shown.iter().position(|it| *it == key).unwrap_or(0));
        Ok((key, shown))
    }
}

impl Api {
    pub(super) async fn open_item(
        &self,
        owner: &Name,
        request: OpenItem,
    ) -> Result<InboxItem, Refusal> {
        let (key, mut above) = self.listings.find(owner, &request.key)?;
        if let Some(given) = &request.above {
            above = given.iter().map(|it| parse(it)).collect::<Result<_, _>>()?;
        }
        self.click(owner, key, Some(above)).await
    }

    pub(super) async fn dismiss_item(
        &self,
        owner: &Name,
        request: DismissItem,
    ) -> Result<Done, Refusal> {
        let (key, _) = self.listings.find(owner, &request.key)?;
        self.click(owner, key, None).await.map(|_| Done {})
    }

    /// With nothing `above`, she has dismissed it.
    async fn click(
        &self,
        owner: &Name,
        key: Key,
        above: Option<Vec<Key>>,
    ) -> Result<InboxItem, Refusal> {
        let turn = WORKERS.acquire().await;
        let found = self.stored(owner, key).await?.ok_or_else(|| {
            let message =
                format!("there is no item `{key}` in the inbox of `{owner}`; it may have expired");
            Refusal::new(Refusal::NOT_FOUND, message)
        })?;
        let mut item = to_wire(&found, self.nats.max_payload().saturating_sub(ITEM_BYTES));
        item.seen = true;
        let person = self.person(owner).await?;
        if person.seen.contains(&key.id) {
            return Ok(item);
        }
        let is_passed = |it: &&Key| it.id != key.id && !person.seen.contains(&it.id);
        let nearest = above
            .iter()
            .flatten()
            .rev()
            .filter(is_passed)
            .take(Lesson::MOST_PASSED);
        let nearest = Vec::from_iter(nearest.copied());
        let passed =
            try_join_all(nearest.into_iter().rev().map(|it| self.stored(owner, it))).await?;
        let lesson = on_own_thread(move || {
            let mut reader = Reader::default();
            let clicked = terms_of(&mut reader, &found);
            let passed =
                Vec::from_iter(passed.iter().flatten().map(|it| terms_of(&mut reader, it)));
            to_raw_value(&match above {
                Some(_) => Lesson::opened(&clicked, &passed),
                None => Lesson::dismissed(&clicked),
            })
        });
        let lesson = lesson.await.map_err(unavailable)?.map_err(bad_request)?;
        drop(turn);
        let click = PeopleChange::Click { id: key.id, lesson };
        self.commit(owner, Change::People(click))
            .await
            .map(|_| item)
    }

    async fn stored(&self, owner: &Name, key: Key) -> Result<Option<Found>, Refusal> {
        let found =
            (self.local.stores).result_at(owner, key.id, key.sequence, self.driver.shards());
        found.await.map_err(unavailable)
    }
}
