//! Keeps fresh subscriptions timely while the engine is behind.
//!
//! Invariant: nothing here writes to the log or changes the driver's state, so exact results are
//! the same with and without it.

mod detector;
mod metrics;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use harken_sdk::Load;
use tokio::sync::watch;
use tokio::time::Instant;

use self::detector::{Detector, Sample};
pub(super) use self::metrics::Metrics;
use super::delivery::wall_clock;
use super::driver::{self, Demand};
use super::jetstream::RETRY;
use super::log::Log;
use super::{Process, Tasks};

/// What the mode is judged by while no subscription is fresh.
const USUAL_BOUND: Duration = Duration::from_secs(5);
const SAMPLES_PER_BOUND: u32 = 10;
const LONGEST_SAMPLE: Duration = Duration::from_millis(500);
const DEMAND_EVERY: Duration = Duration::from_millis(250);

/// One term's watch over its load.
#[derive(Clone)]
pub(super) struct Smoothing(Arc<Shared>);

struct Shared {
    log: Log,
    driver: driver::Handle,
    demand: watch::Sender<Demand>,
    load: watch::Sender<Load>,
}

impl Smoothing {
    pub(super) fn start(
        _process: &Process,
        log: &Log,
        driver: &driver::Handle,
        tasks: &mut Tasks,
    ) -> Self {
        let shared = Arc::new(Shared {
            log: log.clone(),
            driver: driver.clone(),
            demand: watch::Sender::default(),
            load: watch::Sender::default(),
        });
        tasks.spawn(Arc::clone(&shared).keep_demand());
        tasks.spawn(Arc::clone(&shared).keep_sampling());
        Self(shared)
    }

    /// Never waits.
    pub(super) fn load(&self) -> Load {
        let mut load = self.0.load.borrow().clone();
        load.fresh = self.0.demand.borrow().count;
        load
    }
}

impl Shared {
    /// Apart from the sampling, which must go on while the driver waits for NATS.
    async fn keep_demand(self: Arc<Self>) -> Result<()> {
        loop {
            let demand = self.driver.demand().await?;
            self.demand
                .send_if_modified(|known| std::mem::replace(known, demand) != demand);
            tokio::time::sleep(DEMAND_EVERY).await;
        }
    }

    async fn keep_sampling(self: Arc<Self>) -> Result<()> {
        let begun = Instant::now();
        let first = self.sample(begun).await;
        let oldest = self.log.stream.next_from(first.position + 1, ">").await;
        let waited = oldest.ok().flatten().map(|it| wall_clock() - it.stamp);
        let mut detector = Detector::new(first, waited.map_or(Duration::ZERO, |it| it.to_std()));
        loop {
            self.load.send_replace(detector.load());
            let bound = self.demand.borrow().tightest.unwrap_or(USUAL_BOUND);
            tokio::time::sleep(LONGEST_SAMPLE.min(bound / SAMPLES_PER_BOUND)).await;
            detector.observe(self.sample(begun).await, bound);
        }
    }

    /// Waits for as long as NATS is away.
    async fn sample(&self, begun: Instant) -> Sample {
        loop {
            if let Ok(head) = self.log.head().await {
                return Sample {
                    at: begun.elapsed(),
                    head,
                    position: self.driver.position(),
                    work: self.driver.work(),
                };
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}
