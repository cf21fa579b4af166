//! Reads an event into one whole number an attribute, with a borrowing serde visitor.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::workload::{Attribute, Kind};

/// By attribute. An array is a set, with a bit for each member.
pub(super) type Slots = [i64; 64];

pub(super) fn members(mut set: i64) -> impl Iterator<Item = i64> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros().into());
        set &= set.wrapping_sub(1);
        lowest
    })
}

pub(super) struct Reader {
    fields: FxHashMap<Box<[u8]>, (usize, Kind)>,
    labels: FxHashMap<Box<[u8]>, i64>,
}

impl Reader {
    pub(super) fn new(attributes: &[Attribute]) -> Reader {
        let (mut fields, mut labels) = (FxHashMap::default(), FxHashMap::default());
        for (slot, attribute) in attributes.iter().enumerate() {
            fields.insert(attribute.name.as_bytes().into(), (slot, attribute.kind));
            if let Kind::Label(prefix) | Kind::Labels(prefix) = attribute.kind {
                let label = |value| (format!("{prefix}{value}").as_bytes().into(), value);
                labels.extend((0..attribute.cardinality).map(label));
            }
        }
        Reader { fields, labels }
    }

    pub(super) fn read(&self, event: &[u8]) -> Slots {
        // One check of the whole text is faster than serde_json's check of each string.
        let text = std::str::from_utf8(event).expect("generated events are valid");
        let (mut json, mut slots) = (serde_json::Deserializer::from_str(text), [0; 64]);
        json.deserialize_map(Fields(self, &mut slots))
            .and_then(|()| json.end())
            .expect("generated events are valid");
        slots
    }
}

struct Fields<'a>(&'a Reader, &'a mut Slots);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Fields(reader, slots) = self;
        while let Some(key) = map.next_key::<&str>()? {
            let Some(&(slot, kind)) = reader.fields.get(key.as_bytes()) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            slots[slot] = match kind {
                Kind::Integer => map.next_value()?,
                Kind::Cents => (map.next_value::<f64>()? * 100.0 + 0.5) as i64,
                Kind::Label(_) => reader.labels[map.next_value::<&str>()?.as_bytes()],
                Kind::Labels(_) => map.next_value_seed(LabelSet(reader))?,
            };
        }
        Ok(())
    }
}

struct LabelSet<'a>(&'a Reader);

impl<'de> DeserializeSeed<'de> for LabelSet<'_> {
    type Value = i64;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<i64, D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for LabelSet<'_> {
    type Value = i64;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<i64, A::Error> {
        let mut set = 0;
        while let Some(label) = array.next_element::<&str>()? {
            set |= 1 << self.0.labels[label.as_bytes()];
        }
        Ok(set)
    }
}
