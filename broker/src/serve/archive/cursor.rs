//! How far the log and the results have been read. Each commit stores it with the files.
//!
//! Invariant: a place in a stream is kept with the newest stamp seen up to it. A stream that has
//! been replaced or rolled back is told by that, and read on from its first newer message.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result, ensure};
use harken_archive::Snapshot;
use harken_lang::Time;
use harken_sdk::ResultId;
use serde::{Deserialize, Serialize};

use super::retention::Rules;
use crate::clock::wall_clock;
use crate::serve::cluster::Shard;
use crate::serve::delivery::result_stream;
use crate::serve::jetstream::{Stored, Stream};
use crate::serve::log::Whereabouts;

const FORMAT: u64 = 1;

/// Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    format: u64,
    /// Which log this is to the archive: the broker's epoch, unless the archive has had that one.
    pub(super) epoch: u64,
    /// When this epoch's first message was stored. Results from before then are of the last.
    pub(super) began: i64,
    pub(super) log: Mark,
    /// By shard.
    pub(super) shards: Vec<Tracked>,
    /// The engine's wall clock, which a tick can set ahead of the log's stamps.
    pub(super) now: i64,
    /// By the source's id.
    pub(super) followed: BTreeMap<u64, Followed>,
    /// By the source's id: the documents that wait for an annotator, as the driver has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) pending: BTreeMap<u64, Unsettled>,
    /// How many messages were removed from the streams before they were read.
    pub(super) missed: u64,
    pub(super) imports: u64,
    /// The digests of the last imports.
    pub(super) imported: VecDeque<String>,
    pub(super) retention: Rules,
}

/// What is kept of one shard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tracked {
    /// The author of its last `Start` record. The driver ignores the records of others.
    pub(super) leader: Option<String>,
    pub(super) results: Mark,
    /// A result stream that was lost is filled again, with the same ids.
    pub(super) last_result: ResultId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) sequence: u64,
    pub(super) newest: i64,
}

/// As the driver has it for a followed source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Followed {
    pub(super) through: u64,
    pub(super) known: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Unsettled {
    pub(super) count: usize,
    /// The last document whose outcome counted. A repeated outcome follows its first at once.
    pub(super) settled: Option<Whereabouts>,
}

impl Cursor {
    pub(super) fn of(snapshot: &Snapshot) -> Result<Self> {
        Self::decode(snapshot.state())
    }

    fn decode(state: &serde_json::Value) -> Result<Self> {
        if state.is_null() {
            return Ok(Self {
                format: FORMAT,
                ..Self::default()
            });
        }
        ensure!(
            state["format"] == FORMAT,
            "the archive's cursor has format {}, and this harken reads {FORMAT}; run a newer one",
            state["format"]
        );
        Self::deserialize(state).context("the archive's cursor cannot be read")
    }

    pub(super) fn encode(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("a cursor is plain data")
    }

    pub(super) fn shard(&mut self, shard: Shard) -> &mut Tracked {
        let count = self.shards.len().max(shard.index() + 1);
        self.shards.resize_with(count, Tracked::default);
        &mut self.shards[shard.index()]
    }

    /// How far it is in a shard's result stream, or with `None` in the log.
    pub(super) fn place(&self, results: Option<Shard>) -> u64 {
        match results {
            Some(shard) => (self.shards.get(shard.index())).map_or(0, |it| it.results.sequence),
            None => self.log.sequence,
        }
    }

    /// Whether the driver ignores this author's records. One whose start was missed may lead.
    pub(super) fn is_fenced(&self, author: &str) -> bool {
        let is_other = |it: &Tracked| it.leader.as_ref().is_some_and(|leader| leader != author);
        !self.shards.is_empty() && self.shards.iter().all(is_other)
    }

    /// Fits the cursor to the streams as they are now, and says what was amiss, if anything.
    pub(super) async fn align(
        &mut self,
        log: &Stream,
        nats: &async_nats::Client,
        broker_epoch: u64,
    ) -> Result<Option<String>> {
        let was = self.log.sequence;
        let fork = self.log.align(log).await?;
        for (shard, tracked) in (0..).map(Shard).zip(&mut self.shards) {
            tracked.results.align(&result_stream(nats, shard)).await?;
        }
        if fork.is_none() && self.epoch > 0 {
            return Ok(None);
        }
        let first = log.next_from(self.log.sequence + 1, ">").await?;
        self.began = match first {
            Some(first) if first.sequence == self.log.sequence + 1 => first.stamp.nanos(),
            // The epoch began in a part of the log that is gone.
            _ if fork.is_none() => i64::MIN,
            _ => wall_clock().nanos(),
        };
        // Positions begin anew, so they tell no repeat.
        self.pending.values_mut().for_each(|it| it.settled = None);
        self.epoch = broker_epoch.max(self.epoch + 1);
        for Tracked { last_result, .. } in &mut self.shards {
            *last_result = match fork {
                Some(Fork::RolledBack) => (*last_result).min(ResultId {
                    sequence: self.log.sequence,
                    ordinal: u64::MAX,
                    ..*last_result
                }),
                _ => ResultId::default(),
            };
        }
        Ok(fork.map(|_| {
            format!(
                "the log is not the one that the archive holds up to message {was}; \
                 the archive keeps that, and goes on after message {} as its epoch {}",
                self.log.sequence, self.epoch
            )
        }))
    }
}

#[derive(Clone, Copy)]
enum Fork {
    /// The stream begins with messages that have been read.
    RolledBack,
    Replaced,
}

impl Mark {
    pub(super) fn pass(&mut self, message: &Stored) {
        self.sequence = message.sequence;
        self.newest = self.newest.max(message.stamp.nanos());
    }

    async fn align(&mut self, stream: &Stream) -> Result<Option<Fork>> {
        if self.sequence == 0 {
            return Ok(None);
        }
        let info = stream.info_past(self.sequence).await?;
        let (newest, created) = (Time::from_nanos(self.newest), info.created()?);
        let is_same = self.sequence <= info.state.last_seq
            && match stream.get_known(self.sequence).await? {
                Some(message) => message.stamp <= newest,
                None => created <= Some(newest),
            };
        if is_same {
            return Ok(None);
        }
        self.sequence = stream.last_by(newest).await?;
        self.newest = self.newest.max(created.map_or(i64::MIN, Time::nanos));
        Ok(Some(match self.sequence > info.state.before_first() {
            true => Fork::RolledBack,
            false => Fork::Replaced,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_of_format_1_reads_and_is_written_the_same() {
        let fixture = include_str!("../fixtures/archive-cursor-1.json");
        let mut state: serde_json::Value = serde_json::from_str(fixture).unwrap();
        let cursor = Cursor::decode(&state).unwrap();
        assert_eq!((cursor.log.sequence, cursor.followed[&3].through), (90, 7));
        assert_eq!(cursor.encode(), state);
        state["format"] = 2.into();
        assert!(Cursor::decode(&state).is_err());
    }
}
