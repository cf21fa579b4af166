//! Pulls what a job in the broker gives, page by page.
//!
//! Invariant: a job lives as long as its handle here, however slowly that is read. A page that is
//! lost on the way ends it with an error, and is never skipped.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::wire::archive::{self as wire, Fetched, Started, verb};
use crate::wire::reply::Done;
use crate::{Client, Diagnostic, Envelope, Error, Result};

/// Well within the time after which the broker takes a silent client for gone.
const KEEP_INTERVAL: Duration = Duration::from_secs(4);

#[derive(Debug)]
pub(crate) struct Job {
    client: Client,
    request: wire::Job,
    warnings: Vec<Diagnostic>,
    /// The beginning of a value that a later page completes.
    unread: String,
    last: Fetched,
    /// Set while a page is on its way, and so for good if it never came.
    is_broken: bool,
    /// Dropping it cancels the job.
    alive: Option<oneshot::Sender<()>>,
}

impl Job {
    pub(crate) async fn start(
        client: &Client,
        verb: &'static str,
        request: &impl Serialize,
    ) -> Result<Self> {
        let Started { job, warnings } = client.call(verb, request).await?;
        let (alive, dropped) = oneshot::channel();
        let request = wire::Job { job: job.clone() };
        tokio::spawn(keep(client.clone(), request, dropped));
        Ok(Self {
            client: client.clone(),
            request: wire::Job { job },
            warnings,
            unread: String::new(),
            last: Fetched::default(),
            is_broken: false,
            alive: Some(alive),
        })
    }

    pub(crate) async fn next_page<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>> {
        let unanswered = |reason: String| Error::Unanswered {
            verb: verb::FETCH,
            reason,
        };
        if std::mem::replace(&mut self.is_broken, !self.last.finished) {
            return Err(unanswered("an earlier page was lost".into()));
        }
        if self.last.finished {
            return Ok(None);
        }
        self.last = self.client.call(verb::FETCH, &self.request).await?;
        self.unread.push_str(&std::mem::take(&mut self.last.text));
        let mut page = Vec::new();
        let mut values = serde_json::Deserializer::from_str(&self.unread).into_iter();
        for value in values.by_ref() {
            match value {
                Ok(value) => page.push(value),
                // Of a value that is cut inside a number, the parser may say anything.
                Err(_) if !self.last.finished => break,
                Err(error) => return Err(unanswered(error.to_string())),
            }
        }
        self.unread.drain(..values.byte_offset());
        self.is_broken = false;
        if let Some(alive) = self.alive.take_if(|_| self.last.finished) {
            let _ = alive.send(());
        }
        Ok(Some(page))
    }
}

/// Tells the broker that the client is still there, until the job ends or is dropped.
async fn keep(client: Client, job: wire::Job, mut ended: oneshot::Receiver<()>) {
    loop {
        match tokio::time::timeout(KEEP_INTERVAL, &mut ended).await {
            Err(_) => drop(client.call::<Done>(verb::KEEP, &job).await),
            Ok(Err(_)) => return drop(client.call::<Done>(verb::CANCEL, &job).await),
            Ok(Ok(())) => return,
        }
    }
}

/// The results of a query, or the events of an export. Dropping it ends the work in the broker.
#[derive(Debug)]
pub struct Envelopes {
    job: Job,
}

impl Envelopes {
    pub(crate) fn new(job: Job) -> Self {
        Self { job }
    }

    /// The next few; `None` at the end. While the broker finds none, an empty page comes about four
    /// times a second, with new progress. A call that is dropped makes all later ones fail.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Envelope>>> {
        self.job.next_page().await
    }

    /// All that are left.
    pub async fn collect(&mut self) -> Result<Vec<Envelope>> {
        let mut all = Vec::new();
        while let Some(page) = self.next_page().await? {
            all.extend(page);
        }
        Ok(all)
    }

    /// Ends the work in the broker, and waits for that. For a program that is about to exit.
    pub async fn cancel(self) {
        let Job {
            client,
            request,
            last,
            ..
        } = &self.job;
        if !last.finished {
            let _ = client.call::<Done>(verb::CANCEL, request).await;
        }
    }

    /// How many rows of the archive have been read, and how many there are to read.
    pub fn progress(&self) -> (u64, u64) {
        (self.job.last.done, self.job.last.total)
    }

    /// How many the broker has found so far, which may be more than have been read here.
    pub fn count(&self) -> u64 {
        self.job.last.count
    }

    /// What is legal in the query but probably not meant.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.job.warnings
    }

    /// At the end: why results may be missing, such as a subscription that went past its cap.
    pub fn losses(&self) -> &[String] {
        &self.job.last.losses
    }

    /// At the end: what else is worth knowing, such as a subject that had no events.
    pub fn remarks(&self) -> &[String] {
        &self.job.last.remarks
    }
}
