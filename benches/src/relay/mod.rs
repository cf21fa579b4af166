//! A real broker beside a bare relay, each on a fresh NATS server: throughput, latency, and how
//! the broker's cost grows with its work.

mod bare;
mod broker;
mod clients;
mod workload;

use std::path::{Path, PathBuf};
use std::time::Instant;

use harken_sdk::Delivery::{self, Durable, Fast};

use self::bare::Bare;
use self::broker::Broker;
use self::clients::Clients;
use self::workload::{SUBJECT, Workload};
use crate::Outcome;
use crate::pace::percentile;
use crate::process::{Measured, block_on};
use crate::table::{self, figure, verdict};

const TARGET_RATIO: f64 = 0.7;
const TARGET_GAP_MS: f64 = 2.0;
const BATCH: u64 = 100;
const LIGHT_LOAD: u64 = 500;
const LATENCY_SECONDS: u64 = 10;

/// Events a message, results an event, delivery, and how many events make several seconds' work.
const FLOODS: [(u64, u64, Delivery, u64); 6] = [
    (1, 1, Durable, 150_000),
    (1, 1, Fast, 300_000),
    (BATCH, 1, Durable, 250_000),
    (BATCH, 1, Fast, 1_200_000),
    (1, 100, Durable, 2500),
    (1, 100, Fast, 12_000),
];
/// Events a second, and delivery.
const STEADY: [(u64, Delivery); 3] = [(LIGHT_LOAD, Durable), (LIGHT_LOAD, Fast), (5000, Durable)];

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// The tables to make [default: all]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Table>,
    /// The binary to measure [default: that of this workspace, which is built]
    #[arg(long, value_name = "FILE")]
    harken: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Table {
    Throughput,
    Latency,
    Growth,
}

pub(crate) fn run(options: &Options) -> Outcome {
    let wants = |table| options.only.is_empty() || options.only.contains(&table);
    let binary = options.harken.as_deref();
    block_on(async {
        if wants(Table::Throughput) {
            throughput(binary).await?;
        }
        if wants(Table::Latency) {
            latency(binary).await?;
        }
        if wants(Table::Growth) {
            growth(binary).await?;
        }
        Ok(())
    })
}

/// A flood of events through one of the two.
struct Run<const PARTS: usize> {
    /// Events a second until the last result is read.
    rate: f64,
    /// The processor time of each part, in microseconds an event.
    micros: [f64; PARTS],
}

fn micros<const PARTS: usize>(
    before: [f64; PARTS],
    after: [f64; PARTS],
    events: u64,
) -> [f64; PARTS] {
    std::array::from_fn(|it| (after[it] - before[it]).max(0.0) * 1e6 / events as f64)
}

async fn flood_bare(bare: Bare, workload: Workload, events: u64, batch: u64) -> Measured<Run<2>> {
    let mut clients = Clients::connect(&bare.url, workload).await?;
    let before = bare.seconds();
    let took = clients.flood(events, batch).await?;
    let micros = micros(before, bare.seconds(), events);
    clients.check_no_more_come().await?;
    let rate = events as f64 / took.as_secs_f64();
    Ok(Run { rate, micros })
}

/// Also gives the rate until all is archived, which the processor time includes.
async fn flood_broker(
    broker: &Broker,
    workload: Workload,
    events: u64,
    batch: u64,
) -> Measured<(Run<4>, f64)> {
    let mut clients = Clients::connect(&broker.url, workload).await?;
    let before = broker.seconds()?;
    let (took, delivered) = (clients.flood(events, batch).await?, Instant::now());
    broker.client.flush_archive().await?;
    let [rate, archived] =
        [took, took + delivered.elapsed()].map(|it| events as f64 / it.as_secs_f64());
    let micros = micros(before, broker.seconds()?, events);
    clients.check_no_more_come().await?;
    Ok((Run { rate, micros }, archived))
}

