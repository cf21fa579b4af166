//! Publishing: a task gathers events into messages, sends them and counts the acknowledgements.
//!
//! Invariant: events leave in the order given, and the first failure ends the publisher, so that
//! no later call can hide it.

use std::collections::HashSet;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::{HeaderMap, HeaderValue, Subject, jetstream};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::denial::Denials;
use crate::error::to_json;
use crate::wire::subject;
use crate::{Client, Error, Origin, Refusal, Result};

const DEFAULT_BATCH: usize = 1000;
/// Larger messages gain no speed, and delay their first event.
const BATCH_BYTES: usize = 256 << 10;
/// How long an event waits for company.
const LINGER: Duration = Duration::from_millis(2);
const QUEUED_EVENTS: usize = 1024;
const UNACKNOWLEDGED_MESSAGES: usize = 64;
const ACK_TIMEOUT: Duration = Duration::from_secs(10);
const REMEMBERED_SOURCES: usize = 4096;

impl Client {
    /// A publisher with the default settings.
    pub fn publisher(&self) -> Publisher {
        self.publisher_builder().build()
    }

    /// Begins a publisher with other settings.
    pub fn publisher_builder(&self) -> PublisherBuilder {
        PublisherBuilder {
            client: self.clone(),
            batch: DEFAULT_BATCH,
        }
    }
}

/// The settings of a [`Publisher`].
#[derive(Debug)]
#[must_use]
pub struct PublisherBuilder {
    client: Client,
    batch: usize,
}

impl PublisherBuilder {
    /// The most events in one message: 1,000 unless set, and at least 1.
    pub fn batch(mut self, events: usize) -> Self {
        self.batch = events.max(1);
        self
    }

    /// Starts the publisher's task on the current Tokio runtime.
    pub fn build(self) -> Publisher {
        let (commands, queue) = mpsc::channel(QUEUED_EVENTS);
        let (report, failure) = watch::channel(None);
        let mut jetstream = jetstream::new(self.client.nats.clone());
        jetstream.set_timeout(ACK_TIMEOUT);
        let sender = Sender {
            jetstream,
            denials: self.client.denials.clone(),
            room: BATCH_BYTES.min(self.client.nats.max_payload()),
            batch: self.batch,
            open: None,
            unacknowledged: FuturesOrdered::new(),
            acknowledged: 0,
        };
        tokio::spawn(async move { report.send(sender.run(queue).await.err()) });
        Publisher {
            client: self.client,
            commands,
            failure,
            sources: HashSet::new(),
            last_subject: None,
            next_origin: None,
        }
    }
}

/// Publishes events, many to a message. A call returns once its event is queued, and waits while
/// the queue is full. Only [`flush`](Self::flush) says that events are stored.
#[derive(Debug)]
pub struct Publisher {
    client: Client,
    commands: mpsc::Sender<Command>,
    failure: watch::Receiver<Option<Failure>>,
    /// The subjects of sources that are known to exist.
    sources: HashSet<String>,
    last_subject: Option<Subject>,
    next_origin: Option<(Origin, Option<u64>)>,
}

impl Publisher {
    /// Queues an event.
    pub async fn publish(
        &mut self,
        subject: &str,
        event: &(impl Serialize + ?Sized),
    ) -> Result<()> {
        self.queue(subject, serialize(event)?, HeaderMap::new())
            .await
    }

    /// Queues an event that is JSON already. The broker checks it, and rejects it if it is bad.
    pub async fn publish_json(&mut self, subject: &str, json: &[u8]) -> Result<()> {
        self.queue(subject, json.to_vec(), HeaderMap::new()).await
    }

