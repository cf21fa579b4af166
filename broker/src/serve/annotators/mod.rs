//! Sends the documents that wait to their annotators, and writes each outcome to the log.
//!
//! Invariant: each source has a task of its own, so no annotator holds up another's documents, and
//! that task writes outcomes in the order of their documents. A document is sent again only if its
//! outcome never reached the log.

mod call;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use harken_lang::Time;
use tokio::task::JoinSet;

use self::call::Call;
use super::driver::{self, Queue, Waiting};
use super::log::{self, Annotated, Log, Published, Record};
use super::persist;
use crate::clock::wall_clock;

/// Of one source: how many documents are with the annotator at once, and how many are looked up.
const CALLS_AT_ONCE: usize = 4;
const ROUND: usize = 256;

#[derive(Clone)]
pub(super) struct Annotators {
    nats: async_nats::Client,
    log: Log,
    driver: driver::Handle,
    /// No annotator is to blame for the time before this.
    began: Time,
}

impl Annotators {
    pub(super) fn new(nats: async_nats::Client, log: Log, driver: driver::Handle) -> Self {
        Self {
            nats,
            log,
            driver,
            began: wall_clock(),
        }
    }

    pub(super) async fn run(self) -> Result<()> {
        let (mut tasks, mut busy) = (JoinSet::new(), BTreeSet::new());
        loop {
            let look = self.driver.inspect(|catalog| {
                catalog
                    .pending
                    .oldest()
                    .map(|(id, ..)| id)
                    .collect::<Vec<_>>()
            });
            for source in look.await?.into_iter().filter(|id| busy.insert(*id)) {
                let this = self.clone();
                tasks.spawn(async move { this.drain(source).await.map(|()| source) });
            }
            tokio::select! {
                () = self.driver.documents_wait() => {}
                Some(ended) = tasks.join_next() => { busy.remove(&ended??); }
            }
        }
    }

    async fn drain(&self, source: u64) -> Result<()> {
        let heard = AtomicI64::new(self.began.nanos());
        while let Some(queue) = self
            .driver
            .inspect(move |it| it.pending.front(source, ROUND))
            .await?
        {
            // Many copies of a followed stream lie in one record, which is read once for them all.
            let documents = Vec::from(queue.documents.clone());
            let groups = documents.chunk_by(|a, b| a.at.position == b.at.position);
            let mut outcomes = stream::iter(Vec::from_iter(groups.map(<[_]>::to_vec)))
                .then(|group| self.fetch(group))
                .flat_map(stream::iter)
                .map(|(document, message)| self.annotate(source, &queue, document, message, &heard))
                .buffered(CALLS_AT_ONCE)
                .boxed();
            while let Some((outcome, body)) = outcomes.next().await {
                let record = Record::Annotated(outcome);
                persist("write an annotator's output to the log", || async {
                    Ok(self.log.submit_with(&record, &body, &mut None).await?)
                })
                .await;
            }
        }
        Ok(())
    }

    /// `heard` is when the annotator last answered: a backlog is no reason to give up sooner.
    async fn annotate(
        &self,
        source: u64,
        queue: &Queue,
        document: Waiting,
        message: Option<Published>,
        heard: &AtomicI64,
    ) -> (Annotated, [Bytes; 2]) {
        let timeout = Duration::from_millis(queue.timeout_ms);
        let waited = (wall_clock()
            - document
                .arrival
                .max(Time::from_nanos(heard.load(Ordering::Relaxed))))
        .to_std();
        let call = Call {
            nats: &self.nats,
            timeout,
            patience: timeout.saturating_sub(waited),
        };
        let (output, message) = match message {
            Some(message) => (call.through(&queue.annotators, &message).await, message),
            None => (
                Err("the log no longer holds it".to_owned()),
                Published {
                    subject: queue.subject.replace(['*', '>'], "_").into(),
                    headers: Vec::new(),
                    payload: Bytes::new(),
                },
            ),
        };
        if output.is_ok() {
            heard.store(wall_clock().nanos(), Ordering::Relaxed);
        }
        let headers = message.headers.iter();
        let outcome = Annotated {
            source,
            of: document.at,
            arrival: document.arrival,
            time: document.time,
            subject: message.subject.to_string(),
            headers: headers
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            annotators: queue.annotators.clone(),
            bytes: message.payload.len(),
            failure: output.as_ref().err().map(|reason| {
                format!("the document of message {}: {reason}", document.at.position)
            }),
        };
        (outcome, [message.payload, output.unwrap_or_default()])
    }

    /// Each of the documents at one position, with its message if the log still holds that.
    async fn fetch(&self, documents: Vec<Waiting>) -> Vec<(Waiting, Option<Published>)> {
        let read = || self.messages_at(documents[0].at.position);
        let mut messages = persist("read a document from the log", read).await;
        let paired = documents
            .iter()
            .map(|it| (*it, messages.remove(&it.at.copy)));
        paired.collect()
    }

    /// By the place of each in the stream that it was copied from, if it was.
    async fn messages_at(&self, position: u64) -> Result<BTreeMap<Option<u64>, Published>> {
        let Some(stored) = self.log.stream.get(position).await? else {
            return Ok(BTreeMap::new());
        };
        if stored.subject.as_str() != log::SUBJECT {
            return Ok([(None, stored.into())].into());
        }
        let read = self.log.record_in(&stored).await;
        let Some((Record::Copied { messages, .. }, mut body, _)) =
            read.context("cannot read its record")?
        else {
            return Ok(BTreeMap::new());
        };
        let copies = messages.into_iter().map(|copy| {
            let payload = body.split_to(copy.bytes);
            (Some(copy.sequence), copy.published(payload))
        });
        Ok(copies.collect())
    }
}
