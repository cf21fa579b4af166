//! Serves what peers ask, and audits whatever it turns away.
//!
//! Invariant: a peer hears why it is refused only in terms of what was declared for it. Nothing that
//! the broker said gets out in an error.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use async_nats::Subscriber;
use futures_util::StreamExt;
use harken_sdk::Client;
use serde_json::json;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::import::Importer;
use super::link::{Call, Link, Rejection};
use super::printable;
use super::total::Party;
use super::trail::Refusals;
use super::watchlist::Holder;
use super::wire::{Body, Reply, Request};
use crate::sync::lock;

/// A refused call keeps its place this long, and rejected messages are counted this long, so that
/// nobody can flood the log with them.
const COOLING: Duration = Duration::from_secs(2);

/// Why a request is not served.
pub(super) enum Denial {
    /// The peer is told.
    Refused(String),
    /// Our own, which may pass.
    Trouble(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Denial {
    fn from(error: E) -> Self {
        Self::Trouble(error.into())
    }
}

pub(super) fn refused(why: impl Display) -> Denial {
    Denial::Refused(why.to_string())
}

impl Denial {
    /// The same whether the export is missing, of another kind, or for others.
    pub(super) fn undeclared() -> Self {
        refused("it declares no such export for you")
    }

    pub(super) fn unanswerable(error: &anyhow::Error) -> Self {
        tracing::warn!("an export's query failed: {error:#}");
        refused("its query failed; the cause is in its gateway's log")
    }
}

pub(super) struct Desk {
    /// Audits what concerns no owner.
    own: Client,
    /// By peer and export.
    pub(super) importers: BTreeMap<(String, String), Importer>,
    pub(super) parties: BTreeMap<String, Arc<Party>>,
    pub(super) holders: BTreeMap<String, Holder>,
    rejected: Mutex<BTreeMap<Rejection, u64>>,
    has_rejected: Notify,
    refusals: Refusals,
}

impl Desk {
    pub(super) fn new(own: Client) -> Self {
        Self {
            own,
            importers: BTreeMap::new(),
            parties: BTreeMap::new(),
            holders: BTreeMap::new(),
            rejected: Mutex::default(),
            has_rejected: Notify::new(),
            refusals: Refusals::new(),
        }
    }

    /// It ends only by failing.
    pub(super) async fn serve(
        self: Arc<Self>,
        link: Arc<Link>,
        mut messages: Subscriber,
    ) -> Result<()> {
        let mut calls = JoinSet::new();
        loop {
            let message = tokio::select! {
                message = messages.next() => message,
                Some(served) = calls.join_next() => {
                    served?;
                    continue;
                }
            };
            let Some(message) = message else {
                bail!("the connection to the shared server is closed");
            };
            match link.receive(&message).await {
                Ok(Some((call, request))) => drop(calls.spawn(self.clone().attend(call, request))),
                Ok(None) => {}
                Err(rejection) => {
                    *lock(&self.rejected).entry(rejection).or_default() += 1;
                    self.has_rejected.notify_one();
                }
            }
        }
    }

    async fn attend(self: Arc<Self>, call: Call, Request { export, body }: Request) {
        let peer = &call.peer;
        let (owner, outcome) = match (body, self.parties.get(&export), self.holders.get(&export)) {
            (Body::Release(release), ..) => {
                match self.importers.get(&(peer.clone(), export.clone())) {
                    Some(importer) => (&importer.topic.owner, importer.take(release).await),
                    None => (
                        &self.own,
                        Err(refused("it declares no import of this export")),
                    ),
                }
            }
            (body, Some(party), _) => (&party.owner, party.answer(peer, body).await),
            (body, _, Some(holder)) => (&holder.owner, holder.answer(peer, body).await),
            _ => (&self.own, Err(Denial::undeclared())),
        };
        let export = printable(&export);
        let reply = match outcome {
            Ok(reply) => reply,
            Err(Denial::Trouble(error)) => {
                tracing::warn!("cannot serve {peer} on {export} now: {error:#}");
                Reply::Later
            }
            Err(Denial::Refused(why)) => {
                let why = printable(&why);
                tracing::warn!("refused {peer} on {export}: {why}");
                let entry = json!({"peer": peer, "export": export, "reason": why});
                self.refusals.audit(owner, Some(peer), entry).await;
                Reply::Refused(why)
            }
        };
        let is_refusal = matches!(reply, Reply::Refused(_));
        if let Err(error) = call.reply(reply).await {
            tracing::warn!("cannot answer {peer}: {error:#}");
        }
        if is_refusal {
            sleep(COOLING).await;
        }
    }

    /// Audits the messages that were not let in, with a count for each reason. It never ends.
    pub(super) async fn audit_rejections(self: Arc<Self>) -> Result<()> {
        loop {
            self.has_rejected.notified().await;
            let rejected = std::mem::take(&mut *lock(&self.rejected));
            for (rejection, count) in rejected {
                let Rejection { peer, reason } = &rejection;
                let from = peer.as_deref().unwrap_or("a stranger");
                tracing::warn!(count, "refused a message in the name of {from}: {reason}");
                let entry = json!({"peer": peer, "reason": reason, "messages": count});
                self.refusals.audit(&self.own, None, entry).await;
            }
            sleep(COOLING).await;
        }
    }
}
