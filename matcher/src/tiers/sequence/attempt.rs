//! One attempt: the events that it has taken, and where it waits for the next.

use std::sync::Arc;

use harken_lang::eval::Scope;
use harken_lang::ir::{Aggregate, Mode, Shape, Var};
use harken_lang::{Time, Value};
use smallvec::SmallVec;

use crate::reader::Record;
use crate::tiers::Head;
use crate::tiers::channel::{Channels, Waiter};
use crate::tiers::filing::{Filing, Key, Keys};
use crate::tiers::program::Program;
use crate::tiers::totals::{Mark, Totals};
use crate::tiers::view::View;

#[derive(Clone)]
pub(super) struct Attempt {
    /// Each event, with its step.
    pub taken: SmallVec<[(u32, Arc<Record>); 1]>,
    pub rare: Option<Box<Rare>>,
    pub deadline: Time,
    /// The step that it waits for, and how many events that has had.
    pub step: u32,
    pub count: u32,
}

/// What few attempts have.
#[derive(Clone, Default)]
pub(super) struct Rare {
    pub element: Option<(Var, Value)>,
    /// Where keys are pinned: the `by` key that it started with, and where it waits.
    pub key: Key,
    pub addresses: Vec<Address>,
}

/// A role, with its keys and its level.
pub(super) type Address = (u32, Keys, f64);

/// An attempt waits for an event that fits a step, or for any event of a `next` step's source.
pub(super) fn role(step: usize, any_event: bool) -> u32 {
    2 * step as u32 + u32::from(any_event)
}

impl Attempt {
    #[inline]
    pub(super) fn wait(
        &self,
        serial: u64,
        addresses: &[Address],
        by_role: &[Option<u32>],
        head: &Head,
        channels: &mut Channels,
    ) {
        for (role, keys, level) in addresses {
            let waiter = Waiter {
                operator: head.own,
                serial,
                version: self.taken.len() as u32,
                role: *role,
                deadline: self.deadline,
                level: *level,
            };
            channels.wait(
                by_role[*role as usize].expect("it can have this role"),
                keys,
                waiter,
            );
        }
    }

    /// The step that it waits for; and until that has an event, the `no` steps or the open-ended
    /// repetition before it.
    pub(super) fn listens_to<'a>(
        &self,
        program: &'a Program,
    ) -> impl Iterator<Item = usize> + use<'a> {
        let (awaited, is_between) = (self.step as usize, self.count == 0);
        let lingers = move |at: &usize| {
            is_between
                && program
                    .step(*at)
                    .is_some_and(|it| it.mode == Mode::No || (it.or_more && at + 1 == awaited))
        };
        program
            .step(awaited)
            .map(|_| awaited)
            .into_iter()
            .chain((0..awaited).rev().take_while(lingers))
    }

    pub(super) fn addresses(&self, view: &View<'_>, all: &mut Vec<Address>) {
        let (program, mut scope) = (view.program, self.scope(view));
        all.clear();
        for step in self.listens_to(program) {
            // `by` reads the first step's variable, which any of the attempt's events will do for.
            let (keys, level) = program.ties[step].other.address(&mut scope);
            all.push((role(step, false), keys, level));
            if program.step(step).is_some_and(|it| it.mode == Mode::Next) {
                let (keys, level) = Filing::by(program.by()).address(&mut scope);
                all.push((role(step, true), keys, level));
            }
        }
    }

    /// Binds the query's aggregates, each over the events of the step that it names.
    pub(super) fn bind_totals(&self, view: &View<'_>, scope: &mut Scope<'_, Record>) {
        for aggregate in view.program.query.aggregates.chunks(1) {
            let (mut totals, mut member) = (Totals::new(aggregate), self.scope(view));
            let Aggregate { var, over, .. } = aggregate[0];
            let is_named = |step: u32| {
                view.program
                    .step(step as usize)
                    .is_some_and(|it| it.var == over)
            };
            for (_, record) in self.taken.iter().filter(|(step, _)| is_named(*step)) {
                member.bind(over, record);
                totals.add(aggregate, Mark::unpaned(record.number), &mut member);
            }
            scope.set(var, view.totaled(totals.values(aggregate)).pop().into());
        }
    }

    pub(super) fn scope<'a>(&'a self, view: &'a View<'a>) -> Scope<'a, Record> {
        let mut scope = Scope::new(view);
        // Each step's last event, found without going through all of a long repetition.
        let mut end = self.taken.len();
        while let Some((step, record)) = self.taken[..end].last() {
            scope.bind(
                view.program
                    .step(*step as usize)
                    .expect("it took this step")
                    .var,
                record,
            );
            end = self.taken[..end].partition_point(|(other, _)| other < step);
        }
        if let (Shape::Sequence(pattern), Some((_, last))) =
            (&view.program.query.shape, self.taken.last())
        {
            scope.bind(pattern.previous, last);
        }
        if let Some((var, element)) = self.rare.as_ref().and_then(|it| it.element.as_ref()) {
            scope.set(*var, element.clone());
        }
        scope
    }
}

/// The values of the `by` keys.
#[inline]
pub(super) fn key_of(record: &Record, view: &View<'_>) -> Key {
    if view.program.by().is_empty() {
        return Key::new();
    }
    // It is also asked for waiters that have ended, of which a restored engine has none.
    let (lap, by) = (view.context.meter().lap(), view.program.by().iter());
    let key = by.map(|key| Scope::of(view, record).get(key)).collect();
    view.context.meter().rewind(lap);
    key
}
