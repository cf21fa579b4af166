//! Carries the log to the driver, doing all the waiting so that the driver does none.
//!
//! Invariant: the driver gets each message once, in order, and each record with its whole body.

use anyhow::{Context, Result, ensure};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use harken_lang::{Text, Time};
use harken_sdk::wire::header;
use tokio::sync::oneshot;

use super::{Log, MESSAGE_ID, Record, STREAM, SUBJECT};
use crate::serve::driver::{self, Outcome};
use crate::serve::jetstream::{Reader, Stored};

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
        body: Bytes,
        /// Set if a task of this broker waits for the outcome.
        waiter: Option<oneshot::Sender<Outcome>>,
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
    /// Reads the log from its start, for good.
    pub(in crate::serve) async fn feed(self, driver: driver::Handle) -> Result<()> {
        let mut reader = Reader::new(self.stream.clone(), &self.reading, None, 1);
        let mut last = 0;
        loop {
            let mut entries = Vec::new();
            for message in reader.next_chunk().await {
                let (sequence, stamp) = (message.sequence, message.stamp);
                ensure!(
                    sequence > last,
                    "{STREAM} went back from {last} to {sequence}; start the broker again"
                );
                if sequence > last + 1 {
                    tracing::error!(
                        "messages {} to {} of {STREAM} are gone, with any changes in them",
                        last + 1,
                        sequence - 1
                    );
                }
                last = sequence;
                let is_record = message.subject.as_str() == SUBJECT;
                let content = if is_record {
                    self.load(message)
                        .await
                        .with_context(|| format!("cannot read record {sequence} of {STREAM}"))?
                } else {
                    Content::Published(message.into())
                };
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

    async fn load(&self, message: Stored) -> Result<Content> {
        // Anyone can have NATS send an acknowledgement here, but not one with headers.
        let Some(format) = message.header(header::FORMAT) else {
            return Ok(Content::Stray);
        };
        let (mut record, mut body) = Record::decode(format, &message.payload)?;
        if let Record::Spilled { parts } = &record {
            (record, body) = Record::decode(format, &self.bulk.load(parts).await?)?;
        }
        if let Record::Change { change, .. } = &record {
            body = self.bulk.load(change.parts()).await?;
        }
        let waiter = message
            .header(MESSAGE_ID)
            .and_then(|id| self.waiting().remove(id));
        Ok(Content::Record {
            record: Box::new(record),
            body,
            waiter,
        })
    }
}
