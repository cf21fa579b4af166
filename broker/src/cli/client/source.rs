//! `harken source`: the subjects that the broker reads.

use anyhow::Context;
use harken_lang::{Duration, Name, Path, Pattern};
use harken_sdk::{Retention, SourceInfo};

use super::Connection;
use super::archive::retention;
use super::moment::span;
use crate::cli::exit::note;
use crate::cli::io::listing::Format;
use crate::cli::io::reading::Reading;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken source add flights --time time --lateness 5m
  harken source add history --time time --idle off
  harken source add 'sensors.>'
  harken source add logs --format syslog --time time --tz Europe/Berlin
  harken source add scans --annotator ocr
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
        /// How far an event may lie behind the newest and still be put in order [default: 0]
        #[arg(long, value_name = "DURATION", requires = "time")]
        lateness: Option<Duration>,
        /// After how much silence its clock runs on by itself; `off` to replay history [default: 1m]
        #[arg(long, value_name = "DURATION|off", requires = "time", value_parser = idle)]
        idle: Option<Idle>,
        /// How far past its arrival an event may be dated [default: 1h]
        #[arg(long, value_name = "DURATION", requires = "time")]
        max_skew: Option<Duration>,
        /// How long the archive keeps its events; `archive retain` changes it [default: the broker's]
        #[arg(long, value_name = "DURATION|forever", value_parser = retention)]
        retain: Option<Retention>,
        /// Send each payload through this annotator; several run in a row
        #[arg(long, value_name = "NAME")]
        annotator: Vec<Name>,
        /// How long a document waits for an annotator to appear, and then to answer [default: 5m]
        #[arg(long, value_name = "DURATION", requires = "annotator")]
        annotator_timeout: Option<Duration>,
        #[command(flatten)]
        reading: Box<Reading>,
    },
    /// List the sources
    Ls(Format),
    /// Stop reading a subject; its subscriptions stay, and wait for a new source
    Rm {
        /// The subject, as it was added
        subject: Pattern,
    },
}

/// `None` is never.
#[derive(Clone)]
struct Idle(Option<Duration>);

fn idle(text: &str) -> anyhow::Result<Idle> {
    Ok(Idle((text != "off").then(|| text.parse()).transpose()?))
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    match args.command {
        Command::Add {
            subject,
            time,
            lateness,
            idle,
            max_skew,
            retain,
            annotator,
            annotator_timeout,
            reading,
        } => {
            let mut source = client.add_source(subject.as_str());
            for (name, value) in reading.given()? {
                source = source.reading(name, value);
            }
            for name in annotator {
                source = source.annotator(name.as_str());
            }
            if let Some(timeout) = annotator_timeout {
                source = source.annotator_timeout(timeout.to_std());
            }
            if let Some(field) = time {
                source = source.time(field.to_string());
            }
            if let Some(lateness) = lateness {
                source = source.lateness(lateness.to_std());
            }
            if let Some(Idle(idle)) = idle {
                source = source.idle(idle.map(Duration::to_std));
            }
            if let Some(max_skew) = max_skew {
                source = source.max_skew(max_skew.to_std());
            }
            match source.send().await?.stream {
                Some(stream) => note(format_args!("following {subject} in the stream {stream}")),
                None => note(format_args!("capturing {subject}")),
            }
            if let Some(retention) = retain {
                let set = client.retain(subject.as_str(), retention).await;
                set.context("the source is added, but its retention is not set")?;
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

pub(super) fn shown(milliseconds: Option<u64>) -> String {
    milliseconds.map_or("-".to_owned(), |ms| span(ms).to_string())
}

/// A dash stands for what the policy withholds.
fn figure(value: u64, is_withheld: bool) -> String {
    match is_withheld {
        true => "-".to_owned(),
        false => value.to_string(),
    }
}

fn remarks(source: &SourceInfo) -> impl Iterator<Item = String> {
    let format = source.reading.get("format").and_then(|it| it.as_str());
    let annotators = (!source.annotators.is_empty()).then(|| source.annotators.join(", "));
    let remarks = [
        format.map(|format| format!("reads {format}")),
        annotators.map(|names| format!("through {names}, with {} waiting", source.pending)),
        source.warning.as_ref().map(|it| format!("warning: {it}")),
    ];
    remarks.into_iter().flatten()
}

pub(super) fn list(sources: &[SourceInfo], format: Format) -> anyhow::Result<()> {
    format.table(
        sources,
        [
            "SOURCE", "TIME", "LATENESS", "IDLE", "EVENTS", "REJECTED", "CLOCK", "STATE",
        ],
        |source| {
            let state = match (&source.problem, &source.stream) {
                (Some(problem), _) => problem.clone(),
                (None, Some(stream)) => format!("follows {stream}"),
                (None, None) if source.automatic => "captured since first use".to_owned(),
                (None, None) => "captured".to_owned(),
            };
            let state = [state]
                .into_iter()
                .chain(remarks(source))
                .collect::<Vec<_>>()
                .join("; ");
            [
                source.subject.clone(),
                source.time.as_deref().unwrap_or("(arrival)").to_owned(),
                shown(source.lateness_ms),
                if source.idle_ms == Some(0) {
                    "off".to_owned()
                } else {
                    shown(source.idle_ms)
                },
                figure(source.events, source.withheld),
                figure(source.rejected, source.withheld),
                source.clock.as_deref().unwrap_or("-").to_owned(),
                state,
            ]
        },
    )
}
