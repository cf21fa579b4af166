//! Checkpoints: which to start from, which to keep, and writing the next.
//!
//! Invariant: a checkpoint is written only after every result before it is stored. No two share a
//! byte, so damage to one spares the rest. NATS syncs to disk every two minutes at worst, so one
//! that is older than that is always kept, for after a power cut.

mod blob;
mod slot;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use harken_lang::{Duration, Time};
use harken_matcher::BadCheckpoint;

use self::slot::{Head, Slot, Unreadable};
use super::Connections;
use super::cluster::Shard;
use super::driver::{self, State};
use super::log::Log;
use super::metrics::Metrics;
use super::term::Interrupted;

const SLOTS: usize = 4;
const SYNCED_AFTER: Duration = Duration::from_nanos(180_000_000_000);

pub(super) struct Checkpoints {
    slots: Vec<Slot>,
    metrics: Arc<Metrics>,
}

impl Checkpoints {
    /// Gives the state of the shard's newest checkpoint that is whole, or that of a new broker.
    ///
    /// A shard that has none which fits the log borrows the first shard's. So does one that has
    /// missed a break in the log, since all must go on from one catalog.
    pub(super) async fn open(
        nats: &Connections,
        shard: Shard,
        log: &Log,
        metrics: Arc<Metrics>,
    ) -> Result<(Self, State)> {
        let mut own = Self::of(nats, shard, &metrics).await?;
        if shard.is_first() {
            let state = own.restore(log).await?.unwrap_or_else(State::new);
            return Ok((own, state));
        }
        let mut first = Self::of(nats, Shard::FIRST, &metrics).await?;
        if own.newest_epoch() >= first.newest_epoch()
            && let Some(state) = own.newest_fitting(log).await?
        {
            return Ok((own, state));
        }
        let has_all = log.stream.info().await?.state.first_seq <= 1;
        let is_whole = has_all && first.newest_epoch() <= Some(1);
        let has_any = first.newest_epoch().is_some();
        let mut state = match first.newest_fitting(log).await? {
            Some(state) if !is_whole || state.catalog.engine.shards() <= shard.0 => state,
            // A replay of all the log rebuilds the state that the first shard does not have.
            Some(_) => State::new(),
            None if is_whole && !has_any => State::new(),
            None => bail!(Interrupted::NoStartingPoint),
        };
        own.ensure_unchanged().await?;
        if state.catalog.engine.shards() > shard.0 {
            tracing::error!(
                "shard {shard} has no checkpoint that fits the log; its subscriptions start anew \
                 at position {}, and results may be lost",
                state.mark.position
            );
        }
        state = driver::on_own_thread(move || state.lend_to(shard)).await??;
        for slot in &mut own.slots {
            slot.clear().await?;
        }
        Ok((own, state))
    }

    async fn of(nats: &Connections, shard: Shard, metrics: &Arc<Metrics>) -> Result<Self> {
        let slots = (0..SLOTS).map(|number| Slot::open(nats, shard, number));
        Ok(Self {
            slots: try_join_all(slots).await?,
            metrics: Arc::clone(metrics),
        })
    }

