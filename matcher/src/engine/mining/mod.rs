//! The mining tier: what takes a query's results where they are not simply delivered.
//!
//! The other tiers find a query's events as they would for any subscription. Its *miner* then takes
//! those drafts, and puts its own in their place.
//!
//! | module | job |
//! |---|---|
//! | `declare` | aggregates, model types and models in the catalog |
//! | `task` | the windows of a `run`, and what its task is told when |
//! | `population` | a model's instances, one for each key |
//! | `trigger` | subscriptions and queries that results set off |
//! | `job` | slow work, which a live engine hands out |
//! | `inspect`, `save` | all that for people, and for checkpoints |

mod declare;
mod echo;
mod inspect;
mod job;
mod population;
mod save;
mod task;
mod trigger;

use std::collections::BTreeMap;

pub(super) use declare::Declaring;
use harken_lang::eval::view_key;
use harken_lang::ir::Ending;
use harken_lang::{
    Library, Name, Path, Subscription, Table, TableName, Tables, Time, Topic, Value,
};
use harken_mining::Registry;
use harken_mining::script::Binding;
pub use inspect::ModelState;
use job::Jobs;
pub use job::{Job, Worker};
use population::Population;
pub(super) use save::{Libraries, SavedMining};
use task::{Task, Yield};
use trigger::Trigger;

use super::domain::{AT_ONCE, Cause, Place};
use super::flow::Audience;
use super::policy::{RowChange, Shown};
use super::{Engine, Notice, Output};
use crate::reader::Record;
use crate::tiers::{Context, Feed, units};

#[derive(Default)]
pub(super) struct Mining {
    pub registry: Registry,
    /// By owner.
    libraries: BTreeMap<Name, Library>,
    /// Of declared models that have been used, under their owners and names.
    models: BTreeMap<Topic, Population>,
    pub views: Tables,
    /// By operator.
    miners: BTreeMap<u32, Miner>,
    /// The operators that are yet to go through their tables.
    untrained: Vec<u32>,
    jobs: Jobs,
    /// Numbers the runs, so that a shared model can tell their windows apart.
    runs: u64,
    /// Whether a trigger has changed which fields are wanted, since this was last cleared.
    pub has_rewired: bool,
}

struct Miner {
    role: Role,
    /// How many events did not fit.
    skipped: u64,
}

enum Role {
    Task(Box<Task>),
    /// With the path of its key.
    View(Path),
    Trigger(Box<Trigger>),
}

impl Mining {
    pub(super) fn entries(&self) -> usize {
        let own = self.miners.values().map(|miner| match &miner.role {
            Role::Task(task) => task.entries(),
            Role::Trigger(trigger) => trigger.entries(),
            Role::View(_) => 0,
        });
        let shared = self.models.values().map(Population::entries);
        own.chain(shared)
            .chain(self.views.iter().map(|it| it.2.len()))
            .sum()
    }

    pub(super) fn forget_models(&mut self) {
        self.models.clear();
    }

    pub(super) fn forget_model(&mut self, model: &Topic) {
        self.models.remove(model);
    }

    pub(super) fn has_untrained(&self) -> bool {
        !self.untrained.is_empty()
    }

    pub(super) fn serves(&self, operator: u32) -> bool {
        self.miners.contains_key(&operator)
    }
}

impl Engine {
    /// Gives a new operator its miner, if its query has an ending.
    pub(super) fn start_mining(&mut self, operator: u32, subscription: &Subscription) {
        let Some(role) = self.role(operator, subscription) else {
            return;
        };
        self.mining
            .untrained
            .extend(subscription.trained_on().map(|_| operator));
        self.mining
            .miners
            .insert(operator, Miner { role, skipped: 0 });
        self.open_tap(operator);
        self.note_learning(subscription);
    }

