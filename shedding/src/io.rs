//! What goes into a lane, and what comes out.

use std::sync::Arc;

use harken_lang::{Event, Invalid, Text, Time, Topic, Value};
use harken_matcher::{BadEvent, Input};

/// An event at the head of the log.
#[derive(Clone, Copy, Debug)]
pub struct Offer<'a> {
    pub(crate) subject: &'a str,
    pub(crate) json: &'a [u8],
    pub(crate) arrived: Time,
    pub(crate) position: u64,
    pub(crate) headers: &'a [(Text, Text)],
    pub(crate) provenance: Option<&'a [u8]>,
}

impl<'a> Offer<'a> {
    /// An event of the message that reached the log at `arrived`, and lies at `position`.
    pub fn new(subject: &'a str, json: &'a [u8], arrived: Time, position: u64) -> Offer<'a> {
        Offer {
            subject,
            json,
            arrived,
            position,
            headers: &[],
            provenance: None,
        }
    }

    /// The names and values that `header(…)` reads.
    pub fn headers(self, headers: &'a [(Text, Text)]) -> Offer<'a> {
        Offer { headers, ..self }
    }

    /// The JSON that `provenance()` gives.
    pub fn provenance(self, provenance: Option<&'a [u8]>) -> Offer<'a> {
        Offer { provenance, ..self }
    }

    pub(crate) fn input(&self, time: Time) -> Input<'a> {
        let input = Input::new(self.subject, self.json).at(time);
        input
            .headers(self.headers)
            .provenance(self.provenance)
            .position(self.position)
    }

    pub(crate) fn origin(&self) -> Value {
        self.provenance
            .and_then(|json| Value::from_json(json).ok())
            .into()
    }

    /// All of the event, which has passed the reader.
    pub(crate) fn parse(&self, time: Time) -> Event {
        let data = Value::from_json(self.json).unwrap_or_default();
        let mut event = Event::new(self.subject, data)
            .at(time)
            .provenance(self.origin());
        event.headers = self.headers.to_vec();
        event
    }

    /// How many entries of state it counts for while it is kept.
    pub(crate) fn entries(&self) -> usize {
        1 + self.json.len() / 1024
    }
}

/// Why an offer was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    /// It is no JSON object.
    #[error(transparent)]
    Event(#[from] BadEvent),
    /// Its source's time field holds no time.
    #[error(transparent)]
    Time(#[from] Invalid),
}

/// An offer that outlives its call.
pub(crate) struct Kept {
    subject: Text,
    json: Box<[u8]>,
    arrived: Time,
    position: u64,
    headers: Vec<(Text, Text)>,
    provenance: Option<Box<[u8]>>,
}

impl Kept {
    pub(crate) fn of(offer: &Offer<'_>) -> Kept {
        Kept {
            subject: offer.subject.into(),
            json: offer.json.into(),
            arrived: offer.arrived,
            position: offer.position,
            headers: offer.headers.to_vec(),
            provenance: offer.provenance.map(Into::into),
        }
    }

    pub(crate) fn offer(&self) -> Offer<'_> {
        Offer::new(&self.subject, &self.json, self.arrived, self.position)
            .headers(&self.headers)
            .provenance(self.provenance.as_deref())
    }
}

/// Messages that a lane is never offered.
#[derive(Clone, Copy, Debug)]
pub struct Gap<'a> {
    pub(crate) messages: Option<u64>,
    pub(crate) until: Time,
    pub(crate) subject: Option<&'a str>,
}

impl<'a> Gap<'a> {
    /// This many messages, of which none arrived after `until`. Aggregates are scaled up for them.
    pub fn of(messages: u64, until: Time) -> Gap<'a> {
        Gap {
            messages: Some(messages),
            ..Gap::uncounted(until)
        }
    }

    /// Any number of messages. Aggregates that reach into them have no upper bound.
    pub(crate) fn uncounted(until: Time) -> Gap<'a> {
        Gap {
            messages: None,
            until,
            subject: None,
        }
    }

    /// They were all on `subject`, so the readers of other subjects have missed nothing.
    pub fn on(self, subject: &'a str) -> Gap<'a> {
        Gap {
            subject: Some(subject),
            ..self
        }
    }
}

/// A result from a part of the input.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Provisional {
    /// Whose it is.
    pub topic: Topic,
    /// What its subscription was added with.
    pub tag: u64,
    /// When it was decided.
    pub time: Option<Time>,
    /// A JSON object. It may be spelled otherwise than the exact result, so compare them parsed.
    pub data: Vec<u8>,
    /// Up to 16 of the log positions behind it, ascending. A window names at most its newest event.
    pub causes: Vec<u64>,
    /// How many provisional results a throttle dropped before it.
    pub suppressed: u64,
    /// How much of the input that could bear on it was matched, from 0 to 1.
    pub share: f64,
    /// For the columns that are estimates.
    pub bounds: Vec<Bound>,
    /// The exact result that it stands for has its time, and its values in these columns; if this
    /// is `None`, all of its data.
    pub key: Option<Arc<[Text]>>,
}

/// Where the exact value of a column lies, in about 95% of results.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bound {
    /// Its name.
    pub column: Text,
    /// Nothing if there is no telling.
    pub low: Option<f64>,
    /// Likewise.
    pub high: Option<f64>,
}

/// What a lane has done so far. An event counts once for each subscription that it bears on, and
/// once for all the filters that share a priority and sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Events that were matched.
    pub taken: u64,
    /// Events that were offered, and not matched.
    pub shed: u64,
    /// Messages in gaps.
    pub skipped: u64,
    /// In the units of a [`Budget`](crate::Budget).
    pub work: u64,
    /// Provisional results.
    pub results: u64,
}
