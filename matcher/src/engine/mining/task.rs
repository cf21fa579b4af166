//! The windows of one `run`, and what its task is told when.
//!
//! Unlike an aggregate, a task is told the moment that an event leaves: other subscriptions may be
//! asking its model meanwhile.
//!
//! Cost: a lookup of the key, and one call for each event that enters or leaves. A window keeps its
//! events only for a task that wants to see them leave.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashMap;
use harken_lang::ir::{Run, WindowKind};
use harken_lang::{Duration, Path, TableName, Time, Topic, Value};
use harken_mining::script::{Binding, Held};
use harken_mining::{Fault, Instance, Output, state};

use super::population::Population;
use crate::checkpoint::{Codec, Read, Reader, Writer, codec, damaged};
use crate::cow::{Frozen, Slots};
use crate::reader::{Causes, MOST_CAUSES};
use crate::tiers::{CohortId, Feed, combination};

type Models = BTreeMap<Topic, Population>;

pub(super) struct Task {
    pub binding: Binding,
    pub table: Option<TableName>,
    pub private: Population,
    run: Run,
    /// Its number among all runs.
    id: u64,
    cap: usize,
    groups: Slots<Group>,
    by_key: HashMap<Vec<Value>, usize>,
    /// Each group's next deadline, with the number of its oldest event.
    due: BTreeSet<(Time, u64, usize)>,
    /// How many events have come, each counted under each of its keys, and how many are held.
    taken: u64,
    held: usize,
    /// When it reports, if it has no window and its input has ended.
    ends: Option<Time>,
}

/// One key's window.
#[derive(Clone, Default)]
pub(super) struct Group {
    key: Vec<Value>,
    held: Held,
    /// Those of the events that it holds. With no window, that of the first.
    numbers: VecDeque<u64>,
    rows: u64,
    causes: Causes,
    due: Option<Time>,
}

/// What came of some calls.
#[derive(Default)]
pub(super) struct Yield {
    pub results: Vec<(Value, Causes)>,
    pub jobs: Vec<(harken_mining::Job, Vec<Value>, Causes)>,
    /// Whether its event's results are muted; nothing if no event set it off.
    pub muted: Option<Option<CohortId>>,
    pub unfit: Option<String>,
    pub capped: Option<String>,
    pub is_overgrown: bool,
    pub calls: u64,
}

/// One key's model and window, for the length of some calls.
struct Calls<'a> {
    binding: &'a Binding,
    run: &'a Run,
    instance: &'a mut Instance,
    group: &'a mut Group,
    now: Time,
    done: &'a mut Yield,
}

