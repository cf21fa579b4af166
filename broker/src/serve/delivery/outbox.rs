//! The driver's end of delivery: numbers what the engine gives, and queues it for NATS.
//!
//! Invariant: an id follows from the log alone. Every result and reject takes one, whether it is
//! sent or skipped as sent before. A batched result takes its id when its batch closes.

use std::fmt::Display;
use std::time::Duration;

use async_nats::Subject;
use bytes::Bytes;
use harken_lang::{Time, Topic};
use harken_matcher::Output;
use harken_sdk::{AuditEntry, Delivery, ResultId};
use tokio::sync::watch;
use tokio::time::Instant;

use super::batch::{Batch, Batches, Line, OpenBatch};
use super::lane::{Lanes, Receipt};
use super::message::{self, HEADER_BYTES, Kind, Message};
use super::{TOPICS, stored_prefix};
use crate::serve::cluster::Shard;
use crate::serve::driver::json;

/// How one subscription's results are delivered. The engine carries it as the subscription's tag.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::serve) struct Settings {
    pub(in crate::serve) delivery: Delivery,
    /// 0 is off.
    pub(in crate::serve) batch_ms: u32,
    /// 0 is off.
    pub(in crate::serve) fresh_ms: u32,
    pub(in crate::serve) priority: u8,
}

// Where they lie in the tag, above the 32 bits of `batch_ms`.
const FAST_AT: u32 = 32;
const FRESH_AT: u32 = 33;
const PRIORITY_AT: u32 = 56;

impl Settings {
    /// The bits of a tag of which some are set if the subscription is fresh, and none otherwise.
    pub(in crate::serve) const FRESH_BITS: u64 = (1 << PRIORITY_AT) - (1 << FRESH_AT);

    pub(in crate::serve) fn tag(self) -> u64 {
        u64::from(self.batch_ms)
            | u64::from(self.delivery == Delivery::Fast) << FAST_AT
            | u64::from(self.fresh_ms) << FRESH_AT
            | u64::from(self.priority) << PRIORITY_AT
    }

    pub(in crate::serve) fn from_tag(tag: u64) -> Self {
        let delivery = if tag >> FAST_AT & 1 == 1 {
            Delivery::Fast
        } else {
            Delivery::Durable
        };
        Self {
            delivery,
            batch_ms: tag as u32,
            fresh_ms: ((tag & Self::FRESH_BITS) >> FRESH_AT) as u32,
            priority: (tag >> PRIORITY_AT) as u8,
        }
    }

    pub(in crate::serve) fn fresh(self) -> Option<Duration> {
        (self.fresh_ms > 0).then(|| Duration::from_millis(self.fresh_ms.into()))
    }

    fn subject(self, stored: &str, topic: &Topic) -> Subject {
        let prefix = if self.delivery == Delivery::Fast {
            TOPICS
        } else {
            stored
        };
        [prefix, topic.owner.as_str(), ".", topic.name.as_str()]
            .concat()
            .into()
    }
}

/// A time of the log's clock at which something is due, and when to write the tick for it.
#[derive(Clone, Copy)]
pub(in crate::serve) struct Deadline {
    due: Time,
    wake: Instant,
}

impl Deadline {
    pub(in crate::serve) async fn passed(self) -> Time {
        // A timer takes a millisecond even then, in which a busy engine may name the next deadline.
        if self.wake > Instant::now() {
            tokio::time::sleep_until(self.wake).await;
        }
        self.due
    }
}

pub(in crate::serve) struct Outbox {
    shard: Shard,
    /// The prefix of its durable results' subjects.
    stored: String,
    lanes: Lanes,
    batches: Batches,
    deadline: watch::Sender<Option<Deadline>>,
    is_replaying: bool,
    /// The most bytes in one result or reject.
    room: usize,
    next: ResultId,
    /// The id of the next audit entry. These are counted apart, and move no result's id.
    next_audited: ResultId,
    now: Time,
}

