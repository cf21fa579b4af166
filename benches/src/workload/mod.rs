//! The seeded workloads. Subscription `i` and event `i` depend only on the workload and `i`.
//!
//! They are fixed: figures of different days compare only while the tests here pass.

mod alerts;
mod attribute;
mod condition;
mod equality;
mod random;
mod targeting;
#[cfg(test)]
mod tests;

pub(crate) use attribute::{Attribute, Kind};
pub(crate) use condition::{Condition, Test};
pub(crate) use random::{Random, Stream, Zipf};
use serde::{Deserialize, Serialize};

use alerts::Alerts;
use equality::Equality;
use targeting::Targeting;

/// Where every event is published.
pub(crate) const SUBJECT: &str = "e";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub(crate) enum Family {
    Equality,
    Alerts,
    Targeting,
}

impl Family {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Family::Equality => "equality",
            Family::Alerts => "alerts",
            Family::Targeting => "targeting",
        }
    }
}

trait Generator {
    fn attributes(&self) -> &[Attribute];

    fn condition(&self, random: &mut Random) -> Condition;

    fn event(&self, index: u64, random: &mut Random) -> String;

    /// An event made to meet `condition`, where chance gives too few matches to check.
    fn event_meeting(&self, _: &Condition, _: &mut Random) -> Option<String> {
        None
    }
}

pub(crate) struct Workload(Box<dyn Generator>);

impl Workload {
    pub(crate) fn new(family: Family) -> Workload {
        Workload(match family {
            Family::Equality => Box::new(Equality::new()),
            Family::Alerts => Box::new(Alerts::new()),
            Family::Targeting => Box::new(Targeting::new()),
        })
    }

    pub(crate) fn attributes(&self) -> &[Attribute] {
        self.0.attributes()
    }

    pub(crate) fn condition(&self, id: u32) -> Condition {
        self.0
            .condition(&mut Random::at(Stream::Subscription, id.into()))
    }

    pub(crate) fn event(&self, index: u64) -> String {
        self.0.event(index, &mut Random::at(Stream::Event, index))
    }

    /// An event for comparing answers, never for timing: every other one may be made to match
    /// one of the first `size` subscriptions.
    pub(crate) fn probe(&self, index: u64, size: u32) -> String {
        let random = &mut Random::at(Stream::Event, index);
        let aim = self.condition(random.between(0, i64::from(size) - 1) as u32);
        let aimed = (index % 2 == 1).then(|| self.0.event_meeting(&aim, random));
        aimed.flatten().unwrap_or_else(|| self.event(index))
    }

    /// One line of a harken script.
    pub(crate) fn statement(&self, id: u32) -> String {
        let condition = self.condition(id).text(self.attributes(), spell);
        format!("subscription s{id} = from {SUBJECT} where {condition};\n")
    }
}

/// The `sequences` workload, over the events of `alerts`: after Cayuga (EDBT 2006).
pub(crate) fn sequences(size: u32) -> String {
    let alerts = Alerts::new();
    let statement = |id: u64| {
        let first = alerts.condition(&mut Random::at(Stream::Subscription, id));
        let first = first.text(alerts.attributes(), spell);
        let random = &mut Random::at(Stream::FollowUp, id);
        let (symbol, millis) = (alerts.symbol(random), random.between(100, 2000));
        format!(
            "subscription s{id} = from {SUBJECT} as a where {first} then {SUBJECT} as b \
             where symbol = {symbol} and venue = a.venue and volume > a.volume \
             within {millis}ms select b.id;\n"
        )
    };
    (0..size.into()).map(statement).collect()
}

fn spell(attribute: &Attribute, test: &Test) -> String {
    let (name, literal) = (&attribute.name, |value: &i64| attribute.literal(*value));
    match test {
        Test::Equals(value) => format!("{name} = {}", literal(value)),
        Test::Between(low, high) => {
            format!("{name} between {} and {}", literal(low), literal(high))
        }
        Test::In(values) | Test::Overlaps(values) => {
            format!("{name} in ({})", attribute.literals(values))
        }
    }
}

/// A JSON object of `attributes`, each with its value in `values`.
fn object(attributes: &[Attribute], values: impl Iterator<Item = String>) -> String {
    let mut json = String::new();
    for (attribute, value) in attributes.iter().zip(values) {
        let before = if json.is_empty() { "{\"" } else { ",\"" };
        json.extend([before, &attribute.name, "\":", &value]);
    }
    json + "}"
}
