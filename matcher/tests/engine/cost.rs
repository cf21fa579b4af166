//! Costs land on those who cause them, replay counts them alike, and quotas act on them.

use harken_lang::{Diagnostic, Name, Time, Topic};
use harken_matcher::{Cost, Engine, Input, Mode, Notice, Past, Pause, Quota, Timing};

use crate::drive::{Event, script, seconds};
use crate::seeds;
use crate::story::{Step, Story};

const FRESH: u64 = 1 << 40;
/// It has no literal for the index to look for, and fails on every text here.
const REGEX: &str = r#"from a where text matches "[0-9]{3}[A-Z]{5}\\d""#;

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn live() -> Engine {
    let mut engine = Engine::live();
    engine.put_source("a".parse().unwrap(), Timing::arrival(), seconds(0));
    engine.fresh_tags(FRESH)
}

fn try_apply(
    engine: &mut Engine,
    owner: &str,
    text: &str,
    tag: u64,
) -> Result<(), Vec<Diagnostic>> {
    let script = script(text).owner(name(owner)).statements();
    engine.apply(script, Mode::Apply, tag).map(drop)
}

fn add(engine: &mut Engine, owner: &str, called: &str, query: &str) {
    try_apply(
        engine,
        owner,
        &format!("subscription {called} = {query};"),
        0,
    )
    .unwrap();
}

