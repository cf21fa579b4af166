//! Paths into an event, such as `user.roles[0]`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use smallvec::SmallVec;

use super::{Text, Value};
use crate::Invalid;

/// One step of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    /// `.name`
    Key(Text),
    /// `[0]`
    Index(u32),
}

/// A way into a value. The empty path is the value itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(SmallVec<[Segment; 1]>);

impl Path {
    /// The path of one key, whatever characters it holds.
    pub fn key(name: &str) -> Path {
        Path([Segment::Key(name.into())].into())
    }

    /// The steps, outermost first.
    #[doc(hidden)]
    #[inline]
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// The last key, which names a column.
    #[doc(hidden)]
    pub fn last_key(&self) -> Option<&Text> {
        self.0.iter().rev().find_map(|segment| match segment {
            Segment::Key(key) => Some(key),
            Segment::Index(_) => None,
        })
    }

    /// The keys that this path may begin with: `a`, `a.b` and `a.b.c` for `a.b.c`.
    #[doc(hidden)]
    pub fn first_keys(&self) -> impl Iterator<Item = Cow<'_, str>> {
        spellings(&self.0).map(|(key, _)| key)
    }

    /// What the path reaches in `value`; null if nothing.
    pub fn read(&self, value: &Value) -> Value {
        walk(value, &self.0).unwrap_or_default()
    }

    /// What the path reaches in an object whose fields `get` finds.
    #[doc(hidden)]
    #[inline]
    pub fn read_fields<'a>(&self, get: impl Fn(&str) -> Option<&'a Value>) -> Value {
        match self.segments() {
            [Segment::Key(key)] => get(key).cloned(),
            segments => enter(get, segments),
        }
        .unwrap_or_default()
    }
}

/// Each key that could stand for the first few segments, with the segments after it.
fn spellings(segments: &[Segment]) -> impl Iterator<Item = (Cow<'_, str>, &[Segment])> {
    let mut joined = None::<Cow<'_, str>>;
    segments.iter().enumerate().map_while(move |(at, segment)| {
        let Segment::Key(key) = segment else {
            return None;
        };
        let spelling = match &joined {
            None => Cow::Borrowed(key.as_str()),
            Some(before) => Cow::Owned([before, key.as_str()].join(".")),
        };
        joined = Some(spelling.clone());
        Some((spelling, &segments[at + 1..]))
    })
}

fn enter<'a>(get: impl Fn(&str) -> Option<&'a Value>, segments: &[Segment]) -> Option<Value> {
    spellings(segments).find_map(|(key, rest)| walk(get(&key)?, rest))
}

fn walk(value: &Value, segments: &[Segment]) -> Option<Value> {
    match (value, segments) {
        (_, []) => Some(value.clone()),
        (Value::Object(object), _) => enter(|key| object.get(key), segments),
        (Value::List(list), [Segment::Index(at), rest @ ..]) => walk(list.get(*at as usize)?, rest),
        (Value::List(list), _) => {
            let mut reached = Vec::new();
            for found in list.iter().filter_map(|element| walk(element, segments)) {
                match found {
                    Value::List(more) => reached.extend_from_slice(&more),
                    single => reached.push(single),
                }
            }
            (!reached.is_empty()).then(|| Value::List(reached.into()))
        }
        _ => None,
    }
}

impl FromIterator<Segment> for Path {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Path {
        Path(segments.into_iter().collect())
    }
}

/// Reads a path as a query would, or else takes the whole text as one key: `Order Date`.
impl FromStr for Path {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Path, Invalid> {
        if text.is_empty() {
            return Err(Invalid::new("a field name cannot be empty"));
        }
        Ok(crate::syntax::parse_path(text).unwrap_or_else(|| Path::key(text)))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, segment) in self.0.iter().enumerate() {
            let dot = if at == 0 { "" } else { "." };
            match segment {
                Segment::Index(index) => write!(out, "[{index}]")?,
                Segment::Key(key) if crate::syntax::is_plain_name(key) => {
                    write!(out, "{dot}{key}")?
                }
                Segment::Key(key) => write!(out, "{dot}`{}`", key.replace('`', "``"))?,
            }
        }
        Ok(())
    }
}
