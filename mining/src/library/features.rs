//! Verticalizes an event into numbers, categories and words, so that one learner serves any schema.
//!
//! Categories and words are known by a 64-bit hash, so there is no vocabulary to keep or to forget.
//!
//! Cost: one name comparison for each field while events keep their order of fields, and else one
//! lookup; one pass over each text.

use std::fmt::Write;
use std::ops::Range;

use harken_lang::Value;
use harken_lang::text::Words;
use serde::{Deserialize, Serialize};

use crate::random::scramble;
use crate::state::Map;
use crate::{Fault, Settings};

/// Products of a few squares stay finite below this.
pub(super) const LARGEST: f64 = 1e50;
/// A longer text is no category, in bytes.
const LONGEST_CATEGORY: usize = 64;
/// How far texts must lead before a field refuses numbers, so that one stray first value does
/// not settle it.
const TEXT_LEAD: i64 = 3;

/// A whole value: a Boolean or a short text.
#[derive(Clone, Debug)]
pub(super) struct Category {
    pub(super) field: u32,
    pub(super) key: u64,
    pub(super) value: Value,
}

/// A text that is long, or is not in a list.
#[derive(Clone, Debug)]
pub(super) struct Passage {
    pub(super) field: u32,
    /// Its key, if it is short enough to be a category too.
    pub(super) category: Option<u64>,
    pub(super) spaced: bool,
    words: Range<usize>,
}

/// One event's features.
#[derive(Clone, Debug, Default)]
pub(super) struct Example {
    pub(super) numbers: Vec<(u32, f64)>,
    pub(super) categories: Vec<Category>,
    pub(super) passages: Vec<Passage>,
    words: Vec<u64>,
    /// Fields that the schema does not have yet. They are numbered on from its last.
    fresh: Map<String, u32>,
    /// The field that probably comes next.
    expected: u32,
    name: String,
}

impl Example {
    /// The key of each word.
    pub(super) fn words(&self, passage: &Passage) -> &[u64] {
        &self.words[passage.words.clone()]
    }
}

#[derive(Clone, Copy)]
enum Space {
    Text = 1,
    Truth,
    Word,
}

/// Part of the stored format.
fn key(field: u32, space: Space, bytes: &[u8]) -> u64 {
    let start = (u64::from(field) << 32 | (space as u64) << 28) ^ bytes.len() as u64;
    bytes.chunks(8).fold(scramble(start), |hash, chunk| {
        let word = chunk
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte));
        scramble(hash ^ word)
    })
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Field {
    name: String,
    /// Numbers seen, less other values.
    lead: i64,
}

/// The fields that have been learnt from, and whether each holds numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Schema {
    fields: Vec<Field>,
    numbered: Map<String, u32>,
}

impl Schema {
    pub(super) fn len(&self) -> usize {
        self.fields.len()
    }

    pub(super) fn name(&self, field: u32) -> &str {
        &self.fields[field as usize].name
    }

    /// Reads the parameter `fields` of an event, or else all but its label and its time.
    pub(super) fn read(
        &self,
        event: &Value,
        settings: &Settings,
        mode: Mode,
        example: &mut Example,
    ) -> Result<(), Fault> {
        example.numbers.clear();
        example.categories.clear();
        example.passages.clear();
        example.words.clear();
        example.fresh.clear();
        example.expected = 0;
        let label = settings.spelt_paths("label").1.first();
        // The rest of a list that holds the label would give it away.
        let label = label.map(|name| match name.rsplit_once('[') {
            Some((list, _)) if name.ends_with(']') => list,
            _ => name,
        });
        let (paths, names) = settings.spelt_paths("fields");
        let time = settings.time_field().filter(|_| paths.is_empty());
        let mut reader = Reader {
            schema: self,
            skipped: [label, time],
            mode,
            example,
        };
        if let (Value::Object(object), []) = (event, paths) {
            return object
                .iter()
                .try_for_each(|(name, value)| reader.value(name, value, false));
        }
        let mut named = paths.iter().zip(names);
        named.try_for_each(|(path, name)| reader.value(name, &path.read(event), false))
    }

