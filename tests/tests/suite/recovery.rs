//! Checkpoints, standbys, retention and a full store.

use std::time::Duration;

use harken_sdk::{Client, Delivery, Error};
use harken_tests::{Broker, NatsServer, http_get, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, body, connect, next, numbers, publish, stored};
use crate::shell::Shell;

/// A broker whose subscription `count` numbers the events of `e` from 1.
async fn counter(nats: &NatsServer, args: &[&str]) -> (Broker, Client) {
    let broker = Broker::start_with(HARKEN, &nats.url(), args);
    let client = connect(&broker).await;
    client.add_source("e").send().await.unwrap();
    let query = "from e window sliding 1d select count() as n";
    client.subscribe("count", query).send().await.unwrap();
    (broker, client)
}

async fn assert_counts_to(client: &Client, last: u64) {
    let found = numbers(&mut stored(client, "count").await, last as usize).await;
    assert!(found.into_iter().eq(1..=last));
}

/// Publishes an event, and waits for a checkpoint after it.
async fn checkpoint(broker: &Broker, client: &Client) {
    publish(client, "e", [0]).await;
    let status = client.status().await.unwrap();
    let head = status.position + status.lag;
    let shell = Shell::connected(broker.url());
    until("a checkpoint is stored", || {
        shell.harken(&["status", "--json"]).ok().json()[0]["checkpoint"].as_u64() >= Some(head)
    });
}

#[tokio::test]
async fn a_restart_replays_only_what_follows_the_checkpoint() {
    let nats = NatsServer::start();
    let (mut broker, client) = counter(&nats, &[]).await;
    let batched = client.subscribe("batched", "from e");
    batched
        .batch(Duration::from_secs(3600))
        .send()
        .await
        .unwrap();
    publish(&client, "e", 0..500).await;
    assert_counts_to(&client, 500).await;
    broker.end(Signal::TERM);
    publish(&client, "e", 500..507).await;
    broker.restart();
    assert_eq!(broker.metric("harken_replayed_events_total"), 7.0);
    assert_counts_to(&client, 507).await;

    // A removal sends the open batches.
    client.unsubscribe("count").await.unwrap();
    let batch = numbers(&mut stored(&client, "batched").await, 507).await;
    assert!(batch.into_iter().eq(0..507));
}

#[tokio::test]
async fn a_damaged_checkpoint_falls_back_to_the_one_before() {
    let mut nats = NatsServer::start();
    let (mut broker, client) = counter(&nats, &[]).await;
    for _ in 0..3 {
        publish(&client, "e", [0]).await;
        client.status().await.unwrap();
        broker.end(Signal::TERM);
        broker.restart();
    }
    broker.end(Signal::KILL);

    // The third has a head that is not whole, and the second lacks a part.
    let plain = Plain::connect(&nats.url()).await;
    plain.send("harken.checkpoint.2.head", "{", &[]).await;
    let first = json!({ "seq": plain.first_in("HARKEN_CHECKPOINT_1").await });
    let deleted = plain.call("$JS.API.STREAM.MSG.DELETE.HARKEN_CHECKPOINT_1", first);
    assert_eq!(deleted.await["success"], true);
    broker.restart();
    let output = broker.process().output();
    assert_eq!(output.matches("is damaged").count(), 2, "{output}");
    assert!(output.contains("restored a checkpoint"), "{output}");
    publish(&client, "e", [0]).await;
    assert_counts_to(&client, 4).await;

    // Flipped bits on disk, in all that are left: the log is still whole, so it is replayed.
    broker.end(Signal::KILL);
    nats.kill();
    for slot in 0..3 {
        let block = format!("jetstream/$G/streams/HARKEN_CHECKPOINT_{slot}/msgs/1.blk");
        let block = nats.dir().join(block);
        let mut bytes = std::fs::read(&block).unwrap();
        bytes
            .iter_mut()
            .skip(100)
            .step_by(150)
            .for_each(|byte| *byte ^= 1);
        std::fs::write(block, bytes).unwrap();
    }
    nats.restart();
    broker.restart();
    assert!(!broker.process().output().contains("restored a checkpoint"));
    let client = connect(&broker).await;
    publish(&client, "e", [0]).await;
    assert_counts_to(&client, 5).await;
}

