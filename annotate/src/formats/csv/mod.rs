//! Turns the rows of a CSV file into JSON objects, keyed by its header.
//!
//! Invariant: a row that does not fit the header is refused rather than shifted or padded, and a
//! header that cannot be trusted stops the file.

mod cell;
mod layout;
mod numeral;
mod row;

use std::collections::HashSet;

use self::cell::{Convention, Typist};
use self::layout::Layout;
pub(crate) use self::layout::is_table;
use self::numeral::Readings;
use self::row::Row;
use super::{Context, Parser, Step};
use crate::bytes::{Stream, Window};
use crate::fault::excerpt;
use crate::object::Object;
use crate::{Fault, Format, Place};

/// How much of a file is studied for its layout, and for its decimal mark.
const LAYOUT_BYTES: usize = 64 << 10;
const NUMBER_BYTES: usize = 256 << 10;
/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;
const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];

pub(super) struct Csv {
    row: Row,
    columns: Vec<Column>,
    /// How many columns there are up to the last that has a name.
    named: usize,
    convention: Convention,
    /// The place of the last row, if it begins like a row of totals.
    totals: Option<Place>,
    /// The place of a header that holds values, until a row follows it.
    lone_values: Option<Place>,
}

struct Column {
    name: String,
    typist: Typist,
}

impl Csv {
    /// Reads up to the end of the header.
    pub(super) fn open(
        format: Format,
        stream: &mut Stream,
        context: &mut Context,
    ) -> Result<Self, Fault> {
        let delimiter = pass_preamble(format, stream, context)?;
        let mut csv = Self {
            row: Row::default(),
            columns: Vec::new(),
            named: 0,
            convention: Convention {
                delimiter,
                told: context.rules.decimal,
                proved: None,
                has_dotted_dates: false,
            },
            totals: None,
            lone_values: None,
        };
        if !context.rules.columns.is_empty() {
            let column = |name: &String| Column {
                name: name.clone(),
                typist: Typist::default(),
            };
            csv.columns = context.rules.columns.iter().map(column).collect();
            csv.named = csv.columns.len();
            csv.study(stream.sample(0, NUMBER_BYTES));
        } else if let Some(step) = csv.read_row(stream, usize::MAX) {
            let header = step.and_then(|place| csv.name_columns(place, context));
            header.map_err(|fault| Fault::fatal(fault.place, fault.reason))?;
            csv.study(stream.sample(0, NUMBER_BYTES));
        }
        Ok(csv)
    }

    fn name_columns(&mut self, place: Place, context: &mut Context) -> Result<(), Fault> {
        if self.row.width() > MOST_COLUMNS {
            return Err(Fault::new(
                place,
                format_args!("the header has over {MOST_COLUMNS} columns"),
            ));
        }
        let mut seen = HashSet::new();
        for cell in self.row.cells() {
            let name = context.decode(cell, place)?.trim().to_owned();
            if !name.is_empty() && !seen.insert(name.clone()) {
                let reason = format!("the header has two columns named {}", excerpt(&name));
                return Err(Fault::new(
                    place,
                    format_args!("{reason}; if it is on another line, see --header"),
                ));
            }
            self.columns.push(Column {
                name,
                typist: Typist::default(),
            });
        }
        self.named = self
            .columns
            .iter()
            .rposition(|it| !it.name.is_empty())
            .map_or(1, |last| last + 1);
        let mut names = self.columns.iter().map(|column| column.name.as_str());
        if let Some(value) =
            names.find(|name| crate::object::is_number(name) || crate::time::is_time(name))
        {
            self.lone_values = Some(place);
            context.warn(
                place,
                format_args!(
                    "{} is taken for a column's name; see --header, or --columns if there is none",
                    excerpt(value)
                ),
            );
        }
        Ok(())
    }

    /// Lets later rows settle what `1.400` in the first one means.
    fn study(&mut self, sample: &[u8]) {
        layout::visit_rows(sample, self.convention.delimiter, |_, row| {
            for (column, cell) in self.columns.iter_mut().zip(row.cells()) {
                if memchr::memchr2(b'.', b',', cell).is_some() {
                    let cell = String::from_utf8_lossy(cell);
                    column
                        .typist
                        .study(&cell, &Readings::of(&cell), &mut self.convention);
                    self.convention.has_dotted_dates |=
                        cell.get(2..3) == Some(".") && crate::time::is_time(&cell);
                }
            }
            true
        });
    }

