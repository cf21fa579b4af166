//! Time in a running broker: silence, lateness, restarts, followed streams and the cap on state.

use std::time::Duration;

use harken_sdk::{Client, Refusal, Results};
use harken_tests::{Broker, NatsServer, until};
use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, body, broker, connect, header, next, numbers, publish, stored};
use crate::shell::Shell;

const MOMENT: Duration = Duration::from_millis(200);

async fn add(client: &Client, name: &str, query: &str) {
    client.subscribe(name, query).send().await.unwrap();
}

async fn start(client: &Client, name: &str, query: &str) -> Results<Value> {
    client.subscribe(name, query).start().await.unwrap()
}

fn wait_for_the_wall_clock(millis: i64) {
    let then = Timestamp::now() + SignedDuration::from_millis(millis);
    until("the time has passed", || Timestamp::now() > then);
}

#[tokio::test]
async fn by_arrival_time_silence_closes_a_window_and_reports_an_absence() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let mut totals = start(
        &client,
        "total",
        "from e window session 300ms select sum(n) as n",
    )
    .await;
    add(
        &client,
        "alone",
        "from e as a then no f within 300ms select a.n",
    )
    .await;
    let mut alone = nats.listen("topics.default.alone").await;
    let position = client.status().await.unwrap().position + 1;
    nats.send("e", r#"[{"n":1},{"n":2}]"#, &[]).await;
    assert_eq!(numbers(&mut totals, 1).await, [3]);
    let absence = next(&mut alone).await;
    assert_eq!(body(&absence), json!({"n": 1}));
    assert_eq!(header(&absence, "Harken-Cause"), position.to_string());
    wait_for_the_wall_clock(500);
    let ticks = nats.messages_in("HARKEN_LOG").await - position;
    assert!((1..=4).contains(&ticks), "{ticks} ticks");
}

#[tokio::test]
async fn by_declared_time_the_clock_runs_on_once_the_source_is_idle() {
    let broker = broker();
    let client = connect(&broker).await;
    client
        .add_source("e")
        .time("n")
        .idle(Some(MOMENT))
        .send()
        .await
        .unwrap();
    let mut totals = start(
        &client,
        "total",
        "from e window tumbling 1s select sum(n) as n",
    )
    .await;
    let mut alone = start(
        &client,
        "alone",
        "from e as a then no e within 500ms select a.n",
    )
    .await;
    publish(&client, "e", [100]).await;
    let (total, absence) = (
        next(&mut totals).await.unwrap(),
        next(&mut alone).await.unwrap(),
    );
    assert_eq!(
        (&*total.time, &total["n"]),
        ("1970-01-01T00:01:40.999999999Z", &json!(100))
    );
    assert_eq!(absence.time, "1970-01-01T00:01:40.5Z");
}

#[tokio::test]
async fn late_skewed_and_timeless_events_are_rejected_with_the_reason() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let shell = Shell::connected(broker.url());
    let mut totals = start(
        &client,
        "total",
        "from e window tumbling 1m select sum(n) as n",
    )
    .await;
    shell
        .bash("harken source add e --time n --lateness 10s --idle off --max-skew 1m")
        .ok();
    let mut all = start(&client, "all", "from e").await;
    let mut rejects = nats.listen("harken.rejected.e").await;
    let ahead = Timestamp::now().as_second() as u64 + 600;
    for event in [
        json!({"n": 30}),
        json!({"n": 25}),
        json!({"n": 5}),
        json!({"n": ahead}),
        json!({}),
        json!({"n": "noon"}),
        json!({"n": 70}),
    ] {
        nats.send("e", event.to_string(), &[]).await;
    }
    for cause in ["it is late", "max-skew of 1m", "is missing", "`noon`"] {
        let reject = next(&mut rejects).await;
        let reason = header(&reject, "Harken-Reason");
        assert!(
            reason.contains(cause) && !reason.contains("byte"),
            "{reason}"
        );
    }
    assert_eq!(numbers(&mut all, 5).await, [30, 25, 5, ahead, 70]);
    publish(&client, "e", [71]).await;
    assert_eq!(numbers(&mut totals, 1).await, [55]);
    while client.status().await.unwrap().lag > 0 {}
    let status = client.status().await.unwrap();
    let source = &status.sources[0];
    assert_eq!((source.events, source.rejected, status.waiting), (4, 4, 2));
    assert_eq!(source.clock.as_deref(), Some("1970-01-01T00:01:01Z"));
    let listing = shell.bash("harken source ls").ok().stdout;
    assert!(
        listing.contains("10s") && listing.contains("off"),
        "{listing}"
    );
}

#[tokio::test]
async fn timing_needs_a_field_and_has_bounds() {
    let broker = broker();
    let client = connect(&broker).await;
    for source in [
        client.add_source("e").lateness(MOMENT),
        client.add_source("e").time("t").max_skew(Duration::MAX),
    ] {
        assert_eq!(
            source.send().await.unwrap_err().code(),
            Some(Refusal::BAD_REQUEST)
        );
    }
}

#[tokio::test]
async fn a_result_that_its_reader_cannot_take_is_rejected_once() {
    let mut broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    add(&client, "wrapped", "from e as a then no f within 10ms").await;
    add(&client, "reader", "from topic wrapped").await;
    let mut rejects = nats.listen("harken.rejected.>").await;
    nats.send(
        "e",
        format!("{{\"deep\":{}{}}}", "[".repeat(127), "]".repeat(127)),
        &[],
    )
    .await;
    assert_eq!(
        next(&mut rejects).await.subject.as_str(),
        "harken.rejected.topics.default.wrapped"
    );
    broker.restart();
    let nats = Plain::connect(broker.url()).await;
    let mut rejects = nats.listen("harken.rejected.>").await;
    nats.send("e", "bad", &[]).await;
    assert_eq!(next(&mut rejects).await.payload, "bad");
    assert_eq!(nats.messages_in("HARKEN_REJECTED").await, 2);
}

