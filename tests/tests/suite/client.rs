//! The client commands, against a real broker.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use harken_tests::{Broker, until};
use serde_json::{Value, json};

use crate::live::broker;
use crate::shell::Shell;

fn connected() -> (Broker, Shell) {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    (broker, shell)
}

/// The field `n` of a topic's first results.
fn first(shell: &Shell, name: &str, count: usize) -> Value {
    shell
        .bash(&format!(
            "harken tail {name} --from-start --count {count} --idle 60s"
        ))
        .ok()
        .each("/data/n")
}

#[test]
fn published_files_give_the_results_of_run() {
    let (_broker, shell) = connected();
    shell
        .write("a.csv", "at,n\n1,1\n4,4\n5,-5\n")
        .write("b.json", "[{\n\"at\":3,\n\"n\":3\n},{\"at\":2,\"n\":2}]");
    shell.write("q.hk", "subscription up = from e where n > 0 select n;");
    shell
        .bash("harken source add e --time at && harken sub apply q.hk")
        .ok();
    assert_eq!(
        shell
            .bash("harken pub e=a.csv e=b.json --time at --batch 2")
            .ok()
            .stderr,
        "published 5 events\n"
    );
    let live = shell
        .bash("harken tail up --from-start --count 4 --idle 60s")
        .ok();
    let offline = shell.bash("harken run q.hk a.csv b.json --time at").ok();
    for field in ["/subject", "/time", "/data"] {
        assert_eq!(live.each(field), offline.each(field));
    }
}

#[test]
fn subscriptions_are_added_shown_edited_and_removed() {
    let (_broker, shell) = connected();
    shell
        .harken(&[
            "sub",
            "add",
            "a",
            "from e where n > $least",
            "--set=least=5",
            "--delivery=fast",
            "--batch=1s",
        ])
        .ok();
    let shown = shell.bash("harken sub show a --json").ok().json().remove(0);
    assert_eq!(
        [
            &shown["topic"],
            &shown["parameters"],
            &shown["delivery"],
            &shown["batch_ms"]
        ],
        [
            &json!("topics.default.a"),
            &json!({"least": 5}),
            &json!("fast"),
            &json!(1000)
        ]
    );
    shell
        .bash("harken sub edit a 'from e where n = 1 or m = 1' && harken sub add b 'from topic a'")
        .ok();
    assert_eq!(
        shell.bash("harken sub ls --json").ok().each("/tier"),
        json!(["boolean", "filter"])
    );
    assert!(
        shell
            .bash("harken sub ls")
            .ok()
            .stdout
            .contains("a     boolean  fast, every 1000ms  running  from e where")
    );
    assert!(
        shell
            .bash("harken sub show a")
            .ok()
            .stdout
            .ends_with("\nfrom e where n = 1 or m = 1\n")
    );
    shell.bash("harken sub rm a").fails(1, "default.b");
    shell.bash("harken sub rm b && harken sub rm a").ok();
    assert_eq!(shell.bash("harken sub ls --json").ok().stdout, "");
    shell.bash("harken sub show a").fails(1, "error: ");
}

#[test]
fn a_file_is_applied_whole_or_not_at_all() {
    let (_broker, shell) = connected();
    let apply = |script: &str| shell.write("q.hk", script).bash("harken sub apply q.hk");
    apply("subscription a = from e;\nsubscription b = from e where;").fails(2, "q.hk:2:");
    assert_eq!(shell.bash("harken sub ls --json").ok().stdout, "");
    apply("subscription a = from e; subscription b = from e;").ok();
    let done =
        apply("subscription a = from e; subscription b = from e where x; subscription c = from e;")
            .ok();
    assert_eq!(done.stderr, "1 added, 1 changed, 1 unchanged\n");
}

