//! Overload: provisional results while the engine is behind, and exact ones in the end.
//!
//! Nothing here asserts a time or a size, which a busy machine would spoil; the `spike` part of
//! the benchmarks measures those.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use async_nats::Subscriber;
use futures_util::StreamExt;
use harken_sdk::{Client, Delivery, LoadMode, Refusal, Status, Update, Updates, Withdrawal};
use harken_tests::{Broker, NatsServer, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, body, broker, connect, header, next, status_once};
use crate::shell::Shell;

const SECOND: Duration = Duration::from_secs(1);
const FRESH: [(&str, &str); 4] = [
    ("large", "from shop where kind = 'order' and amount >= 90"),
    (
        "totals",
        "from shop where kind = 'order' window tumbling 200ms by till select till, count() as n",
    ),
    (
        "paid",
        "from shop as o where o.kind = 'order' then shop as p where p.kind = 'payment' \
         within 50ms by id select o.id",
    ),
    (
        "unpaid",
        "from shop as o where o.kind = 'order' then no shop as p where p.kind = 'payment' \
         within 50ms by id select o.id",
    ),
];

/// Orders and payments take turns, a millisecond apart. Each tenth order is never paid.
fn event(index: u64) -> Value {
    let (ts, id) = (1_700_000_000_000 + index, index / 2);
    match (index % 2, id.saturating_sub(5)) {
        (0, _) => {
            json!({"ts": ts, "kind": "order", "id": id, "till": id % 3, "amount": id * 37 % 100})
        }
        (_, id) if id % 10 == 0 => json!({"ts": ts, "kind": "visit", "id": id}),
        (_, id) => json!({"ts": ts, "kind": "payment", "id": id}),
    }
}

/// Declares the source, and `count` subscriptions that no index can help with.
async fn burden(client: &Client, count: u64) {
    client.add_source("shop").time("ts").send().await.unwrap();
    let costly = |n| format!("subscription c{n} = from shop where (id * {n} + 1) % 100003 = 7;\n");
    let file: String = (1000..1000 + count).map(costly).collect();
    client
        .apply("costly", file.as_bytes())
        .send()
        .await
        .unwrap();
}

async fn publish(client: &Client, events: Range<u64>, per_second: f64) {
    let (mut publisher, begun) = (client.publisher_builder().batch(20).build(), Instant::now());
    for (sent, index) in events.enumerate() {
        if sent % 20 == 0 {
            let due = begun + SECOND.mul_f64(sent as f64 / per_second);
            tokio::time::sleep_until(due.into()).await;
        }
        publisher.publish("shop", &event(index)).await.unwrap();
    }
    publisher.flush().await.unwrap();
}

type Topics = BTreeMap<String, Vec<(String, Value)>>;

/// A broker with the burden and the fresh subscriptions, and a listener on all its topics.
async fn shop() -> (Broker, Client, Subscriber) {
    let broker = broker();
    let client = connect(&broker).await;
    burden(&client, 3000).await;
    for (name, query) in FRESH {
        let fresh = client.subscribe(name, query).fresh(SECOND);
        assert_eq!(fresh.send().await.unwrap().warnings, []);
    }
    let closing = client.subscribe("closing", "from shop where kind = 'closing'");
    closing.send().await.unwrap();
    let topics = Plain::connect(broker.url()).await.listen("topics.>").await;
    (broker, client, topics)
}

/// Moves the clock past all deadlines, and gives every result.
async fn close(client: &Client, mut topics: Subscriber) -> Topics {
    let mut publisher = client.publisher();
    for is_last in [false, true] {
        let event = json!({"ts": 1_700_003_600_000_u64, "kind": "closing", "last": is_last});
        publisher.publish("shop", &event).await.unwrap();
    }
    publisher.flush().await.unwrap();
    let mut all = Topics::new();
    loop {
        let message = next(&mut topics).await;
        let result = (header(&message, "Harken-Time").to_owned(), body(&message));
        if result.1["last"] == true {
            return all;
        }
        all.entry(message.subject.to_string())
            .or_default()
            .push(result);
    }
}

/// What a stream of updates has given.
#[derive(Default)]
struct Account {
    open: BTreeSet<u64>,
    provisional: usize,
    confirmed: usize,
    exact: Vec<(String, Value)>,
}