    fn role(&mut self, operator: u32, subscription: &Subscription) -> Option<Role> {
        let Topic { owner, name } = subscription.topic();
        Some(match subscription.plan().query.ending.as_deref()? {
            Ending::View(key) => {
                self.mining.views.put(owner, name, Table::new(""));
                Role::View(key.clone())
            }
            Ending::Trigger(written) => {
                Role::Trigger(Box::new(Trigger::new(subscription, written)))
            }
            Ending::Run(run) => {
                let binding = Binding::new(&self.mining.registry, subscription).ok()??;
                self.mining.runs += 1;
                let mut task = Task::new(binding, run, subscription.trained_on(), self.mining.runs);
                self.configure(operator, &mut task);
                Role::Task(Box::new(task))
            }
        })
    }

    fn configure(&self, operator: u32, task: &mut Task) {
        task.configure(
            self.tiers.cap,
            self.clocks.is_some(),
            self.time_path(operator),
        );
    }

    /// The field that holds the times of an operator's events, which a task must not learn from.
    fn time_path(&self, operator: u32) -> Option<&Path> {
        if self.clocks.is_none() {
            return self.time_fields.first();
        }
        self.time_field_of(&self.sources_of(self.tiers.subscription_of(operator).slot()))
    }

    /// Of the sources behind these subjects, the first one's field of times, in a live engine.
    pub fn time_field_of(
        &self,
        subjects: &std::collections::BTreeSet<harken_lang::Pattern>,
    ) -> Option<&Path> {
        let sources = self.clocks.iter().flat_map(|it| &it.sources);
        let mut read = sources.filter(|(it, _)| subjects.iter().any(|own| own.overlaps(it)));
        read.find_map(|(_, source)| source.timing.field.as_ref())
    }

    /// Tells the tasks of a new cap, or of a new field of times.
    pub(super) fn reconfigure_tasks(&mut self) {
        let mut miners = std::mem::take(&mut self.mining.miners);
        for (operator, miner) in &mut miners {
            if let Role::Task(task) = &mut miner.role {
                self.configure(*operator, task);
            }
        }
        self.mining.miners = miners;
    }

    /// Takes down the miner of an operator that is about to go, and all that it has made.
    pub(super) fn stop_mining(&mut self, operator: u32) {
        let Some(miner) = self.mining.miners.remove(&operator) else {
            return;
        };
        self.mining.untrained.retain(|it| *it != operator);
        self.mining.jobs.cancel(operator);
        match miner.role {
            Role::Task(task) => task.close(&mut self.mining.models),
            Role::Trigger(trigger) => trigger.operators().for_each(|it| self.dismiss(it)),
            Role::View(_) => {
                let Topic { owner, name } = self.topic_of(operator);
                self.mining.views.remove(&owner, &name);
                self.view_changed(&TableName::new(&owner, &name), RowChange::All);
            }
        }
    }

    /// Has the events in a task's windows leave its model, since a new window will take their place.
    pub(super) fn unlearn(&mut self, operator: u32) {
        if let Some(Role::Task(task)) = self.mining.miners.get_mut(&operator).map(|it| &mut it.role)
        {
            task.empty(&mut self.mining.models);
        }
    }

    fn charge(&mut self, operator: u32, units: u64) {
        let (subscription, work) = (
            self.tiers.subscription_of(operator),
            self.scratch.meter.measure(units, || {}),
        );
        self.tiers.ledger.charge(subscription.slot(), work);
    }

    fn topic_of(&self, operator: u32) -> Topic {
        self.catalog
            .info(self.tiers.subscription_of(operator).slot())
            .topic()
    }

    /// Hands the miners their drafts and alarms, of an event or of a deadline at `now`.
    pub(super) fn mine(&mut self, now: Time, is_deadline: bool) {
        let (feeds, mut alarms) = (self.drafts.take_feeds(), self.drafts.take_alarms());
        for (tap, record) in self.drafts.take_tapped() {
            self.archive(tap, record);
        }
        for (feed, data) in feeds {
            // What enters at a deadline may be in a window that closes at that very time.
            alarms.extend(is_deadline.then_some(feed.operator));
            self.feed(feed, data, now);
        }
        // A trigger ends its instances once those have had their last word.
        alarms.sort_by_key(|it| (self.tiers.instance_of(*it).wrapping_sub(1), *it));
        alarms.dedup();
        for operator in alarms {
            match self.mining.miners.get(&operator).map(|it| &it.role) {
                Some(Role::Task(_)) => self.wake_task(operator, now),
                Some(Role::Trigger(_)) => self.end_instances(operator, now),
                Some(Role::View(_)) | None => {}
            }
        }
        self.drafts.sort_by_maker();
        self.tiers.stop_runaways(&mut self.drafts);
    }

