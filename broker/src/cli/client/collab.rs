//! `harken similar` and `harken collab`: like subscriptions, opting in, and notices.

use std::fmt::Write;

use futures_util::StreamExt;
use harken_lang::Name;
use harken_sdk::wire::collab::NOTICES;
use harken_sdk::{Client, Error, LinkNotice, Similar};

use super::Connection;
use crate::cli::exit::note;
use crate::cli::io::listing::{Format, json_lines, print_line};

const SHOWN_AS_TEXT: u64 = 20;

#[derive(clap::Args)]
#[command(after_help = "\
The relation is that of the subscription found to NAME: a narrower one gives fewer results.
Others' subscriptions are found only if you and they have run `harken collab on`.

Examples:
  harken similar late
  harken similar late --json")]
pub(crate) struct SimilarArgs {
    /// One of your subscriptions
    name: Name,
    /// Print no more than this many [default: 20, or all with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn similar(args: SimilarArgs) -> anyhow::Result<()> {
    let (client, name) = (args.connection.connect().await?, args.name.as_str());
    let default = if args.format.json {
        u64::MAX
    } else {
        SHOWN_AS_TEXT
    };
    let (limit, mut shown) = (args.limit.unwrap_or(default), 0);
    loop {
        let search = client.similar(name).from(shown).limit(limit - shown);
        let page = search.send().await?;
        if args.format.json {
            json_lines(&page.similar)?;
        } else {
            for it in &page.similar {
                let title = format!("{} {} {name}", name_of(it, &client), it.relation.phrase());
                print_line(paragraph(title, it))?;
            }
        }
        shown += page.similar.len() as u64;
        match page.next {
            Some(_) if shown < limit => continue,
            Some(_) => note(format_args!(
                "and {} more; raise --limit",
                page.total - shown
            )),
            None if shown == 0 => note(format_args!("no subscription is like {name}")),
            None => {}
        }
        break;
    }
    if !args.format.json && !client.collaboration().await?.opted_in {
        note("only yours were searched; `harken collab on` adds those of others who opt in");
    }
    Ok(())
}

fn name_of(found: &Similar, client: &Client) -> String {
    match found.owner == client.owner() {
        true => found.name.clone(),
        false => format!("{}.{}", found.owner, found.name),
    }
}

fn paragraph(mut text: String, found: &Similar) -> String {
    let query = Vec::from_iter(found.query.lines().map(|it| it.trim().to_owned()));
    let lists = [
        ("query", &query[..]),
        ("shares", &found.shares),
        ("differs", &found.differs),
    ];
    for (label, lines) in lists {
        for (at, line) in lines.iter().enumerate() {
            let _ = write!(text, "\n  {:<9}{line}", if at == 0 { label } else { "" });
        }
    }
    text
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken collab on
  harken collab notices --follow
  harken collab off")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Find, and be found by, the other owners who opt in
    On,
    /// Make your subscriptions private again
    Off,
    /// Say whether you have opted in
    Status(Format),
    /// Print what has linked your work with others', oldest first
    Notices {
        /// Go on with new ones as they come
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        format: Format,
    },
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    let owner = client.owner();
    match args.command {
        Command::On => {
            client.opt_in().await?;
            note(format_args!(
                "others who opt in can now find the subscriptions of {owner}, and read their queries"
            ));
        }
        Command::Off => {
            client.opt_out().await?;
            note(format_args!("the subscriptions of {owner} are private"));
        }
        Command::Status(format) => match client.collaboration().await? {
            it if format.json => json_lines([it])?,
            it if it.opted_in => print_line(format_args!("on; notices go to {}", it.topic))?,
            _ => print_line("off")?,
        },
        Command::Notices { follow, format } => notices(&client, follow, format).await?,
    }
    Ok(())
}

async fn notices(client: &Client, follow: bool, format: Format) -> anyhow::Result<()> {
    let last = client.collaboration().await?.last;
    if last.is_none() && !follow {
        note("there are no notices");
        return Ok(());
    }
    let mut all = (client.link_notices().from_start().start::<LinkNotice>()).await?;
    while let Some(next) = all.next().await {
        let id = match next {
            Ok(it) if format.json => json_lines([&it.data]).map(|()| it.id)?,
            Ok(it) => {
                print_line(paragraph(format!("{}  {}", it.time, it.text), &it.theirs))?;
                it.id
            }
            Err(Error::Decode { id, .. } | Error::Undelivered { id, .. }) => {
                note(format_args!(
                    "warning: the result {id} of {NOTICES} is no notice"
                ));
                id
            }
            Err(error) => return Err(error.into()),
        };
        if !follow && Some(id) >= last {
            break;
        }
    }
    Ok(())
}
