//! Where an event came from, in the one form that queries, the archive and `trace` show.

use std::ops::Range;

use harken_lang::Time;

use crate::object::{Object, write};
use crate::{Format, Place};

/// Where an event came from, and what made it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Provenance<'a> {
    /// What it was published on.
    pub subject: &'a str,
    /// The file that it was read from.
    pub file: Option<&'a str>,
    /// Its first line: in the file, or else in the message or in the last annotator's output.
    pub line: Option<u64>,
    /// When its message was stored.
    pub arrival: Option<Time>,
    /// What it was read as.
    pub format: Format,
    /// The annotators that it went through, in order.
    pub annotators: &'a [String],
}

impl<'a> Provenance<'a> {
    /// Of an event of which nothing else is known.
    pub fn new(subject: &'a str, format: Format) -> Self {
        Self {
            subject,
            file: None,
            line: None,
            arrival: None,
            format,
            annotators: &[],
        }
    }

    /// It stands at `place` in `file`.
    pub fn in_file(self, file: &'a str, place: Place) -> Self {
        Self {
            file: Some(file),
            line: Some(place.line),
            ..self
        }
    }

    /// As a JSON object, which has every key; what is not known is null.
    pub fn to_json(&self) -> Vec<u8> {
        self.to_json_with_line().0
    }

    /// The same, and where in it the value of `line` lies. Nothing else differs between events of
    /// one message and format.
    pub fn to_json_with_line(&self) -> (Vec<u8>, Range<usize>) {
        let mut json = Vec::with_capacity(160);
        let mut object = Object::new(&mut json);
        object.value("subject", self.subject);
        object.value("file", self.file);
        let written = object.key("line");
        let start = written.len();
        write(written, self.line);
        let line = start..written.len();
        match self.arrival {
            Some(time) => object.value("arrival", format_args!("{time}")),
            None => object.value("arrival", ()),
        }
        object.value("format", self.format.name());
        object.value("annotators", self.annotators);
        drop(object);
        (json, line)
    }
}
