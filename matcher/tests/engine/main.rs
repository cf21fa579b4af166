//! Holds the engine to the reference evaluator on generated cases, and to its own promises.
//!
//! Every case follows from its seed. `HARKEN_SEEDS=50` runs fifty times as many.

mod catalog;
mod changes;
mod checkpoint;
mod cost;
mod drive;
mod filters;
mod fixture;
mod fleet;
mod generate;
mod live;
mod mining;
mod past;
mod placement;
mod policy;
mod reader;
mod shards;
mod state;
mod story;
mod tiers;

/// A generator for each of `count` cases.
fn seeds(count: u64) -> impl Iterator<Item = fastrand::Rng> {
    let times = std::env::var("HARKEN_SEEDS").map_or(1, |times| times.parse().unwrap());
    (0..count * times).map(fastrand::Rng::with_seed)
}
