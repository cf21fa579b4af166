//! Drives the engine: applies the log's entries in order, on a thread of its own.
//!
//! Invariant: what happens here follows from the entries alone. No clock bears on it, and the only
//! waiting is for room in delivery's queues. Other tasks look at the state through [`Handle`].

mod annotation;
mod catalog;
mod clocks;
mod fresh;
mod handle;
mod messages;
mod models;
mod past;
mod pending;
mod prepared;
mod quotas;
mod roster;
mod sources;
mod state;
mod subscriptions;
mod tables;
mod timing;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result};
use bytes::Bytes;
use harken_lang::{Pattern, Time};
use harken_matcher::{Notice, Output};
use harken_sdk::Refusal;
use tokio::sync::{mpsc, oneshot};

pub(super) use self::annotation::Annotation;
pub(super) use self::catalog::{Catalog, bad_request, json, parse};
pub(super) use self::fresh::Demand;
pub(super) use self::handle::{Handle, STACK_BYTES, on_own_thread};
use self::handle::{Job, Look, Progress};
pub(super) use self::past::Need;
pub(super) use self::pending::{MOST_PENDING, Queue, Waiting, too_many_pending};
pub(super) use self::prepared::{Prepared, SCRIPT_BYTES};
pub(super) use self::roster::{Ahead, Roster};
pub(super) use self::sources::{Wanted, source_subject};
pub(super) use self::state::{Part, State};
pub(super) use self::subscriptions::{clip, precheck, refused, script, to_wire};
use super::Tasks;
use super::delivery::Outbox;
use super::log::{Change, Content, Copied, Entry, Mark, Record, Whereabouts};
use super::metrics::Metrics;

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
    /// That of the subscriptions which it has left waiting for their past.
    pub(super) cohort: Option<u32>,
}

pub(super) struct Driver {
    catalog: Catalog,
    outbox: Outbox,
    metrics: Arc<Metrics>,
    /// The last entry applied.
    mark: Mark,
    has_moved: bool,
    /// The running maximum of the log's stamps.
    arrival: Time,
    /// The broker that wrote the last `Start` record.
    leader: String,
    /// This broker.
    instance: String,
}

impl Driver {
    /// Goes on from `state`, with the entries that follow `position`.
    pub(super) fn spawn(
        mut state: State,
        position: u64,
        instance: &str,
        mut outbox: Outbox,
        metrics: Arc<Metrics>,
        tasks: &mut Tasks,
    ) -> Result<Handle> {
        let progress = Arc::new(Progress {
            position: position.into(),
            ..Progress::default()
        });
        progress.note(&state.catalog);
        let (handle, queue, asks) = Handle::new(Arc::clone(&progress));
        outbox.reopen(state.batches);
        state.catalog.position = position;
        let driver = Self {
            catalog: state.catalog,
            outbox,
            metrics,
            mark: state.mark,
            has_moved: false,
            arrival: state.arrival,
            leader: state.leader,
            instance: instance.to_owned(),
        };
        let (finished, end) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("engine".into())
            .stack_size(STACK_BYTES);
        thread.spawn(move || driver.run(queue, asks, &progress, finished))?;
        tasks.spawn(async { end.await.ok().context("the engine has panicked") });
        Ok(handle)
    }

    fn run(
        mut self,
        mut queue: mpsc::Receiver<Job>,
        mut asks: mpsc::Receiver<Look>,
        progress: &Progress,
        finished: oneshot::Sender<()>,
    ) {
        while let Some(job) = queue.blocking_recv()
            && !progress.is_stopped.load(Ordering::Relaxed)
        {
            self.answer(&mut asks);
            match job {
                Job::Apply(entries) => {
                    let begun = Instant::now();
                    for entry in entries {
                        progress.position.store(entry.sequence, Ordering::Release);
                        let is_record = matches!(entry.content, Content::Record { .. });
                        self.step(entry);
                        if is_record {
                            progress.note(&self.catalog);
                        }
                        self.answer(&mut asks);
                    }
                    let needed = self.catalog.pending.floor();
                    progress.needed_from.store(needed, Ordering::Relaxed);
                    self.outbox.flush(self.catalog.next_tick());
                    if std::mem::take(&mut self.catalog.pending.has_news) {
                        progress.documents_wait.notify_one();
                    }
                    if self.catalog.engine.has_jobs() {
                        progress.has_jobs.notify_one();
                    }
                    let nanos = begun.elapsed().as_nanos() as u64;
                    progress.work_nanos.fetch_add(nanos, Ordering::Relaxed);
                }
                Job::Visit(look) => look(&mut self),
            }
        }
        let _ = finished.send(());
    }

