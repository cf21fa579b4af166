//! XML, as an event for each record element, and feeds, whose records are their items.
//!
//! Cost: one record is in memory at a time. A broken one is read again from its second byte in
//! search of the next, at most once for each level that it may be nested.

mod entities;
mod feed;
mod survey;
mod token;
mod tree;

use std::ops::Range;

use self::entities::Entities;
use self::token::{Token, local};
use self::tree::{Broken, Tree};
use super::{Context, Parser, Step};
use crate::bytes::{Stream, Window};
use crate::fault::excerpt;
use crate::{Fault, Format, Place};

const HTML_ROOTS: [&str; 8] = ["html", "head", "body", "meta", "div", "p", "h1", "title"];

/// Tells by its root whether markup is a feed, a web page or other XML.
pub(crate) fn kind(stream: &mut Stream) -> Format {
    let mut at = 0;
    while let Some((token, end)) = token::read(stream, at) {
        let bytes = stream.bytes();
        let has = |range: &Range<usize>, text: &str| {
            memchr::memmem::find(&bytes[range.clone()], text.as_bytes()).is_some()
        };
        match token {
            Token::Doctype(range)
                if bytes[range.start + 9..range.end]
                    .trim_ascii()
                    .to_ascii_lowercase()
                    .starts_with(b"html") =>
            {
                return Format::Html;
            }
            Token::Start {
                name, attributes, ..
            } => {
                return match local(&bytes[name]) {
                    b"rss" => Format::Feed,
                    b"RDF" if has(&attributes, "/rss/") => Format::Feed,
                    b"feed" if has(&attributes, "/Atom") || has(&attributes, "/atom") => {
                        Format::Feed
                    }
                    name if HTML_ROOTS
                        .iter()
                        .any(|it| it.as_bytes().eq_ignore_ascii_case(name)) =>
                    {
                        Format::Html
                    }
                    _ => Format::Xml,
                };
            }
            _ => at = end,
        }
    }
    Format::Xml
}

pub(super) struct Xml {
    /// The local names of the elements that make events.
    records: Vec<Vec<u8>>,
    is_feed: bool,
    entities: Entities,
    /// The elements open around the records.
    depth: usize,
    /// Set while the rest of a broken record is being passed.
    is_lost: bool,
    has_read_any: bool,
    /// Whether what lies outside the records goes without a warning.
    is_quiet: bool,
    is_done: bool,
}

impl Xml {
    pub(super) fn open(format: Format, stream: &mut Stream, context: &Context) -> Self {
        let is_feed = format == Format::Feed;
        let records = match &context.rules.record {
            _ if is_feed => vec![b"item".into(), b"entry".into()],
            Some(name) => vec![local(name.as_bytes()).into()],
            None => survey::record(stream).into_iter().collect(),
        };
        Self {
            records,
            is_feed,
            entities: Entities::default(),
            depth: 0,
            is_lost: false,
            has_read_any: false,
            is_quiet: is_feed || context.rules.record.is_some(),
            is_done: false,
        }
    }

    fn is_record(&self, name: &[u8]) -> bool {
        self.records.iter().any(|record| record == local(name))
    }

    fn record_name(&self) -> String {
        excerpt(&String::from_utf8_lossy(
            self.records.first().map_or(&[], Vec::as_slice),
        ))
    }

    fn read_record(
        &mut self,
        stream: &mut Stream,
        context: &mut Context,
        json: &mut Vec<u8>,
    ) -> Step {
        let place = stream.place();
        let read = Tree::read(stream, &self.entities, context);
        (self.has_read_any, self.is_lost) = (true, read.is_err());
        let (tree, len) = read.map_err(|Broken(fault, len)| {
            stream.pass(len);
            fault
        })?;
        stream.pass(len);
        if self.is_feed {
            return feed::write(&tree, place, context, json);
        }
        tree.write(&context.rules, json);
        Ok(place)
    }

    /// Says once that the guessed records are not all that the document holds.
    fn note_other(&mut self, name: &[u8], place: Place, context: &mut Context) {
        if !std::mem::replace(&mut self.is_quiet, true) {
            let (other, record) = (excerpt(&String::from_utf8_lossy(name)), self.record_name());
            context.warn(place, format_args!("each {record} is read as an event, and {other} is left out; choose with --record"));
        }
    }

    fn end(&mut self, stream: &mut Stream, context: &Context) -> Option<Fault> {
        let reason = if stream.is_full() {
            "a tag or a comment is over the limit of an event".to_owned()
        } else if stream.failure.is_some() {
            return None;
        } else if self.depth > 0 && !self.is_lost || !stream.bytes().is_empty() {
            "the document is cut short".to_owned()
        } else if !self.has_read_any && context.rules.record.is_some() {
            format!(
                "there is no element {}, which --record names",
                self.record_name()
            )
        } else {
            return None;
        };
        Some(Fault::fatal(stream.place(), reason))
    }
}

impl Parser for Xml {
    fn next(
        &mut self,
        stream: &mut Stream,
        context: &mut Context,
        json: &mut Vec<u8>,
    ) -> Option<Step> {
        let mut innermost = Vec::new();
        while !self.is_done {
            let Some((token, end)) = token::read(stream, 0) else {
                self.is_done = true;
                return self.end(stream, context).map(Err);
            };
            let (bytes, place) = (stream.bytes(), stream.place());
            match token {
                Token::Start { name, .. } if self.is_record(&bytes[name.clone()]) => {
                    return Some(self.read_record(stream, context, json));
                }
                Token::End(name) if self.is_lost => self.is_lost = !self.is_record(&bytes[name]),
                _ if self.is_lost => {}
                Token::Start {
                    name,
                    is_empty,
                    attributes,
                } => {
                    if token::has_data(&bytes[attributes]) {
                        self.note_other(&bytes[name.clone()], place, context);
                    }
                    bytes[name].clone_into(&mut innermost);
                    self.depth += usize::from(!is_empty);
                }
                Token::End(_) => self.depth = self.depth.saturating_sub(1),
                Token::Doctype(range) => self
                    .entities
                    .declare(&String::from_utf8_lossy(&bytes[range])),
                Token::Text(ref range) | Token::Cdata(ref range)
                    if bytes[range.clone()].trim_ascii().is_empty() => {}
                Token::Text(_) | Token::Cdata(_) if self.depth > 0 => {
                    self.note_other(&innermost, place, context)
                }
                Token::Text(_) | Token::Cdata(_) | Token::Stray => {
                    let reason = format!(
                        "{} is not XML",
                        excerpt(String::from_utf8_lossy(&bytes[..end]).trim())
                    );
                    self.is_lost = matches!(token, Token::Stray);
                    stream.pass(end);
                    return Some(Err(Fault::new(place, reason)));
                }
                Token::Aside => {}
            }
            stream.pass(end);
        }
        None
    }
}
