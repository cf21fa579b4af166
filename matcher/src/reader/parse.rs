//! One pass over an event's structure. What is not wanted is checked, and nothing is built of it.

use harken_lang::limits::{EVENT_BYTES, EVENT_DEPTH};
use harken_lang::{Object, Value};
use smallvec::SmallVec;

use super::tokens::{Read, Tokens};
use super::{BadEvent, Field, Record, Wanted};

impl Wanted {
    /// Replaces the fields of `record` with those of the event `json`.
    pub(crate) fn read(&self, json: &[u8], record: &mut Record) -> Result<(), BadEvent> {
        record.fields.clear();
        record.json.clear();
        if json.len() > EVENT_BYTES {
            return Err(BadEvent::new(
                EVENT_BYTES,
                format!("the event is over {} MiB", EVENT_BYTES >> 20),
            ));
        }
        let mut tokens = Tokens::new(json)?;
        if tokens.peek() != b'{' {
            return Err(not_an_object(&mut tokens));
        }
        tokens.object(|tokens, name| {
            match self
                .names
                .find(name)
                .map(|key| (key, self.uses[key as usize]))
            {
                Some((key, uses)) if uses.at_top > 0 => {
                    let value = self.value(tokens, 1, uses.whole > 0)?;
                    record.fields.push(Field {
                        key,
                        name: self.names[key].clone(),
                        value,
                    });
                }
                _ => skip(tokens, 1)?,
            }
            Ok(())
        })?;
        tokens.end()?;
        if self.whole > 0 {
            record.json.extend_from_slice(json);
        }
        Ok(())
    }

    #[inline(always)]
    fn value(&self, tokens: &mut Tokens<'_>, depth: usize, whole: bool) -> Read<Value> {
        match tokens.peek() {
            b'"' => Ok(Value::Text(tokens.string()?.into())),
            b'-' | b'0'..=b'9' => tokens.number().map(Value::Number),
            b'{' | b'[' => self.nested(tokens, deeper(tokens, depth)?, whole),
            _ => tokens.word(),
        }
    }

    fn nested(&self, tokens: &mut Tokens<'_>, depth: usize, whole: bool) -> Read<Value> {
        if tokens.peek() == b'[' {
            let mut elements = SmallVec::<[Value; 8]>::new();
            tokens.array(|tokens| self.value(tokens, depth, whole).map(|it| elements.push(it)))?;
            return Ok(Value::List(elements.into_iter().collect::<Vec<_>>().into()));
        }
        let mut object = Object::default();
        tokens.object(|tokens, name| {
            // A dotted key may spell any part of a path.
            let keep_whole = if whole || name.contains('.') {
                Some(true)
            } else {
                let uses = self.names.find(name).map(|key| self.uses[key as usize]);
                uses.filter(|uses| uses.nested > 0)
                    .map(|uses| uses.whole > 0)
            };
            match keep_whole {
                Some(whole) => drop(object.insert(name.into(), self.value(tokens, depth, whole)?)),
                None => skip(tokens, depth)?,
            }
            Ok(())
        })?;
        Ok(object.into())
    }
}

#[inline(always)]
fn skip(tokens: &mut Tokens<'_>, depth: usize) -> Read<()> {
    match tokens.peek() {
        b'"' => tokens.skip_string(),
        b'-' | b'0'..=b'9' => tokens.skip_number(),
        b'{' | b'[' => skip_nested(tokens, deeper(tokens, depth)?),
        _ => tokens.word().map(drop),
    }
}

fn skip_nested(tokens: &mut Tokens<'_>, depth: usize) -> Read<()> {
    match tokens.peek() {
        b'[' => tokens.array(|tokens| skip(tokens, depth)),
        _ => tokens.object(|tokens, _| skip(tokens, depth)),
    }
}

fn deeper(tokens: &Tokens<'_>, depth: usize) -> Read<usize> {
    if depth == EVENT_DEPTH {
        return Err(tokens.fault(format!("the event is nested over {EVENT_DEPTH} deep")));
    }
    Ok(depth + 1)
}

fn not_an_object(tokens: &mut Tokens<'_>) -> BadEvent {
    let start = tokens.clone();
    let found = match tokens.peek() {
        _ if tokens.end().is_ok() => "nothing",
        b'[' => "an array",
        _ => match Wanted::default()
            .value(tokens, 0, false)
            .and_then(|it| tokens.end().map(|()| it))
        {
            Ok(scalar) => scalar.kind(),
            Err(_) => "text that is not JSON",
        },
    };
    start.fault(format!("expected a JSON object, found {found}"))
}
