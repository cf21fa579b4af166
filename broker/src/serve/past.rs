//! The jobs that bring subscriptions their past: for a warm start, and for `since`.
//!
//! Invariant: the past reaches the engine only through the log, a piece at a time between live
//! events. So a replay needs no archive, and after a restart a job goes on from its last piece.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use harken_archive::Filter;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::archive::{self, Archive, Priority, Worker};
use super::driver::{self, Need};
use super::log::{Log, PastEvent, Record};
use super::metrics::Metrics;

const JOBS_AT_ONCE: usize = 4;
const RECHECK: Duration = Duration::from_secs(1);
/// How long a change's answer waits for its job.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Past {
    log: Log,
    driver: driver::Handle,
    archive: Archive,
    metrics: Arc<Metrics>,
    wanted: Arc<Notify>,
    ended: Arc<Notify>,
}

impl Past {
    pub(super) fn new(
        log: Log,
        driver: driver::Handle,
        archive: Archive,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            log,
            driver,
            archive,
            metrics,
            wanted: Arc::default(),
            ended: Arc::default(),
        }
    }

    /// Starts a new cohort's job without delay, and waits for it if that is brief.
    pub(super) async fn await_briefly(&self, cohort: u32) {
        self.wanted.notify_one();
        let joined = async {
            loop {
                let ended = self.ended.notified();
                let look = self.driver.inspect(move |it| it.is_preparing(cohort));
                if look.await != Ok(true) {
                    return;
                }
                ended.await;
            }
        };
        let _ = tokio::time::timeout(PATIENCE, joined).await;
    }

    pub(super) async fn run(self) -> Result<()> {
        let (mut jobs, mut running) = (JoinSet::new(), BTreeSet::new());
        loop {
            let needs = self.driver.inspect(|it| it.needs(JOBS_AT_ONCE)).await?;
            for need in needs {
                if running.len() < JOBS_AT_ONCE && running.insert(need.cohort) {
                    jobs.spawn(self.clone().job(need));
                }
            }
            tokio::select! {
                Some(cohort) = jobs.join_next() => {
                    running.remove(&cohort?);
                    self.ended.notify_waiters();
                }
                () = self.wanted.notified() => {}
                () = tokio::time::sleep(RECHECK) => {}
            }
        }
    }

    /// Gives its cohort back, for another try if it has not joined.
    async fn job(self, need: Need) -> u32 {
        let (cohort, metrics) = (need.cohort, Arc::clone(&self.metrics));
        let feed = move |worker: &mut Worker| worker.wait(self.feed(need));
        let outcome = archive::on_worker("past", Priority::Loader, feed).await;
        let outcome = outcome.map_err(|it| it.context("cannot bring a subscription its past"));
        metrics.report("past", &outcome);
        if outcome.is_err() {
            tokio::time::sleep(RECHECK).await;
        }
        cohort
    }

    async fn feed(&self, need: Need) -> Result<()> {
        let Need {
            cohort, mut after, ..
        } = need;
        let filter = Filter::subjects(need.subjects).since(need.from);
        let filter = after.into_iter().fold(filter, Filter::after);
        let mut scan = self.archive.scan(filter, need.through);
        loop {
            let is_wanted = self.driver.inspect(move |it| it.wants_past(cohort));
            let rows = match is_wanted.await? {
                true => scan.next().await?,
                false => Vec::new(),
            };
            let last = rows.last().map(|row| row.key());
            let rows = rows.iter().filter(|row| !archive::is_error(row));
            let body = PastEvent::pack(&Vec::from_iter(rows.map(PastEvent::from)))?;
            let piece = Record::Past {
                cohort,
                after,
                last,
            };
            self.log.submit_with(&piece, &[body], &mut None).await?;
            match last {
                Some(_) => after = last,
                None => return Ok(()),
            }
        }
    }
}
