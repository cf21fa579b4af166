//! Queries, exports and traces that clients pull page by page.
//!
//! Invariant: a job runs at most [`AHEAD_PAGES`] ahead of its client, and ends once the client has
//! been silent for [`ABANDONED`]. Its slot is free only when its thread has ended.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use harken_lang::Name;
use harken_sdk::wire::archive::{Fetched, Started};
use harken_sdk::{Diagnostic, Refusal};
use metrics::Gauge;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::worker::{self, Priority};
use super::{Progress, Worker};
use crate::serve::driver::{self, clip};
use crate::serve::lock;
use crate::serve::log::unavailable;
use crate::serve::rights::Sight;

const AHEAD_PAGES: usize = 2;
const PAGE_BYTES: usize = 256 << 10;
const ABANDONED: Duration = Duration::from_secs(20);
/// How long a fetch waits for a page before it tells just the progress.
const PATIENCE: Duration = Duration::from_millis(250);
/// How long a new job waits for a slot.
const QUEUEING: Duration = Duration::from_secs(5);
/// Of each kind.
const MOST_NOTES: usize = 20;

pub(super) struct Jobs {
    by_id: Mutex<HashMap<String, Arc<Job>>>,
    slots: Arc<Semaphore>,
    most: u16,
    page_bytes: usize,
    running: Gauge,
}

struct Job {
    sight: Sight,
    heard: Mutex<Instant>,
    pages: tokio::sync::Mutex<mpsc::Receiver<Result<Fetched, Refusal>>>,
    progress: Progress,
    count: Arc<AtomicU64>,
    /// Dropping it cancels the work.
    _task: JoinSet<()>,
}

/// The job's end of the pages.
pub(super) struct Pages {
    started: Option<oneshot::Sender<Result<Vec<Diagnostic>, Refusal>>>,
    sender: mpsc::Sender<Result<Fetched, Refusal>>,
    page_bytes: usize,
    /// JSON in UTF-8 that has not been sent.
    pub(super) text: Vec<u8>,
    last: Fetched,
    pub(super) progress: Progress,
    count: Arc<AtomicU64>,
}

impl Pages {
    /// Answers the request that made the job. Until then, a failure is that request's answer.
    pub(super) fn start(&mut self, warnings: Vec<Diagnostic>) {
        if let Some(started) = self.started.take() {
            let _ = started.send(Ok(warnings));
        }
    }

    /// Counts one item, and sends the full pages of `text`. Blocks while the client is behind.
    pub(super) fn end_item(&mut self) {
        self.count.fetch_add(1, Ordering::Relaxed);
        while self.text.len() >= self.page_bytes {
            self.send_text();
        }
    }

    pub(super) fn report_loss(&mut self, loss: &str) {
        if self.last.losses.len() < MOST_NOTES {
            self.last.losses.push(clip(loss));
        }
    }

    pub(super) fn remark(&mut self, remark: &str) {
        if self.last.remarks.len() < MOST_NOTES {
            self.last.remarks.push(clip(remark));
        }
    }

    fn send_text(&mut self) {
        let mut end = self.text.len().min(self.page_bytes);
        // Back to the start of a character.
        while self.text.get(end).is_some_and(|byte| byte & 0xC0 == 0x80) {
            end -= 1;
        }
        let mut page = Fetched::default();
        page.text = String::from_utf8_lossy(&self.text[..end]).into_owned();
        self.text.drain(..end);
        // If the client has gone, the job's next wait ends it.
        let _ = self.sender.blocking_send(Ok(page));
    }

    fn finish(mut self, outcome: Result<()>) {
        let outcome = outcome.map_err(|error| error.downcast().unwrap_or_else(unavailable));
        if let Some(started) = self.started.take() {
            let _ = started.send(outcome.clone().map(|()| Vec::new()));
        }
        while !self.text.is_empty() {
            self.send_text();
        }
        self.last.finished = true;
        let _ = self.sender.blocking_send(outcome.map(|()| self.last));
    }
}

impl Jobs {
    /// `max_payload` is NATS's.
    pub(super) fn new(most: u16, max_payload: usize, running: Gauge) -> Self {
        Self {
            by_id: Mutex::default(),
            slots: Semaphore::new(most.into()).into(),
            most,
            // As a JSON string, text can take twice its length.
            page_bytes: PAGE_BYTES.min(max_payload / 3),
            running,
        }
    }

