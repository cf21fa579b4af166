//! The stream that holds the entries: its limits, and reading it a page at a time.
//!
//! Invariant: only its limits remove an entry, and NATS refuses to purge it. Each owner and kind has
//! a subject with a limit of its own. The subjects hold a random token that no user learns, so
//! that she cannot have acknowledgements stored there to push entries out.

use std::time::Duration as Wait;

use anyhow::{Context, Result, ensure};
use async_nats::Subject;
use harken_lang::{Duration, Name, Time};
use harken_sdk::wire::audit::{AuditPage, ReadAudit};
use harken_sdk::wire::header;
use harken_sdk::{AuditEntry, Refusal};
use serde_json::json;

use crate::serve::Connections;
use crate::serve::driver::parse;
use crate::serve::jetstream::{Reader, Stored, Stream};
use crate::serve::log::unavailable;

const STREAM: &str = "HARKEN_AUDIT";
const FORMAT: &str = "1";
/// The whole stream holds as many entries as this many full subjects.
const FULL_SUBJECTS: u64 = 50;
/// NATS takes no age below the duplicate window.
const DUPLICATE_WINDOW: i64 = 1_000_000_000;
const PAGE_BYTES: usize = 1 << 20;
/// How long a page that has something waits for more.
const PATIENCE: Wait = Wait::from_millis(500);

#[derive(Clone, clap::Args)]
#[group(id = "audit")]
pub(in crate::serve) struct Settings {
    /// Keep audit entries this long; 0s is for ever
    #[arg(long, value_name = "DURATION", default_value = "90d")]
    audit_age: Duration,

    /// Keep this many of each owner's newest audit entries of each kind, and 50 times that in all
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    audit_entries: u32,
}

#[derive(Clone)]
pub(in crate::serve) struct Trail {
    pub(in crate::serve) stream: Stream,
    reading: async_nats::Client,
    /// Of the subjects, up to the kind.
    prefix: String,
}

impl Trail {
    pub(in crate::serve) async fn open(nats: &Connections, settings: &Settings) -> Result<Self> {
        let stream = Stream::new(&nats.control, STREAM);
        let age = match settings.audit_age.nanos() {
            0 => 0,
            nanos => nanos.max(DUPLICATE_WINDOW),
        };
        let each = u64::from(settings.audit_entries);
        let limits = [
            ("max_age", json!(age)),
            ("max_msgs_per_subject", json!(each)),
            ("max_msgs", json!(each * FULL_SUBJECTS)),
        ];
        let subjects = format!("harken.audited.{}.>", crate::secret::generate()?);
        let mut config = json!({
            "description": "harken: who changed what, and who read the archive",
            "subjects": [subjects],
            "republish": { "src": subjects, "dest": "harken.audit.>" },
            "storage": "file",
            "duplicate_window": DUPLICATE_WINDOW,
            "deny_purge": true,
            "deny_delete": true,
        });
        (limits.iter()).for_each(|(key, limit)| config[key] = limit.clone());
        stream.ensure(config, nats.replicas).await?;

        let mut info = stream.info().await?;
        let prefix = info.subjects().find_map(|it| it.strip_suffix('>'));
        let prefix = prefix.with_context(|| format!("{STREAM} has lost its subjects"))?;
        let prefix = prefix.to_owned();
        if limits.iter().any(|(key, it)| info.config[key] != *it) {
            (limits.into_iter()).for_each(|(key, limit)| info.config[key] = limit);
            let updated = stream.update(info.config).await;
            updated.with_context(|| format!("cannot change the limits of {STREAM}"))?;
        }
        Ok(Self {
            stream,
            reading: nats.reading.clone(),
            prefix,
        })
    }

    pub(in crate::serve) fn subject(&self, entry: &AuditEntry) -> Subject {
        format!("{}{}.{}", self.prefix, entry.kind, entry.owner).into()
    }

    pub(super) async fn read(&self, request: ReadAudit) -> Result<AuditPage, Refusal> {
        let owner = request.owner.as_deref().map(parse::<Name>).transpose()?;
        let filter = format!(
            "{}{}.{}",
            self.prefix,
            request.kind.map_or("*".into(), |it| it.to_string()),
            owner.as_ref().map_or("*", Name::as_str)
        );
        let since = request.since.as_deref().map_or(Ok(Time::MIN), parse)?;
        let until = request.until.as_deref().map_or(Ok(Time::MAX), parse)?;
        let page = self.page(&filter, request.from, since, until);
        page.await.map_err(unavailable)
    }

    async fn page(
        &self,
        filter: &str,
        from: Option<u64>,
        since: Time,
        until: Time,
    ) -> Result<AuditPage> {
        let from = match from {
            Some(from) => from,
            // An entry is stored after its time.
            None => self.stream.last_where(|it| it.stamp < since).await? + 1,
        };
        let mut page = AuditPage::default();
        let Some(first) = self.stream.next_from(from, filter).await? else {
            return Ok(page);
        };
        let mut room = PAGE_BYTES.min(self.reading.max_payload()) / 2;
        let (stream, mut next) = (self.stream.clone(), first.sequence);
        let mut reader = Reader::new(stream, &self.reading, Some(filter), next);
        // The first message is in hand, so the page moves on even if the reader is slow.
        let mut chunk = vec![first];
        loop {
            for message in chunk.into_iter().filter(move |it| it.sequence >= next) {
                if room == 0 {
                    return Ok(page);
                }
                room = room.saturating_sub(message.payload.len());
                next = message.sequence + 1;
                page.next = Some(next);
                if let Some(entry) = decode(&message)? {
                    let time: Time = entry.time.parse()?;
                    if time >= until {
                        return Ok(AuditPage { next: None, ..page });
                    }
                    page.entries.extend((time >= since).then_some(entry));
                }
            }
            if reader.is_drained().await? {
                return Ok(AuditPage { next: None, ..page });
            }
            match tokio::time::timeout(PATIENCE, reader.next_chunk()).await {
                Ok(more) => chunk = more,
                Err(_) => return Ok(page),
            }
        }
    }
}

/// `None` if no broker wrote it.
fn decode(message: &Stored) -> Result<Option<AuditEntry>> {
    let Some(format) = message.header(header::FORMAT) else {
        return Ok(None);
    };
    ensure!(
        format == FORMAT,
        "an audit entry has format {format:?}, and this harken reads {FORMAT:?}; run a newer one"
    );
    let entry = serde_json::from_slice(&message.payload);
    entry.with_context(|| format!("message {} of {STREAM} is damaged", message.sequence))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::serve::driver::json;
    use crate::serve::jetstream::parse_headers;

    #[test]
    fn every_entry_of_format_1_reads_and_is_written_the_same() {
        let stored = |format: &str, line: &'static str| Stored {
            sequence: 1,
            stamp: Time::MIN,
            subject: "a".into(),
            headers: Some(parse_headers(
                format!("NATS/1.0\r\nHarken-Format: {format}\r\n").as_bytes(),
            )),
            payload: line.into(),
        };
        for line in include_str!("../fixtures/audit-1.jsonl").lines() {
            assert_eq!(json(&decode(&stored("1", line)).unwrap().unwrap()), line);
            assert!(decode(&stored("2", line)).is_err());
        }
    }
}
