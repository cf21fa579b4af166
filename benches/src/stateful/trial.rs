//! One case with its rules and events, and how an engine is timed on it.

use std::time::Duration;

use serde::Deserialize;

use super::rule::{Case, Rule};
use crate::{Outcome, machine};

pub(super) struct Trial<'a> {
    pub case: Case,
    pub rules: &'a [Rule],
    pub events: &'a [String],
    /// The least time to spend on timed passes.
    pub least: Duration,
}

/// All results, in any order. Each is a rule's number and the id of the trade that it reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) struct Answers {
    pub count: u64,
    digest: u64,
}

impl Answers {
    /// `Peer.java` does the same.
    #[inline]
    pub(super) fn add(&mut self, rule: usize, id: &[u8]) {
        let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        let hash = id.iter().fold((rule as u64 + 1) << 8, step);
        self.count += 1;
        self.digest = self.digest.wrapping_add(hash ^ (hash >> 32));
    }
}

/// One run through all events, from empty state.
#[derive(Deserialize)]
pub(super) struct Pass {
    pub seconds: f64,
    pub answers: Answers,
}

/// An engine in this process, with its rules loaded.
pub(super) trait Detector {
    fn push(&mut self, event: &str, answers: &mut Answers);

    /// Lets all deadlines pass.
    fn finish(&mut self, _: &mut Answers) {}
}

impl Trial<'_> {
    /// The first pass only warms up, unless it is so long that a cold start makes no difference.
    pub(super) fn passes<D: Detector>(&self, load: impl Fn() -> Outcome<D>) -> Outcome<Vec<Pass>> {
        let (mut passes, least) = (vec![self.pass(load()?)?], self.least.as_secs_f64());
        passes.retain(|first| first.seconds >= least);
        while passes.iter().map(|pass| pass.seconds).sum::<f64>() < least {
            passes.push(self.pass(load()?)?);
        }
        Ok(passes)
    }

    fn pass(&self, mut detector: impl Detector) -> Outcome<Pass> {
        let (began, mut answers) = (thread_time()?, Answers::default());
        for event in self.events {
            detector.push(event, &mut answers);
        }
        detector.finish(&mut answers);
        let seconds = (thread_time()? - began).as_secs_f64();
        Ok(Pass { seconds, answers })
    }

    /// Events a second in the median pass.
    pub(super) fn rate(&self, passes: &[Pass]) -> f64 {
        let mut seconds: Vec<_> = passes.iter().map(|pass| pass.seconds).collect();
        seconds.sort_by(f64::total_cmp);
        self.events.len() as f64 / seconds[seconds.len() / 2]
    }
}

fn thread_time() -> Outcome<Duration> {
    // Linux brings the figure up to date when it schedules.
    std::thread::yield_now();
    machine::thread_time().ok_or_else(|| "this system does not tell a thread's time".into())
}

#[test]
fn answers_differ_if_a_trade_goes_to_another_rule() {
    let answers = |results: [(usize, &str); 2]| {
        let mut answers = Answers::default();
        results
            .iter()
            .for_each(|(rule, id)| answers.add(*rule, id.as_bytes()));
        answers
    };
    assert_eq!(answers([(0, "a"), (1, "b")]), answers([(1, "b"), (0, "a")]));
    assert_ne!(answers([(0, "a"), (1, "b")]), answers([(0, "b"), (1, "a")]));
}
