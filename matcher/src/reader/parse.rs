//! One pass over an event's structure. What is not wanted is checked, and nothing is built of it.

use harken_lang::limits::{EVENT_BYTES, EVENT_DEPTH};
use harken_lang::{Object, Text, Value};
use smallvec::SmallVec;

use super::tokens::{Key, Read, Tokens};
use super::{BadEvent, Field, Record, Wanted};
use crate::cpu::with_widest_vectors;
use crate::short::Short;

const MOST_EXPECTED: usize = 1024;

impl Wanted {
    /// Replaces the fields of `record` with those of the event `json`. After an error they mean
    /// nothing.
    pub(crate) fn read(&self, json: &[u8], record: &mut Record) -> Result<(), BadEvent> {
        record.json.clear();
        if json.len() > EVENT_BYTES {
            return Err(BadEvent::new(
                EVENT_BYTES,
                format!("the event is over {} MiB", EVENT_BYTES >> 20),
            ));
        }
        let mut tokens = Tokens::new(json)?;
        if tokens.peek() != b'{' {
            return Err(not_an_object(tokens));
        }
        let count = with_widest_vectors(
            #[inline(always)]
            || self.top_level(tokens, &mut record.fields),
        )?;
        record.fields.truncate(count);
        self.last_fields.set(count);
        if self.whole > 0 {
            record.json.extend_from_slice(json);
        }
        Ok(())
    }

    /// Writes over the first of `fields`, and says how many. Events are mostly shaped like the one
    /// before, so their names are there already.
    #[inline(always)]
    fn top_level(&self, mut tokens: Tokens<'_>, fields: &mut Vec<Field>) -> Read<usize> {
        let (mut shape, mut members, mut count) = (self.shape.borrow_mut(), 0, 0);
        if fields.capacity() == 0 {
            // Each event that is kept needs a new record, which would else grow step by step.
            fields.reserve_exact(self.last_fields.get().min(self.names.len()));
        }
        tokens.members(
            #[inline(always)]
            |tokens| {
                let key = match shape.get(members) {
                    Some(&(expected, key)) if tokens.eat_key(expected) => key,
                    _ => tokens.apart(|it| self.unexpected_key(it, &mut shape, members))?,
                };
                members += 1;
                tokens.colon()?;
                let Some(key) = key else {
                    return skip(tokens, 1);
                };
                let name = &self.names[key];
                if !(fields.get(count)).is_some_and(|it| it.key == key && it.name == *name) {
                    rename(fields, count, key, name);
                }
                count += 1;
                let whole = || self.uses[key as usize].whole > 0;
                self.value(tokens, 1, whole, &mut fields[count - 1].value)
            },
        )?;
        tokens.end().map(|()| count)
    }

    /// Reads a key, and expects it at this place among the members from now on.
    #[inline(never)]
    fn unexpected_key(
        &self,
        tokens: &mut Tokens<'_>,
        shape: &mut Vec<(Short, Option<u32>)>,
        place: usize,
    ) -> Read<Option<u32>> {
        let short = match tokens.key()? {
            Key::Short(short, _) => short,
            Key::Other(name) => {
                let key = self.names.find(&*name);
                return Ok(key.filter(|key| self.uses[*key as usize].at_top > 0));
            }
        };
        let expected = (short, self.short_at_top.get(short).copied());
        if place < MOST_EXPECTED {
            shape.resize(shape.len().max(place + 1), expected);
            shape[place] = expected;
        }
        Ok(expected.1)
    }

    /// Makes the value in its `place`, since to move one that was just written stalls the processor.
    #[inline(always)]
    fn value(
        &self,
        tokens: &mut Tokens<'_>,
        depth: usize,
        whole: impl Fn() -> bool,
        place: &mut Value,
    ) -> Read<()> {
        if !matches!(place, Value::Null | Value::Number(_)) {
            *place = Value::Null;
        }
        // What is there owns nothing, and a drop would make the new value wait on the stack.
        let mut put = |value| std::mem::forget(std::mem::replace(place, value));
        match tokens.peek() {
            b'"' => match tokens.short_string() {
                Some((_, text)) => put(Value::Text(Text::new_inline(text.get()))),
                None => put(Value::Text(tokens.apart(Tokens::string)?.into())),
            },
            b'-' | b'0'..=b'9' => tokens.number(|number| put(Value::Number(number)))?,
            b'{' | b'[' => put(tokens.apart(|it| self.nested(it, deeper(it, depth)?, whole()))?),
            _ => put(tokens.word()?.into()),
        }
        Ok(())
    }

