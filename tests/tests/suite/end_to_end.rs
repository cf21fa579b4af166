//! A client that is not ours publishes to a broker with many subscriptions, and a plain subscriber
//! gets exactly the results of `harken run`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::live::broker;
use crate::shell::{Shell, repository};

#[test]
#[ignore = "needs the flights in $HARKEN_SHARED/data"]
fn real_flights_give_the_results_of_run() {
    let shared = std::env::var("HARKEN_SHARED").expect("HARKEN_SHARED names a folder");
    let file = std::fs::File::open(Path::new(&shared).join("data/flights.ndjson.gz")).unwrap();
    let mut flights = String::new();
    GzDecoder::new(file).read_to_string(&mut flights).unwrap();
    assert_eq!(flights.lines().count(), 51_955);
    compare(&flights, 100_000);
}

#[test]
fn generated_flights_give_the_results_of_run() {
    let mut flights = String::new();
    for n in 0..5000_usize {
        let flight = json!({
            "time": 1_357_000_000 + n / 3 * 60,
            "carrier": (["UA", "AA", "B6", "DL"][n % 4]),
            "flight": n * 7 % 499,
            "tailnum": format!("N{}", n * 13 % 311),
            "dest": (["IAH", "MIA", "ORD", "LAX", "SFO"][n % 5]),
            "dep_delay": (n % 17 != 0).then_some(n * 31 % 240),
            "air_time": 30 + n * 11 % 307,
        });
        writeln!(flights, "{flight}").unwrap();
    }
    compare(&flights, 10_000);
}

/// Distinct queries, each modelled on one flight. Half are near misses, which the index must
/// turn down; the rest match their flight, and now and then another.
fn subscriptions(flights: &[Value], count: usize) -> String {
    let mut conditions = BTreeSet::new();
    let mut file = String::new();
    for (n, flight) in flights.iter().cycle().enumerate() {
        let [carrier, number, plane, dest] =
            ["carrier", "flight", "tailnum", "dest"].map(|field| &flight[field]);
        let (Some(delay), Some(air)) = (flight["dep_delay"].as_i64(), flight["air_time"].as_i64())
        else {
            continue;
        };
        let round = n / flights.len();
        let air = air
            + if (n + round).is_multiple_of(2) {
                0
            } else {
                1000 + round as i64
            };
        let condition = match (n / 2 + round / 2) % 3 {
            0 => format!("tailnum = {plane} and flight = {number} and air_time = {air}"),
            1 => format!(
                "carrier = {carrier} and flight = {number} and dep_delay between {delay} and {delay} + 1 and air_time = {air}"
            ),
            _ => format!(
                "tailnum = {plane} and dest in ({dest}, 'XXX') and (air_time = {air} or dep_delay > 5000) select flight, dest"
            ),
        };
        if conditions.insert(condition.clone()) {
            writeln!(file, "subscription s{n} = from flights where {condition};").unwrap();
        }
        if conditions.len() == count {
            break;
        }
    }
    file
}

fn compare(lines: &str, count: usize) {
    let flights: Vec<Value> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let broker = broker();
    let shell = Shell::connected(broker.url());
    shell
        .write("flights.ndjson", lines)
        .write("all.hk", subscriptions(&flights, count));

    let expected = shell
        .bash("harken run all.hk flights.ndjson --time time")
        .ok()
        .json();
    let per_event = expected.len() as f64 / flights.len() as f64;
    assert!(
        (0.7..2.0).contains(&per_event),
        "{per_event} results an event"
    );

    shell
        .bash("harken source add flights --time time && harken sub apply all.hk")
        .ok();
    let script = repository().join("tests/python/publish_and_listen.py");
    let found = shell
        .bash(&format!(
            "python3 '{}' \"$NATS_URL\" flights flights.ndjson",
            script.display()
        ))
        .ok()
        .json();
    assert_eq!(
        found
            .iter()
            .zip(&expected)
            .find(|(found, expected)| found != expected),
        None
    );
    assert_eq!(found.len(), expected.len());
}
