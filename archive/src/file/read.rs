//! Reads the rows of one Parquet file that a filter wants, a row group at a time.
//!
//! Invariant: no byte is decoded before its checksum has been compared with the manifest's.
//!
//! Cost: one request for a small file; else one for the footer, and one for each row group that
//! the footer's statistics do not rule out.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use harken_lang::{Text, Time};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result as Decoded};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};

use super::{Column, File};
use crate::error::{Error, Result};
use crate::{Filter, Row, Store};

const SMALL_FILE: u64 = 64 << 10;

pub(crate) struct FileReader {
    bytes: Checked,
    metadata: ParquetMetaData,
}

struct Checked {
    store: Store,
    file: Arc<File>,
    whole: Option<Bytes>,
}

impl Checked {
    async fn get(&self, range: Range<u64>, part: usize) -> Result<Bytes> {
        let bytes = match &self.whole {
            Some(whole) => {
                let at = |offset: u64| whole.len().min(offset as usize);
                whole.slice(at(range.start)..at(range.end))
            }
            None => self.store.get_range(&self.file.path(), range).await?,
        };
        match self.file.checksums.get(part) == Some(&crc32fast::hash(&bytes)) {
            true => Ok(bytes),
            false => Err(Error::damaged(self.file.path(), "a checksum differs")),
        }
    }
}

impl FileReader {
    pub(crate) async fn open(store: Store, file: Arc<File>) -> Result<FileReader> {
        let whole = match file.bytes <= SMALL_FILE {
            true => Some(store.get(&file.path()).await?),
            false => None,
        };
        let bytes = Checked { store, file, whole };
        let file = &bytes.file;
        let footer = bytes.get(file.footer..file.bytes - 8, file.checksums.len() - 1);
        let metadata = ParquetMetaDataReader::decode_metadata(&footer.await?)
            .map_err(|error| Error::damaged(file.path(), error))?;
        Ok(FileReader { bytes, metadata })
    }

    /// How many rows a row group has, if there is one of this number.
    pub(crate) fn group_rows(&self, number: usize) -> Option<u64> {
        Some(self.metadata.row_groups().get(number)?.num_rows() as u64)
    }

    pub(crate) async fn read(&self, number: usize, filter: &Filter) -> Result<Vec<Row>> {
        let metadata = self.metadata.row_group(number);
        if may_want(metadata, filter) == Some(false) {
            return Ok(Vec::new());
        }
        let range = byte_range(metadata);
        let window = Arc::new(Window {
            start: range.start,
            bytes: self.bytes.get(range, number).await?,
        });
        let file = &self.bytes.file;
        let rows = Group { metadata, window }.rows(file, filter);
        rows.map_err(|error| Error::damaged(file.path(), error))
    }
}

/// Where a row group's columns lie in the file.
pub(super) fn byte_range(group: &RowGroupMetaData) -> Range<u64> {
    let (start, _) = group.column(0).byte_range();
    let (last, length) = group.column(group.num_columns() - 1).byte_range();
    start..last + length
}

fn may_want(group: &RowGroupMetaData, filter: &Filter) -> Option<bool> {
    let statistics = |column: Column| group.column(column as usize).statistics();
    let span = |column| match statistics(column)? {
        Statistics::Int64(it) => Some((*it.min_opt()?, *it.max_opt()?)),
        _ => None,
    };
    let (times, positions) = (span(Column::Time)?, span(Column::Position)?);
    let subjects = statistics(Column::Subject)?;
    Some(
        filter.may_span(times.0..=times.1, positions.0 as u64..=positions.1 as u64)
            && filter.may_lie_between(subjects.min_bytes_opt()?, subjects.max_bytes_opt()?),
    )
}

struct Group<'a> {
    metadata: &'a RowGroupMetaData,
    window: Arc<Window>,
}

/// One column, with Parquet's definition and repetition levels.
struct Values<T> {
    values: Vec<T>,
    present: Vec<i16>,
    repeats: Vec<i16>,
}

