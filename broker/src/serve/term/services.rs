//! Starts what only the first shard runs: the API, the sources and the jobs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::watch;

use super::Term;
use crate::serve::Process;
use crate::serve::analyses::Analyses;
use crate::serve::annotators::Annotators;
use crate::serve::api::{Api, Local};
use crate::serve::archive::Archive;
use crate::serve::audit::Audit;
use crate::serve::collab::Collab;
use crate::serve::intake::Intake;
use crate::serve::log::Log;
use crate::serve::past::Past;
use crate::serve::reserve::Reserve;
use crate::serve::warden::Warden;

/// How long changes wait for the shards that `--shards` asks for.
const GROWTH: Duration = Duration::from_secs(20);

/// What the first shard has yet to start when its `Start` record is applied.
pub(super) struct Services {
    intake: Arc<Intake>,
    past: Past,
    collab: Collab,
    archive: Archive,
    is_ready: watch::Sender<bool>,
}

impl Term {
    /// Starts what the first shard needs even during its replay, when the API answers for `status`.
    pub(super) async fn open_api(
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

    pub(super) async fn start_services(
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
}
