//! `harken project`: an owner's pieces of work, and how they ended.

use harken_lang::Name;
use harken_sdk::{Client, ProjectInfo, SetProject};

use super::Connection;
use super::profile::labelled;
use crate::cli::counted;
use crate::cli::exit::note;
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::{Format, json_lines, print_line};

#[derive(clap::Args)]
#[command(after_help = "\
An open project lifts its words and topics in your inbox. A closed one feeds `harken recommend`:
yours, and if it is shared, everyone's.

Examples:
  harken project add delays --about 'why flights leave late' --keywords delay,weather
  harken project attach delays late storms
  harken project close delays --success --note 'gusts explain most'
  harken project share delays")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a project, which is private until you share it
    Add(Description),
    /// Change what a project is about
    Edit(Description),
    /// Attach subscriptions and models. A model brings the subscriptions that run it
    Attach(Members),
    /// Detach them. They go on running
    Detach(Members),
    /// Let other owners be recommended its definitions, once it is closed
    Share(Named),
    /// Make it private again
    Unshare(Named),
    /// End it, and keep a copy of its definitions
    Close {
        /// The project
        name: Name,
        #[command(flatten)]
        verdict: Verdict,
        /// What others should know of it
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// List your projects
    Ls(Format),
    /// Print one, with its definitions if it is closed
    Show {
        /// The project
        name: Name,
        #[command(flatten)]
        format: Format,
    },
    /// Remove one. Its subscriptions and models stay
    Rm(Named),
}

#[derive(clap::Args)]
struct Named {
    /// The project
    name: Name,
}

#[derive(clap::Args)]
struct Description {
    /// The project
    name: Name,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    about: Option<String>,
    /// Words or phrases, with commas between
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    keywords: Option<Vec<String>>,
}

#[derive(clap::Args)]
struct Members {
    /// The project
    name: Name,
    /// Names of your subscriptions and models
    #[arg(required = true)]
    members: Vec<String>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Verdict {
    /// Its definitions are worth recommending
    #[arg(long)]
    success: bool,
    /// They count against being recommended
    #[arg(long)]
    failure: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let edit = |name: &Name| client.edit_project(name.as_str());
    let changed = match args.command {
        Command::Add(it) => {
            described(client.add_project(it.name.as_str()), it)
                .send()
                .await
        }
        Command::Edit(it) => described(edit(&it.name), it).send().await,
        Command::Attach(it) => edit(&it.name).attach(it.members).send().await,
        Command::Detach(it) => edit(&it.name).detach(it.members).send().await,
        Command::Share(it) => edit(&it.name).shared(true).send().await,
        Command::Unshare(it) => edit(&it.name).shared(false).send().await,
        Command::Close {
            name,
            verdict,
            note,
        } => {
            let close = client.close_project(name.as_str(), verdict.success);
            note.into_iter()
                .fold(close, |close, it| close.note(it))
                .send()
                .await
        }
        Command::Ls(format) => return list(&client, format).await,
        Command::Show { name, format } => {
            return match client.project(name.as_str()).await? {
                project if format.json => json_lines([project]),
                project => print(project),
            };
        }
        Command::Rm(Named { name }) => {
            client.remove_project(name.as_str()).await?;
            note(format_args!("removed {name}"));
            return Ok(());
        }
    };
    note(summary(&changed?));
    Ok(())
}

fn described(mut change: SetProject, description: Description) -> SetProject {
    if let Some(about) = description.about {
        change = change.about(about);
    }
    if let Some(keywords) = description.keywords {
        change = change.keywords(keywords);
    }
    change
}

fn sharing(project: &ProjectInfo) -> &'static str {
    if project.shared { "shared" } else { "private" }
}

fn summary(project: &ProjectInfo) -> String {
    let ProjectInfo {
        name,
        state,
        attached,
        ..
    } = project;
    if project.closed_at.is_none() {
        let later = if project.shared {
            " once it is closed"
        } else {
            ""
        };
        return format!(
            "{name} is open, with {attached} attached, and {}{later}",
            sharing(project)
        );
    }
    let kept = project.detail.as_ref().map_or(0, |it| it.definitions.len());
    format!(
        "{name} {state}, keeps {}, and is {}",
        counted(kept as u64, "definition"),
        sharing(project)
    )
}

async fn list(client: &Client, format: Format) -> anyhow::Result<()> {
    let header = ["NAME", "STATE", "SHARING", "ATTACHED", "ABOUT"];
    format.table(&client.projects().await?, header, |it| {
        [
            it.name.clone(),
            it.state.clone(),
            sharing(it).to_owned(),
            it.attached.to_string(),
            it.about.clone(),
        ]
    })
}

fn print(mut project: ProjectInfo) -> anyhow::Result<()> {
    let detail = project.detail.take().unwrap_or_default();
    labelled("about", &project.about)?;
    labelled("keywords", &detail.keywords.join(", "))?;
    labelled(
        "state",
        &format!("{}, {}", project.state, sharing(&project)),
    )?;
    labelled("subscriptions", &detail.subscriptions.join(", "))?;
    labelled("models", &detail.models.join(", "))?;
    if let Some(time) = &project.closed_at {
        labelled("closed", time)?;
        labelled("note", &detail.note)?;
    }
    for definition in &detail.definitions {
        print_line(format_args!("\n{};", definition.text))?;
        for (name, value) in &definition.parameters {
            print_line(harmless(&format!("-- ${name} = {value}")))?;
        }
    }
    Ok(())
}
