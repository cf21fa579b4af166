//! Privacy loss, and the account of how much of it was spent. Losses add up, and never expire.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::ensure;
use crate::format::LEDGER;
use crate::{Error, Result};

/// Epsilons are whole millionths, so that ten charges of 0.1 are just 1.
pub(super) const MILLION: u64 = 1_000_000;

/// An amount of privacy loss, in the sense of pure differential privacy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Epsilon(u64);

impl Epsilon {
    /// From 0.000001 to 1,000,000, rounded to six decimals.
    pub fn new(epsilon: f64) -> Result<Self> {
        ensure!(
            (1e-6..=1e6).contains(&epsilon),
            "an epsilon must be from 0.000001 to 1000000, not {epsilon}"
        );
        Ok(Self((epsilon * MILLION as f64).round() as u64))
    }

    pub(super) fn millionths(self) -> u64 {
        self.0
    }
}

impl TryFrom<f64> for Epsilon {
    type Error = Error;

    fn try_from(epsilon: f64) -> Result<Self> {
        Self::new(epsilon)
    }
}

impl From<Epsilon> for f64 {
    fn from(epsilon: Epsilon) -> Self {
        from_millionths(epsilon.0)
    }
}

/// What each account has spent. An account stands for a body of data, whoever asks about it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ledger {
    spent: BTreeMap<String, u64>,
}

impl Ledger {
    /// Spends `cost`, or nothing if the account would then be over its `budget`.
    ///
    /// Store the ledger before the share leaves, and refund nothing if the round then fails.
    pub fn charge(&mut self, account: &str, cost: Epsilon, budget: Epsilon) -> Result<()> {
        let spent = self.spent.get(account).copied().unwrap_or(0);
        let left = budget.0.saturating_sub(spent);
        if cost.0 > left {
            return Err(Error::OverBudget {
                cost: cost.into(),
                left: from_millionths(left),
            });
        }
        self.spent.insert(account.to_owned(), spent + cost.0);
        Ok(())
    }

    /// The epsilon that the account has spent.
    pub fn spent(&self, account: &str) -> f64 {
        self.spent
            .get(account)
            .copied()
            .map_or(0.0, from_millionths)
    }

    /// The ledger, to be stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        LEDGER.encode_checked(&self.spent)
    }

    /// Reads what [`Self::to_bytes`] wrote. Damage is an error, since it could refund a budget.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        LEDGER.decode_checked(bytes).map(|spent| Self { spent })
    }
}

fn from_millionths(millionths: u64) -> f64 {
    millionths as f64 / MILLION as f64
}
