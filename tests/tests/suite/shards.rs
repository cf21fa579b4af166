//! Several shards on one NATS server: clients need not know, and brokers share the shards out.

use std::collections::BTreeSet;
use std::time::Duration;

use harken_sdk::{Client, Status};
use harken_tests::{Broker, NatsServer, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, caught_up, connect, next, numbers, publish, status_once, stored};
use crate::ordeal::Workload;
use crate::shell::Shell;

fn join(nats: &NatsServer, args: &[&str]) -> Broker {
    let dir = format!("--dir={}", nats.dir().join("shared").display());
    Broker::start_with(HARKEN, &nats.url(), &[args, &[&dir]].concat())
}

/// A client of a new broker, with the source `e`.
async fn sharded(nats: &NatsServer, args: &[&str]) -> (Broker, Client) {
    let broker = join(nats, args);
    let client = connect(&broker).await;
    client.add_source("e").send().await.unwrap();
    (broker, client)
}

/// Adds the query under a name that falls on this shard, and gives the name.
async fn subscribe_on(client: &Client, shard: u16, query: &str) -> String {
    for number in 0.. {
        let name = format!("s{shard}_{number}");
        if client.subscription(&name).await.is_ok() {
            continue;
        }
        client.subscribe(&name, query).send().await.unwrap();
        if client.subscription(&name).await.unwrap().shard == shard {
            return name;
        }
        client.unsubscribe(&name).await.unwrap();
    }
    unreachable!()
}

fn brokers(status: &Status) -> usize {
    BTreeSet::from_iter(status.shards.iter().flat_map(|it| &it.broker)).len()
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Join(&'static str),
    End(usize, Signal),
    Freeze(usize),
}

#[test]
fn brokers_that_join_add_shards_leave_and_die_change_no_topic() {
    let nats = NatsServer::start();
    let start = |shards| join(&nats, &[shards, "--log-size=20KiB", "--takeover-after=2s"]);
    let mut all = vec![start("--shards=3")];
    let changes = [
        Change::Join("--shards=1"),
        Change::End(0, Signal::KILL),
        Change::Join("--shards=5"),
        Change::Freeze(1),
        Change::Join("--shards=1"),
        Change::End(1, Signal::TERM),
    ];
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = runtime.block_on(connect(&all[0]));
    let span = Duration::from_millis(1500);
    Workload::ticks().withstand(&nats.url(), &changes, span, |change| {
        match change {
            Change::Join(shards) => all.push(start(shards)),
            Change::End(index, signal) => drop(all.remove(index).end(signal)),
            Change::Freeze(index) => {
                all[index].process().signal(Signal::STOP);
                until("the other leads all", || all[0].led_shards() == 5);
                all[index].process().signal(Signal::CONT);
            }
        }
        all.iter_mut().for_each(Broker::wait_until_ready);
        runtime.block_on(status_once(&client, |it| brokers(it) == all.len()));
    });

    let status = runtime.block_on(caught_up(&client));
    let running = Vec::from_iter(status.shards.iter().map(|it| it.subscriptions));
    assert_eq!((running.len(), running.iter().sum::<u64>()), (5, 13));
    let relayed = runtime.block_on(async {
        let plain = Plain::connect(&nats.url()).await;
        plain.first_in("HARKEN_SHARD_1_RELAY").await + plain.first_in("HARKEN_SHARD_2_RELAY").await
    });
    assert!(
        relayed > 2,
        "no topic crossed shards, or no relay was trimmed"
    );
}

#[tokio::test]
async fn a_reader_follows_its_subscription_to_a_new_shard() {
    let nats = NatsServer::start();
    let (_first, client) = sharded(&nats, &[]).await;
    let mut tails = Vec::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        let tail = client.subscribe(name, "from e").start::<Value>().await;
        tails.push((name, tail.unwrap()));
    }
    publish(&client, "e", 0..50).await;
    let _second = join(&nats, &["--shards=2"]);
    publish(&client, "e", 50..100).await;

    let mut shards = BTreeSet::new();
    for (name, tail) in &mut tails {
        assert_eq!(numbers(tail, 100).await, Vec::from_iter(0..100), "{name}");
        let mut again = stored(&client, name).await;
        assert_eq!(numbers(&mut again, 40).await, Vec::from_iter(0..40));
        let id = next(&mut again).await.unwrap().id;
        let mut resumed = client.tail(*name).resume(id).start().await.unwrap();
        assert_eq!(numbers(&mut resumed, 59).await, Vec::from_iter(41..100));
        shards.insert(client.subscription(*name).await.unwrap().shard);
    }
    assert_eq!(shards, BTreeSet::from([0, 1]));
}

