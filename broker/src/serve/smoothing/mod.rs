//! Keeps fresh subscriptions timely while the engine is behind.
//!
//! ```text
//! log's head ─► head ─► worker (the lanes, under a governor) ─► provisional.<owner>.<name>
//!     └─► detector ─► episode ◄─ the driver's roster
//! ```
//!
//! Invariant: nothing here writes to the log or changes the driver's state, so exact results are
//! the same with and without it.

mod clock;
mod detector;
mod episode;
mod governor;
mod head;
mod lanes;
mod metrics;
mod notice;
mod sentry;
mod worker;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use harken_sdk::Load;
use tokio::sync::watch;

use self::detector::{Detector, Sample};
pub(super) use self::metrics::Metrics;
use super::driver::{self, Ahead, Demand, Roster};
use super::jetstream::RETRY;
use super::log::Log;
use super::{Connections, Tasks, lock};
use crate::clock::wall_clock;

/// What the mode is judged by while no subscription is fresh, or all have a longer bound.
const USUAL_BOUND: Duration = Duration::from_secs(5);
const SAMPLES_PER_BOUND: u32 = 10;
const DEMAND_EVERY: Duration = Duration::from_millis(250);

/// One term's watch over its load.
#[derive(Clone)]
pub(super) struct Smoothing(Arc<Shared>);

struct Shared {
    log: Log,
    driver: driver::Handle,
    control: async_nats::Client,
    reading: async_nats::Client,
    writing: async_nats::Client,
    metrics: Arc<super::metrics::Metrics>,
    demand: watch::Sender<Demand>,
    /// The changes to subscriptions that wait in the log, oldest first. The API bounds them.
    ahead: watch::Sender<Vec<Arc<Ahead>>>,
    /// Of those with the tightest bound, so that the lane can start while the driver is stuck in
    /// one slow entry.
    ready: Mutex<Arc<Roster>>,
    pulse: watch::Sender<Pulse>,
    activity: Mutex<Activity>,
}

/// The latest sample, and what the detector makes of it.
#[derive(Clone)]
struct Pulse {
    /// A moment at which the log ended at `head`, or before it.
    asked: Instant,
    head: u64,
    load: Load,
    /// Shorter bounds are threatened.
    safe_bound: Duration,
}

/// Of the provisional lane.
#[derive(Clone, Copy, Default)]
struct Activity {
    members: u64,
    shed: f64,
}

impl Smoothing {
    pub(super) fn start(
        nats: &Connections,
        metrics: &Arc<super::metrics::Metrics>,
        log: &Log,
        driver: &driver::Handle,
        tasks: &mut Tasks,
    ) -> Self {
        let shared = Arc::new(Shared {
            log: log.clone(),
            driver: driver.clone(),
            control: nats.control.clone(),
            reading: nats.reading.clone(),
            writing: nats.writing.clone(),
            metrics: Arc::clone(metrics),
            demand: watch::Sender::default(),
            ahead: watch::Sender::default(),
            pulse: watch::Sender::new(Pulse {
                asked: Instant::now(),
                head: 0,
                load: Load::default(),
                safe_bound: Duration::ZERO,
            }),
            ready: Mutex::default(),
            activity: Mutex::default(),
        });
        tasks.spawn(Arc::clone(&shared).keep_demand());
        tasks.spawn(Arc::clone(&shared).keep_sampling());
        tasks.spawn(Arc::clone(&shared).keep_fresh());
        Self(shared)
    }

    /// Never waits.
    pub(super) fn load(&self) -> Load {
        let mut load = self.0.pulse.borrow().load.clone();
        let Activity { members, shed } = *lock(&self.0.activity);
        (load.provisional, load.shed) = (members, shed);
        load.fresh = self.0.demand.borrow().count;
        load
    }

    /// Has the provisional lane heed a change that is about to enter the log, for as long as what
    /// this gives is kept.
    pub(super) fn expect(&self, change: Ahead) -> Expectation<'_> {
        let change = Arc::new(change);
        self.0
            .ahead
            .send_modify(|all| all.push(Arc::clone(&change)));
        Expectation(&self.0, change)
    }
}

pub(super) struct Expectation<'a>(&'a Shared, Arc<Ahead>);

impl Drop for Expectation<'_> {
    fn drop(&mut self) {
        let Self(shared, change) = self;
        (shared.ahead).send_modify(|all| all.retain(|other| !Arc::ptr_eq(other, change)));
    }
}

impl Shared {
    /// The tightest that any subscription asks for, or is about to.
    fn bound(&self) -> Duration {
        let present = self.demand.borrow().tightest;
        let ahead = self.ahead.borrow();
        let bounds = ahead.iter().filter_map(|it| it.bound()).chain(present);
        bounds.fold(USUAL_BOUND, Duration::min)
    }

    /// Apart from the sampling, which must go on while the driver waits for NATS.
    async fn keep_demand(self: Arc<Self>) -> Result<()> {
        let mut ready_policy = 0;
        loop {
            let demand = self.driver.demand().await?;
            let policy = self.driver.policy_position();
            if demand != *self.demand.borrow() || policy != ready_policy {
                ready_policy = policy;
                let known = Arc::clone(&lock(&self.ready));
                let ready = match demand.tightest.filter(|bound| *bound <= USUAL_BOUND) {
                    Some(bound) => {
                        let past_it = bound + Duration::from_nanos(1);
                        self.driver.roster(past_it, Vec::new(), known).await?
                    }
                    None => Roster::default(),
                };
                *lock(&self.ready) = Arc::new(ready);
                self.demand.send_replace(demand);
            }
            tokio::time::sleep(DEMAND_EVERY).await;
        }
    }

    async fn keep_sampling(self: Arc<Self>) -> Result<()> {
        let begun = Instant::now();
        let (mut asked, mut sample) = self.sample(begun).await;
        let oldest = self.log.stream.next_from(sample.position + 1, ">").await;
        let waited = oldest.ok().flatten().map(|it| wall_clock() - it.stamp);
        let mut detector = Detector::new(sample, waited.map_or(Duration::ZERO, |it| it.to_std()));
        loop {
            self.pulse.send_replace(Pulse {
                asked,
                head: sample.head,
                load: detector.load(),
                safe_bound: detector.safe_bound(),
            });
            tokio::time::sleep(self.bound() / SAMPLES_PER_BOUND).await;
            (asked, sample) = self.sample(begun).await;
            detector.observe(sample, self.bound());
        }
    }

    /// Also gives the moment at which it asked. Waits for as long as NATS is away.
    async fn sample(&self, begun: Instant) -> (Instant, Sample) {
        loop {
            let asked = Instant::now();
            if let Ok(head) = self.log.head().await {
                let sample = Sample {
                    at: begun.elapsed(),
                    head,
                    position: self.driver.position(),
                    work: self.driver.work(),
                };
                return (asked, sample);
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}
