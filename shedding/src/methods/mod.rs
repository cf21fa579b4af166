//! What is done with an event, for each strategy.

mod complete;
mod estimate;
mod finish;
mod join;
mod matching;
mod sample;
mod sequence;
mod tally;
mod window;

use harken_lang::ir::{Query, Shape, WindowKind};
use harken_lang::{Duration, Subscription, Time};
use matching::Matching;

use crate::budget::Account;
use crate::coverage::{Fate, Seen};
use crate::glance::Marks;
use crate::member::{Shared, Sight};
use crate::{Offer, Provisional, Strategy};

/// The share of a query with no span of its own is that of the last second.
const SECOND: Duration = Duration::from_nanos(1_000_000_000);

/// Unless its queries are filters, a method gets events and times in order.
pub(crate) trait Method: Send {
    /// Sheds or matches an event.
    fn take(&mut self, offer: &Offer<'_>, marks: &Marks, time: Time, turn: &mut Turn<'_>);

    /// Fires the deadlines before `clock`.
    fn advance(&mut self, clock: Time, turn: &mut Turn<'_>);

    fn entries(&self) -> usize;

    /// Its engine, if it has one.
    fn matching(&mut self) -> Option<&mut Matching> {
        None
    }
}

pub(crate) fn of(
    subscription: &Subscription,
    strategy: Strategy,
    tag: u64,
    shared: &mut Shared,
) -> Box<dyn Method> {
    match (strategy, &subscription.plan().query.shape) {
        (Strategy::Sample, _) => Box::new(sample::Sample::new(subscription, tag, shared)),
        (Strategy::Scaled, Shape::Window(it)) => {
            Box::new(window::Windows::new(subscription, it, tag))
        }
        (Strategy::Partners, Shape::Join(it)) => {
            Box::new(join::Join::new(subscription, it, tag, shared))
        }
        (Strategy::Partners, Shape::Sequence(it)) => {
            Box::new(sequence::Attempts::new(subscription, it, tag, shared))
        }
        _ => Box::new(complete::Complete::new(subscription, tag, shared)),
    }
}

/// How far apart the events of one result lie, subqueries aside.
pub(crate) fn span(query: &Query) -> Duration {
    match &query.shape {
        Shape::Sequence(it) | Shape::Join(it) => it.within,
        Shape::Window(window) => match &window.kind {
            WindowKind::Fixed(grid) => grid.length,
            WindowKind::Sliding(length) => *length,
            _ => Duration::FOREVER,
        },
        Shape::Single => SECOND,
    }
}

/// What a method may use while it runs.
pub(crate) struct Turn<'a> {
    account: &'a mut Account,
    sight: &'a mut Sight,
    shared: &'a mut Shared,
    out: &'a mut Vec<Provisional>,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(
        account: &'a mut Account,
        sight: &'a mut Sight,
        shared: &'a mut Shared,
        out: &'a mut Vec<Provisional>,
    ) -> Turn<'a> {
        Turn {
            account,
            sight,
            shared,
            out,
        }
    }

    /// Draws lots for an event. If it is taken, gives the number of events that it stands for.
    pub(crate) fn sample(&mut self, time: Time) -> Option<f64> {
        let chance = self.account.fraction;
        if chance <= 0.0 {
            self.refuse(time);
            return None;
        }
        let is_chosen = self.shared.rng.f64() < chance;
        self.admit(is_chosen, time).then_some(1.0 / chance)
    }

    /// Takes an event if it is chosen and can be paid for.
    fn admit(&mut self, is_chosen: bool, time: Time) -> bool {
        if !is_chosen {
            self.note(time, Fate::Shed);
        }
        let is_taken = is_chosen && self.afford(time);
        self.account.want(is_taken);
        is_taken
    }

    /// Takes an event if it can be paid for, whatever the plan says.
    fn afford(&mut self, time: Time) -> bool {
        let is_paid = self.shared.purse.draw(self.account);
        self.note(time, if is_paid { Fate::Taken } else { Fate::Missed });
        self.shared.totals.work += u64::from(is_paid);
        is_paid
    }

    /// Misses an event that it has no room or no budget for.
    fn refuse(&mut self, time: Time) {
        self.note(time, Fate::Missed);
        self.account.want(false);
    }

    fn note(&mut self, time: Time, fate: Fate) {
        self.sight.coverage.note(time, fate);
        match fate {
            Fate::Taken => self.shared.totals.taken += 1,
            Fate::Shed | Fate::Missed => self.shared.totals.shed += 1,
        }
    }

    fn spend(&mut self, units: usize) {
        self.shared.purse.charge(self.account, units as u64);
        self.shared.totals.work += units as u64;
    }

    /// Time that lies in an uncounted gap lowers the share, as if events had come at one rate.
    fn seen(&self, from: Time, to: Time) -> Seen {
        let mut seen = self.sight.coverage.seen(from, to);
        let unknown = self.sight.uncounted.known();
        if unknown >= from {
            seen.share *=
                ((to - unknown).nanos().max(0) as f64 + 1.0) / ((to - from).nanos() as f64 + 2.0);
        }
        seen
    }
}
