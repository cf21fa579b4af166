//! Values to and from JSON, through serde.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde::ser::{Serialize, Serializer};

use super::number::Repr;
use super::{Number, Object, Value};
use crate::{Text, limits};

const USUAL_FIELDS: usize = 16;

impl Value {
    /// Parses one JSON value, nested no deeper than an event may be.
    pub fn from_json(json: &[u8]) -> Result<Value, serde_json::Error> {
        let mut parser = serde_json::Deserializer::from_slice(json);
        // Its own limit is one short of ours.
        parser.disable_recursion_limit();
        let value = Value::deserialize(&mut parser)?;
        parser.end()?;
        Ok(value)
    }

    /// Appends the value as compact JSON.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(out, self).expect("keys are text and a vector takes any write");
    }
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => out.serialize_unit(),
            Value::Bool(truth) => out.serialize_bool(*truth),
            Value::Number(Number(Repr::Int(int))) => out.serialize_i64(*int),
            Value::Number(Number(Repr::Large(large))) => out.serialize_u64(*large),
            Value::Number(Number(Repr::Float(float))) => out.serialize_f64(*float),
            Value::Text(text) => out.serialize_str(text),
            Value::List(elements) => out.collect_seq(elements.iter()),
            Value::Object(object) => out.collect_map(object.iter().map(|(k, v)| (k.as_str(), v))),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Value, D::Error> {
        input.deserialize_any(AtDepth(0))
    }
}

#[derive(Clone, Copy)]
struct AtDepth(usize);

impl AtDepth {
    fn deeper<E: de::Error>(self) -> Result<AtDepth, E> {
        if self.0 == limits::EVENT_DEPTH {
            return Err(E::custom(format_args!("nested over {} deep", self.0)));
        }
        Ok(AtDepth(self.0 + 1))
    }
}

impl<'de> de::DeserializeSeed<'de> for AtDepth {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for AtDepth {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, int: i64) -> Result<Value, E> {
        Ok(int.into())
    }

    fn visit_u64<E>(self, whole: u64) -> Result<Value, E> {
        Ok(Number::from(whole).into())
    }

    fn visit_f64<E>(self, float: f64) -> Result<Value, E> {
        Ok(float.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inside = self.deeper()?;
        std::iter::from_fn(|| input.next_element_seed(inside).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inside = self.deeper()?;
        // Gathered first, so that the table is made once, at its size.
        let mut fields = Vec::with_capacity(USUAL_FIELDS);
        while let Some(Key(key)) = input.next_key()? {
            fields.push((key, input.next_value_seed(inside)?));
        }
        let mut object = Object::with_capacity_and_hasher(fields.len(), Default::default());
        object.extend(fields);
        Ok(object.into())
    }
}

/// Read with no `String` between.
struct Key(Text);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Key, D::Error> {
        input.deserialize_str(KeyVisitor)
    }
}

struct KeyVisitor;

impl de::Visitor<'_> for KeyVisitor {
    type Value = Key;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a field's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Key, E> {
        Ok(Key(name.into()))
    }
}
