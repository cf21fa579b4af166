//! Declared aggregates, tasks, views and triggers give the reference evaluator's results, and
//! trouble in one of them stays there.

use fastrand::Rng;
use harken_lang::reference::Reference;
use harken_lang::{Name, Object, Table};
use harken_matcher::mining::Registry;
use harken_matcher::mining::script::Replay;
use harken_matcher::{Engine, Input, Mode, Notice, Timing};

use crate::drive::{
    Event, Found, apply, assert_agree, collect, compile, push_all, reference, run, script, seconds,
    topic,
};
use crate::generate::{self, pick};
use crate::seeds;

const DECLARED: &str = "
aggregate mean(x) {
  state n = 0, total = 0;
  iterate { n += 1; total += x; } expire { n -= 1; total -= x; } terminate { return total / n; }
}
aggregate trail(x) {
  state text = '';
  initialize { text = concat('^', x); } iterate { text = concat(text, ' ', x); } terminate { return text; }
}
aggregate kinds(x) {
  table seen;
  iterate { seen[x] += 1; } expire { seen[x] -= 1; }
  terminate { let n = 0; for value, times in seen { n += 1; } return n; }
}
model type tally() {
  table seen;
  task learn {
    iterate { if event.k is null { skip 'it has no key'; } seen[event.k] += 1; }
    expire { seen[event.k] -= 1; }
  }
  task ask { iterate { emit { n: event.n, k: event.k, v: seen[event.k] }; } }
  task sum {
    state total = 0, count = 0;
    iterate { total += event.n; count += 1; } terminate { emit { n: total, k: 1, v: count }; }
  }
  flow both = ask and learn;
  flow chain = ask then sum;
}
model shared = tally();
model bayes = naive_bayes(label = 'k', fields = ['s']);
";

pub(crate) const REDECLARED: [&str; 3] = [
    "aggregate mean(x) { state n = 0; iterate { n += x; } terminate { return n; } }",
    "model bayes = naive_bayes(label = 's', fields = ['k']);",
    "model shared = tally();",
];

pub(crate) fn declarations() -> [String; 1] {
    [DECLARED.into()]
}

fn window(rng: &mut Rng) -> String {
    let (length, other) = (rng.u8(1..7), rng.u8(1..4));
    let kind = match rng.u8(..7) {
        0 => format!("tumbling {length}s"),
        1 => format!("hopping {length}s every {other}s"),
        2 => format!("sliding {length}s"),
        3 => format!("session {other}s"),
        4 => format!("rows {length} every {other}"),
        5 => format!("rows {length}"),
        _ => "while v > 0".into(),
    };
    format!("window {kind}{}", pick(rng, &["", " by s"]))
}

fn aggregating(rng: &mut Rng, source: &str) -> String {
    let call = pick(
        rng,
        &[
            "mean(#n)",
            "trail(#n)",
            "kinds(#s)",
            "mean(#n) filter (where #v > 1)",
        ],
    );
    let (own, window, length) = (call.replace('#', ""), window(rng), rng.u8(1..7));
    match rng.u8(..6) {
        0..3 => {
            format!("from {source} {window} select min(n) as n, 1 as k, count() as v, {own} as z")
        }
        3 | 4 => {
            let range = pick(
                rng,
                &[
                    "before",
                    "within #s before",
                    "within #s of",
                    "within #s after",
                ],
            );
            let tie = pick(rng, &["", " where k = x.k", " where n != x.n + 1"]);
            let range = range.replace('#', &length.to_string());
            format!("from {source} as x select n, k, v, (from b {range} x{tie} select {own}) as z")
        }
        _ => format!(
            "from {source} as x times 1 or more then b within {length}s select 0 as n, 1 as k, {} as z",
            call.replace('#', "x.")
        ),
    }
}

