//! The built-in models on public data, with their defaults, beside outside figures.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::shell::{Shell, repository};

fn shared(name: &str) -> String {
    let folder = std::env::var("HARKEN_SHARED").expect("HARKEN_SHARED names a folder");
    format!("{folder}/data/{name}")
}

fn run(tail: &str, file: &str) -> Vec<Value> {
    let done = Shell::new()
        .harken(&["run", &format!("from data {tail}"), &shared(file)])
        .ok();
    assert_eq!(done.stderr, "");
    done.json()
        .into_iter()
        .map(|mut it| it["data"].take())
        .collect()
}

/// The figures are river 0.27's: `GaussianNB`, `HoeffdingTreeClassifier`, and the mean of
/// `ARFClassifier` with three seeds.
#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn classifiers_are_within_a_point_of_river() {
    for (file, label, rows, figures) in [
        ("elec2.csv.gz", "class", 45_312, [73.19, 76.29, 85.08]),
        ("phishing.csv", "is_phishing", 1250, [88.47, 87.99, 90.28]),
    ] {
        for (kind, river) in ["naive_bayes", "hoeffding_tree", "ensemble"]
            .into_iter()
            .zip(figures)
        {
            let results = run(
                &format!(r#"run {kind}.evaluate using label = "{label}""#),
                file,
            );
            assert_eq!(
                (results.len(), &results[0]["prediction"]),
                (rows, &Value::Null)
            );
            let percent = |guess: &dyn Fn(&[Value]) -> &Value| {
                let right = results
                    .windows(2)
                    .filter(|pair| *guess(pair) == pair[1][label]);
                100.0 * right.count() as f64 / (rows - 1) as f64
            };
            let (own, no_change) = (
                percent(&|it| &it[1]["prediction"]),
                percent(&|it| &it[0][label]),
            );
            println!("{file}, {kind}: {own:.2}%; river {river}%; no change {no_change:.2}%");
            assert!(own >= river - 1.0, "{file}, {kind}: {own}");
        }
    }
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn itemsets_and_rules_are_mlxtends_in_every_position() {
    let script = repository().join("tests/tests/suite/against_mlxtend.py");
    for (baskets, rows, slide, windows) in [
        (9835, 9835, 1, 1),
        (9835, 2000, 100, 79),
        (1060, 1000, 1, 61),
    ] {
        let window = format!("from data window rows {rows} every {slide} run association_rules");
        let done = Shell::new().bash(&format!(
            "set -e; zcat '{}' | sed -n 1,{baskets}p > baskets.ndjson
             for task in itemsets mine; do harken run '{window}.'$task baskets.ndjson > $task.ndjson; done
             python3 '{}' {rows} {slide} baskets.ndjson itemsets.ndjson mine.ndjson",
            shared("groceries.ndjson.gz"),
            script.display(),
        ));
        assert_eq!(done.ok().stdout, format!("{windows} windows agree\n"));
    }
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn the_well_log_has_these_hits_and_misses() {
    let marked: Value =
        serde_json::from_slice(&std::fs::read(shared("change_points.json")).unwrap()).unwrap();
    let marked: Vec<u64> = serde_json::from_value(marked["well_log"]["agreed"].clone()).unwrap();
    let alarms = run("run change.detect", "well_log.csv");
    let mut alarms: Vec<u64> = alarms
        .iter()
        .map(|it| it["index"].as_u64().unwrap())
        .collect();
    // An alarm answers for one change: the earliest in the 32 readings before it.
    let (hits, misses): (Vec<u64>, Vec<u64>) = marked.iter().partition(|&&change| {
        let found = alarms
            .iter()
            .position(|alarm| (change..=change + 32).contains(alarm));
        found.map(|at| alarms.remove(at)).is_some()
    });
    assert_eq!(
        json!({"hits": hits, "misses": misses, "other alarms": alarms}),
        json!({"hits": [179, 255, 311, 343, 402], "misses": [281, 412, 422, 432], "other alarms": [495]})
    );
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn three_great_earthquakes_are_among_the_heaviest_short_bursts() {
    let second = |time: &str| time.parse::<Timestamp>().unwrap().as_second();
    let span = |burst: &Value| ["start", "end"].map(|end| second(burst[end].as_str().unwrap()));
    let mut bursts = run(
        "window rows 23412 run bursts.detect",
        "earthquakes_1965_2016.ndjson.gz",
    );
    bursts.retain(|burst| span(burst)[1] - span(burst)[0] < 60 * 86_400);
    bursts.sort_by(|a, b| {
        b["weight"]
            .as_f64()
            .partial_cmp(&a["weight"].as_f64())
            .unwrap()
    });
    for day in ["2004-12-26", "2010-02-27", "2011-03-11"] {
        let time = second(&format!("{day}T00:00:00Z"));
        assert!(
            bursts[..10]
                .iter()
                .map(span)
                .any(|[start, end]| (start..=end).contains(&time)),
            "{day}"
        );
    }
}

#[test]
#[ignore = "reads public data from the folder in HARKEN_SHARED"]
fn communities_are_the_football_conferences() {
    let groups = std::fs::read_to_string(shared("football_groups.csv")).unwrap();
    let cells = groups
        .lines()
        .skip(1)
        .map(|line| line.split(',').map(str::parse::<u64>));
    let truth: BTreeMap<u64, u64> = cells
        .map(|mut it| (it.next().unwrap().unwrap(), it.next().unwrap().unwrap()))
        .collect();
    let mut pairs = Vec::new();
    for community in run(
        "window rows 613 run communities.track",
        "football_edges.csv",
    ) {
        let members = community["members"].as_array().unwrap().iter();
        pairs.extend(members.map(|node| {
            (
                truth[&node.as_u64().unwrap()],
                community["id"].as_u64().unwrap(),
            )
        }));
    }
    assert_eq!(pairs.len(), truth.len());
    let entropy = |side: fn((u64, u64)) -> (u64, u64)| {
        let mut shares = BTreeMap::<_, f64>::new();
        pairs
            .iter()
            .for_each(|&pair| *shares.entry(side(pair)).or_default() += 1.0 / pairs.len() as f64);
        -shares.values().map(|share| share * share.ln()).sum::<f64>()
    };
    let apart = entropy(|(group, _)| (group, 0)) + entropy(|(_, id)| (0, id));
    let nmi = 2.0 * (apart - entropy(|both| both)) / apart;
    assert!(nmi >= 0.88, "{nmi}");
}
