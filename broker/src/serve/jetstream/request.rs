//! Sends JetStream a request, and learns soon if no answer can come.
//!
//! Invariant: every request ends, with an answer or with an error that `is_passing`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Denial, Silence, is_passing};

const REPEAT_EVERY: Duration = Duration::from_millis(500);
/// Enough to outlast an election, which takes NATS up to 9 s.
const REPEATS: usize = 24;

pub(in crate::serve) fn is_clustered(nats: &async_nats::Client) -> bool {
    nats.server_info().cluster.is_some()
}

/// Makes a call of JetStream's API, which must do no harm if it is made twice.
///
/// A cluster drops a call without a word while it elects a leader, and may hand one to a server
/// that is gone. So there the call is repeated, and the first answer counts.
pub(super) async fn call<T: DeserializeOwned>(
    nats: &async_nats::Client,
    operation: String,
    request: Value,
) -> Result<T> {
    let (subject, payload) = (
        format!("$JS.API.{operation}"),
        Bytes::from(request.to_string()),
    );
    let attempt = || {
        let request = async_nats::Request::new().payload(payload.clone());
        ask(nats, subject.clone(), request)
    };
    let mut attempts = FuturesUnordered::from_iter([attempt()]);
    let mut repeats = if is_clustered(nats) { REPEATS } else { 0 };
    let reply = loop {
        tokio::select! {
            Some(reply) = attempts.next() => match reply {
                Err(error) if is_passing(&error) && repeats > 0 => {}
                reply => break reply?,
            },
            () = tokio::time::sleep(REPEAT_EVERY), if repeats > 0 => {
                repeats -= 1;
                attempts.push(attempt());
            }
        }
    };
    Ok(serde_json::from_slice(&reply.payload)?)
}

/// Sends JetStream a call or a message, and fails unless it says yes.
pub(in crate::serve) async fn ask(
    nats: &async_nats::Client,
    subject: String,
    request: async_nats::Request,
) -> Result<async_nats::Message> {
    tokio::select! {
        biased;
        reply = nats.send_request(subject, request) => {
            let reply = reply.context(Silence("JetStream does not answer"))?;
            Denial::check(&reply)?;
            Ok(reply)
        }
        lost = Link::new(nats).lost() => Err(lost),
    }
}

/// One TCP connection of a client. What was in flight when it broke is gone without a word.
#[derive(Clone)]
pub(in crate::serve) struct Link {
    statistics: Arc<async_nats::client::Statistics>,
    number: u64,
}

impl Link {
    pub(in crate::serve) fn new(nats: &async_nats::Client) -> Self {
        let statistics = nats.statistics();
        Self {
            number: statistics.connects.load(Ordering::Relaxed),
            statistics,
        }
    }

    /// Whether the client has made another.
    pub(in crate::serve) fn is_broken(&self) -> bool {
        self.statistics.connects.load(Ordering::Relaxed) != self.number
    }

    /// Ends once it has.
    pub(in crate::serve) async fn lost(self) -> anyhow::Error {
        while !self.is_broken() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Silence("the connection to NATS was lost").into()
    }
}
