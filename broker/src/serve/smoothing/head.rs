//! Reads the head of the log for the provisional lane.
//!
//! Invariant: the lane is told of every message: it gets it, or a gap that covers it. Time passes
//! for it only as far as the log, and any stream that is followed, is known to hold nothing more.
//! It is told of each change of the policy that the engine has yet to apply, before what follows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future};
use harken_lang::Time;
use tokio::sync::{mpsc, watch};

use super::clock::LogClock;
use super::worker::{Arrival, Job};
use super::{Pulse, Shared, sentry};
use crate::serve::driver::Roster;
use crate::serve::jetstream::{Reader, Stored, Stream};
use crate::serve::log::{self, Record};

/// The share of the bound that a message may have used up when it is read.
const LATEST: f64 = 0.5;
/// How long NATS may take to show a message that it has stamped.
const STORING: harken_lang::Duration = harken_lang::Duration::from_nanos(20_000_000);

pub(super) struct Head<'a> {
    shared: &'a Shared,
    jobs: mpsc::Sender<Job>,
    roster: Arc<Roster>,
    clock: LogClock,
    /// The last message that was read or skipped.
    position: u64,
    /// The running maximum of the stamps.
    arrival: Time,
    /// By the id of a followed source: the last of its stream's messages that the log has shown.
    copied: BTreeMap<u64, u64>,
}

impl<'a> Head<'a> {
    /// Reads on for as long as NATS and the lane do.
    pub(super) async fn run(
        shared: &'a Shared,
        mut rosters: watch::Receiver<Arc<Roster>>,
        jobs: mpsc::Sender<Job>,
    ) -> Result<()> {
        let mut pulses = shared.pulse.subscribe();
        let roster = Arc::clone(&rosters.borrow_and_update());
        let newest = newest(shared).await?;
        let clock = LogClock::new(newest.stamp);
        // What the engine has yet to read may be late by the time that it does.
        let behind = shared.log.stream.get(shared.driver.position()).await?;
        let start = behind.filter(|it| clock.age(it.stamp) < roster.bound.mul_f64(LATEST / 2.0));
        let start = start.unwrap_or(newest);
        let mut head = Self {
            shared,
            jobs,
            roster,
            clock,
            position: start.sequence,
            arrival: start.stamp,
            copied: BTreeMap::new(),
        };
        head.send(Job::Roster(Arc::clone(&head.roster))).await?;
        head.check_policy(0, head.position).await?;
        let mut chunks = head.chunks();
        loop {
            tokio::select! {
                Some(chunk) = chunks.next() => {
                    if head.is_stale(&chunk) {
                        head.jump().await?;
                        chunks = head.chunks();
                    } else {
                        head.take(chunk).await?;
                    }
                }
                Ok(()) = rosters.changed() => {
                    head.roster = Arc::clone(&rosters.borrow_and_update());
                    head.send(Job::Roster(Arc::clone(&head.roster))).await?;
                }
                Ok(()) = pulses.changed() => {
                    let pulse = pulses.borrow_and_update().clone();
                    head.pass_time(pulse).await?;
                }
            }
        }
    }

