//! The stateful cases, published out of order to a broker, give the results of `harken run`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use harken_sdk::Client;
use harken_tests::Broker;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::conformance::{Case, Row, compare, load, rows, small_cases};
use crate::live::{Plain, broker, connect, next};
use crate::shell::Shell;

const STAMP: &str = "_at";
/// Past every deadline of every case.
const END: &str = "2100-01-01T00:00:00Z";
const CENTURY: Duration = Duration::from_secs(36_500 * 86_400);

#[tokio::test]
async fn the_written_cases_and_some_generated_ones_pass_live() {
    let (generated, written): (Vec<_>, Vec<_>) = small_cases()
        .into_iter()
        .partition(|case| case.file.ends_with("generated.toml"));
    let is_about_time = |case: &Case| {
        ["windows.toml", "patterns.toml", "calculus.toml"]
            .iter()
            .any(|it| case.file.ends_with(it))
    };
    let cases = written
        .into_iter()
        .filter(is_about_time)
        .chain(generated.into_iter().step_by(10));
    let mut ran = 0;
    for case in cases.filter(|case| case.refused_at.is_none() && case.tables.is_empty()) {
        let events = rows(&case.events);
        if !events.is_empty() {
            ran += usize::from(
                check(
                    // Of its own, or one case would be the past of the next.
                    &broker(),
                    &case,
                    events,
                    Duration::from_secs(20),
                    &format!("case{ran}"),
                )
                .await
                    > 0,
            );
        }
    }
    assert!(ran >= 60, "only {ran} cases gave results");
}

#[tokio::test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
async fn real_data_passes_live() {
    let shared = PathBuf::from(std::env::var_os("HARKEN_SHARED").expect("HARKEN_SHARED is set"));
    let cases = load(&shared.join("conformance/real.toml"));
    for case in cases
        .iter()
        .filter(|case| !case.name.starts_with("filters"))
    {
        let mut events = Vec::new();
        for (subject, path) in &case.inputs {
            let file =
                std::fs::File::open(case.file.with_file_name(path.as_str().unwrap())).unwrap();
            let text = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
            events.extend(text.lines().map(|line| {
                let time = serde_json::from_str::<Value>(line).unwrap()["time"].take();
                let time = match time.as_i64() {
                    Some(epoch) => Timestamp::from_millisecond(epoch).unwrap(),
                    None => time.as_str().unwrap().parse().unwrap(),
                };
                Row {
                    name: subject.clone(),
                    time,
                    data: line.to_owned(),
                }
            }));
        }
        assert!(check(&broker(), case, events, Duration::from_secs(3600), "real").await > 0);
    }
}