    /// Only those that wait now, so that asks cannot starve the log.
    fn answer(&mut self, asks: &mut mpsc::Receiver<Look>) {
        for _ in 0..asks.len() {
            if let Ok(look) = asks.try_recv() {
                look(self);
            }
        }
    }

    fn step(
        &mut self,
        Entry {
            sequence,
            stamp,
            content,
        }: Entry,
    ) {
        self.mark = Mark {
            position: sequence,
            stamp,
        };
        self.has_moved = true;
        self.catalog.position = sequence;
        self.arrival = self.arrival.max(stamp);
        self.outbox
            .begin(self.catalog.epoch, sequence, self.arrival);
        match content {
            Content::Published(message) => {
                let at = Whereabouts {
                    position: sequence,
                    copy: None,
                };
                self.match_message(at, &message, self.arrival);
            }
            Content::Record { record, author, .. } if self.is_fenced(&record, &author) => {}
            Content::Record {
                record,
                author,
                body,
                waiter,
                mut prepared,
            } => {
                // What was due before a change must not see it.
                self.catalog
                    .engine
                    .tick(self.arrival, &mut |output| self.outbox.result(&output));
                self.take_notices();
                let outcome = self.apply_record(sequence, *record, author, body, &mut prepared);
                prepared
                    .into_iter()
                    .for_each(|it| self.catalog.discard(*it));
                self.catalog.sources.note(sequence);
                if let Some(waiter) = waiter {
                    let _ = waiter.send(outcome);
                }
            }
            Content::Stray => {}
        }
        self.take_notices();
    }

    /// Whether a broker wrote this after it had lost the lead. Its copies of a followed stream are
    /// as good as any.
    fn is_fenced(&self, record: &Record, author: &str) -> bool {
        author != self.leader && !matches!(record, Record::Start { .. } | Record::Copied { .. })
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
            if let Notice::Unfit {
                topic,
                data,
                reason,
                ..
            } = &notice
            {
                let reason = format_args!("an event that `{}` skipped: {reason}", topic.name);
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

    fn apply_record(
        &mut self,
        sequence: u64,
        record: Record,
        author: String,
        body: Bytes,
        prepared: &mut Option<Box<Prepared>>,
    ) -> Outcome {
        match record {
            Record::Start { state_cap } => {
                self.catalog.engine = std::mem::take(&mut self.catalog.engine).state_cap(state_cap);
                if author == self.instance {
                    self.outbox.end_replay();
                }
                self.leader = author;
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
                let file = (&body[..], prepared.as_deref_mut());
                let mut answer =
                    self.catalog
                        .change(&owner, declare, change, file, self.arrival)?;
                if let Some(cohort) = self.catalog.note_cohort(sequence) {
                    answer.cohort = Some(cohort.id().number());
                    // A result that waits in a batch would be in neither the past nor the live flow.
                    if past::reads_topics(cohort) {
                        self.outbox.release(Time::MAX);
                    }
                }
                return Ok(answer);
            }
            Record::Past {
                cohort,
                after,
                last,
            } => {
                let sink = &mut |output: Output<'_>| self.outbox.result(&output);
                self.catalog
                    .take_past(cohort, (after, last), &body, self.arrival, sink)?;
            }
            Record::Done { job } => {
                let sink = &mut |output: Output<'_>| self.outbox.result(&output);
                self.catalog.engine.complete(job, &body, sink);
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
            Record::Annotated(outcome) => self.match_annotated(sequence, &outcome, &body),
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
        for copy in messages {
            let (sequence, stamp) = (copy.sequence, copy.stamp);
            let payload = body.split_to(copy.bytes);
            if sequence > seen {
                let message = copy.published(payload);
                // It arrived when its own stream took it, however much later it was copied.
                self.match_message(
                    Whereabouts {
                        position,
                        copy: Some(sequence),
                    },
                    &message,
                    Time::from_nanos(stamp).min(self.arrival),
                );
            }
        }
    }
}
