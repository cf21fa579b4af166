//! `harken run` reports bad input with its place and reason, and matches its neighbours.

use serde_json::json;

use crate::shell::{Done, Shell};

/// The places that standard error names, without the closing count.
fn places(done: &Done) -> Vec<&str> {
    let reports = done
        .stderr
        .lines()
        .filter(|line| !line.starts_with("error: "));
    reports
        .map(|line| line.split_once(": ").expect(line).0)
        .collect()
}

#[test]
fn every_kind_of_bad_line_is_reported_on_every_path() {
    let deep = format!(
        "{{\"time\":1,\"a\":{}{}}}",
        "[".repeat(200),
        "]".repeat(200)
    );
    let huge = format!("{{\"time\":1,\"a\":\"{}\"}}", "x".repeat(9 << 20));
    let lines: [&[u8]; 10] = [
        b"{\"n\":\"no time\"}",
        b"{\"time\":2,\"n\":1}",
        b"[1,2]",
        b"{\"time\":1,\"a\":",
        b"{\"time\":1,\"a\":\"\xFF\"}",
        deep.as_bytes(),
        huge.as_bytes(),
        b"{\"time\":\"soon\"}",
        b"{\"time\":3,\"n\":2}",
        b"{\"time\":4,\"n\":",
    ];
    let shell = Shell::new();
    shell.write("e", lines.join(&b'\n'));
    for (line, name) in [
        ("harken run 'from e' e", "e"),
        ("harken run 'from e' e --reference", "e"),
        ("cat e | harken run 'from e' - --time time", "<stdin>"),
    ] {
        let done = shell.bash(line).fails(1, "8 records were skipped");
        assert_eq!(done.each("/data/n"), json!([1, 2]));
        assert_eq!(
            places(&done),
            [1, 3, 4, 5, 6, 7, 8, 10].map(|line| format!("{name}:{line}"))
        );
        let reasons = [
            "time",
            "object",
            "cut short",
            "UTF-8",
            "128",
            "8 MiB",
            "soon",
            "cut short",
        ];
        for (report, reason) in done.stderr.lines().zip(reasons) {
            assert!(report.contains(reason), "{report} does not say {reason}");
        }
    }
    assert_eq!(
        shell
            .harken(&["run", "from e", "e", "--count"])
            .fails(1, "8 records")
            .stdout,
        "2\n"
    );
}

#[test]
fn a_bad_element_is_named_by_line_and_number() {
    let shell = Shell::new();
    let done = shell
        .write("e", "[\n{\"n\":1},\n7,\n{\"n\":2}\n")
        .harken(&["run", "from e", "e"]);
    let done = done
        .fails(1, "e:3: element 2: ")
        .fails(1, "e:5: element 4: ");
    assert_eq!(done.each("/data/n"), json!([1, 2]));
}

#[test]
fn a_bad_row_is_named_by_line() {
    let shell = Shell::new();
    let done = shell
        .write("e.csv", b"n,s\n1,\xC3\xA9\n2\n3,caf\xE9\n4,\"open\n5,b\n")
        .harken(&["run", "from e", "e.csv"]);
    let done = done.fails(1, "--encoding");
    assert_eq!(places(&done), ["e.csv:3", "e.csv:4", "e.csv:5"]);
    assert_eq!(done.each("/data/n"), json!([1, 5]));
}

#[test]
fn a_bad_envelope_is_named_by_line() {
    let envelopes = [
        r#"{"subject":"e","time":1,"data":{"n":1}}"#,
        r#"{"time":1,"data":{}}"#,
        r#"{"subject":"e.*","time":1,"data":{}}"#,
        r#"{"subject":"e","data":{}}"#,
        r#"{"subject":"e","time":1}"#,
        r#"{"subject":"e","time":1,"data":7}"#,
        r#"["e",1,{},{}]"#,
        r#"{"subject":"e","time":2,"data":{"n":2}}"#,
    ];
    let done =
        Shell::new()
            .write("e", envelopes.join("\n"))
            .harken(&["run", "from e", "e", "--envelope"]);
    let done = done.fails(1, "6 records");
    assert_eq!(places(&done), ["e:2", "e:3", "e:4", "e:5", "e:6", "e:7"]);
    assert_eq!(done.each("/data/n"), json!([1, 2]));
}

#[test]
fn a_gzip_file_cut_short_gives_its_whole_rows_and_fails() {
    let done = Shell::new().bash("(echo n; seq 100000 150000) | gzip > whole; head -c 50000 whole > e.csv.gz; harken run 'from e' e.csv.gz");
    let numbers = done.fails(1, "cut short").each("/data/n");
    let count = numbers.as_array().unwrap().len();
    assert!(count > 1000);
    assert_eq!(numbers, json!((100_000..).take(count).collect::<Vec<_>>()));
}

#[test]
fn a_line_larger_than_memory_is_skipped() {
    let line = "(printf '{\"a\":\"'; head -c 1200000000 /dev/zero; printf '\"}\\n{\"n\":1}\\n')";
    let done = Shell::new().bash(&format!(
        "{line} | (ulimit -d 600000; harken run 'from e' -)"
    ));
    assert_eq!(
        done.fails(1, "<stdin>:1: the event is over the limit")
            .each("/data/n"),
        json!([1])
    );
}

#[test]
fn a_table_with_a_bad_row_stops_the_run() {
    let shell = Shell::new();
    shell
        .write("e", "{}")
        .write("t.csv", "name,team\nann,red\n,blue\n");
    let done = shell
        .harken(&["run", "from e", "e", "--table", "t=t.csv"])
        .fails(1, "t.csv:3: ");
    assert_eq!(done.stdout, "");
}

#[test]
fn a_workbook_is_refused_by_name() {
    Shell::new()
        .write("e.xlsx", b"PK\x03\x04\n\n")
        .harken(&["run", "from e", "e.xlsx"])
        .fails(1, "save it as CSV");
}
