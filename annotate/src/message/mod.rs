//! Turns a NATS message into events, for the engine and for the archive alike.
//!
//! Invariant: each message is read on its own, by its bytes, its headers, its arrival and its
//! source's options, so it reads the same in every replay.
//!
//! Cost: plain JSON is framed in place. Anything else is copied, and bounded in what it can become.

mod headers;
mod split;

use std::borrow::Cow;
use std::io::{Cursor, Read};

use harken_lang::{Text, Time};
use serde_json::value::RawValue;

use self::headers::{Headers, origin};
pub use self::split::{Document, split_message};
use crate::formats::cloudevents;
use crate::object::Object;
use crate::options::TimedBy;
use crate::reader::Limits;
use crate::{Fault, Format, Hints, Options, Place, Provenance, Reader, bytes};

/// The most that a message may unpack to, and the most JSON and documents that it may become.
const MOST_BYTES: usize = 64 << 20;
const MOST_DOCUMENTS: usize = 250_000;

/// A published message, or what annotators have made of one.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    subject: &'a str,
    headers: Headers<'a>,
    payload: &'a [u8],
    arrival: Time,
    annotators: &'a [String],
}

/// One event of a message, not yet validated.
#[non_exhaustive]
pub struct Event<'a> {
    /// A part of the payload, if that was JSON and needed no change.
    pub json: &'a [u8],
    /// Where it begins in the payload.
    pub place: Place,
    /// The message's, less those that [`Event::provenance`] has taken in.
    pub headers: &'a [(Text, Text)],
    /// Where it came from.
    pub provenance: Provenance<'a>,
}

/// Takes what a message is made into.
pub trait Sink {
    /// Takes an event, or says where and why it cannot. One that is refused may come once more,
    /// with its time spelled anew.
    fn event(&mut self, event: &Event<'_>) -> Result<(), String>;

    /// Takes input that could not be used, and where and why.
    fn reject(&mut self, input: &[u8], reason: String);
}

impl<'a> Message<'a> {
    /// A message that was stored at `arrival`.
    pub fn new(
        subject: &'a str,
        headers: &'a [(Text, Text)],
        payload: &'a [u8],
        arrival: Time,
    ) -> Self {
        Self {
            subject,
            headers: Headers(headers),
            payload,
            arrival,
            annotators: &[],
        }
    }

    /// Its payload is the output of the last of these, and its headers speak of their input.
    pub fn annotated_by(self, annotators: &'a [String]) -> Self {
        Self { annotators, ..self }
    }

    /// Hands `sink` its events and rejects in order, and gives the first guess made in reading it.
    pub fn read(&self, options: &Options, sink: &mut impl Sink) -> Option<Fault> {
        let own_headers = self.headers.without_origin();
        let mut out = Out {
            message: self,
            headers: own_headers.as_deref().unwrap_or(self.headers.0),
            options,
            sink,
            guesses: Vec::new(),
        };
        let (payload, format) = match self.interpret(options) {
            Ok(told) => told,
            Err(reason) => {
                out.sink.reject(self.payload, reason);
                return None;
            }
        };
        match format {
            Told::Events(format) => out.frame(&payload, format),
            Told::Documents(format) => out.parse(&payload, format),
        }
        out.guesses.into_iter().next()
    }

