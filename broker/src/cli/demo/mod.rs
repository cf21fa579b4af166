//! `harken demo`: a broker of its own, made-up events, and the results as they arrive.
//!
//! Invariant: however it ends, its server is stopped and its folder is removed.

mod shop;

use std::time::Duration;

use anyhow::{Context, bail};
use console::style;
use futures_util::stream::{self, StreamExt};
use harken_lang::{Name, Object, Script, Table, Time, Value};
use harken_matcher::{Engine, Input, Mode, Timing};
use harken_sdk::Client;

use super::io::cap::StateCap;
use super::io::listing::print_styled;
use super::io::printer::pairs;
use super::signals::Signals;
use crate::serve::{Broker, Config, Nats, Settings};

const EVENTS: usize = 30_000;
/// Events go out in bursts, so that there is time to watch the results come.
const BURST: usize = 200;
const BURST_EVERY: Duration = Duration::from_millis(20);
/// Likewise for those that follow, for as long as the demo stays.
const TRICKLE: usize = 20;
const TRICKLE_EVERY: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  harken demo
  harken demo --stay")]
pub(super) struct Args {
    /// Go on publishing until Ctrl-C, so that there is time to look at the console
    #[arg(long)]
    stay: bool,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let mut signals = Signals::catch()?;
    let folder = tempfile::Builder::new()
        .prefix("harken-demo-")
        .tempdir()
        .context("cannot make a temporary folder")?;
    let nats = Nats::Own {
        listen: "127.0.0.1:0".to_owned(),
        dir: folder.path().to_owned(),
    };
    let mut broker = Broker::start(Config {
        nats,
        http: "127.0.0.1:0".to_owned(),
        http_hosts: Vec::new(),
        state_cap: StateCap::default().entries(),
        settings: Settings::default().below(folder.path()),
    })
    .await?;
    let url = broker.own_url().context("the broker has no server")?;
    let console = broker.console_url();
    let outcome = tokio::select! {
        outcome = show(&url, &console, args.stay) => outcome,
        error = broker.failure() => Err(error),
        () = signals.next() => Ok(()),
    };
    broker.stop().await;
    outcome
}

async fn show(url: &str, console: &str, stays: bool) -> anyhow::Result<()> {
    let client = Client::connect(url).await?;
    print_styled(format_args!(
        "A broker is running at {url}, with its console at {console} and these subscriptions:\n"
    ))?;
    client
        .put_table(shop::TABLE, shop::TABLE_KEY, shop::table_rows())
        .await?;
    // The day is replayed, so only its events may move the clock.
    client
        .add_source(shop::TIMED)
        .time(shop::TIME_FIELD)
        .idle(None)
        .send()
        .await?;
    let mut topics = Vec::new();
    for (name, point, query) in shop::SUBSCRIPTIONS {
        let results = client.subscribe(name, query).start::<Value>().await?;
        print_styled(format_args!(
            "  {} ({point})\n    {query}",
            style(results.topic()).cyan()
        ))?;
        topics.push(results.map(move |result| (name, result)));
    }

    print_styled(format_args!(
        "\nPublishing {EVENTS} made-up payments and tickets. The results:\n"
    ))?;
    let expected = results_without_a_server()?;
    let watch = async {
        let mut results = stream::select_all(topics);
        for seen in 0..expected {
            let Ok(Some((name, result))) = tokio::time::timeout(PATIENCE, results.next()).await
            else {
                bail!("only {seen} of {expected} results came");
            };
            print_styled(format_args!(
                "  {:<10}  {}",
                style(name).cyan(),
                pairs(&object(result?.data)?)
            ))?;
        }
        Ok(())
    };
    tokio::try_join!(publish(&client), watch)?;
    print_styled(format_args!(
        "\n{EVENTS} events gave {expected} results. Next, try `harken run` on a file of yours, or `harken serve`."
    ))?;
    if !stays {
        return print_styled(format_args!(
            "`harken demo --stay` keeps this broker running, with its console."
        ));
    }
    print_styled(format_args!(
        "More events follow. Open {} to watch them; Ctrl-C ends it.",
        style(console).cyan()
    ))?;
    keep_publishing(&client).await
}

async fn keep_publishing(client: &Client) -> anyhow::Result<()> {
    let mut publisher = client.publisher();
    for (sent, (subject, event)) in shop::events().skip(EVENTS).enumerate() {
        if sent % TRICKLE == 0 {
            publisher.flush().await?;
            tokio::time::sleep(TRICKLE_EVERY).await;
        }
        publisher.publish(subject, &event).await?;
    }
    Ok(())
}

async fn publish(client: &Client) -> anyhow::Result<()> {
    let mut publisher = client.publisher();
    let mut bursts = tokio::time::interval(BURST_EVERY);
    for (sent, (subject, event)) in shop::events().take(EVENTS).enumerate() {
        if sent % BURST == 0 {
            bursts.tick().await;
        }
        publisher.publish(subject, &event).await?;
    }
    publisher.flush().await?;
    Ok(())
}

/// How many results to wait for. The engine is the same with a server and without.
fn results_without_a_server() -> anyhow::Result<usize> {
    let mut table = Table::new(shop::TABLE_KEY);
    for row in shop::table_rows() {
        table.insert(object(serde_json::from_value(row)?)?)?;
    }
    let mut engine = Engine::live();
    let timing = Timing::field(shop::TIME_FIELD.parse()?).idle(None);
    engine.put_source(shop::TIMED.parse()?, timing, Time::MAX);
    engine.put_table(&Name::default(), &shop::TABLE.parse()?, table);
    let script = shop::SUBSCRIPTIONS
        .map(|(name, _, query)| format!("subscription {name} = {query};"))
        .concat();
    if let Err(errors) = engine.apply(Script::new("demo", script.as_bytes()), Mode::Add, 0) {
        bail!("the demo's own subscriptions are refused: {errors:?}");
    }
    let mut count = 0;
    for (subject, event) in shop::events().take(EVENTS) {
        engine.push(
            Input::new(subject, event.to_string().as_bytes()).arrived(Time::MAX),
            &mut |_| count += 1,
        )?;
    }
    Ok(count)
}

fn object(value: Value) -> anyhow::Result<Object> {
    match value {
        Value::Object(object) => Ok(Object::clone(&object)),
        other => bail!("{other} is not an object"),
    }
}
