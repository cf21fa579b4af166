//! Sources: the subjects that the broker reads. All owners share them.

use bytes::Bytes;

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
                time: None,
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

    /// Adds the source. When this returns, the next message on its subject is read.
    pub async fn send(self) -> Result<SourceInfo> {
        self.client.call(verb::ADD_SOURCE, &self.request).await
    }
}
