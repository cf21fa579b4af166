//! Sequences. An attempt waits on the channels of the steps that could move or end it, under its
//! own keys, so an event meets only the attempts that it may concern.
//!
//! Invariant: attempts lie in the order in which they started, which is that of their deadlines.

mod attempt;
mod save;

use std::sync::Arc;

use attempt::{Address, Attempt, Rare, key_of, role};
use foldhash::HashMap;
use harken_lang::eval::Scope;
use harken_lang::ir::Mode;
use harken_lang::{Duration, Time, Value};
pub(super) use save::Saved;
use smallvec::{SmallVec, smallvec};

use super::channel::{Hit, Waiter};
use super::debut::Trigger;
use super::filing::Key;
use super::timers::{Deadline, Timer};
use super::{Head, Work};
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
    by_key: HashMap<Key, Vec<u64>>,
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
                    Key::new()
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
        attempt.bind_totals(view, &mut scope);
        let first = &attempt.taken[0].1;
        let causes = attempt
            .taken
            .iter()
            .flat_map(|(_, record)| record.causes.iter().copied());
        let plain = |out: &mut Vec<u8>| match program.gives_event {
            true => out.extend_from_slice(&first.json),
            false => program.write_steps(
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

    fn list_rival(&mut self, key: Key, serial: u64) {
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
