//! Shards, and how brokers share them out.
//!
//! ```text
//!        ┌─► shard 2 ──────────────► results
//!        │      │ relay
//! log ───┼─► shard 1 ──────────────► results
//!        │      │ relay
//!        └─► shard 0 ──────────────► results      and the API, the sources, the archive
//! ```
//!
//! Invariant: every shard reads the whole log and holds the whole catalog, and runs only its own
//! subscriptions. The log says who leads each, so a lease decides only who tries.

mod balance;
mod lease;
mod peers;
pub(super) mod relay;
mod seat;
mod settings;
mod shard;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, watch};

pub(super) use self::balance::Balancer;
pub(super) use self::lease::Lease;
use self::lease::Rivals;
pub(super) use self::peers::{Peers, Question};
pub(super) use self::seat::{Report, Role, Seat};
pub(super) use self::settings::Settings;
pub(super) use self::shard::Shard;
use super::lock;
use super::metrics::Exporter;

/// One broker's view of all shards.
pub(super) struct Cluster {
    nats: async_nats::Client,
    pub(super) exporter: Exporter,
    /// One for each shard that this broker leads, or once has.
    seats: Mutex<BTreeMap<Shard, Arc<Seat>>>,
    /// What the leader of each shard that should be there has last said, if it has one.
    heard: watch::Sender<Vec<Option<Report>>>,
    rivals: Rivals,
    /// Told when a seat's role changes.
    changed: Arc<Notify>,
}

/// What `/healthz` says.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Health {
    Leading,
    /// A standby is well for as long as the leaders are, so that a rolling upgrade can go on.
    StandingBy,
    Replaying,
    Vacancy,
}

impl Cluster {
    pub(super) fn new(nats: &async_nats::Client, shards: u16) -> Self {
        let cluster = Self {
            nats: nats.clone(),
            exporter: Exporter::new(),
            seats: Mutex::default(),
            heard: watch::Sender::new(vec![None; shards.into()]),
            rivals: Rivals::default(),
            changed: Arc::default(),
        };
        // A standby has metrics too.
        cluster.seat(Shard::FIRST);
        cluster
    }

    fn seat(&self, shard: Shard) -> Arc<Seat> {
        let new = || Seat::new(shard, &self.exporter, Arc::clone(&self.changed)).into();
        Arc::clone(lock(&self.seats).entry(shard).or_insert_with(new))
    }

    pub(super) fn seats(&self) -> Vec<Arc<Seat>> {
        lock(&self.seats).values().cloned().collect()
    }

    /// How many shards this broker leads.
    fn load(&self) -> usize {
        self.seats().iter().filter(|it| it.is_taken()).count()
    }

    /// Fresh if this broker leads the shard, and otherwise a moment old.
    pub(super) fn report(&self, shard: Shard) -> Option<Report> {
        let own = lock(&self.seats).get(&shard).cloned();
        let own = own.and_then(|seat| seat.report(&self.nats));
        own.or_else(|| self.heard.borrow().get(shard.index())?.clone())
    }

    /// Of at least `shards` shards, and of those that are about to join them.
    pub(super) fn reports(&self, shards: u16) -> Vec<Option<Report>> {
        let expected = self.heard.borrow().len() as u16;
        let all = Shard::all(shards.max(expected));
        all.map(|shard| self.report(shard)).collect()
    }

    pub(super) fn health(&self) -> Health {
        let shards = self.report(Shard::FIRST).map_or(1, |first| first.shards);
        match Option::<Vec<_>>::from_iter(self.reports(shards)) {
            None => Health::Vacancy,
            Some(all) if all.len() > shards.into() || all.iter().any(|it| !it.is_ready) => {
                Health::Replaying
            }
            Some(_) if self.load() == 0 => Health::StandingBy,
            Some(_) => Health::Leading,
        }
    }

    /// Waits until every shard has a leader that is ready.
    pub(super) async fn settled(&self) {
        let mut rounds = self.heard.subscribe();
        while !matches!(self.health(), Health::Leading | Health::StandingBy) {
            let _ = rounds.changed().await;
        }
    }
}
