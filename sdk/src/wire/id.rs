//! The id of a result.
//!
//! Invariant: ids grow in delivery order, and replaying the log gives each result the same id.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Names one result for good. Written `epoch-sequence-ordinal`, as in `1-2041-0`.
///
/// The protocol fixes these three parts, so it will get no other field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResultId {
    /// Grows when the broker starts over on a new log.
    pub epoch: u64,
    /// The place in the log of the record that released the result.
    pub sequence: u64,
    /// Orders the results that this record released. Each shard counts in a range of its own.
    pub ordinal: u64,
}

impl ResultId {
    /// How far apart the shards begin to count, so that no two give the same id.
    #[doc(hidden)]
    pub const ORDINALS_PER_SHARD: u64 = 10_000_000_000;

    /// The shard that gave the result.
    pub fn shard(self) -> u64 {
        self.ordinal / Self::ORDINALS_PER_SHARD
    }

    /// The id that comes `lines` later in the same batch.
    #[doc(hidden)]
    #[must_use]
    pub fn plus(self, lines: u64) -> Self {
        Self {
            ordinal: self.ordinal.saturating_add(lines),
            ..self
        }
    }
}

impl fmt::Display for ResultId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.epoch, self.sequence, self.ordinal)
    }
}

/// The text is not a [`ResultId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a result id, which is three numbers, as in `1-2041-0`")]
pub struct ParseIdError(String);

impl FromStr for ResultId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let mut parts = text.split('-').map(|part| part.parse().ok());
        match [parts.next(), parts.next(), parts.next(), parts.next()] {
            [
                Some(Some(epoch)),
                Some(Some(sequence)),
                Some(Some(ordinal)),
                None,
            ] => Ok(Self {
                epoch,
                sequence,
                ordinal,
            }),
            _ => Err(ParseIdError(text.to_owned())),
        }
    }
}

impl Serialize for ResultId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ResultId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_order_by_number_not_by_text() {
        let ids =
            ["1-9-10", "1-10-2", "1-10-11", "2-1-0"].map(|id| id.parse::<ResultId>().unwrap());
        assert!(ids.is_sorted());
        assert_eq!(ids[2].to_string(), "1-10-11");
    }

    #[test]
    fn anything_but_three_numbers_is_refused() {
        for text in ["", "1-2", "1-2-3-4", "1-2-x", "1--3"] {
            assert!(text.parse::<ResultId>().is_err(), "{text:?}");
        }
    }
}
