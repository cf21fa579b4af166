//! Removes the oldest results and rejects.
//!
//! Invariant: a stream's last message stays, as it tells a replay where to resume. So does every
//! result that the archive lacks.

use anyhow::Result;
use bytesize::ByteSize;
use harken_lang::Duration;

use super::Stores;
use crate::clock::wall_clock;
use crate::serve::jetstream::Stream;
use crate::serve::settings::Settings;

impl Stores {
    /// `archived` is a sequence number of the result stream. Says whether that held any back.
    pub(in crate::serve) async fn trim(&self, settings: &Settings, archived: u64) -> Result<bool> {
        let is_held_back = trim(
            &self.results,
            settings.results_size,
            settings.results_age,
            archived,
        )
        .await?;
        if let Some(rejects) = &self.rejects {
            trim(rejects, settings.rejects_size, None, u64::MAX).await?;
        }
        Ok(is_held_back)
    }
}

async fn trim(
    stream: &Stream,
    size: ByteSize,
    age: Option<Duration>,
    at_most: u64,
) -> Result<bool> {
    let state = stream.info().await?.state;
    if state.messages <= 1 {
        return Ok(false);
    }
    // By the mean size. Taking half of the excess at a time keeps a poor guess from mattering.
    let excess = state.bytes.saturating_sub(size.as_u64());
    let mut through = state.before_first() + excess.div_ceil(2 * state.bytes / state.messages);
    if let Some(age) = age {
        through = through.max(stream.last_by(wall_clock() - age).await?);
    }
    let first = (through.min(at_most) + 1).min(state.last_seq);
    if first > state.first_seq {
        stream.purge_below(first).await?;
    }
    Ok(through > at_most)
}
