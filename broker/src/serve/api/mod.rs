//! The API: a NATS service on `harken.api.<owner>.<verb>`.
//!
//! Invariant: every request that may be answered is, with JSON that fits one message. Requests wait
//! in bounded numbers, and a ping never waits behind them.

mod browse;
mod changes;
mod gateway;
mod local;
mod people;
mod shards;
mod sources;
mod status;
mod users;
mod verbs;

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_nats::HeaderMap;
use async_nats::service::endpoint::Endpoint;
use async_nats::service::{NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, Request, ServiceExt};
use bytes::Bytes;
use futures_util::StreamExt;
use harken_sdk::wire::reply::{Done, Failure, Pong};
use harken_sdk::wire::request::verb;
use harken_sdk::wire::user;
use harken_sdk::{Refusal, Status};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub(super) use self::local::Local;
pub(super) use self::verbs::decode;
use super::Tasks;
use super::archive::Archive;
use super::audit::Audit;
use super::cluster::Cluster;
use super::collab::Collab;
use super::driver::{self, bad_request, json, parse};
use super::intake::Intake;
use super::log::{Log, unavailable};
use super::logins::Logins;
use super::metrics::Metrics;
use super::past::Past;
use super::rights::{is_inbox, may_reply};

const PREFIX: &str = "harken.api.";
const MOST_REQUESTS: usize = 4096;
const MOST_REQUEST_BYTES: usize = 256 << 20;
/// Time for the engine to work through a backlog, and then through a very large file.
const TIMEOUT: Duration = Duration::from_secs(600);
const STUCK: Duration = Duration::from_secs(3);

pub(super) struct Api {
    pub(super) nats: async_nats::Client,
    /// Those of the broker's own server. Only there are sources declared at first use.
    pub(super) logins: Option<Arc<Logins>>,
    pub(super) log: Log,
    pub(super) driver: driver::Handle,
    pub(super) intake: Arc<Intake>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) local: Local,
    pub(super) audit: Arc<Audit>,
    pub(super) past: Past,
    pub(super) collab: Collab,
    pub(super) archive: Archive,
    pub(super) metrics: Arc<Metrics>,
    /// Whether the replay is over. Until then the catalog is of the past.
    pub(super) is_ready: watch::Receiver<bool>,
    /// No change that has been answered lies later in the log.
    pub(super) last_change: AtomicU64,
    pub(super) last_status: Mutex<Status>,
    pub(super) listings: people::Listings,
}

impl Api {
    /// Returns once NATS routes requests here.
    pub(super) async fn start(self, tasks: &mut Tasks) -> Result<()> {
        let builder = self
            .nats
            .service_builder()
            // In a shared group, a frozen leader would keep a share of its successor's requests.
            .queue_group(self.log.instance())
            .description("Adds content and time to NATS");
        let service = builder
            .start("harken", env!("CARGO_PKG_VERSION"))
            .await
            .map_err(|error| anyhow!(error))?;
        let endpoint = service
            .endpoint_builder()
            .name("api")
            .add(format!("{PREFIX}>"))
            .await
            .map_err(|error| anyhow!(error))?;
        // A round trip on the same connection shows that the server has the subscription.
        self.log.head().await?;
        tasks.spawn(async move {
            Arc::new(self).serve(endpoint).await;
            service.stop().await.map_err(|error| anyhow!(error))
        });
        Ok(())
    }

    async fn serve(self: Arc<Self>, mut endpoint: Endpoint) {
        let mut running = JoinSet::new();
        let mut bytes = 0;
        while let Some(request) = endpoint.next().await {
            while let Some(finished) = running.try_join_next() {
                bytes -= finished.unwrap_or(0);
            }
            let size = request.message.payload.len();
            let verb = route(&request).map(|(_, verb)| verb);
            let changes_login = matches!(verb, Some(user::ADD_USER | user::RESET_PASSWORD));
            if verb == Some(verb::STANDBY) || !self.may_answer(&request) {
                continue;
            } else if verb == Some(verb::PING) {
                self.respond(
                    &request,
                    Ok(json(&Pong {
                        instance: self.log.instance().to_owned(),
                    })),
                )
                .await;
            } else if running.len() >= MOST_REQUESTS || bytes + size > MOST_REQUEST_BYTES {
                self.respond(
                    &request,
                    Err(unavailable("too many requests are waiting; try again")),
                )
                .await;
            } else {
                bytes += size;
                let api = Arc::clone(&self);
                running.spawn(async move {
                    let outcome = tokio::time::timeout(TIMEOUT, api.handle(&request)).await;
                    let late = |_| Err(unavailable("the engine is too far behind to answer"));
                    api.respond(&request, outcome.unwrap_or_else(late)).await;
                    if changes_login && *api.is_ready.borrow() {
                        api.enforce_after_reply().await;
                    }
                    size
                });
            }
        }
    }

