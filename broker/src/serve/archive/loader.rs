//! Moves the log and the results into the archive, and keeps the archive in shape.
//!
//! Invariant: the published [`View`] is always whole: its files and its pending rows together are
//! all that lies before its cursor. Any failure drops the writer and the pending rows, and loading
//! starts again from the last commit.
//!
//! Cost: memory for one batch.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harken_archive::{Error, File, Row, Snapshot, Writer};
use harken_sdk::Refusal;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Shared;
use super::cursor::Cursor;
use super::import::Import;
use super::tail::{Step, Tail};
use crate::clock::wall_clock;
use crate::serve::jetstream::Link;
use crate::serve::log::unavailable;

/// How often it looks for new messages. A scan reads what is newer by itself.
const POLL: Duration = Duration::from_secs(1);
/// The weight of rows a second past which they are compressed lightly. Doing it well takes over
/// half of the loader's time.
const HURRIED_RATE: f64 = (2 << 20) as f64;
const UPKEEP: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(600);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// The history as far as the loader has read it.
pub(super) struct View {
    pub(super) snapshot: Snapshot,
    /// Read, and not yet in a file.
    pub(super) pending: Vec<Arc<[Row]>>,
    pub(super) cursor: Cursor,
}

/// Something to do once all that the engine has read is archived.
pub(super) enum Order {
    Nothing,
    Import(Import),
    Retain { source: String, ms: Option<u64> },
}

/// The answer is how many rows were added.
pub(super) type Request = (Order, oneshot::Sender<Result<u64, Refusal>>);

/// Never ends.
pub(super) async fn run(shared: &Shared, mut requests: mpsc::Receiver<Request>) -> Result<()> {
    let mut damaged = BTreeSet::new();
    let mut retry = POLL;
    loop {
        let commits = shared.commits.load(Ordering::Relaxed);
        let link = Link::new(&shared.control);
        let Err(error) = match Loader::open(shared, link.clone(), &mut damaged).await {
            Ok(mut loader) => loader.run(&mut requests).await,
            Err(error) => Err(error),
        };
        if error.is::<Abandoned>() || link.is_broken() {
            continue;
        }
        if shared.commits.load(Ordering::Relaxed) != commits {
            retry = POLL;
        }
        let problem = shared.fail(error);
        let refuse_all = async {
            while let Some((_, answer)) = requests.recv().await {
                let _ = answer.send(Err(unavailable(&problem)));
            }
            std::future::pending::<()>().await
        };
        let _ = tokio::time::timeout(retry, refuse_all).await;
        retry = LONGEST_RETRY.min(retry * 2);
    }
}

/// What has been read or staged is to be thrown away. The store has not failed.
#[derive(Debug, thiserror::Error)]
#[error("abandoned")]
struct Abandoned;

struct Loader<'a> {
    shared: &'a Shared,
    /// Over which the cursor was aligned. A server that comes back may have lost its streams' ends.
    link: Link,
    writer: Writer,
    cursor: Cursor,
    committed: Cursor,
    /// By stream: the last that was followed.
    tails: BTreeMap<String, Tail>,
    pending: Vec<Arc<[Row]>>,
    weight: usize,
    /// When the oldest of what has yet to be written was read.
    unwritten_since: Option<Instant>,
    /// The paths of files that cannot be read, and so cannot be merged.
    damaged: &'a mut BTreeSet<String>,
}

