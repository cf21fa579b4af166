//! Drives the engine: applies the log's entries in order, on a thread of its own.
//!
//! Invariant: what happens here follows from the entries alone. No clock bears on it, and the only
//! waiting is for room in delivery's queues, and for the shards whose topics this one reads. Other
//! tasks look at the state through [`Handle`].

mod annotation;
mod browse;
mod catalog;
mod clocks;
mod collaboration;
mod exchange;
mod fresh;
mod handle;
mod listing;
mod messages;
mod models;
mod past;
mod pending;
mod people;
mod policy;
mod prepared;
mod quotas;
mod roster;
mod shares;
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
use tokio::sync::{mpsc, oneshot, watch};

pub(super) use self::annotation::Annotation;
use self::catalog::conflict;
pub(super) use self::catalog::{Catalog, bad_request, json, parse};
pub(super) use self::collaboration::{Review, Touch, definition};
use self::exchange::Exchange;
pub(super) use self::fresh::Demand;
pub(super) use self::handle::{Handle, STACK_BYTES, on_own_thread};
use self::handle::{Job, Look, Progress};
pub(super) use self::listing::Scope;
pub(super) use self::past::Need;
pub(super) use self::pending::{MOST_PENDING, Queue, Waiting, too_many_pending};
pub(super) use self::people::{People, PeopleChange, Person, Shared, project_info, raw_values};
pub(super) use self::policy::precheck_policy;
pub(super) use self::prepared::{Prepared, SCRIPT_BYTES};
pub(super) use self::roster::{Ahead, Roster};
pub(super) use self::sources::{Wanted, source_subject};
pub(super) use self::state::{Part, State};
pub(super) use self::subscriptions::{clip, precheck, refused, script, to_wire};
use super::cluster::Shard;
use super::cluster::relay::{Exporter, Importer, Place};
use super::delivery::Outbox;
use super::log::{Change, Content, Copied, Entry, Mark, Record, Whereabouts};
use super::metrics::Metrics;
use super::{Tasks, audit};

/// What came of a record.
pub(super) type Outcome = Result<Answer, Refusal>;

#[derive(Default)]
pub(super) struct Answer {
    /// The API's reply.
    pub(super) reply: Bytes,
    /// Where the record lies, if it is a change.
    pub(super) position: u64,
    /// The sources that the record made.
    pub(super) declared: Vec<Pattern>,
    /// The revision of the sources after it.
    pub(super) revision: u64,
    /// That of the subscriptions which it has left waiting for their past.
    pub(super) cohort: Option<u32>,
}

/// What a driver is connected to.
pub(super) struct Wiring {
    /// The term's name in the log.
    pub(super) instance: String,
    pub(super) outbox: Outbox,
    pub(super) exporter: Option<Exporter>,
    pub(super) importer: Importer,
    pub(super) metrics: Arc<Metrics>,
}

pub(super) struct Driver {
    catalog: Catalog,
    outbox: Outbox,
    exchange: Exchange,
    progress: Arc<Progress>,
    metrics: Arc<Metrics>,
    /// The last entry applied.
    mark: Mark,
    has_moved: bool,
    /// The running maximum of the log's stamps.
    arrival: Time,
    /// By shard: the term that wrote its last `Start` record.
    leaders: Vec<String>,
    /// This term.
    instance: String,
}

impl Driver {
    /// Goes on from `state`, with the entries that follow `position`.
    pub(super) fn spawn(
        mut state: State,
        position: u64,
        mut wiring: Wiring,
        tasks: &mut Tasks,
    ) -> Result<Handle> {
        let progress = Arc::new(Progress {
            position: position.into(),
            flushed: watch::Sender::new((position, wiring.outbox.receipt())),
            ..Progress::default()
        });
        state.catalog.position = position;
        progress.note(&state.catalog);
        progress.note_policy(&state.catalog);
        let (handle, queue, asks) = Handle::new(Arc::clone(&progress));
        wiring.outbox.reopen(state.batches);
        let driver = Self {
            catalog: state.catalog,
            outbox: wiring.outbox,
            exchange: Exchange::new(wiring.exporter, wiring.importer),
            progress,
            metrics: wiring.metrics,
            mark: state.mark,
            has_moved: state.is_unsaved,
            arrival: state.arrival,
            leaders: state.leaders,
            instance: wiring.instance,
        };
        let (finished, end) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("engine".into())
            .stack_size(STACK_BYTES);
        thread.spawn(move || finished.send(driver.run(queue, asks)).is_ok())?;
        tasks.spawn(async { end.await.ok().context("the engine has panicked")? });
        Ok(handle)
    }

