//! All that the driver has made of the log so far, and its stored form: a first part in JSON, and
//! then the engine's.
//!
//! Invariant: a driver restored from a cut goes on exactly as the one that was cut. A field added
//! to the first part needs a default, or the checkpoints' format a new version.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use harken_lang::{Name, Time, Topic};
use serde::{Deserialize, Serialize};

use super::Driver;
use super::catalog::Catalog;
use super::sources::Sources;
use crate::serve::delivery::{OpenBatch, Receipt};
use crate::serve::log::Mark;
use crate::serve::stored;

pub(in crate::serve) type Part = Bytes;

pub(in crate::serve) struct State {
    pub(in crate::serve) catalog: Catalog,
    /// The last entry applied.
    pub(in crate::serve) mark: Mark,
    pub(super) arrival: Time,
    pub(super) leader: String,
    pub(super) batches: Vec<OpenBatch>,
}

#[derive(Serialize, Deserialize)]
struct Saved<S> {
    epoch: u64,
    mark: Mark,
    #[serde(with = "stored::nanos")]
    arrival: Time,
    #[serde(with = "stored::nanos")]
    ticked: Time,
    leader: String,
    sources: S,
    paused: Vec<Paused>,
    batches: Vec<OpenBatch>,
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
    own: Vec<u8>,
    engine: Vec<Vec<u8>>,
    receipt: Receipt,
}

impl Cut {
    /// The wait until all earlier results are stored, and the slow work of making the parts.
    pub(in crate::serve) fn split(
        self,
    ) -> (
        impl Future<Output = Result<()>>,
        impl FnOnce() -> Vec<Part> + Send + 'static,
    ) {
        let (own, engine) = (Part::from(self.own), self.engine);
        let encode = || {
            let engine = engine.into_iter().map(Part::from_owner);
            [own].into_iter().chain(engine).collect()
        };
        (self.receipt.signed(), encode)
    }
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
            leader: self.leader.clone(),
            sources: &self.catalog.sources,
            paused: self.catalog.paused.iter().map(paused).collect(),
            batches: self.outbox.open_batches(),
        };
        Cut {
            epoch: saved.epoch,
            position: saved.mark.position,
            own: serde_json::to_vec(&saved).expect("it is plain data"),
            engine: Vec::new(),
            receipt: self.outbox.receipt(),
        }
    }
}

impl State {
    /// Before the log's first entry.
    pub(in crate::serve) fn new() -> Self {
        Self {
            catalog: Catalog::new(),
            mark: Mark::default(),
            arrival: Time::MIN,
            leader: String::new(),
            batches: Vec::new(),
        }
    }

    pub(in crate::serve) fn restore(parts: Vec<Vec<u8>>) -> Result<Self> {
        let (own, engine) = parts.split_first().context("it has no parts")?;
        let saved: Saved<Sources> = serde_json::from_slice(own)?;
        let paused = saved.paused.into_iter();
        let paused = paused.map(|it| (Topic::new(it.owner, it.name), it.reason));
        let mut catalog = Catalog::new();
        anyhow::ensure!(!engine.is_empty(), "it lacks the engine");
        catalog.clocked = saved.sources.timings();
        catalog.sources = saved.sources;
        catalog.ticked = saved.ticked;
        catalog.paused = BTreeMap::from_iter(paused);
        catalog.epoch = saved.epoch;
        Ok(Self {
            catalog,
            mark: saved.mark,
            arrival: saved.arrival,
            leader: saved.leader,
            batches: saved.batches,
        })
    }
}