#[tokio::test]
async fn the_past_and_the_archive_hold_the_results_of_every_shard() {
    let nats = NatsServer::start();
    let (broker, client) = sharded(&nats, &["--shards=2"]).await;
    let name = subscribe_on(&client, 1, "from e where n > 6").await;
    publish(&client, "e", 0..10).await;
    let id = next(&mut stored(&client, &name).await).await.unwrap().id;
    assert_eq!(id.shard(), 1);

    let late = client.subscribe("late", format!("from topic {name}"));
    late.since("2000-01-01T00:00:00Z").send().await.unwrap();
    publish(&client, "e", [10]).await;
    let mut late = stored(&client, "late").await;
    assert_eq!(numbers(&mut late, 4).await, [7, 8, 9, 10]);

    client.flush_archive().await.unwrap();
    let export = format!("harken archive export topics.default.{name}");
    let archived = Shell::connected(nats.url()).bash(&export).ok().json();
    assert_eq!(archived.len(), 4);
    let trace = client.trace(id).await.unwrap();
    assert_eq!(trace.causes[0].data.get(), r#"{"n":7}"#);
    until("all is counted", || {
        broker.metric(r#"harken_results_total{shard="1"}"#) == 8.0
    });
    assert_eq!(broker.metric("harken_events_total"), 11.0);
    assert_eq!(broker.metric(r#"harken_events_total{shard="1"}"#), 0.0);
}

#[tokio::test]
async fn what_only_a_subscriptions_shard_knows_reaches_the_client() {
    let nats = NatsServer::start();
    let (_broker, client) = sharded(&nats, &["--shards=2", "--state-cap=50"]).await;
    let query = "from e as a then e as b within 1h by n";
    let name = subscribe_on(&client, 1, query).await;
    publish(&client, "e", 0..20).await;
    Plain::connect(&nats.url()).await.send("e", "{", &[]).await;
    caught_up(&client).await;

    let shell = Shell::connected(nats.url());
    let top = shell.harken(&["sub", "top", "--json"]).ok().json();
    assert_eq!(top[0]["name"], json!(name));
    let holding = client.subscription(&name).await.unwrap().holding;
    assert!(holding.unwrap().text.contains("20"));

    publish(&client, "e", 20..100).await;
    let status = status_once(&client, |it| it.paused == 1).await;
    assert_eq!(status.shards[1].subscriptions, 1);
    let listed = shell.harken(&["sub", "ls", "--json"]).ok().json();
    assert!(listed[0]["paused"].is_string(), "{listed:?}");
    assert!(shell.harken(&["status"]).ok().stdout.contains("shard 1 "));
    let plain = Plain::connect(&nats.url()).await;
    assert_eq!(plain.messages_in("HARKEN_REJECTED").await, 1);
}

#[tokio::test]
async fn a_result_larger_than_a_message_crosses_shards() {
    let nats = NatsServer::with_config("jetstream {}\nmax_payload: 16KB");
    let (_broker, client) = sharded(&nats, &["--shards=2"]).await;
    let high = "from e select n, text as a, text as b, text as c";
    let high = subscribe_on(&client, 1, high).await;
    let low = subscribe_on(&client, 0, "from e select n").await;
    let both = format!("from topic {low} as l join topic {high} as h within 1s by n select n");
    let mut both = client.subscribe("both", both).start().await.unwrap();
    let plain = Plain::connect(&nats.url()).await;
    for n in 0..3 {
        let event = json!({"n": n, "text": "x".repeat(12_000)});
        plain.send("e", event.to_string(), &[]).await;
    }
    assert_eq!(numbers(&mut both, 3).await, [0, 1, 2]);
}

#[tokio::test]
async fn after_the_log_is_lost_all_shards_go_on_from_one_catalog() {
    let nats = NatsServer::start();
    let (mut broker, client) = sharded(&nats, &["--shards=2"]).await;
    let high = subscribe_on(&client, 1, "from e").await;
    let low = subscribe_on(&client, 0, "from e").await;
    let both = format!("from topic {low} as l join topic {high} as h within 1s by n select n");
    let mut both = client.subscribe("both", both).start().await.unwrap();
    publish(&client, "e", [1]).await;
    assert_eq!(numbers(&mut both, 1).await, [1]);

    broker.end(Signal::TERM);
    let plain = Plain::connect(&nats.url()).await;
    plain.call("$JS.API.STREAM.DELETE.HARKEN_LOG", "").await;
    broker.restart();
    publish(&client, "e", [2]).await;
    let result = next(&mut both).await.unwrap();
    assert_eq!((result.id.epoch, &result["n"]), (2, &json!(2)));
}

#[tokio::test]
async fn a_call_waits_through_a_takeover() {
    let nats = NatsServer::start();
    let (mut leader, client) = sharded(&nats, &["--takeover-after=2s"]).await;
    let mut standby = join(&nats, &["--takeover-after=2s"]);
    leader.end(Signal::TERM);
    client.subscribe("a", "from e").send().await.unwrap();

    leader.restart();
    standby.process().signal(Signal::STOP);
    let shell = Shell::connected(nats.url());
    shell.harken(&["sub", "show", "a"]).ok();
    standby.end(Signal::KILL);
}

#[test]
fn replicas_need_a_cluster_and_shards_have_a_limit() {
    let (nats, shell) = (NatsServer::start(), Shell::new());
    let serve = ["serve", "--http=127.0.0.1:0", "--nats", &nats.url()];
    let lone = shell.harken(&[&serve[..], &["--replicas=3"]].concat());
    assert_eq!(lone.status, Some(1));
    assert!(lone.stderr.contains("needs a NATS cluster"), "{lone:?}");
    for bad in [
        "--shards=0",
        "--shards=65",
        "--replicas=6",
        "--takeover-after=1s",
    ] {
        let refused = shell.harken(&[&serve[..], &[bad]].concat());
        assert_eq!(refused.status, Some(2), "{refused:?}");
    }
}
