//! Editing, pausing and removing subscriptions while others run, and giving new ones a past.

use harken_sdk::{Client, StateAfterEdit};
use harken_tests::{Broker, NatsServer, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, broker, connect, next, numbers, publish, stored};
use crate::shell::Shell;

const COUNT: &str = "from e window tumbling 1d select count() as n";
const DAY: u64 = 86_400;

/// Its source `e` is timed by `n`, in seconds.
async fn timed(broker: &Broker) -> Client {
    let client = connect(broker).await;
    let source = client.add_source("e").time("n").idle(None);
    source.send().await.unwrap();
    client
}

#[tokio::test]
async fn changes_to_one_subscription_leave_its_twin_alone() {
    let mut broker = broker();
    let (client, shell) = (timed(&broker).await, Shell::connected(broker.url()));
    for name in ["twin", "kept", "reset", "paused", "removed"] {
        client.subscribe(name, COUNT).send().await.unwrap();
    }
    publish(&client, "e", 0..3).await;

    let edit = |name, query: &str| shell.harken(&["sub", "edit", name, query]).ok().stderr;
    assert!(edit("kept", &format!("{COUNT} having n > 1")).contains("state is kept"));
    assert!(edit("reset", &COUNT.replace("1d", "12h")).contains("state is reset"));
    shell.harken(&["sub", "pause", "paused"]).ok();
    shell.harken(&["sub", "rm", "removed"]).ok();
    publish(&client, "e", 3..5).await;
    broker.end(Signal::TERM);
    broker.restart();
    let shown = shell.harken(&["sub", "show", "paused", "--json"]).ok();
    assert_eq!(shown.each("/paused"), json!(["by its owner"]));
    shell.harken(&["sub", "resume", "paused"]).ok();
    shell
        .harken(&["sub", "resume", "absent"])
        .fails(1, "no subscription `absent`");

    let client = connect(&broker).await;
    publish(&client, "e", [5, DAY + 1]).await;
    for (name, count) in [("twin", 6), ("kept", 6), ("reset", 3), ("paused", 1)] {
        assert_eq!(
            numbers(&mut stored(&client, name).await, 1).await,
            [count],
            "{name}"
        );
    }
    assert_eq!(client.status().await.unwrap().paused, 0);
    let same = client
        .edit("twin", COUNT)
        .batch(std::time::Duration::from_millis(5));
    assert_eq!(same.send().await.unwrap().state, Some(StateAfterEdit::Kept));
}

#[tokio::test]
async fn a_refused_file_changes_nothing_however_late_its_mistake() {
    let broker = broker();
    let (client, shell) = (connect(&broker).await, Shell::connected(broker.url()));
    let good = (0..2000).map(|n| format!("subscription s{n} = from e where n = {n};\n"));
    let good: String = good.collect();
    for (mistake, message) in [("from", "H0"), ("from topic absent", "absent")] {
        shell.write("all.hk", format!("{good}subscription last = {mistake};"));
        shell.harken(&["sub", "apply", "all.hk"]).fails(2, message);
        assert_eq!(shell.harken(&["sub", "ls", "--json"]).ok().stdout, "");
    }
    client
        .apply("all.hk", good.as_bytes())
        .send()
        .await
        .unwrap();
    publish(&client, "e", [1999]).await;
    assert_eq!(
        numbers(&mut stored(&client, "s1999").await, 1).await,
        [1999]
    );
    assert_eq!(
        broker.metric("harken_subscriptions{tier=\"filter\"}"),
        2000.0
    );
}