impl Outbox {
    pub(super) fn new(shard: Shard, lanes: Lanes, max_payload: usize) -> Self {
        let room = max_payload.saturating_sub(HEADER_BYTES);
        let deadline = watch::Sender::new(None);
        Self {
            shard,
            stored: stored_prefix(shard),
            lanes,
            batches: Batches::new(room),
            deadline,
            is_replaying: true,
            room,
            next: ResultId::default(),
            next_audited: ResultId::default(),
            now: Time::MIN,
        }
    }

    /// When the log next needs a tick.
    pub(in crate::serve) fn deadlines(&self) -> watch::Receiver<Option<Deadline>> {
        self.deadline.subscribe()
    }

    /// Whether the present entry was in the log before this broker started.
    pub(in crate::serve) fn is_replaying(&self) -> bool {
        self.is_replaying
    }

    pub(in crate::serve) fn end_replay(&mut self) {
        self.is_replaying = false;
        self.lanes.end_replay();
    }

    pub(in crate::serve) fn receipt(&mut self) -> Receipt {
        self.lanes.receipt()
    }

    pub(in crate::serve) fn open_batches(&self) -> Vec<OpenBatch> {
        self.batches.save()
    }

    /// The earliest time of the topic's results that wait in a batch.
    pub(in crate::serve) fn oldest_batched(&self, topic: &Topic, tag: u64) -> Option<Time> {
        let subject = Settings::from_tag(tag).subject(&self.stored, topic);
        self.batches.oldest(&subject)
    }

    pub(in crate::serve) fn reopen(&mut self, batches: Vec<OpenBatch>) {
        self.batches.restore(batches);
    }

    /// Moves to an entry of the log, which arrived at `now`.
    pub(in crate::serve) fn begin(&mut self, epoch: u64, sequence: u64, now: Time) {
        self.next = ResultId {
            epoch,
            sequence,
            ordinal: u64::from(self.shard.0) * ResultId::ORDINALS_PER_SHARD,
        };
        (self.next_audited, self.now) = (self.next, now);
        self.release(now);
    }

    /// Sends the batches that are due at `until`.
    pub(in crate::serve) fn release(&mut self, until: Time) {
        while let Some(batch) = self.batches.close_due(until) {
            self.send_batch(batch);
        }
    }

    pub(in crate::serve) fn result(&mut self, output: &Output<'_>) {
        let settings = Settings::from_tag(output.tag());
        let (data, suppressed) = (output.data(), output.suppressed());
        let time = output.time().unwrap_or(self.now);
        // A result that no event is behind is put down to the entry that released it.
        let entry = [self.next.sequence];
        let causes = Some(output.causes())
            .filter(|it| !it.is_empty())
            .unwrap_or(&entry);
        if settings.batch_ms > 0 {
            let subject = settings.subject(&self.stored, &output.topic());
            if let Some(full) = self.batches.make_room(&subject, data.len()) {
                self.send_batch(full);
            }
            if self.batches.takes(data.len()) {
                let due = self
                    .now
                    .nanos()
                    .saturating_add(i64::from(settings.batch_ms) * 1_000_000);
                let line = Line {
                    data,
                    time,
                    causes,
                    suppressed,
                };
                self.batches.add(subject, Time::from_nanos(due), &line);
                return self.release(self.now);
            }
        }
        let (id, released, room) = (self.take_ids(1), self.now, self.room);
        self.lanes.of(settings.delivery).offer(id, released, || {
            let causes = causes.to_vec();
            let (payload, kind) = if data.len() <= room {
                (
                    Bytes::copy_from_slice(data),
                    Kind::Result {
                        time,
                        causes,
                        suppressed,
                    },
                )
            } else {
                (
                    message::oversize(data.len(), room),
                    Kind::Oversize { time, causes },
                )
            };
            Message {
                id,
                subject: settings.subject(&self.stored, &output.topic()),
                payload,
                released,
                kind,
            }
        });
    }

