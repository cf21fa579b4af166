//! Statements as text: binding their parameters, comparing them, and keeping them harmless.

use std::collections::BTreeMap;
use std::fmt::Write;

use harken_lang::{Duration, Part, Slot, Text, Value, rewrite};

use super::snapshot::SNAPSHOT_BYTES;

/// How a parameter such as `"5m"` is written where any value could stand. Only the checker knows
/// whether a duration is meant there.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spans {
    AsTexts,
    AsDurations,
}

pub(super) fn as_json(parameters: &[(Text, Value)]) -> BTreeMap<String, String> {
    let each = parameters.iter();
    each.map(|(name, value)| (name.to_string(), literal(value)))
        .collect()
}

/// Without comments, and with no text that hides a letter in an escape or could act on a terminal.
pub(super) fn tidied(statement: &str) -> Option<String> {
    rewrite(statement, |part, written| match part {
        Part::Text(text) | Part::Setting(text)
            if written.contains(is_harmful) || written.contains("\\u") =>
        {
            Some(literal(&text.into()))
        }
        _ => None,
    })
}

/// With values in place of its parameters. Those that a trigger binds stay.
pub(super) fn bound(
    statement: &str,
    parameters: &BTreeMap<String, String>,
    spans: Spans,
) -> Option<String> {
    let mut room = Some(2 * SNAPSHOT_BYTES);
    let bound = rewrite(statement, |part, _| {
        let Part::Parameter { name, path, slot } = part else {
            return None;
        };
        let json = parameters.get(name.as_str())?;
        room = room?.checked_sub(json.len());
        let value = path.read(&Value::from_json(json.as_bytes()).ok()?);
        Some(constant(&value, slot, spans))
    });
    room.and(bound)
}

fn constant(value: &Value, slot: Slot, spans: Spans) -> String {
    let span = value.as_str().and_then(|it| it.parse::<Duration>().ok());
    if let Some(span) = span.filter(|_| slot == Slot::Token || spans == Spans::AsDurations) {
        return span.to_string();
    }
    let json = literal(value);
    match (value, slot) {
        (Value::List(all), Slot::Members) if all.iter().all(Value::is_scalar) => {
            format!("({})", Vec::from_iter(all.iter().map(literal)).join(", "))
        }
        (Value::List(_) | Value::Object(_), Slot::Setting) => json,
        // A query has no other way to spell these.
        (Value::List(_) | Value::Object(_), _) => {
            format!("parse_json('{}')", json.replace('\'', "''"))
        }
        _ => json,
    }
}

/// The same for statements that differ only in their layout and their quotes.
pub(super) fn plain(
    statement: &str,
    mut replace: impl FnMut(&Part, &str) -> Option<String>,
) -> Option<String> {
    let text = rewrite(statement, |part, written| {
        replace(&part, written).or(match part {
            Part::Text(text) | Part::Setting(text) => {
                Some(literal(&text.into()).replace(' ', "\\u0020"))
            }
            _ => None,
        })
    })?;
    Some(Vec::from_iter(text.split_whitespace()).join(" "))
}

pub(super) fn literal(value: &Value) -> String {
    harmless(&value.to_string())
}

/// On one line, with JSON's escapes for what could act on a terminal or reorder the text.
pub(super) fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match is_harmful(c) {
            true => _ = write!(shown, "\\u{:04x}", u32::from(c)),
            false => shown.push(c),
        }
    }
    shown
}

pub(super) fn is_harmful(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}
