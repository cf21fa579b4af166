//! Bursts.

use harken_lang::{Time, Value};
use harken_mining::Random;

use crate::{Driver, field, number, value};

/// Random arrivals: so many seconds at each rate.
fn arrivals(seed: u64, parts: &[(f64, f64)]) -> Vec<Value> {
    let (mut random, mut start, mut events) = (Random::new(seed), 0.0, Vec::new());
    for &(seconds, rate) in parts {
        let mut now = start;
        start += seconds;
        while {
            now -= (1.0 - random.unit()).ln() / rate;
            now < start
        } {
            events.push(value!({"time": now}));
        }
    }
    events
}

fn seconds(burst: &Value, name: &str) -> f64 {
    Time::from_value(&field(burst, name)).unwrap().nanos() as f64 / 1e9
}

fn detect(using: Value, events: &[Value]) -> Vec<Value> {
    let mut driver = Driver::new("bursts.detect", using);
    driver.feed(events);
    driver.report()
}

#[test]
fn a_burst_within_a_burst_is_nested() {
    let events = arrivals(
        1,
        &[
            (3000.0, 1.0),
            (100.0, 2.2),
            (20.0, 9.0),
            (100.0, 2.2),
            (3000.0, 1.0),
        ],
    );
    let bursts = detect(value!({}), &events);
    let expected = [
        (1.0, 3000.0, 3220.0),
        (2.0, 3100.0, 3120.0),
        (3.0, 3100.0, 3120.0),
    ];
    assert_eq!(bursts.len(), expected.len(), "{bursts:?}");
    for (burst, (level, start, end)) in bursts.iter().zip(expected) {
        let off = (seconds(burst, "start") - start).abs() + (seconds(burst, "end") - end).abs();
        assert!(
            number(burst, "level") == level && off < 20.0 && number(burst, "weight") > 0.0,
            "{burst}"
        );
    }
    assert_eq!(detect(value!({"gamma": 100}), &events), []);
}

#[test]
fn a_stream_with_nothing_to_compare_has_none() {
    let regular = Vec::from_iter((0..500).map(|nth| value!({"time": nth / 7})));
    for events in [
        &regular[..0],
        &regular[..1],
        &regular[..7],
        &regular[..8],
        &regular,
    ] {
        assert_eq!(detect(value!({}), events), []);
        assert_eq!(Driver::new("bursts.watch", value!({})).feed(events), []);
    }
}

#[test]
fn a_sliding_window_gives_what_a_fresh_one_does() {
    let events = arrivals(
        2,
        &[
            (300.0, 1.0),
            (9.0, 9.0),
            (600.0, 1.0),
            (9.0, 9.0),
            (200.0, 1.0),
        ],
    );
    let mut driver = Driver::new("bursts.detect", value!({})).rows(600);
    driver.feed(&events);
    let fresh = detect(value!({}), &events[events.len() - 600..]);
    assert!(!fresh.is_empty() && driver.report() == fresh);
}

#[test]
fn watch_speaks_soon_after_a_burst_begins_and_once_for_each_level() {
    let events = arrivals(
        3,
        &[
            (1000.0, 1.0),
            (30.0, 5.0),
            (1000.0, 1.0),
            (30.0, 5.0),
            (300.0, 1.0),
        ],
    );
    let alerts = Driver::new("bursts.watch", value!({})).feed(&events);
    let first_level: Vec<_> = alerts
        .iter()
        .filter(|it| number(it, "level") == 1.0)
        .collect();
    assert!(first_level.len() == 2 && alerts.len() <= 4, "{alerts:?}");
    for (alert, start) in first_level.into_iter().zip([1000.0, 2030.0]) {
        assert!((seconds(alert, "start") - start).abs() < 8.0, "{alert}");
        assert!(
            (start..start + 6.0).contains(&seconds(alert, "end")),
            "{alert}"
        );
    }
}

#[test]
fn a_key_bursts_by_its_share_and_not_with_the_traffic() {
    let mut random = Random::new(4);
    let events = Vec::from_iter((0..3000).map(|nth| {
        let oil = if (2000..2100).contains(&nth) { 0.6 } else { 0.03 };
        let words = [("the", 1.0), ("bank", 0.1), ("oil", oil)].map(|(word, share)| (random.unit() < share).then_some(word));
        // Traffic is ten times as dense in the first thousand.
        value!({"time": nth + 9 * (nth - 1000).max(0), "word": Vec::from_iter(words.into_iter().flatten())})
    }));
    let mut watch = Driver::new("bursts.watch", value!({"key": "word"})).rows(1500);
    for bursts in [
        detect(value!({"key": "word"}), &events),
        watch.feed(&events),
    ] {
        assert!(!bursts.is_empty());
        for burst in bursts {
            assert!(
                field(&burst, "word") == "oil".into()
                    && (11_000.0..12_300.0).contains(&seconds(&burst, "end")),
                "{burst}"
            );
        }
    }
    watch.feed(&vec![value!({"time": 30_000}); 1500]);
    assert_eq!(watch.model.entries(), 1);
}
