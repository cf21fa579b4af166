//! Reads a file or a pipe as JSON documents, one at a time, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, Read};

use harken_lang::Path;
use harken_lang::limits::EVENT_BYTES;

use crate::bytes::{self, Stream, Window};
use crate::formats::json::Framer;
use crate::formats::{self, Context, Parser, Step, cloudevents};
use crate::options::TimedBy;
use crate::time::{BadTime, TimeField};
use crate::{Fault, Format, Hints, Options, Place, sniff};

/// The largest event, and an envelope around it.
const DOCUMENT_BYTES: usize = EVENT_BYTES + (64 << 10);
/// How much is held back while no date has shown whether the day or the month comes first.
const HELD_BYTES: usize = 64 << 20;

/// A cursor over the documents of one input.
pub struct Reader {
    stream: Stream,
    format: Format,
    state: State,
    context: Context,
    /// Set if every event's time is looked at, and not only those that [`Reader::respell`] is
    /// called for.
    time_field: Option<TimeField>,
    /// What [`Reader::look_ahead`] has read, to be given out first.
    ahead: VecDeque<(Step, Vec<u8>)>,
    /// What was read in search of a telling date. Its times are still as they were written.
    held: VecDeque<(Step, Vec<u8>)>,
    /// The length of the present document if it lies in the stream. If not, it is in `copy`.
    in_stream: Option<usize>,
    copy: Vec<u8>,
}

enum State {
    Json(Framer),
    Other(Box<dyn Parser>),
    /// Nothing more can be read, perhaps for a reason that is still to be told.
    Ended(Option<Fault>),
}

/// Sizes past which input is refused.
pub(crate) struct Limits {
    pub(crate) document: usize,
    pub(crate) unpacked: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            document: DOCUMENT_BYTES,
            unpacked: u64::MAX,
        }
    }
}

impl Reader {
    /// Tells the format, for which it may wait for the first lines.
    pub fn new(raw: Box<dyn Read>, hints: &Hints, options: &Options) -> io::Result<Self> {
        Self::within(Limits::default(), raw, hints, options)
    }

    pub(crate) fn within(
        limits: Limits,
        raw: Box<dyn Read>,
        hints: &Hints,
        options: &Options,
    ) -> io::Result<Self> {
        let rules = &options.rules;
        let (text, charset) =
            bytes::decode(raw, hints.encoding.or(rules.encoding), limits.unpacked)?;
        let mut stream = Stream::new(text, limits.document, hints.is_pipe);
        let mut context = Context::new(options, charset, hints.written);
        let is_json = options.yields_to_json
            && rules.format != Some(Format::CloudEvents)
            && stream
                .find(0, |byte| !byte.is_ascii_whitespace())
                .is_some_and(|at| stream.bytes()[at] == b'{');
        let named = hints.format.or(rules.format).filter(|_| !is_json);
        let told = || match sniff::sniff(hints.extension.as_deref(), &mut stream) {
            Some(Format::Text) if options.is_table => Some(Format::Csv),
            told => told,
        };
        let Some(mut format) = named.or_else(told) else {
            return Err(io::Error::other(
                "it is not text; if it is, see --format and --encoding",
            ));
        };
        let state = match formats::open(&mut format, &mut stream, &mut context) {
            Ok(None) => State::Json(Framer::default()),
            Ok(Some(parser)) => State::Other(parser),
            Err(fault) => State::Ended(Some(fault)),
        };
        // JSON is the fast path, and mostly has its times in order.
        let is_left_alone = format == Format::Json && !rules.speaks_of_time();
        let is_flat = matches!(
            format,
            Format::Csv | Format::Tsv | Format::Logfmt | Format::Regex
        );
        let time_field = match &options.timed_by {
            TimedBy::UsualField if !is_left_alone => Some(TimeField::usual(is_flat)),
            TimedBy::Field(path) if !is_left_alone => Some(TimeField::at(path, is_flat)),
            _ => None,
        };
        Ok(Self {
            stream,
            format,
            state,
            context,
            time_field,
            ahead: VecDeque::new(),
            held: VecDeque::new(),
            in_stream: None,
            copy: Vec::new(),
        })
    }

    /// What the input is read as.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Moves to the next document, which [`Reader::json`] then gives. Reading goes on after a fault.
    pub fn advance(&mut self) -> Option<Result<Place, Fault>> {
        let Some((step, json)) = self.ahead.pop_front() else {
            return self.read();
        };
        (self.in_stream, self.copy) = (None, json);
        Some(step)
    }

    /// The present document, not yet validated.
    pub fn json(&self) -> &[u8] {
        self.in_stream
            .map_or(&self.copy, |len| &self.stream.bytes()[..len])
    }

    /// Shows a further document, which [`Reader::advance`] will still give. A fault shows as empty.
    pub fn look_ahead(&mut self) -> Option<&[u8]> {
        let step = self.read()?;
        self.ahead.push_back(self.kept(step));
        self.ahead.back().map(|(_, json)| json.as_slice())
    }

    /// Whether another line has already arrived.
    pub fn has_more_at_hand(&self) -> bool {
        let rest = &self.stream.bytes()[self.in_stream.unwrap_or(0)..];
        !self.held.is_empty() || rest.trim_ascii_start().contains(&b'\n')
    }

