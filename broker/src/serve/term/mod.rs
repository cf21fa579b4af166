//! One term as a shard's leader: restores its engine, starts its parts, and stops them in order.
//!
//! Invariant: matching, checkpoints and purging do not wait for this broker's `Start` record, for
//! which a full store has no room. Changes, the sources and the ticks do.

mod restore;
mod services;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Mutex, oneshot};

use self::restore::Restored;
use super::api::Local;
use super::archive::Archive;
use super::checkpoint::Checkpoints;
use super::cluster::{Lease, Peers, Role, Seat};
use super::jetstream::{Denial, Link, NO_STREAM, RETRY, is_passing};
use super::log::Log;
use super::smoothing::Smoothing;
use super::ticker::Ticker;
use super::upkeep::Upkeep;
use super::{Process, Tasks, driver, first_to_end, persist};

/// How long a stop waits for results and a checkpoint to be stored. The next start does the rest.
const DRAIN: Duration = Duration::from_secs(5);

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
        let Restored {
            stores,
            relay,
            driver,
            checkpoints,
            epoch,
            deadlines,
        } = self.restore(process, nats, seat, &log).await?;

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

        let claim = || async { Ok(log.claim(process.state_cap).await?) };
        let start = tokio::select! {
            biased;
            error = self.failure() => return Err(error),
            start = persist("write to the log", claim) => start,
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
