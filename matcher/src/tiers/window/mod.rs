//! Windows. Subscriptions with equal sources, conditions, kinds and keys read one window, which
//! keeps the aggregates of them all.

mod aggregates;
mod feed;
mod groups;
mod reader;
mod save;
mod sharing;

use std::collections::BTreeSet;

use aggregates::Aggregates;
pub(super) use aggregates::nameless;
pub(crate) use feed::combination;
use groups::{Groups, Report};
use harken_lang::ir::{self, Expr, Named, WindowKind};
use harken_lang::{Duration, Time};
pub(super) use reader::Reader;

use super::Head;
use super::program::Program;
use super::shared::{Shared, State};
use super::timers::{Deadline, Timer};
use super::view::Context;
use crate::target::{Taker, Target};

pub(super) type Windows = Shared<Window>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Definition {
    each: Option<Named>,
    condition: Expr,
    window: ir::Window,
    /// The subscription and the instance, if it is one reader's: because its subqueries' state is,
    /// or because nobody else must answer for a declared aggregate.
    private_to: Option<(Target, u32)>,
}

impl Definition {
    fn new(program: &Program, window: &ir::Window, head: &Head) -> Definition {
        let (each, condition) = (
            program.query.each.clone(),
            program.query.first.condition.clone(),
        );
        let has_code = program
            .query
            .aggregates
            .iter()
            .any(|it| it.declared.is_some());
        let is_private = has_code || !program.subqueries.is_empty() || head.instance > 0;
        Definition {
            each,
            condition,
            window: window.clone(),
            private_to: is_private.then_some((head.subscription, head.instance)),
        }
    }
}

#[derive(Default)]
pub(super) struct Window {
    aggregates: Aggregates,
    /// Each subscription, with its operator.
    readers: BTreeSet<(Target, usize)>,
    /// Its deadlines fire in this subscription's turn, which no reader's comes before.
    turn: Option<Target>,
    groups: Groups,
    /// The equal window that held events when this one was made.
    elder: Option<Target>,
    /// The window whose elder this one is.
    heir: Option<Target>,
    /// The time of the last event that was already on its way to the elder then.
    elder_alone_until: Option<Time>,
    /// When nothing that only the elder has seen is left in it.
    catches_up: Option<Time>,
}

impl State for Window {
    type Definition = Definition;
    type Saved = save::Saved;
    const TAKER: Taker = Taker::Window;

    fn admits_newcomers(&self, is_awaited: bool) -> bool {
        self.groups.entries() == 0 && self.catches_up.is_none() && !is_awaited
    }

    fn entries(&self) -> usize {
        self.groups.entries()
    }

    fn expiry(&self, definition: &Definition, _: Duration) -> Option<(Time, Duration)> {
        let length = lifetime(&definition.window.kind)?;
        let ageing = self.groups.least_recent().map(|time| time + length);
        Some((ageing.into_iter().chain(self.catches_up).min()?, length))
    }

    fn expire(&mut self, definition: &Definition, _: Duration, now: Time) {
        if let WindowKind::Sliding(length) = definition.window.kind {
            self.groups.forget_before(now - length);
        }
    }

    fn save(&mut self, _: &Definition) -> save::Saved {
        save::Saved::of(self)
    }

    fn restore(&mut self, saved: save::Saved, _: &Definition, _: Context<'_>) {
        saved.restore(self);
    }
}

impl Window {
    fn add_reader(&mut self, slot: u32, head: &Head, program: &Program) -> Reader {
        self.readers.insert((head.subscription, head.own.slot()));
        self.turn = self.turn.into_iter().chain([head.subscription]).min();
        let aggregates = program.query.aggregates.iter();
        Reader {
            window: slot,
            places: aggregates.map(|it| self.aggregates.acquire(it)).collect(),
            closed: Vec::new(),
            closed_at: None,
        }
    }

    pub(super) fn rename_reader(&mut self, before: Target, after: Target, operator: usize) {
        self.readers.remove(&(before, operator));
        self.readers.insert((after, operator));
    }

    pub(super) fn timers(&self, slot: u32) -> impl Iterator<Item = Timer> {
        self.groups.deadlines().filter_map(move |(time, group)| {
            Some((time, self.turn?, Deadline::Window(slot, group)))
        })
    }

    /// How many keys are open, and the oldest of them as they stand.
    pub(super) fn contents(&self, most: usize) -> (usize, Vec<Report>) {
        self.groups.contents(&self.aggregates.all, most)
    }
}

/// How long a row can stay, if time alone bounds that.
pub(super) fn lifetime(kind: &WindowKind) -> Option<Duration> {
    match kind {
        WindowKind::Sliding(length) => Some(*length),
        WindowKind::Fixed(grid) if grid.zone.is_none() => Some(grid.length),
        // A local window is longer when the clocks go back.
        WindowKind::Fixed(grid) => Some(grid.length + Duration::from_nanos(86_400_000_000_000)),
        WindowKind::Session(_) | WindowKind::Rows { .. } | WindowKind::While(..) => None,
    }
}
