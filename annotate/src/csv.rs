//! Turns the rows of a CSV file into JSON objects, keyed by its header.
//!
//! Invariant: a row that does not fit the header is refused rather than shifted or padded, and a
//! header that cannot be trusted stops the file.

use std::collections::HashSet;

use crate::cell::Typist;
use crate::frame::Place;
use crate::reader::{Fault, too_large};
use crate::row::Row;
use crate::window::{Stream, Window};

pub(crate) const DELIMITERS: [u8; 4] = *b",;\t|";
const NOT_UTF8: &str = "is not UTF-8; save the file as \"CSV UTF-8\"";

pub(crate) struct Csv {
    rows: Rows,
    columns: Vec<Column>,
}

struct Column {
    name: String,
    /// The name as JSON, with its colon. A column with no name must stay empty.
    key: Option<String>,
    typist: Typist,
}

impl Csv {
    /// Reads up to the end of the header. `None` if there is not even that.
    pub(crate) fn open(stream: &mut Stream) -> Result<Option<Self>, Fault> {
        let mut rows = Rows {
            row: Row::default(),
            delimiter: b',',
            line: 1,
        };
        if !rows.choose_delimiter(stream)? {
            return Ok(None);
        }
        let Some(place) = rows.next(stream, usize::MAX).transpose()? else {
            return Ok(None);
        };
        let columns = columns(&rows.row).map_err(|reason| Fault { place, reason })?;
        if rows.row.filled() == 1 && rows.is_above_wider_row(stream) {
            let reason = "this line names one column but those below have several; \
                          remove any title above the header";
            return Err(Fault::new(place, reason));
        }
        Ok(Some(Self { rows, columns }))
    }

    pub(crate) fn first_column(&self) -> &str {
        &self.columns[0].name
    }

    pub(crate) fn line(&self) -> u64 {
        self.rows.line
    }

    pub(crate) fn warnings(&self) -> Vec<Fault> {
        let of_column = |column: &Column| {
            let warn = |(line, doubt): &(u64, String)| {
                Fault::new(
                    Place::line(*line),
                    format_args!("in column `{}`, {doubt}", column.name),
                )
            };
            column.typist.doubts().map(warn).collect::<Vec<_>>()
        };
        self.columns.iter().flat_map(of_column).collect()
    }

    /// Puts the next row in `json`.
    pub(crate) fn next(
        &mut self,
        stream: &mut Stream,
        json: &mut Vec<u8>,
    ) -> Option<Result<Place, Fault>> {
        let row = self.rows.next(stream, self.columns.len())?;
        Some(row.and_then(|place| match self.write(place, json) {
            Ok(()) => Ok(place),
            Err(reason) => Err(Fault { place, reason }),
        }))
    }

    fn write(&mut self, place: Place, json: &mut Vec<u8>) -> Result<(), String> {
        let row = &self.rows.row;
        let named = self
            .columns
            .iter()
            .rposition(|column| column.key.is_some())
            .map_or(0, |last| last + 1);
        if row.cells().len() < named || row.cells().skip(named).any(|cell| !cell.is_empty()) {
            return Err(format!(
                "the number of cells is {}, and in the header it is {named}",
                row.cells().len()
            ));
        }
        json.clear();
        json.push(b'{');
        for (number, (column, cell)) in (1..).zip(self.columns.iter_mut().zip(row.cells())) {
            let cell = str::from_utf8(cell).map_err(|_| format!("cell {number} {NOT_UTF8}"))?;
            if cell.is_empty() {
                continue;
            }
            let Some(key) = &column.key else {
                return Err(format!(
                    "cell {number} has a value, but its column has no name"
                ));
            };
            if json.len() > 1 {
                json.push(b',');
            }
            json.extend_from_slice(key.as_bytes());
            column
                .typist
                .write(cell, place.line, self.rows.delimiter == b';', json);
        }
        json.push(b'}');
        Ok(())
    }
}

