//! The few JetStream calls that the broker makes.
//!
//! They are spelled out as JSON, not taken from `async_nats::jetstream`, whose typed settings
//! would drop on an update what an operator set on a newer server.

mod doubt;
mod objects;
mod purge;
mod reader;
mod request;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::header::{NATS_EXPECTED_LAST_SEQUENCE, NATS_EXPECTED_LAST_SUBJECT_SEQUENCE};
use async_nats::{HeaderMap, HeaderName, HeaderValue, Subject};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use harken_lang::Time;
use harken_sdk::wire::reply;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(super) use self::objects::{Object, Objects};
pub(super) use self::reader::Reader;
use self::request::call;
pub(super) use self::request::{Link, ask, is_clustered};

/// How long to wait before trying again what NATS could not do.
pub(super) const RETRY: Duration = Duration::from_millis(250);

const ACCOUNT_FULL: u32 = 10002;
const NO_PEERS: u32 = 10005;
const NOT_AVAILABLE: u32 = 10008;
const NOT_LEADER: u32 = 10009;
const SERVER_FULL: u32 = 10023;
const NO_MESSAGE: u32 = 10037;
const NO_SEQUENCE: u32 = 10043;
pub(super) const TOO_LARGE: u32 = 10054;
const NOT_DELETED: u32 = 10057;
pub(super) const NO_STREAM: u32 = 10059;
const OFFLINE: u32 = 10118;

/// No answer came, so the call may or may not have had its effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Silence(pub(super) &'static str);

/// Whether trying again can mend this.
pub(super) fn is_passing(error: &anyhow::Error) -> bool {
    let is_electing = |denial: &Denial| match denial.err_code {
        // A leader that has just stepped down answers so.
        0 => denial.code == 503,
        code => matches!(code, NO_PEERS | NOT_AVAILABLE | NOT_LEADER | OFFLINE),
    };
    error.is::<Silence>() || error.downcast_ref().is_some_and(is_electing)
}

/// Whether the server or the account has no room left.
pub(super) fn is_full(error: &anyhow::Error) -> bool {
    Denial::is(error, SERVER_FULL) || Denial::is(error, ACCOUNT_FULL)
}

/// What `is_full` is true of.
pub(super) fn full() -> anyhow::Error {
    let denial = Denial {
        code: 503,
        err_code: SERVER_FULL,
        description: "NATS's store is full".to_owned(),
    };
    denial.into()
}

/// JetStream's own "no".
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{description}")]
pub(super) struct Denial {
    #[serde(default)]
    code: u16,
    #[serde(default)]
    err_code: u32,
    description: String,
}

impl Denial {
    /// Fails if this reply, to a call or to a publish, is an error.
    pub(super) fn check(reply: &async_nats::Message) -> Result<()> {
        #[derive(Deserialize)]
        struct Reply {
            error: Option<Denial>,
        }
        let Reply { error } =
            serde_json::from_slice(&reply.payload).context(Silence("JetStream does not answer"))?;
        match error.map(anyhow::Error::from) {
            Some(error) if is_full(&error) => Err(error.context("NATS's store is full")),
            error => error.map_or(Ok(()), Err),
        }
    }

    pub(super) fn is(error: &anyhow::Error, code: u32) -> bool {
        error
            .downcast_ref::<Self>()
            .is_some_and(|denial| denial.err_code == code)
    }
}

/// A message of a stream.
pub(super) struct Stored {
    pub(super) sequence: u64,
    /// The server's wall clock, which can go back.
    pub(super) stamp: Time,
    pub(super) subject: Subject,
    pub(super) headers: Option<HeaderMap>,
    pub(super) payload: Bytes,
}

impl Stored {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        // Quicker than `get`, which checks, copies and hashes the name.
        let mut headers = self.headers.as_ref()?.iter();
        let (_, values) = headers.find(|(found, _)| AsRef::<str>::as_ref(found) == name)?;
        Some(values.first()?.as_str())
    }

    /// Nothing if it is no result, nor a batch of them.
    pub(super) fn results(&self) -> Option<Vec<reply::Stored>> {
        reply::Stored::from_message(self.headers.as_ref()?, &self.payload)
    }
}

#[derive(Deserialize)]
pub(super) struct Info {
    pub(super) config: Value,
    pub(super) state: State,
    created: Option<String>,
}

impl Info {
    pub(super) fn created(&self) -> Result<Option<Time>> {
        Ok(self.created.as_deref().map(str::parse).transpose()?)
    }

