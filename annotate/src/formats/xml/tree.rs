//! One record's elements, and how they become JSON.

use std::ops::Range;

use harken_lang::limits::{EVENT_BYTES, EVENT_DEPTH};
use indexmap::IndexMap;

use super::entities::Entities;
use super::token::{self, Token};
use crate::bytes::{Stream, Window};
use crate::fault::excerpt;
use crate::formats::Context;
use crate::object::{Object, write_typed};
use crate::options::Rules;
use crate::{Fault, Place};

/// A level may be a list and an object in JSON.
const MOST_DEPTH: usize = EVENT_DEPTH / 2 - 1;
const MOST_NODES: usize = 250_000;
/// What the entities of a record may add: this much, and ten times its own length.
const FREE_EXPANSION: usize = 16 << 10;

/// An element, or an attribute, which is like an element that holds only text.
#[derive(Default)]
pub(super) struct Node {
    /// With its prefix.
    pub(super) name: String,
    /// Its attributes, and then its elements.
    pub(super) children: Vec<Node>,
    /// Where its text, with that of all elements inside it, lies in [`Tree::text`].
    text: Range<usize>,
    /// An attribute's value.
    value: Option<String>,
    has_own_text: bool,
}

pub(super) struct Tree {
    pub(super) root: Node,
    text: String,
}

/// Why a record cannot be read, and how much of the window can hold no other.
pub(super) struct Broken(pub(super) Fault, pub(super) usize);

struct Builder<'a> {
    entities: &'a Entities,
    context: &'a mut Context,
    place: Place,
    open: Vec<Node>,
    text: String,
    nodes: usize,
    room: usize,
}

impl Tree {
    /// Reads the element that the window begins with, and gives its length too.
    pub(super) fn read(
        stream: &mut Stream,
        entities: &Entities,
        context: &mut Context,
    ) -> Result<(Self, usize), Broken> {
        let place = stream.place();
        let mut builder = Builder {
            entities,
            context,
            place,
            open: Vec::new(),
            text: String::new(),
            nodes: 0,
            room: FREE_EXPANSION,
        };
        // If the record lacks its end tag, the next ones seem to lie inside it, from here on.
        let (mut at, mut twin) = (0, None);
        let (fault, len) = loop {
            let Some((token, end)) = token::read(stream, at) else {
                let fault = match stream.is_full() {
                    true => Fault::too_large(place),
                    false => Fault::new(place, "the element is cut short"),
                };
                break (fault, stream.bytes().len());
            };
            if let (Token::Start { name, .. }, Some(root)) = (&token, builder.open.first())
                && stream.bytes()[name.clone()] == *root.name.as_bytes()
            {
                twin.get_or_insert(at);
            }
            builder.room = EVENT_BYTES.min(builder.room + 10 * (end - at));
            match builder.take(token, stream.bytes()) {
                Ok(Some(root)) => {
                    let text = builder.text;
                    return Ok((Self { root, text }, end));
                }
                Ok(None) => at = end,
                Err(reason) if builder.nodes > MOST_NODES => break (Fault::new(place, reason), at),
                Err(reason) => return Err(Broken(Fault::new(place, reason), 1)),
            }
        };
        Err(match twin {
            Some(twin) => Broken(
                Fault::new(
                    place,
                    "the element has no end tag, or none within the limits of an event",
                ),
                twin,
            ),
            None => Broken(fault, len),
        })
    }

    pub(super) fn text<'a>(&'a self, node: &'a Node) -> &'a str {
        node.value
            .as_deref()
            .unwrap_or(&self.text[node.text.clone()])
            .trim_ascii()
    }

    /// Attributes and elements become fields, and those of one name a list. Text beside them is
    /// the field `text`.
    pub(super) fn write(&self, rules: &Rules, json: &mut Vec<u8>) {
        if self.root.children.is_empty() && !rules.is_null(self.text(&self.root)) {
            Object::new(json).typed(self.root.local(), self.text(&self.root));
        } else {
            self.write_fields(&self.root, rules, json);
        }
    }

