//! The spike's workload: a shop's orders and payments, on a broker that costly subscriptions slow.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::StreamExt;
use harken_sdk::{Client, LoadMode, Status};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::process::Measured;
use crate::process::{Harken, Running};

pub(super) const BOUND: Duration = Duration::from_secs(1);
pub(super) const FRESH: [(&str, &str); 4] = [
    (
        "filter",
        "from shop where kind = 'order' and amount >= 98 select id",
    ),
    (
        "window",
        "from shop where kind = 'order' window tumbling 200ms by till select till, count() as n",
    ),
    (
        "sequence",
        "from shop as o where o.kind = 'order' and o.amount >= 98 \
         then shop as p where p.kind = 'payment' within 100ms by id select o.id",
    ),
    (
        "absence",
        "from shop as o where o.kind = 'order' \
         then no shop as p where p.kind = 'payment' within 100ms by id select o.id",
    ),
];
pub(super) const EVENT_BYTES: usize = 1000;
const EVENTS_A_MESSAGE: usize = 10;
/// In microseconds. Declared times are 2023-11-14T22:13:20Z and the time on the schedule.
const BEGINNING: u64 = 1_700_000_000_000_000;
const DAY: u64 = 86_400_000_000;
const PATIENCE: Duration = Duration::from_secs(1800);

/// Events are padded with pieces of this, which is quicker than making text for each.
static LETTERS: LazyLock<String> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    (0..1 << 20).map(|_| random.lowercase()).collect()
});

/// By topic: how many results it has, and a hash of their times and data in order.
pub(super) type Topics = BTreeMap<String, (u64, u64)>;

/// Orders and payments take turns, and one order in fifty is never paid.
fn event(index: u64, micros: u64) -> String {
    let (kind, id) = match (index % 2, (index / 2).saturating_sub(5)) {
        (0, _) => ("order", index / 2),
        (_, id) if id % 50 == 0 => ("visit", id),
        (_, id) => ("payment", id),
    };
    let (ts, till, amount) = (BEGINNING + micros, id % 3, id * 37 % 100);
    let fields = format!(r#""ts":{ts},"kind":"{kind}","id":{id},"till":{till},"amount":{amount}"#);
    let from = fastrand::Rng::with_seed(index).usize(..LETTERS.len() - EVENT_BYTES);
    let note = &LETTERS[from..][..EVENT_BYTES - fields.len() - 12];
    format!(r#"{{{fields},"note":"{note}"}}"#)
}

/// The seconds on the schedule that a declared time stands for.
pub(super) fn scheduled(time: &str) -> Option<f64> {
    let nanos = time.parse::<harken_lang::Time>().ok()?.nanos();
    Some((nanos - BEGINNING as i64 * 1000) as f64 / 1e9)
}

pub(super) struct Shop {
    pub(super) client: Client,
    published: Cell<u64>,
    topics: JoinHandle<Topics>,
    broker: Running,
    _harken: Harken,
}

impl Shop {
    /// `costly` subscriptions have a test that no index helps with.
    pub(super) async fn open(binary: Option<&Path>, costly: u32) -> Measured<Self> {
        let harken = Harken::new(binary)?;
        // A batch of the usual 64 MiB would hide what the backlog does to memory.
        let broker = harken.serve_with(&["--checkpoint-every", "60s", "--archive-batch=4MiB"])?;
        let client = Client::connect(harken.url()).await?;
        client.add_source("shop").time("ts").send().await?;
        let slow = |n| {
            format!("subscription c{n} = from shop where (id * {n} + 1) % 1000003 = 7 select id;\n")
        };
        let file: String = (1000..1000 + costly).map(slow).collect();
        client.apply("costly", file.as_bytes()).send().await?;
        for (name, query) in FRESH {
            client.subscribe(name, query).fresh(BOUND).send().await?;
        }
        client
            .subscribe("last", "from shop where last")
            .send()
            .await?;

        let nats = async_nats::connect(harken.url()).await?;
        let mut results = nats.subscribe("topics.>").await?;
        nats.flush().await?;
        let topics = tokio::spawn(async move {
            let mut topics = Topics::new();
            while let Some(result) = results.next().await
                && !result.subject.ends_with(".last")
            {
                let (count, hash) = topics.entry(result.subject.to_string()).or_default();
                let time = result.headers.as_ref().and_then(|it| it.get("Harken-Time"));
                let mut hasher = DefaultHasher::new();
                (*hash, time.map(|it| it.as_str()), &result.payload).hash(&mut hasher);
                (*count, *hash) = (*count + 1, hasher.finish());
            }
            topics
        });
        Ok(Self {
            client,
            published: Cell::new(0),
            topics,
            broker,
            _harken: harken,
        })
    }

    /// Each event is dated by `schedule`, and is held back until then if there is a `start`.
    pub(super) async fn publish(
        &self,
        events: Range<u64>,
        schedule: impl Fn(u64) -> Duration,
        start: Option<Instant>,
    ) -> Measured<()> {
        let mut publisher = self
            .client
            .publisher_builder()
            .batch(EVENTS_A_MESSAGE)
            .build();
        for index in events {
            if let Some(start) = start.filter(|_| index % EVENTS_A_MESSAGE as u64 == 0) {
                let due = start + schedule(index + EVENTS_A_MESSAGE as u64 - 1);
                if due > Instant::now() {
                    tokio::time::sleep_until(due).await;
                }
            }
            let event = event(index, schedule(index).as_micros() as u64);
            publisher.publish_json("shop", event.as_bytes()).await?;
            self.published.set(index + 1);
        }
        publisher.flush().await?;
        Ok(())
    }

    pub(super) fn published(&self) -> u64 {
        self.published.get()
    }

    pub(super) async fn await_status(&self, holds: impl Fn(&Status) -> bool) -> Measured<()> {
        let deadline = Instant::now() + PATIENCE;
        while !holds(&self.client.status().await?) {
            if Instant::now() > deadline {
                return Err("the broker does not catch up".into());
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// The broker's resident memory, without that of its NATS server.
    pub(super) fn megabytes(&self) -> Measured<f64> {
        self.broker.usage().megabytes()
    }

    /// Moves the clock past all deadlines, and gives every result.
    pub(super) async fn close(&mut self) -> Measured<Topics> {
        let mut publisher = self.client.publisher();
        for last in [false, true] {
            let event = format!(r#"{{"ts":{},"last":{last}}}"#, BEGINNING + DAY);
            publisher.publish_json("shop", event.as_bytes()).await?;
        }
        publisher.flush().await?;
        self.await_status(|status| status.load.mode == LoadMode::Normal)
            .await?;
        Ok(tokio::time::timeout(PATIENCE, &mut self.topics).await??)
    }
}
