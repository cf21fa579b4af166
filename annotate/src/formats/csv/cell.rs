//! Gives a CSV cell its type, and notices where that may not be what its writer meant.

use super::numeral::Readings;
use crate::fault::excerpt;
use crate::object::{self, boolean, is_number};
use crate::time::is_time;

/// What spreadsheets that separate with semicolons call true and false.
const BOOLEANS: [(&str, &str); 3] = [("WAHR", "FALSCH"), ("VRAI", "FAUX"), ("VERDADERO", "FALSO")];
const LIKELY_NULLS: [&str; 8] = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"];

/// How one file writes its numbers.
pub(super) struct Convention {
    pub(super) delimiter: u8,
    /// The decimal mark that `--decimal` gives.
    pub(super) told: Option<char>,
    /// The decimal mark that cells have proved. A comma overrules a point, which versions have too.
    pub(super) proved: Option<char>,
    /// Whether a date is written `31.01.2013`, as it mostly is where the decimal mark is a comma.
    pub(super) has_dotted_dates: bool,
}

/// Types the cells of one column.
#[derive(Default)]
pub(super) struct Typist {
    proved: Option<char>,
    numbers: u64,
    texts: u64,
    /// The first of each, with its line: a text, a text that looks like something else, a date, and
    /// a number whose mark was guessed.
    text: Option<(u64, String)>,
    lookalike: Option<(u64, String)>,
    date: Option<(u64, String)>,
    guess: Option<(u64, String)>,
}

impl Typist {
    /// Learns what a cell proves of the decimal mark.
    pub(super) fn study(&mut self, cell: &str, readings: &Readings, file: &mut Convention) {
        // Between commas, a quoted `1,5` is as likely a list.
        let mark = readings
            .proves(cell)
            .filter(|&mark| mark == '.' || file.delimiter != b',');
        if let Some(mark) = mark {
            for proved in [&mut self.proved, &mut file.proved] {
                *proved = Some(proved.filter(|&it| it == ',').unwrap_or(mark));
            }
        }
    }

    /// Appends a cell that is not empty as JSON.
    pub(super) fn write(
        &mut self,
        cell: &str,
        line: u64,
        file: &mut Convention,
        json: &mut Vec<u8>,
    ) {
        // As it was spelled, so that no digit of a long number is lost.
        if is_number(cell)
            && (!cell.contains('.') || file.delimiter == b',' && file.told != Some(','))
        {
            self.numbers += 1;
            return json.extend_from_slice(cell.as_bytes());
        }
        if let Some(number) = self.number(cell, line, file) {
            self.numbers += 1;
            return json.extend_from_slice(number.as_bytes());
        }
        if let Some(number) = loosely(cell) {
            self.numbers += 1;
            return json.extend_from_slice(number.as_bytes());
        }
        let local = BOOLEANS
            .iter()
            .find(|(yes, no)| file.delimiter == b';' && [*yes, *no].contains(&cell));
        if let Some(truth) = boolean(cell).or(local.map(|(yes, _)| *yes == cell)) {
            return object::write(json, truth);
        }
        object::write(json, cell);
        self.note_text(cell, line);
    }

    fn number(&mut self, cell: &str, line: u64, file: &mut Convention) -> Option<String> {
        let readings = Readings::of(cell);
        self.study(cell, &readings, file);
        let known = file.told.or(self.proved).or(file.proved);
        let (point, comma) = match (readings.point, readings.comma) {
            (Some(point), Some(comma)) if point != comma => (point, comma),
            (None, Some(comma)) if known == Some(',') => {
                if file.told.is_none() && file.delimiter != b';' {
                    self.guess(cell, &comma, line);
                }
                return Some(comma);
            }
            (point, _) => return point,
        };
        let mark = match (known, file.delimiter) {
            (Some(mark), _) => return Some(if mark == ',' { comma } else { point }),
            (None, b';') if file.has_dotted_dates || cell.contains(',') => ',',
            (None, b';') => '.',
            (None, _) => return (!cell.contains(',')).then_some(point),
        };
        let number = if mark == ',' { comma } else { point };
        self.guess(cell, &number, line);
        Some(number)
    }

