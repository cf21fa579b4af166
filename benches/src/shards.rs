//! What a real broker spends on an event, a result and a subscription, and which of that shards
//! spread.

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::Value;

use crate::process::{Harken, Measured};
use crate::table::{self, figure};
use crate::workload::{Family, SUBJECT, Workload};
use crate::{Outcome, machine};

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// How many subscriptions the memory is measured with
    #[arg(long, default_value_t = 400_000)]
    size: u32,
    /// The binary to measure [default: that of this workspace, which is built]
    #[arg(long, value_name = "FILE")]
    harken: Option<PathBuf>,
}

struct Case {
    name: &'static str,
    /// The query of each subscription, by its number.
    query: fn(u32) -> String,
    subscriptions: u32,
    events: u64,
    events_a_message: u64,
}

const CASES: [Case; 4] = [
    Case {
        name: "reading, 1,000 events a message",
        query: |_| "from e where price < 0".into(),
        subscriptions: 8,
        events: 2_000_000,
        events_a_message: 1000,
    },
    Case {
        name: "reading, one event a message",
        query: |_| "from e where price < 0".into(),
        subscriptions: 8,
        events: 200_000,
        events_a_message: 1,
    },
    Case {
        name: "matching: 200 windows",
        query: |number| {
            let rows = 100 + number;
            format!("from e window rows {rows} select avg(price) as mean having mean < 0")
        },
        subscriptions: 200,
        events: 100_000,
        events_a_message: 1000,
    },
    Case {
        name: "delivery: 8 results an event",
        query: |_| "from e".into(),
        subscriptions: 8,
        events: 40_000,
        events_a_message: 1000,
    },
];

pub(crate) fn run(options: &Options) -> Outcome {
    let measured = rates(options.harken.as_deref()).and_then(|()| memory(options));
    measured.map_err(|error| error.to_string())
}

fn rates(binary: Option<&Path>) -> Measured<()> {
    table::begin(
        "Shards",
        "One broker, its NATS server and `harken pub` share the cores. The events are those of \
         `alerts`. Processor time is in microseconds an event, until all is archived.",
        &[
            "work",
            "shards",
            "events a second",
            "ratio",
            "engines",
            "archive",
            "rest of the broker",
            "NATS",
        ],
    );
    for case in &CASES {
        let mut alone = None;
        for shards in [1, machine::cores().clamp(2, 64)] {
            let run = measure(binary, case, shards)?;
            let (rate, results) = *alone.get_or_insert((run.rate, run.results));
            if results != run.results {
                let (name, found) = (case.name, run.results);
                return Err(
                    format!("{name}: {found} results, and {results} with one shard").into(),
                );
            }
            let figures = [shards as f64, run.rate, run.rate / rate]
                .into_iter()
                .chain(run.micros);
            let cells = std::iter::once(case.name.to_owned()).chain(figures.map(figure));
            table::row(&Vec::from_iter(cells));
        }
    }
    Ok(())
}

struct Run {
    rate: f64,
    micros: [f64; 4],
    results: u64,
}

fn measure(binary: Option<&Path>, case: &Case, shards: usize) -> Measured<Run> {
    let (harken, workload) = (Harken::new(binary)?, Workload::new(Family::Alerts));
    let statement = |number| format!("subscription s{number} = {};\n", (case.query)(number));
    harken.write("all.hk", (0..case.subscriptions).map(statement))?;
    harken.write(
        "events.ndjson",
        (0..case.events).map(|it| workload.event(it) + "\n"),
    )?;
    let broker = harken.serve_with(&[&format!("--shards={shards}")])?;
    harken.call(&["sub", "apply", "all.hk"])?;

    let (before, began) = (broker.usage().seconds_of_broker()?, Instant::now());
    let batch = format!("--batch={}", case.events_a_message);
    harken.call(&["pub", &format!("{SUBJECT}=events.ndjson"), &batch])?;
    harken.await_matching()?;
    let rate = case.events as f64 / began.elapsed().as_secs_f64();
    harken.call(&["archive", "flush"])?;
    let after = broker.usage().seconds_of_broker()?;

    let shelves = harken.call(&["archive", "ls", "--json"])?;
    let shelves = serde_json::Deserializer::from_slice(&shelves).into_iter::<Value>();
    let results = shelves.flatten().filter(|it| it["kind"] == "result");
    Ok(Run {
        rate,
        micros: std::array::from_fn(|it| (after[it] - before[it]) * 1e6 / case.events as f64),
        results: results.filter_map(|it| it["rows"].as_u64()).sum(),
    })
}

fn memory(options: &Options) -> Measured<()> {
    table::begin(
        "Memory of a shard",
        "The largest engine's bytes for each `alerts` subscription of the whole system.",
        &["subscriptions", "shards", "runs", "bytes each", "ratio"],
    );
    let (workload, mut alone) = (Workload::new(Family::Alerts), None);
    for shards in [1, 2, 8] {
        let harken = Harken::new(options.harken.as_deref())?;
        harken.write("all.hk", (0..options.size).map(|it| workload.statement(it)))?;
        let _broker = harken.serve_with(&[&format!("--shards={shards}")])?;
        harken.call(&["sub", "apply", "all.hk"])?;
        harken.await_matching()?;
        // A shard's position is that of the change while it applies it, and this comes after.
        harken.call(&["sub", "top"])?;
        let status = harken.status()?;
        let most = |field: &str| {
            let shards = status["shards"].as_array().into_iter().flatten();
            shards
                .filter_map(|it| it[field].as_f64())
                .fold(0.0, f64::max)
        };
        let (size, bytes) = (f64::from(options.size), most("state_bytes"));
        let ratio = bytes / *alone.get_or_insert(bytes);
        let figures = [
            size,
            shards.into(),
            most("subscriptions"),
            bytes / size,
            ratio,
        ];
        table::row(&figures.map(figure));
    }
    Ok(())
}
