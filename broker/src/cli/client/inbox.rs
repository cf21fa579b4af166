//! `harken inbox`: the best of an owner's newest results, and the clicks that teach it.

use harken_lang::Name;
use harken_sdk::{Client, InboxItem, Reason};

use super::Connection;
use crate::cli::exit::note;
use crate::cli::io::grid::harmless;
use crate::cli::io::listing::{Format, json_lines, print_line};
use crate::text::clipped;

const PREVIEW_BYTES: usize = 160;

#[derive(clap::Args)]
#[command(after_help = "\
It starts from `harken profile`, and learns from what you open, pass over and dismiss.

Examples:
  harken inbox
  harken inbox open 3
  harken inbox dismiss 1 2
  harken inbox --topic oil --limit 50 --json")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
struct Listing {
    /// How many items to list, up to 100
    #[arg(long, short = 'n', default_value_t = 20, value_name = "N")]
    limit: usize,
    /// Only this subscription's results; may be repeated
    #[arg(long, value_name = "NAME")]
    topic: Vec<Name>,
    /// Put the newest first, whatever their scores
    #[arg(long)]
    newest: bool,
    /// Include what you have opened or dismissed
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print an item, and learn that you prefer it to those that you passed over above it
    Open {
        /// Its number in your last listing, or its key
        item: String,
        #[command(flatten)]
        format: Format,
    },
    /// Take items out of the inbox, and learn that you want fewer like them
    Dismiss {
        /// Their numbers in your last listing, or their keys
        #[arg(required = true)]
        items: Vec<String>,
    },
    /// Forget all that you have opened and dismissed
    Reset,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    match args.command {
        None => list(&client, args.listing).await?,
        Some(Command::Open { item, format }) => match client.open_item(item).await? {
            item if format.json || args.listing.format.json => json_lines([item])?,
            item => print_line(format_args!(
                "{}  {}  {}\n{}",
                item.name,
                item.time,
                item.id,
                harmless(data(&item))
            ))?,
        },
        Some(Command::Dismiss { items }) => {
            for item in items {
                client.dismiss_item(&item).await?;
                note(format_args!("dismissed {item}"));
            }
        }
        Some(Command::Reset) => {
            client.reset_inbox().await?;
            note("the inbox has forgotten what you opened and dismissed");
        }
    }
    Ok(())
}

async fn list(client: &Client, listing: Listing) -> anyhow::Result<()> {
    let request = client
        .inbox()
        .limit(listing.limit)
        .newest(listing.newest)
        .all(listing.all);
    let request = (listing.topic.iter()).fold(request, |request, it| request.topic(it.as_str()));
    let items = request.send().await?.items;
    if listing.format.json {
        return json_lines(items);
    }
    if items.is_empty() {
        note("the inbox is empty: your subscriptions have no stored result that you have not seen");
    }
    for (place, item) in (1..).zip(&items) {
        let seen = if item.seen { "  seen" } else { "" };
        print_line(format_args!(
            "{place:>3}  {}  {}{seen}",
            item.name, item.time
        ))?;
        print_line(format_args!(
            "     {}",
            harmless(&clipped(data(item), PREVIEW_BYTES))
        ))?;
        if !item.why.is_empty() {
            print_line(format_args!("     why: {}", harmless(&why(&item.why))))?;
        }
    }
    Ok(())
}

fn data(item: &InboxItem) -> &str {
    item.data
        .as_ref()
        .map_or("(too large to show here)", |it| it.get())
}

/// The terms, gathered under what they come from.
fn why(reasons: &[Reason]) -> String {
    let mut groups = indexmap::IndexMap::<String, Vec<&str>>::new();
    for reason in reasons {
        let source = match (reason.because.as_str(), &reason.of) {
            ("opened", _) => "as in what you opened".to_owned(),
            ("keyword", _) => "your keywords".to_owned(),
            (because, Some(of)) => format!("your {because} {of}"),
            (because, None) => format!("your {because}"),
        };
        groups.entry(source).or_default().push(&reason.term);
    }
    let each = groups
        .iter()
        .map(|(source, terms)| format!("{} ({source})", terms.join(", ")));
    Vec::from_iter(each).join("; ")
}
