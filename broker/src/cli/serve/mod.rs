//! `harken serve`: runs a broker until a signal ends it.

mod config;
pub(super) mod logging;

use std::path::PathBuf;

use anyhow::Result;
use harken_sdk::Client;

use self::logging::Logging;
use super::client::Credentials;
use super::io::cap::StateCap;
use super::signals::Signals;
use crate::serve::{Broker, Config, Nats, Settings};

#[derive(clap::Args)]
#[command(mut_args = config::with_variable, after_help = "\
A flag wins over its variable, and that over the file.

Examples:
  harken serve
  harken serve --nats tls://nats.internal:4222 --creds broker.creds
  harken serve --config harken.toml --log-format json")]
pub(crate) struct Args {
    /// Read settings from a TOML file, whose keys are these flags
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Use this NATS server, which needs JetStream, instead of starting one
    #[arg(long, value_name = "URL")]
    nats: Option<String>,

    /// Where the broker's own NATS server listens
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4222")]
    listen: String,

    /// Where the archive, and the broker's own NATS server, store everything
    #[arg(long, value_name = "DIR", default_value = "harken-data")]
    dir: PathBuf,

    /// Where the console, /metrics and /healthz are served
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8722")]
    http: String,

    /// Host names, with commas between, by which browsers may reach the console [default: only
    /// localhost and addresses]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    http_hosts: Vec<String>,

    #[command(flatten)]
    state_cap: StateCap,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten, next_help_heading = "Connection, with --nats")]
    credentials: Credentials,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let args = match &args.config {
        Some(file) => config::parse_again_with(file)?,
        None => args,
    };
    args.logging.start();
    let settings = args.settings.below(&args.dir);
    let nats = match args.nats {
        Some(url) => Nats::Existing(args.credentials.add_to(Client::builder(url)).into()),
        None => Nats::Own {
            listen: args.listen,
            dir: args.dir,
        },
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(Config {
        nats,
        http: args.http,
        http_hosts: args.http_hosts,
        state_cap: args.state_cap.entries(),
        settings,
    }));
    runtime.shutdown_background();
    outcome.map_err(|error| args.logging.last_words(error))
}

async fn serve(config: Config) -> Result<()> {
    let mut signals = Signals::catch()?;

    let mut broker = tokio::select! {
        broker = Broker::start(config) => broker?,
        () = signals.next() => return Ok(()),
    };
    // The user's URL may hold a password.
    let nats = broker.own_url().unwrap_or("your NATS server".into());
    let url = broker.console_url();
    tracing::info!("ready on {nats}, with the console at {url} and metrics at {url}metrics");
    let outcome = tokio::select! {
        error = broker.failure() => Err(error),
        () = signals.next() => Ok(()),
    };
    tracing::info!("stopping");
    broker.stop().await;
    outcome
}
