//! Drives the engine: applies the log's entries in order, on a thread of its own.
//!
//! Invariant: what happens here follows from the entries alone. No clock is read, and the only
//! waiting is for room in delivery's queues. Other tasks look at the state through [`Handle`].

mod catalog;
mod clocks;
mod sources;
mod subscriptions;
mod tables;
mod timing;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use bytes::Bytes;
use harken_lang::{Pattern, Time, Topic};
use harken_matcher::{Input, Notice};
use harken_sdk::{Refusal, ResultId, SubscriptionInfo};
use tokio::sync::{mpsc, oneshot};

pub(super) use self::catalog::{Catalog, bad_request, json, parse};
pub(super) use self::sources::{Wanted, source_subject};
pub(super) use self::subscriptions::{clip, precheck};
use super::Tasks;
use super::delivery::Outbox;
use super::log::{self, Change, Content, Copied, Entry, Published, Record};
use super::metrics::Metrics;
use harken_annotate::split_message;

const QUEUED_JOBS: usize = 16;
/// Queries nest 64 deep, and an unoptimised parser's frames are large.
pub(super) const STACK_BYTES: usize = 16 << 20;

/// What came of a record.
pub(super) type Outcome = Result<Answer, Refusal>;

#[derive(Default)]
pub(super) struct Answer {
    /// The API's reply.
    pub(super) reply: Bytes,
    /// The sources that the record made.
    pub(super) declared: Vec<Pattern>,
    /// The revision of the sources after it.
    pub(super) revision: u64,
}

enum Job {
    Apply(Vec<Entry>),
    Inspect(Box<dyn FnOnce(&mut Catalog) + Send>),
    Stop,
}

/// The way to the driver's thread.
#[derive(Clone)]
pub(super) struct Handle {
    jobs: mpsc::Sender<Job>,
    position: Arc<AtomicU64>,
}

impl Handle {
    /// Queues entries, and waits while the queue is full.
    pub(super) async fn apply(&self, entries: Vec<Entry>) -> Result<(), Refusal> {
        if entries.is_empty() {
            Ok(())
        } else {
            self.send(Job::Apply(entries)).await
        }
    }

    /// Runs `look` between two entries, after all that are queued. Matching waits for it.
    pub(super) async fn inspect<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.visit(|catalog| look(catalog)).await
    }

    /// A subscription, with what it holds.
    pub(super) async fn show(&self, topic: Topic) -> Result<SubscriptionInfo, Refusal> {
        self.visit(move |catalog| catalog.show(&topic)).await?
    }

    /// Private, because nothing but the log may change what the engine will give.
    async fn visit<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut Catalog) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, seen) = oneshot::channel();
        self.send(Job::Inspect(Box::new(|catalog| {
            drop(sender.send(look(catalog)))
        })))
        .await?;
        seen.await.map_err(|_| stopped())
    }

    /// The sequence number of the last entry applied.
    pub(super) fn position(&self) -> u64 {
        self.position.load(Ordering::Relaxed)
    }

    /// Ends the thread once it has done what is queued.
    pub(super) async fn stop(&self) {
        let _ = self.send(Job::Stop).await;
    }

    async fn send(&self, job: Job) -> Result<(), Refusal> {
        self.jobs.send(job).await.map_err(|_| stopped())
    }
}

fn stopped() -> Refusal {
    log::unavailable("the engine has stopped")
}

pub(super) struct Driver {
    catalog: Catalog,
    outbox: Outbox,
    metrics: Arc<Metrics>,
    /// The running maximum of the log's stamps.
    arrival: Time,
}

impl Driver {
    pub(super) fn spawn(
        outbox: Outbox,
        metrics: Arc<Metrics>,
        tasks: &mut Tasks,
    ) -> Result<Handle> {
        let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
        let handle = Handle {
            jobs,
            position: Arc::default(),
        };
        let position = Arc::clone(&handle.position);
        let driver = Self {
            catalog: Catalog::new(),
            outbox,
            metrics,
            arrival: Time::MIN,
        };
        let (finished, end) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("engine".into())
            .stack_size(STACK_BYTES);
        thread.spawn(move || driver.run(queue, &position, finished))?;
        tasks.spawn(async { end.await.ok().context("the engine has panicked") });
        Ok(handle)
    }

    fn run(
        mut self,
        mut queue: mpsc::Receiver<Job>,
        position: &AtomicU64,
        finished: oneshot::Sender<()>,
    ) {
        loop {
            match queue.blocking_recv() {
                Some(Job::Apply(entries)) => {
                    for entry in entries {
                        position.store(entry.sequence, Ordering::Relaxed);
                        self.step(entry);
                    }
                    self.outbox.flush(self.catalog.next_tick());
                }
                Some(Job::Inspect(look)) => look(&mut self.catalog),
                Some(Job::Stop) | None => break,
            }
        }
        // Said before the catalog is freed, which takes seconds if it is large.
        drop(self.outbox);
        let _ = finished.send(());
    }

