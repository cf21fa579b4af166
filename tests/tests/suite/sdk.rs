//! The Rust SDK against a real broker.

use std::fmt::Write;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use harken_sdk::{Client, Delivery, Error, Refusal};
use harken_tests::{Broker, NatsServer, Proxy, free_port, until};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, broker, connect, next, numbers, publish, stored};

#[path = "../../../sdk/examples/resume.rs"]
#[expect(dead_code, reason = "its `main` only finds the URL")]
mod resume;
#[path = "../../../sdk/examples/trades.rs"]
#[expect(dead_code, reason = "its `main` only finds the URL")]
mod trades;
#[path = "../../../sdk/examples/watchlist.rs"]
#[expect(dead_code, reason = "its `main` only finds the URL")]
mod watchlist;

#[tokio::test]
async fn the_examples_run() {
    let broker = broker();
    let examples = async {
        assert_eq!(trades::run(broker.url()).await.unwrap(), [101.5, 250.0]);
        assert_eq!(
            watchlist::run(broker.url()).await.unwrap(),
            ["botnet", "scanner"]
        );
        assert_eq!(resume::run(broker.url()).await.unwrap(), [1, 2, 3, 4]);
    };
    tokio::time::timeout(harken_tests::PATIENCE, examples)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_missing_server_or_broker_is_one_quick_error() {
    let started = Instant::now();
    let error = Client::connect(format!("nats://ann:secret@127.0.0.1:{}", free_port()))
        .await
        .unwrap_err();
    assert!(
        matches!(error, Error::Connect { .. }) && !error.to_string().contains("secret"),
        "{error}"
    );

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = Client::connect(format!("nats://{}", silent.local_addr().unwrap()))
        .await
        .unwrap_err();
    assert!(matches!(error, Error::Connect { .. }), "{error}");

    let nats = NatsServer::start();
    assert!(matches!(
        Client::connect(nats.url()).await,
        Err(Error::NoBroker { .. })
    ));
    let mut publisher = Client::builder(nats.url())
        .broker_optional()
        .connect()
        .await
        .unwrap()
        .publisher();
    publisher.publish("e", &json!({})).await.unwrap();
    for _ in 0..2 {
        let error = publisher.flush().await.unwrap_err().to_string();
        assert!(
            error.contains("`e`") && error.contains("no source captures"),
            "{error}"
        );
    }
    assert!(started.elapsed() < Duration::from_secs(20));
}

#[tokio::test]
async fn the_owner_is_the_nats_user_who_needs_no_jetstream_rights() {
    let nats = NatsServer::with_config(
        r#"jetstream {}
        authorization { users = [
            { user: harken, password: "p@ss" }
            { user: ann, password: a, permissions: { publish: ["harken.api.ann.>", "e"], subscribe: ["topics.ann.>", "_INBOX.>"] } }
        ] }"#,
    );
    let _broker = Broker::start_on(HARKEN, &nats.url().replace("//", "//harken:p%40ss@"));
    assert!(matches!(
        Client::connect(nats.url()).await,
        Err(Error::Connect { .. })
    ));

    let client = Client::builder(nats.url())
        .user("ann")
        .password("a")
        .connect()
        .await
        .unwrap();
    client.add_source("e").send().await.unwrap();
    client
        .apply("all.hk", &b"subscription all = from e;"[..])
        .send()
        .await
        .unwrap();
    publish(&client, "e", 0..3).await;
    let mut results = stored(&client, "all").await;
    assert_eq!(results.topic(), "topics.ann.all");
    assert_eq!(numbers(&mut results, 3).await, [0, 1, 2]);
}

#[tokio::test]
async fn a_refused_query_carries_its_diagnostics_and_an_odd_one_its_warnings() {
    let broker = broker();
    let client = connect(&broker).await;
    let error = client
        .subscribe("bad", "from e\nwhere lenght(a) > 1")
        .origin("bad.hk")
        .send()
        .await
        .unwrap_err();
    let [diagnostic] = error.diagnostics() else {
        panic!("{error:?}")
    };
    assert_eq!(
        (diagnostic.line, diagnostic.column, error.code()),
        (2, 7, Some(&diagnostic.code[..]))
    );
    assert!(
        diagnostic.help.as_ref().unwrap().contains("length")
            && diagnostic.rendered.contains("bad.hk:2:7"),
        "{diagnostic:?}"
    );
    assert!(client.sources().await.unwrap().is_empty());

    let made = client
        .subscribe("odd", "from e where a like 'x%'")
        .send()
        .await
        .unwrap();
    assert_eq!(made.warnings.len(), 1);
}

#[tokio::test]
async fn results_are_typed_and_a_misfit_does_not_end_them() {
    #[derive(Debug, Deserialize)]
    struct Said {
        n: u8,
    }
    let broker = broker();
    let client = connect(&broker).await;
    let text = "\" or true or \"";
    let mut results = client
        .subscribe("said", "from e where text = $text")
        .bind("text", text)
        .start::<Said>()
        .await
        .unwrap();
    let mut publisher = client.publisher();
    for (n, text) in [(1, "other"), (300, text), (3, text)] {
        publisher
            .publish("e", &json!({"n": n, "text": text}))
            .await
            .unwrap();
    }
    // No flush: the publisher sends by itself.
    assert!(matches!(
        next(&mut results).await,
        Err(Error::Decode { .. })
    ));
    assert_eq!(next(&mut results).await.unwrap().n, 3);
}

#[tokio::test]
async fn a_publisher_batches_within_the_servers_limit() {
    let nats = NatsServer::with_config("jetstream {}\nmax_payload: 32768");
    let broker = Broker::start_on(HARKEN, &nats.url());
    let (client, plain) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.add_source("e").send().await.unwrap();
    client.subscribe("all", "from e").send().await.unwrap();
    let mut publisher = client.publisher();
    for n in 0..1000 {
        publisher
            .publish("e", &json!({"n": n, "text": "x".repeat(200)}))
            .await
            .unwrap();
    }
    assert!(matches!(
        publisher.publish("e", &"x".repeat(40_000)).await,
        Err(Error::Invalid(_))
    ));
    assert!(matches!(
        publisher.publish("e.*", &json!({})).await,
        Err(Error::Invalid(_))
    ));
    for json in ["[", "{\n\"n\": 1000}", "{\"n\": 1001}"] {
        publisher.publish_json("e", json.as_bytes()).await.unwrap();
    }
    for _ in 0..2 {
        publisher
            .publish_with_headers("e", &json!({"n": 1002}), &[("Nats-Msg-Id", "once")])
            .await
            .unwrap();
    }
    publisher.publish("e", &json!({"n": 1003})).await.unwrap();
    assert_eq!(publisher.flush().await.unwrap(), 1006);
    assert!(plain.messages_in("HARKEN_LOG").await < 200);
    assert_eq!(
        numbers(&mut stored(&client, "all").await, 1004).await,
        Vec::from_iter(0..1004)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_fills_a_gap_and_finds_a_lost_last_result() {
    let nats = NatsServer::start();
    let (broker, network) = (
        Broker::start_on(HARKEN, &nats.url()),
        Proxy::to(nats.port()),
    );
    let (client, far) = (
        connect(&broker).await,
        Client::connect(network.url()).await.unwrap(),
    );
    client.add_source("e").send().await.unwrap();
    let mut results = far.subscribe("all", "from e").start().await.unwrap();
    let miss = async |lost: std::ops::Range<u64>| {
        network.cut();
        publish(&client, "e", lost.clone()).await;
        until("they are delivered", || {
            broker.metric("harken_results_total") == lost.end as f64
        });
        network.mend();
        while far.status().await.is_err() {}
    };

    miss(0..3000).await;
    publish(&client, "e", [3000]).await;
    assert_eq!(numbers(&mut results, 3001).await, Vec::from_iter(0..=3000));
    miss(3001..3002).await;
    assert_eq!(numbers(&mut results, 1).await, [3001]);
}

#[tokio::test]
async fn a_reader_starts_now_or_at_the_start_or_after_any_id() {
    let broker = broker();
    let client = connect(&broker).await;
    client.subscribe("all", "from e").send().await.unwrap();
    let mut results = client
        .subscribe("thirds", "from e where n % 3 = 0")
        .start::<Value>()
        .await
        .unwrap();
    publish(&client, "e", 0..30).await;
    let mut ids = Vec::new();
    while ids.len() < 10 {
        ids.push(next(&mut results).await.unwrap().id);
    }
    let mut from_now = client.tail("thirds").start().await.unwrap();
    publish(&client, "e", [30]).await;
    assert_eq!(numbers(&mut from_now, 1).await, [30]);
    assert_eq!(numbers(&mut stored(&client, "thirds").await, 1).await, [0]);
    for (id, following) in ids.into_iter().zip(1..) {
        let mut resumed = client.tail("thirds").resume(id).start().await.unwrap();
        assert_eq!(numbers(&mut resumed, 1).await, [following * 3]);
    }
}

#[tokio::test]
async fn subscriptions_are_shown_edited_and_removed_by_their_owner() {
    let broker = broker();
    let client = connect(&broker).await;
    client
        .subscribe("a", "from e where n > $n")
        .bind("n", 5)
        .delivery(Delivery::Fast)
        .send()
        .await
        .unwrap();
    assert_eq!(
        client.subscription("a").await.unwrap().parameters["n"].get(),
        "5"
    );
    client.subscribe("a", "from e").send().await.unwrap_err();
    assert_eq!(
        client
            .edit("a", "from e where n > 1 or m > 1")
            .send()
            .await
            .unwrap()
            .tier,
        "boolean"
    );
    let info = client.subscription("a").await.unwrap();
    assert_eq!(
        (&info.query[..], info.delivery),
        ("from e where n > 1 or m > 1", Delivery::Fast)
    );

    let bob = Client::builder(broker.url())
        .owner("bob")
        .connect()
        .await
        .unwrap();
    assert_eq!(
        bob.unsubscribe("a").await.unwrap_err().code(),
        Some(Refusal::NOT_FOUND)
    );
    assert_eq!(
        bob.edit("a", "from e").send().await.unwrap_err().code(),
        Some(Refusal::NOT_FOUND)
    );
    assert!(bob.subscriptions().try_next().await.unwrap().is_none());
    bob.subscribe("reader", "from topic default.a")
        .send()
        .await
        .unwrap();
    let error = client.unsubscribe("a").await.unwrap_err();
    assert!(
        error.code() == Some(Refusal::CONFLICT) && error.to_string().contains("reader"),
        "{error}"
    );
}

#[tokio::test]
async fn files_and_tables_larger_than_a_message_are_applied_whole_or_not_at_all() {
    let nats = NatsServer::with_config("jetstream {}\nmax_payload: 32768");
    let broker = Broker::start_on(HARKEN, &nats.url());
    let client = connect(&broker).await;
    client.add_source("e").send().await.unwrap();

    let rows = || (0..20_000).map(|n| json!({"n": n}));
    let error = client
        .put_table("t", "n", rows().chain([json!({"m": 1})]))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("line 20001"), "{error}");
    assert!(client.tables().await.unwrap().is_empty());
    assert_eq!(
        client.put_table("t", "n", rows()).await.unwrap().rows,
        20_000
    );
    assert_eq!(
        client
            .put_table("empty", "n", rows().take(0))
            .await
            .unwrap()
            .rows,
        0
    );

    let mut file = String::new();
    (0..3000).for_each(|n| {
        writeln!(
            file,
            "subscription s{n} = from e where n = {n} and n in table t;"
        )
        .unwrap()
    });
    let broken = format!("{file}subscription last = from e where;");
    let error = client
        .apply("many.hk", broken.as_bytes())
        .send()
        .await
        .unwrap_err();
    assert_eq!(error.diagnostics()[0].line, 3001);
    assert_eq!(
        client
            .apply("many.hk", file.as_bytes())
            .send()
            .await
            .unwrap()
            .added,
        3000
    );
    let again = client
        .apply("many.hk", file.replace("n = 7 ", "n = 8 ").as_bytes())
        .send()
        .await
        .unwrap();
    assert_eq!((again.added, again.changed, again.unchanged), (0, 1, 2999));

    let names: Vec<_> = client
        .subscriptions()
        .map_ok(|info| info.name)
        .try_collect()
        .await
        .unwrap();
    assert_eq!(names, Vec::from_iter((0..3000).map(|n| format!("s{n}"))));
    publish(&client, "e", [2999]).await;
    assert_eq!(
        numbers(&mut stored(&client, "s2999").await, 1).await,
        [2999]
    );
    assert_eq!(
        client.remove_table("t").await.unwrap_err().code(),
        Some(Refusal::CONFLICT)
    );
    client.remove_table("empty").await.unwrap();
}
