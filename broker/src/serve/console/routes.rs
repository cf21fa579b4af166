//! What the page can ask for: `POST /api/<name>`, with JSON both ways.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use harken_lang::{Duration, Time};
use harken_sdk::wire::request::{Parameters, verb};
use harken_sdk::wire::{browse, collab, cost, inbox, model, policy};
use harken_sdk::{Client, Envelope, Refusal, ResultId, Standing};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;

use super::failure::{Failure, reply};
use super::sessions::Session;
use super::{Console, assets, backtest, feed, guard};
use crate::clock::wall_clock;
use crate::serve::api::decode;
use crate::serve::driver::{json, parse};

const BODY_BYTES: usize = 2 << 20;

/// The verbs that are passed on as they are. The policy and logins cannot be changed from here.
const RELAYED: &[&str] = &[
    verb::STATUS,
    verb::SOURCES,
    verb::ADD_SOURCE,
    verb::TABLES,
    verb::SUBSCRIBE,
    verb::EDIT,
    verb::SHOW,
    verb::PAUSE,
    verb::RESUME,
    verb::UNSUBSCRIBE,
    policy::SHARE,
    policy::UNSHARE,
    browse::CHECK,
    browse::WHY,
    browse::SEARCH,
    browse::SEARCH_ALL,
    browse::GRAPH,
    browse::GRAPH_ALL,
    browse::LATEST,
    browse::REJECTS,
    cost::TOP,
    cost::TOP_ALL,
    model::MODELS,
    model::MODEL,
    collab::SIMILAR,
    collab::COLLABORATION,
    collab::OPT_IN,
    collab::OPT_OUT,
    inbox::INBOX,
    inbox::OPEN_ITEM,
    inbox::DISMISS_ITEM,
    inbox::RESET_INBOX,
    inbox::PROFILE,
    inbox::SET_PROFILE,
];

/// An answer that comes a line of JSON at a time. It ends at its first failure.
pub(super) type Lines = BoxStream<'static, Result<Bytes, Failure>>;

impl Console {
    pub(in crate::serve) fn routes(self: Arc<Self>) -> Router {
        Router::new()
            .route("/api/enter", post(enter))
            .route("/api/{name}", post(call))
            .fallback(get(assets::serve))
            .layer(DefaultBodyLimit::max(BODY_BYTES))
            .layer(middleware::from_fn_with_state(self.clone(), guard::guard))
            .with_state(self)
    }
}

#[derive(Serialize)]
struct Identity {
    #[serde(flatten)]
    standing: Standing,
    signed_in: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

async fn enter(
    State(console): State<Arc<Console>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Failure> {
    let admitted = console.door.admit(decode(&body)?, peer.ip()).await?;
    let (standing, signed_in) = (admitted.standing.clone(), admitted.is_signed_in);
    let ticket = console.sessions.begin(admitted, &headers)?;
    let identity = Identity {
        standing,
        signed_in,
        key: Some(ticket.key),
    };
    let cookie = [(header::SET_COOKIE, ticket.set_cookie)];
    Ok((cookie, reply(json(&identity))).into_response())
}

async fn call(
    State(console): State<Arc<Console>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Failure> {
    let session = console.sessions.find(&headers)?;
    if name == "leave" {
        session.end();
        return Ok(reply("{}".into()));
    }
    let turn = session.turn()?;
    session.confirm().await?;
    let lines = match name.as_str() {
        "feed" => feed::start(session.client.clone(), decode(&body)?).await,
        "backtest" => backtest::start(&session.client, decode(&body)?).await,
        _ => {
            let answer = answer(&session, &name, &body).await;
            session.confirm().await?;
            return answer.map(reply);
        }
    };
    session.confirm().await?;
    Ok(streamed(session, turn, lines?))
}

async fn answer(session: &Session, name: &str, body: &[u8]) -> Result<Bytes, Failure> {
    let client = &session.client;
    Ok(match name {
        browse::WHOAMI => json(&Identity {
            standing: client.whoami().await?,
            signed_in: session.is_signed_in,
            key: None,
        }),
        "trace" => json(&client.trace(decode::<Traced>(body)?.id).await?),
        "sample" => json(&sample(client, decode(body)?).await?),
        "apply" => {
            let File { text, parameters } = decode(body)?;
            let apply = client.apply("query", text.as_bytes());
            let bound = (parameters.iter()).fold(apply, |it, (name, value)| it.bind(name, value));
            json(&bound.send().await?)
        }
        "publish" => {
            let Events { subject, events } = decode(body)?;
            let mut publisher = client.publisher();
            for event in &events {
                (publisher.publish_json(&subject, event.as_bytes())).await?;
            }
            json(&publisher.flush().await?)
        }
        _ => {
            let unknown = || Failure::new(Refusal::NOT_FOUND, "the console has no such call");
            let verb = RELAYED.iter().find(|it| **it == name).ok_or_else(unknown)?;
            json(&client.relay(verb, &decode::<Box<RawValue>>(body)?).await?)
        }
    })
}

/// When the browser leaves, the lines are dropped, and with them the work in the broker.
fn streamed(session: Arc<Session>, turn: OwnedSemaphorePermit, lines: Lines) -> Response {
    let body = stream::unfold(Some((session, turn, lines)), |state| async {
        let (session, turn, mut lines) = state?;
        let line = lines.next().await?;
        let (json, state) = match session.confirm().await.and(line) {
            Ok(json) => (json, Some((session, turn, lines))),
            Err(failure) => (failure.body(), None),
        };
        // In valid JSON a raw line break is only ever white space.
        let line = json.into_iter().filter(|it| *it != b'\n').chain([b'\n']);
        Some((Ok::<_, Infallible>(Vec::from_iter(line)), state))
    });
    let headers = [
        ("content-type", "application/x-ndjson"),
        // Or nginx would hold the lines back.
        ("x-accel-buffering", "no"),
    ];
    (headers, Body::from_stream(body)).into_response()
}

#[derive(Deserialize)]
struct Traced {
    id: ResultId,
}

#[derive(Deserialize)]
struct File {
    text: String,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Deserialize)]
struct Events {
    subject: String,
    events: Vec<String>,
}

#[derive(Deserialize)]
struct Sample {
    subject: String,
    /// The source's clock, if the visitor may know it.
    clock: Option<String>,
}

const SAMPLE_EVENTS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;
/// How far back a sample is looked for, in seconds, before all of the history is tried.
const SAMPLE_SPANS: [i64; 2] = [10 * 60, 24 * 60 * 60];

/// Some events of a subject, recent if there are such. They are exported, and so masked and audited.
async fn sample(client: &Client, request: Sample) -> Result<Vec<Envelope>, Failure> {
    let now = (request.clock.as_deref()).map_or_else(|| Ok(wall_clock()), parse::<Time>)?;
    let starts = SAMPLE_SPANS.map(|it| Some(now - Duration::from_nanos(it * 1_000_000_000)));
    let mut found = Vec::new();
    for since in starts.into_iter().chain([None]) {
        let export = client.export().subject(&request.subject);
        let export = since.into_iter().fold(export, |it, time| it.since(time));
        let mut pages = export.start().await?;
        let mut bytes = 0;
        while found.len() < SAMPLE_EVENTS && bytes < SAMPLE_BYTES {
            let Some(page) = pages.next_page().await? else {
                break;
            };
            bytes += page.iter().map(|it| it.data.get().len()).sum::<usize>();
            found.extend(page);
        }
        pages.cancel().await;
        if !found.is_empty() {
            break;
        }
    }
    Ok(found.split_off(found.len().saturating_sub(SAMPLE_EVENTS)))
}
