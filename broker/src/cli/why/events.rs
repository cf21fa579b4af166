//! The events that `why` is asked about, and the history that they come after.

use std::io::Cursor;
use std::path::Path as FilePath;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::bail;
use harken_lang::{Event, Text, Time, Value};
use harken_matcher::Scanner;

use super::Args;
use crate::cli::exit::bad_call;
use crate::cli::io::feed::{Events, Feed, Timing};
use crate::cli::io::file::{Source, plain_subject};
use crate::cli::io::report::Report;
use crate::cli::io::rows::read_object;
use crate::cli::io::time::{TimeReader, UsualFields};
use crate::cli::io::{envelope, order};
use crate::cli::run::Survey;
use harken_annotate::{Format, Hints, Options, Place, Provenance, Reader};

pub(super) struct Asked {
    pub(super) place: Place,
    pub(super) subject: Option<String>,
    pub(super) time: Option<Time>,
    pub(super) json: Vec<u8>,
    pub(super) headers: Vec<(Text, Text)>,
    data: Value,
    file: Rc<str>,
    format: Format,
}

impl Asked {
    pub(super) fn provenance(&self, subject: &str) -> Vec<u8> {
        Provenance::new(subject, self.format)
            .in_file(&self.file, self.place)
            .to_json()
    }

    pub(super) fn on(&self, subject: &str) -> Event {
        let mut event = Event::new(subject, self.data.clone());
        event.time = self.time;
        event.provenance = Value::from_json(&self.provenance(subject)).unwrap_or_default();
        self.headers
            .iter()
            .fold(event, |event, (name, value)| event.header(name, value))
    }
}

impl Args {
    /// What messages call the events, and those of them that can be read.
    pub(super) fn asked<'a>(
        &'a self,
        report: &'a Report,
    ) -> anyhow::Result<(String, impl Iterator<Item = Asked> + 'a)> {
        let (name, mut reader) = open(
            &self.event,
            &self.reading.options_timed_by(self.time.as_ref())?,
            report,
        )?;
        if reader.look_ahead().is_none() {
            bail!("{name} holds no event");
        }
        let file: Rc<str> = name.as_str().into();
        let events = std::iter::from_fn(move || {
            loop {
                let step = reader.advance();
                report.warn(&file, reader.take_warnings());
                match step?.map(|place| (place, self.read(&file, place, &reader))) {
                    Ok((_, Ok(event))) => return Some(event),
                    Ok((place, Err(error))) => report.skip(&file, place, error),
                    Err(fault) => report.fault(&file, fault),
                }
            }
        });
        Ok((name, events))
    }

    fn read(&self, file: &Rc<str>, place: Place, reader: &Reader) -> anyhow::Result<Asked> {
        let mut json = reader.json();
        let (mut subject, mut stamp, mut headers) = (self.subject.clone(), Value::Null, Vec::new());
        if self.envelope {
            let opened = envelope::open(json)?;
            if subject.is_none() {
                subject = opened.subject.as_deref().map(plain_subject).transpose()?;
            }
            (json, stamp, headers) = (&json[opened.data], opened.time, opened.headers);
        }
        let data = Value::Object(Arc::new(read_object(&mut Scanner::new(&[]), json)?));
        let time = match (self.at, &self.time) {
            (Some(time), _) => Some(time),
            (None, Some(field)) => Some(TimeReader::new(field).read(json)?),
            (None, None) if !stamp.is_null() => Some(Time::from_field("time", &stamp)?),
            // A field that merely has the usual name is no reason to withhold the answer.
            (None, None) => UsualFields::new()
                .find(json)?
                .and_then(|field| TimeReader::new(&field).read(json).ok()),
        };
        Ok(Asked {
            place,
            subject,
            time,
            json: json.to_vec(),
            headers,
            data,
            file: file.clone(),
            format: reader.format(),
        })
    }

    /// The events of `--after`, in the order that `run` gives them.
    pub(super) fn history(
        &self,
        survey: &Survey,
        report: &Report,
    ) -> anyhow::Result<Box<dyn Events>> {
        let mut feeds = Vec::new();
        for input in &self.after {
            let subject = survey.subject_of(input, self.envelope, report)?;
            let source = Source::open(&input.path)?
                .reading(&self.reading.options_timed_by(self.time.as_ref())?);
            let reader = source.documents(report)?;
            feeds.push(Feed::new(
                source,
                reader,
                subject,
                self.envelope,
                report.clone(),
            ));
        }
        survey.choose_timing(self.time.clone().map(Timing::Field), &mut feeds)?;
        order::by_time(feeds, report)
    }
}

fn open(event: &str, options: &Options, report: &Report) -> anyhow::Result<(String, Reader)> {
    if event == "-" || FilePath::new(event).exists() {
        let source = Source::open(FilePath::new(event))?.reading(options);
        return Ok((source.name.to_string(), source.documents(report)?));
    }
    if !event.trim_start().starts_with(['{', '[']) {
        return Err(bad_call(format!(
            "{event} is neither a JSON object nor a file"
        )));
    }
    let text = Box::new(Cursor::new(event.to_owned()));
    Ok((
        "<event>".to_owned(),
        Reader::new(
            text,
            &Hints::named("event.json"),
            &options.clone().unless_json(),
        )?,
    ))
}
