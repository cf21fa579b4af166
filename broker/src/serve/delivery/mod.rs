//! Takes results and rejects from the driver to NATS, and reads stored results back.
//!
//! Invariant: each stream holds its messages in the order of their ids, without gaps. So its last
//! id alone tells a replay what to skip, however long the broker was down.

mod batch;
mod lane;
mod message;
mod outbox;
mod pages;
mod retention;
mod writer;

use std::sync::Arc;

use anyhow::Result;
use harken_lang::Duration;
use serde_json::json;

pub(super) use self::batch::OpenBatch;
pub(super) use self::lane::Receipt;
use self::lane::{Lane, Lanes, Sent};
pub(super) use self::message::CAUSES;
pub(super) use self::outbox::{Deadline, Outbox, Settings};
pub(super) use self::writer::wall_clock;
use self::writer::{End, Writer};
use super::jetstream::Stream;
use super::log::Log;
use super::metrics::Metrics;
use super::{Connections, Tasks};

/// A durable result is stored under this prefix, and NATS republishes it under `topics.`.
pub(super) const STORED: &str = "harken.results.";
const TOPICS: &str = "topics.";
const REJECTED: &str = "harken.rejected.";

/// How far the clocks of two servers of a cluster may differ.
const SKEW: Duration = Duration::from_nanos(1_000_000_000);

/// The streams of results and of rejects.
#[derive(Clone)]
pub(super) struct Stores {
    pub(super) results: Stream,
    rejects: Stream,
    reading: async_nats::Client,
    writing: async_nats::Client,
}

impl Stores {
    pub(super) async fn open(nats: &Connections) -> Result<Self> {
        // Without limits: `trim` keeps them, and always leaves the last message.
        let config = |description: &str, prefix: &str| {
            json!({
                "description": description,
                "subjects": [format!("{prefix}>")],
                "storage": "file",
                "deny_delete": true,
                // The writer's chain of ids prevents duplicates, so the server need not keep them.
                "duplicate_window": 1_000_000_000,
            })
        };
        let rejects = Stream::new(&nats.control, "HARKEN_REJECTED");
        rejects
            .ensure(config("harken: input that could not be used", REJECTED))
            .await?;

        let mut results_config = config("harken: the results of all topics", STORED);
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

    /// Starts the tasks that publish. Gives the driver's end of their queues, and the epoch: that
    /// of the checkpoint, or a later one if the log does not `fit` it or the stored results.
    pub(super) async fn start(
        &self,
        log: &Log,
        checkpointed: u64,
        fits: bool,
        metrics: &Arc<Metrics>,
        tasks: &mut Tasks,
    ) -> Result<(Outbox, u64)> {
        let writer =
            |stream: &Stream| Writer::new(stream.clone(), &self.writing, Arc::clone(metrics));
        let (results, rejects) = (writer(&self.results), writer(&self.rejects));
        let ends = [results.end().await?, rejects.end().await?];
        let (mut known, mut epoch) = (checkpointed, (checkpointed + u64::from(!fits)).max(1));
        for end in &ends {
            let stored = end.id.unwrap_or_default().epoch;
            known = known.max(stored);
            epoch = epoch.max(stored + u64::from(!has_cause(log, end).await?));
        }
        if epoch > known && known > 0 {
            tracing::error!(
                "the log lacks what stored state or results came from; starting epoch {epoch}"
            );
        }
        let mut stored_lane = |writer: Writer, end: &End| {
            let sent = match end.id {
                Some(id) if id.epoch == epoch => Sent::Through(id),
                Some(id) => Sent::InEarlierEpoch(id, end.stamp),
                None => {
                    let stream = writer.name();
                    tracing::warn!(
                        "{stream} was emptied; what the log has given so far is not sent again"
                    );
                    Sent::AllReplayed
                }
            };
            let (lane, queue) = Lane::new(sent, Some(writer.progress()));
            tasks.spawn(writer.run(queue));
            lane
        };
        let (durable, rejects) = (
            stored_lane(results, &ends[0]),
            stored_lane(rejects, &ends[1]),
        );
        // Nothing records which fast results went out, so a replay sends none.
        let (fast, queue) = Lane::new(Sent::AllReplayed, None);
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
        Ok((Outbox::new(lanes, self.writing.max_payload()), epoch))
    }
}

/// Whether the log has, or has purged, the entry that a stream's last message came from. A later
/// entry with its number shows that the log lost its tail and has grown again.
async fn has_cause(log: &Log, end: &End) -> Result<bool> {
    let Some(id) = end.id.filter(|id| id.sequence > 0) else {
        return Ok(true);
    };
    Ok(match log.stream.get(id.sequence).await? {
        Some(entry) => entry.stamp <= end.stamp + SKEW,
        None => id.sequence <= log.head().await?,
    })
}
