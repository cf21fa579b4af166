//! Carries the log to the driver, doing all the waiting so that the driver does none.
//!
//! Invariant: the driver gets each message once, in order, and each record with its whole body.

use anyhow::{Result, bail};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use harken_lang::{Text, Time};
use harken_sdk::wire::header;
use tokio::sync::oneshot;

use super::{AUTHOR, Log, MESSAGE_ID, Mark, Record, STREAM, SUBJECT};
use crate::serve::cluster::{Peers, Shard};
use crate::serve::driver::{self, Outcome, Prepared};
use crate::serve::jetstream::{Link, Reader, Stored};
use crate::serve::lock;
use crate::serve::term::Interrupted;

/// One message of the log, ready to be applied.
pub(in crate::serve) struct Entry {
    pub(in crate::serve) sequence: u64,
    pub(in crate::serve) stamp: Time,
    pub(in crate::serve) content: Content,
}

pub(in crate::serve) enum Content {
    Published(Published),
    Record {
        record: Box<Record>,
        /// The term that wrote it.
        author: String,
        body: Bytes,
        /// Set if a task of this broker waits for the outcome.
        waiter: Option<oneshot::Sender<Outcome>>,
        /// What that task has made of the change's file, which `body` then lacks.
        prepared: Option<Box<Prepared>>,
    },
    /// Something on the records' subject that no broker wrote.
    Stray,
}

/// A publisher's message.
pub(in crate::serve) struct Published {
    pub(in crate::serve) subject: Subject,
    /// Sorted by name, so that no hash order reaches the engine.
    pub(in crate::serve) headers: Vec<(Text, Text)>,
    pub(in crate::serve) payload: Bytes,
}

impl From<Stored> for Published {
    fn from(
        Stored {
            subject,
            headers,
            payload,
            ..
        }: Stored,
    ) -> Self {
        let mut headers: Vec<(Text, Text)> = headers
            .iter()
            .flat_map(HeaderMap::iter)
            .flat_map(|(name, values)| {
                values
                    .iter()
                    .map(move |value| (Text::new(name), value.as_str().into()))
            })
            .collect();
        headers.sort_by(|a, b| a.0.cmp(&b.0));
        Self {
            subject,
            headers,
            payload,
        }
    }
}

impl Log {
    /// Reads the log from behind `after`, until another broker's start or a break in the log.
    /// `is_new` says that the shard does not exist yet at that place.
    pub(in crate::serve) async fn feed(
        self,
        after: u64,
        driver: driver::Handle,
        mut is_new: bool,
    ) -> Result<()> {
        let mut reader = Reader::new(self.stream.clone(), &self.reading, None, after + 1);
        let (mut last, mut link) = (None::<Mark>, Link::new(&self.reading));
        loop {
            let chunk = reader.next_chunk().await;
            if link.is_broken() {
                // The server may have come back without the log's tail.
                link = Link::new(&self.reading);
                if let Some(mark) = last
                    && !self.fits(mark).await?
                {
                    bail!(Interrupted::LogChanged);
                }
            }
            let mut entries = Vec::new();
            for message in chunk {
                let (sequence, stamp) = (message.sequence, message.stamp);
                let expected = last.map_or(after, |mark| mark.position) + 1;
                if sequence != expected {
                    self.check_gap(expected, sequence).await?;
                }
                last = Some(Mark {
                    position: sequence,
                    stamp,
                });
                let is_record = message.subject.as_str() == SUBJECT;
                let content = if is_record {
                    self.load(message)
                        .await
                        .map_err(|error| match error.is::<Interrupted>() {
                            true => error,
                            false => {
                                error.context(format!("cannot read record {sequence} of {STREAM}"))
                            }
                        })?
                } else {
                    Content::Published(message.into())
                };
                // A subscription that moves here must not overtake its own earlier results.
                if self.starts_own_shard(&content) && std::mem::take(&mut is_new) {
                    let lower = Shard::all(self.shard.0);
                    Peers(self.control.clone()).stored(lower, sequence).await;
                }
                entries.push(Entry {
                    sequence,
                    stamp,
                    content,
                });
                // A body can be large, so the queue's bound must count it.
                if is_record {
                    driver.apply(std::mem::take(&mut entries)).await?;
                }
            }
            driver.apply(entries).await?;
        }
    }

    fn starts_own_shard(&self, content: &Content) -> bool {
        matches!(content, Content::Record { record, .. } if record.starts() == Some(self.shard))
    }

    /// A hole in the middle is damage that no new start can mend, so reading goes on past it.
    async fn check_gap(&self, expected: u64, found: u64) -> Result<()> {
        if found < expected || self.stream.info().await?.state.first_seq > expected {
            bail!(Interrupted::LogChanged);
        }
        let last = found - 1;
        tracing::error!(
            "messages {expected} to {last} of {STREAM} are gone, with any changes in them"
        );
        Ok(())
    }

    /// The record in a message on the records' subject, with its body and its author. `None` if no
    /// broker wrote it.
    pub(in crate::serve) async fn record_in(
        &self,
        message: &Stored,
    ) -> Result<Option<(Record, Bytes, String)>> {
        // Anyone can have NATS send an acknowledgement here, but not one with headers.
        let Some(format) = message.header(header::FORMAT) else {
            return Ok(None);
        };
        let (mut record, mut body) = Record::decode(format, &message.payload)?;
        if let Record::Spilled { parts } = &record {
            (record, body) = Record::decode(format, &self.bulk.load(parts).await?)?;
        }
        let author = message.header(AUTHOR).unwrap_or_default().to_owned();
        Ok(Some((record, body, author)))
    }

    async fn load(&self, message: Stored) -> Result<Content> {
        let Some((record, mut body, author)) = self.record_in(&message).await? else {
            return Ok(Content::Stray);
        };
        if record.starts() == Some(self.shard) {
            if author == self.instance() {
                self.start.get_or_init(|| message.sequence);
            } else if self.own_start().is_some() {
                bail!(Interrupted::Deposed);
            }
        }
        let waiter = message
            .header(MESSAGE_ID)
            .and_then(|id| lock(&self.waiting).remove(id));
        let (waiter, prepared) = waiter.map_or((None, None), |it| (Some(it.outcome), it.prepared));
        if let (Record::Change { change, .. }, None) = (&record, &prepared) {
            body = self.bulk.load(change.parts()).await?;
        }
        Ok(Content::Record {
            record: Box::new(record),
            author,
            body,
            waiter,
            prepared,
        })
    }
}
