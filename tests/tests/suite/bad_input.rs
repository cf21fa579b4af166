//! Bad input to a running broker is reported, and costs nothing else.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::live::{Plain, broker, connect, header, next, numbers, publish};

#[tokio::test]
async fn a_bad_document_is_rejected_whole_and_its_neighbours_are_matched() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let mut results = client
        .subscribe("all", "from e.x select n")
        .start()
        .await
        .unwrap();
    let mut rejects = nats.listen("harken.rejected.>").await;
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(200), "]".repeat(200));
    let large = json!({"text": "x".repeat(8 << 20)}).to_string();
    let cases: [(&[u8], &str); 5] = [
        (b"42", "object"),
        (b"{\"a\": \"cut", "cut short"),
        (b"{\"a\": \"\xff\"}", "UTF-8"),
        (deep.as_bytes(), "128"),
        (large.as_bytes(), "8 MiB"),
    ];
    for (bad, cause) in cases {
        nats.send("e.x", [b"{\"n\": 1}\n", bad, b"\n{\"n\": 2}"].concat(), &[])
            .await;
        let reject = next(&mut rejects).await;
        let reason = header(&reject, "Harken-Reason");
        assert!(
            reason.contains("line 2") && reason.contains(cause),
            "{reason}"
        );
        assert!(
            reject.subject.as_str() == "harken.rejected.e.x" && reject.payload == bad,
            "{reason}"
        );
        assert_eq!(numbers(&mut results, 2).await, [1, 2]);
    }
    nats.send("e.x", "", &[]).await;
    assert!(next(&mut rejects).await.payload.is_empty());
    harken_tests::until("all are stored", || {
        broker.metric("harken_rejected_total") == 6.0
    });
    assert_eq!(nats.messages_in("HARKEN_REJECTED").await, 6);
}

#[tokio::test]
async fn an_event_at_the_size_limit_is_delivered() {
    let broker = broker();
    let client = connect(&broker).await;
    let mut results = client.subscribe("all", "from e").start().await.unwrap();
    let event = json!({"n": 1, "text": "x".repeat((8 << 20) - 17)});
    assert_eq!(event.to_string().len(), 8 << 20);
    let mut publisher = client.publisher();
    publisher.publish("e", &event).await.unwrap();
    publisher.flush().await.unwrap();
    assert_eq!(numbers(&mut results, 1).await, [1]);
}

#[tokio::test]
async fn a_missing_or_unreadable_time_is_rejected() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.add_source("e").time("meta.at").send().await.unwrap();
    let mut results = client
        .subscribe("all", "from e")
        .start::<serde_json::Value>()
        .await
        .unwrap();
    let mut rejects = nats.listen("harken.rejected.e").await;
    let events = json!([{}, {"meta": {"at": "noon\r\nNats-Rollup: all"}}, {"meta": {"at": "2013-01-01T05:15:00-05:00"}}]);
    nats.send("e", events.to_string(), &[]).await;
    for place in ["element 1", "element 2"] {
        let reject = next(&mut rejects).await;
        let reason = header(&reject, "Harken-Reason");
        assert!(
            reason.contains(place) && reason.contains("meta.at"),
            "{reason}"
        );
    }
    assert_eq!(
        next(&mut results).await.unwrap().time,
        "2013-01-01T10:15:00Z"
    );
    let source = &client.sources().await.unwrap()[0];
    assert_eq!(
        (source.events, source.rejected, source.clock.as_deref()),
        (1, 2, Some("2013-01-01T10:15:00Z"))
    );
}

/// NATS stores these, and the broker's client library cannot parse them.
#[tokio::test]
async fn subjects_and_headers_that_are_not_utf8_do_not_stop_the_broker() {
    let broker = broker();
    let client = connect(&broker).await;
    let mut results = client.subscribe("all", "from e.>").start().await.unwrap();
    let mut socket = TcpStream::connect(broker.url().trim_start_matches("nats://")).unwrap();
    socket
        .write_all(b"CONNECT {\"verbose\":false,\"headers\":true}\r\n")
        .unwrap();
    let cases: [(&[u8], &[u8]); 4] = [
        (b"e.a", b"City: Z\xfcrich"),
        (b"e.\xfc", b"A: b"),
        (b"e.a", b"no colon"),
        ("e.a\u{a0}b".as_bytes(), b"A: b"),
    ];
    for (n, (subject, header)) in cases.into_iter().cycle().take(40).enumerate() {
        let (block, event) = (
            [b"NATS/1.0\r\n", header, b"\r\n\r\n"].concat(),
            json!({"n": n}).to_string(),
        );
        let sizes = format!(" {} {}\r\n", block.len(), block.len() + event.len());
        socket
            .write_all(
                &[
                    b"HPUB ",
                    subject,
                    sizes.as_bytes(),
                    &block,
                    event.as_bytes(),
                    b"\r\n",
                ]
                .concat(),
            )
            .unwrap();
    }
    socket.write_all(b"PING\r\n").unwrap();
    assert!(
        BufReader::new(socket)
            .lines()
            .any(|line| line.unwrap() == "PONG")
    );
    publish(&client, "e.a", [40]).await;
    assert_eq!(numbers(&mut results, 41).await, Vec::from_iter(0..=40));
}

#[tokio::test]
async fn an_event_that_looks_like_a_record_is_only_an_event() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let mut results = client
        .subscribe("all", "from e")
        .start::<serde_json::Value>()
        .await
        .unwrap();
    let record = json!({"change": {"owner": "default", "declare": true, "change": {"unsubscribe": {"name": "all"}}}});
    nats.send(
        "e",
        record.to_string(),
        &[("Harken-Format", "1"), ("Nats-Subject", "harken.log")],
    )
    .await;
    assert_eq!(next(&mut results).await.unwrap().data, record);

    // NATS sends its acknowledgement to the reply subject, and so into the log.
    nats.0
        .publish_with_reply("e", "harken.log", r#"{"n": 1}"#.into())
        .await
        .unwrap();
    nats.send("e", r#"{"n": 2}"#, &[]).await;
    assert_eq!(numbers(&mut results, 2).await, [1, 2]);
    client.subscription("all").await.unwrap();
}
