//! `harken query` and `harken trace`.

use std::path::PathBuf;

use harken_tests::{Broker, NatsServer, until};
use serde_json::{Value, json};

use crate::conformance::{self, Case};
use crate::live::{HARKEN, Plain, broker, connect, publish};
use crate::shell::Shell;

const SCRIPT: &str = "
subscription large = from orders where amount > $least and lookup(people, who).vip select id;
subscription unpaid = from orders as o then no payments within 1h by id select id;
subscription hourly = from orders window tumbling 1h select count() as n;
subscription first = from orders as o where not exists (from orders as p before o where p.who = o.who) select who;
subscription again = from topic large throttle 2h;
";

/// A broker whose history lies partly in files and partly in the log.
fn shop() -> (Broker, Shell) {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let (mut random, mut orders, mut payments) = (fastrand::Rng::with_seed(1), vec![], vec![]);
    for id in 0..300 {
        let (time, who) = (random.u64(..100_000), random.u8(..20));
        let amount = random.u8(..);
        orders.push(json!({ "time": time, "id": id, "who": who, "amount": amount }).to_string());
        payments.push(json!({ "time": time + random.u64(1..5000), "id": id }).to_string());
    }
    shell
        .write("script.hk", SCRIPT)
        .write("people.csv", "who,vip\n1,true\n2,true\n3,false\n4,true\n")
        .write("old.json", orders[..100].join("\n"))
        .write("new.json", orders[100..].join("\n"))
        .write("payments.json", payments.join("\n"));
    let setup = "set -e
        harken source add orders --time time
        harken source add payments --time time
        harken table put people people.csv
        harken archive import orders=old.json
        harken pub orders=new.json --batch 7
        harken archive flush
        harken pub payments=payments.json";
    shell.bash(setup).ok();
    (broker, shell)
}

#[test]
fn a_query_gives_what_a_run_over_the_files_gives_within_its_period() {
    let (_broker, shell) = shop();
    let run = shell.bash(
        "harken run script.hk orders=old.json orders=new.json payments=payments.json \
         --table people=people.csv --set least=100",
    );
    let run = run.ok();
    let query = |more: &[&str]| {
        let args = [&["query", "script.hk", "--set", "least=100"], more].concat();
        shell.harken(&args).ok()
    };
    assert_eq!(query(&[]).stdout, run.stdout);
    assert_eq!(query(&["--count"]).json(), [run.json().len()]);

    let (since, until) = ("1970-01-01T02:00:00Z", "1970-01-01T20:30:00Z");
    let mut within = run.json();
    within.retain(|it| (since..until).contains(&it["time"].as_str().unwrap()));
    assert_eq!(query(&["--since", since, "--until", until]).json(), within);
    for name in ["large", "unpaid", "hourly", "first", "again"] {
        let topic = format!("topics.default.{name}");
        assert!(within.iter().any(|it| it["subject"] == topic), "{name}");
    }

    // Each of these reads only as far back as it can reach.
    let late = "1970-01-01T15:20:00Z";
    for script in [
        "from orders window hopping 3h every 1h select count()",
        "from orders window session 10m select count()",
        "from orders as o then no payments within 1h by id",
        "subscription a = from orders window sliding 2h select count() as n;
         subscription b = from topic a window tumbling 4h select sum(n);",
    ] {
        let mut all = shell.harken(&["query", script]).ok().json();
        all.retain(|it| it["time"].as_str() >= Some(late));
        let recent = shell
            .harken(&["query", script, "--since", late])
            .ok()
            .json();
        assert!(!recent.is_empty() && recent == all, "{script}");
    }
}