    fn may_answer(&self, request: &Request) -> bool {
        let (policy, (owner, _)) = (self.driver.policy(), route(request).unwrap_or_default());
        let reply = request.message.reply.as_deref();
        reply.is_some_and(|reply| may_reply(policy.as_deref(), owner, reply))
    }

    async fn handle(&self, request: &Request) -> Result<Bytes, Refusal> {
        let (owner, verb) = route(request)
            .ok_or_else(|| bad_request(format!("the subject must be `{PREFIX}<owner>.<verb>`")))?;
        let answer = async {
            if verb != verb::STATUS {
                let mut is_ready = self.is_ready.clone();
                (is_ready.wait_for(|it| *it).await.map(drop)).map_err(unavailable)?;
            }
            // The policy may have come to light while the request waited for a replay.
            if !self.may_answer(request) {
                return Err(bad_request("the reply subject is no inbox of the caller's"));
            }
            let body = &request.message.payload;
            self.dispatch(parse(owner)?, verb, body).await
        };
        tokio::select! {
            outcome = answer => outcome,
            refusal = self.stuck() => Err(refusal),
        }
    }

    /// Ends once the engine has stood still for a while with the store full.
    async fn stuck(&self) -> Refusal {
        loop {
            let position = self.driver.position();
            tokio::time::sleep(STUCK).await;
            if self.metrics.is_full() && self.driver.position() == position {
                return unavailable(self.metrics.problems().join("; "));
            }
        }
    }

    async fn respond(&self, request: &Request, outcome: Result<Bytes, Refusal>) {
        self.metrics.requests.increment(1);
        if !self.may_answer(request) {
            return;
        }
        let room = self.nats.max_payload();
        let too_large = |size| {
            Refusal::new(
                Refusal::TOO_LARGE,
                format!("the answer has {size} bytes, and NATS takes {room}"),
            )
        };
        let (body, headers) = match outcome.and_then(|body| {
            if body.len() > room {
                Err(too_large(body.len()))
            } else {
                Ok(body)
            }
        }) {
            Ok(body) => (body, HeaderMap::new()),
            Err(refusal) => {
                self.metrics.refusals.increment(1);
                failure(refusal, room)
            }
        };
        if let Err(error) = request.respond_with_headers(Ok(body), headers).await {
            tracing::warn!("cannot answer a request: {error}");
        }
    }
}

/// Tells clients that find no API that a broker is there to serve it soon.
pub(super) async fn stand_by(nats: async_nats::Client) -> Result<()> {
    let mut requests = nats
        .subscribe(format!("{PREFIX}*.{}", verb::STANDBY))
        .await?;
    while let Some(request) = requests.next().await {
        if let Some(reply) = request.reply.filter(|it| is_inbox(it)) {
            nats.publish(reply, json(&Done {})).await?;
        }
    }
    Ok(())
}

/// The owner and the verb.
fn route(request: &Request) -> Option<(&str, &str)> {
    request
        .message
        .subject
        .strip_prefix(PREFIX)?
        .split_once('.')
}

/// A refusal as a body, and the headers by which NATS's tools know a service's error.
fn failure(mut error: Refusal, room: usize) -> (Bytes, HeaderMap) {
    let status = match error.code.as_str() {
        Refusal::FORBIDDEN => "403",
        Refusal::NOT_FOUND => "404",
        Refusal::CONFLICT => "409",
        Refusal::TOO_LARGE => "413",
        Refusal::UNAVAILABLE => "503",
        _ => "400",
    };
    let mut headers = HeaderMap::new();
    headers.insert(NATS_SERVICE_ERROR, error.code.as_str());
    headers.insert(NATS_SERVICE_ERROR_CODE, status);
    error.message = driver::clip(&error.message);
    let mut failure = Failure { error };
    loop {
        let body = json(&failure);
        if body.len() < room / 2 || failure.error.diagnostics.pop().is_none() {
            return (body, headers);
        }
    }
}
