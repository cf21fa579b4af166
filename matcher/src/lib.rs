//! The harken engine: subscriptions of every tier over one shared predicate index.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! The engine is a pure function of what it is told. It does no I/O and reads no clock, and no
//! hash order reaches its output, so a run over files and a live broker are the same code, and
//! recovery is replay.
//!
//! | module | job |
//! |---|---|
//! | `reader` | checks an event's JSON, and decodes the fields that something asks about |
//! | `index` | finds the conditions that an event meets |
//! | `tiers` | what comes after the index: columns, windows, sequences, joins and the monitor |
//! | `catalog` | names, order and dependencies of subscriptions |
//! | `engine` | the order of events, results and deadlines; clock domains; changes; starting from the past; models, views, triggers and jobs; costs and quotas; policy; shards |
//! | `checkpoint`, `cow` | the stored form of all state, and containers that can be saved while they change |
//!
//! ```
//! use harken_lang::Script;
//! use harken_matcher::{Engine, Input, Mode};
//!
//! let mut engine = Engine::new();
//! let text = "subscription late = from flights where delay > 60 select flight;";
//! engine.apply(Script::new("late.hk", text.as_bytes()), Mode::Add, 0).unwrap();
//!
//! let mut results = Vec::new();
//! let event = Input::new("flights", br#"{"flight":7,"delay":95}"#);
//! engine.push(event, &mut |result| results.push(result.data().to_vec())).unwrap();
//! assert_eq!(results, [br#"{"flight":7}"#]);
//! ```

mod catalog;
mod checkpoint;
mod cow;
mod cpu;
mod engine;
mod explain;
mod index;
mod interner;
mod reader;
mod short;
mod target;
mod tiers;

pub use catalog::{Applied, Info, Mode, Pause, Refusal};
pub use checkpoint::{BadCheckpoint, Checkpoint, Part, Revision};
pub use engine::{
    Cohort, CohortId, Cost, Engine, Input, Job, MOST_SHARDS, ModelState, Notice, Output, Past,
    PolicyApplied, Quota, ShardError, Staged, TimeField, Timing, Usage, Worker,
};
pub use engine::{Dating, SourceClocks};
pub use explain::{Explanation, explain};
pub use harken_mining as mining;
pub use reader::{BadEvent, MOST_CAUSES, Scanner};
pub use tiers::Holding;
