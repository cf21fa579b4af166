//! Rations the keys that an asker may try.
//!
//! Invariant: an account is granted at most `keys` in any span of length `per`, wherever the span
//! starts. A token bucket would grant twice that. A clock that is set back frees nothing.
//!
//! Cost: about 64 entries an account, since grants that are close in time are merged. A key may
//! therefore stay counted for up to a 64th of the span too long.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::format::LIMITER;
use crate::{Error, Result};

const SLOTS: u32 = 64;

/// So many keys in any span of some length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rate {
    keys: u64,
    per: Duration,
}

impl Rate {
    /// Neither may be zero.
    pub fn new(keys: u64, per: Duration) -> Result<Self> {
        ensure!(
            keys > 0 && !per.is_zero(),
            "a rate needs 1 or more keys, and a span above 0"
        );
        Ok(Self { keys, per })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Grant {
    first: Duration,
    last: Duration,
    keys: u64,
}

/// What each account was granted lately. Name accounts after declared partners, not after
/// anything that an asker can choose.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RateLimiter {
    grants: BTreeMap<String, VecDeque<Grant>>,
}

impl RateLimiter {
    /// Grants all of `keys` or none, at the time `now` since some fixed epoch.
    ///
    /// Store the limiter before the answer leaves.
    pub fn take(&mut self, account: &str, keys: u64, rate: Rate, now: Duration) -> Result<()> {
        ensure!(
            keys <= rate.keys,
            "a lookup of {keys} keys, with its padding, is more than the {} that the rate ever allows",
            rate.keys
        );
        let grants = self.grants.entry(account.to_owned()).or_default();
        let expiry = |grant: &Grant| grant.last.saturating_add(rate.per);
        grants.retain(|grant| expiry(grant) > now);

        // Going back from the newest, the first grant that does not fit has to expire.
        let mut room = rate.keys - keys;
        for grant in grants.iter().rev() {
            let limited = Error::RateLimited {
                retry_after: expiry(grant) - now,
            };
            room = room.checked_sub(grant.keys).ok_or(limited)?;
        }
        match grants.back_mut() {
            Some(newest) if now.saturating_sub(newest.first) <= rate.per / SLOTS => {
                newest.last = newest.last.max(now);
                newest.keys += keys;
            }
            _ => grants.push_back(Grant {
                first: now,
                last: now,
                keys,
            }),
        }
        Ok(())
    }

    /// The limiter, to be stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        LIMITER.encode_checked(&self.grants)
    }

    /// Reads what [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        LIMITER.decode_checked(bytes).map(|grants| Self { grants })
    }
}
