//! Markdown tables, printed a row at a time since rows are slow to come.

use std::borrow::Borrow;

pub(crate) fn begin(title: &str, caption: &str, columns: &[&str]) {
    println!("\n## {title}\n\n{caption}\n");
    row(columns);
    println!("|{}", "---|".repeat(columns.len()));
}

pub(crate) fn row(cells: &[impl Borrow<str>]) {
    println!("| {} |", cells.join(" | "));
}

/// Three significant digits at most: `0.0213`, `53.3`, `214`, `3.4k`, `1M`.
pub(crate) fn figure(value: f64) -> String {
    let (scaled, suffix) = match value {
        999_500.0.. => (value / 1e6, "M"),
        999.5.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let decimals = (2.0 - scaled.log10().floor()).clamp(0.0, 6.0) as usize;
    let digits = format!("{scaled:.decimals$}");
    match decimals {
        0 => digits + suffix,
        _ => format!(
            "{}{suffix}",
            digits.trim_end_matches('0').trim_end_matches('.')
        ),
    }
}

pub(crate) fn verdict(target: &str, is_met: bool) -> String {
    format!("{target}: {}", if is_met { "met" } else { "**missed**" })
}
