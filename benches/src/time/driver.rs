//! Feeds an engine events that are timed by their `ts` field, and holds it to the reference.

use harken_lang::reference::Reference;
use harken_lang::{Event, Path, Script, Time, Value};
use harken_matcher::{Engine, Input, Mode, Output, TimeField};

use crate::Outcome;
use crate::workload::SUBJECT;

/// The `ts` of the first event. One more comes each millisecond.
pub(super) const FIRST_MILLISECOND: u64 = 1_760_000_000_000;

pub(super) struct Driver {
    engine: Engine,
    time: TimeField,
}

impl Driver {
    pub(super) fn new(script: &str) -> Outcome<Driver> {
        let mut engine = Engine::new();
        engine
            .apply(Script::new("time.hk", script.as_bytes()), Mode::Add, 0)
            .map_err(|errors| errors[0].to_string())?;
        let time = engine.time_field(Path::key("ts"));
        Ok(Driver { engine, time })
    }

    /// Returns how many results came.
    pub(super) fn push(&mut self, event: &str) -> usize {
        let mut results = 0;
        self.feed(event, &mut |result| {
            std::hint::black_box((result.tag(), result.data()));
            results += 1;
        });
        results
    }

    /// Fails if a subscription was paused, which would pass for a fast one.
    pub(super) fn end(mut self) -> Outcome {
        let notices = self.engine.take_notices();
        notices.first().map_or(Ok(()), |it| Err(it.to_string()))
    }

    fn feed(&mut self, event: &str, sink: &mut impl FnMut(Output<'_>)) {
        let input = Input::new(SUBJECT, event.as_bytes()).timed_by(&self.time);
        self.engine
            .push(input, sink)
            .expect("generated events are valid");
    }
}

/// Fails unless the engine gives the reference evaluator's results, in its order. Returns how many.
pub(super) fn check(script: &str, events: impl Iterator<Item = String>) -> Outcome<usize> {
    let parse = |json: &[u8]| Value::from_json(json).expect("it is JSON");
    let (mut driver, mut reference) = (Driver::new(script)?, Reference::new());
    Script::new("time.hk", script.as_bytes())
        .flatten()
        .for_each(|subscription| reference.add(subscription));
    let mut actual = Vec::new();
    let mut keep = |it: Output<'_>| actual.push((it.topic(), it.time(), parse(it.data())));
    for event in events {
        driver.feed(&event, &mut keep);
        let data = parse(event.as_bytes());
        let time = Time::from_value(&Path::key("ts").read(&data)).expect("it has a time");
        reference.push(Event::new(SUBJECT, data).at(time));
    }
    driver.engine.finish(&mut keep);
    let expected = reference.run().into_iter();
    let expected: Vec<_> = expected.map(|it| (it.topic, it.time, it.data)).collect();
    match (0..actual.len().max(expected.len())).find(|&nth| actual.get(nth) != expected.get(nth)) {
        None => Ok(actual.len()),
        Some(nth) => Err(format!(
            "result {nth} is {:?}, but the reference evaluator gives {:?}",
            actual.get(nth),
            expected.get(nth)
        )),
    }
}
