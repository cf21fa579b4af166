//! Notices that the distribution of a number has changed, and says where, assuming no shape.
//!
//! Paper: Kifer, Ben-David and Gehrke, "Detecting Change in Data Streams" (2004). For each of
//! several sizes, the first values since the last change are the reference, and the latest slide.
//! The two are compared over initial segments (Kolmogorov-Smirnov) and over all intervals. After
//! an alarm every window starts again.
//!
//! Departures: [`threshold`]s come from a formula and not from simulation, so any size and any
//! `alpha` are ready at once. The paper's relativized statistics are left out. In place of its
//! balanced tree, a pair is compared only when it could have reached a threshold.
//!
//! Cost: for each size `m`, two binary searches for each event, and a pass over `m` counts about
//! once in `√m` events of a steady stream. State is in proportion to the sum of the sizes.

mod pair;
mod threshold;

use std::collections::VecDeque;

use harken_lang::Value;
use serde::{Deserialize, Serialize};

use self::pair::Pair;
use self::threshold::Thresholds;
use super::features::unfit;
use super::lanes::{Lanes, Miner};
use super::object;
use crate::{Call, Fault, ModelType, Parameter, Settings, SetupError, Task};

pub(super) fn kind() -> ModelType {
    let windows = Parameter::tested(
        "windows",
        "up to 16 whole numbers from 2 to 100000",
        |value| {
            let fits = |it: &Value| {
                it.as_i64()
                    .is_some_and(|size| (2..=100_000).contains(&size))
            };
            (1..=16).contains(&value.elements().len()) && value.elements().iter().all(fits)
        },
    );
    let alpha = Parameter::number("alpha", "between 0 and 1", |it| it > 0.0 && it < 1.0);
    ModelType::new("change", |_, _| Ok(Lanes::<Detector>::new()))
        .parameter(Parameter::field("value").or("value"))
        .parameter(windows.or(Value::from_iter([16_i64, 32, 64, 128, 256, 512, 1024])))
        .parameter(alpha.or(0.05))
        .checking(can_alarm)
        .task(Task::new("detect").using(&["value", "windows", "alpha"]))
}

/// The sizes in rising order, and the share of `alpha` that each gets.
fn plan(settings: &Settings) -> (Vec<usize>, f64) {
    let sizes = settings
        .value("windows")
        .elements()
        .iter()
        .filter_map(Value::as_i64);
    let mut sizes: Vec<usize> = sizes.map(|size| size as usize).collect();
    sizes.sort_unstable();
    sizes.dedup();
    let alpha = settings.number("alpha") / sizes.len() as f64;
    (sizes, alpha)
}

fn can_alarm(settings: &Settings) -> Result<(), SetupError> {
    let (sizes, alpha) = plan(settings);
    let is_enough = |&size: &usize| Thresholds::new(size, alpha).segment <= size as i32;
    if sizes.iter().any(is_enough) {
        return Ok(());
    }
    let enough = (2..).find(is_enough).unwrap_or_default();
    let message = format!(
        "`windows` are too small ever to show a change at this `alpha`: one must hold {enough} values"
    );
    Err(SetupError::new(message).about("windows"))
}

#[derive(Clone, Serialize, Deserialize)]
struct Detector {
    sizes: Vec<usize>,
    alpha: f64,
    /// Those sizes that have had enough values for both windows.
    pairs: Vec<Pair>,
    /// The latest values since the last change: up to twice the greatest size.
    values: VecDeque<f64>,
    events: usize,
    changes: usize,
}

impl Miner for Detector {
    fn new(call: &Call<'_>) -> Detector {
        let (sizes, alpha) = plan(call.settings());
        Detector {
            sizes,
            alpha,
            pairs: Vec::new(),
            values: VecDeque::new(),
            events: 0,
            changes: 0,
        }
    }

    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        let value = call.settings().read("value", event);
        let Some(number) = value.as_number() else {
            return Err(unfit(
                call.settings().text("value"),
                &value,
                "is not a number",
            ));
        };
        // Adding zero turns -0 into 0.
        let (number, held) = (number.to_f64() + 0.0, self.values.len());
        for pair in &mut self.pairs {
            pair.slide(self.values[held - pair.size()], number);
        }
        self.values.push_back(number);
        match self.sizes.get(self.pairs.len()) {
            Some(&size) if held + 1 == 2 * size => {
                let values = self.values.make_contiguous();
                self.pairs
                    .push(Pair::new(values, Thresholds::new(size, self.alpha)));
            }
            Some(_) => {}
            None => drop(self.values.pop_front()),
        }
        if let Some(at) = self.pairs.iter_mut().position(Pair::differs) {
            let change = self.pairs[at].explain(self.values.make_contiguous());
            call.emit(object([
                ("index", self.events.into()),
                ("statistic", change.statistic.into()),
                ("range", Value::from_iter(change.range)),
                ("before", change.before.into()),
                ("after", change.after.into()),
            ]));
            self.pairs.clear();
            self.values.clear();
            self.changes += 1;
        }
        self.events += 1;
        Ok(())
    }

    fn entries(&self) -> usize {
        self.values.len() + self.pairs.iter().map(Pair::size).sum::<usize>()
    }

    fn describe(&self) -> Value {
        object([
            ("events", self.events.into()),
            ("changes", self.changes.into()),
            ("windows", self.pairs.iter().map(Pair::describe).collect()),
        ])
    }
}
