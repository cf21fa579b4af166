//! Results as CSV that is safe to open in a spreadsheet.
//!
//! Invariant: no text becomes a formula, and no field is dropped. The header must come first and
//! name every field, so rows wait in a temporary file until the results end or fall silent.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use anyhow::Context;
use harken_lang::Text;
use serde_json::value::RawValue;
use tempfile::SpooledTempFile;

use super::envelope::{Envelope, write_on_one_line};
use super::grid::harmless;
use super::listing::print;
use crate::cli::exit::note;

const SPOOL_BYTES: usize = 8 << 20;
/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;

type Fields<'a> = indexmap::IndexMap<String, &'a RawValue>;

pub(super) struct Sheet {
    /// Each field's place among the columns.
    columns: HashMap<String, usize>,
    first_topic: Option<Text>,
    has_several_topics: bool,
    has_times: bool,
    /// Whether the envelope's time and its topic have columns. Set once the header is out.
    leading: Option<[bool; 2]>,
    /// A line for each row: its time, its topic, and its data, with tabs between.
    waiting: BufWriter<SpooledTempFile>,
}

impl Sheet {
    pub(super) fn new() -> Self {
        Self {
            columns: HashMap::new(),
            first_topic: None,
            has_several_topics: false,
            has_times: false,
            leading: None,
            waiting: BufWriter::new(SpooledTempFile::new(SPOOL_BYTES)),
        }
    }

    pub(super) fn push(&mut self, result: &Envelope) -> anyhow::Result<()> {
        let fields: Fields =
            serde_json::from_slice(result.data).context("a result is not a JSON object")?;
        for name in fields.into_keys() {
            let next = self.columns.len();
            if !self.columns.contains_key(&name) {
                anyhow::ensure!(
                    next < MOST_COLUMNS,
                    "the results have over {MOST_COLUMNS} fields, too many for CSV"
                );
                if self.leading.is_some() {
                    note(format_args!(
                        "warning: `{}` came after the header, so its column, the last, has no name; \
                         `select` fixes the columns",
                        harmless(&name)
                    ));
                }
                self.columns.insert(name, next);
            }
        }
        let first = self
            .first_topic
            .get_or_insert_with(|| result.subject.into());
        let is_news =
            *first != result.subject && !std::mem::replace(&mut self.has_several_topics, true);
        if is_news && self.leading.is_some() {
            note("warning: a second topic came after the header, and no column tells them apart");
        }
        self.has_times |= result.time.is_some();
        let time = result.time.map(|time| time.to_string()).unwrap_or_default();
        let mut line = format!("{time}\t{}\t", result.subject).into_bytes();
        write_on_one_line(&mut line, result.data);
        line.push(b'\n');
        self.waiting
            .write_all(&line)
            .context("cannot keep the results in a temporary file")
    }

    pub(super) fn lacks_header(&self) -> bool {
        self.leading.is_none()
    }

    /// Prints the rows that wait, the first of them under the header.
    pub(super) fn flush(&mut self) -> anyhow::Result<()> {
        if self.first_topic.is_none() {
            return Ok(());
        }
        let mut out = Vec::new();
        let leading = self.leading.unwrap_or_else(|| self.write_header(&mut out));
        let fresh = BufWriter::new(SpooledTempFile::new(SPOOL_BYTES));
        let mut waiting = std::mem::replace(&mut self.waiting, fresh)
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?;
        waiting.rewind()?;
        for line in BufReader::new(waiting).lines() {
            self.write_row(&line?, leading, &mut out)?;
            if out.len() >= 64 << 10 {
                print(&std::mem::take(&mut out))?;
            }
        }
        print(&out)
    }

    fn write_header(&mut self, out: &mut Vec<u8>) -> [bool; 2] {
        let leading = [
            self.has_times && !self.columns.contains_key("time"),
            self.has_several_topics,
        ];
        let topic = if self.columns.contains_key("topic") {
            "harken_topic"
        } else {
            "topic"
        };
        let mut names = vec![String::new(); self.columns.len()];
        for (name, &at) in &self.columns {
            names[at] = text_cell(name);
        }
        write_line(["time", topic], leading, &names, out);
        *self.leading.insert(leading)
    }

    fn write_row(&self, line: &str, leading: [bool; 2], out: &mut Vec<u8>) -> anyhow::Result<()> {
        let mut parts = line.splitn(3, '\t');
        let [time, topic, data] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let mut cells = vec![String::new(); self.columns.len()];
        for (name, value) in serde_json::from_str::<Fields>(data)? {
            cells[self.columns[&name]] = match value.get().as_bytes()[0] {
                b'n' => String::new(),
                b'"' => text_cell(&serde_json::from_str::<String>(value.get())?),
                b'{' | b'[' => text_cell(value.get()),
                _ => value.get().to_owned(),
            };
        }
        write_line([time, &text_cell(topic)], leading, &cells, out);
        Ok(())
    }
}

fn write_line(envelope: [&str; 2], leading: [bool; 2], cells: &[String], out: &mut Vec<u8>) {
    let envelope = envelope
        .into_iter()
        .zip(leading)
        .filter_map(|(cell, shown)| shown.then_some(cell));
    let line = envelope
        .chain(cells.iter().map(String::as_str))
        .collect::<Vec<_>>()
        .join(",");
    // A line with nothing on it would not count as a row.
    out.extend(
        if line.is_empty() { "\"\"" } else { &line }
            .bytes()
            .chain([b'\n']),
    );
}

/// Puts an apostrophe before what would begin a formula. A spreadsheet that splits at semicolons or
/// tabs ignores our quotes, so it does that after those too.
fn text_cell(text: &str) -> String {
    let begins_formula = |rest: &str| {
        rest.trim_start_matches(|c: char| c == '"' || c.is_whitespace())
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let mut cell = String::with_capacity(text.len());
    if text.starts_with(['\t', '\r', '\n']) {
        cell.push('\'');
    }
    for piece in text.split_inclusive([';', '\t']) {
        cell.extend(begins_formula(piece).then_some('\''));
        cell.push_str(piece);
    }
    if cell.contains([',', ';', '"', '\t', '\n', '\r']) || cell.trim().len() < cell.len() {
        cell = format!("\"{}\"", cell.replace('"', "\"\""));
    }
    cell
}
