//! Merges an owner's newest stored results, and ranks them.
//!
//! Invariant: an inbox holds only what `read` would give her of her own topics. So does a reason.
//!
//! Cost: bounded by the candidates and the lessons, on a thread of its own.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use harken_lang::{Name, Topic, Value};
use harken_people::{Because, Item, Lesson, Reader};
use harken_sdk::wire::inbox::ListInbox;
use harken_sdk::{Inbox, InboxItem, Reason, Refusal};

use super::clicks::Key;
use super::profile::Background;
use super::{WORKERS, limit};
use crate::serve::api::Api;
use crate::serve::delivery::Found;
use crate::serve::driver::{bad_request, on_own_thread, parse};
use crate::serve::log::unavailable;

const USUAL_ITEMS: usize = 20;
const MOST_ITEMS: usize = 100;
const CANDIDATES: usize = 1000;
const MOST_NAMED_TOPICS: usize = 16;
/// So that a busy topic does not hide the rest, those of her profile each add their newest few.
const OF_A_QUIET_TOPIC: usize = 10;
/// After this no further one is begun. A look-up is slow in a stream of very many topics.
const FOR_QUIET_TOPICS: Duration = Duration::from_millis(200);
const READS_AT_ONCE: usize = 4;
/// For the data of all items together.
const DATA_BYTES: usize = 1 << 20;

impl Api {
    pub(super) async fn inbox(&self, owner: &Name, request: ListInbox) -> Result<Inbox, Refusal> {
        let most = limit(request.limit, USUAL_ITEMS, MOST_ITEMS)?;
        let named = self.named_topics(owner, &request.topics).await?;
        let _turn = WORKERS.acquire().await;
        let background = self.background(owner).await?;
        let candidates = match named.len() {
            0 => self.newest_of_all(owner, &background).await?,
            count => {
                self.newest_of_each(owner, named, CANDIDATES / count)
                    .await?
            }
        };
        let room = DATA_BYTES.min(self.nats.max_payload() / 2);
        let ranking = on_own_thread(move || ranked(candidates, &background, &request, most, room));
        let (inbox, keys) = ranking.await.map_err(unavailable)?;
        self.listings.note(owner, keys);
        Ok(inbox)
    }

    async fn named_topics(&self, owner: &Name, names: &[String]) -> Result<Vec<Name>, Refusal> {
        if names.len() > MOST_NAMED_TOPICS {
            return Err(bad_request(format!(
                "an inbox can be kept to {MOST_NAMED_TOPICS} topics at most"
            )));
        }
        let names: BTreeSet<Name> = names.iter().map(|it| parse(it)).collect::<Result<_, _>>()?;
        match self.missing(owner, names.clone()).await?.first() {
            Some(name) => Err(Refusal::new(
                Refusal::NOT_FOUND,
                format!("there is no subscription `{name}` of `{owner}`"),
            )),
            None => Ok(Vec::from_iter(names)),
        }
    }

    /// Those of the names that are no topic of hers.
    async fn missing(
        &self,
        owner: &Name,
        mut names: BTreeSet<Name>,
    ) -> Result<BTreeSet<Name>, Refusal> {
        names.remove(harken_sdk::wire::collab::NOTICES);
        if names.is_empty() {
            return Ok(names);
        }
        let owner = owner.clone();
        let look = self.driver.glance(move |catalog| {
            names.retain(|it| {
                catalog
                    .engine
                    .subscription(&Topic::new(owner.clone(), it.clone()))
                    .is_none()
            });
            names
        });
        look.await
    }

