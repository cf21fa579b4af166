//! Stores what the engine exports.
//!
//! Invariant: each message waits for the one before, and names its sequence number. Two leaders cut
//! their parcels differently, so the one that loses a place must not take the next.
//!
//! Cost: one round trip a parcel, which takes all that has gathered during the last.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use tokio::sync::{mpsc, watch};

use super::{Label, Place, Relay};
use crate::serve::jetstream::{RETRY, expect_last};
use crate::serve::metrics::Metrics;
use crate::serve::{Connections, Tasks};

const QUEUED: usize = 16;
const PIECE_BYTES: usize = 512 << 10;

/// The engine's exports up to a place. There may be none.
type Exports = (Place, Vec<u8>);

/// The driver's end.
pub(in crate::serve) struct Exporter {
    queue: mpsc::Sender<Exports>,
    queued: Place,
    stored: watch::Receiver<Place>,
}

/// For all that was exported when it was made.
#[derive(Clone)]
pub(in crate::serve) struct Receipt(watch::Receiver<Place>, Place);

impl Receipt {
    pub(in crate::serve) async fn signed(mut self) -> Result<()> {
        let reached = self.0.wait_for(|stored| *stored >= self.1).await;
        reached.map(drop).context("the relay has stopped")
    }
}

impl Exporter {
    pub(in crate::serve) fn start(
        relay: Relay,
        nats: &Connections,
        metrics: Arc<Metrics>,
        tasks: &mut Tasks,
    ) -> Self {
        let ((queue, queued), (progress, stored)) =
            (mpsc::channel(QUEUED), watch::channel(Place::default()));
        let writer = Writer {
            relay,
            piece_bytes: PIECE_BYTES.min(nats.writing.max_payload() / 2),
            end: None,
        };
        tasks.spawn(writer.run(queued, progress, metrics));
        Self {
            queue,
            queued: Place::default(),
            stored,
        }
    }

    /// Blocks while the queue is full.
    pub(in crate::serve) fn send(&mut self, through: Place, exports: Vec<u8>) {
        self.queued = through;
        // The task is gone only when the term is over, and the next sends these.
        let _ = self.queue.blocking_send((through, exports));
    }

    pub(in crate::serve) fn receipt(&self) -> Receipt {
        Receipt(self.stored.clone(), self.queued)
    }
}

struct Writer {
    relay: Relay,
    piece_bytes: usize,
    /// The stream's last sequence number and how far it reaches, unless a failure left that open.
    end: Option<(u64, Place)>,
}

impl Writer {
    async fn run(
        mut self,
        mut queue: mpsc::Receiver<Exports>,
        stored: watch::Sender<Place>,
        metrics: Arc<Metrics>,
    ) -> Result<()> {
        let mut gathered = Vec::new();
        while queue.recv_many(&mut gathered, QUEUED).await > 0 {
            let (through, _) = gathered[gathered.len() - 1];
            let exports = gathered.drain(..).map(|(_, exports)| exports);
            let parcel = Vec::from_iter(exports.filter(|it| !it.is_empty()));
            let parcel = Bytes::from(postcard::to_stdvec(&parcel)?);
            loop {
                let outcome = self.store(through, &parcel).await;
                let outcome = outcome.context("cannot relay results to other shards");
                metrics.report("relay", &outcome);
                match outcome {
                    Ok(()) => break,
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
            stored.send_replace(through);
        }
        Ok(())
    }

    async fn store(&mut self, through: Place, parcel: &Bytes) -> Result<()> {
        let Relay { stream, subject } = &self.relay;
        let (mut sequence, reached) = match self.end.take() {
            Some(end) => end,
            None => match stream.last_on(subject).await? {
                Some(last) => (last.sequence, Label::of(&last)?.unwrap_or_default().through),
                None => Default::default(),
            },
        };
        if reached < through {
            let pieces = parcel.len().div_ceil(self.piece_bytes) as u64;
            for (piece, bytes) in (1..).zip(parcel.chunks(self.piece_bytes)) {
                let through = if piece == pieces { through } else { reached };
                let label = Label {
                    through,
                    piece,
                    pieces,
                };
                let mut headers = label.headers();
                expect_last(&mut headers, sequence);
                let bytes = parcel.slice_ref(bytes);
                sequence = stream.publish(subject.clone(), headers, bytes).await?;
            }
        }
        self.end = Some((sequence, reached.max(through)));
        Ok(())
    }
}
