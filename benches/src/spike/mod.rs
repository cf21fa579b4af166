//! A broker in a spike of several times its capacity: its memory, how fresh its fresh subscriptions
//! stay, and whether its topics end as those of an unloaded broker do.

mod shop;

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use harken_sdk::{Load, Update, Updates};
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::time::Instant;

use self::shop::{BOUND, EVENT_BYTES, FRESH, Shop, Topics};
use crate::Outcome;
use crate::process::{Measured, block_on};
use crate::table::{self, figure, verdict};

/// Seconds at half the capacity before the spike, in which the broker's buffers fill.
const WARM_UP: f64 = 10.0;
const PROBE: Duration = Duration::from_secs(4);
const PROBE_EVENTS: u64 = 2000;
const FLOOD_EVENTS: u64 = 2_000_000;
/// Memory counts as flat if it grows by less than this share of what the backlog does. What an
/// unloaded broker needs too is left out: the archive's batch fills with the events that are read.
const FLAT: f64 = 0.1;

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// How long the spike lasts, in seconds
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(4..))]
    seconds: u32,
    /// How many times the capacity it brings
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    factor: u32,
    /// How many costly subscriptions keep the capacity low
    #[arg(long, default_value_t = 8000)]
    costly: u32,
    /// The binary to measure [default: that of this workspace, which is built]
    #[arg(long, value_name = "FILE")]
    harken: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Outcome {
    block_on(measure(options))
}

/// When each event is sent and dated.
#[derive(Clone, Copy)]
struct Schedule {
    capacity: f64,
    factor: f64,
    seconds: f64,
}

impl Schedule {
    fn calm_events(self) -> f64 {
        WARM_UP * self.capacity / 2.0
    }

    fn events(self) -> u64 {
        (self.calm_events() + self.seconds * self.factor * self.capacity) as u64
    }

    fn time_of(self, index: u64) -> Duration {
        let calm = self.calm_events().min(index as f64);
        let seconds = (calm * 2.0 + (index as f64 - calm) / self.factor) / self.capacity;
        Duration::from_secs_f64(seconds)
    }
}

async fn measure(options: &Options) -> Measured<()> {
    let open = || Shop::open(options.harken.as_deref(), options.costly);
    flood(open().await?).await?;
    let schedule = Schedule {
        capacity: capacity(&open().await?).await?,
        factor: options.factor.into(),
        seconds: options.seconds.into(),
    };
    let (unloaded, usual) = unloaded(open().await?, schedule).await?;
    let spiked = spike(open().await?, schedule, &usual).await?;
    let results: u64 = unloaded.values().map(|(count, _)| count).sum();
    let (topics, is_equal) = (unloaded.len(), spiked == unloaded);
    let target =
        format!("All {topics} topics with results, {results} in all, equal an unloaded run's");
    println!("\n{}", verdict(&target, is_equal));
    match is_equal {
        true => Ok(()),
        false => Err("the spike has changed a topic".into()),
    }
}

/// A backlog far larger than the broker, which the spike has no time to build.
async fn flood(shop: Shop) -> Measured<()> {
    table::begin(
        "Flood",
        "The same broker is sent events as fast as NATS takes them.",
        &["backlog, MB", "memory, MB"],
    );
    let mut rows = Vec::new();
    for first in (0..FLOOD_EVENTS).step_by(FLOOD_EVENTS as usize / 5) {
        let events = first..first + FLOOD_EVENTS / 5;
        shop.publish(events, Duration::from_millis, None).await?;
        let read: u64 = shop
            .client
            .status()
            .await?
            .sources
            .iter()
            .map(|it| it.events)
            .sum();
        let backlog = (shop.published() - read) as f64 * EVENT_BYTES as f64 / 1e6;
        let memory = shop.megabytes()?;
        table::row(&[format!("{backlog:.0}"), format!("{memory:.0}")]);
        rows.push((backlog, memory));
    }
    let (first, last) = (rows[0], rows[rows.len() - 1]);
    let is_flat = last.1 - first.1 < FLAT * (last.0 - first.0);
    println!(
        "\n{}",
        verdict(
            "Memory grows by under a tenth of what the backlog does",
            is_flat
        )
    );
    Ok(())
}

/// Events a second, with more always waiting.
async fn capacity(shop: &Shop) -> Measured<f64> {
    let (begun, mut sent) = (Instant::now(), 0);
    while begun.elapsed() < PROBE {
        shop.publish(sent..sent + PROBE_EVENTS, Duration::from_millis, None)
            .await?;
        sent += PROBE_EVENTS;
        shop.await_status(|status| status.lag < PROBE_EVENTS / 20)
            .await?;
    }
    shop.await_status(|status| status.lag == 0).await?;
    Ok(sent as f64 / begun.elapsed().as_secs_f64())
}

