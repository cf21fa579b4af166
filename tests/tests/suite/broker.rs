//! The broker's contract on the wire, seen by clients that know nothing of harken.

use std::time::Duration;

use harken_sdk::{Delivery, Error, Refusal, ResultId};
use harken_tests::{Broker, NatsServer};
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, body, broker, connect, header, next, numbers, publish, stored};

#[tokio::test]
async fn a_plain_client_subscribes_reads_and_unsubscribes() {
    let broker = broker();
    let nats = Plain::connect(broker.url()).await;
    let mut topics = nats.listen("topics.>").await;
    let reply = nats
        .call(
            "harken.api.ann.subscribe",
            json!({"name": "big", "query": "from e where n > 1"}),
        )
        .await;
    assert_eq!(reply, json!({"topic": "topics.ann.big", "tier": "filter"}));

    nats.send("e", r#"{"n": 1}"#, &[]).await;
    nats.send("e", r#"{"n": 2.0}"#, &[]).await;
    let result = next(&mut topics).await;
    assert_eq!(
        (result.subject.as_str(), &result.payload[..]),
        ("topics.ann.big", &br#"{"n": 2.0}"#[..])
    );
    let id: ResultId = header(&result, "Harken-Id").parse().unwrap();
    assert_eq!(header(&result, "Harken-Cause"), id.sequence.to_string());
    let time: jiff::Timestamp = header(&result, "Harken-Time").parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(time).abs().as_secs() < 120);

    assert_eq!(
        nats.call("harken.api.ann.unsubscribe", json!({"name": "big"}))
            .await,
        json!({})
    );
    nats.call(
        "harken.api.ann.subscribe",
        json!({"name": "other", "query": "from e"}),
    )
    .await;
    nats.send("e", r#"{"n": 3}"#, &[]).await;
    assert_eq!(next(&mut topics).await.subject.as_str(), "topics.ann.other");
}

#[tokio::test]
async fn the_api_is_a_nats_service_that_explains_its_refusals() {
    let broker = broker();
    let nats = Plain::connect(broker.url()).await;
    assert_eq!(
        nats.call("$SRV.INFO.harken", "").await["endpoints"][0]["subject"],
        "harken.api.>"
    );
    let named = |name: &str| json!({"name": name, "query": "from e"}).to_string();
    for (verb, request, code, saying) in [
        ("subscribe", "{".to_owned(), "bad_request", "cannot be read"),
        (
            "subscribe",
            r#"{"name": "a"}"#.to_owned(),
            "bad_request",
            "query",
        ),
        (
            "subscribe",
            r#"{"name": "a", "query": "from e", "colour": 1}"#.to_owned(),
            "bad_request",
            "colour",
        ),
        ("subscribe", named("a.b"), "bad_request", "subject"),
        ("subscribe", named("a\r\nb"), "bad_request", "subject"),
        ("subscribe", named(">"), "bad_request", "subject"),
        ("subscribe", named(""), "bad_request", "name"),
        ("subscribe", named(&"n".repeat(5000)), "bad_request", "name"),
        (
            "unsubscribe",
            r#"{"name": "a"}"#.to_owned(),
            "not_found",
            "`a`",
        ),
        (
            "apply",
            r#"{"parts": ["nothing"]}"#.to_owned(),
            "bad_request",
            "not been uploaded",
        ),
        ("dance", String::new(), "bad_request", "dance"),
    ] {
        let error = &nats.call(&format!("harken.api.ann.{verb}"), &request).await["error"];
        assert!(
            error["code"] == code && error["message"].as_str().unwrap().contains(saying),
            "{request}: {error}"
        );
    }
}

#[tokio::test]
async fn a_message_holds_one_event_or_lines_or_an_array() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let mut results = client
        .subscribe("eu", "from e.* where header('Region') = 'eu'")
        .start()
        .await
        .unwrap();
    let eu = ("Region", "eu");
    nats.send("e.a", "{\n\"n\": 1\n}", &[eu]).await;
    nats.send("e.a", "{\"n\": 2}\n{\"n\": 3}\n", &[eu]).await;
    nats.send("e.b", r#"{"n": 0}"#, &[("Region", "us")]).await;
    nats.send(
        "e.b",
        r#"[{"n": 4}, {"n": 5}]"#,
        &[eu, ("Nats-Msg-Id", "once")],
    )
    .await;
    nats.send(
        "e.b",
        r#"[{"n": 4}, {"n": 5}]"#,
        &[eu, ("Nats-Msg-Id", "once")],
    )
    .await;
    nats.send("e.b", r#"{"n": 6}"#, &[eu]).await;
    assert_eq!(numbers(&mut results, 6).await, [1, 2, 3, 4, 5, 6]);
}

#[tokio::test]
async fn fast_results_are_published_and_not_stored() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let mut results = client
        .subscribe("all", "from e")
        .delivery(Delivery::Fast)
        .start()
        .await
        .unwrap();
    publish(&client, "e", 0..3).await;
    assert_eq!(numbers(&mut results, 3).await, [0, 1, 2]);
    assert_eq!(nats.messages_in("HARKEN_RESULTS").await, 0);
}

#[tokio::test]
async fn a_batch_is_one_message_of_lines_even_on_a_silent_stream() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.add_source("e").time("n").send().await.unwrap();
    for (name, delivery) in [("kept", Delivery::Durable), ("quick", Delivery::Fast)] {
        let mut topic = nats.listen(&format!("topics.default.{name}")).await;
        let subscription = client
            .subscribe(name, "from e")
            .delivery(delivery)
            .batch(Duration::from_millis(100));
        let mut results = subscription.start::<Value>().await.unwrap();
        nats.send("e", "[{\"n\":\n1}, {\"n\":2}]", &[]).await;
        assert_eq!(next(&mut topic).await.payload, "{\"n\": 1}\n{\"n\":2}\n");

        let (first, second) = (
            next(&mut results).await.unwrap(),
            next(&mut results).await.unwrap(),
        );
        assert_eq!(
            [&first.time, &second.time],
            ["1970-01-01T00:00:01Z", "1970-01-01T00:00:02Z"]
        );
        if delivery == Delivery::Durable {
            let mut rest = client
                .tail(name)
                .resume(first.id)
                .start::<Value>()
                .await
                .unwrap();
            assert_eq!(next(&mut rest).await.unwrap().id, second.id);
        }
    }
}

#[tokio::test]
async fn an_edit_lets_no_result_overtake_an_open_batch() {
    let broker = broker();
    let client = connect(&broker).await;
    let mut results = client
        .subscribe("all", "from e")
        .batch(Duration::from_secs(3600))
        .start()
        .await
        .unwrap();
    publish(&client, "e", 0..2500).await;
    client
        .edit("all", "from e")
        .batch(Duration::ZERO)
        .send()
        .await
        .unwrap();
    publish(&client, "e", [2500]).await;
    assert_eq!(numbers(&mut results, 2501).await, Vec::from_iter(0..=2500));
}

#[tokio::test]
async fn a_result_too_large_for_nats_becomes_an_error_with_its_id() {
    let nats = NatsServer::start();
    let broker = Broker::start_on(HARKEN, &nats.url());
    let (client, plain) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.add_source("e").send().await.unwrap();
    client
        .subscribe("twice", "from e select n, text as a, text as b")
        .send()
        .await
        .unwrap();
    let mut topic = plain.listen("topics.>").await;
    for (n, bytes) in [(1, 600_000), (2, 523_000)] {
        plain
            .send(
                "e",
                json!({"n": n, "text": "x".repeat(bytes)}).to_string(),
                &[],
            )
            .await;
    }
    let error = next(&mut topic).await;
    assert_eq!(
        (
            header(&error, "Harken-Error"),
            &body(&error)["error"]["code"]
        ),
        ("too_large", &json!("too_large"))
    );

    let mut results = stored(&client, "twice").await;
    match next(&mut results).await {
        Err(Error::Undelivered { id, .. }) => {
            assert_eq!(id.to_string(), header(&error, "Harken-Id"))
        }
        other => panic!("{other:?}"),
    }
    assert_eq!(numbers(&mut results, 1).await, [2]);
}

#[tokio::test]
async fn sources_do_not_overlap_or_reach_the_brokers_subjects() {
    let broker = broker();
    let client = connect(&broker).await;
    client.add_source("a.*").time("at").send().await.unwrap();
    client.add_source("a.*").time("at").send().await.unwrap();
    let refused = [
        (Refusal::CONFLICT, &["a.b", "a.>", "a.*"][..]),
        (
            Refusal::BAD_REQUEST,
            &[
                ">",
                "*.b",
                "harken.log",
                "topics.>",
                "$JS.>",
                "_INBOX.>",
                "a b",
                "a..b",
            ],
        ),
    ];
    for (code, subjects) in refused {
        for subject in subjects {
            assert_eq!(
                client.add_source(*subject).send().await.unwrap_err().code(),
                Some(code),
                "{subject}"
            );
        }
    }
    client.remove_source("a.*").await.unwrap();
    assert!(client.sources().await.unwrap().is_empty());
    assert!(
        Plain::connect(broker.url())
            .await
            .0
            .request("a.b", "{}".into())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn on_its_own_server_the_broker_declares_sources_at_first_use() {
    let broker = broker();
    let client = connect(&broker).await;
    publish(&client, "a.one", [1]).await;
    let mut results = client.subscribe("all", "from a.>").start().await.unwrap();
    Plain::connect(broker.url())
        .await
        .send("a.two", r#"{"n": 2}"#, &[])
        .await;
    assert_eq!(numbers(&mut results, 1).await, [2]);
    let sources = client.sources().await.unwrap();
    assert_eq!(
        Vec::from_iter(
            sources
                .iter()
                .map(|source| (&source.subject[..], source.automatic))
        ),
        [("a.>", true)]
    );
}

#[tokio::test]
async fn on_your_server_it_asks_for_them() {
    let nats = NatsServer::start();
    let broker = Broker::start_on(HARKEN, &nats.url());
    let client = connect(&broker).await;
    let file = b"subscription a = from known; subscription b = from e;";
    client.add_source("known").send().await.unwrap();
    for error in [
        client.subscribe("all", "from e").send().await.unwrap_err(),
        client.apply("all.hk", &file[..]).send().await.unwrap_err(),
        client
            .publisher()
            .publish("e", &json!({}))
            .await
            .unwrap_err(),
    ] {
        assert!(
            error.code() == Some(Refusal::NO_SOURCE)
                && error.to_string().contains("harken source add 'e'"),
            "{error}"
        );
    }
    assert_eq!(
        client
            .status()
            .await
            .unwrap()
            .subscriptions
            .values()
            .sum::<u64>(),
        0
    );
}

#[tokio::test]
async fn a_subject_that_a_stream_owns_is_followed() {
    let nats = NatsServer::start();
    let plain = Plain::connect(&nats.url()).await;
    plain
        .create_stream(json!({"name": "ORDERS", "subjects": ["orders.eu.>", "orders.us.>"]}))
        .await;
    plain
        .create_stream(json!({"name": "JOBS", "subjects": ["jobs"], "retention": "workqueue"}))
        .await;
    plain.send("orders.eu.a", r#"{"n": 0}"#, &[]).await;
    let mut broker = Broker::start_on(HARKEN, &nats.url());
    let client = connect(&broker).await;
    for (subject, saying) in [("orders.>", "owns a part"), ("jobs", "work queue")] {
        let error = client.add_source(subject).send().await.unwrap_err();
        assert!(error.to_string().contains(saying), "{error}");
    }
    assert_eq!(
        client
            .add_source("orders.eu.>")
            .send()
            .await
            .unwrap()
            .stream
            .as_deref(),
        Some("ORDERS")
    );
    let query = "from orders.> where header('Shop') = subject(3) select n";
    let mut results = client.subscribe("all", query).start().await.unwrap();

    // The first header stalls JetStream's own sourcing, and the large event cannot be copied inline.
    let headers = [("Nats-Expected-Stream", "ORDERS"), ("Shop", "a")];
    plain.send("orders.eu.a", r#"{"n": 1}"#, &headers).await;
    plain.send("orders.us.a", r#"{"n": 0}"#, &headers).await;
    plain
        .send(
            "orders.eu.a",
            json!({"n": 2, "text": "x".repeat((1 << 20) - 100)}).to_string(),
            &headers,
        )
        .await;
    assert_eq!(numbers(&mut results, 2).await, [1, 2]);

    broker.end(rustix::process::Signal::KILL);
    plain.send("orders.eu.a", r#"{"n": 3}"#, &headers).await;
    broker.restart();
    plain.send("orders.eu.a", r#"{"n": 4}"#, &headers).await;
    assert_eq!(numbers(&mut results, 2).await, [3, 4]);
}
