//! Stream models and user-defined aggregates for harken.
//!
//! An algorithm implements [`Model`], and a [`ModelType`] gives it a name, tasks and parameters.
//! A [`Registry`] finds types by name and makes [`Instance`]s. A [`Run`] is one subscription's use
//! of a task or a flow, and drives an instance as events enter and leave a window.
//!
//! What is documented here stays in later releases. That includes the values, which are those of
//! the query language: [`Text`] is the `SmolStr` of `smol_str` 0.3, and [`Object`] the `IndexMap` of
//! `indexmap` 2. Name them by these aliases, and a model needs no other crate but `serde`.
//!
//! This crate does no I/O and reads no clock, and no hash order reaches its output.
//!
//! ```
//! use harken_mining::{Output, Registry, Time, Value};
//!
//! let label = [("label".into(), "play".into())];
//! let mut tennis = Registry::new().instance("naive_bayes", &label)?;
//! let evaluate = tennis.run("evaluate", &[])?;
//! let game = Value::from_json(br#"{"sky": "clear", "play": true}"#)?;
//! let mut out = Output::default();
//! for _ in 0..2 {
//!     evaluate.enter(&mut tennis, &game, Time::default(), &mut out);
//! }
//! let expected = r#"{"sky":"clear","play":true,"prediction":true,"confidence":1.0}"#;
//! assert_eq!(out.results[1].to_string(), expected);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod library;
mod model;
mod random;
#[doc(hidden)]
pub mod script;
pub mod state;

pub use harken_lang::{Duration, Invalid, Number, Object, Path, Text, Time, Value};
#[doc(hidden)]
pub use model::Job;
pub use model::{
    Argument, Call, Fault, Flow, Instance, Lane, Model, ModelType, Output, Parameter, Registry,
    Run, Settings, SetupError, Taken, Task, Work,
};
pub use random::Random;
pub use state::RestoreError;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..proptest::test_runner::Config::with_cases(cases)
    }
}
