//! Names for expressions, equal only if they mean the same. They are never stored.

use std::hash::{DefaultHasher, Hash, Hasher};

/// 128 bits of SipHash, so that a chance collision is out of the question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(u64, u64);

impl Digest {
    pub(crate) fn of(parts: impl Hash) -> Digest {
        let mut hasher = DefaultHasher::new();
        parts.hash(&mut hasher);
        let first = hasher.finish();
        hasher.write_u8(0);
        Digest(first, hasher.finish())
    }

    /// The same for any order of `members`, and however often each comes.
    pub(crate) fn of_set(members: impl IntoIterator<Item = Digest>) -> Digest {
        let mut members = Vec::from_iter(members);
        members.sort_unstable();
        members.dedup();
        Digest::of(members)
    }
}

/// For filing, where a collision only makes one more candidate.
pub(crate) fn tag(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}