fn running(rng: &mut Rng, source: &str) -> String {
    let (window, by) = (window(rng), pick(rng, &["", "", " by v"]));
    let task = pick(
        rng,
        &[
            "shared.learn",
            "shared.ask",
            "shared.both",
            "shared.sum",
            "tally.both",
            "tally.sum",
            "tally.chain",
            "bayes.learn",
            "bayes.classify",
            "bayes.evaluate",
        ],
    );
    let must_report = task.ends_with("sum") || task.ends_with("chain");
    let window = if must_report || rng.bool() {
        &window
    } else {
        ""
    };
    let (condition, select) = (
        pick(rng, &["", " where n % 3 > 0"]),
        pick(rng, &["", " select n, k, v, s"]),
    );
    format!("from {source}{condition} {window}{select} run {task}{by}")
}

/// Statements `t0`, `t1` and so on, a line each, which may read those before them.
pub(crate) fn subscriptions(rng: &mut Rng, count: usize) -> String {
    let (mut topics, mut views) = (Vec::new(), Vec::new());
    let statement = |number: usize| {
        let (earlier, view) = (rng.choice(&topics).cloned(), rng.choice(&views).cloned());
        let outside = pick(rng, &["a", "a", "b", "(a, b)"]).to_owned();
        let source = earlier
            .clone()
            .filter(|_| rng.u8(..3) == 0)
            .unwrap_or(outside);
        let length = rng.u8(1..9);
        let (kind, query) = match (rng.u8(..12), earlier, view) {
            (0, ..) => {
                views.push(format!("t{number}"));
                return format!("view t{number} = from {source} by k;\n");
            }
            (1..5, _, Some(view)) => (
                "subscription",
                format!(
                    "from {source} where k in table {view} select n, k, lookup({view}, k).n as v"
                ),
            ),
            (5..8, Some(cue), _) => {
                let reaction = pick(rng, &["subscribe for", "query over"]);
                let rest = pick(
                    rng,
                    &[
                        "select n, k, v",
                        "window tumbling 2s select min(n) as n, 1 as k, mean(n) as v",
                        "run tally.both",
                        "run tally.sum",
                    ],
                );
                let rest = if reaction == "query over" {
                    &rest.replace("mean(", "sum(")
                } else {
                    rest
                };
                (
                    "trigger",
                    format!("on {cue} {reaction} {length}s (from b where k = $k {rest})"),
                )
            }
            (8, ..) if rng.bool() => (
                "trigger",
                format!(
                    "on every {}s query over {length}s (from a select n, k, v)",
                    rng.u8(2..6)
                ),
            ),
            _ if rng.u8(..3) == 0 => ("subscription", aggregating(rng, &source)),
            _ => ("subscription", running(rng, &source)),
        };
        topics.push(format!("topic t{number}"));
        format!("{kind} t{number} = {query};\n")
    };
    (0..count).map(statement).collect()
}

/// Does a job, with `past` as the archive.
pub(crate) fn work(engine: &Engine, id: u64, past: &[Event]) -> Vec<u8> {
    let Some(job) = engine.job(id) else {
        return Vec::new();
    };
    let until = job.reads().map(|it| it.2);
    let mut worker = job.start();
    let read = past.iter().filter(|it| Some(it.time) <= until);
    read.for_each(|event| worker.push(event.input()));
    worker.finish()
}

fn expected(text: &str, events: &[Event]) -> Vec<Found> {
    let mut slow = Reference::new();
    slow.set_tasks(Replay::new(Registry::new(), None));
    reference(slow, compile(&format!("{DECLARED}{text}")), events)
}

fn declared(mut engine: Engine, text: &str) -> Engine {
    apply(&mut engine, DECLARED);
    apply(&mut engine, text);
    engine
}

fn live(lateness: &str) -> Engine {
    let mut engine = Engine::live();
    let timing = Timing::field("t".parse().unwrap()).lateness(lateness.parse().unwrap());
    for source in ["a", "b"] {
        engine.put_source(
            source.parse().unwrap(),
            timing.clone().idle(None),
            seconds(1000),
        );
    }
    engine
}

fn publish(engine: &mut Engine, events: &[Event]) -> Vec<Found> {
    let mut found = Vec::new();
    for event in events {
        let input = Input::new(event.subject, event.json.as_bytes()).arrived(seconds(1000));
        engine.push(input, &mut collect(&mut found)).unwrap();
    }
    found
}

