//! The archive: what it keeps, through kills, lost logs and a failing store, and who can read it.

use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use futures_util::{FutureExt, StreamExt};
use harken_sdk::{Client, Retention};
use harken_tests::{Broker, NatsServer, Process, free_port, http_get, until};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{HARKEN, Plain, broker, connect, publish};
use crate::shell::{Shell, repository};

/// Commits many small files, so that they are merged too, and purges the log behind them.
const BUSY: [&str; 6] = [
    "--archive-after",
    "20ms",
    "--archive-batch",
    "20KB",
    "--log-size",
    "1KB",
];

/// The field `n` of all that an export of `subject` gives.
async fn exported(client: &Client, subject: &str) -> Vec<u64> {
    let mut export = client.export().subject(subject).start().await.unwrap();
    let all = export.collect().await.unwrap();
    let n = |data: &str| serde_json::from_str::<Value>(data).unwrap()["n"].as_u64();
    all.iter().map(|it| n(it.data.get()).unwrap()).collect()
}

fn range(end: u64) -> Vec<u64> {
    (0..end).collect()
}

fn folder(broker: &Broker) -> PathBuf {
    let own = broker.dir().join("archive");
    let below_default = broker.dir().join("harken-data/archive");
    if own.exists() { own } else { below_default }
}

fn parquet_files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let found = entries.flat_map(|entry| match entry.path() {
        path if path.extension().is_some_and(|it| it == "parquet") => vec![path],
        path => parquet_files(&path),
    });
    found.collect()
}

