//! The readers, by example and by seeded property.

mod formats;
mod framing;
mod properties;
mod times;

use std::io::{self, Read, Write};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::reader::Limits;
use crate::{Hints, Options, Reader};

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::with_cases(cases)
    }
}

/// A source that gives a few bytes at a time, as a pipe may.
struct Trickle(io::Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len().min(self.1);
        self.0.read(&mut out[..len])
    }
}

/// Each document's line, with its text or the reason for its fault.
type Documents = Vec<(u64, Result<String, String>)>;

/// The documents, and the warnings.
fn read_with(
    name: &str,
    bytes: &[u8],
    options: &Options,
    chunk: usize,
    limit: usize,
) -> (Documents, Vec<String>) {
    let source = Box::new(Trickle(io::Cursor::new(bytes.to_vec()), chunk));
    let limits = Limits {
        document: limit,
        ..Limits::default()
    };
    let hints = Hints::named(name).written("2020-06-01T00:00:00Z".parse().unwrap());
    let mut reader = match Reader::within(limits, source, &hints, options) {
        Ok(reader) => reader,
        Err(error) => return (vec![(1, Err(error.to_string()))], Vec::new()),
    };
    let documents = std::iter::from_fn(|| match reader.advance()? {
        Ok(place) => Some((
            place.line,
            Ok(String::from_utf8_lossy(reader.json()).into_owned()),
        )),
        Err(fault) => Some((fault.place.line, Err(fault.reason))),
    });
    let documents = documents.collect();
    (
        documents,
        reader
            .take_warnings()
            .into_iter()
            .map(|it| it.reason)
            .collect(),
    )
}

fn options(settings: Value) -> Options {
    Options::new(&serde_json::from_value(settings).unwrap()).unwrap()
}

#[derive(Debug)]
struct Outcome {
    events: Value,
    faults: Vec<(u64, String)>,
    warnings: Vec<String>,
}

fn run(name: &str, bytes: impl AsRef<[u8]>, settings: Value) -> Outcome {
    let (documents, warnings) = read_with(name, bytes.as_ref(), &options(settings), 7, 1 << 20);
    let events = documents.iter().filter_map(|(_, it)| it.as_ref().ok());
    Outcome {
        events: events
            .map(|json| serde_json::from_str::<Value>(json).expect(json))
            .collect(),
        faults: documents
            .into_iter()
            .filter_map(|(line, it)| Some((line, it.err()?)))
            .collect(),
        warnings,
    }
}

impl Outcome {
    /// Asserts these events, and no fault.
    #[track_caller]
    fn gives(&self, events: Value) -> &Self {
        assert_eq!(self.faults(&[]).events, events);
        self
    }

    #[track_caller]
    fn gives_at(&self, field: &str, values: Value) -> &Self {
        let events = self.faults(&[]).events.as_array().unwrap();
        assert_eq!(
            events
                .iter()
                .map(|event| event[field].clone())
                .collect::<Value>(),
            values
        );
        self
    }

    /// Asserts the faults, by line and by words in their reasons.
    #[track_caller]
    fn faults(&self, expected: &[(u64, &str)]) -> &Self {
        let mut pairs = self.faults.iter().zip(expected);
        let agree = pairs.all(|((line, reason), (at, words))| line == at && reason.contains(words));
        assert!(agree && self.faults.len() == expected.len(), "{self:?}");
        self
    }

    #[track_caller]
    fn warns(&self, words: &str) -> &Self {
        assert!(
            matches!(&self.warnings[..], [only] if only.contains(words)),
            "{self:?}"
        );
        self
    }

    #[track_caller]
    fn is_silent(&self) -> &Self {
        assert!(self.warnings.is_empty(), "{self:?}");
        self
    }
}

/// Saves a text in one of the ways that editors, Windows and compressors do.
fn saved() -> impl Strategy<Value = (&'static str, usize, usize)> {
    (select(vec!["\n", "\r\n", "\r"]), 0..4usize, 0..3usize)
}

fn save(text: &str, (line_end, encoding, packing): (&str, usize, usize)) -> Vec<u8> {
    let text = text.replace('\n', line_end);
    let marked = format!("\u{FEFF}{text}");
    let bytes = match encoding {
        0 => text.into_bytes(),
        1 => marked.into_bytes(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    };
    match packing {
        0 => return bytes,
        1 => return zstd::encode_all(&bytes[..], 1).unwrap(),
        _ => {}
    }
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&bytes).unwrap();
    packer.finish().unwrap()
}
