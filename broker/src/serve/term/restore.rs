//! Begins a term: finds where the last one left off, and sets the driver going from there.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::{Mutex, watch};

use super::{Interrupted, Term};
use crate::serve::checkpoint::Checkpoints;
use crate::serve::cluster::Seat;
use crate::serve::cluster::relay::{Exporter, Importer, Relay};
use crate::serve::delivery::{Deadline, Stores};
use crate::serve::driver::{self, Driver, Wiring};
use crate::serve::log::{Log, STREAM};
use crate::serve::{Connections, Process};

/// A driver that is replaying the log, and what it writes to.
pub(super) struct Restored {
    pub(super) stores: Stores,
    pub(super) relay: Option<Relay>,
    pub(super) driver: driver::Handle,
    pub(super) checkpoints: Arc<Mutex<Checkpoints>>,
    pub(super) epoch: u64,
    pub(super) deadlines: watch::Receiver<Option<Deadline>>,
}

impl Term {
    pub(super) async fn restore(
        &mut self,
        process: &Process,
        nats: &Connections,
        seat: &Seat,
        log: &Log,
    ) -> Result<Restored> {
        let (shard, metrics) = (seat.shard, &seat.metrics);
        let (stores, relay, (mut checkpoints, mut state)) = tokio::try_join!(
            Stores::open(nats, shard, &process.settings.audit),
            Relay::open(nats, shard),
            Checkpoints::open(nats, shard, log, Arc::clone(metrics)),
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
        let delivery = stores.start(log, state.catalog.epoch, resume.fits, metrics, tasks);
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
        Ok(Restored {
            stores,
            relay,
            driver,
            checkpoints,
            epoch,
            deadlines,
        })
    }
}
