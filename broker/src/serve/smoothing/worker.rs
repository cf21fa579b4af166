//! Runs the provisional lane on a thread of its own, within the budget that it can afford.
//!
//! Invariant: waiting for NATS to take results counts as work, so that too lowers the budget.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use harken_annotate::{Event, Message, Sink};
use harken_lang::{Pattern, Time};
use harken_shedding::{Budget, Gap, Lane, Offer, Provisional, Totals};
use tokio::sync::mpsc;

use super::Shared;
use super::clock::LogClock;
use super::governor::{Governor, Stint};
use super::notice::Notice;
use crate::serve::driver::{Roster, STACK_BYTES};
use crate::serve::lock;
use crate::serve::log::Published;

const QUEUED_JOBS: usize = 4;
const CHUNK_NOTICES: usize = 64;
const STINT: Duration = Duration::from_millis(50);
const REPORT_EVERY: Duration = Duration::from_millis(500);
/// The shares of the bound after which the lane is late, and after which a message is passed over.
const LATE: f64 = 0.25;
const TOO_LATE: f64 = 0.75;

pub(super) enum Job {
    Roster(Arc<Roster>),
    Messages(Vec<Arrival>, LogClock),
    /// So many messages were not read, the last of which arrived at `until`.
    Gap {
        messages: u64,
        until: Time,
    },
    /// All up to here has been handed over, and all of these followed sources' messages too.
    Tick {
        position: u64,
        now: Time,
        drained: Vec<Pattern>,
    },
}

pub(super) struct Arrival {
    pub(super) position: u64,
    /// When it reached the log…
    pub(super) logged: Time,
    /// …and when it reached NATS, which is earlier for a copy from a followed stream.
    pub(super) arrived: Time,
    pub(super) message: Published,
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    lane: Lane,
    roster: Arc<Roster>,
    results: Vec<Provisional>,
    notices: mpsc::Sender<Vec<Notice>>,
    position: u64,
    now: Time,
    governor: Governor,
    stint: Stint,
    /// When the stint began, by both clocks, and the work done by then.
    begun: (Instant, Time, u64),
    /// Since when the thread's time has not been counted.
    busy_since: Instant,
    reported: (Instant, Totals),
}

impl Worker {
    /// The thread ends with the queue that this gives.
    pub(super) fn spawn(
        shared: &Arc<Shared>,
        notices: mpsc::Sender<Vec<Notice>>,
    ) -> Result<mpsc::Sender<Job>> {
        let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
        let (lane, now) = (Lane::new(fastrand::u64(..)), Instant::now());
        let worker = Self {
            shared: Arc::clone(shared),
            reported: (now, lane.totals()),
            lane,
            roster: Arc::default(),
            results: Vec::new(),
            notices,
            position: 0,
            now: Time::MIN,
            governor: Governor::default(),
            stint: Stint::default(),
            begun: (now, Time::MIN, 0),
            busy_since: now,
        };
        let thread = std::thread::Builder::new().name("provisional".into());
        thread.stack_size(STACK_BYTES).spawn(|| worker.run(queue))?;
        Ok(jobs)
    }

    fn run(mut self, mut queue: mpsc::Receiver<Job>) {
        while let Some(job) = queue.blocking_recv() {
            self.busy_since = Instant::now();
            match job {
                Job::Roster(roster) => self.enrol(roster),
                Job::Messages(arrivals, clock) => self.read_all(&arrivals, clock),
                Job::Gap { messages, until } => self.skip(messages, until),
                Job::Tick {
                    position,
                    now,
                    drained,
                } => {
                    (self.position, self.now) = (position, self.now.max(now));
                    for subject in &drained {
                        self.lane.hold_source(subject, now);
                    }
                    self.lane.tick(self.now, &mut self.results);
                }
            }
            self.publish();
            self.account();
        }
    }

    /// Changes what differs, so that the rest keeps its state.
    fn enrol(&mut self, roster: Arc<Roster>) {
        let before = std::mem::replace(&mut self.roster, Arc::clone(&roster));
        for source in before.sources.iter().filter(|it| !roster.has_source(it)) {
            self.lane.remove_source(&source.subject);
        }
        for source in roster.sources.iter().filter(|it| !before.has_source(it)) {
            let subject = &source.subject;
            self.lane.put_source(subject.clone(), source.timing.clone());
            if source.following.is_some() {
                self.lane.hold_source(subject, Time::MIN);
            }
        }
        if (roster.epoch, roster.revision) != (before.epoch, before.revision) {
            self.lane.set_tables(roster.tables.clone());
        }
        for topic in before.members.keys() {
            if !roster.members.contains_key(topic) {
                self.lane.remove(topic);
            }
        }
        for (topic, member) in &roster.members {
            if before.members.get(topic) != Some(member) {
                let (query, priority) = (member.subscription.clone(), member.priority);
                // The roster holds only what the lane can run.
                let _ = self.lane.add(query, priority, 0);
                self.governor.forget_speed();
            }
        }
    }

