//! What a model is told in one call, and what it hands back.

use harken_lang::{Time, Value};
use serde::{Deserialize, Serialize};

use super::Settings;

/// Why a task did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The event does not fit, and changed nothing. The task goes on with the next.
    #[error("{0}")]
    Unfit(String),
    /// A cap was hit. The subscription that runs the task should stop.
    #[error("{0}")]
    Capped(String),
}

/// Names one task in one subscription. An instance may serve several windows at once, and files
/// what belongs to a single one under its lane.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Lane {
    pub(super) run: u64,
    pub(super) step: u8,
}

/// Slow work: a pure function from what a task deferred to what it takes in later.
pub type Work = fn(&[u8]) -> Vec<u8>;

/// A self-contained piece of slow work. Hand its outcome to [`Run::resume`](super::Run::resume).
#[derive(Clone, Debug)]
pub struct Job {
    pub(super) step: u8,
    pub(super) work: Work,
    pub(super) input: Vec<u8>,
}

impl Job {
    /// Does the work, on any thread. The same job always has the same outcome.
    pub fn work(&self) -> Vec<u8> {
        [&[self.step][..], &(self.work)(&self.input)].concat()
    }

    /// The job as bytes, for [`Run::restore_job`](super::Run::restore_job).
    pub fn save(&self) -> Vec<u8> {
        [&[self.step][..], &self.input].concat()
    }
}

/// What calls have produced. The caller drains it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Output {
    /// Objects, in the order in which they were emitted.
    pub results: Vec<Value>,
    /// Events that did not fit, and caps that were hit.
    pub faults: Vec<Fault>,
    /// Slow work, if the run [leaves that to the caller](super::Run::deferring).
    #[doc(hidden)]
    pub jobs: Vec<Job>,
}

/// One call of one task.
pub struct Call<'a> {
    pub(crate) task: usize,
    pub(crate) lane: Lane,
    pub(crate) time: Time,
    pub(crate) cap: usize,
    pub(crate) settings: &'a Settings,
    pub(crate) results: &'a mut Vec<Value>,
    pub(crate) deferred: &'a mut Vec<Vec<u8>>,
}

impl<'a> Call<'a> {
    /// Which task is called: its place among the type's tasks, from 0.
    pub fn task(&self) -> usize {
        self.task
    }

    /// Whose window this is about.
    pub fn lane(&self) -> Lane {
        self.lane
    }

    /// The event's time when one enters or leaves, and otherwise that of the report.
    pub fn time(&self) -> Time {
        self.time
    }

    /// The most entries that the model may hold, also in the course of a call.
    pub fn cap(&self) -> usize {
        self.cap
    }

    /// The instance's parameters, overridden by `using`.
    pub fn settings(&self) -> &'a Settings {
        self.settings
    }

    /// Emits a result, which is an object.
    pub fn emit(&mut self, result: Value) {
        self.results.push(result);
    }

    /// Hands `input` to the task's [`Work`], whose outcome comes to
    /// [`Model::resume`](super::Model::resume).
    pub fn defer(&mut self, input: Vec<u8>) {
        self.deferred.push(input);
    }

    /// This call as one of `task` of a model that the called one holds. What that emits or defers
    /// counts as this task's own. `settings` must have that model's parameters among its own.
    pub(crate) fn forward<'b>(&'b mut self, task: usize, settings: &'b Settings) -> Call<'b> {
        Call {
            task,
            lane: self.lane,
            time: self.time,
            cap: self.cap,
            settings,
            results: self.results,
            deferred: self.deferred,
        }
    }
}
