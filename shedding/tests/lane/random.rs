//! Random queries of every tier, over lists, nulls and mixed types.

use fastrand::Rng;
use harken_lang::Value;
use harken_shedding::{Budget, Lane, Strategy, classify};

use crate::generate;
use crate::stream::{Message, Results, beyond, compile, exact, parsed, run, with};

/// Queries that a lane takes, with their events.
fn cases(count: u64) -> impl Iterator<Item = (u64, String, Strategy, Vec<Message>)> {
    let times = std::env::var("HARKEN_SEEDS").map_or(1, |it| it.parse().unwrap());
    (0..count * times).filter_map(|seed| {
        let mut rng = Rng::with_seed(seed);
        let statement = generate::subscriptions(&mut rng, 1, false);
        let query = statement
            .split_once(" = ")?
            .1
            .trim_end()
            .trim_end_matches(';');
        let strategy = classify(&compile("q", query)).ok()?;
        let messages = generate::events(&mut rng).into_iter().map(|it| it.0);
        Some((seed, query.into(), strategy, messages.collect()))
    })
}

/// A standard deviation's last digits depend on how it is computed.
fn rounded(results: Results) -> Results {
    fn round(value: &Value) -> Value {
        match value {
            Value::Number(it) => ((it.to_f64() * 1e6).round() / 1e6).into(),
            Value::Object(it) => it
                .iter()
                .map(|(name, it)| (name.clone(), round(it)))
                .collect::<harken_lang::Object>()
                .into(),
            _ => value.clone(),
        }
    }
    results
        .iter()
        .map(|(time, data)| (*time, round(data)))
        .collect()
}

#[test]
fn with_a_full_budget_they_agree_with_the_reference() {
    let mut results = [0; 4];
    for (seed, query, strategy, messages) in cases(1000) {
        let mut lane = with(Lane::new(seed).at_the_beginning(), &query, false);
        let found = rounded(parsed(&run(&mut lane, &messages, |_| false)));
        assert_eq!(found, rounded(exact(&query, &messages)), "{seed}: {query}");
        results[strategy as usize] += found.len();
    }
    assert!(results.iter().all(|it| *it > 300), "{results:?}");
}

#[test]
fn all_but_estimates_stay_within_the_exact_results() {
    let mut results = [0; 3];
    for (seed, query, strategy, messages) in cases(1000) {
        if strategy == Strategy::Scaled || query.contains(" throttle") || query.contains(" once") {
            continue;
        }
        let wanted = rounded(exact(&query, &messages));
        let mut slow = with(Lane::new(seed).at_the_beginning(), &query, false);
        slow.set_budget(Budget::per_second(0.4));
        let small = with(Lane::new(seed).at_the_beginning().stored(4), &query, false);
        let late = with(Lane::new(seed), &query, false);
        // After a gap a step may take a later event than the exact one, which is no absence.
        let takes_first = strategy == Strategy::Partners
            && !["then no ", "then next ", " join "]
                .iter()
                .any(|it| query.contains(it));
        let lanes = [slow, small, late]
            .into_iter()
            .take(if takes_first { 2 } else { 3 });
        for (at, mut lane) in lanes.enumerate() {
            let is_skipped = |position| at == 2 && (position < 3 || position % 13 == 0);
            let found = rounded(parsed(&run(&mut lane, &messages, is_skipped)));
            results[at] += found.len();
            assert_eq!(beyond(found, &wanted), [], "{seed}, lane {at}: {query}");
        }
    }
    assert!(results.iter().all(|it| *it > 300), "{results:?}");
}
