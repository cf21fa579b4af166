//! Programs as annotators: real ones, and ones that are slow, crash or are absent.

use std::fmt::Write;

use harken_tests::until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::live::{Plain, broker, header, next};
use crate::live_formats::live_and_past;
use crate::shell::{Running, Shell, repository};

fn serve(shell: &Shell, name: &str, flags: &[&str], command: &[&str]) -> Running {
    let running = shell.spawn(&[&["annotator", "serve", name], flags, &["--"], command].concat());
    assert_eq!(running.next_note(), format!("serving the annotator {name}"));
    running
}

fn source(shell: &Shell, subject: &str) -> Value {
    let sources = shell.bash("harken source ls --json").ok().json();
    sources
        .into_iter()
        .find(|it| it["subject"] == subject)
        .unwrap()
}

fn bodies(shell: &Shell, topic: &str, count: usize) -> Value {
    let line = format!("harken tail {topic} --from-start --count {count} --idle 60s");
    shell.bash(&line).ok().each("/data/body")
}

/// One page with one line of text.
fn pdf(text: &str) -> String {
    let content = format!("BT /F 24 Tf 30 40 Td ({text}) Tj ET");
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".to_owned(),
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 100]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>".to_owned(),
        format!("<</Length {}>>stream\n{content}\nendstream", content.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".to_owned(),
    ];
    let (mut file, mut table) = (
        "%PDF-1.4\n".to_owned(),
        "xref\n0 6\n0000000000 65535 f \n".to_owned(),
    );
    for (number, object) in (1..).zip(objects) {
        writeln!(table, "{:010} 00000 n ", file.len()).unwrap();
        writeln!(file, "{number} 0 obj\n{object}\nendobj").unwrap();
    }
    format!(
        "{file}{table}trailer<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
}

#[test]
fn pdftotext_and_tesseract_make_events_of_files() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    shell.write("a.pdf", pdf("Crude oil prices rose"));
    shell.bash("pdftoppm -r 150 -png -singlefile a.pdf a").ok();
    let _pdf = serve(&shell, "pdf", &[], &["pdftotext", "-", "-"]);
    let _ocr = serve(
        &shell,
        "ocr",
        &[],
        &["env", "OMP_THREAD_LIMIT=1", "tesseract", "{}.png", "-"],
    );
    shell
        .bash(
            "harken source add in.pdf --annotator pdf && harken source add in.scan --annotator ocr",
        )
        .ok();
    let query = "from in.* where body mentions 'crude oil' select body, provenance().file, provenance().annotators";
    shell.harken(&["sub", "add", "oil", query]).ok();
    shell.bash("harken pub in.pdf=a.pdf && harken tail oil --from-start --count 1 && harken pub in.scan=a.png").ok();
    assert_eq!(
        live_and_past(&shell, "oil", query, 2),
        json!([
            {"body": "Crude oil prices rose", "file": "a.pdf", "annotators": ["pdf"]},
            {"body": "Crude oil prices rose", "file": "a.png", "annotators": ["ocr"]},
        ])
    );
}

#[tokio::test]
async fn a_followed_source_keeps_its_order_through_a_chain_and_replay_calls_nothing() {
    let nats_server = harken_tests::NatsServer::start();
    let mut broker = harken_tests::Broker::start_on(crate::live::HARKEN, &nats_server.url());
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    nats.create_stream(json!({"name": "THEIRS", "subjects": ["e"]}))
        .await;
    // The earlier a document is, the longer it takes.
    let script = r#"read n; echo $n >> calls; sleep 0.$((6 - n)); echo "[{\"m\":$n},{\"m\":-$n}]""#;
    let _first = serve(&shell, "pair", &["--jobs", "4"], &["sh", "-c", script]);
    let _second = serve(&shell, "rename", &[], &["tr", "m", "n"]);
    let query = "from e window rows 1 select n";
    shell.bash(&format!("harken source add e --annotator pair --annotator rename && harken sub add all '{query}'")).ok();
    for n in 1..=4 {
        nats.send("e", n.to_string(), &[]).await;
    }
    shell.bash("harken tail all --from-start --count 8").ok();
    broker.end(Signal::KILL);
    // A backlog is copied into one record.
    for n in ["5", "6"] {
        nats.send("e", n, &[]).await;
    }
    broker.restart();
    let expected: Value = (1..=6)
        .flat_map(|n| [json!({"n": n}), json!({"n": -n})])
        .collect();
    assert_eq!(live_and_past(&shell, "all", query, 12), expected);
    assert_eq!(
        shell.bash("sort calls | xargs").ok().stdout,
        "1 2 3 4 5 6\n"
    );
}

