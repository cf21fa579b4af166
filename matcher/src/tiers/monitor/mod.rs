//! The monitor, for queries that look ahead.
//!
//! A *task* is a formula that is not decided yet: an event's, or that of one member of a range.
//! Evaluating it is three-valued, and opens a *probe* for each subquery that has to wait. A probe
//! takes its past from a store, once, and then waits on a channel under its keys and on a timer.
//! When it is decided, its task alone is evaluated again, and so on upwards.
//!
//! An aggregate that equalities alone tie to the rest does not listen at all: its probe waits for
//! the timer, and then reads running summaries.
//!
//! Cost: an event pays for the open probes under its keys, and for the tasks that it decides.

mod save;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::eval::{Outcome, Pending, Scope};
use harken_lang::ir::{Question, Range, Side, Var};
use harken_lang::{Time, Value};

pub(super) use save::Saved;

use super::channel::{Hit, Waiter};
use super::filing::Keys;
use super::program::Inner;
use super::select::Row;
use super::store::Stretch;
use super::timers::{Deadline, Timer};
use super::totals::{Contributions, Mark, Totals, contributions};
use super::view::{View, select};
use super::{Head, Work};
use crate::cow::Slots;
use crate::reader::Record;

/// A subquery's number, and the values that it reads besides events.
type Asked = (usize, Vec<(Var, Value)>);

#[derive(Clone)]
struct Bindings {
    row: Row,
    members: Vec<(Var, Arc<Record>)>,
    values: Vec<(Var, Value)>,
    /// By subquery: what the summaries said when the row arrived.
    summaries: Arc<[Value]>,
}

#[derive(Clone)]
enum Answer {
    Open(usize),
    Known(Value),
}

#[derive(Clone)]
struct Task {
    bindings: Bindings,
    /// The probe whose newest binding is the member to decide; none for a row.
    probe: Option<usize>,
    answers: HashMap<Asked, Answer>,
}

#[derive(Clone)]
struct Probe {
    serial: u64,
    task: usize,
    asked: Asked,
    bindings: Bindings,
    stretch: Stretch,
    is_closed: bool,
    /// Whether it waits on a channel; and if its keys are pinned, under which, and at what level.
    listens: bool,
    pinned: Option<Box<(Keys, f64)>>,
    undecided: BTreeSet<usize>,
    totals: Totals,
}

/// One evaluation's window on a task: what it knows, and what it finds that it must ask.
pub(super) struct Memo<'a> {
    answers: Option<&'a HashMap<Asked, Answer>>,
    summaries: &'a [Value],
    wanted: RefCell<Vec<Asked>>,
}

impl Memo<'_> {
    pub(super) fn recall(&self, at: usize, inner: &Inner, scope: &Scope<'_, Record>) -> Outcome {
        if inner.is_summary {
            return Ok(self.summaries[at].clone());
        }
        let values = inner.free.iter().filter(|var| scope.event(**var).is_none());
        let asked = (
            at,
            values
                .map(|var| (*var, scope.read(*var, &Default::default())))
                .collect(),
        );
        match self.answers.and_then(|answers| answers.get(&asked)) {
            Some(Answer::Known(value)) => return Ok(value.clone()),
            Some(Answer::Open(_)) => {}
            None => self.wanted.borrow_mut().push(asked),
        }
        Err(Pending)
    }
}

impl Bindings {
    /// Evaluates something under these bindings. If it is pending, gives what it must ask.
    fn evaluate<T>(
        &self,
        view: View<'_>,
        answers: Option<&HashMap<Asked, Answer>>,
        run: impl for<'s> FnOnce(&'s View<'s>, &mut Scope<'s, Record>) -> Outcome<T>,
    ) -> Result<T, Vec<Asked>> {
        let memo = Memo {
            answers,
            summaries: &self.summaries,
            wanted: RefCell::default(),
        };
        let view = View {
            memo: Some(&memo),
            ..view
        };
        let mut scope = self.row.scope(&view);
        self.members
            .iter()
            .for_each(|(var, record)| scope.bind(*var, record));
        self.values
            .iter()
            .for_each(|(var, value)| scope.set(*var, value.clone()));
        run(&view, &mut scope).map_err(|Pending| memo.wanted.take())
    }
}

#[derive(Default)]
pub(super) struct Monitor {
    tasks: Slots<Task>,
    probes: Slots<Probe>,
    /// Tasks to evaluate. One that has gone, or whose slot is another's now, does no harm.
    ready: Vec<usize>,
    /// What the probes' aggregates hold.
    kept: usize,
    next_serial: u64,
    at_deadline: bool,
}

impl Monitor {
    pub(super) fn entries(&self) -> usize {
        self.tasks.len() + self.kept
    }

    pub(super) fn awaits(&self, waiter: &Waiter) -> bool {
        self.probes
            .get(waiter.version as usize)
            .is_some_and(|probe| probe.serial == waiter.serial)
    }