fn shown(found: &[Found]) -> Vec<String> {
    found
        .iter()
        .map(|it| format!("{} {}", it.name, it.data))
        .collect()
}

#[test]
fn generated_files_agree_with_the_reference() {
    let mut results = 0;
    for mut rng in seeds(400) {
        let (text, events) = (subscriptions(&mut rng, 4), generate::events(&mut rng));
        let actual = run(&mut declared(Engine::new(), &text), &events);
        assert_agree(&actual, &expected(&text, &events), &text, &events);
        results += actual.len();
    }
    assert!(results > 8000, "{results}");
}

#[test]
fn live_events_shuffled_within_their_lateness_give_the_results_of_a_file() {
    for mut rng in seeds(300) {
        let (text, mut events) = (subscriptions(&mut rng, 4), generate::events(&mut rng));
        // A job's results come later than a file's.
        if text.contains("query over") {
            continue;
        }
        let delays: Vec<_> = (0..16).map(|_| rng.i64(0..=4)).collect();
        let mut shuffled = events.clone();
        shuffled.sort_by_key(|it| {
            let second = it.time.nanos() / 1_000_000_000;
            second + delays[second.rem_euclid(16) as usize]
        });
        let last = ["a", "b"].map(|subject| Event::new(subject, 900, r#"{"t":900}"#));
        shuffled.extend(last.clone());
        events.extend(last);
        let by_name = |mut all: Vec<Found>| {
            all.retain(|it| it.time < seconds(800));
            all.sort_by_key(|it| (it.name.clone(), it.time));
            all
        };
        let actual = by_name(publish(&mut declared(live("4s"), &text), &shuffled));
        let sorted = by_name(run(&mut declared(Engine::new(), &text), &events));
        assert_agree(&actual, &sorted, &text, &shuffled);
    }
}

#[test]
fn an_event_that_does_not_fit_is_reported_and_stops_nothing() {
    let mut engine = declared(Engine::new(), "subscription t = from a run bayes.evaluate;");
    let events = [r#"{"k":1,"s":"x"}"#, r#"{"s":"x"}"#, r#"{"k":1,"s":"x"}"#];
    let found = run(&mut engine, &events.map(|it| Event::new("a", 0, it)));
    assert!(shown(&found).last().unwrap().contains(r#""prediction":1"#));
    let notices = engine.take_notices();
    assert!(
        matches!(&notices[..], [Notice::Unfit { data, .. }] if data == events[1].as_bytes()),
        "{notices:?}"
    );
}

#[test]
fn a_script_that_runs_away_pauses_only_its_subscription() {
    let text = "
        aggregate slow(x) {
          state n = 0;
          iterate { for a in x { for b in x { for c in x { for d in x { n += 1; } } } } }
          terminate { return n; }
        }
        model type hoard() { table all; task keep { iterate { for a in event.v { all[a] = 1; } } } }
        subscription steps = from a window rows 1 select slow(v);
        subscription entries = from a run hoard.keep;
        subscription sound = from a window sliding 9s select mean(n) as z;";
    let mut engine = declared(Engine::new().state_cap(50), text);
    let json = format!(r#"{{"n":1,"v":{:?}}}"#, Vec::from_iter(0..100));
    let found = run(&mut engine, &[0, 1].map(|at| Event::new("a", at, &json)));
    assert_eq!(shown(&found), [r#"sound {"z":1}"#; 2]);
    let paused = engine.subscriptions().filter(|it| it.is_paused());
    assert_eq!(
        paused.map(|it| it.name().to_string()).collect::<Vec<_>>(),
        ["steps", "entries"]
    );
}

#[test]
fn declarations_change_with_their_file_and_stay_while_they_are_used() {
    let text = "subscription t = from a run shared.both; subscription m = from a window sliding 9s select mean(n) as z;";
    let (mut engine, owner) = (declared(Engine::new(), text), Name::default());
    let step =
        |engine: &mut Engine| shown(&push_all(engine, &[Event::new("a", 0, r#"{"n":4,"k":1}"#)]));
    let change = |engine: &mut Engine, text: &str| {
        let script = script(text).library(engine.library(&owner)).statements();
        engine
            .apply(script, Mode::Apply, 0)
            .map(|it| it.declared)
            .ok()
    };
    step(&mut engine);
    assert_eq!(change(&mut engine, DECLARED), Some(0));
    let refused = format!("{} subscription bad = from topic none;", REDECLARED[0]);
    assert_eq!(change(&mut engine, &refused), None);
    assert_eq!(
        change(
            &mut engine,
            "model type tally() { task other { iterate {} } }"
        ),
        None
    );
    assert_eq!(
        step(&mut engine),
        [r#"t {"n":4,"k":1,"v":1}"#, r#"m {"z":4}"#]
    );

    assert_eq!(change(&mut engine, REDECLARED[0]), Some(1));
    step(&mut engine);
    assert_eq!(
        step(&mut engine),
        [r#"t {"n":4,"k":1,"v":3}"#, r#"m {"z":8}"#]
    );

    let shared = "shared".parse().unwrap();
    let refusal = engine
        .remove_declaration(&owner, &shared)
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("subscription t"), "{refusal}");
    engine.remove(&topic("t")).unwrap();
    // The instance, its store, and the one key that it has learnt.
    assert_eq!(engine.model(&owner, &shared).unwrap().entries(), 3);
    engine.remove_declaration(&owner, &shared).unwrap();
    assert!(engine.model(&owner, &shared).is_none());
}

#[test]
fn a_model_is_trained_on_a_table() {
    let (mut engine, mut table) = (Engine::new(), Table::new("id"));
    for id in 0..3_i64 {
        let row = Object::from_iter([("id".into(), id.into()), ("k".into(), (id % 2).into())]);
        table.insert(row).unwrap();
    }
    engine.put_table(&Name::default(), &"games".parse().unwrap(), table);
    let text = "subscription l = from table games run shared.learn; subscription t = from a run shared.ask;";
    let found = run(
        &mut declared(engine, text),
        &[Event::new("a", 0, r#"{"n":1,"k":0}"#)],
    );
    assert_eq!(shown(&found), [r#"t {"n":1,"k":0,"v":2}"#]);
}

#[test]
fn a_triggers_instances_are_shared_capped_and_given_values_that_are_never_read_as_text() {
    let text = "subscription cue = from a; trigger t = on topic cue subscribe for 9s (from b where s = $s select s);";
    let mut engine = declared(Engine::new().state_cap(2), text);
    let texts = ["x", "x", "' or true or '", "y"].map(|it| format!(r#"{{"s":"{it}"}}"#));
    let events = ["a", "b"].map(|subject| texts.iter().map(move |it| Event::new(subject, 0, it)));
    let late = Event::new("b", 10, &texts[0]);
    let mut found = run(
        &mut engine,
        &Vec::from_iter(events.into_iter().flatten().chain([late])),
    );
    found.retain(|it| it.name == "t");
    assert_eq!(
        shown(&found),
        Vec::from_iter(texts[..3].iter().map(|it| format!("t {it}")))
    );
    assert!(
        matches!(&engine.take_notices()[..], [Notice::Unfit { reason, .. }] if reason.contains("already"))
    );
}

#[test]
fn a_job_holds_up_no_event_survives_a_restore_and_counts_once() {
    let text = "subscription cue = from a; trigger t = on topic cue query over 9s (from b where k = $k select n);";
    let mut engine = declared(live("0s"), text);
    let events = [("b", 1), ("a", 2), ("b", 3), ("a", 3)];
    let events = events.map(|(subject, t)| {
        Event::new(subject, t, &format!(r#"{{"t":{t},"n":{t},"k":{}}}"#, t / 3))
    });
    assert!(
        publish(&mut engine, &events)
            .iter()
            .all(|it| it.name == "cue")
    );
    let id = engine.jobs()[0];
    let outcome = work(&engine, id, &events);
    let mut found = Vec::new();
    for _ in 0..2 {
        engine = Engine::restore(&engine.checkpoint().into_parts()).unwrap();
        engine.complete(id, &outcome, &mut collect(&mut found));
    }
    assert_eq!(shown(&found), [r#"t {"n":1}"#]);
    assert_eq!(found[0].time, seconds(2));
}
