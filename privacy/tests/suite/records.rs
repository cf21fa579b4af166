use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use harken_privacy::records::{Field, Generaliser, Level};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::{assert_rate, refusal};

fn places() -> Vec<Level> {
    let paths = [
        vec!["Lyon", "France", "EU"],
        vec!["Nice", "France", "EU"],
        vec!["Bonn", "Germany", "EU"],
        vec!["Oslo", "Norway"],
    ];
    Level::taxonomy(paths).unwrap()
}

fn generalised(level: Level, value: Value) -> Value {
    let generaliser = Generaliser::new(2, vec![Field::identifying("x", vec![level])]).unwrap();
    let row = json!({"x": value});
    generaliser.release(&[row.clone(), row]).rows[0]["x"].clone()
}

#[test]
fn levels_keep_what_they_say() {
    let hour = || Level::Time(Duration::from_secs(3600));
    let ages = || Level::Intervals(vec![18.0, 65.0]);
    let cases = [
        (Level::Exact, json!(1.0), json!(1)),
        (Level::Exact, json!(-0.0), json!(0)),
        (Level::Exact, json!(u64::MAX), json!(u64::MAX)),
        (Level::Round(1000.0), json!(51_499), json!(51_000)),
        (Level::Round(0.1), json!(0.31), json!(0.3)),
        (Level::Round(10.0), json!(-3), json!(0)),
        (Level::Bands(10.0), json!(30), json!("30..40")),
        (Level::Bands(10.0), json!(39.9), json!("30..40")),
        (Level::Bands(10.0), json!(-0.5), json!("-10..0")),
        (Level::Bands(0.1), json!(0.3), json!("0.3..0.4")),
        (ages(), json!(17), json!("..18")),
        (ages(), json!(18), json!("18..65")),
        (ages(), json!(65), json!("65..")),
        (
            hour(),
            json!("2024-05-06T10:59:59.9+02:00"),
            json!("2024-05-06T08:00:00Z"),
        ),
        (
            hour(),
            json!("1969-12-31T23:30:00Z"),
            json!("1969-12-31T23:00:00Z"),
        ),
        (
            Level::Month,
            json!("2024-06-01T00:30:00+02:00"),
            json!("2024-05"),
        ),
        (Level::Year, json!("1984-02-29"), json!("1984")),
        (Level::Prefix(2), json!("Åbo 20100"), json!("Åb*")),
        (Level::Prefix(3), json!(90210), json!("902*")),
        (places().remove(0), json!("Lyon"), json!("France")),
        (places().remove(1), json!("Lyon"), json!("EU")),
        (places().remove(1), json!("Oslo"), json!("Norway")),
        (Level::Suppress, Value::Null, json!("*")),
    ];
    for (level, value, expected) in cases {
        assert_eq!(
            generalised(level.clone(), value.clone()),
            expected,
            "{level:?} of {value}"
        );
    }
}

#[test]
fn what_a_level_cannot_take_becomes_null() {
    let cases = [
        (Level::Exact, json!(["a"])),
        (Level::Round(10.0), json!("51499")),
        (Level::Round(1e-300), json!(1e300)),
        (Level::Bands(10.0), json!([31])),
        (Level::Year, json!("soon")),
        (Level::Time(Duration::MAX), json!("1900-01-01T00:00:00Z")),
        (Level::Prefix(9), json!({"name": "Ada"})),
        (places().remove(0), json!("Atlantis")),
    ];
    for (level, value) in cases {
        assert_eq!(generalised(level, value), Value::Null);
    }
}

