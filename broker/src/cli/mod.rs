//! The command line, a file per command.
//!
//! Invariant: results go to standard output and all else to standard error. The exit status is 0,
//! 2 for a bad query or call, and 1 for anything else.

mod exit;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Adds content and time to NATS: say which events you want, and read them on a new topic.
#[derive(Parser)]
#[command(name = "harken", bin_name = "harken", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    exit::conclude(dispatch(Cli::parse().command))
}

fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
    }
}
