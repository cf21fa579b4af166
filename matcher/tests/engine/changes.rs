//! A change to one subscription leaves all others alone, and keeps its own state where it can.

use harken_matcher::{Applied, Engine, Mode, Past, Pause, Staged};

use crate::drive::{Event, Found, apply, assert_agree, compile, push_all, run, script, topic};
use crate::story::{Step, Story};
use crate::{generate, seeds};

fn edit(engine: &mut Engine, text: &str) -> Applied {
    engine.apply(script(text), Mode::Apply, 0).unwrap()
}

fn data(found: &[Found]) -> Vec<String> {
    found
        .iter()
        .map(|it| format!("{} {}", it.name, it.data))
        .collect()
}

#[test]
fn whatever_is_done_to_their_twins_subscriptions_give_the_same_results() {
    let mut results = 0;
    for mut rng in seeds(300) {
        let story = Story {
            cap: 1000,
            ..Story::new(&mut rng)
        };
        let (mut calm, mut busy) = (story.engine(), story.engine());
        let twin = |name: &String| name.replace('t', "u");
        let of_the_first = |said: String| -> Vec<_> {
            said.lines()
                .filter(|it| it.starts_with("result t"))
                .map(String::from)
                .collect()
        };
        for (at, step) in story.steps.iter().enumerate() {
            let churn = match step {
                Step::Apply(text, tag, past) if at > 4 => {
                    Step::Apply(text.replace("ion t", "ion u"), *tag, *past)
                }
                Step::Remove(name) => Step::Remove(twin(name)),
                Step::Pause(name) => Step::Pause(twin(name)),
                Step::Resume(name, past) => Step::Resume(twin(name), *past),
                _ => {
                    let expected = of_the_first(step.take(&mut calm));
                    assert_eq!(
                        of_the_first(step.take(&mut busy)),
                        expected,
                        "{:#?}",
                        &story.steps[..=at]
                    );
                    results += expected.len();
                    match step {
                        // Made together, they share all that they can.
                        Step::Apply(text, tag, past) => {
                            Step::Apply(text.replace("ion t", "ion u"), *tag, *past)
                        }
                        _ => continue,
                    }
                }
            };
            churn.take(&mut busy);
        }
    }
    assert!(results > 8000, "{results}");
}

#[test]
fn an_edit_that_keeps_state_gives_what_the_new_query_would_have() {
    let (mut kept, mut reset) = (0, 0);
    for mut rng in seeds(1000) {
        let old = generate::unthrottled(&mut rng, 1, false);
        let (new, events) = (generate::edited(&mut rng, &old), generate::events(&mut rng));
        if new == old || script(&new).any(|it| it.is_err()) {
            continue;
        }
        let (before, after) = events.split_at(rng.usize(..events.len()));
        let (mut edited, mut expected) = (Engine::new(), Engine::new());
        apply(&mut edited, &old);
        push_all(&mut edited, before);
        let applied = edit(&mut edited, &new);
        apply(&mut expected, &new);
        if applied.kept == 1 {
            push_all(&mut expected, before);
        }
        assert_agree(
            &run(&mut edited, after),
            &run(&mut expected, after),
            &(old + &new),
            &events,
        );
        (kept, reset) = (kept + applied.kept, reset + applied.reset);
    }
    assert!(kept > 100 && reset > 100, "{kept} {reset}");
}

#[test]
fn an_edit_says_what_became_of_the_state() {
    let window = "from a where v > 1 window sliding 1m by k select k, count() as n, sum(v) as s";
    let average = "from a as x where k = 1 and v > 2 * (from a within 1h before x select avg(v))";
    let absence = "from a then no b within 1m by k select k, v";
    for (old, from, to, expected) in [
        (window, "as s", "as s having n > 3", (1, 0)),
        (window, "as s", "as s throttle 1m by k", (1, 0)),
        (
            window,
            "count() as n, sum(v) as s",
            "sum(v) / count() as mean, w",
            (1, 0),
        ),
        (window, "sum(v)", "max(v)", (0, 1)),
        (window, "v > 1", "v > 2", (0, 1)),
        (window, "1m", "2m", (0, 1)),
        (average, "2 *", "3 *", (1, 0)),
        (average, "k = 1", "k = 2", (1, 0)),
        (average, "1h", "2h", (0, 1)),
        (absence, "select k, v", "select v + 1 as next", (1, 0)),
        // The events that it holds were read without that field.
        (absence, "select k, v", "select k, w", (0, 1)),
        (absence, "no b", "no c", (0, 1)),
        (
            "from a select k throttle 1m by k",
            "select k throttle 1m",
            "select v, k throttle 5m",
            (1, 0),
        ),
        ("from a throttle 1m by k", "by k", "by v", (0, 1)),
        ("from a where v > 1", "1", "2", (0, 0)),
    ] {
        let mut engine = Engine::new();
        apply(&mut engine, old);
        let retagged = engine.apply(script(old), Mode::Edit, 1).unwrap();
        assert_eq!((retagged.changed, retagged.reset), (1, 0), "{old}");
        let applied = edit(&mut engine, &old.replace(from, to));
        assert_eq!((applied.kept, applied.reset), expected, "{old}: {to}");
    }
}