    pub(super) fn timers(&self, head: &Head) -> impl Iterator<Item = Timer> {
        self.probes
            .iter()
            .map(|(id, probe)| timer(id, probe.stretch, head))
    }

    /// Each open range: whose it is, of which subquery, and when it closes.
    pub(super) fn progress(&self) -> impl Iterator<Item = (&Record, usize, Time)> {
        self.probes.iter().map(|(_, probe)| {
            (
                &*probe.bindings.row.record,
                probe.asked.0,
                probe.stretch.times.1,
            )
        })
    }

    pub(super) fn start(&mut self, record: &Arc<Record>, work: &mut Work<'_>) {
        let view = work.view;
        let subqueries = view.program.subqueries.iter().enumerate();
        let summaries: Arc<[Value]> = subqueries
            .map(|(at, it)| {
                it.is_summary
                    .then(|| view.answer(at, &mut Scope::of(&view, record)))
                    .into()
            })
            .collect();
        for row in Row::all(record, &view) {
            let bindings = Bindings {
                row,
                members: Vec::new(),
                values: Vec::new(),
                summaries: summaries.clone(),
            };
            self.ready.push(self.tasks.insert(Task {
                bindings,
                probe: None,
                answers: HashMap::default(),
            }));
        }
        self.run(false, work);
    }

    pub(super) fn offer(&mut self, record: &Arc<Record>, hits: &[Hit], work: &mut Work<'_>) {
        // A probe is hit once for each key that it shares with the event.
        for hits in hits.chunk_by(|a, b| a.waiter.serial == b.waiter.serial) {
            let (waiter, id) = (&hits[0].waiter, hits[0].waiter.version as usize);
            if self.awaits(waiter) && self.probes[id].stretch.contains(record) {
                self.admit(id, record, work);
            }
            if self.awaits(waiter) {
                hits.iter().for_each(|hit| work.channels.put_back(hit));
            }
        }
        self.run(false, work);
    }

    pub(super) fn on_deadline(&mut self, id: u32, work: &mut Work<'_>) {
        let (id, probe) = (id as usize, &mut self.probes[id as usize]);
        probe.is_closed = true;
        if work.view.program.subqueries[probe.asked.0]
            .summaries
            .is_empty()
        {
            self.close_if_done(id, work);
        } else {
            let value = probe.bindings.evaluate(work.view, None, |view, scope| {
                view.answer_as_it_closes(probe.asked.0, probe.stretch, scope)
            });
            self.decide(id, value.unwrap_or_default(), work);
        }
        self.run(true, work);
    }

    fn run(&mut self, at_deadline: bool, work: &mut Work<'_>) {
        self.at_deadline = at_deadline;
        while let Some(id) = self.ready.pop() {
            let Some(task) = self
                .tasks
                .get(id)
                .filter(|_| self.entries() <= work.view.cap)
            else {
                continue;
            };
            let outcome = task
                .bindings
                .evaluate(work.view, Some(&task.answers), |view, scope| {
                    match task.probe {
                        None => task.bindings.row.conclude(view, work.drafts).map(|_| None),
                        Some(probe) => {
                            test_member(&view.program.subqueries[self.probes[probe].asked.0], scope)
                        }
                    }
                });
            match outcome {
                Err(wanted) => wanted
                    .into_iter()
                    .for_each(|asked| self.open(id, asked, work)),
                Ok(verdict) => {
                    let task = self.drop_task(id, work);
                    if let (Some(probe), Some((_, member))) =
                        (task.probe, task.bindings.members.last())
                    {
                        self.probes[probe].undecided.remove(&id);
                        self.count(probe, member.number, verdict, work);
                    }
                }
            }
        }
    }

    fn open(&mut self, task: usize, asked: Asked, work: &mut Work<'_>) {
        let (view, at) = (work.view, asked.0);
        if self.tasks[task].answers.contains_key(&asked) {
            return;
        }
        let (inner, mut bindings) = (
            &view.program.subqueries[at],
            self.tasks[task].bindings.clone(),
        );
        bindings.values.clone_from(&asked.1);
        let located = bindings.evaluate(view, None, |_, scope| {
            let stretch = view.stretch(inner, scope);
            let address = inner.ties.other.address(scope);
            Ok((stretch, address, view.members(at, stretch, scope)))
        });
        let Ok((stretch, (keys, level), members)) = located else {
            unreachable!("bounds and keys hold no subquery")
        };
        let is_behind = matches!(
            inner.subquery.range,
            Range::Around {
                side: Side::Before,
                ..
            }
        );
        let has_ended = is_behind
            || stretch.times.1 < work.now
            || (stretch.times.1 == work.now && self.at_deadline);

        self.next_serial += 1;
        let (serial, totals) = (self.next_serial, Totals::new(inner.aggregates()));
        self.kept += totals.entries();
        let id = self.probes.insert(Probe {
            serial,
            task,
            asked: asked.clone(),
            bindings,
            stretch,
            is_closed: false,
            listens: false,
            pinned: None,
            undecided: BTreeSet::new(),
            totals,
        });
        self.tasks[task].answers.insert(asked, Answer::Open(id));
        if !has_ended && !inner.summaries.is_empty() {
            work.timers.deadlines.insert(timer(id, stretch, view.head));
            return;
        }
        for member in members {
            self.admit(id, member, work);
            if !self.probes.contains(id) {
                return;
            }
        }
        match view.head.lookups[at].channel.filter(|_| !has_ended) {
            Some(channel) => {
                let probe = &mut self.probes[id];
                probe.listens = true;
                probe.pinned =
                    (inner.ties.other.is_pinned).then(|| Box::new((keys.clone(), level)));
                work.channels
                    .wait(channel, &keys, probe.waiter(id, level, view.head));
                work.timers.deadlines.insert(timer(id, stretch, view.head));
            }
            None => {
                self.probes[id].is_closed = true;
                self.close_if_done(id, work);
            }
        }
    }

