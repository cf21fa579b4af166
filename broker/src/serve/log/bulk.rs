//! Files too large for the log: pieces in NATS's object store, which one record then commits.
//!
//! Invariant: an object is named `<format>-<SHA-256 of its bytes>` and never changes, so a record
//! that lists names fixes the file's content. In format 1 the object is the piece itself. A record
//! names only objects put within `USABLE`, which tells when the log can refer to one no longer.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::object_store::{InfoErrorKind, ObjectInfo, ObjectMetadata, ObjectStore};
use bytes::Bytes;
use futures_util::TryStreamExt;
use harken_lang::Time;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use crate::serve::delivery::wall_clock;
use crate::serve::jetstream::{RETRY, Silence, Stream};

const BUCKET: &str = "HARKEN_BULK";
const FORMAT: &str = "1";
const CHUNK_BYTES: usize = 128 << 10;
/// An older object is put again rather than reused.
const FRESH: Duration = Duration::from_secs(3600);
const USABLE: Duration = Duration::from_secs(12 * 3600);
/// With room for clocks that differ.
const KEPT: Duration = Duration::from_secs(24 * 3600);
const READ_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(in crate::serve) struct Bulk {
    store: ObjectStore,
    chunk_bytes: usize,
}

impl Bulk {
    pub(super) async fn open(nats: &async_nats::Client, replicas: u8) -> Result<Self> {
        // Without `allow_direct`, under which a replica that lags may deny that an object is there.
        let config = json!({
            "description": "harken: files that the log refers to",
            "subjects": [format!("$O.{BUCKET}.C.>"), format!("$O.{BUCKET}.M.>")],
            "storage": "file",
            "discard": "new",
            "allow_rollup_hdrs": true,
        });
        let stream = Stream::new(nats, &format!("OBJ_{BUCKET}"));
        stream.ensure(config, replicas).await?;
        let jetstream = async_nats::jetstream::new(nats.clone());
        let store = jetstream.get_object_store(BUCKET).await;
        let store = store.context(Silence("the object store does not answer"))?;
        Ok(Self {
            store,
            chunk_bytes: CHUNK_BYTES.min(nats.max_payload()),
        })
    }

    /// Stores a piece, and returns its name.
    pub(in crate::serve) async fn put(&self, mut piece: &[u8]) -> Result<String> {
        let name = name_of(piece);
        if self.info(&name).await?.is_none_or(|it| age(&it) > FRESH) {
            let metadata = ObjectMetadata {
                name: name.clone(),
                chunk_size: Some(self.chunk_bytes),
                ..Default::default()
            };
            self.store
                .put(metadata, &mut piece)
                .await
                .context("cannot store the upload")?;
        }
        Ok(name)
    }

    /// The length of a piece, or `None` if there is none that a new record may name.
    pub(in crate::serve) async fn size(&self, name: &str) -> Result<Option<usize>> {
        let info = self.info(name).await?;
        Ok(info.filter(|it| age(it) <= USABLE).map(|it| it.size))
    }

    /// Removes the pieces that no record written at or after `time` can name.
    pub(super) async fn remove_unused_since(&self, time: Time) -> Result<()> {
        let oldest = wall_clock() - time;
        let is_unused = |info: &ObjectInfo| age(info) > oldest.to_std() + KEPT;
        let all: Vec<_> = self.store.list().await?.try_collect().await?;
        for ObjectInfo { name, .. } in all.into_iter().filter(is_unused) {
            if self.info(&name).await?.as_ref().is_some_and(is_unused) {
                self.store.delete(&name).await?;
            }
        }
        Ok(())
    }

    async fn info(&self, name: &str) -> Result<Option<ObjectInfo>> {
        if name.len() != name_of(&[]).len() {
            return Ok(None);
        }
        match self.store.info(name).await {
            Ok(info) => Ok((!info.deleted).then_some(info)),
            Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The file that these pieces make. It waits for NATS, and fails only if a piece is gone or
    /// damaged, since going on without it would give other results than the first time.
    pub(in crate::serve) async fn load(&self, names: &[String]) -> Result<Bytes> {
        let mut file = Vec::new();
        for name in names {
            let piece = loop {
                match tokio::time::timeout(READ_TIMEOUT, self.read(name)).await {
                    Ok(Ok(piece)) => break piece,
                    Ok(Err(error)) => {
                        tracing::warn!("cannot read {name} from {BUCKET}: {error:#}; trying again")
                    }
                    Err(_) => {
                        tracing::warn!("reading {name} from {BUCKET} timed out; trying again")
                    }
                }
                tokio::time::sleep(RETRY).await;
            };
            let piece =
                piece.with_context(|| format!("the object {name} is missing from {BUCKET}"))?;
            verify(name, &piece)?;
            file.extend_from_slice(&piece);
        }
        Ok(file.into())
    }

    async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(ObjectInfo { size, .. }) = self.info(name).await? else {
            return Ok(None);
        };
        let mut piece = Vec::with_capacity(size);
        if size > 0 {
            self.store.get(name).await?.read_to_end(&mut piece).await?;
        }
        Ok(Some(piece))
    }
}

fn age(info: &ObjectInfo) -> Duration {
    let modified = info.modified.map(std::time::SystemTime::from);
    modified
        .and_then(|it| it.elapsed().ok())
        .unwrap_or_default()
}

fn name_of(piece: &[u8]) -> String {
    format!("{FORMAT}-{:x}", Sha256::digest(piece))
}

fn verify(name: &str, piece: &[u8]) -> Result<()> {
    ensure!(
        name == name_of(piece),
        "the object {name} in {BUCKET} is damaged, or of a newer format"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_of_format_1_opens_under_its_name_alone() {
        let name = "1-5349fedfd989de4469f51b963137d3dd99af50dc7ef30e84eaff9dce584ddbc1";
        let piece = include_bytes!("../fixtures/bulk-1.hk");
        verify(name, piece).unwrap();
        assert!(verify(name, &piece[1..]).is_err());
        assert!(verify(&name.replacen('1', "2", 1), piece).is_err());
    }
}