    async fn newest_of_all(
        &self,
        owner: &Name,
        background: &Background,
    ) -> Result<Vec<Found>, Refusal> {
        let newest = self
            .local
            .stores
            .newest(owner, None, CANDIDATES, self.driver.shards());
        let newest = newest.await.map_err(unavailable)?;
        let mut results = newest.results;
        let names = results.iter().filter_map(|it| it.name.parse().ok());
        let removed = self.missing(owner, names.collect()).await?;
        results.retain(|it| !removed.contains(it.name.as_str()));
        if newest.has_more {
            let count = |name: &Name| results.iter().filter(|it| it.name == name.as_str()).count();
            let quiet = background.names().filter(|it| count(it) < OF_A_QUIET_TOPIC);
            let (quiet, begun) = (Vec::from_iter(quiet.cloned()), Instant::now());
            let quiet = quiet
                .into_iter()
                .take_while(move |_| begun.elapsed() < FOR_QUIET_TOPICS);
            results.extend(self.newest_of_each(owner, quiet, OF_A_QUIET_TOPIC).await?);
        }
        Ok(results)
    }

    async fn newest_of_each(
        &self,
        owner: &Name,
        names: impl IntoIterator<Item = Name>,
        most: usize,
    ) -> Result<Vec<Found>, Refusal> {
        let (stores, shards) = (&self.local.stores, self.driver.shards());
        let read =
            |name: Name| async move { stores.newest(owner, Some(&name), most, shards).await };
        let each = stream::iter(names)
            .map(read)
            .buffer_unordered(READS_AT_ONCE);
        let all = each.map_ok(|it| it.results).try_concat().await;
        all.map_err(unavailable)
    }
}

/// Also gives the keys of its items.
fn ranked(
    mut candidates: Vec<Found>,
    background: &Background,
    request: &ListInbox,
    most: usize,
    room: usize,
) -> (Inbox, Vec<Key>) {
    let seen = BTreeSet::from_iter(&background.person.seen);
    candidates.retain(|it| request.all || !seen.contains(&it.result.id));
    candidates.sort_by_key(|it| std::cmp::Reverse(it.result.id));
    candidates.dedup_by_key(|it| it.result.id);
    let mut reader = Reader::default();
    let items = Vec::from_iter(candidates.iter().map(|it| terms_of(&mut reader, it)));
    let lessons = background.person.lessons.iter();
    let lessons: Vec<Lesson> = lessons
        .filter_map(|it| serde_json::from_str(it.get()).ok())
        .collect();
    let interests = background.interests();
    let ranking = harken_people::rank(&interests, &lessons, &items);
    let order = match request.newest {
        true => Vec::from_iter(0..most.min(items.len())),
        false => ranking.page(most),
    };
    let mut inbox = Inbox::default();
    (inbox.candidates, inbox.lessons) = (items.len() as u64, lessons.len() as u64);
    for &at in &order {
        let mut item = to_wire(&candidates[at], room / order.len());
        (item.score, item.seen) = (ranking.score(at), seen.contains(&item.id));
        item.why = ranking.reasons(at).into_iter().map(reason).collect();
        inbox.items.push(item);
    }
    (
        inbox,
        order.iter().map(|at| Key::of(&candidates[*at])).collect(),
    )
}

pub(super) fn terms_of(reader: &mut Reader, found: &Found) -> Item {
    let data = Value::from_json(found.result.data.get().as_bytes());
    reader.item(&found.name, &data.unwrap_or_default())
}

/// With its data, if that takes no more than `room`.
pub(super) fn to_wire(found: &Found, room: usize) -> InboxItem {
    let mut item = InboxItem::default();
    (item.key, item.name) = (Key::of(found).to_string(), found.name.clone());
    (item.id, item.time) = (found.result.id, found.result.time.clone());
    item.data = (found.result.data.get().len() <= room).then(|| found.result.data.clone());
    item
}

fn reason(found: harken_people::Reason) -> Reason {
    let (because, of) = match found.because {
        Because::Keyword => ("keyword", None),
        Because::Expertise => ("expertise", None),
        Because::Project(name) => ("project", Some(name)),
        Because::Subscription(name) => ("subscription", Some(name)),
        Because::Opened => ("opened", None),
    };
    let mut reason = Reason::default();
    (reason.term, reason.weight) = (found.term, found.weight);
    (reason.because, reason.of) = (because.to_owned(), of);
    reason
}