    /// Takes note of an example that is learnt from.
    pub(super) fn admit(&mut self, example: &Example) {
        if !example.fresh.is_empty() {
            let mut fresh: Vec<_> = example.fresh.iter().collect();
            fresh.sort_unstable_by_key(|(_, field)| **field);
            for (name, &field) in fresh {
                self.numbered.insert(name.clone(), field);
                self.fields.push(Field {
                    name: name.clone(),
                    lead: 0,
                });
            }
        }
        for &(field, _) in &example.numbers {
            self.fields[field as usize].lead += 1;
        }
        let long = example.passages.iter().filter(|it| it.category.is_none());
        for field in example
            .categories
            .iter()
            .map(|it| it.field)
            .chain(long.map(|it| it.field))
        {
            self.fields[field as usize].lead -= 1;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// A value of the wrong kind for its field is a fault.
    Strict,
    /// Any value will do.
    Lenient,
    /// Only numbers are read.
    Numbers,
}

struct Reader<'a> {
    schema: &'a Schema,
    skipped: [Option<&'a str>; 2],
    mode: Mode,
    example: &'a mut Example,
}

impl Reader<'_> {
    #[inline]
    fn value(&mut self, name: &str, value: &Value, listed: bool) -> Result<(), Fault> {
        if self.skipped.contains(&Some(name)) {
            return Ok(());
        }
        match value {
            Value::Null => {}
            Value::Number(number) => {
                let (field, lead) = self.field(name);
                let number = number.to_f64();
                if number.abs() > LARGEST {
                    return Err(unfit(name, value, "is too large to learn from"));
                } else if self.mode == Mode::Strict && lead <= -TEXT_LEAD {
                    return Err(unfit(
                        name,
                        value,
                        "is a number, where there have been categories",
                    ));
                }
                self.example.numbers.push((field, number));
            }
            Value::Bool(_) | Value::Text(_) if self.mode == Mode::Numbers => {}
            Value::Bool(_) | Value::Text(_) => self.category(name, value, listed)?,
            Value::List(_) | Value::Object(_) => self.nested(name, value, listed)?,
        }
        Ok(())
    }

    fn category(&mut self, name: &str, value: &Value, listed: bool) -> Result<(), Fault> {
        let (field, lead) = self.field(name);
        if self.mode == Mode::Strict && lead > 0 {
            return Err(unfit(name, value, "is not a number"));
        }
        let Example {
            categories,
            passages,
            words,
            ..
        } = self.example;
        let key = match value {
            Value::Text(text) if listed && text.len() <= LONGEST_CATEGORY => {
                key(field, Space::Text, text.as_bytes())
            }
            Value::Text(text) => {
                let whole = || key(field, Space::Text, text.as_bytes());
                let category = (text.len() <= LONGEST_CATEGORY).then(whole);
                let (first, split) = (words.len(), Words::of(text));
                words.extend(
                    split
                        .runs(1)
                        .map(|word| key(field, Space::Word, word.as_bytes())),
                );
                let spaced = text.contains(' ');
                passages.push(Passage {
                    field,
                    category,
                    spaced,
                    words: first..words.len(),
                });
                let Some(key) = category else { return Ok(()) };
                key
            }
            truth => key(field, Space::Truth, &[u8::from(*truth == true.into())]),
        };
        categories.push(Category {
            field,
            key,
            value: value.clone(),
        });
        Ok(())
    }

    fn nested(&mut self, name: &str, value: &Value, listed: bool) -> Result<(), Fault> {
        let known = self.schema.numbered.get(name);
        if self.mode == Mode::Strict
            && known.is_some_and(|&it| self.schema.fields[it as usize].lead > 0)
            && !listed
        {
            return Err(unfit(name, value, "is not a number"));
        }
        let mut inner = std::mem::take(&mut self.example.name);
        if let Value::Object(object) = value {
            for (key, value) in object.iter() {
                inner.clear();
                inner.extend([name, ".", key]);
                self.value(&inner, value, listed)?;
            }
        } else {
            for (at, element) in value.elements().iter().enumerate() {
                // A list of numbers is a vector, and any other list is a bag.
                if element.as_number().is_some() {
                    inner.clear();
                    let _ = write!(inner, "{name}[{at}]");
                    self.value(&inner, element, true)?;
                } else {
                    self.value(name, element, true)?;
                }
            }
        }
        self.example.name = inner;
        Ok(())
    }

    #[inline]
    fn field(&mut self, name: &str) -> (u32, i64) {
        let (fields, example) = (&self.schema.fields, &mut *self.example);
        let field = match fields.get(example.expected as usize) {
            Some(field) if field.name == name => example.expected,
            _ => match self.schema.numbered.get(name) {
                Some(&field) => field,
                None => {
                    let next = (fields.len() + example.fresh.len()) as u32;
                    return (*example.fresh.entry(name.into()).or_insert(next), 0);
                }
            },
        };
        example.expected = field + 1;
        (field, fields[field as usize].lead)
    }
}

#[cold]
pub(super) fn unfit(name: &str, value: &Value, problem: &str) -> Fault {
    Fault::Unfit(match value {
        Value::Null => format!("the field `{name}` is missing"),
        _ => format!(
            "the field `{name}` holds {:.60}, which {problem}",
            value.to_string()
        ),
    })
}