#[tokio::test]
async fn a_program_that_fails_costs_only_its_document() {
    let broker = broker();
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    shell
        .bash("harken annotator serve a -- no-such-program")
        .fails(2, "no program");
    let script = "read word; case $word in fail) echo sorry >&2; exit 3;; crash) kill -SEGV $$;; \
                  hang) sleep 600 & echo $! > child; wait;; flood) yes;; *) echo $word;; esac";
    let _running = serve(
        &shell,
        "a",
        &["--timeout", "3s", "--jobs", "4"],
        &["sh", "-c", script],
    );
    shell
        .bash("harken source add e --annotator a && harken sub add all 'from e'")
        .ok();
    shell
        .bash("harken source add f --annotator nobody --annotator-timeout 500ms")
        .ok();
    let mut rejects = nats.listen("harken.rejected.>").await;
    let failures = [
        ("fail", "3: sorry"),
        ("crash", "SIGSEGV"),
        ("hang", "longer than 3s"),
        ("flood", "output is over"),
    ];
    for word in ["one"]
        .into_iter()
        .chain(failures.map(|(word, _)| word))
        .chain(["two"])
    {
        nats.send("e", word, &[]).await;
    }
    assert_eq!(bodies(&shell, "all", 2), json!(["one", "two"]));
    nats.send("f", "lost", &[]).await;
    for (word, reason) in failures
        .into_iter()
        .chain([("lost", "`nobody` was absent")])
    {
        let reject = next(&mut rejects).await;
        assert!(
            reject.payload == word && header(&reject, "Harken-Reason").contains(reason),
            "{reject:?}"
        );
    }
    let is_gone = "! grep -qs '^State:.[RS]' /proc/$(cat child)/status";
    until("the program's child has ended", || {
        shell.bash(is_gone).status == Some(0)
    });
}

