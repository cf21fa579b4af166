//! Writes a JSON object, field by field.

use harken_lang::Time;
use serde::Serialize;

/// An object that is being appended to a buffer. Dropping it closes it.
pub(crate) struct Object<'a> {
    json: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> Object<'a> {
    pub(crate) fn new(json: &'a mut Vec<u8>) -> Self {
        json.push(b'{');
        Self {
            json,
            is_empty: true,
        }
    }

    /// Begins a field, whose value the caller must append.
    pub(crate) fn key(&mut self, name: &str) -> &mut Vec<u8> {
        if !std::mem::take(&mut self.is_empty) {
            self.json.push(b',');
        }
        write(self.json, name);
        self.json.push(b':');
        self.json
    }

    pub(crate) fn value(&mut self, name: &str, value: impl Serialize) {
        write(self.key(name), value);
    }

    /// Leaves out an empty text.
    pub(crate) fn text(&mut self, name: &str, text: &str) {
        if !text.is_empty() {
            self.value(name, text);
        }
    }

    /// Leaves out an empty list.
    pub(crate) fn list(&mut self, name: &str, list: &[impl Serialize]) {
        if !list.is_empty() {
            self.value(name, list);
        }
    }

    /// Leaves out an empty text, and gives any other [its type](write_typed).
    pub(crate) fn typed(&mut self, name: &str, text: &str) {
        if !text.is_empty() {
            write_typed(self.key(name), text);
        }
    }

    pub(crate) fn time(&mut self, time: Time) {
        self.value("time", format_args!("{time}"));
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        self.json.push(b'}');
    }
}

pub(crate) fn write(json: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(json, &value).expect("a vector takes any write");
}

/// Writes a JSON number or a Boolean as one, and anything else as text. A number keeps its
/// spelling, so that no digit of a long one is lost.
pub(crate) fn write_typed(json: &mut Vec<u8>, text: &str) {
    match boolean(text) {
        Some(truth) => write(json, truth),
        None if is_number(text) => json.extend_from_slice(text.as_bytes()),
        None => write(json, text),
    }
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" => Some(true),
        "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

pub(crate) fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && text.ends_with(|c: char| c.is_ascii_digit())
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))
        && serde_json::from_str::<f64>(text).is_ok()
}
