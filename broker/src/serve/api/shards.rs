//! Puts a client's question to the shards that know, and joins their answers.
//!
//! Invariant: `status` and lists answer while a shard is away, with what is known.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use harken_lang::{Name, Tier};
use harken_sdk::wire::reply::Subscriptions;
use harken_sdk::wire::request::verb;
use harken_sdk::{Refusal, ShardStatus, Status};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Api;
use super::local::{self, PAUSED};
use crate::serve::cluster::{Peers, Question, Shard};
use crate::serve::driver::{self, json};
use crate::serve::log::unavailable;

/// Long enough for a takeover.
const PATIENCE: Duration = Duration::from_secs(20);
/// For an answer that can do without the shard.
const BRIEFLY: Duration = Duration::from_secs(2);

/// A question, and the position that a shard must have reached before it answers.
#[derive(Clone, Copy)]
struct Asked<'a> {
    owner: &'a Name,
    verb: &'a str,
    body: &'a [u8],
    position: u64,
}

impl Api {
    /// For a verb whose request names a subscription.
    pub(super) async fn ask_its_shard(
        &self,
        owner: Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Bytes, Refusal> {
        let topic = local::topic(owner.clone(), body)?;
        let look = self.driver.glance(move |catalog| catalog.shard_of(&topic));
        let shard = look.await?.unwrap_or(Shard::FIRST);
        let mut asked = Asked::new(&owner, verb, body);
        // A client expects to see her own change, which the shard may not have read yet.
        if verb == verb::SHOW {
            asked.position = self.last_change.load(Ordering::Relaxed);
        }
        let answer: Box<RawValue> = self.ask(shard, asked, PATIENCE).await?;
        Ok(json(&answer))
    }

    /// For a verb whose answer is the sum of all shards'.
    pub(super) async fn ask_all<T: DeserializeOwned + Serialize>(
        &self,
        owner: &Name,
        verb: &str,
        body: &[u8],
        merge: impl Fn(&mut T, T),
    ) -> Result<Bytes, Refusal> {
        let asked = Asked::new(owner, verb, body);
        let others = Shard::all(self.driver.shards()).skip(1);
        let others = try_join_all(others.map(|shard| self.ask(shard, asked, PATIENCE)));
        let (mut all, others) = tokio::try_join!(self.ask(Shard::FIRST, asked, PATIENCE), others)?;
        others.into_iter().for_each(|part| merge(&mut all, part));
        Ok(json(&all))
    }

    /// Only the shard that runs a subscription knows that it has been paused for its cost.
    pub(super) async fn add_pauses(&self, owner: &Name, list: &mut Subscriptions) {
        let asked = Asked::new(owner, PAUSED, b"");
        let others = Shard::all(self.driver.shards()).skip(1);
        let answers =
            others.map(|shard| self.ask::<BTreeMap<String, String>>(shard, asked, BRIEFLY));
        let mut paused =
            BTreeMap::from_iter(join_all(answers).await.into_iter().flatten().flatten());
        for info in list
            .subscriptions
            .iter_mut()
            .filter(|it| it.paused.is_none())
        {
            info.paused = paused.remove(&info.name);
        }
    }

    pub(super) async fn status(&self, owner: &Name) -> Result<Status, Refusal> {
        let look = |catalog: &driver::Catalog| {
            let count = |tier: Tier| (tier.to_string(), catalog.engine.count(tier) as u64);
            let mut status = Status::default();
            status.epoch = catalog.epoch;
            status.subscriptions = Tier::ALL.iter().copied().map(count).collect();
            status
        };
        let mut status = self.driver.glance(look).await?;
        status.version = env!("CARGO_PKG_VERSION").to_owned();
        status.nats_version = self.nats.server_info().version;
        // In this order, a lag of 0 means that the sources' counts are complete.
        let head = self.log.head().await.map_err(unavailable)?;
        let (shards, asked) = (
            Shard::all(self.driver.shards()),
            Asked::new(owner, verb::STATUS, b""),
        );
        let part = |shard| async move {
            match self.cluster.report(shard) {
                Some(_) => self.ask::<Status>(shard, asked, BRIEFLY).await,
                None => Err(unavailable(format!("shard {shard} has no leader"))),
            }
        };
        let parts = join_all(shards.clone().map(part)).await;
        status.checkpoint = u64::MAX;
        for (shard, part) in shards.zip(parts) {
            let mut row = match part {
                Ok(part) => merge(&mut status, shard, part),
                Err(refusal) => {
                    status.problems.push(refusal.message);
                    None
                }
            };
            let report = self.cluster.report(shard);
            let row = row.get_or_insert_with(|| {
                let mut row = ShardStatus::default();
                row.position = report.as_ref().map_or(0, |it| it.position);
                row
            });
            (row.shard, row.broker) = (shard.0, report.map(|it| it.broker));
            row.lag = head.saturating_sub(row.position);
            status.state_bytes += row.state_bytes;
            status.shards.push(row.clone());
        }
        let hindmost = status.shards.iter().min_by_key(|it| it.position);
        (status.position, status.lag) = hindmost.map_or((0, 0), |it| (it.position, it.lag));
        status.archive = self.archive.status();
        status.sources = self.sources().await?;
        Ok(status)
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        shard: Shard,
        asked: Asked<'_>,
        patience: Duration,
    ) -> Result<T, Refusal> {
        if shard.is_first() {
            let answer = self
                .local
                .answer(asked.owner.clone(), asked.verb, asked.body);
            return serde_json::from_slice(&answer.await?).map_err(unavailable);
        }
        let question = Question::Verb {
            owner: asked.owner.to_string(),
            verb: asked.verb.to_owned(),
            body: String::from_utf8_lossy(asked.body).into_owned(),
            position: asked.position,
        };
        let peers = Peers(self.nats.clone());
        peers.ask(shard, &question, patience).await
    }
}

impl<'a> Asked<'a> {
    fn new(owner: &'a Name, verb: &'a str, body: &'a [u8]) -> Self {
        Self {
            owner,
            verb,
            body,
            position: 0,
        }
    }
}

/// Gives the shard's own row.
fn merge(status: &mut Status, shard: Shard, mut part: Status) -> Option<ShardStatus> {
    status.paused += part.paused;
    status.waiting += part.waiting;
    status.checkpoint = status.checkpoint.min(part.checkpoint);
    if shard.is_first() {
        (status.load, status.problems) = (part.load, part.problems);
    } else {
        status.load.merge(&part.load);
        let named = |problem| format!("shard {shard}: {problem}");
        status.problems.extend(part.problems.iter().map(named));
    }
    part.shards.pop()
}
