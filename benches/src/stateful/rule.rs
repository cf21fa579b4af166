//! The rules of each case, in no engine's language. All are over the trades of `alerts`.

use serde::Serialize;

use crate::workload::{Attribute, Condition, Family, Random, Stream, Test, Workload, Zipf};

/// How many trades make a count report.
pub(super) const THRESHOLD: usize = 3;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
pub(super) enum Case {
    /// Reports the first later trade with the same key and a greater volume
    Sequences,
    /// Reports each trade that is at least the third with its key
    Counts,
    /// Reports each trade after which none has the same key and a greater volume
    Absences,
}

impl Case {
    pub(super) fn name(self) -> &'static str {
        match self {
            Case::Sequences => "sequences",
            Case::Counts => "counts",
            Case::Absences => "absences",
        }
    }
}

/// Which rules run together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rules {
    /// One that takes every trade, by symbol. A single drawn rule takes so few that it would leave
    /// the state idle.
    Busy,
    /// The first so many of the `sequences` workload, or their conditions and lengths; by venue.
    Drawn(u32),
}

#[derive(Serialize)]
pub(super) struct Rule {
    /// The trades that start an attempt, or that are counted.
    pub first: Filter,
    /// The symbol of the later trade, where there is one and not any will do.
    pub follower: Option<String>,
    /// The field that ties trades together.
    pub key: &'static str,
    /// The most that the first trade and the last lie apart.
    pub millis: i64,
}

/// What is absent or empty is not tested. Ranges include their ends.
#[derive(Default, Serialize)]
pub(super) struct Filter {
    pub symbol: Option<String>,
    pub price: Option<(f64, f64)>,
    pub volume: Option<(i64, i64)>,
    pub venues: Vec<String>,
    pub tag: Option<String>,
}

impl Rules {
    pub(super) fn make(self) -> Vec<Rule> {
        let Rules::Drawn(size) = self else {
            return vec![Rule {
                first: Filter::default(),
                follower: None,
                key: "symbol",
                millis: 1000,
            }];
        };
        let alerts = Workload::new(Family::Alerts);
        let symbol = &alerts.attributes()[0];
        let symbols = Zipf::new(symbol.cardinality as u32, 1.0);
        let rule = |id: u32| {
            let random = &mut Random::at(Stream::FollowUp, id.into());
            Rule {
                first: Filter::of(&alerts.condition(id), alerts.attributes()),
                follower: Some(label(symbol, symbols.draw(random))),
                key: "venue",
                millis: random.between(100, 2000),
            }
        };
        (0..size).map(rule).collect()
    }
}

impl Filter {
    fn of(condition: &Condition, attributes: &[Attribute]) -> Filter {
        let mut filter = Filter::default();
        for (at, test) in condition.conjuncts().expect("an alert is a conjunction") {
            let label = |value: &i64| label(&attributes[at], *value);
            match (attributes[at].name.as_str(), test) {
                ("symbol", Test::Equals(symbol)) => filter.symbol = Some(label(symbol)),
                ("price", Test::Between(low, high)) => {
                    filter.price = Some((*low as f64 / 100.0, *high as f64 / 100.0))
                }
                ("volume", Test::Between(low, high)) => filter.volume = Some((*low, *high)),
                ("venue", Test::In(venues)) => filter.venues = venues.iter().map(label).collect(),
                ("tags", Test::Overlaps(tags)) => filter.tag = tags.first().map(label),
                (name, _) => unreachable!("an alert has no such test of {name}"),
            }
        }
        filter
    }
}

fn label(attribute: &Attribute, value: i64) -> String {
    attribute.literal(value).trim_matches('"').into()
}
