//! A line of `key=value` pairs. A value in quotes is text, and a key with no value is true.

use super::{quoted, unescaped};
use crate::object::Object;
use crate::options::Rules;

enum Value<'a> {
    Flag,
    Bare(&'a str),
    /// With its escapes.
    Quoted(&'a str),
}

type Pair<'a> = Result<(&'a str, Value<'a>), &'static str>;

fn pairs(mut rest: &str) -> impl Iterator<Item = Pair<'_>> {
    std::iter::from_fn(move || {
        let line = std::mem::take(&mut rest).trim_ascii_start();
        let (key, after) = line.split_at(line.find([' ', '\t', '=', '"']).unwrap_or(line.len()));
        let value;
        (value, rest) = match after.as_bytes() {
            _ if line.is_empty() => return None,
            [b'"', ..] => return Some(Err("has a quote with no `key=` before it")),
            _ if key.is_empty() => return Some(Err("has a value with no key")),
            [b'=', b'"', ..] => match quoted(&after[2..]) {
                (text, Some(after)) => (Value::Quoted(text), after),
                (_, None) => return Some(Err("has a quote that is never closed")),
            },
            [b'=', ..] => {
                let end = after.find([' ', '\t']).unwrap_or(after.len());
                (Value::Bare(&after[1..end]), &after[end..])
            }
            _ => (Value::Flag, after),
        };
        Some(Ok((key, value)))
    })
}

/// Whether a line begins with a pair, and is mostly pairs.
pub(super) fn is_evident(line: &str) -> bool {
    let is_name = |key: &str| {
        key.chars()
            .all(|c| c.is_alphanumeric() || "_.-@/".contains(c))
    };
    let is_pair = |(key, value)| is_name(key) && !matches!(value, Value::Flag);
    let kinds: Result<Vec<bool>, _> = pairs(line).map(|pair| pair.map(is_pair)).collect();
    kinds.is_ok_and(|kinds| {
        let pairs = kinds.iter().filter(|&&it| it).count();
        kinds.first() == Some(&true) && 2 * pairs > kinds.len() && !line.starts_with("sep=")
    })
}

pub(super) fn write(line: &str, rules: &Rules, object: &mut Object) -> Result<(), &'static str> {
    if !line.contains('=') {
        return Err("has no `key=value`");
    }
    for pair in pairs(line) {
        match pair? {
            (key, Value::Flag) => object.value(key, true),
            (_, Value::Bare(text)) if rules.is_null(text) => {}
            (key, Value::Bare(text)) => object.typed(key, text),
            (key, Value::Quoted(text)) => {
                let as_json = serde_json::from_str::<String>(&format!("\"{text}\""));
                object.value(
                    key,
                    as_json.unwrap_or_else(|_| unescaped(text, &['"', '\\'])),
                );
            }
        }
    }
    Ok(())
}
