//! Estimates are unbiased, and their bounds hold about as often as they say.

use std::collections::HashMap;

use fastrand::Rng;
use harken_lang::Path;
use harken_shedding::{Budget, Lane};

use crate::stream::{Message, at, data, number, run, with};

const COLUMNS: &str = "select k, count() as n, sum(v) as total, sum(d) as drift, avg(v) as mean";

/// 1,000 events a second, and 3,000 in every third. Keys are skewed, and `v` is exponential.
fn stream(seconds: i64) -> Vec<Message> {
    let mut rng = Rng::with_seed(7);
    let instants =
        (0..seconds * 1000).flat_map(|ms| vec![ms; if ms / 1000 % 3 == 2 { 3 } else { 1 }]);
    let message = |ms| {
        let (key, value) = (
            rng.u8(..6).min(rng.u8(..6)),
            (-100.0 * (1.0 - rng.f64()).ln()).round(),
        );
        Message::new(
            "a",
            ms,
            &format!(r#""k":{key},"v":{value},"d":{}"#, rng.i8(-9..10)),
        )
    };
    instants.map(message).collect()
}

/// For each column: how often its bounds held, and the sum of its estimates over that of the truths.
/// The truths are a lane's with no limit, which `exact` holds to the reference.
fn judge(
    window: &str,
    seeds: u64,
    budget: Budget,
    is_skipped: fn(usize) -> bool,
) -> Vec<(String, f64, f64)> {
    let query = format!("from a window {window} by k {COLUMNS}");
    let mut messages = stream(12);
    // One event at an instant, so that a sliding window's time and key name its result.
    if window.starts_with("sliding") {
        messages.dedup_by_key(|it| it.time);
    }
    let name = |it: &harken_shedding::Provisional| (it.time, Path::key("k").read(&data(it)));
    let whole = run(
        &mut with(Lane::new(0).at_the_beginning(), &query, false),
        &messages,
        |_| false,
    );
    let truths: HashMap<_, _> = whole.iter().map(|it| (name(it), data(it))).collect();
    let mut tallies = std::collections::BTreeMap::<String, [f64; 4]>::new();
    for seed in 0..seeds {
        let mut lane = with(Lane::new(seed).at_the_beginning(), &query, false);
        lane.set_budget(budget);
        for result in run(&mut lane, &messages, is_skipped) {
            for bound in &result.bounds {
                let (truth, estimate) = (
                    number(&truths[&name(&result)], &bound.column),
                    number(&data(&result), &bound.column),
                );
                if let (Some(low), Some(high)) = (bound.low, bound.high) {
                    let tally = tallies.entry(bound.column.to_string()).or_default();
                    let held = f64::from((low..=high).contains(&truth));
                    *tally = [
                        tally[0] + 1.0,
                        tally[1] + held,
                        tally[2] + estimate,
                        tally[3] + truth,
                    ];
                }
            }
        }
    }
    assert!(
        tallies.len() == 4 && tallies.values().all(|it| it[0] > 200.0),
        "{tallies:?}"
    );
    let judged = tallies
        .into_iter()
        .map(|(column, it)| (column, it[1] / it[0], it[2] / it[3]))
        .collect();
    println!("{window}: {judged:.3?}");
    judged
}

fn assert_fair(judged: &[(String, f64, f64)]) {
    for (column, held, ratio) in judged {
        assert!((0.92..0.99).contains(held), "{column} held in {held}");
        // The drift is about nothing, so its ratio says little.
        assert!(
            column == "drift" || (ratio - 1.0).abs() < 0.03,
            "{column} is off by {ratio}"
        );
    }
}

#[test]
fn bounds_hold_for_a_sample_whose_rate_changes() {
    assert_fair(&judge("tumbling 1s", 12, Budget::per_second(400.0), |_| {
        false
    }));
    assert_fair(&judge(
        "hopping 2s every 500ms",
        8,
        Budget::per_second(200.0),
        |_| false,
    ));
    assert_fair(&judge("sliding 1s", 6, Budget::per_second(500.0), |_| {
        false
    }));
}

#[test]
fn bounds_hold_across_gaps_that_are_like_the_rest() {
    assert_fair(&judge(
        "tumbling 250ms",
        3,
        Budget::per_second(500.0),
        |at| at % 40 >= 15,
    ));
}

#[test]
fn having_is_judged_on_scaled_values() {
    let mut lane = with(
        Lane::new(1).at_the_beginning(),
        "from a window tumbling 1s select count() as n having n > 2000",
        false,
    );
    lane.set_budget(Budget::per_second(300.0));
    let results = run(&mut lane, &stream(9), |_| false);
    let seconds: Vec<_> = results
        .iter()
        .map(|it| (it.time.unwrap() - at(0)).to_std().as_secs())
        .collect();
    assert_eq!(seconds, [2, 5, 8]);
    assert!(
        results.iter().all(|it| (0.05..0.2).contains(&it.share)),
        "{results:?}"
    );
}

#[test]
fn the_event_that_a_sliding_window_reports_on_stands_only_for_itself() {
    let mut lane = with(
        Lane::new(1),
        "from a window sliding 1s by k select count() as n having n >= 2",
        false,
    );
    lane.set_budget(Budget::per_second(50.0));
    let lone: Vec<_> = (0..3000)
        .map(|ms| Message::new("a", ms, &format!(r#""k":{ms}"#)))
        .collect();
    assert_eq!(run(&mut lane, &lone, |at| at % 100 > 50), []);
}

#[test]
fn a_window_that_began_before_the_lane_has_no_upper_bound() {
    let mut lane = with(
        Lane::new(1),
        "from a window tumbling 1s select count() as n",
        false,
    );
    let results = run(&mut lane, &stream(2)[750..], |_| false);
    let [partial, whole] = &results[..] else {
        panic!("{results:?}")
    };
    assert_eq!(number(&data(partial), "n"), 250.0);
    assert_eq!(
        (partial.bounds[0].low, partial.bounds[0].high),
        (Some(250.0), None)
    );
    assert!((partial.share - 0.25).abs() < 0.01);
    assert_eq!(
        (number(&data(whole), "n"), whole.share, whole.bounds.len()),
        (1000.0, 1.0, 0)
    );
}

#[test]
fn extremes_and_distinct_counts_are_bounded_on_one_side() {
    let query = "from a window tumbling 1s select min(v), max(v), count(distinct v), median(v)";
    let whole = run(
        &mut with(Lane::new(1).at_the_beginning(), query, false),
        &stream(5),
        |_| false,
    );
    let mut lane = with(Lane::new(1).at_the_beginning(), query, false);
    lane.set_budget(Budget::per_second(300.0));
    let results = run(&mut lane, &stream(5), |_| false);
    assert_eq!(results.len(), 5);
    for (result, truth) in results.iter().zip(whole.iter().map(data)) {
        let [min, max, distinct, median] = &result.bounds[..] else {
            panic!("{result:?}")
        };
        assert!(min.low.is_none() && min.high.unwrap() >= number(&truth, "min"));
        assert!(max.high.is_none() && max.low.unwrap() <= number(&truth, "max"));
        assert!(distinct.high.is_none() && distinct.low.unwrap() < number(&truth, "count"));
        assert_eq!((median.low, median.high), (None, None));
        assert!((number(&data(result), "median") / number(&truth, "median") - 1.0).abs() < 0.3);
    }
}
