//! With no limit and no gap, a lane gives the exact results.

use harken_lang::Path;
use harken_matcher::Timing;
use harken_shedding::{Lane, Offer};

use crate::stream::{Message, at, beyond, compile, exact, mixed, parsed, run, with};
use crate::subset::{ABSENCES, PRESENCES};

const OTHERS: &[&str] = &[
    "from a where v > 2 throttle 100ms by k",
    "from a as x then b as y within 200ms by k once",
    "from a as x where v > 3 times 2 or more then b as y within 900ms by k select k, count(x) as n",
    "from a as x join b as y within 100ms by k select x.k, y.v throttle 200ms by k",
    "from a window tumbling 300ms by k select k, count(), sum(v), avg(v), min(v), max(w), first(n), last(n)",
    "from a where w contains 'y' window tumbling 1s select count(distinct k) as d, median(v), collect(distinct v) as c, round(stddev(v), 6) as s",
    "from (a, b) window hopping 500ms every 200ms by w select w, count() as n, max(v), percentile(v, 0.9), window_start() as s having n > 12",
    "from a window hopping 100ms every 300ms select count(), window_end() as e",
    "from a window tumbling 500ms by each l as e, w select e, w, count() as c order by c desc limit 2",
    "from a each l as e where e > 0 window sliding 200ms by e select n, e, sum(e) as s, window_start() as since",
    "from a where k in table few window sliding 300ms by k select n, count() filter (where v > 4) as c, avg(v), min(v), collect(v) having c >= 2 throttle 100ms by k",
];

#[test]
fn a_full_budget_gives_the_results_of_the_reference() {
    for (seed, query) in (0..).zip(PRESENCES.iter().chain(ABSENCES).chain(OTHERS)) {
        for is_dated in [false, true] {
            let messages = mixed(seed, 700, is_dated);
            let mut lane = with(Lane::new(seed).at_the_beginning(), query, is_dated);
            let results = run(&mut lane, &messages, |_| false);
            let (found, wanted) = (parsed(&results), exact(query, &messages));
            assert!(!wanted.is_empty(), "{query} tests nothing");
            assert!(
                results
                    .iter()
                    .all(|it| it.share == 1.0 && it.bounds.is_empty()),
                "{query}"
            );
            // A filter delivers in the order of arrival.
            if compile("q", query).needs_order() || !is_dated {
                assert_eq!(found.len(), wanted.len(), "{query}");
                found
                    .iter()
                    .zip(&wanted)
                    .for_each(|(a, b)| assert_eq!(a, b, "{query}"));
            } else {
                assert_eq!(
                    (found.len(), beyond(found, &wanted)),
                    (wanted.len(), vec![]),
                    "{query}"
                );
            }
        }
    }
}