    pub(super) fn replicas(&self) -> u64 {
        self.config["num_replicas"].as_u64().unwrap_or(1)
    }

    pub(super) fn subjects(&self) -> impl Iterator<Item = &str> {
        self.config["subjects"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    }
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct State {
    pub(super) first_seq: u64,
    pub(super) last_seq: u64,
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

impl State {
    pub(super) fn before_first(self) -> u64 {
        self.first_seq.saturating_sub(1)
    }
}

/// A stream, by name. It need not exist.
#[derive(Clone)]
pub(super) struct Stream {
    nats: async_nats::Client,
    name: Arc<str>,
}

impl Stream {
    pub(super) fn new(nats: &async_nats::Client, name: &str) -> Self {
        Self {
            nats: nats.clone(),
            name: name.into(),
        }
    }

    /// The streams that hold any subject that `pattern` matches.
    pub(super) async fn overlapping(nats: &async_nats::Client, pattern: &str) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Names {
            streams: Option<Vec<String>>,
        }
        let Names { streams } =
            call(nats, "STREAM.NAMES".into(), json!({ "subject": pattern })).await?;
        Ok(streams
            .iter()
            .flatten()
            .map(|name| Self::new(nats, name))
            .collect())
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Creates the stream unless it exists, so that an operator's changes to it stay. It gets more
    /// replicas if it has too few, and never fewer.
    pub(super) async fn ensure(&self, mut config: Value, replicas: u8) -> Result<()> {
        let name = self.name();
        match self.info().await {
            Ok(mut info) if info.replicas() < replicas.into() => {
                info.config["num_replicas"] = replicas.into();
                let updated = self.update(info.config).await;
                updated.with_context(|| format!("cannot give {name} {replicas} replicas"))
            }
            Err(error) if Denial::is(&error, NO_STREAM) => {
                (config["name"], config["num_replicas"]) = (name.into(), replicas.into());
                match self.call::<Info>("STREAM.CREATE", config).await {
                    // Another broker was quicker.
                    Err(_) if self.info().await.is_ok() => Ok(()),
                    made => {
                        (made.map(drop)).with_context(|| format!("cannot create the stream {name}"))
                    }
                }
            }
            found => (found.map(drop)).with_context(|| format!("cannot open the stream {name}")),
        }
    }

    pub(super) async fn info(&self) -> Result<Info> {
        self.call("STREAM.INFO", json!({})).await
    }

    pub(super) fn is_clustered(&self) -> bool {
        is_clustered(&self.nats)
    }

    pub(super) async fn update(&self, config: Value) -> Result<()> {
        self.call::<Info>("STREAM.UPDATE", config).await.map(drop)
    }

    pub(super) async fn get(&self, sequence: u64) -> Result<Option<Stored>> {
        self.fetch(json!({ "seq": sequence })).await
    }

    /// Stores a message, and gives its sequence number.
    pub(super) async fn publish(
        &self,
        subject: String,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<u64> {
        #[derive(Deserialize)]
        struct Ack {
            seq: u64,
        }
        let request = async_nats::Request::new().headers(headers).payload(payload);
        let reply = ask(&self.nats, subject, request).await?;
        Ok(serde_json::from_slice::<Ack>(&reply.payload)?.seq)
    }

    pub(super) async fn last_on(&self, subject: &str) -> Result<Option<Stored>> {
        self.fetch(json!({ "last_by_subj": subject })).await
    }

    /// The sequence number after which the stream holds only messages stored later than `time`.
    pub(super) async fn last_by(&self, time: Time) -> Result<u64> {
        self.last_where(|message| message.stamp <= time).await
    }

    /// The sequence number after which `is_early` holds of no message. It must hold of a prefix.
    pub(super) async fn last_where(&self, is_early: impl Fn(&Stored) -> bool) -> Result<u64> {
        let state = self.info().await?.state;
        let (mut low, mut high) = (state.before_first(), state.last_seq);
        let mut probe = low + 1;
        while low < high {
            match self.next_from(probe, ">").await? {
                Some(message) if is_early(&message) => low = message.sequence,
                _ => high = probe - 1,
            }
            probe = low + high.saturating_sub(low) / 2 + 1;
        }
        Ok(low)
    }

    /// The first message at or after `sequence` that `filter` matches.
    pub(super) async fn next_from(&self, sequence: u64, filter: &str) -> Result<Option<Stored>> {
        self.fetch(json!({ "seq": sequence, "next_by_subj": filter }))
            .await
    }

    /// How many messages at or after `sequence` match `filter`. Only a consumer is told that.
    ///
    /// For a wildcard it is an estimate: NATS 2.9.10 counts some messages of the first block twice,
    /// or takes them off twice, even to below zero.
    pub(super) async fn count_from(&self, sequence: u64, filter: &str) -> Result<u64> {
        #[derive(Deserialize)]
        struct Created {
            name: String,
            num_pending: u64,
        }
        let config = json!({
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": sequence,
            "filter_subject": filter,
            "ack_policy": "none",
            "mem_storage": true,
            "num_replicas": 1,
        });
        let request = json!({ "stream_name": self.name(), "config": config });
        let Created { name, num_pending } = self.call("CONSUMER.CREATE", request).await?;
        self.discard_consumer(&name);
        Ok(num_pending.cast_signed().max(0).cast_unsigned())
    }

    /// Should this not get through, the consumer expires.
    fn discard_consumer(&self, name: &str) {
        let subject = format!("$JS.API.CONSUMER.DELETE.{}.{name}", self.name);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let nats = self.nats.clone();
            runtime.spawn(async move { nats.request(subject, "".into()).await });
        }
    }

    /// Whether this is a later stream than the one that held `sequence` at `time`. A young stream
    /// alone does not prove it: a restored one keeps its messages, and their stamps.
    pub(super) async fn is_replaced(&self, sequence: u64, time: Time) -> Result<bool> {
        if self.info().await?.created()? <= Some(time) {
            return Ok(false);
        }
        let oldest = self.next_from(1, ">").await?;
        Ok(oldest.is_some_and(|it| it.sequence <= sequence && it.stamp > time))
    }

    /// Whether nothing after `sequence` matches `filter`. A stream that is gone holds nothing.
    pub(super) async fn ends_at(&self, sequence: u64, filter: &str) -> Result<bool> {
        match self.next_from(sequence + 1, filter).await {
            Err(error) if Denial::is(&error, NO_STREAM) => Ok(true),
            next => Ok(next?.is_none()),
        }
    }

    async fn fetch(&self, request: Value) -> Result<Option<Stored>> {
        #[derive(Deserialize)]
        struct Reply {
            message: Encoded,
        }
        #[derive(Deserialize)]
        struct Encoded {
            seq: u64,
            time: String,
            subject: String,
            hdrs: Option<String>,
            data: Option<String>,
        }
        let message = match self.call::<Reply>("STREAM.MSG.GET", request).await {
            Err(error) if Denial::is(&error, NO_MESSAGE) => return Ok(None),
            reply => reply?.message,
        };
        Ok(Some(Stored {
            sequence: message.seq,
            stamp: message.time.parse()?,
            subject: message.subject.into(),
            headers: message
                .hdrs
                .map(|block| BASE64.decode(block))
                .transpose()?
                .as_deref()
                .map(parse_headers),
            payload: BASE64.decode(message.data.unwrap_or_default())?.into(),
        }))
    }

    async fn call<T: DeserializeOwned>(&self, operation: &str, request: Value) -> Result<T> {
        call(&self.nats, format!("{operation}.{}", self.name), request).await
    }
}

/// Has a stream refuse the message unless its last one has this sequence number.
pub(super) fn expect_last(headers: &mut HeaderMap, sequence: u64) {
    match sequence {
        // 2.9 takes an expected sequence number of 0 for no expectation.
        0 => headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, "0"),
        _ => headers.insert(NATS_EXPECTED_LAST_SEQUENCE, sequence.to_string()),
    }
}

/// Reads a header block as `async_nats` does, but mends or skips what makes that fail.
pub(super) fn parse_headers(block: &[u8]) -> HeaderMap {
    let text = String::from_utf8_lossy(block);
    let mut lines = text.lines().skip(1).peekable();
    let mut headers = HeaderMap::new();
    while let Some(line) = lines.next() {
        let Some((name, value)) = line.split_once(':') else {
            continue;
        };
        let mut value = value.trim_start().to_owned();
        while let Some(folded) = lines.next_if(|line| line.starts_with(char::is_whitespace)) {
            value.push_str(folded);
        }
        if let Ok(name) = name.parse::<HeaderName>() {
            headers.append(name, HeaderValue::from_lossy(value.trim_end()));
        }
    }
    headers
}
