//! A shard's number, and the names of what it keeps in NATS.
//!
//! Invariant: the first shard's names carry no number, so a lone broker is the case of one shard.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(in crate::serve) struct Shard(pub(in crate::serve) u16);

impl Shard {
    /// It also runs what there is one of: the API, the sources, the archive and the jobs.
    pub(in crate::serve) const FIRST: Self = Self(0);

    pub(in crate::serve) fn all(count: u16) -> impl Iterator<Item = Self> + Clone {
        (0..count).map(Self)
    }

    pub(in crate::serve) fn is_first(&self) -> bool {
        *self == Self::FIRST
    }

    pub(in crate::serve) fn index(self) -> usize {
        self.0.into()
    }

    pub(in crate::serve) fn stream(self, name: &str) -> String {
        match self {
            Self::FIRST => format!("HARKEN_{name}"),
            _ => format!("HARKEN_SHARD_{self}_{name}"),
        }
    }

    pub(in crate::serve) fn subject(self, tail: &str) -> String {
        match self {
            Self::FIRST => format!("harken.{tail}"),
            _ => format!("harken.shard.{self}.{tail}"),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
