//! Runs the provisional lane through one overload, for the subscriptions whose bound it threatens.
//!
//! Cost: until one is threatened, nothing but a question to the driver now and then.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use harken_sdk::LoadMode;
use tokio::sync::{mpsc, watch};

use super::head::Head;
use super::notice::Notice;
use super::worker::Worker;
use super::{Activity, Shared};
use crate::serve::driver::Roster;
use crate::serve::jetstream::RETRY;
use crate::serve::lock;

const ROSTER_EVERY: Duration = Duration::from_millis(500);
const QUEUED_CHUNKS: usize = 4;

impl Shared {
    pub(super) async fn keep_fresh(self: Arc<Self>) -> Result<()> {
        let mut pulses = self.pulse.subscribe();
        loop {
            pulses
                .wait_for(|it| it.load.mode != LoadMode::Normal)
                .await?;
            tracing::info!("falling behind the log");
            let rosters = watch::Sender::new(Arc::clone(&lock(&self.ready)));
            lock(&self.activity).members = rosters.borrow().members.len() as u64;
            let calm = async {
                pulses
                    .wait_for(|it| it.load.mode == LoadMode::Normal)
                    .await
                    .map(drop)
            };
            tokio::select! {
                calm = calm => calm?,
                stopped = self.keep_roster(&rosters) => stopped?,
                stopped = self.keep_serving(&rosters) => stopped?,
            }
            *lock(&self.activity) = Activity::default();
            tracing::info!("caught up with the log");
        }
    }

    /// A subscription that has been threatened stays until the overload ends.
    async fn keep_roster(&self, rosters: &watch::Sender<Arc<Roster>>) -> Result<()> {
        let (mut ahead, mut threatened) = (self.ahead.subscribe(), Duration::ZERO);
        loop {
            threatened = threatened.max(self.pulse.borrow().safe_bound);
            // In this order, a change that leaves the one is found in the other.
            let changes = ahead.borrow_and_update().clone();
            let known = Arc::clone(&rosters.borrow());
            let roster = self.driver.roster(threatened, changes, known).await?;
            lock(&self.activity).members = roster.members.len() as u64;
            rosters.send_replace(Arc::new(roster));
            let pause = ROSTER_EVERY.min(self.bound() / 2);
            tokio::time::sleep(pause / 4).await;
            let _ = tokio::time::timeout(pause, ahead.changed()).await;
        }
    }

    /// A failure here must not end the term: exact results need none of this.
    async fn keep_serving(self: &Arc<Self>, rosters: &watch::Sender<Arc<Roster>>) -> Result<()> {
        let (mut roster, mut has_warned) = (rosters.subscribe(), false);
        loop {
            roster.wait_for(|it| !it.members.is_empty()).await?;
            let idle = async { roster.wait_for(|it| it.members.is_empty()).await.map(drop) };
            tokio::select! {
                idle = idle => idle?,
                Err(error) = self.serve(rosters.subscribe()) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!("the provisional lane has failed: {error:#}; trying on");
                    }
                    tokio::time::sleep(RETRY).await;
                }
            }
            lock(&self.activity).shed = 0.0;
        }
    }

    async fn serve(self: &Arc<Self>, rosters: watch::Receiver<Arc<Roster>>) -> Result<()> {
        let (notices, queue) = mpsc::channel(QUEUED_CHUNKS);
        let jobs = Worker::spawn(self, notices)?;
        tokio::try_join!(Head::run(self, rosters, jobs), self.publish(queue)).map(drop)
    }

    async fn publish(&self, mut queue: mpsc::Receiver<Vec<Notice>>) -> Result<()> {
        while let Some(chunk) = queue.recv().await {
            for Notice {
                subject,
                headers,
                payload,
            } in chunk
            {
                self.writing
                    .publish_with_headers(subject, headers, payload)
                    .await?;
                self.metrics.load.results.increment(1);
            }
        }
        Ok(())
    }
}
