//! Why an event cannot be used.

use std::fmt;

/// Why an event was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadEvent(Box<(usize, String)>);

impl BadEvent {
    #[cold]
    pub(crate) fn new(offset: usize, cause: impl Into<String>) -> BadEvent {
        BadEvent(Box::new((offset, cause.into())))
    }

    /// The byte of the event, from 0, at which the fault was found; 0 if it has no one place.
    pub fn offset(&self) -> usize {
        self.0.0
    }
}

impl fmt::Display for BadEvent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.1)
    }
}

impl std::error::Error for BadEvent {}