/// Events a millisecond apart.
fn push(engine: &mut Engine, from: Time, count: i64) {
    let text = "lorem ipsum ".repeat(200);
    for n in 0..count {
        let json = format!(r#"{{"n":{n},"k":{},"text":"{text}"}}"#, n % 100);
        let arrived = Time::from_nanos(from.nanos() + n * 1_000_000);
        let event = Input::new("a", json.as_bytes()).arrived(arrived);
        engine.push(event, &mut |_| {}).unwrap();
    }
}

fn cost(engine: &mut Engine, owner: &str, called: &str) -> Cost {
    engine.cost(&Topic::new(name(owner), name(called))).unwrap()
}

fn paused(engine: &Engine) -> Vec<&str> {
    let all = engine.subscriptions();
    all.filter(|it| it.pause() == Some(Pause::OverQuota))
        .map(|it| it.name())
        .collect()
}

fn quota(set: impl FnOnce(&mut Quota)) -> Quota {
    let mut quota = Quota::default();
    set(&mut quota);
    quota
}

#[test]
fn one_that_is_expensive_and_never_matches_costs_the_most() {
    let model = "model type spin() { state n = 0; task go { iterate { for w in words(event.text) { n += 1; } } } }";
    for query in [
        REGEX,
        r#"from a where lower(text) = "never""#,
        r#"from a where text matches "[0-9]{3}[A-Z]{5}\\d" window tumbling 1m select count()"#,
        "from a as x join a as y where y.n + x.n < 0 within 1m",
        "from a as x where exists (from a as y within 1m before x where y.n + x.n < 0)",
        "from a as x where exists (from a as y within 1m after x where y.n + x.n < 0)",
        "from a as x then a as y where y.n + x.n < 0 within 1m",
        "from a run spin.go",
    ] {
        let mut engine = live();
        try_apply(
            &mut engine,
            "ann",
            &format!("{model} subscription dear = {query};"),
            0,
        )
        .unwrap();
        add(&mut engine, "ann", "some", "from a where k < 10");
        add(&mut engine, "ann", "idle", "from b");
        add(
            &mut engine,
            "ann",
            "counts",
            "from a window tumbling 1m select count()",
        );
        push(&mut engine, seconds(1), 400);
        let [dear, some, idle, counts] =
            ["dear", "some", "idle", "counts"].map(|it| cost(&mut engine, "ann", it));
        assert_eq!(
            (dear.results, some.results, idle),
            (0, 40, Cost::default()),
            "{query}"
        );
        assert!(some.work > 0 && counts.work > 0 && counts.state > 0);
        assert!(
            dear.work > 3 * some.work.max(counts.work),
            "{query}: {dear:?}"
        );
    }
}

#[test]
fn a_cost_does_not_depend_on_who_else_is_there() {
    let queries = [
        r#"from a where k in (1, 2) and n % 2 = 0 and upper(text) != lower(text) and n * n > 99"#,
        r#"from a where lower(text) = "never""#,
        "from a window tumbling 1m by k select count()",
        "from a as x join a as y within 50ms by k",
    ];
    let [alone, among_others] = [false, true].map(|has_others| {
        let mut engine = live();
        let others = (0..3000).map(|at| {
            format!(
                "subscription s{at} = from a where k = {} and n * n > 99 and n % {} = 0;",
                at % 50,
                2 + at / 50
            )
        });
        if has_others {
            try_apply(&mut engine, "bob", &others.collect::<String>(), 0).unwrap();
        }
        for (at, query) in queries.iter().enumerate() {
            add(&mut engine, "ann", &format!("q{at}"), query);
            if has_others {
                add(
                    &mut engine,
                    "bob",
                    &format!("q{at}"),
                    &query.replace("50ms", "1h"),
                );
            }
        }
        push(&mut engine, seconds(1), 300);
        if has_others {
            add(&mut engine, "bob", "late", queries[0]);
            assert_eq!(cost(&mut engine, "bob", "late"), Cost::default());
        }
        [0, 1, 2, 3].map(|at| cost(&mut engine, "ann", &format!("q{at}")))
    });
    assert_eq!(alone, among_others);
    assert!(alone.iter().all(|it| it.work > 0));
}

#[test]
fn results_are_counted_past_the_width_of_a_byte() {
    let mut engine = live();
    add(&mut engine, "ann", "all", "from a");
    let counts = [255, 1, 1, 600].map(|count| {
        push(&mut engine, seconds(10), count);
        cost(&mut engine, "ann", "all").results
    });
    assert_eq!(counts, [255, 256, 257, 857]);
}

#[test]
fn work_ages_out_over_the_next_minute() {
    let mut engine = live();
    add(&mut engine, "ann", "all", "from a");
    push(&mut engine, seconds(10), 100);
    let results = [59, 90, 120].map(|second| {
        engine.tick(seconds(second), &mut |_| {});
        cost(&mut engine, "ann", "all").results
    });
    assert_eq!(results, [100, 50, 0]);
}

#[test]
fn going_through_the_past_is_not_charged() {
    let mut engine = live();
    engine.tick(seconds(50), &mut |_| {});
    let warm = script("subscription warm = from a window sliding 1m select count();");
    let cohort = engine
        .apply_with(warm, Mode::Add, 0, Past::Warm)
        .unwrap()
        .cohort
        .unwrap();
    for second in 1..40 {
        let event = Event::new("a", second, "{}");
        engine
            .push_past(cohort, event.input(), &mut |_| {})
            .unwrap();
    }
    engine.join_live(cohort, &mut |_| {});
    let warm = cost(&mut engine, "default", "warm");
    assert!(warm.work == 0 && warm.state >= 39, "{warm:?}");
}

#[test]
fn a_change_past_a_count_is_refused_whole() {
    let mut engine = live();
    let file = |names: &str| {
        String::from_iter(
            names
                .chars()
                .map(|it| format!("subscription {it} = from a;")),
        )
    };
    let refusal = |engine: &mut Engine, names, tag| {
        let errors = try_apply(engine, "ann", &file(names), tag).unwrap_err();
        assert_eq!((errors.len(), errors[0].code()), (1, "H0308"));
        errors[0].message().to_owned()
    };
    engine.set_quota(None, quota(|it| it.subscriptions = Some(3)));
    engine.set_quota(Some(name("ann")), quota(|it| it.fresh = Some(1)));
    try_apply(&mut engine, "ann", &file("pq"), 0).unwrap();
    assert_eq!(
        refusal(&mut engine, "prst", 0),
        "`s` would take `ann` past the quota of 3 subscriptions"
    );
    assert_eq!(
        refusal(&mut engine, "pq", FRESH),
        "`q` would take `ann` past the quota of 1 fresh subscription"
    );
    assert!(refusal(&mut engine, "pr", FRESH).starts_with("`r`"));
    assert!(engine.subscriptions().map(|it| it.tag()).eq([0, 0]));

    try_apply(&mut engine, "ann", &file("p"), FRESH).unwrap();
    try_apply(&mut engine, "bob", &file("pqr"), FRESH).unwrap();
    let mut engine = Engine::restore(&engine.checkpoint().into_parts()).unwrap();
    refusal(&mut engine, "r", FRESH);
    engine.remove(&Topic::new(name("ann"), name("p"))).unwrap();
    try_apply(&mut engine, "ann", &file("r"), FRESH).unwrap();

    // A lowered quota stops growth, and nothing else.
    engine.set_quota(None, quota(|it| it.subscriptions = Some(0)));
    try_apply(&mut engine, "ann", &file("r"), FRESH | 1).unwrap();
    refusal(&mut engine, "s", 0);
}

#[test]
fn past_her_work_an_owner_loses_her_costliest_and_nobody_else_anything() {
    let mut engine = live();
    engine.set_quota(Some(name("ann")), quota(|it| it.work = Some(10_000)));
    add(&mut engine, "ann", "dear", REGEX);
    add(&mut engine, "ann", "cheap", "from a where k = 1");
    add(&mut engine, "bob", "twin", REGEX);
    push(&mut engine, seconds(1), 200);
    assert!(paused(&engine).is_empty());

    // No event follows, so it asks for a tick.
    engine.tick(engine.next_tick().unwrap(), &mut |_| {});
    assert_eq!((paused(&engine), engine.next_tick()), (vec!["dear"], None));
    let [Notice::Paused { reason, .. }] = &engine.take_notices()[..] else {
        panic!("one is paused");
    };
    assert!(
        reason.contains("a quota of 10000 units of work a minute"),
        "{reason}"
    );
    assert!(cost(&mut engine, "ann", "dear").work > 10_000);

    push(&mut engine, seconds(3), 600);
    assert_eq!(paused(&engine), ["dear"]);
    engine
        .resume(&Topic::new(name("ann"), name("dear")), Past::Unseen)
        .unwrap();
    assert_eq!(cost(&mut engine, "ann", "dear"), Cost::default());
    // A burst within one second is cut short too.
    push(&mut engine, seconds(3), 300);
    assert_eq!(paused(&engine), ["dear"]);
}

#[test]
fn past_her_state_an_owner_loses_as_many_of_the_largest_as_it_takes() {
    let mut engine = live();
    for (called, key) in [("large", "n"), ("medium", "k"), ("small", "k % 2")] {
        let query = format!("from a window tumbling 1h by {key} as key select count()");
        add(&mut engine, "ann", called, &query);
    }
    push(&mut engine, seconds(1), 500);
    let all = engine.usage()[&name("ann")].state;
    let small = cost(&mut engine, "ann", "small").state;
    engine.set_quota(None, quota(|it| it.state = Some(all)));
    assert!(paused(&engine).is_empty());
    engine.set_quota(None, quota(|it| it.state = Some(small)));
    assert_eq!(paused(&engine), ["large", "medium"]);
    assert_eq!(engine.usage()[&name("ann")].state, small);
}

#[test]
fn counts_hold_across_shards_and_work_in_each() {
    let file = (0..20).map(|at| format!("subscription s{at} = from a where k = {at};"));
    let file = String::from_iter(file);
    let shards = [0, 1].map(|shard| {
        let mut engine = live();
        engine.set_shard(shard).unwrap();
        engine.grow(2).unwrap();
        engine.set_quota(None, quota(|it| it.subscriptions = Some(20)));
        try_apply(&mut engine, "ann", &file, 0).unwrap();
        push(&mut engine, seconds(1), 100);
        let each = engine.costs().map(|(_, cost)| cost.work).max().unwrap();
        assert!(
            engine
                .costs()
                .all(|(it, cost)| (cost.work > 0) == (it.shard() == shard))
        );

        engine.set_quota(
            None,
            quota(|it| (it.subscriptions, it.work) = (Some(20), Some(3 * each))),
        );
        assert_eq!(paused(&engine).len(), engine.running() - 3);
        try_apply(&mut engine, "ann", "subscription more = from a;", 0).unwrap_err();
        engine.usage()[&name("ann")]
    });
    assert_eq!(shards[0], shards[1]);
}

fn costs(engine: &mut Engine) -> Vec<(Topic, Cost)> {
    engine
        .costs()
        .map(|(it, cost)| (it.topic(), cost))
        .collect()
}

#[test]
fn neither_restoring_nor_asking_changes_a_cost_or_what_a_quota_does() {
    let (mut pauses, mut work) = (0, 0);
    for mut rng in seeds(150) {
        let mut story = if rng.u8(..3) == 0 {
            Story::with_mining(&mut rng)
        } else {
            Story::new(&mut rng)
        };
        let limits = Step::Quota(
            rng.bool().then(|| rng.u64(5..80)),
            rng.bool().then(|| rng.u64(500..9000)),
        );
        story.steps.insert(rng.usize(..story.steps.len()), limits);
        let (mut steady, mut broken) = (story.engine(), story.engine());
        for (at, step) in story.steps.iter().enumerate() {
            let so_far = &story.steps[..=at];
            match rng.u8(..6) {
                0 => broken = Engine::restore(&broken.checkpoint().into_parts()).unwrap(),
                1 => drop(costs(&mut broken)),
                _ => {}
            }
            let expected = step.take(&mut steady);
            assert_eq!(step.take(&mut broken), expected, "{so_far:#?}");
            pauses += expected.matches("has a quota").count();
            if rng.u8(..20) == 0 || at + 1 == story.steps.len() {
                let expected = costs(&mut steady);
                assert_eq!(costs(&mut broken), expected, "{so_far:#?}");
                work += expected.iter().map(|(_, cost)| cost.work).sum::<u64>();
            }
        }
    }
    assert!(pauses > 50 && work > 500_000, "{pauses} {work}");
}
