//! Turns what publishers and files hold into JSON documents, each with its place.
//!
//! Invariant: a broken document never costs its neighbours. Nothing here validates JSON; the
//! engine does that in the one pass in which it reads an event.

mod frame;
mod message;

pub(crate) use message::split_message;
