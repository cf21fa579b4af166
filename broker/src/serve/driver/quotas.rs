//! Changes to quotas, and the views of costs and use that the API gives.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use harken_lang::{Name, Topic};
use harken_matcher::{Pause, Quota};
use harken_sdk::wire::cost::{ListQuotas, Quotas, Rank, SetQuota};
use harken_sdk::{Cost, Holder, QuotaInfo, Ranked, Refusal, Top, Usage};

use super::Handle;
use super::catalog::{Catalog, bad_request, conflict, not_found, parse};

const MOST_QUOTAS: usize = 100_000;
const PAGE: usize = 1000;

/// The costs of all that one engine runs, for the metrics.
#[derive(Default)]
pub(in crate::serve) struct Spending {
    pub(in crate::serve) work: u64,
    pub(in crate::serve) costliest: u64,
    pub(in crate::serve) over_quota: u64,
}

impl Handle {
    /// The costliest of one owner's subscriptions, or of all.
    pub(in crate::serve) async fn top(
        &self,
        owner: Option<Name>,
        Rank { limit }: Rank,
    ) -> Result<Top, Refusal> {
        if !(1..=Rank::MOST).contains(&limit) {
            return Err(bad_request(format!(
                "the limit must be from 1 to {}, and is {limit}",
                Rank::MOST
            )));
        }
        self.interject(move |driver| driver.catalog.top(owner.as_ref(), limit))
            .await
    }

    pub(in crate::serve) async fn quotas(&self, request: ListQuotas) -> Result<Quotas, Refusal> {
        let from = request.from.as_deref().map(parse).transpose()?;
        self.interject(move |driver| driver.catalog.quotas(from))
            .await
    }

    pub(in crate::serve) async fn spending(&self) -> Result<Spending, Refusal> {
        self.interject(|driver| {
            let mut all = Spending::default();
            for (info, cost) in driver.catalog.engine.costs() {
                all.work += cost.work;
                all.costliest = all.costliest.max(cost.work);
                all.over_quota += u64::from(info.pause() == Some(Pause::OverQuota));
            }
            all
        })
        .await
    }
}

impl Catalog {
    pub(super) fn set_quota(&mut self, request: &SetQuota) -> Result<(), Refusal> {
        let (owner, mut given) = (owner_of(&request.of)?, Quota::default());
        (given.subscriptions, given.fresh) = (request.subscriptions, request.fresh);
        (given.state, given.work) = (request.state, request.work);
        if given == Quota::default() {
            return Err(bad_request(
                "a quota needs a limit: on subscriptions, fresh, state or work",
            ));
        }
        let before = self.engine.quotas().get(&owner).copied();
        if before.is_none() && self.engine.quotas().len() >= MOST_QUOTAS {
            return Err(conflict(format!(
                "there are {MOST_QUOTAS} quotas already; remove some, and use the default"
            )));
        }
        self.engine
            .set_quota(owner, given.or(before.unwrap_or_default()));
        Ok(())
    }

    pub(super) fn remove_quota(&mut self, of: &Holder) -> Result<(), Refusal> {
        let owner = owner_of(of)?;
        if !self.engine.quotas().contains_key(&owner) {
            return Err(not_found(
                owner.map_or("default quota".into(), |it| format!("quota of `{it}`")),
            ));
        }
        self.engine.set_quota(owner, Quota::default());
        Ok(())
    }

    pub(super) fn cost(&mut self, topic: &Topic) -> Option<Cost> {
        self.engine.cost(topic).map(to_wire)
    }

    fn top(&mut self, owner: Option<&Name>, limit: usize) -> Top {
        let (mut found, mut first) = (Top::default(), BinaryHeap::new());
        for (info, cost) in self.engine.costs() {
            if owner.is_none_or(|it| it == info.owner()) && cost.work + cost.state > 0 {
                found.work += cost.work;
                first.push((
                    Reverse((cost.work, cost.state)),
                    info.owner(),
                    info.name(),
                    cost.results,
                    info.tier(),
                    info.is_paused(),
                ));
                if first.len() > limit {
                    first.pop();
                }
            }
        }
        for (Reverse((work, state)), owner, name, results, tier, paused) in first {
            let mut line = Ranked::default();
            (line.owner, line.name) = (owner.to_string(), name.to_owned());
            (line.tier, line.paused) = (tier.to_string(), paused);
            (line.cost.work, line.cost.results, line.cost.state) = (work, results, state);
            found.subscriptions.push(line);
        }
        let mut top = Top::default();
        top.merge(found, limit);
        top
    }

    fn quotas(&mut self, from: Option<Name>) -> Quotas {
        let usage = self.engine.usage();
        let (engine, users) = (&self.engine, usage.keys().cloned().map(Some));
        let holders: BTreeSet<_> = engine.quotas().keys().cloned().chain(users).collect();
        let describe = |owner: &Option<Name>| {
            let mut info = QuotaInfo::default();
            let limits = owner
                .as_ref()
                .map_or_else(|| engine.quotas()[&None], |it| engine.limits(it));
            (info.limits.subscriptions, info.limits.fresh) = (limits.subscriptions, limits.fresh);
            (info.limits.state, info.limits.work) = (limits.state, limits.work);
            if let Some(owner) = owner {
                let (hers, mut used) = (
                    usage.get(owner).copied().unwrap_or_default(),
                    Usage::default(),
                );
                (used.subscriptions, used.fresh) = (hers.subscriptions, hers.fresh);
                (used.state, used.work) = (hers.state, hers.work);
                (info.owner, info.used) = (Some(owner.to_string()), Some(used));
            }
            info
        };
        let mut rest = holders.range(from..);
        Quotas {
            quotas: rest.by_ref().take(PAGE).map(describe).collect(),
            next: rest.flatten().next().map(Name::to_string),
        }
    }
}

fn owner_of(holder: &Holder) -> Result<Option<Name>, Refusal> {
    holder.owner().map(parse).transpose()
}

fn to_wire(cost: harken_matcher::Cost) -> Cost {
    let mut wire = Cost::default();
    (wire.work, wire.results, wire.state) = (cost.work, cost.results, cost.state);
    wire
}