impl Calls<'_> {
    fn call(
        &mut self,
        causes: Option<&Causes>,
        call: impl FnOnce(&Binding, &mut Instance, &mut Held, &mut Output),
    ) {
        if self.done.capped.is_some() {
            return;
        }
        self.done.calls += 1;
        let mut out = Output::default();
        call(self.binding, self.instance, &mut self.group.held, &mut out);
        let (key, causes) = (&self.group.key, causes.unwrap_or(&self.group.causes));
        let results = out
            .results
            .into_iter()
            .map(|it| (self.run.keyed(key, it), causes.clone()));
        self.done.results.extend(results);
        self.done.jobs.extend(
            out.jobs
                .into_iter()
                .map(|it| (it, key.clone(), causes.clone())),
        );
        for fault in out.faults {
            match fault {
                Fault::Capped(reason) => self.done.capped.get_or_insert(reason),
                other => self.done.unfit.get_or_insert(other.to_string()),
            };
        }
    }

    fn enter(&mut self, number: u64, event: &Value, causes: &Causes) {
        let (group, now) = (&mut *self.group, self.now);
        if self.run.window.is_some() || group.numbers.is_empty() {
            group.numbers.push_back(number);
        }
        group.rows += 1;
        group.causes.extend_from_slice(causes);
        group.causes.sort_unstable();
        group.causes.dedup();
        group
            .causes
            .drain(..group.causes.len().saturating_sub(MOST_CAUSES));
        self.call(Some(causes), |it, on, held, out| {
            it.enter(on, held, event, now, out)
        });
    }

    fn report(&mut self) {
        let now = self.now;
        self.call(None, |it, on, held, out| it.report(on, held, now, out));
    }

    fn leave(&mut self) {
        self.group.numbers.pop_front();
        self.call(None, |it, on, held, out| it.leave(on, held, out));
    }

    fn leave_before(&mut self, horizon: Time) {
        while self.done.capped.is_none()
            && self
                .group
                .held
                .oldest()
                .is_some_and(|it| it < horizon || horizon == Time::MAX)
        {
            self.leave();
        }
    }

    fn arrive(&mut self, number: u64, event: &Value, feed: &Feed) {
        let (now, is_first) = (self.now, self.group.held.is_empty());
        match &self.run.window {
            Some(WindowKind::While(..)) if !feed.goes_on => {
                // A run that has not lasted long enough to report says nothing at its end either.
                if !is_first && self.group.due.take().is_none() {
                    self.report();
                }
                return self.leave_before(Time::MAX);
            }
            // Between two hopping windows that do not touch, an event is in neither.
            Some(WindowKind::Fixed(grid)) if grid.first_ending_after(now).0 > now => return,
            Some(WindowKind::Rows { size, .. }) if self.group.rows >= *size => self.leave(),
            _ => {}
        }
        self.enter(number, event, &feed.causes);
        let due = &mut self.group.due;
        match &self.run.window {
            None => {}
            Some(WindowKind::Fixed(grid)) => {
                _ = due.get_or_insert(grid.first_ending_after(now).1 - Duration::NANOSECOND)
            }
            Some(WindowKind::Session(gap)) => *due = Some(now + *gap),
            Some(WindowKind::Sliding(length)) => {
                due.get_or_insert(now + *length);
                self.report();
            }
            Some(WindowKind::Rows { size, every }) => {
                let beyond = self.group.rows.checked_sub(*size);
                if beyond.is_some_and(|it| it % every == 0) {
                    self.report();
                }
            }
            Some(WindowKind::While(..)) if !is_first => {}
            Some(WindowKind::While(_, Some(length))) => *due = Some(now + *length),
            Some(WindowKind::While(_, None)) => self.report(),
        }
    }

    fn on_deadline(&mut self) {
        self.group.due = None;
        match &self.run.window {
            Some(WindowKind::Fixed(grid)) => {
                self.report();
                let end = self.now + Duration::NANOSECOND;
                let (next_start, next_end) = grid.first_ending_after(end);
                self.leave_before(if next_end > end {
                    next_start
                } else {
                    Time::MAX
                });
                self.group.due = self
                    .group
                    .held
                    .oldest()
                    .map(|_| next_end - Duration::NANOSECOND);
            }
            Some(WindowKind::Sliding(length)) => {
                self.leave();
                self.group.due = self.group.held.oldest().map(|oldest| oldest + *length);
            }
            Some(WindowKind::Session(_)) => {
                self.report();
                self.leave_before(Time::MAX);
            }
            _ => self.report(),
        }
    }
}

impl Group {
    fn deadline(&self, id: usize) -> Option<(Time, u64, usize)> {
        Some((self.due?, *self.numbers.front()?, id))
    }
}

impl Task {
    pub(super) fn new(binding: Binding, run: &Run, table: Option<&TableName>, id: u64) -> Task {
        Task {
            binding,
            table: table.cloned(),
            private: Population::default(),
            run: run.clone(),
            id,
            cap: usize::MAX,
            groups: Slots::default(),
            by_key: HashMap::default(),
            due: BTreeSet::new(),
            taken: 0,
            held: 0,
            ends: None,
        }
    }

