//! Work and state stay within their bounds, and go where they do most good.

use fastrand::Rng;
use harken_lang::Path;
use harken_matcher::Timing;
use harken_shedding::{Budget, Lane, Provisional};

use crate::stream::{Message, at, compile, run, with};

/// Ten seconds, with 1,000 events in each.
fn steady(mut event: impl FnMut(i64) -> (&'static str, String)) -> Vec<Message> {
    let message = |ms| {
        let (subject, fields) = event(ms);
        Message::new(subject, ms, &fields)
    };
    (0..10_000).map(message).collect()
}

fn lane_of(queries: &[(&str, u8)], units: f64) -> Lane {
    let mut lane = Lane::new(3).at_the_beginning();
    for (tag, (query, priority)) in (0..).zip(queries) {
        lane.add(compile(&format!("q{tag}"), query), *priority, tag)
            .unwrap();
    }
    lane.set_budget(Budget::per_second(units));
    lane
}

fn count(results: &[Provisional], tag: u64) -> usize {
    results.iter().filter(|it| it.tag == tag).count()
}

#[test]
fn a_filter_uses_its_budget_and_tells_its_share() {
    let mut lane = lane_of(&[("from a", 0)], 400.0);
    let results = run(&mut lane, &steady(|_| ("a", r#""k":1"#.into())), |at| {
        at % 100 >= 50
    });
    let totals = lane.totals();
    assert!((3300..=4110).contains(&totals.work), "{totals:?}");
    assert_eq!(
        (totals.taken + totals.shed, totals.skipped, totals.results),
        (5000, 5000, results.len() as u64)
    );
    let later = &results[results.len() / 2..];
    let told = later.iter().map(|it| it.share).sum::<f64>() / later.len() as f64;
    assert!(
        (told - results.len() as f64 / 10_000.0).abs() < 0.03,
        "{told} of {}",
        results.len()
    );
}

#[test]
fn no_budget_gives_nothing_until_there_is_one() {
    let (mut lane, messages) = (
        lane_of(&[("from a", 0)], 0.0),
        steady(|_| ("a", r#""k":1"#.into())),
    );
    let mut out = Vec::new();
    (0..500).for_each(|at| lane.offer(messages[at].offer(at), &mut out).unwrap());
    assert_eq!(out, []);
    lane.set_budget(Budget::UNLIMITED);
    assert_eq!(run(&mut lane, &messages[500..600], |_| false).len(), 100);
}

#[test]
fn a_higher_priority_is_served_first() {
    let queries = [
        ("from a", 1),
        ("from a", 9),
        ("from a join a within 50ms select k", 0),
    ];
    let results = run(
        &mut lane_of(&queries, 3000.0),
        &steady(|_| ("a", r#""k":1"#.into())),
        |_| false,
    );
    assert_eq!(count(&results, 1), 10_000);
    assert!(
        (3000..5000).contains(&count(&results, 0)),
        "{}",
        count(&results, 0)
    );
    assert!(count(&results, 2) < 500, "{}", count(&results, 2));
}

#[test]
fn a_flood_does_not_starve_a_quiet_peer() {
    let messages = steady(|ms| (if ms % 50 == 0 { "b" } else { "a" }, r#""k":1"#.into()));
    let results = run(
        &mut lane_of(&[("from a", 0), ("from b", 0)], 400.0),
        &messages,
        |_| false,
    );
    assert!(
        count(&results, 1) >= 195 && count(&results, 0) < 2000,
        "{}",
        count(&results, 1)
    );
}

#[test]
fn events_with_no_partner_are_shed_first() {
    let mut rng = Rng::with_seed(1);
    let messages = steady(|ms| {
        let key = if rng.u8(..10) == 0 {
            rng.i64(-40..0)
        } else {
            ms
        };
        (["a", "b"][rng.usize(..2)], format!(r#""k":{key}"#))
    });
    for query in [
        "from a join b within 500ms by k",
        "from a then b within 500ms by k",
    ] {
        let all = run(
            &mut lane_of(&[(query, 0)], f64::INFINITY),
            &messages,
            |_| false,
        )
        .len();
        // A random quarter of the events would give a sixteenth of the pairs.
        let kept = run(&mut lane_of(&[(query, 0)], 250.0), &messages, |_| false).len();
        assert!(kept * 10 > all * 7, "{query}: {kept} of {all}");
    }
}

#[test]
fn keys_that_come_once_on_each_side_are_kept_in_pairs() {
    let messages = steady(|ms| match ms % 2 {
        0 => ("a", format!(r#""k":{ms}"#)),
        _ => ("b", format!(r#""k":{}"#, ms - 101)),
    });
    let mut lane = lane_of(&[("from a join b within 500ms by k", 0)], 300.0);
    let pairs = run(&mut lane, &messages, |_| false).len() as u64;
    assert!(
        pairs * 2 > lane.totals().taken * 7 / 10,
        "{pairs} of {:?}",
        lane.totals()
    );
}

#[test]
fn a_seed_fixes_the_results() {
    let messages = steady(|ms| (["a", "b"][ms as usize % 2], format!(r#""k":{}"#, ms % 37)));
    let queries = [
        ("from a", 0),
        ("from a join b within 100ms by k", 0),
        ("from a window tumbling 1s by k select k, count()", 0),
    ];
    let [one, other] = [(); 2].map(|()| run(&mut lane_of(&queries, 600.0), &messages, |_| false));
    assert!(one == other && (0..3).all(|tag| count(&one, tag) > 0));
}

#[test]
fn state_is_bounded_when_every_key_is_new() {
    // Key frequencies come on top of what is stored.
    const FREQUENCIES: usize = 4 * 8192;
    for (query, most) in [
        ("from a join b within 1d by k", 100 + FREQUENCIES),
        ("from a then b within 1d by k", 100 + FREQUENCIES),
        ("from a window tumbling 1d by k select count()", 100),
        ("from a window tumbling 1d select collect(k)", 100),
        (
            "from a window sliding 1d by k select count() as n having n > 1",
            102,
        ),
        (
            "from a window tumbling 1d by k select count() as n having n < 2",
            100,
        ),
        ("from a window sliding 1ms select k throttle 1d by k", 110),
        ("from a throttle 1d by k", 100),
    ] {
        let (mut lane, mut out) = (with(Lane::new(0).stored(100), query, false), Vec::new());
        let events = if most > FREQUENCIES { 100_000 } else { 2000 };
        for ms in 0..events {
            lane.offer(
                Message::new(["a", "b"][ms % 2], ms as i64, &format!(r#""k":{ms}"#)).offer(ms),
                &mut out,
            )
            .unwrap();
            assert!(
                ms % 97 > 0 || lane.entries() <= most,
                "{query}: {}",
                lane.entries()
            );
        }
    }
}

#[test]
fn events_do_not_pile_up_behind_a_stalled_source() {
    let (mut lane, mut out) = (
        lane_of(&[("from a then no b within 1s by k", 0)], f64::INFINITY),
        Vec::new(),
    );
    lane.put_source("a".parse().unwrap(), Timing::arrival());
    lane.put_source(
        "b".parse().unwrap(),
        Timing::field(Path::key("t")).idle(None),
    );
    let message = Message::new("a", 0, r#""k":1"#);
    (0..70_000).for_each(|at| lane.offer(message.offer(at), &mut out).unwrap());
    lane.tick(at(5000), &mut out);
    assert_eq!(
        (lane.entries(), lane.totals().shed, out.len()),
        (65_536, 70_000 - 65_536, 0)
    );
}
