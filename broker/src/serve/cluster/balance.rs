//! Decides which shards this broker leads, and runs a term for each.
//!
//! A shard with no leader goes to the broker that leads the fewest. A broker that leads two more
//! than another gives one up. Nobody coordinates this: if two take the same shard, the later
//! `Start` record wins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_nats::connection::State;
use futures_util::future::join_all;
use harken_matcher::MOST_SHARDS;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::lease::Probe;
use super::{Health, Report, Role, Shard};
use crate::serve::Process;
use crate::serve::jetstream::{Link, is_clustered};
use crate::serve::term;

const ROUND: Duration = Duration::from_millis(250);
/// After a restart of NATS, a leader may take this long to connect again.
pub(super) const RECONNECTION: Duration = Duration::from_secs(2);
/// A leader whose server has died is on another one by then.
const SWITCHING: Duration = Duration::from_millis(500);
/// How long a vacant shard is left to a broker with less to do.
const COURTESY: Duration = Duration::from_millis(1500);
/// How long no shard is given up after one that was has come back.
const SPURNED: Duration = Duration::from_secs(60);

pub(in crate::serve) struct Balancer {
    process: Arc<Process>,
    terms: JoinSet<(Shard, Result<()>)>,
    /// The way to stop each running term, unless it is stopping already.
    stops: BTreeMap<Shard, Option<oneshot::Sender<()>>>,
    /// One for each shard that should be there.
    shards: Vec<Watched>,
    link: Link,
    reconnected: Option<Instant>,
    given_up: Option<Shard>,
    keeps_all_until: Instant,
    was_standing_by: bool,
}

/// What is known of a shard's leader.
struct Watched {
    report: Option<Report>,
    /// When it last answered, or else when this broker began to listen.
    heard: Instant,
    has_answered: bool,
    /// Since when the shard is free to take.
    free: Option<Instant>,
}

/// How long after its last answer a lease runs out.
#[derive(Clone, Copy)]
struct Expiry {
    if_vacant: Duration,
    if_silent: Duration,
}

impl Watched {
    fn new() -> Self {
        Self {
            report: None,
            heard: Instant::now(),
            has_answered: false,
            free: None,
        }
    }

    /// Without `expiry`, this broker is in no position to judge.
    fn note(&mut self, probe: Probe, expiry: Option<Expiry>) {
        let silence = self.heard.elapsed();
        let has_run_out = match probe {
            Probe::Answered(report) => {
                *self = Self::new();
                (self.report, self.has_answered) = (Some(report), true);
                return;
            }
            Probe::Vacant => expiry.is_some_and(|it| !self.has_answered || silence >= it.if_vacant),
            Probe::Silent => expiry.is_some_and(|it| silence > it.if_silent),
        };
        if has_run_out {
            self.report = None;
        }
        self.free = has_run_out.then(|| self.free.unwrap_or_else(Instant::now));
    }
}

impl Balancer {
    pub(in crate::serve) fn new(process: Arc<Process>) -> Self {
        let shards = Shard::all(process.settings.cluster.shards);
        Self {
            link: Link::new(&process.nats.control),
            shards: shards.map(|_| Watched::new()).collect(),
            process,
            terms: JoinSet::new(),
            stops: BTreeMap::new(),
            reconnected: None,
            given_up: None,
            keeps_all_until: Instant::now(),
            was_standing_by: false,
        }
    }

    /// Ends when `stop` is dropped, or with an error that no new start can mend.
    pub(in crate::serve) async fn run(mut self, stop: oneshot::Receiver<()>) -> Result<()> {
        let outcome = tokio::select! {
            outcome = self.keep_balanced() => outcome,
            _ = stop => Ok(()),
        };
        self.stops.clear();
        while self.terms.join_next().await.is_some() {}
        outcome
    }

