//! Sequences. An attempt waits on the channels of the steps that could move or end it, under its
//! own keys, so an event meets only the attempts that it may concern.
//!
//! Invariant: attempts lie in the order in which they started, which is that of their deadlines.

use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::eval::Scope;
use harken_lang::ir::{Mode, Shape, Var};
use harken_lang::{Duration, Time, Value};
use smallvec::{SmallVec, smallvec};

use super::channel::{Channels, Hit, Waiter};
use super::debut::Trigger;
use super::filing::{Filing, Keys};
use super::program::Program;
use super::timers::{Deadline, Timer};
use super::totals::{Mark, Totals};
use super::view::View;
use super::{Head, Work};
use crate::checkpoint::{Read, codec, require};
use crate::cow::Queue;
use crate::reader::Record;

pub(super) struct Attempts {
    pub within: Duration,
    /// By role, where an attempt can have that role.
    pub channels: SmallVec<[Option<u32>; 4]>,
    /// One that has ended leaves a gap, until gaps are the most.
    open: Queue<(u64, Option<Attempt>)>,
    alive: u32,
    /// Events that they have taken.
    entries: usize,
    next_serial: u64,
    /// For `once`: the attempts of each key, some of which may have ended.
    rivals: Option<Box<Rivals>>,
    /// For an absence at the end: when the oldest attempt is due.
    due: Option<Time>,
}

#[derive(Default)]
struct Rivals {
    by_key: HashMap<Vec<Value>, Vec<u64>>,
    listed: usize,
    /// The event that last ended an attempt in success, which starts none.
    winner: u64,
}

/// Where the last attempt to move waits.
#[derive(Default)]
pub(super) struct Addresses {
    all: Vec<Address>,
    /// Its event and its program, if it had only just started.
    of_start: Option<(u64, u32)>,
}

#[derive(Clone)]
struct Attempt {
    /// Each event, with its step.
    taken: SmallVec<[(u32, Arc<Record>); 1]>,
    rare: Option<Box<Rare>>,
    deadline: Time,
    /// The step that it waits for, and how many events that has had.
    step: u32,
    count: u32,
}

/// What few attempts have.
#[derive(Clone, Default)]
struct Rare {
    element: Option<(Var, Value)>,
    /// Where keys are pinned: the `by` key that it started with, and where it waits.
    key: Vec<Value>,
    addresses: Vec<Address>,
}

/// A role, with its keys and its level.
type Address = (u32, Keys, f64);

pub(super) struct Saved {
    open: Queue<(u64, Option<Attempt>)>,
    next_serial: u64,
    winner: u64,
    due: Option<Time>,
}

codec!(Saved {
    open,
    next_serial,
    winner,
    due
});
codec!(Attempt {
    taken,
    rare,
    deadline,
    step,
    count
});
codec!(Rare {
    element,
    key,
    addresses
});

const OTHER_STEPS: &str = "an attempt has other steps than its query";

/// An attempt waits for an event that fits a step, or for any event of a `next` step's source.
fn role(step: usize, any_event: bool) -> u32 {
    2 * step as u32 + u32::from(any_event)
}

impl Attempts {
    pub(super) fn new(
        within: Duration,
        once: bool,
        channels: SmallVec<[Option<u32>; 4]>,
    ) -> Attempts {
        Attempts {
            within,
            channels,
            open: Queue::default(),
            alive: 0,
            entries: 0,
            next_serial: 0,
            rivals: once.then(Box::default),
            due: None,
        }
    }

    /// Asks for the ends of the list, where attempts expire and start.
    #[inline]
    pub(super) fn prefetch(&self) {
        self.open.prefetch();
    }

    pub(super) fn save(&mut self) -> Saved {
        Saved {
            open: self.open.share(),
            next_serial: self.next_serial,
            winner: self.rivals.as_ref().map_or(0, |it| it.winner),
            due: self.due,
        }
    }

