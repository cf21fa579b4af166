//! Second looks, for where a "no" would be taken for lost data.
//!
//! In a cluster, a server that has been cut off, or has just been elected, can answer for a stream
//! from the past. What it has is true, but what it lacks may exist.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Info, RETRY, Stored, Stream};

/// Such a server has caught up, or stopped answering, by then.
const SETTLING: Duration = Duration::from_secs(30);

impl Stream {
    /// Like `info`, for a stream that is known to have had `sequence`.
    pub(in crate::serve) async fn info_past(&self, sequence: u64) -> Result<Info> {
        let is_final = |info: &Info| info.state.last_seq >= sequence;
        self.insist(|| self.info(), is_final).await
    }

    /// Like `get`, for a message that is known to have been stored.
    pub(in crate::serve) async fn get_known(&self, sequence: u64) -> Result<Option<Stored>> {
        let look = || async {
            let message = self.get(sequence).await?;
            let is_final = message.is_some() || self.info().await?.state.first_seq > sequence;
            Ok((message, is_final))
        };
        Ok(self.insist(look, |(_, is_final)| *is_final).await?.0)
    }

    /// Looks again while the answer may be from the past.
    pub(super) async fn insist<T, F: Future<Output = Result<T>>>(
        &self,
        look: impl Fn() -> F,
        is_final: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let begun = Instant::now();
        loop {
            let answer = look().await?;
            if is_final(&answer) || !self.is_clustered() || begun.elapsed() > SETTLING {
                return Ok(answer);
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}
