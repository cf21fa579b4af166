//! The engine and the reference evaluator, behind one face.

use std::sync::Arc;

use harken_lang::Value;
use harken_lang::reference::Reference;
use harken_matcher::{Engine, Input, Notice, Scanner};

use super::results::Sink;
use crate::cli::io::feed::Event;
use crate::cli::io::rows::read_object;

pub(super) trait Evaluator {
    /// An event that is refused has no effect.
    fn push(&mut self, event: &Event, sink: &mut Sink) -> anyhow::Result<()>;
    fn finish(&mut self, sink: &mut Sink);
    /// Why results may be missing, since the last call.
    fn take_notices(&mut self) -> Vec<Notice> {
        Vec::new()
    }
}

impl Evaluator for Engine {
    fn push(&mut self, event: &Event, sink: &mut Sink) -> anyhow::Result<()> {
        let provenance = self.reads_provenance().then(|| event.provenance());
        let input = Input::new(event.subject, event.json)
            .headers(event.headers)
            .provenance(provenance.as_deref());
        let input = match (event.time, event.timed_by) {
            (Some(time), _) => input.at(time),
            (None, Some(field)) => input.timed_by(field),
            (None, None) => input,
        };
        Ok(Engine::push(self, input, &mut |output| sink.take(output))?)
    }

    fn finish(&mut self, sink: &mut Sink) {
        Engine::finish(self, &mut |output| sink.take(output));
    }

    fn take_notices(&mut self) -> Vec<Notice> {
        Engine::take_notices(self)
    }
}

/// The reference evaluator, which holds all events and answers at the end.
pub(super) struct SlowEvaluator {
    pub(super) inner: Reference,
    pub(super) reads_provenance: bool,
    scanner: Scanner,
}

impl SlowEvaluator {
    pub(super) fn new() -> Self {
        Self {
            inner: Reference::new(),
            reads_provenance: false,
            scanner: Scanner::new(&[]),
        }
    }
}

impl Evaluator for SlowEvaluator {
    fn push(&mut self, event: &Event, _: &mut Sink) -> anyhow::Result<()> {
        let data = Value::Object(Arc::new(read_object(&mut self.scanner, event.json)?));
        let mut parsed = harken_lang::Event::new(event.subject, data);
        parsed.time = event.time;
        if self.reads_provenance {
            parsed = parsed.provenance(Value::from_json(&event.provenance())?);
        }
        for (name, value) in event.headers {
            parsed = parsed.header(name, value);
        }
        self.inner.push(parsed);
        Ok(())
    }

    fn finish(&mut self, sink: &mut Sink) {
        for found in std::mem::take(&mut self.inner).run() {
            sink.add(
                &found.topic,
                found.time,
                found.data.to_string().as_bytes(),
                found.suppressed,
            );
        }
    }
}
