//! One term as the leader: restores the engine, starts its parts, and stops them in order.
//!
//! Invariant: matching, checkpoints and purging do not wait for this broker's `Start` record, for
//! which a full store has no room. The API, the sources and the ticks do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Mutex;

use super::analyses::Analyses;
use super::annotators::Annotators;
use super::api::Api;
use super::archive::Archive;
use super::checkpoint::Checkpoints;
use super::delivery::Stores;
use super::driver::{self, Driver};
use super::intake::Intake;
use super::jetstream::RETRY;
use super::log::Log;
use super::past::Past;
use super::reserve::Reserve;
use super::smoothing::Smoothing;
use super::ticker::Ticker;
use super::upkeep::Upkeep;
use super::{Process, Role, Tasks, first_to_end, leader};

/// How long a stop waits for results and a checkpoint to be stored. The next start does the rest.
const DRAIN: Duration = Duration::from_secs(5);

/// Why a term ends while its broker goes on.
#[derive(Debug, thiserror::Error)]
pub(super) enum Interrupted {
    #[error("another broker has taken over")]
    Deposed,
    #[error("the log has been purged, replaced or cut short")]
    LogChanged,
}

#[derive(Default)]
pub(super) struct Term {
    /// Those that bring work to the driver.
    upstream: Tasks,
    /// The driver, and those that take work from it.
    downstream: Tasks,
    running: Option<(driver::Handle, Arc<Mutex<Checkpoints>>)>,
}

impl Term {
    /// Leads until that is no longer possible, and says why.
    pub(super) async fn run(&mut self, process: &Process) -> anyhow::Error {
        match self.start(process).await {
            Ok(()) => self.failure().await,
            Err(error) => error,
        }
    }

    async fn start(&mut self, process: &Process) -> Result<()> {
        let Process { nats, metrics, .. } = process;
        let log = Log::open(nats).await?;
        self.upstream
            .spawn(leader::hold(nats.control.clone(), log.clone()));
        let stores = Stores::open(nats).await?;
        let (checkpoints, mut state) = Checkpoints::open(nats, &log, Arc::clone(metrics)).await?;

        let resume = log.resume(state.mark).await?;
        let (outbox, epoch) = stores
            .start(
                &log,
                state.catalog.epoch,
                resume.fits,
                metrics,
                &mut self.downstream,
            )
            .await?;
        state.catalog.epoch = epoch;
        let deadlines = outbox.deadlines();
        let driver = Driver::spawn(
            state,
            resume.after,
            log.instance(),
            outbox,
            Arc::clone(metrics),
            &mut self.downstream,
        )?;
        self.upstream
            .spawn(log.clone().feed(resume.after, driver.clone()));
        let checkpoints = Arc::new(Mutex::new(checkpoints));
        self.running = Some((driver.clone(), Arc::clone(&checkpoints)));
        let archive = Archive::start(process, &log, &stores, &driver, epoch, &mut self.upstream)?;
        let upkeep = Upkeep {
            archive: archive.clone(),
            log: log.clone(),
            stores: stores.clone(),
            driver: driver.clone(),
            checkpoints,
            epoch,
            settings: process.settings.clone(),
            metrics: Arc::clone(metrics),
        };
        self.upstream.spawn(upkeep.run());
        let reserve = Reserve::open(&nats.writing, log.clone(), Arc::clone(metrics)).await?;
        self.upstream.spawn(reserve.run());
        let smoothing = Smoothing::start(process, &log, &driver, &mut self.upstream);
        let role = |is_ready| Role::Leading {
            log: log.clone().into(),
            driver: driver.clone(),
            smoothing: smoothing.clone(),
            is_ready,
        };
        process.role.send_replace(role(false));

        let start = tokio::select! {
            biased;
            error = self.failure() => return Err(error),
            start = claim(&log, process.state_cap) => start,
        };
        leader::announce(&nats.control, start).await?;
        let intake = Arc::new(Intake::new(nats, log.clone(), driver.clone()));
        intake
            .reconcile()
            .await
            .context("cannot open the sources")?;
        self.upstream.spawn(Arc::clone(&intake).keep_reconciled());
        let ticker = Ticker {
            nats: nats.control.clone(),
            log: log.clone(),
            driver: driver.clone(),
        };
        self.upstream.spawn(ticker.run(deadlines));
        let past = Past::new(
            log.clone(),
            driver.clone(),
            archive.clone(),
            Arc::clone(metrics),
        );
        self.upstream.spawn(past.clone().run());
        let analyses = Analyses {
            log: log.clone(),
            driver: driver.clone(),
            archive: archive.clone(),
            metrics: Arc::clone(metrics),
        };
        self.upstream.spawn(analyses.run());
        let annotators = Annotators::new(nats.archiving.clone(), log.clone(), driver.clone());
        self.upstream.spawn(annotators.run());
        let api = Api {
            past,
            smoothing: smoothing.clone(),
            nats: nats.control.clone(),
            own_server: process.own_server,
            log: log.clone(),
            driver: driver.clone(),
            intake,
            stores,
            archive,
            metrics: Arc::clone(metrics),
        };
        api.start(&mut self.upstream).await?;
        tracing::info!(epoch, position = start, "leading");
        process.role.send_replace(role(true));
        Ok(())
    }

    async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            biased;
            error = first_to_end(&mut self.downstream) => error,
            error = first_to_end(&mut self.upstream) => error,
        }
    }

    /// Stops reading the log, and stores what the engine has in hand.
    pub(super) async fn finish(mut self) {
        self.upstream.shutdown().await;
        if let Some((driver, checkpoints)) = self.running.take() {
            let stored = async { checkpoints.lock().await.write(&driver).await };
            if !matches!(tokio::time::timeout(DRAIN, stored).await, Ok(Ok(()))) {
                tracing::warn!("stopping with work in hand; the next start takes it up");
            }
        }
        self.abandon().await;
    }

    pub(super) async fn abandon(mut self) {
        self.upstream.shutdown().await;
        self.downstream.shutdown().await;
        if let Some((driver, _)) = self.running {
            driver.stop();
        }
    }
}

/// Writes this broker's `Start` record, waits until the driver has got there, and gives its place.
async fn claim(log: &Log, state_cap: usize) -> u64 {
    let mut has_warned = false;
    loop {
        match log.claim(state_cap).await {
            Ok(start) => return start,
            Err(refusal) if !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!("cannot write to the log: {refusal}; trying on");
            }
            Err(_) => {}
        }
        tokio::time::sleep(RETRY).await;
    }
}
