//! `harken sub`: the subscriptions in a broker.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::{StreamExt, TryStreamExt};
use harken_lang::limits::QUERY_BYTES;
use harken_lang::{Duration, Name, Time};
use harken_sdk::{Client, Delivery, StateAfterEdit, Subscribe, SubscriptionInfo};
use tokio::io::{AsyncRead, ReadBuf};

use super::{Connection, show};
use crate::cli::counted;
use crate::cli::exit::{bad_call, note};
use crate::cli::io::file::read_text;
use crate::cli::io::listing::{Format, json_lines, print_line};
use crate::cli::io::query::{self, Parameters};
use crate::cli::io::report::Report;

/// A long listing is printed in pages of this many rows, so that it is never held whole.
const PAGE: usize = 10_000;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken sub add late 'from flights where dep_delay > 60'
  harken sub add mine 'from trades where symbol = $symbol' --set symbol=ACME --batch 1s
  harken sub add all_late 'from flights where dep_delay > 60' --since 7d
  harken sub add fraud 'from payments where amount > 5000' --fresh 1s --priority 9
  harken sub apply alerts.hk
  harken sub ls --json
  harken sub share late bob
  harken sub top --all")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a subscription; its results appear on topics.<owner>.<name>
    Add(NamedQuery),
    /// Add or replace all the subscriptions of a file, or none of them
    Apply {
        /// A file of subscriptions; `-` is standard input
        file: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// List your subscriptions, and those that are shared with you
    Ls {
        /// Those of every owner
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        format: Format,
    },
    /// List the costliest subscriptions, by their work in the last minute
    Top(super::top::Args),
    /// Print a subscription, and what it holds at present
    Show {
        /// The subscription, yours unless an owner is named
        #[arg(value_name = "[OWNER.]NAME")]
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Replace a subscription's query; its other settings stay unless they are given
    Edit(NamedQuery),
    /// Stop a subscription, and drop its state
    Pause {
        /// The subscription's name
        name: Name,
    },
    /// Start a paused subscription again, as if it were new
    Resume {
        /// The subscription's name
        name: Name,
    },
    /// Remove a subscription
    Rm {
        /// The subscription's name
        name: Name,
    },
    /// Let another owner list and show a subscription; only the policy gives her its results
    Share(Sharing),
    /// Take back a share
    Unshare(Sharing),
}

#[derive(clap::Args)]
struct Sharing {
    /// The subscription's name
    name: Name,
    /// The other owner
    #[arg(value_name = "OWNER")]
    with: Name,
}

#[derive(clap::Args)]
struct NamedQuery {
    /// The subscription's name
    name: Name,
    /// The text of a query, or a file that holds one
    query: String,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
struct Settings {
    #[command(flatten)]
    parameters: Parameters,
    /// `durable` stores results and delivers each exactly once; `fast` at most once [default: durable]
    #[arg(long, value_name = "durable|fast")]
    delivery: Option<Delivery>,
    /// Gather results for this long into one message
    #[arg(long, value_name = "DURATION")]
    batch: Option<Duration>,
    /// Under overload, give provisional results within this time; 0s turns it off
    #[arg(long, value_name = "DURATION")]
    fresh: Option<Duration>,
    /// With --fresh: from 0 to 255, and a higher one is shed later [default: 0]
    #[arg(long, value_name = "N")]
    priority: Option<u8>,
    /// First deliver the history's results from this date or time on, or from this long ago
    #[arg(long, value_name = "TIME", value_parser = super::moment::moment)]
    since: Option<Time>,
}

/// The SDK's two builders take the same settings but share no trait.
macro_rules! configured {
    ($builder:expr, $settings:expr) => {{
        let mut builder = $builder;
        for (name, value) in &$settings.parameters.bindings {
            builder = builder.bind(name, value);
        }
        if let Some(delivery) = $settings.delivery {
            builder = builder.delivery(delivery);
        }
        if let Some(period) = $settings.batch {
            builder = builder.batch(period.to_std());
        }
        if let Some(bound) = $settings.fresh {
            builder = builder.fresh(bound.to_std());
        }
        if let Some(priority) = $settings.priority {
            builder = builder.priority(priority);
        }
        if let Some(time) = $settings.since {
            builder = builder.since(time);
        }
        builder
    }};
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.connect().await?;
    match args.command {
        Command::Add(query) => {
            let (name, has_past) = (query.name.clone(), query.settings.since.is_some());
            query
                .send(|name, text| client.subscribe(name, text))
                .await?;
            if has_past && client.subscription(name.as_str()).await?.preparing {
                note("it is still reading its past; `harken sub ls` shows when that is done");
            }
            Ok(())
        }
        Command::Edit(query) => query.send(|name, text| client.edit(name, text)).await,
        Command::Apply { file, settings } => apply(&client, &file, settings).await,
        Command::Ls { all, format } => list(&client, all, format).await,
        Command::Top(ranking) => super::top::run(&client, ranking).await,
        Command::Show { name, format } => {
            let topic = query::topic(&name, &client.owner().parse().map_err(bad_call)?)?;
            let name = format!("{}.{}", topic.owner, topic.name);
            print(&client.subscription(name).await?, format)
        }
        Command::Share(Sharing { name, with }) => {
            client.share(name.as_str(), with.as_str()).await?;
            note(format_args!(
                "{with} may list and show it as {}.{name}",
                client.owner()
            ));
            Ok(())
        }
        Command::Unshare(Sharing { name, with }) => {
            client.unshare(name.as_str(), with.as_str()).await?;
            note(format_args!("{name} is no longer shared with {with}"));
            Ok(())
        }
        Command::Pause { name } => {
            client.pause(name.as_str()).await?;
            note(format_args!("paused the subscription {name}"));
            Ok(())
        }
        Command::Resume { name } => {
            client.resume(name.as_str()).await?;
            note(format_args!("resumed the subscription {name}"));
            Ok(())
        }
        Command::Rm { name } => {
            client.unsubscribe(name.as_str()).await?;
            note(format_args!("removed the subscription {name}"));
            Ok(())
        }
    }
}

impl NamedQuery {
    async fn send(self, begin: impl FnOnce(&str, String) -> Subscribe) -> anyhow::Result<()> {
        let (origin, reader) = query::open(&self.query, &Report::new())?;
        let text = read_text(&origin, reader, QUERY_BYTES)?;
        let subscribed = configured!(
            begin(self.name.as_str(), text).origin(origin),
            self.settings
        )
        .send()
        .await?;
        show(&subscribed.warnings);
        note(format_args!(
            "results go to {} (tier {})",
            subscribed.topic, subscribed.tier
        ));
        match subscribed.state {
            Some(StateAfterEdit::Kept) => note("its state is kept"),
            Some(_) => note("its state is reset, as it does not suit the new query"),
            None => {}
        }
        note_readers(subscribed.readers_reset);
        Ok(())
    }
}

async fn apply(client: &Client, file: &str, settings: Settings) -> anyhow::Result<()> {
    let report = Report::new();
    let (origin, reader) = query::open(file, &report)?;
    let applied = configured!(client.apply(origin, Blocking(reader)), settings)
        .send()
        .await?;
    report.finish()?;
    show(&applied.warnings);
    note(format_args!(
        "{} added, {} changed, {} unchanged",
        applied.added, applied.changed, applied.unchanged
    ));
    if applied.declared > 0 {
        note(format_args!(
            "{} new or changed",
            counted(applied.declared, "declaration")
        ));
    }
    if applied.kept + applied.reset > 0 {
        let (kept, reset) = (applied.kept, applied.reset);
        note(format_args!(
            "state is kept for {kept}, and reset for {reset}"
        ));
    }
    note_readers(applied.readers_reset);
    Ok(())
}

fn note_readers(reset: u64) {
    if reset > 0 {
        let readers = counted(reset, "reader");
        note(format_args!(
            "warning: the sources differ, so state is reset for {readers} too"
        ));
    }
}

async fn list(client: &Client, all: bool, format: Format) -> anyhow::Result<()> {
    let mut subscriptions = match all {
        true => client.all_subscriptions().boxed().fuse(),
        false => client.subscriptions().boxed().fuse(),
    };
    loop {
        let page: Vec<_> = subscriptions.by_ref().take(PAGE).try_collect().await?;
        format.table(
            &page,
            ["NAME", "TIER", "DELIVERY", "STATE", "QUERY"],
            |info| {
                let query = info.query.split_whitespace().collect::<Vec<_>>().join(" ");
                let query = console::truncate_str(&query, 100, "…").into_owned();
                let state = match info.paused {
                    Some(_) => "paused",
                    None if info.withheld => "shared",
                    None if info.preparing => "preparing",
                    None => "running",
                };
                [
                    info.name.clone(),
                    info.tier.clone(),
                    delivery(info),
                    state.to_owned(),
                    query,
                ]
            },
        )?;
        if page.len() < PAGE {
            return Ok(());
        }
    }
}

fn print(info: &SubscriptionInfo, format: Format) -> anyhow::Result<()> {
    if format.json {
        return json_lines([info]);
    }
    print_line(format_args!(
        "topic     {}\ntier      {}\ndelivery  {}",
        info.topic,
        info.tier,
        delivery(info)
    ))?;
    for (name, value) in &info.parameters {
        print_line(format_args!("set       {name}={value}"))?;
    }
    if !info.shared_with.is_empty() {
        print_line(format_args!("shared    {}", info.shared_with.join(", ")))?;
    }
    if let Some(time) = &info.reset_at {
        print_line(format_args!(
            "reset     at {time}, when its owner's rights changed"
        ))?;
    }
    if let Some(reason) = &info.paused {
        print_line(format_args!("paused    {reason}"))?;
    }
    if info.preparing {
        print_line("preparing it is reading its past, while live events wait for it")?;
    }
    if let Some(cost) = info.cost {
        let results = counted(cost.results, "result");
        print_line(format_args!(
            "cost      work {} and {results} in the last minute, state {}",
            cost.work, cost.state
        ))?;
    }
    for line in info.holding.iter().flat_map(|holding| holding.text.lines()) {
        print_line(format_args!("state     {line}"))?;
    }
    print_line(format_args!("\n{}", info.query))
}

fn delivery(info: &SubscriptionInfo) -> String {
    let mut text = info.delivery.to_string();
    if let Some(period) = info.batch_ms {
        text += &format!(", every {period}ms");
    }
    if let Some(bound) = info.fresh_ms {
        text += &format!(", fresh {}", super::moment::span(bound));
    }
    if let Some(priority) = info.priority.filter(|priority| *priority > 0) {
        text += &format!(", priority {priority}");
    }
    text
}

/// A file for the SDK. Its reads block only the command's own thread.
struct Blocking<R>(R);

impl<R: Read + Unpin> AsyncRead for Blocking<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Poll::Ready(
            self.0
                .read(buffer.initialize_unfilled())
                .map(|read| buffer.advance(read)),
        )
    }
}
