//! `harken source`: the subjects that the broker reads.

use harken_lang::{Path, Pattern};
use harken_sdk::SourceInfo;

use super::Connection;
use crate::cli::exit::note;
use crate::cli::io::listing::Format;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken source add flights --time time
  harken source add 'sensors.>'
  harken source ls")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Capture a subject into the log, or follow the stream that already owns it
    Add {
        /// A subject, with wildcards anywhere but at its start
        subject: Pattern,
        /// The field that holds each event's time [default: its arrival]
        #[arg(long, value_name = "FIELD")]
        time: Option<Path>,
    },
    /// List the sources
    Ls(Format),
    /// Stop reading a subject
    Rm {
        /// The subject, as it was added
        subject: Pattern,
    },
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    match args.command {
        Command::Add { subject, time } => {
            let mut source = client.add_source(subject.as_str());
            if let Some(field) = time {
                source = source.time(field.to_string());
            }
            match source.send().await?.stream {
                Some(stream) => note(format_args!("following {subject} in the stream {stream}")),
                None => note(format_args!("capturing {subject}")),
            }
        }
        Command::Ls(format) => list(&client.sources().await?, format)?,
        Command::Rm { subject } => {
            client.remove_source(subject.as_str()).await?;
            note(format_args!("removed the source {subject}"));
        }
    }
    Ok(())
}

pub(super) fn list(sources: &[SourceInfo], format: Format) -> anyhow::Result<()> {
    format.table(
        sources,
        ["SOURCE", "TIME", "EVENTS", "REJECTED", "CLOCK", "STATE"],
        |source| {
            let state = match (&source.problem, &source.stream) {
                (Some(problem), _) => problem.clone(),
                (None, Some(stream)) => format!("follows {stream}"),
                (None, None) if source.automatic => "captured since first use".to_owned(),
                (None, None) => "captured".to_owned(),
            };
            [
                source.subject.clone(),
                source.time.as_deref().unwrap_or("(arrival)").to_owned(),
                source.events.to_string(),
                source.rejected.to_string(),
                source.clock.as_deref().unwrap_or("-").to_owned(),
                state,
            ]
        },
    )
}
