//! The log: one JetStream stream that puts events, catalog changes and ticks in one order.
//!
//! Invariant: a message is a record only if it is on [`SUBJECT`], which no source can overlap.
//! Nothing in an event's headers or payload can make it one.

mod bulk;
mod feed;
mod past_event;
mod record;
mod resume;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::{HeaderMap, Request};
use bytes::Bytes;
use harken_sdk::Refusal;
use harken_sdk::wire::header;
use serde_json::{Value, json};
use tokio::sync::oneshot;

pub(super) use self::bulk::Bulk;
pub(super) use self::feed::{Content, Entry, Published};
pub(super) use self::past_event::PastEvent;
pub(super) use self::record::{Annotated, Change, Copied, Record, Reviewed, Told, Whereabouts};
pub(super) use self::resume::Mark;
use super::Connections;
use super::cluster::Shard;
use super::driver::{Answer, Outcome, Prepared};
use super::jetstream::{self, Denial, Info, RETRY, Stream};
use super::lock;

pub(super) const STREAM: &str = "HARKEN_LOG";
/// The subject of the broker's own records.
pub(super) const SUBJECT: &str = "harken.log";
const MESSAGE_ID: &str = "Nats-Msg-Id";
/// The term that wrote a record.
const AUTHOR: &str = "Harken-Author";
const HEADER_BYTES: usize = 256;
/// Well inside NATS's duplicate window of two minutes, so that a retry is stored only once.
const APPEND_TIMEOUT: Duration = Duration::from_secs(20);
/// A cluster drops what it is sent while it elects a leader.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Log {
    pub(super) stream: Stream,
    pub(super) bulk: Bulk,
    control: async_nats::Client,
    reading: async_nats::Client,
    shard: Shard,
    /// Names this term, in each record that it writes.
    instance: Arc<str>,
    /// Where this term's `Start` record is, once the feed has got there.
    start: Arc<OnceLock<u64>>,
    configuring: Arc<tokio::sync::Mutex<()>>,
    /// Who waits for the outcome of which record, by its message id.
    waiting: Arc<Mutex<HashMap<String, Waiter>>>,
}

struct Waiter {
    outcome: oneshot::Sender<Outcome>,
    prepared: Option<Box<Prepared>>,
}

impl Log {
    pub(super) async fn open(nats: &Connections, shard: Shard) -> Result<Self> {
        let stream = Stream::new(&nats.control, STREAM);
        let config = json!({
            "description": "harken: events and catalog changes, in one order",
            "subjects": [SUBJECT],
            "storage": "file",
            // Under a limit that an operator sets, refuse new input rather than forget the catalog.
            "discard": "new",
        });
        let ((), bulk) = tokio::try_join!(
            stream.ensure(config, nats.replicas),
            Bulk::open(&nats.control, nats.replicas)
        )?;
        Ok(Self {
            stream,
            bulk,
            control: nats.control.clone(),
            reading: nats.reading.clone(),
            shard,
            instance: nuid::next().as_str().into(),
            start: Arc::default(),
            configuring: Arc::default(),
            waiting: Arc::default(),
        })
    }

    pub(super) fn instance(&self) -> &str {
        &self.instance
    }

    pub(super) fn own_start(&self) -> Option<u64> {
        self.start.get().copied()
    }

    /// Takes the lead, and gives the place from which it holds once the driver is there.
    pub(super) async fn claim(&self, state_cap: usize) -> Result<u64, Refusal> {
        let shard = self.shard;
        self.submit(&Record::Start { state_cap, shard }).await?;
        self.own_start()
            .ok_or_else(|| unavailable("the record did not come back"))
    }

    /// Changes the stream's settings. NATS replaces them whole, so changes take turns.
    pub(super) async fn configure(&self, key: &str, value: Value) -> Result<()> {
        let _turn = self.configuring.lock().await;
        let mut config = self.stream.info().await?.config;
        config[key] = value;
        self.stream.update(config).await
    }

    /// Has NATS refuse every message, by the one limit that cannot make it drop any.
    pub(super) async fn set_closed(&self, is_closed: bool) -> Result<()> {
        let bytes = if is_closed { 1 } else { -1 };
        self.configure("max_msg_size", bytes.into()).await
    }

