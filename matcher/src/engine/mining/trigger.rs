//! Triggers: each result that one reads binds a query, to subscribe to or to run over the past.
//!
//! An *instance* is an operator that works under its trigger's name and in its turn. A *tap* is one
//! that takes every event of the query's sources. In an engine that is not live, it keeps them as
//! the archive. In a live one, it makes them wait for the clock, so that an instance which is made
//! meanwhile can still see those that come after its cue.
//!
//! Cost: an instance is compiled and indexed like any subscription, and matches the events that
//! wait in its domain once more. A query goes through all the events in its span.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use harken_lang::ir::{self, Reaction};
use harken_lang::{Pattern, Script, Subscription, Time, Value};
use harken_mining::script::Binding;

use super::Role;
use super::job::{Outcome, Search};
use crate::engine::{Engine, Input};
use crate::reader::Record;
use crate::tiers::{Context, Feed, TAP};

/// The most instances of one trigger, and the most queries that may wait to be run for one.
pub(super) const MOST_INSTANCES: usize = 10_000;

pub(super) struct Trigger {
    pub subscription: Subscription,
    pub reaction: Reaction,
    /// All that its query reads.
    pub sources: Vec<Pattern>,
    pub tap: Option<u32>,
    pub archive: VecDeque<Arc<Record>>,
    /// By number, from 1.
    pub instances: BTreeMap<u32, Instance>,
    pub made: u32,
    by_bindings: HashMap<Vec<Value>, u32>,
    ends: BTreeSet<(Time, u32)>,
}

#[derive(Clone)]
pub(super) struct Instance {
    pub bindings: Vec<Value>,
    pub until: Time,
    pub operator: u32,
}

impl Trigger {
    pub(super) fn new(subscription: &Subscription, written: &ir::Trigger) -> Trigger {
        Trigger {
            subscription: subscription.clone(),
            reaction: written.reaction,
            sources: subscription
                .template()
                .map_or(Vec::new(), |it| it.0.sources()),
            tap: None,
            archive: VecDeque::new(),
            instances: BTreeMap::new(),
            made: 0,
            by_bindings: HashMap::default(),
            ends: BTreeSet::new(),
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.archive.len() + self.instances.len()
    }

    pub(super) fn operators(&self) -> impl Iterator<Item = u32> {
        self.instances
            .values()
            .map(|it| it.operator)
            .chain(self.tap)
    }

    pub(super) fn next_end(&self) -> Option<Time> {
        self.ends.first().map(|it| it.0)
    }

    pub(super) fn insert(&mut self, number: u32, instance: Instance) {
        self.by_bindings.insert(instance.bindings.clone(), number);
        self.ends.insert((instance.until, number));
        self.instances.insert(number, instance);
    }

    fn remove(&mut self, number: u32) -> Option<Instance> {
        let instance = self.instances.remove(&number)?;
        self.by_bindings.remove(&instance.bindings);
        self.ends.remove(&(instance.until, number));
        Some(instance)
    }

    /// The query of its tap.
    pub(super) fn tapping(&self) -> Subscription {
        let quoted = self
            .sources
            .iter()
            .map(|it| Value::from(it.as_str()).to_string());
        let mut text = format!("from ({})", quoted.collect::<Vec<_>>().join(", "));
        // An event keeps its provenance only while some query asks for it.
        if self.subscription.reads_provenance() {
            text += " select provenance() as provenance";
        }
        let compiled = Script::new("tap", text.as_bytes())
            .next()
            .and_then(Result::ok);
        compiled.expect("its sources have been checked")
    }
}

impl Engine {
    pub(super) fn trigger(&mut self, operator: u32) -> Option<&mut Trigger> {
        match &mut self.mining.miners.get_mut(&operator)?.role {
            Role::Trigger(trigger) => Some(trigger),
            _ => None,
        }
    }

    /// An operator, and those that it has made as a trigger.
    pub(in crate::engine) fn family(&mut self, operator: u32) -> Vec<u32> {
        let made = self
            .trigger(operator)
            .into_iter()
            .flat_map(|it| it.operators());
        made.chain([operator]).collect()
    }

