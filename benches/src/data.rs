//! Files of real data, which the benchmarks do not carry.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::Outcome;

/// The file that was given, or else the one of this name in the folder that `HARKEN_SHARED` names.
pub(crate) fn given_or_shared(given: Option<&Path>, name: &str) -> Option<PathBuf> {
    let shared = std::env::var_os("HARKEN_SHARED");
    let usual = shared.map(|folder| Path::new(&folder).join("data").join(name));
    given.map(Path::to_owned).or(usual)
}

/// Its text, unpacked if its name ends in `.gz`.
pub(crate) fn read(file: &Path) -> Outcome<String> {
    let mut text = String::new();
    let read = std::fs::File::open(file).and_then(|mut opened| {
        match file.extension().is_some_and(|it| it == "gz") {
            true => flate2::read::MultiGzDecoder::new(opened).read_to_string(&mut text),
            false => opened.read_to_string(&mut text),
        }
    });
    read.map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(text)
}
