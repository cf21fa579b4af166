//! Drives the engine: applies the log's entries in order, on a thread of its own.
//!
//! Invariant: what happens here follows from the entries alone. No clock is read, and the only
//! waiting is for room in delivery's queues. Other tasks look at the state through [`Handle`].

mod catalog;
mod sources;
mod subscriptions;
mod tables;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use bytes::Bytes;
use harken_lang::{Pattern, Time};
use harken_matcher::Input;
use harken_sdk::{Refusal, ResultId};
use tokio::sync::{mpsc, oneshot};

pub(super) use self::catalog::{Catalog, bad_request, json, parse};
pub(super) use self::sources::{Wanted, source_subject};
pub(super) use self::subscriptions::{clip, precheck};
use super::Tasks;
use super::delivery::Outbox;
use super::log::{self, Change, Content, Copied, Entry, Published, Record};
use super::metrics::Metrics;
use crate::annotate::split_message;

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
    Inspect(Box<dyn FnOnce(&Catalog) + Send>),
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
                    self.outbox.flush();
                }
                Some(Job::Inspect(look)) => look(&self.catalog),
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
            Content::Published(message) => self.match_message(&message),
            Content::Record {
                record,
                body,
                waiter,
            } => {
                let outcome = self.apply_record(sequence, *record, body);
                if let Some(waiter) = waiter {
                    let _ = waiter.send(outcome);
                }
            }
            Content::Stray => {}
        }
        for notice in self.catalog.engine.take_notices() {
            tracing::warn!("{notice}");
        }
    }

    /// Gives the engine each event of a message, and rejects each document that is none.
    fn match_message(
        &mut self,
        Published {
            subject,
            headers,
            payload,
        }: &Published,
    ) {
        let Catalog {
            engine, sources, ..
        } = &mut self.catalog;
        // A message can outlive its source, and is then timed by its arrival.
        let source = sources.capturing(subject);
        let time_field = source.as_ref().and_then(|source| source.time_field());
        let (mut events, mut rejected, mut latest) = (0, 0, None);
        for document in split_message(payload) {
            let input = Input::new(subject, document.json).headers(headers);
            let input = match time_field {
                Some(field) => input.timed_by(field),
                None => input.at(self.arrival),
            };
            match engine.push(input, &mut |output| self.outbox.result(&output)) {
                Ok(()) => {
                    events += 1;
                    latest = Some(document.json);
                }
                Err(fault) => {
                    rejected += 1;
                    let reason =
                        format_args!("{}, byte {}: {fault}", document.place, fault.offset());
                    self.outbox.reject(subject, document.json, reason);
                }
            }
        }
        if let Some(source) = source {
            source.count(events, rejected, latest, self.arrival);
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
            Record::Start { stored } => self.start(sequence, stored),
            Record::Tick { until } => self.outbox.release(Time::from_nanos(until)),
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
                return self.catalog.change(&owner, declare, change, &body);
            }
            Record::Follow {
                source,
                stream,
                after,
            } => self.catalog.sources.follow(source, stream, after),
            Record::Copied { source, messages } => self.match_copies(source, messages, body),
            // The feed has put the record that it stands for in its place.
            Record::Spilled { .. } => {}
        }
        Ok(Answer::default())
    }

    fn match_copies(&mut self, source: u64, messages: Vec<Copied>, mut body: Bytes) {
        let Some(following) = self.catalog.sources.following(source) else {
            return;
        };
        let seen = following.through;
        following.through = messages.last().map_or(seen, |last| last.sequence.max(seen));
        for Copied {
            sequence,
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
                self.match_message(&Published {
                    subject: subject.into(),
                    headers,
                    payload,
                });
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
