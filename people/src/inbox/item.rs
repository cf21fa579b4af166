//! A result as the ranker sees it, whatever its fields are.
//!
//! | in the result | term |
//! |---|---|
//! | its topic | `topic late` |
//! | a word of any text | its stem |
//! | a short text, or a Boolean | `origin = "JFK"` |
//! | a number | its power of two: `delay from 64 to 128` |
//!
//! Invariant: lessons are stored as terms, so a term's spelling is part of their format.

use std::collections::BTreeMap;

use foldhash::HashMap;
use harken_lang::text::{Words, telling_stem};
use harken_lang::{Time, Value};

/// Of a larger result, only the start counts.
const TEXT_BYTES: usize = 16 << 10;
const MOST_VALUES: usize = 256;
const PATH_BYTES: usize = 64;
/// A longer text is prose, and not the name of something.
const CATEGORY_BYTES: usize = 40;
const CATEGORY_WORDS: usize = 3;

/// How often each term occurs.
pub(super) type Terms = BTreeMap<String, u8>;

/// The terms of one result.
#[derive(Clone, Debug, Default)]
pub struct Item {
    pub(super) terms: Terms,
    /// In the order of their first occurrence, each with the word that was a stem's.
    spellings: Vec<(String, Option<String>)>,
}

impl Item {
    fn add(&mut self, term: &str, word: Option<&str>) {
        match self.terms.get_mut(term) {
            Some(count) => *count = count.saturating_add(1),
            None => {
                self.terms.insert(term.to_owned(), 1);
                let word = word.filter(|it| *it != term).map(str::to_owned);
                self.spellings.push((term.to_owned(), word));
            }
        }
    }

    pub(super) fn spelling<'a>(&'a self, term: &'a str) -> &'a str {
        let found = self.spellings.iter().find(|it| it.0 == term);
        found.and_then(|it| it.1.as_deref()).unwrap_or(term)
    }

    /// Its most frequent terms; of equals, the earlier.
    pub(super) fn gist(&self, most: usize) -> Terms {
        let counted = self.spellings.iter().map(|it| (&it.0, self.terms[&it.0]));
        let mut counted = Vec::from_iter(counted);
        // The topic comes first, and stays.
        if let Some(rest) = counted.get_mut(1..) {
            rest.sort_by_key(|it| std::cmp::Reverse(it.1));
        }
        let kept = counted.into_iter().take(most);
        kept.map(|(term, count)| (term.clone(), count)).collect()
    }
}

/// Makes items, and remembers the stems that it has worked out.
#[derive(Default)]
pub struct Reader {
    stems: HashMap<String, Option<String>>,
}

struct Room {
    text_bytes: usize,
    values: usize,
}

impl Reader {
    /// A result of the subscription `topic`.
    pub fn item(&mut self, topic: &str, data: &Value) -> Item {
        let mut item = Item::default();
        item.add(&topic_term(topic), None);
        let mut room = Room {
            text_bytes: TEXT_BYTES,
            values: MOST_VALUES,
        };
        self.read(&mut item, "", data, &mut room);
        item
    }

    pub(crate) fn stems(&mut self, text: &str) -> Vec<String> {
        self.spelt_stems(text).into_iter().map(|it| it.0).collect()
    }

    /// Each stem with its word.
    pub(crate) fn spelt_stems(&mut self, text: &str) -> Vec<(String, String)> {
        let words = Words::of(text);
        let stem = |word: &str| Some((self.stem(word)?.to_owned(), word.to_owned()));
        words.runs(1).filter_map(stem).collect()
    }

    fn stem(&mut self, word: &str) -> Option<&str> {
        if !self.stems.contains_key(word) {
            self.stems.insert(word.to_owned(), telling_stem(word));
        }
        self.stems[word].as_deref()
    }

    fn read(&mut self, item: &mut Item, path: &str, value: &Value, room: &mut Room) {
        let Some(left) = room.values.checked_sub(1) else {
            return;
        };
        room.values = left;
        match value {
            Value::Null => {}
            Value::Bool(truth) => item.add(&format!("{path} = {truth}"), None),
            Value::Number(number) => item.add(&magnitude(path, number.to_f64()), None),
            Value::Text(text) => {
                if is_category(text) {
                    item.add(&format!("{path} = {value}"), None);
                }
                let text = start_of(text, room.text_bytes);
                room.text_bytes -= text.len();
                for word in Words::of(text).runs(1) {
                    if let Some(stem) = self.stem(word) {
                        item.add(stem, Some(word));
                    }
                }
            }
            Value::List(elements) => {
                for element in elements.iter().take(left) {
                    self.read(item, path, element, room);
                }
            }
            Value::Object(fields) => {
                let dot = if path.is_empty() { "" } else { "." };
                for (key, field) in fields.iter().take(left) {
                    let path = format!("{path}{dot}{}", start_of(key, PATH_BYTES));
                    self.read(item, start_of(&path, PATH_BYTES), field, room);
                }
            }
        }
    }
}

pub(super) fn topic_term(name: &str) -> String {
    format!("topic {name}")
}

fn is_category(text: &str) -> bool {
    text.len() <= CATEGORY_BYTES
        && text.split_whitespace().count() <= CATEGORY_WORDS
        && text.parse::<Time>().is_err()
}

fn magnitude(path: &str, number: f64) -> String {
    const EXPONENT_BITS: u64 = 0x7ff << 52;
    // Beyond these a bound would take many digits, and numbers are ids or noise.
    let size = number.abs().clamp(1.0 / 1024.0, 1e15);
    let low = f64::from_bits(size.to_bits() & EXPONENT_BITS);
    match number {
        0.0 => format!("{path} = 0"),
        ..0.0 => format!("{path} from -{} to -{low}", low * 2.0),
        _ => format!("{path} from {low} to {}", low * 2.0),
    }
}

fn start_of(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rfind(|at| text.is_char_boundary(*at));
    &text[..end.unwrap_or(0)]
}
