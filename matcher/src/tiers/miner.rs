//! What the mining tier needs of operators: alarms, instances, and a way to stop a runaway.

use harken_lang::{Subscription, Time};

use super::debut::{CohortId, Trigger};
use super::timers::Deadline;
use super::{Drafts, Kind, Start, Tiers};
use crate::index::Index;
use crate::target::{Taker, Target};

/// The instance that hands on every event as it is.
pub(crate) const TAP: u32 = u32::MAX;

/// Whose a draft is.
#[derive(Clone, Copy)]
pub(crate) struct Maker {
    pub(super) subscription: Target,
    pub(super) instance: u32,
    pub muted: Option<CohortId>,
}

impl Tiers {
    pub(crate) fn subscription_of(&self, operator: u32) -> Target {
        self.operators[operator as usize].head.subscription
    }

    /// 0, unless a trigger made it.
    pub(crate) fn instance_of(&self, operator: u32) -> u32 {
        self.operators[operator as usize].head.instance
    }

    pub(crate) fn own_target(&self, operator: u32) -> Target {
        self.operators[operator as usize].head.own
    }

    /// All by which the index brings it events.
    pub(crate) fn targets_of(&self, operator: u32) -> Vec<Target> {
        let shared = self
            .wiring(operator as usize)
            .into_iter()
            .map(|(taker, item)| match taker {
                Taker::Store => self.past.stores.item(item as usize).target(),
                Taker::Summary => self.past.summaries.item(item as usize).target(),
                Taker::Channel => self.channels.all.item(item as usize).target(),
                _ => self.windows.item(item as usize).target(),
            });
        let partner = match &self.operators[operator as usize].kind {
            Kind::Join(side) => Some(self.own_target(side.partner)),
            _ => None,
        };
        shared
            .chain(partner)
            .chain([self.own_target(operator)])
            .collect()
    }

    /// `muted` is that of the draft which set it off, if one did.
    pub(crate) fn maker(&self, operator: u32, muted: Option<Option<CohortId>>, now: Time) -> Maker {
        let head = &self.operators[operator as usize].head;
        let by_time = || {
            head.debut
                .as_ref()
                .filter(|it| it.mutes(Trigger::Closing, now))
                .map(|it| it.cohort)
        };
        Maker {
            subscription: head.subscription,
            instance: head.instance,
            muted: muted.unwrap_or_else(by_time),
        }
    }

    /// Sets or clears the one deadline that an operator has for its miner.
    pub(crate) fn set_alarm(&mut self, slot: u32, time: Option<Time>) {
        let operator = &mut self.operators[slot as usize];
        if operator.alarm.as_deref() != time.as_ref() {
            let deadlines = &mut self.timers[operator.head.domain as usize].deadlines;
            let timer = |time| (time, operator.head.subscription, Deadline::Alarm(slot));
            operator
                .alarm
                .iter()
                .for_each(|old| _ = deadlines.remove(&timer(**old)));
            deadlines.extend(time.map(timer));
            operator.alarm = time.map(Box::new);
        }
    }

    /// The next deadline of any subscription that comes before this one.
    pub(crate) fn next_deadline_before(&self, domain: u32, subscription: Target) -> Option<Time> {
        let mut deadlines = self.timers.get(domain as usize)?.deadlines.iter();
        deadlines
            .find(|(_, turn, _)| *turn < subscription)
            .map(|it| it.0)
    }

    /// Installs an operator that works under the name of `parent`'s subscription, and in its domain.
    pub(crate) fn install_under(
        &mut self,
        parent: u32,
        subscription: &Subscription,
        instance: u32,
        since: u64,
        waiting_until: Option<Time>,
        index: &mut Index,
    ) -> u32 {
        let head = &self.operators[parent as usize].head;
        let start = Start {
            domain: head.domain,
            since,
            waiting_until,
            debut: head.debut.as_deref().copied(),
            is_held: true,
            leaf: None,
            instance,
            private_to: head.private_to,
        };
        self.install(subscription, head.subscription, start, index)
    }

    /// Notes that a subscription's own code has hit a cap.
    pub(crate) fn run_away(&self, subscription: Target, reason: String) {
        self.past
            .runaways
            .borrow_mut()
            .entry(subscription)
            .or_insert(reason);
    }

    pub(crate) fn has_run_away(&self, subscription: Target) -> bool {
        self.past.runaways.borrow().contains_key(&subscription)
    }

    /// Drops what those have made of this event, and lists them to be paused.
    #[inline]
    pub(crate) fn stop_runaways(&mut self, drafts: &mut Drafts) {
        let runaways = self.past.runaways.get_mut();
        if !runaways.is_empty() {
            drafts.drop_those(|it| runaways.contains_key(&it));
            self.overgrown.extend(runaways.keys());
        }
    }

    /// Why it ran away, if it did.
    pub(crate) fn take_runaway(&mut self, subscription: Target) -> Option<String> {
        self.past.runaways.get_mut().remove(&subscription)
    }
}
