//! A broker under mixed load for a long time: whether its memory, files, threads and latency stay
//! flat, and whether a canary's results each come once.

mod load;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use harken_sdk::{Client, Results};
use serde::Deserialize;
use tokio::time::timeout;

use self::load::{FILTERS, Load, NEW_SUBSCRIPTIONS, ORDERS, PAYMENTS};
use crate::Outcome;
use crate::pace::{Schedule, percentile};
use crate::process::{Harken, Measured, block_on};
use crate::table::{self, figure, verdict};
use crate::usage::Usage;

const PULSES_A_SECOND: u64 = 100;
const PATIENCE: Duration = Duration::from_secs(60);
/// With the usual periods and sizes, half an hour would not bring a broker to a steady state.
const FLAGS: [&str; 3] = [
    "--checkpoint-every=20s",
    "--archive-after=20s",
    "--results-size=32MiB",
];

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// How long it lasts
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(2..10_000))]
    minutes: u64,
    /// How many times the usual load it brings
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pace: u32,
    /// The binary to measure [default: that of this workspace, which is built]
    #[arg(long, value_name = "FILE")]
    harken: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Outcome {
    block_on(measure(options))
}

/// One minute, in the order of [`COLUMNS`].
type Minute = [f64; COLUMNS.len()];

/// Each with how much it may grow, as a factor and then a sum, and still be flat.
const COLUMNS: [(&str, Option<(f64, f64)>); 9] = [
    ("memory, MB", Some((1.1, 0.0))),
    ("its peak", None),
    ("open files", Some((1.0, 2.0))),
    ("threads", Some((1.0, 2.0))),
    ("NATS's memory, MB", Some((1.1, 0.0))),
    ("cores", None),
    ("p50, ms", Some((1.25, 0.0))),
    ("p99, ms", Some((1.25, 2.0))),
    ("p99.9, ms", None),
];

async fn measure(options: &Options) -> Measured<()> {
    let harken = Harken::new(options.harken.as_deref())?;
    let broker = harken.serve_with(&FLAGS)?;
    let (url, pace) = (&harken.url(), f64::from(options.pace));
    let client = &Client::connect(url).await?;
    let load = Load { url, client, pace };
    load.subscribe().await?;
    let canary = client.subscribe("canary", "from pulse").start().await?;

    let caption = format!(
        "Each second: {} orders in batches, {} single payments, and {} subscriptions added and \
         removed, beside {} filters, windows, sequences, a join and a model. Readers connect and \
         leave, and backtests run. The broker has `{}`. Memory, files and threads are the medians \
         of a sample a second; cores are those that it and its NATS server use; latency is that \
         of {PULSES_A_SECOND} durable results a second, from when their events were due.",
        figure(ORDERS * pace),
        figure(PAYMENTS * pace),
        figure(NEW_SUBSCRIPTIONS * pace),
        figure(FILTERS as f64),
        FLAGS.join(" "),
    );
    let names = ["minute"].into_iter().chain(COLUMNS.map(|it| it.0));
    table::begin("Soak", &caption, &Vec::from_iter(names));

    let (latencies, usage) = (RefCell::default(), broker.usage());
    let pulses = options.minutes * 60 * PULSES_A_SECOND;
    let watch = async {
        let ((), minutes) = tokio::try_join!(
            pulse(url, canary, pulses, &latencies),
            sample(&usage, options.minutes, &latencies),
        )?;
        load.check_all_give_results().await?;
        Measured::Ok(minutes)
    };
    let minutes = tokio::select! {
        minutes = watch => minutes?,
        ended = load.run() => return ended.and(Err("the load has ended".into())),
    };
    judge(&minutes);
    println!("\nEach of the canary's {pulses} results came once, and in order.");
    Ok(())
}

#[derive(Deserialize)]
struct Pulse {
    number: u64,
}

/// A further pulse follows the last, which would otherwise not show if it came twice.
async fn pulse(
    url: &str,
    mut canary: Results<Pulse>,
    pulses: u64,
    latencies: &RefCell<Vec<f64>>,
) -> Measured<()> {
    let nats = async_nats::connect(url).await?;
    let schedule = Schedule::from_now(PULSES_A_SECOND as f64);
    let sent = schedule.publish(&nats, "pulse", move |number| {
        (number <= pulses).then(|| format!(r#"{{"number":{number}}}"#).into())
    });
    for expected in 0..=pulses {
        let next = timeout(PATIENCE, canary.next()).await.ok().flatten();
        let found = next.ok_or(format!("pulse {expected} is lost"))??.number;
        if found != expected {
            return Err(format!("pulse {found} came in place of {expected}").into());
        }
        (latencies.borrow_mut()).push(schedule.milliseconds_since(found));
    }
    Ok(sent.await??)
}

async fn sample(
    broker: &Usage,
    minutes: u64,
    latencies: &RefCell<Vec<f64>>,
) -> Measured<Vec<Minute>> {
    let (nats, mut rows) = (broker.child()?, Vec::new());
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    seconds.tick().await;
    for minute in 1..=minutes {
        let (before, mut samples) = (broker.seconds() + nats.seconds(), Vec::new());
        for _ in 0..60 {
            seconds.tick().await;
            let (files, threads) = (broker.open_files()? as f64, broker.threads() as f64);
            samples.push([broker.megabytes()?, files, threads, nats.megabytes()?]);
        }
        let of = |at: usize, share| percentile(samples.iter().map(|it| it[at]), share);
        let latencies = latencies.take();
        let latency = |share| percentile(latencies.iter().copied(), share);
        let row: Minute = [
            of(0, 0.5),
            of(0, 1.0),
            of(1, 0.5),
            of(2, 0.5),
            of(3, 0.5),
            (broker.seconds() + nats.seconds() - before) / 60.0,
            latency(0.5),
            latency(0.99),
            latency(0.999),
        ];
        let cells = [minute.to_string()].into_iter().chain(row.map(figure));
        table::row(&Vec::from_iter(cells));
        rows.push(row);
    }
    Ok(rows)
}

fn judge(minutes: &[Minute]) {
    table::begin(
        "Flatness",
        "The median minute of the last quarter, beside that of the second. In the first, buffers \
         and streams fill.",
        &["", "second quarter", "last quarter", "ratio", "target"],
    );
    let quarter = (minutes.len() / 4).max(1);
    let (early, late) = (quarter.min(minutes.len() - 2), minutes.len() - quarter);
    for (at, (name, room)) in COLUMNS.into_iter().enumerate() {
        let median = |first| percentile(minutes[first..][..quarter].iter().map(|it| it[at]), 0.5);
        let (early, late) = (median(early), median(late));
        let target = room.map_or("–".into(), |(factor, sum)| {
            let most = early * factor + sum;
            verdict(&format!("at most {}", figure(most)), late <= most)
        });
        let [early, late, ratio] = [early, late, late / early].map(figure);
        table::row(&[name.into(), early, late, ratio, target]);
    }
}