#[test]
fn results_name_their_causes_and_their_key() {
    let messages = [("a", 0), ("c", 1), ("b", 2)].map(|(on, ms)| Message::new(on, ms, r#""k":1"#));
    for (query, causes, key) in [
        ("from b", vec![2], None),
        ("from a join b within 1s by k", vec![0, 2], None),
        ("from c then b within 1s by k", vec![1, 2], None),
        (
            "from a window tumbling 1s by k select k as g, count(), count() * 2 as d",
            vec![],
            Some(vec!["g".into()]),
        ),
        (
            "from b window sliding 1s select count()",
            vec![2],
            Some(vec![]),
        ),
    ] {
        let results = run(&mut with(Lane::new(0), query, false), &messages, |_| false);
        let named: Vec<_> = results
            .iter()
            .map(|it| (it.causes.clone(), it.key.as_deref().map(<[_]>::to_vec)))
            .collect();
        assert_eq!(named, [(causes, key)], "{query}");
    }
}

#[test]
fn subscriptions_come_and_go_and_the_others_keep_their_state() {
    let (mut lane, mut out) = (Lane::new(0), Vec::new());
    for (tag, (name, query)) in (0..).zip([
        ("one", "from b"),
        ("two", "from b where k = 1"),
        ("pair", "from a join b within 1s by k"),
    ]) {
        lane.add(compile(name, query), 0, tag).unwrap();
    }
    lane.offer(Message::new("a", 0, r#""k":1"#).offer(0), &mut out)
        .unwrap();
    assert!(lane.remove(compile("one", "from b").topic()));
    lane.add(compile("two", "from b where k < 2"), 0, 9)
        .unwrap();
    lane.offer(Message::new("b", 1, r#""k":1"#).offer(1), &mut out)
        .unwrap();
    assert_eq!(out.iter().map(|it| it.tag).collect::<Vec<_>>(), [2, 9]);
    assert!(lane.reads("a") && !lane.reads("c"));
    assert!(
        ["two", "pair"]
            .iter()
            .all(|it| lane.remove(compile(it, "from b").topic()))
    );
    assert!(lane.is_empty() && !lane.reads("b"));
}

#[test]
fn events_that_the_engine_refuses_are_ignored() {
    let mut lane = with(
        Lane::new(0).at_the_beginning(),
        "from a window tumbling 1s select count()",
        true,
    );
    let (good, mut out) = (Message::new("a", 500, r#""k":1"#), Vec::new());
    lane.offer(good.offer(0), &mut out).unwrap();
    let early = Message::new("a", 7_200_000, r#""k":1"#).json;
    let late = Message::new("a", 100, r#""k":1"#).json;
    let mut is_read = Vec::new();
    for json in ["", "[1]", "{\"t\":", "{}", r#"{"t":"noon"}"#, &early, &late] {
        is_read.push(
            lane.offer(Offer::new("a", json.as_bytes(), at(500), 1), &mut out)
                .is_ok(),
        );
    }
    assert_eq!(is_read, [false, false, false, false, false, true, true]);
    lane.tick(at(86_400_000), &mut out);
    assert_eq!(
        out.iter().map(|it| &it.data[..]).collect::<Vec<_>>(),
        [br#"{"count":1}"#]
    );
}

#[test]
fn a_source_that_comes_to_date_its_events_is_not_late() {
    let mut lane = with(
        Lane::new(0),
        "from a window tumbling 1s select count()",
        false,
    );
    lane.tick(at(60_000), &mut Vec::new());
    lane.put_source("a".parse().unwrap(), Timing::field(Path::key("t")));
    let old = Message {
        arrived: at(60_001),
        ..Message::new("a", 500, r#""k":1"#)
    };
    assert_eq!(run(&mut lane, &[old], |_| false).len(), 1);
}

#[test]
fn a_held_source_holds_the_deadline() {
    let mut lane = with(
        Lane::new(0).at_the_beginning(),
        "from a then no b within 1s by k",
        false,
    );
    let (source, mut out) = ("b".parse().unwrap(), Vec::new());
    lane.offer(Message::new("a", 0, r#""k":1"#).offer(0), &mut out)
        .unwrap();
    lane.hold_source(&source, at(500));
    lane.tick(at(2000), &mut out);
    assert!(out.is_empty());
    lane.release_source(&source);
    lane.tick(at(2001), &mut out);
    assert_eq!(out.len(), 1);
}

#[test]
fn an_event_that_is_offered_again_with_its_time_respelled_counts_once() {
    let (mut lane, mut out) = (with(Lane::new(0), "from a", true), Vec::new());
    for ms in 0..100 {
        let misdated = Offer::new("a", br#"{"t":"noon"}"#, at(ms), ms as u64);
        assert!(lane.offer(misdated, &mut out).is_err());
        lane.offer(
            Message::new("a", ms, r#""k":1"#).offer(ms as usize),
            &mut out,
        )
        .unwrap();
    }
    // The first had drawn its lot before it was read.
    assert_eq!((out.len(), lane.totals().taken), (100, 101));
}
