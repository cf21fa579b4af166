//! Checkpoints of every version stay readable, and go on with the results that they were to give.
//!
//! Each file in `fixtures` was written once, by `write_the_fixture_of_a_new_version`, and must never
//! change. Nor may `before` and `after`: a new kind of state needs a fixture of its own.

use harken_lang::{Duration, Time};
use harken_matcher::{Engine, Past, Timing};

use crate::drive::{Event, seconds};
use crate::mining;
use crate::story::Step;

const EVERY_TIER: &str = "
subscription filter = from a where k = 1 and v > 3;
subscription boolean = from b where k in table names or v = 0 select k, v;
subscription throttled = from a select k throttle 3s by k;
subscription tumbling = from a window tumbling 25s by k
    select k, count(distinct v), sum(v), median(v), min(v), collect(v);
subscription sliding = from a window sliding 20s select stddev(v) as s, first(v), last(v);
subscription session = from b window session 6s by k select k, avg(v);
subscription rows = from topic filter window rows 3 select max(v);
subscription run = from a window while v > 0 for 2s select count(), k;
subscription absence = from a as x then no b where v = 0 within 9s by k select k, v;
subscription once = from a as x then b as y within 9s by lookup(names, k).v once select v, y.v as w;
subscription join = from a as x join b as y within 4s by k select v, y.v as w;
subscription summary = from a as x select (from b before x where k = x.k select sum(v)) as s;
subscription monitor = from a as x
    where exists (from b as y within 8s of x where v > x.v and not exists (from a within 3s after y where v = y.v))
    select v, (from b within 5s after x where k = x.k select count()) as n;
subscription paused = from a window rows 1 select v;
";

const MINING: &str = "
aggregate span(x) {
    state low = null; table seen;
    initialize { low = x; } iterate { seen[x] += 1; } terminate { return low + seen[4]; }
}
model type tally() {
    table seen;
    task learn { iterate { seen[event.v] += 1; } expire { seen[event.v] -= 1; } }
    task ask { iterate { emit { seen: seen[event.v] }; } }
}
model counts = tally();
subscription declared = from a window tumbling 25s select span(v);
subscription learns = from a window sliding 9s run counts.learn;
subscription asks = from b run counts.ask;
subscription native = from a select k, v run naive_bayes.evaluate using label = 'k';
view latest = from a by k;
subscription looks = from b select lookup(latest, k).v as v;
trigger follows = on topic filter subscribe for 20s (from b where k = $k window rows 2 select sum(v));
trigger digs = on topic filter query over 9s (from b where k = $k select v);
";

const POLICY: &str = "admin root;
allow default on a where k != 0 hide v;
allow default on a where k in table cleared;
allow default on b for 30s;";

fn events(range: std::ops::Range<i64>) -> impl Iterator<Item = Step> {
    range.map(|t| {
        let v = ["0", "1", "2.5", "4", "7.0"][(t * t / 3 % 5) as usize];
        let json = format!(r#"{{"t":{t},"k":{},"v":{v}}}"#, t / 2 % 3);
        let event = Event::new(if t % 3 == 2 { "b" } else { "a" }, t, &json);
        Step::Push(event, t as u64, Some(seconds(t)))
    })
}

fn before(version: u8) -> Vec<Step> {
    let timing =
        Timing::field("t".parse().unwrap()).lateness(Duration::from_nanos(seconds(3).nanos()));
    let twin = "subscription heir = from a window sliding 20s select max(v);";
    let warm = "subscription warm = from a window sliding 9s select count();";
    let mut steps =
        Vec::from(["a", "b"].map(|it| Step::Source(it, timing.clone(), Time::default())));
    steps.extend([
        Step::PutTable(1),
        Step::Apply(EVERY_TIER.into(), 7, Past::Unseen),
        Step::Pause("paused".into()),
    ]);
    steps.extend((version > 1).then(|| Step::Apply(MINING.into(), 0, Past::Unseen)));
    if version > 3 {
        let tick = Step::Tick(Time::default());
        steps.extend([tick, Step::Clear("1", true), Step::Policy(POLICY.into())]);
    }
    steps.extend(events(0..12));
    steps.push(Step::Apply(twin.into(), 0, Past::Unseen));
    steps.extend(events(12..19));
    steps.extend([
        Step::SetRow("1", Some(2)),
        Step::Apply(warm.into(), 0, Past::Warm),
    ]);
    steps.push(Step::PushPast(Event::new("a", 12, "{}")));
    steps.extend(events(19..21));
    steps
}

/// The results of what follows the checkpoint.
fn after(engine: &mut Engine) -> String {
    let steps = [
        Step::Join(true),
        Step::Resume("paused".into(), Past::Unseen),
    ];
    let steps = steps
        .into_iter()
        .chain(events(21..36))
        .chain([Step::Work, Step::Finish]);
    let said: String = steps.map(|step| step.take(engine)).collect();
    let results = said.lines().filter_map(|line| line.strip_prefix("result "));
    results.map(|line| format!("{line}\n")).collect()
}

fn uninterrupted(version: u8) -> Engine {
    let mut engine = Engine::live();
    engine.grow(if version == 3 { 2 } else { 1 }).unwrap();
    before(version)
        .iter()
        .for_each(|step| drop(step.take(&mut engine)));
    engine
}

#[test]
fn a_checkpoint_of_version_1_goes_on_as_it_would_have() {
    let parts: [&[u8]; 3] = [
        include_bytes!("../fixtures/1/part-0.bin"),
        include_bytes!("../fixtures/1/part-1.bin"),
        include_bytes!("../fixtures/1/part-2.bin"),
    ];
    let mut engine = Engine::restore(&parts).unwrap();
    let results = after(&mut engine);
    assert_eq!(results, after(&mut uninterrupted(1)));
    assert_eq!(engine.subscriptions().count(), 16);
    for name in engine.subscriptions().map(|it| format!("{} ", it.name())) {
        assert!(
            results.lines().any(|line| line.starts_with(&name)),
            "{name}"
        );
    }
}

#[test]
fn a_checkpoint_of_version_2_goes_on_with_its_models_views_and_triggers() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/2");
    let parts = [0, 1, 2].map(|at| std::fs::read(format!("{folder}/part-{at}.bin")).unwrap());
    let results = after(&mut Engine::restore(&parts).unwrap());
    assert_eq!(results, after(&mut uninterrupted(2)));
    for name in [
        "declared ",
        "asks ",
        "native ",
        "looks ",
        "follows ",
        "digs ",
    ] {
        assert!(results.lines().any(|line| line.starts_with(name)), "{name}");
    }
}

