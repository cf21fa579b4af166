//! One input as a stream of events, each with its subject, time and place.
//!
//! Cost: nothing is allocated for an event, and its bytes are read here only if its time is
//! needed before the engine sees it.

use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Context;
use harken_lang::{Path, Segment, Text, Time};
use harken_matcher::{Engine, TimeField};

use super::envelope;
use super::file::{Source, plain_subject};
use super::report::Report;
use super::time::{TimeReader, UsualFields};
use harken_annotate::{Fault, Format, Place, Provenance, Reader};

/// How far into an input a time is looked for.
const LOOK_AHEAD_EVENTS: usize = 1000;
const LOOK_AHEAD_BYTES: usize = 1 << 20;

pub(crate) struct Event<'a> {
    pub(crate) file: &'a str,
    pub(crate) format: Format,
    pub(crate) place: Place,
    pub(crate) subject: &'a str,
    pub(crate) time: Option<Time>,
    /// Set in place of `time` when the engine is to read that itself.
    pub(crate) timed_by: Option<&'a TimeField>,
    pub(crate) json: &'a [u8],
    pub(crate) headers: &'a [(Text, Text)],
}

impl Event<'_> {
    /// As JSON. A file's events do not arrive, so they have no time of that.
    pub(crate) fn provenance(&self) -> Vec<u8> {
        Provenance::new(self.subject, self.format)
            .in_file(self.file, self.place)
            .to_json()
    }

    /// Reports that the engine's reader refuses it.
    pub(crate) fn skip(&self, reason: impl Display, report: &Report) {
        report.skip(self.file, self.place, with_advice(reason, self.json));
    }
}

/// JSON must be UTF-8, so no code page is guessed for it.
fn with_advice(reason: impl Display, json: &[u8]) -> String {
    match str::from_utf8(json) {
        Ok(_) => format!("{reason:#}"),
        Err(_) => format!("{reason:#}; name the file's code page with --encoding"),
    }
}

/// A cursor over events. It starts before the first.
pub(crate) trait Events {
    fn advance(&mut self) -> bool;
    fn event(&self) -> Event<'_>;

    /// For an event that the engine refused: spells its time anew, if that was the trouble.
    fn respell(&mut self) -> Result<bool, Fault> {
        Ok(false)
    }
}

/// Where an input's times are.
#[derive(Clone)]
pub(crate) enum Timing {
    None,
    Envelope,
    Field(Path),
}

pub(crate) struct Feed {
    source: Source,
    reader: Reader,
    report: Report,
    /// The subject of every event, unless each envelope gives its own.
    subject: Option<String>,
    envelopes: bool,
    timing: Timing,
    /// At most one of these two reads a [`Timing::Field`].
    time_reader: Option<TimeReader>,
    time_field: Option<TimeField>,
    present: Present,
}

#[derive(Default)]
struct Present {
    place: Place,
    subject: Text,
    time: Option<Time>,
    /// Where the event lies in its envelope.
    data: Option<Range<usize>>,
    headers: Vec<(Text, Text)>,
}

impl Feed {
    /// `reader` gives the documents of `source`.
    pub(crate) fn new(
        source: Source,
        reader: Reader,
        subject: Option<String>,
        envelopes: bool,
        report: Report,
    ) -> Self {
        Self {
            source,
            reader,
            report,
            subject,
            envelopes,
            timing: Timing::None,
            time_reader: None,
            time_field: None,
            present: Present::default(),
        }
    }

    /// The same events from the start, with no fault reported. `None` for a pipe.
    pub(crate) fn rehearsal(&self) -> anyhow::Result<Option<Self>> {
        if self.size().is_none() {
            return Ok(None);
        }
        let reader = self.source.documents(&self.report)?;
        let (source, subject) = (self.source.clone(), self.subject.clone());
        let mut feed = Self::new(source, reader, subject, self.envelopes, self.report.muted());
        feed.set_timing(self.timing.clone());
        Ok(Some(feed))
    }

    pub(crate) fn name(&self) -> Rc<str> {
        self.source.name.clone()
    }

    pub(crate) fn format(&self) -> Format {
        self.reader.format()
    }

    pub(crate) fn size(&self) -> Option<u64> {
        self.source.size()
    }

