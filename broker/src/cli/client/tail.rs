//! `harken tail`: prints a topic, each result once and in order.

use futures_util::{FutureExt, StreamExt};
use harken_lang::{Duration, Name, Text, Topic};
use harken_sdk::wire::header;
use harken_sdk::{Client, Error, Match, Refusal, ResultId, SubscriptionInfo};
use serde_json::value::RawValue;

use super::Connection;
use crate::cli::exit::{bad_call, note};
use crate::cli::io::envelope::Envelope;
use crate::cli::io::printer::{Output, Printer};
use crate::cli::io::query::topic;
use crate::cli::io::report::Report;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken tail late
  harken tail late --from-start --idle 2s > late.ndjson
  harken tail late --resume 1-2041-0
  harken tail fraud --provisional")]
pub(crate) struct Args {
    /// The subscription, yours unless an owner is named
    #[arg(value_name = "[OWNER.]NAME")]
    name: String,
    /// Begin with the oldest stored result
    #[arg(long)]
    from_start: bool,
    /// Begin after the result with this Harken-Id
    #[arg(long, value_name = "ID", conflicts_with = "from_start")]
    resume: Option<ResultId>,
    /// Print provisional results too, each later confirmed, corrected or withdrawn; always as JSON
    #[arg(long, conflicts_with = "output")]
    provisional: bool,
    /// End after this many results
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// End after this much silence
    #[arg(long, value_name = "DURATION")]
    idle: Option<Duration>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let (client, name) = connect(&args).await?;
    let patience = args.idle.map_or(std::time::Duration::MAX, Duration::to_std);
    if args.provisional {
        let follow = client.updates(name.as_str());
        let follow = match args.resume {
            Some(id) => follow.resume(id),
            None if args.from_start => follow.from_start(),
            None => follow,
        };
        if look_up(&client, &name)
            .await
            .is_some_and(|it| it.fresh_ms.is_none())
        {
            note(format_args!(
                "warning: {name} lacks --fresh, so all its results are exact"
            ));
        }
        return super::updates::print(follow, args.count, patience).await;
    }
    let tail = client.tail(name.as_str());
    let tail = match args.resume {
        Some(id) => tail.resume(id),
        None if args.from_start => tail.from_start(),
        None => tail,
    };
    let mut results = tail.start().await?;
    look_up(&client, &name).await;
    let mut printer = Printer::new(args.output, &Report::new());
    let (mut printed, mut has_gaps) = (0, false);
    while args.count != Some(printed) {
        let next = match results.next().now_or_never() {
            Some(next) => next,
            None => {
                printer.flush();
                printer.check()?;
                tokio::time::timeout(patience, results.next())
                    .await
                    .ok()
                    .flatten()
            }
        };
        match next {
            None => break,
            Some(Ok(result)) => {
                print(&mut printer, results.topic(), &result);
                printer.check()?;
                printed += 1;
            }
            Some(Err(gap @ (Error::Undelivered { .. } | Error::Lagged { .. }))) => {
                note(format_args!("warning: {gap}"));
                has_gaps = true;
            }
            Some(Err(error)) => {
                printer.flush();
                return Err(error.into());
            }
        }
    }
    printer.flush();
    printer.check()?;
    anyhow::ensure!(!has_gaps, "some results are missing from the output");
    Ok(())
}

/// The client, and what it calls the subscription.
async fn connect(args: &Args) -> anyhow::Result<(Client, String)> {
    let Topic { owner, name, .. } = topic(&args.name, &Name::default())?;
    let client = args.connection.connect().await?;
    if !args.name.contains('.') || client.owner() == owner.as_str() {
        return Ok((client, name.to_string()));
    }
    if !client.is_anonymous() && client.status().await?.withheld {
        if args.provisional {
            return Err(bad_call(format!(
                "provisional results of {owner}.{name} are for {owner} and admins"
            )));
        }
        return Ok((client, format!("{owner}.{name}")));
    }
    // Acting as its owner, which NATS may forbid, also brings the results that are not stored.
    let connector = args.connection.connector().owner(owner.as_str());
    Ok((connector.connect().await?, name.to_string()))
}

/// Warns if there is no such subscription.
async fn look_up(client: &Client, name: &str) -> Option<SubscriptionInfo> {
    let found = client.subscription(name).await;
    if found
        .as_ref()
        .is_err_and(|error| error.code() == Some(Refusal::NOT_FOUND))
    {
        let owner = client.owner();
        note(format_args!(
            "warning: at present no subscription makes topics.{owner}.{name}"
        ));
    }
    found.ok()
}

pub(crate) fn print(printer: &mut Printer, topic: &str, result: &Match<Box<RawValue>>) {
    let mut headers: Vec<(Text, Text)> = vec![(header::ID.into(), result.id.to_string().into())];
    if result.suppressed > 0 {
        headers.push((
            header::SUPPRESSED.into(),
            result.suppressed.to_string().into(),
        ));
    }
    let (time, data) = (result.time.parse().ok(), result.data.get().as_bytes());
    printer.push(&Envelope {
        subject: topic,
        time,
        data,
        headers: &headers,
    });
}
