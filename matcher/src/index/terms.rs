//! One operand's terms: from a value to the predicates that it makes true.
//!
//! Cost: one lookup for the value, and one for each prefix length, block length and wildcard shape
//! in use; one for each word and pair of words; a pass for substrings. None grows with the number
//! of terms.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::HashMap;
use harken_lang::eval::World;
use harken_lang::text::{block_around, fold, parse_address};
use harken_lang::{Pattern, Text, Value};
use roaring::RoaringBitmap;
use smallvec::SmallVec;

use super::atom::Term;
use super::needles::Needles;
use crate::interner::slot;
use crate::reader::Record;
use crate::short::{Short, ShortMap};

/// The predicates that list one term. Most terms have one, so a bitmap would be all overhead.
enum Postings {
    Few(SmallVec<[u32; 4]>),
    Many(RoaringBitmap),
}

const FEW: usize = 256;

impl Default for Postings {
    fn default() -> Postings {
        Postings::Few(SmallVec::new())
    }
}

impl Postings {
    fn insert(&mut self, predicate: u32) {
        match self {
            // A predicate may list a term twice.
            Postings::Few(few) if few.last() == Some(&predicate) => {}
            Postings::Few(few) if few.len() < FEW => few.push(predicate),
            Postings::Few(few) => {
                *self = Postings::Many(few.iter().copied().chain([predicate]).collect())
            }
            Postings::Many(many) => drop(many.insert(predicate)),
        }
    }

    fn remove(&mut self, predicate: u32) {
        match self {
            Postings::Few(few) => few.retain(|it| *it != predicate),
            Postings::Many(many) => drop(many.remove(predicate)),
        }
    }

    fn is_empty(&self) -> bool {
        match self {
            Postings::Few(few) => few.is_empty(),
            Postings::Many(many) => many.is_empty(),
        }
    }

    #[inline(always)]
    fn fire(&self, fire: &mut impl FnMut(&[u32])) {
        match self {
            Postings::Few(few) => fire(few),
            Postings::Many(many) => fire_in_batches(many, fire),
        }
    }
}

#[inline(never)]
fn fire_in_batches(many: &RoaringBitmap, fire: &mut impl FnMut(&[u32])) {
    let (mut batch, mut length) = ([0; FEW], 0);
    many.iter().for_each(|predicate| {
        (batch[length], length) = (predicate, (length + 1) % FEW);
        if length == 0 {
            fire(&batch);
        }
    });
    fire(&batch[..length]);
}

/// Postings by a text, which is mostly short.
#[derive(Default)]
struct ByText {
    short: ShortMap<Postings>,
    long: HashMap<Text, Postings>,
}

impl ByText {
    fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    #[inline(always)]
    fn get(&self, text: &str) -> Option<&Postings> {
        match Short::of(text) {
            Some(short) => self.short.get(short),
            None => self.long.get(text),
        }
    }

    fn entry(&mut self, text: &Text) -> &mut Postings {
        match Short::of(text) {
            Some(short) => self.short.entry(short),
            None => self.long.entry(text.clone()).or_default(),
        }
    }

    fn remove(&mut self, text: &Text, predicate: u32) -> bool {
        let Some(short) = Short::of(text) else {
            return remove(&mut self.long, text, predicate);
        };
        let postings = self.short.entry(short);
        let was_there = !postings.is_empty();
        postings.remove(predicate);
        let is_empty = postings.is_empty();
        if is_empty {
            self.short.remove(short);
        }
        was_there && is_empty
    }
}

/// Postings by a whole number. Small ones are common, and need no hashing.
#[derive(Default)]
struct ByWhole {
    small: Vec<Postings>,
    small_in_use: usize,
    others: HashMap<i64, Postings>,
}

impl ByWhole {
    fn len(&self) -> usize {
        self.small_in_use + self.others.len()
    }

    #[inline(always)]
    fn get(&self, whole: i64) -> Option<&Postings> {
        match u8::try_from(whole) {
            Ok(small) => self.small.get(usize::from(small)),
            Err(_) => self.others.get(&whole),
        }
    }

    /// The caller adds to it.
    fn entry(&mut self, whole: i64) -> &mut Postings {
        let Ok(small) = u8::try_from(whole) else {
            return self.others.entry(whole).or_default();
        };
        let postings = slot(&mut self.small, small.into());
        self.small_in_use += usize::from(postings.is_empty());
        postings
    }

