//! An event that has been parsed whole.

use crate::eval::Document;
use crate::{Path, Text, Time, Value};

/// A JSON object with its subject, time and headers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Where it was published.
    pub subject: Text,
    /// When it happened, if that is known.
    pub time: Option<Time>,
    /// Its fields.
    pub data: Value,
    /// Names and values.
    pub headers: Vec<(Text, Text)>,
    /// What `provenance()` gives.
    pub provenance: Value,
}

impl Event {
    /// An event with no time and no headers.
    pub fn new(subject: &str, data: Value) -> Event {
        Event {
            subject: subject.into(),
            time: None,
            data,
            headers: Vec::new(),
            provenance: Value::Null,
        }
    }

    /// Gives it a time.
    pub fn at(mut self, time: Time) -> Event {
        self.time = Some(time);
        self
    }

    /// Says where it came from.
    pub fn provenance(mut self, provenance: Value) -> Event {
        self.provenance = provenance;
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Event {
        self.headers.push((name.into(), value.into()));
        self
    }
}

impl Document for Event {
    fn field(&self, path: &Path) -> Value {
        path.read(&self.data)
    }

    fn subject(&self) -> &Text {
        &self.subject
    }

    fn time(&self) -> Option<Time> {
        self.time
    }

    fn headers(&self) -> &[(Text, Text)] {
        &self.headers
    }

    fn provenance(&self) -> Value {
        self.provenance.clone()
    }
}
