//! A NATS message: lines of headers, a blank line, and the payload.
#![no_main]

use harken_annotate::{Event, Message, Options, Sink};
use harken_lang::{Path, Text, Time, Value};
use harken_matcher::Scanner;

struct Check(Scanner);

impl Sink for Check {
    fn event(&mut self, event: &Event<'_>) -> Result<(), String> {
        Value::from_json(&event.provenance.to_json()).unwrap();
        self.0.read(event.json).map_err(|fault| fault.to_string())?;
        Time::from_value(&self.0.get(0))
            .map(drop)
            .ok_or_else(|| "no time".into())
    }

    fn reject(&mut self, _: &[u8], reason: String) {
        assert!(!reason.is_empty());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let end = bytes.windows(2).position(|pair| pair == b"\n\n");
    let (head, payload) = bytes.split_at(end.map_or(0, |end| end + 2));
    let head = String::from_utf8_lossy(head);
    let headers = head.lines().filter_map(|line| line.split_once(':'));
    let headers: Vec<(Text, Text)> = headers
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    let (time, annotators) = (Path::key("time"), ["a".to_owned()]);
    let mut check = Check(Scanner::new(std::slice::from_ref(&time)));
    let options = Options::default().timed_by(time);
    let message = Message::new("e", &headers, payload, Time::default());
    message.read(&options, &mut check);
    message.annotated_by(&annotators).read(&options, &mut check);
});
