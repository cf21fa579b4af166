//! Turns messages of the log, and stored results, into rows.
//!
//! Invariant: a document gets the time that the driver gave it, and a repeated copy is dropped as
//! the driver dropped it. An event that was late or skewed there is an event like any other here.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bytes::{BufMut, Bytes, BytesMut};
use harken_annotate::{Event, Format, Message, Options, Provenance, Sink};
use harken_archive::{Kind, Row};
use harken_lang::{Path, Text, Time};
use harken_matcher::{MOST_SHARDS, Scanner};
use harken_sdk::wire::header;
use harken_sdk::wire::subject::covers;

use super::cursor::{Cursor, Followed, Unsettled};
use super::timeline::{Origin, Timeline};
use crate::serve::cluster::Shard;
use crate::serve::delivery::stored_prefix;
use crate::serve::driver::{MOST_PENDING, too_many_pending};
use crate::serve::jetstream::Stored;
use crate::serve::log::{self, Annotated, Copied, Log, Published, Record};

/// Reads the log's messages, in order.
pub(super) struct Converter {
    log: Log,
    timeline: Arc<Timeline>,
    sources: Sources,
    /// The last position at which `sources` holds.
    valid_through: Option<u64>,
    /// Whether the broker's own records become rows, with the files that they commit.
    with_catalog: bool,
}

#[derive(Default)]
struct Sources {
    by_subject: HashMap<String, Source>,
    with_wildcard: Vec<String>,
}

/// Reads one source's messages.
struct Source {
    id: u64,
    subject: Text,
    time: Option<Path>,
    options: Options,
    has_annotator: bool,
    scanner: Scanner,
}

/// Where the rows of one position go.
struct Out<'a> {
    rows: &'a mut Vec<Row>,
    epoch: u64,
    position: u64,
    index: u64,
}

impl Out<'_> {
    fn push(&mut self, mut row: Row) {
        (row.epoch, row.position, row.index) = (self.epoch, self.position, self.index);
        self.index += 1;
        self.rows.push(row);
    }
}

impl Source {
    fn new(origin: &Origin) -> Self {
        let time: Option<Path> = origin.time.as_ref().and_then(|field| field.parse().ok());
        Self {
            id: origin.id,
            subject: origin.subject.as_str().into(),
            options: origin.annotation.options(time.as_ref()),
            has_annotator: !origin.annotation.annotators.is_empty(),
            scanner: Scanner::new(time.as_slice()),
            time,
        }
    }

    /// Makes a row of each event and each reject. `now` is the time of events that bring none.
    /// `output` is what the source's annotators made of the message, or why it is rejected.
    fn convert(
        &mut self,
        message: &Published,
        output: Output<'_>,
        arrival: Time,
        now: Time,
        out: &mut Out<'_>,
    ) {
        let Published {
            subject,
            headers,
            payload,
        } = message;
        let mut blank = Row::new(Kind::Event, subject, arrival);
        (blank.source, blank.headers) = (self.subject.clone(), headers.as_slice().into());
        let mut rows = Rows {
            blank,
            now,
            time: self.time.as_ref(),
            scanner: &mut self.scanner,
            payload,
            is_kept: false,
            provenances: Provenances::default(),
            out,
        };
        let message = match output {
            Ok(None) => Message::new(subject, headers, payload, arrival),
            Ok(Some((annotators, output))) => {
                Message::new(subject, headers, output, arrival).annotated_by(annotators)
            }
            Err(reason) => return rows.reject(payload, reason),
        };
        message.read(&self.options, &mut rows);
    }
}

type Output<'a> = Result<Option<(&'a [String], &'a [u8])>, String>;

/// Takes one message's events.
struct Rows<'a, 'b> {
    blank: Row,
    now: Time,
    time: Option<&'a Path>,
    scanner: &'a mut Scanner,
    payload: &'a Bytes,
    /// Whether a row holds the payload as its original. The first that is no part of it does.
    is_kept: bool,
    provenances: Provenances,
    out: &'a mut Out<'b>,
}

/// Writes the provenances of one message's events, each as the first with another line.
#[derive(Default)]
struct Provenances {
    first: Option<(Format, Bytes, Range<usize>)>,
    further: BytesMut,
}