impl Account {
    /// Reads until it has this many exact results, and a verdict for each provisional one.
    async fn of(mut updates: Updates<Value>, exact: usize) -> Self {
        let mut account = Self::default();
        while account.exact.len() < exact || !account.open.is_empty() {
            account.note(next(&mut updates).await.unwrap());
        }
        account
    }

    fn note(&mut self, update: Update<Value>) {
        self.confirmed += usize::from(matches!(update, Update::Confirmed(..)));
        let (number, exact) = match update {
            Update::Provisional(result) => {
                assert!((0.0..=1.0).contains(&result.seen), "{result:?}");
                self.provisional += 1;
                return assert!(self.open.insert(result.number));
            }
            Update::Confirmed(number, exact) | Update::Corrected(number, exact) => {
                (Some(number), Some(exact))
            }
            Update::Withdrawn(number, _) => (Some(number), None),
            Update::Exact(exact) => (None, Some(exact)),
            other => panic!("{other:?}"),
        };
        assert!(number.is_none_or(|number| self.open.remove(&number)));
        self.exact.extend(exact.map(|it| (it.time, it.data)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spike_gives_provisional_results_and_ends_as_an_unloaded_run_does() {
    const EVENTS: u64 = 8000;
    const AT_ONCE: u64 = 200;
    let (unloaded, client, topics) = shop().await;
    let begun = Instant::now();
    for first in (0..EVENTS).step_by(AT_ONCE as usize) {
        publish(&client, first..first + AT_ONCE, f64::INFINITY).await;
        status_once(&client, |status| status.lag == 0).await;
    }
    let capacity = EVENTS as f64 / begun.elapsed().as_secs_f64();
    let expected = close(&client, topics).await;
    assert!(expected.len() > 100, "{:?}", expected.keys());
    drop(unloaded);

    let (broker, client, topics) = shop().await;
    let mut readers = Vec::new();
    for (name, _) in FRESH {
        let updates = client.updates(name).start().await.unwrap();
        let exact = expected[updates.topic()].len();
        readers.push(tokio::spawn(Account::of(updates, exact)));
    }
    let spike = publish(&client, 0..EVENTS, 5.0 * capacity);
    let is_swamped =
        |status: &Status| status.load.mode == LoadMode::Overloaded && status.load.provisional == 4;
    let ((), swamped) = tokio::join!(spike, status_once(&client, is_swamped));
    assert!(swamped.lag > 0 && swamped.load.owed_ms > 0, "{swamped:?}");
    status_once(&client, |status| {
        status.load.mode == LoadMode::Recovering && status.load.catch_up_ms > Some(0)
    })
    .await;
    assert!(close(&client, topics).await == expected);
    let calm = status_once(&client, |status| status.load.mode == LoadMode::Normal).await;
    assert_eq!((calm.load.fresh, calm.load.delay_ms), (4, 0));
    until("the lane has stopped", || {
        broker.metric("harken_provisional_subscriptions") == 0.0
    });
    assert_eq!(broker.metric(r#"harken_load_mode{mode="normal"}"#), 1.0);

    for ((name, _), reader) in FRESH.into_iter().zip(readers) {
        let account = reader.await.unwrap();
        println!(
            "{name}: {} of {} confirmed, of {} at {capacity:.0} a second",
            account.confirmed,
            account.provisional,
            account.exact.len()
        );
        assert!(account.exact == expected[&format!("topics.default.{name}")]);
        // Only an estimate can be wrong here, and an absence never is.
        assert!(name == "totals" || account.confirmed == account.provisional);
        // An absence needs a stretch with nothing shed, which a busy machine may not allow.
        assert!(name == "unpaid" || account.provisional > 0, "{name}");
    }
}

/// A broker on a server that outlives it, with a backlog that grows for as long as the test runs.
struct Flood {
    broker: Broker,
    client: Client,
    plain: Plain,
    publisher: tokio::task::JoinHandle<()>,
    _nats: NatsServer,
}

impl Flood {
    /// `stream` owns the subject, if there is one.
    async fn start(stream: Option<&str>, fresh: &[(&str, &str)]) -> Self {
        let nats = NatsServer::start();
        let plain = Plain::connect(&nats.url()).await;
        if let Some(name) = stream {
            plain
                .create_stream(json!({"name": name, "subjects": ["shop"]}))
                .await;
        }
        let broker = Broker::start_on(HARKEN, &nats.url());
        let client = connect(&broker).await;
        burden(&client, 20_000).await;
        for (name, query) in fresh {
            let fresh = client.subscribe(*name, *query).fresh(SECOND);
            fresh.send().await.unwrap();
        }
        let publishing = client.clone();
        let publisher =
            tokio::spawn(async move { publish(&publishing, 0..u64::MAX, 1500.0).await });
        status_once(&client, |status| status.load.mode == LoadMode::Overloaded).await;
        Self {
            broker,
            client,
            plain,
            publisher,
            _nats: nats,
        }
    }

    async fn listen(&self, name: &str) -> Subscriber {
        self.plain
            .listen(&format!("provisional.default.{name}"))
            .await
    }

    /// Without a wait for the backlog.
    fn end(mut self) {
        self.publisher.abort();
        self.broker.end(Signal::KILL);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_is_fresh_before_the_engine_reaches_it() {
    let flood = Flood::start(None, &[]).await;
    let status = status_once(&flood.client, |status| status.load.owed_ms > 4000).await;
    assert_eq!(status.load.provisional, 0);
    assert_eq!(flood.broker.metric("harken_provisional_results_total"), 0.0);

    let (name, query) = FRESH[0];
    let mut large = flood.listen(name).await;
    let adding = tokio::spawn(flood.client.subscribe(name, query).fresh(SECOND).send());
    let first = next(&mut large).await;
    assert!(!adding.is_finished());
    assert!(body(&first)["amount"].as_u64() >= Some(90));
    assert!(header(&first, "Harken-Seen").parse::<f64>().unwrap() > 0.0);

    flood.end();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_that_restarts_in_a_backlog_is_fresh_again() {
    let mut flood = Flood::start(None, &FRESH[..1]).await;
    status_once(&flood.client, |status| status.load.owed_ms > 20_000).await;
    let mut large = flood.listen("large").await;
    flood.broker.relaunch();
    let head = flood.plain.call("$JS.API.STREAM.INFO.HARKEN_LOG", "").await;
    let head = head["state"]["last_seq"].as_u64().unwrap();
    loop {
        let result = next(&mut large).await;
        let (_, position) = header(&result, "Harken-Position").split_once('-').unwrap();
        if position.parse::<u64>().unwrap() > head {
            break;
        }
    }
    status_once(&flood.client, |status| {
        status.lag > 0 && status.load.provisional == 1
    })
    .await;
    assert!(flood.broker.metric("harken_lag_seconds") > 0.0);
    flood.end();
}

async fn a_lane_that_stalls_skips_ahead_and_claims_no_false_absence(stream: Option<&str>) {
    let mut flood = Flood::start(stream, &FRESH[3..]).await;
    let mut unpaid = flood.listen("unpaid").await;
    let mut read_past = async |least: u64| loop {
        let id = body(&next(&mut unpaid).await)["id"].as_u64().unwrap();
        assert_eq!(id % 10, 0, "order {id} was paid");
        if id > least {
            return id;
        }
    };
    let before = read_past(0).await;
    flood.broker.process().signal(Signal::STOP);
    let mut events = flood.plain.listen("shop").await.skip(150);
    let missed = next(&mut events).await.payload;
    flood.broker.process().signal(Signal::CONT);
    let mut missed = serde_json::Deserializer::from_slice(&missed).into_iter::<Value>();
    let missed = missed.next().unwrap().unwrap()["id"].as_u64().unwrap();
    read_past(before.max(missed) + 200).await;
    // Copies enter the log only when the broker goes on, so they are not late there.
    assert!(stream.is_some() || flood.broker.metric("harken_provisional_skipped_total") > 0.0);
    flood.end();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stall_gives_no_false_absence() {
    a_lane_that_stalls_skips_ahead_and_claims_no_false_absence(None).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nor_does_it_in_a_followed_stream() {
    a_lane_that_stalls_skips_ahead_and_claims_no_false_absence(Some("SHOP")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_shard_has_a_lane_for_its_own_subscriptions() {
    let nats = NatsServer::start();
    let broker = Broker::start_with(HARKEN, &nats.url(), &["--shards=2"]);
    let client = connect(&broker).await;
    burden(&client, 20_000).await;
    let mut streams = BTreeMap::new();
    for name in (0..).map(|number| format!("large{number}")) {
        let fresh = client.subscribe(&name, FRESH[0].1).fresh(SECOND / 2);
        fresh.send().await.unwrap();
        match streams.entry(client.subscription(&name).await.unwrap().shard) {
            Entry::Vacant(slot) => _ = slot.insert(client.updates(name).start().await.unwrap()),
            Entry::Occupied(_) => client.unsubscribe(name).await.unwrap(),
        }
        if streams.len() == 2 {
            break;
        }
    }
    status_once(&client, |status| status.load.fresh == 2).await;
    let accounts = streams
        .into_values()
        .map(|it| tokio::spawn(Account::of(it, 60)));
    let accounts: Vec<_> = accounts.collect();
    publish(&client, 0..1200, 800.0).await;
    for account in accounts {
        let account = account.await.unwrap();
        // A second lane's duplicates would be withdrawn.
        assert!(account.confirmed > 0 && account.confirmed == account.provisional);
    }
}

#[tokio::test]
async fn one_slow_message_holds_up_neither_the_lane_nor_the_status() {
    let mut broker = broker();
    let (client, plain) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let slow = "from e as a join e as b where a.n + b.n < 0 within 10m";
    client.subscribe("slow", slow).send().await.unwrap();
    let alert = client.subscribe("alert", "from alerts").fresh(SECOND);
    alert.send().await.unwrap();
    let before = status_once(&client, |it| it.load.fresh == 1).await;

    let mut provisional = plain.listen("provisional.default.alert").await;
    let events = Vec::from_iter((0..50_000).map(|n| json!({ "n": n })));
    plain.send("e", json!(events).to_string(), &[]).await;
    let alerts = async {
        loop {
            plain.send("alerts", "{}", &[]).await;
            tokio::time::sleep(SECOND / 10).await;
        }
    };
    tokio::select! {
        _ = alerts => {}
        _ = next(&mut provisional) => {}
    }
    let status = client.status().await.unwrap();
    assert!(status.lag > 1 && status.load.provisional == 1, "{status:?}");
    assert!(
        status.problems[0].contains("slow over message"),
        "{status:?}"
    );
    assert_eq!(status.subscriptions, before.subscriptions);
    broker.end(Signal::KILL);
}

const WINDOW_END: &str = "1970-01-01T00:00:09.999999999Z";

/// Publishes what a lane would at `WINDOW_END`, just ahead of the engine.
async fn pretend(plain: &Plain, client: &Client, data: &[Value]) {
    let position = format!("1-{}", client.status().await.unwrap().position + 1);
    let mut headers = async_nats::HeaderMap::new();
    for (name, value) in [
        ("Harken-Position", position.as_str()),
        ("Harken-Time", WINDOW_END),
        ("Harken-Seen", "0.5"),
        ("Harken-Key", r#"["k"]"#),
        ("Harken-Bounds", r#"{"n":[1.0,null]}"#),
    ] {
        headers.insert(name, value);
    }
    for data in data {
        let (subject, payload) = ("provisional.default.n", data.to_string().into());
        let sent = plain
            .0
            .publish_with_headers(subject, headers.clone(), payload);
        sent.await.unwrap();
    }
}

#[tokio::test]
async fn a_verdict_waits_for_the_clock_and_for_the_batch() {
    let broker = broker();
    let (client, plain) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.add_source("e").time("t").send().await.unwrap();
    let query = "from e window tumbling 10s by k select k, count() as n";
    let fresh = client.subscribe("n", query).fresh(SECOND).batch(2 * SECOND);
    fresh.send().await.unwrap();
    plain
        .send("e", r#"[{"t":1,"k":"a"},{"t":2,"k":"b"}]"#, &[])
        .await;
    status_once(&client, |status| status.lag == 0).await;
    let mut updates = client
        .updates("n")
        .capacity(3)
        .start::<Value>()
        .await
        .unwrap();
    let claims = [("z", 1), ("a", 1), ("b", 4), ("c", 2)].map(|(k, n)| json!({"k": k, "n": n}));
    pretend(&plain, &client, &claims).await;
    for claim in &claims {
        let Ok(Update::Provisional(result)) = next(&mut updates).await else {
            panic!("{claim} did not come");
        };
        assert_eq!((&result.data, result.seen), (claim, 0.5));
        assert_eq!(result.bounds["n"], (Some(1.0), None));
    }
    let forgotten = next(&mut updates).await;
    assert!(matches!(
        forgotten,
        Ok(Update::Withdrawn(1, Withdrawal::Forgotten))
    ));

    plain.send("e", r#"{"t":3,"k":"d"}"#, &[]).await;
    // Time for several reports of progress, none of which may settle an open window.
    assert!(
        tokio::time::timeout(2 * SECOND, updates.next())
            .await
            .is_err()
    );
    plain.send("e", r#"{"t":11,"k":"a"}"#, &[]).await;
    let mut verdicts = Vec::new();
    while verdicts.len() < 4 {
        verdicts.push(match next(&mut updates).await.unwrap() {
            Update::Confirmed(number, it) => format!("{number} is {}", it["k"]),
            Update::Corrected(number, it) => format!("{number} has {}", it["n"]),
            Update::Exact(it) => format!("also {}", it["k"]),
            other => format!("{other:?}"),
        });
    }
    assert_eq!(
        verdicts,
        [
            r#"2 is "a""#,
            "3 has 1",
            r#"also "d""#,
            "Withdrawn(4, Refuted)"
        ]
    );
}

#[tokio::test]
async fn freshness_is_kept_through_edits_and_restarts() {
    let mut broker = broker();
    let shell = Shell::connected(broker.url());
    let sub = |line: &str| shell.bash(&format!("harken sub {line}"));
    sub("add a 'from e' --fresh 1h --priority 255 --batch 1h --delivery fast").ok();
    sub("edit a 'from e where n > 1'").ok();
    sub("add b 'from e' --fresh 1s --priority 3").ok();
    sub("edit b 'from e' --fresh 0s").ok();
    shell.write("c.hk", "subscription c = from e;");
    sub("apply c.hk --fresh 250ms").ok();
    sub("add d 'from e' --fresh 1ms").fails(2, "from 100ms to 1h");
    sub("add d 'from e' --priority 1").fails(2, "is `fresh`");
    let reader = sub("add d 'from topic c' --fresh 1s").ok();
    assert!(reader.stderr.contains("W0007"), "{}", reader.stderr);

    broker.end(Signal::TERM);
    broker.restart();
    let listed = sub("ls --json").ok();
    assert_eq!(
        listed.each("/fresh_ms"),
        json!([3_600_000, null, 250, 1000])
    );
    assert_eq!(listed.each("/priority"), json!([255, null, 0, 0]));
    assert!(sub("show a").ok().stdout.contains("fresh 1h, priority 255"));
    let client = connect(&broker).await;
    let shown = client.subscription("a").await.unwrap();
    assert_eq!(
        (shown.delivery, shown.batch_ms),
        (Delivery::Fast, Some(3_600_000))
    );
    status_once(&client, |status| status.load.fresh == 3).await;
    let refusal = client.add_source("provisional.>").send().await.unwrap_err();
    assert_eq!(refusal.code(), Some(Refusal::BAD_REQUEST));
}

#[tokio::test]
async fn tail_prints_provisional_results_and_their_verdicts() {
    let broker = broker();
    let (client, plain) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.add_source("e").time("t").send().await.unwrap();
    let fresh = client.subscribe("n", "from e select k, n").fresh(SECOND);
    fresh.send().await.unwrap();
    plain.send("e", r#"{"t":1,"k":"a","n":1}"#, &[]).await;
    let shell = Shell::connected(broker.url());
    let tail = shell.spawn(&["tail", "n", "--provisional", "--from-start", "--count=3"]);
    assert_eq!(tail.next_result()["kind"], "exact");
    pretend(&plain, &client, &[json!({"k": "b", "n": 2})]).await;
    plain.0.flush().await.unwrap();
    let expected = json!({
        "kind": "provisional", "number": 1, "time": WINDOW_END, "seen": 0.5,
        "bounds": {"n": [1.0, null]}, "data": {"k": "b", "n": 2},
    });
    assert_eq!(tail.next_result(), expected);
    plain
        .send(
            "e",
            r#"{"t":"1970-01-01T00:00:09.999999999Z","k":"b","n":3}"#,
            &[],
        )
        .await;
    let verdict = tail.next_result();
    let found = json!([verdict["kind"], verdict["number"], verdict["data"]["n"]]);
    assert_eq!(found, json!(["corrected", 1, 3]));
    assert_eq!(tail.finish(), Some(0));
}