    async fn newest_whole(&mut self) -> Result<Option<State>> {
        let begun = Instant::now();
        for number in self.newest_first() {
            let restored = match self.slots[number].read().await {
                Ok(parts) => driver::on_own_thread(|| State::restore(parts))
                    .await?
                    .map_err(|error| match error.downcast_ref() {
                        Some(BadCheckpoint::Version(_)) => error,
                        _ => Unreadable(format!("{error:#}")).into(),
                    }),
                Err(error) => Err(error),
            };
            match restored {
                Ok(state) => {
                    let (position, seconds) = (state.mark.position, begun.elapsed().as_secs_f32());
                    tracing::info!(position, seconds, "restored a checkpoint");
                    self.metrics.checkpointed(position);
                    return Ok(Some(state));
                }
                Err(error) if error.is::<Unreadable>() => {
                    self.ensure_unchanged().await?;
                    self.slots[number].give_up(&error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    async fn newest_fitting(&mut self, log: &Log) -> Result<Option<State>> {
        let Some(state) = self.newest_whole().await? else {
            return Ok(None);
        };
        let mark = state.mark;
        if log.fits(mark).await? {
            return Ok(Some(state));
        }
        self.ensure_unchanged().await.map(|()| None)
    }

    /// A leader that is still alive replaces checkpoints and purges the log while they are read.
    /// That must not be taken for damage, so this comes before any such verdict.
    pub(super) async fn ensure_unchanged(&self) -> Result<()> {
        for slot in &self.slots {
            ensure!(!slot.has_changed().await?, Interrupted::Overtaken);
        }
        Ok(())
    }

    async fn restore(&mut self, log: &Log) -> Result<Option<State>> {
        if let Some(state) = self.newest_whole().await? {
            return Ok(Some(state));
        }
        let damaged = self.slots.iter().filter(|slot| slot.is_damaged());
        let names: Vec<_> = damaged.map(|slot| slot.name().to_owned()).collect();
        if !names.is_empty() && log.stream.info().await?.state.first_seq > 1 {
            bail!(
                "no checkpoint can be read, and the log no longer holds what they stood for; \
                 restore NATS from a backup, or delete the streams {} to start without \
                 the subscriptions, sources and tables",
                names.join(", ")
            );
        }
        Ok(None)
    }

    /// Cuts the engine between two entries, and stores that. Matching waits for the cut alone.
    pub(super) async fn write(&mut self, driver: &driver::Handle) -> Result<()> {
        let Some(cut) = driver.cut().await? else {
            return Ok(());
        };
        let (epoch, position) = (cut.epoch, cut.position);
        cut.receipt.signed().await?;
        if let Some(relayed) = cut.relayed {
            relayed.signed().await?;
        }
        let heads: Vec<_> = self.slots.iter().map(Slot::head).collect();
        let bytes = self.slots[next_slot(&heads)]
            .write(epoch, position, cut.parts)
            .await
            .context("cannot store a checkpoint")?;
        self.metrics.stored_checkpoint(position, bytes);
        tracing::debug!(position, bytes, "stored a checkpoint");
        Ok(())
    }

    /// Makes room, at the risk that a power cut finds no checkpoint on disk.
    pub(super) async fn keep_two(&mut self) -> Result<()> {
        for number in self.newest_first().into_iter().skip(2) {
            self.slots[number].clear().await?;
        }
        Ok(())
    }

    /// The position from which the log is needed. Until there are two checkpoints, that is all.
    pub(super) fn floor(&self, epoch: u64) -> u64 {
        let positions = self.heads().filter(|head| head.epoch == epoch);
        let positions: Vec<_> = positions.map(|head| head.position).collect();
        match positions.len() {
            0 | 1 => 0,
            _ => positions.into_iter().min().unwrap_or(0),
        }
    }

    /// Whether the newest checkpoint is from before the log broke off.
    pub(super) fn is_of_other_epoch(&self, epoch: u64) -> bool {
        self.newest_epoch() < Some(epoch) && epoch > 1
    }

    fn newest_epoch(&self) -> Option<u64> {
        self.heads().map(|head| head.epoch).max()
    }

    fn heads(&self) -> impl Iterator<Item = Head> {
        self.slots.iter().filter_map(Slot::head)
    }

    fn newest_first(&self) -> Vec<usize> {
        let mut numbers = Vec::from_iter((0..SLOTS).filter(|it| self.slots[*it].head().is_some()));
        numbers.sort_by_key(|it| std::cmp::Reverse(self.slots[*it].head()));
        numbers
    }
}

/// An empty slot, or else the oldest that is none of: the newest, the newest that is surely on
/// disk, and the next that will be.
fn next_slot(heads: &[Option<Head>]) -> usize {
    let mut oldest_first = Vec::from_iter(0..heads.len());
    oldest_first.sort_by_key(|it| heads[*it]);
    let stamp = |number: usize| heads[number].map_or(Time::MIN, |head| head.stamp);
    let newest = oldest_first[heads.len() - 1];
    let synced = oldest_first.partition_point(|it| stamp(*it) + SYNCED_AFTER <= stamp(newest));
    let is_free = |&(rank, &number): &(usize, &usize)| {
        heads[number].is_none() || !(rank + 1 == synced || rank == synced || number == newest)
    };
    let free = oldest_first.iter().enumerate().find(is_free);
    *free.expect("three of four slots are kept at most").1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_often_they_come_one_is_old_enough_and_none_is_kept_for_long() {
        for seconds in [1, 7, 60, 179, 3600] {
            let mut heads = [None; SLOTS];
            let period = Duration::from_nanos(seconds * 1_000_000_000);
            let mut stamp = Time::from_nanos(0);
            for position in 0..1000 {
                let before = heads.iter().flatten().max().copied();
                stamp = stamp + period;
                heads[next_slot(&heads)] = Some(Head {
                    epoch: 1,
                    position,
                    stamp,
                });
                assert!(heads.contains(&before));
                let oldest = heads.iter().flatten().min().unwrap();
                let age = (stamp - oldest.stamp).nanos();
                assert!(age >= SYNCED_AFTER.nanos() || oldest.position == 0);
                assert!(age <= 2 * SYNCED_AFTER.nanos() + 4 * period.nanos());
            }
        }
    }
}
