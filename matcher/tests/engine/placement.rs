//! Which shard a subscription is on, and what it is to the others.

use harken_lang::Duration;
use harken_matcher::{Engine, Mode, Past, Pause, ShardError, Staged, Timing};

use crate::drive::{Event, apply, compile, seconds, topic};
use crate::fleet::{Entry, Fleet, Said};
use crate::story::Step;

fn engine(shard: u16, shards: u16) -> Engine {
    let mut engine = Engine::live();
    let timing = Timing::field("t".parse().unwrap()).lateness(Duration::ZERO);
    engine.put_source("a".parse().unwrap(), timing, seconds(0));
    engine.set_shard(shard).unwrap();
    engine.grow(shards).unwrap();
    engine
}

fn fleet(first: Engine, shards: u16) -> Fleet {
    let mut fleet = Fleet::new(first);
    fleet.take(&Entry::Grow(shards));
    fleet
}

fn shard_of(engine: &Engine, name: &str) -> u16 {
    engine.subscription(&topic(name)).unwrap().shard()
}

/// A name that begins with `stem`, and is hashed to this shard of four.
fn name_on(shard: u16, stem: &str) -> String {
    let engine = engine(0, 4);
    let mut names = (0..).map(|number| format!("{stem}{number}"));
    let filter = |name: &String| compile(&format!("subscription {name} = from a;")).remove(0);
    names
        .find(|name| engine.shard_for(&filter(name)) == shard)
        .unwrap()
}

fn take(fleet: &mut Fleet, step: Step) -> Said {
    fleet.take(&Entry::Steps(vec![step]))
}

fn add(fleet: &mut Fleet, name: &str, query: &str) -> String {
    let text = format!("subscription {name} = {query};");
    take(fleet, Step::Apply(text, 0, Past::Unseen))
        .answers
        .remove(0)
}