    /// Looks for a time among the first events, but never waits for more than one good event.
    /// `None` if the input has no such event.
    pub(crate) fn guess_timing(&mut self) -> Option<Timing> {
        let mut usual = UsualFields::new();
        let (mut guess, mut bytes) = (None, 0);
        for _ in 0..LOOK_AHEAD_EVENTS {
            let would_wait = self.source.size().is_none() && !self.reader.has_more_at_hand();
            if guess.is_some() && (would_wait || bytes > LOOK_AHEAD_BYTES) {
                break;
            }
            let Some(json) = self.reader.look_ahead() else {
                return guess;
            };
            bytes += json.len();
            let found = if self.envelopes {
                envelope::open(json)
                    .ok()
                    .map(|opened| (!opened.time.is_null()).then_some(Timing::Envelope))
            } else {
                usual.find(json).ok().map(|field| field.map(Timing::Field))
            };
            match found {
                Some(Some(timing)) => return Some(timing),
                Some(None) => guess = Some(Timing::None),
                None if bytes > 16 * LOOK_AHEAD_BYTES => break,
                None => {}
            }
        }
        Some(Timing::None)
    }

    pub(crate) fn set_timing(&mut self, timing: Timing) {
        if let Timing::Field(field) = &timing {
            self.time_reader = Some(TimeReader::new(field));
        }
        self.timing = timing;
    }

    /// The field that holds its events' times.
    pub(crate) fn time_path(&self) -> Option<&harken_lang::Path> {
        match &self.timing {
            Timing::Field(field) => Some(field),
            _ => None,
        }
    }

    /// Has the engine read the time in its own pass over an event, which saves one here.
    pub(crate) fn leave_time_to(&mut self, engine: &mut Engine) {
        if let Timing::Field(field) = &self.timing {
            self.time_field = Some(engine.time_field(field.clone()));
            self.time_reader = None;
        }
    }

    fn open_envelope(&mut self) -> anyhow::Result<()> {
        let opened = envelope::open(self.reader.json())?;
        if self.subject.is_none() {
            let subject = opened.subject.context("the envelope has no `subject`")?;
            if subject.is_empty() || subject != self.present.subject {
                self.present.subject = plain_subject(&subject)?.into();
            }
        }
        if let Timing::Envelope = self.timing {
            self.present.time = Some(Time::from_field("time", &opened.time)?);
        }
        (self.present.data, self.present.headers) = (Some(opened.data), opened.headers);
        Ok(())
    }

    fn fault(&self, error: anyhow::Error) -> Fault {
        Fault::new(self.present.place, with_advice(error, self.reader.json()))
    }

    fn take(&mut self, place: Place) -> Result<(), Fault> {
        self.present.place = place;
        match self.read_document() {
            Err(error) if !self.respell()? => Err(self.fault(error)),
            _ => Ok(()),
        }
    }

    fn read_document(&mut self) -> anyhow::Result<()> {
        if self.envelopes {
            self.open_envelope()?;
        }
        if let Some(time_reader) = &mut self.time_reader {
            self.present.time = Some(time_reader.read(self.present.json(&self.reader))?);
        }
        Ok(())
    }
}

impl Present {
    fn json<'a>(&self, reader: &'a Reader) -> &'a [u8] {
        self.data
            .clone()
            .map_or(reader.json(), |data| &reader.json()[data])
    }
}

impl Events for Feed {
    fn advance(&mut self) -> bool {
        loop {
            let step = self.reader.advance().map(|step| self.take(step?));
            self.report
                .warn(&self.source.name, self.reader.take_warnings());
            match step {
                Some(Err(fault)) => self.report.fault(&self.source.name, fault),
                step => return step.is_some(),
            }
        }
    }

    fn event(&self) -> Event<'_> {
        Event {
            file: &self.source.name,
            format: self.reader.format(),
            place: self.present.place,
            subject: self.subject.as_deref().unwrap_or(&self.present.subject),
            time: self.present.time,
            timed_by: self.time_field.as_ref(),
            json: self.present.json(&self.reader),
            headers: &self.present.headers,
        }
    }

    fn respell(&mut self) -> Result<bool, Fault> {
        let field = match &self.timing {
            Timing::None => return Ok(false),
            Timing::Envelope => Path::key("time"),
            Timing::Field(field) if self.envelopes => {
                let data = Segment::Key("data".into());
                [data]
                    .into_iter()
                    .chain(field.segments().iter().cloned())
                    .collect()
            }
            Timing::Field(field) => field.clone(),
        };
        let is_changed = self.reader.respell(&field, self.present.place)?;
        if is_changed {
            self.read_document().map_err(|error| self.fault(error))?;
        }
        Ok(is_changed)
    }
}
