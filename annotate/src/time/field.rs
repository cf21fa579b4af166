//! Finds the field of a JSON event that holds its time.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use harken_lang::{Path, Segment};
use memchr::memmem::Finder;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::options::Rules;

/// The fields that hold an event's time unless another is named, the likeliest first.
pub const USUAL_TIME_FIELDS: [&str; 4] = ["time", "timestamp", "ts", "@timestamp"];

pub(crate) struct TimeField {
    /// The first that an event has counts.
    paths: Vec<Path>,
    /// For objects that we wrote ourselves and that hold no others, `"key":` for each path.
    flat_keys: Option<Vec<Finder<'static>>>,
}

/// A text or a number, and where its JSON lies in the event.
pub(crate) struct Found {
    pub(crate) text: String,
    pub(crate) span: Range<usize>,
}

impl TimeField {
    pub(crate) fn usual(is_flat: bool) -> Self {
        Self::new(USUAL_TIME_FIELDS.map(Path::key).into(), is_flat)
    }

    pub(crate) fn at(path: &Path, is_flat: bool) -> Self {
        Self::new(vec![path.clone()], is_flat)
    }

    fn new(paths: Vec<Path>, is_flat: bool) -> Self {
        let finder = |path: &Path| {
            let key = serde_json::Value::from(path.first_keys().last().unwrap_or_default());
            Finder::new(&format!("{key}:")).into_owned()
        };
        Self {
            flat_keys: is_flat.then(|| paths.iter().map(finder).collect()),
            paths,
        }
    }

    /// `None` also where a glance shows that the time is as it should be.
    pub(crate) fn find(&self, json: &[u8], rules: &Rules) -> Option<Found> {
        if let Some(keys) = &self.flat_keys {
            let after = |key: &Finder| Some(key.find(json)? + key.needle().len());
            let value = &json[keys.iter().find_map(after)?..];
            let is_plain = value.get(11) == Some(&b'T') && value.get(20..22) == Some(b"Z\"");
            if is_plain && value[5] == b'-' && rules.time_format.is_none() {
                return None;
            }
        }
        let json = str::from_utf8(json).ok()?;
        let members = members(json)?;
        let value = self.paths.iter().find_map(|path| enter(&members, path))?;
        let start = value.as_ptr().addr() - json.as_ptr().addr();
        let text = match value.as_bytes()[0] {
            b'"' => serde_json::from_str(value).ok()?,
            b'-' | b'0'..=b'9' => value.to_owned(),
            _ => return None,
        };
        Some(Found {
            text,
            span: start..start + value.len(),
        })
    }
}

type Members<'a> = Vec<(Key<'a>, &'a RawValue)>;

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// As a query does, takes `a.b` for a nested field or else for a key of that spelling.
fn enter<'a>(members: &Members<'a>, path: &Path) -> Option<&'a str> {
    path.first_keys().enumerate().find_map(|(at, key)| {
        let (_, value) = members.iter().rfind(|(name, _)| name.0 == key)?;
        walk(value.get(), &path.segments()[at + 1..])
    })
}

fn walk<'a>(json: &'a str, segments: &[Segment]) -> Option<&'a str> {
    match segments {
        [] => (json != "null").then_some(json),
        [Segment::Index(at), rest @ ..] => {
            let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            walk(elements.get(*at as usize)?.get(), rest)
        }
        _ => enter(&members(json)?, &segments.iter().cloned().collect()),
    }
}

fn members(json: &str) -> Option<Members<'_>> {
    struct Gather;

    impl<'a> Visitor<'a> for Gather {
        type Value = Members<'a>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Members<'a>, M::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    serde_json::Deserializer::from_str(json)
        .deserialize_map(Gather)
        .ok()
}
