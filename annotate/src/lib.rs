//! Turns what publishers and files hold into JSON events, each with its place.
//!
//! **Internal to harken:** any release may change this crate. Programs use `harken-sdk`.
//!
//! Bytes are unpacked and decoded (`bytes`), their [`Format`] is told (`sniff`), one of the
//! `formats` cuts them into events, and the time of each is spelled as RFC 3339 (`time`).
//!
//! Invariants: a broken document never costs its neighbours, and no guess is silent. Nothing here
//! reads a clock or the machine's zone, so equal bytes and [`Options`] give equal events. JSON is
//! not validated; the engine does that in the one pass in which it reads an event.
//!
//! ```
//! use harken_annotate::{Hints, Options, Reader};
//!
//! let file = "time;price\n31.01.2013 10:15;1,5\n".as_bytes();
//! let mut reader = Reader::new(Box::new(file), &Hints::named("a.csv"), &Options::default())?;
//! assert_eq!(reader.advance().unwrap().unwrap().line, 2);
//! assert_eq!(reader.json(), br#"{"time":"2013-01-31T10:15:00Z","price":1.5}"#);
//! # Ok::<(), std::io::Error>(())
//! ```

mod bytes;
mod fault;
mod format;
mod formats;
mod message;
mod object;
mod options;
mod provenance;
mod reader;
mod sniff;
#[cfg(test)]
mod tests;
mod time;

pub use bytes::text;
pub use fault::{Fault, Place};
pub use format::Format;
pub use message::{Document, Event, Message, Sink, split_message, unpack};
pub use options::{BadSetting, Hints, Options, Settings};
pub use provenance::Provenance;
pub use reader::Reader;
pub use time::USUAL_TIME_FIELDS;
