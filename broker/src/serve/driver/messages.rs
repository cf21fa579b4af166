//! Gives the engine the events of publishers' messages, and of what annotators have made of them.

use bytes::Bytes;
use harken_annotate::{Event, Message, Options, Sink};
use harken_lang::Time;
use harken_matcher::{Engine, Input};

use super::Driver;
use super::pending::{Waiting, too_many_pending};
use crate::serve::delivery::Outbox;
use crate::serve::log::{Annotated, Published, Whereabouts};

/// An event that is late or skewed counts as rejected only, though what keeps no state has seen it.
struct Matching<'a> {
    engine: &'a mut Engine,
    outbox: &'a mut Outbox,
    subject: &'a str,
    position: u64,
    arrived: Time,
    events: u64,
    rejected: u64,
}

impl Sink for Matching<'_> {
    #[inline]
    fn event(&mut self, event: &Event<'_>) -> Result<(), String> {
        let provenance = self
            .engine
            .reads_provenance()
            .then(|| event.provenance.to_json());
        let input = Input::new(self.subject, event.json)
            .headers(event.headers)
            .provenance(provenance.as_deref())
            .arrived(self.arrived)
            .position(self.position);
        let pushed = self
            .engine
            .push(input, &mut |output| self.outbox.result(&output));
        self.events += u64::from(pushed.is_ok());
        pushed.map_err(|fault| match fault.offset() {
            0 => format!("{}: {fault}", event.place),
            offset => format!("{}, byte {offset}: {fault}", event.place),
        })
    }

    fn reject(&mut self, input: &[u8], reason: String) {
        self.rejected += 1;
        self.outbox.reject_input(self.subject, input, reason);
    }
}

impl Driver {
    /// Matches a message's events, or has it wait for its source's annotator.
    pub(super) fn match_message(&mut self, at: Whereabouts, message: &Published, arrival: Time) {
        let Published {
            subject,
            headers,
            payload,
        } = message;
        let source = self.catalog.sources.capturing(subject);
        let Some(source) = source.filter(|source| !source.annotation.annotators.is_empty()) else {
            let message = Message::new(subject, headers, payload, arrival);
            return self.read(subject, at.position, arrival, Ok(message));
        };
        let time = arrival.max(source.known().unwrap_or(self.catalog.ticked));
        let document = Waiting { at, arrival, time };
        if self.catalog.pending.add(
            source.id,
            source.subject.as_str(),
            &source.annotation,
            document,
        ) {
            self.catalog.hold_followed();
        } else {
            self.read(
                subject,
                at.position,
                arrival,
                Err((payload, too_many_pending())),
            );
        }
    }

    pub(super) fn match_annotated(&mut self, position: u64, outcome: &Annotated, body: &Bytes) {
        if !self.catalog.pending.settle(outcome.source, outcome.of) {
            return;
        }
        let (original, output) = outcome.split(body);
        let headers = outcome.headers();
        let message = match &outcome.failure {
            Some(reason) => Err((&original[..], reason.clone())),
            None => Ok(
                Message::new(&outcome.subject, &headers, &output, outcome.arrival)
                    .annotated_by(&outcome.annotators),
            ),
        };
        self.read(&outcome.subject, position, outcome.time, message);
        let source = self.catalog.sources.capturing(&outcome.subject);
        if let Some(source) = source.filter(|source| source.id == outcome.source) {
            self.catalog.engine.release_source(&source.subject);
            self.catalog.hold_followed();
        }
    }

    /// Takes a message, or a payload and why it is rejected.
    fn read(
        &mut self,
        subject: &str,
        position: u64,
        arrived: Time,
        message: Result<Message, (&[u8], String)>,
    ) {
        let mut matching = Matching {
            engine: &mut self.catalog.engine,
            outbox: &mut self.outbox,
            subject,
            position,
            arrived,
            events: 0,
            rejected: 0,
        };
        // A message can outlive its source, and is then timed by its arrival.
        let source = self.catalog.sources.capturing(subject);
        let guess = match (message, &source) {
            (Ok(message), Some(source)) => message.read(source.options(), &mut matching),
            (Ok(message), None) => message.read(&Options::default(), &mut matching),
            (Err((payload, reason)), _) => {
                matching.reject(payload, reason);
                None
            }
        };
        let Matching {
            events, rejected, ..
        } = matching;
        if let Some(source) = source {
            source.count(events, rejected);
            if let Some(guess) = guess
                && source.guess.replace(guess.reason.clone()).is_none()
                && !self.outbox.is_replaying()
            {
                tracing::warn!("in the source {}: {:?}", source.subject, guess.reason);
            }
        }
        let counter = match self.outbox.is_replaying() {
            true => &self.metrics.replayed,
            false => &self.metrics.events,
        };
        // Every shard reads every event.
        if self.catalog.shard().is_first() {
            counter.increment(events);
        }
    }
}