    fn feed(&mut self, feed: Feed, json: Vec<u8>, now: Time) {
        let (operator, Ok(data)) = (feed.operator, Value::from_json(&json)) else {
            let reason = "it is nested too deep to be an event".into();
            return self.skip(feed.operator, json, reason);
        };
        let unfit = match self.mining.miners.get(&operator).map(|it| &it.role) {
            Some(Role::Task(_)) => {
                self.with_task_echoing(operator, now, Some((&data, &json)), |task, models| {
                    task.take(feed, &data, now, models)
                })
            }
            Some(Role::Trigger(_)) => {
                self.charge(operator, units::CUE);
                self.cue(feed, &data, now).err()
            }
            Some(Role::View(key)) => self.put_in_view(operator, key.clone(), &data).err(),
            None => None,
        };
        unfit
            .into_iter()
            .for_each(|reason| self.skip(operator, json.clone(), reason));
    }

    fn skip(&mut self, operator: u32, data: Vec<u8>, reason: String) {
        let subscription = self.tiers.subscription_of(operator).slot();
        let counted = self
            .operator_of(subscription)
            .and_then(|it| self.mining.miners.get_mut(&it));
        counted.into_iter().for_each(|miner| miner.skipped += 1);
        let topic = self.topic_of(operator);
        self.notices.push(Notice::Unfit {
            topic,
            data,
            reason,
        });
    }

    fn put_in_view(&mut self, operator: u32, path: Path, result: &Value) -> Result<(), String> {
        let (Some(key), Value::Object(row)) = (view_key(&path.read(result)), result) else {
            return Err(format!("it has no `{path}` to be kept under"));
        };
        let Topic { owner, name } = self.topic_of(operator);
        let table = TableName::new(&owner, &name);
        let is_ruling = self.is_ruling(&table);
        let Some(view) = self.mining.views.get_mut(&owner, &name) else {
            return Ok(());
        };
        let before = is_ruling.then(|| view.get(&key.clone().into()));
        view.insert_under(key.clone(), (**row).clone());
        if view.len() > self.tiers.cap {
            self.tiers
                .overgrown
                .insert(self.tiers.subscription_of(operator));
        }
        if let Some(before) = before.filter(|it| it.as_ref() != Some(&**row)) {
            self.view_changed(&table, RowChange::of(&key, before.is_none()));
        }
        Ok(())
    }

    /// Lets a task work, and sees to all that comes of it. Says why if an event did not fit.
    fn with_task(
        &mut self,
        operator: u32,
        now: Time,
        work: impl FnOnce(&mut Task, &mut BTreeMap<Topic, Population>) -> Yield,
    ) -> Option<String> {
        self.with_task_echoing(operator, now, None, work)
    }

    /// `event` is the task's input and its JSON, which results may repeat.
    fn with_task_echoing(
        &mut self,
        operator: u32,
        now: Time,
        event: Option<(&Value, &[u8])>,
        work: impl FnOnce(&mut Task, &mut BTreeMap<Topic, Population>) -> Yield,
    ) -> Option<String> {
        let Mining {
            miners,
            models,
            jobs,
            ..
        } = &mut self.mining;
        let subscription = self.tiers.subscription_of(operator);
        let Role::Task(task) = &mut miners.get_mut(&operator)?.role else {
            return None;
        };
        if self.tiers.has_run_away(subscription) {
            return None;
        }
        let lap = self.scratch.meter.lap();
        let done = work(task, models);
        self.scratch.meter.spend(done.calls * units::TASK);
        self.tiers
            .ledger
            .charge(subscription.slot(), self.scratch.meter.since(lap));
        self.tiers.set_alarm(operator, task.next_due());
        let maker = self.tiers.maker(operator, done.muted, now);
        for (result, causes) in done.results {
            self.drafts
                .put(maker, causes, 0, |out| echo::write(&result, event, out));
        }
        for (work, key, causes) in done.jobs {
            jobs.defer(operator, work, key, causes, now, maker.muted);
        }
        if let Some(reason) = done.capped {
            self.tiers.run_away(subscription, reason);
        } else if done.is_overgrown || jobs.weight(operator) > self.tiers.cap {
            self.tiers.overgrown.insert(subscription);
        }
        done.unfit
    }

