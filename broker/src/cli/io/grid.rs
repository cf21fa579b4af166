//! Aligned columns for people to read.
//!
//! Invariant: no text from an event reaches a terminal with its control characters.

use console::{Alignment, measure_text_width, pad_str, style};

const GAP: &str = "  ";

/// Columns that only ever widen, so that rows printed later line up with those before.
#[derive(Default)]
pub(crate) struct Grid {
    header: Vec<String>,
    widths: Vec<usize>,
}

impl Grid {
    /// Appends the rows, under their header unless they can go on under the last one.
    pub(crate) fn write(&mut self, out: &mut Vec<u8>, header: &[String], rows: &[Vec<String>]) {
        let mut widths = widths(header, rows);
        let is_same_table = header == self.header;
        if is_same_table {
            widths
                .iter_mut()
                .zip(&self.widths)
                .for_each(|(new, old)| *new = (*new).max(*old));
        }
        // The last column is not padded, so its width moves nothing.
        let padded = widths.len().saturating_sub(1);
        if !is_same_table || widths[..padded] != self.widths[..padded] {
            let gap = if self.header.is_empty() { "" } else { "\n" };
            out.extend(format!("{gap}{}\n", style(line(header, &widths)).bold()).bytes());
        }
        for row in rows {
            out.extend(line(row, &widths).bytes().chain([b'\n']));
        }
        (self.header, self.widths) = (header.to_vec(), widths);
    }
}

/// How many characters wide these rows would be.
pub(crate) fn width(header: &[String], rows: &[Vec<String>]) -> usize {
    widths(header, rows)
        .iter()
        .map(|width| width + GAP.len())
        .sum()
}

fn widths(header: &[String], rows: &[Vec<String>]) -> Vec<usize> {
    let widest = |column: usize| {
        let cells = rows.iter().map(|row| &row[column]).chain([&header[column]]);
        cells
            .map(|cell| measure_text_width(&harmless(cell)))
            .max()
            .unwrap_or(0)
    };
    (0..header.len()).map(widest).collect()
}

fn line(cells: &[String], widths: &[usize]) -> String {
    let pad = |(cell, &width): (&String, _)| {
        pad_str(&harmless(cell), width, Alignment::Left, None).into_owned()
    };
    let cells: Vec<_> = cells.iter().zip(widths).map(pad).collect();
    cells.join(GAP).trim_end().to_owned()
}

/// Spells out the characters that could move the cursor, recolour the screen or reorder the text.
pub(crate) fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The same for text that keeps its layout, so that a printed query or policy can be read again.
pub(crate) fn harmless_lines(text: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split('\t').map(harmless)).join("\t");
    Vec::from_iter(text.replace("\r\n", "\n").split('\n').map(line)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_layout_and_no_other_control_character() {
        assert_eq!(harmless_lines("a\r\n\tb\rc\x1b\n"), "a\n\tb\\rc\\u{1b}\n");
    }
}
