//! A lease on a shard: its leader answers probes, and the lease runs out when the answers stop.
//!
//! Invariant: nothing here is needed for safety. A shard's leader is whoever wrote its last `Start`
//! record, and the driver ignores the records of all others. These messages only keep two brokers
//! from taking a shard from each other in turn. They need no storage, which may be full, and no
//! election in JetStream, which can take longer than a takeover may.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_nats::{Request, RequestErrorKind, Subscriber};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Cluster, Report, Seat, Shard};
use crate::serve::driver::json;
use crate::serve::lock;
use crate::serve::log::Log;
use crate::serve::rights::is_inbox;
use crate::serve::term::Interrupted;

const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
/// A rival that is alive probes more often than this.
const RIVAL_MEMORY: Duration = Duration::from_millis(1500);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    /// From a broker that leads this many shards.
    Probe { load: usize },
    /// A new leader's `Start` record is here.
    Started { position: u64 },
}

pub(super) enum Probe {
    Answered(Report),
    /// Nobody listens: the leader has ended, or was cut off.
    Vacant,
    /// The leader may be frozen.
    Silent,
}

/// The least load among the brokers that have lately probed this one.
#[derive(Default)]
pub(super) struct Rivals(Mutex<Option<(usize, Instant)>>);

impl Rivals {
    pub(super) fn least_load(&self) -> Option<usize> {
        let least = lock(&self.0).filter(|(_, at)| at.elapsed() < RIVAL_MEMORY);
        least.map(|(load, _)| load)
    }

    fn note(&self, load: usize) {
        if self.least_load().is_none_or(|least| load <= least) {
            *lock(&self.0) = Some((load, Instant::now()));
        }
    }

    /// For when their loads are about to change.
    pub(super) fn forget(&self) {
        *lock(&self.0) = None;
    }
}

fn subject(shard: Shard) -> String {
    shard.subject("leader")
}

impl Cluster {
    pub(super) async fn probe(&self, shard: Shard) -> Probe {
        let call = json(&Call::Probe { load: self.load() });
        let request = Request::new().payload(call).timeout(Some(PROBE_TIMEOUT));
        // A client that is not connected takes no request, and its own timeout does not run.
        let reply = self.nats.send_request(subject(shard), request);
        match tokio::time::timeout(PROBE_TIMEOUT, reply).await {
            Ok(Ok(reply)) => {
                Probe::Answered(serde_json::from_slice(&reply.payload).unwrap_or_default())
            }
            Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => Probe::Vacant,
            _ => Probe::Silent,
        }
    }
}

pub(in crate::serve) struct Lease {
    cluster: Arc<Cluster>,
    seat: Arc<Seat>,
    calls: Subscriber,
}

impl Lease {
    /// Fails if another broker has taken the shard while this one was waiting for JetStream.
    pub(in crate::serve) async fn take(cluster: &Arc<Cluster>, seat: &Arc<Seat>) -> Result<Self> {
        if let Probe::Answered(_) = cluster.probe(seat.shard).await {
            bail!(Interrupted::Deposed);
        }
        Ok(Self {
            cluster: Arc::clone(cluster),
            seat: Arc::clone(seat),
            calls: cluster.nats.subscribe(subject(seat.shard)).await?,
        })
    }

    /// Answers probes, until a broker announces a later start than this one's.
    pub(in crate::serve) async fn hold(mut self, log: Log) -> Result<()> {
        let nats = &self.cluster.nats;
        loop {
            let message = self.calls.next().await;
            let message = message.context("the connection is closed")?;
            let reply = message.reply.filter(|it| is_inbox(it));
            match (serde_json::from_slice(&message.payload), reply) {
                (Ok(Call::Probe { load }), Some(reply)) => {
                    self.cluster.rivals.note(load);
                    let report = self.seat.report(nats).unwrap_or_default();
                    nats.publish(reply, json(&report)).await?;
                }
                (Ok(Call::Started { position }), _)
                    if log.own_start().is_some_and(|ours| ours < position) =>
                {
                    bail!(Interrupted::Deposed)
                }
                _ => {}
            }
        }
    }

    /// Spares a frozen leader the wait, when it wakes, until it reads the same in the log.
    pub(in crate::serve) async fn announce(
        nats: &async_nats::Client,
        shard: Shard,
        position: u64,
    ) -> Result<()> {
        let call = json(&Call::Started { position });
        Ok(nats.publish(subject(shard), call).await?)
    }
}
