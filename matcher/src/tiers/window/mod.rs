//! Windows. Subscriptions with equal sources, conditions, kinds and keys read one window, which
//! keeps the aggregates of them all.
//!
//! A window that holds events takes no new reader, who would see what came before her time; she
//! gets one of her own. If it is bounded by time, the two hold the same once its length has passed,
//! and the newer then takes over the older's readers.

mod aggregates;
mod groups;
mod save;

use std::collections::BTreeSet;
use std::sync::Arc;

use aggregates::Aggregates;
pub(super) use aggregates::nameless;
use groups::{Groups, Report};
use harken_lang::eval::Scope;
use harken_lang::ir::{self, Expr, Named, Shape, WindowKind};
use harken_lang::{Duration, Time, Value};

use super::debut::Trigger;
use super::meter::{Meter, units};
use super::program::Program;
use super::select::Row;
use super::shared::{Shared, State};
use super::timers::{Deadline, Timer};
use super::view::{Context, View};
use super::{Drafts, Head, Kind, Tiers, Work};
use crate::index::{Index, LeafId};
use crate::reader::Record;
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

/// An heir keeps its elder's places, used or not, so with churn they must not pile up.
const MOST_INHERITED: usize = 64;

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

/// One subscription's end of a window.
pub(super) struct Reader {
    pub window: u32,
    /// Where each of its aggregates stands among the window's.
    pub places: Vec<usize>,
    /// Those that have closed at the present time, until its turn comes.
    closed: Vec<Arc<Report>>,
    pub closed_at: Option<Time>,
}

impl Reader {
    pub(super) fn deliver_closed(&mut self, work: &mut Work<'_>) {
        self.closed_at = None;
        for report in std::mem::take(&mut self.closed) {
            self.deliver(&report, Trigger::Closing, work);
        }
    }

