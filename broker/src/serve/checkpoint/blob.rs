//! A part of a checkpoint as it is stored: compressed, and cut into messages.

use anyhow::Result;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::slot::Unreadable;

/// The fastest level: a checkpoint competes with matching for the processor.
const LEVEL: i32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Blob {
    /// Of the part before compression.
    pub(super) sha256: String,
    /// Its length then.
    pub(super) bytes: usize,
    /// Its length as stored.
    pub(super) stored: usize,
    /// The messages that hold it.
    pub(super) sequences: Vec<u64>,
}

pub(super) fn hash(part: &[u8]) -> String {
    format!("{:x}", Sha256::digest(part))
}

impl Blob {
    /// Gives the bytes to store, and a blob that names no message yet.
    pub(super) fn pack(part: &[u8]) -> Result<(Self, Bytes)> {
        let packed = zstd::bulk::compress(part, LEVEL)?;
        let blob = Self {
            sha256: hash(part),
            bytes: part.len(),
            stored: packed.len(),
            sequences: Vec::new(),
        };
        Ok((blob, packed.into()))
    }

    /// The part, from its messages end to end.
    pub(super) fn unpack(&self, packed: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let part = zstd::bulk::decompress(packed, self.bytes).ok();
        part.filter(|part| hash(part) == self.sha256)
            .ok_or_else(|| Unreadable("a part does not match its checksum".into()))
    }
}
