//! Splits one row of delimited text into cells.
//!
//! The `csv` crate is not used because it must trust every quote: one that is never closed
//! silently takes the rest of the file with it, and one after a stray space is not seen at all.

use crate::bytes::Window;

/// The cells of a row, unquoted and without the spaces around them.
#[derive(Default)]
pub(super) struct Row {
    text: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BadRow {
    #[error("a quote is never closed")]
    OpenQuote,
    #[error("a quoted cell goes on after its closing quote; write a quote inside a cell as \"\"")]
    TextAfterQuote,
}

impl Row {
    /// Reads the row whose first line is `start..end`, and gives the place where its last line
    /// ends. No cell past the first `columns` may span lines, which bounds what a stray quote costs.
    pub(super) fn read(
        &mut self,
        window: &mut impl Window,
        (mut at, mut end): (usize, usize),
        delimiter: u8,
        columns: usize,
    ) -> Result<usize, BadRow> {
        self.text.clear();
        self.ends.clear();
        let blanks = |rest: &[u8]| {
            let is_blank = |&&byte: &&u8| matches!(byte, b' ' | b'\t') && byte != delimiter;
            rest.iter().take_while(is_blank).count()
        };
        loop {
            at += blanks(&window.bytes()[at..end]);
            let rest = &window.bytes()[at..end];
            if rest.starts_with(b"\"") {
                let may_span = self.ends.len() < columns;
                (at, end) = self.read_quoted(window, (at + 1, end), may_span)?;
                at += blanks(&window.bytes()[at..end]);
            } else {
                let len = memchr::memchr(delimiter, rest).unwrap_or(rest.len());
                self.text.extend_from_slice(rest[..len].trim_ascii_end());
                at += len;
            }
            self.ends.push(self.text.len());
            match window.bytes()[at..end].first() {
                None => return Ok(end),
                Some(&byte) if byte == delimiter => at += 1,
                Some(_) => return Err(BadRow::TextAfterQuote),
            }
        }
    }

    /// Gives what is left of the line on which the quote closes.
    fn read_quoted(
        &mut self,
        window: &mut impl Window,
        (mut at, mut end): (usize, usize),
        may_span: bool,
    ) -> Result<(usize, usize), BadRow> {
        loop {
            let rest = &window.bytes()[at..end];
            if let Some(quote) = memchr::memchr(b'"', rest) {
                self.text.extend_from_slice(&rest[..quote]);
                if rest.get(quote + 1) != Some(&b'"') {
                    return Ok((at + quote + 1, end));
                }
                self.text.push(b'"');
                at += quote + 2;
            } else if may_span && end < window.bytes().len() {
                self.text.extend_from_slice(&window.bytes()[at..=end]);
                at = end + 1;
                end = window.line_end(at).ok_or(BadRow::OpenQuote)?;
            } else {
                return Err(BadRow::OpenQuote);
            }
        }
    }

    pub(super) fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.ends.len()).map(|cell| {
            let start = cell.checked_sub(1).map_or(0, |before| self.ends[before]);
            &self.text[start..self.ends[cell]]
        })
    }

    pub(super) fn width(&self) -> usize {
        self.ends.len()
    }

    /// A code fence, which comes along when a table is copied from a page, counts as nothing.
    pub(super) fn is_blank(&self) -> bool {
        self.text.is_empty() || self.ends.len() == 1 && matches!(&self.text[..], b"```" | b"```csv")
    }

    /// How many cells hold something.
    pub(super) fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }
}
