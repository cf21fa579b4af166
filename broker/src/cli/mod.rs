//! The command line, a file per command.
//!
//! Invariant: results go to standard output and all else to standard error. The exit status is 0,
//! 2 for a bad query or call, and 1 for anything else.

mod check;
mod client;
mod completions;
mod demo;
mod exit;
mod explain;
mod io;
mod run;
mod serve;
mod signals;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::client::{
    annotator, archive, audit, block_on, model, policy, publish, query, quota, source, status, sub,
    table, tail, trace, user,
};

/// Adds content and time to NATS: say which events you want, and read them on a new topic.
#[derive(Parser)]
#[command(name = "harken", bin_name = "harken", version, max_term_width = 100)]
#[command(after_help = "\
Examples:
  harken demo
  harken run 'from flights where origin = \"JFK\" and dep_delay > 60' flights.csv
  harken serve    # and then, in another terminal:
  harken sub add late 'from flights where dep_delay > 60' && harken tail late")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a query over files, with no server
    Run(run::Args),
    /// Report the errors and warnings of a query
    Check(check::Args),
    /// Show the tier and plan of a query
    Explain(explain::Args),
    /// Show which tests an event passes and fails
    Why(why::Args),
    /// Run the broker
    Serve(serve::Args),
    /// Add, list or remove the subjects that the broker reads
    Source(source::Args),
    /// Offer a program that turns documents into events
    Annotator(annotator::Args),
    /// Add, list, change or remove subscriptions
    Sub(sub::Args),
    /// Publish files of events
    Pub(publish::Args),
    /// Print the results of a subscription
    Tail(tail::Args),
    /// List the best of your newest results, ranked by your profile and what you open
    Inbox(client::inbox::Args),
    /// Show or set the keywords and expertise that your inbox starts from
    Profile(client::profile::Args),
    /// Start, share or close projects, and attach subscriptions and models to them
    Project(client::project::Args),
    /// Print what worked in similar projects, as a file for `sub apply`
    Recommend(client::recommend::Args),
    /// Find the subscriptions that are like one of yours
    Similar(client::collab::SimilarArgs),
    /// Opt in to finding like work among owners, and read the notices of it
    Collab(client::collab::Args),
    /// Load, change, list or remove tables
    Table(table::Args),
    /// List, show or remove models, model types and aggregates
    Model(model::Args),
    /// Set, list or remove limits on owners' subscriptions, state and work
    Quota(quota::Args),
    /// Apply, show or explain the policy that says who may see what
    Policy(policy::Args),
    /// Add, list or remove the logins of the broker's own NATS server
    User(user::Args),
    /// Run a query over the archive: a backtest
    Query(query::Args),
    /// Show the events behind a result
    Trace(trace::Args),
    /// List, import or export past events
    Archive(archive::Args),
    /// Show who changed what, who read the archive, and who was turned away
    Audit(audit::Args),
    /// Exchange declared, protected data with other organisations
    Gateway(client::gateway::Args),
    /// Show the broker's sources, clocks and lag
    Status(status::Args),
    /// Show the input that the broker could not use, and why
    Rejects(client::rejects::Args),
    /// Watch a throwaway broker match made-up events
    Demo(demo::Args),
    /// Print a script that lets a shell complete commands and flags
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    exit::conclude(match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Why(args) => why::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Source(args) => block_on(source::run(args)),
        Command::Annotator(args) => block_on(annotator::run(args)),
        Command::Sub(args) => block_on(sub::run(args)),
        Command::Pub(args) => block_on(publish::run(args)),
        Command::Tail(args) => block_on(tail::run(args)),
        Command::Inbox(args) => block_on(client::inbox::run(args)),
        Command::Profile(args) => block_on(client::profile::run(args)),
        Command::Project(args) => block_on(client::project::run(args)),
        Command::Recommend(args) => block_on(client::recommend::run(args)),
        Command::Similar(args) => block_on(client::collab::similar(args)),
        Command::Collab(args) => block_on(client::collab::run(args)),
        Command::Model(args) => block_on(model::run(args)),
        Command::Table(args) => block_on(table::run(args)),
        Command::Quota(args) => block_on(quota::run(args)),
        Command::Policy(args) => block_on(policy::run(args)),
        Command::User(args) => block_on(user::run(args)),
        Command::Query(args) => block_on(query::run(args)),
        Command::Trace(args) => block_on(trace::run(args)),
        Command::Archive(args) => block_on(archive::run(args)),
        Command::Audit(args) => block_on(audit::run(args)),
        Command::Gateway(args) => block_on(client::gateway::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Rejects(args) => block_on(client::rejects::run(args)),
        Command::Demo(args) => block_on(demo::run(args)),
        Command::Completions(args) => completions::run(args),
    })
}

/// `1 row`, `2 rows`.
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_of_a_command_clash() {
        super::Cli::command().debug_assert();
    }

    #[test]
    fn each_command_s_help_has_examples() {
        for command in super::Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string);
            assert!(help.is_some_and(|it| it.contains("Example")), "{command}");
        }
    }
}
