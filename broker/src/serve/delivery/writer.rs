//! Publishes queued messages: into a stream exactly once and in order, or straight onto a topic.
//!
//! Invariant: a stream holds a prefix of what was queued. Each message names the one before it in
//! `Nats-Expected-Last-Msg-Id`, so after a loss NATS refuses the whole tail; the writer then reads
//! where the stream ends and goes on from there. (Expected sequence numbers would let the tail in.)
//!
//! A replica that restarts forgets the last id, and would refuse what the others store. So in a
//! replicated stream each message names its sequence number instead. A rival broker does no harm
//! there, as it puts the same message at each number; a stranger's message would displace one.
//!
//! Cost: one acknowledgement for each chunk, since that of its last message vouches for the rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_nats::header::{NATS_EXPECTED_LAST_MESSAGE_ID, NATS_MESSAGE_ID};
use futures_util::StreamExt;
use harken_lang::Time;
use harken_sdk::ResultId;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::REJECTED;
use super::message::{self, Kind, Message};
use crate::clock::wall_clock;
use crate::serve::jetstream::{Denial, Link, RETRY, Stream, expect_last};
use crate::serve::log::{Log, Record};
use crate::serve::metrics::Metrics;

/// NATS 2.11 drops what a stream has queued beyond 10,000 messages or 128 MiB.
const WINDOW_MESSAGES: usize = 4096;
const WINDOW_BYTES: usize = 16 << 20;
const ACK_TIMEOUT: Duration = Duration::from_secs(3);
/// How many messages of other publishers are looked past for the last id.
const MOST_STRAYS: usize = 10_000;

pub(super) struct Writer {
    stream: Stream,
    nats: async_nats::Client,
    metrics: Arc<Metrics>,
    /// Taken from the queue and not known to be stored, oldest first.
    window: VecDeque<Message>,
    window_bytes: usize,
    failing: bool,
    /// The last id that is known to be stored.
    stored: watch::Sender<ResultId>,
}

/// Where a stream ends.
pub(super) struct End {
    sequence: u64,
    is_replicated: bool,
    /// `None` if it has had messages and holds none of ours.
    pub(super) id: Option<ResultId>,
    /// When that was stored.
    pub(super) stamp: Time,
}

/// One unbroken run of messages.
struct Chain {
    /// Begins each message id, and is the writer's alone.
    name: String,
    inbox: String,
    after: u64,
    is_replicated: bool,
    sent: usize,
    acknowledged: usize,
}

impl Chain {
    /// How many more messages this shows to be stored.
    fn acknowledge(&mut self, ack: &async_nats::Message) -> Result<usize> {
        Denial::check(ack)?;
        let (_, number) = ack.subject.rsplit_once('.').unwrap_or_default();
        let through = number.parse::<usize>()?.clamp(self.acknowledged, self.sent);
        Ok(through - std::mem::replace(&mut self.acknowledged, through))
    }
}

