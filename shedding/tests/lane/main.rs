//! The lane against the reference evaluator, on seeded streams.

mod bounds;
mod budget;
mod classify;
mod exact;
mod stream;
mod subset;
