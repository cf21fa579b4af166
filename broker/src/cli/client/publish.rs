//! `harken pub`: publishes files, and waits until NATS has stored them.
//!
//! A bad event is reported here, where its file and line are known, and is not sent.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Read;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use harken_annotate::Place;
use harken_lang::Path;
use harken_lang::limits::EVENT_BYTES;
use harken_matcher::Scanner;
use harken_sdk::{Client, Error, Origin, Publisher, SourceInfo};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::Connection;
use crate::cli::counted;
use crate::cli::exit::bad_call;
use crate::cli::io::envelope::write_on_one_line;
use crate::cli::io::feed::{Event, Events, Feed, Timing};
use crate::cli::io::file::{Input, Source, ensure_one_stdin};
use crate::cli::io::order;
use crate::cli::io::reading::Reading;
use crate::cli::io::report::Report;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken pub flights=flights.csv
  harken pub flights=flights.ndjson.gz weather=weather.json --time time --rate 1000
  harken pub scans=letter.png
  echo '{\"symbol\":\"ACME\",\"price\":101.5}' | harken pub trades=-")]
pub(crate) struct Args {
    /// JSON, CSV, XML, a log or another format, packed or not; `-` is standard input
    #[arg(value_name = "SUBJECT=FILE", required = true)]
    inputs: Vec<Input>,
    /// Publish in the order of this field's time, over all files [default: file after file]
    #[arg(long, value_name = "FIELD")]
    time: Option<Path>,
    /// The most events in one message
    #[arg(long, value_name = "N", default_value = "1000")]
    batch: NonZeroUsize,
    /// The most events a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Read envelopes, which bring their own subjects and headers
    #[arg(long)]
    envelope: bool,
    /// Send each file as it is, in one message [default: if its source has an annotator]
    #[arg(long, conflicts_with_all = ["envelope", "time"])]
    raw: bool,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    reading: Reading,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    ensure_one_stdin(args.inputs.iter().map(|input| input.path.as_path()))?;
    if let Some(input) = args
        .inputs
        .iter()
        .find(|input| input.subject.is_none() && !args.envelope)
    {
        return Err(bad_call(format!(
            "say which subject to publish on: SUBJECT={}",
            input.path.display()
        )));
    }
    args.reading.options()?;
    let client = args
        .connection
        .connector()
        .broker_optional()
        .connect()
        .await?;
    let mut publisher = client.publisher_builder().batch(args.batch.get()).build();
    let report = Report::new();
    let mut pace = args.rate.map(Pace::new);
    let (mut scanner, mut line) = (Scanner::new(&[]), Vec::new());
    let (feeds, documents) = open(&args, &client, &report).await?;
    for (subject, source) in documents {
        if let Some(pace) = &mut pace {
            pace.wait().await;
        }
        match publish_whole(&mut publisher, subject, &source).await {
            Err(Error::Invalid(reason)) => report.skip(&source.name, Place::line(1), reason),
            other => other?,
        }
    }
    let mut origins = HashMap::new();
    for mut events in in_order(feeds, &args, &report)? {
        while events.advance() {
            let event = events.event();
            if let Err(reason) = scanner.read(event.json) {
                event.skip(reason, &report);
                continue;
            }
            if let Some(pace) = &mut pace {
                pace.wait().await;
            }
            let origin = match origins.get(event.file) {
                Some(origin) => origin,
                None => origins
                    .entry(event.file.to_owned())
                    .or_insert(Origin::new(event.file, event.format.name())),
            };
            publisher.read_at(origin, event.place.line);
            match publish(&mut publisher, &event, &mut line).await {
                Err(Error::Invalid(reason)) => report.skip(event.file, event.place, reason),
                other => other?,
            }
        }
    }
    let published = publisher.flush().await?;
    report.say(format_args!("published {}", counted(published, "event")));
    report.finish()
}