    /// The name of a CSV file's first column, which a row leaves out if that cell is empty.
    pub fn first_column(&self) -> Option<&str> {
        match &self.state {
            State::Other(parser) => parser.first_column(),
            _ => None,
        }
    }

    /// The guesses made since the last call. Each kind is told once for an input, or for a column.
    pub fn take_warnings(&mut self) -> Vec<Fault> {
        std::mem::take(&mut self.context.warnings)
    }

    /// For the present document, at `place`, if the engine could not read its time: spells `field`
    /// as RFC 3339, or says why it cannot. False if the time was not the trouble.
    pub fn respell(&mut self, field: &Path, place: Place) -> Result<bool, Fault> {
        let field = TimeField::at(field, false);
        let outcome = self.spell_time(&field, place);
        outcome
            .inspect_err(|_| self.ahead.clear())?
            .map_err(|reason| Fault::new(place, reason))
    }

    fn read(&mut self) -> Option<Step> {
        let step = match self.held.pop_front() {
            Some((step, json)) => {
                (self.in_stream, self.copy) = (None, json);
                step
            }
            None => self.parse()?,
        };
        if self.time_field.is_none() {
            return Some(step);
        }
        let field = self.time_field.take()?;
        // A time that cannot be read stays as it is, for only some commands need one.
        let step = step.and_then(|place| self.spell_time(&field, place).map(|_| place));
        self.time_field = Some(field);
        Some(step)
    }

    /// Whether the present document was changed, or why its time cannot be read.
    fn spell_time(
        &mut self,
        field: &TimeField,
        place: Place,
    ) -> Result<Result<bool, String>, Fault> {
        let Some(found) = field.find(self.json(), &self.context.rules) else {
            return Ok(Ok(false));
        };
        let mut outcome = self
            .context
            .clock
            .respell(&found, place, &mut self.context.warnings);
        if let Err(BadTime::DayOrMonth(_)) = outcome {
            self.seek_telling_date(field);
            outcome = self
                .context
                .clock
                .respell(&found, place, &mut self.context.warnings);
        }
        match outcome {
            Ok(None) => Ok(Ok(false)),
            Ok(Some(time)) => {
                self.detach();
                self.copy
                    .splice(found.span, format!("\"{time}\"").into_bytes());
                Ok(Ok(true))
            }
            Err(reason @ BadTime::DayOrMonth(_)) => {
                self.detach();
                self.state = State::Ended(None);
                self.stream.failure = None;
                self.held.clear();
                Err(Fault::fatal(place, reason))
            }
            Err(reason) => Ok(Err(reason.to_string())),
        }
    }

    /// Reads on until a date shows whether the day or the month comes first.
    fn seek_telling_date(&mut self, field: &TimeField) {
        let tells = |context: &mut Context, json: &[u8]| {
            let found = field.find(json, &context.rules);
            found.is_some_and(|found| context.clock.learn_order(&found.text))
        };
        let mut waiting = self.ahead.iter().chain(&self.held);
        if waiting.any(|(_, json)| tells(&mut self.context, json)) {
            return;
        }
        self.detach();
        let (present, mut bytes) = (std::mem::take(&mut self.copy), 0);
        while bytes < HELD_BYTES {
            let Some(step) = self.parse() else { break };
            let kept = self.kept(step);
            bytes += kept.1.len() + 256;
            let is_told = tells(&mut self.context, &kept.1);
            self.held.push_back(kept);
            if is_told {
                break;
            }
        }
        (self.in_stream, self.copy) = (None, present);
    }

    /// Moves the present document out of the stream.
    fn detach(&mut self) {
        if let Some(len) = self.in_stream.take() {
            self.copy.clear();
            self.copy.extend_from_slice(&self.stream.bytes()[..len]);
        }
    }

    fn kept(&self, step: Step) -> (Step, Vec<u8>) {
        let json = step.as_ref().map_or(Vec::new(), |_| self.json().to_vec());
        (step, json)
    }

    fn parse(&mut self) -> Option<Step> {
        self.in_stream = None;
        let place = match &mut self.state {
            State::Json(framer) => match framer.next(&mut self.stream) {
                Some(frame) if frame.oversize => return Some(Err(Fault::too_large(frame.place))),
                Some(frame) if self.format == Format::CloudEvents => {
                    self.copy.clear();
                    let event = &self.stream.bytes()[..frame.len];
                    return Some(match cloudevents::structured(event, &mut self.copy) {
                        Ok(()) => Ok(frame.place),
                        Err(reason) => Err(Fault::new(frame.place, reason)),
                    });
                }
                Some(frame) => {
                    self.in_stream = Some(frame.len);
                    return Some(Ok(frame.place));
                }
                None => Place::line(framer.line()),
            },
            State::Other(parser) => {
                self.copy.clear();
                match parser.next(&mut self.stream, &mut self.context, &mut self.copy) {
                    None => self.stream.place(),
                    step => return step,
                }
            }
            State::Ended(fault) if fault.is_some() => return fault.take().map(Err),
            State::Ended(_) => self.stream.place(),
        };
        let error = self.stream.failure.take()?;
        self.stream.consume(self.stream.bytes().len());
        let reason = match error.kind() {
            io::ErrorKind::UnexpectedEof => "the compressed input is cut short".to_owned(),
            _ => format!("the rest cannot be read: {error}"),
        };
        Some(Err(Fault::fatal(place, reason)))
    }
}
