//! The bare relay: makes the JetStream calls that a broker makes for an event, and nothing else.
//!
//! Its streams, consumer, pulls, headers and acknowledgements are the broker's. It parses no JSON,
//! matches nothing, keeps no archive or checkpoint, and mends no failure.

use std::process::{Command, Stdio};
use std::time::Duration;

use async_nats::{Client, HeaderMap, HeaderName, Message, Subscriber};
use futures_util::{FutureExt, StreamExt};
use harken_lang::Time;
use harken_sdk::Delivery;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};
use tokio::task::unconstrained;

use super::workload::{SUBJECT, Workload, id_of};
use crate::process::{Measured, Running, block_on, free_address, until};
use crate::usage::Usage;

const THREAD: &str = "relay";
const STORED: &str = "harken.results.";
const MAX_PAYLOAD: usize = 2 << 20;
const PULL_MESSAGES: usize = 2048;
const PULL_EXPIRY: Duration = Duration::from_secs(1);
const PULL_GRACE: Duration = Duration::from_millis(50);
const CHUNK_MESSAGES: usize = 256;
const QUEUED_CHUNKS: usize = 16;
const UNACKNOWLEDGED: u64 = 4096;

/// A relay on a thread of its own, and its server. Both end when this is dropped.
pub(super) struct Bare {
    pub(super) url: String,
    _stop: oneshot::Sender<()>,
    server: Running,
    _folder: TempDir,
}

impl Bare {
    pub(super) async fn start(workload: Workload, delivery: Delivery) -> Measured<Self> {
        let (folder, address) = (TempDir::new()?, free_address()?);
        let config =
            format!("listen: \"{address}\"\nmax_payload: {MAX_PAYLOAD}\nmax_pending: 256MB\n");
        std::fs::write(folder.path().join("nats.conf"), config)?;
        let mut command = Command::new("nats-server");
        // Debian installs it in `/usr/sbin`, which only root has on the path.
        command.env("PATH", std::env::var("PATH")? + ":/usr/sbin");
        command.args(["--config=nats.conf", "--jetstream", "--store_dir=."]);
        let server = Running::start(command.current_dir(&folder).stderr(Stdio::null()))?;
        until(|| std::net::TcpStream::connect(address).is_ok())?;
        let url = format!("nats://{address}");
        create_streams(&async_nats::connect(&url).await?).await?;

        let ((stop, stopped), own_url) = (oneshot::channel(), url.clone());
        let run = move || {
            let outcome = block_on(async {
                tokio::select! {
                    biased;
                    _ = stopped => Ok(()),
                    ended = relay(&own_url, workload, delivery) => ended,
                }
            });
            outcome.inspect_err(|reason| eprintln!("error: the bare relay has failed: {reason}"))
        };
        std::thread::Builder::new().name(THREAD.into()).spawn(run)?;
        Ok(Self {
            url,
            _stop: stop,
            server,
            _folder: folder,
        })
    }

    /// The processor time of the relay, and of its server.
    pub(super) fn seconds(&self) -> [f64; 2] {
        let relay = Usage::of(std::process::id()).seconds_of_threads(THREAD);
        [relay, self.server.usage().seconds()]
    }
}

async fn call(nats: &Client, operation: &str, request: Value) -> Measured<Value> {
    let reply = nats.request(format!("$JS.API.{operation}"), request.to_string().into());
    checked(&reply.await?)
}

fn checked(reply: &Message) -> Measured<Value> {
    let reply: Value = serde_json::from_slice(&reply.payload)?;
    match reply.get("error") {
        Some(error) => Err(format!("JetStream refuses: {error}").into()),
        None => Ok(reply),
    }
}

async fn create_streams(nats: &Client) -> Measured<()> {
    let log = json!({ "name": "LOG", "subjects": [SUBJECT], "storage": "file", "discard": "new" });
    call(nats, "STREAM.CREATE.LOG", log).await?;
    let results = json!({
        "name": "RESULTS",
        "subjects": [format!("{STORED}>")],
        "storage": "file",
        "duplicate_window": 1_000_000_000,
        "republish": { "src": format!("{STORED}>"), "dest": "topics.>" },
    });
    call(nats, "STREAM.CREATE.RESULTS", results).await.map(drop)
}

async fn relay(url: &str, workload: Workload, delivery: Delivery) -> Measured<()> {
    let (reading, writing) = tokio::try_join!(async_nats::connect(url), async_nats::connect(url))?;
    let (chunks, mut queue) = mpsc::channel::<Vec<Message>>(QUEUED_CHUNKS);
    let write = async {
        let mut writer = Writer::new(writing, delivery).await?;
        while let Some(chunk) = queue.recv().await {
            for (at, message) in chunk.iter().enumerate() {
                writer
                    .relay(message, workload, at + 1 == chunk.len())
                    .await?;
            }
        }
        Ok(())
    };
    tokio::try_join!(read(&reading, chunks), write).map(drop)
}

