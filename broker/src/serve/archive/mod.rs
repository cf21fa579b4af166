//! The broker's archive: loads it from the log and the results, and answers from it.
//!
//! ```text
//! log ─────┬─► tail ─► rows ─► loader ─► Parquet files
//! results ─┘    │                │ view        │
//!               └────────────► history ◄───────┘
//!                                └─► backtest, export, trace ─► jobs ─► clients
//! ```
//!
//! Invariant: the engine's thread never reads or writes the store, and no failure of the store ends
//! the broker.

mod backtest;
mod cursor;
mod history;
mod import;
mod jobs;
mod loader;
mod metrics;
mod retention;
mod rows;
mod settings;
mod tail;
mod timeline;
mod trace;
mod verbs;
mod worker;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use harken_archive::{Filter, Store};
use harken_sdk::ArchiveStatus;
use tokio::sync::{Notify, mpsc, watch};

pub(super) use self::backtest::{input, is_error};
use self::cursor::Cursor;
pub(super) use self::history::{Progress, Scan};
use self::jobs::Jobs;
use self::loader::{Request, View};
pub(super) use self::metrics::Metrics;
pub(super) use self::settings::Settings;
pub(super) use self::timeline::{Origin, Timeline};
pub(super) use self::worker::{Priority, Worker, run as on_worker};
use super::log::Log;
use super::{Process, Tasks, driver, lock};

/// As which its failures are reported.
const PART: &str = "archive";
const QUEUED_REQUESTS: usize = 16;

/// The way to the archive. Cheap to clone.
#[derive(Clone)]
pub(super) struct Archive {
    shared: Arc<Shared>,
    requests: mpsc::Sender<Request>,
}

struct Shared {
    control: async_nats::Client,
    /// Carries the messages that are read here.
    nats: async_nats::Client,
    log: Log,
    driver: driver::Handle,
    metrics: Arc<super::metrics::Metrics>,
    state_cap: usize,
    settings: Settings,
    store: Store,
    location: String,
    jobs: Jobs,
    epoch: u64,
    views: watch::Sender<Option<Arc<View>>>,
    problem: Mutex<Option<String>>,
    urged: Notify,
    commits: AtomicU64,
    log_through: AtomicU64,
    results_through: Mutex<Vec<u64>>,
}

impl Archive {
    /// Fails only for settings that can never work. Aborting the tasks ends its threads too.
    pub(super) fn start(
        process: &Process,
        metrics: &Arc<super::metrics::Metrics>,
        log: &Log,
        driver: &driver::Handle,
        epoch: u64,
        tasks: &mut Tasks,
    ) -> Result<Self> {
        let (settings, nats) = (process.settings.archive.clone(), &process.nats);
        let (store, location) = settings.open()?;
        let running = metrics.archive.queries.clone();
        let shared = Arc::new(Shared {
            jobs: Jobs::new(
                settings.archive_queries,
                nats.control.max_payload(),
                running,
            ),
            control: nats.control.clone(),
            nats: nats.archiving.clone(),
            log: log.clone(),
            driver: driver.clone(),
            metrics: Arc::clone(metrics),
            state_cap: process.state_cap,
            settings,
            store,
            location,
            epoch,
            views: watch::Sender::new(None),
            problem: Mutex::default(),
            urged: Notify::new(),
            commits: AtomicU64::new(0),
            log_through: AtomicU64::new(0),
            results_through: Mutex::default(),
        });
        let (requests, queue) = mpsc::channel(QUEUED_REQUESTS);
        let (loading, reaping) = (Arc::clone(&shared), Arc::clone(&shared));
        tasks.spawn(worker::run("archive", Priority::Loader, move |worker| {
            worker.wait(loader::run(&loading, queue))
        }));
        tasks.spawn(async move { reaping.jobs.reap().await });
        Ok(Self { shared, requests })
    }

    /// The last message of the log that the archive no longer needs; 0 until it is open.
    pub(super) fn archived_through(&self) -> u64 {
        self.shared.log_through.load(Ordering::Acquire)
    }

    /// The same for each shard's result stream, as a sequence number of that stream.
    pub(super) fn results_archived_through(&self) -> Vec<u64> {
        lock(&self.shared.results_through).clone()
    }

    /// Has the loader write all that the engine has read, without waiting for a full batch.
    pub(super) fn load_now(&self) {
        self.shared.urged.notify_one();
    }

    /// The history up to the log's message `through`, which the driver must have reached.
    pub(super) fn scan(&self, filter: Filter, through: u64) -> Scan {
        Scan::new(Arc::clone(&self.shared), filter, through)
    }

    pub(super) fn status(&self) -> ArchiveStatus {
        let mut status = ArchiveStatus::default();
        status.location = self.shared.location.clone();
        status.position = self.archived_through();
        let view = self.shared.views.borrow().clone();
        status.missed = view.as_ref().map_or(0, |view| view.cursor.missed);
        for file in view.iter().flat_map(|view| view.snapshot.files()) {
            status.files += 1;
            status.rows += file.rows();
            status.bytes += file.bytes();
        }
        status
    }
}

impl Shared {
    fn publish(&self, view: View) {
        let snapshot = view.snapshot.clone();
        let old = self.views.send_replace(Some(view.into()));
        if old.is_none_or(|old| old.snapshot.version() != snapshot.version()) {
            let bytes: u64 = snapshot.files().map(|file| file.bytes()).sum();
            self.metrics.archive.bytes.set(bytes as f64);
            (self.metrics.archive.files).set(snapshot.files().count() as f64);
        }
    }

    /// Only after a view that holds it is published, so that a scan which finds the log purged
    /// finds such a view.
    fn set_archived(&self, cursor: &Cursor) {
        let (log, shards) = (cursor.log.sequence, cursor.shards.iter());
        self.log_through.store(log, Ordering::Release);
        *lock(&self.results_through) = shards.map(|it| it.results.sequence).collect();
        self.metrics.archive.position.set(log as f64);
    }

    fn problem(&self) -> Option<String> {
        lock(&self.problem).clone()
    }

    /// Reports why loading has failed, and gives that in words.
    fn fail(&self, error: anyhow::Error) -> String {
        let error = error.context(format!("cannot load the archive {}", self.location));
        let problem = format!("{error:#}");
        *lock(&self.problem) = Some(problem.clone());
        self.metrics.archive.failures.increment(1);
        self.metrics.report(PART, &Err(error));
        // Those who wait for a first view learn that none is coming.
        self.views.send_modify(|_| {});
        problem
    }

    fn recover(&self) {
        *lock(&self.problem) = None;
        self.metrics.report(PART, &Ok(()));
    }
}
