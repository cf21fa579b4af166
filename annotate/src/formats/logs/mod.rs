//! Logs, which have an event on each line.

mod access;
mod logfmt;
mod syslog;

use std::borrow::Cow;

use regex::Regex;

use super::{Context, Parser, Step};
use crate::bytes::{Stream, Window};
use crate::fault::excerpt;
use crate::object::Object;
use crate::{Fault, Format, Place};

/// The format that most of these lines are in, if there is one.
pub(crate) fn kind(lines: &[&str]) -> Option<Format> {
    let is_most = |fits: fn(&str) -> bool| {
        let fitting = lines.iter().filter(|line| fits(&plain_line(line))).count();
        fitting > 0 && 2 * fitting >= lines.len()
    };
    if is_most(|line| access::parse(line).is_some()) {
        Some(Format::Access)
    } else if is_most(|line| syslog::parse(line).is_some_and(|it| it.is_evident())) {
        Some(Format::Syslog)
    } else {
        is_most(logfmt::is_evident).then_some(Format::Logfmt)
    }
}

pub(super) struct Log(Format);

impl Log {
    pub(super) fn open(format: Format, context: &mut Context) -> Self {
        if format == Format::Lines && context.rules.format.is_none() {
            let doubt = "the log is in no known format, so each line is one `message`; \
                         split it with --regex, or say --format lines";
            context.warn(Place::line(1), doubt);
        }
        Self(format)
    }

    fn write(&self, line: &str, place: Place, context: &mut Context, json: &mut Vec<u8>) -> Step {
        let refusal = |what: &str| Fault::new(place, format_args!("{} {what}", excerpt(line)));
        let mut object = Object::new(json);
        match (self.0, &context.rules.regex) {
            (Format::Syslog, _) => {
                let entry = syslog::parse(line).ok_or_else(|| refusal("is not syslog"))?;
                if let Some(time) = entry.time {
                    object.time(context.time(time, place)?);
                }
                entry.write(&mut object);
            }
            (Format::Access, _) => {
                let request =
                    access::parse(line).ok_or_else(|| refusal("is not a line of an access log"))?;
                object.time(context.time(request.time, place)?);
                request.write(&mut object);
            }
            (Format::Logfmt, _) => {
                logfmt::write(line, &context.rules, &mut object).map_err(refusal)?
            }
            (_, Some(regex)) => {
                let fields = split(regex, line).ok_or_else(|| refusal("does not fit --regex"))?;
                for (name, text) in fields.filter(|(_, text)| !context.rules.is_null(text)) {
                    object.typed(name, text);
                }
            }
            _ => object.text("message", line),
        }
        Ok(place)
    }
}

impl Parser for Log {
    fn next(
        &mut self,
        stream: &mut Stream,
        context: &mut Context,
        json: &mut Vec<u8>,
    ) -> Option<Step> {
        loop {
            let place = stream.place();
            let end = match stream.first_line()? {
                Ok(end) => end,
                Err(fault) => return Some(Err(fault)),
            };
            let line = stream.bytes()[..end].trim_ascii_end();
            let step = (!line.is_empty()).then(|| {
                let line = context.decode(line, place)?;
                self.write(&plain_line(&line), place, context, json)
            });
            stream.pass(end + 1);
            if step.is_some() {
                return step;
            }
        }
    }
}

/// Undoes what a line suffers on its way from a terminal or a web page: colour codes, and no-break
/// spaces between its fields.
fn plain_line(line: &str) -> Cow<'_, str> {
    let is_unbreakable = line.chars().find(|c| c.is_whitespace()) == Some('\u{A0}');
    if !is_unbreakable && !line.contains('\x1B') {
        return line.into();
    }
    let mut pieces = line.split("\x1B[");
    let first = pieces.next().unwrap_or_default();
    let after_codes = pieces.map(|piece| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        rest.strip_prefix(['m', 'K']).unwrap_or(piece)
    });
    let plain: String = [first].into_iter().chain(after_codes).collect();
    plain.replace('\u{A0}', " ").into()
}

fn split<'a>(regex: &'a Regex, line: &'a str) -> Option<impl Iterator<Item = (&'a str, &'a str)>> {
    let groups = regex.captures(line)?;
    let names = regex.capture_names().enumerate();
    Some(names.filter_map(move |(at, name)| Some((name?, groups.get(at)?.as_str()))))
}

/// The first word, and what follows the spaces after it.
fn word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    (word, rest.trim_start_matches(' '))
}

/// What is left of a field for which `-` stands for nothing.
fn given(field: &str) -> &str {
    if field == "-" { "" } else { field }
}

/// Cuts text that follows an opening quote at its closing one, if it has one.
fn quoted(text: &str) -> (&str, Option<&str>) {
    let mut is_escaped = false;
    let close = text.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    close.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

/// Takes the backslash off each of `escaped`. Before anything else it is itself.
fn unescaped(text: &str, escaped: &[char]) -> String {
    let (mut plain, mut chars) = (String::with_capacity(text.len()), text.chars().peekable());
    while let Some(c) = chars.next() {
        plain.push(
            chars
                .next_if(|next| c == '\\' && escaped.contains(next))
                .unwrap_or(c),
        );
    }
    plain
}
