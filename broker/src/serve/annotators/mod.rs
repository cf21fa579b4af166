//! Sends the documents that wait to their annotators, and writes each outcome to the log.
//!
//! Invariant: each source has a task of its own, so no annotator holds up another's documents, and
//! that task writes outcomes in the order of their documents. A document is sent again only if its
//! outcome never reached the log.

mod call;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use harken_lang::Time;
use tokio::task::JoinSet;

use self::call::Call;
use super::driver::{self, Queue, Waiting};
use super::log::{self, Annotated, Log, Published, Record, Whereabouts};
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
            let documents = stream::iter(queue.documents.clone());
            let mut outcomes = documents
                .map(|it| self.annotate(source, &queue, it, &heard))
                .buffered(CALLS_AT_ONCE);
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
        heard: &AtomicI64,
    ) -> (Annotated, [Bytes; 2]) {
        let message = persist("read a document from the log", || self.fetch(document.at)).await;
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

    async fn fetch(&self, at: Whereabouts) -> Result<Option<Published>> {
        let Some(stored) = self.log.stream.get(at.position).await? else {
            return Ok(None);
        };
        if stored.subject.as_str() != log::SUBJECT {
            return Ok(at.copy.is_none().then(|| stored.into()));
        }
        let read = self
            .log
            .record_in(&stored)
            .await
            .context("cannot read its record")?;
        let Some((Record::Copied { messages, .. }, mut body, _)) = read else {
            return Ok(None);
        };
        let mut copies = messages
            .into_iter()
            .map(|copy| (body.split_to(copy.bytes), copy));
        Ok(copies
            .find(|(_, copy)| Some(copy.sequence) == at.copy)
            .map(|(payload, copy)| Published {
                subject: copy.subject.into(),
                headers: copy
                    .headers
                    .into_iter()
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect(),
                payload,
            }))
    }
}
