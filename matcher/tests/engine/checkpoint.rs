//! An engine that is restored from a checkpoint goes on as if nothing had happened.

use harken_lang::{Name, Object, Table};
use harken_matcher::{BadCheckpoint, Engine, Part};

use crate::drive::{Event, apply, push_all, run, topic};
use crate::seeds;
use crate::story::Story;

fn holdings(engine: &Engine) -> Vec<String> {
    let all = engine.subscriptions().map(|it| {
        (
            it.topic(),
            it.pause(),
            it.is_preparing(),
            engine.holding(&it.topic()),
        )
    });
    all.map(|it| format!("{it:?}")).collect()
}

#[test]
fn restoring_at_random_points_gives_the_uninterrupted_results() {
    let (results, pauses) = restore_at_random_points(250, Story::new);
    assert!(results > 7000 && pauses > 40, "{results} {pauses}");
}

#[test]
fn models_views_triggers_and_jobs_are_restored_too() {
    let (results, pauses) = restore_at_random_points(120, Story::with_mining);
    assert!(results > 2000 && pauses > 10, "{results} {pauses}");
}

#[test]
fn a_policy_is_restored_with_all_that_waits_behind_its_masks() {
    let (results, _) = restore_at_random_points(150, crate::policy::governed_story);
    assert!(results > 3000, "{results}");
}

/// Gives how many results and pauses the stories had.
fn restore_at_random_points(count: u64, tell: fn(&mut fastrand::Rng) -> Story) -> (usize, usize) {
    let (mut results, mut pauses) = (0, 0);
    for mut rng in seeds(count) {
        let story = tell(&mut rng);
        let (mut steady, mut broken) = (story.engine(), story.engine());
        for (at, step) in story.steps.iter().enumerate() {
            if rng.u8(..6) == 0 {
                // The engine runs on before the checkpoint is encoded, and before it dies.
                let checkpoint = broken.checkpoint();
                for later in story.steps[at..].iter().take(rng.usize(..6)) {
                    later.take(&mut broken);
                }
                broken = Engine::restore(&checkpoint.into_parts()).unwrap();
                assert_eq!(
                    holdings(&broken),
                    holdings(&steady),
                    "{:#?}",
                    &story.steps[..at]
                );
            } else if rng.u8(..6) == 0 {
                drop(broken.checkpoint());
            }
            let expected = step.take(&mut steady);
            assert_eq!(
                step.take(&mut broken),
                expected,
                "{:#?}",
                &story.steps[..=at]
            );
            results += expected.matches("result ").count();
            pauses += expected.matches("Paused").count();
        }
    }
    (results, pauses)
}

#[test]
fn a_line_of_windows_that_inherit_from_each_other_survives_several_restores() {
    let window =
        |name, column| format!("subscription {name} = from a window sliding 9s select {column};");
    let [steady, broken] = [0, 2].map(|restores| {
        let mut engine = Engine::new();
        // The eldest window's subscription lies in the last slot.
        apply(
            &mut engine,
            "subscription x = from b; subscription y = from b;",
        );
        for (second, (name, column)) in
            (0..).zip([("z", "collect(v)"), ("y", "max(v)"), ("x", "min(v)")])
        {
            apply(&mut engine, &window(name, column));
            push_all(&mut engine, &[Event::new("a", second, r#"{"v":1}"#)]);
        }
        for _ in 0..restores {
            engine = Engine::restore(&engine.checkpoint().into_parts()).unwrap();
        }
        let later: Vec<_> = (3..30)
            .map(|at| Event::new("a", at, r#"{"v":2}"#))
            .collect();
        run(&mut engine, &later)
    });
    assert_eq!(broken, steady);
}

#[test]
fn state_of_many_pages_is_restored() {
    let text = "subscription w = from a window sliding 300s by k select k, sum(v) as v throttle 99s by k;
        subscription s = from a then no b within 400s by k once;
        subscription j = from a join b within 300s by k;
        subscription m = from a as x where 1 < (from b within 200s of x where k = x.k select count());";
    let mut rng = fastrand::Rng::with_seed(1);
    let events = (0..3000).map(|at| {
        let json = format!(r#"{{"k":{},"v":{at}}}"#, rng.u16(..400));
        Event::new(if rng.bool() { "a" } else { "b" }, at / 3, &json)
    });
    let events: Vec<_> = events.collect();
    let [mut steady, mut broken] = [Engine::new(), Engine::new()];
    [&mut steady, &mut broken]
        .into_iter()
        .for_each(|it| apply(it, text));
    for events in events.chunks(700) {
        let checkpoint = broken.checkpoint();
        push_all(&mut broken, events);
        broken = Engine::restore(&checkpoint.into_parts()).unwrap();
        assert_eq!(push_all(&mut broken, events), push_all(&mut steady, events));
    }
    assert_eq!(run(&mut broken, &[]), run(&mut steady, &[]));
}

#[test]
fn parts_that_have_not_changed_keep_their_revision_and_their_bytes() {
    let (mut engine, owner) = (Engine::new(), Name::default());
    let row = |key: i64| Object::from_iter([("k".into(), key.into())]);
    for name in ["one", "two"] {
        let mut table = Table::new("k");
        (0..2000).for_each(|key| table.insert(row(key)).unwrap());
        engine.put_table(&owner, &name.parse().unwrap(), table);
    }
    let filters = (0..9000).map(|at| format!("subscription s{at} = from a where k = {at};"));
    apply(&mut engine, &filters.collect::<String>());
    let parts = |engine: &mut Engine| -> Vec<_> {
        let both = |part: Part| (part.revision(), part.encode());
        engine.checkpoint().parts().map(both).collect()
    };
    let before = parts(&mut engine);
    push_all(&mut engine, &[Event::new("a", 0, r#"{"k":1}"#)]);
    engine.remove(&topic("s5000")).unwrap();
    engine
        .set_row(&owner, &"two".parse().unwrap(), row(-1))
        .unwrap();
    let after = parts(&mut engine);
    let same = before
        .iter()
        .zip(&after)
        .map(|(a, b)| (a.0 == b.0, a.1 == b.1));
    let expected = [false, true, false, true, true, false].map(|it| (it, it));
    assert_eq!(same.collect::<Vec<_>>(), expected);

    let bytes: Vec<_> = after.into_iter().map(|(_, bytes)| bytes).collect();
    let mut restored = Engine::restore(&bytes).unwrap();
    assert_eq!(restored.checkpoint().into_parts()[1..], bytes[1..]);
}

#[test]
fn parts_that_are_missing_cut_short_or_of_another_version_are_refused() {
    for mut rng in seeds(4) {
        let story = Story::new(&mut rng);
        let mut engine = story.engine();
        story.steps[..30]
            .iter()
            .for_each(|step| drop(step.take(&mut engine)));
        let parts = engine.checkpoint().into_parts();
        for (at, part) in parts.iter().enumerate() {
            let with = |other: &[u8]| {
                let mut parts = parts.clone();
                parts[at] = other.into();
                Engine::restore(&parts).err()
            };
            assert!(Engine::restore(&parts[..at]).is_err());
            for length in 0..part.len() {
                assert!(matches!(
                    with(&part[..length]),
                    Some(BadCheckpoint::Damaged(_))
                ));
            }
            let mut newer = part.clone();
            newer["harken engine\n".len()] = 99;
            assert_eq!(with(&newer), Some(BadCheckpoint::Version(99)));
        }
    }
}