    fn interpret(&self, options: &Options) -> Result<(Cow<'a, [u8]>, Told), String> {
        let (headers, payload, of_source) = (self.headers, self.payload, options.format());
        if !self.annotators.is_empty() {
            return Ok(match of_source {
                None if !is_json_events(payload) => {
                    (as_body(payload).into(), Told::Events(Format::Text))
                }
                format => (
                    payload.into(),
                    Told::Documents(format.or(Some(Format::Json))),
                ),
            });
        }
        if headers.get(origin::LINES).is_some() {
            let format = headers.get(origin::FORMAT).and_then(Format::named);
            return Ok((payload.into(), Told::Events(format.unwrap_or(Format::Json))));
        }
        headers.check_encoding()?;
        let named = headers.format(of_source);
        if named != Some(Format::CloudEvents) && headers.get("ce-specversion").is_some() {
            let json =
                cloudevents::binary(headers.0, headers.get("Content-Type"), &unpack(payload)?)?;
            return Ok((json.into(), Told::Events(Format::CloudEvents)));
        }
        // Clients call anything plain text, so the content tells what that is.
        let is_open = headers.media_type().is_some_and(|it| it == "text/plain")
            || headers.get(origin::FILE).is_some();
        let format = named.or(of_source).or((!is_open).then_some(Format::Json));
        let is_plain = format == Some(Format::Json)
            && !bytes::needs_decoding(payload)
            && options
                .rules
                .encoding
                .or(headers.charset())
                .is_none_or(|it| it == encoding_rs::UTF_8)
            && !options.rules.speaks_of_time();
        Ok((
            payload.into(),
            if is_plain {
                Told::Events(Format::Json)
            } else {
                Told::Documents(format)
            },
        ))
    }
}

/// What a payload turns out to be.
enum Told {
    /// Plain JSON, made from this format.
    Events(Format),
    /// Something for a [`Reader`], in this format or in one that it must tell.
    Documents(Option<Format>),
}

struct Out<'a, S> {
    message: &'a Message<'a>,
    headers: &'a [(Text, Text)],
    options: &'a Options,
    sink: &'a mut S,
    guesses: Vec<Fault>,
}

impl<S: Sink> Out<'_, S> {
    fn frame(&mut self, payload: &[u8], format: Format) {
        let mut lines = self
            .message
            .headers
            .lines()
            .filter(|_| self.message.annotators.is_empty());
        let file = self.message.headers.get(origin::FILE);
        for Document { json, place } in split_message(payload) {
            let line = lines.as_mut().map_or(Some(place.line), Iterator::next);
            if let Err(reason) = self.offer(json, place, (file, line), format) {
                self.sink.reject(json, reason);
            }
        }
    }

    fn parse(&mut self, payload: &[u8], format: Option<Format>) {
        let (message, file) = (self.message, self.message.headers.get(origin::FILE));
        let mut hints = Hints::named(file.unwrap_or("message.txt")).written(message.arrival);
        hints.format = format;
        hints.encoding = message
            .headers
            .charset()
            .filter(|_| message.annotators.is_empty());
        let limits = Limits {
            unpacked: most_unpacked(payload),
            ..Limits::default()
        };
        let raw = Box::new(Cursor::new(payload.to_vec()));
        let mut reader = match Reader::within(limits, raw, &hints, self.options) {
            Ok(reader) => reader,
            Err(error) => return self.sink.reject(payload, error.to_string()),
        };
        let mut culprits = Culprits::new(payload, reader.format());
        let (mut documents, mut size) = (0, 0);
        while let Some(step) = reader.advance() {
            (documents, size) = (
                documents + 1,
                size + step.as_ref().map_or(0, |_| reader.json().len()),
            );
            if documents > MOST_DOCUMENTS || size > MOST_BYTES {
                let limit = format!(
                    "{MOST_DOCUMENTS} documents or {} MiB of JSON",
                    MOST_BYTES >> 20
                );
                self.sink.reject(
                    payload,
                    format!("it makes over {limit}, and the rest is not read"),
                );
                break;
            }
            match step {
                Ok(place) => {
                    if let Err(reason) = self.offer(
                        reader.json(),
                        place,
                        (file, Some(place.line)),
                        reader.format(),
                    ) {
                        self.sink.reject(reader.json(), reason);
                    }
                }
                Err(fault) => self.sink.reject(
                    culprits.of(&fault),
                    format!("{}: {}", fault.place, fault.reason),
                ),
            }
        }
        self.guesses.extend(reader.take_warnings());
    }

    #[inline]
    fn offer(
        &mut self,
        json: &[u8],
        place: Place,
        (file, line): (Option<&str>, Option<u64>),
        format: Format,
    ) -> Result<(), String> {
        let Message {
            subject,
            arrival,
            annotators,
            ..
        } = *self.message;
        let event = Event {
            json,
            place,
            headers: self.headers,
            provenance: Provenance {
                subject,
                file,
                line,
                arrival: Some(arrival),
                format,
                annotators,
            },
        };
        let Err(refusal) = self.sink.event(&event) else {
            return Ok(());
        };
        let TimedBy::Field(field) = &self.options.timed_by else {
            return Err(refusal);
        };
        self.guesses.truncate(1);
        match crate::time::respelled(json, field, &self.options.rules, arrival, &mut self.guesses) {
            Ok(Some(json)) => self.sink.event(&Event {
                json: &json,
                ..event
            }),
            Ok(None) => Err(refusal),
            Err(reason) => Err(format!("{place}: in `{field}`, {reason}")),
        }
    }
}

