//! One stream that holds one checkpoint: its parts, a list of them, and last a head.
//!
//! Invariant: the last head names only messages that are there. It is written on the condition
//! that no other came since its parts were begun, so a broker that has lost the lead cannot purge
//! what its successor counts on.
//!
//! Cost: a part that the slot already holds, such as a block of subscriptions, is not sent again.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use async_nats::HeaderMap;
use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use bytes::Bytes;
use harken_lang::Time;
use harken_matcher::Revision;
use harken_sdk::wire::header;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::spawn_blocking;

use super::blob::{self, Blob};
use crate::serve::Connections;
use crate::serve::cluster::Shard;
use crate::serve::driver::Part;
use crate::serve::jetstream::{Stored, Stream};

const FORMAT: &str = "1";
const CHECKSUM: &str = "Harken-Checksum";
const MESSAGE_BYTES: usize = 512 << 10;

/// Damage, as against a failure of NATS that may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unreadable(pub(super) String);

/// Where a checkpoint stands among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Head {
    pub(super) epoch: u64,
    pub(super) position: u64,
    /// When NATS stored it.
    pub(super) stamp: Time,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    epoch: u64,
    position: u64,
    /// A JSON array of the parts' blobs.
    list: Blob,
}

pub(super) struct Slot {
    stream: Stream,
    nats: async_nats::Client,
    prefix: String,
    /// The head, and the list that it names.
    held: Option<(Head, Blob)>,
    is_damaged: bool,
    /// The sequence number of the head when the slot was opened, or 0.
    opened: u64,
    /// The parts of the last checkpoint that this process wrote here, and that head's sequence.
    written: Option<(u64, HashMap<Revision, Blob>)>,
}

impl Slot {
    pub(super) async fn open(nats: &Connections, shard: Shard, number: usize) -> Result<Self> {
        let name = shard.stream(&format!("CHECKPOINT_{number}"));
        let mut slot = Self {
            stream: Stream::new(&nats.writing, &name),
            nats: nats.writing.clone(),
            prefix: shard.subject(&format!("checkpoint.{number}")),
            held: None,
            is_damaged: false,
            opened: 0,
            written: None,
        };
        let config = json!({
            "description": "harken: the engine's state at one place in the log",
            "subjects": [format!("{}.*", slot.prefix)],
            "storage": "file",
        });
        slot.stream.ensure(config, nats.replicas).await?;
        if let Some(message) = slot.last_head().await? {
            slot.opened = message.sequence;
            match decode(&message) {
                Ok(held) => slot.held = Some(held),
                Err(error) if error.is::<Unreadable>() => slot.give_up(&error),
                Err(error) => return Err(error),
            }
        }
        Ok(slot)
    }

    pub(super) fn name(&self) -> &str {
        self.stream.name()
    }

    pub(super) fn head(&self) -> Option<Head> {
        self.held.as_ref().map(|(head, _)| *head)
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    pub(super) async fn has_changed(&self) -> Result<bool> {
        Ok(self.last_head().await?.map_or(0, |head| head.sequence) != self.opened)
    }

    pub(super) fn give_up(&mut self, cause: &anyhow::Error) {
        let stream = self.name();
        tracing::error!("the checkpoint in {stream} is damaged: {cause}; going without it");
        (self.held, self.is_damaged) = (None, true);
    }

    pub(super) async fn read(&self) -> Result<Vec<Vec<u8>>> {
        let (_, list) = self.held.as_ref().context("the slot is empty")?;
        let list = list.unpack(&self.fetch(list).await?)?;
        let mut packed = Vec::new();
        for blob in serde_json::from_slice::<Vec<Blob>>(&list)? {
            packed.push((self.fetch(&blob).await?, blob));
        }
        let unpack = move || packed.iter().map(|(it, blob)| blob.unpack(it)).collect();
        let parts: Result<_, Unreadable> = spawn_blocking(unpack).await?;
        Ok(parts?)
    }

    /// Replaces the checkpoint, and gives the new one's size as stored.
    pub(super) async fn write(
        &mut self,
        epoch: u64,
        position: u64,
        parts: Vec<Part>,
    ) -> Result<usize> {
        let previous = self.last_head().await?.map_or(0, |head| head.sequence);
        let reusable = self.reusable(previous).await?;
        let (mut blobs, mut written) = (Vec::new(), HashMap::new());
        for Part { revision, encode } in parts {
            let blob = match revision.and_then(|revision| reusable.get(&revision)) {
                Some(blob) => blob.clone(),
                None => self.put(encode).await?,
            };
            written.extend(revision.map(|revision| (revision, blob.clone())));
            blobs.push(blob);
        }
        let list = serde_json::to_vec(&blobs)?;
        let list = self.put(|| list).await?;
        let manifest = Manifest {
            epoch,
            position,
            list,
        };
        let (mut headers, payload) = encode(&manifest);
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, previous.to_string());
        let sequence = self
            .stream
            .publish(self.subject("head"), headers, payload)
            .await?;
        let stored = self.stream.get_known(sequence).await?;
        self.held = Some(decode(&stored.context("another broker replaced it")?)?);
        self.is_damaged = false;

        let all = || blobs.iter().chain([&manifest.list]);
        let oldest = all().flat_map(|blob| &blob.sequences).min();
        self.stream
            .purge_below(*oldest.unwrap_or(&sequence))
            .await?;
        let bytes = all().map(|blob| blob.stored).sum();
        self.written = Some((sequence, written));
        Ok(bytes)
    }

