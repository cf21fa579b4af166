//! Finds the periods in which events, or those with some key, come faster than usual.
//!
//! Paper: Kleinberg, "Bursty and Hierarchical Structure in Streams" (2002). An automaton in level
//! `i` emits events at `sⁱ` times the mean rate, and pays `gamma · ln n` for each level that it
//! climbs. A run at or above a level of the cheapest path is a burst, so bursts nest.
//!
//! Departures: events with equal times are spread over the smallest step of time in the data,
//! where the paper assumes that no gap is zero. For a key's share, each event is a batch of its own,
//! so no period has to be chosen. The paper has no form of [`watch`].
//!
//! Cost: `detect` takes events times levels for each report, and holds the window's times. `watch`
//! takes one step for each level in use, and holds as many entries for each key.

mod automaton;
mod detect;
mod watch;

use harken_lang::{Time, Value};
use serde::{Deserialize, Serialize};

use self::detect::History;
use self::watch::Watch;
use super::features::unfit;
use super::lanes::{Lanes, Miner};
use super::{extended, object};
use crate::state::Datum;
use crate::{Call, Fault, ModelType, Parameter, RestoreError, Settings, Task};

pub(super) fn kind() -> ModelType {
    let task = |name| Task::new(name).using(&["s", "gamma", "key"]).forgetting();
    ModelType::new("bursts", |_, _| Ok(Lanes::<Bursts>::new()))
        .parameter(
            Parameter::number("s", "above 1 and at most 1000", |it| it > 1.0 && it <= 1e3)
                .or(2_i64),
        )
        .parameter(
            Parameter::number("gamma", "above 0 and at most 1000", |it| {
                it > 0.0 && it <= 1e3
            })
            .or(1_i64),
        )
        .parameter(Parameter::field("key").or(Value::Null))
        .task(task("detect").reporting().working(detect::work))
        .task(task("watch"))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Burst {
    key: Option<Datum>,
    level: usize,
    start: i64,
    end: i64,
    weight: f64,
}

impl Burst {
    fn emit(self, call: &mut Call<'_>) {
        let time = |nanos| Time::from_nanos(nanos).to_string().into();
        let name = call
            .settings()
            .paths("key")
            .first()
            .and_then(|path| path.last_key());
        let key = name
            .zip(self.key)
            .map(|(name, key)| object([(name.as_str(), key.0)]));
        call.emit(extended(
            &key.unwrap_or_default(),
            [
                ("level", self.level.into()),
                ("start", time(self.start)),
                ("end", time(self.end)),
                ("weight", self.weight.into()),
            ],
        ));
    }
}

/// The event's distinct keys, or `None` if bursts are sought in the gaps between all events.
/// An event with no key still counts among all events.
fn keys(event: &Value, settings: &Settings) -> Result<Option<Vec<Datum>>, Fault> {
    if settings.paths("key").is_empty() {
        return Ok(None);
    }
    let value = settings.read("key", event);
    if !value.elements().iter().all(Value::is_scalar) {
        let problem = "is not a text, a number, a Boolean or a list of them";
        return Err(unfit(settings.text("key"), &value, problem));
    }
    Ok(Some(super::distinct(value.elements())))
}

#[derive(Clone, Serialize, Deserialize)]
enum Bursts {
    Detect(History),
    Watch(Watch),
}

impl Miner for Bursts {
    fn new(call: &Call<'_>) -> Bursts {
        match call.task() {
            0 => Bursts::Detect(History::default()),
            _ => Bursts::Watch(Watch::default()),
        }
    }

    fn enter(&mut self, call: &mut Call<'_>, event: &Value) -> Result<(), Fault> {
        let keys = keys(event, call.settings())?;
        match self {
            Bursts::Detect(history) => history.push(call.time().nanos(), keys.unwrap_or_default()),
            Bursts::Watch(watch) => watch.enter(call, keys),
        }
        Ok(())
    }

    fn leave(&mut self, call: &mut Call<'_>, event: &Value) {
        let keys = keys(event, call.settings())
            .ok()
            .flatten()
            .unwrap_or_default();
        match self {
            Bursts::Detect(history) => history.pop(&keys),
            Bursts::Watch(watch) => watch.leave(call.time().nanos(), &keys),
        }
    }

    fn report(&mut self, call: &mut Call<'_>) -> Result<(), Fault> {
        if let Bursts::Detect(history) = self {
            history.report(call);
        }
        Ok(())
    }

    fn resume(&mut self, call: &mut Call<'_>, outcome: &[u8]) -> Result<(), RestoreError> {
        match self {
            Bursts::Detect(history) => history.resume(call, outcome),
            Bursts::Watch(_) => Ok(()),
        }
    }

    fn entries(&self) -> usize {
        match self {
            Bursts::Detect(history) => history.entries(),
            Bursts::Watch(watch) => watch.entries(),
        }
    }

    fn describe(&self) -> Value {
        match self {
            Bursts::Detect(history) => history.describe(),
            Bursts::Watch(watch) => watch.describe(),
        }
    }
}
