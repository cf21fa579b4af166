//! The `QUERY` argument: a file or a text, its parameters, and its diagnostics.
//!
//! Invariant: a script is read once, piece by piece, so it may be a pipe or hold a million
//! subscriptions.

use std::io::{BufRead, BufReader, Cursor};
use std::path::Path;

use anyhow::Context;
use harken_lang::{Diagnostic, Name, Script, Subscription, Topic, Value};
use harken_matcher::{Engine, Mode};

use super::file::Source;
use super::report::Report;
use crate::cli::exit::{Exit, bad_call};

/// A generated script may make the same mistake a million times.
const DIAGNOSTICS_SHOWN: usize = 50;

/// A query that is answered here, with no server.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct LocalQuery {
    /// A file of subscriptions, or the text of a query
    query: String,
    #[command(flatten)]
    parameters: Parameters,
    /// Declare a topic that exists elsewhere, so that the query may read it
    #[arg(long = "topic", value_name = "[OWNER.]NAME")]
    topics: Vec<String>,
    /// The owner of the subscriptions and tables
    #[arg(long, value_name = "NAME", default_value_t)]
    pub(crate) owner: Name,
}

#[derive(clap::Args)]
pub(crate) struct Parameters {
    /// Bind $NAME to a JSON value, or else to the text as it is
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = binding)]
    pub(crate) bindings: Vec<(String, Value)>,
}

pub(crate) fn binding(text: &str) -> anyhow::Result<(String, Value)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    let value = Value::from_json(value.as_bytes()).unwrap_or_else(|_| value.into());
    Ok((name.trim_start_matches('$').to_owned(), value))
}

impl LocalQuery {
    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.query)
    }

    pub(crate) fn declared_topics(&self) -> anyhow::Result<Vec<Topic>> {
        self.topics
            .iter()
            .map(|text| topic(text, &self.owner))
            .collect()
    }

    /// Adds the subscriptions to `engine`, shows each to `visit`, and prints the diagnostics.
    /// Declarations go to the engine's library.
    pub(crate) fn load(
        &self,
        engine: &mut Engine,
        report: &Report,
        mut visit: impl FnMut(&Subscription),
    ) -> anyhow::Result<()> {
        for topic in self.declared_topics()? {
            engine.declare_topic(topic);
        }
        let (origin, text) = open(&self.query, report)?;
        let mut script = Script::new(&origin, text).owner(self.owner.clone());
        for (name, value) in &self.parameters.bindings {
            script = script.bind(name, value.clone());
        }
        let mut warnings = Diagnostics::new(report);
        let script = script.statements().inspect(|compiled| {
            if let Ok(statement) = compiled {
                statement
                    .warnings()
                    .iter()
                    .for_each(|warning| warnings.show(warning));
                statement.subscription().into_iter().for_each(&mut visit);
            }
        });
        let outcome = engine.apply(script, Mode::Add, 0);
        warnings.finish("warnings");
        let Err(refusals) = outcome else {
            return Ok(());
        };
        let mut errors = Diagnostics::new(report);
        refusals.iter().for_each(|error| errors.show(error));
        errors.finish("errors");
        Err(Exit::BadQuery.into())
    }

    /// Like [`LocalQuery::load`], for commands that read no events and so need no tables.
    /// Gives the number of declarations.
    pub(crate) fn check(&self, visit: impl FnMut(&Subscription)) -> anyhow::Result<u64> {
        let (mut engine, report) = (Engine::new().lenient_tables(), Report::new());
        self.load(&mut engine, &report, visit)?;
        let declared = engine.library(&self.owner).declarations().count();
        abandon(engine);
        report.finish().map(|()| declared as u64)
    }
}

/// Leaves an engine for the end of the process to free, which for a large one is seconds faster.
pub(crate) fn abandon(engine: Engine) {
    std::mem::forget(engine);
}

/// Reads `NAME`, `OWNER.NAME` or `topics.OWNER.NAME`.
pub(crate) fn topic(text: &str, owner: &Name) -> anyhow::Result<Topic> {
    let name = |token: &str| token.parse::<Name>().map_err(bad_call);
    match (Topic::from_subject(text), text.split_once('.')) {
        (Some(topic), _) => Ok(topic),
        (None, Some((owner, rest))) => Ok(Topic::new(name(owner)?, name(rest)?)),
        (None, None) => Ok(Topic::new(owner.clone(), name(text)?)),
    }
}

/// What diagnostics call the query, and its text.
pub(crate) fn open(query: &str, report: &Report) -> anyhow::Result<(String, Box<dyn BufRead>)> {
    if query == "-" || Path::new(query).exists() {
        let source =
            Source::open(Path::new(query)).map_err(|error| bad_call(format!("{error:#}")))?;
        let origin = source.name.to_string();
        report.begin("loading", source.size());
        let text = harken_annotate::text(report.track(source))
            .with_context(|| format!("cannot read {origin}"))?;
        return Ok((origin, Box::new(BufReader::with_capacity(64 << 10, text))));
    }
    let is_one_word = !query.contains(|c: char| c.is_whitespace() || "(\"'".contains(c));
    let is_query = query
        .split_whitespace()
        .any(|word| word.eq_ignore_ascii_case("from"));
    if !is_query && (query.ends_with(".hk") || is_one_word && query.contains(['.', '/'])) {
        return Err(bad_call(format!("there is no file named {query}")));
    }
    Ok((
        "<query>".to_owned(),
        Box::new(Cursor::new(query.to_owned())),
    ))
}

struct Diagnostics<'a> {
    report: &'a Report,
    seen: usize,
}

impl<'a> Diagnostics<'a> {
    fn new(report: &'a Report) -> Self {
        Self { report, seen: 0 }
    }

    fn show(&mut self, diagnostic: &Diagnostic) {
        self.seen += 1;
        if self.seen <= DIAGNOSTICS_SHOWN {
            self.report.say(
                diagnostic
                    .render(console::colors_enabled_stderr())
                    .trim_end(),
            );
        }
    }

    fn finish(self, kind: &str) {
        if self.seen > DIAGNOSTICS_SHOWN {
            self.report.say(format_args!(
                "… and {} more {kind}",
                self.seen - DIAGNOSTICS_SHOWN
            ));
        }
    }
}
