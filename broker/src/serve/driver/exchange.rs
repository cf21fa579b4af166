//! The driver's end of the relay between shards.
//!
//! Invariant: an entry is applied only after all that higher shards exported at it is in the engine.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use tokio::runtime::Handle as Runtime;
use tokio::sync::mpsc;

use super::Driver;
use super::handle::Look;
use crate::serve::cluster::relay::{Exporter, Importer, Place, Receipt};

/// How often a driver that waits for another shard looks up.
const LOOK_UP: Duration = Duration::from_millis(20);
/// Past this, the wait is a problem to report.
const LONG_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Exchange {
    exporter: Option<Exporter>,
    /// Taken while the driver waits on it.
    importer: Option<Importer>,
    runtime: Runtime,
    /// The last entry whose exports are yet to be sent.
    unsent: Option<Place>,
}

impl Exchange {
    pub(super) fn new(exporter: Option<Exporter>, importer: Importer) -> Self {
        Self {
            exporter,
            importer: Some(importer),
            runtime: Runtime::current(),
            unsent: None,
        }
    }

    pub(super) fn receipt(&self) -> Option<Receipt> {
        self.exporter.as_ref().map(Exporter::receipt)
    }
}

impl Driver {
    /// Readies the engine for the entry at `place`. While it waits, it answers `asks`. Says how long
    /// that was.
    pub(super) fn exchange_for(
        &mut self,
        place: Place,
        asks: &mut mpsc::Receiver<Look>,
    ) -> Result<Duration> {
        let mut waited = Duration::ZERO;
        let mask = self.catalog.engine.imports();
        let awaits = |importer: &mut Importer| importer.awaited(mask, place).is_some();
        if let Some(mut importer) = self.exchange.importer.take_if(awaits) {
            // Others may be waiting for this shard in turn.
            self.flush();
            let begun = Instant::now();
            self.import(&mut importer, place, asks)?;
            waited = begun.elapsed();
            self.exchange.importer = Some(importer);
        }
        if self.catalog.engine.exports() {
            self.exchange.unsent = Some(place);
        }
        Ok(waited)
    }

    pub(super) fn export(&mut self) {
        let exchange = &mut self.exchange;
        if let Some((through, exporter)) = exchange.unsent.take().zip(exchange.exporter.as_mut()) {
            exporter.send(through, self.catalog.engine.take_exports());
        }
    }

    fn import(
        &mut self,
        importer: &mut Importer,
        place: Place,
        asks: &mut mpsc::Receiver<Look>,
    ) -> Result<()> {
        let runtime = self.exchange.runtime.clone();
        while let Some(shard) = importer.awaited(self.catalog.engine.imports(), place) {
            let mut next = std::pin::pin!(importer.next(shard, place));
            let mut waited = Duration::ZERO;
            let parcel = loop {
                match runtime.block_on(async { tokio::time::timeout(LOOK_UP, &mut next).await }) {
                    Ok(parcel) => break parcel,
                    Err(_) if self.progress.is_stopped.load(Ordering::Relaxed) => bail!("stopped"),
                    Err(_) => self.answer(asks),
                }
                waited += LOOK_UP;
                if waited == LONG_WAIT {
                    let wait = anyhow!("matching waits for the topics of shard {shard}");
                    self.metrics.report("imports", &Err(wait));
                }
            };
            if waited >= LONG_WAIT {
                self.metrics.report("imports", &Ok(()));
            }
            let unreadable = || format!("cannot read what shard {shard} has relayed");
            for exports in parcel.with_context(unreadable)? {
                self.catalog
                    .engine
                    .import(&exports)
                    .with_context(unreadable)?;
            }
        }
        Ok(())
    }
}
