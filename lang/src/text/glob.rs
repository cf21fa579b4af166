//! The patterns of `like` and `ilike`.
//!
//! Cost: the pieces between stars are found from left to right, and nothing is retried.

use super::{fold, fold_char};

/// A pattern that the whole of a text must fit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob {
    /// What stands between the stars; never empty.
    pieces: Vec<Piece>,
    folded: bool,
}

/// Literals with one `?` between each two.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Piece(Vec<String>);

impl Glob {
    pub(crate) fn new(pattern: &str, folded: bool) -> Glob {
        let (mut pieces, mut literals, mut literal) = (Vec::new(), Vec::new(), String::new());
        let mut rest = pattern;
        while let Some(c) = rest.chars().next() {
            if let [b'[', quoted @ (b'*' | b'?' | b'['), b']', ..] = rest.as_bytes() {
                literal.push(char::from(*quoted));
                rest = &rest[3..];
                continue;
            }
            rest = &rest[c.len_utf8()..];
            match c {
                '*' | '?' => literals.push(std::mem::take(&mut literal)),
                _ if folded => literal.push(fold_char(c)),
                _ => literal.push(c),
            }
            if c == '*' {
                pieces.push(Piece(std::mem::take(&mut literals)));
            }
        }
        literals.push(literal);
        pieces.push(Piece(literals));
        Glob { pieces, folded }
    }

    /// Whether letter case is ignored. If so, the literals are folded.
    pub fn is_folded(&self) -> bool {
        self.folded
    }

    /// The runs of plain characters. The first begins the text and the last ends it; any may be
    /// empty.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        let literals = self.pieces.iter().flat_map(|piece| &piece.0);
        literals.map(String::as_str)
    }

    pub(crate) fn fits(&self, text: &str) -> bool {
        let text = if self.folded { fold(text) } else { text.into() };
        let (first, others) = self.pieces.split_first().expect("there is a piece");
        let rest = first.strip(&text);
        let Some((last, middle)) = others.split_last() else {
            return rest == Some("");
        };
        let rest = rest.and_then(|rest| middle.iter().try_fold(rest, |rest, it| it.find(rest)));
        rest.is_some_and(|rest| last.ends(rest))
    }
}

impl Piece {
    /// What follows this piece, if `text` begins with it.
    fn strip<'a>(&self, text: &'a str) -> Option<&'a str> {
        let after_first = text.strip_prefix(&self.0[0])?;
        self.0[1..].iter().try_fold(after_first, |rest, literal| {
            without_first(rest)?.strip_prefix(literal)
        })
    }

    /// What follows the first place where this piece fits.
    fn find<'a>(&self, mut text: &'a str) -> Option<&'a str> {
        loop {
            text = &text[text.find(&self.0[0])?..];
            match self.strip(text) {
                Some(rest) => return Some(rest),
                None => text = without_first(text)?,
            }
        }
    }

    fn ends(&self, text: &str) -> bool {
        let length = self
            .0
            .iter()
            .map(|it| it.chars().count() + 1)
            .sum::<usize>()
            - 1;
        let Some(back) = length.checked_sub(1) else {
            return true;
        };
        let start = text.char_indices().nth_back(back);
        start.is_some_and(|(at, _)| self.strip(&text[at..]).is_some())
    }
}

fn without_first(text: &str) -> Option<&str> {
    let mut chars = text.chars();
    chars.next().map(|_| chars.as_str())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn agrees_with_a_regular_expression(
            pattern in "[abÉ*?]{0,6}",
            text in "[abAéÉ]{0,7}",
            folded: bool,
        ) {
            let flags = if folded { "si" } else { "s" };
            let body = pattern.replace('?', ".").replace('*', ".*");
            let regex = regex::Regex::new(&format!("(?{flags})^{body}$")).unwrap();
            prop_assert_eq!(Glob::new(&pattern, folded).fits(&text), regex.is_match(&text));
        }
    }
}
