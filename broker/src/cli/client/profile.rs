//! `harken profile`: what an owner's inbox is ranked by, before it has learnt anything.

use harken_sdk::Profile;

use super::Connection;
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::{Format, json_lines, print_line};

#[derive(clap::Args)]
#[command(after_help = "\
A list that is given replaces the one before, and '' empties it.

Examples:
  harken profile
  harken profile --keywords 'crude oil,opec' --expertise shipping")]
pub(crate) struct Args {
    /// Words or phrases to look for, with commas between
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    keywords: Option<Vec<String>>,
    /// Fields that you know, which weigh less
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    expertise: Option<Vec<String>>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let profile = match (args.keywords, args.expertise) {
        (None, None) => client.profile().await?,
        (keywords, expertise) => {
            let mut change = client.set_profile();
            if let Some(keywords) = keywords {
                change = change.keywords(keywords);
            }
            if let Some(expertise) = expertise {
                change = change.expertise(expertise);
            }
            change.send().await?
        }
    };
    match args.format.json {
        true => json_lines([profile]),
        false => print(&profile),
    }
}

fn print(profile: &Profile) -> anyhow::Result<()> {
    labelled("keywords", &profile.keywords.join(", "))?;
    labelled("expertise", &profile.expertise.join(", "))?;
    labelled("projects", &profile.projects.join(", "))?;
    labelled("subscriptions", &profile.subscriptions.join(", "))?;
    labelled("lessons", &profile.lessons.to_string())
}

pub(super) fn labelled(label: &str, text: &str) -> anyhow::Result<()> {
    let text = if text.is_empty() { "-" } else { text };
    print_line(format_args!("{label:<15}{}", harmless(text)))
}
