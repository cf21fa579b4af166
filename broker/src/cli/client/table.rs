//! `harken table`: the tables that queries look into.

use std::path::{Path, PathBuf};

use harken_lang::{Name, Object, Value};
use harken_matcher::Scanner;
use harken_sdk::{Client, TableInfo};
use serde_json::value::RawValue;

use super::Connection;
use crate::cli::counted;
use crate::cli::exit::{bad_call, note};
use crate::cli::io::envelope::write_on_one_line;
use crate::cli::io::listing::Format;
use crate::cli::io::query::binding;
use crate::cli::io::reading::Reading;
use crate::cli::io::report::Report;
use crate::cli::io::rows::{read_object, read_table};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken table put staff staff.csv
  harken table set staff name=ann team=red level=3
  harken table rm staff ann")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Create or replace a table, in one step
    Put {
        /// The table's name
        name: Name,
        /// CSV, JSON or another format; the first column is the key
        file: PathBuf,
        #[command(flatten)]
        reading: Box<Reading>,
    },
    /// Add a row, or replace the one with its key
    Set {
        /// The table's name
        name: Name,
        /// One JSON object, or COLUMN=VALUE for each column
        #[arg(required = true)]
        row: Vec<String>,
    },
    /// List the tables
    Ls(Format),
    /// Remove a table, or one of its rows
    Rm {
        /// The table's name
        name: Name,
        /// The key of the row
        #[arg(allow_negative_numbers = true)]
        key: Option<String>,
    },
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let table = match args.command {
        Command::Put {
            name,
            file,
            reading,
        } => put(&client, &name, &file, &reading).await?,
        Command::Set { name, row } => {
            let row = read_row(&row)
                .map_err(|error| bad_call(format!("the row cannot be read: {error}")))?;
            client
                .set_row(name.as_str(), Value::Object(row.into()))
                .await?
        }
        Command::Rm {
            name,
            key: Some(key),
        } => client.remove_row(name.as_str(), key).await?,
        Command::Rm { name, key: None } => {
            client.remove_table(name.as_str()).await?;
            note(format_args!("removed the table {name}"));
            return Ok(());
        }
        Command::Ls(format) => {
            let row = |table: &TableInfo| {
                [
                    table.name.clone(),
                    table.key.clone(),
                    table.rows.to_string(),
                ]
            };
            return format.table(&client.tables().await?, ["TABLE", "KEY", "ROWS"], row);
        }
    };
    note(format_args!(
        "the table {} has {}",
        table.name,
        counted(table.rows, "row")
    ));
    Ok(())
}

async fn put(
    client: &Client,
    name: &Name,
    file: &Path,
    reading: &Reading,
) -> anyhow::Result<TableInfo> {
    let (report, mut lines) = (Report::new(), Vec::new());
    let table = read_table(file, &reading.options()?, &report, |row| {
        write_on_one_line(&mut lines, row);
        lines.push(b'\n');
    })?;
    report.finish()?;
    let rows = serde_json::Deserializer::from_slice(&lines).into_iter::<&RawValue>();
    let rows = rows.collect::<Result<Vec<_>, _>>()?;
    Ok(client
        .put_table(name.as_str(), table.key_column(), rows)
        .await?)
}

fn read_row(arguments: &[String]) -> anyhow::Result<Object> {
    match arguments {
        [json] if json.trim_start().starts_with('{') => {
            read_object(&mut Scanner::new(&[]), json.as_bytes())
        }
        cells => cells
            .iter()
            .map(|cell| binding(cell).map(|(column, value)| (column.into(), value)))
            .collect(),
    }
}
