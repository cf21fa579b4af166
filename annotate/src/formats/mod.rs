//! One module for each family of formats.

pub(crate) mod cloudevents;
pub(crate) mod csv;
pub(crate) mod json;
pub(crate) mod logs;
pub(crate) mod mail;
mod page;
pub(crate) mod xml;

use std::borrow::Cow;
use std::sync::Arc;

use harken_lang::Time;

use crate::bytes::{Charset, Stream};
use crate::options::{Rules, TimedBy};
use crate::time::Clock;
use crate::{Fault, Format, Options, Place, USUAL_TIME_FIELDS};

/// A document's place, or why there is none at that place.
pub(crate) type Step = Result<Place, Fault>;

/// Turns one format into JSON.
pub(crate) trait Parser {
    /// Appends the next event to `json`, which is empty.
    fn next(
        &mut self,
        stream: &mut Stream,
        context: &mut Context,
        json: &mut Vec<u8>,
    ) -> Option<Step>;

    fn first_column(&self) -> Option<&str> {
        None
    }
}

/// What is known of one input, whatever its format.
pub(crate) struct Context {
    pub(crate) rules: Arc<Rules>,
    pub(crate) clock: Clock,
    pub(crate) warnings: Vec<Fault>,
    charset: Charset,
    timed_by: TimedBy,
}

impl Context {
    pub(crate) fn new(options: &Options, charset: Charset, written: Time) -> Self {
        Self {
            clock: Clock::new(options.rules.clone(), written),
            rules: options.rules.clone(),
            timed_by: options.timed_by.clone(),
            warnings: Vec::new(),
            charset,
        }
    }

    fn decode<'a>(&mut self, bytes: &'a [u8], place: Place) -> Result<Cow<'a, str>, Fault> {
        self.charset.decode(bytes, place, &mut self.warnings)
    }

    fn time(&mut self, text: &str, place: Place) -> Result<Time, Fault> {
        self.clock.read(text, place, &mut self.warnings)
    }

    fn holds_time(&self, field: &str) -> bool {
        match &self.timed_by {
            TimedBy::UsualField => USUAL_TIME_FIELDS.contains(&field),
            TimedBy::Field(path) => path.first_keys().any(|key| key == field),
            TimedBy::Nothing => false,
        }
    }

    fn warn(&mut self, place: Place, doubt: impl ToString) {
        self.warnings.push(Fault::new(place, doubt));
    }
}

/// The parser of a format, or `None` for JSON, which needs only framing. XML may turn out a feed.
pub(crate) fn open(
    format: &mut Format,
    stream: &mut Stream,
    context: &mut Context,
) -> Result<Option<Box<dyn Parser>>, Fault> {
    if *format == Format::Xml && context.rules.format.is_none() && xml::kind(stream) == Format::Feed
    {
        *format = Format::Feed;
    }
    if *format == Format::Feed && context.rules.record.is_some() {
        *format = Format::Xml;
    }
    Ok(Some(match *format {
        Format::Json | Format::CloudEvents => return Ok(None),
        Format::Csv | Format::Tsv => Box::new(csv::Csv::open(*format, stream, context)?),
        Format::Xml | Format::Feed => Box::new(xml::Xml::open(*format, stream, context)),
        Format::Html | Format::Text => Box::new(page::Page::new(*format)),
        Format::Mail => Box::new(mail::Mailbox),
        Format::Syslog | Format::Access | Format::Logfmt | Format::Regex | Format::Lines => {
            Box::new(logs::Log::open(*format, context))
        }
    }))
}
