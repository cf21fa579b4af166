//! Does the engine's jobs beside the matching: slow tasks, and triggers' queries of the archive.
//!
//! Invariant: an outcome reaches the engine only through the log, under its job's id, and only the
//! first counts. So a replay needs no archive, and a job that a restart cut short is done again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use harken_archive::Filter;
use harken_lang::Time;
use tokio::task::JoinSet;

use super::archive::{self, Archive, Priority, Worker};
use super::driver;
use super::log::{Log, Record};
use super::metrics::Metrics;

const JOBS_AT_ONCE: usize = 2;
const RETRY: Duration = Duration::from_secs(1);
/// The driver tells of waiting jobs after every batch. It is asked for them no oftener than this.
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) struct Analyses {
    pub(super) log: Log,
    pub(super) driver: driver::Handle,
    pub(super) archive: Archive,
    pub(super) metrics: Arc<Metrics>,
}

impl Analyses {
    pub(super) async fn run(self) -> Result<()> {
        let (mut jobs, mut running) = (JoinSet::new(), BTreeSet::new());
        // The job that failed last waits behind the others.
        let mut failed = None;
        loop {
            let mut waiting = self.driver.inspect(|it| it.engine.jobs()).await?;
            let turn = waiting.partition_point(|id| Some(*id) <= failed);
            waiting.rotate_left(turn);
            for id in waiting {
                if running.len() < JOBS_AT_ONCE && running.insert(id) {
                    jobs.spawn(self.clone().attempt(id));
                }
            }
            tokio::select! {
                Some(ended) = jobs.join_next() => {
                    let (id, is_done) = ended?;
                    running.remove(&id);
                    failed = (!is_done).then_some(id);
                }
                () = self.driver.has_jobs(), if running.len() < JOBS_AT_ONCE => {
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    /// Gives the id back, and whether the outcome is in the log.
    async fn attempt(self, id: u64) -> (u64, bool) {
        let metrics = Arc::clone(&self.metrics);
        let work = move |worker: &mut Worker| self.work(id, worker);
        let outcome = archive::on_worker("job", Priority::Query, work).await;
        let outcome = outcome.map_err(|it| it.context("cannot do a subscription's job"));
        metrics.report("jobs", &outcome);
        if outcome.is_err() {
            tokio::time::sleep(RETRY).await;
        }
        (id, outcome.is_ok())
    }

    fn work(&self, id: u64, worker: &mut Worker) -> Result<()> {
        let look = self.driver.inspect(move |it| it.engine.job(id));
        let Some(job) = worker.wait(async { Ok(look.await?) })? else {
            return Ok(());
        };
        let scan = job.reads().map(|(subjects, from, until)| {
            let end = Time::from_nanos(until.nanos().saturating_add(1));
            let filter = Filter::subjects(subjects.iter().cloned())
                .since(from)
                .until(end);
            self.archive.scan(filter, self.driver.position())
        });
        let mut work = job.start();
        if let Some(mut scan) = scan {
            while let rows = worker.wait(scan.next())?
                && !rows.is_empty()
            {
                let rows = rows.iter().filter(|row| !archive::is_error(row));
                rows.for_each(|row| work.push(archive::input(row)));
            }
        }
        let (record, outcome) = (Record::Done { job: id }, [work.finish().into()]);
        worker.wait(async { Ok(self.log.submit_with(&record, &outcome, &mut None).await?) })?;
        Ok(())
    }
}
