//! Restarts of the broker and failures of NATS lose no result and double none.

use std::ops::Range;
use std::time::Duration;

use futures_util::TryStreamExt;
use harken_sdk::{Client, Delivery, Error};
use harken_tests::{Broker, NatsServer, PATIENCE, Proxy, until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, body, broker, connect, next, numbers, publish, stored};

const BACKLOG: u64 = 20_000;

/// A broker with the source `e` and the subscription `all`.
async fn relay(url: &str) -> Broker {
    let broker = Broker::start_on(HARKEN, url);
    let client = connect(&broker).await;
    client.add_source("e").send().await.unwrap();
    client.subscribe("all", "from e").send().await.unwrap();
    broker
}

/// The topic holds `0..count`, and a last event shows that nothing else is on its way.
async fn assert_exactly(url: &str, name: &str, count: u64) {
    let client = Client::builder(url)
        .broker_optional()
        .connect()
        .await
        .unwrap();
    publish(&client, "e", [count]).await;
    let found = numbers(&mut stored(&client, name).await, count as usize + 1).await;
    assert_eq!(
        found
            .iter()
            .zip(0..)
            .find(|(found, expected)| **found != *expected),
        None
    );
}

#[tokio::test]
async fn the_catalog_survives_with_the_brokers_own_server() {
    let mut broker = broker();
    let client = connect(&broker).await;
    client.add_source("e").time("n").send().await.unwrap();
    client
        .put_table("watch", "n", [json!({"n": 1}), json!({"n": 2})])
        .await
        .unwrap();
    client.set_row("watch", json!({"n": 3})).await.unwrap();
    client.remove_row("watch", 1).await.unwrap();
    let file = "subscription seen = from e where n in table watch and n != $not; subscription gone = from e;";
    client
        .apply("all.hk", file.as_bytes())
        .bind("not", 2)
        .send()
        .await
        .unwrap();
    client.unsubscribe("gone").await.unwrap();
    client
        .subscribe("refused", "from topic gone")
        .send()
        .await
        .unwrap_err();

    for signal in [Signal::TERM, Signal::KILL] {
        broker.end(signal);
        broker.restart();
        publish(&connect(&broker).await, "e", 1..=4).await;
    }
    let client = connect(&broker).await;
    let names: Vec<_> = client
        .subscriptions()
        .map_ok(|info| info.name)
        .try_collect()
        .await
        .unwrap();
    assert_eq!(names, ["seen"]);
    client.set_row("watch", json!({"n": 5})).await.unwrap();
    publish(&client, "e", [5]).await;
    assert_eq!(
        numbers(&mut stored(&client, "seen").await, 3).await,
        [3, 3, 5]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn kills_of_the_broker_in_mid_flow_lose_and_double_nothing() {
    let nats = NatsServer::start();
    let network = Proxy::to(nats.port());
    let mut broker = relay(&network.url()).await;
    let (client, plain) = (
        Client::connect(nats.url()).await.unwrap(),
        Plain::connect(&nats.url()).await,
    );
    client
        .subscribe("batched", "from e")
        .batch(Duration::from_millis(20))
        .send()
        .await
        .unwrap();
    let mut topic = plain.listen("topics.default.all").await;
    let stored_of_all = async || {
        let subject = "harken.results.default.all";
        let request = json!({ "subjects_filter": subject });
        let info = plain
            .call("$JS.API.STREAM.INFO.HARKEN_RESULTS", request)
            .await;
        info["state"]["subjects"][subject].as_u64().unwrap_or(0)
    };
    for (round, signal) in (0..).zip([Signal::KILL, Signal::TERM, Signal::KILL]) {
        // A round is published while the broker is down, and it is ended after the first result.
        let events = round * BACKLOG..(round + 1) * BACKLOG;
        broker.end(Signal::KILL);
        publish(&client, "e", events.clone()).await;
        if signal == Signal::KILL {
            // However late the kill comes, the round's second half has not reached NATS.
            network.lose_from(&json!({ "n": events.start + BACKLOG / 2 }).to_string());
        }
        broker.relaunch();
        let begun = async { while stored_of_all().await <= events.start {} };
        tokio::time::timeout(PATIENCE, begun).await.unwrap();
        broker.end(signal);
        if signal == Signal::KILL {
            assert!(
                stored_of_all().await < events.end,
                "the kill came too late to test"
            );
        }
        network.mend();
    }
    broker.restart();
    for n in 0..3 * BACKLOG {
        assert_eq!(body(&next(&mut topic).await)["n"], n);
    }
    assert_exactly(&nats.url(), "all", 3 * BACKLOG).await;
    assert_eq!(
        numbers(
            &mut stored(&client, "batched").await,
            3 * BACKLOG as usize + 1
        )
        .await,
        Vec::from_iter(0..=3 * BACKLOG)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn broken_connections_and_a_killed_server_lose_and_double_nothing() {
    let mut nats = NatsServer::start();
    let network = Proxy::to(nats.port());
    let mut broker = relay(&network.url()).await;
    let (client, plain) = (
        Client::connect(nats.url()).await.unwrap(),
        Plain::connect(&nats.url()).await,
    );
    publish(&client, "e", [0]).await;
    let mut topic = plain.listen("topics.default.all").await;
    network.cut();
    until("the broker is cut off", || {
        matches!(
            harken_tests::http_get(broker.http_port(), "/healthz"),
            Some((503, _))
        )
    });
    publish(&client, "e", 1..2 * BACKLOG).await;
    for cut_at in [1000, 8000, 15_000] {
        network.mend();
        while body(&next(&mut topic).await)["n"].as_u64() < Some(cut_at) {}
        network.cut();
    }
    network.mend();
    while body(&next(&mut topic).await)["n"].as_u64() < Some(BACKLOG + 5000) {}
    nats.restart();
    until("all is delivered", || {
        broker.metric("harken_results_total") >= (2 * BACKLOG) as f64
    });
    assert!(
        broker.metric("harken_resends_total") > 0.0,
        "no failure hit a write"
    );
    broker.wait_until_ready();
    assert_exactly(&nats.url(), "all", 2 * BACKLOG).await;
}

#[tokio::test]
async fn a_replay_repeats_neither_fast_results_nor_rejects() {
    let nats = NatsServer::start();
    let mut broker = relay(&nats.url()).await;
    let plain = Plain::connect(&nats.url()).await;
    connect(&broker)
        .await
        .subscribe("quick", "from e")
        .delivery(Delivery::Fast)
        .send()
        .await
        .unwrap();
    let (mut quick, mut rejects) = (
        plain.listen("topics.default.quick").await,
        plain.listen("harken.rejected.>").await,
    );
    for n in 1..=3 {
        plain.send("e", format!("{{\"n\": {n}}}\n{n}"), &[]).await;
        assert_eq!(body(&next(&mut quick).await)["n"], n);
        assert_eq!(body(&next(&mut rejects).await), n);
        until("the reject is stored", || {
            broker.metric("harken_rejected_total") == 1.0
        });
        broker.restart();
    }
}

#[tokio::test]
async fn a_followed_stream_that_is_replaced_by_a_longer_one_is_read_from_its_start() {
    let mut nats = NatsServer::start();
    let plain = Plain::connect(&nats.url()).await;
    let config = json!({"name": "E", "subjects": ["e"]});
    plain.create_stream(config.clone()).await;
    let mut broker = relay(&nats.url()).await;
    let send = async |plain: &Plain, numbers: Range<u64>| {
        for n in numbers {
            plain.send("e", json!({ "n": n }).to_string(), &[]).await;
        }
    };
    let replace = async || {
        let reply = plain.call("$JS.API.STREAM.DELETE.E", "").await;
        assert_eq!(reply["success"], true);
        plain.create_stream(config.clone()).await;
    };
    let expect = async |broker: &Broker, count: u64| {
        let mut results = stored(&connect(broker).await, "all").await;
        for n in 0..count {
            assert_eq!(numbers(&mut results, 1).await, [n]);
        }
    };
    send(&plain, 0..2).await;
    expect(&broker, 2).await;

    let pid = Pid::from_raw(broker.process().id() as i32).unwrap();
    kill_process(pid, Signal::STOP).unwrap();
    replace().await;
    send(&plain, 2..6).await;
    kill_process(pid, Signal::CONT).unwrap();
    expect(&broker, 6).await;

    broker.end(Signal::KILL);
    replace().await;
    send(&plain, 6..12).await;
    broker.restart();
    expect(&broker, 12).await;

    // A restart of the server replaces nothing.
    broker.end(Signal::KILL);
    nats.restart();
    broker.restart();
    send(&Plain::connect(&nats.url()).await, 12..13).await;
    expect(&broker, 13).await;
}

#[tokio::test]
async fn a_new_log_starts_a_new_epoch() {
    let nats = NatsServer::start();
    let mut broker = relay(&nats.url()).await;
    let (client, plain) = (connect(&broker).await, Plain::connect(&nats.url()).await);
    let mut results = stored(&client, "all").await;
    publish(&client, "e", 0..100).await;
    numbers(&mut results, 100).await;
    broker.end(Signal::TERM);
    assert_eq!(
        plain.call("$JS.API.STREAM.DELETE.HARKEN_LOG", "").await["success"],
        true
    );

    let mut broker = relay(&nats.url()).await;
    publish(&client, "e", [100]).await;
    let result = next(&mut results).await.unwrap();
    assert_eq!((result.id.epoch, &result["n"]), (2, &json!(100)));
    assert!(broker.process().output().contains("starting epoch 2"));
}

#[tokio::test]
async fn purged_results_are_not_sent_again_and_a_reader_is_told() {
    let nats = NatsServer::start();
    let mut broker = relay(&nats.url()).await;
    let (client, plain) = (connect(&broker).await, Plain::connect(&nats.url()).await);
    publish(&client, "e", 0..3).await;
    until("all are stored", || {
        broker.metric("harken_results_total") == 3.0
    });
    let first = next(&mut stored(&client, "all").await).await.unwrap().id;
    assert_eq!(
        plain.call("$JS.API.STREAM.PURGE.HARKEN_RESULTS", "").await["success"],
        true
    );
    broker.restart();
    publish(&client, "e", [3]).await;

    let mut results = client
        .tail("all")
        .resume(first)
        .start::<Value>()
        .await
        .unwrap();
    assert!(matches!(
        next(&mut results).await,
        Err(Error::Lagged { .. })
    ));
    assert_eq!(numbers(&mut results, 1).await, [3]);
}
