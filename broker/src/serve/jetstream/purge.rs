//! Removes a stream's oldest messages.
//!
//! Invariant: no replica ever loses a later one. When a replica of NATS 2.9.10 restarts, it replays
//! a purge of a part as one of all that the stream then held. So before 2.10, a replicated stream's
//! messages are deleted one by one.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Denial, NO_MESSAGE, NO_SEQUENCE, NOT_DELETED, Stream};

const DELETIONS_AT_ONCE: usize = 64;
/// Callers come back for the rest, and have other things to do meanwhile.
const MOST_DELETIONS: u64 = 20_000;

impl Stream {
    /// Removes the messages before `sequence`, or at least the oldest of them.
    pub(in crate::serve) async fn purge_below(&self, sequence: u64) -> Result<()> {
        // To NATS 2.9, both 0 and 1 mean "all".
        if sequence <= 1 {
            return Ok(());
        }
        if self.is_clustered() && !self.nats.is_server_compatible(2, 10, 0) {
            let info = self.info().await?;
            if info.replicas() > 1 {
                let first = info.state.first_seq.max(1);
                let doomed = stream::iter(first..sequence.min(first + MOST_DELETIONS));
                let deletions = doomed.map(|it| self.delete(it));
                return deletions.buffered(DELETIONS_AT_ONCE).try_collect().await;
            }
        }
        let purged = self.call::<Value>("STREAM.PURGE", json!({ "seq": sequence }));
        purged.await.map(drop)
    }

    /// Removes one message, if it is there.
    pub(in crate::serve) async fn delete(&self, sequence: u64) -> Result<()> {
        let request = json!({ "seq": sequence, "no_erase": true });
        let is_gone = |error: &_| {
            [NO_MESSAGE, NO_SEQUENCE, NOT_DELETED]
                .iter()
                .any(|it| Denial::is(error, *it))
        };
        match self.call::<Value>("STREAM.MSG.DELETE", request).await {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(()),
        }
    }
}