    /// A durable result that no subscription gives. Only the first shard sends it.
    pub(in crate::serve) fn notice(&mut self, topic: &Topic, data: &[u8]) {
        if !self.shard.is_first() || data.len() > self.room {
            return;
        }
        let (id, released) = (self.take_ids(1), self.now);
        self.lanes.durable.offer(id, released, || Message {
            id,
            subject: Settings::default().subject(&self.stored, topic),
            payload: Bytes::copy_from_slice(data),
            released,
            kind: Kind::Result {
                time: released,
                causes: vec![id.sequence],
                suppressed: 0,
            },
        });
    }

    /// For a fault that every shard finds, and so only the first tells of.
    pub(in crate::serve) fn reject_input(
        &mut self,
        subject: &str,
        input: &[u8],
        reason: impl Display,
    ) {
        if self.shard.is_first() {
            self.reject(subject, input, reason);
        }
    }

    /// That of a further shard, whose reason names its message already.
    pub(in crate::serve) fn reject_forwarded(
        &mut self,
        subject: &str,
        input: &[u8],
        reason: String,
    ) {
        if self.shard.is_first() {
            self.offer_reject(subject, input, |_| reason);
        }
    }

    pub(in crate::serve) fn reject(&mut self, subject: &str, input: &[u8], reason: impl Display) {
        self.offer_reject(subject, input, |at| format!("message {at}, {reason}"));
    }

    fn offer_reject(&mut self, subject: &str, input: &[u8], reason: impl FnOnce(u64) -> String) {
        let (id, released, room) = (self.take_ids(1), self.now, self.room);
        self.lanes.rejects.offer(id, released, || {
            let mut reason = message::header_safe(&reason(id.sequence));
            if input.len() > room {
                reason = format!("{reason} (cut from {} bytes)", input.len());
            }
            let payload = Bytes::copy_from_slice(&input[..input.len().min(room)]);
            Message {
                id,
                subject: message::reject_subject(subject),
                payload,
                released,
                kind: Kind::Reject { reason },
            }
        });
    }

    /// Puts an entry in the audit stream, with the present time and position.
    pub(in crate::serve) fn audit(&mut self, mut entry: AuditEntry) {
        let Some((lane, trail)) = &mut self.lanes.audit else {
            return;
        };
        let (id, released) = (self.next_audited, self.now);
        self.next_audited = id.plus(1);
        lane.offer(id, released, || {
            (entry.time, entry.position) = (released.to_string(), Some(id.sequence));
            Message {
                id,
                subject: trail.subject(&entry),
                payload: json(&entry),
                released,
                kind: Kind::Audit,
            }
        });
    }

    /// Hands over all that is ready, and asks for a tick at the next batch's time or the engine's.
    pub(in crate::serve) fn flush(&mut self, next_tick: Option<Time>) {
        self.lanes.flush();
        let due = self.batches.next_due().into_iter().chain(next_tick).min();
        if due != self.deadline.borrow().map(|deadline| deadline.due) {
            // The log's clock is the server's, and may be ahead of ours.
            let now = self.now.max(crate::clock::wall_clock());
            self.deadline.send_replace(due.map(|due| {
                let wait = u64::try_from(due.nanos().saturating_sub(now.nanos())).unwrap_or(0);
                Deadline {
                    due,
                    wake: Instant::now() + Duration::from_nanos(wait),
                }
            }));
        }
    }

    fn send_batch(
        &mut self,
        Batch {
            subject,
            payload,
            times,
            causes,
            suppressed,
        }: Batch,
    ) {
        let (id, released) = (self.take_ids(times.len() as u64), self.now);
        let delivery = if subject.starts_with(TOPICS) {
            Delivery::Fast
        } else {
            Delivery::Durable
        };
        let kind = Kind::Batch {
            times,
            causes,
            suppressed,
        };
        self.lanes.of(delivery).offer(id, released, || Message {
            id,
            subject,
            payload: payload.into(),
            released,
            kind,
        });
    }

    fn take_ids(&mut self, count: u64) -> ResultId {
        let first = self.next;
        self.next = first.plus(count);
        first
    }
}