/// Finds the input to show with a fault: its line, or else the whole payload, but that only once.
struct Culprits<'a> {
    whole: &'a [u8],
    /// What is left from the start of this line on, if records are lines of the payload.
    rest: Option<(u64, &'a [u8])>,
}

impl<'a> Culprits<'a> {
    fn new(payload: &'a [u8], format: Format) -> Self {
        let has_lines = matches!(
            format,
            Format::Csv
                | Format::Tsv
                | Format::Syslog
                | Format::Access
                | Format::Logfmt
                | Format::Regex
                | Format::Lines
        );
        Self {
            whole: payload,
            rest: (has_lines && !bytes::needs_decoding(payload)).then_some((1, payload)),
        }
    }

    fn of(&mut self, fault: &Fault) -> &'a [u8] {
        let line_end = |bytes: &[u8]| memchr::memchr(b'\n', bytes);
        if let Some((line, rest)) = self.rest.as_mut().filter(|_| !fault.ends_input) {
            while *line < fault.place.line
                && let Some(end) = line_end(rest)
            {
                (*line, *rest) = (*line + 1, &rest[end + 1..]);
            }
            if *line == fault.place.line {
                return &rest[..line_end(rest).unwrap_or(rest.len())];
            }
            self.rest = None;
        }
        std::mem::take(&mut self.whole)
    }
}

/// The engine's time goes with what a message unpacks to, so a tiny one must not become a huge one.
fn most_unpacked(payload: &[u8]) -> u64 {
    (250 * payload.len()).clamp(1 << 20, MOST_BYTES) as u64
}

/// A payload without its gzip or zstd, if it has any. Fails past 250 times its size, or 64 MiB.
pub fn unpack(payload: &[u8]) -> Result<Vec<u8>, String> {
    let mut unpacked = Vec::new();
    let source = bytes::unpack(
        Box::new(Cursor::new(payload.to_vec())),
        most_unpacked(payload),
    );
    let read =
        source.and_then(|(head, rest)| head.as_slice().chain(rest).read_to_end(&mut unpacked));
    read.map(|_| unpacked)
        .map_err(|error| format!("it cannot be unpacked: {error}"))
}

/// Whether a program's output begins with a JSON object, alone or in an array.
fn is_json_events(output: &[u8]) -> bool {
    let is_object = |document: Document| {
        document.json.starts_with(b"{")
            && serde_json::from_slice::<&RawValue>(document.json).is_ok()
    };
    split_message(output).take(1).all(is_object)
}

fn as_body(output: &[u8]) -> Vec<u8> {
    let mut json = Vec::new();
    let windows = |_| {
        encoding_rs::WINDOWS_1252
            .decode_without_bom_handling(output)
            .0
    };
    let text = str::from_utf8(output).map_or_else(windows, Cow::from);
    Object::new(&mut json).value("body", text.trim());
    json
}
