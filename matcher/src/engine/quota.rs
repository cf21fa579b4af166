//! Limits on what one owner may have, and what is done about one who goes past them.
//!
//! Counts are checked when a change is applied, by the catalog alone. State and work are *audited*
//! between events, at moments that follow from the log.
//!
//! Cost: while a limit on state or work is set, an audit goes through all subscriptions. It comes the
//! more seldom, the more there are.

use std::collections::BTreeMap;

use harken_lang::{Code, Diagnostic, Duration, Name, Subscription, Time, Topic};

use super::{Cost, Engine};
use crate::catalog::Pause;
use crate::checkpoint::codec;
use crate::target::Target;

/// An audit comes after this many events, or as many as there are subscriptions.
const FEWEST_EVENTS: u64 = 256;
/// Or else after a second, and one more for each time this many subscriptions.
const AUDITED_A_SECOND: usize = 100_000;

/// An owner's limits. One that is absent is the default quota's, and else there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    /// How many subscriptions she may have, paused or not.
    pub subscriptions: Option<u64>,
    /// How many of them may be [fresh](Engine::fresh_tags).
    pub fresh: Option<u64>,
    /// The sum of [`Cost::state`] over those that run.
    pub state: Option<u64>,
    /// The sum of [`Cost::work`] over those that run.
    pub work: Option<u64>,
}

codec!(Quota {
    subscriptions,
    fresh,
    state,
    work
});

impl Quota {
    /// With the limits of `other` where it has none.
    pub fn or(self, other: Quota) -> Quota {
        Quota {
            subscriptions: self.subscriptions.or(other.subscriptions),
            fresh: self.fresh.or(other.fresh),
            state: self.state.or(other.state),
            work: self.work.or(other.work),
        }
    }
}

/// What an owner has of each thing that a [`Quota`] limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Usage {
    pub subscriptions: u64,
    pub fresh: u64,
    pub state: u64,
    pub work: u64,
}

#[derive(Clone, Default)]
pub(super) struct Quotas {
    /// The default is nobody's.
    by_owner: BTreeMap<Option<Name>, Quota>,
    fresh_bits: u64,
    /// Whether any limits state or work.
    needs_audits: bool,
    /// The time of the last audit, and how many events had arrived.
    audited: (Time, u64),
}

codec!(Quotas {
    by_owner,
    fresh_bits,
    needs_audits,
    audited
});

impl Engine {
    /// A subscription counts as fresh if its tag has any of these bits.
    pub fn fresh_tags(mut self, bits: u64) -> Engine {
        self.quotas.fresh_bits = bits;
        self
    }

    /// The quotas as they were set. That of no owner is the default.
    pub fn quotas(&self) -> &BTreeMap<Option<Name>, Quota> {
        &self.quotas.by_owner
    }

    /// The limits that hold for an owner: her own, and else the default's.
    pub fn limits(&self, owner: &Name) -> Quota {
        if self.quotas.by_owner.is_empty() {
            return Quota::default();
        }
        let set_for = |whom| self.quotas.by_owner.get(&whom).copied().unwrap_or_default();
        set_for(Some(owner.clone())).or(set_for(None))
    }

    /// Replaces an owner's quota, or the default; one with no limits removes it. Subscriptions past
    /// a count stay. Those past a limit on state or work are paused at once.
    pub fn set_quota(&mut self, owner: Option<Name>, quota: Quota) {
        let all = &mut self.quotas.by_owner;
        match quota == Quota::default() {
            true => all.remove(&owner),
            false => all.insert(owner, quota),
        };
        self.quotas.needs_audits = all.values().any(|it| it.state.or(it.work).is_some());
        if self.quotas.needs_audits {
            self.audit();
        }
    }

    /// That of each owner who has subscriptions.
    pub fn usage(&mut self) -> BTreeMap<Name, Usage> {
        let (mut by_owner, fresh_bits) = (BTreeMap::<_, Usage>::new(), self.quotas.fresh_bits);
        for (info, cost) in self.costs() {
            let usage = by_owner.entry(info.owner()).or_default();
            usage.subscriptions += 1;
            usage.fresh += u64::from(info.tag() & fresh_bits != 0);
            if !info.is_paused() {
                usage.state += cost.state;
                usage.work += cost.work;
            }
        }
        let owned = by_owner.into_iter();
        owned.map(|(owner, usage)| (owner.clone(), usage)).collect()
    }

