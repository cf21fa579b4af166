//! Tables from files.
//!
//! Invariant: a table is taken whole or not at all. A watchlist that lacks a row fails silently.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use harken_lang::{Name, Object, Table, Value};
use harken_matcher::Scanner;

use super::file::Source;
use super::report::{Report, locate};
use harken_annotate::{Fault, Options};

/// A table is held in memory, and a small file may unpack to any size.
const TABLE_BYTES: usize = 512 << 20;

#[derive(clap::Args)]
pub(crate) struct TableFiles {
    /// Load a table from a file; its first column is the key
    #[arg(long = "table", value_name = "NAME=FILE", value_parser = named_file)]
    files: Vec<(Name, PathBuf)>,
}

fn named_file(text: &str) -> anyhow::Result<(Name, PathBuf)> {
    let (name, path) = text.split_once('=').context("expected NAME=FILE")?;
    Ok((name.parse()?, path.into()))
}

impl TableFiles {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(_, path)| path.as_path())
    }

    pub(crate) fn load(
        &self,
        options: &Options,
        report: &Report,
    ) -> anyhow::Result<Vec<(Name, Table)>> {
        let load = |(name, path): &(Name, PathBuf)| {
            Ok((name.clone(), read_table(path, options, report, |_| ())?))
        };
        self.files.iter().map(load).collect()
    }
}

/// Reads a table, and shows each row's JSON to `visit`.
pub(crate) fn read_table(
    path: &Path,
    options: &Options,
    report: &Report,
    mut visit: impl FnMut(&[u8]),
) -> anyhow::Result<Table> {
    let source = Source::open(path)?.reading(&options.clone().table());
    report.begin("loading", source.size());
    let mut reader = source.documents(report)?;
    let mut table = reader.first_column().map(Table::new);
    let (mut scanner, mut bytes) = (Scanner::new(&[]), 0);
    while let Some(step) = reader.advance() {
        let inserted = step.and_then(|place| {
            let row = read_object(&mut scanner, reader.json())
                .map_err(|error| Fault::new(place, error))?;
            let first_key = row.keys().next().map_or("", |key| key.as_str());
            let table = table.get_or_insert_with(|| Table::new(first_key));
            table.insert(row).map_err(|error| Fault::new(place, error))
        });
        inserted.map_err(|fault| anyhow!(locate(&source.name, fault.place, fault.reason)))?;
        bytes += reader.json().len();
        anyhow::ensure!(
            bytes <= TABLE_BYTES,
            "{} is over the limit of {} MiB for a table",
            source.name,
            TABLE_BYTES >> 20
        );
        visit(reader.json());
    }
    report.warn(&source.name, reader.take_warnings());
    Ok(table.unwrap_or_else(|| Table::new("key")))
}

/// Parses what the engine would take as an event, and refuses all else in the engine's words.
pub(crate) fn read_object(scanner: &mut Scanner, json: &[u8]) -> anyhow::Result<Object> {
    scanner.read(json)?;
    match Value::from_json(json)? {
        Value::Object(object) => Ok(Arc::unwrap_or_clone(object)),
        _ => anyhow::bail!("not a JSON object"),
    }
}
