//! Gets the broker out of a full store.
//!
//! Purging the log takes a checkpoint, and a full store has no room for one. So some room is held
//! by a stream of filler. When NATS refuses a write, the log is closed to publishers and that room
//! is given up; once purging has made more, it is taken back and the log opens.
//!
//! Invariant: whether the log is closed is kept in NATS, so the next broker goes on from there.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_nats::HeaderMap;
use bytes::Bytes;
use serde_json::json;

use super::Connections;
use super::jetstream::{self, Stream, is_full};
use super::log::Log;
use super::metrics::Metrics;

const SUBJECT: &str = "harken.reserve";
/// As which a closed log is reported.
const PART: &str = "input";
const EVERY: Duration = Duration::from_millis(250);
const REOPEN_EVERY: Duration = Duration::from_secs(1);
const FILLER_BYTES: usize = 64 << 10;
/// For the results that come between two checkpoints.
const LEAST: u64 = 2 << 20;
const MOST: u64 = 64 << 20;

pub(super) struct Reserve {
    stream: Stream,
    log: Log,
    metrics: Arc<Metrics>,
    filler: Bytes,
    /// Less than is wanted, in a store that has too little room even with the log purged.
    affordable: u64,
    /// The log's end when room was last looked for.
    probed: u64,
}

impl Reserve {
    pub(super) async fn open(nats: &Connections, log: Log, metrics: Arc<Metrics>) -> Result<Self> {
        let stream = Stream::new(&nats.writing, "HARKEN_RESERVE");
        let config = json!({
            "description": "harken: filler, given up when the store is full",
            "subjects": [SUBJECT],
            "storage": "file",
        });
        stream.ensure(config, nats.replicas).await?;
        Ok(Self {
            stream,
            log,
            metrics,
            filler: vec![0; FILLER_BYTES.min(nats.writing.max_payload())].into(),
            affordable: u64::MAX,
            probed: 0,
        })
    }

    pub(super) async fn run(mut self) -> Result<()> {
        loop {
            tokio::time::sleep(EVERY).await;
            // Any other failure is that of all NATS, and reported by those who need it.
            if let Ok(is_open) = self.tend().await {
                let closed =
                    || jetstream::full().context("the log takes no input until there is room");
                self.metrics
                    .report(PART, &is_open.then_some(()).ok_or_else(closed));
            }
        }
    }

    /// Says whether the log is open.
    async fn tend(&mut self) -> Result<bool> {
        let info = self.log.stream.info().await?;
        let (log, checkpoints) = (info.state, 3 * self.metrics.last_checkpoint_bytes());
        let wanted = (log.bytes / 8).clamp(LEAST, MOST) + checkpoints;
        if Log::is_closed(&info) {
            tokio::time::sleep(REOPEN_EVERY).await;
            return self.reopen(wanted, log.messages <= 1).await;
        }
        let wanted = wanted.min(self.affordable);
        let has_grown = std::mem::replace(&mut self.probed, log.last_seq) != log.last_seq;
        let has_room = !has_grown || self.has_room().await?;
        if has_room && self.fill(wanted).await? >= wanted && !self.metrics.is_full() {
            return Ok(true);
        }
        self.log.set_closed(true).await?;
        self.shrink(0).await?;
        Ok(false)
    }

    /// Opens the log if there is room to spare, or if purging can make no more.
    async fn reopen(&mut self, wanted: u64, is_purged: bool) -> Result<bool> {
        let room = self.fill(3 * wanted).await?;
        self.affordable = match room >= 3 * wanted {
            true => u64::MAX,
            false if is_purged && room >= 3 * FILLER_BYTES as u64 => room / 3,
            false => return self.shrink(0).await.map(|()| false),
        };
        self.shrink(wanted.min(self.affordable)).await?;
        self.log.set_closed(false).await?;
        Ok(true)
    }

    /// Finds a full store even while the broker has nothing to write.
    async fn has_room(&self) -> Result<bool> {
        self.put(Bytes::new()).await
    }

    /// Holds this many bytes if it can, and not many more. Gives how many it holds.
    async fn fill(&self, bytes: u64) -> Result<u64> {
        let mut held = self.stream.info().await?.state.bytes;
        if held > 2 * bytes + MOST {
            self.shrink(0).await?;
            held = 0;
        }
        while held < bytes && self.put(self.filler.clone()).await? {
            held += self.filler.len() as u64;
        }
        Ok(held)
    }

    /// Keeps the newest `bytes`, which are filler.
    async fn shrink(&self, bytes: u64) -> Result<()> {
        let kept = bytes / self.filler.len() as u64;
        let end = self.stream.info().await?.state.last_seq + 1;
        self.stream.purge_below(end.saturating_sub(kept)).await
    }

    /// Says whether there was room.
    async fn put(&self, payload: Bytes) -> Result<bool> {
        match self
            .stream
            .publish(SUBJECT.into(), HeaderMap::new(), payload)
            .await
        {
            Err(error) if is_full(&error) => Ok(false),
            stored => stored.map(|_| true),
        }
    }
}