    fn remove(&mut self, whole: i64, predicate: u32) {
        let Ok(small) = u8::try_from(whole) else {
            remove(&mut self.others, &whole, predicate);
            return;
        };
        let postings = slot(&mut self.small, small.into());
        if !postings.is_empty() {
            postings.remove(predicate);
            self.small_in_use -= usize::from(postings.is_empty());
        }
    }
}

/// Says whether that was the last predicate under `key`.
fn remove<K: Hash + Eq>(from: &mut HashMap<K, Postings>, key: &K, predicate: u32) -> bool {
    from.get_mut(key).is_some_and(|postings| {
        postings.remove(predicate);
        postings.is_empty()
    }) && from.remove(key).is_some()
}

/// A way to derive from a text the one term, or the run of terms, of some kind that it shows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Probe {
    Prefix(usize),
    Suffix(usize),
    Words(usize),
    Block(u8),
    /// A pattern with each plain token blanked: `.*.` for `sensors.*.temp`.
    Wildcard(String),
}

#[derive(Default)]
struct TextTerms {
    words: ByText,
    /// Of all other kinds.
    postings: HashMap<Term, Postings>,
    /// How many terms need each.
    probes: BTreeMap<Probe, usize>,
    parts: Needles,
    folded_parts: Needles,
}

#[derive(Default)]
pub(super) struct TermIndex {
    present: Postings,
    wholes: ByWhole,
    equal_texts: ByText,
    /// Booleans, and the numbers that are no `i64`.
    values: HashMap<Value, Postings>,
    texts: Option<Box<TextTerms>>,
}

impl TermIndex {
    /// How many different terms there are.
    pub(super) fn variety(&self) -> usize {
        let texts = self.texts.as_ref().map_or(0, |texts| texts.len());
        self.wholes.len() + self.equal_texts.len() + self.values.len() + texts
    }

    pub(super) fn insert(&mut self, term: &Term, predicate: u32) {
        let postings = match term {
            Term::Present => &mut self.present,
            Term::Equal(Value::Text(text)) => self.equal_texts.entry(text),
            Term::Equal(value) => match value.as_i64() {
                Some(whole) => self.wholes.entry(whole),
                None => self.values.entry(value.clone()).or_default(),
            },
            _ => return self.texts.get_or_insert_default().insert(term, predicate),
        };
        postings.insert(predicate);
    }

    pub(super) fn remove(&mut self, term: &Term, predicate: u32) {
        match term {
            Term::Present => self.present.remove(predicate),
            Term::Equal(Value::Text(text)) => drop(self.equal_texts.remove(text, predicate)),
            Term::Equal(value) => match value.as_i64() {
                Some(whole) => self.wholes.remove(whole, predicate),
                None => drop(remove(&mut self.values, value, predicate)),
            },
            _ => drop(self.texts.take_if(|texts| {
                texts.remove(term, predicate);
                texts.len() == 0
            })),
        }
    }

    /// Whether `value` can show two terms of one predicate.
    #[inline(always)]
    pub(super) fn may_repeat(&self, value: &Value) -> bool {
        match value {
            Value::Text(_) => self.texts.is_some(),
            Value::List(_) => true,
            _ => false,
        }
    }

    /// Fires every predicate that lists a term which `value` shows, once for each such term.
    #[inline(always)]
    pub(super) fn look_up(
        &mut self,
        value: &Value,
        world: &dyn World<Record>,
        mut fire: impl FnMut(&[u32]),
    ) {
        if !self.present.is_empty() {
            self.present.fire(&mut fire);
        }
        self.look_up_one(value, world, &mut fire);
    }

    #[inline(always)]
    fn look_up_one(
        &mut self,
        value: &Value,
        world: &dyn World<Record>,
        fire: &mut impl FnMut(&[u32]),
    ) {
        let postings = match value {
            Value::Text(text) => {
                if let Some(texts) = &mut self.texts {
                    texts.look_up(text, world, fire);
                }
                self.equal_texts.get(text)
            }
            Value::List(elements) => return self.look_up_each(elements, world, fire),
            Value::Null | Value::Object(_) => None,
            _ if self.wholes.len() + self.values.len() == 0 => None,
            _ => match value.as_i64() {
                Some(whole) => self.wholes.get(whole),
                None => self.values.get(value),
            },
        };
        if let Some(postings) = postings {
            postings.fire(fire);
        }
    }

