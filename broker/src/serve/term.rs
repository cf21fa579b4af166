//! One term as a shard's leader: restores its engine, starts its parts, and stops them in order.
//!
//! Invariant: matching, checkpoints and purging do not wait for this broker's `Start` record, for
//! which a full store has no room. Changes, the sources and the ticks do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Mutex, oneshot, watch};

use super::analyses::Analyses;
use super::annotators::Annotators;
use super::api::{Api, Local};
use super::archive::Archive;
use super::audit::Audit;
use super::checkpoint::Checkpoints;
use super::cluster::relay::{Exporter, Importer, Relay};
use super::cluster::{Lease, Peers, Role, Seat};
use super::collab::Collab;
use super::delivery::Stores;
use super::driver::{self, Driver, Wiring};
use super::intake::Intake;
use super::jetstream::{Denial, Link, NO_STREAM, RETRY, is_passing};
use super::log::{Log, STREAM};
use super::past::Past;
use super::reserve::Reserve;
use super::smoothing::Smoothing;
use super::ticker::Ticker;
use super::upkeep::Upkeep;
use super::warden::Warden;
use super::{Process, Tasks, first_to_end};

/// How long a stop waits for results and a checkpoint to be stored. The next start does the rest.
const DRAIN: Duration = Duration::from_secs(5);
/// How long changes wait for the shards that `--shards` asks for.
const GROWTH: Duration = Duration::from_secs(20);

/// Why a term ends while its broker goes on.
#[derive(Debug, thiserror::Error)]
pub(super) enum Interrupted {
    #[error("another broker has taken over")]
    Deposed,
    #[error("the log has been purged, replaced or cut short")]
    LogChanged,
    #[error("the first shard has no checkpoint yet that this one can start from")]
    NoStartingPoint,
    #[error("a checkpoint was replaced while it was being read")]
    Overtaken,
    /// A rival was quicker, or the store is full.
    #[error("the shard cannot begin without a checkpoint")]
    Unsaved,
}

/// Leads the seat's shard until `stop` is dropped or that is no longer possible. Fails only if a
/// new start could not mend the cause.
pub(super) async fn lead(
    process: &Process,
    seat: &Arc<Seat>,
    stop: oneshot::Receiver<()>,
) -> Result<()> {
    let (link, mut term) = (Link::new(&process.nats.control), Term::default());
    let error = tokio::select! {
        error = term.run(process, seat) => Some(error),
        _ = stop => None,
    };
    let was_cut_off = !seat.is_ready() && link.is_broken();
    seat.set_role(Role::Restoring);
    match error {
        Some(_) => term.abandon().await,
        None => term.finish().await,
    }
    seat.metrics.clear_troubles();
    if let Some(error) = error {
        // A cluster's servers hear of a new stream one by one, and a start makes any that is missing.
        let is_mendable = error.is::<Interrupted>() || Denial::is(&error, NO_STREAM);
        if !(is_mendable || is_passing(&error) || was_cut_off) {
            return Err(error);
        }
        tracing::warn!(shard = %seat.shard, "{error:#}; starting over");
        tokio::time::sleep(RETRY).await;
    }
    seat.set_role(Role::StandingBy);
    Ok(())
}

#[derive(Default)]
struct Term {
    /// Those that bring work to the driver.
    upstream: Tasks,
    /// The driver, those that take work from it, and the lease.
    downstream: Tasks,
    running: Option<(driver::Handle, Arc<Mutex<Checkpoints>>)>,
}

/// What the first shard has yet to start when its `Start` record is applied.
struct Services {
    intake: Arc<Intake>,
    past: Past,
    collab: Collab,
    archive: Archive,
    is_ready: watch::Sender<bool>,
}

impl Term {
    /// Leads until that is no longer possible, and says why.
    async fn run(&mut self, process: &Process, seat: &Arc<Seat>) -> anyhow::Error {
        match self.start(process, seat).await {
            Ok(()) => self.failure().await,
            Err(error) => error,
        }
    }