#[tokio::test]
async fn open_windows_and_attempts_survive_a_restart_and_nothing_is_doubled() {
    let server = NatsServer::start();
    let mut broker = Broker::start_on(HARKEN, &server.url());
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client
        .add_source("e")
        .time("n")
        .idle(None)
        .send()
        .await
        .unwrap();
    client.add_source("ping").send().await.unwrap();
    add(
        &client,
        "total",
        "from e window tumbling 10s select sum(n) as n",
    )
    .await;
    add(
        &client,
        "pair",
        "from e as a then e as b within 1m select a.n * 100 + b.n as n",
    )
    .await;
    let mut quiet = start(
        &client,
        "quiet",
        "from ping as p then no ping within 1s select p.n",
    )
    .await;
    publish(&client, "e", [1, 2, 11]).await;
    publish(&client, "ping", [1]).await;
    let first = next(&mut quiet).await.unwrap();
    let shown = Shell::connected(broker.url())
        .bash("harken sub show pair")
        .ok()
        .stdout;
    assert!(shown.contains("waits at step 2"), "{shown}");

    broker.end(Signal::KILL);
    nats.send("ping", r#"{"n":2}"#, &[]).await;
    broker.restart();
    let mut quiet = stored(&client, "quiet").await;
    assert_eq!(next(&mut quiet).await.unwrap().id, first.id);
    assert_eq!(numbers(&mut quiet, 1).await, [2]);
    publish(&client, "e", [12, 21]).await;
    assert_eq!(
        numbers(&mut stored(&client, "total").await, 2).await,
        [3, 23]
    );
    assert_eq!(
        numbers(&mut stored(&client, "pair").await, 4).await,
        [102, 211, 1112, 1221]
    );

    // With the results gone, a replay makes them all again, under the same ids.
    broker.end(Signal::KILL);
    nats.call("$JS.API.STREAM.DELETE.HARKEN_RESULTS", "").await;
    broker.restart();
    let again = next(&mut stored(&client, "quiet").await).await.unwrap();
    assert_eq!((again.id, again.time), (first.id, first.time));
}

/// Order 1 is paid in time, but while the broker is down; order 2 is never paid.
async fn only_the_unpaid_order_is_reported(is_timed_by_field: bool) {
    let server = NatsServer::start();
    let nats = Plain::connect(&server.url()).await;
    nats.create_stream(json!({"name": "SHOP", "subjects": ["shop.>"]}))
        .await;
    let mut broker = Broker::start_on(HARKEN, &server.url());
    let client = connect(&broker).await;
    let source = client.add_source("shop.>");
    let source = if is_timed_by_field {
        source.time("at").idle(Some(Duration::from_secs(1)))
    } else {
        source
    };
    source.send().await.unwrap();
    client.add_source("other").send().await.unwrap();
    let query = "from shop.order as o then no shop.paid within 2s by n select n";
    let mut unpaid = start(&client, "unpaid", query).await;
    let mut seen = start(&client, "seen", "from shop.order").await;
    let event = |n: u64| json!({"n": n, "at": Timestamp::now().to_string()}).to_string();
    nats.send("shop.order", format!("[{},{}]", event(1), event(2)), &[])
        .await;
    numbers(&mut seen, 2).await;

    broker.end(Signal::KILL);
    // More than one record's worth, so that the payment is still behind when copying has begun.
    nats.send("shop.view", event(0) + &" ".repeat(300 << 10), &[])
        .await;
    nats.send("shop.paid", event(1), &[]).await;
    wait_for_the_wall_clock(3200);
    nats.send("other", "{}", &[]).await;
    broker.restart();
    assert_eq!(numbers(&mut unpaid, 1).await, [2]);
    assert!(
        client
            .sources()
            .await
            .unwrap()
            .iter()
            .all(|source| source.rejected == 0)
    );
}

#[tokio::test]
async fn a_lagging_followed_stream_invents_no_absence_by_arrival_time() {
    only_the_unpaid_order_is_reported(false).await;
}

#[tokio::test]
async fn a_lagging_followed_stream_invents_no_absence_by_declared_time() {
    only_the_unpaid_order_is_reported(true).await;
}

#[tokio::test]
async fn the_cap_pauses_a_subscription_and_holds_from_the_start_that_set_it() {
    let mut broker = broker();
    let client = connect(&broker).await;
    let query = |subject| format!("from {subject} as a then end as b within 1h select a.n");
    add(&client, "before", &query("e")).await;
    publish(&client, "e", 0..20).await;
    publish(&client, "end", [0]).await;
    broker.add_args(&["--state-cap", "5"]);
    broker.restart();

    let (client, shell) = (connect(&broker).await, Shell::connected(broker.url()));
    add(&client, "after", &query("f")).await;
    publish(&client, "f", 0..20).await;
    broker.process().until("it is paused", || {
        shell.bash("harken status").stdout.contains("1 paused")
    });
    assert!(
        broker
            .process()
            .output()
            .contains("topics.default.after is paused")
    );
    broker.restart();
    assert!(!broker.process().output().contains("is paused"));
    assert_eq!(broker.metric("harken_paused_subscriptions"), 1.0);
    assert_eq!(
        shell.bash("harken sub ls | grep -c paused").ok().stdout,
        "1\n"
    );
    let shown = shell.bash("harken sub show after").ok().stdout;
    assert!(shown.contains("more than 5 entries"), "{shown}");

    let client = connect(&broker).await;
    client.edit("after", query("f")).send().await.unwrap();
    assert_eq!(client.status().await.unwrap().paused, 0);
}