    fn run(mut self, mut queue: mpsc::Receiver<Job>, mut asks: mpsc::Receiver<Look>) -> Result<()> {
        while let Some(job) = queue.blocking_recv()
            && !self.progress.is_stopped.load(Ordering::Relaxed)
        {
            self.answer(&mut asks);
            match job {
                Job::Apply(entries) => self.apply(entries, &mut asks)?,
                Job::Visit(look) => look(&mut self),
            }
        }
        Ok(())
    }

    fn apply(&mut self, entries: Vec<Entry>, asks: &mut mpsc::Receiver<Look>) -> Result<()> {
        let mut begun = Instant::now();
        for entry in entries {
            let place = Place::new(self.arrival.max(entry.stamp), entry.sequence);
            // Waiting for another shard is no work.
            begun += self.exchange_for(place, asks)?;
            (self.progress.position).store(entry.sequence, Ordering::Release);
            let is_record = matches!(entry.content, Content::Record { .. });
            self.step(entry);
            if is_record {
                self.progress.note(&self.catalog);
            }
            self.answer(asks);
        }
        self.flush();
        let nanos = begun.elapsed().as_nanos() as u64;
        self.progress.work_nanos.fetch_add(nanos, Ordering::Relaxed);
        Ok(())
    }

    /// Hands on what the entries so far have given, and wakes those who have work from them.
    fn flush(&mut self) {
        self.export();
        self.outbox.flush(self.catalog.next_tick());
        let (progress, needed) = (&self.progress, self.catalog.pending.floor());
        progress.needed_from.store(needed, Ordering::Relaxed);
        let flushed = (self.catalog.position, self.outbox.receipt());
        progress.flushed.send_replace(flushed);
        if std::mem::take(&mut self.catalog.pending.has_news) {
            progress.documents_wait.notify_one();
        }
        if std::mem::take(&mut self.catalog.collaboration.has_news) {
            progress.links_wait.notify_one();
        }
        if self.catalog.engine.has_jobs() {
            progress.has_jobs.notify_one();
        }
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
                let is_policy = record.is_policy();
                let outcome = self.apply_record(sequence, *record, author, body, &mut prepared);
                prepared
                    .into_iter()
                    .for_each(|it| self.catalog.discard(*it));
                self.catalog.sources.note(sequence);
                if is_policy {
                    // Whoever gets the answer must find the change in force.
                    self.progress.note_policy(&self.catalog);
                }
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
        !self.leaders.iter().any(|leader| leader == author)
            && !matches!(
                record,
                Record::Start { .. } | Record::Copied { .. } | Record::Audit(_)
            )
    }

    fn take_start(
        &mut self,
        shard: Shard,
        state_cap: usize,
        author: String,
    ) -> Result<(), Refusal> {
        if shard.index() == self.leaders.len() {
            self.catalog.engine.grow(shard.0 + 1).map_err(conflict)?;
            self.catalog.fresh.note_change();
            self.leaders.push(String::new());
            // A subscription that moves must leave no result behind.
            self.outbox.release(Time::MAX);
        }
        let leader = self.leaders.get_mut(shard.index());
        *leader.ok_or_else(|| conflict("shards are added one at a time"))? = author.clone();
        if shard.is_first() {
            self.catalog.engine = std::mem::take(&mut self.catalog.engine).state_cap(state_cap);
        }
        if author == self.instance {
            self.outbox.end_replay();
        }
        Ok(())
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
            match notice {
                Notice::Paused { topic, reason, .. } => {
                    self.catalog.paused.insert(topic, reason);
                }
                Notice::Reset { topic, .. } => {
                    (self.catalog.resets).insert(topic.to_string(), self.arrival.nanos());
                }
                _ => {}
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
            Record::Start { state_cap, shard } => self.take_start(shard, state_cap, author)?,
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
                let owner = parse(&owner)?;
                let entry = audit::of_change(&owner, &change);
                let outcome = self
                    .catalog
                    .change(owner, declare, change, file, self.arrival);
                if let Some(entry) = entry {
                    self.outbox.audit(match &outcome {
                        Ok(_) => entry,
                        Err(refusal) => audit::refused(entry, refusal),
                    });
                }
                let mut answer = outcome?;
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
            Record::Rejected { subject, reason } => {
                self.outbox.reject_forwarded(&subject, &body, reason)
            }
            Record::Reviewed(reviewed) => self.take_reviewed(&reviewed)?,
            Record::Audit(entry) => self.outbox.audit(entry),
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
