//! `harken run`: a query over files, with no server.
//!
//! Invariant: results come in the order of time, then file, then line, except from a lone pipe
//! that no subscription needs sorted. Input is sorted only where that cannot be had otherwise.

mod evaluator;
mod fields;
mod results;
mod survey;

use harken_lang::{Path, Tier, Topic};
use harken_matcher::mining::{Registry, script::Replay};
use harken_matcher::{Engine, Notice};

use self::evaluator::{Evaluator, SlowEvaluator};
use self::fields::Unseen;
use self::results::Results;
pub(super) use self::survey::Survey;
use super::io::cap::StateCap;
use super::io::feed::{Event, Events, Feed, Timing};
use super::io::file::{Input, Source, ensure_one_stdin};
use super::io::order;
use super::io::printer::Output;
use super::io::query::{LocalQuery, abandon};
use super::io::reading::Reading;
use super::io::report::Report;
use super::io::rows::TableFiles;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken run 'from flights where origin = \"JFK\" and dep_delay > 60' flights.csv
  harken run alerts.hk flights=flights.ndjson.gz weather=weather.json --table planes=planes.csv
  harken run 'from ssh where message contains \"Failed\"' auth.log --tz Europe/Berlin --output csv
  tail -f app.log | harken run 'from log where level = $level' - --set level=error")]
pub(super) struct Args {
    #[command(flatten)]
    query: LocalQuery,
    /// JSON, CSV, XML, a log or another format, packed or not; `-` is standard input. The
    /// subject defaults to the one that the query reads
    #[arg(value_name = "[SUBJECT=]FILE", required = true)]
    inputs: Vec<Input>,
    /// The field that holds each event's time [default: time, timestamp, ts or @timestamp]
    #[arg(long, value_name = "FIELD")]
    time: Option<Path>,
    /// Give events no time, whatever fields they have
    #[arg(long, conflicts_with = "time")]
    no_time: bool,
    #[command(flatten)]
    tables: TableFiles,
    /// Read envelopes, as `run` and `tail` print them
    #[arg(long)]
    envelope: bool,
    /// Print only the number of results
    #[arg(long)]
    count: bool,
    /// Use the slow reference evaluator in place of the engine
    #[arg(long)]
    reference: bool,
    #[command(flatten)]
    state_cap: StateCap,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reading: Reading,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let paths = || args.inputs.iter().map(|input| input.path.as_path());
    ensure_one_stdin(
        paths()
            .chain(args.tables.paths())
            .chain([args.query.path()]),
    )?;
    let options = match args.no_time {
        true => args.reading.options()?.untimed(),
        false => args.reading.options_timed_by(args.time.as_ref())?,
    };
    let sources = paths()
        .map(|path| Ok(Source::open(path)?.reading(&options)))
        .collect::<anyhow::Result<Vec<_>>>()?;
    let report = Report::new();
    let mut engine = Engine::new().state_cap(args.state_cap.entries());
    let mut reference = args.reference.then(SlowEvaluator::new);
    let (survey, mut unseen) = load(&args, &mut engine, reference.as_mut(), &report)?;

    let results = Results::new(args.count, args.output, &report);
    let mut feeds = Vec::new();
    for (input, source) in args.inputs.iter().zip(sources) {
        let subject = survey.subject_of(input, args.envelope, &report)?;
        let reader = match source.size() {
            Some(_) => source.documents(&report)?,
            None => source.documents_through(results.flush_before_reading(source.clone()))?,
        };
        feeds.push(Feed::new(
            source,
            reader,
            subject,
            args.envelope,
            report.clone(),
        ));
    }
    let chosen = args
        .time
        .clone()
        .map(Timing::Field)
        .or(args.no_time.then_some(Timing::None));
    let is_timed = survey.choose_timing(chosen, &mut feeds)?;
    // A model must not learn from the time.
    let time_path = feeds.iter().find_map(Feed::time_path).cloned();
    if let Some(reference) = &mut reference {
        reference
            .inner
            .set_tasks(Replay::new(Registry::new(), time_path.clone()));
    }
    if let Some(path) = time_path.filter(|_| engine.count(Tier::Mining) > 0) {
        engine.time_field(path);
    }
    let is_lone_pipe = matches!(&feeds[..], [feed] if feed.size().is_none());
    let must_order = is_timed && (survey.needs_order || !(args.count || is_lone_pipe));