    /// Queues an event in a message of its own, with headers that queries can read. NATS drops a
    /// message whose `Nats-Msg-Id` it has seen in the last two minutes.
    pub async fn publish_with_headers(
        &mut self,
        subject: &str,
        event: &(impl Serialize + ?Sized),
        headers: &[(&str, &str)],
    ) -> Result<()> {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let invalid = || Error::Invalid(format!("{name:?}: {value:?} cannot be a NATS header"));
            let name: async_nats::HeaderName = name.parse().map_err(|_| invalid())?;
            map.append(name, value.parse::<HeaderValue>().map_err(|_| invalid())?);
        }
        self.queue(subject, serialize(event)?, map).await
    }

    /// Queues a file as it is, in a message of its own, for its source's format or annotator.
    pub async fn publish_document(
        &mut self,
        subject: &str,
        file: &str,
        document: Vec<u8>,
    ) -> Result<()> {
        self.next_origin = Some((Origin::new(file, ""), None));
        self.queue(subject, document, HeaderMap::new()).await
    }

    /// Says that the next event begins at `line` of a file, which its provenance will show.
    pub fn read_at(&mut self, origin: &Origin, line: u64) -> &mut Self {
        self.next_origin = Some((origin.clone(), Some(line)));
        self
    }

    /// Waits until all queued events are stored, and returns how many this publisher has stored.
    pub async fn flush(&mut self) -> Result<u64> {
        let (done, count) = oneshot::channel();
        self.command(Command::Flush(done)).await?;
        match count.await {
            Ok(count) => Ok(count),
            Err(_) => Err(self.failure().await),
        }
    }

    async fn queue(&mut self, subject: &str, json: Vec<u8>, headers: HeaderMap) -> Result<()> {
        let (origin, line) = self.next_origin.take().unzip();
        let reserved = origin.as_ref().map_or(0, |it| it.header_bytes(1));
        let limit = self.client.nats.max_payload().saturating_sub(reserved);
        if json.len() > limit {
            let size = json.len();
            return Err(Error::Invalid(format!(
                "the event has {size} bytes, and NATS takes {limit}"
            )));
        }
        let subject = match &self.last_subject {
            Some(last) if last.as_str() == subject => last.clone(),
            _ => {
                self.require_source(subject).await?;
                self.last_subject.insert(subject.into()).clone()
            }
        };
        self.command(Command::Publish(Batch {
            subject,
            payload: json,
            headers,
            origin,
            line: line.flatten(),
            further_lines: Vec::new(),
            events: 1,
        }))
        .await
    }

    async fn require_source(&mut self, subject: &str) -> Result<()> {
        if !subject::is_literal(subject) {
            return Err(Error::Invalid(format!(
                "{subject:?} is not a subject that can be published on"
            )));
        }
        if self.sources.contains(subject)
            || self
                .sources
                .iter()
                .any(|known| subject::covers(known, subject))
        {
            return Ok(());
        }
        let source = match self.client.declare(subject).await {
            Ok(source) => source.subject,
            // The log takes events while the broker is down. If it does not, the flush says so.
            Err(Error::NoBroker { .. } | Error::Unanswered { .. }) => subject.to_owned(),
            // It is a plain publisher, which NATS alone can judge.
            Err(error)
                if error.code() == Some(Refusal::FORBIDDEN) && self.client.is_anonymous() =>
            {
                subject.to_owned()
            }
            Err(error) => return Err(error),
        };
        if self.sources.len() == REMEMBERED_SOURCES {
            self.sources.clear();
        }
        self.sources.insert(source);
        Ok(())
    }

    async fn command(&mut self, command: Command) -> Result<()> {
        match self.commands.send(command).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    async fn failure(&mut self) -> Error {
        let failure = self.failure.wait_for(Option::is_some).await;
        match failure.ok().and_then(|failure| failure.clone()) {
            Some(Failure {
                subject,
                acknowledged,
                reason,
            }) => Error::Publish {
                subject,
                acknowledged,
                reason,
            },
            None => Error::Invalid("the runtime that this publisher was made on has ended".into()),
        }
    }
}

fn serialize(event: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    Ok(Box::<str>::from(to_json("the event", event)?)
        .into_string()
        .into_bytes())
}

enum Command {
    Publish(Batch),
    Flush(oneshot::Sender<u64>),
}

/// The events of one message.
struct Batch {
    subject: Subject,
    payload: Vec<u8>,
    headers: HeaderMap,
    origin: Option<Origin>,
    /// The line of its first event, if that is known.
    line: Option<u64>,
    /// Those of the others.
    further_lines: Vec<u64>,
    events: usize,
}

impl Batch {
    /// Whether this one event can be a line among others, and harm none of them if it is bad.
    fn is_line(&self) -> bool {
        let json = &self.payload;
        self.headers.is_empty()
            && self.origin.is_some() == self.line.is_some()
            && json.starts_with(b"{")
            && json.ends_with(b"}")
            && !json.contains(&b'\n')
    }
}

#[derive(Clone, Debug)]
struct Failure {
    subject: String,
    acknowledged: u64,
    reason: String,
}

/// A message's subject and, once it is stored, its number of events.
type Outcome = (Subject, Result<usize, String>);