    fn step(
        &mut self,
        Entry {
            sequence,
            stamp,
            content,
        }: Entry,
    ) {
        self.arrival = self.arrival.max(stamp);
        self.outbox
            .begin(self.catalog.epoch, sequence, self.arrival);
        match content {
            Content::Published(message) => self.match_message(sequence, &message, self.arrival),
            Content::Record {
                record,
                body,
                waiter,
            } => {
                // What was due before a change must not see it.
                self.catalog
                    .engine
                    .tick(self.arrival, &mut |output| self.outbox.result(&output));
                self.take_notices();
                let outcome = self.apply_record(sequence, *record, body);
                if let Some(waiter) = waiter {
                    let _ = waiter.send(outcome);
                }
            }
            Content::Stray => {}
        }
        self.take_notices();
    }

    fn take_notices(&mut self) {
        for notice in self.catalog.engine.take_notices() {
            if let Notice::Unread {
                topic,
                data,
                reason,
                ..
            } = &notice
            {
                let reason = format_args!("a result that its readers could not take: {reason}");
                self.outbox.reject(&topic.to_string(), data, reason);
                continue;
            }
            if !self.outbox.is_replaying() {
                tracing::warn!("{notice}");
            }
            if let Notice::Paused { topic, reason, .. } = notice {
                self.catalog.paused.insert(topic, reason);
            }
        }
    }

    /// Gives the engine each event of a message, and rejects each document that it refuses. One that
    /// is late or skewed counts as rejected only, though what keeps no state has seen it.
    fn match_message(
        &mut self,
        sequence: u64,
        Published {
            subject,
            headers,
            payload,
        }: &Published,
        arrived: Time,
    ) {
        let (mut events, mut rejected) = (0, 0);
        for document in split_message(payload) {
            let input = Input::new(subject, document.json)
                .headers(headers)
                .arrived(arrived)
                .position(sequence);
            let Err(fault) = self
                .catalog
                .engine
                .push(input, &mut |output| self.outbox.result(&output))
            else {
                events += 1;
                continue;
            };
            rejected += 1;
            let reason = match fault.offset() {
                0 => format!("{}: {fault}", document.place),
                offset => format!("{}, byte {offset}: {fault}", document.place),
            };
            self.outbox.reject(subject, document.json, reason);
        }
        // A message can outlive its source, and is then timed by its arrival.
        if let Some(source) = self.catalog.sources.capturing(subject) {
            source.count(events, rejected);
        }
        let counter = if self.outbox.is_replaying() {
            &self.metrics.replayed
        } else {
            &self.metrics.events
        };
        counter.increment(events);
    }

    fn apply_record(&mut self, sequence: u64, record: Record, body: Bytes) -> Outcome {
        match record {
            Record::Start { stored, state_cap } => {
                self.catalog.engine = std::mem::take(&mut self.catalog.engine).state_cap(state_cap);
                self.start(sequence, stored);
            }
            Record::Tick { until, drained } => {
                let now = self.arrival.max(Time::from_nanos(until));
                self.catalog
                    .tick(now, &drained, &mut |output| self.outbox.result(&output));
                self.outbox.release(now);
            }
            Record::Change {
                owner,
                declare,
                change,
            } => {
                // New delivery settings must not let a result overtake an open batch.
                if matches!(
                    change,
                    Change::Unsubscribe(_) | Change::Edit(_) | Change::Apply(_)
                ) {
                    self.outbox.release(Time::MAX);
                }
                return self
                    .catalog
                    .change(&owner, declare, change, &body, self.arrival);
            }
            Record::Follow {
                source,
                stream,
                after,
            } => {
                self.catalog
                    .sources
                    .follow(source, stream, after, self.arrival);
                self.catalog.hold_followed();
            }
            Record::Copied { source, messages } => {
                self.match_copies(sequence, source, messages, body)
            }
            // The feed has put the record that it stands for in its place.
            Record::Spilled { .. } => {}
        }
        Ok(Answer::default())
    }

    fn match_copies(&mut self, position: u64, source: u64, messages: Vec<Copied>, mut body: Bytes) {
        let Some(following) = self.catalog.sources.following(source) else {
            return;
        };
        following.is_stalled = false;
        following.noted = self.arrival;
        let seen = following.through;
        following.through = messages.last().map_or(seen, |last| last.sequence.max(seen));
        for Copied {
            sequence,
            stamp,
            subject,
            headers,
            bytes,
        } in messages
        {
            let payload = body.split_to(bytes);
            if sequence > seen {
                let headers = headers
                    .into_iter()
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect();
                let message = Published {
                    subject: subject.into(),
                    headers,
                    payload,
                };
                // It arrived when its own stream took it, however much later it was copied.
                self.match_message(
                    position,
                    &message,
                    Time::from_nanos(stamp).min(self.arrival),
                );
            }
        }
    }

    /// Begins a new epoch on a new log, and on one that is older than what is stored: its next ids
    /// would otherwise be taken for sent.
    fn start(&mut self, sequence: u64, stored: ResultId) {
        let here = ResultId {
            epoch: self.catalog.epoch,
            sequence,
            ordinal: 0,
        };
        if stored >= here || here.epoch == 0 {
            self.catalog.epoch = stored.epoch + 1;
            if stored.epoch > 0 && !self.outbox.is_replaying() {
                tracing::error!(
                    "the log lacks records that stored results came from, up to {stored}; \
                     starting epoch {}",
                    self.catalog.epoch
                );
            }
        }
    }
}