    /// Gives a new trigger its tap, if it needs one.
    pub(super) fn open_tap(&mut self, operator: u32) {
        let is_live = self.clocks.is_some();
        let needs_one =
            |it: &&mut Trigger| is_live == matches!(it.reaction, Reaction::Subscribe(_));
        if let Some(tapping) = self
            .trigger(operator)
            .filter(needs_one)
            .map(|it| it.tapping())
        {
            let tap = self.adopt(operator, &tapping, TAP);
            self.trigger(operator)
                .into_iter()
                .for_each(|it| it.tap = Some(tap));
        }
    }

    fn adopt(&mut self, parent: u32, subscription: &Subscription, instance: u32) -> u32 {
        let domain = self.tiers.domain_of_operator(parent);
        self.domains.retain(domain);
        self.mining.has_rewired = true;
        let (since, waiting_until) = (self.released, self.waiting_until(domain));
        self.tiers.install_under(
            parent,
            subscription,
            instance,
            since,
            waiting_until,
            &mut self.index,
        )
    }

    /// Takes down an instance or a tap.
    pub(super) fn dismiss(&mut self, operator: u32) {
        self.stop_mining(operator);
        let domain = self.tiers.uninstall(operator, &mut self.index);
        self.domains.release(domain);
    }

    pub(super) fn archive(&mut self, tap: u32, record: Arc<Record>) {
        let (subscription, cap) = (self.tiers.subscription_of(tap), self.tiers.cap);
        if let Some(trigger) = self
            .operator_of(subscription.slot())
            .and_then(|it| self.trigger(it))
            && let Reaction::Query(length) = trigger.reaction
        {
            let old = trigger
                .archive
                .partition_point(|it| it.instant() < record.instant() - length);
            trigger.archive.drain(..old);
            trigger.archive.push_back(record);
            if trigger.archive.len() > cap {
                self.tiers.overgrown.insert(subscription);
            }
        }
    }

    /// Reacts to one result, or says why it cannot.
    pub(super) fn cue(&mut self, feed: Feed, result: &Value, now: Time) -> Result<(), String> {
        let (operator, is_live) = (feed.operator, self.clocks.is_some());
        let trigger = self.trigger(operator).expect("it is a trigger's");
        let bindings = trigger.subscription.bindings(result)?;
        match trigger.reaction {
            Reaction::Subscribe(length) => self.follow(operator, bindings, now + length),
            // Nobody would be given its results.
            Reaction::Query(_) if feed.muted.is_some() => Ok(()),
            Reaction::Query(_) if is_live => {
                self.bound(operator, &bindings)?;
                self.mining
                    .jobs
                    .search(operator, bindings, feed.causes, now)
            }
            Reaction::Query(_) => {
                let search = self.search(operator, &bindings, now)?;
                let (from, mut worker) = (search.from, search.start());
                let archive = &self.trigger(operator).expect("it is a trigger's").archive;
                let recent = archive.range(archive.partition_point(|it| it.instant() < from)..);
                recent.for_each(|record| worker.push_shown(Input::of(record)));
                self.take_found(operator, worker.outcome(), &feed.causes, now)
            }
        }
    }

    fn bound(&mut self, operator: u32, bindings: &[Value]) -> Result<Subscription, String> {
        let bound = self
            .trigger(operator)
            .expect("it is a trigger's")
            .subscription
            .bound(bindings);
        let checked = bound.and_then(|it| Binding::new(&self.mining.registry, &it).map(|_| it));
        checked.map_err(|error| format!("with its values, {}", error.message()))
    }

    /// The query of the trigger `operator` at `now`, with all that it needs but its events.
    pub(super) fn search(
        &self,
        operator: u32,
        bindings: &[Value],
        now: Time,
    ) -> Result<Search, String> {
        let Some(Role::Trigger(trigger)) = self.mining.miners.get(&operator).map(|it| &it.role)
        else {
            return Err("its trigger is gone".into());
        };
        let (Reaction::Query(length) | Reaction::Subscribe(length)) = trigger.reaction;
        let bound = trigger.subscription.bound(bindings);
        Ok(Search {
            subscription: bound.map_err(|error| format!("with its values, {}", error.message()))?,
            subjects: trigger.sources.clone(),
            from: now - length,
            until: now,
            tables: self.tables.clone(),
            time_field: self.time_path(operator).cloned(),
            cap: self.tiers.cap,
            clearance: self.clearance(&trigger.subscription.topic().owner),
        })
    }

