//! The part of an answer that only one shard knows, since it runs the subscriptions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use harken_lang::{Name, Topic};
use harken_sdk::wire::request::{self, verb};
use harken_sdk::wire::{cost, load};
use harken_sdk::{Refusal, ShardStatus, Status};

use super::decode;
use crate::serve::cluster::{Peers, Question, Seat};
use crate::serve::delivery::Stores;
use crate::serve::driver::{self, bad_request, json, parse};
use crate::serve::log::unavailable;
use crate::serve::smoothing::Smoothing;

/// Not a client's verb: why each of an owner's paused subscriptions is, by its name.
pub(super) const PAUSED: &str = "paused";
/// Likewise for all owners, by topic.
pub(super) const PAUSED_ALL: &str = "paused_all";
/// So that they fit one message.
const MOST_PAUSED: usize = 1000;
/// A shard that is further behind than this answers from where it is.
const CATCHING_UP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(in crate::serve) struct Local {
    pub(in crate::serve) seat: Arc<Seat>,
    pub(in crate::serve) driver: driver::Handle,
    pub(in crate::serve) stores: Stores,
    pub(in crate::serve) smoothing: Smoothing,
}

impl Local {
    /// Answers the questions of other shards.
    pub(in crate::serve) async fn serve(self, peers: Peers) -> anyhow::Result<()> {
        let shard = self.seat.shard;
        (peers.serve(shard, |question| self.clone().answer_peer(question))).await
    }

    async fn answer_peer(self, question: Question) -> Result<Bytes, Refusal> {
        match question {
            Question::Stored { position } => {
                let stored = self.driver.reached(position).await.signed().await;
                stored.map(|()| json(&())).map_err(unavailable)
            }
            Question::Verb {
                owner,
                verb,
                body,
                position,
            } => {
                let _ = tokio::time::timeout(CATCHING_UP, self.driver.reached(position)).await;
                self.answer(parse(&owner)?, &verb, body.as_bytes()).await
            }
        }
    }

    pub(super) async fn answer(
        &self,
        owner: Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Bytes, Refusal> {
        Ok(match verb {
            verb::STATUS => json(&self.status().await?),
            verb::SHOW => {
                let topic = named_topic(&owner, &decode::<request::Named>(body)?.name)?;
                json(&self.driver.show(owner, topic).await?)
            }
            load::PROGRESS => {
                let topic = topic(owner, body)?;
                let progress = self.driver.progress_of(topic.clone()).await;
                let mut progress = progress.map_err(unavailable)?;
                progress.last = self.stores.last_of(&topic).await.map_err(unavailable)?;
                json(&progress)
            }
            cost::TOP => json(&self.driver.top(Some(owner), decode(body)?).await?),
            cost::TOP_ALL => json(&self.driver.top(None, decode(body)?).await?),
            cost::QUOTAS => json(&self.driver.quotas(decode(body)?).await?),
            PAUSED => {
                let look = self.driver.glance(move |catalog| {
                    let own = catalog.paused_here().filter(|(it, _)| it.owner == owner);
                    let named = own.map(|(it, reason)| (it.name.to_string(), reason.clone()));
                    BTreeMap::from_iter(named.take(MOST_PAUSED))
                });
                json(&look.await?)
            }
            PAUSED_ALL => {
                let look = self.driver.glance(move |catalog| {
                    let all = catalog.paused_here().take(MOST_PAUSED);
                    BTreeMap::from_iter(all.map(|(it, reason)| (it.to_string(), reason.clone())))
                });
                json(&look.await?)
            }
            _ => return Err(bad_request(format!("a shard has no verb {verb:?}"))),
        })
    }

    async fn status(&self) -> Result<Status, Refusal> {
        let look = |catalog: &driver::Catalog| {
            let (mut status, mut shard) = (Status::default(), ShardStatus::default());
            status.paused = catalog.paused_here().count() as u64;
            status.waiting = catalog.engine.waiting() as u64;
            shard.subscriptions = catalog.engine.running() as u64;
            shard.state_bytes = catalog.engine.state_bytes() as u64;
            (status, shard)
        };
        let (mut status, mut shard) = self.driver.glance(look).await?;
        shard.position = self.driver.position();
        status.shards = vec![shard];
        status.load = self.smoothing.load();
        status.checkpoint = self.seat.metrics.last_checkpoint();
        status.problems = self.seat.metrics.problems();
        Ok(status)
    }
}

/// Reads `name` or `owner.name`. The caller must check `viewer`'s right to another's.
pub(super) fn named_topic(viewer: &Name, name: &str) -> Result<Topic, Refusal> {
    Ok(match name.split_once('.') {
        Some((owner, name)) => Topic::new(parse(owner)?, parse(name)?),
        None => Topic::new(viewer.clone(), parse(name)?),
    })
}

/// The owner's own subscription that a request names.
pub(super) fn topic(owner: Name, body: &[u8]) -> Result<Topic, Refusal> {
    Ok(Topic::new(
        owner,
        parse(&decode::<request::Named>(body)?.name)?,
    ))
}