    pub(super) async fn start(
        &self,
        sight: Sight,
        work: impl FnOnce(&mut Worker, &mut Pages) -> Result<()> + Send + 'static,
    ) -> Result<Started, Refusal> {
        let Ok(Ok(slot)) = timeout(QUEUEING, self.slots.clone().acquire_owned()).await else {
            return Err(unavailable(format!(
                "the broker runs {} queries at once (`--archive-queries`); try again",
                self.most
            )));
        };
        let ((started, start), (sender, receiver)) =
            (oneshot::channel(), mpsc::channel(AHEAD_PAGES));
        let mut pages = Pages {
            started: Some(started),
            sender,
            page_bytes: self.page_bytes,
            text: Vec::new(),
            last: Fetched::default(),
            progress: Progress::default(),
            count: Arc::default(),
        };
        let (progress, count) = (pages.progress.clone(), pages.count.clone());
        let running = Running::new(self.running.clone());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let _ = worker::run("query", Priority::Query, move |worker| {
                let _held = (slot, running);
                let outcome = work(worker, &mut pages);
                pages.finish(outcome);
                Ok(())
            })
            .await;
        });
        let mut reply = Started::default();
        reply.warnings = start.await.map_err(|_| crashed())??;
        reply.job = nuid::next().to_string();
        let job = Job {
            sight,
            heard: Instant::now().into(),
            pages: receiver.into(),
            progress,
            count,
            _task: task,
        };
        lock(&self.by_id).insert(reply.job.clone(), job.into());
        Ok(reply)
    }

    pub(super) async fn fetch(
        &self,
        owner: &Name,
        id: &str,
        driver: &driver::Handle,
    ) -> Result<Fetched, Refusal> {
        let job = self.find(owner, id)?;
        let page = timeout(PATIENCE, async { job.pages.lock().await.recv().await });
        let page = match page.await {
            Ok(page) => page.unwrap_or_else(|| Err(crashed())),
            Err(_) => Ok(Fetched::default()),
        };
        let page = job.sight.confirm(driver).await.and(page);
        if !page.as_ref().is_ok_and(|page| !page.finished) {
            lock(&self.by_id).remove(id);
        }
        let mut page = page?;
        // These count hidden rows too.
        if job.sight.is_unlimited() {
            (page.done, page.total) = (job.progress.done(), job.progress.total());
        }
        page.count = job.count.load(Ordering::Relaxed);
        Ok(page)
    }

    pub(super) fn keep(&self, owner: &Name, id: &str) -> Result<(), Refusal> {
        self.find(owner, id).map(drop)
    }

    pub(super) fn cancel(&self, owner: &Name, id: &str) -> Result<(), Refusal> {
        self.find(owner, id)?;
        lock(&self.by_id).remove(id);
        Ok(())
    }

    /// Ends the jobs of clients that have gone, and all jobs when it is dropped.
    pub(super) async fn reap(&self) -> Result<()> {
        struct EndAll<'a>(&'a Jobs);
        impl Drop for EndAll<'_> {
            fn drop(&mut self) {
                lock(&self.0.by_id).clear();
            }
        }
        let _guard = EndAll(self);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            lock(&self.by_id).retain(|_, job| lock(&job.heard).elapsed() < ABANDONED);
        }
    }

    fn find(&self, owner: &Name, id: &str) -> Result<Arc<Job>, Refusal> {
        let job = lock(&self.by_id).get(id).cloned();
        let job = job.filter(|job| job.sight.owner == *owner).ok_or_else(|| {
            let message =
                "the job has ended: the broker restarted, or did not hear from its client";
            Refusal::new(Refusal::NOT_FOUND, message)
        })?;
        *lock(&job.heard) = Instant::now();
        Ok(job)
    }
}

/// Counts in a gauge for as long as it lives.
struct Running(Gauge);

impl Running {
    fn new(gauge: Gauge) -> Self {
        gauge.increment(1);
        Self(gauge)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}

fn crashed() -> Refusal {
    unavailable("the job ended without an answer, which is a bug in harken")
}
