//! What language a text is in, and what follows from that: its stems and its keywords.
//!
//! Cost: linear in the text. The language is told from its first few thousand bytes.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use rust_stemmers::{Algorithm, Stemmer};

use super::{Words, fold};
use crate::Value;

const SAMPLE_BYTES: usize = 4096;
/// No language has longer words, and a stemmer may go over one many times.
const WORD_BYTES: usize = 96;
const ENGLISH: &str = "en";

/// The detector's ISO 639-3 codes, each with the two letters of ISO 639-1.
const CODES: &str = "afr:af aka:ak amh:am ara:ar aze:az bel:be ben:bn bul:bg cat:ca ces:cs cmn:zh \
    cym:cy dan:da deu:de ell:el eng:en epo:eo est:et fin:fi fra:fr guj:gu heb:he hin:hi hrv:hr \
    hun:hu hye:hy ind:id ita:it jav:jv jpn:ja kan:kn kat:ka khm:km kor:ko lat:la lav:lv lit:lt \
    mal:ml mar:mr mkd:mk mya:my nep:ne nld:nl nob:no ori:or pan:pa pes:fa pol:pl por:pt ron:ro \
    rus:ru sin:si slk:sk slv:sl sna:sn spa:es srp:sr swe:sv tam:ta tel:te tgl:tl tha:th tuk:tk \
    tur:tr ukr:uk urd:ur uzb:uz vie:vi yid:yi zul:zu";

/// The languages whose common words may overrule an unsure detector. The first wins a tie.
const VOTERS: [&str; 7] = [ENGLISH, "es", "fr", "de", "pt", "it", "nl"];

struct Guess {
    code: &'static str,
    is_sure: bool,
}

fn two_letters(language: whatlang::Lang) -> &'static str {
    let mut pairs = CODES.split_whitespace();
    let found = pairs.find_map(|pair| pair.strip_prefix(language.code())?.strip_prefix(':'));
    found.unwrap_or(language.code())
}

fn guess(text: &str) -> Option<Guess> {
    let end = (0..=SAMPLE_BYTES.min(text.len())).rfind(|at| text.is_char_boundary(*at))?;
    let sample = &text[..end];
    let found = whatlang::detect(sample)?;
    let code = two_letters(found.lang());
    if found.is_reliable() || found.script() != whatlang::Script::Latin {
        return Some(Guess {
            code,
            is_sure: true,
        });
    }
    // Letter statistics need a sentence or two; in a headline, words like "the" say more.
    let words = Words::of(sample);
    let votes = |code| words.runs(1).filter(|it| is_common(code, it)).count();
    let candidates = VOTERS.iter().copied().rev().chain([code]);
    let (most, code) = candidates.map(|it| (votes(it), it)).max_by_key(|it| it.0)?;
    Some(Guess {
        code,
        is_sure: most >= 2,
    })
}

/// The ISO 639-1 code of the likeliest language; nothing for a text with no letters.
pub(crate) fn language(text: &str) -> Option<&'static str> {
    guess(text).map(|it| it.code)
}

fn sure_language(text: &str) -> &'static str {
    guess(text)
        .filter(|it| it.is_sure)
        .map_or(ENGLISH, |it| it.code)
}

fn is_common(code: &str, word: &str) -> bool {
    static LISTS: OnceLock<HashMap<&str, HashSet<String>>> = OnceLock::new();
    let lists = LISTS.get_or_init(|| {
        let list = |code: &&'static str| {
            let words = stop_words::lookup(code).unwrap_or_default().iter();
            (*code, words.map(|it| fold(it).into_owned()).collect())
        };
        stop_words::available_languages().iter().map(list).collect()
    });
    lists.get(code).is_some_and(|list| list.contains(word))
}

pub(super) fn is_common_in_english(word: &str) -> bool {
    is_common(ENGLISH, &fold(word))
}

/// Each word's Snowball stem. In a language with no stemmer, that is the word.
pub(crate) fn stems(text: &str, code: Option<&str>) -> Value {
    let stemmer = algorithm(code.unwrap_or_else(|| sure_language(text))).map(Stemmer::create);
    let stem = |word: &str| match &stemmer {
        Some(stemmer) if word.len() <= WORD_BYTES => Value::from(&*stemmer.stem(word)),
        _ => word.into(),
    };
    Words::of(text).runs(1).map(stem).collect()
}

fn algorithm(code: &str) -> Option<Algorithm> {
    Some(match code {
        "ar" => Algorithm::Arabic,
        "da" => Algorithm::Danish,
        "de" => Algorithm::German,
        "el" => Algorithm::Greek,
        "en" => Algorithm::English,
        "es" => Algorithm::Spanish,
        "fi" => Algorithm::Finnish,
        "fr" => Algorithm::French,
        "hu" => Algorithm::Hungarian,
        "it" => Algorithm::Italian,
        "nl" => Algorithm::Dutch,
        "no" => Algorithm::Norwegian,
        "pt" => Algorithm::Portuguese,
        "ro" => Algorithm::Romanian,
        "ru" => Algorithm::Russian,
        "sv" => Algorithm::Swedish,
        "ta" => Algorithm::Tamil,
        "tr" => Algorithm::Turkish,
        _ => return None,
    })
}

/// Verbs of reported speech and the like, which the general list lacks and news is full of.
const ALSO_COMMON_IN_ENGLISH: [&str; 14] = [
    "also", "could", "may", "might", "must", "one", "said", "say", "says", "shall", "told", "two",
    "would", "yet",
];

/// The English stem of a folded word, unless the word is a number, one Latin letter, or common in
/// English. One rule for all languages lets a lone keyword meet its word in any text.
pub fn telling_stem(word: &str) -> Option<String> {
    let says_something = (2..=WORD_BYTES).contains(&word.len())
        && word.starts_with(char::is_alphabetic)
        && !is_common(ENGLISH, word)
        && !ALSO_COMMON_IN_ENGLISH.contains(&word);
    says_something.then(|| Stemmer::create(Algorithm::English).stem(word).into_owned())
}

/// The `count` most frequent words that say something. Of equals, the earlier comes first.
pub(crate) fn keywords(text: &str, count: usize) -> Value {
    let (code, words) = (sure_language(text), Words::of(text));
    let says_something = |word: &&str| {
        (word.len() > 2 && word.len() <= WORD_BYTES && word.contains(char::is_alphabetic))
            && !is_common(code, word)
            && !(code == ENGLISH && ALSO_COMMON_IN_ENGLISH.contains(word))
    };
    let mut counts = IndexMap::<&str, usize, foldhash::fast::RandomState>::default();
    for word in words.runs(1).filter(says_something) {
        *counts.entry(word).or_default() += 1;
    }
    counts.sort_by(|_, a, _, b| b.cmp(a));
    counts.into_keys().take(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_language_that_is_detected_has_two_letters() {
        for language in whatlang::Lang::all() {
            assert_eq!(two_letters(*language).len(), 2, "{language}");
        }
    }
}
