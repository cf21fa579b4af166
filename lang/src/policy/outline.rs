//! Cuts members out of JSON text, and leaves the others as they were written.
//!
//! Invariant: nothing of a hidden member remains, not even the blanks around it. The text must be
//! valid JSON, which is why this can skip where a parser would check.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::SmallVec;

/// Where the members of one object lie. Read once, it serves any number of masks.
#[derive(Clone, Debug, Default)]
pub struct Outline(Vec<Member>);

#[derive(Clone, Copy, Debug)]
struct Member {
    /// At its key's opening quote.
    start: usize,
    /// At the closing one.
    key_end: usize,
    end: usize,
    has_escape: bool,
}

impl Outline {
    /// Replaces it with that of the object `json`.
    pub fn read(&mut self, json: &[u8]) {
        self.0.clear();
        let mut start = skip_blanks(json, skip_blanks(json, 0) + 1);
        while json.get(start) == Some(&b'"') {
            let (key_end, has_escape) = closing_quote(json, start);
            let end = end_of_value(json, start_of_value(json, key_end));
            self.0.push(Member {
                start,
                key_end,
                end,
                has_escape,
            });
            start = skip_blanks(json, skip_blanks(json, end) + 1);
        }
    }

    pub(super) fn write_without(&self, json: &[u8], hidden: &[impl AsRef<str>], out: &mut Vec<u8>) {
        out.push(b'{');
        let begun = out.len();
        let mut copy = |kept: Range<usize>, inside: Option<(usize, &[&str])>| {
            if !kept.is_empty() {
                if out.len() > begun {
                    out.push(b',');
                }
                out.extend_from_slice(&json[kept.clone()]);
            }
            if let Some((end, hidden)) = inside {
                write_value(&json[kept.end..end], hidden, out);
            }
        };
        // Neighbours with just a comma between them are copied at once.
        let (mut run, mut inside) = (0..0, SmallVec::<[&str; 4]>::new());
        for member in &self.0 {
            let key = member.key(json);
            let mut is_hidden = false;
            for place in hidden.iter().map(AsRef::as_ref) {
                let shared = key.len().min(place.len());
                let next = key.get(shared).or(place.as_bytes().get(shared));
                if next.is_none_or(|it| *it == b'.') && key[..shared] == place.as_bytes()[..shared]
                {
                    match place.get(shared + 1..) {
                        Some(rest) => inside.push(rest),
                        None => is_hidden = true,
                    }
                }
            }
            if !is_hidden && inside.is_empty() {
                if member.start != run.end + 1 || run.is_empty() {
                    copy(run, None);
                    run = member.start..member.start;
                }
                run.end = member.end;
                continue;
            }
            copy(std::mem::take(&mut run), None);
            if !is_hidden {
                let head = member.start..start_of_value(json, member.key_end);
                copy(head, Some((member.end, &inside)));
            }
            inside.clear();
        }
        copy(run, None);
        out.push(b'}');
    }
}

impl Member {
    #[inline]
    fn key<'a>(&self, json: &'a [u8]) -> Cow<'a, [u8]> {
        let written = Cow::Borrowed(&json[self.start + 1..self.key_end]);
        if !self.has_escape {
            return written;
        }
        let mut reader = serde_json::Deserializer::from_slice(&json[self.start..=self.key_end]);
        // As bytes, since a key may hold half a surrogate pair after the part that matters.
        serde::Deserializer::deserialize_bytes(&mut reader, KeyBytes).map_or(written, Cow::Owned)
    }
}

struct KeyBytes;

impl serde::de::Visitor<'_> for KeyBytes {
    type Value = Vec<u8>;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a key")
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<Vec<u8>, E> {
        Ok(key.into())
    }
}

/// Gives the length of the value that `json` begins with. Lists are walked once, however deep.
fn write_value(json: &[u8], hidden: &[&str], out: &mut Vec<u8>) -> usize {
    if json.first() == Some(&b'[') {
        out.push(b'[');
        let mut at = skip_blanks(json, 1);
        while json.get(at).is_some_and(|it| *it != b']') {
            at = skip_blanks(json, at + write_value(&json[at..], hidden, out));
            if json.get(at) == Some(&b',') {
                out.push(b',');
                at = skip_blanks(json, at + 1);
            }
        }
        out.push(b']');
        return at + 1;
    }
    let value = &json[..end_of_value(json, 0)];
    if value.first() == Some(&b'{') {
        let mut outline = Outline::default();
        outline.read(value);
        outline.write_without(value, hidden, out);
    } else {
        out.extend_from_slice(value);
    }
    value.len()
}

#[inline]
fn skip_blanks(json: &[u8], mut at: usize) -> usize {
    while json.get(at).is_some_and(|it| *it <= b' ') {
        at += 1;
    }
    at
}

#[inline]
fn start_of_value(json: &[u8], key_end: usize) -> usize {
    skip_blanks(json, skip_blanks(json, key_end + 1) + 1)
}

/// Where the string that opens at `start` closes, and whether it has an escape.
#[inline]
fn closing_quote(json: &[u8], start: usize) -> (usize, bool) {
    /// Most strings end before a vector search has begun.
    const SHORT: usize = 24;
    let (mut at, mut has_escape) = (start + 1, false);
    loop {
        match json.get(at) {
            Some(b'"') | None => return (at.min(json.len() - 1), has_escape),
            Some(b'\\') => (at, has_escape) = (at + 2, true),
            Some(_) if at - start < SHORT => at += 1,
            Some(_) => at += memchr::memchr2(b'"', b'\\', &json[at..]).unwrap_or(json.len()),
        }
    }
}

#[inline]
fn end_of_value(json: &[u8], mut at: usize) -> usize {
    match json.get(at) {
        Some(b'"') => return closing_quote(json, at).0 + 1,
        Some(b'{' | b'[') => {}
        _ => {
            let is_part = |it: &&u8| **it > b' ' && !matches!(it, b',' | b'}' | b']');
            let length = json.iter().skip(at).take_while(is_part).count();
            return (at + length.max(1)).min(json.len());
        }
    }
    let mut depth = 0;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => at = closing_quote(json, at).0,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    json.len()
}
