//! Runs the provisional lane on a thread of its own, within the budget that it can afford.
//!
//! Invariant: waiting for NATS to take results counts as work, so that too lowers the budget.
//! Past a change of the policy nothing is matched or published, until a roster comes that heeds it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use harken_lang::{Pattern, Time};
use tokio::sync::mpsc;

use super::Shared;
use super::clock::LogClock;
use super::governor::{Governor, Stint};
use super::lanes::{Lanes, Tally};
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
    /// The record at this position may change the policy.
    PolicyChange(u64),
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
    lanes: Lanes,
    /// The position of the last `PolicyChange`.
    policy_change: u64,
    notices: mpsc::Sender<Vec<Notice>>,
    position: u64,
    now: Time,
    governor: Governor,
    stint: Stint,
    /// When the stint began, by both clocks, and the work done by then.
    begun: (Instant, Time, u64),
    /// Since when the thread's time has not been counted.
    busy_since: Instant,
    reported: (Instant, Tally),
}

impl Worker {
    /// The thread ends with the queue that this gives.
    pub(super) fn spawn(
        shared: &Arc<Shared>,
        notices: mpsc::Sender<Vec<Notice>>,
    ) -> Result<mpsc::Sender<Job>> {
        let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
        let now = Instant::now();
        let worker = Self {
            shared: Arc::clone(shared),
            reported: (now, Tally::default()),
            lanes: Lanes::default(),
            policy_change: 0,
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
                Job::Roster(roster) => {
                    if self.lanes.enrol(roster) {
                        self.governor.forget_speed();
                    }
                }
                Job::PolicyChange(position) => {
                    self.policy_change = position.max(self.policy_change)
                }
                Job::Messages(arrivals, clock) => self.read_all(&arrivals, clock),
                Job::Gap { messages, until } => self.skip(messages, until),
                Job::Tick {
                    position,
                    now,
                    drained,
                } => {
                    (self.position, self.now) = (position, self.now.max(now));
                    self.lanes.tick(self.now, &drained, now);
                }
            }
            self.publish();
            self.account();
        }
    }

    /// Whether the roster has the rights that hold at the head of the log.
    fn knows_rights(&self) -> bool {
        let changed = self.policy_change.max(self.shared.driver.policy_position());
        self.lanes.roster().position >= changed
    }

    fn read_all(&mut self, arrivals: &[Arrival], clock: LogClock) {
        let roster = Arc::clone(self.lanes.roster());
        let mut arrivals = arrivals.iter();
        while let Some(arrival) = arrivals.next() {
            let age = clock.age(arrival.logged);
            self.stint.is_late |= age > roster.bound.mul_f64(LATE);
            if age > roster.bound.mul_f64(TOO_LATE) || !self.knows_rights() {
                let last = arrivals.last().unwrap_or(arrival);
                return self.skip(last.position + 1 - arrival.position, last.logged);
            }
            (self.position, self.now) = (arrival.position, self.now.max(arrival.logged));
            self.lanes.read(arrival);
            if self.lanes.results.len() >= CHUNK_NOTICES {
                self.publish();
            }
            self.account();
        }
    }

    fn skip(&mut self, messages: u64, until: Time) {
        self.shared.metrics.load.skipped.increment(messages);
        self.lanes.skip(messages, until);
    }

    fn publish(&mut self) {
        // Exact results are then on their way.
        let is_overtaken = || self.shared.driver.position() >= self.position;
        if self.lanes.results.is_empty() || is_overtaken() || !self.knows_rights() {
            return self.lanes.results.clear();
        }
        let (place, found) = (
            (self.lanes.roster().epoch, self.position),
            self.lanes.results.len(),
        );
        let room = self.shared.writing.max_payload();
        let notice = |result| Notice::of(result, place, self.now, room);
        let notices: Vec<_> = self.lanes.results.drain(..).filter_map(notice).collect();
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
        let totals = self.lanes.tally();
        self.governor.observe(Stint {
            elapsed: now - begun,
            covered: (self.now - arrival).to_std(),
            work: totals.work - work,
            ..std::mem::take(&mut self.stint)
        });
        self.lanes.set_budget(self.governor.budget());
        self.begun = (now, self.now, totals.work);
        if now - self.reported.0 >= REPORT_EVERY {
            let (_, before) = std::mem::replace(&mut self.reported, (now, totals));
            let missed = totals.missed - before.missed;
            let all = missed + (totals.taken - before.taken);
            lock(&self.shared.activity).shed = missed as f64 / all.max(1) as f64;
        }
    }
}