    pub(super) fn restore(&mut self, saved: Saved, work: &mut Work<'_>) -> Read<()> {
        let view = work.view;
        (self.next_serial, self.due) = (saved.next_serial, saved.due);
        work.timers.deadlines.extend(self.timer(view.head));
        let mut addresses = Vec::new();
        for (serial, attempt) in saved.open.iter() {
            let Some(attempt) = attempt else { continue };
            let is_known = |(step, _): &(u32, _)| view.program.step(*step as usize).is_some();
            require(
                !attempt.taken.is_empty() && attempt.taken.iter().all(is_known),
                OTHER_STEPS,
            )?;
            self.alive += 1;
            self.entries += attempt.taken.len();
            let pinned = attempt.rare.as_ref().filter(|_| view.program.pins_keys);
            if let Some(rivals) = &mut self.rivals {
                let key =
                    pinned.map_or_else(|| key_of(&attempt.taken[0].1, &view), |it| it.key.clone());
                rivals.by_key.entry(key).or_default().push(*serial);
                rivals.listed += 1;
            }
            match pinned {
                Some(pinned) => addresses.clone_from(&pinned.addresses),
                None => attempt.addresses(&view, &mut addresses),
            }
            let has_channel =
                |(role, ..): &Address| matches!(self.channels.get(*role as usize), Some(Some(_)));
            require(addresses.iter().all(has_channel), OTHER_STEPS)?;
            attempt.wait(
                *serial,
                &addresses,
                &self.channels,
                view.head,
                work.channels,
            );
        }
        self.open = saved.open;
        self.rivals
            .iter_mut()
            .for_each(|it| it.winner = saved.winner);
        Ok(())
    }

    pub(super) fn entries(&self) -> usize {
        self.entries
    }

    pub(super) fn expiry(&self) -> Option<(Time, Duration)> {
        Some((
            self.oldest().filter(|_| self.due.is_none())?.deadline,
            self.within,
        ))
    }

    pub(super) fn timer(&self, head: &Head) -> Option<Timer> {
        self.due.map(|due| {
            (
                due,
                head.subscription,
                Deadline::Operator(head.own.slot() as u32, 0),
            )
        })
    }

    pub(super) fn awaits(&self, waiter: &Waiter) -> bool {
        self.find(waiter.serial)
            .and_then(|at| self.open[at].1.as_ref())
            .is_some_and(|it| it.taken.len() as u32 == waiter.version)
    }

    /// Each open attempt's first event, the step that it waits at, and its deadline.
    pub(super) fn progress(&self) -> impl Iterator<Item = (&Record, usize, Time)> {
        self.open
            .iter()
            .flat_map(|(_, it)| it)
            .map(|it| (&*it.taken[0].1, it.step as usize, it.deadline))
    }

    fn oldest(&self) -> Option<&Attempt> {
        self.open.front()?.1.as_ref()
    }

    fn find(&self, serial: u64) -> Option<usize> {
        // Serials are consecutive until gaps are closed.
        let guess = serial.checked_sub(self.open.front()?.0)? as usize;
        match self.open.get(guess) {
            Some((found, _)) if *found == serial => Some(guess),
            _ => Some(self.open.partition_point(|(other, _)| *other < serial)).filter(|at| {
                self.open
                    .get(*at)
                    .is_some_and(|(found, _)| *found == serial)
            }),
        }
    }

    fn end(&mut self, at: usize) -> Option<Attempt> {
        let attempt = self.open[at].1.take()?;
        self.alive -= 1;
        self.entries -= attempt.taken.len();
        while self.open.front().is_some_and(|(_, it)| it.is_none()) {
            self.open.pop_front();
        }
        if self.open.len() > 2 * self.alive as usize + 8 {
            self.open.retain(|(_, it)| it.is_some());
        }
        Some(attempt)
    }

    pub(super) fn expire(&mut self, now: Time) {
        while self.due.is_none() && self.oldest().is_some_and(|it| it.deadline < now) {
            self.end(0);
        }
    }

    pub(super) fn start(&mut self, record: &Arc<Record>, work: &mut Work<'_>) {
        let view = work.view;
        self.expire(work.now);
        let (mut scope, query) = (Scope::of(&view, &**record), &view.program.query);
        for element in scope.rows(query.each.as_ref()) {
            element
                .iter()
                .for_each(|(var, value)| scope.set(*var, value.clone()));
            let key = key_of(record, &view);
            let has_won = self
                .rivals
                .as_ref()
                .is_some_and(|it| it.winner == record.number);
            if has_won || key.contains(&Value::Null) || !scope.passes(&query.first.condition) {
                continue;
            }
            let serial = self.next_serial;
            self.next_serial += 1;
            let rare = (element.is_some() || view.program.pins_keys).then(|| Rare {
                element,
                key: if view.program.pins_keys {
                    key.clone()
                } else {
                    Vec::new()
                },
                addresses: Vec::new(),
            });
            if self.rivals.is_some() {
                self.list_rival(key, serial);
            }
            let attempt = Attempt {
                taken: smallvec![],
                rare: rare.map(Box::new),
                deadline: work.now + self.within,
                step: 0,
                count: 0,
            };
            self.open.push_back((serial, Some(attempt)));
            self.alive += 1;
            self.take(self.open.len() - 1, 0, record, work);
        }
        self.arm(work);
    }

