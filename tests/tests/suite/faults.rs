//! Kills and freezes of a leader, its standby and NATS, at random moments of a flow of events,
//! change nothing in any topic. `HARKEN_SEED` picks other moments.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use async_nats::{HeaderMap, Request};
use harken_sdk::Client;
use harken_tests::{Broker, NatsServer, PATIENCE, until};
use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::conformance::load;
use crate::live::{HARKEN, Plain, body, next, stored};
use crate::shell::Shell;

const END: &str = "2020-01-01T00:00:00Z";
const EVENTS_A_MESSAGE: usize = 20;
/// The result streams forget ids after a second.
const PAST_DUPLICATE_WINDOW: Duration = Duration::from_millis(1100);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillLeader,
    KillBothBrokers,
    KillServer,
    KillAll,
    FreezeLeader,
    FreezeServer,
}

const FAULTS: [Fault; 6] = [
    Fault::KillLeader,
    Fault::KillBothBrokers,
    Fault::KillServer,
    Fault::KillAll,
    Fault::FreezeLeader,
    Fault::FreezeServer,
];

#[test]
fn one_fault_of_each_kind_changes_no_topic() {
    let queries = "
        subscription high = from ticks where price > 95;
        subscription sums = from ticks window tumbling 1m by key select key, sum(price) as total;
        subscription peaks = from topic sums window sliding 10m select max(total) throttle 3m;
        subscription quiet = from ticks as a then no ticks within 40s by key select key;
        subscription pairs = from ticks as t join notes as n within 5s by key select t.price, n.price as noted;
        subscription records = from ticks as t
            where not exists (from ticks as p before t where p.key = t.key and p.price = t.price);";
    let mut dice = fastrand::Rng::with_seed(1);
    let event = |second: i64| {
        let time = Timestamp::from_second(second).unwrap();
        let data = json!({"time": time.to_string(), "key": dice.u8(..10), "price": dice.u8(..100)});
        let subject = if second / 30 % 4 == 3 {
            "notes"
        } else {
            "ticks"
        };
        (subject.to_owned(), data.to_string())
    };
    let events = (0..12_000).map(event).collect();
    withstand(queries, &[], events, FAULTS.len());
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn two_dozen_faults_change_no_topic_of_the_flights_and_weather() {
    let shared = PathBuf::from(std::env::var_os("HARKEN_SHARED").expect("HARKEN_SHARED is set"));
    let mut cases = load(&shared.join("conformance/real.toml"));
    cases.retain(|case| case.inputs.contains_key("flights"));
    let queries: String = cases.iter().map(|case| case.query.as_str()).collect();
    let mut events = Vec::new();
    for subject in ["weather", "flights"] {
        let file = std::fs::File::open(shared.join(format!("data/{subject}.ndjson.gz"))).unwrap();
        let text = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
        events.extend(
            text.lines()
                .map(|line| (subject.to_owned(), line.to_owned())),
        );
    }
    events.sort_by_cached_key(|(_, line)| time_of(&serde_json::from_str(line).unwrap()));
    let planes = shared.join("data/planes.csv");
    withstand(&queries, &[("planes", planes)], events, 4 * FAULTS.len());
}

fn time_of(event: &Value) -> Timestamp {
    event["time"].as_str().unwrap().parse().unwrap()
}

/// `events` are subjects and JSON, in the order of their field `time`.
fn withstand(
    queries: &str,
    tables: &[(&str, PathBuf)],
    events: Vec<(String, String)>,
    faults: usize,
) {
    let seed = std::env::var("HARKEN_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut system = System::start();
    let url = system.nats.url();
    let shell = Shell::connected(&url);
    let envelope = |(subject, data): &(String, String)| {
        format!("{{\"subject\":\"{subject}\",\"data\":{data}}}\n")
    };
    shell
        .write("q.hk", format!("{queries}\nsubscription done = from done;"))
        .write("events", events.iter().map(envelope).collect::<String>());
    let mut run = "harken run q.hk events --envelope --time time".to_owned();
    for (name, path) in tables {
        run += &format!(" --table {name}='{}'", path.display());
        shell
            .bash(&format!("harken table put {name} '{}'", path.display()))
            .ok();
    }
    let mut expected: BTreeMap<String, Vec<_>> = BTreeMap::new();
    for result in shell.bash(&run).ok().json() {
        if time_of(&result) < END.parse().unwrap() {
            let topic = expected.entry(result["subject"].as_str().unwrap().to_owned());
            topic
                .or_default()
                .push((time_of(&result), result["data"].clone()));
        }
    }
    assert_eq!(expected.len(), queries.matches("subscription ").count());

    let mut messages = into_messages(&events);
    let subjects = BTreeMap::from_iter(messages.iter().cloned()).into_keys();
    for subject in subjects {
        shell
            .harken(&["source", "add", &subject, "--time", "time", "--idle", "off"])
            .ok();
        messages.push((subject, json!({ "time": END }).to_string()));
    }
    shell.harken(&["source", "add", "done"]).ok();
    messages.push(("done".into(), "{}".into()));
    shell.harken(&["sub", "apply", "q.hk"]).ok();

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let plain = runtime.block_on(Plain::connect(&url));
    let client = runtime.block_on(Client::connect(&url)).unwrap();
    // One reader lives through all the faults.
    let followed = expected
        .iter()
        .max_by_key(|(_, results)| results.len())
        .unwrap();
    let (name, count) = (followed.0.replace("topics.default.", ""), followed.1.len());
    let mut results = runtime.block_on(stored(&client, &name));
    let reader = runtime.spawn(async move {
        let mut found = Vec::new();
        while found.len() < count {
            let result = next(&mut results).await.unwrap();
            found.push((result.time.parse().unwrap(), result.data));
        }
        found
    });

    let mut order = Vec::from_iter(FAULTS.into_iter().cycle().take(faults));
    dice.shuffle(&mut order);
    let numbered = Vec::from_iter(messages.into_iter().enumerate());
    for (slice, fault) in numbered.chunks(numbered.len().div_ceil(faults)).zip(order) {
        let publisher = runtime.spawn(publish_once(plain.0.clone(), slice.to_vec()));
        std::thread::sleep(Duration::from_millis(dice.u64(..700)));
        eprintln!("{fault:?}");
        system.suffer(fault);
        runtime.block_on(publisher).unwrap();
    }

    runtime.block_on(async {
        next(&mut stored(&client, "done").await).await.unwrap();
        assert!(
            &reader.await.unwrap() == followed.1,
            "the reader's {name} differs"
        );
        for (topic, results) in &expected {
            let found = read_topic(&plain, &topic.replace("topics.default.", "")).await;
            let first = found.iter().zip(results).find(|(found, run)| found != run);
            assert_eq!((first, found.len()), (None, results.len()), "{topic}");
        }
        let status = client.status().await.unwrap();
        assert_eq!(status.epoch, 1);
        assert!(status.checkpoint > 0);
        assert_eq!(plain.messages_in("HARKEN_REJECTED").await, 0);
        assert!(plain.first_in("HARKEN_LOG").await > 1, "never purged");
    });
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
async fn publish_once(nats: async_nats::Client, messages: Vec<(usize, (String, String))>) {
    // Spread out, so that the fault comes in mid flow.
    let pause = Duration::from_millis(700) / messages.len() as u32;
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

struct System {
    brokers: [Broker; 2],
    nats: NatsServer,
}

impl System {
    fn start() -> Self {
        let nats = NatsServer::start();
        let dir = format!("--dir={}", nats.dir().join("shared").display());
        // A small log is always checkpointed, archived and purged at once.
        let args = ["--log-size=20KiB", "--takeover-after=2s", &dir];
        Self {
            brokers: [(); 2].map(|()| Broker::start_with(HARKEN, &nats.url(), &args)),
            nats,
        }
    }

    /// Puts the leader first, once there is just one.
    fn settle(&mut self) {
        self.brokers.iter_mut().for_each(Broker::wait_until_ready);
        let mut leads = [false; 2];
        until("one broker leads", || {
            leads = self.brokers.each_ref().map(Broker::leads);
            leads[0] != leads[1]
        });
        self.brokers.rotate_left(usize::from(leads[1]));
    }

    fn suffer(&mut self, fault: Fault) {
        let Self {
            brokers: [leader, standby],
            nats,
        } = self;
        match fault {
            Fault::KillLeader => {
                leader.end(Signal::KILL);
                until("the standby takes over", || standby.leads());
                leader.relaunch();
            }
            Fault::KillBothBrokers | Fault::KillAll => {
                standby.end(Signal::KILL);
                leader.end(Signal::KILL);
                if matches!(fault, Fault::KillAll) {
                    nats.restart();
                }
                std::thread::sleep(PAST_DUPLICATE_WINDOW);
                leader.relaunch();
                standby.relaunch();
            }
            Fault::KillServer => {
                nats.kill();
                std::thread::sleep(PAST_DUPLICATE_WINDOW);
                nats.restart();
            }
            Fault::FreezeLeader => {
                leader.process().signal(Signal::STOP);
                until("the standby takes over", || standby.leads());
                leader.process().signal(Signal::CONT);
            }
            Fault::FreezeServer => {
                nats.signal(Signal::STOP);
                std::thread::sleep(3 * PAST_DUPLICATE_WINDOW);
                nats.signal(Signal::CONT);
            }
        }
        self.settle();
    }
}
