//! k-means over micro-clusters that fade.
//!
//! Papers: Aggarwal, Han, Wang and Yu, "A Framework for Clustering Evolving Data Streams" (2003),
//! which keeps micro-clusters and runs k-means on those; Cao, Ester, Qian and Zhou, "Density-Based
//! Clustering over an Evolving Data Stream with Noise" (2006), for weights that fade; Arthur and
//! Vassilvitskii, "k-means++" (2007), for seeding.
//!
//! Departures: age is counted in events, and there are no snapshots of the past. Points join in
//! batches, by the merges that add the least squared error, so no radius has to be chosen. The
//! farthest outliers are kept from the centres until they are too many to be noise.
//!
//! Cost: for each event, `k` distances to assign it, and on average a few for each of the
//! `40 + 10k` micro-clusters. State is twice that many points at most.

mod centres;
mod micro;
mod space;

use std::collections::BTreeSet;

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use self::centres::{Cluster, nearest};
use self::micro::Micro;
use self::space::Space;
use super::{extended, object, seed};
use crate::{
    Call, Fault, Lane, Model, ModelType, Parameter, Random, RestoreError, Settings, Task, state,
};

const ASSIGN: usize = 0;
/// A micro-cluster that no event has joined for this many half-lives is dropped.
const STALE: f64 = 3.0;

pub(super) fn kind() -> ModelType {
    ModelType::new("kmeans", |settings, _| Ok(KMeans::new(settings)))
        .parameter(Parameter::whole("k", 1..=100).fixed())
        .parameter(Parameter::fields("fields").or(Value::Null))
        .parameter(
            Parameter::whole("half_life", 10..=1_000_000_000)
                .or(500_i64)
                .fixed(),
        )
        .parameter(seed())
        .task(Task::new("assign").using(&["fields"]))
        .task(Task::new("centres").using(&["fields"]).reporting())
}

#[derive(Clone, Serialize, Deserialize)]
struct KMeans {
    k: usize,
    half_life: f64,
    space: Space,
    micros: Vec<Micro>,
    clusters: Vec<Cluster>,
    events: u64,
    /// How many events there had been when the clusters were last brought up to date.
    refreshed: u64,
    /// While any of these feeds the model, `centres` only reads it, so that no event counts twice.
    assigners: BTreeSet<Lane>,
    random: Random,
}

impl KMeans {
    fn new(settings: &Settings) -> KMeans {
        KMeans {
            k: settings.whole("k"),
            half_life: settings.number("half_life"),
            space: Space::default(),
            micros: Vec::new(),
            clusters: Vec::new(),
            events: 0,
            refreshed: 0,
            assigners: BTreeSet::new(),
            random: Random::new(settings.whole("seed") as u64),
        }
    }

    fn most_micros(&self) -> usize {
        40 + 10 * self.k
    }

    fn learn(&mut self, point: Vec<f64>) {
        self.events += 1;
        self.micros.push(Micro::new(point, self.events));
        // Often while the model is young and each event matters.
        let batch = (self.events / 8).min(self.most_micros().min(self.half_life as usize) as u64);
        if self.events - self.refreshed > batch {
            self.refresh();
        }
    }

    fn refresh(&mut self) {
        for micro in &mut self.micros {
            let age = self.events - micro.touched.max(self.refreshed);
            micro.fade((-(age as f64) / self.half_life).exp2());
        }
        self.refreshed = self.events;
        self.micros
            .retain(|it| ((self.events - it.touched) as f64) < STALE * self.half_life);
        let most = self.most_micros();
        micro::reduce(&mut self.micros, most);
        self.clusters = centres::update(&self.clusters, &self.micros, self.k, &mut self.random);
    }

    fn centres(&self) -> impl Iterator<Item = Value> {
        self.clusters.iter().enumerate().map(|(number, cluster)| {
            object([
                ("cluster", number.into()),
                ("centre", self.space.name(&cluster.centre)),
                ("weight", cluster.weight.into()),
                ("radius", cluster.variance.sqrt().into()),
            ])
        })
    }
}

impl Model for KMeans {
    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        if call.task() != ASSIGN && !self.assigners.is_empty() {
            return Ok(());
        }
        let point = self.space.read(event, call.settings())?;
        let mut found = nearest(&self.clusters, &point);
        if self.clusters.len() < self.k && found.1 > 0.0 {
            found = (self.clusters.len(), 0.0);
            self.clusters.push(Cluster::at(&point));
        }
        if call.task() == ASSIGN {
            self.assigners.insert(call.lane());
            let (cluster, square) = found;
            call.emit(extended(
                event,
                [
                    ("cluster", cluster.into()),
                    ("distance", square.sqrt().into()),
                    ("outlier", self.clusters[cluster].is_far(square).into()),
                ],
            ));
        }
        self.learn(point);
        Ok(())
    }

    fn report(&mut self, call: &mut Call<'_>) -> Result<(), Fault> {
        if self.refreshed < self.events {
            self.refresh();
        }
        self.centres().for_each(|centre| call.emit(centre));
        Ok(())
    }

    fn close(&mut self, lane: Lane) {
        self.assigners.remove(&lane);
    }

    fn entries(&self) -> usize {
        self.micros.len() + self.clusters.len()
    }

    fn describe(&self) -> Value {
        object([
            ("events", (self.events as usize).into()),
            ("micro_clusters", self.micros.len().into()),
            ("clusters", self.centres().collect()),
        ])
    }

    fn save(&self) -> Vec<u8> {
        state::encode(self)
    }

    fn restore(&mut self, _: u32, saved: &[u8]) -> Result<(), RestoreError> {
        state::decode(saved).map(|state| *self = state)
    }
}
