//! Says that a burst has begun, as soon as the automaton would climb if the stream ended here.
//!
//! Each level keeps what it has saved over the level below since it last fell behind. That is the
//! forward recursion of a two-level automaton, and also Page's CUSUM. A burst begins when the saving
//! pays for the climb, and is over when as much has been lost again. The mean rate is that of the
//! events so far, or of those in the window.

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use super::Burst;
use super::automaton::{LEVELS, Level};
use crate::Call;
use crate::library::object;
use crate::state::{Datum, Map};

/// A young stream pays for a climb as if it had this many events, or chance would set it off.
const YOUNG: u64 = 100;
/// Watching asks after every event where `detect` asks once, so it wants odds this much longer.
const CAUTION: f64 = 10.0;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Rung {
    saving: f64,
    start: i64,
    announced: bool,
}

/// The levels of one stream that are ahead, from level 1 up.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Ladder(Vec<Rung>);

struct Gap {
    length: f64,
    start: i64,
    end: i64,
}

impl Ladder {
    /// Takes one gap, and returns the highest burst that it began.
    fn step(
        &mut self,
        levels: impl Iterator<Item = Level>,
        gap: &Gap,
        climb: f64,
    ) -> Option<Burst> {
        let mut costs = levels.take(LEVELS + 1).map(|level| level.cost(gap.length));
        let (mut below, mut begun, mut ahead, mut inside) = (costs.next()?, None, 0, true);
        for (at, cost) in costs.enumerate() {
            if at == self.0.len() {
                self.0.push(Rung {
                    start: gap.start,
                    ..Rung::default()
                });
            }
            let rung = &mut self.0[at];
            rung.saving += std::mem::replace(&mut below, cost) - cost;
            if rung.saving <= 0.0 {
                break;
            }
            ahead += 1;
            if inside && !rung.announced && rung.saving > climb {
                rung.announced = true;
                begun = Some(Burst {
                    key: None,
                    level: ahead,
                    start: rung.start,
                    end: gap.end,
                    weight: rung.saving,
                });
            }
            if rung.announced {
                rung.saving = rung.saving.min(climb);
            }
            inside = rung.announced;
        }
        self.0.truncate(ahead);
        begun
    }

    fn level(&self) -> usize {
        self.0.iter().take_while(|rung| rung.announced).count()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Keyed {
    events: u64,
    /// The serial number and the time of the last.
    last: (u64, i64),
    ladder: Ladder,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Watch {
    /// Events that have entered, and that have left.
    came: u64,
    went: u64,
    /// The time of the first event, or of the last that left.
    since: i64,
    last: i64,
    /// The smallest step of time so far, and how many events have shared the last time.
    step: Option<u64>,
    ties: u64,
    ladder: Ladder,
    keys: Map<Datum, Keyed>,
}

impl Watch {
    pub(super) fn enter(&mut self, call: &mut Call<'_>, keys: Option<Vec<Datum>>) {
        if self.came == 0 {
            (self.since, self.last) = (call.time().nanos(), call.time().nanos());
        }
        let now = call.time().nanos().max(self.last);
        self.came += 1;
        let events = self.came - self.went;
        let s = call.settings().number("s");
        let climb = call.settings().number("gamma") * (CAUTION * events.max(YOUNG) as f64).ln();
        let rates = |base: f64| std::iter::successors(Some(base), move |rate| Some(rate * s));
        if let Some(keys) = keys {
            for key in keys {
                let keyed = self.keys.entry(key.clone()).or_default();
                let (serial, start) = std::mem::replace(&mut keyed.last, (self.came, now));
                keyed.events += 1;
                let gap = Gap {
                    length: (self.came - serial - 1) as f64,
                    start,
                    end: now,
                };
                let levels = rates(keyed.events as f64 / events as f64).map_while(Level::counted);
                if keyed.events > 1
                    && let Some(burst) = keyed.ladder.step(levels, &gap, climb)
                {
                    Burst {
                        key: Some(key),
                        ..burst
                    }
                    .emit(call);
                }
            }
        } else if let Some(length) = self.gap_to(now).filter(|_| now > self.since) {
            let gaps = events - u64::from(self.went == 0);
            let levels =
                rates(gaps as f64 / now.abs_diff(self.since) as f64).map_while(Level::timed);
            let gap = Gap {
                length,
                start: self.last,
                end: now,
            };
            self.ladder
                .step(levels, &gap, climb)
                .into_iter()
                .for_each(|burst| burst.emit(call));
        }
        self.last = now;
    }

    /// Events with equal times get ever smaller gaps, which add up to the smallest step at most.
    fn gap_to(&mut self, now: i64) -> Option<f64> {
        let gap = now.abs_diff(self.last);
        if gap > 0 {
            (self.step, self.ties) = (Some(self.step.map_or(gap, |step| step.min(gap))), 0);
            return Some(gap as f64);
        }
        self.ties += 1;
        Some(self.step? as f64 / (self.ties as f64 * (self.ties + 1) as f64))
    }

    pub(super) fn leave(&mut self, time: i64, keys: &[Datum]) {
        self.went += 1;
        self.since = self.since.max(time);
        for key in keys {
            match self.keys.get_mut(key) {
                Some(keyed) if keyed.events > 1 => keyed.events -= 1,
                _ => drop(self.keys.remove(key)),
            }
        }
    }

    pub(super) fn entries(&self) -> usize {
        1 + self.keys.len()
    }

    pub(super) fn describe(&self) -> Value {
        let levels = self.keys.values().map(|keyed| keyed.ladder.level());
        object([
            ("events", ((self.came - self.went) as usize).into()),
            ("keys", self.keys.len().into()),
            ("level", levels.fold(self.ladder.level(), usize::max).into()),
        ])
    }
}