async fn read(nats: &Client, chunks: mpsc::Sender<Vec<Message>>) -> Measured<()> {
    let config = json!({
        "deliver_policy": "by_start_sequence",
        "opt_start_seq": 1,
        "ack_policy": "none",
        "inactive_threshold": 30_000_000_000u64,
        "mem_storage": true,
        "num_replicas": 1,
    });
    let request = json!({ "stream_name": "LOG", "config": config });
    let created = call(nats, "CONSUMER.CREATE.LOG", request).await?;
    let name = created["name"].as_str().ok_or("the consumer has no name")?;
    let inbox = nats.new_inbox();
    let mut messages = nats.subscribe(format!("{inbox}.*")).await?;
    let pull = json!({
        "batch": PULL_MESSAGES,
        "max_bytes": MAX_PAYLOAD + (64 << 10),
        "expires": PULL_EXPIRY.as_nanos() as u64,
    });
    for number in 0u64.. {
        let (subject, reply) = (
            format!("$JS.API.CONSUMER.MSG.NEXT.LOG.{name}"),
            format!("{inbox}.{number}"),
        );
        (nats.publish_with_reply(subject, reply.clone(), pull.to_string().into())).await?;
        let overdue = tokio::time::Instant::now() + PULL_EXPIRY + PULL_GRACE;
        let mut owed = PULL_MESSAGES;
        while owed > 0
            && let Ok(mut next) = tokio::time::timeout_at(overdue, messages.next()).await
        {
            let mut chunk = Vec::new();
            while let Some(message) = next.take() {
                if message.reply.is_some() {
                    owed -= 1;
                    chunk.push(message);
                } else if *message.subject == reply {
                    owed = 0;
                }
                if owed > 0 && chunk.len() < CHUNK_MESSAGES {
                    next = unconstrained(messages.next()).now_or_never().flatten();
                }
            }
            chunks.send(chunk).await?;
        }
    }
    Ok(())
}

/// Chains durable results by their ids, and asks for one acknowledgement a chunk.
struct Writer {
    nats: Client,
    delivery: Delivery,
    inbox: String,
    acks: Subscriber,
    /// Begins each message id.
    chain: String,
    sent: u64,
    asked: u64,
    acknowledged: u64,
}

impl Writer {
    async fn new(nats: Client, delivery: Delivery) -> Measured<Self> {
        let inbox = nats.new_inbox();
        Ok(Self {
            acks: nats.subscribe(format!("{inbox}.*")).await?,
            chain: inbox.replace("_INBOX.", ""),
            nats,
            delivery,
            inbox,
            sent: 0,
            asked: 0,
            acknowledged: 0,
        })
    }

    async fn relay(
        &mut self,
        message: &Message,
        workload: Workload,
        is_last: bool,
    ) -> Measured<()> {
        // `$JS.ACK.<stream>.<consumer>.<count>.<sequence>.<delivery>.<stamp>.<pending>`
        let mut place = message.reply.as_deref().unwrap_or_default().split('.');
        let (sequence, stamp) = (place.nth(5).zip(place.nth(1))).ok_or("a message has no place")?;
        let time = Time::from_nanos(stamp.parse()?).to_string();
        let lines = str::from_utf8(&message.payload)?.split('\n');
        let mut ordinal = 0;
        for line in lines.map(str::as_bytes) {
            let met = workload.met_by(id_of(line).ok_or("an event has no id")?);
            let ends_chunk =
                is_last && line.as_ptr_range().end == message.payload.as_ptr_range().end;
            for number in met.clone() {
                let mut headers = HeaderMap::new();
                let mut set =
                    |name, value: &str| headers.insert(HeaderName::from_static(name), value);
                set("Harken-Format", "1");
                set("Harken-Id", &format!("1-{sequence}-{ordinal}"));
                set("Harken-Time", &time);
                set("Harken-Cause", sequence);
                ordinal += 1;
                let result = message.payload.slice_ref(line);
                if self.delivery == Delivery::Fast {
                    let topic = format!("topics.default.s{number}");
                    (self.nats.publish_with_headers(topic, headers, result)).await?;
                } else {
                    let ends_chunk = ends_chunk && number + 1 == met.end;
                    self.store(number, headers, result, ends_chunk).await?;
                }
            }
        }
        Ok(())
    }

    async fn store(
        &mut self,
        subscription: u64,
        mut headers: HeaderMap,
        result: bytes::Bytes,
        ends_chunk: bool,
    ) -> Measured<()> {
        use async_nats::header::{NATS_EXPECTED_LAST_MESSAGE_ID, NATS_MESSAGE_ID};
        let id = |number| format!("{}-{number}", self.chain);
        if self.sent > 0 {
            headers.insert(NATS_EXPECTED_LAST_MESSAGE_ID, id(self.sent));
        }
        headers.insert(NATS_MESSAGE_ID, id(self.sent + 1));
        self.sent += 1;
        let subject = format!("{STORED}default.s{subscription}");
        if !ends_chunk && self.sent - self.asked < CHUNK_MESSAGES as u64 {
            return Ok((self.nats.publish_with_headers(subject, headers, result)).await?);
        }
        self.asked = self.sent;
        let reply = format!("{}.{}", self.inbox, self.sent);
        (self.nats)
            .publish_with_reply_and_headers(subject, reply, headers, result)
            .await?;
        while self.sent - self.acknowledged >= UNACKNOWLEDGED {
            let ack = self.acks.next().await.ok_or("the connection is closed")?;
            checked(&ack)?;
            self.acknowledged = ack.subject[self.inbox.len() + 1..].parse()?;
        }
        Ok(())
    }
}
