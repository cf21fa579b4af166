//! Tells from a file's first rows what separates its cells, and which row is its header.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::row::Row;
use crate::bytes::Window;
use crate::object::is_number;
use crate::time::is_time;

const DELIMITERS: [u8; 4] = *b",;\t|";
const ROWS: usize = 60;

/// What one row looks like.
struct Shape {
    start: usize,
    cells: usize,
    filled: usize,
    is_remark: bool,
    /// A remark with a space after its mark, which is no column named `#`.
    is_sentence: bool,
    /// R and pandas leave the first name empty, above their row labels.
    lacks_only_first: bool,
    has_values: bool,
    has_twins: bool,
}

/// The first rows, as one delimiter cuts them.
pub(super) struct Layout {
    pub(super) delimiter: u8,
    rows: Vec<Shape>,
    /// The table's width, and how many of the rows have it.
    width: usize,
    agreeing: usize,
}

/// Shows each row of a sample that is not blank to `visit`, until that gives false.
pub(super) fn visit_rows(
    mut sample: &[u8],
    delimiter: u8,
    mut visit: impl FnMut(usize, &Row) -> bool,
) {
    let (mut row, mut start, mut may_span) = (Row::default(), 0, usize::MAX);
    while start < sample.len() {
        let first_end = sample.line_end(start).unwrap_or(sample.len());
        let read = row.read(&mut sample, (start, first_end), delimiter, may_span);
        match read {
            Ok(_) if !row.is_blank() && !visit(start, &row) => return,
            Ok(_) => {}
            // Following every stray quote to the sample's end would be quadratic.
            Err(_) => may_span = 0,
        }
        start = read.unwrap_or(first_end) + 1;
    }
}

/// Whether a text with no telling name is a table, and not prose with commas.
/// Where `is_doubtful`, as in a `.log` or a `.txt`, its header must look like names.
pub(crate) fn is_table(sample: &[u8], is_doubtful: bool) -> bool {
    let is_prose = |layout: &Layout| {
        let header = sample[layout.header()..]
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        let has_clauses = layout.delimiter == b',' && header.windows(2).any(|pair| pair == b", ");
        let has_time = header
            .windows(2)
            .any(|pair| pair[0] == b':' && pair[1].is_ascii_digit());
        has_clauses && header.ends_with(b".") || is_doubtful && (has_clauses || has_time)
    };
    let [best, ..] = Layout::ranked(sample);
    sample.starts_with(b"sep=")
        || best.width > 1
            && best.agreeing >= 2
            && 2 * best.agreeing > best.rows.len()
            && !is_prose(&best)
}

impl Layout {
    pub(super) fn with(delimiter: u8, sample: &[u8]) -> Self {
        let mut rows = Vec::new();
        visit_rows(sample, delimiter, |start, row| {
            let texts = || row.cells().filter(|cell| !cell.is_empty());
            let is_value =
                |cell| str::from_utf8(cell).is_ok_and(|cell| is_number(cell) || is_time(cell));
            let mut seen = HashSet::new();
            rows.push(Shape {
                start,
                cells: row.width(),
                filled: row.filled(),
                is_remark: sample[start] == b'#',
                is_sentence: sample[start..].starts_with(b"# ") && row.cells().next() != Some(b"#"),
                lacks_only_first: row.filled() + 1 == row.width()
                    && row.cells().next() == Some(b""),
                has_values: texts().any(is_value),
                has_twins: !texts().take(1 << 16).all(|cell| seen.insert(cell)),
            });
            rows.len() < ROWS
        });
        let mut counts = BTreeMap::new();
        rows.iter()
            .for_each(|row| *counts.entry(row.cells).or_insert(0) += 1);
        let shared = counts.into_iter().filter(|&(_, count)| count > 1);
        let likeliest = shared.max_by_key(|&(width, count)| width * count);
        let (width, agreeing) = likeliest.unwrap_or((rows.first().map_or(1, |row| row.cells), 1));
        Self {
            delimiter,
            rows,
            width,
            agreeing,
        }
    }

    /// The layout in which most rows agree, or two delimiters that do equally well.
    pub(super) fn choose(sample: &[u8]) -> Result<Self, (char, char)> {
        let [best, next, ..] = Self::ranked(sample);
        match best.width > 1 && best.merit() == next.merit() {
            true => Err((best.delimiter.into(), next.delimiter.into())),
            false => Ok(best),
        }
    }

    fn ranked(sample: &[u8]) -> [Self; 4] {
        let mut layouts = DELIMITERS.map(|delimiter| Self::with(delimiter, sample));
        layouts.sort_by_key(|layout| Reverse(layout.merit()));
        layouts
    }

    /// A header that is as wide as the rows counts most: decimal commas are in no header.
    fn merit(&self) -> (bool, usize, usize) {
        let start = self.header();
        let header = self.rows.iter().find(|row| row.start == start);
        match header {
            Some(header) if self.width > 1 => (
                header.cells > 1 && (!header.has_values || start == self.rows[0].start),
                self.agreeing,
                self.width,
            ),
            _ => (false, 0, 0),
        }
    }

    pub(super) fn is_one_column(&self) -> bool {
        self.width == 1
    }

    /// Where the first row that is not blank begins.
    pub(super) fn first(&self) -> usize {
        self.rows.first().map_or(0, |row| row.start)
    }

    /// Where the header begins: below the rows that fill too little of the table's width, if what
    /// stands there can be a header.
    pub(super) fn header(&self) -> usize {
        let full = self.rows.iter().filter(|row| row.cells == self.width);
        let widest = full.map(|row| row.filled).max().unwrap_or(1);
        let is_title = |row: &&Shape| {
            let is_narrow = 2 * row.filled <= widest || row.cells < self.width && row.filled <= 2;
            (is_narrow || row.is_sentence || row.is_remark && row.cells != self.width)
                && !row.lacks_only_first
        };
        let titles = self.rows.iter().take_while(is_title).count();
        let are_plain = self.rows[..titles]
            .iter()
            .all(|row| row.filled == 1 || row.is_remark && row.cells != self.width);
        match self.rows.get(titles) {
            // Years may name columns, but a row of data must not be taken for names.
            Some(row) if !row.has_twins && (!row.has_values || are_plain && widest > 2) => {
                row.start
            }
            _ => self.first(),
        }
    }
}
