//! `harken archive`: what the archive holds, and events into and out of it.

use anyhow::{Context, ensure};
use harken_lang::{Duration, Path, Pattern};
use harken_matcher::Scanner;
use harken_sdk::{Client, Envelope, Error, Retention, Shelf};
use indicatif::HumanBytes;

use super::moment::Period;
use super::{Connection, query, source};
use crate::cli::counted;
use crate::cli::exit::{bad_call, note};
use crate::cli::io::feed::{Event, Events, Feed, Timing};
use crate::cli::io::file::{Input, Source, ensure_one_stdin};
use crate::cli::io::listing::Format;
use crate::cli::io::printer::{Output, Printer};
use crate::cli::io::reading::Reading;
use crate::cli::io::report::Report;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken archive ls
  harken archive import flights=flights-2012.csv --time departed
  harken archive export flights --since 2013-01-01 --until 2013-02-01 > january.ndjson
  harken archive import january.ndjson
  harken archive retain 'sensors.>' 30d")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List what the archive's files hold, by source
    Ls(Format),
    /// Put past events straight into the archive, all or none; no live subscription sees them
    Import(Box<Import>),
    /// Print past events as envelopes, in the order of their times
    Export {
        /// Subjects or topics, with wildcards [default: all events]
        #[arg(value_name = "SUBJECT")]
        subjects: Vec<Pattern>,
        #[command(flatten)]
        period: Period,
    },
    /// Set how long a source's events stay after their arrival, those in the archive included
    Retain {
        /// The source, or a subject that covers several
        subject: Pattern,
        /// A duration, `forever`, or `default` for the broker's setting
        #[arg(value_parser = retention)]
        period: Retention,
    },
    /// Write what has been published to the files now, for programs that read them
    Flush,
}

#[derive(clap::Args)]
struct Import {
    /// Files as `pub` reads them. One without a subject holds envelopes, as `export` prints them
    #[arg(value_name = "[SUBJECT=]FILE", required = true)]
    inputs: Vec<Input>,
    /// The field that holds each event's time [default: time, timestamp, ts or @timestamp]
    #[arg(long, value_name = "FIELD")]
    time: Option<Path>,
    /// Read envelopes from files with a subject too, and put that subject on them
    #[arg(long)]
    envelope: bool,
    /// Import the rest if some records cannot be used
    #[arg(long)]
    skip_bad: bool,
    /// Import the events even if an earlier import had the very same
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    reading: Reading,
}

pub(super) fn retention(text: &str) -> anyhow::Result<Retention> {
    Ok(match text {
        "default" => Retention::Default,
        "forever" => Retention::Forever,
        _ => {
            let period: Duration = text.parse()?;
            ensure!(
                period > Duration::ZERO,
                "that would keep nothing; `forever` keeps all"
            );
            Retention::For(period.to_std())
        }
    })
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    match args.command {
        Command::Ls(format) => {
            list(&client.archive().await?, format)?;
            let status = client.status().await?;
            let behind = status.position.saturating_sub(status.archive.position);
            if behind > 0 && !format.json {
                let behind = counted(behind, "newer message");
                note(format_args!("queries also see {behind} in the log"));
            }
            Ok(())
        }
        Command::Import(import) => import.run(&client).await,
        Command::Export { subjects, period } => {
            let subjects = subjects.iter().map(Pattern::as_str);
            let mut export = subjects.fold(client.export(), |all, it| all.subject(it));
            if let Some(since) = period.since {
                export = export.since(since);
            }
            if let Some(until) = period.until {
                export = export.until(until);
            }
            let report = Report::new();
            query::print(
                export.start().await?,
                Printer::new(Output::JSON, &report),
                &report,
            )
            .await?;
            report.finish()
        }
        Command::Retain { subject, period } => {
            client.retain(subject.as_str(), period).await?;
            note(format_args!("set the retention of {subject}"));
            Ok(())
        }
        Command::Flush => Ok(client.flush_archive().await?),
    }
}

