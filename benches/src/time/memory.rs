//! Whether resident memory stays flat along events whose keys never repeat.

use super::driver::{Driver, FIRST_MILLISECOND};
use crate::child::{self, Job};
use crate::table::{self, figure, verdict};
use crate::{Outcome, fail_on, machine};

/// The allocator's own wavering. A leak of one byte an event is more, over ten million.
const FLAT_MEGABYTES: f64 = 8.0;

const CASES: &[(&str, &str)] = &[
    (
        "tumbling",
        "from e window tumbling 10s by key select key, sum(value) as total",
    ),
    (
        "sliding",
        "from e window sliding 10s by key select key, sum(value) as total",
    ),
    (
        "session",
        "from e window session 10s by key select key, sum(value) as total",
    ),
    (
        "sequence with absence",
        "from e as a then no e as b where b.key = a.key within 10s select a.key",
    ),
    (
        "join",
        "from e as a join e as b within 10s by key select a.key",
    ),
    (
        "subquery",
        "from e as t where not exists (from e as p within 10s of t where p.key = t.key) select key",
    ),
    ("throttle", "from e select key throttle 10s by key"),
];

/// Resident megabytes after a tenth of the events, after half, and after all.
type Samples = [f64; 3];

pub(super) fn run(wanted: &str, events: u64) -> Outcome {
    let [early, middle, end] = sampled_at(events).map(|count| figure(count as f64));
    table::begin(
        "Memory",
        "Resident MB after so many events, each with a new key. State is needed for 10,000 events.",
        &["query", &early, &middle, &end, "target"],
    );
    let cases: Vec<_> = CASES
        .iter()
        .filter(|(name, _)| name.contains(wanted))
        .collect();
    let mut faults = Vec::new();
    // Nothing is timed here, so the cases may share the machine.
    for batch in cases.chunks(machine::cores()) {
        let start = |&&(name, query): &&(&'static str, &str)| {
            let query = query.into();
            let job = Job::Memory { query, events };
            (
                name,
                std::thread::spawn(move || child::run::<Samples>(&job)),
            )
        };
        for (name, waiter) in Vec::from_iter(batch.iter().map(start)) {
            match waiter.join().expect("it only waits") {
                Ok([early, middle, end]) => table::row(&[
                    name.into(),
                    figure(early),
                    figure(middle),
                    figure(end),
                    verdict(
                        &format!("grows by under {FLAT_MEGABYTES} MB"),
                        middle.max(end) - early < FLAT_MEGABYTES,
                    ),
                ]),
                Err(reason) => faults.push(format!("{name}: {reason}")),
            }
        }
    }
    fail_on(faults)
}

fn sampled_at(events: u64) -> [u64; 3] {
    [events / 10, events / 2, events]
}

fn event(index: u64) -> String {
    let (ts, value) = (FIRST_MILLISECOND + index, index % 1000);
    format!(r#"{{"ts":{ts},"key":"device-{index}","value":{value}}}"#)
}

/// Runs in a child process.
pub(crate) fn measure(query: &str, events: u64) -> Outcome<Samples> {
    let (mut driver, mut samples, mut pushed) = (Driver::new(query)?, Samples::default(), 0);
    for (sample, due) in samples.iter_mut().zip(sampled_at(events)) {
        for index in pushed..due {
            driver.push(&event(index));
        }
        pushed = due;
        *sample = machine::resident_megabytes().ok_or("resident memory is read only on Linux")?;
    }
    driver.end().map(|()| samples)
}

#[test]
fn every_case_agrees_with_the_reference() {
    for (name, query) in CASES {
        let events = (0..200).map(|index| event(index * 100));
        assert_eq!(super::driver::check(query, events).err(), None, "{name}");
    }
}
