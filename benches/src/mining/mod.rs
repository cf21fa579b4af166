//! Stream models: classifiers beside river, and what sliding saves in mining itemsets.

mod classifiers;
mod data;
mod river;
mod sliding;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use harken_lang::Script;
use harken_matcher::{Engine, Input, Mode, Output};

use self::data::Stream;
use crate::workload::SUBJECT;
use crate::{Outcome, fail_on, machine};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Section {
    Classifiers,
    Sliding,
}

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    #[arg(long, value_delimiter = ',', default_value = "classifiers,sliding")]
    only: Vec<Section>,
    /// CSV files of numbers, gzipped or not, whose last column is the label [default: generated]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    labelled: Vec<PathBuf>,
    /// A file of JSON lines with a list `items`, gzipped or not [default: generated]
    #[arg(long, value_name = "FILE")]
    baskets: Option<PathBuf>,
    /// The Python environment for river, which is made if it is not there
    #[arg(long, value_name = "FOLDER", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/river"))]
    venv: PathBuf,
    /// The least length of each timed round; raise it to profile
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 400, value_parser = clap::value_parser!(u64).range(1..))]
    round: u64,
}

pub(crate) fn run(options: &Options) -> Outcome {
    let round = Duration::from_millis(options.round);
    let outcomes = options.only.iter().map(|section| match section {
        Section::Classifiers => {
            let streams = match &options.labelled[..] {
                [] => vec![Stream::drifting()],
                files => files
                    .iter()
                    .map(|file| Stream::from_csv(file))
                    .collect::<Outcome<_>>()?,
            };
            classifiers::run(&streams, &river::River::install(&options.venv)?, round)
        }
        Section::Sliding => {
            let baskets = options
                .baskets
                .as_deref()
                .map_or_else(|| Ok(Stream::baskets()), Stream::from_json);
            sliding::run(&baskets?, round)
        }
    });
    fail_on(outcomes.filter_map(Result::err).collect())
}

/// Runs a query over JSON lines in a new engine, and hands on each result's JSON.
fn query<'a>(
    tail: &str,
    lines: impl IntoIterator<Item = &'a String>,
    mut result: impl FnMut(&[u8]),
) -> Outcome {
    let (mut engine, text) = (Engine::new(), format!("from {SUBJECT} {tail}"));
    engine
        .apply(Script::new("mining.hk", text.as_bytes()), Mode::Add, 0)
        .map_err(|errors| errors[0].to_string())?;
    let mut sink = |output: Output<'_>| result(output.data());
    for line in lines {
        engine
            .push(Input::new(SUBJECT, line.as_bytes()), &mut sink)
            .map_err(|error| error.to_string())?;
    }
    engine.finish(&mut sink);
    engine
        .take_notices()
        .first()
        .map_or(Ok(()), |notice| Err(notice.to_string()))
}

/// Seconds of processor time for one `pass`: the median of three rounds of whole passes.
fn seconds(round: Duration, mut pass: impl FnMut() -> Outcome) -> Outcome<f64> {
    let wall = Instant::now();
    let clock = || machine::thread_time().unwrap_or_else(|| wall.elapsed());
    let mut rounds = [0.0; 3];
    for seconds in &mut rounds {
        let (began, mut passes) = (clock(), 0);
        while passes == 0 || clock() - began < round {
            pass()?;
            passes += 1;
        }
        *seconds = (clock() - began).as_secs_f64() / f64::from(passes);
    }
    rounds.sort_by(f64::total_cmp);
    Ok(rounds[1])
}
