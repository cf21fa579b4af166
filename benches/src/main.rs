//! Benchmarks of harken beside its peers, printed as Markdown.
//!
//! A missed target is shown and is no failure, since timings are noisy. Answers that disagree are.

mod archive;
mod child;
mod contenders;
mod cost;
mod data;
mod filters;
mod load;
mod machine;
mod mining;
mod news;
mod pace;
mod policy;
mod process;
mod python;
mod rate;
mod recovery;
mod relay;
mod shards;
mod shedding;
mod similar;
mod soak;
mod spike;
mod state;
mod stateful;
mod table;
mod time;
mod usage;
mod workload;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Failures are only ever shown, and have to cross from a child process to its parent.
type Outcome<T = ()> = Result<T, String>;

/// Measures harken beside its peers. With no command, runs every part but `soak`.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    /// Events a second through stateless subscriptions, beside the peers
    Filters(filters::Options),
    /// Word and phrase subscriptions over news stories, beside an Aho-Corasick automaton
    News(news::Options),
    /// Time and memory to load subscriptions, and to add or remove one
    Load(load::Options),
    /// Sequences, and how cost and memory follow the size of the state
    Time(time::Options),
    /// Rules with state beside Flink CEP, which it installs with pip, and two Rust engines
    Stateful(stateful::Options),
    /// How long checkpoints and bulk changes stop matching, and how long a restore takes
    State(state::Options),
    /// How well units of work track time, and how long a check of the quotas takes
    Cost(cost::Options),
    /// What a rule for each of a thousand owners costs in throughput
    Policy(policy::Options),
    /// The size of the archived flights
    Archive(archive::Options),
    /// A broker beside a bare relay: throughput, latency, and how its cost grows
    Relay(relay::Options),
    /// Half an hour of mixed load, in which memory, open files and latency must stay flat
    Soak(soak::Options),
    /// A large broker after a kill, and what holds up its matching
    Recovery(recovery::Options),
    /// A broker in a spike of five times its capacity: memory, freshness, and the exact results
    Spike(spike::Options),
    /// What a broker spends on an event, a result and a subscription, with one shard and with more
    Shards(shards::Options),
    /// Classifiers beside river, which it installs with pip, and itemsets over a sliding window
    Mining(mining::Options),
    /// How much of a join is kept under a budget: at random, by PROB, and at best
    Shedding(shedding::Options),
    /// Finding the subscriptions that are like one, by the index and by a scan
    Similar(similar::Options),
    #[command(hide = true)]
    Child { job: String },
}

fn main() -> ExitCode {
    let parts = match Arguments::parse().part {
        Some(part) => vec![part],
        None => vec![
            Part::Filters(defaults()),
            Part::News(defaults()),
            Part::Load(defaults()),
            Part::Time(defaults()),
            Part::Stateful(defaults()),
            Part::Mining(defaults()),
            Part::State(defaults()),
            Part::Cost(defaults()),
            Part::Policy(defaults()),
            Part::Relay(defaults()),
            Part::Recovery(defaults()),
            Part::Spike(defaults()),
            Part::Shards(defaults()),
            Part::Archive(defaults()),
            Part::Shedding(defaults()),
            Part::Similar(defaults()),
        ],
    };
    if !matches!(parts[..], [Part::Child { .. }]) {
        println!("# Benchmarks\n\n{}", machine::description());
    }
    let mut status = ExitCode::SUCCESS;
    for part in parts {
        let outcome = match part {
            Part::Filters(options) => filters::run(&options),
            Part::News(options) => news::run(&options),
            Part::Load(options) => load::run(&options),
            Part::Time(options) => time::run(&options),
            Part::Stateful(options) => stateful::run(&options),
            Part::State(options) => state::run(&options),
            Part::Cost(options) => cost::run(&options),
            Part::Policy(options) => policy::run(&options),
            Part::Archive(options) => archive::run(&options),
            Part::Relay(options) => relay::run(&options),
            Part::Soak(options) => soak::run(&options),
            Part::Recovery(options) => recovery::run(&options),
            Part::Spike(options) => spike::run(&options),
            Part::Shards(options) => shards::run(&options),
            Part::Mining(options) => mining::run(&options),
            Part::Shedding(options) => shedding::run(&options),
            Part::Similar(options) => similar::run(&options),
            Part::Child { job } => child::serve(&job),
        };
        if let Err(reason) = outcome {
            eprintln!("error: {reason}");
            status = ExitCode::FAILURE;
        }
    }
    status
}

fn defaults<Options: Parser>() -> Options {
    Options::parse_from([""])
}

/// Fails with all of `faults`, if there are any.
fn fail_on(faults: Vec<String>) -> Outcome {
    match faults.is_empty() {
        true => Ok(()),
        false => Err(faults.join("\nerror: ")),
    }
}