#[test]
fn a_query_reads_stored_results_and_says_what_is_wrong() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let setup = r#"set -e
        harken sub add big 'from e where n > 1'
        printf '{"n":%s}\n' 1 2 3 | harken pub e=-"#;
    shell.bash(setup).ok();
    let query = |args: &[&str]| shell.harken(&[&["query"], args].concat());
    assert_eq!(
        query(&["from topic big"]).ok().each("/data/n"),
        json!([2, 3])
    );
    shell.harken(&["sub", "rm", "big"]).ok();
    let recent = query(&["from topic big", "--since", "1h", "--count"]);
    assert_eq!(recent.ok().stdout, "2\n");

    query(&["from topic bgi"]).fails(2, "<query>:1:");
    query(&["from e where"]).fails(2, "<query>:1:");
    query(&["from e where n in table none"]).fails(2, "none");
    query(&["from ee"]).fails(0, "no event on `ee`");
    query(&["from e", "--since", "soon"]).fails(2, "expected a date");
    query(&["from e", "--since", "1h", "--until", "2h"]).fails(2, "lies before");
}

#[tokio::test(flavor = "multi_thread")]
async fn queries_are_bounded_and_end_with_their_clients() {
    let nats = NatsServer::start();
    let limits = ["--archive-queries", "2", "--state-cap", "100"];
    let broker = Broker::start_with(HARKEN, &nats.url(), &limits);
    let (client, plain) = (connect(&broker).await, Plain::connect(&nats.url()).await);
    client.add_source("e").send().await.unwrap();
    publish(&client, "e", 0..3000).await;
    let by_key = "from e window sliding 1h by n select count()";
    let capped = Shell::connected(broker.url()).harken(&["query", by_key, "--count"]);
    capped.fails(1, "is paused");

    let long = format!("from e select n, {:?} as pad", "é".repeat(10_000));
    let running = || broker.metric("harken_archive_queries");
    let mut slow = client.query(&long).start().await.unwrap();
    let dropped = client.query(&long).start().await.unwrap();
    let refused = client.query("from e").start().await.unwrap_err();
    assert!(
        refused.to_string().contains("2 queries at once"),
        "{refused}"
    );
    drop(dropped);
    until("the dropped one has ended", || running() == 1.0);

    let silent = plain
        .call("harken.api.default.query", json!({ "query": long }))
        .await;
    let stolen = plain.call("harken.api.other.fetch", &silent).await;
    assert_eq!(
        (running(), &stolen["error"]["code"]),
        (2.0, &json!("not_found"))
    );
    until("the silent one has ended", || running() == 1.0);
    assert!(slow.count() < 100);
    let mut count = 0;
    while count < 100 {
        count += slow.next_page().await.unwrap().unwrap().len();
    }
}

/// Each node as `subject data`, with `?` if it is not exact and `+` if it is cut.
fn outline(node: &Value) -> Value {
    let mark = |is: bool, mark| if is { mark } else { "" };
    let label = format!(
        "{}{}{} {}",
        node["subject"]
            .as_str()
            .unwrap()
            .trim_start_matches("topics.default."),
        mark(node["exact"] == false, "?"),
        mark(node["cut"] == true, "+"),
        node["data"]["n"]
    );
    let causes = node["causes"].as_array().unwrap().iter().map(outline);
    match causes.len() {
        0 => label.into(),
        _ => [label.into()].into_iter().chain(causes).collect(),
    }
}

