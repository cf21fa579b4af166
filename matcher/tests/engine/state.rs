//! State is shared, freed when nothing can need it, capped, and can be looked at.

use harken_matcher::{Engine, Notice};

use crate::drive::{Event, apply, collect, push_all, seconds, topic};

/// With `#` where a subscription's own number goes.
const STATEFUL: [&str; 10] = [
    "from a window tumbling 1m by k select k, count() as n having n > #",
    "from a window hopping 1m every 10s by k select median(k) as n having n > #",
    "from a window sliding 1m by k select count() as n having n > #",
    "from a window session 1m by k select count() as n having n > #",
    "from a as x join b within 1m by k select # as n",
    "from a as x where # < (from a within 1m before x where k = x.k select count())",
    "from a as x where exists (from a within 1m before x where k = x.k and v > x.v + #)",
    "from a then no b within 1m by k once select # as n",
    "from a as x where v = # or exists (from b within 1m of x where k = x.k)",
    "from a select # as n throttle 1m by k",
];

fn fresh_keys(count: i64) -> Vec<Event> {
    (0..count)
        .map(|k| Event::new("a", 0, &format!(r#"{{"k":{k}}}"#)))
        .collect()
}

fn engine_of(query: &str, copies: usize) -> Engine {
    let mut engine = Engine::new();
    let statements = (1..=copies).map(|number| {
        format!(
            "subscription s{number} = {};",
            query.replace('#', &number.to_string())
        )
    });
    apply(&mut engine, &statements.collect::<String>());
    engine
}

/// What 100 events with keys of their own add to the state.
fn growth(engine: &mut Engine) -> usize {
    let before = engine.state_bytes();
    push_all(engine, &fresh_keys(100));
    engine.state_bytes() - before
}

#[test]
fn equal_windows_and_ranges_are_kept_once() {
    for query in &STATEFUL[..7] {
        assert_eq!(
            growth(&mut engine_of(query, 50)),
            growth(&mut engine_of(query, 1)),
            "{query}"
        );
    }
}

#[test]
fn equal_windows_made_at_different_times_become_one() {
    let steady = |from: i64| {
        (from..from + 100)
            .map(|at| Event::new("a", at, &format!(r#"{{"k":{}}}"#, at % 10)))
            .collect::<Vec<_>>()
    };
    for query in &STATEFUL[..3] {
        let (mut together, mut one_by_one) = (engine_of(query, 5), Engine::new());
        for (number, event) in (1..=5).zip(steady(0)) {
            apply(
                &mut one_by_one,
                &format!(
                    "subscription s{number} = {};",
                    query.replace('#', &number.to_string())
                ),
            );
            push_all(&mut one_by_one, &[event]);
        }
        let [together, one_by_one] = [&mut together, &mut one_by_one].map(|engine| {
            push_all(engine, &steady(10));
            (
                push_all(engine, &steady(110))
                    .into_iter()
                    .filter(|it| it.time > seconds(120))
                    .collect::<Vec<_>>(),
                engine.state_bytes(),
            )
        });
        assert_eq!(one_by_one, together, "{query}");
    }
}

#[test]
fn state_is_freed_once_its_time_has_passed() {
    for query in STATEFUL {
        let mut engine = engine_of(query, 1);
        let empty = engine.state_bytes();
        assert!(growth(&mut engine) > 0, "{query}");
        engine.advance(seconds(180), &mut |_| {});
        assert_eq!(engine.state_bytes(), empty, "{query}");
    }
}

#[test]
fn a_subscription_past_its_cap_is_paused_alone_and_says_so() {
    for query in STATEFUL {
        let mut engine = engine_of(query, 1).state_cap(50);
        apply(
            &mut engine,
            "subscription other = from a window tumbling 1m select count() as n;",
        );
        let mut found = push_all(&mut engine, &fresh_keys(100));
        let notices = engine.take_notices();
        assert!(
            matches!(&notices[..], [Notice::Paused { topic: it, .. }] if *it == topic("s1")),
            "{query}: {notices:?}"
        );
        assert!(engine.subscription(&topic("s1")).unwrap().is_paused());

        found.clear();
        engine.finish(&mut collect(&mut found));
        assert_eq!(
            found
                .iter()
                .map(|it| it.data.to_string())
                .collect::<Vec<_>>(),
            [r#"{"n":100}"#],
            "{query}"
        );
        apply(
            &mut engine,
            &format!("subscription s1 = {};", query.replace('#', "1")),
        );
        assert!(!engine.subscription(&topic("s1")).unwrap().is_paused());
    }
}

#[test]
fn a_result_names_the_log_positions_behind_it() {
    let mut engine = Engine::new();
    apply(
        &mut engine,
        "subscription pair = from a then b within 1m; subscription two = from topic pair window rows 2 select count();",
    );
    let mut causes = Vec::new();
    for (position, subject) in (1..).zip(["a", "c", "b", "a", "b"]) {
        let event = Event::new(subject, 0, "{}");
        engine
            .push(event.input().position(position), &mut |result| {
                causes.push(result.causes().to_vec())
            })
            .unwrap();
    }
    assert_eq!(causes, [vec![1, 3], vec![4, 5], vec![1, 3, 4, 5]]);
}

#[test]
fn what_is_open_is_put_into_words() {
    for (query, expected) in [
        (
            "from a window tumbling 1m by k select sum(k)",
            r#"the window of {"k":0} holds {"sum(k)":0} since 1970-01-01T00:00:00Z"#,
        ),
        (
            "from a then b where v > 1 within 1m by k",
            r#"the attempt of {"k":0} from 1970-01-01T00:00:00Z waits at step 2 for b where v > 1, until 1970-01-01T00:01:00Z"#,
        ),
        (
            "from a as x where exists (from b within 1m of x)",
            "the event at 1970-01-01T00:00:00Z waits for exists (from b within 1m of x), until 1970-01-01T00:01:00Z\nentries kept of b: 0",
        ),
    ] {
        let mut engine = engine_of(query, 1);
        push_all(&mut engine, &fresh_keys(1));
        assert_eq!(engine.holding(&topic("s1")).unwrap().to_string(), expected);
    }
}