    /// `hits` are sorted by attempt, oldest first.
    pub(super) fn offer(&mut self, record: &Arc<Record>, hits: &[Hit], work: &mut Work<'_>) {
        let view = work.view;
        let key = key_of(record, &view);
        for hits in hits.chunk_by(|a, b| a.waiter.serial == b.waiter.serial) {
            let Some((at, Some(attempt))) = self
                .find(hits[0].waiter.serial)
                .map(|at| (at, &self.open[at].1))
            else {
                continue;
            };
            let current = || {
                hits.iter()
                    .filter(|hit| hit.waiter.version == attempt.taken.len() as u32)
            };
            let was_hit =
                |step, any_event| current().any(|hit| hit.waiter.role == role(step, any_event));
            if current().next().is_some() {
                work.spend(super::units::STEP);
            }
            let mut scope = attempt.scope(&view);
            let mut fits = |at: usize| {
                let step = view.program.step(at).filter(|_| was_hit(at, false));
                step.is_some_and(|step| {
                    let earlier = scope.event(step.var);
                    scope.bind(step.var, record);
                    let fits = scope.passes(&step.condition);
                    earlier
                        .into_iter()
                        .for_each(|earlier| scope.bind(step.var, earlier));
                    fits
                })
            };
            let is_no = |at: usize| {
                view.program
                    .step(at)
                    .is_some_and(|step| step.mode == Mode::No)
            };
            let has_its_key = key.is_empty() || key == key_of(&attempt.taken[0].1, &view);
            let steps = || attempt.listens_to(view.program).filter(|_| has_its_key);
            // The awaited step comes first, then a repetition, and only then what ends the attempt.
            let taker = steps().filter(|at| !is_no(*at)).find(|at| fits(*at));
            let is_ended = taker.is_none()
                && steps().any(|at| {
                    if is_no(at) {
                        fits(at)
                    } else {
                        was_hit(at, true)
                    }
                });
            drop(scope);
            match taker {
                Some(step) => self.take(at, step, record, work),
                None if is_ended => drop(self.end(at)),
                None => current().for_each(|hit| work.channels.put_back(hit)),
            }
        }
    }

    /// Gives an attempt its next event, and then finishes it or has it wait again.
    fn take(&mut self, at: usize, step: usize, record: &Arc<Record>, work: &mut Work<'_>) {
        let (view, program) = (work.view, work.view.program);
        let (serial, Some(attempt)) = &mut self.open[at] else {
            return;
        };
        attempt.taken.push((step as u32, record.clone()));
        self.entries += 1;
        if step == attempt.step as usize {
            attempt.count += 1;
            if attempt.count == program.step(step).and_then(|it| it.times).unwrap_or(1) {
                let next =
                    (step + 1..).find(|at| program.step(*at).is_none_or(|it| it.mode != Mode::No));
                (attempt.step, attempt.count) = (next.expect("the steps end") as u32, 0);
            }
        }
        if program.step(attempt.step as usize).is_none() && !program.ends_in_absence() {
            return self.succeed(at, Some(record), work);
        }
        // All of one program's attempts that this event starts wait under the same keys.
        let start = (attempt.taken.len() == 1 && attempt.rare.is_none())
            .then_some((record.number, view.head.program));
        let addresses = &mut *work.addresses;
        if start.is_none() || addresses.of_start != start {
            addresses.of_start = start;
            // Which subscription comes first, and so computes them, differs after a restore.
            let lap = view.context.meter().lap();
            attempt.addresses(&view, &mut addresses.all);
            view.context.meter().rewind(lap);
        }
        if let Some(rare) = attempt.rare.as_mut().filter(|_| program.pins_keys) {
            rare.addresses.clone_from(&addresses.all);
        }
        attempt.wait(
            *serial,
            &addresses.all,
            &self.channels,
            view.head,
            work.channels,
        );
    }

    fn arm(&mut self, work: &mut Work<'_>) {
        if self.due.is_none() && work.view.program.ends_in_absence() {
            self.due = self.oldest().map(|it| it.deadline);
            work.timers.deadlines.extend(self.timer(work.view.head));
        }
    }

    pub(super) fn on_deadline(&mut self, work: &mut Work<'_>) {
        while let Some(oldest) = self.oldest().filter(|it| it.deadline <= work.now) {
            match work.view.program.step(oldest.step as usize) {
                None => self.succeed(0, None, work),
                Some(_) => drop(self.end(0)),
            }
        }
        self.due = None;
        self.arm(work);
    }

