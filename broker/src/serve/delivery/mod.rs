//! Takes results and rejects from the driver to NATS, and reads stored results back.
//!
//! Invariant: each stream holds its messages in the order of their ids, without gaps. So its last
//! id alone tells a replay what to skip, however long the broker was down.

mod batch;
mod lane;
mod message;
mod newest;
mod outbox;
mod pages;
mod recent;
mod rejects;
mod retention;
mod writer;

use std::sync::Arc;

use anyhow::Result;
use harken_lang::Duration;
use harken_sdk::ResultId;
use serde_json::json;

pub(super) use self::batch::OpenBatch;
pub(super) use self::lane::Receipt;
use self::lane::{Lane, Lanes, Sent};
pub(super) use self::newest::Found;
pub(super) use self::outbox::{Deadline, Outbox, Settings};
use self::writer::{End, Writer};
use super::audit::{self, Trail};
use super::cluster::Shard;
use super::jetstream::Stream;
use super::log::Log;
use super::metrics::Metrics;
use super::{Connections, Tasks};

const TOPICS: &str = "topics.";
const REJECTED: &str = "harken.rejected.";

/// How far the clocks of two servers of a cluster may differ.
const SKEW: Duration = Duration::from_nanos(1_000_000_000);

/// A shard stores a durable result under this prefix, and NATS republishes it under `topics.`.
pub(super) fn stored_prefix(shard: Shard) -> String {
    shard.subject("results.")
}

pub(super) fn result_stream(nats: &async_nats::Client, shard: Shard) -> Stream {
    Stream::new(nats, &shard.stream("RESULTS"))
}

/// A shard's streams of results, of rejects and of audit entries.
#[derive(Clone)]
pub(super) struct Stores {
    shard: Shard,
    results: Stream,
    /// Only the first shard has one.
    rejects: Option<Stream>,
    /// Likewise.
    pub(super) trail: Option<Trail>,
    control: async_nats::Client,
    reading: async_nats::Client,
    writing: async_nats::Client,
}

impl Stores {
    pub(super) async fn open(
        nats: &Connections,
        shard: Shard,
        audit: &audit::Settings,
    ) -> Result<Self> {
        // Without limits: `trim` keeps them, and always leaves the last message.
        let config = |description: &str, prefix: &str| {
            json!({
                "description": description,
                "subjects": [format!("{prefix}>")],
                "storage": "file",
                // The writer's chain of ids prevents duplicates, so the server need not keep them.
                "duplicate_window": 1_000_000_000,
            })
        };
        let rejects = (shard.is_first()).then(|| Stream::new(&nats.control, "HARKEN_REJECTED"));
        if let Some(rejects) = &rejects {
            let config = config("harken: input that could not be used", REJECTED);
            rejects.ensure(config, nats.replicas).await?;
        }

        let trail = match shard.is_first() {
            true => Some(Trail::open(nats, audit).await?),
            false => None,
        };

        let (results, stored) = (result_stream(&nats.control, shard), stored_prefix(shard));
        let mut config = config("harken: the results of a shard's topics", &stored);
        config["republish"] = json!({ "src": format!("{stored}>"), "dest": format!("{TOPICS}>") });
        results.ensure(config, nats.replicas).await?;
        Ok(Self {
            shard,
            results,
            rejects,
            trail,
            control: nats.control.clone(),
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
        let mut writers = Vec::new();
        for writer in std::iter::once(&self.results)
            .chain(&self.rejects)
            .chain(self.trail.as_ref().map(|it| &it.stream))
            .map(writer)
        {
            let end = writer.end().await?;
            writers.push((writer, end));
        }
        let (mut known, mut epoch) = (checkpointed, (checkpointed + u64::from(!fits)).max(1));
        for (_, end) in &writers {
            let stored = end.id.unwrap_or_default().epoch;
            known = known.max(stored);
            epoch = epoch.max(stored + u64::from(!has_cause(log, end).await?));
        }
        if epoch > known && known > 0 {
            tracing::error!(
                "the log lacks what stored state or results came from; starting epoch {epoch}"
            );
        }
        let stored_lane = |(writer, end): (Writer, End)| {
            let sent = match end.id {
                Some(id) if id.epoch == epoch => Sent::Through(id),
                Some(id) => Sent::InEarlierEpoch(id, end.stamp),
                // Its entries have expired, so none that a replay gives is there.
                None if self
                    .trail
                    .as_ref()
                    .is_some_and(|it| it.stream.name() == writer.name()) =>
                {
                    Sent::Through(ResultId::default())
                }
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
        let mut stored = Vec::from_iter(writers.into_iter().map(stored_lane));
        let durable = stored.remove(0);
        let audit = (self.trail.clone()).and_then(|trail| Some((stored.pop()?, trail)));
        let rejects = stored.pop().unwrap_or_else(|| {
            let (lane, queue) = Lane::new(Sent::AllReplayed, None);
            tasks.spawn(writer::forward_rejects(log.clone(), queue));
            lane
        });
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
            audit,
        };
        Ok((
            Outbox::new(self.shard, lanes, self.writing.max_payload()),
            epoch,
        ))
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
        None => id.sequence <= log.stream.info_past(id.sequence).await?.state.last_seq,
    })
}
