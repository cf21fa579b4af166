//! Searches members' new subscriptions for links, and writes the notices to the log.
//!
//! Invariant: one change gives two owners one notice each at most, of their closest link, and only
//! if each may see the other's subscription.

use std::collections::BTreeMap;
use std::time::Duration;

use harken_kinship::{Entry, Index, Link};
use harken_lang::policy::Clearance;
use harken_lang::{Name, Topic};
use harken_sdk::{LinkNotice, Refusal};
use serde_json::value::{RawValue, to_raw_value};

use super::mirror::{LINGER, Turn};
use super::{Collab, Outlook, described};
use crate::serve::driver::Review;
use crate::serve::log::{Record, Reviewed, Told};

/// Of one change: how many new subscriptions are searched, and how many other owners are told.
const MOST_SEARCHED: usize = 1000;
const MOST_TOLD: usize = 50;
/// After this many searches, those who ask get their turn.
const BATCH: usize = 16;
const RETRY: Duration = Duration::from_secs(1);

/// What links a new subscription with the work of one other owner.
struct Tie {
    new: Topic,
    closest: Link,
    count: u64,
}

impl Collab {
    pub(in crate::serve) async fn run(self) -> anyhow::Result<()> {
        loop {
            match self.review_next().await {
                Ok(true) => {}
                Ok(false) => _ = tokio::time::timeout(LINGER, self.driver.links_wait()).await,
                Err(refusal) => {
                    tracing::warn!("cannot search for links: {refusal}; trying on");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// Brings the index up to date, and says whether a review waited.
    async fn review_next(&self) -> Result<bool, Refusal> {
        let look = self.driver.glance(|catalog| {
            let review = catalog.collaboration.reviews().next()?.clone();
            let outlook = Outlook::of(review.owner.clone(), catalog);
            Some((review, outlook, catalog.position))
        });
        let waiting = look.await?;
        let turn = self.turn(None).await?;
        let Some((review, outlook, judged_at)) = waiting else {
            return Ok(false);
        };
        let of = review.clone();
        let (_, new) = turn.work(move |index| new_in(index, &of)).await?;
        let mut ties = BTreeMap::new();
        for batch in new.chunks(BATCH) {
            for tie in self.ties_of(batch.to_vec(), &outlook, review.after).await? {
                keep_closest(&mut ties, tie);
            }
        }
        let tell = move |index: &mut Index| {
            let mut ties = Vec::from_iter(ties.into_values());
            ties.sort_by_key(|it| it.closest.relation);
            Vec::from_iter(ties.iter().take(MOST_TOLD).filter_map(|it| told(index, it)))
        };
        let (_, told) = Turn::take(&self.mirror).await.work(tell).await?;
        let reviewed = Reviewed {
            review,
            judged_at,
            told,
        };
        match self.log.submit(&Record::Reviewed(reviewed)).await {
            Err(refusal) if refusal.code != Refusal::CONFLICT => Err(refusal),
            _ => Ok(true),
        }
    }

    /// With others' subscriptions up to the serial `known`. A later one has a review of its own.
    async fn ties_of(
        &self,
        batch: Vec<Topic>,
        outlook: &Outlook,
        known: u64,
    ) -> Result<Vec<Tie>, Refusal> {
        let outlook = outlook.clone();
        let search = move |index: &mut Index| {
            let is_hers = |it: &Topic| it.owner == outlook.owner;
            let is_known = |it: &Entry| {
                let definition = it.definition();
                (is_hers(definition.topic()) || definition.serial() <= known) && outlook.sees(it)
            };
            let mut found = Vec::new();
            for new in batch {
                let mut ties = BTreeMap::new();
                let links = index.similar(&new, &is_known).into_iter();
                for closest in links.filter(|it| !is_hers(&it.topic)) {
                    let (new, count) = (new.clone(), 1);
                    keep_closest(
                        &mut ties,
                        Tie {
                            new,
                            closest,
                            count,
                        },
                    );
                }
                found.extend(ties.into_values());
            }
            found
        };
        let (turn, mut ties) = Turn::take(&self.mirror).await.work(search).await?;
        let owners = Vec::from_iter(ties.iter().map(|it| it.closest.topic.owner.clone()));
        let clearances = self.clearances(owners).await?;
        let judge = move |index: &mut Index| {
            ties.retain(|tie| {
                let clearance = &clearances[&tie.closest.topic.owner];
                index
                    .get(&tie.new)
                    .is_some_and(|it| it.is_open_to(clearance))
            });
            ties
        };
        Ok(turn.work(judge).await?.1)
    }

    async fn clearances(
        &self,
        mut owners: Vec<Name>,
    ) -> Result<BTreeMap<Name, Clearance>, Refusal> {
        owners.sort();
        owners.dedup();
        let look = self.driver.glance(|catalog| {
            let each = owners.into_iter();
            BTreeMap::from_iter(each.map(|it| (it.clone(), catalog.engine.clearance(&it))))
        });
        look.await
    }
}

fn new_in(index: &Index, review: &Review) -> Vec<Topic> {
    let hers = index.owned_by(&review.owner).map(Entry::definition);
    let serials = review.after + 1..=review.through;
    let mut new = Vec::from_iter(hers.filter(|it| serials.contains(&it.serial())));
    new.sort_unstable_by_key(|it| it.serial());
    let first = new.into_iter().take(MOST_SEARCHED);
    first.map(|it| it.topic().clone()).collect()
}

fn keep_closest(ties: &mut BTreeMap<Name, Tie>, mut tie: Tie) {
    match ties.get_mut(&tie.closest.topic.owner) {
        None => _ = ties.insert(tie.closest.topic.owner.clone(), tie),
        Some(kept) if kept.closest.relation <= tie.closest.relation => kept.count += tie.count,
        Some(kept) => {
            tie.count += kept.count;
            *kept = tie;
        }
    }
}

fn told(index: &Index, tie: &Tie) -> Option<Told> {
    let (more, other) = (tie.count - 1, &tie.closest.topic);
    Some(Told {
        other: other.owner.to_string(),
        to_owner: notice(index, (&tie.new, true), &tie.closest, more)?,
        to_other: notice(index, (other, false), &tie.closest.reversed(&tie.new), more)?,
    })
}

fn notice(
    index: &Index,
    (own, is_new): (&Topic, bool),
    link: &Link,
    more: u64,
) -> Option<Box<RawValue>> {
    let account = index.accounts(own, std::slice::from_ref(link)).pop()?;
    let mut notice = LinkNotice::default();
    (notice.yours, notice.more) = (own.name.to_string(), more);
    notice.theirs = described(index, link, account);
    let (Topic { owner, name }, phrase) = (&link.topic, notice.theirs.relation.phrase());
    notice.text = match is_new {
        true => format!("{owner}.{name} {phrase} your new {}", own.name),
        false => format!("the new {owner}.{name} {phrase} your {}", own.name),
    };
    if more > 0 {
        notice.text += &format!(", and is one of {} new links with {owner}", more + 1);
    }
    to_raw_value(&notice).ok()
}
