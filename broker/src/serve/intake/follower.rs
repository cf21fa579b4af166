//! Copies a source's messages into the log from the stream that owns its subject.
//!
//! Invariant: copies reach the log in order and without gaps, one record in flight at a time. Each
//! carries its place in the other stream, by which the driver drops a repeat and a restart resumes.
//!
//! JetStream's own sourcing is not used: on 2.9 it stalls for good at a message that was published
//! with `Nats-Expected-Stream`, as many clients do.

use bytes::Bytes;
use harken_lang::Time;
use harken_sdk::Refusal;
use tokio::task::AbortHandle;

use crate::serve::driver::{self, Wanted};
use crate::serve::jetstream::{Reader, Stream};
use crate::serve::log::{Copied, Log, Published, Record, unavailable};
use crate::serve::persist;

/// A copying task, which ends when this is dropped.
pub(super) struct Follower(AbortHandle);

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Follower {
    /// A new source begins at the stream's end; one that was followed before, where it was.
    pub(super) async fn start(
        source: &Wanted,
        stream: Stream,
        nats: &async_nats::Client,
        log: Log,
        driver: &driver::Handle,
    ) -> Result<Self, Refusal> {
        let (id, name) = (source.id, stream.name().to_owned());
        let (after, noted) = match &source.following {
            Some(following) if following.stream == name => (following.through, following.noted),
            _ => {
                let after = stream.info().await.map_err(unavailable)?.state.last_seq;
                log.submit(&Record::Follow {
                    source: id,
                    stream: name.clone(),
                    after,
                })
                .await?;
                let noted = driver
                    .inspect(move |catalog| catalog.sources.noted(id))
                    .await?;
                (after, noted.unwrap_or(Time::MAX))
            }
        };
        let reader =
            Reader::new(stream, nats, Some(source.subject.as_str()), after + 1).stored_by(noted);
        Ok(Self(
            tokio::spawn(copy(reader, log, id, name, after)).abort_handle(),
        ))
    }
}

async fn copy(mut reader: Reader, log: Log, source: u64, stream: String, mut through: u64) {
    loop {
        let chunk = reader.next_chunk().await;
        if chunk.first().is_some_and(|first| first.sequence <= through) {
            tracing::warn!(
                "the stream {stream} has been replaced; following the new one from its start"
            );
            append(
                &log,
                &Record::Follow {
                    source,
                    stream: stream.clone(),
                    after: 0,
                },
                &[],
            )
            .await;
        }
        let (messages, body): (Vec<_>, Vec<_>) = chunk
            .into_iter()
            .map(|message| {
                through = message.sequence;
                let stamp = message.stamp.nanos();
                let Published {
                    subject,
                    headers,
                    payload,
                } = message.into();
                let headers = headers
                    .into_iter()
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect();
                (
                    Copied {
                        sequence: through,
                        stamp,
                        subject: subject.into_string(),
                        headers,
                        bytes: payload.len(),
                    },
                    payload,
                )
            })
            .unzip();
        append(&log, &Record::Copied { source, messages }, &body).await;
    }
}

async fn append(log: &Log, record: &Record, body: &[Bytes]) {
    persist("copy a followed source to the log", || {
        log.append(record, body)
    })
    .await;
}