/// How many events a broker had read, and its memory then in megabytes.
type Course = Vec<(u64, f64)>;

/// Sends the same events a tenth of a second's work at a time.
async fn unloaded(mut shop: Shop, schedule: Schedule) -> Measured<(Topics, Course)> {
    let step = (schedule.capacity / 10.0).ceil() as u64;
    let mut course = Course::new();
    for first in (0..schedule.events()).step_by(step as usize) {
        let events = first..schedule.events().min(first + step);
        shop.publish(events, |it| schedule.time_of(it), None)
            .await?;
        shop.await_status(|status| status.lag == 0).await?;
        course.push((shop.published(), shop.megabytes()?));
    }
    Ok((shop.close().await?, course))
}

/// The broker at one moment.
struct Sample {
    /// Since the spike began.
    second: f64,
    megabytes: f64,
    /// How many events it has read.
    read: u64,
    /// In megabytes.
    backlog: f64,
    load: Load,
    answered_in: Duration,
}

async fn spike(mut shop: Shop, schedule: Schedule, usual: &Course) -> Measured<Topics> {
    let (start, is_over) = (Instant::now(), watch::Sender::new(false));
    let mut readers = Vec::new();
    for (name, _) in FRESH {
        let updates = shop.client.updates(name).start().await?;
        readers.push(tokio::spawn(Reading::of(
            updates,
            start,
            is_over.subscribe(),
        )));
    }
    let ended = Cell::new(None);
    let publishing = async {
        let events = 0..schedule.events();
        shop.publish(events, |it| schedule.time_of(it), Some(start))
            .await?;
        ended.set(Some(start.elapsed().as_secs_f64() - WARM_UP));
        Ok(())
    };
    let ((), samples) = tokio::try_join!(publishing, sample(&shop, start, &ended))?;
    let topics = shop.close().await?;
    is_over.send_replace(true);

    let took = ended.get().unwrap_or(schedule.seconds);
    report_course(&samples, usual, schedule, took)?;
    table::begin(
        "Freshness in the spike",
        "For each `--fresh 1s` subscription: the seconds of the spike in which a reader got a \
         result that was at most a second old; the age of its provisional results; their verdicts.",
        &[
            "query",
            "timely seconds",
            "median age, ms",
            "99th percentile, ms",
            "provisional",
            "confirmed",
            "corrected",
            "withdrawn",
            "exact only",
            "target",
        ],
    );
    for ((name, _), reader) in FRESH.into_iter().zip(readers) {
        let reading = reader.await??;
        if name == "absence" && reading.confirmed < reading.ages.len() {
            return Err("a provisional absence was not confirmed".into());
        }
        reading.report(name, schedule.seconds as u64);
    }
    Ok(topics)
}

