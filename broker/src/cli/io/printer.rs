//! Prints results: an envelope a line, CSV, or a table.
//!
//! Results gather until [`Printer::flush`], or until there are enough for one large write.

use std::io::{self, IsTerminal};

use harken_lang::{Object, Text, Time, Value};

use super::envelope::Envelope;
use super::grid::{self, Grid};
use super::listing::print;
use super::report::Report;
use super::sheet::Sheet;

const BATCH_BYTES: usize = 64 << 10;
const CELL_CHARS: usize = 48;
/// How wide a table may be where no terminal sets a limit.
const FILE_WIDTH: usize = 400;

/// The flags that choose how results are printed.
#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Output {
    /// How to print results [default: a table on a terminal, else json]
    #[arg(short, long, value_name = "STYLE")]
    output: Option<Style>,
    /// The same as --output json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Style {
    /// An envelope a line
    #[value(aliases = ["jsonl", "ndjson"])]
    Json,
    /// A header and rows, safe to open in a spreadsheet
    Csv,
    /// Aligned columns
    Table,
}

impl Output {
    pub(crate) const JSON: Self = Self {
        output: None,
        json: true,
    };
}

pub(crate) struct Printer {
    lines: Vec<u8>,
    /// At most one of these two is set.
    table: Option<Table>,
    sheet: Option<Sheet>,
    /// The size of the results that wait in `lines` or in `table`.
    pending: usize,
    report: Report,
    /// Kept for [`Printer::check`], because the engine's sink cannot fail.
    failure: Option<anyhow::Error>,
}

impl Printer {
    pub(crate) fn new(Output { output, json }: Output, report: &Report) -> Self {
        let usual = if json || !io::stdout().is_terminal() {
            Style::Json
        } else {
            Style::Table
        };
        let style = output.unwrap_or(usual);
        Self {
            lines: Vec::new(),
            table: (style == Style::Table).then(Table::default),
            sheet: (style == Style::Csv).then(Sheet::new),
            pending: 0,
            report: report.clone(),
            failure: None,
        }
    }

    pub(crate) fn push(&mut self, result: &Envelope) {
        if let Some(sheet) = &mut self.sheet {
            self.failure = self.failure.take().or_else(|| sheet.push(result).err());
            return;
        }
        match &mut self.table {
            Some(table) => table.push(result),
            None => result.write_line(&mut self.lines),
        }
        self.pending += result.subject.len() + result.data.len();
        if self.pending >= BATCH_BYTES {
            self.flush();
        }
    }

    /// To be called when the results end, and when they fall silent.
    pub(crate) fn flush(&mut self) {
        if let Some(sheet) = &mut self.sheet {
            self.failure = self
                .failure
                .take()
                .or_else(|| self.report.aside(|| sheet.flush().err()));
        }
        if std::mem::take(&mut self.pending) == 0 {
            return;
        }
        if let Some(table) = &mut self.table {
            let width = console::Term::stdout()
                .size_checked()
                .map(|(_, width)| width.into());
            table.write(&mut self.lines, width.unwrap_or(FILE_WIDTH));
        }
        if self.failure.is_none() {
            let write = || print(&self.lines).err();
            self.failure = if io::stdout().is_terminal() {
                self.report.aside(write)
            } else {
                write()
            };
        }
        self.lines.clear();
    }

    /// Whether a flush now would fix the columns of CSV.
    pub(crate) fn lacks_header(&self) -> bool {
        self.sheet.as_ref().is_some_and(Sheet::lacks_header)
    }

    /// Fails if a write has.
    pub(crate) fn check(&mut self) -> anyhow::Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}

#[derive(Default)]
struct Table {
    grid: Grid,
    /// The fields that have a column of their own.
    fields: Vec<Text>,
    rows: Vec<Row>,
}

struct Row {
    time: Option<Time>,
    topic: String,
    data: Object,
}

impl Table {
    fn push(&mut self, result: &Envelope) {
        let mut data = match Value::from_json(result.data) {
            Ok(Value::Object(data)) => Object::clone(&data),
            _ => Object::from_iter([(
                "data".into(),
                String::from_utf8_lossy(result.data).as_ref().into(),
            )]),
        };
        // The time has its own column.
        data.retain(|_, value| {
            result.time.is_none()
                || value.as_str().and_then(|text| text.parse().ok()) != result.time
        });
        let topic = result
            .subject
            .strip_prefix("topics.default.")
            .unwrap_or(result.subject);
        self.rows.push(Row {
            time: result.time,
            topic: topic.to_owned(),
            data,
        });
    }

    /// Gives each field a column, unless that is wider than `width` and than one column for all.
    fn write(&mut self, out: &mut Vec<u8>, width: usize) {
        for field in self.rows.iter().flat_map(|row| row.data.keys()) {
            if self.fields.len() < width && !self.fields.contains(field) {
                self.fields.push(field.clone());
            }
        }
        let spread = self.lay_out(&self.fields, |data| {
            self.fields
                .iter()
                .map(|field| data.get(field).map(cell).unwrap_or_default())
                .collect()
        });
        let packed = self.lay_out(&["DATA".into()], |data| vec![pairs(data)]);
        let has_every_field = self.fields.len() < width;
        let fits =
            grid::width(&spread.0, &spread.1) <= width.max(grid::width(&packed.0, &packed.1));
        let (header, cells) = if has_every_field && fits {
            spread
        } else {
            packed
        };
        self.grid.write(out, &header, &cells);
        self.rows.clear();
    }

    /// The header and the cells: time, topic, and then these columns.
    fn lay_out(
        &self,
        columns: &[Text],
        cells: impl Fn(&Object) -> Vec<String>,
    ) -> (Vec<String>, Vec<Vec<String>>) {
        let untimed = usize::from(self.rows.iter().all(|row| row.time.is_none()));
        let header = ["TIME", "TOPIC"]
            .into_iter()
            .chain(columns.iter().map(Text::as_str));
        let line = |row: &Row| {
            let time = row.time.map(|time| time.to_string()).unwrap_or_default();
            [time, row.topic.clone()]
                .into_iter()
                .chain(cells(&row.data))
                .skip(untimed)
                .collect()
        };
        (
            header.skip(untimed).map(str::to_owned).collect(),
            self.rows.iter().map(line).collect(),
        )
    }
}

/// An object as `name=value name=value`.
pub(crate) fn pairs(data: &Object) -> String {
    let pairs: Vec<_> = data
        .iter()
        .map(|(name, value)| format!("{name}={}", cell(value)))
        .collect();
    pairs.join("  ")
}

fn cell(value: &Value) -> String {
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    match text.char_indices().nth(CELL_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
