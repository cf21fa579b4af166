//! Runs what is written in the language: aggregates, model types, and the `run` of a query.
//!
//! | module | job |
//! |---|---|
//! | `frame` | variables and tables, and the count of steps in one call |
//! | `compile` | turns checked statements into closures over numbered slots |
//! | `aggregate` | one declared aggregate over one window |
//! | `model` | a declared type as a [`ModelType`](crate::ModelType) |
//! | `binding` | checks a subscription against its model, and feeds the task |
//! | `replay` | runs tasks for the reference evaluator |

mod aggregate;
mod binding;
mod compile;
mod frame;
mod model;
mod replay;

pub use aggregate::Folding;
pub use binding::{Binding, Held, check, instance};
pub use frame::steps_taken;
pub use replay::Replay;