    fn write_fields(&self, node: &Node, rules: &Rules, json: &mut Vec<u8>) {
        let mut fields = IndexMap::<&str, Vec<&Node>>::new();
        for child in &node.children {
            if !child.children.is_empty() || !rules.is_null(self.text(child)) {
                fields.entry(child.local()).or_default().push(child);
            }
        }
        let mut object = Object::new(json);
        for (name, nodes) in &fields {
            let json = object.key(name);
            json.extend((nodes.len() > 1).then_some(b'['));
            for (at, node) in nodes.iter().enumerate() {
                json.extend((at > 0).then_some(b','));
                match node.children.is_empty() {
                    true => write_typed(json, self.text(node)),
                    false => self.write_fields(node, rules, json),
                }
            }
            json.extend((nodes.len() > 1).then_some(b']'));
        }
        if node.has_own_text && !rules.is_null(self.text(node)) {
            object.typed(
                if fields.contains_key("text") {
                    "#text"
                } else {
                    "text"
                },
                self.text(node),
            );
        }
    }
}

impl Node {
    pub(super) fn local(&self) -> &str {
        self.name.rsplit(':').next().unwrap_or_default()
    }
}

impl Builder<'_> {
    /// Gives the root once it is closed.
    fn take(&mut self, token: Token, bytes: &[u8]) -> Result<Option<Node>, String> {
        let mut decode = |range| {
            self.context
                .decode(&bytes[range], self.place)
                .map_err(|it| it.reason)
        };
        match token {
            Token::Start {
                name,
                attributes,
                is_empty,
            } => {
                let (name, attributes) = (decode(name)?, decode(attributes)?);
                if self.open.len() == MOST_DEPTH {
                    return Err(format!(
                        "elements are nested over {MOST_DEPTH} deep, or their end tags are missing"
                    ));
                }
                let mut node = self.node(&name)?;
                self.read_attributes(&attributes, &mut node)?;
                self.open.push(node);
                Ok(if is_empty { self.close() } else { None })
            }
            Token::End(name) => match (decode(name)?, self.open.last()) {
                (name, Some(open)) if open.name != name => Err(format!(
                    "the element {} is closed as {}",
                    excerpt(&open.name),
                    excerpt(&name)
                )),
                _ => Ok(self.close()),
            },
            Token::Text(range) => {
                let (text, start) = (decode(range)?, self.text.len());
                self.entities
                    .expand(&text, &mut self.text, &mut self.room)?;
                Ok(self.note_text(start))
            }
            Token::Cdata(range) => {
                let (text, start) = (decode(range)?, self.text.len());
                self.text.push_str(&text);
                Ok(self.note_text(start))
            }
            Token::Aside | Token::Doctype(_) => Ok(None),
            Token::Stray => Err("a `<` begins no tag; in text, write it as `&lt;`".into()),
        }
    }

    fn node(&mut self, name: &str) -> Result<Node, String> {
        self.nodes += 1;
        if self.nodes > MOST_NODES {
            return Err(format!(
                "the event has over {MOST_NODES} elements and attributes; see --record"
            ));
        }
        Ok(Node {
            name: name.to_owned(),
            text: self.text.len()..self.text.len(),
            ..Node::default()
        })
    }

    fn note_text(&mut self, start: usize) -> Option<Node> {
        self.open.last_mut()?.has_own_text |= !self.text[start..].trim_ascii().is_empty();
        None
    }

    fn close(&mut self) -> Option<Node> {
        let mut node = self.open.pop()?;
        node.text.end = self.text.len();
        // Blocks of XHTML must not run together in the text of what holds them.
        if matches!(
            node.local(),
            "p" | "div" | "br" | "li" | "tr" | "h1" | "h2" | "h3"
        ) {
            self.text.push('\n');
        }
        let Some(parent) = self.open.last_mut() else {
            return Some(node);
        };
        parent.children.push(node);
        None
    }

    fn read_attributes(&mut self, mut rest: &str, element: &mut Node) -> Result<(), String> {
        while !rest.trim_ascii().is_empty() {
            let attribute = rest.split_once('=').and_then(|(name, rest)| {
                let (name, rest) = (name.trim_ascii(), rest.trim_ascii_start());
                let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''))?;
                let is_name = !name.is_empty() && name.bytes().all(token::is_in_name);
                rest[1..]
                    .split_once(quote)
                    .filter(|_| is_name)
                    .map(|(value, rest)| (name, value, rest))
            });
            let malformed = || {
                format!(
                    "{} is not an attribute, such as `id=\"7\"`",
                    excerpt(rest.trim())
                )
            };
            let (name, value, after) = attribute.ok_or_else(malformed)?;
            rest = after;
            // These speak of the markup, and not of the data.
            if !matches!(name.split(':').next(), Some("xmlns" | "xsi")) {
                let (mut node, mut text) = (self.node(name)?, String::new());
                self.entities.expand(value, &mut text, &mut self.room)?;
                node.value = Some(text);
                element.children.push(node);
            }
        }
        Ok(())
    }
}
