//! Subscriptions that keep state: their rate, and how cost and memory follow the state's size.

mod driver;
mod flatness;
pub(crate) mod memory;
mod sequences;

use crate::rate::Rounds;
use crate::{Outcome, fail_on};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Section {
    Sequences,
    Flatness,
    Memory,
}

#[derive(clap::Parser)]
#[group(skip)]
pub(crate) struct Options {
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "sequences,flatness,memory"
    )]
    only: Vec<Section>,
    /// Only the cases of flatness and memory whose names contain this
    #[arg(long, default_value = "")]
    case: String,
    /// How many sequences
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(1..))]
    size: u32,
    /// How many events pass while memory is watched
    #[arg(long, default_value_t = 10_000_000)]
    events: u64,
    #[command(flatten)]
    rounds: Rounds,
}

pub(crate) fn run(options: &Options) -> Outcome {
    let outcomes = options.only.iter().map(|section| match section {
        Section::Sequences => sequences::run(options.size, options.rounds),
        Section::Flatness => flatness::run(&options.case, options.rounds),
        Section::Memory => memory::run(&options.case, options.events),
    });
    fail_on(outcomes.filter_map(Result::err).collect())
}
