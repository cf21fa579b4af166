//! Starts afresh what was built from events that its owner may no longer see.
//!
//! Running sums and models cannot give an event back, so all the state of such a subscription goes.
//! It stays in its clock domain, so other shards need not know.

use std::collections::BTreeSet;

use harken_lang::policy::{Policy, Rule};
use harken_lang::{Name, Pattern, TableName, Time};

use super::gate::Gate;
use super::{RowChange, RuleTables};
use crate::checkpoint::codec;
use crate::engine::{Engine, Notice};

/// Where an owner may have lost sight of something.
#[derive(Clone, Default)]
pub(super) struct Loss {
    is_everywhere: bool,
    sources: BTreeSet<Pattern>,
}

codec!(Loss {
    is_everywhere,
    sources
});

impl Engine {
    /// Until now everyone saw everything.
    pub(super) fn note_first_policy(&mut self, policy: &Policy) {
        let slots = self.stateful_slots();
        let owners = slots.iter().map(|slot| self.catalog.info(*slot).owner());
        let owners = owners.chain(self.rights.lineage.model_owners());
        for owner in BTreeSet::from_iter(owners.filter(|it| !policy.is_admin(it)).cloned()) {
            self.rights.losses.entry(owner).or_default().is_everywhere = true;
        }
        let narrowings = &mut self.rights.narrowings;
        narrowings.count += 1;
        narrowings.of_all = narrowings.count;
    }

    pub(super) fn note_losses(&mut self, before: &Gate, after: &Gate) {
        for owner in before
            .policy
            .owners()
            .filter(|it| !after.policy.is_admin(it))
        {
            if before.policy.is_admin(owner) {
                self.lose(owner).is_everywhere = true;
            }
            // Most rules stay as they are, and an owner may have thousands.
            let kept = BTreeSet::from_iter(after.rules_of(owner).map(Rule::identity));
            for rule in before.rules_of(owner) {
                if !kept.contains(rule.identity()) || !has_same_keeper(rule, before, after) {
                    self.lose_rule(owner, rule, after);
                }
            }
        }
    }

    /// Ends the grants that run out by the wall time `now`.
    #[inline]
    pub(in crate::engine) fn expire_grants(&mut self, now: Time) {
        if self.clocks.is_some() && self.rights.next_expiry().is_some_and(|it| it <= now) {
            self.end_grants(now);
        }
    }

    fn end_grants(&mut self, now: Time) {
        let mut gate = self.rights.gate.take().expect("it has grants");
        for rule in gate.run_on(now) {
            let rule = &gate.policy.rules()[rule as usize];
            for owner in rule.owners().iter().filter(|it| !gate.policy.is_admin(it)) {
                self.lose_rule(owner, rule, &gate);
            }
        }
        self.rights.gate = Some(gate);
        self.rights.revision += 1;
        self.forget_lost();
    }

    fn lose_rule(&mut self, owner: &Name, rule: &Rule, left: &Gate) {
        for source in rule.sources() {
            if !left.rules_of(owner).any(|it| it.includes(rule, source)) {
                self.lose(owner).sources.insert(source.clone());
            }
        }
    }

    fn lose(&mut self, owner: &Name) -> &mut Loss {
        self.rights.narrowings.note(owner);
        self.rights.losses.entry(owner.clone()).or_default()
    }

    /// Whether a rule rests on this table or view.
    pub(in crate::engine) fn is_ruling(&self, table: &TableName) -> bool {
        (self.rights.gate.as_ref()).is_some_and(|it| it.witnesses.rest_on(table))
    }

    /// To be told after a table has changed.
    pub(in crate::engine) fn table_changed(&mut self, table: &TableName, change: RowChange<'_>) {
        let Some(gate) = &self.rights.gate else {
            return;
        };
        for rule in gate.witnesses.shaken_by(table, change) {
            let owners = gate.policy.rules()[rule as usize].owners().iter();
            let owners = owners.filter(|it| !gate.policy.is_admin(it));
            owners.for_each(|it| self.rights.narrowings.note(it));
        }
        self.view_changed(table, change);
        self.forget_lost();
    }

    /// Like [`Engine::table_changed`], but in the middle of other work, which state must outlast.
    pub(in crate::engine) fn view_changed(&mut self, view: &TableName, change: RowChange<'_>) {
        let Some(mut gate) = self.rights.gate.take() else {
            return;
        };
        for rule in gate.witnesses.shaken_by(view, change) {
            let tables = RuleTables {
                tables: &self.tables,
                views: &self.mining.views,
            };
            for owner in gate.witnesses.withdraw(rule, change, tables) {
                let sources = gate.policy.rules()[rule as usize].sources();
                self.lose(&owner).sources.extend(sources.iter().cloned());
            }
        }
        self.rights.gate = Some(gate);
    }

    /// Acts on the losses that have been noted, and says how many subscriptions start afresh.
    pub(in crate::engine) fn forget_lost(&mut self) -> usize {
        let losses = std::mem::take(&mut self.rights.losses);
        if losses.is_empty() || !self.rights.has_policy() {
            return 0;
        }
        let mut slots = self.stateful_slots();
        slots.retain(|slot| losses.contains_key(self.catalog.info(*slot).owner()));
        self.renew_learning(&slots);

        let gate = self.rights.gate.as_ref().expect("there is a policy");
        let lost_among = |owner: &Name, input: &BTreeSet<Pattern>| {
            let loss = losses.get(owner)?;
            let is_lost = |it: &&Pattern| {
                (loss.is_everywhere || loss.sources.iter().any(|lost| lost.shares_events(it)))
                    && !gate.sees_all(owner, it)
            };
            input.iter().find(is_lost).cloned()
        };
        let tainted = Vec::from_iter(slots.into_iter().filter_map(|slot| {
            let info = self.catalog.info(slot);
            Some((
                slot,
                lost_among(info.owner(), &self.behind(&info.compile()))?,
            ))
        }));
        let models = (self.rights.lineage).forget(|owner, it| lost_among(owner, it).is_some());

        tainted.iter().for_each(|(slot, _)| self.lull(*slot, None));
        models.iter().for_each(|it| self.mining.forget_model(it));
        for (slot, source) in &tainted {
            self.wake(*slot);
            let reason =
                format!("its state may hold what its owner can no longer see of `{source}`");
            self.tell_of_reset(*slot, reason);
        }
        self.mining.has_rewired = true;
        tainted.len()
    }

    pub(in crate::engine) fn tell_of_reset(&mut self, slot: usize, reason: String) {
        let topic = self.catalog.info(slot).topic();
        self.notices.push(Notice::Reset { topic, reason });
    }

    /// Of those that run here and have state, or waiting events; in the order of delivery.
    pub(super) fn stateful_slots(&self) -> Vec<usize> {
        let members = self.domains.ids().flat_map(|id| self.tiers.members(id));
        let stateful = members.filter(|(_, operator)| self.tiers.operator_keeps_state(*operator));
        let subscriptions = BTreeSet::from_iter(stateful.map(|it| it.0));
        subscriptions.into_iter().map(|it| it.slot()).collect()
    }
}

/// A table's name means another table once the first admin is another.
fn has_same_keeper(rule: &Rule, before: &Gate, after: &Gate) -> bool {
    rule.tables().is_empty() || before.policy.admins().first() == after.policy.admins().first()
}
