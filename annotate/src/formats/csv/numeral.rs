//! Numbers as spreadsheets print them, with either decimal mark and with thousands set apart.

use crate::object::is_number;

/// What stands between thousands under either convention.
const GAPS: [char; 4] = ['\u{A0}', '\u{202F}', '\'', '’'];

/// A cell as a JSON number, if its decimal mark is a point and if that is a comma.
#[derive(Default)]
pub(super) struct Readings {
    pub(super) point: Option<String>,
    pub(super) comma: Option<String>,
}

impl Readings {
    pub(super) fn of(cell: &str) -> Self {
        let is_plausible = cell.ends_with(|c: char| c.is_ascii_digit())
            && cell.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '−');
        if !is_plausible || cell.parse::<std::net::Ipv4Addr>().is_ok() {
            return Self::default();
        }
        Self {
            point: read(cell, '.', ','),
            comma: read(cell, ',', '.'),
        }
    }

    /// The decimal mark that the cell proves. `1.234.567` proves none, as it may be a version.
    pub(super) fn proves(&self, cell: &str) -> Option<char> {
        match (&self.point, &self.comma) {
            (Some(_), None) => Some('.'),
            (None, Some(_)) if cell.contains(',') => Some(','),
            _ => None,
        }
    }
}

fn read(cell: &str, decimal: char, thousands: char) -> Option<String> {
    let unsigned = cell.strip_prefix(['-', '−']);
    let mut number = String::from(if unsigned.is_some() { "-" } else { "" });
    let digits = unsigned.unwrap_or(cell);
    let (whole, fraction) = digits
        .split_once(decimal)
        .map_or((digits, None), |(a, b)| (a, Some(b)));
    // With plain spaces and no fraction, it is as likely a telephone number.
    let is_gap = |c: char| c == thousands || GAPS.contains(&c) || c == ' ' && fraction.is_some();
    let is_grouped = whole.contains(is_gap);
    for (at, group) in whole.split(is_gap).enumerate() {
        let sizes = if at == 0 { 1..=3 } else { 3..=3 };
        if is_grouped
            && !(sizes.contains(&group.len()) && group.bytes().all(|it| it.is_ascii_digit()))
        {
            return None;
        }
        number.push_str(group);
    }
    if let Some(fraction) = fraction {
        number.extend([".", fraction]);
    }
    is_number(&number).then_some(number)
}