#[tokio::test]
async fn without_a_checkpoint_for_a_purged_log_the_broker_refuses_to_start() {
    let nats = NatsServer::start();
    let (mut broker, client) = counter(&nats, &["--log-size=1"]).await;
    let plain = Plain::connect(&nats.url()).await;
    while plain.first_in("HARKEN_LOG").await <= 1 {
        checkpoint(&broker, &client).await;
    }
    broker.end(Signal::KILL);
    for slot in 0..4 {
        plain
            .send(&format!("harken.checkpoint.{slot}.head"), "?", &[])
            .await;
    }
    broker.relaunch();
    assert_eq!(broker.process().wait().code(), Some(1));
    assert!(
        broker
            .process()
            .output()
            .contains("no checkpoint can be read")
    );
}

#[tokio::test]
async fn a_log_that_lost_its_tail_and_grew_again_starts_an_epoch_and_keeps_the_state() {
    let mut nats = NatsServer::start();
    let (mut broker, client) = counter(&nats, &["--checkpoint-every=100ms"]).await;
    let shell = Shell::new();
    let log = nats.dir().join("jetstream/$G/streams/HARKEN_LOG");
    shell
        .bash(&format!("cp -r '{}' synced", log.display()))
        .ok();
    publish(&client, "e", 0..50).await;
    checkpoint(&broker, &client).await;
    broker.end(Signal::KILL);
    nats.kill();
    shell
        .bash(&format!("rm -r '{0}' && mv synced '{0}'", log.display()))
        .ok();
    nats.restart();

    let client = Client::builder(nats.url()).broker_optional();
    let client = client.connect().await.unwrap();
    publish(&client, "e", 0..200).await;
    broker.restart();
    assert!(broker.process().output().contains("starting epoch 2"));
    assert_counts_to(&client, 251).await;
    broker.restart();
    publish(&client, "e", [0]).await;
    assert_counts_to(&client, 252).await;
    assert_eq!(client.status().await.unwrap().epoch, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_leader_is_replaced_and_changes_nothing_when_it_wakes() {
    let nats = NatsServer::start();
    let dir = format!("--dir={}", nats.dir().join("shared").display());
    let (mut first, client) = counter(&nats, &[&dir]).await;
    let second = Broker::start_with(HARKEN, &nats.url(), &["--takeover-after=2s", &dir]);
    assert_eq!(
        http_get(second.http_port(), "/healthz").unwrap().1,
        "standing by\n"
    );
    assert_eq!(second.metric("harken_leading"), 0.0);
    let quick = client.subscribe("quick", "from e").delivery(Delivery::Fast);
    quick.send().await.unwrap();
    let plain = Plain::connect(&nats.url()).await;
    let mut quick = plain.listen("topics.default.quick").await;

    first.process().signal(Signal::STOP);
    until("the standby leads", || second.leads());
    // The frozen broker is sent these requests too, and acts on them when it wakes.
    for _ in 0..20 {
        client.subscribe("brief", "from e").send().await.unwrap();
        client.unsubscribe("brief").await.unwrap();
    }
    client.subscribe("brief", "from e").send().await.unwrap();
    for n in 0..3 {
        publish(&client, "e", [n]).await;
        assert_eq!(body(&next(&mut quick).await)["n"], n);
    }
    first.process().signal(Signal::CONT);
    until("the first stands by", || {
        first.process().output().contains("standing by")
    });
    publish(&client, "e", [3]).await;
    assert_eq!(body(&next(&mut quick).await)["n"], 3);
    assert_eq!(
        numbers(&mut stored(&client, "brief").await, 4).await,
        [0, 1, 2, 3]
    );

    drop(second);
    until("the first leads again", || first.leads());
    publish(&client, "e", [4]).await;
    assert_counts_to(&client, 5).await;
}

#[tokio::test]
async fn a_record_of_a_former_leader_counts_for_nothing() {
    let nats = NatsServer::start();
    let (mut broker, client) = counter(&nats, &[]).await;
    let removal = json!({"change": {"owner": "default", "declare": false, "change": {"unsubscribe": {"name": "count"}}}});
    let headers = [("Harken-Format", "1"), ("Harken-Author", "former")];
    let plain = Plain::connect(&nats.url()).await;
    plain
        .send("harken.log", removal.to_string(), &headers)
        .await;
    for last in 1..=2 {
        publish(&client, "e", [0]).await;
        assert_counts_to(&client, last).await;
        broker.restart();
    }
}

#[tokio::test]
async fn a_reader_that_falls_behind_the_retention_is_told() {
    for retention in ["--results-size=2KiB", "--results-age=200ms"] {
        let nats = NatsServer::start();
        let (mut broker, client) = counter(&nats, &[retention]).await;
        let mut live = client.tail("count").start::<Value>().await.unwrap();
        publish(&client, "e", 0..100).await;
        let first = next(&mut live).await.unwrap().id;
        numbers(&mut live, 99).await;
        let plain = Plain::connect(&nats.url()).await;
        let trimmed = async { while plain.first_in("HARKEN_RESULTS").await < 90 {} };
        tokio::time::timeout(harken_tests::PATIENCE, trimmed)
            .await
            .unwrap();

        let mut late = client
            .tail("count")
            .resume(first)
            .start::<Value>()
            .await
            .unwrap();
        assert!(matches!(next(&mut late).await, Err(Error::Lagged { .. })));
        assert!(numbers(&mut late, 1).await[0] >= 90);
        broker.restart();
        publish(&client, "e", [0]).await;
        assert_eq!(numbers(&mut live, 1).await, [101]);
    }
}

/// Publishes until the store is full, and gives how many events were acknowledged.
async fn fill_store(nats: &NatsServer, client: &Client) -> u64 {
    let plain = Plain::connect(&nats.url()).await;
    let event = json!({ "padding": "x".repeat(20_000) });
    let mut acknowledged = 0;
    while plain.call("e", &event).await["error"].is_null() {
        acknowledged += 1;
    }
    let mut publisher = client.publisher();
    publisher.publish("e", &event).await.unwrap();
    let refusal = publisher.flush().await.unwrap_err().to_string();
    assert!(refusal.contains("store is full"), "{refusal}");
    acknowledged
}

#[tokio::test]
async fn the_broker_works_its_way_out_of_a_full_store_under_a_flood() {
    let nats = NatsServer::with_config("jetstream { max_file: 12MB }");
    let (mut broker, client) = counter(&nats, &[]).await;
    let plain = Plain::connect(&nats.url()).await;
    while plain.messages_in("HARKEN_RESERVE").await < 32 {}
    broker.end(Signal::KILL);
    let mut acknowledged = fill_store(&nats, &client).await;

    broker.relaunch();
    // Three times what the store holds, from a publisher that takes no "no" for an answer.
    let (event, goal) = (json!({ "padding": "x".repeat(20_000) }), 4 * acknowledged);
    let flood = async {
        while acknowledged < goal {
            acknowledged += u64::from(plain.call("e", &event).await["error"].is_null());
        }
    };
    tokio::time::timeout(harken_tests::PATIENCE, flood)
        .await
        .unwrap();
    broker.wait_until_ready();
    assert_counts_to(&client, goal).await;
}

#[tokio::test]
async fn a_store_that_cannot_be_emptied_loses_nothing_and_goes_on_with_more_room() {
    let mut nats = NatsServer::with_config("jetstream { max_file: 12MB }");
    let (mut broker, client) = counter(&nats, &[]).await;
    client.subscribe("copy", "from e").send().await.unwrap();
    broker.end(Signal::KILL);
    let acknowledged = fill_store(&nats, &client).await;
    broker.relaunch();
    until("the broker says why it waits", || {
        broker.process().output().contains("store is full")
    });
    std::fs::write(nats.dir().join("nats.conf"), "jetstream { max_file: 90MB }").unwrap();
    nats.restart();
    broker.wait_until_ready();
    let client = connect(&broker).await;
    assert_counts_to(&client, acknowledged).await;
}

#[tokio::test]
async fn results_that_fill_the_store_are_archived_and_trimmed_while_the_engine_waits() {
    let nats = NatsServer::with_config("jetstream { max_file: 16MB }");
    let (broker, client) = counter(&nats, &["--results-size=4MiB"]).await;
    let copies = (0..50).map(|n| format!("subscription copy{n} = from e;"));
    let copies = String::from_iter(copies);
    client
        .apply("copies", copies.as_bytes())
        .send()
        .await
        .unwrap();
    let event = json!({ "padding": "x".repeat(20_000) }).to_string();
    let plain = Plain::connect(&nats.url()).await;
    plain.send("e", vec![event; 50].join("\n"), &[]).await;
    until("all 50 MB are stored", || {
        broker.metric("harken_results_total") >= 51.0 * 50.0
    });
    assert!(
        broker.metric("harken_resends_total") > 0.0,
        "it never filled"
    );
}

#[tokio::test]
async fn an_archive_that_goes_missing_is_waited_for_and_another_one_is_warned_of() {
    let nats = NatsServer::start();
    let (mut broker, client) = counter(&nats, &["--log-size=1"]).await;
    let (plain, shell) = (
        Plain::connect(&nats.url()).await,
        Shell::connected(nats.url()),
    );
    let mut events = 0;
    while plain.first_in("HARKEN_LOG").await <= 3 {
        checkpoint(&broker, &client).await;
        events += 1;
    }
    let within = format!("cd '{}/harken-data'", broker.dir().display());
    shell
        .bash(&format!("{within}; mv archive real; mkdir -p archive"))
        .ok();
    publish(&client, "e", [0]).await;
    until("it is missed", || {
        broker
            .process()
            .output()
            .contains("cannot load the archive")
    });
    broker.end(Signal::KILL);
    shell
        .bash(&format!("{within}; rm -r archive; mv real archive"))
        .ok();
    broker.restart();
    let counted = shell.bash("harken query 'from e' --count").ok();
    assert_eq!(
        (counted.stdout.trim(), &*counted.stderr),
        (&*(events + 1).to_string(), "")
    );

    broker.add_args(&["--dir=other"]);
    broker.restart();
    until("a query warns", || {
        shell
            .bash("harken query 'from e' --count")
            .stderr
            .contains("the history has gaps")
    });
}

/// The fixture holds the messages of one slot, a JSON object each, with payloads in base64.
#[tokio::test]
async fn a_checkpoint_of_format_1_opens_whole() {
    use base64::Engine;

    let nats = NatsServer::start();
    let plain = Plain::connect(&nats.url()).await;
    let config = json!({"name": "HARKEN_CHECKPOINT_0", "subjects": ["harken.checkpoint.0.*"]});
    plain.create_stream(config).await;
    let fixture = crate::shell::repository().join("broker/src/serve/fixtures/checkpoint-1.jsonl");
    for line in std::fs::read_to_string(fixture).unwrap().lines() {
        let message: Value = serde_json::from_str(line).unwrap();
        let text = |name: &str| message[name].as_str().unwrap();
        let headers = message["headers"].as_object().unwrap().iter();
        let headers =
            Vec::from_iter(headers.map(|(name, value)| (&**name, value.as_str().unwrap())));
        let payload = base64::engine::general_purpose::STANDARD.decode(text("payload"));
        plain
            .send(text("subject"), payload.unwrap(), &headers)
            .await;
    }
    let broker = Broker::start_on(HARKEN, &nats.url());
    let client = connect(&broker).await;

    // It had seen 1, 2 and 3, of which its table holds 2 and 4.
    assert!(
        client
            .subscription("paused")
            .await
            .unwrap()
            .paused
            .is_some()
    );
    assert_eq!(client.sources().await.unwrap()[0].events, 3);
    publish(&client, "e", [4]).await;
    assert_eq!(numbers(&mut stored(&client, "sum").await, 1).await, [10]);
    client.unsubscribe("paused").await.unwrap();
    assert_eq!(
        numbers(&mut stored(&client, "batched").await, 2).await,
        [2, 4]
    );
}
