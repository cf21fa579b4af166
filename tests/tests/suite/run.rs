//! `harken run`: its arguments, its order of results, and its output.

use serde_json::json;

use crate::shell::Shell;

const EVALUATORS: [&str; 2] = ["", "--reference"];

#[test]
fn results_come_by_time_then_file_then_line() {
    let shell = Shell::new();
    shell.write("sorted.csv", "ts,n\n1,a1\n2,a2\n2,a3\n");
    shell.write(
        "shuffled.json",
        r#"[{"time":3,"n":"b1"},{"time":2,"n":"b2"},{"time":2,"n":"b3"},{"time":0,"n":"b4"}]"#,
    );
    for flag in EVALUATORS {
        for (inputs, order) in [
            (
                "a=sorted.csv b=shuffled.json",
                ["b4", "a1", "a2", "a3", "b2", "b3", "b1"],
            ),
            (
                "b=<(cat shuffled.json) a=- <sorted.csv",
                ["b4", "a1", "b2", "b3", "a2", "a3", "b1"],
            ),
        ] {
            let done = shell
                .bash(&format!("harken run 'from (a, b)' {inputs} {flag}"))
                .ok();
            assert_eq!(done.each("/data/n"), json!(order));
        }
    }
}

#[test]
fn without_a_time_results_keep_the_file_order_and_carry_none() {
    let shell = Shell::new();
    shell
        .write("a", "{\"n\":2}\n{\n  \"n\": 1\n}\n")
        .write("b", "{\"n\":0}");
    assert_eq!(
        shell.harken(&["run", "from e", "a", "b"]).ok().stdout,
        concat!(
            "{\"subject\":\"topics.default.query\",\"data\":{\"n\":2}}\n",
            "{\"subject\":\"topics.default.query\",\"data\":{\"n\": 1}}\n",
            "{\"subject\":\"topics.default.query\",\"data\":{\"n\":0}}\n",
        )
    );
}