#[test]
fn a_throttle_that_is_made_longer_keeps_its_keys_closed_for_longer() {
    let mut engine = Engine::new();
    apply(&mut engine, "from a throttle 10s");
    push_all(&mut engine, &[0, 5].map(|at| Event::new("a", at, "{}")));
    apply(&mut engine, "from a throttle 20s");
    let found = push_all(&mut engine, &[15, 20].map(|at| Event::new("a", at, "{}")));
    assert_eq!(
        found.iter().map(|it| it.suppressed).collect::<Vec<_>>(),
        [2]
    );
}

#[test]
fn readers_keep_their_state_when_an_edit_moves_them_in_the_order() {
    let mut engine = Engine::new();
    apply(
        &mut engine,
        "subscription a = from e;
         subscription w = from topic a window tumbling 9s select count() as n;
         subscription s = from topic a then no f within 5s;
         subscription c = from e;",
    );
    push_all(&mut engine, &[Event::new("e", 0, "{}")]);
    assert_eq!(
        edit(&mut engine, "subscription a = from topic c;").readers_reset,
        0
    );
    let mut engine = Engine::restore(&engine.checkpoint().into_parts()).unwrap();
    let found = run(&mut engine, &[Event::new("e", 1, "{}")]);
    assert_eq!(
        data(&found),
        ["c {}", "a {}", "s {}", "s {}", r#"w {"n":2}"#]
    );
}

#[test]
fn only_a_reader_that_needs_another_clock_starts_afresh() {
    let mut engine = Engine::live();
    apply(
        &mut engine,
        "subscription t = from a;
         subscription narrow = from topic t window rows 2 select count();
         subscription wide = from (a, b, topic t) window rows 2 select count();",
    );
    assert_eq!(
        edit(&mut engine, "subscription t = from (a, b);").readers_reset,
        1
    );
}

#[test]
fn an_aggregate_that_has_lost_its_reader_does_not_count_against_the_others() {
    let mut engine = Engine::new().state_cap(5);
    let window = "from a window tumbling 1m select";
    apply(
        &mut engine,
        &format!("subscription n = {window} count() as n; subscription all = {window} collect(v);"),
    );
    let events = vec![Event::new("a", 0, r#"{"v":1}"#); 4];
    push_all(&mut engine, &events);
    engine.remove(&topic("all")).unwrap();
    push_all(&mut engine, &events);
    assert_eq!(data(&run(&mut engine, &[])), [r#"n {"n":8}"#]);
}

#[test]
fn a_paused_subscription_sees_nothing_and_reports_no_absence() {
    let (mut engine, late) = (Engine::new(), topic("late"));
    let text = "subscription late = from a then no b within 9s by k select k;";
    apply(&mut engine, text);
    push_all(&mut engine, &[Event::new("a", 0, r#"{"k":1}"#)]);
    engine.pause(&late).unwrap();
    assert_eq!(edit(&mut engine, text).unchanged, 1);
    assert_eq!(edit(&mut engine, &text.replace("9s", "8s")).changed, 1);
    assert_eq!(
        engine.subscription(&late).unwrap().pause(),
        Some(Pause::ByUser)
    );
    let unseen = [
        Event::new("b", 1, r#"{"k":1}"#),
        Event::new("a", 2, r#"{"k":2}"#),
    ];
    assert_eq!(push_all(&mut engine, &unseen), []);
    engine.resume(&late, Past::Unseen).unwrap();
    let found = run(&mut engine, &[Event::new("a", 3, r#"{"k":3}"#)]);
    assert_eq!(data(&found), [r#"late {"k":3}"#]);
    assert_eq!(engine.pause(&topic("none")).unwrap_err().code(), "H0305");
}

#[test]
fn staging_shows_nowhere_and_its_commit_is_an_apply() {
    for mut rng in seeds(150) {
        let story = Story::new(&mut rng);
        let text =
            generate::subscriptions(&mut rng, 4, true).replace("subscription t", "subscription v");
        let (mut direct, mut sliced) = (story.engine(), story.engine());
        let (mut staged, mut unwanted) = (Staged::new(compile(&text)), Staged::new(compile(&text)));
        let moment = rng.usize(5..story.steps.len());
        for (at, step) in story.steps.iter().enumerate() {
            if rng.u8(..4) == 0 {
                sliced.stage(&mut staged, 1);
                sliced.stage(&mut unwanted, 2);
            }
            if at == moment {
                let expected = direct.apply_with(script(&text), Mode::Add, 1, Past::Warm);
                assert_eq!(
                    sliced.commit(&mut staged, Mode::Add, 1, Past::Warm).ok(),
                    expected.ok()
                );
            }
            assert_eq!(
                step.take(&mut sliced),
                step.take(&mut direct),
                "{text}{:#?}",
                &story.steps[..=at]
            );
        }
        sliced.discard(&mut unwanted);
        for engine in [&mut sliced, &mut direct] {
            let all: Vec<_> = engine.subscriptions().map(|it| it.topic()).collect();
            all.iter().rev().for_each(|it| engine.remove(it).unwrap());
        }
        assert_eq!(sliced.state_bytes(), direct.state_bytes());
    }
}
