//! Sorted runs of events, held in memory or in a temporary file.
//!
//! Invariant: all runs of one command together hold at most its budget in memory, and a small
//! buffer for each that is on disk.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Cursor, Read, Seek, Write};
use std::ops::Range;
use std::rc::Rc;

use anyhow::Context;
use harken_annotate::{Format, Place};
use harken_lang::{Text, Time};

use super::feed::{Event, Events, Feed};
use super::file::Stretch;
use super::report::Report;

const BUFFER_BYTES: usize = 32 << 10;

/// Cuts inputs into sorted runs.
pub(super) struct Sorter {
    /// The memory that runs may still keep.
    budget: usize,
    /// It has no name, so it goes when the process does.
    spill: Option<Rc<File>>,
    report: Report,
}

/// Events as they came, encoded end to end.
#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    events: Vec<(Option<Time>, Range<usize>)>,
}

impl Batch {
    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.events[..])
    }

    fn write_sorted(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.events
            .sort_unstable_by_key(|(time, range)| (*time, range.start));
        let mut sorted = self.events.drain(..);
        sorted.try_for_each(|(_, range)| out.write_all(&self.bytes[range]))?;
        self.bytes.clear();
        out.flush()
    }
}

impl Sorter {
    pub(super) fn new(budget: usize, report: &Report) -> Self {
        Self {
            budget,
            spill: None,
            report: report.clone(),
        }
    }

    /// The runs of one input, in the order in which they stand in it.
    pub(super) fn runs(&mut self, mut feed: Feed) -> anyhow::Result<Vec<Box<dyn Events>>> {
        let (mut batch, mut runs) = (Batch::default(), Vec::new());
        while feed.advance() {
            let (event, start) = (feed.event(), batch.bytes.len());
            encode(&event, &mut batch.bytes);
            batch.events.push((event.time, start..batch.bytes.len()));
            if batch.size() > self.budget {
                runs.push(self.spill(&mut batch)?);
            }
        }
        // To keep a run is to copy it, and later inputs need room too.
        if 4 * batch.size() > self.budget {
            runs.push(self.spill(&mut batch)?);
        } else {
            let mut sorted = Vec::with_capacity(batch.bytes.len());
            batch.write_sorted(&mut sorted)?;
            self.budget -= sorted.len();
            runs.push(Box::new(Cursor::new(sorted)));
        }
        let run = |bytes| -> Box<dyn Events> {
            Box::new(Run {
                bytes,
                file: feed.name(),
                format: feed.format(),
                report: self.report.clone(),
                present: Decoded::default(),
            })
        };
        Ok(runs.into_iter().map(run).collect())
    }

    fn spill(&mut self, batch: &mut Batch) -> anyhow::Result<Box<dyn Read>> {
        let mut write = || -> io::Result<Stretch> {
            let file = match &self.spill {
                Some(file) => file.clone(),
                None => self.spill.insert(Rc::new(tempfile::tempfile()?)).clone(),
            };
            let start = file.as_ref().stream_position()?;
            batch.write_sorted(&mut BufWriter::with_capacity(1 << 20, file.as_ref()))?;
            let range = start..file.as_ref().stream_position()?;
            Ok(Stretch { file, range })
        };
        let folder = std::env::temp_dir();
        let stretch = write().with_context(|| {
            format!(
                "cannot sort in {}; TMPDIR names another folder",
                folder.display()
            )
        })?;
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, stretch)))
    }
}

/// A length, four numbers, the subject, each header's name and value, and the JSON.
fn encode(event: &Event, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 8]);
    let time = event.time.unwrap_or(Time::MIN).nanos().cast_unsigned();
    let (place, headers) = (event.place, event.headers.len() as u64);
    for number in [time, place.line, place.element.unwrap_or(0), headers] {
        out.extend(number.to_le_bytes());
    }
    let headers = event
        .headers
        .iter()
        .flat_map(|(name, value)| [name.as_str(), value]);
    for text in [event.subject].into_iter().chain(headers) {
        out.extend((text.len() as u64).to_le_bytes());
        out.extend(text.as_bytes());
    }
    out.extend(event.json);
    let len = (out.len() - start - 8) as u64;
    out[start..start + 8].copy_from_slice(&len.to_le_bytes());
}

#[derive(Default)]
struct Decoded {
    record: Vec<u8>,
    /// How much of the record has been decoded. The rest is the JSON.
    at: usize,
    time: Option<Time>,
    place: Place,
    subject: Text,
    headers: Vec<(Text, Text)>,
}

impl Decoded {
    fn read(&mut self, bytes: &mut impl Read) -> io::Result<bool> {
        let mut len = [0; 8];
        if bytes.read(&mut len[..1])? == 0 {
            return Ok(false);
        }
        bytes.read_exact(&mut len[1..])?;
        self.record.resize(u64::from_le_bytes(len) as usize, 0);
        bytes.read_exact(&mut self.record)?;
        self.at = 0;
        let [time, line, element, headers] = [(); 4].map(|()| self.number());
        self.time = Some(Time::from_nanos(time.cast_signed())).filter(|&time| time != Time::MIN);
        self.place = Place {
            line,
            element: (element > 0).then_some(element),
        };
        self.subject = self.text();
        self.headers = (0..headers).map(|_| (self.text(), self.text())).collect();
        Ok(true)
    }

    fn number(&mut self) -> u64 {
        let bytes = self.record[self.at..]
            .first_chunk()
            .expect("it was encoded");
        self.at += 8;
        u64::from_le_bytes(*bytes)
    }

    fn text(&mut self) -> Text {
        let len = self.number() as usize;
        self.at += len;
        String::from_utf8_lossy(&self.record[self.at - len..self.at]).into()
    }
}

struct Run {
    bytes: Box<dyn Read>,
    file: Rc<str>,
    format: Format,
    report: Report,
    present: Decoded,
}

impl Events for Run {
    fn advance(&mut self) -> bool {
        self.present.read(&mut self.bytes).unwrap_or_else(|error| {
            self.report.fail(format_args!(
                "the sorted events of {} cannot be read back: {error}",
                self.file
            ));
            false
        })
    }

    fn event(&self) -> Event<'_> {
        let present = &self.present;
        Event {
            file: &self.file,
            format: self.format,
            place: present.place,
            subject: &present.subject,
            time: present.time,
            timed_by: None,
            json: &present.record[present.at..],
            headers: &present.headers,
        }
    }
}