impl Writer {
    pub(super) fn new(stream: Stream, nats: &async_nats::Client, metrics: Arc<Metrics>) -> Self {
        Self {
            stream,
            nats: nats.clone(),
            metrics,
            window: VecDeque::new(),
            window_bytes: 0,
            failing: false,
            stored: watch::Sender::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        self.stream.name()
    }

    pub(super) fn progress(&self) -> watch::Receiver<ResultId> {
        self.stored.subscribe()
    }

    pub(super) async fn end(&self) -> Result<End> {
        let info = self.stream.info().await?;
        let (state, is_replicated) = (info.state, info.replicas() > 1);
        let sequence = state.last_seq;
        for place in (state.first_seq.max(1)..=sequence).rev().take(MOST_STRAYS) {
            if let Some(stored) = self.stream.get(place).await?
                && let Some(id) = message::last_id(&stored)?
            {
                return Ok(End {
                    sequence,
                    is_replicated,
                    id: Some(id),
                    stamp: stored.stamp,
                });
            }
        }
        Ok(End {
            sequence,
            is_replicated,
            id: (state.first_seq <= 1).then(ResultId::default),
            stamp: Time::MIN,
        })
    }

    /// Ends when the queue is closed and all of it is stored.
    pub(super) async fn run(mut self, mut queue: mpsc::Receiver<Vec<Message>>) -> Result<()> {
        loop {
            // An idle writer has no chain, so it has nothing to mend and nothing to wait for.
            if self.window.is_empty() {
                let Some(chunk) = queue.recv().await else {
                    return Ok(());
                };
                self.admit(chunk, ResultId::default());
            }
            let Err(error) = self.write_chain(&mut queue).await else {
                return Ok(());
            };
            if self.window.is_empty() {
                continue;
            }
            self.metrics.resends.increment(1);
            let error = error.context(format!("cannot store in {}", self.name()));
            self.metrics.report(self.stream.name(), &Err(error));
            if std::mem::replace(&mut self.failing, true) {
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    async fn write_chain(&mut self, queue: &mut mpsc::Receiver<Vec<Message>>) -> Result<()> {
        let mut lost = std::pin::pin!(Link::new(&self.nats).lost());
        let end = self.end().await?;
        let stored = end.id.unwrap_or_default();
        self.stored.send_modify(|known| *known = stored.max(*known));
        self.settle(
            self.window
                .iter()
                .take_while(|message| message.last_id() <= stored)
                .count(),
        );

        let inbox = self.nats.new_inbox();
        let mut acks = self.nats.subscribe(format!("{inbox}.*")).await?;
        let mut chain = Chain {
            name: nuid::next().to_string(),
            inbox,
            after: end.sequence,
            is_replicated: end.is_replicated,
            sent: 0,
            acknowledged: 0,
        };
        let mut deadline = Instant::now() + ACK_TIMEOUT;
        let mut open = true;
        while open || !self.window.is_empty() {
            self.send(&mut chain).await?;
            let has_room = self.window.len() < WINDOW_MESSAGES && self.window_bytes < WINDOW_BYTES;
            let was_idle = self.window.is_empty();
            tokio::select! {
                biased;
                ack = acks.next() => {
                    self.settle(chain.acknowledge(&ack.context("the connection is closed")?)?);
                    deadline = Instant::now() + ACK_TIMEOUT;
                }
                error = &mut lost => return Err(error),
                chunk = queue.recv(), if open && has_room => match chunk {
                    Some(chunk) => self.admit(chunk, stored),
                    None => open = false,
                },
                () = tokio::time::sleep_until(deadline), if !was_idle => {
                    bail!("no acknowledgement came");
                }
            }
            if was_idle {
                deadline = Instant::now() + ACK_TIMEOUT;
            }
        }
        Ok(())
    }

    /// Sends the part of the window that this chain has not.
    async fn send(&self, chain: &mut Chain) -> Result<()> {
        let last = chain.acknowledged + self.window.len();
        for message in self.window.range(chain.sent - chain.acknowledged..) {
            let mut headers = message.headers();
            match chain.sent {
                sent if sent == 0 || chain.is_replicated => {
                    expect_last(&mut headers, chain.after + sent as u64);
                }
                previous => headers.insert(
                    NATS_EXPECTED_LAST_MESSAGE_ID,
                    format!("{}-{previous}", chain.name),
                ),
            }
            chain.sent += 1;
            if !chain.is_replicated {
                headers.insert(NATS_MESSAGE_ID, format!("{}-{}", chain.name, chain.sent));
            }
            let (subject, payload) = (message.subject.clone(), message.payload.clone());
            // The first is asked about too, as only its refusal tells the true cause.
            if chain.sent == 1 || chain.sent == last {
                let reply = format!("{}.{}", chain.inbox, chain.sent);
                self.nats
                    .publish_with_reply_and_headers(subject, reply, headers, payload)
                    .await?;
            } else {
                self.nats
                    .publish_with_headers(subject, headers, payload)
                    .await?;
            }
        }
        Ok(())
    }

    /// Messages up to `stored` are there already, put by another broker on the same log.
    fn admit(&mut self, chunk: Vec<Message>, stored: ResultId) {
        for message in chunk
            .into_iter()
            .filter(|message| message.last_id() > stored)
        {
            self.window_bytes += message.payload.len();
            self.window.push_back(message);
        }
    }

    /// Forgets the oldest `count` messages, which are stored.
    fn settle(&mut self, count: usize) {
        let Some(last) = count.checked_sub(1).map(|last| self.window[last].last_id()) else {
            return;
        };
        self.stored.send_modify(|known| *known = last.max(*known));
        if std::mem::take(&mut self.failing) {
            self.metrics.report(self.stream.name(), &Ok(()));
        }
        let now = wall_clock();
        for message in self.window.drain(..count) {
            self.window_bytes -= message.payload.len();
            record(&self.metrics, &message, now);
        }
    }
}

/// Publishes each message once, and asks for nothing back.
pub(super) async fn publish_fast(
    nats: async_nats::Client,
    mut queue: mpsc::Receiver<Vec<Message>>,
    metrics: Arc<Metrics>,
) -> Result<()> {
    while let Some(chunk) = queue.recv().await {
        let now = wall_clock();
        for mut message in chunk {
            let (subject, headers) = (message.subject.clone(), message.headers());
            let payload = std::mem::take(&mut message.payload);
            match nats.publish_with_headers(subject, headers, payload).await {
                Ok(()) => record(&metrics, &message, now),
                Err(error) => tracing::warn!(
                    "result {} on {} is lost: {error}",
                    message.id,
                    message.subject
                ),
            }
        }
    }
    Ok(nats.flush().await?)
}

/// Sends a further shard's rejects to the first, through the log, each at most once.
pub(super) async fn forward_rejects(
    log: Log,
    mut queue: mpsc::Receiver<Vec<Message>>,
) -> Result<()> {
    while let Some(chunk) = queue.recv().await {
        for message in chunk {
            let Kind::Reject { reason } = message.kind else {
                continue;
            };
            let subject = message.subject[REJECTED.len()..].to_owned();
            let record = Record::Rejected { subject, reason };
            if let Err(error) = log.append(&record, &[message.payload]).await {
                tracing::warn!("a reject on {} is lost: {error:#}", message.subject);
            }
        }
    }
    Ok(())
}

fn record(metrics: &Metrics, message: &Message, now: Time) {
    let (counter, count) = match message.kind {
        Kind::Reject { .. } => return metrics.rejected.increment(1),
        Kind::Audit => return metrics.audited.increment(1),
        Kind::Oversize { .. } => (&metrics.oversize, 1),
        Kind::Result { .. } | Kind::Batch { .. } => (&metrics.results, message.lines()),
    };
    let nanos = now.nanos().saturating_sub(message.released.nanos()).max(0);
    metrics.latency.record(nanos as f64 / 1e9);
    // Last, so that a scrape which sees a result counted sees its latency too.
    counter.increment(count);
}
