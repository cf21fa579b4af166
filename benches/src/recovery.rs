//! How long a large broker takes to match again after a kill, and how long slow work holds up a
//! steady pulse of events.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::Outcome;
use crate::process::{Harken, Measured};
use crate::table::{self, figure, verdict};
use crate::workload::{Family, SUBJECT, Workload};

const TARGET_SIZE: u32 = 1_000_000;
const BULK: u32 = 100_000;
const ROWS: u32 = 1_000_000;
/// Each opens a window, and all stay under the cap on state.
const KEYS: u32 = 300_000;
/// They come after the last checkpoint.
const REPLAYED: u64 = 200;

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// How many subscriptions
    #[arg(long, default_value_t = TARGET_SIZE)]
    size: u32,
    /// The binary to measure [default: that of this workspace, which is built]
    #[arg(long, value_name = "FILE")]
    harken: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Outcome {
    measure(options).map_err(|error| error.to_string())
}

fn measure(options: &Options) -> Measured<()> {
    let (harken, size) = (Harken::new(options.harken.as_deref())?, options.size);
    let workload = Workload::new(Family::Alerts);
    harken.write("all.hk", (0..size).map(|id| workload.statement(id)))?;
    harken.write(
        "more.hk",
        (size..size + BULK).map(|id| workload.statement(id)),
    )?;
    harken.write(
        "events",
        (0..REPLAYED).map(|index| workload.event(index) + "\n"),
    )?;
    let objects = |count| (0..count).map(|key| format!("{{\"key\":{key}}}\n"));
    harken.write("keys.ndjson", objects(KEYS))?;
    harken.write("rows.ndjson", objects(ROWS))?;
    harken.write("one.ndjson", objects(1))?;

    let broker = harken.serve("5s")?;
    let began = Instant::now();
    harken.call(&["sub", "apply", "all.hk"])?;
    let applied = began.elapsed().as_secs_f64();
    let windows = "from keys window tumbling 1000d by key select key, count()";
    harken.call(&["sub", "add", "windows", windows])?;
    harken.call(&["sub", "add", "pulse", "from pulse"])?;
    harken.call(&["pub", "keys=keys.ndjson"])?;
    harken.await_checkpoint()?;
    harken.call(&["pub", &format!("{SUBJECT}=events")])?;

    drop(broker);
    let began = Instant::now();
    let _broker = harken.serve("5s")?;
    harken.call(&["pub", "pulse=one.ndjson"])?;
    harken.call(&["tail", "pulse", "--from-start", "--count=1"])?;
    let recovered = began.elapsed().as_secs_f64();
    table::begin(
        "Recovery",
        "A broker with `alerts` subscriptions and 300,000 open windows, and its NATS server, are \
         killed. Seconds until a new event's result is read, beside those that `sub apply` took.",
        &["subscriptions", "apply", "recovery", "ratio", "target"],
    );
    table::row(&[
        figure(size.into()),
        figure(applied),
        figure(recovered),
        figure(recovered / applied),
        match size {
            TARGET_SIZE => verdict("20 s", recovered <= 20.0),
            _ => "–".into(),
        },
    ]);
    interruptions(&harken)
}

fn interruptions(harken: &Harken) -> Measured<()> {
    table::begin(
        "Interruptions",
        "On that broker, the longest silence that a reader sees between the results of 200 \
         events a second, during other work.",
        &["work", "takes, s", "longest silence, ms"],
    );
    harken.await_checkpoint()?;
    let (_tail, moments) = harken.watch(&["tail", "pulse"])?;
    let _pulse = harken.spawn(&["pub", "pulse=rows.ndjson", "--rate=200", "--batch=1"])?;
    let during = |name: &str, work: &dyn Fn() -> Measured<()>| -> Measured<()> {
        moments.try_iter().for_each(drop);
        let mut last = moments.recv()?;
        let began = Instant::now();
        work()?;
        let (ended, mut longest) = (Instant::now(), Duration::ZERO);
        while last < ended {
            let next = moments.recv()?;
            longest = longest.max(next - std::mem::replace(&mut last, next));
        }
        let (took, longest) = ((ended - began).as_secs_f64(), longest.as_secs_f64());
        table::row(&[name.into(), figure(took), figure(longest * 1e3)]);
        Ok(())
    };
    let call = |args: &[&str]| harken.call(args).map(drop);
    during("a checkpoint", &|| harken.await_checkpoint())?;
    during("a backtest of those windows", &|| {
        call(&[
            "query",
            "--count",
            "from keys window tumbling 1000d by key select count()",
        ])
    })?;
    during("`table put` of a million rows", &|| {
        call(&["table", "put", "rows", "rows.ndjson"])
    })?;
    during("`sub apply` of 100,000", &|| {
        call(&["sub", "apply", "more.hk"])
    })
}
