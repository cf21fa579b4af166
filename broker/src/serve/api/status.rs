//! The state of the whole system.
//!
//! Invariant: it is given within seconds, even while a shard is away or an engine is stuck in one
//! slow entry. It then says so, and never counts that entry as read.

use std::time::Duration;

use futures_util::future::join_all;
use harken_lang::{Name, Tier};
use harken_sdk::wire::request::verb;
use harken_sdk::{Refusal, ShardStatus, Status};

use super::Api;
use super::shards::{Asked, BRIEFLY};
use crate::serve::cluster::Shard;
use crate::serve::log::unavailable;
use crate::serve::{driver, lock, rights};

/// Longer than it takes to find that a full store is the cause.
const PATIENCE: Duration = Duration::from_secs(5);

impl Api {
    pub(super) async fn status(&self, owner: &Name) -> Result<Status, Refusal> {
        let is_limited = || !rights::is_unlimited(self.driver.policy().as_deref(), owner);
        let present = async {
            let status = self.present_status(owner).await?;
            *lock(&self.last_status) = status.clone();
            if !is_limited() {
                return Ok(status);
            }
            Ok(rights::status_for(status, self.sources_for(owner).await?))
        };
        if let Ok(status) = tokio::time::timeout(PATIENCE, present).await {
            return status;
        }
        let status = self.outside_view().await?;
        Ok(match is_limited() {
            true => rights::status_for(status, Vec::new()),
            false => status,
        })
    }

    /// The last status, with what can be told without asking the engines.
    async fn outside_view(&self) -> Result<Status, Refusal> {
        let mut status = lock(&self.last_status).clone();
        let head = self.log.head().await.map_err(unavailable)?;
        (status.shards).resize_with(self.driver.shards().into(), ShardStatus::default);
        for (shard, row) in (0..).map(Shard).zip(&mut status.shards) {
            row.position = self.cluster.report(shard).map_or(0, |it| it.position);
        }
        (status.load, status.problems) = (self.local.smoothing.load(), self.metrics.problems());
        status.problems.push(format!(
            "the engine is slow over message {}, so the counts are not up to date",
            self.driver.position()
        ));
        Ok(self.completed(status, head))
    }

    async fn present_status(&self, owner: &Name) -> Result<Status, Refusal> {
        let look = |catalog: &driver::Catalog| {
            let count = |tier: Tier| (tier.to_string(), catalog.engine.count(tier) as u64);
            let mut status = Status::default();
            status.epoch = catalog.epoch;
            status.subscriptions = Tier::ALL.iter().copied().map(count).collect();
            status
        };
        let mut status = self.driver.glance(look).await?;
        // In this order, a lag of 0 means that the sources' counts are complete.
        let head = self.log.head().await.map_err(unavailable)?;
        let asked = Asked::new(owner, verb::STATUS, b"");
        let part = |shard| async move {
            match self.cluster.report(shard) {
                Some(_) => self.ask::<Status>(shard, asked, BRIEFLY).await,
                None => Err(unavailable(format!("shard {shard} has no leader"))),
            }
        };
        let parts = join_all(Shard::all(self.driver.shards()).map(part)).await;
        status.checkpoint = u64::MAX;
        for (shard, part) in (0..).map(Shard).zip(parts) {
            match part {
                Ok(part) => merge(&mut status, shard, part),
                Err(refusal) => {
                    let mut row = ShardStatus::default();
                    row.position = self.cluster.report(shard).map_or(0, |it| it.position);
                    status.shards.push(row);
                    status.problems.push(refusal.message);
                }
            }
        }
        status.sources = self.sources().await?;
        Ok(self.completed(status, head))
    }

    /// Adds what follows from the shards' rows, and what needs no engine.
    fn completed(&self, mut status: Status, head: u64) -> Status {
        for (shard, row) in (0..).map(Shard).zip(&mut status.shards) {
            row.shard = shard.0;
            row.broker = self.cluster.report(shard).map(|it| it.broker);
            row.lag = head.saturating_sub(row.position);
        }
        let hindmost = status.shards.iter().min_by_key(|it| it.position);
        (status.position, status.lag) = hindmost.map_or((0, 0), |it| (it.position, it.lag));
        status.state_bytes = status.shards.iter().map(|it| it.state_bytes).sum();
        status.version = env!("CARGO_PKG_VERSION").to_owned();
        status.nats_version = self.nats.server_info().version;
        // A replay may have yet to come to the policy that hides these figures, which are of now.
        if *self.is_ready.borrow() {
            status.archive = self.archive.status();
        }
        status
    }
}

fn merge(status: &mut Status, shard: Shard, part: Status) {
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
    status.shards.extend(part.shards);
}