    fn read_all(&mut self, arrivals: &[Arrival], clock: LogClock) {
        let roster = Arc::clone(&self.roster);
        let mut arrivals = arrivals.iter();
        while let Some(arrival) = arrivals.next() {
            let age = clock.age(arrival.logged);
            self.stint.is_late |= age > roster.bound.mul_f64(LATE);
            if age > roster.bound.mul_f64(TOO_LATE) {
                let last = arrivals.last().unwrap_or(arrival);
                return self.skip(last.position + 1 - arrival.position, last.logged);
            }
            (self.position, self.now) = (arrival.position, self.now.max(arrival.logged));
            let Published {
                subject,
                headers,
                payload,
            } = &arrival.message;
            if let Some(source) = roster.source_of(subject)
                && self.lane.reads(subject)
            {
                let mut offering = Offering {
                    lane: &mut self.lane,
                    results: &mut self.results,
                    arrival,
                    needs_provenance: roster.reads_provenance,
                };
                let message = Message::new(subject, headers, payload, arrival.arrived);
                message.read(&source.options, &mut offering);
            }
            if self.results.len() >= CHUNK_NOTICES {
                self.publish();
            }
            self.account();
        }
    }

    fn skip(&mut self, messages: u64, until: Time) {
        self.shared.metrics.load.skipped.increment(messages);
        self.lane.skip(Gap::of(messages, until));
    }

    fn publish(&mut self) {
        // Exact results are then on their way.
        if self.results.is_empty() || self.shared.driver.position() >= self.position {
            return self.results.clear();
        }
        let (place, found) = ((self.roster.epoch, self.position), self.results.len());
        let room = self.shared.writing.max_payload();
        let notice = |result| Notice::of(result, place, self.now, room);
        let notices: Vec<_> = self.results.drain(..).filter_map(notice).collect();
        let too_large = (found - notices.len()) as u64;
        self.shared.metrics.load.dropped.increment(too_large);
        // The task is gone only when the overload is over.
        let _ = self.notices.blocking_send(notices);
    }

    fn account(&mut self) {
        let now = Instant::now();
        self.stint.busy += now - std::mem::replace(&mut self.busy_since, now);
        let (begun, arrival, work) = self.begun;
        if now - begun < STINT {
            return;
        }
        let totals = self.lane.totals();
        self.governor.observe(Stint {
            elapsed: now - begun,
            covered: (self.now - arrival).to_std(),
            work: totals.work - work,
            ..std::mem::take(&mut self.stint)
        });
        let budget = self.governor.budget().map(Budget::per_second);
        self.lane.set_budget(budget.unwrap_or(Budget::UNLIMITED));
        self.begun = (now, self.now, totals.work);
        if now - self.reported.0 >= REPORT_EVERY {
            let (_, before) = std::mem::replace(&mut self.reported, (now, totals));
            let missed = (totals.shed - before.shed) + (totals.skipped - before.skipped);
            let all = missed + (totals.taken - before.taken);
            lock(&self.shared.activity).shed = missed as f64 / all.max(1) as f64;
        }
    }
}

struct Offering<'a> {
    lane: &'a mut Lane,
    results: &'a mut Vec<Provisional>,
    arrival: &'a Arrival,
    needs_provenance: bool,
}

impl Sink for Offering<'_> {
    fn event(&mut self, event: &Event<'_>) -> Result<(), String> {
        let Arrival {
            position,
            arrived,
            message,
            ..
        } = self.arrival;
        let provenance = self.needs_provenance.then(|| event.provenance.to_json());
        let offer = Offer::new(&message.subject, event.json, *arrived, *position)
            .headers(event.headers)
            .provenance(provenance.as_deref());
        // One that is refused may come again, with its time spelled anew.
        let offered = self.lane.offer(offer, self.results);
        offered.map_err(|_| String::new())
    }

    /// The driver reports it when it gets there.
    fn reject(&mut self, _: &[u8], _: String) {}
}
