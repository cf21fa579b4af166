//! `harken recommend`: what worked in similar projects, as a file for `sub apply`.

use harken_lang::Name;

use super::Connection;
use crate::cli::exit::note;
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::{Format, json_lines, print_line};

#[derive(clap::Args)]
#[command(after_help = "\
The file goes to standard output, and the projects that it comes from to standard error.

Examples:
  harken recommend delays > delays.hk
  harken sub apply delays.hk")]
pub(crate) struct Args {
    /// A project of yours
    project: Name,
    /// How many offers to make, up to 50
    #[arg(long, short = 'n', default_value_t = 10, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let request = client.recommend(args.project.as_str()).limit(args.limit);
    let advice = request.send().await?;
    if args.format.json {
        return json_lines([advice]);
    }
    for it in &advice.projects {
        let outcome = if it.success { "succeeded" } else { "failed" };
        let (percent, common) = (100.0 * it.similarity, it.common.join(", "));
        let gap = if it.note.is_empty() { "" } else { ": " };
        note(harmless(&format!(
            "{} is {percent:.0}% alike ({common}), and {outcome}{gap}{}",
            it.project, it.note
        )));
    }
    for it in &advice.omitted {
        note(harmless(&format!(
            "left out {} of {}: {}",
            it.name, it.project, it.reason
        )));
    }
    match (advice.projects.is_empty(), advice.file.trim_end()) {
        (true, _) => note(
            "nothing to recommend: no closed project, of yours or shared, is like this one and has definitions that you may see",
        ),
        (false, "") => note("nothing to recommend"),
        (false, file) => print_line(file)?,
    }
    Ok(())
}
