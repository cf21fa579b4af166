//! Turns messages of the log, and stored results, into rows.
//!
//! Invariant: a document gets the time that the driver gave it, and a repeated copy is dropped as
//! the driver dropped it. An event that was late or skewed there is an event like any other here.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use harken_annotate::split_message;
use harken_archive::{Kind, Row};
use harken_lang::{Path, Text, Time};
use harken_matcher::Scanner;
use harken_sdk::wire::subject::covers;
use harken_sdk::wire::{header, reply};

use super::cursor::{Cursor, Followed};
use super::timeline::{Origin, Timeline};
use crate::serve::delivery::STORED;
use crate::serve::jetstream::Stored;
use crate::serve::log::{self, Copied, Log, Published, Record};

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
            scanner: Scanner::new(time.as_slice()),
            time,
        }
    }

    /// Makes a row of each document of a message. `now` is the time of those that bring none.
    fn convert(&mut self, message: Published, arrival: Time, now: Time, out: &mut Out<'_>) {
        let mut blank = Row::new(Kind::Event, &message.subject, arrival);
        (blank.source, blank.headers) = (self.subject.clone(), message.headers.into());
        for document in split_message(&message.payload) {
            let (mut row, bytes) = (blank.clone(), message.payload.slice_ref(document.json));
            match self.time_of(document.json) {
                Ok(time) => (row.time, row.data) = (time.unwrap_or(now), bytes),
                Err(fault) => {
                    row.kind = Kind::Rejected;
                    row.reason = Some(format!("{}: {fault}", document.place).into());
                    row.original = Some(bytes);
                }
            }
            out.push(row);
        }
    }

    /// Checks the document too.
    fn time_of(&mut self, json: &[u8]) -> Result<Option<Time>> {
        self.scanner.read(json)?;
        let read = |field| Time::from_field(field, &self.scanner.get(0));
        Ok(self.time.as_ref().map(read).transpose()?)
    }
}

impl Sources {
    fn has(&self, id: u64) -> bool {
        self.by_subject.values().any(|source| source.id == id)
    }

    fn convert(&mut self, message: Published, arrival: Time, now: Time, out: &mut Out<'_>) {
        let subject = message.subject.as_str();
        let wider = (!self.by_subject.contains_key(subject))
            .then(|| self.with_wildcard.iter().find(|it| covers(it, subject)))
            .flatten();
        match self.by_subject.get_mut(wider.map_or(subject, |it| it)) {
            Some(source) => source.convert(message, arrival, now, out),
            None => Source::new(&Origin {
                subject: stand_in_source(subject),
                ..Origin::default()
            })
            .convert(message, arrival, now, out),
        }
    }
}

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
            self.sources.convert(message.into(), arrival, now, &mut out);
            return Ok(());
        }
        let mut row = Row::new(Kind::Catalog, log::SUBJECT, arrival);
        let Some((record, body, author)) = self.log.record_in(&message).await? else {
            (row.kind, row.source) = (Kind::Rejected, row.subject.clone());
            (row.reason, row.original) = (Some("no broker wrote it".into()), Some(message.payload));
            out.push(row);
            return Ok(());
        };
        let is_fenced = cursor.leader.as_ref().is_some_and(|it| *it != author);
        match record {
            Record::Start { .. } => cursor.leader = Some(author),
            Record::Tick { .. } if is_fenced => return Ok(()),
            // It only repeats what the archive holds.
            Record::Past { .. } => return Ok(()),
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
                    self.convert_copies(messages, body, followed, arrival, &mut out);
                }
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
                let headers = copy.headers.into_iter();
                let message = Published {
                    subject: copy.subject.into(),
                    headers: headers.map(|(name, it)| (name.into(), it.into())).collect(),
                    payload,
                };
                let now = Time::from_nanos(followed.known);
                self.sources.convert(message, arrival, now, out);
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
    }
}

/// Appends the results of a message of the result stream, and moves the cursor past it.
pub(super) fn convert_results(message: &Stored, cursor: &mut Cursor, rows: &mut Vec<Row>) {
    cursor.results.pass(message);
    let results = (message.headers.as_ref())
        .and_then(|headers| reply::Stored::from_message(headers, &message.payload));
    let Some((results, topic)) = results.zip(message.subject.strip_prefix(STORED)) else {
        return;
    };
    let mut blank = Row::new(Kind::Result, &format!("topics.{topic}"), message.stamp);
    blank.epoch = match message.stamp.nanos() >= cursor.began {
        true => cursor.epoch,
        false => cursor.epoch.saturating_sub(1).max(1),
    };
    let causes = message.header(header::CAUSE).unwrap_or_default().split(',');
    blank.causes = causes.filter_map(|cause| cause.parse().ok()).collect();
    for result in results {
        if result.id <= cursor.last_result {
            continue;
        }
        cursor.last_result = result.id;
        let mut row = blank.clone();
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
