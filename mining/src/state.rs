//! Helps a model to save its state as bytes, with postcard.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};

use harken_lang::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Why saved state cannot be taken back.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot restore a model: {0}")]
pub struct RestoreError(String);

impl RestoreError {
    /// An error with this reason.
    pub fn new(reason: impl Into<String>) -> RestoreError {
        RestoreError(reason.into())
    }
}

/// The bytes of `state`.
///
/// # Panics
/// If its `Serialize` fails, or writes a sequence of unknown length.
pub fn encode<T: Serialize + ?Sized>(state: &T) -> Vec<u8> {
    postcard::to_stdvec(state).expect("a model's state is plain data")
}

/// Reads all of what [`encode`] wrote.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, RestoreError> {
    match postcard::take_from_bytes(bytes) {
        Ok((state, [])) => Ok(state),
        Ok((_, rest)) => Err(RestoreError(format!("{} bytes are left over", rest.len()))),
        Err(error) => Err(RestoreError(format!("the state is damaged ({error})"))),
    }
}

/// A value that [`encode`] can write, and that has a total order: null, Booleans, numbers, texts,
/// lists, objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Datum(pub Value);

impl Ord for Datum {
    fn cmp(&self, other: &Datum) -> Ordering {
        self.0.order(&other.0)
    }
}

impl PartialOrd for Datum {
    fn partial_cmp(&self, other: &Datum) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// JSON keeps `1` and `1.0` apart, reads floats back exactly, and limits nesting.
impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Value::Text(text) => Stored::Text(text.to_string()),
            other => Stored::Json(other.to_string()),
        }
        .serialize(out)
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Datum, D::Error> {
        Ok(Datum(match Stored::deserialize(input)? {
            Stored::Text(text) => text.into(),
            Stored::Json(json) => {
                Value::from_json(json.as_bytes()).map_err(serde::de::Error::custom)?
            }
        }))
    }
}

#[derive(Serialize, Deserialize)]
enum Stored {
    Text(String),
    Json(String),
}

/// A hash map that is saved in key order. Whoever iterates over it must not depend on the order.
#[derive(Clone, Debug)]
pub(crate) struct Map<K, V>(HashMap<K, V, foldhash::fast::RandomState>);

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Map(HashMap::default())
    }
}

impl<K, V> Deref for Map<K, V> {
    type Target = HashMap<K, V, foldhash::fast::RandomState>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> DerefMut for Map<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Ord + Serialize, V: Serialize> Serialize for Map<K, V> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_unstable_by_key(|(key, _)| *key);
        entries.serialize(out)
    }
}

impl<'de, K: Eq + Hash + Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Map<K, V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Map(Vec::deserialize(input)?.into_iter().collect()))
    }
}
