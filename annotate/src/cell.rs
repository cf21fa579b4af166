//! Gives a CSV cell its type, and notices where that may not be what its writer meant.

use std::borrow::Cow;

use harken_lang::Value;

/// Types the cells of one column.
#[derive(Default)]
pub(crate) struct Typist {
    /// The first text that looks like something else, with its line and what to do about it.
    lookalike: Option<(u64, String)>,
    /// The first number like `1,234`, and whether another has shown that the mark is decimal.
    ambiguous: Option<(u64, String)>,
    is_settled: bool,
}

impl Typist {
    /// Appends a cell that is not empty as JSON. Spreadsheets separate with semicolons exactly
    /// where they write a decimal comma.
    pub(crate) fn write(&mut self, cell: &str, line: u64, semicolons: bool, json: &mut Vec<u8>) {
        let spelled = match cell.contains(',') && semicolons {
            true => Cow::Owned(cell.replacen(',', ".", 1)),
            false => Cow::Borrowed(cell),
        };
        if let Some(Value::Number(_) | Value::Bool(_)) = Value::from_cell(&spelled) {
            // As it was spelled, so that no digit of a long number is lost.
            json.extend_from_slice(spelled.as_bytes());
            if semicolons
                && let Some((whole, fraction)) = spelled.trim_start_matches('-').split_once('.')
            {
                self.is_settled |= whole == "0" || whole.len() > 3 || fraction.len() != 3;
                self.ambiguous.get_or_insert_with(|| {
                    (
                        line,
                        format!("`{cell}` is read as {spelled}, not as thousands"),
                    )
                });
            }
            return;
        }
        serde_json::to_writer(json, cell).expect("a vector takes any write");
        if self.lookalike.is_none() {
            self.lookalike =
                advice(cell).map(|advice| (line, format!("`{cell}` is read as text; {advice}")));
        }
    }

    /// The doubts so far, each with its line.
    pub(crate) fn doubts(&self) -> impl Iterator<Item = &(u64, String)> {
        self.lookalike
            .iter()
            .chain(self.ambiguous.iter().filter(|_| !self.is_settled))
    }
}

/// For text that was probably meant as a number or a Boolean.
fn advice(cell: &str) -> Option<&'static str> {
    if cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false") {
        return Some("a Boolean is written `true` or `false`");
    }
    let is_dressing = |c: char| ",'’ \u{A0}\u{202F}−()$€£%．".contains(c);
    let digits = cell.trim_matches('-');
    let is_number = digits.chars().all(|c| c.is_numeric() || c == '.' || is_dressing(c))
        && digits.contains(char::is_numeric)
        // Plain digits and dots that are no number are a postal code, a version or an address.
        && (cell.ends_with('-') || digits.contains(|c: char| !c.is_ascii_digit() && c != '.'));
    is_number.then_some("a number is written like `-1234.5`")
}
