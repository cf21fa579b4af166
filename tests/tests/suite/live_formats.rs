//! Sources in other formats than JSON, and the provenance of events, live and in the archive.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::live::{Plain, broker, header, next};
use crate::shell::Shell;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// A frame of blocks that each repeat a space 128 Ki times.
fn zstd_bomb() -> Vec<u8> {
    [
        &b"\x28\xB5\x2F\xFD\0\x38"[..],
        &b"\x02\0\x10 ".repeat(100),
        b"\x03\0\x10 ",
    ]
    .concat()
}

/// The first results of a topic, which a backtest of `query` must give too.
pub(crate) fn live_and_past(shell: &Shell, topic: &str, query: &str, count: usize) -> Value {
    let live = shell
        .bash(&format!(
            "harken tail {topic} --from-start --count {count} --idle 60s"
        ))
        .ok();
    let past = shell.harken(&["query", query]).ok();
    assert_eq!(
        (past.each("/time"), past.each("/data")),
        (live.each("/time"), live.each("/data"))
    );
    live.each("/data")
}

#[tokio::test]
async fn headers_say_what_a_message_is() {
    let broker = broker();
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    let query = "from e select *, provenance().format";
    shell.harken(&["sub", "add", "all", query]).ok();
    let mut rejects = nats.listen("harken.rejected.e").await;
    let binary = [
        ("ce-specversion", "1.0"),
        ("CE-id", "a%20b"),
        ("ce-source", "s"),
        ("ce-type", "t"),
    ];
    let structured = r#"[{"specversion":"1.0","id":"a b","source":"s","type":"t","data_base64":"eyJuIjo1fQ=="}]"#;
    nats.send(
        "e",
        b"n;s\n1,5;\xE4\xE0\nbroken\n",
        &[("content-type", "text/csv; charset=windows-1251")],
    )
    .await;
    nats.send(
        "e",
        gzip(b"<e n='2'/>"),
        &[
            ("Content-Type", "application/xml"),
            ("Content-Encoding", "gzip"),
        ],
    )
    .await;
    nats.send("e", gzip(b"{\"n\":3}"), &[]).await;
    nats.send("e", "{\"n\":4}", &[("Content-Type", "text/plain")])
        .await;
    nats.send("e", "{\"n\":5}", &binary).await;
    nats.send(
        "e",
        structured,
        &[("Content-Type", "application/cloudevents-batch+json")],
    )
    .await;
    nats.send("e", "x", &[("Content-Encoding", "br")]).await;
    nats.send("e", "x", &binary[..2]).await;
    nats.send("e", zstd_bomb(), &[]).await;
    nats.send("e", "Hello", &[("Content-Type", "text/plain")])
        .await;

    let cloud = json!({"specversion": "1.0", "id": "a b", "source": "s", "type": "t", "data": {"n": 5}, "format": "cloudevents"});
    assert_eq!(
        live_and_past(&shell, "all", query, 7),
        json!([
            {"n": 1.5, "s": "да", "format": "csv"}, {"n": 2, "format": "xml"}, {"n": 3, "format": "json"},
            {"n": 4, "format": "json"}, cloud, cloud, {"title": "Hello", "body": "Hello", "format": "text"},
        ])
    );
    assert_eq!(next(&mut rejects).await.payload, "broken");
    for words in ["Content-Encoding", "no `source`", "unpacks to over 1 MiB"] {
        let reject = next(&mut rejects).await;
        assert!(
            header(&reject, "Harken-Reason").contains(words),
            "{reject:?}"
        );
    }
}