#[test]
fn a_bad_query_or_name_has_status_two() {
    let (_broker, shell) = connected();
    shell
        .bash("harken sub add a 'from e where'")
        .fails(2, "<query>:1:");
    shell
        .bash("harken sub add a.b 'from e'")
        .fails(2, "cannot be part of a subject");
    shell
        .bash("harken sub add a gone.hk")
        .fails(2, "no file named gone.hk");
    shell
        .bash("harken pub events.csv")
        .fails(2, "SUBJECT=events.csv");
}

#[test]
fn owners_have_their_own_subscriptions_and_topics() {
    let (_broker, shell) = connected();
    shell
        .bash("harken sub add a 'from e' --owner ann && echo '{\"n\":1}' | harken pub e=-")
        .ok();
    assert_eq!(shell.bash("harken sub ls --json").ok().stdout, "");
    assert_eq!(
        shell
            .bash("harken sub --owner ann ls --json")
            .ok()
            .each("/topic"),
        json!(["topics.ann.a"])
    );
    assert_eq!(first(&shell, "ann.a", 1), json!([1]));
}

#[test]
fn a_table_of_one_column_needs_no_telling_name() {
    let (_broker, shell) = connected();
    shell
        .bash("printf 'user\\nann\\nbob\\n' | harken table put t -")
        .ok();
    let listed = shell.bash("harken table ls --json").ok().json();
    assert_eq!(listed, [json!({"name": "t", "key": "user", "rows": 2})]);
}

#[test]
fn a_table_changes_while_it_is_read() {
    let (_broker, shell) = connected();
    shell
        .write("t.csv", "key,note\n1,one\n2,two\n")
        .write("e.csv", "n\n1\n2\n3\n4\n");
    shell.bash("harken table put t t.csv && harken sub add a 'from e where n in table t' && harken pub e=e.csv").ok();
    shell.bash("harken table rm t 1 && harken table set t key=3 note=three && harken table set t '{\"key\":4}'").ok();
    shell.bash("harken pub e=e.csv").ok();
    assert_eq!(first(&shell, "a", 5), json!([1, 2, 2, 3, 4]));
    assert_eq!(
        shell.bash("harken table ls --json").ok().json(),
        [json!({"name": "t", "key": "key", "rows": 3})]
    );
    shell.bash("harken table rm t").fails(1, "default.a");
    assert_eq!(
        shell
            .bash("harken sub rm a && harken table rm t && harken table ls --json")
            .ok()
            .stdout,
        ""
    );
}

#[test]
fn pub_reports_bad_events_and_sends_the_others() {
    let (_broker, shell) = connected();
    shell
        .write("e", "{\"n\":1}\n{\"n\":\n{\"n\":2}\n")
        .bash("harken sub add a 'from e'")
        .ok();
    shell
        .bash("harken pub e=e")
        .fails(1, "e:2: ")
        .fails(1, "published 2 events");
    assert_eq!(first(&shell, "a", 2), json!([1, 2]));
    let status = shell.bash("harken status --json").ok();
    assert_eq!(
        (
            status.each("/sources/0/events"),
            status.each("/sources/0/rejected")
        ),
        (json!([2]), json!([0]))
    );
    assert!(
        shell
            .bash("harken status")
            .ok()
            .stdout
            .contains("subscriptions  1, filter: 1")
    );
}

