//! Keeps the streams bounded: writes checkpoints, purges the log behind them, and trims results.
//!
//! Invariant: the log is purged only below every shard's oldest kept checkpoint, the archive, and
//! the oldest document that waits for an annotator. No stream has a `max_bytes`: with one, NATS 2.9
//! can drop a log's oldest messages where it should refuse new ones, because it checks a message's
//! size without its overhead.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::archive::Archive;
use super::checkpoint::Checkpoints;
use super::cluster::relay::Relay;
use super::cluster::{Cluster, Report, Seat, Shard};
use super::delivery::Stores;
use super::driver;
use super::jetstream::{Denial, NO_STREAM};
use super::log::Log;
use super::settings::Settings;
use super::term::Interrupted;

const EVERY: Duration = Duration::from_millis(500);
const SWEEP_EVERY: Duration = Duration::from_secs(600);
/// A checkpoint is due when a replay would have this many messages to read…
const REPLAY_MESSAGES: u64 = 200_000;
/// …or this much matching to do, unless checkpoints would then take over a fifth of the time.
const REPLAY_WORK: Duration = Duration::from_secs(3);

pub(super) struct Upkeep {
    pub(super) log: Log,
    pub(super) stores: Stores,
    pub(super) relay: Option<Relay>,
    /// The first shard has it, and purges the log.
    pub(super) archive: Option<Archive>,
    pub(super) driver: driver::Handle,
    pub(super) checkpoints: Arc<Mutex<Checkpoints>>,
    pub(super) epoch: u64,
    pub(super) settings: Settings,
    pub(super) seat: Arc<Seat>,
    pub(super) cluster: Arc<Cluster>,
}

/// Where things stood at the last checkpoint.
struct Last {
    at: Instant,
    position: u64,
    work: Duration,
    took: Duration,
}

impl Upkeep {
    pub(super) async fn run(self) -> Result<()> {
        tokio::select! {
            ended = self.keep_checkpointing() => ended,
            ended = self.keep_trimming() => ended,
        }
    }

    async fn keep_checkpointing(&self) -> Result<()> {
        let mut last = self.now(Instant::now());
        loop {
            tokio::time::sleep(EVERY).await;
            let outcome = self.checkpoint_and_purge(&mut last).await;
            let is_gone = outcome.as_ref().is_err_and(|it| Denial::is(it, NO_STREAM));
            if is_gone || self.first().epoch > self.epoch {
                return Err(Interrupted::LogChanged.into());
            }
            self.seat.metrics.report("checkpoints", &outcome);
        }
    }

    async fn checkpoint_and_purge(&self, last: &mut Last) -> Result<()> {
        let log = self.log.stream.info().await?.state;
        let is_pressed = log.bytes > self.settings.log_size.as_u64() || self.seat.metrics.is_full();
        let mut checkpoints = self.checkpoints.lock().await;
        let position = self.driver.position();
        // While the archive is what holds the log, more checkpoints would free nothing.
        let floor = checkpoints.floor(self.epoch);
        let is_in_the_way = is_pressed && floor <= self.first().archived;
        let is_due = checkpoints.is_of_other_epoch(self.epoch)
            || self.is_due(last)
            || is_in_the_way && floor < position && last.at.elapsed() >= 2 * last.took;
        let mut written = Ok(());
        if is_due {
            let begun = self.now(Instant::now());
            written = checkpoints.write(&self.driver).await;
            if written.is_ok() {
                let took = begun.at.elapsed();
                *last = Last { took, ..begun };
            }
        }
        if is_in_the_way {
            checkpoints.keep_two().await?;
        }
        self.seat.set_floor(checkpoints.floor(self.epoch));
        if let Some(archive) = &self.archive {
            if is_pressed {
                archive.load_now();
            }
            // The message at a checkpoint's place stays, to show that the log still fits it. So
            // does the archive's. A shard with no leader may need all that there is.
            let floors = self.reports().map(|it| it.map_or(0, |it| it.floor));
            let floor = floors.fold(archive.archived_through(), u64::min);
            let floor = floor.min(self.driver.needed_from());
            if floor > log.first_seq {
                self.log.stream.purge_below(floor).await?;
            }
        }
        written
    }

    fn first(&self) -> Report {
        self.cluster.report(Shard::FIRST).unwrap_or_default()
    }

    fn reports(&self) -> impl Iterator<Item = Option<Report>> {
        self.cluster.reports(self.driver.shards()).into_iter()
    }

    fn is_due(&self, last: &Last) -> bool {
        let messages = self.driver.position() - last.position;
        let is_affordable = last.at.elapsed() >= 5 * last.took;
        let is_long = messages >= REPLAY_MESSAGES || self.driver.work() - last.work >= REPLAY_WORK;
        let is_old = last.at.elapsed() >= self.settings.checkpoint_every.to_std();
        messages > 0 && (is_old || is_long && is_affordable)
    }

    fn now(&self, at: Instant) -> Last {
        Last {
            at,
            position: self.driver.position(),
            work: self.driver.work(),
            took: Duration::ZERO,
        }
    }

    /// Apart from the checkpoints, which may be waiting for the room that this makes.
    async fn keep_trimming(&self) -> Result<()> {
        let mut swept = Instant::now();
        loop {
            tokio::time::sleep(EVERY).await;
            let mut outcome = self.trim().await;
            if outcome.is_ok() && self.seat.shard.is_first() && swept.elapsed() >= SWEEP_EVERY {
                swept = Instant::now();
                outcome = self.log.sweep_uploads().await;
            }
            self.seat.metrics.report("retention", &outcome);
        }
    }

    async fn trim(&self) -> Result<()> {
        // Measured here, since a checkpoint waits behind a backlog while the log grows.
        let log = self.log.stream.info().await?.state;
        self.seat.metrics.log_bytes.set(log.bytes as f64);
        let archived = self.first().archived_results;
        let archived = archived.get(self.seat.shard.index()).map_or(0, |it| *it);
        let is_held_back = self.stores.trim(&self.settings, archived).await?;
        self.seat.set_awaits_archive(is_held_back);
        if let Some(archive) = &self.archive
            && self.reports().flatten().any(|it| it.awaits_archive)
        {
            archive.load_now();
        }
        match &self.relay {
            Some(relay) => relay.trim(&self.log).await,
            None => Ok(()),
        }
    }
}