    pub(super) async fn clear(&mut self) -> Result<()> {
        let head = self.last_head().await?;
        // One that another broker has written since is not ours to judge.
        if let Some(head) = head.filter(|it| self.head().is_some_and(|ours| ours.stamp == it.stamp))
        {
            self.stream.purge_below(head.sequence + 1).await?;
        }
        (self.held, self.written) = (None, None);
        Ok(())
    }

    /// The parts that need not be sent again. An old part keeps all that came after it from being
    /// purged, so once that outweighs them, none is used.
    async fn reusable(&mut self, head: u64) -> Result<HashMap<Revision, Blob>> {
        let Some((_, blobs)) = self.written.take().filter(|(ours, _)| *ours == head) else {
            return Ok(HashMap::new());
        };
        let live: usize = blobs.values().map(|blob| blob.stored).sum();
        let is_lean = self.stream.info().await?.state.bytes < 2 * live as u64;
        Ok(if is_lean { blobs } else { HashMap::new() })
    }

    async fn put(&self, encode: impl FnOnce() -> Vec<u8> + Send + 'static) -> Result<Blob> {
        let (mut blob, packed) = spawn_blocking(|| Blob::pack(&encode())).await??;
        for piece in packed.chunks(MESSAGE_BYTES.min(self.nats.max_payload() / 2)) {
            let (subject, piece) = (self.subject("part"), packed.slice_ref(piece));
            blob.sequences.push(
                self.stream
                    .publish(subject, HeaderMap::new(), piece)
                    .await?,
            );
        }
        Ok(blob)
    }

    async fn fetch(&self, blob: &Blob) -> Result<Vec<u8>> {
        let mut packed = Vec::with_capacity(blob.stored);
        for sequence in &blob.sequences {
            let missing = || Unreadable(format!("its message {sequence} is gone"));
            let message = self
                .stream
                .get_known(*sequence)
                .await?
                .ok_or_else(missing)?;
            packed.extend_from_slice(&message.payload);
        }
        Ok(packed)
    }

    async fn last_head(&self) -> Result<Option<Stored>> {
        self.stream.last_on(&self.subject("head")).await
    }

    fn subject(&self, kind: &str) -> String {
        format!("{}.{kind}", self.prefix)
    }
}

fn encode(manifest: &Manifest) -> (HeaderMap, Bytes) {
    let payload = serde_json::to_vec(manifest).expect("a manifest is plain data");
    let mut headers = HeaderMap::new();
    headers.insert(header::FORMAT, FORMAT);
    headers.insert(CHECKSUM, blob::hash(&payload));
    (headers, payload.into())
}

fn decode(message: &Stored) -> Result<(Head, Blob)> {
    if message.header(CHECKSUM) != Some(&blob::hash(&message.payload)) {
        return Err(Unreadable("its head does not match its checksum".into()).into());
    }
    let format = message.header(header::FORMAT).unwrap_or_default();
    ensure!(
        format == FORMAT,
        "a checkpoint has format {format:?}, and this harken reads {FORMAT:?}; run a newer one"
    );
    let manifest: Manifest = serde_json::from_slice(&message.payload)?;
    let head = Head {
        epoch: manifest.epoch,
        position: manifest.position,
        stamp: message.stamp,
    };
    Ok((head, manifest.list))
}
