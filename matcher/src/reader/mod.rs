//! Reads an event once: checks all of its JSON, and decodes only the fields that are asked about.

mod error;
mod masked;
mod parse;
mod tokens;
mod wanted;

pub use error::BadEvent;
use harken_lang::eval::Document;
use harken_lang::{Path, Segment, Text, Time, Value};
pub(crate) use masked::Masked;
use smallvec::SmallVec;
pub(crate) use wanted::Wanted;

/// The most log positions that a result names.
pub const MOST_CAUSES: usize = 16;

/// The header under which a record keeps its provenance, so that one without takes no room for it.
/// No header in NATS has a colon in its name.
pub(crate) const PROVENANCE: &str = ":provenance";

pub(crate) type Causes = SmallVec<[u64; 2]>;

/// An event, with those of its fields that something wanted when it came.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub subject: Text,
    pub time: Option<Time>,
    /// Its place in the order in which its clock domain releases events.
    pub number: u64,
    /// The number that it had when it met the index, before any wait.
    pub arrival: u64,
    /// Whether it was fed to a cohort from the past, or is a result that was not delivered.
    pub is_past: bool,
    pub causes: Causes,
    pub headers: Vec<(Text, Text)>,
    /// As they stand in the event, so that of two equal keys the last counts.
    pub fields: Vec<Field>,
    /// Empty unless something wants the whole event.
    pub json: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    /// Its number in [`Wanted`]; good only until the catalog changes.
    pub key: u32,
    pub name: Text,
    pub value: Value,
}

impl Record {
    /// Events with no time all happen at once.
    pub(crate) fn instant(&self) -> Time {
        self.time.unwrap_or_default()
    }

    /// Roughly the memory of its fields and text.
    pub(crate) fn data_bytes(&self) -> usize {
        let weights = self.fields.iter().map(|it| it.value.weight().unwrap_or(0));
        self.json.len() + 64 * weights.sum::<usize>()
    }

    /// A copy with no fields and no text.
    pub(crate) fn without_data(&self) -> Record {
        Record {
            subject: self.subject.clone(),
            causes: self.causes.clone(),
            headers: self.headers.clone(),
            fields: Vec::new(),
            json: Vec::new(),
            ..*self
        }
    }
}

impl Document for Record {
    #[inline]
    fn field(&self, path: &Path) -> Value {
        match path.segments() {
            [] => return Value::from_json(&self.json).unwrap_or_default(),
            // Two short texts compare as a few words, with no call.
            [Segment::Key(name)] => {
                return self
                    .fields
                    .iter()
                    .rfind(|it| it.name == *name)
                    .map(|it| it.value.clone())
                    .into();
            }
            _ => {}
        }
        path.read_fields(|name| {
            self.fields
                .iter()
                .rfind(|it| it.name == name)
                .map(|it| &it.value)
        })
    }

    fn subject(&self) -> &Text {
        &self.subject
    }

    fn time(&self) -> Option<Time> {
        self.time
    }

    fn headers(&self) -> &[(Text, Text)] {
        &self.headers
    }

    fn provenance(&self) -> Value {
        let kept = self.headers.last().filter(|(name, _)| name == PROVENANCE);
        kept.and_then(|(_, json)| Value::from_json(json.as_bytes()).ok())
            .unwrap_or_default()
    }
}

/// The engine's reader on its own: checks events, and picks a few fields out of each.
pub struct Scanner {
    paths: Vec<Path>,
    wanted: Wanted,
    record: Record,
}

impl Scanner {
    /// A reader of these fields.
    pub fn new(paths: &[Path]) -> Scanner {
        let mut wanted = Wanted::default();
        paths.iter().for_each(|path| wanted.add(path));
        Scanner {
            paths: paths.to_vec(),
            wanted,
            record: Record::default(),
        }
    }

    /// Checks one event, exactly as the engine would.
    pub fn read(&mut self, json: &[u8]) -> Result<(), BadEvent> {
        self.wanted.read(json, &mut self.record)
    }

    /// What path number `at` reaches in the event last read, which must have been sound; null if nothing.
    pub fn get(&self, at: usize) -> Value {
        self.record.field(&self.paths[at])
    }
}