#[test]
fn the_time_is_in_a_usual_field_or_the_named_one() {
    let shell = Shell::new();
    let time = |event: &str, flags: &[&str]| {
        shell
            .write("e", event)
            .harken(&[&["run", "from e", "e"], flags].concat())
            .ok()
            .each("/time")
    };
    let noon = json!(["2013-01-01T12:00:00Z"]);
    for field in ["time", "timestamp", "ts", "@timestamp"] {
        assert_eq!(
            time(
                &format!(r#"{{"{field}":"2013-01-01T13:00:00+01:00"}}"#),
                &[]
            ),
            noon
        );
    }
    assert_eq!(
        time(
            r#"{"time":"soon","a":{"at":1357041600000}}"#,
            &["--time", "a.at"]
        ),
        noon
    );
    assert_eq!(
        time(r#"{"time":1,"@at":1357041600}"#, &["--time", "@at"]),
        noon
    );
    assert_eq!(time(r#"{"time":"soon"}"#, &["--no-time"]), json!([null]));
}

#[test]
fn inputs_with_and_without_a_time_cannot_be_mixed() {
    let shell = Shell::new();
    shell
        .write("timed", r#"{"time":1}"#)
        .write("untimed", "{}")
        .write("empty", "");
    shell
        .harken(&["run", "from e", "timed", "untimed"])
        .fails(2, "those of untimed have none");
    assert_eq!(
        shell
            .harken(&["run", "from e", "timed", "empty"])
            .ok()
            .json()
            .len(),
        1
    );
}

#[test]
fn a_result_from_a_pipe_comes_before_the_pipe_ends() {
    for (first, second) in [
        ("{\"time\":2,\"n\":1}\n", "{\n\"time\":1,\n\"n\":2\n}\n"),
        ("n,m\n1,0\n", "2,0\n"),
    ] {
        let shell = Shell::new();
        let mut run = shell.spawn(&["run", "from e", "-"]);
        run.send(first);
        assert_eq!(run.next_result()["data"]["n"], 1);
        run.send(second);
        assert_eq!(run.next_result()["data"]["n"], 2);
        assert_eq!(run.finish(), Some(0));
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let done = Shell::new()
        .bash("harken run 'from e' - < <(yes '{\"n\":1}' 2>/dev/null) | head -1")
        .ok();
    assert_eq!((done.json().len(), done.stderr.as_str()), (1, ""));
}

#[test]
fn count_prints_only_the_number() {
    let shell = Shell::new();
    shell.write("e.csv", "time,n\n3,1\n1,2\n2,3\n");
    shell.write(
        "q.hk",
        "subscription a = from e where n > 1; subscription b = from topic a where n > 2;",
    );
    for flag in EVALUATORS {
        assert_eq!(
            shell
                .bash(&format!("harken run q.hk e.csv --count {flag}"))
                .ok()
                .stdout,
            "3\n"
        );
    }
}

#[test]
fn the_query_may_come_through_a_pipe() {
    let shell = Shell::new();
    shell.write("e.csv", "n\n1\n2\n");
    for line in [
        "harken run <(echo 'from e where n = 2') e.csv",
        "echo 'from e where n = 2' | harken run /dev/stdin e.csv",
    ] {
        assert_eq!(shell.bash(line).ok().each("/data/n"), json!([2]));
    }
    shell
        .bash("echo 'from e' | harken run - -")
        .fails(2, "only once");
}

#[test]
fn a_parameter_is_a_value_and_never_query_text() {
    let shell = Shell::new();
    shell.write("e", "{\"a\":7}\n{\"a\":\"7\"}\n{\"a\":\"1 or true\"}");
    let found = |binding| {
        shell
            .harken(&["run", "from e where a = $a", "e", "--set", binding])
            .ok()
            .each("/data/a")
    };
    assert_eq!(found("a=7"), json!([7]));
    assert_eq!(found("a=\"7\""), json!(["7"]));
    assert_eq!(found("a=1 or true"), json!(["1 or true"]));
}

#[test]
fn tables_come_from_csv_or_json() {
    let shell = Shell::new();
    shell.write("e.csv", "who\nann\ncy\n");
    shell
        .write("t.csv", "name;team\r\nann;red\r\n")
        .write("t.json", r#"[{"name":"ann","team":"red"}]"#);
    for (table, flag) in [("t.csv", ""), ("t.json", ""), ("t.csv", "--reference")] {
        let done = shell.bash(&format!(
            "harken run 'from e select lookup(t, who).team' e.csv --table t={table} {flag}"
        ));
        assert_eq!(done.ok().each("/data/team"), json!(["red", null]));
    }
}

#[test]
fn envelopes_bring_their_subject_time_and_headers() {
    let shell = Shell::new();
    shell.write("e", r#"{"subject":"a.b","time":"2020-01-01T00:00:00Z","data":{"time":"x"},"headers":{"K":"v"}}"#);
    for flag in EVALUATORS {
        let done = shell.bash(&format!(
            "harken run 'from a.* select subject(2) as s, header(\"K\") as k' e --envelope {flag}"
        ));
        let result = json!({"subject": "topics.default.query", "time": "2020-01-01T00:00:00Z", "data": {"s": "b", "k": "v"}});
        assert_eq!(done.ok().json(), [result]);
    }
}

#[test]
fn one_run_reads_the_output_of_another() {
    let shell = Shell::new();
    shell.write("e.csv", "time,n\n1,1\n2,2\n3,3\n");
    shell
        .bash("harken run 'subscription big = from e where n > 1;' e.csv > big")
        .ok();
    for input in [
        "big --topic big",
        "topics.default.big=big",
        "big --topic big --reference",
    ] {
        let done = shell.bash(&format!(
            "harken run 'from topic big where n < 3' --envelope {input}"
        ));
        assert_eq!(done.ok().each("/time"), json!(["1970-01-01T00:00:02Z"]));
    }
}

#[test]
fn a_subject_is_never_guessed_among_several() {
    let shell = Shell::new();
    shell.write("e", "{}").write("day=7", "{}");
    shell
        .harken(&["run", "from (a, b)", "e"])
        .fails(2, "SUBJECT=e");
    shell
        .harken(&["run", "from a.*", "e"])
        .fails(2, "SUBJECT=e");
    shell
        .harken(&["run", "from a.*", "a.*=e"])
        .fails(2, "wildcard");
    assert!(
        shell
            .harken(&["run", "from a", "b=e"])
            .ok()
            .stderr
            .contains("no subscription reads `b`")
    );
    assert_eq!(
        shell.harken(&["run", "from a", "day=7"]).ok().json().len(),
        1
    );
}

#[test]
fn missing_files_are_named() {
    let shell = Shell::new();
    shell.write("e", "{}");
    shell
        .harken(&["run", "alerts.hk", "e"])
        .fails(2, "no file named alerts.hk");
    shell
        .harken(&["run", "from e", "gone.csv"])
        .fails(1, "cannot read gone.csv");
    shell.harken(&["run", "from e", "."]).fails(1, "directory");
}

#[test]
fn files_are_read_as_people_save_them() {
    let shell = Shell::new();
    shell.write(
        "q.hk",
        "\u{FEFF}-- saved by Notepad\r\nfrom e\r\nwhere price > 1\r\n",
    );
    shell.write("clean.csv", "name,price\n\"a, \"\"b\"\"\nc\",1.5\nd,1\n");
    let windows = "\u{FEFF}name ; price\r\n\r\n \"a, \"\"b\"\"\r\nc\" ; 1,5\r\n;\r\nd;1\r\n";
    shell.write(
        "windows.csv",
        windows
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    for input in ["clean.csv", "windows.csv", "<(gzip < windows.csv)"] {
        let done = shell.bash(&format!("harken run q.hk {input}")).ok();
        assert_eq!(
            done.each("/data"),
            json!([{"name": "a, \"b\"\nc", "price": 1.5}])
        );
    }
}

#[test]
fn a_number_in_another_spelling_is_pointed_out() {
    let done = Shell::new()
        .write("e.csv", "n\n5\n$7\n$8\n")
        .harken(&["run", "from e where n > 0", "e.csv"])
        .ok();
    assert_eq!(done.stderr.lines().count(), 1);
    assert!(
        done.stderr
            .starts_with("warning: e.csv:3: in column `n`, `$7` is read as text"),
        "{done:?}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_a_table_without_control_characters() {
    let shell = Shell::new();
    shell.write(
        "e",
        "{\"who\":\"ann\",\"n\":1}\n{\"who\":\"\\u001b[2Jbob\",\"n\":22}",
    );
    let done = shell.bash("script -qec 'stty cols 80 rows 24; \"$HARKEN\" run \"from e\" e 2>/dev/null' /dev/null").ok();
    let lines: Vec<_> = done.stdout.lines().collect();
    assert_eq!(
        lines,
        [
            "TOPIC  who           n",
            "query  ann           1",
            "query  \\u{1b}[2Jbob  22"
        ]
    );
}

#[test]
fn a_duration_is_refused_when_events_have_no_time() {
    let shell = Shell::new();
    shell
        .write("bare", "{\"n\":1}\n")
        .write("timed", "{\"ts\":1}\n");
    for query in [
        "from e window tumbling 1m select count()",
        "from e as a then no e within 5s",
        "from e throttle 1m",
    ] {
        shell
            .harken(&["run", query, "bare"])
            .fails(2, "has a duration");
        shell
            .harken(&["run", query, "timed", "--no-time"])
            .fails(2, "has a duration");
        assert_eq!(shell.harken(&["run", query, "timed"]).ok().json().len(), 1);
    }
}

#[test]
fn a_subscription_past_the_state_cap_fails_the_run() {
    let shell = Shell::new();
    shell.write(
        "e",
        (0..20)
            .map(|n| format!("{{\"ts\":1,\"n\":{n}}}\n"))
            .collect::<String>(),
    );
    let run = |cap| {
        shell.harken(&[
            "run",
            "from e window tumbling 1m by n select n",
            "e",
            "--state-cap",
            cap,
        ])
    };
    assert_eq!(run("100").ok().json().len(), 20);
    run("5").fails(1, "more than 5 entries");
}
