//! `harken quota`: limits on what owners may have.

use harken_lang::Name;
use harken_sdk::{Client, Holder};

use super::Connection;
use crate::cli::exit::note;
use crate::cli::io::listing::Format;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken quota set --default --subscriptions 1000 --fresh 10
  harken quota set ann --work 200000000 --state 5000000
  harken quota ls
  harken quota rm ann")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Set some limits of an owner, or the default's; the others stay
    Set {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        limits: Limits,
    },
    /// List each owner's use and limits
    Ls(Format),
    /// Remove an owner's quota, or the default
    Rm(Whose),
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Whose {
    /// Whose quota it is
    #[arg(value_name = "OWNER")]
    holder: Option<Name>,
    /// The quota that gives every owner the limits that her own lacks
    #[arg(long)]
    default: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Limits {
    /// How many subscriptions the owner may have
    #[arg(long, value_name = "N")]
    subscriptions: Option<u64>,
    /// How many of them may have `--fresh`
    #[arg(long, value_name = "N")]
    fresh: Option<u64>,
    /// Entries of state that they may hold together, in each shard
    #[arg(long, value_name = "N")]
    state: Option<u64>,
    /// Units of work that they may take in a minute, in each shard; `harken sub top` shows them
    #[arg(long, value_name = "N")]
    work: Option<u64>,
}

impl Whose {
    /// With its name in words.
    fn holder(&self) -> (Holder, String) {
        match self.holder.as_ref().filter(|_| !self.default) {
            Some(owner) => (owner.as_str().into(), format!("the quota of {owner}")),
            None => (Holder::Default, "the default quota".into()),
        }
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    match args.command {
        Command::Set { whose, limits } => {
            let (holder, named) = whose.holder();
            let mut change = client.set_quota(holder);
            if let Some(most) = limits.subscriptions {
                change = change.subscriptions(most);
            }
            if let Some(most) = limits.fresh {
                change = change.fresh(most);
            }
            if let Some(entries) = limits.state {
                change = change.state(entries);
            }
            if let Some(units) = limits.work {
                change = change.work(units);
            }
            change.send().await?;
            note(format_args!("set {named}"));
        }
        Command::Rm(whose) => {
            let (holder, named) = whose.holder();
            client.remove_quota(holder).await?;
            note(format_args!("removed {named}"));
        }
        Command::Ls(format) => list(&client, format).await?,
    }
    Ok(())
}

async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let cell = |used: Option<u64>, limit: Option<u64>| match (used, limit) {
        (Some(used), Some(limit)) => format!("{used} of {limit}"),
        (Some(only), None) | (None, Some(only)) => only.to_string(),
        (None, None) => String::new(),
    };
    let header = ["OWNER", "SUBSCRIPTIONS", "FRESH", "STATE", "WORK"];
    format.table(&client.quotas().await?, header, |it| {
        [
            it.owner.clone().unwrap_or_else(|| "(default)".into()),
            cell(it.used.map(|it| it.subscriptions), it.limits.subscriptions),
            cell(it.used.map(|it| it.fresh), it.limits.fresh),
            cell(it.used.map(|it| it.state), it.limits.state),
            cell(it.used.map(|it| it.work), it.limits.work),
        ]
    })
}
