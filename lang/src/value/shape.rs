//! Values as wholes: their order, their weight, and their leaves.

use std::cmp::Ordering;

use super::{Text, Value};
use crate::limits::{EVENT_BYTES, EVENT_DEPTH};

impl Value {
    /// The order of keys: null, Booleans, numbers, texts, lists, objects.
    pub fn order(&self, other: &Value) -> Ordering {
        let rank = |value: &Value| match value {
            Value::Null => 0,
            Value::Bool(truth) => 1 + u8::from(*truth),
            Value::Number(_) => 3,
            Value::Text(_) => 4,
            Value::List(_) => 5,
            Value::Object(_) => 6,
        };
        let sorted = |object: &super::Object| {
            let mut entries: Vec<_> = object.iter().collect();
            entries.sort_unstable_by_key(|(key, _)| *key);
            let flat = entries
                .into_iter()
                .flat_map(|(key, it)| [key.clone().into(), it.clone()]);
            flat.collect::<Value>()
        };
        match (self, other) {
            (Value::List(a), Value::List(b)) => {
                let mut pairs = a.iter().zip(b.iter()).map(|(a, b)| a.order(b));
                pairs.find(|it| it.is_ne()).unwrap_or(a.len().cmp(&b.len()))
            }
            (Value::Object(a), Value::Object(b)) => sorted(a).order(&sorted(b)),
            _ => (self.compare(other)).unwrap_or_else(|| rank(self).cmp(&rank(other))),
        }
    }

    /// One for each value in it, and for each 64 bytes of text. Nothing if it is nested deeper or
    /// weighs more than any event can, and that is found out in no more steps than an event takes.
    #[doc(hidden)]
    pub fn weight(&self) -> Option<usize> {
        fn add(value: &Value, depth: usize, total: &mut usize) -> Option<()> {
            *total += 1 + value.as_str().map_or(0, |it| it.len() / 64);
            let mut inside = |it| add(it, depth.checked_sub(1)?, total);
            match value {
                Value::List(elements) => elements.iter().try_for_each(&mut inside)?,
                Value::Object(object) => object.values().try_for_each(&mut inside)?,
                _ => {}
            }
            (*total <= EVENT_BYTES / 2).then_some(())
        }
        let mut total = 0;
        add(self, EVENT_DEPTH - 1, &mut total).map(|()| total)
    }

    /// A pair of a dotted path and a value for each scalar in an object, however deep.
    pub(crate) fn fields(&self) -> Option<Value> {
        fn gather(
            path: &Text,
            value: &Value,
            pairs: &mut Vec<Value>,
            room: &mut usize,
        ) -> Option<()> {
            match value {
                Value::Null => Some(()),
                Value::List(all) => all.iter().try_for_each(|it| gather(path, it, pairs, room)),
                Value::Object(object) => object.iter().try_for_each(|(key, it)| {
                    // Long keys above many short ones must not multiply.
                    *room = room.checked_sub(path.len() + key.len())?;
                    match path.is_empty() {
                        true => gather(key, it, pairs, room),
                        false => {
                            gather(&smol_str::format_smolstr!("{path}.{key}"), it, pairs, room)
                        }
                    }
                }),
                scalar => {
                    pairs.push(
                        [path.clone().into(), scalar.clone()]
                            .into_iter()
                            .collect::<Value>(),
                    );
                    Some(())
                }
            }
        }
        let (mut pairs, mut room) = (Vec::new(), EVENT_BYTES);
        matches!(self, Value::Object(_)).then_some(())?;
        gather(&Text::default(), self, &mut pairs, &mut room)?;
        Some(Value::List(pairs.into()))
    }
}
