//! The client, and how it calls the broker's API.
//!
//! Invariant: no call hangs. A slow one is waited for only while the same broker still answers
//! pings over the same connection. One that reached no broker is made again while one stands by.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_nats::{Request, RequestErrorKind};
use bytes::Bytes;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::denial::Denials;
use crate::error::to_json;
use crate::wire::reply::{Failure, Pong};
use crate::wire::request::verb;
use crate::{Connector, Error, Refusal, Result, Status};

const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
const TAKEOVER: Duration = Duration::from_secs(30);
/// Longer than the broker itself waits for its engine, so that its own refusal comes first.
const CALL_TIMEOUT: Duration = Duration::from_secs(660);

/// A connection to a broker, acting for one owner. Cheap to clone.
#[derive(Clone)]
pub struct Client {
    pub(crate) nats: async_nats::Client,
    pub(crate) denials: Denials,
    owner: Arc<str>,
    url: Arc<str>,
}

impl Client {
    /// Connects with the default settings. `url` may hold credentials, and list several servers
    /// with commas between.
    pub async fn connect(url: impl Into<String>) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// Begins a connection with an owner, credentials or TLS.
    pub fn builder(url: impl Into<String>) -> Connector {
        Connector::new(url.into())
    }

    pub(crate) fn new(
        nats: async_nats::Client,
        denials: Denials,
        owner: String,
        url: String,
    ) -> Self {
        Self {
            nats,
            denials,
            owner: owner.into(),
            url: url.into(),
        }
    }

    /// Whose subscriptions and tables this client works with.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// Whether the connection to NATS is up. While it is not, the client tries to make it again.
    pub fn is_connected(&self) -> bool {
        self.nats.connection_state() == async_nats::connection::State::Connected
    }

    /// Whether the NATS server asks for a login. One that does not takes any name and password.
    #[doc(hidden)]
    pub fn server_checks_logins(&self) -> bool {
        self.nats.server_info().auth_required
    }

    /// The broker's sources, clocks, lag and size.
    pub async fn status(&self) -> Result<Status> {
        self.send(verb::STATUS, Bytes::new()).await
    }

    /// Fails unless a broker serves the API, now or after a takeover.
    pub(crate) async fn find_broker(&self) -> Result<()> {
        self.through_takeover(|| self.ping()).await.map(drop)
    }

    async fn through_takeover<R, F>(&self, call: impl Fn() -> F) -> Result<R>
    where
        F: Future<Output = Result<R>>,
    {
        let begun = Instant::now();
        loop {
            let missed = match call().await {
                Err(missed @ Error::NoBroker { .. }) if begun.elapsed() < TAKEOVER => missed,
                outcome => return outcome,
            };
            let standby = self.request::<IgnoredAny>(verb::STANDBY, Bytes::new(), PING_INTERVAL);
            standby.await.map_err(|_| missed)?;
            tokio::time::sleep(PING_INTERVAL / 10).await;
        }
    }

    pub(crate) async fn ping(&self) -> Result<Pong> {
        self.request(verb::PING, Bytes::new(), PING_TIMEOUT)
            .await
            .map_err(|error| match error {
                // While someone subscribes to `>`, NATS gives silence instead of "no responders".
                Error::Unanswered { .. } => self.no_broker(),
                other => other,
            })
    }

    pub(crate) async fn call<R: DeserializeOwned>(
        &self,
        verb: &'static str,
        request: &impl Serialize,
    ) -> Result<R> {
        let body: Box<str> = to_json("the request", request)?.into();
        self.send(verb, body.into_string().into()).await
    }

    pub(crate) async fn send<R: DeserializeOwned>(
        &self,
        verb: &'static str,
        body: Bytes,
    ) -> Result<R> {
        let call = || async {
            tokio::select! {
                biased;
                reply = self.request(verb, body.clone(), CALL_TIMEOUT) => reply,
                reason = self.broker_lost() => Err(Error::Unanswered { verb, reason: reason.into() }),
            }
        };
        self.through_takeover(call).await
    }

    /// Ends when the answer to a request that was sent just now can no longer come.
    async fn broker_lost(&self) -> &'static str {
        let statistics = self.nats.statistics();
        let connection = statistics.connects.load(Ordering::Relaxed);
        let mut instance = None;
        tokio::time::sleep(PING_INTERVAL / 10).await;
        loop {
            let Ok(pong) = self.ping().await else {
                return "the broker does not answer";
            };
            if statistics.connects.load(Ordering::Relaxed) != connection {
                return "the connection to NATS was lost";
            }
            if *instance.get_or_insert_with(|| pong.instance.clone()) != pong.instance {
                return "the broker restarted";
            }
            tokio::time::sleep(PING_INTERVAL).await;
        }
    }

    async fn request<R: DeserializeOwned>(
        &self,
        verb: &'static str,
        body: Bytes,
        timeout: Duration,
    ) -> Result<R> {
        let unanswered = |reason: &dyn fmt::Display| Error::Unanswered {
            verb,
            reason: reason.to_string(),
        };
        let subject = format!("harken.api.{}.{verb}", self.owner);
        let size = body.len();
        let request = Request::new().payload(body).timeout(Some(timeout));
        let denial = self.denials.of_request(&subject);
        let reply = tokio::select! {
            reply = self.nats.send_request(subject, request) => reply,
            denied = denial => return Err(denied),
        };
        let reply = reply.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => self.no_broker(),
            RequestErrorKind::MaxPayloadExceeded => {
                let limit = self.nats.max_payload();
                let message = format!("the request has {size} bytes, and NATS takes {limit}");
                Refusal::new(Refusal::TOO_LARGE, message).into()
            }
            _ => unanswered(&error),
        })?;
        if reply
            .headers
            .is_some_and(|headers| headers.get("Nats-Service-Error").is_some())
        {
            let failure: Failure =
                serde_json::from_slice(&reply.payload).map_err(|e| unanswered(&e))?;
            return Err(failure.error.into());
        }
        serde_json::from_slice(&reply.payload).map_err(|error| unanswered(&error))
    }

    fn no_broker(&self) -> Error {
        Error::NoBroker {
            url: self.url.to_string(),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("url", &self.url)
            .field("owner", &self.owner)
            .finish_non_exhaustive()
    }
}
