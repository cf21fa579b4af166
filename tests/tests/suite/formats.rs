//! Documents as people have them, through `run`, `pub` and `table put`, and results as CSV.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::live::broker;
use crate::shell::{Shell, repository};

const NOON: &str = "2013-01-31T12:00:00Z";

#[test]
fn run_pub_and_table_put_read_the_same_flags() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    shell.write(
        "e.dat",
        b"Bericht\nWann;Stadt;Preis\n31.01.2013 13:00;K\xF6ln;1.234,5\n31.01.2013 14:00;NA;1\n",
    );
    shell.write("t.xml", "<cities><city name='Köln' zip='50667'/></cities>");
    shell.write("q.hk", "from e select *, lookup(cities, Stadt).zip");
    let flags =
        "--time Wann --tz Europe/Berlin --encoding latin1 --null NA --header 2 --format csv";
    let expected = json!([
        {"Wann": NOON, "Stadt": "Köln", "Preis": 1234.5, "zip": 50667},
        {"Wann": "2013-01-31T13:00:00Z", "Preis": 1, "zip": null},
    ]);
    shell.bash("iconv -t latin1 -f utf8 t.xml > old.xml").ok();
    let done = shell
        .bash(&format!(
            "harken run q.hk e.dat --table cities=old.xml {flags}"
        ))
        .ok();
    assert_eq!(
        (done.each("/data"), done.stderr.as_str()),
        (expected.clone(), "")
    );
    shell.bash("harken source add e --time Wann && harken table put cities t.xml --record city && harken sub add q q.hk").ok();
    shell.bash(&format!("harken pub e=e.dat {flags}")).ok();
    assert_eq!(
        shell
            .bash("harken tail q --from-start --count 2")
            .ok()
            .each("/data"),
        expected
    );
    let sheet = shell
        .bash("harken tail q --from-start --count 1 -o csv")
        .ok()
        .stdout;
    assert_eq!(
        sheet,
        format!("time,Wann,Stadt,Preis,zip\n{NOON},{NOON},Köln,1234.5,50667\n")
    );
}

#[test]
fn times_in_json_are_spelled_anew_on_every_path() {
    let shell = Shell::new();
    let times = [
        NOON,
        "02/01/2013 12:00 GMT",
        "soon",
        "Jan 31, 2013 12:00 PM UTC",
        "13/01/2013 12:00Z",
    ];
    shell.write(
        "e",
        times
            .map(|time| json!({"at": {"t": time}}).to_string())
            .join("\n"),
    );
    for line in [
        "harken run 'from e' e",
        "harken run 'from e' e --reference",
        "cat e | harken run 'from e' -",
    ] {
        let done = shell
            .bash(&format!("{line} --time at.t"))
            .fails(1, ":3: the time `soon` is in no usual spelling");
        assert_eq!(done.each("/time"), done.each("/data/at/t"));
        let mut read: Vec<String> = serde_json::from_value(done.each("/time")).unwrap();
        read.sort();
        assert_eq!(
            read,
            ["2013-01-02T12:00:00Z", "2013-01-13T12:00:00Z", NOON, NOON],
            "{line}"
        );
    }
}

#[test]
fn an_ambiguous_date_stops_the_file_and_names_the_flag() {
    let shell = Shell::new();
    shell.write("e.csv", "time,n\n03/04/2013,1\n05/04/2013,2\n");
    shell.write(
        "e.json",
        "{\"time\":\"03/04/2013\"}\n{\"time\":\"05/04/2013\"}\n",
    );
    for input in ["e.csv", "e.json", "e.json --count"] {
        let done = shell
            .bash(&format!("harken run 'from e' {input}"))
            .fails(1, "--time-format dmy");
        assert_eq!(done.stderr.lines().count(), 2, "{done:?}");
        assert_eq!(done.stdout.trim_start_matches("0\n"), "");
    }
    let done = shell
        .bash("harken run 'from e' e.csv --time-format dmy --tz UTC")
        .ok();
    assert_eq!(done.each("/time")[0], "2013-04-03T00:00:00Z");
}

#[test]
fn a_bad_reading_flag_is_a_bad_call() {
    for (flags, words) in [
        ("--format yaml", "there are json"),
        ("--tz Mars/Base", "not a time zone"),
        ("--regex '(a)'", "named group"),
        ("--encoding klingon", "not an encoding"),
        ("--time-format DD.MM", "not a time format"),
    ] {
        Shell::new()
            .bash(&format!("harken run 'from e' - {flags}"))
            .fails(2, words);
    }
}