/// Ends the first job of the checkpoint of version 2, and gives the results.
fn complete_first_job(outcome: impl FnOnce(&Engine, u64) -> Vec<u8>) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/2");
    let parts = [0, 1, 2].map(|at| std::fs::read(format!("{folder}/part-{at}.bin")).unwrap());
    let mut engine = Engine::restore(&parts).unwrap();
    let id = engine.jobs()[0];
    Step::Done(id, outcome(&engine, id)).take(&mut engine)
}

fn outcome_of(engine: &Engine, id: u64) -> Vec<u8> {
    let past = [0, 1, 2].map(|k| Event::new("b", 0, &format!(r#"{{"k":{k},"v":77}}"#)));
    mining::work(engine, id, &past)
}

#[test]
fn a_stored_outcome_of_a_job_gives_its_results() {
    let said = complete_first_job(|_, _| include_bytes!("../fixtures/outcome-4.bin").into());
    assert_eq!(said, complete_first_job(outcome_of));
    assert!(
        said.contains("result digs ") && said.contains(r#""v":77"#),
        "{said}"
    );
}

#[test]
fn a_checkpoint_of_version_3_goes_on_as_one_shard_of_two() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/3");
    let parts = [0, 1, 2].map(|at| std::fs::read(format!("{folder}/part-{at}.bin")).unwrap());
    let mut engine = Engine::restore(&parts).unwrap();
    let results = after(&mut engine);
    assert_eq!(results, after(&mut uninterrupted(3)));
    assert!(engine.shards() == 2 && engine.running() < engine.subscriptions().count());
    assert!(results.lines().count() > 20, "{results}");
}

#[test]
fn a_checkpoint_of_version_4_goes_on_under_its_policy() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/4");
    let parts = [0, 1, 2, 3].map(|at| std::fs::read(format!("{folder}/part-{at}.bin")).unwrap());
    let results = after(&mut Engine::restore(&parts).unwrap());
    assert_eq!(results, after(&mut uninterrupted(4)));
    assert!(results.lines().count() > 20 && results != after(&mut uninterrupted(2)));

    // It still knows which events the table has let in.
    let mut engine = Engine::restore(&parts).unwrap();
    assert!(Step::Clear("1", false).take(&mut engine).contains("Reset"));
}

#[test]
#[ignore = "it writes files, for a new folder in `fixtures`"]
fn write_the_fixture_of_a_new_version() {
    for (at, part) in uninterrupted(4)
        .checkpoint()
        .into_parts()
        .iter()
        .enumerate()
    {
        let path = format!("{}/part-{at}.bin", env!("CARGO_TARGET_TMPDIR"));
        std::fs::write(&path, part).unwrap();
        println!("wrote {path}");
    }
    complete_first_job(|engine, id| {
        let outcome = outcome_of(engine, id);
        let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/outcome.bin");
        std::fs::write(path, &outcome).unwrap();
        println!("wrote {path}");
        outcome
    });
}
