//! Finds like subscriptions, beside the driver of the first shard, which has the whole catalog.
//!
//! Invariant: an asker's answer is made of her own subscriptions, and of those that she may see of
//! owners who have opted in, if she has. No count and no rarity rests on any other.

mod mirror;
mod notices;
mod overlap;

use std::collections::BTreeSet;
use std::sync::Arc;

use harken_kinship::{Account, Entry, Index, Link};
use harken_lang::policy::Clearance;
use harken_lang::{Name, Topic};
use harken_sdk::wire::collab::{FindSimilar, NOTICES};
use harken_sdk::{Collaboration, Refusal, Relation, Similar, SimilarPage};
use tokio::sync::Mutex;

use self::mirror::{Mirror, Turn};
use super::delivery::Stores;
use super::driver::{self, Catalog, bad_request, clip, json, parse};
use super::log::{Log, unavailable};

const PAGE: u64 = 100;
const LONGEST_PAGE: u64 = 1000;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub(super) struct Collab {
    log: Log,
    driver: driver::Handle,
    stores: Stores,
    mirror: Arc<Mutex<Mirror>>,
}

/// Whose subscriptions exist for one owner.
#[derive(Clone)]
struct Outlook {
    owner: Name,
    /// Nobody, unless she is one of them.
    members: Arc<BTreeSet<Name>>,
    clearance: Clearance,
}

impl Outlook {
    fn of(owner: Name, catalog: &Catalog) -> Self {
        let is_member = catalog.collaboration.has(&owner);
        let members = is_member.then(|| catalog.collaboration.members());
        Self {
            members: Arc::new(members.unwrap_or_default()),
            clearance: catalog.engine.clearance(&owner),
            owner,
        }
    }

    fn sees(&self, entry: &Entry) -> bool {
        let owner = &entry.definition().topic().owner;
        *owner == self.owner || (self.members.contains(owner) && entry.is_open_to(&self.clearance))
    }
}

impl Collab {
    pub(super) fn new(log: Log, driver: driver::Handle, stores: Stores) -> Self {
        Self {
            log,
            driver,
            stores,
            mirror: Arc::default(),
        }
    }

    pub(super) async fn status(&self, owner: Name) -> Result<Collaboration, Refusal> {
        let topic = Topic::new(owner.clone(), parse(NOTICES)?);
        let look = self.driver.glance(move |catalog| {
            let (state, mut reply) = (&catalog.collaboration, Collaboration::default());
            reply.opted_in = state.has(&owner);
            reply.pending = state.reviews().filter(|it| it.owner == owner).count() as u64;
            reply
        });
        let mut reply = look.await?;
        // The notices of a review that no longer waits must be among those stored.
        let stored = self.driver.reached(self.driver.position()).await;
        stored.signed().await.map_err(unavailable)?;
        reply.last = self.stores.last_of(&topic).await.map_err(unavailable)?;
        reply.topic = topic.to_string();
        Ok(reply)
    }

    /// The reply has no more than `room` bytes.
    pub(super) async fn similar(
        &self,
        owner: Name,
        request: FindSimilar,
        room: usize,
    ) -> Result<SimilarPage, Refusal> {
        let topic = Topic::new(owner.clone(), parse(&request.name)?);
        let limit = match request.limit.unwrap_or(PAGE) {
            0 => return Err(bad_request("`limit` must be at least 1")),
            limit => limit.min(LONGEST_PAGE) as usize,
        };
        let asked = topic.clone();
        (self.driver.glance(move |it| it.as_written(&asked))).await??;
        let recent = self.stores.around_last(&topic, self.driver.shards());
        let recent = recent.await.map_err(unavailable)?;
        let turn = self.turn(Some(&owner)).await?;
        // Only now, since the wait for the index can be long.
        let outlook = self.driver.glance(|it| Outlook::of(owner, it)).await?;
        let search = move |index: &mut Index| {
            let mut links = index.similar(&topic, &|it| outlook.sees(it));
            // That another's subscription gave a result is for the readers of its topic to know.
            let is_readable = |other: &Topic| {
                index.get(other).is_some_and(|it| outlook.sees(it))
                    && outlook.clearance.sees_all(&other.pattern())
            };
            let sharing = overlap::sharing_results(&topic, &recent, is_readable);
            Index::add_shared_results(&mut links, &sharing);
            let from = usize::try_from(request.from.unwrap_or(0)).unwrap_or(usize::MAX);
            page(index, &topic, &links, (from, limit), room.min(PAGE_BYTES))
        };
        Ok(turn.work(search).await?.1)
    }

    /// The index, with all changes that have been answered.
    async fn turn(&self, asker: Option<&Name>) -> Result<Turn, Refusal> {
        Turn::take(&self.mirror)
            .await
            .catch_up(&self.driver, asker)
            .await
    }
}

fn page(
    index: &Index,
    topic: &Topic,
    all: &[Link],
    (from, limit): (usize, usize),
    mut room: usize,
) -> SimilarPage {
    let (rest, mut page) = (all.get(from..).unwrap_or_default(), SimilarPage::default());
    let links = &rest[..limit.min(rest.len())];
    for (link, account) in links.iter().zip(index.accounts(topic, links)) {
        let found = described(index, link, account);
        let size = json(&found).len() + 1;
        if size > room && !page.similar.is_empty() {
            break;
        }
        room = room.saturating_sub(size);
        page.similar.push(found);
    }
    page.total = all.len() as u64;
    page.next = (page.similar.len() < rest.len()).then(|| (from + page.similar.len()) as u64);
    page
}

fn described(index: &Index, link: &Link, account: Account) -> Similar {
    let mut found = Similar::default();
    (found.owner, found.name) = (link.topic.owner.to_string(), link.topic.name.to_string());
    found.relation = match link.relation {
        harken_kinship::Relation::Same => Relation::Same,
        harken_kinship::Relation::Narrower => Relation::Narrower,
        harken_kinship::Relation::Wider => Relation::Wider,
        harken_kinship::Relation::Overlap => Relation::Overlap,
    };
    found.query = clip(
        index
            .get(&link.topic)
            .map_or("", |it| it.definition().text()),
    );
    (found.shares, found.differs) = (account.shares, account.differs);
    found
}