#[test]
fn a_field_that_no_event_has_draws_the_nearest_name() {
    let shell = Shell::new();
    shell.write(
        "e",
        r#"{"Origin":"JFK","dep_delay":1,"gate":null,"plane":{"seats":9}}"#,
    );
    shell.write("f", r#"{"origin":"EWR"}"#);
    let query = "from e where origin = 1 or dep_dealy > 1 or seats > 1 or zebra or gate = 1 or plane.seats > 1 select dep_delay as d having d > 0";
    let done = shell.harken(&["run", query, "e=e", "f=f"]).ok();
    let mut warnings: Vec<_> = done
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("warning: no event of e has the field "))
        .collect();
    warnings.sort_unstable();
    assert_eq!(
        warnings,
        [
            "`dep_dealy`; did you mean `dep_delay`?",
            "`origin`; did you mean `Origin`?",
            "`seats`; did you mean `plane.seats`?",
            "`zebra`"
        ]
    );
}

#[test]
fn digits_in_a_text_that_meet_a_number_draw_a_warning() {
    let line = r#"echo '{"a":"12","b":12,"c":"x"}' | harken run 'from e where a > 5 or b = "12" or c = 1' -"#;
    let warnings = Shell::new().bash(line).ok().stderr;
    assert!(warnings.contains("number(a)") && warnings.contains("string(b)"));
    assert_eq!(warnings.lines().count(), 2);
}

#[test]
fn csv_output_has_every_field_and_no_formula() {
    let shell = Shell::new();
    let first = json!({"a": "=1+1", "b": -1.5, "c": "x,\"y\"\nz", "d": [1, 2]});
    let last = json!({"a": " @x", "b": "-1", "c": "x;=y", "=late": true});
    shell.write(
        "e",
        format!("{first}\n{}{last}", "{\"b\":null}\n".repeat(20_000)),
    );
    let expected = format!(
        "a,b,c,d,'=late\n'=1+1,-1.5,\"x,\"\"y\"\"\nz\",\"[1,2]\",\n{}' @x,'-1,\"x;'=y\",,true\n",
        ",,,,\n".repeat(20_000)
    );
    assert!(shell.bash("harken run 'from e' e --output csv").ok().stdout == expected);
    let table = shell
        .bash("echo '{\"ts\":1,\"n\":7}' | harken run 'from e select n' - -o table")
        .ok();
    assert_eq!(
        table.stdout,
        "TIME                  TOPIC  n\n1970-01-01T00:00:01Z  query  7\n"
    );
}

#[test]
fn every_format_gives_results_while_its_pipe_is_open() {
    for text in [
        "n,m\n1,2\n",
        "n=1 m=2\n",
        "<r><e n='1'/><e n='2'/>\n",
        "Jan  1 10:15:00 h a[1]: m\n",
    ] {
        let mut running = Shell::new().spawn(&["run", "from e select coalesce(n, pid) as n", "-"]);
        running.send(text);
        assert_eq!(running.next_result()["data"], json!({"n": 1}), "{text}");
    }
}

#[test]
fn a_file_larger_than_memory_is_streamed_or_sorted_on_disk() {
    let shell = Shell::new();
    let make = |order| {
        format!(
            "pad=$(head -c 20000 /dev/zero | tr '\\0' x); seq {order} | sed \"s/.*/{{\\\"ts\\\":&,\\\"pad\\\":\\\"$pad\\\"}}/\" > e"
        )
    };
    for order in ["1 20000", "20000 -1 1"] {
        let run = "(ulimit -d 250000; harken run 'from e where ts % 5000 = 0 select ts' e)";
        let done = shell.bash(&format!("{} && {run}", make(order))).ok();
        assert_eq!(done.each("/data/ts"), json!([5000, 10_000, 15_000, 20_000]));
    }
    shell
        .bash("TMPDIR=nowhere harken run 'from e' e")
        .fails(1, "cannot sort in nowhere");
}

fn shared(name: &str) -> String {
    let folder = std::env::var("HARKEN_SHARED").expect("HARKEN_SHARED names a folder");
    format!("{folder}/data/{name}")
}

