//! `harken check`, `explain`, `why` and `completions`.

use serde_json::json;

use crate::shell::Shell;

#[test]
fn check_names_the_place_of_every_error() {
    let shell = Shell::new();
    shell.write("q.hk", "subscription a = from e where;\nsubscription b = from e;\nsubscription c = from e where f(x);\n");
    let done = shell
        .harken(&["check", "q.hk"])
        .fails(2, "q.hk:1:")
        .fails(2, "q.hk:3:");
    assert_eq!(done.stdout, "");
}

#[test]
fn a_warning_does_not_fail_the_check() {
    assert!(
        Shell::new()
            .harken(&["check", "from e where a like \"x%\""])
            .ok()
            .stderr
            .contains("warning")
    );
}

#[test]
fn check_needs_topics_and_parameters_but_no_tables() {
    let shell = Shell::new();
    shell.harken(&["check", "from e where a in table t"]).ok();
    shell
        .harken(&["check", "from topic ann.late"])
        .fails(2, "late");
    shell
        .harken(&["check", "from topic ann.late", "--topic", "ann.late"])
        .ok();
    shell
        .harken(&["check", "from e where a = $a"])
        .fails(2, "$a");
    shell
        .harken(&["check", "from e where a = $a", "--set", "a=1"])
        .ok();
    shell
        .write("e", "{}")
        .harken(&["run", "from e where a in table staff", "e"])
        .fails(2, "staff");
}

#[test]
fn explain_gives_a_plan_for_each_subscription_or_none_at_all() {
    let shell = Shell::new();
    let script =
        "subscription a = from e where x = 1; subscription b = from e where x = 1 or y = 2;";
    let done = shell.harken(&["explain", "--json", script]).ok();
    assert_eq!(
        (done.each("/name"), done.each("/tier")),
        (json!(["a", "b"]), json!(["filter", "boolean"]))
    );
    let done = shell
        .harken(&["explain", &format!("{script} subscription c = from;")])
        .fails(2, "error");
    assert_eq!(done.stdout, "");
}

#[test]
fn why_takes_the_event_as_text_or_as_a_file() {
    let shell = Shell::new();
    let event = r#"{"who":"ann","delay":"75"}"#;
    shell
        .write("event.json", event)
        .write("staff.csv", "name\nann\n");
    let why = |event| {
        shell
            .harken(&[
                "why",
                "from e where who in table staff and delay > 60",
                event,
                "--table=staff=staff.csv",
            ])
            .ok()
    };
    let answer = why(event).stdout;
    assert!(
        answer.contains("delay > 60") && answer.contains("\"75\""),
        "{answer}"
    );
    assert_eq!(why("event.json").stdout, answer);
}

#[test]
fn why_sees_the_subject_and_the_time() {
    let shell = Shell::new();
    let query = "from s.* where subject(2) = \"lab\" and epoch(time()) = 60";
    let matched = |event, flags: &[&str]| {
        shell
            .harken(&[&["why", "--json", query, event], flags].concat())
            .ok()
            .each("/matched")
    };
    assert_eq!(matched("{\"ts\":60}", &["--subject=s.lab"]), json!([true]));
    assert_eq!(
        matched("{}", &["--subject=s.lab", "--at=1970-01-01T00:01:00Z"]),
        json!([true])
    );
    assert_eq!(matched("{\"ts\":61}", &["--subject=s.lab"]), json!([false]));
    assert_eq!(
        matched("{\"ts\":60}", &["--subject=s.hall"]),
        json!([false])
    );
}

#[test]
fn why_refuses_what_is_no_event() {
    let shell = Shell::new();
    shell
        .harken(&["why", "from e", "{\"a\":"])
        .fails(1, "<event>:1: ");
    shell
        .harken(&["why", "from e", "gone.json"])
        .fails(2, "neither a JSON object nor a file");
}

#[test]
fn bash_completes_a_command_s_flags() {
    let line = "source <(harken completions bash)
        COMP_WORDS=(harken sub add --sin) COMP_CWORD=3
        _harken harken --sin add; echo ${COMPREPLY[@]}";
    assert_eq!(Shell::new().bash(line).ok().stdout, "--since\n");
}
