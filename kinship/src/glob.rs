//! One form for prefixes, suffixes, substrings, `like` and the simplest regular expressions.

use harken_lang::text::{TextOp, fold_char};
use regex_syntax::hir::{Class, Hir, HirKind, Look};

use crate::values::Span;

/// Two patterns whose lengths multiply to more are not compared.
const MOST_STEPS: usize = 1 << 16;
/// A regular expression with more alternatives stays what it is.
const MOST_ALTERNATIVES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Token {
    Char(char),
    One,
    Run,
}

/// Invariant: a `Run` is followed by a `Char` or by nothing, so equal patterns are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Glob {
    tokens: Vec<Token>,
    is_folded: bool,
}

impl Glob {
    fn new(written: impl IntoIterator<Item = Token>, is_folded: bool) -> Glob {
        let mut tokens = Vec::new();
        for token in written {
            match (tokens.last(), token) {
                (Some(Token::Run), Token::Run) => {}
                (Some(Token::Run), Token::One) => tokens.insert(tokens.len() - 1, token),
                (_, Token::Char(c)) if is_folded => tokens.push(Token::Char(fold_char(c))),
                _ => tokens.push(token),
            }
        }
        let is_folded = is_folded && tokens.iter().any(|it| matches!(it, Token::Char(_)));
        Glob { tokens, is_folded }
    }

    /// `text`, with anything before it or after it if that end is open.
    pub(crate) fn around(text: &str, (before, after): (bool, bool), is_folded: bool) -> Glob {
        let run = |is_open: bool| is_open.then_some(Token::Run);
        let tokens = run(before).into_iter().chain(text.chars().map(Token::Char));
        Glob::new(tokens.chain(run(after)), is_folded)
    }

    /// Patterns of which a text fits one just if it passes the test.
    pub(crate) fn of_test(op: TextOp, argument: &str) -> Option<Vec<Glob>> {
        Some(vec![match op {
            TextOp::StartsWith => Glob::around(argument, (false, true), false),
            TextOp::EndsWith => Glob::around(argument, (true, false), false),
            TextOp::Contains => Glob::around(argument, (true, true), false),
            TextOp::Like | TextOp::Ilike => Glob::new(like(argument), op == TextOp::Ilike),
            TextOp::Matches => return of_regex(argument),
            TextOp::Mentions | TextOp::InBlock => return None,
        }])
    }

    /// The least span that holds all its texts, and whether that holds no others.
    pub(crate) fn hull(&self) -> (Span, bool) {
        let plain = self.tokens.iter().map_while(|it| match it {
            Token::Char(c) if !self.is_folded => Some(*c),
            _ => None,
        });
        let prefix = String::from_iter(plain);
        match &self.tokens[prefix.chars().count()..] {
            [] => (Span::text(&prefix), true),
            rest => (Span::prefixed(&prefix), rest == [Token::Run]),
        }
    }

    /// Whether every text that fits `other` surely fits this.
    pub(crate) fn includes(&self, other: &Glob) -> bool {
        if (other.is_folded && !self.is_folded)
            || self.tokens.len().saturating_mul(other.tokens.len()) > MOST_STEPS
        {
            return self == other;
        }
        let takes = |own: Token, theirs: Token| match (own, theirs) {
            (Token::Char(a), Token::Char(b)) if self.is_folded => a == fold_char(b),
            (Token::One, Token::Char(_)) => true,
            _ => own == theirs,
        };
        // By length: whether the tokens so far take that much of `other`.
        let mut taken = vec![false; other.tokens.len() + 1];
        taken[0] = true;
        for own in &self.tokens {
            if *own == Token::Run {
                let first = taken.iter().position(|it| *it).unwrap_or(taken.len());
                taken[first..].fill(true);
                continue;
            }
            for (at, theirs) in other.tokens.iter().enumerate().rev() {
                taken[at + 1] = taken[at] && takes(*own, *theirs);
            }
            taken[0] = false;
        }
        taken[other.tokens.len()]
    }
}

fn like(mut pattern: &str) -> impl Iterator<Item = Token> {
    std::iter::from_fn(move || {
        let (token, length) = match (pattern.as_bytes(), pattern.chars().next()?) {
            ([b'[', quoted @ (b'*' | b'?' | b'['), b']', ..], _) => {
                (Token::Char(char::from(*quoted)), 3)
            }
            (_, '*') => (Token::Run, 1),
            (_, '?') => (Token::One, 1),
            (_, c) => (Token::Char(c), c.len_utf8()),
        };
        pattern = &pattern[length..];
        Some(token)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Start,
    Char(char),
    End,
}

fn of_regex(source: &str) -> Option<Vec<Glob>> {
    let glob = |pieces: Vec<Piece>| {
        let after_start = pieces.strip_prefix(&[Piece::Start]);
        let rest = after_start.unwrap_or(&pieces);
        let before_end = rest.strip_suffix(&[Piece::End]);
        let chars = before_end.unwrap_or(rest).iter().map(|it| match it {
            Piece::Char(c) => Some(*c),
            _ => None,
        });
        let open = (after_start.is_none(), before_end.is_none());
        Some(Glob::around(
            &chars.collect::<Option<String>>()?,
            open,
            false,
        ))
    };
    let all = alternatives(&regex_syntax::parse(source).ok()?)?;
    all.into_iter().map(glob).collect()
}

fn alternatives(hir: &Hir) -> Option<Vec<Vec<Piece>>> {
    let all = match hir.kind() {
        HirKind::Empty => vec![Vec::new()],
        HirKind::Look(Look::Start) => vec![vec![Piece::Start]],
        HirKind::Look(Look::End) => vec![vec![Piece::End]],
        HirKind::Literal(it) => vec![
            str::from_utf8(&it.0)
                .ok()?
                .chars()
                .map(Piece::Char)
                .collect(),
        ],
        HirKind::Class(Class::Unicode(class)) => {
            let chars = class.iter().flat_map(|it| it.start()..=it.end());
            let some = chars.take(MOST_ALTERNATIVES + 1);
            some.map(|c| vec![Piece::Char(c)]).collect()
        }
        HirKind::Capture(it) => alternatives(&it.sub)?,
        HirKind::Alternation(parts) => {
            let parts = parts.iter().map(alternatives);
            parts.collect::<Option<Vec<_>>>()?.concat()
        }
        HirKind::Concat(parts) => parts.iter().try_fold(vec![Vec::new()], |heads, part| {
            let tails = alternatives(part)?;
            let pairs = heads.iter().flat_map(|head| {
                (tails.iter()).map(move |tail| [head.as_slice(), tail.as_slice()].concat())
            });
            (heads.len() * tails.len() <= MOST_ALTERNATIVES).then(|| pairs.collect())
        })?,
        _ => return None,
    };
    (all.len() <= MOST_ALTERNATIVES).then_some(all)
}
