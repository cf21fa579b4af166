//! `harken policy`: who may see what.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use harken_lang::limits::POLICY_BYTES;
use harken_lang::policy::Policy;
use harken_lang::{Name, Pattern, Time};
use harken_sdk::Client;
use serde_json::value::RawValue;

use super::{Connection, show};
use crate::cli::counted;
use crate::cli::exit::{Exit, bad_call, note};
use crate::cli::io::file::{Source, read_text};
use crate::cli::io::grid::harmless_lines;
use crate::cli::io::listing::{Format, json_lines, print_line};
use crate::permissions;

/// As much as one NATS message takes by default.
const EVENT_BYTES: usize = 1 << 20;
const MOST_WARNINGS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken policy apply staff.policy --owner root
  harken policy show --owner root
  harken policy nats-config staff.policy > users.conf
  harken policy why fraud_desk staff '{\"id\": 17, \"region\": \"EU\"}' --owner root")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Replace the policy; from the next event on, whatever it does not allow is denied
    Apply {
        /// The policy; `-` is standard input
        file: String,
    },
    /// Print the policy, and when its grants run out
    Show(Format),
    /// Show what an owner sees of an event, and which rules decide it
    Why(Question),
    /// Print the users and permissions that make a NATS server enforce the policy
    NatsConfig {
        /// A policy to use in place of the broker's; `-` is standard input
        file: Option<String>,
        /// The user that the broker logs in as
        #[arg(long, value_name = "USER", default_value = permissions::BROKER)]
        broker: Name,
    },
    /// Remove the policy, so that every owner may see and do everything
    Rm,
}

#[derive(clap::Args)]
struct Question {
    /// Whose rights to explain
    #[arg(value_name = "OWNER")]
    viewer: Name,
    /// The event's subject, or topics.<owner>.<name>
    subject: String,
    /// A JSON object, or a file that holds one; `-` is standard input
    event: String,
    /// The event's time [default: now]
    #[arg(long, value_name = "TIME", value_parser = super::moment::moment)]
    at: Option<Time>,
    /// Give the event a header
    #[arg(long, value_name = "NAME=VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    #[command(flatten)]
    format: Format,
}

fn header(text: &str) -> anyhow::Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let connect = || args.connection.connect();
    match args.command {
        Command::Apply { file } => {
            let (origin, text) = read(&file, POLICY_BYTES)?;
            apply(&connect().await?, origin, text).await
        }
        Command::Show(format) => print(&connect().await?, format).await,
        Command::Why(question) => why(&connect().await?, question).await,
        Command::NatsConfig { file, broker } => {
            let (origin, text) = match file {
                Some(file) => read(&file, POLICY_BYTES)?,
                None => {
                    let policy = connect().await?.policy().await?;
                    let policy =
                        policy.context("there is no policy; apply one, or name its file")?;
                    ("the policy".to_owned(), policy.text)
                }
            };
            nats_config(&origin, &text, &broker)
        }
        Command::Rm => {
            connect().await?.remove_policy().await?;
            note("removed the policy; every owner may now see and do everything");
            Ok(())
        }
    }
}

async fn apply(client: &Client, origin: String, text: String) -> anyhow::Result<()> {
    let applied = client.apply_policy(&origin, &text).await?;
    show(&applied.warnings);
    if applied.admin
        && let Ok(policy) = Policy::parse(&origin, &text)
    {
        warn_of_unknown_names(client, &policy).await;
    }
    let rules = counted(applied.rules, "rule");
    match applied.changed {
        true => note(format_args!("the policy is in force, with {rules}")),
        false => note(format_args!("the policy is unchanged, with {rules}")),
    }
    if applied.reset > 0 {
        let reset = counted(applied.reset, "subscription");
        note(format_args!(
            "rights have shrunk, so state is reset for {reset}"
        ));
    }
    if !applied.admin {
        note(format_args!(
            "it does not make `{}` an admin, so its next change must come from one that it names",
            client.owner()
        ));
    }
    Ok(())
}

