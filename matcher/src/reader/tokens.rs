//! JSON's tokens, as strictly as RFC 8259 has them.

use std::borrow::Cow;

use harken_lang::{Number, Value};

use super::BadEvent;

pub(super) type Read<T> = Result<T, BadEvent>;

/// Those that a float holds exactly.
const POWERS_OF_TEN: [f64; 16] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
];

#[derive(Clone)]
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

    pub(super) fn fault(&self, cause: impl Into<String>) -> BadEvent {
        BadEvent::new(self.at, cause)
    }

    #[cold]
    fn expected(&self, what: &str) -> BadEvent {
        match self
            .text
            .get(self.at..)
            .and_then(|rest| rest.chars().next())
        {
            Some(found) => self.fault(format!("invalid JSON: expected {what}, found {found:?}")),
            None => self.fault(format!("the JSON is cut short: expected {what}")),
        }
    }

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
        mut member: impl FnMut(&mut Self, &str) -> Read<()>,
    ) -> Read<()> {
        self.sequence(b'}', "`,` or `}`", |tokens| {
            if tokens.peek() != b'"' {
                return Err(tokens.expected("a key in double quotes"));
            }
            let name = tokens.string()?;
            if tokens.peek() != b':' {
                return Err(tokens.expected("`:`"));
            }
            tokens.at += 1;
            member(tokens, &name)
        })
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

    pub(super) fn word(&mut self) -> Read<Value> {
        let rest = &self.text[self.at..];
        for (word, value) in [
            ("true", true.into()),
            ("false", false.into()),
            ("null", Value::Null),
        ] {
            if rest.starts_with(word) {
                self.at += word.len();
                return Ok(value);
            }
            if word.starts_with(rest) {
                self.at = self.text.len();
            }
        }
        Err(self.expected("a value"))
    }

    /// Moves to the next quote, backslash or control character, eight bytes at a time.
    #[inline(always)]
    fn plain_run(&mut self) {
        const ONES: u64 = u64::MAX / 255;
        while let Some(chunk) = self
            .text
            .as_bytes()
            .get(self.at..)
            .and_then(<[u8]>::first_chunk)
        {
            let word = u64::from_le_bytes(*chunk);
            let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let found = (equal(b'"') | equal(b'\\') | below(word, b' ')) & (ONES << 7);
            if found != 0 {
                self.at += found.trailing_zeros() as usize / 8;
                return;
            }
            self.at += 8;
        }
        while !matches!(self.byte(), b'"' | b'\\' | ..b' ') {
            self.at += 1;
        }
    }

    #[inline(always)]
    pub(super) fn string(&mut self) -> Read<Cow<'a, str>> {
        self.at += 1;
        let start = self.at;
        self.plain_run();
        let plain = &self.text[start..self.at];
        if self.eat(b'"') {
            return Ok(plain.into());
        }
        let mut text = plain.to_owned();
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
            self.rest_of_string(None)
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

    /// Appends a run of digits to `value`, which wraps if they are many, and counts them.
    #[inline(always)]
    fn digits(&mut self, value: &mut u64) -> Read<usize> {
        let start = self.at;
        while let digit @ b'0'..=b'9' = self.byte() {
            *value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            self.at += 1;
        }
        if self.at == start {
            Err(self.expected("a digit"))
        } else {
            Ok(self.at - start)
        }
    }

    #[inline(always)]
    pub(super) fn number(&mut self) -> Read<Number> {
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
            return self.long_number(start);
        }
        let signed = if negative {
            -(digits as i64)
        } else {
            digits as i64
        };
        if decimals == 0 {
            return Ok(signed.into());
        }
        // Both operands are exact, so the quotient is correctly rounded.
        Number::from_f64(signed as f64 / POWERS_OF_TEN[decimals])
            .ok_or_else(|| self.expected("a number"))
    }

    #[inline(always)]
    pub(super) fn skip_number(&mut self) -> Read<()> {
        self.number().map(drop)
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