    pub(super) fn configure(&mut self, cap: usize, defers: bool, time: Option<&Path>) {
        let usual = Path::key("time");
        let time = Some(time.unwrap_or(&usual));
        self.cap = cap;
        self.binding = self
            .binding
            .clone()
            .with(|it| it.id(self.id).cap(cap).deferring(defers).time_field(time));
    }

    pub(super) fn entries(&self) -> usize {
        self.held.max(self.groups.len()) + self.private.entries()
    }

    /// How many events its windows hold, and how many keys have one.
    pub(super) fn windows(&self) -> (usize, usize) {
        (
            self.held,
            self.run.window.as_ref().map_or(0, |_| self.groups.len()),
        )
    }

    pub(super) fn next_due(&self) -> Option<Time> {
        self.due.first().map(|it| it.0).or(self.ends)
    }

    /// Takes an event under each of its keys.
    pub(super) fn take(
        &mut self,
        feed: Feed,
        event: &Value,
        now: Time,
        models: &mut Models,
    ) -> Yield {
        let combinations = feed
            .choices
            .iter()
            .fold(1_usize, |count, it| count.saturating_mul(it.len()));
        let mut done = Yield {
            muted: Some(feed.muted),
            is_overgrown: combinations > self.cap,
            ..Yield::default()
        };
        for choice in 0..combinations {
            if done.is_overgrown || done.capped.is_some() {
                break;
            }
            self.taken += 1;
            let (key, number) = (combination(&feed.choices, choice), self.taken);
            self.visit(key, now, models, &mut done, |it| {
                it.arrive(number, event, &feed)
            });
        }
        done
    }

    /// Goes through the deadlines at `now`.
    pub(super) fn wake(&mut self, now: Time, models: &mut Models) -> Yield {
        if self.ends.take_if(|it| *it <= now).is_some() {
            return self.report_all(now, models);
        }
        let mut done = Yield::default();
        while done.capped.is_none()
            && let Some(&(_, _, id)) = self.due.first().filter(|it| it.0 <= now)
        {
            let key = self.groups[id].key.clone();
            self.visit(key, now, models, &mut done, |it| it.on_deadline());
        }
        done
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ends.is_some()
    }

    /// Has a task with no window report at `time`.
    pub(super) fn end_at(&mut self, time: Time) -> Yield {
        let waits_for_the_end =
            self.run.window.is_none() && self.table.is_none() && self.binding.run().reports();
        self.ends = waits_for_the_end.then_some(time);
        Yield::default()
    }

    /// Has a task with no window report on all that it has seen.
    pub(super) fn report_all(&mut self, now: Time, models: &mut Models) -> Yield {
        let mut done = Yield::default();
        for key in self
            .keys()
            .into_iter()
            .filter(|_| self.run.window.is_none())
            .collect::<Vec<_>>()
        {
            self.visit(key, now, models, &mut done, |it| it.report());
        }
        done
    }

    /// Takes in the outcome of a job of one key.
    pub(super) fn resume(
        &mut self,
        key: Vec<Value>,
        outcome: &[u8],
        causes: &Causes,
        now: Time,
        models: &mut Models,
    ) -> Yield {
        let mut done = Yield::default();
        self.visit(key, now, models, &mut done, |calls| {
            calls.call(Some(causes), |it, on, _, out| {
                it.run().resume(on, outcome, now, out)
            });
        });
        done
    }

    /// Has every event leave a shared model, and keeps quiet about it.
    pub(super) fn empty(&mut self, models: &mut Models) {
        if self.shared(models).is_some() {
            for key in self.keys() {
                self.visit(key, Time::MIN, models, &mut Yield::default(), |it| {
                    it.leave_before(Time::MAX)
                });
            }
        }
    }

    /// Frees what a shared model keeps for this task alone.
    pub(super) fn close(&self, models: &mut Models) {
        if let Some(population) = self.shared(models) {
            population.change_all(|it| self.binding.run().close(it));
        }
    }