    async fn keep_balanced(&mut self) -> Result<()> {
        let cluster = Arc::clone(&self.process.cluster);
        loop {
            self.look_around().await;
            if let Some(shard) = self.shard_to_take() {
                self.take(shard);
            } else if let Some(shard) = self.shard_to_give_up() {
                tracing::info!(%shard, "leaving a shard to a broker that has less to do");
                self.stops.insert(shard, None);
                self.given_up = Some(shard);
            }
            let is_standing_by = cluster.health() == Health::StandingBy;
            if is_standing_by && !self.was_standing_by {
                tracing::info!("every shard has a leader; standing by");
            }
            self.was_standing_by = is_standing_by;
            tokio::select! {
                Some(ended) = self.terms.join_next() => {
                    let (shard, outcome) = ended?;
                    self.stops.remove(&shard);
                    self.shards[shard.index()] = Watched::new();
                    outcome?;
                }
                () = cluster.changed.notified() => {}
                () = tokio::time::sleep(ROUND) => {}
            }
        }
    }

    /// Probes every shard, and the one that would come next.
    async fn look_around(&mut self) {
        let (cluster, nats) = (&self.process.cluster, &self.process.nats.control);
        let probes = Shard::all(MOST_SHARDS.min(self.shards.len() as u16 + 1)).map(|shard| {
            let own = self.stops.get(&shard).map(|_| cluster.seat(shard));
            async move {
                match own {
                    Some(seat) => Probe::Answered(seat.report(nats).unwrap_or_default()),
                    None => cluster.probe(shard).await,
                }
            }
        });
        let probes = join_all(probes).await;
        if self.link.is_broken() || nats.connection_state() != State::Connected {
            (self.link, self.reconnected) = (Link::new(nats), Some(Instant::now()));
        }
        let is_settled = self
            .reconnected
            .is_none_or(|it| it.elapsed() > RECONNECTION);
        let patience = self.process.settings.cluster.takeover_after.to_std();
        let expiry = Expiry {
            if_vacant: SWITCHING * u32::from(is_clustered(nats)),
            if_silent: patience,
        };
        for (index, probe) in probes.into_iter().enumerate() {
            // A growth that another broker has begun is seen through, whatever becomes of that one.
            if let Probe::Answered(report) = &probe {
                let count = usize::from(report.shards.min(MOST_SHARDS)).max(index + 1);
                self.shards
                    .resize_with(count.max(self.shards.len()), Watched::new);
            }
            if let Some(shard) = self.shards.get_mut(index) {
                shard.note(probe, is_settled.then_some(expiry));
            }
        }
        let has_moved = |shard: &mut Shard| {
            !self.stops.contains_key(shard) && self.shards[shard.index()].report.is_some()
        };
        if self.given_up.take_if(has_moved).is_some() {
            cluster.rivals.forget();
        }
        let reports = self.shards.iter().map(|it| it.report.clone());
        cluster.heard.send_replace(reports.collect());
    }

    fn shard_to_take(&self) -> Option<Shard> {
        let reports = || self.shards.iter().filter_map(|it| it.report.as_ref());
        let count = reports().map(|it| it.shards).max().unwrap_or(0).max(1);
        // Shards are added one at a time, each from the first one's checkpoint.
        let may_grow = self.shards[0].report.as_ref().is_some_and(|it| it.is_ready);
        let rival = self.process.cluster.rivals.least_load();
        let defers = rival.is_some_and(|load| load < self.stops.len());
        let is_due = |shard: &Shard| {
            let free = self.shards.get(shard.index()).and_then(|it| it.free);
            free.is_some_and(|since| !defers || since.elapsed() > COURTESY)
        };
        Shard::all(count + u16::from(may_grow)).find(is_due)
    }

    /// Never the first, whose move would interrupt the API.
    fn shard_to_give_up(&self) -> Option<Shard> {
        let cluster = &self.process.cluster;
        let is_calm = cluster.health() == Health::Leading
            && self.stops.values().all(Option::is_some)
            && self.keeps_all_until <= Instant::now();
        let rival = cluster.rivals.least_load().filter(|_| is_calm)?;
        let last = self.stops.keys().next_back().copied();
        last.filter(|_| self.stops.len() >= rival + 2)
    }

    fn take(&mut self, shard: Shard) {
        if self.given_up.take_if(|it| *it == shard).is_some() {
            self.keeps_all_until = Instant::now() + SPURNED;
        }
        let (process, seat) = (Arc::clone(&self.process), self.process.cluster.seat(shard));
        let (stop, stopped) = oneshot::channel();
        self.stops.insert(shard, Some(stop));
        seat.set_role(Role::Restoring);
        self.terms
            .spawn(async move { (shard, term::lead(&process, &seat, stopped).await) });
    }
}