    fn deliver(&self, report: &Report, trigger: Trigger, work: &mut Work<'_>) {
        let (view, query) = (&work.view, &work.view.program.query);
        let Shape::Window(window) = &query.shape else {
            return;
        };
        work.spend(units::STEP);
        let totals = match &report.totals {
            Ok(totals) => totals,
            Err(reason) => return drop(view.totaled(Err(reason.clone()))),
        };
        let mut scope = report
            .newest
            .as_ref()
            .map_or_else(|| Scope::new(view), |row| row.scope(view));
        window
            .keys
            .iter()
            .zip(&report.key)
            .for_each(|(key, value)| scope.set(key.var, value.clone()));
        query
            .aggregates
            .iter()
            .zip(&self.places)
            .for_each(|(it, at)| scope.set(it.var, totals[*at].clone()));
        scope.set(window.start, report.start.map(Time::nanos).into());
        scope.set(window.end, report.end.map(Time::nanos).into());
        scope.set(window.ended, report.ended.into());
        work.drafts
            .add(
                view,
                &mut scope,
                (report.order, trigger),
                report.causes.iter().copied(),
                |_| {},
            )
            .expect("it does not look ahead");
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

impl Tiers {
    /// Takes over one use of `leaf`, and makes the operator of `head` a reader of a window.
    pub(super) fn read_window(
        &mut self,
        leaf: LeafId,
        window: &ir::Window,
        head: &Head,
        waiting_until: Option<Time>,
        index: &mut Index,
    ) -> Reader {
        let program = &self.programs[head.program];
        let definition = Definition::new(program, window, head);
        let elder = self
            .windows
            .newest(head.claim(Duration::ZERO), leaf, &definition);
        let slot = self
            .windows
            .acquire(leaf, definition, head.claim(Duration::ZERO), index);
        let is_heir = |elder: &Target| {
            let places = self.windows.item(elder.slot()).aggregates.all.len();
            elder.slot() != slot as usize
                && lifetime(&window.kind).is_some()
                && places <= MOST_INHERITED
        };
        if let Some(elder) = elder.filter(is_heir) {
            let Window {
                aggregates, turn, ..
            } = &self.windows.item(elder.slot()).state;
            self.windows.item_mut(slot as usize).state = Window {
                aggregates: Aggregates::unused(aggregates.all.len()),
                turn: *turn,
                elder_alone_until: waiting_until,
                ..Window::default()
            };
            self.inherit(slot as usize, elder);
        }
        self.windows
            .item_mut(slot as usize)
            .add_reader(slot, head, &self.programs[head.program])
    }

    /// Gives a window the aggregates of `elder`, in the same places, so that the elder's readers
    /// will find theirs.
    fn inherit(&mut self, slot: usize, elder: Target) {
        let (heir, of_elder) = self.windows.pair_mut(slot, elder.slot());
        for (place, aggregate) in of_elder.aggregates.used() {
            heir.aggregates.acquire_at(place, aggregate);
        }
        (heir.elder, of_elder.heir) = (Some(elder), Some(heir.target()));
    }

    /// Moves a window to another domain, which has its deadlines already. If it has a twin there
    /// with no other aggregates, it becomes that one's heir.
    pub(super) fn rehome_window(
        &mut self,
        slot: usize,
        domain: u32,
        is_private: bool,
        waiting_until: Option<Time>,
    ) {
        let Some(twin) = self.windows.rehome(slot, domain, is_private) else {
            return;
        };
        let (own, elder) = self.windows.pair_mut(slot, twin.slot());
        let is_alone = own.elder.is_none() && own.heir.is_none() && own.catches_up.is_none();
        let has = |(place, aggregate)| own.aggregates.place(aggregate) == Some(place);
        if !is_alone
            || lifetime(&own.definition.window.kind).is_none()
            || !elder.aggregates.used().all(has)
        {
            return;
        }
        let deadlines = &mut self.timers[domain as usize].deadlines;
        own.timers(slot as u32)
            .for_each(|timer| _ = deadlines.remove(&timer));
        (own.turn, own.elder_alone_until) = (own.turn.min(elder.turn), waiting_until);
        deadlines.extend(own.timers(slot as u32));
        self.windows.renew(slot);
        self.inherit(slot, twin);
    }

    /// Finds the aggregates of an operator's edited program, all of which its window has.
    pub(super) fn replace_aggregates(&mut self, operator: usize) {
        let operator = &mut self.operators[operator];
        let Kind::Window(reader) = &mut operator.kind else {
            return;
        };
        let window = self.windows.item_mut(reader.window as usize);
        let aggregates = self.programs[operator.head.program].query.aggregates.iter();
        let places = aggregates.map(|it| window.aggregates.acquire(it)).collect();
        let (window, before) = (
            window.target(),
            std::mem::replace(&mut reader.places, places),
        );
        self.release_aggregates(Some(window), before);
    }

    /// Takes a reader off its window, which goes with the last.
    pub(super) fn leave_window(&mut self, reader: Reader, head: &Head, index: &mut Index) {
        let (slot, deadlines) = (
            reader.window as usize,
            &mut self.timers[head.domain as usize].deadlines,
        );
        if let Some(time) = reader.closed_at {
            deadlines.remove(&(
                time,
                head.subscription,
                Deadline::Operator(head.own.slot() as u32, 0),
            ));
        }
        let item = self.windows.item_mut(slot);
        item.readers.remove(&(head.subscription, head.own.slot()));
        let window = item.target();
        match self
            .windows
            .release(reader.window, head.claim(Duration::ZERO), index)
        {
            None => self.release_aggregates(Some(window), reader.places),
            Some(gone) => {
                for timer in gone.timers(reader.window) {
                    deadlines.remove(&timer);
                }
                if let Some(heir) = gone.heir.filter(|it| self.windows.domain_of(*it).is_some()) {
                    self.windows.item_mut(heir.slot()).elder = None;
                }
                let places = gone.aggregates.used().map(|(place, _)| place);
                self.release_aggregates(gone.heir, places.collect());
            }
        }
    }

    /// What no reader needs is freed at once, in heirs too: it must not count towards their cap.
    fn release_aggregates(&mut self, mut window: Option<Target>, mut places: Vec<usize>) {
        while let Some(target) = window.filter(|it| self.windows.domain_of(*it).is_some()) {
            let item = self.windows.item_mut(target.slot());
            places.retain(|place| item.aggregates.release(*place));
            if places.is_empty() {
                return;
            }
            item.groups.clear(&places);
            window = item.heir;
        }
    }

    /// Has a window that has caught up with its elder take over from it.
    pub(super) fn succeed_elder(&mut self, slot: usize, now: Time, index: &mut Index) {
        let heir = self.windows.item_mut(slot);
        if heir.catches_up.take_if(|time| *time < now).is_none() {
            return;
        }
        while let Some(elder) = self
            .windows
            .item_mut(slot)
            .elder
            .take()
            .filter(|it| self.windows.domain_of(*it).is_some())
        {
            let mut retired = self.windows.absorb(slot, elder.slot(), index);
            for timer in retired.timers(elder.slot() as u32) {
                self.timers[retired.domain as usize]
                    .deadlines
                    .remove(&timer);
            }
            for (_, operator) in &retired.readers {
                if let Kind::Window(reader) = &mut self.operators[*operator].kind {
                    reader.window = slot as u32;
                }
            }
            let heir = self.windows.item_mut(slot);
            heir.readers.append(&mut retired.readers);
            heir.aggregates.absorb(&retired.aggregates);
            heir.elder = retired.elder;
        }
    }

    pub(super) fn feed_window(
        &mut self,
        slot: usize,
        record: &Arc<Record>,
        context: Context<'_>,
        drafts: &mut Drafts,
    ) {
        let item = self.windows.item_mut(slot);
        let (
            Definition {
                condition, window, ..
            },
            state,
        ) = (&*item.definition, &mut item.state);
        let (Some(&(_, operator)), Some(turn)) = (state.readers.first(), state.turn) else {
            return;
        };
        // The readers agree on all that is evaluated here, so any one's view will do.
        let head = &self.operators[operator].head;
        let view = View::new(context, head, &self.programs, &self.past, self.cap);
        let timers = &mut self.timers[item.domain as usize];
        let mut arm = |time, group, is_set| {
            let timer = (time, turn, Deadline::Window(slot as u32, group));
            if is_set {
                timers.deadlines.insert(timer)
            } else {
                timers.deadlines.remove(&timer)
            };
        };
        if state.elder.is_some() && state.catches_up.is_none() {
            state.catches_up = state
                .elder_alone_until
                .max(record.time)
                .zip(lifetime(&window.kind))
                .map(|(from, length)| from + length);
        }
        let (mut reports, lap) = (Vec::new(), context.meter().lap());
        for row in Row::all(record, &view) {
            let mut scope = row.scope(&view);
            if !scope.passes(condition) {
                continue;
            }
            let choices = scope.key_choices(&window.keys);
            let combinations = choices
                .iter()
                .fold(1_usize, |count, it| count.saturating_mul(it.len()));
            if combinations > self.cap {
                self.overgrown
                    .extend(state.readers.iter().map(|(subscription, _)| subscription));
                break;
            }
            context
                .meter()
                .spend(combinations as u64 * units::AGGREGATE);
            for choice in 0..combinations {
                let key = combination(&choices, choice);
                window
                    .keys
                    .iter()
                    .zip(&key)
                    .for_each(|(key, value)| scope.set(key.var, value.clone()));
                let arrival = groups::Arrival {
                    row: &row,
                    key,
                    choice: choice as u64,
                    aggregates: &state.aggregates.all,
                };
                reports.extend(
                    state
                        .groups
                        .add(&window.kind, arrival, &mut scope, &mut arm),
                );
            }
        }
        item.owed += context.meter().since(lap);
        item.tend(self.cap, timers, &mut self.overgrown);
        if reports.is_empty() {
            return;
        }
        let readers = std::mem::take(&mut item.readers);
        for (_, operator) in &readers {
            self.work(
                *operator,
                record.instant(),
                context,
                drafts,
                |kind, work| {
                    if let Kind::Window(reader) = kind {
                        reports.iter().for_each(|report| {
                            reader.deliver(report, Trigger::event(record.is_past), work)
                        });
                    }
                },
            );
        }
        self.windows.item_mut(slot).readers = readers;
    }

    /// Closes one key's window, and leaves its report for each reader's turn.
    pub(super) fn close_window(&mut self, slot: usize, group: u32, now: Time, meter: &Meter) {
        let (item, lap) = (self.windows.item_mut(slot), meter.lap());
        meter.spend(units::AGGREGATE);
        let (state, deadlines) = (
            &mut item.state,
            &mut self.timers[item.domain as usize].deadlines,
        );
        let (report, next) = state.groups.on_deadline(
            &item.definition.window.kind,
            group,
            now,
            &state.aggregates.all,
        );
        deadlines.extend(
            next.zip(state.turn)
                .map(|(time, turn)| (time, turn, Deadline::Window(slot as u32, group))),
        );
        item.owed += meter.since(lap);
        let Some(report) = report.map(Arc::new) else {
            return;
        };
        for &(subscription, operator) in &state.readers {
            if let Kind::Window(reader) = &mut self.operators[operator].kind {
                deadlines.extend(reader.closed_at.replace(now).is_none().then_some((
                    now,
                    subscription,
                    Deadline::Operator(operator as u32, 0),
                )));
                reader.closed.push(report.clone());
            }
        }
    }
}

/// One way of picking a value for each key, with the last key changing fastest.
pub(crate) fn combination(choices: &[Vec<Value>], mut number: usize) -> Vec<Value> {
    let picks = choices.iter().rev().map(|values| {
        let picked = values[number % values.len()].clone();
        number /= values.len();
        picked
    });
    let mut key: Vec<_> = picks.collect();
    key.reverse();
    key
}