    fn shared<'a>(&self, models: &'a mut Models) -> Option<&'a mut Population> {
        let model = self.binding.model()?;
        let population = models.get_mut(&Topic::new(model.owner().clone(), model.name().clone()));
        population.filter(|it| it.declaration.as_ref() == Some(model))
    }

    /// Those of its groups, the oldest first.
    fn keys(&self) -> Vec<Vec<Value>> {
        let mut groups: Vec<_> = self.groups.iter().map(|it| it.1).collect();
        groups.sort_by_key(|it| it.numbers.front());
        groups.into_iter().map(|it| it.key.clone()).collect()
    }

    /// Makes calls for one key, and keeps the books of its window and its model.
    fn visit(
        &mut self,
        key: Vec<Value>,
        now: Time,
        models: &mut Models,
        done: &mut Yield,
        make: impl FnOnce(&mut Calls<'_>),
    ) {
        let Task {
            binding,
            run,
            groups,
            by_key,
            ..
        } = self;
        let has_group = run.window.is_some() || binding.run().reports();
        let id = has_group.then(|| match by_key.get(&key) {
            Some(id) => *id,
            None => {
                let id = groups.insert(Group {
                    key: key.clone(),
                    ..Group::default()
                });
                *by_key.entry(key.clone()).or_insert(id)
            }
        });
        let mut passing = Group::default();
        let group = match id {
            Some(id) => &mut groups[id],
            None => {
                passing.key.clone_from(&key);
                &mut passing
            }
        };
        let population = match binding.model() {
            None => &mut self.private,
            Some(model) => {
                let name = Topic::new(model.owner().clone(), model.name().clone());
                models
                    .entry(name)
                    .or_insert_with(|| Population::of(Some(model)))
            }
        };
        let (deadline, entries) = (id.and_then(|id| group.deadline(id)), population.entries());
        self.held -= group.held.len();
        population.change(
            &key,
            || binding.blank(),
            |instance| {
                make(&mut Calls {
                    binding,
                    run,
                    instance,
                    group,
                    now,
                    done,
                });
            },
        );
        self.held += group.held.len();
        // Of those who share a model, only one who adds to it answers for its size.
        done.is_overgrown |= population.entries() > self.cap.max(entries);
        if let Some(id) = id {
            if deadline != group.deadline(id) {
                deadline.into_iter().for_each(|it| _ = self.due.remove(&it));
                self.due.extend(group.deadline(id));
            }
            if group.numbers.is_empty() {
                by_key.remove(&groups.remove(id).key);
            }
        }
        done.is_overgrown |= self.entries() > self.cap;
    }

    pub(super) fn save(&mut self) -> Saved {
        Saved {
            id: self.id,
            taken: self.taken,
            ends: self.ends,
            groups: self.groups.share(),
        }
    }

    /// Fills one that is new, which must then be configured again.
    pub(super) fn restore(&mut self, saved: Saved) {
        (self.id, self.taken, self.ends) = (saved.id, saved.taken, saved.ends);
        self.groups = saved.groups.thaw();
        for (id, group) in self.groups.iter() {
            self.by_key.insert(group.key.clone(), id);
            self.due.extend(group.deadline(id));
            self.held += group.held.len();
        }
    }
}

pub(super) struct Saved {
    id: u64,
    taken: u64,
    ends: Option<Time>,
    groups: Frozen<Group>,
}

codec!(Saved {
    id,
    taken,
    ends,
    groups
});
codec!(Group {
    key,
    held,
    numbers,
    rows,
    causes,
    due
});

impl Codec for Held {
    fn write(&self, out: &mut Writer) {
        out.bytes(&state::encode(self));
    }

    fn read(input: &mut Reader<'_>) -> Read<Held> {
        state::decode(input.bytes()?).map_err(damaged)
    }
}
