//! Reads the rows that lie past a cursor, in the log and in the result streams.
//!
//! Invariant: it ends, even if what it was to read is purged meanwhile, and it reports each gap.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use harken_archive::Row;

use super::Shared;
use super::cursor::Cursor;
use super::rows::{Converter, convert_results};
use crate::serve::cluster::Shard;
use crate::serve::delivery::result_stream;
use crate::serve::jetstream::{Reader, Stored, Stream};

/// How long messages that should be there are waited for.
const PATIENCE: Duration = Duration::from_secs(20);
/// NATS removes a consumer that has not been asked for 30 s.
const LONGEST_REST: Duration = Duration::from_secs(20);

pub(super) struct Tail {
    stream: Stream,
    reader: Reader,
    last_fetch: Instant,
    reading: Reading,
    /// Fetched, and not yet converted.
    chunk: Vec<Stored>,
    /// Empty between steps. It keeps its room, since rows are large to move.
    rows: Vec<Row>,
    read: u64,
    last: u64,
}

enum Reading {
    Log(Box<Converter>),
    Results(Shard),
}

pub(super) enum Step {
    Rows(Arc<[Row]>),
    /// These messages are no longer in the stream.
    Gap(RangeInclusive<u64>),
}

impl Tail {
    /// The log up to `through`, which the driver must have reached.
    pub(super) fn of_log(
        shared: &Shared,
        cursor: &Cursor,
        through: u64,
        with_catalog: bool,
    ) -> Self {
        let timeline = shared.driver.timeline();
        let converter = Converter::new(shared.log.clone(), timeline, with_catalog);
        let (stream, reading) = (&shared.log.stream, Reading::Log(converter.into()));
        Self::new(shared, stream, reading, cursor.log.sequence, through)
    }

    /// For each shard, all results that are stored by now.
    pub(super) async fn of_results(shared: &Shared, cursor: &Cursor) -> Result<Vec<Self>> {
        let tail = |shard| async move {
            let (stream, read) = (
                result_stream(&shared.control, shard),
                cursor.place(Some(shard)),
            );
            let last = stream.info_past(read).await?.state.last_seq;
            ensure!(last >= read, "{} has been replaced", stream.name());
            Ok(Self::new(
                shared,
                &stream,
                Reading::Results(shard),
                read,
                last,
            ))
        };
        try_join_all(Shard::all(shared.driver.shards()).map(tail)).await
    }

    fn new(shared: &Shared, stream: &Stream, reading: Reading, read: u64, last: u64) -> Self {
        Self {
            stream: stream.clone(),
            reader: Reader::new(stream.clone(), &shared.nats, None, read + 1),
            last_fetch: Instant::now(),
            reading,
            chunk: Vec::new(),
            rows: Vec::new(),
            read,
            last,
        }
    }

    /// Goes on with the consumer of an `earlier` tail of the same stream. NATS 2.9.10 never quite
    /// forgets a consumer, so one for each look would cost it ever more time and memory.
    pub(super) fn succeed(&mut self, earlier: Self) {
        if earlier.read == self.read && earlier.last_fetch.elapsed() < LONGEST_REST {
            (self.reader, self.chunk) = (earlier.reader, earlier.chunk);
            self.last_fetch = earlier.last_fetch;
        }
    }

    pub(super) fn name(&self) -> &str {
        self.stream.name()
    }

    /// How far a cursor is in the stream that this reads.
    pub(super) fn place(&self, cursor: &Cursor) -> u64 {
        cursor.place(match self.reading {
            Reading::Log(_) => None,
            Reading::Results(shard) => Some(shard),
        })
    }

    /// Moves the cursor past the rows that it gives. After an error the cursor is of no use.
    pub(super) async fn next(&mut self, cursor: &mut Cursor) -> Result<Option<Step>> {
        if self.read >= self.last {
            return Ok(None);
        }
        if self.chunk.is_empty() {
            self.chunk = self.fetch().await?;
        }
        let first = self.chunk.first().map_or(u64::MAX, |it| it.sequence);
        ensure!(first > self.read, "{} has been replaced", self.name());
        if first > self.read + 1 {
            let gap = self.read + 1..=self.last.min(first - 1);
            self.read = *gap.end();
            return Ok(Some(Step::Gap(gap)));
        }
        let unbroken = (self.chunk.iter().zip(first..=self.last))
            .take_while(|(message, sequence)| message.sequence == *sequence)
            .count();
        self.read += unbroken as u64;
        let rows = &mut self.rows;
        for message in self.chunk.drain(..unbroken) {
            match &mut self.reading {
                Reading::Log(converter) => converter.convert(message, cursor, rows).await?,
                Reading::Results(shard) => convert_results(*shard, &message, cursor, rows),
            }
        }
        Ok(Some(Step::Rows(rows.drain(..).collect())))
    }

    /// Empty if all that was to come is gone.
    async fn fetch(&mut self) -> Result<Vec<Stored>> {
        self.last_fetch = Instant::now();
        let all_purged = async {
            loop {
                tokio::time::sleep(Duration::from_millis(250)).await;
                let info = self.stream.info().await;
                if info.is_ok_and(|info| info.state.first_seq > self.last) {
                    return Vec::new();
                }
            }
        };
        let chunk = async {
            tokio::select! {
                chunk = self.reader.next_chunk() => chunk,
                nothing = all_purged => nothing,
            }
        };
        (tokio::time::timeout(PATIENCE, chunk).await.ok())
            .with_context(|| format!("cannot read {}", self.stream.name()))
    }
}
