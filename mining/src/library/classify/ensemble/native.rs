//! An ensemble of built-in learners, which all read one verticalized event.

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::committee::{Committee, Members};
use crate::library::classify::bayes::Bayes;
use crate::library::classify::tree::Tree;
use crate::library::classify::{Classes, Learner};
use crate::library::features::{Example, Schema};
use crate::{Fault, Settings};

pub(super) trait Member: Learner {
    /// How often bagging has it learn an event, on average.
    const REPEATS: f64;

    fn new(seed: u64) -> Self;
}

impl Member for Bayes {
    const REPEATS: f64 = 1.0;

    fn new(_: u64) -> Bayes {
        Bayes::default()
    }
}

impl Member for Tree {
    const REPEATS: f64 = 6.0;

    fn new(seed: u64) -> Tree {
        Tree::among_others(seed)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Native<M> {
    committee: Committee,
    members: Vec<M>,
}

struct Sitting<'a, M> {
    members: &'a mut Vec<M>,
    example: &'a Example,
    /// The example's class when teaching, and the number of classes when voting.
    class: usize,
}

impl<M: Member> Members for Sitting<'_, M> {
    fn seat(&mut self, seat: usize, seed: u64) {
        match self.members.get_mut(seat) {
            Some(member) => *member = M::new(seed),
            None => self.members.push(M::new(seed)),
        }
    }

    fn vote(&mut self, seat: usize, scores: &mut Vec<f64>) -> Result<(), Fault> {
        scores.resize(self.class, 0.0);
        self.members[seat].score(self.example, scores);
        Ok(())
    }

    fn teach(&mut self, seat: usize, times: u32) -> Result<(), Fault> {
        self.members[seat].learn(self.example, self.class, times);
        Ok(())
    }
}

impl<M: Member> Native<M> {
    pub(super) fn new(settings: &Settings) -> Native<M> {
        let mut committee = Committee::new(settings, M::REPEATS);
        let members = committee.convene(M::new);
        Native { committee, members }
    }
}

impl<M: Member> Learner for Native<M> {
    const TESTS_FIRST: bool = true;

    fn learn(&mut self, example: &Example, class: usize, _: u32) {
        let mut sitting = Sitting {
            members: &mut self.members,
            example,
            class,
        };
        (self.committee.teach(&mut sitting, class)).expect("built-in members take every example");
    }

    fn score(&mut self, example: &Example, scores: &mut [f64]) {
        scores.fill(0.0);
        let mut sitting = Sitting {
            members: &mut self.members,
            example,
            class: scores.len(),
        };
        (self.committee.poll(&mut sitting, scores)).expect("built-in members take every example");
    }

    fn entries(&self) -> usize {
        self.members.len() + self.members.iter().map(M::entries).sum::<usize>()
    }

    fn describe(&self, _: &Schema, _: &Classes) -> Value {
        self.committee.describe(self.members.iter().map(M::entries))
    }
}