impl Group<'_> {
    fn rows(&self, file: &File, filter: &Filter) -> Decoded<Vec<Row>> {
        let subjects = self.subjects(filter)?;
        if subjects.iter().all(Option::is_none) {
            return Ok(Vec::new());
        }
        let numbers = |column| self.column::<Int64Type>(column).map(|it| it.values);
        let (times, arrivals) = (numbers(Column::Time)?, numbers(Column::Arrival)?);
        let (epochs, positions) = (numbers(Column::Epoch)?, numbers(Column::Position)?);
        let indexes = numbers(Column::Index)?;
        let (mut headers, mut data) = (self.bytes(Column::Headers)?, self.bytes(Column::Data)?);
        let (mut ids, mut causes) = (self.bytes(Column::Id)?, self.causes()?);
        let (mut reasons, mut originals) =
            (self.bytes(Column::Reason)?, self.bytes(Column::Original)?);
        let mut provenances = self.bytes(Column::Provenance)?;

        let source = Text::from(&file.partition.source);
        let mut last_headers = (None, Arc::default());
        let mut rows = Vec::new();
        for (at, subject) in subjects.into_iter().enumerate() {
            let Some(subject) = subject else { continue };
            if headers[at] != last_headers.0 {
                let parsed = headers[at].as_deref().map(parse_headers).transpose()?;
                last_headers = (headers[at].take(), parsed.unwrap_or_default());
            }
            let row = Row {
                kind: file.partition.kind,
                source: source.clone(),
                subject,
                time: Time::from_nanos(times[at]),
                arrival: Time::from_nanos(arrivals[at]),
                epoch: epochs[at] as u64,
                position: positions[at] as u64,
                index: indexes[at] as u64,
                headers: last_headers.1.clone(),
                data: data[at].take().unwrap_or_default(),
                id: ids[at].take().as_deref().map(text),
                causes: std::mem::take(&mut causes[at]),
                reason: reasons[at].take().as_deref().map(text),
                original: originals[at].take(),
                provenance: provenances[at].take(),
            };
            rows.extend(filter.matches(&row).then_some(row));
        }
        Ok(rows)
    }

    /// Each row's subject, if it is wanted.
    fn subjects(&self, filter: &Filter) -> Decoded<Vec<Option<Text>>> {
        let column = self.column::<ByteArrayType>(Column::Subject)?.values;
        let mut subjects = Vec::with_capacity(column.len());
        for run in column.chunk_by(|a, b| a == b) {
            let wanted = Some(text(run[0].data())).filter(|it| filter.takes_subject(it));
            subjects.extend(std::iter::repeat_n(wanted, run.len()));
        }
        Ok(subjects)
    }

    fn bytes(&self, column: Column) -> Decoded<Vec<Option<Bytes>>> {
        let column = self.column::<ByteArrayType>(column)?;
        let mut values = column.values.into_iter().map(Bytes::from_owner);
        let value = |&present: &i16| if present > 0 { values.next() } else { None };
        Ok(column.present.iter().map(value).collect())
    }

    fn causes(&self) -> Decoded<Vec<Vec<u64>>> {
        let column = self.column::<Int64Type>(Column::Causes)?;
        let mut values = column.values.into_iter().map(|it| it as u64);
        let mut lists: Vec<Vec<u64>> = Vec::new();
        for (present, repeats) in column.present.into_iter().zip(column.repeats) {
            if repeats == 0 {
                lists.push(Vec::new());
            }
            if let Some(list) = lists.last_mut().filter(|_| present > 0) {
                list.extend(values.next());
            }
        }
        Ok(lists)
    }

    fn column<T: DataType>(&self, column: Column) -> Decoded<Values<T::T>> {
        let chunk = self.metadata.column(column as usize);
        let rows = self.metadata.num_rows() as usize;
        let pages = SerializedPageReader::new(self.window.clone(), chunk, rows, None)?;
        let (mut values, mut present, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
        let (read, ..) = ColumnReaderImpl::<T>::new(chunk.column_descr_ptr(), Box::new(pages))
            .read_records(rows, Some(&mut present), Some(&mut repeats), &mut values)?;
        if read != rows {
            return Err(ParquetError::EOF("a column is short".into()));
        }
        Ok(Values {
            values,
            present,
            repeats,
        })
    }
}

fn text(bytes: &[u8]) -> Text {
    String::from_utf8_lossy(bytes).into()
}

/// Keeps the order, and repeated names.
fn parse_headers(json: &[u8]) -> Decoded<Arc<[(Text, Text)]>> {
    struct Pairs;
    impl<'de> Visitor<'de> for Pairs {
        type Value = Vec<(Text, Text)>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("an object of headers")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut pairs = Vec::new();
            while let Some((name, value)) = map.next_entry::<String, String>()? {
                pairs.push((name.into(), value.into()));
            }
            Ok(pairs)
        }
    }
    let pairs = serde_json::Deserializer::from_slice(json).deserialize_map(Pairs);
    pairs
        .map(Arc::from)
        .map_err(|error| ParquetError::External(error.into()))
}

/// A piece of a file, addressed as in the whole.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Decoded<Self::T> {
        let rest = self.len().saturating_sub(start) as usize;
        Ok(self.get_bytes(start, rest)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Decoded<Bytes> {
        let outside = || ParquetError::EOF("a page lies outside its row group".into());
        let start = start.checked_sub(self.start).ok_or_else(outside)?;
        self.bytes.get_bytes(start, length)
    }
}
