//! Files of real data, which the benchmarks do not carry.

use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use crate::Outcome;

/// The file that was given, or else the one of this name in the folder that `HARKEN_SHARED` names.
pub(crate) fn given_or_shared(given: Option<&Path>, name: &str) -> Option<PathBuf> {
    let shared = std::env::var_os("HARKEN_SHARED");
    let usual = shared.map(|folder| Path::new(&folder).join("data").join(name));
    given.map(Path::to_owned).or(usual)
}

/// Its text, unpacked if it is gzipped.
pub(crate) fn read(file: &Path) -> Outcome<String> {
    let fail = |error| format!("cannot read {}: {error}", file.display());
    let (bytes, mut text) = (std::fs::read(file).map_err(fail)?, String::new());
    match bytes[..] {
        [0x1f, 0x8b, ..] => MultiGzDecoder::new(&bytes[..]).read_to_string(&mut text),
        _ => (&bytes[..]).read_to_string(&mut text),
    }
    .map_err(fail)?;
    Ok(text)
}
