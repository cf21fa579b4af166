//! Tells an input's format from its name and its first lines.
//!
//! Content that can be only one thing overrules the name, since people save JSON as `.txt` and
//! feeds as `.xml`. Most of the first lines must agree, so that one broken line does not mislead.

use crate::Format;
use crate::bytes::{Stream, Window};
use crate::formats::{csv, logs, mail, xml};

const SAMPLE_BYTES: usize = 64 << 10;
const SAMPLE_LINES: usize = 50;

/// `None` if the input is not text at all.
pub(crate) fn sniff(extension: Option<&str>, stream: &mut Stream) -> Option<Format> {
    let Some(start) = stream.find(0, |byte| !byte.is_ascii_whitespace()) else {
        return Some(Format::Json);
    };
    let named = extension.and_then(Format::named);
    match (stream.bytes()[start], named) {
        (b'{', None | Some(Format::Csv | Format::Tsv)) => return Some(Format::Json),
        (_, Some(format)) if format != Format::Regex => return Some(format),
        (b'[', _) if opens_array(stream, start) => return Some(Format::Json),
        (b'<', _) => {
            let next = stream
                .find(start + 1, |_| true)
                .map(|at| stream.bytes()[at]);
            if next.is_some_and(|byte| !byte.is_ascii_digit()) {
                return Some(xml::kind(stream));
            }
        }
        _ => {}
    }
    // One line tells a log, and the next may be long in coming.
    let sample = String::from_utf8_lossy(stream.sample(1, SAMPLE_BYTES)).into_owned();
    if let Some(format) = logs::kind(&first_lines(&sample)) {
        return Some(format);
    }
    let sample = stream.sample(2, SAMPLE_BYTES);
    let text = String::from_utf8_lossy(sample);
    let lines = first_lines(&text);
    let objects = lines
        .iter()
        .filter(|line| line.starts_with("{\"") || matches!(**line, "{" | "[" | "{}"));
    let objects = objects.count();
    Some(match extension {
        _ if mail::is_mail(&text) => Format::Mail,
        Some("txt") if 2 * objects >= lines.len() => Format::Json,
        _ if objects > 0 && extension != Some("txt") || lines.is_empty() => Format::Json,
        _ if sample.contains(&0) && extension != Some("txt") => return None,
        _ if csv::is_table(sample, matches!(extension, Some("log" | "txt"))) => Format::Csv,
        Some("log") => Format::Lines,
        _ => Format::Text,
    })
}

/// As opposed to a log whose lines begin with `[INFO]` or a bracketed time.
fn opens_array(stream: &mut Stream, start: usize) -> bool {
    let first = stream.find(start + 1, |byte| !byte.is_ascii_whitespace());
    match first.map(|at| stream.bytes()[at]) {
        None | Some(b'{' | b'[' | b']' | b'"') => true,
        _ => {
            let line = stream
                .line_end(start)
                .map(|end| &stream.bytes()[start..end]);
            line.is_none_or(|line| line.trim_ascii_end().ends_with(b"]") || !line.contains(&b']'))
        }
    }
}

fn first_lines(text: &str) -> Vec<&str> {
    let lines = text.lines().map(str::trim_end).filter(|it| !it.is_empty());
    lines.take(SAMPLE_LINES).collect()
}
