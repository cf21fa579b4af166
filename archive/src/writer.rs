//! Adds, merges and removes files.
//!
//! Invariant: a file is named after its writer's *generation*, the version of the commit by which
//! that writer claimed the archive. No earlier writer can commit after that, so an unlisted file of
//! an earlier generation is an orphan for good. A writer deletes only those, and the files that its
//! own commits have dropped. So one that was frozen and wakes up can do no harm.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use harken_lang::Time;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::file::{Effort, FileWriter};
use crate::{File, Filter, Kind, Partition, Row, Scan, Snapshot, Store, compaction, manifest};

const CONCURRENT_CALLS: usize = 8;

/// The one who may change an archive. After any error, drop it and claim again: whether its last
/// commit counts is then settled, and what it left is swept.
pub struct Writer {
    store: Store,
    snapshot: Snapshot,
    generation: u64,
    written: u64,
    /// Stored, and not yet committed.
    staged: Vec<Arc<File>>,
}

impl Writer {
    /// Opens an archive, or starts one, and fences off every earlier writer.
    pub async fn claim(store: &Store) -> Result<Writer> {
        let found = store.snapshot().await?;
        // Starting anew would sweep the files away.
        if found.version() == 0 && !stored_files(store).await?.is_empty() {
            let reason = "it is gone, though there are files; restore it, or move them away";
            return Err(Error::damaged(manifest::FOLDER, reason));
        }
        let claim = found.commit(store, Vec::new(), Vec::new(), found.state().clone());
        let snapshot = claim.await?;
        snapshot.check_exclusive(store).await?;
        Ok(Writer {
            store: store.clone(),
            generation: snapshot.version(),
            snapshot,
            written: 0,
            staged: Vec::new(),
        })
    }

    /// The archive as of the last commit.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Stores rows, in any order, as one file for each partition. They count from the next commit.
    pub async fn stage<'a>(&mut self, rows: impl IntoIterator<Item = &'a Row>) -> Result<()> {
        self.stage_with(Vec::from_iter(rows), Effort::Thorough)
            .await
    }

    /// Like [`stage`](Self::stage), several times as fast, but into larger files. A merge makes
    /// them as small.
    pub async fn stage_quickly<'a>(
        &mut self,
        rows: impl IntoIterator<Item = &'a Row>,
    ) -> Result<()> {
        self.stage_with(Vec::from_iter(rows), Effort::Quick).await
    }

    async fn stage_with(&mut self, mut rows: Vec<&Row>, effort: Effort) -> Result<()> {
        rows.sort_by_key(|&row| (Partition::key(row), row.key()));
        let partitions: Vec<_> = rows
            .chunk_by(|a, b| Partition::key(a) == Partition::key(b))
            .collect();
        for some in partitions.chunks(CONCURRENT_CALLS) {
            let mut encoded = Vec::new();
            for rows in some {
                let mut file = FileWriter::new(Partition::of(rows[0]), effort, 0);
                rows.iter().for_each(|&row| file.push(row));
                encoded.push(file.finish(self.next_name()));
            }
            self.store_files(encoded).await?;
        }
        Ok(())
    }

    /// Makes the staged files and `state` part of the archive, all at once.
    pub async fn commit(&mut self, state: Value) -> Result<()> {
        self.replace(&[], state).await
    }

    /// Removes the files that `is_expired` picks, and says how many rows they held.
    pub async fn expire(&mut self, mut is_expired: impl FnMut(&File) -> bool) -> Result<u64> {
        let files = self.snapshot.files().filter(|file| is_expired(file));
        let expired: Vec<_> = files.cloned().collect();
        if !expired.is_empty() {
            self.replace(&expired, self.snapshot.state().clone())
                .await?;
        }
        Ok(expired.iter().map(|file| file.rows()).sum())
    }

    /// Merges some small files, leaving alone those that `may_merge` refuses, and says how many.
    /// Call it until that is 0.
    pub async fn compact(&mut self, now: Time, may_merge: impl Fn(&File) -> bool) -> Result<usize> {
        let files = self.snapshot.files().filter(|file| may_merge(file));
        let merges = compaction::plan(files, now);
        for files in &merges {
            let mut scan = Scan::of_files(&self.store, files.iter(), Filter::all());
            // A buffer that had to grow would hold the file twice for a moment.
            let bytes = files
                .iter()
                .map(|file| file.bytes() as usize)
                .sum::<usize>();
            let partition = files[0].partition.clone();
            let mut merged = FileWriter::new(partition, Effort::Thorough, bytes + bytes / 8);
            while let Some(row) = scan.next().await? {
                merged.push(row);
            }
            let encoded = merged.finish(self.next_name());
            self.store_files(vec![encoded]).await?;
        }
        let merged = merges.concat();
        if !merged.is_empty() {
            self.replace(&merged, self.snapshot.state().clone()).await?;
        }
        Ok(merged.len())
    }

    /// Deletes what earlier writers stored and did not commit, or dropped and did not delete. Says
    /// how many files that were.
    pub async fn sweep(&self) -> Result<usize> {
        let generation = self.generation;
        let is_earlier = move |name: &str| generation_of(name).is_some_and(|it| it < generation);
        let mut orphans = stored_files(&self.store).await?;
        orphans.retain(|path| is_earlier(name_of(path)) && !self.snapshot.lists(name_of(path)));
        let count = orphans.len();
        self.delete(orphans).await?;
        for kind in Kind::ALL {
            self.store.tidy(kind.folder(), is_earlier).await;
        }
        let is_past =
            move |name: &str| manifest::version_of(name).is_some_and(|it| it < generation);
        self.store.tidy(manifest::FOLDER, is_past).await;
        Ok(count)
    }

    async fn replace(&mut self, old: &[Arc<File>], state: Value) -> Result<()> {
        let staged = std::mem::take(&mut self.staged);
        let names = old.iter().map(|file| file.name.clone()).collect();
        let commit = self.snapshot.commit(&self.store, staged, names, state);
        self.snapshot = commit.await?;
        self.delete(old.iter().map(|file| file.path()).collect())
            .await
    }

    async fn store_files(&mut self, files: Vec<(File, Bytes)>) -> Result<()> {
        let store = &self.store;
        let puts = files.into_iter().map(|(file, bytes)| async move {
            store.put(&file.path(), bytes).await?;
            Ok(Arc::new(file))
        });
        let stored: Result<Vec<_>> = futures_util::future::try_join_all(puts).await;
        self.staged.extend(stored?);
        Ok(())
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        stream::iter(paths)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_CALLS, |path| async move {
                self.store.delete(&path).await
            })
            .await
    }

    fn next_name(&mut self) -> String {
        self.written += 1;
        format!("{:010}-{:08}.parquet", self.generation, self.written)
    }
}

/// Files are told apart by name, since a file system may change the letter case of a folder.
fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `None` for any name that a writer would not give.
fn generation_of(name: &str) -> Option<u64> {
    let (generation, number) = name.strip_suffix(".parquet")?.split_once('-')?;
    number
        .parse::<u64>()
        .ok()
        .filter(|_| generation.len() >= 10)?;
    generation.parse().ok()
}

async fn stored_files(store: &Store) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for kind in Kind::ALL {
        paths.extend(store.list(kind.folder()).await?);
    }
    paths.retain(|path| generation_of(name_of(path)).is_some());
    Ok(paths)
}