fn list(shelves: &[Shelf], format: Format) -> anyhow::Result<()> {
    let header = [
        "KIND", "SOURCE", "ROWS", "FILES", "SIZE", "FIRST", "LAST", "KEPT",
    ];
    format.table(shelves, header, |shelf| {
        [
            shelf.kind.clone(),
            shelf.source.as_deref().unwrap_or("-").to_owned(),
            shelf.rows.to_string(),
            shelf.files.to_string(),
            HumanBytes(shelf.bytes).to_string(),
            shelf.first.clone(),
            shelf.last.clone(),
            match shelf.retain_ms {
                None => "forever".to_owned(),
                period => source::shown(period),
            },
        ]
    })
}

impl Import {
    async fn run(self, client: &Client) -> anyhow::Result<()> {
        let report = Report::new();
        let feeds = self.open(&report)?;
        report.begin("uploading", feeds.iter().map(Feed::size).sum());
        let mut import = match self.again {
            true => client.import().again(),
            false => client.import(),
        };
        let mut scanner = Scanner::new(&[]);
        for mut feed in feeds {
            while feed.advance() {
                let event = feed.event();
                let added = match envelope(&mut scanner, &event) {
                    Ok(envelope) => import.add(&envelope).await,
                    Err(reason) => Err(Error::Invalid(reason.to_string())),
                };
                match added {
                    Err(Error::Invalid(reason)) => event.skip(reason, &report),
                    other => other?,
                }
            }
        }
        // Importing the mended file afterwards would double the rest.
        let read = report.finish();
        if read.is_err() && !self.skip_bad {
            return read.context("nothing was imported (`--skip-bad` imports the rest)");
        }
        match import.commit().await? {
            imported if imported.repeated => {
                note("the archive has these events from an earlier import; `--again` doubles them")
            }
            imported => note(format_args!(
                "imported {}",
                counted(imported.events, "event")
            )),
        }
        read
    }

    fn open(&self, report: &Report) -> anyhow::Result<Vec<Feed>> {
        ensure_one_stdin(self.inputs.iter().map(|input| input.path.as_path()))?;
        let options = self.reading.options_timed_by(self.time.as_ref())?;
        let mut feeds = Vec::new();
        for Input { subject, path } in &self.inputs {
            let source = Source::open(path)?.reading(&options);
            let reader = source.documents(report)?;
            let envelopes = self.envelope || subject.is_none();
            let mut feed = Feed::new(source, reader, subject.clone(), envelopes, report.clone());
            let chosen = self.time.clone().map(Timing::Field);
            let file = path.display();
            let is_json = feed.format() == harken_annotate::Format::Json;
            match chosen.or_else(|| feed.guess_timing()) {
                _ if subject.is_none() && !is_json && !self.envelope => {
                    let advice = format!("say which subject the events are on: SUBJECT={file}");
                    return Err(bad_call(advice));
                }
                Some(Timing::None) if subject.is_none() => {
                    return Err(bad_call(format!(
                        "{file} holds no envelopes with times; for plain events write SUBJECT={file}"
                    )));
                }
                Some(Timing::None) => {
                    return Err(bad_call(format!(
                        "the events of {file} have no time; name the field that holds it with --time"
                    )));
                }
                timing => feed.set_timing(timing.unwrap_or(Timing::None)),
            }
            feeds.push(feed);
        }
        Ok(feeds)
    }
}

fn envelope(scanner: &mut Scanner, event: &Event<'_>) -> anyhow::Result<Envelope> {
    scanner.read(event.json)?;
    let time = event.time.context("it has no time")?;
    let data = serde_json::from_slice(event.json)?;
    let mut envelope = Envelope::new(event.subject, time.to_string(), data);
    let headers = event.headers.iter();
    envelope.headers = headers
        .map(|it| (it.0.to_string(), it.1.to_string()))
        .collect();
    Ok(envelope)
}