/// The inputs that are read here, and those that go as they are, each with its subject.
async fn open<'a>(
    args: &'a Args,
    client: &Client,
    report: &Report,
) -> anyhow::Result<(Vec<Feed>, Vec<(&'a str, Source)>)> {
    let (mut feeds, mut documents, mut sources) = (Vec::new(), Vec::new(), HashMap::new());
    for input in &args.inputs {
        let (file, subject) = (Source::open(&input.path)?, input.subject.as_deref());
        let source = match sources.entry(subject) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(source_of(subject.filter(|_| !args.envelope), client).await)
            }
        };
        if let Some(subject) = subject.filter(|_| args.raw || !source.annotators.is_empty()) {
            if !args.reading.given()?.is_empty() {
                report.say(format_args!("warning: {} is sent as it is, so the reading flags of its source count, and not these", file.name));
            }
            documents.push((subject, file));
            continue;
        }
        if let Some(field) = &args.time
            && source.time.is_none()
            && !source.subject.is_empty()
        {
            let subject = &source.subject;
            report.say(format_args!("warning: `{subject}` is timed by arrival, so `{field}` only orders what is sent; `harken source add --time` declares an event time"));
        }
        let mut options = args.reading.options_over(&source.reading)?;
        if let Some(field) = args
            .time
            .clone()
            .or_else(|| source.time.as_ref()?.parse().ok())
        {
            options = options.timed_by(field);
        }
        let file = file.reading(&options);
        let reader = file.documents(report)?;
        let mut feed = Feed::new(
            file,
            reader,
            input.subject.clone(),
            args.envelope,
            report.clone(),
        );
        feed.set_timing(args.time.clone().map_or(Timing::None, Timing::Field));
        feeds.push(feed);
    }
    Ok((feeds, documents))
}

/// A source with no settings stands in if the broker is down or refuses; publishing tells which.
async fn source_of(subject: Option<&str>, client: &Client) -> SourceInfo {
    match subject {
        Some(subject) => client.declare(subject).await.unwrap_or_default(),
        None => SourceInfo::default(),
    }
}

fn in_order(
    feeds: Vec<Feed>,
    args: &Args,
    report: &Report,
) -> anyhow::Result<Vec<Box<dyn Events>>> {
    if args.time.is_some() {
        return Ok(vec![order::by_time(feeds, report)?]);
    }
    report.begin("publishing", feeds.iter().map(Feed::size).sum());
    Ok(feeds.into_iter().map(|feed| Box::new(feed) as _).collect())
}

async fn publish_whole(
    publisher: &mut Publisher,
    subject: &str,
    file: &Source,
) -> harken_sdk::Result<()> {
    let mut document = Vec::new();
    let read = file
        .clone()
        .take(EVENT_BYTES as u64 + 1)
        .read_to_end(&mut document);
    match read.map_err(|error| Error::Invalid(error.to_string()))? {
        ..=EVENT_BYTES => {
            publisher
                .publish_document(subject, &file.name, document)
                .await
        }
        _ => Err(Error::Invalid(format!(
            "the document is over the limit of {} MiB",
            EVENT_BYTES >> 20
        ))),
    }
}

async fn publish(
    publisher: &mut Publisher,
    event: &Event<'_>,
    line: &mut Vec<u8>,
) -> harken_sdk::Result<()> {
    line.clear();
    write_on_one_line(line, event.json);
    if event.headers.is_empty() {
        return publisher.publish_json(event.subject, line).await;
    }
    let headers: Vec<_> = event
        .headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .collect();
    let json: &RawValue =
        serde_json::from_slice(line).map_err(|error| Error::Invalid(error.to_string()))?;
    publisher
        .publish_with_headers(event.subject, json, &headers)
        .await
}

/// Spaces events evenly.
struct Pace {
    interval: Duration,
    due: Instant,
}

impl Pace {
    /// Timers are coarser than a high rate, so this much delay is made up for. A longer stall of
    /// the input is not: that would be a burst.
    const SLACK: Duration = Duration::from_millis(20);

    fn new(rate: NonZeroU32) -> Self {
        Self {
            interval: Duration::from_secs(1) / rate.get(),
            due: Instant::now(),
        }
    }

    async fn wait(&mut self) {
        let now = Instant::now();
        if now < self.due {
            tokio::time::sleep_until(self.due).await;
        } else if now > self.due + Self::SLACK {
            self.due = now;
        }
        self.due += self.interval;
    }
}
