//! Rate limits and privacy budgets, in the form in which they are stored.

use std::time::SystemTime;

use anyhow::Result;
use harken_privacy::Error;
use harken_privacy::joint::Ledger;
use harken_privacy::watchlist::RateLimiter;
use serde::{Deserialize, Serialize};

use super::desk::{Denial, refused};
use super::file::{Limit, Noise};
use super::wire::Blob;

/// What has been used of a rate limit.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Usage(Blob);

impl Default for Usage {
    fn default() -> Self {
        Self(Blob(RateLimiter::default().to_bytes()))
    }
}

impl Usage {
    pub(super) fn take(&mut self, peer: &str, count: usize, limit: &Limit) -> Result<(), Denial> {
        let mut limiter = RateLimiter::from_bytes(&self.0.0)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        limiter
            .take(peer, count as u64, limit.rate, now)
            .map_err(|error| match error {
                Error::RateLimited { retry_after } => {
                    let seconds = retry_after.as_secs() + 1;
                    refused(format!(
                        "the limit is {}; try again in {seconds} s",
                        limit.text
                    ))
                }
                other => refused(other),
            })?;
        self.0 = Blob(limiter.to_bytes());
        Ok(())
    }
}

/// What has been spent of an export's privacy budget, by all askers together.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Spending(Blob);

impl Default for Spending {
    fn default() -> Self {
        Self(Blob(Ledger::default().to_bytes()))
    }
}

impl Spending {
    /// An exact total costs nothing.
    pub(super) fn charge(&mut self, export: &str, noise: Option<&Noise>) -> Result<(), Denial> {
        if let Some(noise) = noise {
            let mut ledger = Ledger::from_bytes(&self.0.0)?;
            ledger
                .charge(export, noise.epsilon, noise.budget)
                .map_err(refused)?;
            self.0 = Blob(ledger.to_bytes());
        }
        Ok(())
    }

    pub(super) fn spent(&self, export: &str) -> Result<f64> {
        Ok(Ledger::from_bytes(&self.0.0)?.spent(export))
    }
}
