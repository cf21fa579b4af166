//! Cuts members out of JSON text, and leaves the others as they were written.
//!
//! Invariant: nothing of a hidden member remains, not even the blanks around it. The text must be
//! valid JSON, which is why this can skip where a parser would check.

use std::ops::Range;

use smallvec::SmallVec;

/// Where the members of one object lie. Read once, it serves any number of masks.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    members: SmallVec<[Member; 8]>,
    /// Whether more than a comma lies between some two of them.
    is_spaced: bool,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    /// At its key's opening quote.
    start: usize,
    /// At the closing one.
    key_end: usize,
    end: usize,
    has_escape: bool,
    /// The [`initial`] of its key.
    initial: u64,
}

/// One bit that follows from a place's first key, so that most members need not be compared with it.
#[inline]
pub(super) fn initial(place: &[u8]) -> u64 {
    match *place {
        [] | [b'.', ..] => 1,
        [only] | [only, b'.', ..] => 1 << (only % 64),
        [first, second, ..] => 1 << (first.wrapping_mul(5).wrapping_add(second) % 64),
    }
}

impl Outline {
    /// Replaces it with that of the object `json`.
    pub fn read(&mut self, json: &[u8]) {
        self.members.clear();
        self.is_spaced = false;
        let mut start = skip_blanks(json, skip_blanks(json, 0) + 1);
        while json.get(start) == Some(&b'"') {
            let (key_end, has_escape) = closing_quote(json, start);
            let end = end_of_value(json, start_of_value(json, key_end));
            self.members.push(Member {
                start,
                key_end,
                end,
                has_escape,
                initial: match has_escape {
                    true => u64::MAX,
                    false => initial(&json[start + 1..key_end.max(start + 1)]),
                },
            });
            start = skip_blanks(json, skip_blanks(json, end) + 1);
            self.is_spaced |= start > end + 1;
        }
    }

    /// `initials` has the [`initial`] of each place that is `hidden`.
    pub(super) fn write_without(
        &self,
        json: &[u8],
        (hidden, initials): (&[impl AsRef<str>], u64),
        out: &mut Vec<u8>,
    ) {
        out.push(b'{');
        let (mut next, mut inside) = (0, Inside::new());
        for (first, members) in (0..).step_by(64).zip(self.members.chunks(64)) {
            let is_suspect = |it: &Member| u64::from(it.initial & initials != 0);
            let mut suspects = (members.iter().rev()).fold(0, |all, it| all << 1 | is_suspect(it));
            while suspects != 0 {
                let at = first + suspects.trailing_zeros() as usize;
                suspects &= suspects - 1;
                let member = &self.members[at];
                let is_hidden = member.is_hidden(json, hidden, &mut inside);
                if is_hidden || !inside.is_empty() {
                    self.copy(json, next..at, out);
                    next = at + 1;
                }
                if !is_hidden && !inside.is_empty() {
                    let value = start_of_value(json, member.key_end);
                    out.extend_from_slice(&json[member.start..value]);
                    write_value(&json[value..member.end], &inside, out);
                    out.push(b',');
                }
                inside.clear();
            }
        }
        self.copy(json, next..self.members.len(), out);
        out.pop_if(|it| *it == b',');
        out.push(b'}');
    }

    /// Appends these members, and a comma after each.
    #[inline]
    fn copy(&self, json: &[u8], members: Range<usize>, out: &mut Vec<u8>) {
        let at_once = if self.is_spaced { 1 } else { usize::MAX };
        for run in self.members[members].chunks(at_once) {
            out.extend_from_slice(&json[run[0].start..run[run.len() - 1].end]);
            out.push(b',');
        }
    }
}

/// The places that are hidden inside one member.
type Inside<'a> = SmallVec<[&'a str; 4]>;

impl Member {
    #[inline]
    fn is_hidden<'a>(
        &self,
        json: &[u8],
        hidden: &'a [impl AsRef<str>],
        inside: &mut Inside<'a>,
    ) -> bool {
        let (unescaped, mut key) = (
            self.unescaped_key(json),
            &json[self.start + 1..self.key_end],
        );
        if let Some(unescaped) = &unescaped {
            key = unescaped;
        }
        for place in hidden.iter().map(AsRef::as_ref) {
            let shared = key.len().min(place.len());
            let next = key.get(shared).or(place.as_bytes().get(shared));
            // Keys are short, so this is quicker than a call of `memcmp`.
            let begins_alike = || key.iter().zip(place.as_bytes()).all(|(a, b)| a == b);
            if next.is_none_or(|it| *it == b'.') && begins_alike() {
                match place.get(shared + 1..) {
                    Some(rest) => inside.push(rest),
                    None => return true,
                }
            }
        }
        false
    }

    #[inline]
    fn unescaped_key(&self, json: &[u8]) -> Option<Vec<u8>> {
        self.has_escape
            .then(|| unescape(&json[self.start..=self.key_end]))?
    }
}

#[cold]
fn unescape(quoted: &[u8]) -> Option<Vec<u8>> {
    let mut reader = serde_json::Deserializer::from_slice(quoted);
    // As bytes, since a key may hold half a surrogate pair after the part that matters.
    serde::Deserializer::deserialize_bytes(&mut reader, KeyBytes).ok()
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
        outline.write_without(value, (hidden, u64::MAX), out);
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
