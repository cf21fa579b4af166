//! A subscription that the gateway keeps in an owner's name, and how far it has read it.
//!
//! Invariant: a feed's name is random, and belongs to one query. So what another query gave, or what
//! was read before a state folder was lost, is never read from it. The broker lets nobody edit it,
//! and its serial shows if it has been removed and made again.

use anyhow::Result;
use harken_lang::Time;
use harken_sdk::wire::gateway::FEED_PREFIX;
use harken_sdk::{Client, Refusal, ResultId, Results};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::home::Home;
use super::random;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Feed {
    owner: String,
    query: String,
    pub(super) name: String,
    /// The last result that has been dealt with.
    pub(super) position: Option<ResultId>,
    /// That of the subscription, once it has been seen.
    #[serde(default)]
    pub(super) serial: Option<u64>,
}

/// What has become of a feed's subscription.
pub(super) enum Health {
    Running {
        serial: Option<u64>,
    },
    Paused(String),
    /// Removed, or another has its name.
    Lost,
}

impl Feed {
    pub(super) fn new(label: &str, owner: &str, query: &str) -> Result<Self> {
        Ok(Self {
            owner: owner.to_owned(),
            query: query.to_owned(),
            name: format!("{FEED_PREFIX}{label}-{:08x}", random()? as u32),
            position: None,
            serial: None,
        })
    }

    pub(super) fn is_of(&self, owner: &str, query: &str) -> bool {
        self.owner == owner && self.query == query
    }

    /// Makes the subscription, unless it is there.
    pub(super) async fn subscribe(&self, client: &Client, since: Option<Time>) -> Result<()> {
        match client.subscription(&self.name).await {
            Err(error) if error.code() == Some(Refusal::NOT_FOUND) => {}
            found => return Ok(found.map(drop)?),
        }
        let mut subscribe = client.subscribe(&self.name, &self.query);
        if let Some(since) = since {
            subscribe = subscribe.since(since);
        }
        for warning in subscribe.send().await?.warnings {
            tracing::warn!("{}: {}", self.name, warning.message);
        }
        Ok(())
    }

    /// Asks as the gateway, which is an admin unless it is the owner itself.
    pub(super) async fn health(&self, home: &Home) -> Result<Health> {
        let found = match home
            .own
            .subscription(format!("{}.{}", self.owner, self.name))
            .await
        {
            Err(error) if error.code() == Some(Refusal::NOT_FOUND) => return Ok(Health::Lost),
            found => found?,
        };
        let serials = self.serial.zip(found.serial);
        let is_another = found.query != self.query || serials.is_some_and(|(old, new)| old != new);
        Ok(match found.paused {
            _ if is_another => Health::Lost,
            Some(reason) => Health::Paused(reason),
            None => Health::Running {
                serial: found.serial,
            },
        })
    }

    pub(super) async fn read(&self, client: &Client) -> Result<Results<Box<RawValue>>> {
        let tail = match self.position {
            Some(id) => client.tail(&self.name).resume(id),
            None => client.tail(&self.name).from_start(),
        };
        Ok(tail.start().await?)
    }

    /// One that stays costs some work, and is read by nobody.
    pub(super) async fn remove(&self, home: &Home) {
        let remove = async {
            let client = home.acting_for(&self.owner).await?;
            anyhow::Ok(client.unsubscribe(&self.name).await?)
        };
        if let Err(error) = remove.await {
            tracing::warn!("cannot remove the subscription {}: {error:#}", self.name);
        }
    }
}
