//! Who votes, with what weight, who learns, and who is replaced.

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::adwin::Adwin;
use crate::library::classify::{greatest, grown};
use crate::library::object;
use crate::{Fault, Random, Settings};

/// The members of an ensemble, all looking at one event.
pub(super) trait Members {
    /// Puts a new member in this seat, which may be one past the last.
    fn seat(&mut self, seat: usize, seed: u64);

    /// Leaves a member's score for each class in `scores`, which may be short.
    fn vote(&mut self, seat: usize, scores: &mut Vec<f64>) -> Result<(), Fault>;

    /// Has a member learn the event this many times.
    fn teach(&mut self, seat: usize, times: u32) -> Result<(), Fault>;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Method {
    /// `due` counts down to the next chunk.
    Weighted { due: usize },
    /// Each member learns an event this many times, on average. `none` is the chance of 0.
    Bagging { repeats: f64, none: f64 },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Seat {
    learnt: u64,
    /// Its trials and errors, which fade over the length of a chunk.
    trials: f64,
    errors: f64,
    drift: Adwin,
    #[serde(skip)]
    guess: Option<usize>,
}

impl Seat {
    /// A newcomer counts as wrong half the time until it shows otherwise.
    fn error(&self) -> f64 {
        (self.errors + 2.0) / (self.trials + 4.0)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Committee {
    method: Method,
    size: usize,
    chunk: usize,
    seats: Vec<Seat>,
    replaced: u64,
    random: Random,
    #[serde(skip)]
    ballot: Vec<f64>,
}

impl Committee {
    pub(super) fn new(settings: &Settings, repeats: f64) -> Committee {
        Committee {
            method: match settings.text("method") {
                "weighted" => Method::Weighted {
                    due: settings.whole("chunk"),
                },
                _ => Method::Bagging {
                    repeats,
                    none: (-repeats).exp(),
                },
            },
            size: settings.whole("members"),
            chunk: settings.whole("chunk"),
            seats: Vec::new(),
            replaced: 0,
            random: Random::new(settings.whole("seed") as u64),
            ballot: Vec::new(),
        }
    }

    /// The first members, which `new` makes from a seed.
    pub(super) fn convene<M>(&mut self, new: impl Fn(u64) -> M) -> Vec<M> {
        let seats = match self.method {
            Method::Weighted { .. } => 1,
            Method::Bagging { .. } => self.size,
        };
        self.seats = vec![Seat::default(); seats];
        (0..seats).map(|_| new(self.random.bits())).collect()
    }

    /// Adds the weighted votes to `tally`, which has room for every class.
    pub(super) fn poll(
        &mut self,
        members: &mut impl Members,
        tally: &mut [f64],
    ) -> Result<(), Fault> {
        for (at, seat) in self.seats.iter_mut().enumerate() {
            seat.guess = None;
            if seat.learnt == 0 {
                continue;
            }
            members.vote(at, &mut self.ballot)?;
            let total: f64 = self.ballot.iter().sum();
            if total > 0.0 {
                seat.guess = Some(greatest(&self.ballot));
                let distrust = match self.method {
                    Method::Weighted { .. } => seat.error().powi(4),
                    Method::Bagging { .. } => seat.error().powi(2),
                };
                let weight = 1.0 / (distrust * total);
                for (sum, score) in tally.iter_mut().zip(&self.ballot) {
                    *sum += weight * score;
                }
            }
        }
        Ok(())
    }

    /// Teaches the event that was last polled, whose class is `class`, and judges the members.
    pub(super) fn teach(&mut self, members: &mut impl Members, class: usize) -> Result<(), Fault> {
        let (random, mut taught) = (self.random.clone(), false);
        for at in 0..self.seats.len() {
            let times = match self.method {
                Method::Weighted { .. } => 1,
                Method::Bagging { repeats, none } => poisson(repeats, none, self.random.unit()),
            };
            // So that the ensemble can predict after one event.
            let times = times.max((self.seats[at].learnt == 0).into());
            if times == 0 {
                continue;
            }
            match members.teach(at, times) {
                Ok(()) => (taught, self.seats[at].learnt) = (true, self.seats[at].learnt + 1),
                // Once a member has changed, the event has been taken.
                Err(Fault::Unfit(_)) if taught => {}
                Err(fault) => {
                    self.random = random;
                    return Err(fault);
                }
            }
        }
        self.judge(members, class);
        Ok(())
    }

    fn judge(&mut self, members: &mut impl Members, class: usize) {
        let kept = 1.0 - 2.0 / self.chunk as f64;
        for at in 0..self.seats.len() {
            let seat = &mut self.seats[at];
            let wrong = seat.guess != Some(class);
            seat.trials = seat.trials * kept + 1.0;
            // The small addend keeps a faultless member's figure from fading into slow denormals.
            seat.errors = seat.errors * kept + if wrong { 1.0 } else { 1e-30 };
            if matches!(self.method, Method::Bagging { .. }) && seat.drift.add(wrong) {
                self.renew(at, members);
            }
        }
        if let Method::Weighted { due } = &mut self.method {
            *due -= 1;
            if *due == 0 {
                *due = self.chunk;
                let errors: Vec<f64> = self.seats.iter().map(Seat::error).collect();
                let full = errors.len() == self.size;
                self.renew(
                    if full {
                        greatest(&errors)
                    } else {
                        errors.len()
                    },
                    members,
                );
            }
        }
    }

    fn renew(&mut self, seat: usize, members: &mut impl Members) {
        self.replaced += u64::from(seat < self.seats.len());
        *grown(&mut self.seats, seat) = Seat::default();
        members.seat(seat, self.random.bits());
    }

    pub(super) fn len(&self) -> usize {
        self.seats.len()
    }

    pub(super) fn describe(&self, entries: impl Iterator<Item = usize>) -> Value {
        let members = self.seats.iter().zip(entries).map(|(seat, entries)| {
            object([
                ("examples", (seat.learnt as usize).into()),
                ("accuracy", (1.0 - seat.errors / seat.trials).into()),
                ("entries", entries.into()),
            ])
        });
        object([
            ("members", members.collect()),
            ("replaced", (self.replaced as usize).into()),
        ])
    }
}

/// The Poisson count at which the distribution passes `unit`.
fn poisson(mean: f64, none: f64, mut unit: f64) -> u32 {
    let (mut count, mut chance) = (0, none);
    while unit >= chance && count < 64 {
        unit -= chance;
        count += 1;
        chance *= mean / f64::from(count);
    }
    count
}
