//! How a broker copes with its load, and what settles a provisional result.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::id::ResultId;

/// The verb whose request is [`Named`](super::request::Named), and whose reply is [`Progress`].
pub const PROGRESS: &str = "progress";

/// A provisional result's subject is this, the owner, a dot and the name.
pub const PREFIX: &str = "provisional.";

/// The headers of a provisional result, beside [`TIME`](super::header::TIME).
pub mod header {
    /// The epoch and the log position that the provisional lane had reached, as in `1-2041`.
    pub const POSITION: &str = "Harken-Position";
    /// The share of its input that it rests on, from 0 to 1.
    pub const SEEN: &str = "Harken-Seen";
    /// A JSON object: for each estimated column, the least and the most that it is likely to be.
    pub const BOUNDS: &str = "Harken-Bounds";
    /// A JSON list: the columns that it shares with its exact result. If absent, all.
    pub const KEY: &str = "Harken-Key";
}

/// Whether exact results are timely. A later one is worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LoadMode {
    /// They are.
    #[default]
    Normal,
    /// They are late, or were just now, and the backlog does not grow.
    Recovering,
    /// They are late, or about to be, and the backlog grows.
    Overloaded,
}

impl fmt::Display for LoadMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Normal => "normal",
            Self::Recovering => "recovering",
            Self::Overloaded => "overloaded",
        })
    }
}

/// The load on a broker. Rates are averages over about a second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Load {
    /// Whether exact results are timely.
    pub mode: LoadMode,
    /// How long the oldest unread message of the log has waited, in milliseconds.
    pub delay_ms: u64,
    /// Messages a second that reach the log.
    pub arrival_rate: f64,
    /// Messages a second that the engine reads while it is busy; 0 until it has read some.
    pub service_rate: f64,
    /// How long the engine needs for the present backlog alone, in milliseconds.
    pub owed_ms: u64,
    /// When the backlog will be gone at these rates, in milliseconds; absent if it does not shrink.
    pub catch_up_ms: Option<u64>,
    /// The share of its input that the provisional lane sheds or skips, from 0 to 1.
    pub shed: f64,
    /// How many subscriptions have a bound on freshness.
    pub fresh: u64,
    /// How many subscriptions the provisional lane runs at present.
    pub provisional: u64,
}

impl Load {
    /// Takes in another shard's. Work and subscriptions add up; of the rest, the worse counts, and
    /// the rate of service is that of the shard which is further behind.
    #[doc(hidden)]
    pub fn merge(&mut self, other: &Self) {
        let behind = |load: &Self| (load.mode, load.delay_ms, load.owed_ms);
        if behind(other) > behind(self) {
            self.service_rate = other.service_rate;
        }
        self.mode = self.mode.max(other.mode);
        self.delay_ms = self.delay_ms.max(other.delay_ms);
        self.arrival_rate = self.arrival_rate.max(other.arrival_rate);
        self.owed_ms = self.owed_ms.saturating_add(other.owed_ms);
        let both = self.catch_up_ms.zip(other.catch_up_ms);
        self.catch_up_ms = both.map(|(own, other)| own.max(other));
        self.shed = self.shed.max(other.shed);
        self.fresh += other.fresh;
        self.provisional += other.provisional;
    }
}

/// How far the exact results of one subscription have come. Whatever follows from the log up to
/// `position`, and is dated before `unsettled`, has been sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The first part of each new result's id.
    pub epoch: u64,
    /// The last entry of the log that the engine has applied.
    pub position: u64,
    /// The earliest time of a result that may yet wait for a clock or in a batch, in RFC 3339.
    pub unsettled: Option<String>,
    /// The topic's newest stored result.
    pub last: Option<ResultId>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worse_shard_counts_and_work_adds_up() {
        let calm = Load {
            service_rate: 900.0,
            owed_ms: 2,
            catch_up_ms: Some(3),
            fresh: 1,
            ..Load::default()
        };
        let behind = Load {
            mode: LoadMode::Overloaded,
            delay_ms: 4000,
            service_rate: 100.0,
            owed_ms: 20_000,
            shed: 0.5,
            fresh: 2,
            provisional: 2,
            ..Load::default()
        };
        let mut merged = calm.clone();
        merged.merge(&behind);
        let expected = Load {
            owed_ms: 20_002,
            fresh: 3,
            ..behind
        };
        assert_eq!(merged, expected);

        let mut idle = Load {
            catch_up_ms: Some(0),
            ..Load::default()
        };
        idle.merge(&calm);
        assert_eq!(idle, calm);
    }
}
