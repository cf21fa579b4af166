//! Cuts XML into tags and text, within the window.
//!
//! A conforming parser must stop at the first error, and the streaming ones buffer a text of any
//! length. This one can begin again anywhere, so that a broken record costs only itself.

use std::ops::Range;

use memchr::memmem;

use crate::bytes::{Stream, Window};

/// Each range is of the window.
pub(super) enum Token {
    Start {
        name: Range<usize>,
        attributes: Range<usize>,
        is_empty: bool,
    },
    End(Range<usize>),
    Text(Range<usize>),
    Cdata(Range<usize>),
    Doctype(Range<usize>),
    /// A comment or a processing instruction.
    Aside,
    /// A `<` that begins no tag.
    Stray,
}

/// The token at `at`, and where it ends. `None` if the input or the window ends first.
pub(super) fn read(stream: &mut Stream, at: usize) -> Option<(Token, usize)> {
    if byte(stream, at)? != b'<' {
        let end = seek(stream, at, b"<").unwrap_or(stream.bytes().len());
        return Some((Token::Text(at..end), end));
    }
    let stray = Some((Token::Stray, at + 1));
    match byte(stream, at + 1)? {
        b'?' => Some((Token::Aside, seek(stream, at + 2, b"?>")? + 2)),
        b'!' if has(stream, at, b"<!--") => Some((Token::Aside, seek(stream, at + 4, b"-->")? + 3)),
        b'!' if has(stream, at, b"<![CDATA[") => {
            let end = seek(stream, at + 9, b"]]>")?;
            Some((Token::Cdata(at + 9..end), end + 3))
        }
        b'!' if has(stream, at, b"<!DOCTYPE") => {
            let end = doctype_end(stream, at + 2)?;
            Some((Token::Doctype(at..end), end + 1))
        }
        first => {
            let start = at + 1 + usize::from(first == b'/');
            let name = start..stream.find(start, |byte| !is_in_name(byte))?;
            if name.is_empty() || stream.bytes()[start].is_ascii_digit() {
                return stray;
            }
            let end = tag_end(stream, name.end)?;
            if stream.bytes()[end] == b'<' {
                return stray;
            }
            let is_empty = stream.bytes()[end - 1] == b'/';
            let attributes = name.end..end - usize::from(is_empty);
            let token = match first {
                b'/' => Token::End(name),
                _ => Token::Start {
                    name,
                    attributes,
                    is_empty,
                },
            };
            Some((token, end + 1))
        }
    }
}

/// A name without its namespace prefix.
pub(super) fn local(name: &[u8]) -> &[u8] {
    memchr::memrchr(b':', name).map_or(name, |colon| &name[colon + 1..])
}

/// Whether a tag has an attribute that is more than a declaration of its markup.
pub(super) fn has_data(attributes: &[u8]) -> bool {
    let names = attributes
        .split(|byte| b"\"'".contains(byte))
        .step_by(2)
        .map(<[u8]>::trim_ascii);
    names
        .filter(|name| !name.is_empty())
        .any(|name| !name.starts_with(b"xml") && !name.starts_with(b"xsi:"))
}

pub(super) fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b':' | b'-' | b'.' | 0x80..)
}

fn byte(stream: &mut Stream, at: usize) -> Option<u8> {
    stream.find(at, |_| true).map(|at| stream.bytes()[at])
}

fn has(stream: &mut Stream, at: usize, text: &[u8]) -> bool {
    (at..)
        .zip(text)
        .all(|(at, wanted)| byte(stream, at).is_some_and(|it| it.eq_ignore_ascii_case(wanted)))
}

fn seek(stream: &mut Stream, mut from: usize, text: &[u8]) -> Option<usize> {
    loop {
        let rest = stream.bytes().get(from..).unwrap_or_default();
        if let Some(found) = memmem::find(rest, text) {
            return Some(from + found);
        }
        from += rest.len().saturating_sub(text.len() - 1);
        if !stream.grow() {
            return None;
        }
    }
}

/// The `>` that ends a tag, or the `<` that shows that it is broken.
fn tag_end(stream: &mut Stream, mut at: usize) -> Option<usize> {
    let mut quote = None;
    loop {
        at = stream.find(at, |byte| matches!(byte, b'<' | b'>' | b'"' | b'\''))?;
        match (stream.bytes()[at], quote) {
            (b'<', _) | (b'>', None) => return Some(at),
            (opening, None) => quote = Some(opening),
            (byte, _) => quote = quote.filter(|&it| it != byte),
        }
        at += 1;
    }
}

fn doctype_end(stream: &mut Stream, mut at: usize) -> Option<usize> {
    let mut in_subset = false;
    loop {
        match byte(stream, at)? {
            quote @ (b'"' | b'\'') => at = seek(stream, at + 1, &[quote])?,
            b'<' if has(stream, at, b"<!--") => at = seek(stream, at + 4, b"-->")? + 2,
            bracket @ (b'[' | b']') => in_subset = bracket == b'[',
            b'>' if !in_subset => return Some(at),
            _ => {}
        }
        at += 1;
    }
}