    pub(super) fn is_closed(info: &Info) -> bool {
        info.config["max_msg_size"] == 1
    }

    /// Removes the uploads that no record in the log can refer to.
    pub(super) async fn sweep_uploads(&self) -> Result<()> {
        match self.stream.next_from(1, ">").await? {
            Some(oldest) => self.bulk.remove_unused_since(oldest.stamp).await,
            None => Ok(()),
        }
    }

    /// The sequence number of the newest message.
    pub(super) async fn head(&self) -> Result<u64> {
        Ok(self.stream.info().await?.state.last_seq)
    }

    /// Appends a record, and waits until the driver has applied or refused it.
    pub(super) async fn submit(&self, record: &Record) -> Result<Answer, Refusal> {
        self.submit_with(record, &[], &mut None).await
    }

    /// Like `submit`. What is `prepared` goes to the driver with the record, or else stays there.
    pub(super) async fn submit_with(
        &self,
        record: &Record,
        body: &[Bytes],
        prepared: &mut Option<Box<Prepared>>,
    ) -> Result<Answer, Refusal> {
        let (sender, outcome) = oneshot::channel();
        let ticket = Ticket {
            log: self,
            id: nuid::next().to_string(),
        };
        let waiter = Waiter {
            outcome: sender,
            prepared: prepared.take(),
        };
        lock(&self.waiting).insert(ticket.id.clone(), waiter);
        if let Err(error) = self.store(&ticket.id, record.encode(body)).await {
            *prepared = lock(&self.waiting)
                .remove(&ticket.id)
                .and_then(|it| it.prepared);
            return Err(unavailable(error));
        }
        outcome
            .await
            .unwrap_or_else(|_| Err(unavailable("the broker is stopping")))
    }

    /// Appends a record and its body, and waits only until they are stored.
    pub(super) async fn append(&self, record: &Record, body: &[Bytes]) -> Result<()> {
        self.store(&nuid::next(), record.encode(body)).await
    }

    async fn store(&self, id: &str, mut payload: Bytes) -> Result<()> {
        let room = self.control.max_payload().saturating_sub(HEADER_BYTES);
        if payload.len() > room {
            payload = Record::Spilled {
                parts: vec![self.bulk.put(None, &payload).await?],
            }
            .encode(&[]);
        }
        let mut headers = HeaderMap::new();
        headers.insert(header::FORMAT, record::FORMAT);
        headers.insert(AUTHOR, self.instance());
        headers.insert(MESSAGE_ID, id);
        let request = || {
            Request::new()
                .headers(headers.clone())
                .payload(payload.clone())
                .timeout(Some(ATTEMPT_TIMEOUT))
        };
        let attempts = async {
            loop {
                match jetstream::ask(&self.control, SUBJECT.into(), request()).await {
                    Ok(_) => return Ok(()),
                    Err(error) if Denial::is(&error, jetstream::TOO_LARGE) => {
                        return Err(jetstream::full().context("the log is closed"));
                    }
                    Err(error) if !jetstream::is_passing(&error) => {
                        return Err(error.context("the log refuses the record"));
                    }
                    Err(_) => tokio::time::sleep(RETRY).await,
                }
            }
        };
        tokio::time::timeout(APPEND_TIMEOUT, attempts)
            .await
            .ok()
            .context("the log does not answer")?
    }
}

/// A place among the waiting, given up however the wait ends, unless it holds what was prepared:
/// only the driver can free that, and gets it with the record.
struct Ticket<'a> {
    log: &'a Log,
    id: String,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut waiting = lock(&self.log.waiting);
        if (waiting.get(&self.id)).is_some_and(|it| it.prepared.is_none()) {
            waiting.remove(&self.id);
        }
    }
}

pub(super) fn unavailable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(Refusal::UNAVAILABLE, format!("{cause:#}"))
}

/// The same for a piece that another owner has uploaded as for one that nobody has.
pub(super) fn not_uploaded(part: &str) -> Refusal {
    let message = format!("the part {part:?} has not been uploaded");
    Refusal::new(Refusal::BAD_REQUEST, message)
}
