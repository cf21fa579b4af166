//! Mail: one message, or an mbox of them. Its text is decoded as its own headers say.

use mail_parser::{Address, Message, MessageParser, MimeHeaders, PartType};
use memchr::memmem;

use super::page::Visible;
use super::{Context, Parser, Step};
use crate::bytes::{Stream, Window};
use crate::object::Object;
use crate::{Fault, Place};

const SEPARATOR: &[u8] = b"From ";
/// Each level of messages within messages costs stack, in the parser and when it is freed.
const MOST_ENCLOSED: usize = 100;

pub(super) struct Mailbox;

/// Whether a text begins with the headers of a message.
pub(crate) fn is_mail(text: &str) -> bool {
    let lines = text.lines().skip(text.starts_with("From ").into());
    let headers = lines
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with([' ', '\t']));
    let names = headers.map(|line| Some(line.split_once(':')?.0.to_ascii_lowercase()));
    let names: Option<Vec<_>> = names
        .map(|name| name.filter(|name| !name.contains(' ')))
        .collect();
    let has = |name: &str| names.iter().flatten().any(|it| it == name);
    has("from") && ["to", "subject", "date", "message-id"].into_iter().any(has)
}

impl Parser for Mailbox {
    fn next(
        &mut self,
        stream: &mut Stream,
        context: &mut Context,
        json: &mut Vec<u8>,
    ) -> Option<Step> {
        let start = stream.find(0, |byte| !byte.is_ascii_whitespace())?;
        stream.pass(start);
        let (place, first) = (stream.place(), stream.line_end(0));
        let in_mbox = stream.bytes().starts_with(SEPARATOR);
        let Some(end) = message_end(stream, in_mbox) else {
            while message_end(stream, in_mbox)
                .map(|end| stream.pass(end))
                .is_none()
            {
                let last = memchr::memrchr(b'\n', stream.bytes()).filter(|&last| last > 1);
                stream.pass(last.map_or(usize::MAX, |last| last - 1));
            }
            return Some(Err(Fault::too_large(place)));
        };
        if stream.failure.is_some() && end == stream.bytes().len() {
            return None;
        }
        let raw = &stream.bytes()[..end];
        let written = match first {
            Some(first) if in_mbox => {
                write(&unquoted(&raw[end.min(first + 1)..]), place, context, json)
            }
            _ => write(raw, place, context, json),
        };
        stream.pass(end);
        Some(
            written
                .map(|()| place)
                .map_err(|reason| Fault::new(place, reason)),
        )
    }
}

/// Where the next message of an mbox begins, or the input ends. `None` if the window fills first.
fn message_end(stream: &mut Stream, in_mbox: bool) -> Option<usize> {
    let (mut start, mut after_blank) = (0, false);
    loop {
        let end = stream.line_end(start)?;
        let line = &stream.bytes()[start..end];
        // A separator has a time and a year, as prose that begins with "From" seldom has.
        let is_year = |word: &[u8]| word.len() == 4 && word.iter().all(u8::is_ascii_digit);
        if in_mbox
            && after_blank
            && line.starts_with(SEPARATOR)
            && line.contains(&b':')
            && line.split(|&it| it == b' ').any(is_year)
        {
            return Some(start);
        }
        if end == stream.bytes().len() {
            return Some(end);
        }
        (start, after_blank) = (end + 1, line.is_empty());
    }
}

/// Takes off the `>` that an mbox puts before lines that look like its separator.
fn unquoted(raw: &[u8]) -> Vec<u8> {
    let lines = raw.split_inclusive(|&byte| byte == b'\n').flat_map(|line| {
        let marks = line.iter().take_while(|&&byte| byte == b'>').count();
        &line[usize::from(marks > 0 && line[marks..].starts_with(SEPARATOR))..]
    });
    lines.copied().collect()
}

fn write(
    raw: &[u8],
    place: Place,
    context: &mut Context,
    json: &mut Vec<u8>,
) -> Result<(), String> {
    let lower = raw.to_ascii_lowercase();
    let is_type = |at: &usize| matches!(lower[..*at].trim_ascii_end().last(), Some(b':' | b')'));
    if memmem::find_iter(&lower, b"message/")
        .filter(is_type)
        .count()
        > MOST_ENCLOSED
    {
        return Err(format!("the message holds over {MOST_ENCLOSED} others"));
    }
    let undeclared = memmem::find(&lower, b"charset")
        .is_none()
        .then(|| context.decode(raw, place));
    let text = undeclared.transpose().map_err(|fault| fault.reason)?;
    let parsed = MessageParser::default().parse(text.as_deref().map_or(raw, str::as_bytes));
    let message = parsed.filter(|it| {
        it.from().is_some() || it.subject().is_some() || it.header_raw("Date").is_some()
    });
    let message = message.ok_or("it is not mail: it has no From, Subject or Date")?;
    let mut object = Object::new(json);
    if let Some(date) = message.header_raw("Date") {
        match context.time(date.trim(), place) {
            Ok(time) => object.time(time),
            Err(fault) => context.warn(
                place,
                format_args!("the message has no `time`: {}", fault.reason),
            ),
        }
    }
    if let Some(sender) = message.from().and_then(Address::first) {
        object.text("from", sender.address().unwrap_or_default());
        object.text("from_name", sender.name().unwrap_or_default());
    }
    for (name, addresses) in [
        ("to", message.to()),
        ("cc", message.cc()),
        ("bcc", message.bcc()),
    ] {
        let addresses = addresses.into_iter().flat_map(Address::iter);
        object.list(
            name,
            &addresses.filter_map(|it| it.address()).collect::<Vec<_>>(),
        );
    }
    object.text("subject", message.subject().unwrap_or_default());
    object.text("body", body(&message).trim());
    object.text("id", message.message_id().unwrap_or_default());
    let attachments = message
        .attachments()
        .filter_map(|part| part.attachment_name());
    object.list("attachments", &attachments.collect::<Vec<_>>());
    Ok(())
}

fn body(message: &Message) -> String {
    let parts = message.text_bodies().filter_map(|part| match &part.body {
        PartType::Text(text) => Some(text.replace("\r\n", "\n")),
        PartType::Html(html) => Some(Visible::of(html).body),
        _ => None,
    });
    parts.collect::<Vec<_>>().join("\n")
}