    fn succeed(&mut self, at: usize, last: Option<&Record>, work: &mut Work<'_>) {
        let (view, program, serial) = (&work.view, work.view.program, self.open[at].0);
        let Some(attempt) = self.end(at) else { return };
        let mut scope = attempt.scope(view);
        for aggregate in program.query.aggregates.chunks(1) {
            let (mut totals, mut member) = (Totals::new(aggregate), attempt.scope(view));
            for (_, record) in attempt.taken.iter().filter(|(step, _)| {
                program
                    .step(*step as usize)
                    .is_some_and(|it| it.var == aggregate[0].over)
            }) {
                member.bind(aggregate[0].over, record);
                totals.add(
                    aggregate,
                    Mark {
                        pane: 0,
                        number: record.number,
                    },
                    &mut member,
                );
            }
            scope.set(
                aggregate[0].var,
                view.totaled(totals.values(aggregate)).pop().into(),
            );
        }
        let first = &attempt.taken[0].1;
        let causes = attempt
            .taken
            .iter()
            .flat_map(|(_, record)| record.causes.iter().copied());
        let plain = |out: &mut Vec<u8>| match program.gives_event {
            true => out.extend_from_slice(&first.json),
            false => write_steps(
                program,
                attempt.taken.iter().map(|(step, record)| (*step, record)),
                out,
            ),
        };
        let passed = work
            .drafts
            .add(
                view,
                &mut scope,
                ([first.number, serial, 0], Trigger::event(first.is_past)),
                causes,
                plain,
            )
            .expect("it does not look ahead");
        if let Some(rivals) = self.rivals.as_mut().filter(|_| passed) {
            rivals.winner = last.map_or(0, |record| record.number);
            for rival in rivals
                .by_key
                .remove(&key_of(first, view))
                .unwrap_or_default()
            {
                self.find(rival).map(|at| self.end(at));
            }
        }
    }

    fn list_rival(&mut self, key: Vec<Value>, serial: u64) {
        let mut rivals = self.rivals.take().unwrap_or_default();
        if rivals.listed > 2 * self.alive as usize + 8 {
            rivals.by_key.retain(|_, serials| {
                serials.retain(|serial| {
                    self.find(*serial)
                        .is_some_and(|at| self.open[at].1.is_some())
                });
                !serials.is_empty()
            });
            rivals.listed = self.alive as usize;
        }
        rivals.by_key.entry(key).or_default().push(serial);
        rivals.listed += 1;
        self.rivals = Some(rivals);
    }
}

impl Attempt {
    #[inline]
    fn wait(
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
    fn listens_to<'a>(&self, program: &'a Program) -> impl Iterator<Item = usize> + use<'a> {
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

    fn addresses(&self, view: &View<'_>, all: &mut Vec<Address>) {
        let (program, mut scope) = (view.program, self.scope(view));
        all.clear();
        for step in self.listens_to(program) {
            // `by` reads the first step's variable, which any of the attempt's events will do for.
            let filing = &program.ties[step].other;
            all.push((
                role(step, false),
                filing.keys(&mut scope),
                filing.level(&mut scope).unwrap_or(f64::NEG_INFINITY),
            ));
            if program.step(step).is_some_and(|it| it.mode == Mode::Next) {
                all.push((
                    role(step, true),
                    Filing::by(program.by()).keys(&mut scope),
                    f64::NEG_INFINITY,
                ));
            }
        }
    }

    fn scope<'a>(&'a self, view: &'a View<'a>) -> Scope<'a, Record> {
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

#[inline]
fn key_of(record: &Record, view: &View<'_>) -> Vec<Value> {
    if view.program.by().is_empty() {
        return Vec::new();
    }
    // It is also asked for waiters that have ended, of which a restored engine has none.
    let (lap, by) = (view.context.meter().lap(), view.program.by().iter());
    let key = by.map(|key| Scope::of(view, record).get(key)).collect();
    view.context.meter().rewind(lap);
    key
}

/// Writes the object of the named steps' events, which are given in order with their steps.
pub(super) fn write_steps<'a>(
    program: &Program,
    taken: impl Iterator<Item = (u32, &'a Arc<Record>)>,
    out: &mut Vec<u8>,
) {
    let (taken, start): (SmallVec<[_; 4]>, _) = (taken.collect(), out.len());
    out.push(b'{');
    for events in taken.chunk_by(|a, b| a.0 == b.0) {
        let step = program
            .step(events[0].0 as usize)
            .expect("it took this step");
        let Some(name) = &step.name else { continue };
        out.extend((out.len() > start + 1).then_some(b','));
        Value::from(name.clone()).write_json(out);
        out.push(b':');
        out.extend(step.times.map(|_| b'['));
        for (at, (_, record)) in events.iter().enumerate() {
            out.extend((at > 0).then_some(b','));
            out.extend_from_slice(&record.json);
        }
        out.extend(step.times.map(|_| b']'));
    }
    out.push(b'}');
}
