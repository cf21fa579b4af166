//! What subscriptions cost, and owners' quotas.

use crate::wire::cost::{
    self, ListQuotas, QUOTAS, Quotas, REMOVE_QUOTA, Rank, RemoveQuota, SET_QUOTA, TOP, TOP_ALL,
};
use crate::wire::reply::Done;
use crate::{Client, Holder, QuotaInfo, Result, Top};

impl Client {
    /// The owner's costliest subscriptions, by their work in the last minute; 1,000 at most.
    pub async fn top(&self, limit: usize) -> Result<Top> {
        self.call(TOP, &Rank { limit }).await
    }

    /// Like [`Client::top`], over all owners.
    pub async fn top_all(&self, limit: usize) -> Result<Top> {
        self.call(TOP_ALL, &Rank { limit }).await
    }

    /// Begins a change to the quota of an owner, or of [`Holder::Default`].
    pub fn set_quota(&self, of: impl Into<Holder>) -> SetQuota {
        SetQuota {
            client: self.clone(),
            request: cost::SetQuota {
                of: of.into(),
                subscriptions: None,
                fresh: None,
                state: None,
                work: None,
            },
        }
    }

    /// Removes a quota. What it has paused stays paused.
    pub async fn remove_quota(&self, of: impl Into<Holder>) -> Result<()> {
        let Done {} = self
            .call(REMOVE_QUOTA, &RemoveQuota { of: of.into() })
            .await?;
        Ok(())
    }

    /// The default quota if it is set, and then each owner with a quota or a subscription.
    pub async fn quotas(&self) -> Result<Vec<QuotaInfo>> {
        let (mut all, mut from) = (Vec::new(), None);
        loop {
            let Quotas { quotas, next } = self.call(QUOTAS, &ListQuotas { from }).await?;
            all.extend(quotas);
            if next.is_none() {
                return Ok(all);
            }
            from = next;
        }
    }
}

/// A change to a quota, made by [`Client::set_quota`]. Limits that it does not name stay.
#[must_use = "nothing happens until it is sent"]
#[derive(Debug)]
pub struct SetQuota {
    client: Client,
    request: cost::SetQuota,
}

impl SetQuota {
    /// How many subscriptions the owner may have.
    pub fn subscriptions(mut self, most: u64) -> Self {
        self.request.subscriptions = Some(most);
        self
    }

    /// How many of them may ask for fresh results.
    pub fn fresh(mut self, most: u64) -> Self {
        self.request.fresh = Some(most);
        self
    }

    /// How many entries of state they may hold together, in each shard.
    pub fn state(mut self, entries: u64) -> Self {
        self.request.state = Some(entries);
        self
    }

    /// How many units of work they may take in a minute, in each shard.
    pub fn work(mut self, units: u64) -> Self {
        self.request.work = Some(units);
        self
    }

    /// Makes the change. An owner who is past a new limit on state or work has her costliest
    /// subscriptions paused at once.
    pub async fn send(self) -> Result<()> {
        let Done {} = self.client.call(SET_QUOTA, &self.request).await?;
        Ok(())
    }
}
