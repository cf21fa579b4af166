//! Looks for changes of the policy in the part of the log that the provisional lane jumps over.
//!
//! Cost: one call for a jump, and a read of the broker's own records in it, if there are any.

use anyhow::Result;

use super::Shared;
use crate::serve::jetstream::Reader;
use crate::serve::log;

/// The last one after `after`, if any lies there up to `through`. One a little later may be found too.
pub(super) async fn last_policy_change(
    shared: &Shared,
    after: u64,
    through: u64,
) -> Result<Option<u64>> {
    let log = &shared.log;
    let last = log.stream.last_on(log::SUBJECT).await?;
    let end = last.map_or(0, |it| it.sequence).min(through);
    let mut reader = Reader::new(
        log.stream.clone(),
        &shared.reading,
        Some(log::SUBJECT),
        after + 1,
    );
    let (mut read, mut found) = (after, None);
    while read < end {
        for message in reader.next_chunk().await {
            read = message.sequence;
            let record = log.record_in(&message).await?;
            if record.is_some_and(|(record, ..)| record.is_policy()) {
                found = Some(read);
            }
        }
    }
    Ok(found)
}