impl<'a> Loader<'a> {
    async fn open(
        shared: &'a Shared,
        link: Link,
        damaged: &'a mut BTreeSet<String>,
    ) -> Result<Self> {
        let known = shared
            .views
            .borrow()
            .as_ref()
            .map(|it| it.snapshot.version());
        if let Some(known) = known {
            // To begin anew in an unmounted folder would let the log be purged for nothing.
            let found = shared.store.snapshot().await?.version();
            ensure!(
                found >= known,
                "its commit {known} is gone; put it back, or restart the broker to go on without"
            );
        }
        let claimed = Writer::claim(&shared.store).await;
        let snapshot = match &claimed {
            Ok(writer) => writer.snapshot().clone(),
            // A store that is full can still be read.
            Err(_) => shared.store.snapshot().await?,
        };
        let committed = Cursor::of(&snapshot)?;
        let mut cursor = committed.clone();
        let amiss = cursor.align(&shared.log.stream, &shared.control, shared.epoch);
        let amiss = amiss.await?;
        shared.publish(View {
            snapshot,
            pending: Vec::new(),
            cursor: cursor.clone(),
        });
        shared.set_archived(&cursor);
        let mut loader = Self {
            shared,
            link,
            writer: claimed?,
            cursor,
            committed,
            tails: BTreeMap::new(),
            pending: Vec::new(),
            weight: 0,
            unwritten_since: None,
            damaged,
        };
        // While the store takes a claim but no batch, this is what keeps it from filling further.
        loader.writer.sweep().await?;
        loader.expire().await?;
        loader.commit().await?;
        amiss.inspect(|amiss| tracing::error!("{amiss}"));
        Ok(loader)
    }

    async fn run(&mut self, requests: &mut mpsc::Receiver<Request>) -> Result<Infallible> {
        // The store is taken to work again only once it has taken what it refused.
        if self.shared.problem().is_some() {
            self.flush().await?;
            self.shared.recover();
        }
        let (mut upkeep, mut sweep) = (Instant::now(), Instant::now() + SWEEP);
        loop {
            let version = self.writer.snapshot().version();
            self.read().await?;
            let now = Instant::now();
            if self.due().is_some_and(|due| due <= now) {
                self.commit().await?;
            }
            if upkeep <= now || self.writer.snapshot().version() != version {
                let period = UPKEEP.min(self.shared.settings.archive_after.to_std());
                self.expire().await?;
                upkeep = if self.compact().await? {
                    now
                } else {
                    now + period
                };
            }
            if sweep <= now {
                self.writer.sweep().await?;
                sweep = now + SWEEP;
            }
            let wake = Instant::now() + POLL;
            tokio::select! {
                Some(request) = requests.recv() => {
                    self.serve(request).await?;
                    upkeep = now;
                }
                () = self.shared.urged.notified() => self.flush().await?,
                () = sleep_until(self.due().map_or(wake, |due| due.min(wake))) => {}
            }
        }
    }

    /// When what has been read must be written.
    fn due(&self) -> Option<Instant> {
        Some(self.unwritten_since? + self.shared.settings.archive_after.to_std())
    }

    fn is_hurried(&self) -> bool {
        let took = self
            .unwritten_since
            .map_or(POLL, |it| it.elapsed().max(POLL));
        self.weight as f64 > HURRIED_RATE * took.as_secs_f64()
    }

    async fn serve(&mut self, (order, answer): Request) -> Result<()> {
        let (outcome, error) = match self.obey(order).await {
            Ok(rows) => (Ok(rows), None),
            Err(error) => match error.downcast::<Refusal>() {
                Ok(refusal) => (Err(refusal), Some(Abandoned.into())),
                Err(error) => (Err(unavailable(&error)), Some(error)),
            },
        };
        let _ = answer.send(outcome);
        error.map_or(Ok(()), Err)
    }

    async fn obey(&mut self, order: Order) -> Result<u64> {
        self.flush().await?;
        let mut rows = 0;
        match order {
            Order::Nothing => {}
            Order::Retain { source, ms } => self.cursor.retention.set(source, ms)?,
            Order::Import(import) => {
                let staged = import.stage(self.shared, &mut self.writer, &mut self.cursor);
                rows = staged.await?;
            }
        }
        self.commit().await?;
        self.shared.metrics.archive.rows.increment(rows);
        Ok(rows)
    }

    async fn flush(&mut self) -> Result<()> {
        self.read().await?;
        self.commit().await
    }

