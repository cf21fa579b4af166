//! Finds where to go on in the log, which may no longer be the one that was read before.
//!
//! Invariant: a place is known by its sequence number and its stamp together, so a log that lost
//! its tail and has grown again is not taken for the old one.

use anyhow::Result;
use harken_lang::Time;
use serde::{Deserialize, Serialize};

use super::Log;
use crate::serve::stored;

/// An entry of the log. The default stands before the first.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(in crate::serve) struct Mark {
    pub(in crate::serve) position: u64,
    #[serde(with = "stored::nanos")]
    pub(in crate::serve) stamp: Time,
}

pub(in crate::serve) struct Resume {
    /// The entry after which to read.
    pub(in crate::serve) after: Mark,
    /// Whether the log goes on from the mark with nothing missing.
    pub(in crate::serve) fits: bool,
}

impl Log {
    pub(in crate::serve) async fn resume(&self, mark: Mark) -> Result<Resume> {
        if self.fits(mark).await? {
            return Ok(Resume {
                after: mark,
                fits: true,
            });
        }
        let after = match mark.position {
            0 => self.stream.info().await?.state.before_first(),
            _ => self.stream.last_by(mark.stamp).await?,
        };
        let entry = match after {
            0 => None,
            _ => self.stream.get(after).await?,
        };
        let after = Mark {
            position: after,
            stamp: entry.map_or(mark.stamp, |it| it.stamp),
        };
        Ok(Resume { after, fits: false })
    }

    pub(in crate::serve) async fn fits(&self, mark: Mark) -> Result<bool> {
        if mark.position > 0
            && let Some(message) = self.stream.get_known(mark.position).await?
        {
            return Ok(message.stamp == mark.stamp);
        }
        Ok(self.stream.info().await?.state.before_first() == mark.position)
    }
}