    fn nested(&self, tokens: &mut Tokens<'_>, depth: usize, whole: bool) -> Read<Value> {
        if tokens.peek() == b'[' {
            let mut elements = SmallVec::<[Value; 8]>::new();
            tokens.array(
                #[inline(always)]
                |tokens| {
                    elements.push(Value::Null);
                    let last = elements.len() - 1;
                    self.value(tokens, depth, || whole, &mut elements[last])
                },
            )?;
            // Unlike the list's own iterator, this one lets the result be allocated just once.
            return Ok(Value::List(
                elements.iter_mut().map(std::mem::take).collect(),
            ));
        }
        let mut object = Object::default();
        tokens.object(|tokens, name| {
            let name = name.text();
            // A dotted key may spell any part of a path.
            let keep_whole = if whole || name.contains('.') {
                Some(true)
            } else {
                let uses = self.names.find(name).map(|key| self.uses[key as usize]);
                uses.filter(|uses| uses.nested > 0)
                    .map(|uses| uses.whole > 0)
            };
            match keep_whole {
                Some(whole) => {
                    let mut value = Value::Null;
                    self.value(tokens, depth, || whole, &mut value)?;
                    object.insert(name.into(), value);
                }
                None => skip(tokens, depth)?,
            }
            Ok(())
        })?;
        Ok(object.into())
    }
}

#[inline(never)]
fn rename(fields: &mut Vec<Field>, at: usize, key: u32, name: &Text) {
    let (name, value) = (name.clone(), Value::Null);
    match fields.get_mut(at) {
        Some(field) => (field.key, field.name) = (key, name),
        None => fields.push(Field { key, name, value }),
    }
}

#[inline(always)]
fn skip(tokens: &mut Tokens<'_>, depth: usize) -> Read<()> {
    match tokens.peek() {
        b'"' => tokens.skip_string(),
        b'-' | b'0'..=b'9' => tokens.number(drop),
        b'{' | b'[' => tokens.apart(|it| skip_nested(it, deeper(it, depth)?)),
        _ => tokens.word().map(drop),
    }
}

fn skip_nested(outer: &mut Tokens<'_>, depth: usize) -> Read<()> {
    outer.apart(|tokens| match tokens.peek() {
        b'[' => tokens.array(
            #[inline(always)]
            |tokens| skip(tokens, depth),
        ),
        _ => tokens.object(
            #[inline(always)]
            |tokens, _| skip(tokens, depth),
        ),
    })
}

fn deeper(tokens: &Tokens<'_>, depth: usize) -> Read<usize> {
    if depth == EVENT_DEPTH {
        return Err(tokens.fault(format!("the event is nested over {EVENT_DEPTH} deep")));
    }
    Ok(depth + 1)
}

fn not_an_object(mut tokens: Tokens<'_>) -> BadEvent {
    let (start, mut scalar) = (tokens, Value::Null);
    let found = match tokens.peek() {
        _ if tokens.end().is_ok() => "nothing",
        b'[' => "an array",
        _ => match Wanted::default()
            .value(&mut tokens, 0, || false, &mut scalar)
            .and_then(|()| tokens.end())
        {
            Ok(()) => scalar.kind(),
            Err(_) => "text that is not JSON",
        },
    };
    start.fault(format!("expected a JSON object, found {found}"))
}

#[test]
fn an_odd_event_does_not_make_later_records_large() {
    let mut wanted = Wanted::default();
    wanted.add(&harken_lang::Path::key("price"));
    for member in [r#""price":1,"#, r#""a key that is not short":1,"#] {
        let odd = format!(r#"{{{}"price":1}}"#, member.repeat(1000));
        wanted.read(odd.as_bytes(), &mut Record::default()).unwrap();
        let mut next = Record::default();
        wanted.read(br#"{"price":2}"#, &mut next).unwrap();
        assert_eq!(next.fields.capacity(), 1);
    }
}
