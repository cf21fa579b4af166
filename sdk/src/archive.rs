//! The past: queries over the archive, traces, imports and exports.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use crate::arguments::{Bindings, milliseconds};
use crate::job::{Envelopes, Job};
use crate::upload::Upload;
use crate::wire::archive::{self as wire, LINE_BYTES, Listing, verb};
use crate::wire::reply::Done;
use crate::{Client, Envelope, Error, Imported, Result, ResultId, Shelf, Trace};

/// A longer query is uploaded.
const INLINE_BYTES: usize = 16 << 10;

/// How long the archive keeps a source's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retention {
    /// As long as the broker's settings say.
    Default,
    /// Whatever they say.
    Forever,
    /// This long after their arrival.
    For(Duration),
}

impl Client {
    /// Begins a backtest: one query or a file of subscriptions, run over all that has been
    /// published or imported.
    pub fn query(&self, query: impl Into<String>) -> Query {
        Query {
            client: self.clone(),
            request: wire::Query {
                query: query.into(),
                ..Default::default()
            },
            bindings: Bindings::default(),
        }
    }

    /// Begins reading past events, in the order of their times.
    pub fn export(&self) -> Export {
        Export {
            client: self.clone(),
            request: wire::Export::default(),
        }
    }

    /// Begins putting events straight into the archive, where no live subscription sees them.
    pub fn import(&self) -> Import<'_> {
        Import {
            client: self,
            upload: Upload::new(self),
            again: false,
        }
    }

    /// The events behind a result, through every topic between.
    pub async fn trace(&self, id: ResultId) -> Result<Trace> {
        let mut job = Job::start(self, verb::TRACE, &wire::Traced { id }).await?;
        while let Some(mut page) = job.next_page().await? {
            if let Some(trace) = page.pop() {
                return Ok(trace);
            }
        }
        Err(Error::Unanswered {
            verb: verb::TRACE,
            reason: "the job gave nothing".into(),
        })
    }

    /// What the archive's files hold, by kind and source.
    pub async fn archive(&self) -> Result<Vec<Shelf>> {
        let Listing { shelves } = self.send(verb::ARCHIVE, Bytes::new()).await?;
        Ok(shelves)
    }

    /// Writes all that has been published to the archive's files now. Only those who read the files
    /// themselves need this.
    pub async fn flush_archive(&self) -> Result<()> {
        let Done {} = self.send(verb::FLUSH, Bytes::new()).await?;
        Ok(())
    }

    /// Sets how long the archive keeps a source's events. It applies to those that it has, too.
    pub async fn retain(&self, source: impl Into<String>, retention: Retention) -> Result<()> {
        let request = wire::Retain {
            subject: source.into(),
            retain_ms: match retention {
                Retention::Default => None,
                Retention::Forever => Some(0),
                Retention::For(period) => Some(milliseconds(period).max(1)),
            },
        };
        let Done {} = self.call(verb::RETAIN, &request).await?;
        Ok(())
    }
}

/// A backtest being set up.
#[derive(Debug)]
#[must_use = "nothing happens until `start`"]
pub struct Query {
    client: Client,
    request: wire::Query,
    bindings: Bindings,
}

impl Query {
    /// Gives `$name` a value, which is never read as query text.
    pub fn bind(mut self, name: impl Into<String>, value: impl Serialize) -> Self {
        self.bindings.bind(name.into(), &value);
        self
    }

    /// What diagnostics call the query's text, such as the file that it came from.
    pub fn origin(mut self, origin: impl Into<String>) -> Self {
        self.request.origin = Some(origin.into());
        self
    }

    /// Only results at this time or later, in RFC 3339. Earlier events still count for them.
    pub fn since(mut self, time: impl ToString) -> Self {
        self.request.since = Some(time.to_string());
        self
    }

    /// Only results before this time, in RFC 3339.
    pub fn until(mut self, time: impl ToString) -> Self {
        self.request.until = Some(time.to_string());
        self
    }

    /// Has the broker only count the results, for [`Envelopes::count`].
    pub fn count_only(mut self) -> Self {
        self.request.count = true;
        self
    }

    /// Starts it in the broker.
    pub async fn start(mut self) -> Result<Envelopes> {
        self.request.parameters = self.bindings.finish()?;
        if self.request.query.len() > INLINE_BYTES {
            let mut upload = Upload::new(&self.client);
            for piece in std::mem::take(&mut self.request.query)
                .as_bytes()
                .chunks(1 << 20)
            {
                upload.write(piece).await?;
            }
            self.request.parts = upload.finish().await?;
        }
        let job = Job::start(&self.client, verb::QUERY, &self.request);
        job.await.map(Envelopes::new)
    }
}

/// An export being set up.
#[derive(Debug)]
#[must_use = "nothing happens until `start`"]
pub struct Export {
    client: Client,
    request: wire::Export,
}

impl Export {
    /// Adds a subject or a topic, which may hold wildcards. With none, all events are read.
    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.request.subjects.push(subject.into());
        self
    }

    /// Only from this time on, in RFC 3339.
    pub fn since(mut self, time: impl ToString) -> Self {
        self.request.since = Some(time.to_string());
        self
    }

    /// Only before this time, in RFC 3339.
    pub fn until(mut self, time: impl ToString) -> Self {
        self.request.until = Some(time.to_string());
        self
    }

    /// Starts it in the broker.
    pub async fn start(self) -> Result<Envelopes> {
        let job = Job::start(&self.client, verb::EXPORT, &self.request);
        job.await.map(Envelopes::new)
    }
}

/// An import on its way.
#[must_use = "nothing is imported until `commit`"]
pub struct Import<'a> {
    client: &'a Client,
    upload: Upload<'a>,
    again: bool,
}

impl Import<'_> {
    /// Takes the events even if an earlier import had the very same.
    pub fn again(mut self) -> Self {
        self.again = true;
        self
    }

    /// Adds an event. They may come in any order.
    pub async fn add(&mut self, event: &Envelope) -> Result<()> {
        let mut line = serde_json::to_vec(event).map_err(|it| Error::Invalid(it.to_string()))?;
        if line.len() > LINE_BYTES {
            let size = line.len();
            return Err(Error::Invalid(format!(
                "the event has {size} bytes, and an import takes {LINE_BYTES}"
            )));
        }
        // In valid JSON a raw line break is only ever white space.
        line.retain(|byte| *byte != b'\n');
        line.push(b'\n');
        self.upload.write(&line).await
    }

    /// Puts all the events in the archive, or none.
    pub async fn commit(self) -> Result<Imported> {
        let request = wire::Import {
            parts: self.upload.finish().await?,
            again: self.again,
        };
        self.client.call(verb::IMPORT, &request).await
    }
}
