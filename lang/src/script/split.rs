//! Cuts a stream of text into statements, without parsing them.
//!
//! It knows only quotes, comments and brackets. That is enough to hold no more than one statement
//! in memory, and to refuse one that is too long or too deep before the parser meets it.

use std::io::{BufRead, ErrorKind};
use std::sync::Arc;

use crate::Diagnostic;
use crate::diagnostic::{Code, Problem, Source, Span};
use crate::limits::{QUERY_BYTES, QUERY_DEPTH};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Statements<R> {
    /// Gone once it has ended or failed.
    reader: Option<R>,
    origin: Arc<str>,
    line: usize,
    column: usize,
    /// Whether the last byte was a carriage return, which a line feed may complete.
    after_return: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Inside {
    #[default]
    Code,
    /// A `-`, which may begin a comment.
    Dash,
    Comment,
    Quote(u8),
    Escape,
}

/// The statement being cut.
#[derive(Default)]
struct Cut {
    bytes: Vec<u8>,
    start: (usize, usize),
    inside: Inside,
    depth: usize,
    /// Whether it is a declaration with a body, which its last brace ends.
    has_body: bool,
    braces: usize,
    too_deep_at: Option<usize>,
    too_long: bool,
}

impl Cut {
    /// The short way for most bytes: ASCII that changes nothing, well inside a statement.
    #[inline]
    fn takes_as_it_is(&mut self, byte: u8) -> bool {
        const ORDINARY: u128 = {
            let (mut set, special, mut at) = (u128::MAX, b"\0\r\n\\\"'`#-()[]{};", 0);
            while at < special.len() {
                set &= !(1 << special[at]);
                at += 1;
            }
            set
        };
        let is_ordinary = byte.is_ascii()
            && ORDINARY >> byte & 1 == 1
            && !matches!(self.inside, Inside::Dash | Inside::Escape);
        let is_taken =
            is_ordinary && (BYTE_ORDER_MARK.len() + 1..QUERY_BYTES).contains(&self.bytes.len());
        if is_taken {
            self.bytes.push(byte);
        }
        is_taken
    }

    /// Takes the next byte, and says whether it ends the statement.
    fn push(&mut self, byte: u8, at: (usize, usize)) -> bool {
        let was = self.inside;
        self.inside = match (was, byte) {
            (Inside::Quote(b'\''), b'\n') => was,
            (_, b'\n') => Inside::Code,
            (Inside::Escape, _) => Inside::Quote(b'"'),
            (Inside::Quote(b'"'), b'\\') => Inside::Escape,
            (Inside::Quote(quote), _) if byte == quote => Inside::Code,
            (Inside::Quote(_) | Inside::Comment, _) => was,
            (Inside::Dash, b'-') | (_, b'#') => Inside::Comment,
            (_, b'-') => Inside::Dash,
            (_, b'"' | b'\'' | b'`') => Inside::Quote(byte),
            _ => Inside::Code,
        };
        let is_code = matches!(was, Inside::Code | Inside::Dash);
        if self.bytes.len() < BYTE_ORDER_MARK.len() + 1 {
            // Blanks, comments and byte-order marks before a statement are no part of it.
            if self.bytes == BYTE_ORDER_MARK
                || (self.bytes == b"-" && self.inside == Inside::Comment)
            {
                self.bytes.clear();
            }
            if self.bytes.is_empty() {
                if self.inside == Inside::Comment || byte.is_ascii_whitespace() || byte == b';' {
                    return false;
                }
                self.start = at;
            }
        }
        match byte {
            b'(' | b'[' | b'{' if is_code => self.depth += 1,
            b')' | b']' | b'}' if is_code => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        match byte {
            b'{' if is_code && (self.has_body || self.depth == 1) => {
                self.has_body = declares(&self.bytes);
                self.braces += usize::from(self.has_body);
            }
            b'}' if is_code && self.has_body => self.braces -= 1,
            _ => {}
        }
        if self.bytes.len() > QUERY_BYTES {
            self.too_long = true;
            return true;
        }
        if self.depth > QUERY_DEPTH {
            self.too_deep_at.get_or_insert(self.bytes.len());
        }
        self.bytes.push(byte);
        is_code && self.braces == 0 && (byte == b';' || self.has_body)
    }
}

impl<R: BufRead> Statements<R> {
    pub(crate) fn new(origin: &str, reader: R) -> Statements<R> {
        Statements {
            reader: Some(reader),
            origin: origin.into(),
            line: 1,
            column: 1,
            after_return: false,
        }
    }

    /// An error at the place that has been reached.
    pub(crate) fn error(&self, code: Code, message: String, help: &str) -> Diagnostic {
        let source = self.source(String::new(), (self.line, self.column));
        Problem::new(code, Span::default(), message)
            .help(help)
            .within(&Arc::new(source))
    }

    fn source(&self, text: String, (line, column): (usize, usize)) -> Source {
        Source {
            origin: self.origin.clone(),
            text,
            line,
            column,
        }
    }

    fn cut(&mut self) -> std::io::Result<Cut> {
        let mut cut = Cut {
            bytes: Vec::with_capacity(128),
            ..Cut::default()
        };
        while let Some(reader) = &mut self.reader {
            let buffer = match reader.fill_buf() {
                Ok([]) => break,
                Ok(buffer) => buffer,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            let end = buffer.iter().position(|&byte| {
                let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
                if cut.takes_as_it_is(byte) {
                    self.column += 1;
                    return false;
                }
                let byte = match byte {
                    b'\n' if after_return => return false,
                    b'\r' => b'\n',
                    other => other,
                };
                let ended = cut.push(byte, (self.line, self.column));
                if byte == b'\n' {
                    (self.line, self.column) = (self.line + 1, 1);
                } else if byte == BYTE_ORDER_MARK[2] && cut.bytes == BYTE_ORDER_MARK {
                    self.column -= 1;
                } else if byte & 0xC0 != 0x80 {
                    self.column += 1;
                }
                ended
            });
            let used = end.map_or(buffer.len(), |end| end + 1);
            reader.consume(used);
            if end.is_some() {
                return Ok(cut);
            }
        }
        self.reader = None;
        Ok(cut)
    }
}

impl<R: BufRead> Iterator for Statements<R> {
    type Item = Result<Source, Diagnostic>;

    fn next(&mut self) -> Option<Self::Item> {
        let cut = match self.cut() {
            Ok(cut) if cut.bytes.is_empty() || cut.bytes == BYTE_ORDER_MARK => return None,
            Ok(cut) => cut,
            Err(error) => {
                self.reader = None;
                return Some(Err(self.error(
                    Code::Unreadable,
                    format!("cannot read on: {error}"),
                    "check the file",
                )));
            }
        };
        if is_wide(&cut.bytes) {
            self.reader = None;
            let problem = Problem::new(Code::Unreadable, Span::default(), "this file is UTF-16")
                .help("save it as UTF-8");
            let source = Arc::new(self.source(String::new(), (1, 1)));
            return Some(Err(problem.within(&source)));
        }
        let (text, bad_byte) = match String::from_utf8(cut.bytes) {
            Ok(text) => (text, None),
            Err(error) => (
                String::from_utf8_lossy(error.as_bytes()).into(),
                Some(error.utf8_error().valid_up_to()),
            ),
        };
        let at = |offset| Span::new(offset, offset);
        let problem = match (bad_byte, cut.too_deep_at) {
            _ if cut.too_long => {
                self.reader = None;
                Problem::new(Code::Limit, at(0), format!("this query is over {} KiB long", QUERY_BYTES >> 10))
                    .help("put a long list of values in a table; in a file, end each subscription with `;`")
            }
            (Some(offset), _) => Problem::new(Code::Unreadable, at(offset), "this is not UTF-8")
                .help("save the file as UTF-8"),
            (None, Some(offset)) => Problem::new(
                Code::Limit,
                at(offset),
                format!("brackets are nested over {QUERY_DEPTH} deep"),
            )
            .help("a run of `and` or `or` needs none"),
            (None, None) => return Some(Ok(self.source(text, cut.start))),
        };
        Some(Err(problem.within(&Arc::new(self.source(text, cut.start)))))
    }
}

/// Whether a text begins as UTF-16 does: with its byte-order mark, or with half an ASCII letter.
fn is_wide(bytes: &[u8]) -> bool {
    matches!(
        bytes,
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, ..] | [_, 0, ..]
    )
}

/// Whether a statement begins as those do that later ones can name.
pub(super) fn declares(text: &[u8]) -> bool {
    let begins = |word: &&str| {
        text.get(..word.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    };
    ["aggregate", "model", "view"].iter().any(begins)
}