    /// Reads the next row that is not blank.
    fn read_row(&mut self, stream: &mut Stream, columns: usize) -> Option<Step> {
        loop {
            let place = stream.place();
            let first_end = match stream.first_line()? {
                Ok(end) => end,
                Err(fault) => return Some(Err(fault)),
            };
            let read = self
                .row
                .read(stream, (0, first_end), self.convention.delimiter, columns);
            // A bad quote costs only its own line: the next is read afresh.
            stream.pass(read.unwrap_or(first_end) + 1);
            match read {
                Ok(_) if self.row.is_blank() => {}
                Ok(_) => return Some(Ok(place)),
                Err(reason) => return Some(Err(Fault::new(place, reason))),
            }
        }
    }

    fn write(&mut self, place: Place, context: &mut Context, json: &mut Vec<u8>) -> Step {
        let (row, named) = (&self.row, self.named);
        if row.width() < named || row.cells().skip(named).any(|cell| !cell.is_empty()) {
            let reason = format!(
                "the number of cells is {}, and in the header it is {named}; see --header and --columns",
                row.width()
            );
            return Err(Fault::new(place, reason));
        }
        let first = row
            .cells()
            .find(|cell| !cell.is_empty())
            .unwrap_or_default();
        let is_totals = TOTALS
            .iter()
            .any(|word| word.as_bytes().eq_ignore_ascii_case(first));
        self.totals = is_totals.then_some(place);
        let mut object = Object::new(json);
        for (number, (column, cell)) in (1..).zip(self.columns.iter_mut().zip(row.cells())) {
            let cell = context.decode(cell, place)?;
            if context.rules.is_null(&cell) {
                continue;
            }
            // R and pandas write their row labels under an empty first name.
            if column.name.is_empty() && number > 1 {
                let reason =
                    format!("cell {number} has a value, but its column has no name; see --header");
                return Err(Fault::new(place, reason));
            }
            column.typist.write(
                &cell,
                place.line,
                &mut self.convention,
                object.key(&column.name),
            );
        }
        Ok(place)
    }

    fn tell_doubts(&mut self, context: &mut Context) {
        for column in &mut self.columns {
            for (line, doubt) in column.typist.doubts(context.holds_time(&column.name)) {
                context.warn(
                    Place::line(line),
                    format_args!("in column {}, {doubt}", excerpt(&column.name)),
                );
            }
        }
        if let Some(place) = self.totals.take() {
            context.warn(
                place,
                "the last row looks like totals, and is read as an event like the others",
            );
        }
    }
}

impl Parser for Csv {
    fn next(
        &mut self,
        stream: &mut Stream,
        context: &mut Context,
        json: &mut Vec<u8>,
    ) -> Option<Step> {
        let Some(step) = self.read_row(stream, self.columns.len()) else {
            self.tell_doubts(context);
            let reason = "the only row holds values and no names; name its columns with --columns";
            return self
                .lone_values
                .take()
                .map(|place| Err(Fault::new(place, reason)));
        };
        self.lone_values = None;
        Some(step.and_then(|place| self.write(place, context, json)))
    }

    fn first_column(&self) -> Option<&str> {
        self.columns.first().map(|column| column.name.as_str())
    }
}

/// Passes all that stands above the header, and gives the delimiter.
fn pass_preamble(format: Format, stream: &mut Stream, context: &mut Context) -> Result<u8, Fault> {
    let mut told = context.rules.delimiter;
    let first = stream
        .line_end(0)
        .map(|end| stream.bytes()[..end].trim_ascii_start());
    if let Some(
        [b's', b'e', b'p', b'=', delimiter] | [b'"', b's', b'e', b'p', b'=', delimiter, b'"'],
    ) = first
    {
        told.get_or_insert(*delimiter);
        stream.pass_line();
    }
    while stream.place().line < context.rules.header.unwrap_or(0) {
        if stream.find(0, |_| true).is_none() {
            return Err(Fault::fatal(
                stream.place(),
                "the file ends before the line of --header",
            ));
        }
        stream.pass_line();
    }
    let place = stream.place();
    let sample = stream.sample(2, LAYOUT_BYTES);
    let tabs = (format == Format::Tsv).then(|| Layout::with(b'\t', sample));
    let layout = match (told, tabs) {
        (Some(delimiter), _) => Layout::with(delimiter, sample),
        (None, Some(tabs)) if context.rules.format.is_some() || !tabs.is_one_column() => tabs,
        (None, tabs) => match Layout::choose(sample) {
            Ok(layout) if layout.is_one_column() => tabs.unwrap_or(layout),
            Ok(layout) => layout,
            Err((one, other)) => {
                let reason = format!(
                    "either {one:?} or {other:?} may separate the columns; say which with --delimiter"
                );
                return Err(Fault::fatal(place, reason));
            }
        },
    };
    if context.rules.header.is_none()
        && context.rules.columns.is_empty()
        && layout.header() > layout.first()
    {
        stream.pass(layout.header());
        let doubt = "this line is taken for the header, and those above for a title; \
                     say which line it is with --header";
        context.warn(stream.place(), doubt);
    }
    Ok(layout.delimiter)
}
