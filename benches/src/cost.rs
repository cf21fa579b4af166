//! How well units of work track time, and how long a check of the quotas stops matching.

use std::time::Instant;

use harken_lang::{Script, Time};
use harken_matcher::{Engine, Input, Mode, Quota, Timing};

use crate::Outcome;
use crate::table::{self, figure};

/// Of each query, so that reading the event is a small part of the time. None shares with another.
const COPIES: u32 = 16;
const EVENTS: i64 = 500;
const ROUNDS: usize = 5;

/// None gives results, whose delivery is not the engine's. `#` stands for the copy's number.
const QUERIES: [(&str, &str); 8] = [
    ("arithmetic", "from a where n * k + # < 0 - n"),
    (
        "a regular expression over 2 kB",
        r#"from a where text matches "[0-9]{3}[A-Z]{5}\\d{#}""#,
    ),
    (
        "a function of 2 kB",
        "from a where length(upper(text)) + # < k",
    ),
    (
        "a window",
        "from a where k != -# window sliding 1m by k select avg(n) as m having m < 0",
    ),
    (
        "a join that scans",
        "from a as x join a as y where y.n + x.n < -# within 100ms",
    ),
    (
        "a subquery that scans",
        "from a as x where exists (from a as y within 100ms before x where y.n + x.n < -#)",
    ),
    (
        "a sequence with no key",
        "from a as x then a as y where y.n + x.n < -# within 100ms",
    ),
    (
        "naive Bayes",
        "from a select k % 2 as c, n + # as v run naive_bayes.learn using label = 'c'",
    ),
];

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    /// How many subscriptions a check of the quotas goes through
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(1..))]
    size: u32,
}

pub(crate) fn run(&Options { size }: &Options) -> Outcome {
    table::begin(
        "Units of work",
        "For each event and subscription. A unit is meant to be 25 ns.",
        &["query", "units", "ns", "ns a unit"],
    );
    let text = "lorem ipsum ".repeat(170);
    let event = |n| format!(r#"{{"n":{n},"k":{},"text":"{text}"}}"#, n % 50);
    let events = Vec::from_iter((0..EVENTS).map(event));
    let (reading, _) = fastest("from a where k = -#", &events)?;
    for (kind, query) in QUERIES {
        let (nanos, work) = fastest(query, &events)?;
        let [nanos, units] =
            [nanos - reading, work].map(|it| it / EVENTS as f64 / f64::from(COPIES));
        table::row(&[
            kind.into(),
            figure(units),
            figure(nanos),
            figure(nanos / units),
        ]);
    }

    table::begin(
        "A check of the quotas",
        &format!("With {} subscriptions of one owner.", figure(size.into())),
        &["subscriptions", "ms"],
    );
    for (kind, query) in [
        ("filters", "from a where n > -#"),
        ("sequences", "from a where n > -# then b within 1m by k"),
    ] {
        let mut engine = engine(query, size)?;
        push(&mut engine, &events[..1]);
        let mut quota = Quota::default();
        quota.work = Some(u64::MAX);
        let checks = (0..ROUNDS).map(|_| nanos_of(|| engine.set_quota(None, quota)));
        table::row(&[kind.into(), figure(checks.fold(f64::MAX, f64::min) / 1e6)]);
    }
    Ok(())
}

/// The nanoseconds of the fastest round, and the work that was counted in it.
fn fastest(query: &str, events: &[String]) -> Outcome<(f64, f64)> {
    let (mut nanos, mut work) = (f64::MAX, 0);
    for _ in 0..ROUNDS {
        let mut engine = engine(query, COPIES)?;
        nanos = nanos.min(nanos_of(|| push(&mut engine, events)));
        if let Some(notice) = engine.take_notices().first() {
            return Err(notice.to_string());
        }
        work = engine.costs().map(|(_, cost)| cost.work).sum();
    }
    Ok((nanos, work as f64))
}

fn engine(query: &str, copies: u32) -> Outcome<Engine> {
    let copy = |at: u32| {
        format!(
            "subscription s{at} = {};\n",
            query.replace('#', &at.to_string())
        )
    };
    let (script, mut engine) = (String::from_iter((1..=copies).map(copy)), Engine::live());
    let source = "a".parse().expect("it is a subject");
    engine.put_source(source, Timing::arrival(), Time::default());
    let applied = engine.apply(Script::new("cost.hk", script.as_bytes()), Mode::Add, 0);
    applied
        .map(|_| engine)
        .map_err(|errors| errors[0].to_string())
}

/// One each millisecond.
fn push(engine: &mut Engine, events: &[String]) {
    for (millis, event) in (1..).zip(events) {
        let input = Input::new("a", event.as_bytes()).arrived(Time::from_nanos(millis * 1_000_000));
        engine
            .push(input, &mut |_| {})
            .expect("generated events are valid");
    }
}

fn nanos_of(act: impl FnOnce()) -> f64 {
    let began = Instant::now();
    act();
    began.elapsed().as_nanos() as f64
}
