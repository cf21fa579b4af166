//! Finds the communities of the graph in a window, and follows them from window to window.
//!
//! Paper: Hopcroft, Khan, Kulis and Selman, "Tracking Evolving Communities in Large Linked
//! Networks" (2004): a community is real if it survives reruns on perturbed copies of the graph,
//! and it is matched to the next window's by their overlap.
//!
//! Departures: each run is the Louvain method (Blondel, Guillaume, Lambiotte and Lefebvre, 2008),
//! not agglomerative clustering, and a copy lacks some edges, not nodes. What survives is the
//! consensus of the runs (Lancichinetti and Fortunato, 2012), so every node has one community.
//! Groups that only [`chance`] keeps apart are then joined.
//!
//! Cost: logarithmic for each edge that comes or goes. A report is a job of 21 Louvain runs, each
//! close to linear in the edges. State is the distinct edges, and the last report's members.

mod chance;
mod lineage;
mod louvain;

use std::collections::BTreeMap;

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use self::lineage::Lineage;
use super::features::unfit;
use super::lanes::{Lanes, Miner};
use super::{object, seed};
use crate::state::{self, Datum};
use crate::{Call, Fault, ModelType, Parameter, Random, RestoreError, Settings, Task};

pub(super) fn kind() -> ModelType {
    let track = Task::new("track").using(&["source", "target", "seed"]);
    ModelType::new("communities", |_, _| Ok(Lanes::<Tracker>::new()))
        .parameter(Parameter::field("source").or("source"))
        .parameter(Parameter::field("target").or("target"))
        .parameter(seed())
        .task(track.forgetting().reporting().working(work))
}

/// How often each edge occurs, with its lesser end first.
type Edges = BTreeMap<(Datum, Datum), u64>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Tracker {
    edges: Edges,
    lineage: Lineage,
}

/// The event's edge, unless that is a loop.
fn edge(event: &Value, settings: &Settings) -> Result<Option<(Datum, Datum)>, Fault> {
    let end = |name| match settings.read(name, event) {
        node if node.is_scalar() => Ok(Datum(node)),
        other => Err(unfit(
            settings.text(name),
            &other,
            "is not a text, a number or a Boolean",
        )),
    };
    let (a, b) = (end("source")?, end("target")?);
    Ok((a != b).then(|| if a < b { (a, b) } else { (b, a) }))
}

/// The nodes are numbered in their own order, so the outcome depends on the graph alone.
fn work(input: &[u8]) -> Vec<u8> {
    let Ok((edges, seed)) = state::decode::<(Edges, u64)>(input) else {
        return Vec::new();
    };
    let mut nodes: Vec<&Datum> = edges.keys().flat_map(|(a, b)| [a, b]).collect();
    nodes.sort_unstable();
    nodes.dedup();
    let number = |node| nodes.partition_point(|it| *it < node) as u32;
    let edges: Vec<_> = edges
        .iter()
        .map(|((a, b), &count)| (number(a), number(b), count as f64))
        .collect();
    let mut communities = Vec::<Vec<&Datum>>::new();
    let mut homes = louvain::consensus(nodes.len(), &edges, &mut Random::new(seed));
    chance::join(&mut homes, &edges);
    for (node, community) in nodes.iter().zip(homes) {
        communities.resize_with(communities.len().max(community as usize + 1), Vec::new);
        communities[community as usize].push(node);
    }
    state::encode(&communities)
}

impl Miner for Tracker {
    fn new(_: &Call<'_>) -> Tracker {
        Tracker::default()
    }

    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        if let Some(edge) = edge(event, call.settings())? {
            *self.edges.entry(edge).or_default() += 1;
        }
        Ok(())
    }

    fn leave(&mut self, call: &mut Call<'_>, event: &Value) {
        if let Ok(Some(edge)) = edge(event, call.settings()) {
            match self.edges.get_mut(&edge) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.edges.remove(&edge)),
            }
        }
    }

    fn report(&mut self, call: &mut Call<'_>) -> Result<(), Fault> {
        call.defer(state::encode(&(
            &self.edges,
            call.settings().whole("seed") as u64,
        )));
        Ok(())
    }

    fn resume(&mut self, call: &mut Call<'_>, outcome: &[u8]) -> Result<(), RestoreError> {
        for (community, status) in self.lineage.advance(state::decode(outcome)?) {
            call.emit(object([
                ("id", community.id.into()),
                (
                    "members",
                    community.members.into_iter().map(|it| it.0).collect(),
                ),
                ("status", status.into()),
            ]));
        }
        Ok(())
    }

    fn entries(&self) -> usize {
        self.edges.len() + self.lineage.members
    }

    fn describe(&self) -> Value {
        let living = self.lineage.living.iter();
        let living =
            living.map(|it| object([("id", it.id.into()), ("size", it.members.len().into())]));
        object([
            ("edges", self.edges.len().into()),
            ("communities", living.collect()),
        ])
    }
}