#[tokio::test]
async fn a_source_has_a_format_and_keeps_it_over_a_restart() {
    let mut broker = broker();
    let shell = Shell::connected(broker.url());
    let add = "harken source add log --format syslog --time time --idle off --max-skew 1w";
    shell
        .bash(&format!("{add} --tz Mars/Base"))
        .fails(2, "not a time zone");
    shell
        .bash(&format!("{add} --tz +01:00 && {add} --tz +01:00"))
        .ok();
    shell.bash(add).fails(1, "another timing or format");
    let query = "from log select time, pid";
    shell.harken(&["sub", "add", "all", query]).ok();
    broker.end(rustix::process::Signal::TERM);
    broker.restart();

    // The year is that of the arrival, so these must be dated near it.
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second()).unwrap();
    let local = jiff::tz::offset(1)
        .to_datetime(now)
        .strftime("%b %e %H:%M:%S");
    Plain::connect(broker.url())
        .await
        .send("log", format!("{local} h a[1]: m"), &[])
        .await;
    shell
        .write("a.txt", format!("{local} h a[2]: m"))
        .write("b", json!({"time": now.to_string(), "pid": 3}).to_string());
    shell.bash("harken pub log=a.txt log=b").ok();
    let expected: Value = (1..=3)
        .map(|pid| json!({"time": now.to_string(), "pid": pid}))
        .collect();
    assert_eq!(live_and_past(&shell, "all", query, 3), expected);
    assert!(
        shell
            .bash("harken source ls")
            .ok()
            .stdout
            .contains("--year")
    );
}

#[tokio::test]
async fn a_time_in_json_is_spelled_anew_or_rejected_with_its_flag() {
    let broker = broker();
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    shell
        .bash("harken source add e --time at && harken sub add all 'from e'")
        .ok();
    let mut rejects = nats.listen("harken.rejected.e").await;
    nats.send(
        "e",
        "{\"at\":\"03/04/2013\"}\n{\"at\":\"31 Jan 2013 11:15 +0100\"}",
        &[],
    )
    .await;
    assert_eq!(
        live_and_past(&shell, "all", "from e", 1),
        json!([{"at": "2013-01-31T10:15:00Z"}])
    );
    assert!(header(&next(&mut rejects).await, "Harken-Reason").contains("--time-format dmy"));
}

#[test]
fn provenance_has_one_form_in_run_live_in_the_archive_and_in_trace() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    shell.write("a.csv", "ts,n\n2,1\n\n3,2\n1,0\n");
    let query = "from e as a then e as b within 1s select provenance() as first, header('Harken-Lines') as lines";
    let expected = |line, arrival: &Value| json!({"subject": "e", "file": "a.csv", "line": line, "arrival": arrival, "format": "csv", "annotators": []});
    for flag in ["--json", "--reference"] {
        let done = shell.harken(&["run", query, "a.csv", flag]).ok();
        assert_eq!(
            done.each("/data/first"),
            json!([expected(5, &Value::Null), expected(2, &Value::Null)])
        );
    }
    shell.bash("harken source add e --time ts --idle off").ok();
    shell.harken(&["sub", "add", "pairs", query]).ok();
    shell.bash("harken pub e=a.csv --time ts").ok();
    let results = live_and_past(&shell, "pairs", query, 2);
    for (result, line) in results.as_array().unwrap().iter().zip([5, 2]) {
        let arrival = &result["first"]["arrival"];
        assert!(arrival.as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
        assert_eq!(
            *result,
            json!({"first": expected(line, arrival), "lines": null})
        );
    }
    shell
        .harken(&[
            "sub",
            "add",
            "later",
            query,
            "--since",
            "1970-01-01T00:00:00Z",
        ])
        .ok();
    assert_eq!(live_and_past(&shell, "later", query, 2), results);
    let id = shell
        .bash("harken tail pairs --from-start --count 1")
        .ok()
        .each("/headers/Harken-Id");
    let id = id[0].as_str().unwrap();
    assert_eq!(
        shell
            .harken(&["trace", id, "--json"])
            .ok()
            .each("/causes/0/provenance")[0],
        results[0]["first"]
    );
    assert!(
        shell
            .harken(&["trace", id])
            .ok()
            .stdout
            .contains(r#""file":"a.csv","line":5"#)
    );
}