    /// Tests an event of a probe's range. It becomes a task only if that has to wait.
    fn admit(&mut self, id: usize, member: &Arc<Record>, work: &mut Work<'_>) {
        work.spend(super::units::STEP);
        let probe = &mut self.probes[id];
        let inner = &work.view.program.subqueries[probe.asked.0];
        probe
            .bindings
            .members
            .push((inner.subquery.var, member.clone()));
        let outcome = probe
            .bindings
            .evaluate(work.view, None, |_, scope| test_member(inner, scope));
        if outcome.is_err() {
            let task = self.tasks.insert(Task {
                bindings: probe.bindings.clone(),
                probe: Some(id),
                answers: HashMap::default(),
            });
            probe.undecided.insert(task);
            self.ready.push(task);
        }
        probe.bindings.members.pop();
        if let Ok(verdict) = outcome {
            self.count(id, member.number, verdict, work);
        }
    }

    fn count(
        &mut self,
        id: usize,
        number: u64,
        verdict: Option<Contributions>,
        work: &mut Work<'_>,
    ) {
        let probe = &mut self.probes[id];
        let inner = &work.view.program.subqueries[probe.asked.0];
        if let Some(values) = verdict {
            if inner.subquery.question == Question::Exists {
                return self.decide(id, true.into(), work);
            }
            self.kept -= probe.totals.entries();
            probe
                .totals
                .add_values(inner.aggregates(), Mark::unpaned(number), &values);
            self.kept += probe.totals.entries();
        }
        self.close_if_done(id, work);
    }

    fn close_if_done(&mut self, id: usize, work: &mut Work<'_>) {
        let probe = &mut self.probes[id];
        if !probe.is_closed || !probe.undecided.is_empty() {
            return;
        }
        let inner = &work.view.program.subqueries[probe.asked.0];
        self.kept -= probe.totals.entries();
        let totals = work.view.totaled(probe.totals.values(inner.aggregates()));
        self.kept += probe.totals.entries();
        let value = match inner.subquery.question {
            Question::Exists => false.into(),
            _ => probe
                .bindings
                .evaluate(work.view, None, |_, scope| select(inner, totals, scope))
                .unwrap_or_default(),
        };
        self.decide(id, value, work);
    }

    fn decide(&mut self, id: usize, value: Value, work: &mut Work<'_>) {
        let probe = self.drop_probe(id, work);
        self.tasks[probe.task]
            .answers
            .insert(probe.asked, Answer::Known(value));
        if self.ready.last() != Some(&probe.task) {
            self.ready.push(probe.task);
        }
    }

    fn drop_probe(&mut self, id: usize, work: &mut Work<'_>) -> Probe {
        let probe = self.probes.remove(id);
        self.kept -= probe.totals.entries();
        work.timers
            .deadlines
            .remove(&timer(id, probe.stretch, work.view.head));
        probe
            .undecided
            .iter()
            .for_each(|task| drop(self.drop_task(*task, work)));
        probe
    }

    fn drop_task(&mut self, id: usize, work: &mut Work<'_>) -> Task {
        let task = self.tasks.remove(id);
        for answer in task.answers.values() {
            if let Answer::Open(probe) = answer {
                self.drop_probe(*probe, work);
            }
        }
        task
    }
}

impl Probe {
    fn waiter(&self, id: usize, level: f64, head: &Head) -> Waiter {
        Waiter {
            operator: head.own,
            serial: self.serial,
            version: id as u32,
            role: 0,
            deadline: self.stretch.times.1,
            level,
        }
    }
}

/// What the bound member gives the subquery's aggregates, if it meets the condition.
fn test_member(inner: &Inner, scope: &mut Scope<'_, Record>) -> Outcome<Option<Contributions>> {
    scope
        .holds(&inner.subquery.condition)?
        .then(|| contributions(inner.aggregates(), scope))
        .transpose()
}

fn timer(probe: usize, stretch: Stretch, head: &Head) -> Timer {
    (
        stretch.times.1,
        head.subscription,
        Deadline::Operator(head.own.slot() as u32, probe as u32),
    )
}