/// A query of the cookbook, as it stands there.
fn recipe(name: &str) -> String {
    let page = std::fs::read_to_string(repository().join("docs/cookbook.md")).unwrap();
    let (_, rest) = page.split_once(&format!("$ cat {name}\n")).unwrap();
    rest.split_once("\n$ ").unwrap().0.to_owned()
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn the_cookbook_finds_who_guesses_passwords_in_a_real_log() {
    let log = shared("openssh.log");
    let mut failures = BTreeMap::<String, Vec<u32>>::new();
    for line in std::fs::read_to_string(&log).unwrap().lines() {
        if let Some((_, rest)) = line.split_once("Failed password") {
            let ip = rest
                .rsplit_once(" from ")
                .unwrap()
                .1
                .split(' ')
                .next()
                .unwrap();
            let second = line[7..15]
                .split(':')
                .fold(0, |sum, part| 60 * sum + part.parse::<u32>().unwrap());
            failures.entry(ip.to_owned()).or_default().push(second);
        }
    }
    failures.retain(|_, seconds| seconds.windows(5).any(|five| five[4] - five[0] <= 300));
    assert!(failures.len() > 5);

    let shell = Shell::new();
    let found = shell
        .harken(&["run", &recipe("guessers.hk"), &log])
        .ok()
        .each("/data/ip");
    let found: BTreeSet<String> = serde_json::from_value(found).unwrap();
    assert_eq!(found, failures.into_keys().collect());
    let whole =
        "from ssh where host = 'LabSZ' and app = 'sshd' and pid > 0 and message is not null";
    assert_eq!(
        shell.harken(&["run", whole, &log, "--count"]).ok().stdout,
        "2000\n"
    );
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn a_real_access_log_is_read_whole_and_put_in_order() {
    let (shell, log) = (Shell::new(), shared("apache_access.log.gz"));
    let done = shell.harken(&["run", "from web", &log]).ok();
    assert_eq!(done.stderr, "");
    let events = done.json();
    assert!(events.is_sorted_by_key(|event| event["time"].as_str()));
    let line = |event: &Value| {
        let shown = |field: &str| {
            event["data"]
                .get(field)
                .map_or("-".to_owned(), |it| it.to_string().replace('"', ""))
        };
        ["ip", "method", "path", "status", "bytes"]
            .map(shown)
            .join(" ")
    };
    let mut lines: Vec<_> = events.iter().map(line).collect();
    lines.sort();
    let by_awk =
        format!("zcat '{log}' | awk '{{print $1, substr($6, 2), $7, $9, $10}}' | LC_ALL=C sort");
    assert_eq!(lines.len(), 10_000);
    assert!(lines.iter().eq(shell.bash(&by_awk).ok().stdout.lines()));
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn flights_from_a_german_spreadsheet_give_the_results_of_the_json() {
    let (shell, flights) = (Shell::new(), shared("flights.ndjson.gz"));
    let columns = [
        "time",
        "carrier",
        "flight",
        "tailnum",
        "origin",
        "dest",
        "dep_delay",
        "arr_delay",
        "air_time",
        "distance",
    ];
    let mut sheet = format!(
        "\u{FEFF}Flüge ab New York;;;;;;;;;\r\n;;;;;;;;;\r\n{}\r\n",
        columns.join(";")
    );
    for flight in shell.bash(&format!("zcat '{flights}'")).ok().json() {
        let cell = |column| match (column, &flight[column]) {
            ("time", time) => {
                let time: jiff::Timestamp = time.as_str().unwrap().parse().unwrap();
                time.in_tz("Europe/Berlin")
                    .unwrap()
                    .strftime("%d.%m.%Y %H:%M")
                    .to_string()
            }
            ("distance", miles) => match miles.as_u64().unwrap() {
                miles @ 1000.. => format!("{}.{:03}", miles / 1000, miles % 1000),
                miles => miles.to_string(),
            },
            ("air_time", Value::Number(minutes)) => format!("{minutes},0"),
            (_, Value::Null) => String::new(),
            (_, value) => value.to_string().replace('"', ""),
        };
        sheet += &format!("{}\r\n", columns.map(cell).join(";"));
    }
    shell.write("flüge.csv", sheet).write(
        "q.hk",
        "subscription each = from flights select *, string(air_time) as air_time;
         subscription days = from flights window tumbling 1d by origin select origin, sum(distance), avg(air_time), count(tailnum);",
    );
    let from_json = shell.harken(&["run", "q.hk", &flights]).ok().stdout;
    assert!(from_json.lines().count() > 51_955);
    assert!(
        shell
            .bash("harken run q.hk flüge.csv --tz Europe/Berlin")
            .ok()
            .stdout
            == from_json
    );
}
