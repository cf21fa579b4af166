//! Tells whether another broker leads.
//!
//! Invariant: nothing here is needed for safety. The leader is whoever wrote the last `Start`
//! record, and the driver ignores the records of all others. These messages only keep two brokers
//! from taking the lead from each other in turn, and need no storage, which may be full.

use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::connection::State;
use async_nats::{Client, Request, RequestErrorKind};
use futures_util::StreamExt;
use tokio::time::Instant;

use super::jetstream::Link;
use super::log::Log;
use super::term::Interrupted;

/// A request here asks who leads. A plain message is a new leader's place in the log.
const SUBJECT: &str = "harken.leader";
const PROBE_EVERY: Duration = Duration::from_millis(250);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// After a restart of NATS, the leader may take this long to connect again.
const RECONNECTION: Duration = Duration::from_secs(2);

enum Probe {
    Answered,
    /// Nobody listens: the leader has ended, or was cut off.
    Vacant,
    /// The leader may be frozen.
    Silent,
}

async fn probe(nats: &Client) -> Probe {
    let request = Request::new().timeout(Some(PROBE_TIMEOUT));
    match nats.send_request(SUBJECT, request).await {
        Ok(_) => Probe::Answered,
        Err(error) if error.kind() == RequestErrorKind::NoResponders => Probe::Vacant,
        Err(_) => Probe::Silent,
    }
}

pub(super) async fn answers(nats: &Client) -> bool {
    matches!(probe(nats).await, Probe::Answered)
}

/// Returns once no broker leads, or none has answered for `patience`. Calls `found` if one does.
pub(super) async fn await_vacancy(nats: &Client, patience: Duration, found: impl FnOnce()) {
    let mut found = Some(found);
    let (mut heard, mut link) = (Instant::now(), Link::new(nats));
    let mut reconnected: Option<Instant> = None;
    loop {
        let probe = probe(nats).await;
        if link.is_broken() || nats.connection_state() != State::Connected {
            (heard, link) = (Instant::now(), Link::new(nats));
            reconnected = Some(heard);
        }
        match probe {
            Probe::Answered => {
                heard = Instant::now();
                found.take().into_iter().for_each(|found| found());
            }
            Probe::Vacant if reconnected.is_none_or(|at| at.elapsed() > RECONNECTION) => return,
            _ if heard.elapsed() > patience.max(RECONNECTION) => return,
            _ => {}
        }
        tokio::time::sleep(PROBE_EVERY).await;
    }
}

/// Answers probes, until a broker announces a later start than this one's.
pub(super) async fn hold(nats: Client, log: Log) -> Result<()> {
    let mut messages = nats.subscribe(SUBJECT).await?;
    loop {
        let message = messages.next().await.context("the connection is closed")?;
        let announced = str::from_utf8(&message.payload).ok();
        let announced = announced.and_then(|text| text.parse::<u64>().ok());
        match (message.reply, announced.zip(log.own_start())) {
            // A reply goes wherever the caller names, with the broker's rights.
            (Some(reply), _) if reply.starts_with("_INBOX.") => {
                nats.publish(reply, "".into()).await?
            }
            (None, Some((theirs, ours))) if theirs > ours => {
                return Err(Interrupted::Deposed.into());
            }
            _ => {}
        }
    }
}

/// Spares a frozen leader the wait, when it wakes, until it reads the same in the log.
pub(super) async fn announce(nats: &Client, start: u64) -> Result<()> {
    Ok(nats.publish(SUBJECT, start.to_string().into()).await?)
}
