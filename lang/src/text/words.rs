//! Case folding, and what a word is.

use std::borrow::Cow;

use unicode_general_category::{GeneralCategory as Category, get_general_category};
use unicode_script::{Script, UnicodeScript};

use crate::Text;

/// Unicode's simple case folding of one character.
pub fn fold_char(c: char) -> char {
    if c.is_ascii() {
        return c.to_ascii_lowercase();
    }
    let folded = unicode_case_mapping::case_folded(c);
    folded.and_then(|to| char::from_u32(to.get())).unwrap_or(c)
}

/// Unicode's simple case folding, which keeps the number of characters.
pub fn fold(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        text.chars().map(fold_char).collect()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

#[derive(PartialEq)]
enum Role {
    Between,
    Inside,
    /// Han and kana are written without spaces, so each character stands alone.
    Alone,
}

fn role(c: char) -> Role {
    if c.is_ascii() {
        return match c.is_ascii_alphanumeric() {
            true => Role::Inside,
            false => Role::Between,
        };
    }
    let is_mark = matches!(
        get_general_category(c),
        Category::NonspacingMark | Category::SpacingMark | Category::EnclosingMark
    );
    if !is_mark && !c.is_alphanumeric() {
        Role::Between
    } else if matches!(
        c.script(),
        Script::Han | Script::Hiragana | Script::Katakana
    ) {
        Role::Alone
    } else {
        Role::Inside
    }
}

/// The folded words of a text, joined by single spaces, so that a phrase is a substring.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Words {
    /// Has a space at each end too.
    joined: String,
    spaces: Vec<u32>,
}

impl Words {
    /// Splits and folds `text`.
    pub fn of(text: &str) -> Words {
        let mut words = Words {
            joined: String::with_capacity(text.len() + 2),
            spaces: Vec::new(),
        };
        words.end_word();
        for c in text.chars() {
            match role(c) {
                Role::Between => words.end_word(),
                Role::Inside => words.joined.push(fold_char(c)),
                Role::Alone => {
                    words.end_word();
                    words.joined.push(c);
                    words.end_word();
                }
            }
        }
        words.end_word();
        words
    }

    fn end_word(&mut self) {
        if !self.joined.ends_with(' ') {
            self.spaces.push(self.joined.len() as u32);
            self.joined.push(' ');
        }
    }

    /// How many words there are.
    pub fn len(&self) -> usize {
        self.spaces.len() - 1
    }

    /// Whether there is no word.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every run of `length` words, joined by spaces.
    pub fn runs(&self, length: usize) -> impl Iterator<Item = &str> {
        let bounds = self.spaces.windows(length + 1);
        bounds.map(move |at| &self.joined[at[0] as usize + 1..at[length] as usize])
    }

    /// All the words, joined by spaces.
    pub fn to_text(&self) -> Text {
        self.joined.trim_matches(' ').into()
    }

    /// Whether the words of `phrase` stand here in a row.
    pub fn mentions(&self, phrase: &Words) -> bool {
        !phrase.is_empty() && self.joined.contains(&phrase.joined)
    }

    /// Whether both phrases stand here, apart, with at most `gap` words between them.
    pub fn near(&self, first: &Words, gap: usize, second: &Words) -> bool {
        let (firsts, seconds) = (self.places(first), self.places(second));
        let followed = |starts: &[usize], length: usize, others: &[usize]| {
            starts.iter().map(|start| start + length).any(|end| {
                let next = others.get(others.partition_point(|&other| other < end));
                next.is_some_and(|next| next - end <= gap)
            })
        };
        followed(&firsts, first.len(), &seconds) || followed(&seconds, second.len(), &firsts)
    }

    fn places(&self, phrase: &Words) -> Vec<usize> {
        if phrase.is_empty() {
            return Vec::new();
        }
        let wanted = phrase.joined.trim_matches(' ');
        let runs = self.runs(phrase.len()).enumerate();
        runs.filter(|(_, run)| *run == wanted)
            .map(|(at, _)| at)
            .collect()
    }
}
