//! The hierarchy of bursts in a whole window.

use std::collections::{BTreeMap, VecDeque};

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::Burst;
use super::automaton::{LEVELS, Level, cheapest_path, runs};
use crate::library::object;
use crate::state::{self, Datum};
use crate::{Call, RestoreError};

/// A window with more entries than this takes over a millisecond, and is left to a job.
const QUICK: usize = 5000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    times: VecDeque<i64>,
    /// The serial number of the first event.
    first: u64,
    /// The serial numbers of each key's events.
    keys: BTreeMap<Datum, VecDeque<u64>>,
    mentions: usize,
    /// Jobs under way. Later reports must not overtake them.
    pending: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Question {
    s: f64,
    gamma: f64,
    keyed: bool,
}

pub(super) fn work(input: &[u8]) -> Vec<u8> {
    let input = state::decode::<(History, Question)>(input);
    input.map_or(Vec::new(), |(history, question)| {
        state::encode(&history.bursts(question))
    })
}

impl History {
    pub(super) fn push(&mut self, time: i64, keys: Vec<Datum>) {
        self.mentions += keys.len();
        for key in keys {
            self.keys
                .entry(key)
                .or_default()
                .push_back(self.first + self.times.len() as u64);
        }
        self.times
            .push_back(self.times.back().map_or(time, |&last| time.max(last)));
    }

    pub(super) fn pop(&mut self, keys: &[Datum]) {
        self.times.pop_front();
        self.first += 1;
        for key in keys {
            let Some(events) = self.keys.get_mut(key) else {
                continue;
            };
            events.pop_front();
            self.mentions -= 1;
            if events.is_empty() {
                self.keys.remove(key);
            }
        }
    }

    pub(super) fn report(&mut self, call: &mut Call<'_>) {
        let settings = call.settings();
        let question = Question {
            s: settings.number("s"),
            gamma: settings.number("gamma"),
            keyed: !settings.paths("key").is_empty(),
        };
        if self.pending == 0 && self.entries() <= QUICK {
            self.bursts(question)
                .into_iter()
                .for_each(|burst| burst.emit(call));
        } else {
            call.defer(state::encode(&(&*self, question)));
            self.pending += 1;
        }
    }

    pub(super) fn resume(
        &mut self,
        call: &mut Call<'_>,
        outcome: &[u8],
    ) -> Result<(), RestoreError> {
        self.pending = self.pending.saturating_sub(1);
        state::decode::<Vec<Burst>>(outcome)?
            .into_iter()
            .for_each(|burst| burst.emit(call));
        Ok(())
    }

    fn bursts(&self, question: Question) -> Vec<Burst> {
        let events = self.times.len() as f64;
        let search = Search {
            s: question.s,
            climb: question.gamma * events.ln(),
        };
        if !question.keyed {
            let gaps = self.gaps();
            let rate = gaps.len() as f64 / gaps.iter().sum::<f64>();
            // No level above the rate of the shortest gap can be the cheapest.
            let top = question.s / gaps.iter().copied().fold(f64::INFINITY, f64::min);
            let level = |rate| Level::timed(rate).filter(|_| rate <= top);
            return search.run(rate, level, &gaps, |at| self.times[at]);
        }
        let mut all = Vec::new();
        for (key, serials) in &self.keys {
            let pairs = serials.iter().zip(serials.iter().skip(1));
            let gaps: Vec<f64> = pairs.map(|(a, b)| (b - a - 1) as f64).collect();
            let time = |at: usize| self.times[(serials[at] - self.first) as usize];
            let bursts = search.run(serials.len() as f64 / events, Level::counted, &gaps, time);
            all.extend(bursts.into_iter().map(|burst| Burst {
                key: Some(key.clone()),
                ..burst
            }));
        }
        all.sort_by_key(|burst| burst.start);
        all
    }

    /// The times between events, with equal times spread evenly over the smallest step. None if
    /// all are equal.
    fn gaps(&self) -> Vec<f64> {
        let times: Vec<i64> = self.times.iter().copied().collect();
        let steps = times.windows(2).map(|pair| pair[1].abs_diff(pair[0]));
        let Some(step) = steps.filter(|step| *step > 0).min() else {
            return Vec::new();
        };
        let mut gaps = Vec::with_capacity(times.len());
        let mut last = None::<(i64, f64)>;
        for equal in times.chunk_by(|a, b| a == b) {
            let share = step as f64 / equal.len() as f64;
            // Each event stands in the middle of its share of the step.
            let after = |(time, before): (i64, f64)| {
                (equal[0].abs_diff(time) - step) as f64 + (before + share) / 2.0
            };
            gaps.extend(last.map(after));
            gaps.extend(std::iter::repeat_n(share, equal.len() - 1));
            last = Some((equal[0], share));
        }
        gaps
    }

    pub(super) fn entries(&self) -> usize {
        self.times.len() + self.mentions
    }

    pub(super) fn describe(&self) -> Value {
        object([
            ("events", self.times.len().into()),
            ("keys", self.keys.len().into()),
        ])
    }
}

struct Search {
    s: f64,
    climb: f64,
}

impl Search {
    /// Gap `i` lies between the events whose times are `time(i)` and `time(i + 1)`.
    fn run(
        &self,
        base: f64,
        level: impl Fn(f64) -> Option<Level>,
        gaps: &[f64],
        time: impl Fn(usize) -> i64,
    ) -> Vec<Burst> {
        let rates = std::iter::successors(Some(base), |rate| Some(rate * self.s));
        let levels: Vec<Level> = rates.take(LEVELS + 1).map_while(level).collect();
        if levels.len() < 2 || gaps.is_empty() {
            return Vec::new();
        }
        let path = cheapest_path(&levels, gaps, self.climb);
        let burst = |(level, run): (usize, std::ops::Range<usize>)| {
            let saving = |&gap: &f64| levels[level - 1].cost(gap) - levels[level].cost(gap);
            let (start, end) = (time(run.start), time(run.end));
            Burst {
                key: None,
                level,
                start,
                end,
                weight: gaps[run].iter().map(saving).sum(),
            }
        };
        runs(&path).into_iter().map(burst).collect()
    }
}
