//! Puts a client's question to the shards that know, and joins their answers.
//!
//! Invariant: a list is given while a shard is away, with what is known.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use harken_lang::Name;
use harken_sdk::wire::reply::Subscriptions;
use harken_sdk::wire::request::{Named, verb};
use harken_sdk::{Refusal, SubscriptionInfo};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::local::{self, PAUSED, PAUSED_ALL};
use super::{Api, decode};
use crate::serve::cluster::{Peers, Question, Shard};
use crate::serve::driver::{Scope, json};
use crate::serve::log::unavailable;

/// Long enough for a takeover.
const PATIENCE: Duration = Duration::from_secs(20);
/// For an answer that can do without the shard.
pub(super) const BRIEFLY: Duration = Duration::from_secs(2);

/// A question, and the position that a shard must have reached before it answers.
#[derive(Clone, Copy)]
pub(super) struct Asked<'a> {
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
        let asked = Asked::new(&owner, verb, body);
        let answer: Box<RawValue> = self.ask(shard, asked, PATIENCE).await?;
        Ok(json(&answer))
    }

    /// The definition is the first shard's, which has every change that has been answered.
    pub(super) async fn show(&self, owner: Name, body: &[u8]) -> Result<SubscriptionInfo, Refusal> {
        let topic = local::named_topic(&owner, &decode::<Named>(body)?.name)?;
        let mut info = self.driver.show(owner.clone(), topic).await?;
        if !Shard(info.shard).is_first() && !info.withheld {
            let mut asked = Asked::new(&owner, verb::SHOW, body);
            asked.position = self.last_change.load(Ordering::Relaxed);
            match self
                .ask::<SubscriptionInfo>(Shard(info.shard), asked, PATIENCE)
                .await
            {
                Ok(own) => {
                    (info.holding, info.cost, info.reset_at) =
                        (own.holding, own.cost, own.reset_at);
                    info.paused = info.paused.or(own.paused);
                }
                // Its shard has yet to come to it.
                Err(refusal) if refusal.code == Refusal::NOT_FOUND => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(info)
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
    pub(super) async fn add_pauses(&self, owner: &Name, scope: Scope, list: &mut Subscriptions) {
        let asked = match scope {
            Scope::Own => Asked::new(owner, PAUSED, b""),
            Scope::All => Asked::new(owner, PAUSED_ALL, b""),
        };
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
            info.paused = match scope {
                Scope::Own => paused.remove(&info.name),
                Scope::All => paused.remove(&info.topic),
            };
        }
    }

    pub(super) async fn ask<T: DeserializeOwned>(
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
    pub(super) fn new(owner: &'a Name, verb: &'a str, body: &'a [u8]) -> Self {
        Self {
            owner,
            verb,
            body,
            position: 0,
        }
    }
}
