//! Seeded streams, and their results by a lane and by the reference evaluator.

use std::collections::HashMap;

use fastrand::Rng;
use harken_lang::reference::Reference;
use harken_lang::{Duration, Event, Path, Script, Subscription, Table, Tables, Time, Value};
use harken_matcher::Timing;
use harken_shedding::{Gap, Lane, Offer, Provisional};

const START_MS: i64 = 1_700_000_040_000;
const LATENESS_MS: i64 = 40;

pub(crate) fn at(ms: i64) -> Time {
    Time::from_nanos((START_MS + ms) * 1_000_000)
}

#[derive(Clone)]
pub(crate) struct Message {
    pub subject: &'static str,
    pub json: String,
    pub time: Time,
    pub arrived: Time,
}

impl Message {
    pub(crate) fn new(subject: &'static str, ms: i64, fields: &str) -> Message {
        let json = format!(r#"{{"t":{},{fields}}}"#, START_MS + ms);
        Message {
            subject,
            json,
            time: at(ms),
            arrived: at(ms),
        }
    }

    pub(crate) fn offer(&self, position: usize) -> Offer<'_> {
        Offer::new(
            self.subject,
            self.json.as_bytes(),
            self.arrived,
            position as u64,
        )
    }
}

/// About 200 events a second on `a`, `b` and `c`, with tied times, missing keys and lists.
pub(crate) fn mixed(seed: u64, count: usize, is_dated: bool) -> Vec<Message> {
    let (mut rng, mut ms) = (Rng::with_seed(seed), 0);
    let message = |n| {
        ms += rng.i64(0..=10);
        let key = match rng.u8(..40) {
            0 => "null".into(),
            1 => format!("[{},{}]", rng.u8(..6), rng.u8(..6)),
            _ => rng.u8(..12).min(rng.u8(..12)).to_string(),
        };
        let (value, word) = (rng.i8(-2..10), ["x", "y", "xy"][rng.usize(..3)]);
        let fields = format!(
            r#""n":{n},"k":{key},"v":{value},"w":"{word}","l":[{},{}]"#,
            rng.u8(..3),
            rng.u8(..3)
        );
        let delay = if is_dated {
            rng.i64(0..=LATENESS_MS)
        } else {
            0
        };
        Message {
            arrived: at(ms),
            ..Message::new(
                ["a", "a", "b", "b", "c"][rng.usize(..5)],
                ms - delay,
                &fields,
            )
        }
    };
    (0..count).map(message).collect()
}

pub(crate) fn compile(name: &str, query: &str) -> Subscription {
    let mut script = Script::new(name, query.as_bytes()).named(name.parse().unwrap());
    script.next().unwrap().unwrap_or_else(|it| panic!("{it}"))
}

fn table() -> Table {
    let mut table = Table::new("k");
    for key in [0, 2, 3] {
        table
            .insert(
                [("k".into(), Value::from(key as i64))]
                    .into_iter()
                    .collect(),
            )
            .unwrap();
    }
    table
}

/// Gives `lane` the sources, a table `few`, and `query`.
pub(crate) fn with(mut lane: Lane, query: &str, is_dated: bool) -> Lane {
    for source in ["a", "b", "c"] {
        let dated =
            Timing::field(Path::key("t")).lateness(Duration::from_nanos(LATENESS_MS * 1_000_000));
        lane.put_source(
            source.parse().unwrap(),
            if is_dated { dated } else { Timing::arrival() },
        );
    }
    lane.add(compile("q", query), 0, 0).unwrap();
    let mut tables = Tables::new();
    tables.put(&Default::default(), &"few".parse().unwrap(), table());
    lane.set_tables(tables);
    lane
}

/// Offers all but the messages that `is_skipped`, and lets time run out.
pub(crate) fn run(
    lane: &mut Lane,
    messages: &[Message],
    is_skipped: impl Fn(usize) -> bool,
) -> Vec<Provisional> {
    let (mut out, mut skipped) = (Vec::new(), 0);
    for (position, message) in messages.iter().enumerate() {
        if !is_skipped(position) {
            lane.offer(message.offer(position), &mut out).unwrap();
            continue;
        }
        skipped += 1;
        if position + 1 == messages.len() || !is_skipped(position + 1) {
            lane.skip(Gap::of(std::mem::take(&mut skipped), message.arrived));
        }
    }
    lane.tick(at(86_400_000), &mut out);
    out
}

pub(crate) type Results = Vec<(Option<Time>, Value)>;

pub(crate) fn exact(query: &str, messages: &[Message]) -> Results {
    let mut reference = Reference::new();
    reference.put_table(&Default::default(), &"few".parse().unwrap(), table());
    reference.add(compile("q", query));
    for it in messages {
        reference.push(
            Event::new(it.subject, Value::from_json(it.json.as_bytes()).unwrap()).at(it.time),
        );
    }
    reference
        .run()
        .into_iter()
        .map(|it| (it.time, it.data))
        .collect()
}

pub(crate) fn data(result: &Provisional) -> Value {
    Value::from_json(&result.data).unwrap()
}

pub(crate) fn parsed(results: &[Provisional]) -> Results {
    results.iter().map(|it| (it.time, data(it))).collect()
}

pub(crate) fn number(data: &Value, column: &str) -> f64 {
    Path::key(column).read(data).as_number().unwrap().to_f64()
}

/// Those of `results` that are not among `exact`, which covers each of its own once.
pub(crate) fn beyond(mut results: Results, exact: &Results) -> Results {
    let mut left = HashMap::<_, i64>::new();
    exact
        .iter()
        .for_each(|it| *left.entry(it.clone()).or_default() += 1);
    results.retain(|it| {
        let count = left.entry(it.clone()).or_default();
        *count -= 1;
        *count < 0
    });
    results
}
