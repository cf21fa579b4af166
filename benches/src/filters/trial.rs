//! One contender on one workload at one size: its answers, and then its rate.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::Outcome;
use crate::contenders::{Contender, Matcher};
use crate::rate::{DISTINCT_EVENTS, Rate, Rounds};
use crate::workload::{Family, Workload};

/// Between these, a contender answers as many probes as it can in one round.
const FEWEST_PROBES: u64 = 100;
const MOST_PROBES: u64 = 10_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(super) contender: Contender,
    pub(super) family: Family,
    pub(super) size: u32,
    pub(super) rounds: Rounds,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(super) rate: Rate,
    pub(super) answers: Vec<Answer>,
}

/// The ids that one probe matched.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) count: usize,
    digest: u64,
}

#[derive(Default)]
pub(super) struct Progress {
    pub(super) loaded: AtomicU32,
    /// Not until the first answer, since a matcher may put off its build.
    pub(super) is_ready: AtomicBool,
}

impl Trial {
    pub(super) fn run(self, progress: &Progress) -> Outcome<Report> {
        let workload = Workload::new(self.family);
        let mut ids = (0..self.size).inspect(|id| progress.loaded.store(id + 1, Relaxed));
        let mut matcher = self.contender.load(&workload, &mut ids)?;
        answer(&mut *matcher, &workload.event(0));
        progress.is_ready.store(true, Relaxed);

        let (began, round) = (Instant::now(), Duration::from_millis(self.rounds.round));
        let answers: Vec<_> = (0..MOST_PROBES)
            .take_while(|&index| index < FEWEST_PROBES || began.elapsed() < round)
            .map(|index| answer(&mut *matcher, &workload.probe(index, self.size)))
            .collect();

        // A slow matcher would never get to see them all.
        let count = DISTINCT_EVENTS * answers.len() as u64 / MOST_PROBES;
        let events: Vec<_> = (0..count).map(|index| workload.event(index)).collect();
        let mut ids = Vec::new();
        let rate = self.rounds.cycling(&events, |event| {
            ids.clear();
            matcher.find(event.as_bytes(), &mut ids);
            std::hint::black_box(&ids).len()
        });
        Ok(Report { rate, answers })
    }
}

fn answer(matcher: &mut dyn Matcher, event: &str) -> Answer {
    let (mut ids, mut hasher) = (Vec::new(), DefaultHasher::new());
    matcher.find(event.as_bytes(), &mut ids);
    ids.sort_unstable();
    ids.hash(&mut hasher);
    Answer {
        count: ids.len(),
        digest: hasher.finish(),
    }
}

impl Report {
    /// The first probe that both answered, and answered differently.
    pub(super) fn first_difference(&self, other: &Report) -> Option<usize> {
        let mut pairs = self.answers.iter().zip(&other.answers);
        pairs.position(|(ours, theirs)| ours != theirs)
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    fn report(contender: Contender, family: Family, size: u32) -> Report {
        let trial = Trial {
            contender,
            family,
            size,
            rounds: Rounds { round: 1 },
        };
        trial.run(&Progress::default()).unwrap()
    }

    #[test]
    fn all_contenders_match_the_same_ids() {
        for &family in Family::value_variants() {
            let scan = report(Contender::Scan, family, 300);
            assert!(scan.answers.iter().any(|answer| answer.count > 0));
            let all = Contender::value_variants().iter();
            for &contender in all.filter(|it| it.can_express(family)) {
                let difference = report(contender, family, 300).first_difference(&scan);
                assert_eq!(
                    difference,
                    None,
                    "{} on {}",
                    contender.name(),
                    family.name()
                );
            }
        }
    }

    #[test]
    fn other_ids_are_a_difference_even_if_as_many() {
        let [one, other] = [300, 301].map(|size| report(Contender::Scan, Family::Equality, size));
        let probe = one.first_difference(&other).unwrap();
        assert_eq!(one.answers[probe].count, other.answers[probe].count);
    }
}
