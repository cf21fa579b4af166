//! `harken rejects`: the input that the broker could not use, and why.

use harken_sdk::Reject;

use super::Connection;
use super::moment::to_the_second;
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::{Format, json_lines, print_line};
use crate::text::clipped;

const TEXT_BYTES: usize = 200;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken rejects
  harken rejects --limit 1000 --json")]
pub(crate) struct Args {
    /// How many of the newest
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let (mut from, mut room) = (None, args.limit);
    while room > 0 {
        let mut page = client.rejects(from).await?;
        page.rejects.truncate(room);
        room -= page.rejects.len();
        match args.format.json {
            true => json_lines(page.rejects)?,
            false => (page.rejects.iter()).try_for_each(|it| print_line(paragraph(it)))?,
        }
        let Some(next) = page.next else { break };
        from = Some(next);
    }
    Ok(())
}

fn paragraph(reject: &Reject) -> String {
    let time = to_the_second(&reject.time);
    let head = format!("{time} {}: {}", reject.subject, reject.reason);
    let text = clipped(&reject.text, TEXT_BYTES);
    format!("{}\n    {}", harmless(&head), harmless(&text))
}