#[test]
fn a_trace_names_single_events_of_a_batch_through_every_topic() {
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let script = "
        subscription odd = from e where n in (1, 3, 5, 7) select n;
        subscription sums = from topic odd window rows 2 every 2 select sum(n) as n;
        subscription seen = from topic sums as s then f within 1h select s.n;
        subscription same = from e where n < 2 select 0 as n;
        subscription many = from e window rows 20 select count() as n;
        subscription listed = from e where n in table wanted select n;";
    let events: Vec<_> = (0..20).map(|n| json!({ "n": n }).to_string()).collect();
    shell
        .write("script.hk", script)
        .write("e.json", events.join("\n"));
    let setup = r#"set -e
        printf 'n,why\n9,-\n' | harken table put wanted -
        harken sub apply script.hk
        harken pub e=e.json
        echo '{"n":99}' | harken pub f=-"#;
    shell.bash(setup).ok();
    let id = |name: &str, nth: usize| {
        let count = nth.to_string();
        let tail = shell.harken(&[
            "tail",
            name,
            "--from-start",
            "--count",
            &count,
            "--idle",
            "20s",
        ]);
        let id = &tail.ok().json()[nth - 1]["headers"]["Harken-Id"];
        id.as_str().unwrap().to_owned()
    };
    let trace = |id: &str| shell.harken(&["trace", id, "--json"]).ok().json().remove(0);

    let seen = id("seen", 2);
    let tree = json!([
        "seen 12",
        ["sums 12", ["odd 5", "e 5"], ["odd 7", "e 7"]],
        "f 99"
    ]);
    assert_eq!(outline(&trace(&seen)), tree);
    shell.harken(&["archive", "flush"]).ok();
    assert_eq!(outline(&trace(&seen)), tree);
    assert_eq!(outline(&trace(&id("same", 2))), json!(["same 0", "e 1"]));

    let many = id("many", 1);
    let cut = outline(&trace(&many));
    assert_eq!(
        (&cut[0], cut.as_array().unwrap().len()),
        (&json!("many+ 20"), 17)
    );
    assert!(
        shell
            .harken(&["trace", &many])
            .stdout
            .contains("at most 16 causes")
    );

    let listed = id("listed", 1);
    assert_eq!(outline(&trace(&listed)), json!(["listed 9", "e 9"]));
    shell.harken(&["table", "rm", "wanted", "9"]).ok();
    let unsure = outline(&trace(&listed));
    assert_eq!(
        (&unsure[0], unsure.as_array().unwrap().len()),
        (&json!("listed? 9"), 21)
    );
    shell
        .harken(&["trace", "1-999-0"])
        .fails(1, "there is no result");
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn queries_over_the_archived_flights_equal_runs_over_the_file() {
    let shared = PathBuf::from(std::env::var_os("HARKEN_SHARED").expect("HARKEN_SHARED is set"));
    let broker = broker();
    let shell = Shell::connected(broker.url());
    let data =
        |name: &str, file: &str| format!("{name}={}", shared.join("data").join(file).display());
    let weather = data("weather", "weather.ndjson.gz");
    let flights = data("flights", "flights.ndjson.gz");
    let planes = data("planes", "planes.csv");
    let setup = format!(
        "set -e
        harken table put {}
        harken archive import '{weather}'
        harken source add flights --time time
        harken pub '{flights}' --batch 10
        harken archive flush",
        planes.replacen('=', " ", 1)
    );
    shell.bash(&setup).ok();

    let json: u64 = shell
        .bash(&format!("gzip -dc '{}' | wc -c", &flights[8..]))
        .stdout
        .trim()
        .parse()
        .unwrap();
    let shelf = &shell.harken(&["archive", "ls", "--json"]).ok().json()[0];
    assert_eq!(
        (&shelf["source"], &shelf["rows"]),
        (&json!("flights"), &json!(51_955))
    );
    assert!(
        shelf["bytes"].as_u64().unwrap() * 5 <= json,
        "{shelf} of {json}"
    );

    let is_archived = |name: &String| name == "flights" || name == "weather";
    let mut cases = conformance::load(&shared.join("conformance/real.toml"));
    cases.retain(|case| case.inputs.contains_key("flights") && case.inputs.keys().all(is_archived));
    assert!(cases.len() >= 3);
    for Case { name, query, .. } in cases {
        shell.write("case.hk", query);
        let run = shell.harken(&["run", "case.hk", &weather, &flights, "--table", &planes]);
        let (run, query) = (run.ok(), shell.harken(&["query", "case.hk"]).ok());
        assert!(
            !run.stdout.is_empty() && query.stdout == run.stdout,
            "{name}"
        );
    }
}
