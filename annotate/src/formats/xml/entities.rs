//! Resolves `&name;`.
//!
//! Invariant: nothing outside the document is ever read, and no entity stands for more than
//! [`MOST_BYTES`]. Each is expanded once, where it is declared, so none can refer to itself.

use std::collections::HashMap;

use crate::fault::excerpt;
use crate::formats::page;

const MOST_BYTES: usize = 4 << 10;
const MOST_ENTITIES: usize = 4096;
const NAME_BYTES: usize = 64;

/// Those that the document declares, each with its text or with why it cannot be used.
#[derive(Default)]
pub(super) struct Entities(HashMap<String, Result<String, &'static str>>);

impl Entities {
    pub(super) fn declare(&mut self, doctype: &str) {
        for declaration in doctype.split("<!ENTITY").skip(1) {
            let Some((name, rest)) = declaration.trim_start().split_once(char::is_whitespace)
            else {
                continue;
            };
            if self.0.len() == MOST_ENTITIES || self.0.contains_key(name) {
                continue;
            }
            let rest = rest.trim_start();
            let quoted = ['"', '\'']
                .into_iter()
                .find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
            let (mut text, mut room) = (String::new(), MOST_BYTES);
            let value = match quoted {
                None => Err("lies outside the document, and is never read"),
                Some((value, _)) => match self.expand(value, &mut text, &mut room) {
                    Ok(()) if text.len() <= MOST_BYTES => Ok(text),
                    _ => Err("stands for over 4 KiB, or for an entity that cannot be used"),
                },
            };
            self.0.insert(name.to_owned(), value);
        }
    }

    /// Appends `text` with its references resolved, which may add up to `room` bytes.
    /// An `&` that begins no reference, as in a carelessly written link, is itself.
    pub(super) fn expand(
        &self,
        text: &str,
        out: &mut String,
        room: &mut usize,
    ) -> Result<(), String> {
        let mut pieces = text.split('&');
        out.extend(pieces.next());
        for piece in pieces {
            let is_name = |name: &str| {
                (1..=NAME_BYTES).contains(&name.len())
                    && name
                        .bytes()
                        .all(|it| it == b'#' || super::token::is_in_name(it))
            };
            let Some((name, rest)) = piece.split_once(';').filter(|(name, _)| is_name(name)) else {
                out.extend(["&", piece]);
                continue;
            };
            let refusal = |why| format!("the entity {} {why}", excerpt(&format!("&{name};")));
            match (character(name), self.0.get(name)) {
                (Some(c), _) => out.push(c),
                (None, Some(Ok(value))) => {
                    *room = room
                        .checked_sub(value.len())
                        .ok_or_else(|| refusal("makes the event too large"))?;
                    out.push_str(value);
                }
                (None, Some(Err(why))) => return Err(refusal(why)),
                // Feeds use HTML's without declaring them.
                (None, None) => {
                    out.push_str(&page::entity(name).ok_or_else(|| refusal("is not declared"))?)
                }
            }
            out.push_str(rest);
        }
        Ok(())
    }
}

fn character(name: &str) -> Option<char> {
    match name {
        "amp" => Some('&'),
        "lt" => Some('<'),
        "gt" => Some('>'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => {
            let digits = name.strip_prefix('#')?;
            let hex = digits.strip_prefix(['x', 'X']);
            char::from_u32(
                hex.map_or(digits.parse(), |hex| u32::from_str_radix(hex, 16))
                    .ok()?,
            )
        }
    }
}
