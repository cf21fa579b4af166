//! Files too large for the log: pieces in NATS's object store, which one record then commits.
//!
//! Invariant: an object is the piece itself, and its name ends in the SHA-256 of its bytes, so a
//! record that lists names fixes the file's content. A record names only objects put within
//! `USABLE`, which tells when the log can refer to one no longer.
//!
//! The broker's own are `1-<hash>`. An upload is `2-<hash of its owner>-<hash>`, and only she can
//! name it: else anyone could test a guess at what another has uploaded.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use harken_lang::{Name, Time};
use sha2::{Digest, Sha256};

use crate::clock::wall_clock;
use crate::serve::jetstream::{Object, Objects, RETRY};

const BUCKET: &str = "HARKEN_BULK";
const HASH_DIGITS: usize = 64;
/// An older object is made young again when it is reused.
const FRESH: Duration = Duration::from_secs(3600);
const USABLE: Duration = Duration::from_secs(12 * 3600);
/// With room for clocks that differ.
const KEPT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub(in crate::serve) struct Bulk(Objects);

impl Bulk {
    pub(super) async fn open(nats: &async_nats::Client, replicas: u8) -> Result<Self> {
        let description = "harken: files that the log refers to";
        Objects::open(nats, BUCKET, description, replicas)
            .await
            .map(Self)
    }

    /// Stores a piece of an owner's, or of the broker's own, and returns its name.
    pub(in crate::serve) async fn put(&self, owner: Option<&Name>, piece: &[u8]) -> Result<String> {
        let name = prefix(owner) + &hash(piece);
        let stored = match self.0.find(&name).await? {
            Some(object) if age(&object) > FRESH => self.0.touch(&object).await,
            Some(_) => Ok(()),
            None => self.0.put(&name, piece).await,
        };
        stored.map(|()| name).context("cannot store the upload")
    }

    /// The length of a piece, or `None` if there is none that a new record of hers may name.
    pub(in crate::serve) async fn size(&self, owner: &Name, name: &str) -> Result<Option<usize>> {
        if !Self::is_of(owner, name) {
            return Ok(None);
        }
        let object = self.0.find(name).await?;
        Ok(object.filter(|it| age(it) <= USABLE).map(|it| it.size()))
    }

    /// Removes the pieces that no record written at or after `time` can name.
    pub(super) async fn remove_unused_since(&self, time: Time) -> Result<()> {
        let oldest = (wall_clock() - time).to_std();
        let mut previous = None;
        while let Some(object) = self.0.after(previous.as_ref()).await?
            && age(&object) > oldest + KEPT
        {
            self.0.remove(&object).await?;
            previous = Some(object);
        }
        Ok(())
    }

    /// Whether an upload of hers could have this name.
    pub(in crate::serve) fn is_of(owner: &Name, name: &str) -> bool {
        (name.strip_prefix(&prefix(Some(owner)))).is_some_and(|hash| hash.len() == HASH_DIGITS)
    }

    /// A name for the piece that is the same whoever has uploaded it.
    pub(in crate::serve) fn content_name(name: &str) -> String {
        prefix(None) + name.rsplit('-').next().unwrap_or_default()
    }

    /// The file that these pieces make. It waits for NATS, and fails only if a piece is gone or
    /// damaged, since going on without it would give other results than the first time.
    pub(in crate::serve) async fn load(&self, names: &[String]) -> Result<Bytes> {
        let mut file = Vec::new();
        for name in names {
            let piece = loop {
                match self.0.read(name).await {
                    Ok(piece) => break piece,
                    Err(error) => {
                        tracing::warn!("cannot read {name} from {BUCKET}: {error:#}; trying again")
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
}

fn age(object: &Object) -> Duration {
    (wall_clock() - object.stamp).to_std()
}

fn prefix(owner: Option<&Name>) -> String {
    match owner {
        None => "1-".to_owned(),
        Some(owner) => format!("2-{}-", &hash(owner.as_str().as_bytes())[..32]),
    }
}

fn hash(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn verify(name: &str, piece: &[u8]) -> Result<()> {
    let tokens = Vec::from_iter(name.split('-'));
    ensure!(
        matches!(tokens[..], ["1", named] | ["2", _, named] if named == hash(piece)),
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

    #[test]
    fn an_object_of_format_2_is_one_owners() {
        let name = "2-49915e0d7d4b402e3017d010bc1c0e83-\
                    5349fedfd989de4469f51b963137d3dd99af50dc7ef30e84eaff9dce584ddbc1";
        verify(name, include_bytes!("../fixtures/bulk-1.hk")).unwrap();
        assert!(Bulk::is_of(&"ann".parse().unwrap(), name));
        assert!(!Bulk::is_of(&"bob".parse().unwrap(), name));
    }
}