    /// Reads all that the engine has applied and that delivery has stored.
    async fn read(&mut self) -> Result<()> {
        ensure!(!self.link.is_broken(), Abandoned);
        let before = (self.cursor.log, self.cursor.shards.clone());
        let through = self.shared.driver.position();
        if through > self.cursor.log.sequence {
            let tail = Tail::of_log(self.shared, &self.cursor, through, true);
            self.follow(tail).await?;
        }
        for tail in Tail::of_results(self.shared, &self.cursor).await? {
            self.follow(tail).await?;
        }
        if before.0 != self.cursor.log || before.1 != self.cursor.shards {
            self.publish();
        }
        Ok(())
    }

    async fn follow(&mut self, mut tail: Tail) -> Result<()> {
        if let Some(earlier) = self.tails.remove(tail.name()) {
            tail.succeed(earlier);
        }
        let mut gaps = Vec::new();
        while let Some(step) = tail.next(&mut self.cursor).await? {
            let rows = match step {
                Step::Rows(rows) => rows,
                Step::Gap(gap) => {
                    gaps.push(gap);
                    continue;
                }
            };
            // Not before now, when the cursor has passed them, or they would be told of again.
            for gap in gaps.drain(..) {
                let (first, last) = gap.into_inner();
                self.cursor.missed += last - first + 1;
                self.shared
                    .metrics
                    .archive
                    .missed
                    .increment(last - first + 1);
                tracing::error!(
                    "messages {first} to {last} of {} were removed before this archive had them",
                    tail.name()
                );
            }
            self.unwritten_since.get_or_insert_with(Instant::now);
            self.weight += rows.iter().map(Row::weight).sum::<usize>();
            self.pending.extend((!rows.is_empty()).then_some(rows));
            if self.weight >= self.shared.settings.batch_bytes() {
                self.commit().await?;
            }
        }
        self.tails.insert(tail.name().to_owned(), tail);
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        ensure!(!self.link.is_broken(), Abandoned);
        if self.cursor != self.committed {
            let rows = self.pending.iter().flat_map(|rows| rows.iter());
            let count = rows.clone().count();
            match self.is_hurried() {
                true => self.writer.stage_quickly(rows).await?,
                false => self.writer.stage(rows).await?,
            }
            self.writer.commit(self.cursor.encode()).await?;
            self.shared.commits.fetch_add(1, Ordering::Relaxed);
            self.shared.metrics.archive.rows.increment(count as u64);
            self.committed = self.cursor.clone();
        }
        (self.pending, self.weight, self.unwritten_since) = (Vec::new(), 0, None);
        self.publish();
        self.shared.set_archived(&self.cursor);
        Ok(())
    }

    async fn expire(&mut self) -> Result<()> {
        let (now, rules, mut periods) = (wall_clock(), &self.cursor.retention, BTreeMap::new());
        let is_expired = |file: &File| {
            let partition = file.partition();
            let period = periods
                .entry((partition.kind, partition.source.clone()))
                .or_insert_with(|| rules.period(partition, &self.shared.settings));
            period.is_some_and(|period| now - file.arrival() > period)
        };
        if self.writer.expire(is_expired).await? > 0 {
            self.publish();
        }
        Ok(())
    }

    /// Says whether there may be more to merge.
    async fn compact(&mut self) -> Result<bool> {
        let is_sound =
            |file: &File| self.damaged.is_empty() || !self.damaged.contains(&file.path());
        let merged = self.writer.compact(wall_clock(), is_sound).await;
        if let Err(Error::Missing(path) | Error::Damaged { path, .. }) = &merged {
            self.damaged.insert(path.clone());
        }
        let merged = merged.context("cannot merge files")?;
        if merged > 0 {
            self.publish();
        }
        Ok(merged > 0)
    }

    fn publish(&self) {
        self.shared.publish(View {
            snapshot: self.writer.snapshot().clone(),
            pending: self.pending.clone(),
            cursor: self.cursor.clone(),
        });
    }
}