/// Returns the number of results, and leaves the broker without subscriptions or sources.
async fn check(
    broker: &Broker,
    case: &Case,
    mut events: Vec<Row>,
    lateness: Duration,
    owner: &str,
) -> usize {
    let end: Timestamp = END.parse().unwrap();
    events.sort_by_key(|event| event.time);
    for event in &mut events {
        let fields = event.data.trim().strip_prefix('{').unwrap();
        let comma = if fields.trim() == "}" { "" } else { "," };
        event.data = format!("{{\"{STAMP}\":\"{}\"{comma}{fields}", event.time);
    }
    let shell = Shell::connected(broker.url());
    let envelope = |event: &Row| {
        format!(
            "{{\"subject\":{},\"data\":{}}}\n",
            json!(event.name),
            event.data
        )
    };
    shell
        .write("q.hk", &case.query)
        .write("events", events.iter().map(envelope).collect::<String>());
    let mut run = format!("harken run q.hk events --envelope --time {STAMP}");
    for (name, path) in &case.tables {
        let path = case.file.with_file_name(path);
        run += &format!(" --table {name}='{}'", path.display());
        shell
            .bash(&format!(
                "harken table put {name} '{}' --owner {owner}",
                path.display()
            ))
            .ok();
    }
    let row = |it: &Value| Row {
        name: it["subject"]
            .as_str()
            .unwrap()
            .replace("topics.default.", ""),
        time: it["time"].as_str().unwrap().parse().unwrap(),
        data: it["data"].to_string(),
    };
    let expected: Vec<_> = shell.bash(&run).ok().json().iter().map(row).collect();

    let client = Client::builder(broker.url())
        .owner(owner)
        .connect()
        .await
        .unwrap();
    let plans = shell.harken(&["explain", "--json", "q.hk"]).ok().json();
    let names: Vec<_> = plans
        .iter()
        .map(|plan| plan["name"].as_str().unwrap())
        .collect();
    shell
        .harken(&["sub", "apply", "q.hk", "--owner", owner])
        .ok();
    // Those declared at first use are replaced. An event that none of them takes is read by nothing.
    let sources: BTreeSet<_> = client
        .sources()
        .await
        .unwrap()
        .into_iter()
        .map(|it| it.subject)
        .collect();
    for subject in &sources {
        let source = client.add_source(subject).time(STAMP).lateness(lateness);
        source.idle(None).max_skew(CENTURY).send().await.unwrap();
    }
    let is_read = |event: &&Row| {
        sources
            .iter()
            .any(|it| harken_sdk::wire::subject::covers(it, &event.name))
    };
    let mut publisher = client.publisher();
    for event in shuffled(events.iter().filter(is_read).collect(), lateness) {
        publisher
            .publish_json(&event.name, event.data.as_bytes())
            .await
            .unwrap();
    }
    for subject in &sources {
        publisher
            .publish(&subject.replace(['*', '>'], "end"), &json!({ STAMP: END }))
            .await
            .unwrap();
    }
    publisher.flush().await.unwrap();
    drop(publisher);

    // Results are stored in order, so all of the case's are there once this one is.
    let marks = connect(broker).await;
    let mut marked = marks
        .subscribe("mark", "from mark")
        .start::<Value>()
        .await
        .unwrap();
    Plain::connect(broker.url())
        .await
        .send("mark", "{}", &[])
        .await;
    next(&mut marked).await.unwrap();
    let mut found = Vec::new();
    for (name, plan) in names.iter().zip(&plans) {
        let first = found.len();
        let (nats, mut from) = (Plain::connect(broker.url()).await, json!("start"));
        loop {
            let page = nats
                .call(
                    &format!("harken.api.{owner}.read"),
                    json!({"name": name, "from": from}),
                )
                .await;
            let results = page["results"].as_array().unwrap().iter();
            let before_end = results
                .filter(|it| it["time"].as_str().unwrap().parse::<Timestamp>().unwrap() < end);
            found.extend(before_end.map(|it| json!({"subject": format!("topics.default.{name}"), "time": it["time"], "data": it["data"]})));
            if page["more"] != true {
                break;
            }
            from = json!({"cursor": page["cursor"]});
        }
        // What keeps no state delivers at once, and so in the order of arrival.
        if plan["tier"] == "filter" || plan["tier"] == "boolean" {
            found[first..]
                .sort_by_key(|it| it["time"].as_str().unwrap().parse::<Timestamp>().unwrap());
        }
    }
    if let Err(difference) = compare(&expected, &found) {
        panic!("{}: {}: {difference}", case.file.display(), case.name);
    }
    for name in names.iter().rev() {
        client.unsubscribe(*name).await.unwrap();
    }
    for source in client.sources().await.unwrap() {
        assert_eq!(source.rejected, 0, "{}", case.name);
        client.remove_source(source.subject).await.unwrap();
    }
    marks.unsubscribe("mark").await.unwrap();
    expected.len()
}

/// Delays each instant by up to `lateness`. Events with equal times keep their order.
fn shuffled(mut events: Vec<&Row>, lateness: Duration) -> Vec<&Row> {
    let mut dice = fastrand::Rng::with_seed(3);
    let mut arrivals = BTreeMap::new();
    for event in &events {
        let delay = SignedDuration::from_millis(dice.i64(0..lateness.as_millis() as i64));
        arrivals.entry(event.time).or_insert(event.time + delay);
    }
    events.sort_by_key(|event| arrivals[&event.time]);
    events
}