fn columns(header: &Row) -> Result<Vec<Column>, String> {
    let mut seen = HashSet::new();
    let column = |(index, cell)| {
        let name = str::from_utf8(cell)
            .map_err(|_| format!("the header {NOT_UTF8}"))?
            .trim();
        if !name.is_empty() && !seen.insert(name) {
            return Err(format!("the header has two columns named `{name}`"));
        }
        // R and pandas write their row labels under an empty first name.
        let key =
            (index == 0 || !name.is_empty()).then(|| format!("{}:", serde_json::Value::from(name)));
        Ok(Column {
            name: name.to_owned(),
            key,
            typist: Typist::default(),
        })
    };
    header.cells().enumerate().map(column).collect()
}

/// The rows of a file that are not blank.
struct Rows {
    row: Row,
    delimiter: u8,
    /// The line at which the window begins.
    line: u64,
}

impl Rows {
    /// Takes the delimiter from Excel's `sep=` line, or else the one that gives the header most
    /// columns. False if the file is blank.
    fn choose_delimiter(&mut self, stream: &mut Stream) -> Result<bool, Fault> {
        let end = loop {
            let end = stream
                .line_end(0)
                .ok_or_else(|| too_large(Place::line(self.line)))?;
            if let [b's', b'e', b'p', b'=', delimiter] = stream.bytes()[..end] {
                self.delimiter = delimiter;
                self.consume_through(stream, end);
                return Ok(true);
            }
            if stream.bytes().is_empty() {
                return Ok(false);
            }
            if !stream.bytes()[..end].trim_ascii().is_empty() {
                break end;
            }
            self.consume_through(stream, end);
        };
        let mut widths = DELIMITERS.map(|delimiter| {
            let read = self.row.read(stream, (0, end), delimiter, usize::MAX);
            (read.map_or(0, |_| self.row.cells().len()), delimiter)
        });
        widths.sort_by_key(|&(width, _)| std::cmp::Reverse(width));
        let [(width, best), (next_width, next), ..] = widths;
        if width > 1 && width == next_width {
            let (best, next) = (char::from(best), char::from(next));
            let reason = format!(
                "either {best:?} or {next:?} may separate the columns; \
                 say which in a first line such as `sep={next}`"
            );
            return Err(Fault::new(Place::line(self.line), reason));
        }
        self.delimiter = best;
        Ok(true)
    }

    fn is_above_wider_row(&mut self, stream: &mut Stream) -> bool {
        let mut end = 0;
        let start = loop {
            let is_text = |byte: u8| !byte.is_ascii_whitespace() && !DELIMITERS.contains(&byte);
            let Some(start) = stream.find(end, is_text) else {
                return false;
            };
            let Some(line_end) = stream.line_end(start) else {
                return false;
            };
            end = line_end;
            // A title may go on over several lines of remarks.
            if stream.bytes()[start] != b'#' {
                break start;
            }
        };
        b",;\t".iter().any(|&delimiter| {
            self.row.read(stream, (start, end), delimiter, 0).is_ok() && self.row.filled() > 1
        })
    }

    fn next(&mut self, stream: &mut Stream, columns: usize) -> Option<Result<Place, Fault>> {
        loop {
            let place = Place::line(self.line);
            let Some(first_end) = stream.line_end(0) else {
                self.skip_line(stream);
                return Some(Err(too_large(place)));
            };
            // What a failed read leaves of a line may still look like a whole row.
            let is_remnant = stream.failure.is_some() && first_end == stream.bytes().len();
            if stream.bytes().is_empty() || is_remnant {
                return None;
            }
            let read = self
                .row
                .read(stream, (0, first_end), self.delimiter, columns);
            // A bad quote costs only its own line: the next is read afresh.
            self.consume_through(stream, read.unwrap_or(first_end));
            match read {
                Ok(_) if self.row.is_blank() => {}
                Ok(_) => return Some(Ok(place)),
                Err(reason) => return Some(Err(Fault::new(place, reason))),
            }
        }
    }

    fn skip_line(&mut self, stream: &mut Stream) {
        loop {
            match stream.line_end(0) {
                Some(end) => return self.consume_through(stream, end),
                None => stream.consume(stream.bytes().len()),
            }
        }
    }

    fn consume_through(&mut self, stream: &mut Stream, end: usize) {
        let len = stream.bytes().len().min(end + 1);
        self.line += memchr::memchr_iter(b'\n', &stream.bytes()[..len]).count() as u64;
        stream.consume(len);
    }
}
