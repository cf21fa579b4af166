//! What can go wrong.

use std::fmt::Display;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the archive could not be opened, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The location or its credentials cannot be used.
    #[error("{0}")]
    Location(String),
    /// The store failed, and may work later.
    #[error("{0}")]
    Store(String),
    /// A file is not there. If a newer snapshot does not list it, it was merged or has expired.
    #[error("{0} is missing from the archive")]
    Missing(String),
    /// A file is not as it was written.
    #[error("{path} in the archive is damaged: {reason}")]
    Damaged {
        /// Below the archive's root.
        path: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A later harken has written the archive.
    #[error("the archive has format {0}, which this harken does not read; run a newer one")]
    Newer(u32),
    /// Another writer has claimed the archive.
    #[error("another broker has written to the archive")]
    Fenced,
}

impl Error {
    pub(crate) fn damaged(path: impl Display, reason: impl Display) -> Error {
        Error::Damaged {
            path: path.to_string(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn store(cause: impl Display) -> Error {
        Error::Store(cause.to_string())
    }
}
