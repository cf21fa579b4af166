//! One operand's terms: from a value to the predicates that it makes true.
//!
//! Cost: one lookup for the value, and one for each prefix length, block length and wildcard shape
//! in use; one for each word and pair of words; a pass for substrings. None grows with the number
//! of terms.

use std::collections::BTreeMap;

use foldhash::HashMap;
use harken_lang::text::{Words, block_around, fold, parse_address};
use harken_lang::{Pattern, Text, Value};
use roaring::RoaringBitmap;
use smallvec::SmallVec;

use super::atom::Term;
use super::needles::Needles;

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
    fn for_each(&self, fire: &mut impl FnMut(u32)) {
        match self {
            Postings::Few(few) => few.iter().copied().for_each(fire),
            Postings::Many(many) => many.iter().for_each(fire),
        }
    }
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
    postings: HashMap<Term, Postings>,
    /// How many terms need each.
    probes: BTreeMap<Probe, usize>,
    parts: Needles,
    folded_parts: Needles,
}

#[derive(Default)]
pub(super) struct TermIndex {
    present: Postings,
    /// Apart from the other values, because they are the commonest and the cheapest to compare.
    wholes: HashMap<i64, Postings>,
    values: HashMap<Value, Postings>,
    texts: Option<Box<TextTerms>>,
}

impl TermIndex {
    /// How many different terms there are.
    pub(super) fn variety(&self) -> usize {
        self.wholes.len()
            + self.values.len()
            + self.texts.as_ref().map_or(0, |texts| texts.postings.len())
    }

    pub(super) fn insert(&mut self, term: &Term, predicate: u32) {
        let postings = match term {
            Term::Present => &mut self.present,
            Term::Equal(value) => match value.as_i64() {
                Some(whole) => self.wholes.entry(whole).or_default(),
                None => self.values.entry(value.clone()).or_default(),
            },
            _ => {
                let texts = self.texts.get_or_insert_default();
                if !texts.postings.contains_key(term) {
                    texts.count(term, true);
                }
                texts.postings.entry(term.clone()).or_default()
            }
        };
        postings.insert(predicate);
    }

    pub(super) fn remove(&mut self, term: &Term, predicate: u32) {
        fn remove<K: std::hash::Hash + Eq>(
            from: &mut HashMap<K, Postings>,
            key: &K,
            predicate: u32,
        ) -> bool {
            from.get_mut(key).is_some_and(|postings| {
                postings.remove(predicate);
                postings.is_empty()
            }) && from.remove(key).is_some()
        }
        match (term, &mut self.texts) {
            (Term::Present, _) => self.present.remove(predicate),
            (Term::Equal(value), _) => {
                match value.as_i64() {
                    Some(whole) => remove(&mut self.wholes, &whole, predicate),
                    None => remove(&mut self.values, value, predicate),
                };
            }
            (_, Some(texts)) => {
                if remove(&mut texts.postings, term, predicate) {
                    texts.count(term, false);
                }
                self.texts.take_if(|texts| texts.postings.is_empty());
            }
            (_, None) => {}
        }
    }

    /// Fires every predicate that lists a term which `value` shows, some perhaps more than once.
    #[inline]
    pub(super) fn look_up(
        &mut self,
        value: &Value,
        words: &impl Fn(&Text) -> std::sync::Arc<Words>,
        fire: &mut impl FnMut(u32),
    ) {
        self.present.for_each(fire);
        if self.variety() == 0 {
            return;
        }
        match value {
            Value::List(_) => value.for_each(|element| self.look_up_one(element, words, fire)),
            _ => self.look_up_one(value, words, fire),
        }
    }

    #[inline(always)]
    fn look_up_one(
        &mut self,
        value: &Value,
        words: &impl Fn(&Text) -> std::sync::Arc<Words>,
        fire: &mut impl FnMut(u32),
    ) {
        let postings = match value.as_i64() {
            Some(whole) => self.wholes.get(&whole),
            None => value.is_scalar().then(|| self.values.get(value)).flatten(),
        };
        if let Some(postings) = postings {
            postings.for_each(fire);
        }
        if let (Some(texts), Value::Text(text)) = (&mut self.texts, value) {
            texts.look_up(text, words, fire);
        }
    }
}

impl TextTerms {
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

    fn look_up(
        &mut self,
        text: &Text,
        words: &impl Fn(&Text) -> std::sync::Arc<Words>,
        fire: &mut impl FnMut(u32),
    ) {
        let mut shown = |term: Option<Term>| {
            if let Some(postings) = term.and_then(|term| self.postings.get(&term)) {
                postings.for_each(fire);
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
                Probe::Words(length) => words(text)
                    .runs(*length)
                    .for_each(|run| shown(Some(Term::Words(run.into())))),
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