    fn look_up_each(
        &mut self,
        elements: &[Value],
        world: &dyn World<Record>,
        fire: &mut impl FnMut(&[u32]),
    ) {
        for element in elements {
            self.look_up_one(element, world, fire);
        }
    }
}

impl TextTerms {
    fn len(&self) -> usize {
        self.words.len() + self.postings.len()
    }

    fn insert(&mut self, term: &Term, predicate: u32) {
        let postings = match term {
            Term::Words(words) => self.words.entry(words),
            _ => self.postings.entry(term.clone()).or_default(),
        };
        let is_new = postings.is_empty();
        postings.insert(predicate);
        if is_new {
            self.count(term, true);
        }
    }

    fn remove(&mut self, term: &Term, predicate: u32) {
        let is_gone = match term {
            Term::Words(words) => self.words.remove(words, predicate),
            _ => remove(&mut self.postings, term, predicate),
        };
        if is_gone {
            self.count(term, false);
        }
    }

    fn count(&mut self, term: &Term, added: bool) {
        let probe = match term {
            Term::Prefix(text) => Probe::Prefix(text.len()),
            Term::Suffix(text) => Probe::Suffix(text.len()),
            Term::Words(words) => Probe::Words(words.split(' ').count()),
            Term::Block(block) => Probe::Block(block.prefix_len()),
            Term::Wildcard(pattern) => {
                let tokens = pattern.split('.').map(|token| {
                    if matches!(token, "*" | ">") {
                        token
                    } else {
                        ""
                    }
                });
                Probe::Wildcard(tokens.collect::<Vec<_>>().join("."))
            }
            Term::Part(needle) | Term::FoldedPart(needle) => {
                let needles = if matches!(term, Term::Part(_)) {
                    &mut self.parts
                } else {
                    &mut self.folded_parts
                };
                return if added {
                    needles.add(needle)
                } else {
                    needles.remove(needle)
                };
            }
            Term::Present | Term::Equal(_) | Term::Range(_) => return,
        };
        match self.probes.remove(&probe).unwrap_or(0) {
            count if added => drop(self.probes.insert(probe, count + 1)),
            count @ 2.. => drop(self.probes.insert(probe, count - 1)),
            _ => {}
        }
    }

    #[inline(never)]
    fn look_up(&mut self, text: &Text, world: &dyn World<Record>, fire: &mut impl FnMut(&[u32])) {
        for probe in self.probes.keys() {
            if let Probe::Words(length) = probe {
                let words = world.words(text);
                let found = words.runs(*length).filter_map(|run| self.words.get(run));
                found.for_each(|postings| postings.fire(fire));
            }
        }
        let mut shown = |term: Option<Term>| {
            if let Some(postings) = term.and_then(|term| self.postings.get(&term)) {
                postings.fire(fire);
            }
        };
        let address = std::cell::LazyCell::new(|| parse_address(text));
        for probe in self.probes.keys() {
            match probe {
                Probe::Prefix(length) => {
                    shown(text.get(..*length).map(|it| Term::Prefix(it.into())))
                }
                Probe::Suffix(length) => {
                    let tail = text
                        .len()
                        .checked_sub(*length)
                        .and_then(|start| text.get(start..));
                    shown(tail.map(|it| Term::Suffix(it.into())));
                }
                Probe::Words(_) => {}
                Probe::Block(length) => shown(
                    address
                        .and_then(|it| block_around(it, *length))
                        .map(Term::Block),
                ),
                Probe::Wildcard(shape) => shown(masked(text, shape).map(Term::Wildcard)),
            }
        }
        if !self.parts.is_empty() {
            self.parts
                .search(text, |needle| shown(Some(Term::Part(needle.clone()))));
        }
        if !self.folded_parts.is_empty() {
            self.folded_parts.search(&fold(text), |needle| {
                shown(Some(Term::FoldedPart(needle.clone())))
            });
        }
    }
}

/// The one pattern of this shape that matches `subject`.
fn masked(subject: &str, shape: &str) -> Option<Text> {
    let mut tokens = subject.split('.');
    let pattern = shape.split('.').map(|wildcard| {
        tokens
            .next()
            .map(|token| if wildcard.is_empty() { token } else { wildcard })
    });
    let pattern = pattern.collect::<Option<SmallVec<[&str; 8]>>>()?;
    let is_whole = shape.ends_with('>') || tokens.next().is_none();
    (is_whole && Pattern::wildcards_reach(subject)).then(|| pattern.join(".").into())
}
