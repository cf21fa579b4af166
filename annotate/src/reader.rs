//! Reads a file or a pipe as JSON documents, one at a time, in memory bounded by the largest event.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::path::Path;

use harken_lang::limits::EVENT_BYTES;

use crate::csv::{Csv, DELIMITERS};
use crate::decode;
use crate::frame::{Framer, Place};
use crate::window::{Stream, Window};

/// The largest event, and an envelope around it.
const DOCUMENT_BYTES: usize = EVENT_BYTES + (64 << 10);

/// Something wrong at one place of an input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Where.
    pub place: Place,
    /// What, in words for the user.
    pub reason: String,
}

impl Fault {
    /// A fault at `place`.
    pub fn new(place: Place, reason: impl ToString) -> Self {
        Self {
            place,
            reason: reason.to_string(),
        }
    }
}

pub(crate) fn too_large(place: Place) -> Fault {
    Fault::new(
        place,
        format_args!("the event is over the limit of {} MiB", EVENT_BYTES >> 20),
    )
}

/// A cursor over the documents of one input.
pub struct Reader {
    stream: Stream,
    format: Format,
    /// What [`Reader::look_ahead`] has read, to be given out first.
    ahead: VecDeque<(Result<Place, Fault>, Vec<u8>)>,
    /// The length of the present document if it lies in the stream. If not, it is in `copy`.
    in_stream: Option<usize>,
    copy: Vec<u8>,
}

enum Format {
    Json(Framer),
    Csv(Csv),
    /// Nothing can be read, perhaps for a reason that is still to be told.
    Ended(Option<Fault>),
}

impl Reader {
    /// Tells the format from `name`, or else from the first lines, which it waits for.
    pub fn open(name: &Path, raw: Box<dyn Read>) -> io::Result<Self> {
        Self::with_limit(name, raw, DOCUMENT_BYTES)
    }

    pub(crate) fn with_limit(name: &Path, raw: Box<dyn Read>, limit: usize) -> io::Result<Self> {
        let mut stream = Stream::new(decode::text(raw)?, limit);
        let format = match is_csv(name, &mut stream).then(|| Csv::open(&mut stream)) {
            None => Format::Json(Framer::default()),
            Some(Ok(Some(csv))) => Format::Csv(csv),
            Some(nothing) => Format::Ended(nothing.err()),
        };
        Ok(Self {
            stream,
            format,
            ahead: VecDeque::new(),
            in_stream: None,
            copy: Vec::new(),
        })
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
        let json = if step.is_ok() {
            self.json().to_vec()
        } else {
            Vec::new()
        };
        self.ahead.push_back((step, json));
        self.ahead.back().map(|(_, json)| json.as_slice())
    }

    /// Whether another line has already arrived.
    pub fn has_more_at_hand(&self) -> bool {
        self.stream.bytes()[self.in_stream.unwrap_or(0)..]
            .trim_ascii_start()
            .contains(&b'\n')
    }

    /// The name of a CSV file's first column, which a row leaves out if that cell is empty.
    pub fn first_column(&self) -> Option<&str> {
        match &self.format {
            Format::Csv(csv) => Some(csv.first_column()),
            _ => None,
        }
    }

    /// Doubts about what was read, at most two a column.
    pub fn warnings(&self) -> Vec<Fault> {
        match &self.format {
            Format::Csv(csv) => csv.warnings(),
            _ => Vec::new(),
        }
    }

    fn read(&mut self) -> Option<Result<Place, Fault>> {
        self.in_stream = None;
        let line = match &mut self.format {
            Format::Json(framer) => match framer.next(&mut self.stream) {
                Some(frame) if frame.oversize => return Some(Err(too_large(frame.place))),
                Some(frame) => {
                    self.in_stream = Some(frame.len);
                    return Some(Ok(frame.place));
                }
                None => framer.line(),
            },
            Format::Csv(csv) => match csv.next(&mut self.stream, &mut self.copy) {
                None => csv.line(),
                step => return step,
            },
            Format::Ended(fault) if fault.is_some() => return fault.take().map(Err),
            Format::Ended(_) => 1,
        };
        let error = self.stream.failure.take()?;
        self.stream.consume(self.stream.bytes().len());
        let reason = match error.kind() {
            io::ErrorKind::UnexpectedEof => "the compressed file is cut short".to_owned(),
            _ => format!("the rest of the file cannot be read: {error}"),
        };
        Some(Err(Fault::new(Place::line(line), reason)))
    }
}

fn is_csv(name: &Path, stream: &mut Stream) -> bool {
    let is_text = |byte: u8| !byte.is_ascii_whitespace();
    let Some(start) = stream.find(0, is_text) else {
        return false;
    };
    let name = name.to_string_lossy().to_lowercase();
    match (
        stream.bytes()[start],
        name.trim_end_matches(".gz").rsplit_once('.'),
    ) {
        (b'{', _) | (_, Some((_, "json" | "jsonl" | "ndjson"))) => return false,
        (_, Some((_, "csv" | "tsv"))) => return true,
        (b'[', _) => return false,
        _ => {}
    }
    // A header and a row, unless these are JSON lines of which the first is broken.
    let Some(end) = stream.line_end(start) else {
        return false;
    };
    stream.bytes()[start..end]
        .iter()
        .any(|byte| DELIMITERS.contains(byte))
        && stream.find(end, is_text).is_some()
        && memchr::memmem::find(stream.bytes(), b"\n{").is_none()
}
