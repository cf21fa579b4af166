//! What an operator that was prepared from the past keeps to itself, and how it then joins others.

use std::num::NonZeroU32;

use harken_lang::ir::{Expr, Shape, WindowKind};
use harken_lang::plan::Plan;
use harken_lang::{Duration, Time};

use super::{Kind, Tiers, window};
use crate::catalog::Catalog;
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged};
use crate::index::{Index, LeafId};
use crate::interner::slot;
use crate::target::{Taker, Target};

/// Names a [`Cohort`](crate::Cohort). Later ones have greater numbers, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CohortId(pub(crate) NonZeroU32);

impl CohortId {
    /// Its number, to keep in a log.
    pub fn number(self) -> u32 {
        self.0.get()
    }

    /// The id with this number.
    pub fn from_number(number: u32) -> Option<CohortId> {
        NonZeroU32::new(number).map(CohortId)
    }
}

impl Codec for CohortId {
    fn write(&self, out: &mut Writer) {
        out.put(&self.number());
    }

    fn read(input: &mut Reader<'_>) -> Read<CohortId> {
        CohortId::from_number(input.get()?).ok_or_else(|| damaged("a cohort has no number"))
    }
}

/// Which of an operator's results are delivered. The others are *muted*: only its cohort reads them.
#[derive(Clone, Copy)]
pub(crate) struct Debut {
    pub cohort: CohortId,
    /// Whether it delivers all from `time` on. If not, `time` was the clock when it was made, and
    /// it delivers what the past did not trigger.
    pub delivers_past: bool,
    pub time: Time,
}

codec!(Debut {
    cohort,
    delivers_past,
    time
});

/// What set a result on its way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    Live,
    Past,
    /// A window's deadline.
    Closing,
}

impl Trigger {
    #[inline]
    pub(super) fn event(is_past: bool) -> Trigger {
        if is_past {
            Trigger::Past
        } else {
            Trigger::Live
        }
    }
}

impl Debut {
    pub(super) fn mutes(&self, trigger: Trigger, now: Time) -> bool {
        match self.delivers_past || trigger == Trigger::Closing {
            true => now < self.time,
            false => trigger == Trigger::Past,
        }
    }
}

/// Whether it starts warm. Of windows, only a sliding one looks back; the others open forward.
pub(crate) fn looks_back(plan: &Plan) -> bool {
    let has_own_past = match &plan.query.shape {
        Shape::Window(it) => matches!(it.kind, WindowKind::Sliding(_)),
        Shape::Join(_) => true,
        Shape::Single | Shape::Sequence(_) => false,
    };
    has_own_past || plan.look_back().is_some_and(|back| back > Duration::ZERO)
}

/// How long before a result the events that decide it can lie. A throttle counts only for readers,
/// since it starts afresh with the first result that is delivered.
pub(crate) fn span(plan: &Plan, is_read: bool) -> Duration {
    let own = match &plan.query.shape {
        _ if is_read && plan.query.throttle.is_some() => Duration::FOREVER,
        Shape::Single => plan.look_ahead().unwrap_or_default().max(Duration::ZERO),
        Shape::Window(it) => window::lifetime(&it.kind).unwrap_or(Duration::FOREVER),
        // Which attempt wins depends on which won before.
        Shape::Sequence(it) if it.once => Duration::FOREVER,
        Shape::Sequence(it) | Shape::Join(it) => it.within,
    };
    // A model with no window learns from the start that its user asked for.
    let of_task = plan
        .query
        .run()
        .and_then(|it| window::lifetime(it.window.as_ref()?));
    own + of_task.unwrap_or_default() + plan.look_back().unwrap_or_default()
}

impl Tiers {
    /// Whether a target has a use for an event that only `cohort` may see.
    pub(crate) fn takes_past(&self, target: Target, cohort: CohortId, catalog: &Catalog) -> bool {
        let is_read = |subscription: Target| catalog.is_read(subscription.slot());
        self.cohort_of(target) == Some(cohort) && self.only_mutes_past(target).is_none_or(is_read)
    }

    /// The cohort that a target was made in.
    fn cohort_of(&self, target: Target) -> Option<CohortId> {
        let slot = target.slot();
        match target.taker() {
            Taker::Subscription => None,
            Taker::Store => self.past.stores.item(slot).cohort,
            Taker::Summary => self.past.summaries.item(slot).cohort,
            Taker::Channel => self.channels.all.item(slot).cohort,
            Taker::Window => self.windows.item(slot).cohort,
            Taker::Operator => self.operators[slot].head.debut.as_ref().map(|it| it.cohort),
        }
    }

    /// The subscription of a target at which a past event could only start muted results.
    fn only_mutes_past(&self, target: Target) -> Option<Target> {
        let operator =
            (target.taker() == Taker::Operator).then(|| &self.operators[target.slot()])?;
        let is_warm = operator
            .head
            .debut
            .as_ref()
            .is_some_and(|it| !it.delivers_past);
        (is_warm && !matches!(operator.kind, Kind::Join(_))).then_some(operator.head.subscription)
    }

    /// The operators of a domain, with their subscriptions, in the order of those.
    pub(crate) fn members(&self, domain: u32) -> Vec<(Target, u32)> {
        let slots = self.members.get(domain as usize).into_iter().flatten();
        let mut members: Vec<_> = slots
            .map(|slot| (self.operators[slot as usize].head.subscription, slot))
            .collect();
        members.sort_unstable();
        members
    }

    /// Moves all of one domain into another whose clock shows the same. What they have in common
    /// is shared from here on, unless muted results may still reach it.
    pub(crate) fn merge(
        &mut self,
        from: u32,
        into: u32,
        waiting_until: Option<Time>,
        is_private: bool,
    ) {
        let timers = std::mem::take(slot(&mut self.timers, from));
        slot(&mut self.timers, into).merge(timers);
        *slot(&mut self.table_readers, into) += std::mem::take(slot(&mut self.table_readers, from));
        for (_, operator) in self.members(from) {
            for (taker, item) in self.wiring(operator as usize) {
                let item = item as usize;
                match taker {
                    Taker::Store => _ = self.past.stores.rehome(item, into, is_private),
                    Taker::Summary => _ = self.past.summaries.rehome(item, into, is_private),
                    Taker::Channel => _ = self.channels.all.rehome(item, into, is_private),
                    _ => self.rehome_window(item, into, is_private, waiting_until),
                }
            }
            self.change_head(operator, |head| head.domain = into);
        }
        let members = std::mem::take(slot(&mut self.members, from));
        *slot(&mut self.members, into) |= members;
    }

    /// Has an operator with no state of its own deliver at once again. If it need not mute, and the
    /// index can do all its work, it is taken down, and its use of its leaf is handed over.
    pub(crate) fn let_go(
        &mut self,
        slot: u32,
        must_mute: bool,
        index: &mut Index,
    ) -> Option<LeafId> {
        let head = &mut self.operators[slot as usize].head;
        head.keeps_state = false;
        if must_mute {
            return None;
        }
        head.debut = None;
        self.members[head.domain as usize].remove(slot);
        let query = &self.programs[head.program].query;
        let leaf = head
            .leaf
            .filter(|_| super::install::is_bare(query) && query.first.condition == Expr::TRUE)?;
        index.retain(leaf);
        self.uninstall(slot, index);
        Some(leaf)
    }
}
