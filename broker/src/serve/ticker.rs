//! Writes a tick when the wall clock passes the driver's next deadline, so that time moves on in a
//! silent log, and moves the same way in a replay.
//!
//! Invariant: a tick calls a followed source drained only if its stream held nothing beyond what
//! the driver had already applied.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use harken_lang::Time;
use tokio::sync::watch;

use super::delivery::Deadline;
use super::driver::{self, Wanted};
use super::jetstream::{RETRY, Stream};
use super::log::{Log, Record};

/// Bounds what ticks add to the log.
const SPACING: Duration = Duration::from_millis(20);
/// A stream that does not answer must not hold up the ticks of other sources for long.
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const PROBES_AT_ONCE: usize = 64;

pub(super) struct Ticker {
    pub(super) nats: async_nats::Client,
    pub(super) log: Log,
    pub(super) driver: driver::Handle,
}

impl Ticker {
    pub(super) async fn run(self, mut deadlines: watch::Receiver<Option<Deadline>>) -> Result<()> {
        loop {
            let next = *deadlines.borrow_and_update();
            let due = async {
                match next {
                    Some(deadline) => deadline.passed().await,
                    None => std::future::pending::<Time>().await,
                }
            };
            tokio::select! {
                biased;
                due = due => self.tick(due).await?,
                changed = deadlines.changed() => changed.context("the engine has stopped")?,
            }
        }
    }

    async fn tick(&self, due: Time) -> Result<()> {
        let sources = self
            .driver
            .inspect(|catalog| catalog.sources.wanted())
            .await?;
        let drained = stream::iter(sources)
            .map(|source| self.if_drained(source))
            .buffered(PROBES_AT_ONCE)
            .filter_map(std::future::ready)
            .collect()
            .await;
        let tick = Record::Tick {
            until: due.nanos(),
            drained,
        };
        let is_written = self.log.submit(&tick).await.is_ok();
        tokio::time::sleep(if is_written { SPACING } else { RETRY }).await;
        Ok(())
    }

    /// The source's id, if it is followed and surely has nothing more to come.
    async fn if_drained(&self, source: Wanted) -> Option<u64> {
        let following = source.following?;
        let stream = Stream::new(&self.nats, &following.stream);
        let probe = stream.ends_at(following.through, source.subject.as_str());
        matches!(
            tokio::time::timeout(PROBE_TIMEOUT, probe).await,
            Ok(Ok(true))
        )
        .then_some(source.id)
    }
}