    /// As a stream, because a read that is given up costs its consumer.
    fn chunks(&self) -> BoxStream<'static, Vec<Stored>> {
        let stream = self.shared.log.stream.clone();
        let reader = Reader::new(stream, &self.shared.reading, None, self.position + 1);
        let next = |mut reader: Reader| async { Some((reader.next_chunk().await, reader)) };
        stream::unfold(reader, next).boxed()
    }

    async fn send(&self, job: Job) -> Result<()> {
        let sent = self.jobs.send(job).await;
        sent.ok().context("it panicked, which is a bug in harken")
    }

    fn is_stale(&mut self, chunk: &[Stored]) -> bool {
        chunk.last().is_some_and(|last| {
            self.clock.note(last.stamp);
            self.clock.age(last.stamp) > self.roster.bound.mul_f64(LATEST)
        })
    }

    async fn jump(&mut self) -> Result<()> {
        let newest = newest(self.shared).await?;
        // If the log's clock has been set back, all would seem stale from here on.
        if newest.sequence > self.position {
            self.clock = LogClock::new(newest.stamp);
        }
        self.skip(newest.sequence, newest.stamp).await
    }

    /// For messages that are not read. The engine tells of the changes that it has applied.
    async fn check_policy(&self, after: u64, through: u64) -> Result<()> {
        let after = after.max(self.shared.driver.finished());
        match sentry::last_policy_change(self.shared, after, through).await? {
            Some(position) => self.send(Job::PolicyChange(position)).await,
            None => Ok(()),
        }
    }

    async fn skip(&mut self, through: u64, stamp: Time) -> Result<()> {
        self.check_policy(self.position, through).await?;
        let messages = through.saturating_sub(self.position);
        (self.position, self.arrival) = (through, self.arrival.max(stamp));
        let until = self.arrival;
        self.send(Job::Gap { messages, until }).await
    }

    async fn take(&mut self, chunk: Vec<Stored>) -> Result<()> {
        let mut arrivals = Vec::with_capacity(chunk.len());
        for message in chunk {
            // The log has been purged, or has lost messages.
            if message.sequence != self.position + 1 {
                self.hand_over(std::mem::take(&mut arrivals)).await?;
                self.skip(message.sequence - 1, message.stamp).await?;
            }
            self.position = message.sequence;
            self.arrival = self.arrival.max(message.stamp);
            if message.subject.as_str() != log::SUBJECT {
                arrivals.push(Arrival {
                    position: self.position,
                    logged: self.arrival,
                    arrived: self.arrival,
                    message: message.into(),
                });
            } else {
                self.take_record(&message, &mut arrivals).await?;
            }
        }
        self.hand_over(arrivals).await
    }

    async fn take_record(&mut self, message: &Stored, arrivals: &mut Vec<Arrival>) -> Result<()> {
        match self.shared.log.record_in(message).await? {
            Some((record, ..)) if record.is_policy() => {
                self.send(Job::PolicyChange(self.position)).await?;
            }
            _ if self.roster.followed().next().is_none() => {}
            Some((Record::Follow { source, after, .. }, ..)) => {
                self.copied.insert(source, after);
            }
            Some((Record::Copied { source, messages }, mut body, _)) => {
                let through = self.copied.entry(source).or_default();
                for copy in messages {
                    let payload = body.split_to(copy.bytes);
                    if copy.sequence > *through {
                        *through = copy.sequence;
                        arrivals.push(Arrival {
                            position: self.position,
                            logged: self.arrival,
                            arrived: Time::from_nanos(copy.stamp).min(self.arrival),
                            message: copy.published(payload),
                        });
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn hand_over(&self, arrivals: Vec<Arrival>) -> Result<()> {
        self.send(Job::Messages(arrivals, self.clock)).await?;
        self.send(Job::Tick {
            position: self.position,
            now: self.arrival,
            drained: Vec::new(),
        })
        .await
    }

    async fn pass_time(&mut self, pulse: Pulse) -> Result<()> {
        if pulse.head > self.position {
            return Ok(());
        }
        let now = self.clock.at(pulse.asked) - STORING;
        let probes = self.roster.followed().map(|(source, following)| {
            let through = self.copied.get(&source.id).unwrap_or(&following.through);
            let stream = Stream::new(&self.shared.control, &following.stream);
            let patience = self.roster.bound.mul_f64(LATEST / 4.0);
            async move {
                let probe = stream.ends_at(*through, source.subject.as_str());
                let is_drained = tokio::time::timeout(patience, probe).await;
                matches!(is_drained, Ok(Ok(true))).then(|| source.subject.clone())
            }
        });
        let drained = future::join_all(probes).await;
        self.send(Job::Tick {
            position: self.position,
            now,
            drained: drained.into_iter().flatten().collect(),
        })
        .await
    }
}

async fn newest(shared: &Shared) -> Result<Stored> {
    let log = &shared.log;
    let newest = log.stream.get(log.head().await?).await?;
    newest.context("the log is empty")
}