/// A misspelt name gives no right, and nothing else would say so. It is no error, since sources and
/// logins may come later. Only the broker's own server tells its logins.
async fn warn_of_unknown_names(client: &Client, policy: &Policy) {
    let mut warnings = Vec::new();
    if let Ok(sources) = client.sources().await {
        let sources = sources.iter().filter_map(|it| it.subject.parse().ok());
        let sources: Vec<Pattern> = sources.collect();
        let read = policy.rules().iter().flat_map(|rule| rule.sources());
        let published = policy.owners().flat_map(|owner| policy.publishes(owner));
        for subject in BTreeSet::from_iter(read.chain(published)) {
            let is_topic = subject.as_str().starts_with("topics.");
            if !is_topic && !sources.iter().any(|it| it.overlaps(subject)) {
                warnings.push(format!("`{subject}`, which no source captures"));
            }
        }
    }
    if let Ok(users) = client.users().await
        && !users.is_empty()
    {
        let users = BTreeSet::from_iter(users.iter().map(|it| it.name.as_str()));
        let owners = BTreeSet::from_iter(policy.owners().chain(policy.admins()));
        let strangers = owners.iter().filter(|it| !users.contains(it.as_str()));
        warnings.extend(strangers.map(|it| format!("`{it}`, who has no login")));
    }
    for warning in warnings.iter().take(MOST_WARNINGS) {
        note(format_args!("warning: the policy names {warning}"));
    }
    if let Some(more @ 1..) = warnings.len().checked_sub(MOST_WARNINGS) {
        note(format_args!("… and {more} more"));
    }
}

/// Standard output gets the text alone, so that it can be edited and applied again.
async fn print(client: &Client, format: Format) -> anyhow::Result<()> {
    let Some(policy) = client.policy().await? else {
        note("there is no policy, so every owner may see and do everything");
        return Ok(());
    };
    if format.json {
        return json_lines([policy]);
    }
    print_line(policy.text.trim_end())?;
    for grant in &policy.grants {
        let runs = if grant.expired { "ran" } else { "runs" };
        note(format_args!(
            "the grant in line {} {runs} out at {}",
            grant.line, grant.until
        ));
    }
    Ok(())
}

fn nats_config(origin: &str, text: &str, broker: &Name) -> anyhow::Result<()> {
    let policy = Policy::parse(origin, text).map_err(|errors| {
        errors
            .iter()
            .for_each(|error| note(harmless_lines(error.render(false).trim_end())));
        Exit::BadQuery
    })?;
    if policy.owners().any(|it| it == broker) {
        return Err(bad_call(format!(
            "the policy names `{broker}`, who would get the broker's rights; `--broker` names another"
        )));
    }
    let login = |name| (name, permissions::password_variable(name));
    let users = BTreeSet::from_iter(policy.owners().chain(policy.admins()));
    let users = users.into_iter().map(login);
    let block = permissions::authorization(Some(&policy), login(broker), users);
    note("each password is a variable; set it in the server's configuration or environment");
    print_line(block.trim_end())
}

async fn why(client: &Client, question: Question) -> anyhow::Result<()> {
    let (origin, text) = match question.event.trim_start().starts_with('{') {
        true => ("the event".to_owned(), question.event),
        false => read(&question.event, EVENT_BYTES)?,
    };
    let event = serde_json::from_str::<&RawValue>(&text)
        .map_err(|error| bad_call(format!("{origin} is not one JSON object: {error}")))?;
    let mut asked = client.explain_policy(question.viewer.as_str(), question.subject, event);
    if let Some(time) = question.at {
        asked = asked.at(time);
    }
    for (name, value) in question.header {
        asked = asked.header(name, value);
    }
    let decision = asked.send().await?;
    match question.format.json {
        true => json_lines([decision]),
        false => print_line(decision.text.trim_end()),
    }
}

/// What messages call a file, and its text.
fn read(file: &str, most: usize) -> anyhow::Result<(String, String)> {
    let source = Source::open(Path::new(file)).map_err(|error| bad_call(format!("{error:#}")))?;
    let origin = source.name.to_string();
    let reader =
        harken_annotate::text(Box::new(source)).with_context(|| format!("cannot read {origin}"))?;
    let text = read_text(&origin, reader, most)?;
    Ok((origin, text))
}
