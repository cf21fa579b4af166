//! Takes results and rejects from the driver to NATS, and reads stored results back.
//!
//! Invariant: each stream holds its messages in the order of their ids, without gaps. So its last
//! id alone tells a replay what to skip, however long the broker was down.

mod batch;
mod message;
mod outbox;
mod pages;
mod writer;

use std::sync::Arc;

use anyhow::Result;
use harken_sdk::ResultId;
use serde_json::json;

pub(super) use self::outbox::{Deadline, Outbox, Settings};
use self::outbox::{Lane, Lanes, Sent};
use self::writer::Writer;
use super::jetstream::Stream;
use super::metrics::Metrics;
use super::{Connections, Tasks};

/// A durable result is stored under this prefix, and NATS republishes it under `topics.`.
const STORED: &str = "harken.results.";
const TOPICS: &str = "topics.";
const REJECTED: &str = "harken.rejected.";

/// The streams of results and of rejects.
pub(super) struct Stores {
    results: Stream,
    rejects: Stream,
    reading: async_nats::Client,
    writing: async_nats::Client,
}

impl Stores {
    pub(super) async fn open(nats: &Connections) -> Result<Self> {
        // Limited by size and never by age, so that the last message is always there.
        let config = |description: &str, prefix: &str, max_bytes: u64| {
            json!({
                "description": description,
                "subjects": [format!("{prefix}>")],
                "storage": "file",
                "discard": "old",
                "max_bytes": max_bytes,
                "deny_delete": true,
                // The writer's chain of ids prevents duplicates, so the server need not keep them.
                "duplicate_window": 1_000_000_000,
            })
        };
        let rejects = Stream::new(&nats.control, "HARKEN_REJECTED");
        rejects
            .ensure(config(
                "harken: input that could not be used",
                REJECTED,
                128 << 20,
            ))
            .await?;

        let mut results_config = config("harken: the results of all topics", STORED, 4 << 30);
        results_config["republish"] =
            json!({ "src": format!("{STORED}>"), "dest": format!("{TOPICS}>") });
        let results = Stream::new(&nats.control, "HARKEN_RESULTS");
        results.ensure(results_config).await?;
        Ok(Self {
            results,
            rejects,
            reading: nats.reading.clone(),
            writing: nats.writing.clone(),
        })
    }

    /// Starts the tasks that publish. Returns the driver's end of their queues, and the newest
    /// stored id. `head` is where the log ends now.
    pub(super) async fn start(
        &self,
        head: u64,
        metrics: &Arc<Metrics>,
        tasks: &mut Tasks,
    ) -> Result<(Outbox, ResultId)> {
        let mut newest = ResultId::default();
        let mut stored_lane = async |stream: &Stream| -> Result<Lane> {
            let writer = Writer::new(stream.clone(), &self.writing, Arc::clone(metrics));
            let sent = match writer.end().await?.id {
                Some(id) => {
                    newest = newest.max(id);
                    Sent::Through(id)
                }
                None => {
                    tracing::warn!(
                        "{} was emptied; what the log has given so far is not sent again",
                        stream.name()
                    );
                    Sent::AllOf(head)
                }
            };
            let (lane, queue) = Lane::new(sent);
            tasks.spawn(writer.run(queue));
            Ok(lane)
        };
        let durable = stored_lane(&self.results).await?;
        let rejects = stored_lane(&self.rejects).await?;
        // Nothing records which fast results went out, so a replay sends none.
        let (fast, queue) = Lane::new(Sent::AllOf(head));
        tasks.spawn(writer::publish_fast(
            self.writing.clone(),
            queue,
            Arc::clone(metrics),
        ));
        let lanes = Lanes {
            durable,
            fast,
            rejects,
        };
        Ok((Outbox::new(lanes, head, self.writing.max_payload()), newest))
    }
}
