//! Slow work, which a live engine hands out so that no event waits for it.
//!
//! A job stays listed, also in checkpoints, until its outcome is handed back. The first outcome
//! counts and any other is ignored, so whoever runs jobs may do one twice.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use harken_lang::policy::Clearance;
use harken_lang::{Path, Pattern, Subscription, Tables, Time, Value};

use super::trigger::MOST_INSTANCES;
use crate::catalog::Mode;
use crate::checkpoint::{Part, Revision, codec, decode};
use crate::engine::flow::Audience;
use crate::engine::io::Stamp;
use crate::engine::{Engine, Input, Notice, Output};
use crate::reader::Causes;
use crate::tiers::CohortId;

/// The most that one query may find, in bytes.
const FOUND_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Jobs {
    /// By operator, oldest first, with their weight. A task takes its outcomes in this order.
    pub queues: BTreeMap<u32, (VecDeque<Pending>, usize)>,
    pub made: u64,
}

#[derive(Clone)]
pub(super) struct Pending {
    pub id: u64,
    /// Nothing for a trigger's query.
    pub work: Option<harken_mining::Job>,
    /// The task's key, or the trigger's bindings.
    pub values: Vec<Value>,
    pub causes: Causes,
    pub time: Time,
    pub muted: Option<CohortId>,
}

impl Pending {
    /// In entries of state.
    fn weight(&self) -> usize {
        1 + self.work.as_ref().map_or(0, |it| it.save().len() / 64)
    }
}

impl Jobs {
    pub(super) fn push(&mut self, operator: u32, pending: Pending) {
        let (queue, weight) = self.queues.entry(operator).or_default();
        *weight += pending.weight();
        queue.push_back(pending);
    }

    pub(super) fn defer(
        &mut self,
        operator: u32,
        work: harken_mining::Job,
        values: Vec<Value>,
        causes: Causes,
        time: Time,
        muted: Option<CohortId>,
    ) {
        self.made += 1;
        let (id, work) = (self.made, Some(work));
        self.push(
            operator,
            Pending {
                id,
                work,
                values,
                causes,
                time,
                muted,
            },
        );
    }

    pub(super) fn search(
        &mut self,
        operator: u32,
        values: Vec<Value>,
        causes: Causes,
        time: Time,
    ) -> Result<(), String> {
        if self.count(operator) >= MOST_INSTANCES {
            return Err(format!(
                "{MOST_INSTANCES} queries of the trigger are waiting already"
            ));
        }
        self.made += 1;
        let (id, work, muted) = (self.made, None, None);
        self.push(
            operator,
            Pending {
                id,
                work,
                values,
                causes,
                time,
                muted,
            },
        );
        Ok(())
    }

    pub(super) fn weight(&self, operator: u32) -> usize {
        self.queues.get(&operator).map_or(0, |it| it.1)
    }

    pub(super) fn count(&self, operator: u32) -> usize {
        self.queues.get(&operator).map_or(0, |it| it.0.len())
    }

    pub(super) fn cancel(&mut self, operator: u32) {
        self.queues.remove(&operator);
    }

    fn ready(&self) -> impl Iterator<Item = (u32, &Pending)> {
        self.queues
            .iter()
            .map(|(operator, (queue, _))| (*operator, &queue[0]))
    }

    fn take(&mut self, id: u64) -> Option<(u32, Pending)> {
        let (operator, _) = self.ready().find(|it| it.1.id == id)?;
        let (queue, weight) = self.queues.get_mut(&operator)?;
        let pending = queue.pop_front()?;
        *weight -= pending.weight();
        if queue.is_empty() {
            self.queues.remove(&operator);
        }
        Some((operator, pending))
    }
}

/// Work to do outside the engine, on any thread: a slow task's, or a trigger's query.
pub struct Job {
    work: Work,
}

enum Work {
    Task(harken_mining::Job),
    Query(Box<Search>),
}

