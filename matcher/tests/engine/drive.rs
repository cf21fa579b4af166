//! Runs one case on the engine and on the reference evaluator, and compares.

use harken_lang::reference::Reference;
use harken_lang::{Name, Script, Subscription, Time, Topic, Value};
use harken_matcher::{Engine, Input, Mode, Output};

#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub subject: &'static str,
    pub time: Time,
    pub json: String,
}

impl Event {
    pub(crate) fn new(subject: &'static str, second: i64, json: &str) -> Event {
        Event {
            subject,
            time: seconds(second),
            json: json.into(),
        }
    }

    pub(crate) fn input(&self) -> Input<'_> {
        Input::new(self.subject, self.json.as_bytes()).at(self.time)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Found {
    pub name: String,
    pub time: Time,
    pub data: Value,
    pub suppressed: u64,
}

pub(crate) fn seconds(count: i64) -> Time {
    Time::from_nanos(count * 1_000_000_000)
}

pub(crate) fn topic(name: &str) -> Topic {
    Topic::new(Name::default(), name.parse().unwrap())
}

pub(crate) fn script(text: &str) -> Script<&[u8]> {
    Script::new("case", text.as_bytes())
}

pub(crate) fn compile(text: &str) -> Vec<Subscription> {
    script(text)
        .map(|it| it.unwrap_or_else(|error| panic!("{}", error.render(false))))
        .collect()
}

pub(crate) fn apply(engine: &mut Engine, text: &str) {
    let script = script(text).library(engine.library(&Name::default()));
    if let Err(errors) = engine.apply(script.statements(), Mode::Apply, 0) {
        panic!("{}", errors[0].render(false));
    }
}

pub(crate) fn collect(into: &mut Vec<Found>) -> impl FnMut(Output<'_>) {
    |output| {
        into.push(Found {
            name: output.topic().name.to_string(),
            time: output.time().unwrap(),
            data: Value::from_json(output.data()).unwrap(),
            suppressed: output.suppressed(),
        });
    }
}

pub(crate) fn push_all(engine: &mut Engine, events: &[Event]) -> Vec<Found> {
    let mut found = Vec::new();
    for event in events {
        engine
            .push(event.input(), &mut collect(&mut found))
            .unwrap();
    }
    found
}

/// Pushes the events, and runs the clock on.
pub(crate) fn run(engine: &mut Engine, events: &[Event]) -> Vec<Found> {
    let mut found = push_all(engine, events);
    engine.finish(&mut collect(&mut found));
    found
}

pub(crate) fn reference(
    mut reference: Reference,
    subscriptions: Vec<Subscription>,
    events: &[Event],
) -> Vec<Found> {
    subscriptions.into_iter().for_each(|it| reference.add(it));
    for event in events {
        let data = Value::from_json(event.json.as_bytes()).unwrap();
        reference.push(harken_lang::Event::new(event.subject, data).at(event.time));
    }
    let found = reference.run().into_iter();
    found
        .map(|it| Found {
            name: it.topic.name.to_string(),
            time: it.time.unwrap(),
            data: it.data,
            suppressed: it.suppressed,
        })
        .collect()
}

/// The reference computes a deviation in two passes, so its last digits may differ.
fn is_close(a: &Value, b: &Value, key: &str) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.iter().all(|(key, value)| is_close(value, &b[key], key))
        }
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| is_close(a, b, key))
        }
        (Value::Number(a), Value::Number(b)) if key == "deviation" => {
            (a.to_f64() - b.to_f64()).abs() < 1e-9
        }
        _ => a == b,
    }
}

/// Order included. `text` is shown as far as it concerns the first difference.
pub(crate) fn assert_agree(actual: &[Found], expected: &[Found], text: &str, events: &[Event]) {
    let agree = |a: &Found, b: &Found| {
        (&a.name, a.time, a.suppressed) == (&b.name, b.time, b.suppressed)
            && is_close(&a.data, &b.data, "")
    };
    let at = actual
        .iter()
        .zip(expected)
        .take_while(|(a, b)| agree(a, b))
        .count();
    if at == actual.len().max(expected.len()) {
        return;
    }
    let differing: Vec<_> = [actual.get(at), expected.get(at)]
        .into_iter()
        .flatten()
        .collect();
    let is_short = text.lines().count() < 20;
    let lines = text.lines().filter(|line| {
        is_short
            || differing
                .iter()
                .any(|it| line.contains(&format!(" {} =", it.name)))
    });
    let near = events
        .iter()
        .filter(|event| is_short || differing.iter().any(|it| it.time == event.time));
    let show = |it: Option<&Found>| {
        it.map(|it| format!("{} {} {} {}", it.name, it.time, it.data, it.suppressed))
    };
    panic!(
        "result {at} differs\n  engine:    {:?}\n  reference: {:?}\n{}\n{}",
        show(actual.get(at)),
        show(expected.get(at)),
        lines.collect::<Vec<_>>().join("\n"),
        near.map(|it| format!("{} {} {}", it.subject, it.time, it.json))
            .collect::<Vec<_>>()
            .join("\n"),
    );
}
