//! JSON's tokens, as strictly as RFC 8259 has them.

use std::borrow::Cow;

use harken_lang::Number;

use super::BadEvent;
use crate::cpu::{is_special, plain_bytes};
use crate::short::Short;

pub(super) type Read<T> = Result<T, BadEvent>;

/// Those that a float holds exactly.
const POWERS_OF_TEN: [f64; 16] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
];

/// A stretch of the text, whose bounds are checked only if it is wanted.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a>(&'a str, usize, usize);

impl<'a> Piece<'a> {
    #[inline(always)]
    pub(super) fn get(self) -> &'a str {
        &self.0[self.1..self.2]
    }
}

pub(super) enum Key<'a> {
    /// Written with no escape, as most are.
    Short(Short, Piece<'a>),
    Other(Cow<'a, str>),
}

impl Key<'_> {
    pub(super) fn text(&self) -> &str {
        match self {
            Key::Short(_, piece) => piece.get(),
            Key::Other(text) => text,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(json: &'a [u8]) -> Read<Tokens<'a>> {
        match simdutf8::compat::from_utf8(json) {
            Ok(text) => Ok(Tokens { text, at: 0 }),
            Err(error) => Err(BadEvent::new(error.valid_up_to(), "the event is not UTF-8")),
        }
    }

    /// Lets code that is not inlined work on a copy, so that the original can stay in registers.
    #[inline(always)]
    pub(super) fn apart<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut copy = *self;
        let outcome = work(&mut copy);
        self.at = copy.at;
        outcome
    }

    /// The `N` bytes from `at` on, with zeros past the end.
    #[inline(always)]
    fn window<const N: usize>(&self, at: usize) -> [u8; N] {
        let bytes = self.text.as_bytes();
        match bytes.get(at..at.wrapping_add(N)).map(<[u8; N]>::try_from) {
            Some(Ok(window)) => window,
            _ => last_window(bytes, at)[..N]
                .try_into()
                .expect("it is no wider"),
        }
    }

    /// Zero at the end, which no token takes.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The first byte of the next token.
    #[inline(always)]
    pub(super) fn peek(&mut self) -> u8 {
        loop {
            match self.byte() {
                byte @ b'!'.. => return byte,
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                control => return control,
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.byte() == byte;
        if found {
            self.at += 1;
        }
        found
    }

    pub(super) fn fault(self, cause: impl Into<String>) -> BadEvent {
        BadEvent::new(self.at, cause)
    }

    #[cold]
    fn expected(self, what: &str) -> BadEvent {
        match self
            .text
            .get(self.at..)
            .and_then(|rest| rest.chars().next())
        {
            Some(found) => self.fault(format!("invalid JSON: expected {what}, found {found:?}")),
            None => self.fault(format!("the JSON is cut short: expected {what}")),
        }
    }

    #[inline(always)]
    pub(super) fn end(&mut self) -> Read<()> {
        self.peek();
        if self.at < self.text.len() {
            Err(self.expected("the end of the event"))
        } else {
            Ok(())
        }
    }

    /// Calls `member` at each value of the object that begins here.
    #[inline(always)]
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, Key<'a>) -> Read<()>,
    ) -> Read<()> {
        self.members(
            #[inline(always)]
            |tokens| {
                let name = tokens.key()?;
                tokens.colon()?;
                member(tokens, name)
            },
        )
    }

    /// Calls `member` at each key of the object that begins here.
    #[inline(always)]
    pub(super) fn members(&mut self, mut member: impl FnMut(&mut Self) -> Read<()>) -> Read<()> {
        self.sequence(
            b'}',
            "`,` or `}`",
            #[inline(always)]
            |tokens| match tokens.peek() {
                b'"' => member(tokens),
                _ => Err(tokens.expected("a key in double quotes")),
            },
        )
    }

    #[inline(always)]
    pub(super) fn key(&mut self) -> Read<Key<'a>> {
        Ok(match self.short_string() {
            Some((short, piece)) => Key::Short(short, piece),
            None => Key::Other(self.apart(Tokens::string)?),
        })
    }

    /// Takes the key that begins here if it is `expected`, which [`Tokens::key`] once gave. Where
    /// it ends is then known before it has been read.
    #[inline(always)]
    pub(super) fn eat_key(&mut self, expected: Short) -> bool {
        let (start, end) = (self.at + 1, self.at + 1 + expected.len());
        let is_it = Short::at_start_of(&self.window(start), expected.len()) == expected
            && self.text.as_bytes().get(end) == Some(&b'"');
        if is_it {
            self.at = end + 1;
        }
        is_it
    }

    #[inline(always)]
    pub(super) fn colon(&mut self) -> Read<()> {
        if self.peek() != b':' {
            return Err(self.expected("`:`"));
        }
        self.at += 1;
        Ok(())
    }

    /// Calls `element` at each value of the array that begins here.
    #[inline(always)]
    pub(super) fn array(&mut self, element: impl FnMut(&mut Self) -> Read<()>) -> Read<()> {
        self.sequence(b']', "`,` or `]`", element)
    }

    #[inline(always)]
    fn sequence(
        &mut self,
        close: u8,
        between: &str,
        mut item: impl FnMut(&mut Self) -> Read<()>,
    ) -> Read<()> {
        self.at += 1;
        if self.peek() != close {
            loop {
                item(self)?;
                match self.peek() {
                    b',' => self.at += 1,
                    byte if byte == close => break,
                    _ => return Err(self.expected(between)),
                }
            }
        }
        self.at += 1;
        Ok(())
    }

    /// A Boolean, or nothing for null.
    #[inline(always)]
    pub(super) fn word(&mut self) -> Read<Option<bool>> {
        let rest = &self.text.as_bytes()[self.at..];
        for (word, value) in [("true", Some(true)), ("false", Some(false)), ("null", None)] {
            if rest.starts_with(word.as_bytes()) {
                self.at += word.len();
                return Ok(value);
            }
        }
        Err(self.no_value())
    }

    #[cold]
    fn no_value(mut self) -> BadEvent {
        let is_begun = |word: &&str| word.starts_with(&self.text[self.at..]);
        if ["true", "false", "null"].iter().any(is_begun) {
            self.at = self.text.len();
        }
        self.expected("a value")
    }

    /// Moves to the next quote, backslash or control character.
    #[inline(always)]
    fn plain_run(&mut self) {
        loop {
            let plain = plain_bytes(&self.window(self.at));
            self.at += plain;
            if plain < 16 {
                return;
            }
            // With no early exit, a chunk is tested with the widest vectors that there are.
            let (chunks, _) = self.text.as_bytes()[self.at..].as_chunks::<32>();
            let is_plain =
                |chunk: &&[u8; 32]| !chunk.iter().fold(false, |any, it| any | is_special(*it));
            self.at += 32 * chunks.iter().take_while(is_plain).count();
        }
    }

    /// Takes the string that begins here if it is short, and has no escape.
    #[inline(always)]
    pub(super) fn short_string(&mut self) -> Option<(Short, Piece<'a>)> {
        let start = self.at + 1;
        let window = self.window(start);
        let length = plain_bytes(&window);
        if length > Short::LONGEST || self.text.as_bytes().get(start + length) != Some(&b'"') {
            return None;
        }
        self.at = start + length + 1;
        let piece = Piece(self.text, start, start + length);
        Some((Short::at_start_of(&window, length), piece))
    }

    pub(super) fn string(&mut self) -> Read<Cow<'a, str>> {
        self.at += 1;
        let start = self.at;
        self.plain_run();
        let plain = &self.text[start..self.at];
        if self.eat(b'"') {
            return Ok(plain.into());
        }
        let mut text = String::with_capacity((self.text.len() - start).min(plain.len() + 4096));
        text.push_str(plain);
        self.rest_of_string(Some(&mut text))?;
        Ok(text.into())
    }

    #[inline(always)]
    pub(super) fn skip_string(&mut self) -> Read<()> {
        self.at += 1;
        self.plain_run();
        if self.eat(b'"') {
            Ok(())
        } else {
            self.apart(|it| it.rest_of_string(None))
        }
    }

    fn rest_of_string(&mut self, mut decoded: Option<&mut String>) -> Read<()> {
        while !self.eat(b'"') {
            if !self.eat(b'\\') {
                return Err(self.expected("`\"` or an escape"));
            }
            let (escaped, start) = (self.escape()?, self.at);
            self.plain_run();
            if let Some(decoded) = &mut decoded {
                decoded.push(escaped);
                decoded.push_str(&self.text[start..self.at]);
            }
        }
        Ok(())
    }

    fn escape(&mut self) -> Read<char> {
        let Some(known) = br#""\/bfnrtu"#.iter().position(|&it| it == self.byte()) else {
            return Err(self.expected("one of JSON's escapes"));
        };
        self.at += 1;
        if let Some(&plain) = b"\"\\/\x08\x0c\n\r\t".get(known) {
            return Ok(plain.into());
        }
        let first = self.code_unit()?;
        let paired = (0xD800..0xDC00).contains(&first) && self.eat(b'\\') && self.eat(b'u');
        let second = paired.then(|| self.code_unit()).transpose()?;
        let decoded = char::decode_utf16(std::iter::once(first).chain(second)).next();
        decoded
            .and_then(Result::ok)
            .ok_or_else(|| self.fault("invalid JSON: half of a surrogate pair is not Unicode"))
    }

    fn code_unit(&mut self) -> Read<u16> {
        (0..4).try_fold(0, |unit, _| {
            let digit = char::from(self.byte())
                .to_digit(16)
                .ok_or_else(|| self.expected("a hexadecimal digit"))?;
            self.at += 1;
            Ok(unit << 4 | digit as u16)
        })
    }

    /// Appends a run of digits to `value`, which wraps if they are many, and counts them. It takes
    /// eight at a time, so that no branch hangs on their number.
    #[inline(always)]
    fn digits(&mut self, value: &mut u64) -> Read<usize> {
        const ONES: u64 = u64::MAX / 255;
        const SCALES: [u64; 9] = [
            1,
            10,
            100,
            1000,
            10_000,
            100_000,
            1_000_000,
            10_000_000,
            100_000_000,
        ];
        let start = self.at;
        loop {
            let digits = u64::from_le_bytes(self.window(self.at)) ^ (ONES * u64::from(b'0'));
            let others = (digits.wrapping_add(ONES * (0x80 - 10)) | digits) & (ONES << 7);
            let count = others.trailing_zeros() as usize / 8;
            if count == 0 {
                break;
            }
            // Neighbours are joined into pairs, fours, and all eight.
            let joined = digits << (64 - 8 * count);
            let joined = joined.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
            let joined = joined.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
            let joined = joined.wrapping_mul(10_000 << 32 | 1) >> 32;
            *value = value.wrapping_mul(SCALES[count]).wrapping_add(joined);
            self.at += count;
            if count < 8 {
                break;
            }
        }
        if self.at == start {
            Err(self.expected("a digit"))
        } else {
            Ok(self.at - start)
        }
    }

    #[inline(always)]
    pub(super) fn number(&mut self, take: impl FnOnce(Number)) -> Read<()> {
        let (start, mut digits) = (self.at, 0);
        let negative = self.eat(b'-');
        let whole = if self.eat(b'0') {
            1
        } else {
            self.digits(&mut digits)?
        };
        let decimals = if self.eat(b'.') {
            self.digits(&mut digits)?
        } else {
            0
        };
        if self.byte() | 0x20 == b'e' || whole + decimals >= POWERS_OF_TEN.len() {
            return self.apart(|it| it.long_number(start)).map(take);
        }
        let signed = if negative {
            -(digits as i64)
        } else {
            digits as i64
        };
        if decimals == 0 {
            take(signed.into());
        } else {
            // Both operands are exact, so the quotient is correctly rounded.
            let quotient = signed as f64 / POWERS_OF_TEN[decimals];
            take(Number::from_f64(quotient).expect("it is finite"));
        }
        Ok(())
    }

    fn long_number(&mut self, start: usize) -> Read<Number> {
        if self.eat(b'e') || self.eat(b'E') {
            let _ = self.eat(b'+') || self.eat(b'-');
            self.digits(&mut 0)?;
        }
        Number::parse(&self.text[start..self.at])
            .ok_or_else(|| BadEvent::new(start, "a number is too large for a 64-bit float"))
    }
}

/// What is left of `bytes` from `at` on, which is under 16 bytes, and then zeros.
#[inline(always)]
fn last_window(bytes: &[u8], at: usize) -> [u8; 16] {
    let rest = bytes.get(at..).unwrap_or_default();
    match bytes.last_chunk() {
        Some(last) if !rest.is_empty() => {
            (u128::from_le_bytes(*last) >> (8 * (16 - rest.len()))).to_le_bytes()
        }
        _ => {
            let mut window = [0; 16];
            window[..rest.len()].copy_from_slice(rest);
            window
        }
    }
}
