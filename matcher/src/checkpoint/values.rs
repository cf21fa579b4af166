//! How the language's values, and events, are stored.

use std::sync::Arc;

use harken_lang::ir::Var;
use harken_lang::{
    Duration, ExactSum, Name, Number, Object, Path, Pattern, Segment, Text, Time, Topic, Value,
};

use super::{Codec, Read, Reader, Writer, codec, damaged, require};
use crate::reader::{Field, Record};

/// An event's depth and a query's together stay well below it.
const DEEPEST: usize = 512;

codec!(Var { 0 });

// No stored event meets the index again, which alone reads `key`.
codec!(Field { name, value } with { key: u32::MAX });

impl Codec for Text {
    fn write(&self, out: &mut Writer) {
        out.bytes(self.as_bytes());
    }

    fn read(input: &mut Reader<'_>) -> Read<Text> {
        input.text().map(Text::from)
    }
}

macro_rules! as_text {
    ($($name:ty),*) => {$(
        impl Codec for $name {
            fn write(&self, out: &mut Writer) {
                out.bytes(self.as_str().as_bytes());
            }

            fn read(input: &mut Reader<'_>) -> Read<Self> {
                input.text()?.parse().map_err(damaged)
            }
        }
    )*};
}
as_text!(Name, Pattern);

macro_rules! as_nanos {
    ($($name:ty),*) => {$(
        impl Codec for $name {
            fn write(&self, out: &mut Writer) {
                out.put(&self.nanos());
            }

            fn read(input: &mut Reader<'_>) -> Read<Self> {
                input.get().map(Self::from_nanos)
            }
        }
    )*};
}
as_nanos!(Time, Duration);

impl Codec for Topic {
    fn write(&self, out: &mut Writer) {
        out.put(&self.owner);
        out.put(&self.name);
    }

    fn read(input: &mut Reader<'_>) -> Read<Topic> {
        Ok(Topic::new(input.get()?, input.get()?))
    }
}

impl Codec for Segment {
    fn write(&self, out: &mut Writer) {
        match self {
            Segment::Key(key) => out.variant(0, key),
            Segment::Index(index) => out.variant(1, index),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Segment> {
        match input.get::<u8>()? {
            0 => input.get().map(Segment::Key),
            1 => input.get().map(Segment::Index),
            _ => input.unknown(),
        }
    }
}

impl Codec for Path {
    fn write(&self, out: &mut Writer) {
        out.list(self.segments().iter());
    }

    fn read(input: &mut Reader<'_>) -> Read<Path> {
        input.list()
    }
}

/// `1` and `1.0` are equal, but a result spells them as their events did.
impl Codec for Number {
    fn write(&self, out: &mut Writer) {
        match self.whole().filter(|_| !self.is_float()) {
            Some(whole) if whole <= i64::MAX.into() => out.variant(0, &(whole as i64)),
            Some(large) => out.variant(1, &(large as u64)),
            None => out.variant(2, &self.to_f64()),
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Number> {
        match input.get::<u8>()? {
            0 => input.get::<i64>().map(Number::from),
            1 => input.get::<u64>().map(Number::from),
            2 => Number::from_f64(input.get()?).ok_or_else(|| damaged("a number is not finite")),
            _ => input.unknown(),
        }
    }
}

impl Codec for ExactSum {
    fn write(&self, out: &mut Writer) {
        let (whole, parts, huge) = self.terms();
        let low = whole as i64;
        out.put(&(low, ((whole - i128::from(low)) >> 64) as i64));
        out.list(parts.iter());
        out.list(huge.iter());
    }

    fn read(input: &mut Reader<'_>) -> Read<ExactSum> {
        let (low, high): (i64, i64) = input.get()?;
        let (parts, huge): (Vec<f64>, Vec<f64>) = input.get()?;
        let whole = (i128::from(high) << 64).wrapping_add(low.into());
        Ok(ExactSum::from_terms(whole, &parts, &huge))
    }
}

impl Codec for Value {
    fn write(&self, out: &mut Writer) {
        match self {
            Value::Null => out.variant(0, &()),
            Value::Bool(truth) => out.variant(1, truth),
            Value::Number(number) => out.variant(2, number),
            Value::Text(text) => out.variant(3, text),
            Value::List(elements) => out.variant(4, elements),
            Value::Object(object) => {
                out.variant(5, &object.len());
                for (key, value) in object.iter() {
                    out.put(key);
                    out.put(value);
                }
            }
        }
    }

    fn read(input: &mut Reader<'_>) -> Read<Value> {
        read_value(input, 0)
    }
}

fn read_value(input: &mut Reader<'_>, depth: usize) -> Read<Value> {
    require(depth < DEEPEST, "a value is nested too deep")?;
    match input.get::<u8>()? {
        0 => Ok(Value::Null),
        1 => input.get().map(Value::Bool),
        2 => input.get().map(Value::Number),
        3 => input.get().map(Value::Text),
        4 => (0..input.length()?)
            .map(|_| read_value(input, depth + 1))
            .collect(),
        5 => (0..input.length()?)
            .map(|_| Ok((input.get()?, read_value(input, depth + 1)?)))
            .collect::<Read<Object>>()
            .map(Value::from),
        _ => input.unknown(),
    }
}

/// In full after a 0 the first time, and from then on by its number from 1.
impl Codec for Arc<Record> {
    fn write(&self, out: &mut Writer) {
        let next = out.records.len() + 1;
        let number = *out.records.entry(Arc::as_ptr(self).addr()).or_insert(next);
        if number != next {
            return out.put(&number);
        }
        out.put(&0_usize);
        out.put(&self.subject);
        out.put(&self.time);
        out.put(&self.number);
        out.put(&self.arrival);
        out.put(&self.is_past);
        out.put(&self.causes);
        out.put(&self.headers);
        out.put(&self.fields);
        out.bytes(&self.json);
    }

    fn read(input: &mut Reader<'_>) -> Read<Self> {
        if let Some(at) = input.get::<usize>()?.checked_sub(1) {
            let known = input.records.get(at).cloned();
            return known.ok_or_else(|| damaged("an event is missing"));
        }
        let record = Arc::new(Record {
            subject: input.get()?,
            time: input.get()?,
            number: input.get()?,
            arrival: input.get()?,
            is_past: input.get()?,
            causes: input.get()?,
            headers: input.get()?,
            fields: input.get()?,
            json: input.bytes()?.into(),
        });
        input.records.push(record.clone());
        Ok(record)
    }
}
