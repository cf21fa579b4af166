//! Puts uploaded envelopes straight into the archive.
//!
//! Invariant: an import counts whole or not at all, and the same one is not taken twice unless that
//! is asked for. Its rows have epoch 0, and its number for their position.
//!
//! Cost: memory for one batch. The log is not loaded meanwhile.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use harken_annotate::{Format, Provenance};
use harken_archive::{Kind, Row, Writer};
use harken_lang::{Name, Text, Time, Topic};
use harken_matcher::Scanner;
use harken_sdk::wire::archive::{self as wire, LINE_BYTES};
use harken_sdk::wire::subject::covers;
use harken_sdk::{Envelope, Refusal};
use sha2::{Digest, Sha256};

use super::Shared;
use super::cursor::Cursor;
use super::rows::stand_in_source;
use crate::clock::wall_clock;
use crate::serve::driver::{bad_request, source_subject};
use crate::serve::log::Bulk;

/// How many imports are remembered, to tell a repeat.
const REMEMBERED: usize = 256;
/// Each costs a file for each day.
const MOST_SOURCES: usize = 2048;

pub(super) struct Import {
    pub(super) owner: Name,
    pub(super) request: wire::Import,
}

impl Import {
    /// A part is named by the hash of its bytes.
    fn digest(&self) -> String {
        let parts = self.request.parts.iter().map(|it| Bulk::content_name(it));
        let hash = Sha256::digest(String::from_iter(parts));
        hash[..16]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    }

    /// Stages all its rows, notes it in the cursor, and says how many they are. Bad input is a
    /// [`Refusal`].
    pub(super) async fn stage(
        self,
        shared: &Shared,
        writer: &mut Writer,
        cursor: &mut Cursor,
    ) -> Result<u64> {
        let digest = self.digest();
        if self.request.parts.is_empty() || !self.request.again && cursor.imported.contains(&digest)
        {
            return Ok(0);
        }
        let timeline = shared.driver.timeline();
        let mut lines = Lines {
            owner: self.owner,
            sources: timeline.subjects().map(Text::from).collect(),
            used: BTreeSet::new(),
            scanner: Scanner::new(&[]),
            last: None,
            arrival: wall_clock(),
        };
        let (mut unread, mut rows, mut weight, mut count) = (Vec::new(), Vec::new(), 0, 0);
        let mut parts = self.request.parts.chunks(1).peekable();
        while let Some(part) = parts.next() {
            let part = shared.log.bulk.load(part).await.map_err(bad_request)?;
            let ended = memchr::memrchr(b'\n', &part).map_or(0, |at| unread.len() + at + 1);
            unread.extend_from_slice(&part);
            let ended = parts.peek().map_or(unread.len(), |_| ended);
            for line in unread[..ended].split_inclusive(|&byte| byte == b'\n') {
                let mut row = lines.read(line).map_err(|fault| {
                    bad_request(format!("line {} of the import: {fault:#}", count + 1))
                })?;
                (row.position, row.index) = (cursor.imports + 1, count);
                (count, weight) = (count + 1, weight + row.weight());
                rows.push(row);
            }
            unread.drain(..ended);
            if unread.len() > LINE_BYTES {
                let message = format!("line {} takes more than {LINE_BYTES} bytes", count + 1);
                return Err(Refusal::new(Refusal::TOO_LARGE, message).into());
            }
            if weight >= shared.settings.batch_bytes() || parts.peek().is_none() {
                writer.stage(&std::mem::take(&mut rows)).await?;
                weight = 0;
            }
        }
        cursor.imports += 1;
        cursor.imported.push_front(digest);
        cursor.imported.truncate(REMEMBERED);
        Ok(count)
    }
}

struct Lines {
    owner: Name,
    /// The broker's.
    sources: Vec<Text>,
    used: BTreeSet<Text>,
    scanner: Scanner,
    /// An empty row on the last line's subject.
    last: Option<Row>,
    arrival: Time,
}

impl Lines {
    fn read(&mut self, line: &[u8]) -> Result<Row> {
        let envelope: Envelope = serde_json::from_slice(line).context("it is no envelope")?;
        self.scanner.read(envelope.data.get().as_bytes())?;
        let blank = match self.last.take().filter(|it| it.subject == envelope.subject) {
            Some(blank) => blank,
            None => self.blank(&envelope.subject)?,
        };
        let mut row = self.last.insert(blank).clone();
        row.time = envelope.time.parse()?;
        row.data = Bytes::from(Box::<str>::from(envelope.data).into_string());
        if !envelope.headers.is_empty() {
            let headers = envelope.headers.into_iter();
            row.headers = headers.map(|(name, it)| (name.into(), it.into())).collect();
        }
        Ok(row)
    }

    fn blank(&mut self, subject: &str) -> Result<Row> {
        if let Some(topic) = Topic::from_subject(subject) {
            ensure!(topic.owner == self.owner, "`{topic}` is another owner's");
            return Ok(Row::new(Kind::Result, subject, self.arrival));
        }
        let has_wildcard = source_subject(subject)?.has_wildcard();
        ensure!(!has_wildcard, "`{subject}` holds a wildcard");
        let mut row = Row::new(Kind::Event, subject, self.arrival);
        let mut provenance = Provenance::new(subject, Format::Json);
        provenance.arrival = Some(self.arrival);
        row.provenance = Some(provenance.to_json().into());
        let source = self.sources.iter().find(|source| covers(source, subject));
        row.source = source.map_or_else(|| stand_in_source(subject).into(), Text::clone);
        self.used.insert(row.source.clone());
        ensure!(
            self.used.len() <= MOST_SOURCES,
            "an import takes {MOST_SOURCES} sources; give its subjects a common first token"
        );
        Ok(row)
    }
}