#[tokio::test]
async fn what_looks_back_starts_warm_from_a_log_that_is_long_purged() {
    let nats = NatsServer::start();
    let broker = Broker::start_with(HARKEN, &nats.url(), &["--log-size=1"]);
    let (client, plain) = (timed(&broker).await, Plain::connect(&nats.url()).await);
    publish(&client, "e", [1, 2, 100 * DAY]).await;
    for filler in 0.. {
        if plain.first_in("HARKEN_LOG").await > 3 {
            break;
        }
        client
            .put_table("filler", "n", [json!({ "n": filler })])
            .await
            .unwrap();
    }
    let file = "
        subscription ever = from e as x select (from e as y before x select count()) as n;
        subscription lately = from e as x select (from e as y within 1d before x select count()) as n;
        subscription sliding = from e window sliding 1d select count() as n;
        subscription cold = from e;";
    client
        .apply("warm.hk", file.as_bytes())
        .send()
        .await
        .unwrap();
    publish(&client, "e", [100 * DAY + 1]).await;
    for (name, first) in [
        ("ever", 3),
        ("lately", 1),
        ("sliding", 2),
        ("cold", 100 * DAY + 1),
    ] {
        assert_eq!(
            numbers(&mut stored(&client, name).await, 1).await,
            [first],
            "{name}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn since_gives_the_history_and_then_the_live_flow_through_a_kill() {
    const PAST: u64 = 20_000;
    let nats = NatsServer::start();
    let mut broker = Broker::start_with(HARKEN, &nats.url(), &["--checkpoint-every=100ms"]);
    let client = timed(&broker).await;
    client.subscribe("all", "from e").send().await.unwrap();
    publish(&client, "e", 0..PAST).await;

    let shell = Shell::connected(nats.url());
    shell.write(
        "since.hk",
        "subscription direct = from e; subscription onward = from topic all;
         subscription pairs = from e window rows 2 select max(n) as n;",
    );
    until("the past is matched", || {
        broker.metric("harken_results_total") == PAST as f64
    });
    let _apply = shell.spawn(&[
        "sub",
        "apply",
        "since.hk",
        "--since",
        "1970-01-01T00:01:40Z",
    ]);
    let mut direct = client
        .tail("direct")
        .from_start()
        .start::<Value>()
        .await
        .unwrap();
    let first = next(&mut direct).await.unwrap();
    publish(&client, "e", PAST..PAST + 10).await;
    broker.end(Signal::KILL);
    let stored_then = Plain::connect(&nats.url())
        .await
        .messages_in("HARKEN_RESULTS")
        .await;
    assert!(stored_then < 3 * PAST, "the kill came too late to test");
    publish(&client, "e", PAST + 10..PAST + 20).await;
    broker.restart();

    assert_eq!(first["n"], 100);
    for name in ["direct", "onward", "pairs"] {
        let found = numbers(&mut stored(&client, name).await, PAST as usize - 80).await;
        let wrong = found.into_iter().zip(100..).find(|(found, n)| found != n);
        assert_eq!(wrong, None, "{name}");
    }
    assert!(!client.subscription("pairs").await.unwrap().preparing);
    shell
        .harken(&["sub", "edit", "direct", "from e", "--since", "1h"])
        .fails(2, "for a new subscription");
}

#[tokio::test]
async fn since_reads_imported_history_on_a_source_that_has_no_clock_yet() {
    let broker = broker();
    let (client, shell) = (timed(&broker).await, Shell::connected(broker.url()));
    shell.write("old.csv", "n\n1600000000\n1600000001\n");
    shell.bash("harken archive import e=old.csv --time n").ok();
    let query = "from e window sliding 1m select count() as n";
    let count = client
        .subscribe("count", query)
        .since("2020-01-01T00:00:00Z");
    let mut results = count.start::<Value>().await.unwrap();
    assert_eq!(numbers(&mut results, 2).await, [1, 2]);
    publish(&client, "e", [1_600_000_002]).await;
    assert_eq!(numbers(&mut results, 1).await, [3]);
}

#[tokio::test]
async fn while_its_past_is_out_of_reach_a_subscription_waits_unedited_and_alone() {
    let broker = broker();
    let (client, shell) = (connect(&broker).await, Shell::connected(broker.url()));
    shell.write("old.csv", "n\n1\n");
    shell.bash("harken archive import e=old.csv --time n").ok();
    let archive = broker.dir().join("archive");
    let files = format!("$(find '{}' -name '*.parquet*')", archive.display());
    shell
        .bash(&format!(
            "for file in {files}; do mv $file $file.away; done"
        ))
        .ok();
    let added = shell
        .bash("harken sub add all 'from e' --since 1970-01-01")
        .ok();
    assert!(added.stderr.contains("still reading its past"));
    publish(&client, "e", [2]).await;
    shell
        .bash("harken sub edit all 'from e select n'")
        .fails(1, "still reading its past");
    client.subscribe("other", "from f").send().await.unwrap();
    let reader = client.subscribe(
        "reader",
        "from topic other window sliding 1m select count() as n",
    );
    let mut reader = reader.start::<Value>().await.unwrap();
    publish(&client, "f", [0]).await;
    assert_eq!(numbers(&mut reader, 1).await, [1]);

    shell
        .bash(&format!(
            "for file in {files}; do mv $file ${{file%.away}} || true; done"
        ))
        .ok();
    assert_eq!(numbers(&mut stored(&client, "all").await, 2).await, [1, 2]);
}