impl Provenances {
    /// How many share a buffer.
    const TOGETHER: usize = 8;

    fn json(&mut self, provenance: &Provenance<'_>) -> Bytes {
        let first = self.first.as_ref().filter(|it| it.0 == provenance.format);
        let Some((_, json, line)) = first else {
            let (json, line) = provenance.to_json_with_line();
            let json = Bytes::from(json);
            self.first = Some((provenance.format, json.clone(), line));
            return json;
        };
        let room = json.len() + u64::MAX.ilog10() as usize;
        if self.further.capacity() < room {
            self.further = BytesMut::with_capacity(room * Self::TOGETHER);
        }
        self.further.put_slice(&json[..line.start]);
        serde_json::to_writer((&mut self.further).writer(), &provenance.line)
            .expect("a buffer takes any write");
        self.further.put_slice(&json[line.end..]);
        self.further.split().freeze()
    }
}

impl Rows<'_, '_> {
    /// Checks the event too.
    fn time_of(&mut self, json: &[u8]) -> Result<Time> {
        self.scanner.read(json)?;
        let read = |field| Time::from_field(field, &self.scanner.get(0));
        Ok(self.time.map_or(Ok(self.now), read)?)
    }

    fn in_payload(&self, bytes: &[u8]) -> Option<Bytes> {
        let is_inside = self.payload.as_ptr_range().contains(&bytes.as_ptr());
        is_inside.then(|| self.payload.slice_ref(bytes))
    }
}

impl Sink for Rows<'_, '_> {
    fn event(&mut self, event: &Event<'_>) -> Result<(), String> {
        let time = self
            .time_of(event.json)
            .map_err(|fault| format!("{}: {fault}", event.place))?;
        if self.blank.headers.len() != event.headers.len() {
            self.blank.headers = event.headers.into();
        }
        let mut row = self.blank.clone();
        (row.time, row.provenance) = (time, Some(self.provenances.json(&event.provenance)));
        row.data = self.in_payload(event.json).unwrap_or_else(|| {
            row.original =
                (!std::mem::replace(&mut self.is_kept, true)).then(|| self.payload.clone());
            Bytes::copy_from_slice(event.json)
        });
        self.out.push(row);
        Ok(())
    }

    fn reject(&mut self, input: &[u8], reason: String) {
        let mut row = self.blank.clone();
        (row.kind, row.reason) = (Kind::Rejected, Some(reason.into()));
        row.original = self
            .in_payload(input)
            .or_else(|| Some(Bytes::copy_from_slice(input)));
        self.out.push(row);
    }
}

impl Sources {
    fn has(&self, id: u64) -> bool {
        self.by_subject.values().any(|source| source.id == id)
    }

    fn with<T>(&mut self, subject: &str, read: impl FnOnce(&mut Source) -> T) -> T {
        let wider = (!self.by_subject.contains_key(subject))
            .then(|| self.with_wildcard.iter().find(|it| covers(it, subject)))
            .flatten();
        match self.by_subject.get_mut(wider.map_or(subject, |it| it)) {
            Some(source) => read(source),
            None => read(&mut Source::new(&Origin {
                subject: stand_in_source(subject),
                ..Origin::default()
            })),
        }
    }

    /// A message that waits for an annotator gets its rows with its outcome.
    fn convert(
        &mut self,
        message: Published,
        arrival: Time,
        now: Time,
        pending: &mut Pending,
        out: &mut Out<'_>,
    ) {
        self.with(&message.subject, |source| {
            match source
                .has_annotator
                .then(|| pending.entry(source.id).or_default())
            {
                None => source.convert(&message, Ok(None), arrival, now, out),
                Some(waiting) if waiting.count < MOST_PENDING => waiting.count += 1,
                Some(_) => source.convert(&message, Err(too_many_pending()), arrival, now, out),
            }
        });
    }

