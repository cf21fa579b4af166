//! Places in an input, and what is wrong at them.

use std::fmt;

use harken_lang::limits::EVENT_BYTES;

/// Where a document begins. Lines and elements count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The line of its first byte.
    pub line: u64,
    /// Set if the document is an element of a JSON array.
    pub element: Option<u64>,
}

impl Place {
    /// The start of a line.
    pub fn line(line: u64) -> Self {
        Self {
            line,
            element: None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Some(element) => write!(f, "element {element}"),
            None => write!(f, "line {}", self.line),
        }
    }
}

/// Something wrong or doubtful at one place of an input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// Where.
    pub place: Place,
    /// What, in words for the user.
    pub reason: String,
    /// Whether it costs the rest of the input, and not one record.
    pub ends_input: bool,
}

impl Fault {
    /// A fault of one record.
    pub fn new(place: Place, reason: impl ToString) -> Self {
        Self {
            place,
            reason: reason.to_string(),
            ends_input: false,
        }
    }

    pub(crate) fn fatal(place: Place, reason: impl ToString) -> Self {
        Self {
            ends_input: true,
            ..Self::new(place, reason)
        }
    }

    pub(crate) fn too_large(place: Place) -> Self {
        let limit = EVENT_BYTES >> 20;
        Self::new(
            place,
            format_args!("the event is over the limit of {limit} MiB"),
        )
    }
}

/// The start of some input, short enough to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}
