//! The queues from the driver to the tasks that publish.
//!
//! Invariant: what an earlier run has sent is skipped, and all else is queued in order.

use anyhow::{Context, Result};
use harken_lang::Time;
use harken_sdk::{Delivery, ResultId};
use tokio::sync::{mpsc, watch};

use super::message::Message;
use crate::serve::audit::Trail;

const CHUNK_MESSAGES: usize = 256;
const CHUNK_BYTES: usize = 1 << 20;
const QUEUED_CHUNKS: usize = 8;

/// What an earlier run has sent already.
pub(super) enum Sent {
    Through(ResultId),
    /// Through this place, as far as the log is still the one that it was at that time.
    InEarlierEpoch(ResultId, Time),
    /// All that the log releases before this broker's start.
    AllReplayed,
}

/// The queue to one publishing task.
pub(super) struct Lane {
    sent: Sent,
    queue: mpsc::Sender<Vec<Message>>,
    chunk: Vec<Message>,
    bytes: usize,
    queued: ResultId,
    /// The last id that is stored, unless the lane's messages are not.
    stored: Option<watch::Receiver<ResultId>>,
}

impl Lane {
    pub(super) fn new(
        sent: Sent,
        stored: Option<watch::Receiver<ResultId>>,
    ) -> (Self, mpsc::Receiver<Vec<Message>>) {
        let (queue, receiver) = mpsc::channel(QUEUED_CHUNKS);
        let lane = Self {
            sent,
            queue,
            chunk: Vec::new(),
            bytes: 0,
            queued: ResultId::default(),
            stored,
        };
        (lane, receiver)
    }

    /// Queues the message with this id, unless it was sent before; then it is not even made.
    pub(super) fn offer(&mut self, id: ResultId, arrival: Time, make: impl FnOnce() -> Message) {
        let is_new = match self.sent {
            Sent::Through(last) => id > last,
            Sent::InEarlierEpoch(last, stamp) => {
                arrival > stamp || (id.sequence, id.ordinal) > (last.sequence, last.ordinal)
            }
            Sent::AllReplayed => false,
        };
        if is_new {
            let message = make();
            self.queued = message.last_id();
            self.bytes += message.payload.len();
            self.chunk.push(message);
            if self.chunk.len() >= CHUNK_MESSAGES || self.bytes >= CHUNK_BYTES {
                self.flush();
            }
        }
    }

    /// Blocks while the queue is full, which is what slows the engine to NATS's pace.
    fn flush(&mut self) {
        if !self.chunk.is_empty() {
            self.bytes = 0;
            // The task is gone only when the term is over, and the next sends these.
            let _ = self.queue.blocking_send(std::mem::take(&mut self.chunk));
        }
    }
}

pub(super) struct Lanes {
    pub(super) durable: Lane,
    pub(super) fast: Lane,
    pub(super) rejects: Lane,
    /// Only the first shard has one.
    pub(super) audit: Option<(Lane, Trail)>,
}

impl Lanes {
    pub(super) fn of(&mut self, delivery: Delivery) -> &mut Lane {
        if delivery == Delivery::Fast {
            &mut self.fast
        } else {
            &mut self.durable
        }
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Lane> {
        let always = [&mut self.durable, &mut self.fast, &mut self.rejects];
        (always.into_iter()).chain(self.audit.as_mut().map(|(lane, _)| lane))
    }

    pub(super) fn flush(&mut self) {
        self.all().for_each(Lane::flush);
    }

    pub(super) fn end_replay(&mut self) {
        for lane in self.all() {
            if let Sent::AllReplayed = lane.sent {
                lane.sent = Sent::Through(ResultId::default());
            }
        }
    }

    pub(super) fn receipt(&mut self) -> Receipt {
        self.flush();
        let awaited = |lane: &mut Lane| Some((lane.stored.clone()?, lane.queued));
        Receipt(self.all().filter_map(awaited).collect())
    }
}

/// For all that was queued when it was made.
#[derive(Clone, Default)]
pub(in crate::serve) struct Receipt(Vec<(watch::Receiver<ResultId>, ResultId)>);

impl Receipt {
    /// Waits until NATS has acknowledged all of that.
    pub(in crate::serve) async fn signed(self) -> Result<()> {
        for (mut stored, queued) in self.0 {
            let reached = stored.wait_for(|stored| *stored >= queued).await;
            reached.context("delivery has stopped")?;
        }
        Ok(())
    }
}