fn event(second: i64) -> Step {
    let json = format!(r#"{{"t":{second},"k":{second}}}"#);
    Step::Push(Event::new("a", second, &json), 1, Some(seconds(second)))
}

fn many(count: usize, query: &str) -> String {
    let statement = |at: usize| {
        format!(
            "subscription s{at} = {};",
            query.replace('#', &at.to_string())
        )
    };
    (0..count).map(statement).collect()
}

#[test]
fn names_are_spread_evenly_and_as_a_stored_log_expects() {
    let mut engine = engine(0, 4);
    apply(&mut engine, &many(2000, "from a where k = #"));
    let shards = Vec::from_iter(engine.subscriptions().map(|it| it.shard()));
    assert_eq!(shards[..12], [2, 3, 1, 1, 3, 0, 2, 2, 2, 3, 0, 2]);
    for shard in 0..4 {
        let count = shards.iter().filter(|it| **it == shard).count();
        assert!((440..560).contains(&count), "{shard}: {count}");
    }

    let moved = engine.grow(5).unwrap();
    assert!((340..460).contains(&moved), "{moved}");
    let mut both = engine.subscriptions().zip(shards);
    assert!(both.all(|(it, before)| [before, 4].contains(&it.shard())));
}

#[test]
fn readers_go_to_their_lowest_topic_and_mining_goes_to_shard_0() {
    let (high, low, mut engine) = (name_on(3, "h"), name_on(1, "l"), engine(1, 4));
    let [reader, task, view, user] = ["r", "m", "v", "u"].map(|stem| name_on(2, stem));
    for statement in [
        format!("subscription {high} = from a; subscription {low} = from a;"),
        format!("subscription {reader} = from (topic {high}, topic {low});"),
        format!("subscription follower = from topic {high};"),
        format!(
            "subscription {task} = from topic {low} run naive_bayes.evaluate using label = 'k';"
        ),
        format!("view {view} = from a by k;"),
        format!("subscription {user} = from a where k in table {view};"),
    ] {
        apply(&mut engine, &statement);
    }
    let shards = Vec::from_iter(engine.subscriptions().map(|it| it.shard()));
    assert_eq!(shards, [3, 1, 1, 3, 0, 0, 0]);
    assert_eq!((engine.imports(), engine.exports()), (1 << 3, true));

    for name in [reader, task] {
        engine.remove(&topic(&name)).unwrap();
    }
    assert_eq!((engine.imports(), engine.exports()), (0, false));
}

#[test]
fn those_of_one_change_that_are_connected_are_put_together() {
    let (high, low, apart) = (name_on(3, "h"), name_on(1, "l"), name_on(2, "x"));
    let mut engine = engine(1, 4);
    let text = format!(
        "subscription {high} = from a; subscription {low} = from a; subscription {apart} = from a;
        subscription follower = from topic {high};
        subscription both = from (topic {high}, topic {low});"
    );
    apply(&mut engine, &text);
    let shards = Vec::from_iter(engine.subscriptions().map(|it| it.shard()));
    assert_eq!((shards, engine.imports()), (vec![1, 1, 2, 1, 1], 0));
}

#[test]
fn an_edit_stays_unless_it_must_move_down_and_then_its_readers_start_anew_too() {
    let (high, low) = (name_on(3, "h"), name_on(1, "l"));
    let mut fleet = fleet(engine(0, 1), 4);
    add(&mut fleet, &low, "from a");
    add(&mut fleet, &high, "from a");
    let counting = format!("from topic {high} window sliding 1h select count() as n");
    add(&mut fleet, "counts", &counting);
    take(&mut fleet, event(1));
    let count = |said: Said| {
        said.results["counts"][0]
            .split(' ')
            .nth(3)
            .unwrap()
            .to_owned()
    };

    add(&mut fleet, &high, "from a where k > 0");
    assert_eq!(count(take(&mut fleet, event(2))), r#"{"n":2}"#);
    assert_eq!(shard_of(&fleet.engines[0], &high), 3);

    let answer = add(&mut fleet, &high, &format!("from topic {low}"));
    assert!(answer.contains("readers_reset: 1"), "{answer}");
    assert_eq!(count(take(&mut fleet, event(3))), r#"{"n":1}"#);
    add(&mut fleet, &high, "from a");
    assert_eq!(fleet.engines[1].running(), 3);
}

#[test]
fn growth_moves_only_what_has_nothing_to_carry() {
    let mut fleet = fleet(engine(0, 1), 1);
    let names = ["f", "t", "w", "r", "d", "l", "p"].map(|stem| name_on(3, stem));
    let [free, throttled, window, read, reader, later, preparing] = &names;
    add(&mut fleet, free, "from a select k");
    add(&mut fleet, throttled, "from a throttle 1s");
    add(&mut fleet, window, "from a window rows 2 select count()");
    add(&mut fleet, read, "from a");
    add(&mut fleet, reader, &format!("from topic {read}"));
    let since = |name, second| {
        let text = format!("subscription {name} = from a;");
        Step::Apply(text, 0, Past::Since(seconds(second)))
    };
    take(&mut fleet, since(later, 99));
    take(&mut fleet, Step::Join(true));
    take(&mut fleet, since(preparing, 0));

    assert_eq!(fleet.take(&Entry::Grow(4)).answers, ["Ok(1)"]);
    assert_eq!(shard_of(&fleet.engines[0], free), 3);
    let results = take(&mut fleet, event(1)).results;
    assert!(results.contains_key(free) && !results.contains_key(later));
    assert_eq!(fleet.take(&Entry::Grow(2)).answers, ["Ok(0)"]);
    assert_eq!(fleet.engines[0].shards(), 4);
}

#[test]
fn a_pause_at_the_cap_changes_no_verdict_and_no_clock() {
    let (name, query) = (name_on(2, "w"), "from a window sliding 1h by k select k");
    let mut fleet = fleet(engine(0, 1).state_cap(6), 4);
    add(&mut fleet, &name, query);
    let pauses = |fleet: &Fleet| {
        let pause = |it: &Engine| it.subscription(&topic(&name)).unwrap().pause();
        Vec::from_iter(fleet.engines.iter().take(4).map(pause))
    };
    let revivals = [
        Step::Resume(name.clone(), Past::Warm),
        Step::Apply(format!("subscription {name} = {query};"), 0, Past::Warm),
    ];
    for (revival, from) in revivals.into_iter().zip([10, 30]) {
        (from..from + 9).for_each(|second| drop(take(&mut fleet, event(second))));
        fleet.restore(2);
        fleet.take(&Entry::Grow(5));
        assert_eq!(pauses(&fleet), [None, None, Some(Pause::Overgrown), None]);
        assert!(take(&mut fleet, event(from)).answers[0].contains("it is late"));

        take(&mut fleet, revival);
        assert_eq!(pauses(&fleet), [None; 4]);
        assert_eq!(take(&mut fleet, event(from + 9)).results[&name].len(), 1);
    }
}

#[test]
fn a_dormant_subscription_holds_nothing_but_its_definition() {
    let text = many(
        400,
        "from a where k != # window sliding 1h select collect(k)",
    );
    let [whole, applied, staged, idle] = [(0, 1), (1, 4), (1, 4), (4, 4)];
    let bytes = |(shard, shards), is_staged| {
        let mut engine = engine(shard, shards);
        let mut staged = Staged::new(compile(&text));
        while is_staged && engine.stage(&mut staged, 64) {}
        engine
            .commit(&mut staged, Mode::Add, 0, Past::Unseen)
            .unwrap();
        (1..9).for_each(|second| drop(event(second).take(&mut engine)));
        assert_eq!(engine.subscriptions().count(), 400);
        engine.state_bytes()
    };
    let (whole, idle, applied) = (
        bytes(whole, false),
        bytes(idle, true),
        bytes(applied, false),
    );
    assert!(idle < text.len() + 400 * 64, "{idle}");
    assert!((applied - idle) * 3 < whole - idle, "{applied} of {whole}");
    assert!((bytes(staged, true) - idle) * 3 < whole - idle);
}

#[test]
fn a_shard_that_starts_from_a_checkpoint_after_the_growth_runs_its_own_with_no_state() {
    let (name, mut first) = (name_on(2, "w"), engine(0, 4));
    let text = format!("subscription {name} = from a window sliding 1h select count() as n;");
    apply(&mut first, &text);
    assert_eq!(event(1).answer(&mut first).0, "");
    let mut engine = Engine::restore(&first.checkpoint().into_parts()).unwrap();
    engine.set_shard(2).unwrap();
    assert!(event(2).answer(&mut engine).0.contains(r#"{"n":1}"#));
}

/// An importer, and what a higher shard has exported of the events at 1, 2 and 3.
fn exported() -> (Engine, Vec<u8>) {
    let (high, low) = (name_on(3, "h"), name_on(1, "l"));
    let [importer, mut exporter] = [1, 3].map(|shard| {
        let mut engine = engine(shard, 4);
        let topics = format!(
            "subscription {high} = from a window rows 1 select last(k) as k;
            subscription {low} = from a where k < 0;"
        );
        apply(&mut engine, &topics);
        let reader = format!("subscription r = from (topic {high}, topic {low}) throttle 1s;");
        apply(&mut engine, &reader);
        engine
    });
    (1..=3).for_each(|second| drop(event(second).take(&mut exporter)));
    (importer, exporter.take_exports())
}

#[test]
fn exports_of_many_entries_are_each_read_in_their_turn_and_once() {
    let (mut engine, bytes) = exported();
    assert_eq!(engine.import(&bytes), Ok(3));
    for second in 1..=3 {
        let (results, _) = event(second).answer(&mut engine);
        assert_eq!(results.lines().count(), 1);
        assert!(results.contains(&format!(r#"{{"k":{second}}}"#)));
        engine = Engine::restore(&engine.checkpoint().into_parts()).unwrap();
        assert_eq!(engine.import(&bytes), Ok(3 - second as usize));
    }
}

#[test]
fn bad_counts_and_bad_imports_are_refused() {
    let (mut importer, bytes) = exported();
    assert_eq!(importer.grow(65), Err(ShardError::TooMany(65)));
    assert_eq!(importer.set_shard(64), Err(ShardError::TooMany(65)));
    assert_eq!(Engine::new().grow(2), Err(ShardError::NotLive));
    assert_eq!((importer.shard(), importer.shards()), (1, 4));

    let upwards = engine(3, 4).import(&bytes).unwrap_err().to_string();
    assert!(upwards.ends_with("from shard 3, which cannot feed shard 3"));
    for length in 1..bytes.len() {
        let outcome = importer.import(&bytes[..length]);
        assert!(matches!(outcome, Err(ShardError::BadImport(_))));
    }
    assert_eq!(importer.import(&bytes), Ok(3));
}
