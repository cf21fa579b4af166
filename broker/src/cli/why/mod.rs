//! `harken why`: which tests an event passes and fails, with the values that they saw, what it
//! gives, and what each subscription then holds.

mod account;
mod events;

use std::path::Path as FilePath;

use harken_lang::{Path, Time};
use harken_matcher::Engine;

use self::account::Account;
use self::events::Asked;
use super::io::file::{Input, ensure_one_stdin, plain_subject};
use super::io::listing::Format;
use super::io::query::LocalQuery;
use super::io::reading::Reading;
use super::io::report::Report;
use super::io::rows::TableFiles;
use super::run::Survey;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken why 'from flights where origin = \"JFK\" and delay > 60' '{\"origin\":\"JFK\",\"delay\":\"75\"}'
  harken why alerts.hk event.json --table staff=staff.csv --json
  harken why unpaid.hk payment.json --subject payments --after orders=orders.csv")]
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
    /// Other events, which take effect in time order but are not explained; may be repeated
    #[arg(long, value_name = "[SUBJECT=]FILE")]
    after: Vec<Input>,
    /// Read envelopes, as `run` and `tail` print them
    #[arg(long)]
    envelope: bool,
    #[command(flatten)]
    tables: TableFiles,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    reading: Reading,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let after = args.after.iter().map(|input| input.path.as_path());
    ensure_one_stdin(
        args.tables
            .paths()
            .chain(after)
            .chain([args.query.path(), FilePath::new(&args.event)]),
    )?;
    let report = Report::new();
    let (mut account, survey) = load(&args, &report)?;
    let mut history = args.history(&survey, &report)?;
    report.begin("reading", None);
    let (file, asked) = args.asked(&report)?;
    let mut asked: Box<dyn Iterator<Item = Asked>> = match survey.needs_order {
        true => {
            let mut sorted: Vec<_> = asked.collect();
            sorted.sort_by_key(|event| event.time);
            Box::new(sorted.into_iter())
        }
        false => Box::new(asked),
    };

    let (mut has_history, mut latest, mut has_begun) = (history.advance(), None, false);
    let steps = std::iter::from_fn(|| {
        let next = asked.next();
        let mut told = Vec::new();
        let until = next
            .as_ref()
            .and_then(|event| event.time)
            .unwrap_or(Time::MAX);
        // Once there is an event to speak of, so is every deadline, whatever history lies between.
        while has_history && history.event().time <= Some(until) {
            let event = history.event();
            told.extend(
                event
                    .time
                    .filter(|_| has_begun)
                    .map(|time| account.pass(time))
                    .unwrap_or_default(),
            );
            if let Err(reason) = account.recall(&event) {
                report.skip(event.file, event.place, reason);
            }
            latest = event.time;
            has_history = history.advance();
        }
        let Some(mut event) = next else {
            told.extend(account.pass(Time::MAX));
            account
                .engine
                .take_notices()
                .iter()
                .for_each(|notice| report.fail(notice));
            return (!told.is_empty()).then_some(told);
        };
        event.time = event.time.or(latest);
        told.extend(
            event
                .time
                .map(|time| account.pass(time))
                .unwrap_or_default(),
        );
        match account.tell(&event) {
            Ok(paragraphs) => told.extend(paragraphs),
            Err(reason) => report.skip(&file, event.place, reason),
        }
        has_begun = true;
        Some(told)
    });
    args.format.paragraphs(steps.flatten())?;
    report.finish()
}

fn load(args: &Args, report: &Report) -> anyhow::Result<(Account, Survey)> {
    let (mut engine, mut subscriptions) = (Engine::new(), Vec::new());
    for (name, table) in args.tables.load(&args.reading.table_options()?, report)? {
        engine.put_table(&args.query.owner, &name, table);
    }
    let subjects = args
        .after
        .iter()
        .filter_map(|input| input.subject.as_deref());
    let mut survey = Survey::new(subjects, args.query.declared_topics()?);
    args.query.load(&mut engine, report, |subscription| {
        survey.add(subscription);
        subscriptions.push(subscription.clone());
    })?;
    Ok((
        Account {
            engine,
            subscriptions,
        },
        survey,
    ))
}
