//! Holds every subscription to what its owner may see.
//!
//! The index knows nothing of a policy, so a change of policy leaves it as it is. An event is
//! matched once, whole. The *gate* then drops the targets whose owners may not see it, and gives the
//! others the event without its hidden fields, having made sure that it still matches so.
//!
//! Invariant: state that is fed through a mask or a condition is shared only within one owner.
//!
//! | module | job |
//! |---|---|
//! | `gate` | the policy in force, laid out by owner |
//! | `screen` | what each target is given of one event |
//! | `masks` | the distinct masks, by number |
//! | `witness` | which events a table has let into whose state |
//! | `lineage` | which sources may have gone into a subscription's state, or a model |
//! | `loss` | starts afresh what was built from events that are now forbidden |
//! | `save` | all that in a checkpoint |

mod gate;
mod lineage;
mod loss;
mod masks;
mod save;
mod screen;
mod witness;

use std::collections::BTreeMap;
use std::sync::Arc;

use gate::Gate;
use harken_lang::eval::World;
use harken_lang::policy::{Clearance, Policy};
use harken_lang::{Code, Diagnostic, Name, Subscription, Table, TableName, Tables, Time, Topic};
use lineage::Lineage;
use loss::Loss;
pub(super) use save::SavedRights;
pub(super) use screen::Shown;
pub(super) use witness::RowChange;

use super::Engine;
use crate::reader::Record;

const MOST_WARNINGS: usize = 20;

#[derive(Default)]
pub(super) struct Rights {
    gate: Option<Box<Gate>>,
    /// What owners have lost sight of, while their state has yet to go.
    losses: BTreeMap<Name, Loss>,
    pub lineage: Lineage,
    revision: u64,
    narrowings: Narrowings,
}

/// Numbers the occasions on which rights shrank.
#[derive(Default)]
struct Narrowings {
    count: u64,
    /// The last that concerned everyone but admins.
    of_all: u64,
    by_owner: BTreeMap<Name, u64>,
}

impl Narrowings {
    fn note(&mut self, owner: &Name) {
        self.count += 1;
        self.by_owner.insert(owner.clone(), self.count);
    }
}

/// What applying a policy did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PolicyApplied {
    /// Whether the very same text was in force already.
    pub is_unchanged: bool,
    /// How many subscriptions of this engine's shard have started afresh.
    pub reset: usize,
    /// The policy's own, and one for each table that a rule lacks.
    pub warnings: Vec<Diagnostic>,
}

/// What rules read: a table, or else the view of that name.
#[derive(Clone, Copy)]
struct RuleTables<'a> {
    tables: &'a Tables,
    views: &'a Tables,
}

impl World<Record> for RuleTables<'_> {
    fn table(&self, name: &TableName) -> Option<&Table> {
        self.tables.find(name).or_else(|| self.views.find(name))
    }
}

impl Rights {
    #[inline]
    pub(super) fn has_policy(&self) -> bool {
        self.gate.is_some()
    }

    #[inline]
    pub(super) fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    pub(super) fn is_limited(&self, owner: &Name) -> bool {
        (self.gate.as_ref()).is_some_and(|it| !it.policy.is_admin(owner))
    }

    /// Whether a rule of hers rests on a table. Only shard 0 has views, and only there can such a
    /// rule's witnesses reach all of her state.
    pub(super) fn pins(&self, owner: &Name) -> bool {
        self.gate
            .as_ref()
            .is_some_and(|it| it.viewer_of(owner).has_table_rules)
    }

    pub(super) fn next_expiry(&self) -> Option<Time> {
        self.gate.as_ref()?.next_expiry
    }

    pub(super) fn entries(&self) -> usize {
        self.gate.as_ref().map_or(0, |it| it.witnesses.entries())
    }
}

impl Engine {
    /// Has `policy` hold from the next event on, in place of any other. Subscriptions whose state
    /// was built from what their owner may no longer see start afresh, with a [`Notice`](super::Notice).
    ///
    /// A grant with `for` runs from the wall time `now`, unless the policy in force has it too. Only
    /// in a live engine does one run out.
    pub fn apply_policy(&mut self, policy: Arc<Policy>, now: Time) -> PolicyApplied {
        let now = self.clocks.as_ref().map_or(now, |it| it.now.max(now));
        let mut applied = PolicyApplied::default();
        self.expire_grants(now);
        applied.is_unchanged = self.policy().is_some_and(|it| it.text() == policy.text());
        let tables = self.rule_tables();
        let missing = (policy.rules().iter())
            .flat_map(|rule| rule.missing_tables(|name| tables.table(name).is_some()));
        applied.warnings = policy.warnings().to_vec();
        applied.warnings.extend(missing.take(MOST_WARNINGS));
        if applied.is_unchanged {
            return applied;
        }

        let before = self.rights.gate.take();
        let expiries = gate::expiries(&policy, before.as_deref(), now);
        let mut gate = Gate::new(policy, expiries, now, &mut self.index);
        match before {
            Some(before) => {
                self.note_losses(&before, &gate);
                gate.succeed(*before, &mut self.index);
            }
            None => self.note_first_policy(&gate.policy),
        }
        self.install_gate(gate);
        applied.reset = self.pin_owners();
        applied.reset += self.forget_lost();
        applied
    }