    /// Makes drafts of what a query has found.
    pub(super) fn take_found(
        &mut self,
        operator: u32,
        outcome: Outcome,
        causes: &crate::reader::Causes,
        now: Time,
    ) -> Result<(), String> {
        let maker = self.tiers.maker(operator, Some(None), now);
        for (json, suppressed) in outcome.results {
            self.drafts.put(maker, causes.clone(), suppressed, |out| {
                out.extend(json.as_bytes())
            });
        }
        outcome.trouble.map_or(Ok(()), Err)
    }

    fn follow(&mut self, operator: u32, bindings: Vec<Value>, until: Time) -> Result<(), String> {
        let most = MOST_INSTANCES.min(self.tiers.cap);
        let trigger = self.trigger(operator).expect("it is a trigger's");
        let alive = trigger.by_bindings.get(&bindings).copied();
        let (number, instance) = match alive.and_then(|it| Some((it, trigger.remove(it)?))) {
            Some((number, instance)) => (number, Instance { until, ..instance }),
            None if trigger.instances.len() >= most || trigger.made == TAP - 1 => {
                return Err(format!("the trigger has {most} subscriptions already"));
            }
            None => {
                let (number, bound) = (trigger.made + 1, self.bound(operator, &bindings)?);
                let child = self.adopt(operator, &bound, number);
                self.start_mining(child, &bound);
                self.rematch(operator, child, &bound.plan().query.sources());
                (
                    number,
                    Instance {
                        bindings,
                        until,
                        operator: child,
                    },
                )
            }
        };
        let trigger = self.trigger(operator).expect("it is a trigger's");
        trigger.made = trigger.made.max(number);
        trigger.insert(number, instance);
        let end = trigger.next_end();
        self.tiers.set_alarm(operator, end);
        Ok(())
    }

    /// Shows a new instance the events that were matched without it, and still wait for the clock.
    fn rematch(&mut self, trigger: u32, instance: u32, sources: &[Pattern]) {
        let (own, mut found) = (self.tiers.targets_of(instance), Vec::new());
        let tap = self.trigger(trigger).and_then(|it| it.tap);
        let Some(tap) = tap.map(|it| self.tiers.own_target(it)) else {
            return;
        };
        let is_private = self.tiers.is_private(trigger);
        let domain = self.tiers.domain_of_operator(instance);
        for waiting in self.domains[domain].buffer.iter_mut() {
            // The tap was given just what its owner may see.
            if is_private && waiting.targets.binary_search(&tap).is_err() {
                continue;
            }
            let shown = waiting.masked.of_mut(tap).unwrap_or(&mut waiting.record);
            // One with no text came before the trigger and its tap.
            if shown.json.is_empty() || !sources.iter().any(|it| it.matches(&shown.subject)) {
                continue;
            }
            let mut record = shown.without_data();
            if self.index.wanted.read(&shown.json, &mut record).is_err() {
                continue;
            }
            self.scratch.clear();
            let tables = waiting.tables.as_deref().unwrap_or(&self.tables);
            let context = Context::new(tables, &self.scratch);
            self.index.find(&record, &context, false, &mut found);
            found.retain(|it| own.contains(it));
            if found.is_empty() {
                continue;
            }
            self.released += 1;
            record.arrival = self.released;
            *shown = Arc::new(record);
            if let Some(masked) = waiting.masked.of(tap).cloned() {
                (found.iter()).for_each(|it| waiting.masked.give(*it, &masked));
            }
            waiting.targets.append(&mut found);
            waiting.targets.sort();
            waiting.targets.dedup();
        }
    }

    /// Ends the instances whose time is up. A task with no window reports as it goes.
    pub(super) fn end_instances(&mut self, operator: u32, now: Time) {
        while let Some(trigger) = self.trigger(operator) {
            let ended = trigger.ends.first().filter(|it| it.0 <= now).map(|it| it.1);
            let Some(instance) = ended.and_then(|it| trigger.remove(it)) else {
                let end = trigger.next_end();
                return self.tiers.set_alarm(operator, end);
            };
            self.with_task(instance.operator, now, |task, models| {
                task.report_all(now, models)
            });
            self.finish_jobs(instance.operator, now);
            self.dismiss(instance.operator);
        }
    }
}