    let size = feeds.iter().map(Feed::size).sum();
    let streams: Vec<Box<dyn Events>> = if must_order {
        vec![order::by_time(feeds, &report)?]
    } else {
        report.begin("matching", size);
        let stream = |mut feed: Feed| -> Box<dyn Events> {
            if !args.reference {
                feed.leave_time_to(&mut engine);
            }
            Box::new(feed)
        };
        feeds.into_iter().map(stream).collect()
    };
    match &mut reference {
        Some(reference) => evaluate(reference, streams, &results, &mut unseen, &report)?,
        None => evaluate(&mut engine, streams, &results, &mut unseen, &report)?,
    }
    abandon(engine);
    results.finish()?;
    unseen.warn(&report);
    report.finish()
}

/// The engine is loaded for the reference evaluator too, so that both refuse the same scripts.
fn load(
    args: &Args,
    engine: &mut Engine,
    mut reference: Option<&mut SlowEvaluator>,
    report: &Report,
) -> anyhow::Result<(Survey, Unseen)> {
    for (name, table) in args.tables.load(&args.reading.table_options()?, report)? {
        if let Some(reference) = &mut reference {
            reference
                .inner
                .put_table(&args.query.owner, &name, table.clone());
        }
        engine.put_table(&args.query.owner, &name, table);
    }
    let subjects = || {
        args.inputs
            .iter()
            .filter_map(|input| input.subject.as_deref())
    };
    for topic in subjects().filter_map(Topic::from_subject) {
        engine.declare_topic(topic);
    }
    let mut survey = Survey::new(subjects(), args.query.declared_topics()?);
    let mut unseen = Unseen::default();
    args.query.load(engine, report, |subscription| {
        unseen.add(subscription);
        survey.add(subscription);
        if let Some(reference) = &mut reference {
            reference.reads_provenance |= subscription.reads_provenance();
            reference.inner.add(subscription.clone());
        }
    })?;
    report.begin("reading", None);
    Ok((survey, unseen))
}

fn evaluate(
    evaluator: &mut impl Evaluator,
    streams: Vec<Box<dyn Events>>,
    results: &Results,
    unseen: &mut Unseen,
    report: &Report,
) -> anyhow::Result<()> {
    for mut events in streams {
        while events.advance() {
            let mut push = |event: &Event| {
                evaluator.push(event, &mut results.sink())?;
                unseen.see(event);
                anyhow::Ok(())
            };
            if let Err(refusal) = push(&events.event()) {
                // Spelling a time anew only now keeps that work off the path of clean events.
                match events.respell() {
                    Ok(true) => {
                        push(&events.event()).unwrap_or_else(|it| events.event().skip(it, report))
                    }
                    Ok(false) => events.event().skip(refusal, report),
                    Err(fault) => report.fault(events.event().file, fault),
                }
            }
            evaluator
                .take_notices()
                .iter()
                .for_each(|notice| tell(notice, report));
            results.sink().check()?;
        }
    }
    evaluator.finish(&mut results.sink());
    evaluator
        .take_notices()
        .iter()
        .for_each(|notice| tell(notice, report));
    Ok(())
}

fn tell(notice: &Notice, report: &Report) {
    match notice {
        Notice::Unfit { data, .. } => {
            let event = String::from_utf8_lossy(data);
            report.skip_unplaced(format_args!(
                "{notice}: {}",
                console::truncate_str(&event, 120, "…")
            ));
        }
        _ => report.fail(notice),
    }
}
