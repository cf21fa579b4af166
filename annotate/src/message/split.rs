//! Splits the payload of a NATS message into its documents.

use crate::Place;
use crate::formats::json::Framer;

/// One document of a message, not yet validated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Document<'a> {
    /// Its text.
    pub json: &'a [u8],
    /// Where it begins.
    pub place: Place,
}

/// Yields each document of a payload: one JSON object, many as lines, or an array of them.
///
/// Where a document is missing (the payload is blank, or its array is never closed) an empty one
/// stands in, so that the engine refuses it like any other that is cut short.
pub fn split_message(payload: &[u8]) -> impl Iterator<Item = Document<'_>> {
    let mut rest = payload.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(payload);
    let blank = rest.trim_ascii_start().is_empty().then_some(Document {
        json: rest,
        place: Place::line(1),
    });
    let mut framer = Framer::default();
    blank.into_iter().chain(std::iter::from_fn(move || {
        let frame = framer.next(&mut rest)?;
        Some(Document {
            json: &rest[..frame.len],
            place: frame.place,
        })
    }))
}
