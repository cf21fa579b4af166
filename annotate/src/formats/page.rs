//! A web page or a plain text, as one event with a `title` and a `body`.

use html5gum::{DefaultEmitter, Token, Tokenizer};

use super::{Context, Parser, Step};
use crate::bytes::{Charset, Stream, Window, declared};
use crate::object::Object;
use crate::{Fault, Format};

/// How far into a page its encoding may be declared, by the HTML standard.
const META_BYTES: usize = 1024;
const TITLE_CHARS: usize = 200;
const UNSEEN: [&str; 6] = ["script", "style", "template", "noscript", "svg", "iframe"];
const INLINE: [&str; 26] = [
    "a", "abbr", "b", "bdi", "bdo", "cite", "code", "del", "dfn", "em", "font", "i", "ins", "kbd",
    "mark", "q", "s", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "wbr",
];

pub(super) struct Page {
    is_html: bool,
    is_done: bool,
}

impl Page {
    pub(super) fn new(format: Format) -> Self {
        Self {
            is_html: format == Format::Html,
            is_done: false,
        }
    }

    fn write(&self, stream: &Stream, context: &mut Context, json: &mut Vec<u8>) -> Step {
        let (bytes, place) = (stream.bytes(), stream.place());
        // Bytes that are valid UTF-8 are that, whatever a page saved anew still declares.
        let may_declare =
            self.is_html && context.charset == Charset::Undecided && str::from_utf8(bytes).is_err();
        let meta = declared(&bytes[..bytes.len().min(META_BYTES)], "charset");
        let text = match meta.filter(|it| may_declare && it.output_encoding() != encoding_rs::UTF_8)
        {
            Some(encoding) => encoding.decode_without_bom_handling(bytes).0,
            None => context.decode(bytes, place)?,
        };
        let mut object = Object::new(json);
        if self.is_html {
            let page = Visible::of(&text);
            object.text("title", &page.title);
            object.text("body", &page.body);
        } else {
            let first = text.trim().lines().next().unwrap_or_default();
            let title = first.trim_start_matches(['#', ' ']).trim_end();
            object.text(
                "title",
                &title.chars().take(TITLE_CHARS).collect::<String>(),
            );
            let lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
            object.text("body", &lines.join("\n"));
        }
        Ok(place)
    }
}

impl Parser for Page {
    fn next(
        &mut self,
        stream: &mut Stream,
        context: &mut Context,
        json: &mut Vec<u8>,
    ) -> Option<Step> {
        if std::mem::replace(&mut self.is_done, true) {
            return None;
        }
        while stream.grow() {}
        if stream.is_full() {
            let reason = Fault::too_large(stream.place()).reason;
            let reason = format!("{reason}; if the file is not one text, see --format");
            return Some(Err(Fault::fatal(stream.place(), reason)));
        }
        let is_whole = stream.failure.is_none() && !stream.bytes().trim_ascii().is_empty();
        is_whole.then(|| self.write(stream, context, json))
    }
}

/// What a reader sees of some HTML: a line for each block, and single spaces within it.
#[derive(Default)]
pub(super) struct Visible {
    title: String,
    pub(super) body: String,
}

impl Visible {
    pub(super) fn of(html: &str) -> Self {
        let mut emitter = DefaultEmitter::default();
        emitter.naively_switch_states(true);
        let (mut title, mut heading, mut body) =
            (Words::default(), Words::default(), Words::default());
        let (mut in_title, mut in_heading, mut unseen) = (false, false, 0_usize);
        for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
            let (name, opens) = match &token {
                Token::StartTag(tag) => (&tag.name, !tag.self_closing),
                Token::EndTag(tag) => (&tag.name, false),
                Token::String(text) if unseen == 0 => {
                    let text = String::from_utf8_lossy(text);
                    if in_heading {
                        heading.push(&text);
                    }
                    if in_title { &mut title } else { &mut body }.push(&text);
                    continue;
                }
                _ => continue,
            };
            match str::from_utf8(name).unwrap_or_default() {
                name if UNSEEN.contains(&name) && opens => unseen += 1,
                name if UNSEEN.contains(&name) => unseen = unseen.saturating_sub(1),
                name if INLINE.contains(&name) => {}
                "title" => in_title = opens,
                "td" | "th" => body.push(" "),
                name => {
                    if name == "h1" {
                        in_heading = opens && heading.text.is_empty();
                    }
                    body.gap = Some('\n');
                }
            }
        }
        Self {
            title: if title.text.is_empty() {
                heading.text
            } else {
                title.text
            },
            body: body.text,
        }
    }
}

#[derive(Default)]
struct Words {
    text: String,
    /// What goes before the next word.
    gap: Option<char>,
}

impl Words {
    fn push(&mut self, text: &str) {
        for c in text.chars() {
            if c.is_whitespace() {
                self.gap.get_or_insert(' ');
            } else {
                let gap = self.gap.take().filter(|_| !self.text.is_empty());
                self.text.extend(gap.into_iter().chain([c]));
            }
        }
    }
}

/// What one of HTML's named entities stands for.
pub(super) fn entity(name: &str) -> Option<String> {
    let reference = format!("&{name};");
    let Ok(Token::String(text)) = Tokenizer::new(&reference).next()? else {
        return None;
    };
    // Of `&ampere;`, HTML would take the `&amp`.
    let text = String::from_utf8_lossy(&text).into_owned();
    (!text.ends_with(';') || name == "semi").then_some(text)
}
