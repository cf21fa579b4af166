//! Keeps peers from writing to the audit stream at will. It holds only an owner's newest entries, so
//! a flood of refusals or repeats would push out the record of what has left.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use harken_privacy::watchlist::{Rate, RateLimiter};
use harken_sdk::Client;
use serde_json::{Value, json};

use super::home::audit;
use crate::sync::lock;

const REFUSALS_A_DAY: u64 = 100;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// For each peer, the last thing that was audited as leaving for it. Sending that again tells the
/// peer nothing new.
#[derive(Default)]
pub(super) struct Departures(Mutex<BTreeMap<String, String>>);

impl Departures {
    /// Returns once the entry is stored, by this call or by the one before.
    pub(super) async fn audit(
        &self,
        owner: &Client,
        action: &str,
        peer: &str,
        id: impl ToString,
        mut entry: Value,
    ) -> Result<()> {
        let id = id.to_string();
        if lock(&self.0).get(peer) != Some(&id) {
            entry["to"] = json!(peer);
            audit(owner, action, entry).await?;
            lock(&self.0).insert(peer.to_owned(), id);
        }
        Ok(())
    }
}

/// Audits so many refusals a day of each sender, and counts the rest for her next entry.
pub(super) struct Refusals {
    begun: Instant,
    senders: Mutex<BTreeMap<Option<String>, (RateLimiter, u64)>>,
}

impl Refusals {
    pub(super) fn new() -> Self {
        Self {
            begun: Instant::now(),
            senders: Mutex::default(),
        }
    }

    /// `sender` is `None` for messages that anybody could have sent. A refusal lets nothing out,
    /// so it does not depend on its entry.
    pub(super) async fn audit(&self, owner: &Client, sender: Option<&str>, mut entry: Value) {
        let Some(omitted) = self.admit(sender) else {
            return;
        };
        if omitted > 0 {
            entry["omitted"] = json!(omitted);
        }
        if let Err(error) = audit(owner, "refusal", entry).await {
            tracing::warn!("{error:#}");
            let mut senders = lock(&self.senders);
            senders.entry(sender.map(str::to_owned)).or_default().1 += omitted + 1;
        }
    }

    fn admit(&self, sender: Option<&str>) -> Option<u64> {
        let rate = Rate::new(REFUSALS_A_DAY, DAY).expect("neither is zero");
        let mut senders = lock(&self.senders);
        let (limiter, omitted) = senders.entry(sender.map(str::to_owned)).or_default();
        if limiter.take("", 1, rate, self.begun.elapsed()).is_err() {
            *omitted += 1;
            return None;
        }
        Some(std::mem::take(omitted))
    }
}
