//! Reads a stream in order, from a given place, through any failure of NATS.
//!
//! Invariant: no message is skipped or repeated. The reader alone knows its place; the consumer is
//! disposable, and any doubt replaces it. (The ordered consumer of `async_nats` can restart at 1.)
//!
//! NATS stores subjects and headers that `async_nats` cannot parse, such as Latin-1 text, and the
//! client drops its connection at each. So after a failure the next messages are fetched as JSON.
//!
//! In a cluster a consumer reads one replica, which may lag behind the stream's leader.
//!
//! Cost: memory for one pull, and a round trip between pulls.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_nats::{Message, StatusCode, Subscriber};
use futures_util::{FutureExt, StreamExt};
use harken_lang::Time;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::{Link, RETRY, Stored, Stream};

const PULL_MESSAGES: usize = 2048;
/// Over the largest message: room for its subjects.
const PULL_SLACK_BYTES: usize = 64 << 10;
const PULL_EXPIRY: Duration = Duration::from_secs(1);
const PULL_GRACE: Duration = Duration::from_millis(50);
const PULL_TIMEOUT: Duration = Duration::from_secs(3);
const CONSUMER_EXPIRY: Duration = Duration::from_secs(30);
const MOST_SUSPECTS: u64 = 1024;
const CHUNK_MESSAGES: usize = 256;
const CHUNK_BYTES: usize = 256 << 10;

pub(in crate::serve) struct Reader {
    stream: Stream,
    nats: async_nats::Client,
    filter: Option<String>,
    next: u64,
    /// A time by which all before `next` was stored, if a replaced stream is to be told by it.
    stored_by: Option<Time>,
    consumer: Option<Consumer>,
    /// How many messages to fetch one by one before a consumer is tried again.
    suspects: u64,
    /// What `suspects` becomes at the next failure. It grows while consumers die young.
    caution: u64,
    /// How many messages were left after the last one read, if the server has said so.
    left: Option<u64>,
}

struct Consumer {
    name: String,
    link: Link,
    inbox: String,
    messages: Subscriber,
    /// How many there have been, and when the last was made.
    pulls: u64,
    pulled: Instant,
    delivered: u64,
    /// What the open pull has yet to bring.
    owed: usize,
    /// A message that was looked at and is not a plain next one.
    held: Option<Message>,
}

impl Consumer {
    /// Each pull has its own, so that the end of an earlier one is not taken for that of the last.
    fn reply_subject(&self) -> String {
        format!("{}.{}", self.inbox, self.pulls)
    }
}

impl Reader {
    /// Messages arrive over `nats`; calls go over the stream's own connection.
    pub(in crate::serve) fn new(
        stream: Stream,
        nats: &async_nats::Client,
        filter: Option<&str>,
        from: u64,
    ) -> Self {
        let filter = filter.map(str::to_owned);
        Self {
            stream,
            nats: nats.clone(),
            filter,
            next: from,
            stored_by: None,
            consumer: None,
            suspects: 0,
            caution: 1,
            left: None,
        }
    }

    /// Says that all before the starting place was stored by `time`. Reading then starts over in
    /// any stream that replaces this one, even if that has already grown longer.
    pub(in crate::serve) fn stored_by(mut self, time: Time) -> Self {
        self.stored_by = Some(time);
        self
    }

    /// Whether nothing is left to read. NATS 2.9.10 miscounts what is left under a wildcard, in
    /// either direction, so then the next message is looked for.
    pub(in crate::serve) async fn is_drained(&self) -> Result<bool> {
        let has_wildcard = (self.filter.as_ref()).is_some_and(|it| it.contains(['*', '>']));
        match self.left {
            Some(left) if !has_wildcard => Ok(left == 0),
            _ => Ok(self.find_next().await?.is_none()),
        }
    }