#[test]
fn only_rare_rows_are_made_coarser_and_only_the_rest_suppressed() {
    let city = Field::identifying("home.city", [vec![Level::Exact], places()].concat());
    let rows = ["Lyon", "Lyon", "Nice", "Bonn", "Oslo"]
        .map(|city| json!({"home": {"city": city, "street": "x"}}));
    let release = Generaliser::new(2, vec![city]).unwrap().release(&rows);
    let mut released: Vec<_> = release.rows.iter().map(Value::to_string).collect();
    released.sort();
    assert_eq!(
        released,
        ["EU", "EU", "Lyon", "Lyon"].map(|it| format!(r#"{{"home.city":"{it}"}}"#))
    );
    assert_eq!(release.suppressed, 1);
}

#[test]
fn one_person_is_no_crowd() {
    let age = Field::identifying("age", vec![Level::Exact]);
    let by_row = Generaliser::new(2, vec![age]).unwrap();
    let rows =
        [json!(7), json!(7.0), json!("7"), Value::Null].map(|id| json!({"id": id, "age": 40}));
    assert_eq!(by_row.release(&rows).suppressed, 0);
    assert_eq!(
        by_row.distinct_by("id").unwrap().release(&rows).suppressed,
        4
    );
}

#[test]
fn the_order_of_rows_says_nothing() {
    let fields = vec![
        Field::identifying("age", vec![Level::Exact]),
        Field::other("n", Level::Exact),
    ];
    let generaliser = Generaliser::new(2, fields).unwrap();
    let rows = [0, 1, 2, 3].map(|n| json!({"n": n}));
    let stays_first = (0..2000).filter(|_| generaliser.release(&rows).rows[0]["n"] == 0);
    assert_rate(stays_first.count(), 2000, 0.25);
}

#[test]
fn declarations_that_would_leak_are_refused() {
    let exact = |name| Field::identifying(name, vec![Level::Exact]);
    let other = |name| Field::other(name, Level::Exact);
    let cases = [
        (1, vec![exact("a")], "k must be 2 or more"),
        (2, vec![other("a")], "no field is declared as identifying"),
        (2, vec![exact("a"), other("a")], "declared twice"),
        (2, vec![exact("home.zip"), other("home")], "holds the other"),
        (2, vec![Field::identifying("a", vec![])], "has no level"),
        (
            2,
            vec![exact("a"), Field::other("b", Level::Round(f64::NAN))],
            "above 0",
        ),
        (
            2,
            vec![
                exact("a"),
                Field::other("b", Level::Intervals(vec![2.0, 1.0])),
            ],
            "each above",
        ),
    ];
    for (k, fields, expected) in cases {
        assert!(
            refusal(Generaliser::new(k, fields)).contains(expected),
            "{expected}"
        );
    }
    let generaliser = Generaliser::new(2, vec![exact("a"), other("user")]).unwrap();
    assert!(refusal(generaliser.distinct_by("user.id")).contains("tells people apart"));
    assert!(refusal(Level::taxonomy([["a", "b"], ["a", "c"]])).contains("two places"));
}

fn rows() -> impl Strategy<Value = Vec<Value>> {
    let field =
        |values: Value| prop::option::weighted(0.9, select(values.as_array().unwrap().clone()));
    let row = (
        field(json!([0, -0.0, 1, 1.0, 7, 12, 25, "1", null, [1], {"a": 1}])),
        field(json!(["Lyon", "Nice", "Bonn", "Oslo", "Atlantis", 3])),
        field(json!([1, 2, 3, 4, 5, 6])),
    );
    prop::collection::vec(row, 0..60).prop_map(|rows| {
        let row = |(n, (age, city, person))| {
            let fields = [
                ("n", Some(json!(n))),
                ("age", age),
                ("city", city),
                ("person", person),
            ];
            fields
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)))
                .collect()
        };
        rows.into_iter().enumerate().map(row).collect()
    })
}

/// Whether the `label` of an age is true of it.
fn describes(label: &Value, age: &Value) -> bool {
    match label.as_str().and_then(|it| it.split_once("..")) {
        Some((low, high)) => {
            (low.parse().unwrap()..high.parse().unwrap()).contains(&age.as_f64().unwrap())
        }
        None if label.is_null() => !age.is_number(),
        None => label == "*" || label == age || label.is_number() && label.as_f64() == age.as_f64(),
    }
}

proptest! {
    /// The check reads the release as a recipient would, as text. `n` leads it back to the input.
    #[test]
    fn every_release_is_k_anonymous_and_true(
        rows in rows(),
        k in 2usize..6,
        depth in (1usize..=4, 1usize..=4),
        by_person: bool,
    ) {
        let ages = [Level::Exact, Level::Bands(5.0), Level::Bands(20.0), Level::Suppress];
        let cities = [vec![Level::Exact], places(), vec![Level::Suppress]].concat();
        let fields = vec![
            Field::identifying("age", ages[..depth.0].to_vec()),
            Field::identifying("city", cities[..depth.1].to_vec()),
            Field::other("n", Level::Exact),
        ];
        let mut generaliser = Generaliser::new(k, fields).unwrap();
        if by_person {
            generaliser = generaliser.distinct_by("person").unwrap();
        }
        let release = generaliser.release(&rows);

        let mut crowds = BTreeMap::<String, BTreeSet<u64>>::new();
        let mut released = BTreeSet::new();
        for row in &release.rows {
            let mut rest = row.as_object().unwrap().clone();
            let n = rest.remove("n").unwrap().as_u64().unwrap();
            let input = &rows[n as usize];
            prop_assert!(released.insert(n));
            prop_assert!(rest.len() == 2 && rest.contains_key("age") && rest.contains_key("city"));
            prop_assert!(describes(&row["age"], &input["age"]), "{row} from {input}");
            let who = if by_person { input["person"].as_u64() } else { Some(n) };
            crowds.entry(Value::from(rest).to_string()).or_default().extend(who);
        }
        prop_assert!(crowds.values().all(|crowd| crowd.len() >= k), "{crowds:?}");
        prop_assert_eq!(release.rows.len() + release.suppressed, rows.len());
        if depth == (4, 4) && !by_person {
            prop_assert!(release.suppressed < k, "rows that could have left as stars were held back");
        }
    }
}
