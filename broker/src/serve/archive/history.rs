//! The archive and what it has yet to take, as one history.
//!
//! Invariant: a scan begins with a view, in which files and pending rows end exactly at a cursor,
//! and reads the streams on from there before it gives a row. If a message or a file that it needs
//! is gone, a newer view has its rows, and the scan begins again there, after the last row that it
//! gave. So it pins nothing: loading, merging and purging never wait for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use harken_archive::{Error, Filter, Key, Kind, Row};

use super::Shared;
use super::cursor::Cursor;
use super::loader::View;
use super::tail::{Step, Tail};
use crate::serve::cluster::{Peers, Shard};

const BATCH_ROWS: usize = 1024;
const BATCH_WEIGHT: usize = 1 << 20;
/// The loader deletes a merged file just before it publishes the view that lacks it.
const NEWER_VIEW: Duration = Duration::from_secs(30);

/// Rows in the order of their keys: by time, then as in the log.
///
/// It decodes files on the thread that polls it.
pub(in crate::serve) struct Scan {
    shared: Arc<Shared>,
    filter: Filter,
    through: u64,
    last: Option<Key>,
    /// The epoch and the number of imports that it began with.
    fixed: Option<(u64, u64)>,
    /// With the version of its snapshot.
    rows: Option<(harken_archive::Scan, u64)>,
    progress: Progress,
}

/// How far a scan is, in rows that it has given or passed over. The total can change on the way.
#[derive(Clone, Default)]
pub(in crate::serve) struct Progress(Arc<(AtomicU64, AtomicU64)>);

impl Progress {
    pub(in crate::serve) fn done(&self) -> u64 {
        self.0.0.load(Ordering::Relaxed)
    }

    pub(in crate::serve) fn total(&self) -> u64 {
        self.0.1.load(Ordering::Relaxed)
    }
}

impl Scan {
    pub(super) fn new(shared: Arc<Shared>, filter: Filter, through: u64) -> Self {
        Self {
            shared,
            filter,
            through,
            last: None,
            fixed: None,
            rows: None,
            progress: Progress::default(),
        }
    }

    /// Has it report to `progress`.
    pub(in crate::serve) fn watched(mut self, progress: &Progress) -> Self {
        self.progress = progress.clone();
        self
    }

    /// The next rows; none at the end. A scan must not be used after a call that failed or was
    /// dropped: begin another with `Filter::after`.
    pub(in crate::serve) async fn next(&mut self) -> Result<Vec<Row>> {
        let (mut batch, mut weight) = (Vec::new(), 0);
        while batch.len() < BATCH_ROWS && weight < BATCH_WEIGHT {
            let Some((rows, version)) = &mut self.rows else {
                self.begin().await?;
                continue;
            };
            let (own, counts) = (rows.progress(), &self.progress.0);
            let next = rows.next().await;
            let left = own.total() - own.done();
            let done = self.progress.total().saturating_sub(left);
            counts.0.store(done, Ordering::Relaxed);
            match next {
                Ok(Some(row)) => {
                    self.last = Some(row.key());
                    weight += row.weight();
                    batch.push(row);
                }
                Ok(None) => break,
                Err(Error::Missing(path)) => {
                    let version = *version;
                    ensure!(self.is_dropped(&path, version).await, Error::Missing(path));
                    self.rows = None;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(batch)
    }

    /// Whether the file is gone because a later commit dropped it.
    async fn is_dropped(&self, path: &str, version: u64) -> bool {
        let Ok(newest) = self.shared.store.snapshot().await else {
            return false;
        };
        if newest.files().any(|file| file.path() == path) {
            return false;
        }
        let mut views = self.shared.views.subscribe();
        let newer = views
            .wait_for(|view| (view.as_ref()).is_some_and(|view| view.snapshot.version() > version));
        let newer = tokio::time::timeout(NEWER_VIEW, newer).await;
        newer.is_ok_and(|view| view.is_ok())
    }

    async fn begin(&mut self) -> Result<()> {
        let view = self.shared.view().await?;
        let (epoch, imports) =
            *(self.fixed).get_or_insert((view.cursor.epoch, view.cursor.imports));
        ensure!(epoch == view.cursor.epoch, "the log has been replaced");
        let filter = self.filter.clone().through(epoch, self.through);
        let filter = self.last.into_iter().fold(filter, Filter::after);
        let filter = filter.imports(imports);
        let mut rows = harken_archive::Scan::new(&self.shared.store, &view.snapshot, filter);
        for pending in &view.pending {
            rows.add(pending).await?;
        }
        let (version, cursor) = (view.snapshot.version(), view.cursor.clone());
        drop(view);
        if self.add_tails(&mut rows, cursor).await? {
            let total = self.progress.done() + rows.progress().total();
            self.progress.0.1.store(total, Ordering::Relaxed);
            self.rows = Some((rows, version));
        }
        Ok(())
    }

    /// Says whether it could. If not, a newer view has what the streams have lost.
    async fn add_tails(&self, rows: &mut harken_archive::Scan, mut cursor: Cursor) -> Result<bool> {
        let (shared, takes) = (&*self.shared, |kind| self.filter.takes(kind));
        let mut tails = Vec::new();
        if [Kind::Event, Kind::Rejected, Kind::Catalog]
            .into_iter()
            .any(takes)
        {
            ensure!(
                self.through <= shared.driver.position(),
                "the engine has not reached message {}",
                self.through
            );
            let tail = Tail::of_log(shared, &cursor, self.through, takes(Kind::Catalog));
            tails.push(tail);
        }
        if takes(Kind::Result) {
            shared.results_stored(self.through).await?;
            tails.extend(Tail::of_results(shared, &cursor).await?);
        }
        for mut tail in tails {
            loop {
                let read = tail.place(&cursor);
                let step = tail.next(&mut cursor).await;
                let is_overtaken = |view: &Arc<View>| tail.place(&view.cursor) > read;
                match step {
                    Ok(Some(Step::Rows(found))) => rows.add(&found).await?,
                    Ok(None) => break,
                    _ if shared.views.borrow().as_ref().is_some_and(is_overtaken) => {
                        return Ok(false);
                    }
                    // Nobody has these, and the loader says so.
                    Ok(Some(Step::Gap(_))) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(true)
    }
}

impl Shared {
    /// Waits until every shard has stored its results up to `position`, which the first has reached.
    pub(super) async fn results_stored(&self, position: u64) -> Result<()> {
        let others = Shard::all(self.driver.shards()).skip(1);
        Peers(self.control.clone()).stored(others, position).await;
        self.driver.results_stored().await
    }

    /// Waits for the loader's first look at the store.
    pub(super) async fn view(&self) -> Result<Arc<View>> {
        let mut views = self.views.subscribe();
        let view = views.wait_for(|view| view.is_some() || self.problem().is_some());
        let view = view.await?.clone();
        view.ok_or_else(|| anyhow!(self.problem().unwrap_or_default()))
    }
}
