//! The way to the driver's thread.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use harken_lang::policy::Policy;
use harken_lang::{Name, Topic};
use harken_sdk::{Refusal, SubscriptionInfo};
use tokio::sync::{mpsc, oneshot, watch};

use super::state::Cut;
use super::{Catalog, Driver};
use crate::serve::archive::Timeline;
use crate::serve::delivery::Receipt;
use crate::serve::lock;
use crate::serve::log::{self, Entry};

const QUEUED_JOBS: usize = 16;
/// Queries nest 64 deep, and an unoptimised parser's frames are large.
pub(in crate::serve) const STACK_BYTES: usize = 16 << 20;

pub(super) enum Job {
    Apply(Vec<Entry>),
    Visit(Look),
}

pub(super) type Look = Box<dyn FnOnce(&mut Driver) + Send>;

/// What others may read without waiting for the driver, which may itself wait for the room that
/// they are to make.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) position: AtomicU64,
    pub(super) shards: AtomicU16,
    /// The last entry whose results have all been queued, and the receipt for them.
    pub(super) flushed: watch::Sender<(u64, Receipt)>,
    pub(super) work_nanos: AtomicU64,
    pub(super) is_stopped: AtomicBool,
    pub(super) timeline: Mutex<Arc<Timeline>>,
    pub(super) policy: watch::Sender<Option<Arc<Policy>>>,
    /// No record that has been applied and bears on the policy lies later in the log.
    pub(super) policy_position: AtomicU64,
    /// The oldest message of the log that a job has yet to read.
    pub(super) needed_from: AtomicU64,
    pub(super) has_jobs: tokio::sync::Notify,
    pub(super) documents_wait: tokio::sync::Notify,
    pub(super) links_wait: tokio::sync::Notify,
}

impl Progress {
    pub(super) fn note_policy(&self, catalog: &Catalog) {
        self.policy.send_replace(catalog.engine.policy().cloned());
        (self.policy_position).store(catalog.position, Ordering::Release);
    }

    /// Must follow each record, before the position moves on.
    pub(super) fn note(&self, catalog: &Catalog) {
        self.shards
            .store(catalog.engine.shards(), Ordering::Release);
        let mut noted = lock(&self.timeline);
        let timeline = catalog.sources.timeline();
        if timeline.revision() != noted.revision() {
            *noted = Arc::new(timeline.clone());
        }
    }
}

#[derive(Clone)]
pub(in crate::serve) struct Handle {
    jobs: mpsc::Sender<Job>,
    /// They go ahead of the jobs.
    asks: mpsc::Sender<Look>,
    progress: Arc<Progress>,
}

impl Handle {
    pub(super) fn new(
        progress: Arc<Progress>,
    ) -> (Self, mpsc::Receiver<Job>, mpsc::Receiver<Look>) {
        let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
        let (asks, asked) = mpsc::channel(QUEUED_JOBS);
        (
            Self {
                jobs,
                asks,
                progress,
            },
            queue,
            asked,
        )
    }

    /// Queues entries, and waits while the queue is full.
    pub(in crate::serve) async fn apply(&self, entries: Vec<Entry>) -> Result<(), Refusal> {
        if entries.is_empty() {
            return Ok(());
        }
        self.jobs.send(Job::Apply(entries)).await.map_err(stopped)
    }

