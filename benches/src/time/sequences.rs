//! The `sequences` workload, beside the `alerts` that are its first steps.

use super::driver::{Driver, check};
use crate::Outcome;
use crate::rate::{DISTINCT_EVENTS, Rate, Rounds};
use crate::table::{self, figure, verdict};
use crate::workload::{Family, Workload, sequences};

/// Past the longest `within`, so that attempts end as fast as they start.
const FILLING_EVENTS: usize = 4000;

pub(super) fn run(size: u32, rounds: Rounds) -> Outcome {
    let alerts = Workload::new(Family::Alerts);
    let checked = check(&sequences(1000), (0..3000).map(|index| alerts.event(index)))
        .map_err(|reason| format!("`sequences`: {reason}"))?;
    let events: Vec<_> = (0..DISTINCT_EVENTS)
        .map(|index| alerts.event(index))
        .collect();
    let filters: String = (0..size).map(|id| alerts.statement(id)).collect();
    let stateless = measure(&filters, &events, rounds)?;
    let stateful = measure(&sequences(size), &events, rounds)?;
    let ratio = stateful.events_per_second / stateless.events_per_second;
    table::begin(
        "Sequences",
        &format!(
            "Events a second, timed by their `ts` field. With 1,000 sequences and 3,000 events, \
             the engine gives the reference evaluator's {checked} results."
        ),
        &[
            "subscriptions",
            "alerts",
            "sequences",
            "results an event",
            "ratio",
            "target",
        ],
    );
    table::row(&[
        figure(size.into()),
        figure(stateless.events_per_second),
        figure(stateful.events_per_second),
        figure(stateful.results_per_event),
        figure(ratio),
        if size == 100_000 {
            verdict("0.1", ratio >= 0.1)
        } else {
            "–".into()
        },
    ]);
    Ok(())
}

fn measure(script: &str, events: &[String], rounds: Rounds) -> Outcome<Rate> {
    let mut driver = Driver::new(script)?;
    let (filling, timed) = events.split_at(FILLING_EVENTS);
    for event in filling {
        driver.push(event);
    }
    let rate = rounds.once(timed, |event| driver.push(event));
    driver.end().map(|()| rate)
}

#[test]
fn sequences_agree_with_the_reference() {
    let alerts = Workload::new(Family::Alerts);
    let results = check(&sequences(300), (0..1500).map(|index| alerts.event(index)));
    assert!(results.unwrap() > 0);
}
