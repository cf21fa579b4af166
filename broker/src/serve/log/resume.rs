//! Finds where to go on in the log, which may no longer be the one that was read before.
//!
//! Invariant: a place is known by its sequence number and its stamp together, so a log that lost
//! its tail and has grown again is not taken for the old one.

use anyhow::Result;
use harken_lang::Time;
use serde::{Deserialize, Serialize};

use super::{Log, STREAM};
use crate::serve::stored;

/// An entry of the log. The default stands before the first.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::serve) struct Mark {
    pub(in crate::serve) position: u64,
    #[serde(with = "stored::nanos")]
    pub(in crate::serve) stamp: Time,
}

pub(in crate::serve) struct Resume {
    /// The sequence number after which to read.
    pub(in crate::serve) after: u64,
    /// Whether the log goes on from the mark with nothing missing.
    pub(in crate::serve) fits: bool,
}

impl Log {
    pub(in crate::serve) async fn resume(&self, mark: Mark) -> Result<Resume> {
        if self.fits(mark).await? {
            return Ok(Resume {
                after: mark.position,
                fits: true,
            });
        }
        let after = match mark.position {
            0 => self.stream.info().await?.state.before_first(),
            _ => self.stream.last_by(mark.stamp).await?,
        };
        tracing::error!(
            "{STREAM} has been purged, replaced or cut short, and does not go on from position {}; \
             events and changes may be lost",
            mark.position
        );
        Ok(Resume { after, fits: false })
    }

    pub(super) async fn fits(&self, mark: Mark) -> Result<bool> {
        if mark.position > 0
            && let Some(message) = self.stream.get(mark.position).await?
        {
            return Ok(message.stamp == mark.stamp);
        }
        Ok(self.stream.info().await?.state.before_first() == mark.position)
    }
}
