//! `harken why`: which tests an event passes and fails, with the values that they saw.

use std::io::Cursor;
use std::path::Path as FilePath;
use std::sync::Arc;

use anyhow::bail;
use harken_lang::{Event, Path, Subscription, Time, Value};
use harken_matcher::{Engine, Scanner};

use super::exit::bad_call;
use super::io::file::{Source, ensure_one_stdin, plain_subject};
use super::io::listing::Format;
use super::io::query::LocalQuery;
use super::io::report::Report;
use super::io::rows::{TableFiles, read_object};
use super::io::time::{TimeReader, UsualFields};
use crate::annotate::Reader;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken why 'from flights where origin = \"JFK\" and delay > 60' '{\"origin\":\"JFK\",\"delay\":\"75\"}'
  harken why alerts.hk event.json --table staff=staff.csv --json")]
pub(super) struct Args {
    #[command(flatten)]
    query: LocalQuery,
    /// A JSON object, or a file of events
    event: String,
    /// The event's subject [default: the one that the query reads]
    #[arg(long, value_parser = plain_subject)]
    subject: Option<String>,
    /// The field that holds the event's time [default: time, timestamp, ts or @timestamp]
    #[arg(long, value_name = "FIELD")]
    time: Option<Path>,
    /// The event's time, in place of any in a field
    #[arg(long, value_name = "TIME", conflicts_with = "time")]
    at: Option<Time>,
    #[command(flatten)]
    tables: TableFiles,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    ensure_one_stdin(
        args.tables
            .paths()
            .chain([args.query.path(), FilePath::new(&args.event)]),
    )?;
    let (mut engine, report) = (Engine::new(), Report::new());
    for (name, table) in args.tables.load(&report)? {
        engine.put_table(&args.query.owner, &name, table);
    }
    let mut subscriptions = Vec::new();
    args.query.load(&mut engine, &report, |subscription| {
        subscriptions.push(subscription.clone())
    })?;
    report.begin("reading", None);

    let (name, mut reader) = open_events(&args.event, &report)?;
    if reader.look_ahead().is_none() {
        bail!("{name} holds no event");
    }
    let events = std::iter::from_fn(|| {
        loop {
            match reader
                .advance()?
                .map(|place| (place, args.read_event(reader.json())))
            {
                Ok((_, Ok(event))) => return Some(event),
                Ok((place, Err(error))) => report.skip(&name, place, error),
                Err(fault) => report.skip(&name, fault.place, fault.reason),
            }
        }
    });
    let (args, tables) = (&args, engine.tables());
    args.format.paragraphs(events.flat_map(|(data, time)| {
        subscriptions.iter().map(move |subscription| {
            let subject = args
                .subject
                .clone()
                .unwrap_or_else(|| first_subject(subscription));
            let mut event = Event::new(&subject, data.clone());
            event.time = time;
            harken_lang::why(subscription, &event, tables)
        })
    }))?;
    report.finish()
}

impl Args {
    fn read_event(&self, json: &[u8]) -> anyhow::Result<(Value, Option<Time>)> {
        let data = Value::Object(Arc::new(read_object(&mut Scanner::new(&[]), json)?));
        let time = match (self.at, &self.time) {
            (Some(time), _) => Some(time),
            (None, Some(field)) => Some(TimeReader::new(field).read(json)?),
            // A field that merely has the usual name is no reason to withhold the answer.
            (None, None) => UsualFields::new()
                .find(json)?
                .and_then(|field| TimeReader::new(&field).read(json).ok()),
        };
        Ok((data, time))
    }
}

fn open_events(event: &str, report: &Report) -> anyhow::Result<(String, Reader)> {
    if event == "-" || FilePath::new(event).exists() {
        let source = Source::open(FilePath::new(event))?;
        return Ok((source.name.to_string(), source.documents(report)?));
    }
    if !event.trim_start().starts_with(['{', '[']) {
        return Err(bad_call(format!(
            "{event} is neither a JSON object nor a file"
        )));
    }
    let text = Box::new(Cursor::new(event.to_owned()));
    Ok((
        "<event>".to_owned(),
        Reader::open(FilePath::new("event.json"), text)?,
    ))
}

fn first_subject(subscription: &Subscription) -> String {
    let sources = subscription.sources().iter().map(ToString::to_string);
    sources
        .chain(subscription.topics().map(ToString::to_string))
        .next()
        .unwrap_or_default()
}
