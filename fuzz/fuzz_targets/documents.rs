//! The readers of files. `FORMAT` names the one to fuzz; without it, the content tells the format.
//!
//! Whatever a reader makes itself must be a JSON object, and must not depend on how bytes arrive.
#![no_main]

use std::io::{self, Cursor, Read};
use std::sync::LazyLock;

use harken_annotate::{Fault, Format, Hints, Options, Place, Reader, Settings};
use serde_json::value::RawValue;

static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let mut settings = Settings::default();
    settings.format = std::env::var("FORMAT").ok();
    settings.tz = Some("Europe/Berlin".into());
    if settings.format.as_deref() == Some("regex") {
        // Each line is a time, which is the shortest way to their spellings.
        settings.regex = Some("(?<time>.*)".into());
    }
    Options::new(&settings).unwrap()
});

struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len().min(self.1);
        self.0.read(&mut out[..len])
    }
}

fn read(bytes: &[u8], chunk: usize) -> Option<Vec<Result<(Place, Vec<u8>), Fault>>> {
    let source = Box::new(Trickle(Cursor::new(bytes.to_vec()), chunk));
    let mut reader = Reader::new(source, &Hints::default(), &OPTIONS).ok()?;
    let next = || {
        let step = reader.advance()?;
        if step.is_ok() && reader.format() != Format::Json {
            let json: &RawValue = serde_json::from_slice(reader.json()).unwrap();
            assert!(json.get().starts_with('{'));
        }
        Some(step.map(|place| (place, reader.json().to_vec())))
    };
    Some(std::iter::from_fn(next).take(10_000).collect())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (whole, trickled) = (read(bytes, usize::MAX), read(bytes, 3));
    // How much of damaged packing comes out before the failure is up to the unpacker.
    let is_packed = matches!(
        bytes,
        [0x1F, 0x8B, ..] | [0x28, 0xB5, ..] | [_, 0x2A, 0x4D, ..]
    );
    assert!(is_packed || whole == trickled, "{whole:?}\n{trickled:?}");
});