    /// Runs `look` between two entries, after all that are queued. Matching waits for it.
    pub(in crate::serve) async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.visit(|driver| look(&driver.catalog)).await
    }

    /// Like `inspect`, but after the entry in hand, however many are queued.
    pub(in crate::serve) async fn glance<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.interject(|driver| look(&driver.catalog)).await
    }

    /// Like `visit`, but ahead of the queue.
    pub(super) async fn interject<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Driver) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, mut seen) = oneshot::channel();
        let ask: Look = Box::new(|driver| drop(sender.send(look(driver))));
        self.asks.send(ask).await.map_err(stopped)?;
        // A driver with nothing to do must be woken.
        tokio::select! {
            biased;
            seen = &mut seen => return seen.map_err(stopped),
            woken = self.jobs.send(Job::Visit(Box::new(|_| ()))) => woken.map_err(stopped)?,
        }
        seen.await.map_err(stopped)
    }

    /// As much of a subscription as `viewer` may see.
    pub(in crate::serve) async fn show(
        &self,
        viewer: Name,
        topic: Topic,
    ) -> Result<SubscriptionInfo, Refusal> {
        self.interject(move |driver| driver.catalog.show(&viewer, &topic))
            .await?
    }

    /// The policy at the present position.
    pub(in crate::serve) fn policy(&self) -> Option<Arc<Policy>> {
        self.policies().borrow().clone()
    }

    /// The same, with word of each change. A replay goes through earlier policies too.
    pub(in crate::serve) fn policies(&self) -> watch::Receiver<Option<Arc<Policy>>> {
        self.progress.policy.subscribe()
    }

    /// A position from which the policy has been what it is.
    pub(in crate::serve) fn policy_position(&self) -> u64 {
        self.progress.policy_position.load(Ordering::Acquire)
    }

    /// The driver's state, unless it has yet to apply an entry of this log.
    pub(in crate::serve) async fn cut(&self) -> Result<Option<Cut>, Refusal> {
        self.visit(|driver| driver.has_moved.then(|| driver.cut()))
            .await
    }

    /// Waits until NATS has stored the results of all entries that have been applied or queued.
    pub(in crate::serve) async fn results_stored(&self) -> Result<()> {
        let receipt = self.visit(|driver| driver.outbox.receipt()).await?;
        receipt.signed().await
    }

    /// Waits until the entry at `position` has been applied, and gives the receipt for its results.
    pub(in crate::serve) async fn reached(&self, position: u64) -> Receipt {
        let mut flushed = self.progress.flushed.subscribe();
        let flushed = flushed.wait_for(|(through, _)| *through >= position).await;
        flushed.map(|it| it.1.clone()).unwrap_or_default()
    }

    /// Not for other modules, because nothing but the log may change what the engine will give.
    pub(super) async fn visit<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Driver) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, seen) = oneshot::channel();
        let job = Job::Visit(Box::new(|driver| drop(sender.send(look(driver)))));
        self.jobs.send(job).await.map_err(stopped)?;
        seen.await.map_err(stopped)
    }

    /// Returns when a source that had no document waiting for its annotator has one.
    pub(in crate::serve) async fn documents_wait(&self) {
        self.progress.documents_wait.notified().await;
    }

    /// Returns when an owner has opted in or out, or one who is in has changed her subscriptions.
    pub(in crate::serve) async fn links_wait(&self) {
        self.progress.links_wait.notified().await;
    }

    /// Waits until a batch of entries has left the engine with jobs to be done.
    pub(in crate::serve) async fn has_jobs(&self) {
        self.progress.has_jobs.notified().await;
    }

    /// The sequence number of the entry that is being applied, or else of the last.
    pub(in crate::serve) fn position(&self) -> u64 {
        self.progress.position.load(Ordering::Acquire)
    }

    /// Like `position`, but never that of an entry which is still being applied.
    pub(in crate::serve) fn finished(&self) -> u64 {
        self.progress.flushed.borrow().0
    }

    /// How many shards there are at the present position.
    pub(in crate::serve) fn shards(&self) -> u16 {
        self.progress.shards.load(Ordering::Acquire)
    }

    pub(in crate::serve) async fn has_shards(&self, count: u16) {
        let mut flushed = self.progress.flushed.subscribe();
        let _ = flushed.wait_for(|_| self.shards() >= count).await;
    }

    /// How the messages up to the present position were read.
    pub(in crate::serve) fn timeline(&self) -> Arc<Timeline> {
        Arc::clone(&lock(&self.progress.timeline))
    }

    /// The log must not be purged beyond this message.
    pub(in crate::serve) fn needed_from(&self) -> u64 {
        self.progress.needed_from.load(Ordering::Relaxed)
    }

    /// How long the driver has spent on entries.
    pub(in crate::serve) fn work(&self) -> Duration {
        Duration::from_nanos(self.progress.work_nanos.load(Ordering::Relaxed))
    }

    /// Ends the thread, with what is queued left undone.
    pub(in crate::serve) fn stop(&self) {
        self.progress.is_stopped.store(true, Ordering::Relaxed);
        let _ = self.jobs.try_send(Job::Apply(Vec::new()));
    }
}

fn stopped<E>(_: E) -> Refusal {
    log::unavailable("the engine has stopped")
}

/// Runs slow work on a thread that has the stack for the compiler, and may safely panic.
pub(in crate::serve) async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (sender, done) = oneshot::channel();
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || drop(sender.send(work())))?;
    done.await
        .ok()
        .context("it panicked, which is a bug in harken")
}