    fn convert_annotated(
        &mut self,
        outcome: &Annotated,
        body: &Bytes,
        cursor: &mut Cursor,
        out: &mut Out<'_>,
    ) {
        let waiting = cursor.pending.entry(outcome.source).or_default();
        if waiting.settled >= Some(outcome.of) {
            return;
        }
        (waiting.count, waiting.settled) = (waiting.count.saturating_sub(1), Some(outcome.of));
        let (payload, output) = outcome.split(body);
        let message = Published {
            subject: outcome.subject.as_str().into(),
            headers: outcome.headers(),
            payload,
        };
        let output = outcome
            .failure
            .clone()
            .map_or(Ok(Some((&outcome.annotators[..], &output[..]))), Err);
        self.with(&outcome.subject, |source| {
            let now = if source.id == outcome.source {
                outcome.time
            } else {
                Time::from_nanos(cursor.now)
            };
            source.convert(&message, output, outcome.arrival, now, out);
        });
    }
}

type Pending = BTreeMap<u64, Unsettled>;

/// Where rows lie whose subject has no source. Each subject's own would make too many files.
pub(super) fn stand_in_source(subject: &str) -> String {
    match subject.split_once('.') {
        Some((first, _)) => format!("{first}.>"),
        None => subject.to_owned(),
    }
}

impl Converter {
    /// `timeline` must be at least as far as any message that is converted.
    pub(super) fn new(log: Log, timeline: Arc<Timeline>, with_catalog: bool) -> Self {
        Self {
            log,
            timeline,
            sources: Sources::default(),
            valid_through: None,
            with_catalog,
        }
    }

    /// Appends a message's rows, and moves the cursor past it.
    pub(super) async fn convert(
        &mut self,
        message: Stored,
        cursor: &mut Cursor,
        rows: &mut Vec<Row>,
    ) -> Result<()> {
        self.find_sources(message.sequence, cursor);
        cursor.log.pass(&message);
        cursor.now = cursor.now.max(cursor.log.newest);
        let arrival = Time::from_nanos(cursor.log.newest);
        let mut out = Out {
            rows,
            epoch: cursor.epoch,
            position: message.sequence,
            index: 0,
        };
        if message.subject.as_str() != log::SUBJECT {
            let now = Time::from_nanos(cursor.now);
            self.sources
                .convert(message.into(), arrival, now, &mut cursor.pending, &mut out);
            return Ok(());
        }
        let mut row = Row::new(Kind::Catalog, log::SUBJECT, arrival);
        let Some((record, body, author)) = self.log.record_in(&message).await? else {
            (row.kind, row.source) = (Kind::Rejected, row.subject.clone());
            (row.reason, row.original) = (Some("no broker wrote it".into()), Some(message.payload));
            out.push(row);
            return Ok(());
        };
        let is_fenced = cursor.is_fenced(&author);
        match record {
            Record::Start { shard, .. } if shard.0 < MOST_SHARDS => {
                cursor.shard(shard).leader = Some(author)
            }
            Record::Tick { .. } if is_fenced => return Ok(()),
            // It only repeats what the archive holds.
            Record::Past { .. } => return Ok(()),
            // The audit stream has a retention of its own.
            Record::Audit(_) => return Ok(()),
            Record::Tick { until, drained } => {
                cursor.now = cursor.now.max(until);
                for id in drained {
                    let known = until.max(cursor.log.newest);
                    cursor.followed.entry(id).and_modify(|it| it.known = known);
                }
                return Ok(());
            }
            Record::Copied { source, messages } => {
                if self.sources.has(source) {
                    let followed = cursor.followed.entry(source).or_default();
                    self.convert_copies(
                        messages,
                        body,
                        followed,
                        &mut cursor.pending,
                        arrival,
                        &mut out,
                    );
                }
                return Ok(());
            }
            Record::Annotated(_) if is_fenced => return Ok(()),
            Record::Annotated(outcome) => {
                self.sources
                    .convert_annotated(&outcome, &body, cursor, &mut out);
                return Ok(());
            }
            Record::Follow { source, after, .. } if !is_fenced && self.sources.has(source) => {
                let (through, known) = (after, arrival.nanos());
                let followed = cursor.followed.entry(source);
                followed.or_insert(Followed { through, known }).through = after;
            }
            _ => {}
        }
        if self.with_catalog {
            self.convert_record(&record, body, row, &mut out).await?;
        }
        Ok(())
    }