    async fn start(&mut self, process: &Process, seat: &Arc<Seat>) -> Result<()> {
        let (shard, metrics) = (seat.shard, &seat.metrics);
        let nats = &process.connections(shard).await?;
        let log = Log::open(nats, shard).await?;
        let lease = Lease::take(&process.cluster, seat).await?;
        self.downstream.spawn(lease.hold(log.clone()));
        let (stores, relay, (mut checkpoints, mut state)) = tokio::try_join!(
            Stores::open(nats, shard, &process.settings.audit),
            Relay::open(nats, shard),
            Checkpoints::open(nats, shard, &log, Arc::clone(metrics)),
        )?;

        let resume = log.resume(state.mark).await?;
        if !resume.fits {
            checkpoints.ensure_unchanged().await?;
            tracing::error!(
                "{STREAM} has been purged, replaced or cut short, and does not go on from position \
                 {}; events and changes may be lost",
                state.mark.position
            );
        }
        let tasks = &mut self.downstream;
        let delivery = stores.start(&log, state.catalog.epoch, resume.fits, metrics, tasks);
        let (outbox, epoch) = delivery.await?;
        state.catalog.epoch = epoch;
        let (after, shards) = (resume.after.position, state.catalog.engine.shards());
        // After a break in the log, the other shards go on from this very state.
        if shards > 1 && checkpoints.is_of_other_epoch(epoch) {
            (state.mark, state.is_unsaved) = (resume.after, true);
        }
        let (deadlines, is_unsaved) = (outbox.deadlines(), state.is_unsaved);
        let export = |relay| Exporter::start(relay, nats, Arc::clone(metrics), tasks);
        let wiring = Wiring {
            instance: log.instance().to_owned(),
            outbox,
            exporter: relay.clone().map(export),
            importer: Importer::new(nats),
            metrics: Arc::clone(metrics),
        };
        let driver = Driver::spawn(state, after, wiring, &mut self.downstream)?;
        if is_unsaved {
            let stored = checkpoints.write(&driver).await;
            stored.context(Interrupted::Unsaved)?;
        }
        let feed = log.clone().feed(after, driver.clone(), shards <= shard.0);
        self.upstream.spawn(feed);
        let checkpoints = Arc::new(Mutex::new(checkpoints));
        self.running = Some((driver.clone(), Arc::clone(&checkpoints)));

        let archive = (shard.is_first())
            .then(|| Archive::start(process, metrics, &log, &driver, epoch, &mut self.upstream))
            .transpose()?;
        let upkeep = Upkeep {
            seat: Arc::clone(seat),
            cluster: Arc::clone(&process.cluster),
            archive: archive.clone(),
            log: log.clone(),
            stores: stores.clone(),
            relay,
            driver: driver.clone(),
            checkpoints,
            epoch,
            settings: process.settings.clone(),
        };
        self.upstream.spawn(upkeep.run());
        let local = Local {
            smoothing: Smoothing::start(nats, metrics, &log, &driver, &mut self.upstream),
            driver: driver.clone(),
            stores,
            seat: Arc::clone(seat),
        };
        let peers = Peers(nats.control.clone());
        self.upstream.spawn(local.clone().serve(peers));
        let role = |is_ready| Role::Leading {
            log: log.clone().into(),
            driver: driver.clone(),
            smoothing: local.smoothing.clone(),
            archive: archive.clone(),
            epoch,
            is_ready,
        };
        seat.set_role(role(false));
        let services = match archive.clone() {
            Some(archive) => Some(self.open_api(process, &log, &local, archive).await?),
            None => None,
        };

        let start = tokio::select! {
            biased;
            error = self.failure() => return Err(error),
            start = claim(&log, process.state_cap) => start,
        };
        Lease::announce(&nats.control, shard, start).await?;
        if let Some(services) = services {
            self.start_services(process, &log, &local, services).await?;
        }
        let ticker = Ticker {
            nats: nats.control.clone(),
            log: log.clone(),
            driver: driver.clone(),
        };
        self.upstream.spawn(ticker.run(deadlines));
        tracing::info!(%shard, epoch, position = start, "leading");
        seat.set_role(role(true));
        Ok(())
    }

    /// Starts what the first shard needs even during its replay, when the API answers for `status`.
    async fn open_api(
        &mut self,
        process: &Process,
        log: &Log,
        local: &Local,
        archive: Archive,
    ) -> Result<Services> {
        let (nats, driver, metrics) = (&process.nats, &local.driver, &local.seat.metrics);
        let reserve = Reserve::open(nats, log.clone(), Arc::clone(metrics)).await?;
        self.upstream.spawn(reserve.run());
        let services = Services {
            intake: Arc::new(Intake::new(nats, log.clone(), driver.clone())),
            past: Past::new(
                log.clone(),
                driver.clone(),
                archive.clone(),
                Arc::clone(metrics),
            ),
            collab: Collab::new(log.clone(), driver.clone(), local.stores.clone()),
            archive,
            is_ready: watch::Sender::new(false),
        };
        let trail = local.stores.trail.clone();
        let trail = trail.context("the first shard has no audit stream")?;
        let api = Api {
            audit: Arc::new(Audit::new(log.clone(), driver.clone(), trail)),
            nats: nats.control.clone(),
            logins: process.logins.clone(),
            cluster: Arc::clone(&process.cluster),
            local: local.clone(),
            log: log.clone(),
            driver: driver.clone(),
            intake: Arc::clone(&services.intake),
            past: services.past.clone(),
            collab: services.collab.clone(),
            archive: services.archive.clone(),
            metrics: Arc::clone(metrics),
            is_ready: services.is_ready.subscribe(),
            last_change: Default::default(),
            last_status: Default::default(),
            listings: Default::default(),
        };
        api.start(&mut self.upstream).await?;
        Ok(services)
    }

    async fn start_services(
        &mut self,
        process: &Process,
        log: &Log,
        Local { driver, seat, .. }: &Local,
        services: Services,
    ) -> Result<()> {
        let warden = Warden {
            driver: driver.clone(),
            logins: process.logins.clone(),
            doors: process.doors,
        };
        self.upstream.spawn(warden.start().await?);
        let reconciled = services.intake.reconcile().await;
        reconciled.context("cannot open the sources")?;
        self.upstream.spawn(services.intake.keep_reconciled());
        self.upstream.spawn(services.past.run());
        self.upstream.spawn(services.collab.run());
        let analyses = Analyses {
            log: log.clone(),
            driver: driver.clone(),
            archive: services.archive,
            metrics: Arc::clone(&seat.metrics),
        };
        self.upstream.spawn(analyses.run());
        let annotators =
            Annotators::new(process.nats.archiving.clone(), log.clone(), driver.clone());
        self.upstream.spawn(annotators.run());
        let (driver, wanted) = (driver.clone(), process.settings.cluster.shards);
        self.upstream.spawn(async move {
            // A subscription that keeps state stays where it is put, so it waits for all shards.
            let _ = tokio::time::timeout(GROWTH, driver.has_shards(wanted)).await;
            services.is_ready.send_replace(true);
            std::future::pending().await
        });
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
    async fn finish(mut self) {
        self.upstream.shutdown().await;
        if let Some((driver, checkpoints)) = &self.running {
            let stored = async { checkpoints.lock().await.write(driver).await };
            if !matches!(tokio::time::timeout(DRAIN, stored).await, Ok(Ok(()))) {
                tracing::warn!("stopping with work in hand; the next start takes it up");
            }
        }
        self.abandon().await;
    }

    async fn abandon(mut self) {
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
