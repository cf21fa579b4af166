//! `harken model`: the models, model types and aggregates that files have declared.

use harken_lang::Name;
use harken_sdk::ModelInfo;

use super::Connection;
use crate::cli::exit::note;
use crate::cli::io::listing::{Format, json_lines, print_line};

#[derive(clap::Args)]
#[command(after_help = "\
`harken sub apply` declares them.

Examples:
  harken model ls
  harken model show tennis --json
  harken model rm tennis")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the models, model types and aggregates
    Ls(Format),
    /// Print one, with its users and what it has learnt
    Show {
        /// Its name, or that of a subscription which runs it
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Remove one that nothing uses, with all that it has learnt
    Rm {
        /// Its name
        name: Name,
    },
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    match args.command {
        Command::Ls(format) => {
            let header = ["NAME", "KIND", "TYPE", "KEYS", "ENTRIES", "USERS"];
            format.table(&client.models().await?, header, |it| {
                let of_a_model =
                    |count: u64| it.model_type.iter().map(|_| count.to_string()).collect();
                [
                    it.name.clone(),
                    it.kind.clone(),
                    it.model_type.clone().unwrap_or_default(),
                    of_a_model(it.keys),
                    of_a_model(it.entries),
                    it.used_by.to_string(),
                ]
            })
        }
        Command::Show { name, format } => match client.model(name.as_str()).await? {
            model if format.json => json_lines([model]),
            model => print(model),
        },
        Command::Rm { name } => {
            client.remove_model(name.as_str()).await?;
            note(format_args!("removed {name}"));
            Ok(())
        }
    }
}

fn print(model: ModelInfo) -> anyhow::Result<()> {
    let detail = model.detail.unwrap_or_default();
    let line = |label: &str, text: &str| print_line(format_args!("{label:<12}{text}"));
    print_line(format_args!("{}\n", detail.text.trim()))?;
    match (
        detail.users.join(", "),
        model.used_by.saturating_sub(detail.users.len() as u64),
    ) {
        (users, _) if users.is_empty() => line("used by", "nothing")?,
        (users, 0) => line("used by", &users)?,
        (users, more) => line("used by", &format!("{users} and {more} more"))?,
    }
    if let Some(parameters) = detail.parameters {
        line("parameters", parameters.get())?;
        line("keys", &model.keys.to_string())?;
        line("entries", &model.entries.to_string())?;
    }
    detail
        .learnt
        .iter()
        .try_for_each(|it| line("learnt", it.get()))
}
