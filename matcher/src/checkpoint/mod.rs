//! All of an engine's state at one moment, as bytes.
//!
//! | part | holds |
//! |---|---|
//! | the first | the version, how many parts follow, declarations, clocks, waiting events, models and all other state |
//! | then blocks | the definitions of a few thousand subscriptions each |
//! | then tables | one each, by key |
//!
//! What is stored is logical: queries as text, events as their fields, aggregates as their sums.
//! Restoring compiles the queries again, and files everything anew.

mod codec;
mod tables;
mod values;

use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use codec::{Codec, Reader, Writer, codec};
pub(crate) use tables::{read_table, write_table};

const MAGIC: &[u8] = b"harken engine\n";

/// Any change to what a [`Codec`] writes, or to the state that a query is given, needs the next
/// one, and a way to read those before it.
const VERSION: u32 = 4;

/// An engine's state at one moment. It shares memory with the engine, which copies what it changes
/// meanwhile; so encode it soon, and on another thread.
pub struct Checkpoint(pub(crate) Vec<Part>);

/// One piece of a [`Checkpoint`], not yet encoded.
pub struct Part {
    revision: Revision,
    write: Box<dyn FnOnce(&mut Writer) + Send>,
}

/// Names a part's content, within one process: parts of equal revisions encode to equal bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(u64);

impl Checkpoint {
    /// Its parts, in the order in which [`Engine::restore`](crate::Engine::restore) takes them.
    /// One whose revision was in the checkpoint before need not be encoded again.
    pub fn parts(self) -> impl ExactSizeIterator<Item = Part> {
        self.0.into_iter()
    }

    /// All its parts, encoded.
    pub fn into_parts(self) -> Vec<Vec<u8>> {
        self.parts().map(Part::encode).collect()
    }
}

impl Part {
    pub(crate) fn new(
        revision: Revision,
        write: impl FnOnce(&mut Writer) + Send + 'static,
    ) -> Part {
        let write = Box::new(write);
        Part { revision, write }
    }

    /// Stays the same for as long as the engine does not touch what the part holds.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Equal definitions, and equal tables, give equal bytes in any process.
    pub fn encode(self) -> Vec<u8> {
        let mut out = Writer::default();
        out.raw(MAGIC);
        out.put(&VERSION);
        (self.write)(&mut out);
        out.finish()
    }
}

impl Revision {
    pub(crate) fn next() -> Revision {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Revision(LAST.fetch_add(1, Ordering::Relaxed))
    }
}

/// Reads one whole part.
pub(crate) fn decode<T>(part: &[u8], read: impl FnOnce(&mut Reader<'_>) -> Read<T>) -> Read<T> {
    let mut input = open(part)?;
    let content = read(&mut input)?;
    input.finish().map(|()| content)
}

pub(crate) fn open(part: &[u8]) -> Read<Reader<'_>> {
    let content = part.strip_prefix(MAGIC);
    let mut input = Reader::new(content.ok_or_else(|| damaged("a part is not an engine's"))?);
    input.version = input.get()?;
    match input.version {
        1..=VERSION => Ok(input),
        found => Err(BadCheckpoint::Version(found)),
    }
}

/// Why an engine could not be restored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadCheckpoint {
    /// It was written in this version of the format, by another release.
    #[error("the checkpoint is of version {0}, and this release reads up to version {VERSION}")]
    Version(u32),
    /// Its parts are cut short, or do not belong together.
    #[error("the checkpoint is damaged: {0}")]
    Damaged(String),
}

pub(crate) type Read<T> = Result<T, BadCheckpoint>;

#[cold]
pub(crate) fn damaged(how: impl ToString) -> BadCheckpoint {
    BadCheckpoint::Damaged(how.to_string())
}

/// For what must hold of any checkpoint that an engine wrote.
pub(crate) fn require(holds: bool, otherwise: &str) -> Read<()> {
    holds.then_some(()).ok_or_else(|| damaged(otherwise))
}