async fn throughput(binary: Option<&Path>) -> Measured<()> {
    table::begin(
        "Through NATS",
        "Events a second, until a reader has the last result. The broker has 100,000 \
         subscriptions, and events have 200 bytes. The bare relay makes the same JetStream calls, \
         and neither matches nor archives. Each shares the cores with its server, the publisher \
         and the reader. The last ratio also waits until the archive has caught up.",
        &[
            "events a message",
            "results an event",
            "delivery",
            "bare relay",
            "harken",
            "ratio",
            "target",
            "ratio, all archived",
        ],
    );
    let mut costs = Vec::new();
    for (batch, fan_out, delivery, events) in FLOODS {
        let workload = Workload {
            fan_out,
            ..Workload::USUAL
        };
        let bare = Bare::start(workload, delivery).await?;
        let bare = flood_bare(bare, workload, events, batch).await?;
        let broker = Broker::start(binary, workload, delivery).await?;
        let (run, archived) = flood_broker(&broker, workload, events, batch).await?;
        let case = [batch.to_string(), fan_out.to_string(), delivery.to_string()];
        let ratio = run.rate / bare.rate;
        let target = match fan_out {
            1 => verdict(&format!("{TARGET_RATIO}×"), ratio >= TARGET_RATIO),
            _ => "–".into(),
        };
        let rates = [bare.rate, run.rate, ratio].map(figure);
        table::row(&[&case[..], &rates, &[target, figure(archived / bare.rate)]].concat());
        let each = bare.micros.into_iter().chain(run.micros);
        let each = each.map(|it| figure(it / fan_out as f64));
        costs.push(Vec::from_iter(case.into_iter().chain(each)));
    }
    table::begin(
        "Where the time goes",
        "The processor time of those runs, in microseconds a result, until all is archived.",
        &[
            "events a message",
            "results an event",
            "delivery",
            "bare relay",
            "its NATS",
            "engine",
            "archive",
            "rest of the broker",
            "its NATS",
        ],
    );
    costs.iter().for_each(|cells| table::row(cells));
    Ok(())
}

async fn latency(binary: Option<&Path>) -> Measured<()> {
    table::begin(
        "Latency through NATS",
        &format!(
            "Milliseconds from when an event is due to be sent until its result is read, over \
             {LATENCY_SECONDS} s at a fixed rate, with one event a message."
        ),
        &[
            "events a second",
            "delivery",
            "bare relay: p50",
            "p99",
            "p99.9",
            "harken: p50",
            "p99",
            "p99.9",
            "target",
        ],
    );
    for (rate, delivery) in STEADY {
        let percentiles = async |url: &str| {
            let mut clients = Clients::connect(url, Workload::USUAL).await?;
            let all = (clients.latencies(rate * LATENCY_SECONDS, rate as f64)).await?;
            clients.check_no_more_come().await?;
            Measured::Ok([0.5, 0.99, 0.999].map(|it| percentile(all.iter().copied(), it)))
        };
        let bare = percentiles(&Bare::start(Workload::USUAL, delivery).await?.url).await?;
        let own = percentiles(&Broker::start(binary, Workload::USUAL, delivery).await?.url).await?;
        let target = match rate {
            LIGHT_LOAD => verdict(
                &format!("p99 within {TARGET_GAP_MS} ms"),
                own[1] - bare[1] <= TARGET_GAP_MS,
            ),
            _ => "–".into(),
        };
        let case = [figure(rate as f64), delivery.to_string()];
        table::row(&[&case[..], &bare.map(figure), &own.map(figure), &[target]].concat());
    }
    Ok(())
}

async fn growth(binary: Option<&Path>) -> Measured<()> {
    const EVENTS: u64 = 300_000;
    table::begin(
        "Growth",
        "The broker's processor time in microseconds an event, until all is archived. The base \
         has 100,000 subscriptions with fast delivery and one result an event, a window over \
         10,000 keys, and 300,000 events of 200 bytes, 100 to a message.",
        &[
            "ten times the",
            "engine",
            "archive",
            "rest of the broker",
            "NATS",
            "ratio of the sum",
            "memory, MB",
        ],
    );
    type Growth = fn(&mut Workload, &mut u64);
    let cases: [(&str, Growth); 5] = [
        ("–", |_, _| {}),
        ("subscriptions", |it, _| it.subscriptions *= 10),
        ("events", |_, events| *events *= 10),
        ("keys", |it, _| it.keys *= 10),
        ("bytes an event", |it, _| it.event_bytes *= 10),
    ];
    let mut base = None;
    for (name, grow) in cases {
        let (mut workload, mut events) = (Workload::USUAL, EVENTS);
        grow(&mut workload, &mut events);
        let broker = Broker::start(binary, workload, Fast).await?;
        let window = format!(
            "from {SUBJECT} window rows 4 by trader select avg(price) as mean having mean < 0"
        );
        broker.client.subscribe("window", window).send().await?;
        let (run, _) = flood_broker(&broker, workload, events, BATCH).await?;
        if let Some(reason) = broker.client.subscription("window").await?.paused {
            return Err(format!("the window was paused: {reason}").into());
        }
        let sum: f64 = run.micros.iter().sum();
        let ratio = sum / *base.get_or_insert(sum);
        let figures = [ratio, broker.process.usage().megabytes()?].map(figure);
        table::row(&[&[name.to_owned()][..], &run.micros.map(figure), &figures].concat());
    }
    Ok(())
}
