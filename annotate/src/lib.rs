//! Turns what publishers and files hold into JSON documents, each with its place.
//!
//! Invariant: a broken document never costs its neighbours. Nothing here validates JSON; the
//! engine does that in the one pass in which it reads an event.

mod cell;
mod csv;
mod decode;
mod frame;
mod message;
mod reader;
mod row;
#[cfg(test)]
mod tests;
mod window;

pub use decode::text;
pub use frame::Place;
pub use message::{Document, split_message};
pub use reader::{Fault, Reader};