/// A query over the past, with all that it needs but its events.
pub(super) struct Search {
    pub subscription: Subscription,
    pub subjects: Vec<Pattern>,
    pub from: Time,
    pub until: Time,
    pub tables: Arc<Tables>,
    pub time_field: Option<Path>,
    pub cap: usize,
    pub clearance: Clearance,
}

impl Job {
    /// If it needs events: their subjects, topics included, and the first and the last time.
    pub fn reads(&self) -> Option<(&[Pattern], Time, Time)> {
        match &self.work {
            Work::Query(it) => Some((&it.subjects, it.from, it.until)),
            Work::Task(_) => None,
        }
    }

    /// Begins the work.
    pub fn start(self) -> Worker {
        match self.work {
            Work::Query(search) => search.start(),
            Work::Task(task) => Worker {
                task: Some(task),
                ..Worker::default()
            },
        }
    }
}

impl Search {
    pub(super) fn start(self) -> Worker {
        let mut engine = Engine::new().lenient_tables().state_cap(self.cap);
        engine.tables = self.tables;
        self.time_field
            .into_iter()
            .for_each(|it| drop(engine.time_field(it)));
        self.subscription
            .topics()
            .for_each(|it| engine.declare_topic(it.clone()));
        let refused = engine.apply([Ok(self.subscription)], Mode::Add, 0).err();
        let mut worker = Worker {
            engine: Some(Box::new(engine)),
            clearance: self.clearance,
            ..Worker::default()
        };
        worker.found.trouble =
            refused.and_then(|it| Some(format!("with its values, {}", it.first()?.message())));
        worker
    }
}

/// A [`Job`] under way.
#[derive(Default)]
pub struct Worker {
    task: Option<harken_mining::Job>,
    /// Gone once the query has been stopped.
    engine: Option<Box<Engine>>,
    clearance: Clearance,
    found: Outcome,
    bytes: usize,
    /// How many events did not fit, and why the first did not.
    unfit: Option<(u64, String)>,
}

/// What a job has come to.
#[derive(Default)]
pub(super) struct Outcome {
    /// A task's.
    work: Option<Vec<u8>>,
    /// A query's, each with how many a throttle dropped before it.
    pub results: Vec<(String, u64)>,
    pub trouble: Option<String>,
}

codec!(Outcome {
    work,
    results,
    trouble
});

impl Worker {
    /// Gives a query its next event. They come in the order of their times, set by [`Input::at`].
    /// It sees of each what its owner could when the job was handed out.
    pub fn push(&mut self, input: Input<'_>) {
        let time = match input.stamp {
            Stamp::At(time) | Stamp::Arrived(time) => Some(time),
            Stamp::None | Stamp::Field(_) => None,
        };
        let shown = (self.clearance).show(input.subject, input.json, time, input.headers);
        if let Some(json) = shown.as_deref() {
            self.push_shown(Input { json, ..input });
        }
    }

    /// For an event that has passed the gate.
    pub(super) fn push_shown(&mut self, input: Input<'_>) {
        self.drive(|engine, mut sink| _ = engine.push(input, &mut sink));
    }

    /// Gives up, so that the subscription's owner is told why.
    pub(crate) fn fail(&mut self, reason: &str) {
        (self.task, self.engine) = (None, None);
        self.found = Outcome {
            trouble: Some(reason.into()),
            ..Outcome::default()
        };
    }

    /// Does what is left, and gives the outcome for [`Engine::complete`].
    pub fn finish(self) -> Vec<u8> {
        let outcome = self.outcome();
        Part::new(Revision::next(), move |out| out.put(&outcome)).encode()
    }

    pub(super) fn outcome(mut self) -> Outcome {
        self.drive(|engine, mut sink| engine.finish(&mut sink));
        let unfit = self.unfit.map(|(count, first)| {
            format!("{count} events of its query did not fit, the first because {first}")
        });
        Outcome {
            work: self.task.map(|it| it.work()),
            trouble: self.found.trouble.or(unfit),
            ..self.found
        }
    }