struct Sender {
    /// Used only to publish, which takes no JetStream permissions.
    jetstream: jetstream::Context,
    denials: Denials,
    /// The most bytes in a message of several events.
    room: usize,
    batch: usize,
    open: Option<Batch>,
    unacknowledged: FuturesOrdered<BoxFuture<'static, Outcome>>,
    acknowledged: u64,
}

impl Sender {
    async fn run(mut self, mut queue: mpsc::Receiver<Command>) -> Result<(), Failure> {
        let mut linger = std::pin::pin!(tokio::time::sleep(LINGER));
        loop {
            tokio::select! {
                biased;
                Some(outcome) = self.unacknowledged.next() => self.settle(outcome)?,
                command = queue.recv() => match command {
                    Some(Command::Publish(event)) => {
                        self.add(event).await?;
                        if self.open.as_ref().is_some_and(|open| open.events == 1) {
                            linger.as_mut().reset(Instant::now() + LINGER);
                        }
                    }
                    Some(Command::Flush(done)) => {
                        self.flush().await?;
                        let _ = done.send(self.acknowledged);
                    }
                    None => return self.flush().await,
                },
                () = &mut linger, if self.open.is_some() => self.close().await?,
            }
        }
    }

    async fn add(&mut self, event: Batch) -> Result<(), Failure> {
        let is_line = event.is_line();
        match &mut self.open {
            Some(open)
                if is_line
                    && open.subject == event.subject
                    && open.origin == event.origin
                    && open.payload.len()
                        + event.payload.len()
                        + open
                            .origin
                            .as_ref()
                            .map_or(0, |it| it.header_bytes(open.events + 1))
                        < self.room =>
            {
                open.payload.push(b'\n');
                open.payload.extend_from_slice(&event.payload);
                open.further_lines.extend(event.line);
                open.events += 1;
            }
            _ => {
                self.close().await?;
                self.open = Some(event);
            }
        }
        if !is_line
            || self
                .open
                .as_ref()
                .is_some_and(|open| open.events >= self.batch)
        {
            self.close().await?;
        }
        Ok(())
    }

    async fn close(&mut self) -> Result<(), Failure> {
        let Some(Batch {
            subject,
            payload,
            mut headers,
            origin,
            line,
            further_lines,
            events,
        }) = self.open.take()
        else {
            return Ok(());
        };
        if let Some(origin) = origin {
            origin.describe(
                &Vec::from_iter(line.into_iter().chain(further_lines)),
                &mut headers,
            );
        }
        self.settle_down_to(UNACKNOWLEDGED_MESSAGES - 1).await?;
        let denial = self.denials.of_request(&subject);
        let sent = self
            .jetstream
            .publish_with_headers(subject.clone(), headers, payload.into())
            .await;
        self.unacknowledged.push_back(Box::pin(async move {
            let stored = tokio::select! {
                biased;
                stored = async { sent?.await } => stored.map_err(|error| explain(&error)),
                denied = denial => Err(denied.to_string()),
            };
            (subject, stored.map(|_| events))
        }));
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        self.close().await?;
        self.settle_down_to(0).await
    }

    async fn settle_down_to(&mut self, messages: usize) -> Result<(), Failure> {
        while self.unacknowledged.len() > messages
            && let Some(outcome) = self.unacknowledged.next().await
        {
            self.settle(outcome)?;
        }
        Ok(())
    }

    fn settle(&mut self, (subject, stored): Outcome) -> Result<(), Failure> {
        let acknowledged = self.acknowledged;
        let events = stored.map_err(|reason| Failure {
            subject: subject.to_string(),
            acknowledged,
            reason,
        })?;
        self.acknowledged += events as u64;
        Ok(())
    }
}

fn code_of(error: &PublishError) -> Option<ErrorCode> {
    let denial = std::error::Error::source(error)?.downcast_ref();
    denial.map(jetstream::Error::error_code)
}

fn explain(error: &PublishError) -> String {
    match error.kind() {
        PublishErrorKind::StreamNotFound => {
            "no source captures it (see `harken source add`), or JetStream is down".to_owned()
        }
        PublishErrorKind::TimedOut => format!("no acknowledgement came in {ACK_TIMEOUT:?}"),
        _ => match code_of(error) {
            Some(ErrorCode::INSUFFICIENT_RESOURCES | ErrorCode::ACCOUNT_RESOURCES_EXCEEDED) => {
                "NATS's store is full".to_owned()
            }
            Some(ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM) => {
                "NATS's store is full, so the broker has closed its log, \
                 or the message is too large for the stream that owns the subject"
                    .to_owned()
            }
            _ => error.to_string(),
        },
    }
}
