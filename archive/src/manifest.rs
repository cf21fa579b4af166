//! The list of files, as a chain of numbered commits in `_manifest/`.
//!
//! Invariant: a commit counts only if it was created where nothing lay, and nothing later existed
//! right after. The newest is never deleted, so a writer that slept cannot take the place of a
//! deleted commit and believe that it succeeded.
//!
//! Cost: a commit names only what changes, but for every [`FULL_EVERY`]th, which names all.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::{File, Store};

pub(crate) const FOLDER: &str = "_manifest";
/// Of the manifest and the files alike.
const FORMAT: u32 = 1;
const FULL_EVERY: u64 = 32;

/// The archive as of one commit. Cloning it is cheap.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    version: u64,
    /// By name.
    files: Arc<BTreeMap<String, Arc<File>>>,
    state: Arc<Value>,
}

#[derive(Serialize, Deserialize)]
struct Commit {
    format: u32,
    /// Whether `add` lists every file.
    full: bool,
    state: Arc<Value>,
    add: Vec<Arc<File>>,
    remove: Vec<String>,
}

impl Snapshot {
    /// How many commits have been made.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// All files, in the order in which they were written.
    pub fn files(&self) -> impl Iterator<Item = &Arc<File>> {
        self.files.values()
    }

    /// What the writer committed with the files, such as its place in a log. Null at first.
    pub fn state(&self) -> &Value {
        &self.state
    }

    pub(crate) fn lists(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    fn apply(&mut self, commit: &Commit) {
        self.state = commit.state.clone();
        if !(commit.add.is_empty() && commit.remove.is_empty()) {
            let files = Arc::make_mut(&mut self.files);
            files.extend(commit.add.iter().map(|it| (it.name.clone(), it.clone())));
            for name in &commit.remove {
                files.remove(name);
            }
        }
    }

    /// Commits a change on top of this snapshot, and returns the next.
    pub(crate) async fn commit(
        &self,
        store: &Store,
        add: Vec<Arc<File>>,
        remove: Vec<String>,
        state: Value,
    ) -> Result<Snapshot> {
        let mut commit = Commit {
            format: FORMAT,
            full: self.version.is_multiple_of(FULL_EVERY),
            state: state.into(),
            add,
            remove,
        };
        let mut next = self.clone();
        next.version += 1;
        next.apply(&commit);
        if commit.full {
            commit.add = next.files().cloned().collect();
            commit.remove.clear();
        }
        // A commit with nothing before it would hide the real ones, once they are back.
        if self.version > 0 && versions(store).await?.iter().all(|&it| it < self.version) {
            return Err(Error::Missing(path(self.version).to_string()));
        }
        if !store.create(&path(next.version), encode(&commit)).await? {
            return Err(Error::Fenced);
        }
        let versions = versions(store).await?;
        if versions.iter().any(|&version| version > next.version) {
            return Err(Error::Fenced);
        }
        // One earlier chain stays, for a reader that is in the middle of it.
        for version in versions.into_iter().filter(|_| commit.full) {
            if version + FULL_EVERY < next.version {
                store.delete(&path(version)).await?;
            }
        }
        Ok(next)
    }

    /// Fails if the store lets a commit be overwritten, as some that imitate S3 do.
    pub(crate) async fn check_exclusive(&self, store: &Store) -> Result<()> {
        let path = path(self.version);
        match store.create(&path, store.get(&path).await?).await? {
            true => Err(Error::Location(
                "the store ignores conditional writes (If-None-Match), which the archive needs"
                    .into(),
            )),
            false => Ok(()),
        }
    }
}

impl Store {
    /// Reads the manifest. A store that has none holds an empty archive.
    pub async fn snapshot(&self) -> Result<Snapshot> {
        let mut failed = None;
        loop {
            let newest = versions(self).await?.into_iter().max().unwrap_or(0);
            match load(self, newest).await {
                // The writer may have moved on, and deleted this chain.
                Err(Error::Missing(_)) if failed != Some(newest) => failed = Some(newest),
                loaded => return loaded,
            }
        }
    }
}

async fn load(store: &Store, version: u64) -> Result<Snapshot> {
    let mut chain: Vec<Commit> = Vec::new();
    for path in (1..=version).rev().map(path) {
        if chain.last().is_some_and(|commit| commit.full) {
            break;
        }
        chain.push(decode(&path, &store.get(&path).await?)?);
    }
    let mut snapshot = Snapshot {
        version,
        ..Snapshot::default()
    };
    chain.iter().rev().for_each(|commit| snapshot.apply(commit));
    Ok(snapshot)
}

/// A commit, and the CRC-32 of its text.
#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    crc32: u32,
    #[serde(borrow)]
    commit: &'a serde_json::value::RawValue,
}

fn encode(commit: &Commit) -> Bytes {
    let commit = &serde_json::value::to_raw_value(commit).expect("a commit is plain data");
    let crc32 = crc32fast::hash(commit.get().as_bytes());
    let sealed = serde_json::to_vec(&Sealed { crc32, commit });
    sealed.expect("a commit is plain data").into()
}

fn decode(path: &str, bytes: &[u8]) -> Result<Commit> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    let damaged = |error| Error::damaged(path, error);
    let Sealed { crc32, commit } = serde_json::from_slice(bytes).map_err(damaged)?;
    if crc32 != crc32fast::hash(commit.get().as_bytes()) {
        return Err(Error::damaged(path, "its checksum differs"));
    }
    match serde_json::from_str(commit.get()).map_err(damaged)? {
        Head { format: FORMAT } => serde_json::from_str(commit.get()).map_err(damaged),
        Head { format } => Err(Error::Newer(format)),
    }
}

fn path(version: u64) -> String {
    format!("{FOLDER}/{version:020}.json")
}

pub(crate) fn version_of(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok()
}

async fn versions(store: &Store) -> Result<Vec<u64>> {
    let paths = store.list(FOLDER).await?;
    let version = |path: &String| version_of(path.rsplit('/').next()?);
    Ok(paths.iter().filter_map(version).collect())
}