    /// Opens everything to everyone again, and says whether there was a policy.
    pub fn remove_policy(&mut self) -> bool {
        let Some(gate) = self.rights.gate.take() else {
            return false;
        };
        gate.release(&mut self.index);
        (self.index.attached, self.catalog.is_secretive) = (None, false);
        self.rights.revision += 1;
        true
    }

    /// The policy in force.
    pub fn policy(&self) -> Option<&Arc<Policy>> {
        self.rights.gate.as_ref().map(|it| &it.policy)
    }

    /// For each rule of the policy in force: when it runs out, or did.
    pub fn expiries(&self) -> &[Option<Time>] {
        self.rights.gate.as_ref().map_or(&[], |it| &it.expiries)
    }

    /// What `owner` may see at present.
    pub fn clearance(&self, owner: &Name) -> Clearance {
        let Some(gate) = &self.rights.gate else {
            return Clearance::unlimited();
        };
        let (policy, all, mut hers) = (&gate.policy, self.rule_tables(), Tables::new());
        let rules = policy.rules_of(owner).iter();
        for name in rules.flat_map(|at| policy.rules()[*at].tables()) {
            if let Some(table) = all.table(name).filter(|_| hers.find(name).is_none()) {
                hers.put(&name.owner, &name.name, table.clone());
            }
        }
        policy.clearance_at(owner, hers, &gate.expiries, gate.now)
    }

    /// Changes with the policy, and when a grant runs out; but not with a table. It is not stored.
    pub fn rights_revision(&self) -> u64 {
        self.rights.revision
    }

    /// Changes when `owner` may have lost sight of something. A view's rows count only if one of
    /// them withdraws an event from her state. It is not stored.
    pub fn narrowings(&self, owner: &Name) -> u64 {
        let Narrowings {
            of_all, by_owner, ..
        } = &self.rights.narrowings;
        let own = by_owner.get(owner).copied().unwrap_or(0);
        match self.rights.is_limited(owner) {
            true => own.max(*of_all),
            false => own,
        }
    }

    /// Says the same whether or not the topic exists, since that is a secret too.
    pub(super) fn check_topics_allowed(
        &self,
        subscription: &Subscription,
    ) -> Result<(), Diagnostic> {
        let (Some(gate), owner) = (&self.rights.gate, &subscription.topic().owner) else {
            return Ok(());
        };
        let mut topics = subscription.topics_at();
        let Some((topic, place)) = topics.find(|it| !gate.may_see(owner, &it.0.pattern())) else {
            return Ok(());
        };
        let message = format!("no rule lets `{owner}` read `{topic}`");
        let help = format!(
            "an admin can add `allow {owner} on topic {}.{};` to the policy",
            topic.owner, topic.name
        );
        Err(subscription.refusal(Code::Forbidden, place, message, help))
    }

    /// Tells the gate whose a slot is. Gives her number if the subscription must not share its
    /// state with other owners.
    pub(super) fn seat(&mut self, slot: usize, subscription: &Subscription) -> Option<u32> {
        let (gate, owner) = (self.rights.gate.as_mut()?, &subscription.topic().owner);
        gate.watch_attached(&mut self.index, &self.tiers);
        gate.seat(slot, owner);
        let topics = Vec::from_iter(subscription.topics().map(Topic::pattern));
        let mut input = subscription.sources().iter().chain(&topics);
        let is_open = input.all(|it| gate.sees_all(owner, it));
        (!is_open).then(|| self.catalog.owner_number(slot))
    }

    fn install_gate(&mut self, mut gate: Gate) {
        for slot in self.catalog.slots() {
            gate.seat(slot, self.catalog.info(slot).owner());
        }
        self.index.watch();
        gate.watch_attached(&mut self.index, &self.tiers);
        self.catalog.is_secretive = true;
        self.rights.gate = Some(Box::new(gate));
        self.rights.revision += 1;
    }

    fn rule_tables(&self) -> RuleTables<'_> {
        RuleTables {
            tables: &self.tables,
            views: &self.mining.views,
        }
    }
}