    fn wake_task(&mut self, operator: u32, now: Time) {
        let subscription = self.tiers.subscription_of(operator);
        // The input has ended, but not that of a topic whose windows are still to close.
        let reads_topics = self
            .catalog
            .info(subscription.slot())
            .topics()
            .next()
            .is_some();
        let later = |engine: &Engine| engine.tiers.next_deadline_before(AT_ONCE, subscription);
        let is_ending =
            matches!(&self.mining.miners[&operator].role, Role::Task(it) if it.is_ending());
        let later = (is_ending && reads_topics).then(|| later(self)).flatten();
        self.with_task(operator, now, |task, models| match later {
            Some(later) => task.end_at(later),
            None => task.wake(now, models),
        });
    }

    /// Has the tasks with no window report, now that the input has ended.
    pub(super) fn end_input(&mut self) {
        let end = Some(self.domains[AT_ONCE].clock)
            .filter(|it| *it > Time::MIN)
            .unwrap_or_default();
        for operator in self.mining.miners.keys().copied().collect::<Vec<_>>() {
            if self.tiers.instance_of(operator) == 0 {
                self.with_task(operator, end, |task, _| task.end_at(end));
            }
        }
    }

    /// Runs the tasks that are new on the rows of their tables. `time` is that of the next event.
    pub(super) fn train(&mut self, time: Option<Time>, sink: &mut impl FnMut(Output<'_>)) {
        while !self.mining.untrained.is_empty() {
            let operator = self.mining.untrained.remove(0);
            let Role::Task(task) = &self.mining.miners[&operator].role else {
                continue;
            };
            let (Some(name), tables) = (task.table.clone(), self.tables.clone()) else {
                continue;
            };
            let (own, domain) = (
                self.tiers.own_target(operator),
                self.tiers.domain_of_operator(operator),
            );
            let clock = Some(self.domains[domain].clock).filter(|it| *it > Time::MIN);
            let time = self
                .clocks
                .as_ref()
                .map_or(time, |it| clock.or(Some(it.now)));
            let place = self.aside(time.unwrap_or_default());
            for (_, row) in tables.find(&name).into_iter().flat_map(Table::sorted) {
                if self.tiers.domain_of(own).is_none() {
                    break;
                }
                let (mut json, mut record, mut targets) =
                    (Vec::new(), Record::default(), Vec::new());
                Value::from(row).write_json(&mut json);
                if let Err(bad) = self.index.wanted.read(&json, &mut record) {
                    self.skip(operator, json, bad.to_string());
                    continue;
                }
                (record.subject, record.time) = (name.subject().as_str().into(), time);
                self.scratch.clear();
                self.index.find(
                    &record,
                    &Context::new(&self.tables, &self.scratch),
                    false,
                    &mut targets,
                );
                if targets.contains(&own) {
                    let row = (&record.into(), &json[..], &Shown::default());
                    self.dispatch(domain, row, &[own], &place, None, sink);
                }
            }
            if self.tiers.domain_of(own).is_some() {
                self.with_task(operator, place.time, |task, models| {
                    task.report_all(place.time, models)
                });
                self.deliver(time, &place, sink);
            }
            self.settle(Audience::default(), sink);
        }
    }

    /// The place of results that come of no event or deadline.
    fn aside(&mut self, time: Time) -> Place {
        self.asides = self.asides.saturating_add(1);
        Place::new(time, Cause::Input(self.arrived, self.asides))
    }

    /// Delivers the drafts that miners have made outside any event or deadline.
    fn deliver(&mut self, time: Option<Time>, place: &Place, sink: &mut impl FnMut(Output<'_>)) {
        self.tiers.stop_runaways(&mut self.drafts);
        self.emit_drafts(time, place, sink);
    }
}