fn copy(from: &Path, to: &Path) {
    let status = Command::new("cp").arg("-a").args([from, to]).status();
    assert!(status.unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn history_has_no_gap_or_repeat_while_the_loader_runs_and_is_killed() {
    let nats = NatsServer::start();
    let mut broker = Broker::start_with(HARKEN, &nats.url(), &BUSY);
    let client = connect(&broker).await;
    client.add_source("e").send().await.unwrap();
    client.subscribe("all", "from e").send().await.unwrap();
    let (mut random, mut sent) = (fastrand::Rng::with_seed(7), 0);
    for round in 0..24 {
        let more = sent + random.u64(1..300);
        publish(&client, "e", sent..more).await;
        sent = more;
        if round % 4 == 3 {
            let commits = || {
                folder(&broker)
                    .join("_manifest")
                    .metadata()
                    .unwrap()
                    .modified()
                    .unwrap()
            };
            let before = commits();
            publish(&client, "e", [sent]).await;
            sent += 1;
            until("the loader is at work", || commits() != before);
            broker.restart();
            broker_leads(&broker);
        }
        assert_eq!(exported(&client, "e").await, range(sent));
        assert_eq!(exported(&client, "topics.default.all").await, range(sent));
    }
    client.flush_archive().await.unwrap();
    let shelves = client.archive().await.unwrap();
    let rows = |kind| shelves.iter().find(|it| it.kind == kind).unwrap().rows;
    assert_eq!([rows("events"), rows("results")], [sent; 2]);
    assert_eq!(broker.metric("harken_archive_missed_total"), 0.0);
    until("small files are merged, and no orphan is left", || {
        let found = parquet_files(&folder(&broker)).len() as f64;
        found == broker.metric("harken_archive_files") && found < 50.0
    });
}

fn broker_leads(broker: &Broker) {
    until("the broker leads", || broker.leads());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_reader_gets_what_there_was_though_its_files_are_merged_away() {
    let nats = NatsServer::start();
    let broker = Broker::start_with(HARKEN, &nats.url(), &[]);
    let client = connect(&broker).await;
    let import = async |day: u64, numbers: std::ops::Range<u64>| {
        let mut import = client.import();
        for n in numbers {
            let data = serde_json::value::to_raw_value(&json!({ "n": n, "pad": "x".repeat(999) }));
            let time = format!("2013-01-0{day}T00:00:00Z");
            let event = harken_sdk::Envelope::new("e", time, data.unwrap());
            import.add(&event).await.unwrap();
        }
        import.commit().await.unwrap();
    };
    import(1, 0..4000).await;
    for n in 4000..4007 {
        import(2, n..n + 1).await;
    }
    let mut export = client.export().start().await.unwrap();
    let mut all = Vec::new();
    while all.is_empty() {
        all = export.next_page().await.unwrap().unwrap();
    }
    import(2, 9999..10_000).await;
    let second_day = folder(&broker).join("events/source=e/day=2013-01-02");
    until("eight files are one", || {
        parquet_files(&second_day).len() == 1
    });

    all.extend(export.collect().await.unwrap());
    let n = |data: &str| {
        serde_json::from_str::<Value>(data).unwrap()["n"]
            .as_u64()
            .unwrap()
    };
    let numbers: Vec<_> = all.iter().map(|it| n(it.data.get())).collect();
    assert_eq!(numbers, range(4007));
    assert_eq!(export.progress().0, export.progress().1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_keeps_the_time_that_its_source_gave_it_then() {
    let broker = broker();
    let (client, plain) = (connect(&broker).await, Plain::connect(broker.url()).await);
    let event = |n: u64| json!({ "n": n, "a": 100 + n, "b": 200 + n }).to_string();
    for (n, field) in [(0, "b"), (1, "a")] {
        client.add_source("e").time(field).send().await.unwrap();
        plain
            .send("e", event(n), &[("Tag", "x"), ("Tag", "y")])
            .await;
        client.remove_source("e").await.unwrap();
    }
    client.add_source("e").send().await.unwrap();
    plain
        .send("e", format!("{}\n{{\"n\":\n", event(2)), &[])
        .await;
    let stream = json!({ "name": "THEIRS", "subjects": ["theirs.>"] });
    plain.create_stream(stream).await;
    client
        .add_source("theirs.>")
        .time("a")
        .send()
        .await
        .unwrap();
    plain.send("theirs.x", event(3), &[]).await;
    until("the copy is matched", || {
        broker.metric("harken_events_total") == 4.0
    });

    let shell = Shell::connected(broker.url());
    let from_the_log = shell.harken(&["archive", "export"]).ok();
    assert_eq!(from_the_log.each("/data/n"), json!([1, 3, 0, 2]));
    let times = from_the_log.each("/time");
    let first = ["00:01:41", "00:01:43", "00:03:20"].map(|it| format!("1970-01-01T{it}Z"));
    assert_eq!(times.as_array().unwrap()[..3], first);
    assert_eq!(
        from_the_log.json()[0]["headers"],
        json!({ "Tag": ["x", "y"] })
    );

    shell.harken(&["archive", "flush"]).ok();
    assert_eq!(
        shell.harken(&["archive", "export"]).ok().stdout,
        from_the_log.stdout
    );
    let listed = shell.harken(&["archive", "ls", "--json"]).ok();
    assert_eq!(
        listed.each("/kind"),
        json!(["events", "events", "rejected", "catalog"])
    );
    assert_eq!(listed.each("/source"), json!(["e", "theirs.>", "e", null]));
    assert_eq!(listed.each("/rows"), json!([3, 1, 1, 8]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_archive_outlives_a_log_that_is_rolled_back_and_one_that_is_lost() {
    let mut nats = NatsServer::start();
    let mut broker = Broker::start_on(HARKEN, &nats.url());
    let (store, backup) = (nats.dir().join("jetstream"), nats.dir().join("backup"));
    let mut sent = 0;
    let mut go_on = async |broker: &mut Broker, count| {
        let client = connect(broker).await;
        client.add_source("e").send().await.unwrap();
        client.subscribe("all", "from e").send().await.unwrap();
        publish(&client, "e", sent..sent + count).await;
        sent += count;
        for _ in ["from the log", "from the files"] {
            assert_eq!(exported(&client, "e").await, range(sent));
            assert_eq!(exported(&client, "topics.default.all").await, range(sent));
            client.flush_archive().await.unwrap();
        }
        let mut results = crate::live::stored(&client, "all").await;
        let mut last = crate::live::next(&mut results).await.unwrap();
        while last["n"] != sent - 1 {
            last = crate::live::next(&mut results).await.unwrap();
        }
        let trace = client.trace(last.id).await.unwrap();
        assert_eq!(trace.causes[0].data.get(), last.data.to_string());
        broker.end(Signal::TERM);
    };
    let mut restart = |broker: &mut Broker, change: &dyn Fn()| {
        nats.kill();
        change();
        nats.restart();
        broker.restart();
    };
    let remove = || std::fs::remove_dir_all(&store).unwrap();

    go_on(&mut broker, 30).await;
    restart(&mut broker, &|| copy(&store, &backup));
    go_on(&mut broker, 50).await;
    restart(&mut broker, &|| {
        remove();
        copy(&backup, &store);
    });
    go_on(&mut broker, 100).await;
    assert!(broker.process().output().contains("as its epoch 2"));
    restart(&mut broker, &remove);
    go_on(&mut broker, 200).await;
    assert!(
        broker
            .process()
            .output()
            .contains("after message 0 as its epoch 3")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_store_is_shown_holds_the_log_back_and_loses_nothing() {
    let nats = NatsServer::start();
    let broker = Broker::start_with(HARKEN, &nats.url(), &BUSY);
    let client = connect(&broker).await;
    let obstacle = folder(&broker).join("events");
    std::fs::write(&obstacle, "a file where a folder must be").unwrap();
    client.add_source("e").send().await.unwrap();
    publish(&client, "e", 0..500).await;
    until("loading has failed twice", || {
        broker.metric("harken_archive_failures_total") >= 2.0
    });
    let problems = client.status().await.unwrap().problems;
    assert!(
        problems[0].starts_with("cannot load the archive"),
        "{problems:?}"
    );
    assert!(client.flush_archive().await.is_err());
    assert_eq!(exported(&client, "e").await, range(500));

    std::fs::remove_file(obstacle).unwrap();
    until("it works again", || broker.metric("harken_problems") == 0.0);
    assert_eq!(client.archive().await.unwrap()[0].rows, 500);
    assert_eq!(exported(&client, "e").await, range(500));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_that_was_purged_before_this_archive_had_it_is_a_warning() {
    let nats = NatsServer::start();
    let mut broker = Broker::start_with(HARKEN, &nats.url(), &BUSY);
    let (client, plain) = (connect(&broker).await, Plain::connect(&nats.url()).await);
    client.add_source("e").send().await.unwrap();
    publish(&client, "e", 0..1000).await;
    let deadline = std::time::Instant::now() + harken_tests::PATIENCE;
    while plain.messages_in("HARKEN_LOG").await > 50 {
        assert!(
            std::time::Instant::now() < deadline,
            "the log is not purged"
        );
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    broker.add_args(&["--archive", "another"]);
    broker.restart();
    broker_leads(&broker);
    publish(&client, "e", 1000..1010).await;
    client.flush_archive().await.unwrap();
    assert!(exported(&client, "e").await.ends_with(&range(1010)[1000..]));
    assert!(broker.metric("harken_archive_missed_total") > 50.0);
    assert!(
        broker
            .process()
            .output()
            .contains("removed before this archive had them")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_source_and_the_results_have_their_own_retention() {
    let nats = NatsServer::start();
    let settings = ["--archive-after", "50ms", "--archive-retain", "1ms"];
    let broker = Broker::start_with(HARKEN, &nats.url(), &settings);
    let (client, shell) = (connect(&broker).await, Shell::connected(broker.url()));
    shell.harken(&["source", "add", "usual"]).ok();
    shell
        .harken(&["source", "add", "kept.>", "--retain", "1h"])
        .ok();
    shell
        .harken(&["archive", "retain", "kept.a", "1d"])
        .fails(1, "a part of `kept.>`");
    shell
        .harken(&["archive", "retain", "kpet", "1d"])
        .fails(1, "no source `kpet`");
    shell
        .harken(&["archive", "retain", "usual", "0"])
        .fails(2, "keep nothing");
    client.subscribe("all", "from usual").send().await.unwrap();
    publish(&client, "usual", 0..3).await;
    publish(&client, "kept.a", 0..3).await;
    client.flush_archive().await.unwrap();

    let sources = || {
        shell
            .harken(&["archive", "ls", "--json"])
            .ok()
            .each("/source")
    };
    until("the default has expired", || {
        sources() == json!(["kept.>", null, null])
    });
    assert_eq!(exported(&client, ">").await, range(3));
    client.retain("kept.>", Retention::Default).await.unwrap();
    until("all events have", || {
        parquet_files(&folder(&broker).join("events")).is_empty()
    });
    assert_eq!(exported(&client, "topics.default.all").await, range(3));
}

#[test]
fn an_import_is_whole_unseen_by_subscriptions_and_exported_as_it_came() {
    let (broker, other) = (broker(), broker());
    let shell = Shell::connected(broker.url());
    shell
        .write(
            "old.csv",
            "when,n\n2012-05-02T00:00:00Z,2\n2012-05-01T00:00:00Z,1\n",
        )
        .write("bad.ndjson", "{\"ts\":1,\"n\":0}\n{\"ts\":\n");
    shell.harken(&["sub", "add", "all", "from e"]).ok();
    let import = |args: &[&str]| shell.harken(&[&["archive", "import"], args].concat());
    import(&["e=old.csv"]).fails(2, "--time");
    import(&["old.csv"]).fails(2, "SUBJECT=old.csv");
    import(&["harken.log=old.csv", "--time", "when"]).fails(2, "the broker's own");
    import(&["e=bad.ndjson"])
        .fails(1, "bad.ndjson:2")
        .fails(1, "nothing was imported");
    import(&["e=old.csv", "--time", "when"]).fails(0, "imported 2 events");
    import(&["e=old.csv", "--time", "when"]).fails(0, "earlier import");
    import(&["f.g=bad.ndjson", "--skip-bad"]).fails(1, "imported 1 event");
    assert_eq!(broker.metric("harken_results_total"), 0.0);

    let export = |args: &[&str]| shell.harken(&[&["archive", "export"], args].concat()).ok();
    assert_eq!(export(&[]).each("/data/n"), json!([0, 1, 2]));
    assert_eq!(export(&["f.*"]).each("/subject"), json!(["f.g"]));
    let may_1 = export(&["--since", "2012-05-01", "--until", "2012-05-02"]);
    assert_eq!(may_1.each("/data/n"), json!([1]));

    let there = format!("--nats {}", other.url());
    let moved = shell.bash(&format!(
        "harken archive export | harken archive import - {there} && harken archive export {there}"
    ));
    assert_eq!(moved.ok().stdout, export(&[]).stdout);
}

#[tokio::test(flavor = "multi_thread")]
async fn pyarrow_and_duckdb_read_the_files() {
    let broker = broker();
    let (client, plain) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.add_source("a/ü=.>").time("t").send().await.unwrap();
    let pairs = r#"from "a/ü=.>" window rows 2 select count()"#;
    client.subscribe("pairs", pairs).send().await.unwrap();
    plain.send("a/ü=.x", r#"{"t":1.5,"n":1}"#, &[]).await;
    plain.send("a/ü=.y", r#"{"t":86400,"n":2}"#, &[]).await;
    client.flush_archive().await.unwrap();

    let script = repository().join("tests/python/read_archive.py");
    let python = Command::new("python3")
        .args([script, folder(&broker)])
        .output();
    let expected = json!({
        "events": [
            ["a/ü=.>", "1970-01-01", "a/ü=.x", 1_500_000_000_u64, 1],
            ["a/ü=.>", "1970-01-02", "a/ü=.y", 86_400_000_000_000_u64, 2],
        ],
        "results": [["1-5-0", [4, 5]]],
    });
    let done = crate::shell::Done::from(python.unwrap());
    assert_eq!(done.ok().json(), [expected.clone(), expected]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs SeaweedFS's `weed` on the path"]
async fn an_archive_in_s3_survives_an_outage_and_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let identity = json!({ "identities": [{
        "name": "harken",
        "credentials": [{ "accessKey": "test-key", "secretKey": "test-secret" }],
        "actions": ["Admin", "Read", "Write", "List"],
    }] });
    std::fs::write(dir.path().join("s3.json"), identity.to_string()).unwrap();
    let (s3, filer) = (free_port(), free_port());
    let mut weed = Command::new("weed");
    weed.current_dir(&dir)
        .args(["server", "-dir=.", "-s3", "-s3.config=s3.json"]);
    weed.args([
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    ]);
    weed.arg(format!("-s3.port={s3}"));
    weed.arg(format!("-filer.port={filer}"));
    for part in ["master", "volume"] {
        weed.arg(format!("-{part}.port={}", free_port()));
    }
    for part in ["filer", "s3"] {
        let socket = dir.path().join(format!("{part}.sock"));
        weed.arg(format!("-{part}.localSocket={}", socket.display()));
    }
    for part in ["master", "volume", "filer", "s3"] {
        weed.arg(format!("-{part}.port.grpc={}", free_port()));
    }
    weed.args(["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16"]);
    weed.args(["-master.electionTimeout=200ms", "-volume.max=32"]);
    let mut server = Process::spawn(&mut weed);
    server.until("S3 answers", || {
        http_get(s3, "/status").is_some_and(|it| it.0 == 200)
    });
    // To SeaweedFS, a bucket is a folder.
    let mut request = TcpStream::connect(("127.0.0.1", filer)).unwrap();
    let make = "POST /buckets/history/ HTTP/1.0\r\nContent-Length: 0\r\n\r\n";
    request.write_all(make.as_bytes()).unwrap();
    let answer = std::io::read_to_string(request).unwrap();
    assert!(answer.contains("201 Created"), "{answer}");

    let nats = NatsServer::start();
    let mut broker = Broker::start_with(HARKEN, &nats.url(), &BUSY);
    let endpoint = format!("http://127.0.0.1:{s3}");
    broker.set_aws(&[
        ("AWS_ENDPOINT_URL", &endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_ACCESS_KEY_ID", "test-key"),
        ("AWS_SECRET_ACCESS_KEY", "test-secret"),
    ]);
    broker.add_args(&["--archive", "s3://history/of/harken"]);
    broker.restart();
    broker_leads(&broker);
    let client = connect(&broker).await;
    client.add_source("e.>").send().await.unwrap();
    for round in 0..10 {
        publish(&client, "e.x", round * 100..round * 100 + 100).await;
        until("the bucket takes it", || {
            broker.metric("harken_problems") == 0.0
        });
        client.flush_archive().await.unwrap();
    }

    server.end(Signal::KILL);
    publish(&client, "e.x", 1000..1100).await;
    until("the outage is seen", || {
        broker.metric("harken_problems") > 0.0
    });
    let _server = Process::spawn(&mut weed);
    until("the outage is over", || {
        broker.metric("harken_problems") == 0.0
    });
    broker.restart();
    broker_leads(&broker);
    assert_eq!(exported(&client, "e.x").await, range(1100));
    let events = &client.archive().await.unwrap()[0];
    assert_eq!((events.rows, events.files < 10), (1100, true));
}

#[tokio::test]
async fn it_keeps_its_consumers_from_one_look_to_the_next() {
    let broker = broker();
    let (client, nats) = (connect(&broker).await, Plain::connect(broker.url()).await);
    client.subscribe("all", "from e").send().await.unwrap();
    let mut made = nats.listen("$JS.API.CONSUMER.CREATE.*").await;
    for n in 0..20 {
        nats.send("e", json!({ "n": n }).to_string(), &[]).await;
        client.flush_archive().await.unwrap();
    }
    // Its answer comes after all that was sent to this connection before.
    nats.messages_in("HARKEN_LOG").await;
    let count = std::iter::from_fn(|| made.next().now_or_never()).count();
    assert!((1..=4).contains(&count), "{count}");
    assert_eq!(exported(&client, "e").await, range(20));
}
