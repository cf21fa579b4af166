//! `harken audit`: who changed what, who read the archive, and who was turned away.

use harken_lang::Name;
use harken_sdk::{AuditEntry, AuditKind};

use super::Connection;
use super::moment::{Period, to_the_second};
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::{Format, json_lines, print_line};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken audit --since 1d
  harken audit --of ann --kind read --json")]
pub(crate) struct Args {
    /// Only the entries under this owner's name
    #[arg(long, value_name = "OWNER")]
    of: Option<Name>,
    /// Only this kind: change, row, read, user, denied or client
    #[arg(long)]
    kind: Option<AuditKind>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let mut reader = args.connection.connect().await?.audit_entries();
    if let Some(owner) = args.of {
        reader = reader.owner(owner.as_str());
    }
    if let Some(kind) = args.kind {
        reader = reader.kind(kind);
    }
    if let Some(since) = args.period.since {
        reader = reader.since(since);
    }
    if let Some(until) = args.period.until {
        reader = reader.until(until);
    }
    while let Some(entries) = reader.next_page().await? {
        match args.format.json {
            true => json_lines(entries)?,
            false => (entries.iter()).try_for_each(|it| print_line(harmless(&line(it))))?,
        }
    }
    Ok(())
}

fn line(entry: &AuditEntry) -> String {
    let time = to_the_second(&entry.time);
    let mut words = vec![format!("{time} {:6} {}", entry.kind, entry.owner)];
    words.push(entry.verb.clone());
    words.extend((!entry.detail.is_null()).then(|| entry.detail.to_string()));
    words.extend(entry.refused.iter().map(|it| format!("refused: {it}")));
    words.extend((entry.omitted.iter()).map(|it| format!("(after {it} that are not recorded)")));
    words.join(" ")
}
