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

/// A space for all that lies between words.
const FOLDED_ASCII: [u8; 128] = {
    let (mut folded, mut byte) = ([b' '; 128], 0_u8);
    while byte < 128 {
        if byte.is_ascii_alphanumeric() {
            folded[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    folded
};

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
        if text.is_ascii() {
            return Words::of_ascii(text.as_bytes());
        }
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

    /// The same, with no branch on where a word ends.
    fn of_ascii(text: &[u8]) -> Words {
        let (mut joined, mut spaces) = (vec![b' '; text.len() + 2], vec![0; text.len() / 2 + 3]);
        let (mut length, mut count, mut was_inside) = (1, 1, false);
        for byte in text.iter().chain(b" ") {
            let folded = FOLDED_ASCII[usize::from(*byte & 0x7F)];
            let is_inside = folded != b' ';
            (joined[length], spaces[count]) = (folded, length as u32);
            length += usize::from(is_inside | was_inside);
            count += usize::from(!is_inside & was_inside);
            was_inside = is_inside;
        }
        joined.truncate(length);
        spaces.truncate(count);
        let joined = String::from_utf8(joined).expect("it is ASCII");
        Words { joined, spaces }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ascii_is_split_as_any_other_text_is() {
        let every_byte = String::from_iter((0..128).map(char::from));
        for text in ["", " ", "a", "A b", "a b c", "--Oil,  5.93\n", &every_byte] {
            assert_eq!(Words::of(text), Words::of(&format!("{text}—")), "{text:?}");
        }
    }
}