#[tokio::test]
async fn documents_wait_for_an_absent_annotator_and_hold_only_their_own_clock() {
    let nats_server = harken_tests::NatsServer::start();
    let flags = ["--checkpoint-every", "100ms", "--log-size", "1KiB"];
    let mut broker =
        harken_tests::Broker::start_with(crate::live::HARKEN, &nats_server.url(), &flags);
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    shell.write(
        "q.hk",
        "subscription unanswered = from asks as a then no docs as d where d.body = a.body within 1s select a.body;
         subscription read = from docs;
         subscription quiet = from other as a then no other as b within 1s select a.body;",
    );
    shell.bash("harken source add docs --annotator a && harken source add asks && harken source add other && harken sub apply q.hk").ok();
    nats.send("asks", r#"{"body":"yes"}"#, &[]).await;
    nats.send("docs", "yes", &[]).await;
    nats.send("asks", r#"{"body":"no"}"#, &[]).await;
    nats.send("other", r#"{"body":"later"}"#, &[]).await;
    // Once this deadline has fired, those of `unanswered` would have, had the clock not been held.
    assert_eq!(bodies(&shell, "quiet", 1), json!(["later"]));
    until("the log is purged", || {
        broker.metric("harken_checkpoints_total") >= 3.0
    });
    broker.end(Signal::KILL);
    broker.restart();
    assert_eq!(source(&shell, "docs")["pending"], 1);

    let _running = serve(&shell, "a", &[], &["cat"]);
    assert_eq!(bodies(&shell, "read", 1), json!(["yes"]));
    assert_eq!(bodies(&shell, "unanswered", 1), json!(["no"]));
    assert_eq!(source(&shell, "docs")["pending"], 0);
}

#[tokio::test]
async fn a_document_goes_to_the_next_annotator_when_one_is_killed_over_it() {
    let broker = broker();
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    let doomed = serve(&shell, "a", &[], &["sh", "-c", "touch begun; sleep 2"]);
    shell
        .bash("harken source add e --annotator a --format csv && harken sub add all 'from e'")
        .ok();
    nats.send("e", "body,n\nx,1\ny,2", &[]).await;
    until("the work has begun", || shell.path("begun").exists());
    drop(doomed);
    let _next = serve(&shell, "a", &[], &["cat"]);
    assert_eq!(bodies(&shell, "all", 2), json!(["x", "y"]));
}

#[tokio::test]
async fn what_waits_is_bounded_and_outlives_its_source() {
    let broker = broker();
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    shell.bash("harken source add full --annotator nobody && harken source add e --annotator a && harken sub add all 'from e'").ok();
    let mut rejects = nats.listen("harken.rejected.full").await;
    for n in 1..=10_001 {
        nats.0.publish("full", n.to_string().into()).await.unwrap();
        if n % 1000 == 0 {
            nats.call("$JS.API.INFO", "").await;
        }
    }
    assert_eq!(next(&mut rejects).await.payload, "10001");
    assert_eq!(source(&shell, "full")["pending"], 10_000);
    let shelves = shell
        .bash("harken archive flush && harken archive ls --json")
        .ok()
        .json();
    assert!(
        shelves
            .iter()
            .any(|it| it["kind"] == "rejected" && it["rows"] == 1),
        "{shelves:?}"
    );

    nats.send("e", "kept", &[]).await;
    shell.bash("harken source rm e").ok();
    let _running = serve(&shell, "a", &[], &["cat"]);
    assert_eq!(
        live_and_past(&shell, "all", "from e", 1),
        json!([{"body": "kept"}])
    );
}

#[tokio::test]
async fn the_archive_keeps_each_payload_once_with_its_events() {
    let broker = broker();
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    let _running = serve(&shell, "size", &[], &["wc", "-c"]);
    shell.bash("harken source add e --format csv && harken source add f --annotator size && harken sub add all 'from f'").ok();
    nats.send("e", b"n;s\n1;\xE9\n2;x", &[]).await;
    nats.send("e", "{}", &[("Content-Type", "application/json")])
        .await;
    nats.send("f", b"\0\xFF", &[]).await;
    assert_eq!(bodies(&shell, "all", 1), json!(["2"]));
    let script = repository().join("tests/python/read_originals.py");
    let folder = broker.dir().join("archive");
    let rows = shell
        .bash(&format!(
            "harken archive flush && python3 {script:?} {folder:?}"
        ))
        .ok();
    assert_eq!(
        rows.each("/original"),
        json!(["n;s\n1;é\n2;x", null, null, "\0ÿ"])
    );
    assert_eq!(
        rows.each("/provenance/format"),
        json!(["csv", "csv", "json", "text"])
    );
    assert_eq!(rows.each("/provenance/line"), json!([2, 3, 1, 1]));
}

#[tokio::test]
async fn waiting_for_a_turn_is_not_time_spent() {
    let broker = broker();
    let (shell, nats) = (
        Shell::connected(broker.url()),
        Plain::connect(broker.url()).await,
    );
    let _running = serve(&shell, "a", &["--jobs", "1"], &["sh", "-c", "sleep 1; cat"]);
    shell.bash("harken source add e --annotator a --annotator-timeout 3500ms && harken sub add all 'from e'").ok();
    let words = ["a", "b", "c", "d", "e", "f"];
    for word in words {
        nats.send("e", word, &[]).await;
    }
    assert_eq!(bodies(&shell, "all", 6), json!(words));
}