    fn guess(&mut self, cell: &str, number: &str, line: u64) {
        self.guess.get_or_insert_with(|| {
            (
                line,
                format!(
                    "{} is read as {number:.60}; say which mark is decimal with --decimal",
                    excerpt(cell)
                ),
            )
        });
    }

    fn note_text(&mut self, cell: &str, line: u64) {
        // A postal code is text for its leading zero, and that is no surprise.
        if cell.bytes().all(|byte| byte.is_ascii_digit()) {
            if cell.len() <= 2 {
                let doubt = || {
                    (
                        line,
                        format!("`{cell}` is read as text, for its leading zero"),
                    )
                };
                self.lookalike.get_or_insert_with(doubt);
            }
            return;
        }
        self.texts += 1;
        if self.text.is_none() {
            self.text = Some((line, cell.chars().take(61).collect()));
            if is_time(cell) && cell.as_bytes().get(4) != Some(&b'-') {
                let doubt =
                    "is read as text, not as a date; only the field of --time is read as one";
                self.date = Some((line, format!("{} {doubt}", excerpt(cell))));
            }
        }
        if self.lookalike.is_none()
            && let Some(advice) = advice(cell)
        {
            self.lookalike = Some((line, format!("{} is read as text; {advice}", excerpt(cell))));
        }
    }

    /// The doubts about the whole column, each with its line.
    pub(super) fn doubts(&mut self, holds_time: bool) -> impl Iterator<Item = (u64, String)> {
        let is_stray = |text: &str| {
            self.numbers >= self.texts
                || self.numbers > 0 && LIKELY_NULLS.iter().any(|it| it.eq_ignore_ascii_case(text))
        };
        let stray = self.text.take().filter(|(_, text)| is_stray(text)).map(|(line, text)| {
            (line, format!("{} is text among numbers; if it stands for a missing value, name it with --null", excerpt(&text)))
        });
        let text = self.lookalike.take().or(stray).or(self.date.take());
        text.filter(|_| !holds_time)
            .into_iter()
            .chain(self.guess.take())
    }
}

/// `.25`, `-.5`, `5.` and `+5` as JSON. Many digits after a plus are a telephone number.
fn loosely(cell: &str) -> Option<String> {
    let digits = cell.strip_prefix(['+', '-']).unwrap_or(cell);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_telephone = cell.starts_with('+') && whole.len() > 6;
    if is_telephone
        || digits.len() < 2 && whole.is_empty()
        || !digits.bytes().all(|it| it.is_ascii_digit() || it == b'.')
    {
        return None;
    }
    let sign = if cell.starts_with('-') { "-" } else { "" };
    let whole = if whole.is_empty() { "0" } else { whole };
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{sign}{whole}{point}{fraction}")).filter(|number| is_number(number))
}

/// For text that was probably meant as a number.
fn advice(cell: &str) -> Option<&'static str> {
    if Readings::of(cell).comma.is_some() {
        return Some("if it is a number, say which mark is decimal with --decimal");
    }
    let is_unit = |word: &str| {
        (1..=4).contains(&word.chars().count())
            && word.chars().all(|c| c.is_alphabetic() || c == '°')
    };
    let has_unit = cell
        .split_once(' ')
        .is_some_and(|(number, unit)| is_number(number) && is_unit(unit));
    let is_dressing = |c: char| ",'’ \u{A0}\u{202F}−()$€£%．".contains(c);
    let digits = cell.trim_matches('-');
    let is_dressed = digits.chars().all(|c| c.is_numeric() || c == '.' || is_dressing(c))
        && digits.contains(char::is_numeric)
        // Plain digits and dots that are no number are a postal code, a version or an address.
        && (cell.ends_with('-') || digits.contains(|c: char| !c.is_ascii_digit() && c != '.'));
    (has_unit || is_dressed).then_some("a number is written like `-1234.5`")
}