    /// Refuses a subscription that would take its owner past a count. `held` is the slot of the one
    /// that it replaces. `freshened` counts the change's edits that make one fresh, which the catalog
    /// does not show until the change ends.
    pub(super) fn check_counts(
        &self,
        subscription: &Subscription,
        held: Option<usize>,
        tag: u64,
        freshened: &mut BTreeMap<Name, u64>,
    ) -> Result<(), Diagnostic> {
        let Topic { owner, name } = subscription.topic();
        let (limits, bits) = (self.limits(owner), self.quotas.fresh_bits);
        let refuse = |most: u64, kind: &str, flag: &str| {
            let plural = if most == 1 { "" } else { "s" };
            Err(subscription.refusal(
                Code::Quota,
                subscription.name_place(),
                format!("`{name}` would take `{owner}` past the quota of {most} {kind}{plural}"),
                format!("remove some, or have it raised: `harken quota set {owner} --{flag} N`"),
            ))
        };
        if let Some(most) = limits.subscriptions.filter(|_| held.is_none())
            && self.catalog.count_owned(owner, |_| true) >= most
        {
            return refuse(most, "subscription", "subscriptions");
        }
        let was_fresh = held.is_some_and(|slot| self.catalog.tag(slot) & bits != 0);
        if let Some(most) = limits.fresh.filter(|_| tag & bits != 0 && !was_fresh) {
            let edited = freshened.entry(owner.clone()).or_default();
            if self.catalog.count_owned(owner, |tag| tag & bits != 0) + *edited >= most {
                return refuse(most, "fresh subscription", "fresh");
            }
            *edited += u64::from(held.is_some());
        }
        Ok(())
    }

    /// When the events since the last audit are to be looked into, if there are any.
    #[inline]
    pub(super) fn next_audit(&self) -> Option<Time> {
        let (time, arrived) = self.quotas.audited;
        (self.quotas.needs_audits && self.arrived > arrived).then(|| {
            let seconds = 1 + self.catalog.len() / AUDITED_A_SECOND;
            time + Duration::from_nanos(seconds as i64 * 1_000_000_000)
        })
    }

    #[inline]
    pub(super) fn audit_if_due(&mut self) {
        if self.next_audit().is_some_and(|due| {
            let events = self.arrived - self.quotas.audited.1;
            due <= self.now() || events >= FEWEST_EVENTS.max(self.catalog.len() as u64)
        }) {
            self.audit();
        }
    }

    fn audit(&mut self) {
        self.quotas.audited = (self.now(), self.arrived);
        for (owner, usage) in self.usage() {
            let limits = self.limits(&owner);
            let paused_for_state = self.enforce(&owner, usage.state, limits.state, &STATE);
            self.enforce(&owner, usage.work - paused_for_state, limits.work, &WORK);
        }
    }

    /// Pauses an owner's costliest until the rest are within the limit. Gives the work of those.
    fn enforce(&mut self, owner: &Name, mut used: u64, limit: Option<u64>, of: &Measure) -> u64 {
        let Some(limit) = limit.filter(|limit| used > *limit) else {
            return 0;
        };
        let hers = self.catalog.slots().map(|slot| self.catalog.info(slot));
        let running = hers.filter(|it| it.owner() == owner && !it.is_paused());
        let mut running: Vec<(Target, Cost)> = running
            .map(|it| (it.entry.target, self.cost_of(it.entry.target.slot())))
            .collect();
        // Of equals, the newest goes first.
        running.sort_unstable_by_key(|(target, cost)| ((of.read)(cost), *target));
        let mut work = 0;
        while used > limit
            && let Some((target, cost)) = running.pop()
        {
            let (own, Measure { unit, advice, .. }) = ((of.read)(&cost), of);
            let reason = format!(
                "`{owner}` has a quota of {limit} {unit} and used {used}, of which it took the most, {own}; {advice} or have the quota raised, and resume it"
            );
            self.pause_for(target.slot(), Pause::OverQuota, reason);
            used -= own;
            work += cost.work;
        }
        work
    }
}

/// One of the two things that an audit holds to a limit.
struct Measure {
    read: fn(&Cost) -> u64,
    unit: &'static str,
    advice: &'static str,
}

const STATE: Measure = Measure {
    read: |cost| cost.state,
    unit: "entries of state",
    advice: "shorten its time",
};

const WORK: Measure = Measure {
    read: |cost| cost.work,
    unit: "units of work a minute",
    advice: "narrow its condition",
};
