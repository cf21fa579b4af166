//! Encodes sorted rows as one Parquet file.
//!
//! Cost: memory for the compressed file, and for the rows of one row group.

use std::borrow::Borrow;
use std::sync::Arc;

use bytes::Bytes;
use harken_lang::Text;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde::Serializer;

use super::read::byte_range;
use super::{File, Partition, SCHEMA, Summary};
use crate::Row;

/// A scan holds one row group of each file that it has open.
const GROUP_WEIGHT: usize = 4 << 20;
const IN_MEMORY: &str = "the rows fit the schema, and memory takes any write";

/// How hard a file is compressed, as a level of zstd.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    Quick = 1,
    /// A sixth smaller than the usual level 3, and still about 50 MB/s.
    Thorough = 9,
}

/// Takes rows, or references to them.
pub(crate) struct FileWriter<R> {
    partition: Partition,
    parquet: SerializedFileWriter<Vec<u8>>,
    summary: Summary,
    group: Vec<R>,
    group_weight: usize,
}

impl<R: Borrow<Row>> FileWriter<R> {
    /// `bytes` is what the file is expected to take.
    pub(crate) fn new(partition: Partition, effort: Effort, bytes: usize) -> Self {
        let schema = parse_message_type(SCHEMA).expect("the schema is fixed");
        let (buffer, properties) = (Vec::with_capacity(bytes), properties(effort));
        let parquet = SerializedFileWriter::new(buffer, schema.into(), properties.into());
        FileWriter {
            partition,
            parquet: parquet.expect(IN_MEMORY),
            summary: Summary::new(),
            group: Vec::new(),
            group_weight: 0,
        }
    }

    pub(crate) fn push(&mut self, row: R) {
        let weight = row.borrow().weight();
        self.summary.add(row.borrow(), weight);
        self.group_weight += weight;
        self.group.push(row);
        if self.group_weight >= GROUP_WEIGHT {
            self.close_group().expect(IN_MEMORY);
        }
    }

    pub(crate) fn finish(mut self, name: String) -> (File, Bytes) {
        if !self.group.is_empty() {
            self.close_group().expect(IN_MEMORY);
        }
        let groups = self.parquet.flushed_row_groups().iter();
        let mut ranges: Vec<_> = groups.map(byte_range).collect();
        let encoded = self.parquet.into_inner().expect(IN_MEMORY);
        // A file ends with its footer, the footer's length, and `PAR1`.
        let end = encoded.len() as u64 - 8;
        let length = encoded[end as usize..].first_chunk().expect(IN_MEMORY);
        let footer = end - u64::from(u32::from_le_bytes(*length));
        ranges.push(footer..end);
        let checksums = ranges
            .into_iter()
            .map(|range| crc32fast::hash(&encoded[range.start as usize..range.end as usize]));
        let file = File {
            name,
            partition: self.partition,
            summary: self.summary,
            bytes: encoded.len() as u64,
            footer,
            checksums: checksums.collect(),
        };
        (file, encoded.into())
    }

    fn close_group(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.group);
        let rows = Vec::from_iter(held.iter().map(R::borrow));
        self.group_weight = 0;
        let mut group = Group {
            out: self.parquet.next_row_group()?,
            rows: &rows,
        };
        group.texts(|row| Some(&row.subject))?;
        group.numbers(|row| row.time.nanos())?;
        group.numbers(|row| row.arrival.nanos())?;
        group.numbers(|row| row.epoch as i64)?;
        group.numbers(|row| row.position as i64)?;
        group.numbers(|row| row.index as i64)?;
        // The events of one message share their headers.
        let mut last = (Arc::default(), None);
        group.bytes(|row| {
            if !Arc::ptr_eq(&last.0, &row.headers) {
                last = (row.headers.clone(), headers(&row.headers));
            }
            last.1.clone()
        })?;
        group.bytes(|row| Some(row.data.clone()).filter(|data| !data.is_empty()))?;
        group.texts(|row| row.id.as_ref())?;
        group.causes()?;
        group.texts(|row| row.reason.as_ref())?;
        group.bytes(|row| row.original.clone())?;
        group.bytes(|row| row.provenance.clone())?;
        group.out.close().map(drop)
    }
}

fn properties(effort: Effort) -> WriterProperties {
    let level = ZstdLevel::try_new(effort as i32).expect("the level is fixed");
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::ZSTD(level))
        .set_dictionary_enabled(false)
        .set_encoding(Encoding::PLAIN)
        .set_column_dictionary_enabled("subject".into(), true)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true);
    for column in ["time", "arrival", "epoch", "position", "index"] {
        builder = builder.set_column_encoding(column.into(), Encoding::DELTA_BINARY_PACKED);
    }
    for column in ["subject", "time", "position"] {
        builder = builder.set_column_statistics_enabled(column.into(), EnabledStatistics::Chunk);
    }
    builder.build()
}

/// A JSON object, in which a repeated header is a repeated key.
fn headers(headers: &[(Text, Text)]) -> Option<Bytes> {
    (!headers.is_empty()).then(|| {
        let mut json = serde_json::Serializer::new(Vec::new());
        let pairs = headers.iter().map(|it| (it.0.as_str(), it.1.as_str()));
        json.collect_map(pairs).expect(IN_MEMORY);
        json.into_inner().into()
    })
}

/// Each call writes the schema's next column.
struct Group<'a> {
    out: SerializedRowGroupWriter<'a, Vec<u8>>,
    rows: &'a [&'a Row],
}

impl Group<'_> {
    fn numbers(&mut self, value: impl Fn(&Row) -> i64) -> Result<()> {
        let values: Vec<_> = self.rows.iter().copied().map(value).collect();
        self.column::<Int64Type>(&values, None, None)
    }

    /// They share one buffer, since Parquet wants to own each value.
    fn texts(&mut self, value: impl Fn(&Row) -> Option<&Text>) -> Result<()> {
        let texts = self.rows.iter().copied().filter_map(&value);
        let mut all = Bytes::from(String::from_iter(texts.map(Text::as_str)));
        self.bytes(|row| Some(all.split_to(value(row)?.len())))
    }

    fn bytes(&mut self, mut value: impl FnMut(&Row) -> Option<Bytes>) -> Result<()> {
        let count = self.rows.len();
        let (mut values, mut present) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for row in self.rows {
            let value = value(row);
            present.push(i16::from(value.is_some()));
            values.extend(value.map(ByteArray::from));
        }
        self.column::<ByteArrayType>(&values, Some(&present), None)
    }

    fn causes(&mut self) -> Result<()> {
        let (mut values, mut present, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
        for Row { causes, .. } in self.rows {
            values.extend(causes.iter().map(|&cause| cause as i64));
            // An empty list takes one place too.
            for at in 0..causes.len().max(1) {
                present.push(i16::from(!causes.is_empty()));
                repeats.push(i16::from(at > 0));
            }
        }
        self.column::<Int64Type>(&values, Some(&present), Some(&repeats))
    }

    fn column<T: DataType>(
        &mut self,
        values: &[T::T],
        present: Option<&[i16]>,
        repeats: Option<&[i16]>,
    ) -> Result<()> {
        let mut column = self.out.next_column()?.expect(IN_MEMORY);
        column.typed::<T>().write_batch(values, present, repeats)?;
        column.close()
    }
}