/// Four a second, until the spike has ended and the backlog is gone.
async fn sample(shop: &Shop, start: Instant, ended: &Cell<Option<f64>>) -> Measured<Vec<Sample>> {
    let mut samples = Vec::new();
    loop {
        let (asked, has_ended) = (Instant::now(), ended.get().is_some());
        let status = shop.client.status().await?;
        let read: u64 = status.sources.iter().map(|source| source.events).sum();
        samples.push(Sample {
            second: start.elapsed().as_secs_f64() - WARM_UP,
            megabytes: shop.megabytes()?,
            read,
            backlog: shop.published().saturating_sub(read) as f64 * EVENT_BYTES as f64 / 1e6,
            load: status.load,
            answered_in: asked.elapsed(),
        });
        if has_ended && status.lag == 0 {
            return Ok(samples);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn report_course(
    samples: &[Sample],
    usual: &Course,
    schedule: Schedule,
    took: f64,
) -> Measured<()> {
    let factor = schedule.factor * schedule.seconds / took;
    let caption = format!(
        "A broker that matches {} events a second gets {factor:.2} times as many for {took:.0} s, \
         and then none. Memory is the broker's peak so far, beside that of an unloaded broker \
         that has read as many of the same events.",
        figure(schedule.capacity)
    );
    let columns = [
        "second",
        "mode",
        "backlog, MB",
        "memory, MB",
        "unloaded, MB",
        "delay, s",
        "work owed, s",
        "shed",
    ];
    table::begin("Spike", &caption, &columns);
    let last = samples.last().ok_or("there are no samples")?;
    let at = |second: f64| {
        samples
            .iter()
            .rfind(|it| it.second <= second)
            .unwrap_or(last)
    };
    let quarters = (0..=4).map(|quarter| took * f64::from(quarter) / 4.0);
    let peaks = |second: f64| {
        let own = samples.iter().filter(|it| it.second <= second);
        let unloaded = usual.iter().filter(|(read, _)| *read <= at(second).read);
        let own = own.map(|it| it.megabytes).fold(0.0, f64::max);
        (own, unloaded.map(|it| it.1).fold(0.0, f64::max))
    };
    for second in quarters.chain([(took + last.second) / 2.0, last.second]) {
        let Sample { load, backlog, .. } = at(second);
        table::row(&[
            format!("{second:.0}"),
            load.mode.to_string(),
            format!("{backlog:.0}"),
            format!("{:.0}", peaks(second).0),
            format!("{:.0}", peaks(second).1),
            format!("{:.1}", load.delay_ms as f64 / 1e3),
            format!("{:.1}", load.owed_ms as f64 / 1e3),
            format!("{:.0}%", load.shed * 100.0),
        ]);
    }
    let growth = peaks(took).0 - peaks(took / 4.0).0;
    let usual = peaks(took).1 - peaks(took / 4.0).1;
    let more = at(took).backlog - at(took / 4.0).backlog;
    let target = format!(
        "After the spike's first quarter the backlog grows by {more:.0} MB, and memory by \
         {growth:.0} MB, where the unloaded broker's grows by {usual:.0} MB. Under a tenth"
    );
    println!("\n{}", verdict(&target, growth < FLAT * more));
    let slowest = samples.iter().map(|it| it.answered_in).max();
    println!(
        "\nThe backlog was gone {:.0} s after the spike. The slowest `status` took {} ms.",
        last.second - took,
        slowest.unwrap_or_default().as_millis()
    );
    Ok(())
}

/// What the reader of one subscription has seen.
#[derive(Default)]
struct Reading {
    /// Of the spike.
    timely_seconds: BTreeSet<u64>,
    /// Of the provisional results, in seconds.
    ages: Vec<f64>,
    confirmed: usize,
    corrected: usize,
    withdrawn: usize,
    exact: usize,
}

impl Reading {
    /// Reads until the run is over, and each provisional result has its verdict.
    async fn of(
        mut updates: Updates<IgnoredAny>,
        start: Instant,
        mut is_over: watch::Receiver<bool>,
    ) -> Result<Self, String> {
        let (mut reading, mut open) = (Self::default(), HashSet::new());
        loop {
            let update = tokio::select! {
                biased;
                Some(update) = updates.next() => update.map_err(|error| error.to_string())?,
                _ = is_over.wait_for(|it| *it), if open.is_empty() => return Ok(reading),
            };
            let now = start.elapsed().as_secs_f64();
            let age = |time: &str| now - shop::scheduled(time).unwrap_or(f64::NEG_INFINITY);
            let (count, number, age) = match update {
                Update::Provisional(result) => {
                    open.insert(result.number);
                    reading.ages.push(age(&result.time));
                    (None, None, age(&result.time))
                }
                Update::Confirmed(n, it) => (Some(&mut reading.confirmed), Some(n), age(&it.time)),
                Update::Corrected(n, it) => (Some(&mut reading.corrected), Some(n), age(&it.time)),
                Update::Withdrawn(n, _) => (Some(&mut reading.withdrawn), Some(n), f64::INFINITY),
                Update::Exact(it) => (Some(&mut reading.exact), None, age(&it.time)),
                _ => continue,
            };
            count.into_iter().for_each(|count| *count += 1);
            if number.is_some_and(|number| !open.remove(&number)) {
                return Err("a verdict names no open result".into());
            }
            if age <= BOUND.as_secs_f64() && now >= WARM_UP {
                reading.timely_seconds.insert((now - WARM_UP) as u64);
            }
        }
    }

    fn report(mut self, name: &str, seconds: u64) {
        self.ages.sort_by(f64::total_cmp);
        let age = |share: f64| {
            let found = self.ages.get((self.ages.len() as f64 * share) as usize);
            found.map_or("–".into(), |age| figure(age * 1e3))
        };
        let timely = self.timely_seconds.range(..seconds).count() as u64;
        table::row(&[
            name.into(),
            format!("{timely} of {seconds}"),
            age(0.5),
            age(0.99),
            self.ages.len().to_string(),
            self.confirmed.to_string(),
            self.corrected.to_string(),
            self.withdrawn.to_string(),
            self.exact.to_string(),
            verdict("95%", timely * 100 >= seconds * 95),
        ]);
    }
}
