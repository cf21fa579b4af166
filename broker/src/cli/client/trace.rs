//! `harken trace`: the events behind a result, as a tree.

use std::fmt::Write;

use harken_sdk::{ResultId, Trace};

use super::Connection;
use crate::cli::io::envelope::write_on_one_line;
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::{Format, json_lines, print_line};

/// Of each node's data. `--json` gives all.
const SHOWN_CHARS: usize = 200;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken trace 1-2041-0
  harken trace 1-2041-0 --json")]
pub(crate) struct Args {
    /// A result's Harken-Id, as `tail --json` prints it
    id: ResultId,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let trace = args.connection.connect().await?.trace(args.id).await?;
    if args.format.json {
        return json_lines([trace]);
    }
    let mut tree = String::new();
    draw(&mut tree, &trace, "", "")?;
    print_line(tree.trim_end())
}

/// `first` begins the node's own line, and `rest` each line below it.
fn draw(out: &mut String, node: &Trace, first: &str, rest: &str) -> std::fmt::Result {
    let place = match node.id {
        Some(id) => format!("result {id}"),
        None => format!("message {}, event {}", node.position, node.index + 1),
    };
    let (subject, data) = (harmless(&node.subject), shown(node.data.get()));
    writeln!(out, "{first}{subject}  {}  {data}  ({place})", node.time)?;
    let notes = [
        (node.provenance.as_ref()).map(|it| format!("from {}", shown(it.get()))),
        (node.note.as_ref()).map(|note| format!("not exact: {}", harmless(note))),
        (node.cut).then(|| "a result names at most 16 causes, so there may have been more".into()),
        (node.omitted > 0).then(|| format!("{} more are not listed", node.omitted)),
    ];
    let stem = if node.causes.is_empty() {
        "   "
    } else {
        "│  "
    };
    for note in notes.into_iter().flatten() {
        writeln!(out, "{rest}{stem}{note}")?;
    }
    for (at, cause) in (1..).zip(&node.causes) {
        let (branch, stem) = match at == node.causes.len() {
            true => ("└─ ", "   "),
            false => ("├─ ", "│  "),
        };
        draw(out, cause, &[rest, branch].concat(), &[rest, stem].concat())?;
    }
    Ok(())
}

fn shown(json: &str) -> String {
    let mut line = Vec::new();
    write_on_one_line(&mut line, json.as_bytes());
    let line = harmless(&String::from_utf8_lossy(&line));
    match line.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
