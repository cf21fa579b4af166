//! The verbs about costs and quotas, with their requests and replies.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

/// [Ranks](Rank) the owner's subscriptions.
pub const TOP: &str = "top";
/// Ranks those of all owners. It is a verb of its own, so that NATS can keep it to operators.
pub const TOP_ALL: &str = "top_all";
/// [Lists](ListQuotas) limits and use.
pub const QUOTAS: &str = "quotas";
/// [Changes](SetQuota) some limits of a quota.
pub const SET_QUOTA: &str = "set_quota";
/// Removes the quota of a [`Holder`].
pub const REMOVE_QUOTA: &str = "remove_quota";

/// `top` and `top_all`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rank {
    /// How many to list, from 1 to 1,000. If absent, 20.
    #[serde(default = "Rank::usual_limit")]
    pub limit: usize,
}

impl Rank {
    /// The greatest limit.
    pub const MOST: usize = 1000;

    fn usual_limit() -> usize {
        20
    }
}

/// Whose quota it is: `"default"`, or `{"owner": NAME}`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Holder {
    /// It gives each owner the limits that her own quota lacks.
    Default,
    /// One owner's.
    Owner(String),
}

impl Holder {
    /// The owner, if it is one's own quota.
    pub fn owner(&self) -> Option<&str> {
        match self {
            Self::Default => None,
            Self::Owner(owner) => Some(owner),
        }
    }
}

impl From<&str> for Holder {
    fn from(owner: &str) -> Self {
        Self::Owner(owner.to_owned())
    }
}

/// `set_quota`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetQuota {
    /// Whose.
    pub of: Holder,
    /// As in [`Limits`]. One that is absent stays as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subscriptions: Option<u64>,
    /// Likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fresh: Option<u64>,
    /// Likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<u64>,
    /// Likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<u64>,
}

/// `remove_quota`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoveQuota {
    /// Whose.
    pub of: Holder,
}

/// `quotas`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListQuotas {
    /// The `next` of the page before.
    pub from: Option<String>,
}

/// What a subscription costs. Work or state that several share counts in full for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// Units of work in the last minute of the log's time, each about 25 ns of one core.
    pub work: u64,
    /// Results in that minute.
    pub results: u64,
    /// Entries of state, at present.
    pub state: u64,
}

/// One line of a [`Top`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranked {
    /// Who made the subscription.
    pub owner: String,
    /// Its name.
    pub name: String,
    /// The tier that it runs on.
    pub tier: String,
    /// Whether it is paused. Its work stays until that has aged.
    pub paused: bool,
    /// What it costs.
    #[serde(flatten)]
    pub cost: Cost,
    /// Its part of [`Top::work`], from 0 to 1.
    pub share: f64,
}

/// The costliest subscriptions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Top {
    /// By work, then by state. Those with neither are left out.
    pub subscriptions: Vec<Ranked>,
    /// The work of all that were asked about, listed or not.
    pub work: u64,
}

impl Top {
    /// Adds the reply of another shard, and keeps the first `limit` of both.
    #[doc(hidden)]
    pub fn merge(&mut self, other: Top, limit: usize) {
        self.work += other.work;
        let all = &mut self.subscriptions;
        all.extend(other.subscriptions);
        // Shards answer at different moments, so two may list one that has just moved.
        all.sort_by(|a, b| (&a.owner, &a.name).cmp(&(&b.owner, &b.name)));
        all.dedup_by(|other, kept| {
            let is_same = (&other.owner, &other.name) == (&kept.owner, &kept.name);
            if is_same {
                kept.paused |= other.paused;
                kept.cost.work += other.cost.work;
                kept.cost.results += other.cost.results;
                kept.cost.state += other.cost.state;
            }
            is_same
        });
        all.sort_by_key(|it| Reverse((it.cost.work, it.cost.state)));
        all.truncate(limit);
        for it in all {
            it.share = it.cost.work as f64 / self.work.max(1) as f64;
        }
    }
}

/// An owner's limits; where one is absent there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// How many subscriptions she may have, paused or not.
    pub subscriptions: Option<u64>,
    /// How many of them may ask for fresh results.
    pub fresh: Option<u64>,
    /// Entries of state, in each shard.
    pub state: Option<u64>,
    /// Units of work a minute, in each shard.
    pub work: Option<u64>,
}

/// What an owner has of each thing that [`Limits`] bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Her subscriptions, paused or not.
    pub subscriptions: u64,
    /// Those that ask for fresh results.
    pub fresh: u64,
    /// Of those that run, in the shard where it is greatest.
    pub state: u64,
    /// Likewise.
    pub work: u64,
}

/// An owner's limits and use, or the default's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QuotaInfo {
    /// Absent for the default quota.
    pub owner: Option<String>,
    /// Those that hold: her own, and else the default's.
    pub limits: Limits,
    /// Absent for the default quota.
    pub used: Option<Usage>,
}

/// The reply to `quotas`.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quotas {
    /// The default if it is set, and then by name each owner with a quota or a subscription.
    pub quotas: Vec<QuotaInfo>,
    /// Where the next page begins, if there is one.
    pub next: Option<String>,
}

impl Quotas {
    /// Adds another shard's reply for the same page. State and work are limited in each shard, so
    /// the greater use counts.
    pub fn merge(&mut self, other: Quotas) {
        for theirs in other.quotas {
            let at = self
                .quotas
                .binary_search_by(|it| it.owner.cmp(&theirs.owner));
            let ours = at.ok().and_then(|at| self.quotas[at].used.as_mut());
            if let Some((ours, theirs)) = ours.zip(theirs.used) {
                ours.state = ours.state.max(theirs.state);
                ours.work = ours.work.max(theirs.work);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_tops_of_shards_merge_into_one_ranking() {
        let top = |work: u64, lines: &[(&str, u64)]| {
            let ranked = |&(name, work): &(&str, u64)| Ranked {
                name: name.into(),
                cost: Cost {
                    work,
                    ..Cost::default()
                },
                ..Ranked::default()
            };
            Top {
                subscriptions: lines.iter().map(ranked).collect(),
                work,
            }
        };
        let mut merged = top(60, &[("a", 30), ("moved", 20)]);
        merged.merge(top(40, &[("moved", 20), ("b", 15)]), 2);
        let lines = merged.subscriptions.iter();
        assert!(
            lines
                .map(|it| (&*it.name, it.share))
                .eq([("moved", 0.4), ("a", 0.3)])
        );
    }

    #[test]
    fn of_the_use_in_shards_the_greatest_counts() {
        let page = |state: u64, work: u64| -> Quotas {
            let used = json!({"subscriptions": 3, "fresh": 1, "state": state, "work": work});
            let quotas =
                json!([{"limits": {"work": 9}}, {"owner": "ann", "limits": {}, "used": used}]);
            from_value(json!({ "quotas": quotas })).unwrap()
        };
        let mut merged = page(5, 1);
        merged.merge(page(2, 7));
        assert_eq!(merged, page(5, 7));
    }
}
