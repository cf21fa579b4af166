//! Sends a flow of events through a system that suffers faults, and compares every topic with what
//! one engine gives undisturbed. `HARKEN_SEED` picks other moments for the faults.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use async_nats::{HeaderMap, Request};
use futures_util::TryStreamExt;
use harken_sdk::Client;
use harken_tests::PATIENCE;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::conformance::load;
use crate::live::{Plain, body, caught_up, next, stored};
use crate::shell::Shell;

const END: &str = "2020-01-01T00:00:00Z";
const EVENTS_A_MESSAGE: usize = 20;

pub(crate) struct Workload {
    /// Each is applied by itself, so that a reader may get another shard than its topics.
    scripts: Vec<String>,
    tables: Vec<(&'static str, PathBuf)>,
    /// Subjects and JSON, in the order of their field `time`.
    events: Vec<(String, String)>,
}

fn dice() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("HARKEN_SEED").map_or(0, |seed| seed.parse().unwrap()))
}

/// `count` faults, of each kind as many.
pub(crate) fn shuffled<F: Copy>(kinds: &[F], count: usize) -> Vec<F> {
    let mut faults = Vec::from_iter(kinds.iter().copied().cycle().take(count));
    dice().shuffle(&mut faults);
    faults
}

impl Workload {
    /// Subscriptions of every tier, and some that read their topics.
    pub(crate) fn ticks() -> Self {
        let script = "
            subscription high = from ticks where price > 95;
            subscription low = from ticks where price < 5;
            subscription round = from ticks where price = 50;
            subscription sums = from ticks window tumbling 1m by key select key, sum(price) as total;
            subscription quiet = from ticks as a then no ticks within 40s by key select key;
            subscription pairs = from ticks as t join notes as n within 5s by key select t.price, n.price as noted;
            subscription records = from ticks as t
                where not exists (from ticks as p before t where p.key = t.key and p.price = t.price);
            subscription peaks = from topic sums window sliding 10m select max(total) throttle 3m;
            subscription swings = from topic high as h then topic low as l within 5m by key select h.price, l.price as to;
            subscription dips = from topic round as r then topic low as l within 9m by key select key;
            subscription lulls = from topic quiet as q join topic sums as s within 1m by key select key, s.total;
            subscription firsts = from topic records as r then no topic swings within 2m select r.key;";
        let mut dice = fastrand::Rng::with_seed(1);
        let event = |second: i64| {
            let time = Timestamp::from_second(second).unwrap().to_string();
            let data = json!({"time": time, "key": dice.u8(..10), "price": dice.u8(..100)});
            let subject = if second / 30 % 4 == 3 {
                "notes"
            } else {
                "ticks"
            };
            (subject.to_owned(), data.to_string())
        };
        Self {
            scripts: script.split_inclusive(';').map(str::to_owned).collect(),
            tables: Vec::new(),
            events: (0..12_000).map(event).collect(),
        }
    }

    pub(crate) fn flights() -> Self {
        let shared =
            PathBuf::from(std::env::var_os("HARKEN_SHARED").expect("HARKEN_SHARED is set"));
        let mut cases = load(&shared.join("conformance/real.toml"));
        cases.retain(|case| case.inputs.contains_key("flights"));
        let mut events = Vec::new();
        for subject in ["weather", "flights"] {
            let file =
                std::fs::File::open(shared.join(format!("data/{subject}.ndjson.gz"))).unwrap();
            let text = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
            events.extend(
                text.lines()
                    .map(|line| (subject.to_owned(), line.to_owned())),
            );
        }
        events.sort_by_cached_key(|(_, line)| time_of(&serde_json::from_str(line).unwrap()));
        Self {
            scripts: cases.iter().map(|case| case.query.clone()).collect(),
            tables: vec![("planes", shared.join("data/planes.csv"))],
            events,
        }
    }

    /// Each fault comes early in a part of the flow, which is spread over `span`.
    pub(crate) fn withstand<F: Copy + Debug>(
        self,
        url: &str,
        faults: &[F],
        span: Duration,
        mut suffer: impl FnMut(F),
    ) {
        let shell = Shell::connected(url);
        let expected = self.undisturbed(&shell);
        let messages = Vec::from_iter(self.set_up(&shell).into_iter().enumerate());

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let connector = Client::builder(url).ping_every(Duration::from_secs(1));
        let plain = Plain(runtime.block_on(connector.connect_nats()).unwrap());
        let client = runtime.block_on(connector.connect()).unwrap();
        // These live through all the faults.
        let readers = Vec::from_iter(expected.iter().map(|(name, results)| {
            let (mut tail, count) = (runtime.block_on(stored(&client, name)), results.len());
            runtime.spawn(async move {
                let mut found = Vec::new();
                while found.len() < count {
                    let result = tail.try_next().await.unwrap().unwrap();
                    found.push((result.time.parse().unwrap(), result.data));
                }
                found
            })
        }));

        let mut dice = dice();
        for (part, fault) in messages
            .chunks(messages.len().div_ceil(faults.len()))
            .zip(faults)
        {
            let publisher = runtime.spawn(publish_once(plain.0.clone(), part.to_vec(), span));
            std::thread::sleep(Duration::from_millis(dice.u64(..700)));
            eprintln!("{fault:?}");
            suffer(*fault);
            runtime.block_on(publisher).unwrap();
        }

        runtime.block_on(async {
            next(&mut stored(&client, "done").await).await.unwrap();
            let status = caught_up(&client).await;
            // This waits for every shard's results to be stored.
            client.flush_archive().await.unwrap();
            for (name, results) in &expected {
                assert_same(&read_topic(&plain, name).await, results, name);
            }
            for (reader, (name, results)) in readers.into_iter().zip(&expected) {
                let found = tokio::time::timeout(PATIENCE, reader).await;
                let found = found.unwrap_or_else(|_| panic!("the reader of {name} lacks results"));
                assert_same(&found.unwrap(), results, &format!("the reader of {name}"));
            }
            assert_eq!((status.epoch, status.archive.missed), (1, 0));
            assert!(status.checkpoint > 0);
            assert_eq!(plain.messages_in("HARKEN_REJECTED").await, 0);
            assert!(plain.first_in("HARKEN_LOG").await > 1, "never purged");
        });
    }

