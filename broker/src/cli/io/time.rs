//! Reads an event's time from one of its fields, ahead of the engine.

use harken_annotate::USUAL_TIME_FIELDS;
use harken_lang::{Path, Time};
use harken_matcher::Scanner;

/// Tells which of the usual time fields an event has.
pub(crate) struct UsualFields {
    paths: [Path; 4],
    scanner: Scanner,
}

impl UsualFields {
    pub(crate) fn new() -> Self {
        let paths = USUAL_TIME_FIELDS.map(Path::key);
        Self {
            scanner: Scanner::new(&paths),
            paths,
        }
    }

    pub(crate) fn find(&mut self, json: &[u8]) -> Result<Option<Path>, harken_matcher::BadEvent> {
        self.scanner.read(json)?;
        let found = (0..self.paths.len()).find(|&field| !self.scanner.get(field).is_null());
        Ok(found.map(|field| self.paths[field].clone()))
    }
}

pub(crate) struct TimeReader {
    field: Path,
    scanner: Scanner,
}

impl TimeReader {
    pub(crate) fn new(field: &Path) -> Self {
        Self {
            scanner: Scanner::new(std::slice::from_ref(field)),
            field: field.clone(),
        }
    }

    /// Validates the event too.
    pub(crate) fn read(&mut self, json: &[u8]) -> anyhow::Result<Time> {
        self.scanner.read(json)?;
        Ok(Time::from_field(&self.field, &self.scanner.get(0))?)
    }
}
