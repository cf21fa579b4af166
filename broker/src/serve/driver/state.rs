//! All that the driver has made of the log so far, and its stored form: a first part in JSON, and
//! then the engine's.
//!
//! Invariant: a driver restored from a cut goes on exactly as the one that was cut. A field added
//! to the first part needs a default, or the checkpoints' format a new version.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use harken_lang::{Name, Time, Topic};
use harken_matcher::{Engine, Revision};
use serde::{Deserialize, Serialize};

use super::Driver;
use super::catalog::Catalog;
use super::collaboration::Collaboration;
use super::past::Preparation;
use super::pending::Pending;
use super::people::People;
use super::shares::Shares;
use super::sources::Sources;
use crate::serve::cluster::{Shard, relay};
use crate::serve::delivery::{OpenBatch, Receipt, Settings};
use crate::serve::log::Mark;
use crate::serve::stored;

/// A piece of a checkpoint, yet to be encoded.
pub(in crate::serve) struct Part {
    /// If two have the same, they have the same bytes.
    pub(in crate::serve) revision: Option<Revision>,
    pub(in crate::serve) encode: Box<dyn FnOnce() -> Vec<u8> + Send>,
}

pub(in crate::serve) struct State {
    pub(in crate::serve) catalog: Catalog,
    /// The last entry applied.
    pub(in crate::serve) mark: Mark,
    pub(super) arrival: Time,
    pub(super) leaders: Vec<String>,
    pub(super) batches: Vec<OpenBatch>,
    /// Whether it must get a checkpoint before the driver moves on.
    pub(in crate::serve) is_unsaved: bool,
}

#[derive(Serialize, Deserialize)]
struct Saved<S, P, H, C> {
    epoch: u64,
    mark: Mark,
    #[serde(with = "stored::nanos")]
    arrival: Time,
    #[serde(with = "stored::nanos")]
    ticked: Time,
    /// The first shard's.
    leader: String,
    #[serde(default)]
    other_leaders: Vec<String>,
    sources: S,
    #[serde(default)]
    pending: P,
    #[serde(default)]
    shares: H,
    #[serde(default)]
    collaboration: C,
    #[serde(default)]
    resets: BTreeMap<String, i64>,
    paused: Vec<Paused>,
    preparing: BTreeMap<u32, Preparation>,
    batches: Vec<OpenBatch>,
    /// Written by `with_people`.
    #[serde(default, skip_serializing)]
    people: People,
}

#[derive(Serialize, Deserialize)]
struct Paused {
    #[serde(with = "stored::text")]
    owner: Name,
    #[serde(with = "stored::text")]
    name: Name,
    reason: String,
}

/// The driver between two entries.
pub(in crate::serve) struct Cut {
    pub(in crate::serve) epoch: u64,
    pub(in crate::serve) position: u64,
    pub(in crate::serve) parts: Vec<Part>,
    /// For all results up to here.
    pub(in crate::serve) receipt: Receipt,
    pub(in crate::serve) relayed: Option<relay::Receipt>,
}

impl Driver {
    pub(super) fn cut(&mut self) -> Cut {
        let paused = |(topic, reason): (&Topic, &String)| Paused {
            owner: topic.owner.clone(),
            name: topic.name.clone(),
            reason: reason.clone(),
        };
        let saved = Saved {
            epoch: self.catalog.epoch,
            mark: self.mark,
            arrival: self.arrival,
            ticked: self.catalog.ticked,
            leader: self.leaders[0].clone(),
            other_leaders: self.leaders[1..].to_vec(),
            sources: &self.catalog.sources,
            pending: &self.catalog.pending,
            shares: &self.catalog.shares,
            collaboration: &self.catalog.collaboration,
            resets: self.catalog.resets.clone(),
            paused: self.catalog.paused.iter().map(paused).collect(),
            preparing: self.catalog.preparing.clone(),
            batches: self.outbox.open_batches(),
            people: self.catalog.people.clone(),
        };
        let own = serde_json::to_vec(&saved).expect("it is plain data");
        let people = saved.people;
        let mut parts = vec![Part {
            revision: None,
            encode: Box::new(move || with_people(own, &people)),
        }];
        parts.extend(self.catalog.engine.checkpoint().parts().map(|part| Part {
            revision: Some(part.revision()),
            encode: Box::new(|| part.encode()),
        }));
        Cut {
            epoch: self.catalog.epoch,
            position: self.mark.position,
            parts,
            receipt: self.outbox.receipt(),
            relayed: self.exchange.receipt(),
        }
    }
}

/// Adds a last field to the JSON object `saved`. It may be large, so this is not done in the cut.
fn with_people(mut saved: Vec<u8>, people: &People) -> Vec<u8> {
    if !people.is_empty() {
        saved.pop();
        saved.extend(br#","people":"#);
        serde_json::to_writer(&mut saved, people).expect("it is plain data");
        saved.push(b'}');
    }
    saved
}

impl State {
    /// Before the log's first entry.
    pub(in crate::serve) fn new() -> Self {
        Self {
            catalog: Catalog::new(),
            mark: Mark::default(),
            arrival: Time::MIN,
            leaders: vec![String::new()],
            batches: Vec::new(),
            is_unsaved: false,
        }
    }

    /// Makes the first shard's state another's. Once that shard exists, the first one's checkpoints
    /// no longer stand for it.
    pub(in crate::serve) fn lend_to(mut self, shard: Shard) -> Result<Self> {
        self.catalog.engine.set_shard(shard.0)?;
        self.catalog.forget_resumed();
        (self.batches, self.is_unsaved) = (Vec::new(), true);
        Ok(self)
    }

    pub(in crate::serve) fn restore(parts: Vec<Vec<u8>>) -> Result<Self> {
        let (own, engine) = parts.split_first().context("it has no parts")?;
        let saved: Saved<Sources, Pending, Shares, Collaboration> = serde_json::from_slice(own)?;
        let paused = saved.paused.into_iter();
        let paused = paused.map(|it| (Topic::new(it.owner, it.name), it.reason));
        let mut catalog = Catalog::new();
        catalog.engine = Engine::restore(engine)?.fresh_tags(Settings::FRESH_BITS);
        catalog.clocked = saved.sources.timings();
        catalog.sources = saved.sources;
        catalog.pending = saved.pending;
        catalog.shares = saved.shares;
        catalog.collaboration = saved.collaboration;
        catalog.resets = saved.resets;
        catalog.ticked = saved.ticked;
        catalog.paused = BTreeMap::from_iter(paused);
        catalog.preparing = saved.preparing;
        catalog.people = saved.people;
        catalog.epoch = saved.epoch;
        Ok(Self {
            catalog,
            mark: saved.mark,
            arrival: saved.arrival,
            leaders: [vec![saved.leader], saved.other_leaders].concat(),
            batches: saved.batches,
            is_unsaved: false,
        })
    }
}