    /// The results of `harken run`, by subscription.
    fn undisturbed(&self, shell: &Shell) -> BTreeMap<String, Vec<(Timestamp, Value)>> {
        let envelope = |(subject, data): &(String, String)| {
            format!("{{\"subject\":\"{subject}\",\"data\":{data}}}\n")
        };
        let queries = self.scripts.concat();
        shell.write("q.hk", &queries).write(
            "events",
            self.events.iter().map(envelope).collect::<String>(),
        );
        let mut run = "harken run q.hk events --envelope --time time".to_owned();
        for (name, path) in &self.tables {
            run += &format!(" --table {name}='{}'", path.display());
        }
        let mut expected: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for result in shell.bash(&run).ok().json() {
            if time_of(&result) < END.parse().unwrap() {
                let name = result["subject"]
                    .as_str()
                    .unwrap()
                    .replace("topics.default.", "");
                let results = expected.entry(name).or_default();
                results.push((time_of(&result), result["data"].clone()));
            }
        }
        assert_eq!(expected.len(), queries.matches("subscription ").count());
        expected
    }

    /// Gives the messages to publish.
    fn set_up(&self, shell: &Shell) -> Vec<(String, String)> {
        for (name, path) in &self.tables {
            shell
                .harken(&["table", "put", name, path.to_str().unwrap()])
                .ok();
        }
        let mut messages = into_messages(&self.events);
        let subjects = BTreeMap::from_iter(messages.iter().cloned()).into_keys();
        for subject in subjects {
            shell
                .harken(&["source", "add", &subject, "--time", "time", "--idle", "off"])
                .ok();
            messages.push((subject, json!({ "time": END }).to_string()));
        }
        shell.harken(&["source", "add", "done"]).ok();
        shell.harken(&["sub", "add", "done", "from done"]).ok();
        messages.push(("done".into(), "{}".into()));
        for script in &self.scripts {
            shell.write("q.hk", script);
            shell.harken(&["sub", "apply", "q.hk"]).ok();
        }
        messages
    }
}

#[track_caller]
fn assert_same(found: &[(Timestamp, Value)], expected: &[(Timestamp, Value)], what: &str) {
    let first = found.iter().zip(expected).find(|(found, run)| found != run);
    assert_eq!((first, found.len()), (None, expected.len()), "{what}");
}

fn time_of(event: &Value) -> Timestamp {
    event["time"].as_str().unwrap().parse().unwrap()
}

fn into_messages(events: &[(String, String)]) -> Vec<(String, String)> {
    let runs = events.chunk_by(|a, b| a.0 == b.0);
    let message = |events: &[(String, String)]| {
        let lines: Vec<_> = events.iter().map(|(_, line)| line.as_str()).collect();
        (events[0].0.clone(), lines.join("\n"))
    };
    runs.flat_map(|run| run.chunks(EVENTS_A_MESSAGE))
        .map(message)
        .collect()
}

/// Sends each message until it is acknowledged, under an id by which NATS stores it once.
async fn publish_once(
    nats: async_nats::Client,
    messages: Vec<(usize, (String, String))>,
    span: Duration,
) {
    let pause = span / messages.len() as u32;
    for (id, (subject, payload)) in messages {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Msg-Id", id.to_string());
        let request = || {
            let request = Request::new().headers(headers.clone());
            request
                .payload(payload.clone().into())
                .timeout(Some(Duration::from_secs(1)))
        };
        let stored = async {
            loop {
                let reply = nats.send_request(subject.clone(), request()).await;
                tokio::time::sleep(pause).await;
                if reply.is_ok_and(|ack| body(&ack)["seq"].as_u64() > Some(0)) {
                    return;
                }
            }
        };
        tokio::time::timeout(PATIENCE, stored).await.unwrap();
    }
}

async fn read_topic(plain: &Plain, name: &str) -> Vec<(Timestamp, Value)> {
    let (mut found, mut from) = (Vec::new(), json!("start"));
    loop {
        let request = json!({"name": name, "from": from});
        let page = plain.call("harken.api.default.read", request).await;
        let results = page["results"].as_array().unwrap().iter();
        let results = results.map(|it| (time_of(it), it["data"].clone()));
        found.extend(results.filter(|(time, _)| *time < END.parse().unwrap()));
        if page["more"] != true {
            return found;
        }
        from = json!({"cursor": page["cursor"]});
    }
}
