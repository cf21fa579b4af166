//! Prints what a command has to tell: JSON for programs, text or a table for people.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use super::envelope::write_on_one_line;
use super::grid::{Grid, harmless_lines};
use crate::cli::exit::unwritable;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON, one object a line
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    /// Prints each item as JSON, or else as a paragraph.
    pub(crate) fn paragraphs<T: Serialize + Display>(
        self,
        items: impl IntoIterator<Item = T>,
    ) -> anyhow::Result<()> {
        if self.json {
            return json_lines(items);
        }
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            let gap = if index == 0 { "" } else { "\n" };
            print_line(format_args!("{gap}{}", item.to_string().trim_end()))
        })
    }

    /// Prints each item as JSON, or else as a row of a table.
    pub(crate) fn table<T: Serialize, const N: usize>(
        self,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        if self.json {
            return json_lines(items);
        }
        let rows: Vec<_> = items.iter().map(|item| row(item).to_vec()).collect();
        let mut out = Vec::new();
        Grid::default().write(&mut out, &header.map(str::to_owned), &rows);
        print(&out)
    }
}

pub(crate) fn json_lines(items: impl IntoIterator<Item = impl Serialize>) -> anyhow::Result<()> {
    let (mut out, mut line) = (io::BufWriter::new(io::stdout().lock()), Vec::new());
    for item in items {
        // An event stands in a reply as it was published, line breaks and all.
        line.clear();
        write_on_one_line(&mut line, &serde_json::to_vec(&item)?);
        line.push(b'\n');
        out.write_all(&line).map_err(unwritable)?;
    }
    out.flush().map_err(unwritable)
}

pub(crate) fn print_line(text: impl Display) -> anyhow::Result<()> {
    print_styled(harmless_lines(&text.to_string()))
}

/// Only for our own text, whose control characters are colours.
pub(crate) fn print_styled(text: impl Display) -> anyhow::Result<()> {
    print(format!("{text}\n").as_bytes())
}

pub(crate) fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes)
        .and_then(|()| out.flush())
        .map_err(unwritable)
}
