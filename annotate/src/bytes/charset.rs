//! Reads text whose encoding nothing declares: UTF-8, or else the Western Windows code page.

use std::borrow::Cow;

use encoding_rs::{Encoding, WINDOWS_1252};

use crate::{Fault, Place};

/// The first record that is not ASCII decides for the whole input.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Charset {
    Undecided,
    Utf8,
    Windows,
}

impl Charset {
    pub(crate) fn decode<'a>(
        &mut self,
        bytes: &'a [u8],
        place: Place,
        warnings: &mut Vec<Fault>,
    ) -> Result<Cow<'a, str>, Fault> {
        if let Ok(text) = str::from_utf8(bytes) {
            if *self == Self::Undecided && !text.is_ascii() {
                *self = Self::Utf8;
            }
            return Ok(text.into());
        }
        if *self == Self::Utf8 {
            let reason = "the text is not in the encoding of the rest; see --encoding";
            return Err(Fault::new(place, reason));
        }
        if std::mem::replace(self, Self::Windows) == Self::Undecided {
            let doubt = "the text is not UTF-8, and is read as windows-1252; \
                         name any other code page with --encoding";
            warnings.push(Fault::new(place, doubt));
        }
        Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0)
    }
}

/// The encoding that `head` names after `key=`, as XML, HTML and media types do.
pub(crate) fn declared(head: &[u8], key: &str) -> Option<&'static Encoding> {
    let head = head.to_ascii_lowercase();
    let rest = &head[memchr::memmem::find(&head, key.as_bytes())? + key.len()..];
    let rest = rest.trim_ascii_start().strip_prefix(b"=")?;
    let mut words = rest.split(|byte| b"\"' ;>/?".contains(byte));
    Encoding::for_label_no_replacement(words.find(|word| !word.is_empty())?)
}