    /// Waits for a message, and returns it with those that have arrived behind it. If the stream
    /// has been replaced by a shorter one, reading starts over, as the sequence numbers show.
    pub(in crate::serve) async fn next_chunk(&mut self) -> Vec<Stored> {
        let mut failures = 0;
        loop {
            match self.try_chunk().await {
                Ok(chunk) => {
                    if let Some(time) = &mut self.stored_by {
                        *time = chunk.iter().map(|it| it.stamp).fold(*time, Time::max);
                    }
                    return chunk;
                }
                Err(error) => {
                    let died_young = self
                        .consumer
                        .as_ref()
                        .is_some_and(|consumer| consumer.delivered < MOST_SUSPECTS);
                    self.suspects = self.caution;
                    self.caution = if died_young {
                        MOST_SUSPECTS.min(self.caution * 2)
                    } else {
                        1
                    };
                    self.discard_consumer();
                    failures += 1;
                    if failures == 3 {
                        tracing::warn!(
                            "cannot read the stream {}: {error:#}; trying on",
                            self.stream.name
                        );
                    }
                    if failures > 1 {
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        }
    }

    async fn try_chunk(&mut self) -> Result<Vec<Stored>> {
        // A consumer ends with its stream, so while there is one the stream is the same.
        if self.consumer.is_none()
            && let Some(time) = self.stored_by
            && self.stream.is_replaced(self.next - 1, time).await?
        {
            self.next = 1;
        }
        if self.suspects > 0 {
            let found = self.find_next().await?;
            self.suspects = if found.is_some() {
                self.suspects - 1
            } else {
                0
            };
            if let Some(message) = found {
                self.next = message.sequence + 1;
                self.left = None;
                return Ok(vec![message]);
            }
        }
        let mut consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => self.create_consumer().await?,
        };
        let link = consumer.link.clone();
        let chunk = tokio::select! {
            biased;
            chunk = self.pull(&mut consumer) => chunk,
            lost = link.lost() => Err(lost),
        };
        self.consumer = Some(consumer);
        chunk
    }

    /// Asks the stream's leader.
    async fn find_next(&self) -> Result<Option<Stored>> {
        let filter = self.filter.as_deref().unwrap_or(">");
        self.stream.next_from(self.next, filter).await
    }

    async fn pull(&mut self, consumer: &mut Consumer) -> Result<Vec<Stored>> {
        let mut is_overdue = false;
        let first = loop {
            if consumer.owed == 0 {
                self.request(consumer).await?;
            }
            let message = match consumer.held.take() {
                Some(message) => message,
                None => tokio::time::timeout(PULL_TIMEOUT, self.receive(consumer))
                    .await
                    .unwrap_or(Ok(None))?
                    .context("a pull was not answered")?,
            };
            // A publisher can set a status too, but only a stored message has a reply subject.
            match (&message.reply, message.status) {
                (None, Some(_)) if *message.subject != consumer.reply_subject() => {}
                (None, Some(StatusCode::TIMEOUT)) => {
                    ensure!(!is_overdue, "the consumer's replica is behind");
                    is_overdue = self.stream.is_clustered() && self.find_next().await?.is_some();
                    consumer.owed = 0;
                }
                (None, Some(_)) if message.description.as_deref().is_some_and(is_end_of_pull) => {
                    consumer.owed = 0
                }
                (None, status) => bail!("a pull ended with {status:?} {:?}", message.description),
                (Some(_), _) => {
                    break self
                        .accept(consumer, message)
                        .ok()
                        .context("a message was lost on the way")?;
                }
            }
        };
        let mut bytes = first.payload.len();
        let mut chunk = vec![first];
        while chunk.len() < CHUNK_MESSAGES
            && bytes < CHUNK_BYTES
            && consumer.owed > 0
            && let Some(Some(message)) =
                tokio::task::unconstrained(consumer.messages.next()).now_or_never()
        {
            match self.accept(consumer, message) {
                Ok(stored) => {
                    bytes += stored.payload.len();
                    chunk.push(stored);
                }
                Err(other) => {
                    consumer.held = Some(*other);
                    break;
                }
            }
        }
        Ok(chunk)
    }

    /// NATS 2.9.10 does not report the end of a pull that it finds expired as it delivers, which a
    /// steady flow makes likely. So one that is silent past its expiry is made again, once.
    async fn receive(&self, consumer: &mut Consumer) -> Result<Option<Message>> {
        let overdue = consumer.pulled + PULL_EXPIRY + PULL_GRACE;
        if let Ok(message) = tokio::time::timeout_at(overdue, consumer.messages.next()).await {
            return Ok(message);
        }
        self.request(consumer).await?;
        Ok(consumer.messages.next().await)
    }

    /// Takes the message if it is the consumer's next, and otherwise gives it back.
    fn accept(
        &mut self,
        consumer: &mut Consumer,
        message: Message,
    ) -> Result<Stored, Box<Message>> {
        let place = message.reply.as_deref().and_then(Place::parse);
        // A replica that lags begins at its own end, before the place that was asked for.
        let is_next =
            |place: &Place| place.delivery == consumer.delivered + 1 && place.sequence >= self.next;
        let Some(place) = place.filter(is_next) else {
            return Err(message.into());
        };
        consumer.delivered += 1;
        consumer.owed -= 1;
        self.next = place.sequence + 1;
        self.left = Some(place.pending);
        let Message {
            subject,
            headers,
            payload,
            ..
        } = message;
        Ok(Stored {
            sequence: place.sequence,
            stamp: place.stamp,
            subject,
            headers,
            payload,
        })
    }

    async fn request(&self, consumer: &mut Consumer) -> Result<()> {
        let subject = format!(
            "$JS.API.CONSUMER.MSG.NEXT.{}.{}",
            self.stream.name, consumer.name
        );
        let request = json!({
            "batch": PULL_MESSAGES,
            "max_bytes": self.nats.max_payload() + PULL_SLACK_BYTES,
            "expires": PULL_EXPIRY.as_nanos() as u64,
        });
        (consumer.pulls, consumer.pulled) = (consumer.pulls + 1, Instant::now());
        self.nats
            .publish_with_reply(
                subject,
                consumer.reply_subject(),
                request.to_string().into(),
            )
            .await?;
        consumer.owed = PULL_MESSAGES;
        Ok(())
    }

    async fn create_consumer(&mut self) -> Result<Consumer> {
        #[derive(Deserialize)]
        struct Created {
            name: String,
        }
        let read = self.next.saturating_sub(1);
        if self.stream.info_past(read).await?.state.last_seq < read {
            self.next = 1;
        }
        let config = json!({
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.next,
            "filter_subject": self.filter.as_deref().unwrap_or_default(),
            "ack_policy": "none",
            "inactive_threshold": CONSUMER_EXPIRY.as_nanos() as u64,
            "mem_storage": true,
            "num_replicas": 1,
        });
        let request = json!({ "stream_name": self.stream.name(), "config": config });
        let Created { name } = self.stream.call("CONSUMER.CREATE", request).await?;
        let inbox = self.nats.new_inbox();
        let messages = self.nats.subscribe(format!("{inbox}.*")).await?;
        Ok(Consumer {
            name,
            link: Link::new(&self.nats),
            inbox,
            messages,
            pulls: 0,
            pulled: Instant::now(),
            delivered: 0,
            owed: 0,
            held: None,
        })
    }

    fn discard_consumer(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            self.stream.discard_consumer(&consumer.name);
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.discard_consumer();
    }
}

fn is_end_of_pull(description: &str) -> bool {
    matches!(
        description,
        "Message Size Exceeds MaxBytes" | "Batch Completed"
    )
}

/// What a delivery's reply subject says of it.
#[derive(Debug, PartialEq)]
struct Place {
    sequence: u64,
    delivery: u64,
    stamp: Time,
    pending: u64,
}

impl Place {
    /// `$JS.ACK.<stream>.<consumer>.<count>.<sequence>.<delivery>.<stamp>.<pending>`; newer servers
    /// may put a domain and an account before the stream, and more tokens at the end.
    fn parse(reply: &str) -> Option<Self> {
        // By bytes, since `str::split` is slow to start on each short token.
        let dots = reply.bytes().filter(|byte| *byte == b'.').count();
        let tokens = reply.as_bytes().split(|byte| *byte == b'.');
        let mut tokens = (tokens.skip(if dots == 8 { 5 } else { 7 })).flat_map(str::from_utf8);
        Some(Self {
            sequence: tokens.next()?.parse().ok()?,
            delivery: tokens.next()?.parse().ok()?,
            stamp: Time::from_nanos(tokens.next()?.parse().ok()?),
            pending: tokens.next()?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_reply_subject_are_read() {
        let place = Some(Place {
            sequence: 20,
            delivery: 3,
            stamp: Time::from_nanos(99),
            pending: 7,
        });
        assert_eq!(Place::parse("$JS.ACK.LOG.c.1.20.3.99.7"), place);
        assert_eq!(
            Place::parse("$JS.ACK.hub.account.LOG.c.1.20.3.99.7.x"),
            place
        );
        assert_eq!(Place::parse("_INBOX.abc"), None);
    }
}