#[test]
fn pub_sends_the_subjects_and_headers_of_envelopes() {
    let (_broker, shell) = connected();
    shell.write("e", r#"{"subject":"s.x","data":{},"headers":{"K":"v"}}"#);
    shell
        .harken(&[
            "sub",
            "add",
            "a",
            "from s.* select concat(subject(2), header(\"K\")) as n",
        ])
        .ok();
    shell.bash("harken pub --envelope e").ok();
    assert_eq!(first(&shell, "a", 1), json!(["xv"]));
}

#[test]
fn pub_keeps_to_its_rate() {
    let (_broker, shell) = connected();
    let start = Instant::now();
    shell
        .bash("yes '{}' | head -101 > e; harken pub e=e --rate 100")
        .ok();
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn tail_and_pub_pass_on_each_event_as_it_comes() {
    let (_broker, shell) = connected();
    let tail = shell.spawn(&["tail", "a", "--count=2"]);
    assert!(
        tail.next_note()
            .contains("no subscription makes topics.default.a")
    );
    shell.bash("harken sub add a 'from e'").ok();
    let mut publish = shell.spawn(&["pub", "e=-"]);
    for n in [1, 2] {
        publish.send(&format!("{{\"n\":{n}}}\n"));
        assert_eq!(tail.next_result()["data"]["n"], n);
    }
    assert_eq!((publish.finish(), tail.finish()), (Some(0), Some(0)));
}

#[test]
fn tail_resumes_after_an_id_and_ends_in_silence() {
    let (_broker, shell) = connected();
    shell
        .write("e.csv", "n\n1\n2\n3\n")
        .bash("harken sub add a 'from e' && harken pub e=e.csv")
        .ok();
    let ids = shell
        .bash("harken tail a --from-start --count 3 --idle 60s")
        .ok()
        .each("/headers/Harken-Id");
    let rest = shell
        .harken(&[
            "tail",
            "a",
            "--resume",
            ids[0].as_str().unwrap(),
            "--idle=200ms",
        ])
        .ok();
    assert_eq!(rest.each("/data/n"), json!([2, 3]));
    assert_eq!(shell.bash("harken tail a --idle 200ms").ok().stdout, "");
}

#[test]
fn sources_are_added_listed_and_removed() {
    let (_broker, shell) = connected();
    shell.bash("harken source add 's.>' --time @timestamp").ok();
    shell.bash("harken source add s.x").fails(1, "s.>");
    assert_eq!(
        shell.bash("harken source ls --json").ok().each("/subject"),
        json!(["s.>"])
    );
    assert!(
        shell
            .bash("harken source ls")
            .ok()
            .stdout
            .contains("@timestamp")
    );
    assert_eq!(
        shell
            .bash("harken source rm 's.>' && harken source ls --json")
            .ok()
            .stdout,
        ""
    );
}

#[test]
fn a_server_that_is_missing_or_mute_gives_one_line() {
    // A port that this test holds: the first refuses connections, the second never speaks.
    let refusing = tokio::net::TcpSocket::new_v4().unwrap();
    refusing.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, commands) in [
        (
            refusing.local_addr().unwrap(),
            &[
                "status",
                "sub ls",
                "source ls",
                "table ls",
                "tail a",
                "pub e=-",
            ][..],
        ),
        (mute.local_addr().unwrap(), &["status"]),
    ] {
        let shell = Shell::connected(format!("nats://ann:secret@{address}"));
        for command in commands {
            let done = shell
                .bash(&format!("harken {command}"))
                .fails(1, &address.to_string());
            assert!(
                done.stderr.lines().count() == 1 && !done.stderr.contains("secret"),
                "{done:?}"
            );
        }
    }
}

#[test]
fn a_time_that_is_undeclared_or_misspelt_is_explained() {
    let (_broker, shell) = connected();
    let rows = String::from_iter((1..=120).map(|n| format!("{n},{n}\n")));
    shell.write("a.csv", format!("at,n\n{rows}"));
    let sent = shell.bash("harken pub plain=a.csv --time at").ok();
    assert!(sent.stderr.contains("`plain` is timed by arrival"));

    shell
        .bash("harken source add e --time ta && harken pub e=a.csv")
        .ok();
    let listed = |flags: &str| shell.bash(&format!("harken rejects {flags}")).ok();
    until("the rejects are stored", || {
        listed("--limit 500 --json").json().len() == 120
    });
    let newest = listed("--limit 1").stdout;
    let [head, text] = Vec::from_iter(newest.lines())[..] else {
        panic!("{newest}")
    };
    assert!(head.contains(" e: ") && head.contains("`ta`"), "{head}");
    assert_eq!(text, r#"    {"at":120,"n":120}"#);
}
