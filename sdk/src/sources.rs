//! Sources: the subjects that the broker reads. All owners share them.

use std::time::Duration;

use bytes::Bytes;

use crate::arguments::milliseconds;
use crate::wire::reply::{Done, Sources};
use crate::wire::request::{self, verb};
use crate::{Client, Result, SourceInfo};

impl Client {
    /// Begins a source, which captures `subject` or follows the stream that already owns it.
    /// Adding the very same one again is not an error.
    pub fn add_source(&self, subject: impl Into<String>) -> AddSource {
        AddSource {
            client: self.clone(),
            request: request::AddSource {
                subject: subject.into(),
                ..Default::default()
            },
        }
    }

    /// The source that captures `subject`. If there is none, a broker on its own server declares
    /// one, and any other refuses. A [`Publisher`](crate::Publisher) calls this by itself.
    pub async fn declare(&self, subject: impl Into<String>) -> Result<SourceInfo> {
        self.call(
            verb::DECLARE,
            &request::Source {
                subject: subject.into(),
            },
        )
        .await
    }

    /// Stops reading the source with exactly this subject.
    pub async fn remove_source(&self, subject: impl Into<String>) -> Result<()> {
        let Done {} = self
            .call(
                verb::REMOVE_SOURCE,
                &request::Source {
                    subject: subject.into(),
                },
            )
            .await?;
        Ok(())
    }

    /// All sources, by subject.
    pub async fn sources(&self) -> Result<Vec<SourceInfo>> {
        let Sources { sources } = self.send(verb::SOURCES, Bytes::new()).await?;
        Ok(sources)
    }
}

/// A source being added.
#[derive(Debug)]
#[must_use = "nothing happens until `send`"]
pub struct AddSource {
    client: Client,
    request: request::AddSource,
}

impl AddSource {
    /// Takes each event's time from this field instead of from its arrival.
    pub fn time(mut self, field: impl Into<String>) -> Self {
        self.request.time = Some(field.into());
        self
    }

    /// How far an event may lie behind the newest and still be put in order; nothing unless set.
    pub fn lateness(mut self, lateness: Duration) -> Self {
        self.request.lateness_ms = Some(milliseconds(lateness));
        self
    }

    /// After how much silence the source holds no clock back; a minute unless set, never if `None`.
    pub fn idle(mut self, idle: Option<Duration>) -> Self {
        self.request.idle_ms = Some(idle.map_or(0, |idle| milliseconds(idle).max(1)));
        self
    }

    /// How far past its arrival an event may be dated; an hour unless set.
    pub fn max_skew(mut self, max_skew: Duration) -> Self {
        self.request.max_skew_ms = Some(milliseconds(max_skew));
        self
    }

    /// Reads its payloads in this format, such as `csv` or `syslog`, instead of as JSON.
    pub fn format(self, format: impl Into<String>) -> Self {
        self.reading("format", format.into())
    }

    /// Sets one of the reading flags, such as `tz`, `time_format`, or `null` (a list).
    pub fn reading(mut self, name: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.request.reading.insert(name.into(), value.into());
        self
    }

    /// Sends each payload through this annotator, after any that were named before.
    pub fn annotator(mut self, name: impl Into<String>) -> Self {
        self.request.annotators.push(name.into());
        self
    }

    /// How long a document waits for an annotator to appear, and then to answer; five minutes
    /// unless set.
    pub fn annotator_timeout(mut self, timeout: Duration) -> Self {
        self.request.annotator_timeout_ms = Some(milliseconds(timeout));
        self
    }

    /// Adds the source. When this returns, the next message on its subject is read.
    pub async fn send(self) -> Result<SourceInfo> {
        self.client.call(verb::ADD_SOURCE, &self.request).await
    }
}