    fn drive(&mut self, step: impl FnOnce(&mut Engine, &mut dyn FnMut(Output<'_>))) {
        let Some(engine) = &mut self.engine else {
            return;
        };
        step(engine, &mut |it| {
            self.bytes += it.data().len();
            let result = || (String::from_utf8_lossy(it.data()).into(), it.suppressed());
            self.found
                .results
                .extend((self.bytes <= FOUND_BYTES).then(result));
        });
        for notice in engine.take_notices() {
            match notice {
                Notice::Unfit { reason, .. } => self.unfit.get_or_insert((0, reason)).0 += 1,
                Notice::Paused { reason, .. } => {
                    self.fail(&format!("its query was stopped: {reason}"))
                }
                Notice::Unread { .. } | Notice::Reset { .. } => {}
            }
        }
        if self.bytes > FOUND_BYTES {
            self.fail(&format!(
                "its query found more than {} MiB of results",
                FOUND_BYTES >> 20
            ));
        }
    }
}

impl Engine {
    /// The ids of the jobs that can be done now, oldest first: one for each subscription that waits
    /// for any. Only a live engine has jobs; any other does the work at once.
    /// Ids rise, and are the same after a restore or a replay.
    pub fn jobs(&self) -> Vec<u64> {
        let mut ids: Vec<_> = self.mining.jobs.ready().map(|it| it.1.id).collect();
        ids.sort_unstable();
        ids
    }

    /// Whether there are any.
    pub fn has_jobs(&self) -> bool {
        !self.mining.jobs.queues.is_empty()
    }

    /// One of those, for as long as it waits for its outcome.
    pub fn job(&self, id: u64) -> Option<Job> {
        let (operator, pending) = self.mining.jobs.ready().find(|it| it.1.id == id)?;
        let work = match &pending.work {
            Some(work) => Work::Task(work.clone()),
            None => Work::Query(Box::new(
                self.search(operator, &pending.values, pending.time).ok()?,
            )),
        };
        Some(Job { work })
    }

    /// Does the jobs of an instance that is about to end, since no outcome could reach it later.
    pub(super) fn finish_jobs(&mut self, operator: u32, now: Time) {
        while let Some((queue, _)) = self.mining.jobs.queues.remove(&operator) {
            for Pending {
                work,
                values,
                causes,
                ..
            } in queue
            {
                let outcome = work.map(|it| it.work()).unwrap_or_default();
                self.with_task(operator, now, |task, models| {
                    task.resume(values, &outcome, &causes, now, models)
                });
            }
        }
    }

    /// Takes what [`Worker::finish`] gave, unless the job is done with or its subscription is gone.
    /// Its results have the time at which the job was made. Those that read their topic take them
    /// at the time that the clock shows now.
    pub fn complete(&mut self, id: u64, outcome: &[u8], sink: &mut impl FnMut(Output<'_>)) {
        self.begin_call();
        let Some((
            operator,
            Pending {
                values,
                causes,
                time,
                muted,
                ..
            },
        )) = self.mining.jobs.take(id)
        else {
            // It may be another shard's, whose clocks must not get ahead.
            if self.shards.are_several() {
                self.run_domains(sink);
            }
            return;
        };
        let mut outcome = decode(outcome, |input| input.get()).unwrap_or_else(|bad| Outcome {
            trouble: Some(format!("the outcome of its job cannot be read: {bad}")),
            ..Outcome::default()
        });
        let mut cue = Vec::new();
        Value::from_iter(values.iter().cloned()).write_json(&mut cue);
        let trouble = match outcome.work.take() {
            Some(work) => self.with_task(operator, time, |task, models| {
                let mut done = task.resume(values, &work, &causes, time, models);
                done.muted = Some(muted);
                done
            }),
            None => self.take_found(operator, outcome, &causes, time).err(),
        };
        trouble
            .into_iter()
            .for_each(|reason| self.skip(operator, cue.clone(), reason));
        let clock = self.admitting_from(self.tiers.domain_of_operator(operator));
        let place = self.aside(time.max(clock));
        self.deliver(Some(time), &place, sink);
        self.settle(Audience::default(), sink);
        self.run_domains(sink);
    }
}