    fn convert_copies(
        &mut self,
        messages: Vec<Copied>,
        mut body: Bytes,
        followed: &mut Followed,
        pending: &mut Pending,
        copied: Time,
        out: &mut Out<'_>,
    ) {
        let seen = followed.through;
        for copy in messages {
            let payload = body.split_to(copy.bytes);
            if copy.sequence > seen {
                let arrival = Time::from_nanos(copy.stamp).min(copied);
                followed.through = copy.sequence;
                followed.known = followed.known.max(arrival.nanos());
                let message = copy.published(payload);
                let now = Time::from_nanos(followed.known);
                self.sources.convert(message, arrival, now, pending, out);
            }
        }
    }

    /// One row for the record, and then one for each piece of its file.
    async fn convert_record(
        &self,
        record: &Record,
        body: Bytes,
        blank: Row,
        out: &mut Out<'_>,
    ) -> Result<()> {
        let mut row = blank.clone();
        row.data = serde_json::to_vec(record)?.into();
        row.original = Some(body).filter(|body| !body.is_empty());
        out.push(row);
        if let Record::Change { change, .. } = record {
            for part in change.parts().chunks(1) {
                let mut row = blank.clone();
                row.original = Some(self.log.bulk.load(part).await?);
                out.push(row);
            }
        }
        Ok(())
    }

    fn find_sources(&mut self, position: u64, cursor: &mut Cursor) {
        if self.valid_through >= Some(position) {
            return;
        }
        let (origins, last) = self.timeline.at(position);
        self.valid_through = Some(last);
        let subjects = || origins.iter().map(|origin| origin.subject.clone());
        self.sources = Sources {
            with_wildcard: subjects().filter(|it| it.contains(['*', '>'])).collect(),
            by_subject: subjects()
                .zip(origins.iter().copied().map(Source::new))
                .collect(),
        };
        cursor.followed.retain(|id, _| self.sources.has(*id));
        cursor
            .pending
            .retain(|id, waiting| waiting.count > 0 || self.sources.has(*id));
    }
}

/// Appends the results of a message of a shard's result stream, and moves the cursor past it.
pub(super) fn convert_results(
    shard: Shard,
    message: &Stored,
    cursor: &mut Cursor,
    rows: &mut Vec<Row>,
) {
    cursor.shard(shard).results.pass(message);
    let Some((results, topic)) =
        (message.results()).zip(message.subject.strip_prefix(&stored_prefix(shard)))
    else {
        return;
    };
    let mut blank = Row::new(Kind::Result, &["topics.", topic].concat(), message.stamp);
    blank.epoch = match message.stamp.nanos() >= cursor.began {
        true => cursor.epoch,
        false => cursor.epoch.saturating_sub(1).max(1),
    };
    let causes = message.header(header::CAUSE).unwrap_or_default().split(',');
    blank.causes = causes.filter_map(|cause| cause.parse().ok()).collect();
    let last = &mut cursor.shard(shard).last_result;
    let rows_to_fill = std::iter::repeat_n(blank, results.len());
    for (result, mut row) in results.into_iter().zip(rows_to_fill) {
        if result.id <= *last {
            continue;
        }
        *last = result.id;
        row.time = result.time.parse().unwrap_or(message.stamp);
        (row.position, row.index) = (result.id.sequence, result.id.ordinal);
        row.id = Some(result.id.to_string().into());
        row.data = Box::<str>::from(result.data).into_string().into();
        if let Some(code) = message.header(header::ERROR) {
            row.headers = [(header::ERROR.into(), code.into())].into();
        } else if result.suppressed > 0 {
            let count = result.suppressed.to_string();
            row.headers = [(header::SUPPRESSED.into(), count.into())].into();
        }
        rows.push(row);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provenance_written_after_another_is_as_if_written_alone() {
        let mut provenances = Provenances::default();
        let mut provenance = Provenance::new("a.\"line\":", Format::Json);
        provenance.arrival = Some(Time::from_nanos(1));
        let lines = [Some(9), Some(10), None, Some(u64::MAX), Some(0)];
        for format in [Format::Json, Format::Csv] {
            for line in lines.repeat(Provenances::TOGETHER) {
                (provenance.format, provenance.line) = (format, line);
                assert_eq!(provenances.json(&provenance), provenance.to_json());
            }
        }
    }
}
